"""Running the compact network."""

from collections.abc import Sequence
from functools import reduce
from math import ceil, isclose
from operator import iadd
from typing import Literal

import cv2
import numpy as np
from pydantic import BaseModel

from slideline.datasets.labelled import merged_class
from slideline.errors import SlidelineError
from slideline.models.card import ModelCard
from slideline.nuclei.compact import layout
from slideline.nuclei.compact.decode import decode
from slideline.nuclei.compact.regrid import regridded
from slideline.nuclei.compact.views import VIEWS, turned, turned_back
from slideline.nuclei.model import NucleusModel, Predict

SMALLNESS_POWER = 1.5
ROUNDNESS_POWER = 2.5
CONFIDENCE_POWER = 8
LYMPHOCYTE_ROUNDNESS = 0.75
MAX_STRIDE_PX = 128


def halo_px(blocks: Sequence[int]) -> int:
    """Half the receptive field, and the pixels that vote for a nucleus's centre from beyond its tile."""
    receptive_px = 13 + sum(count * 2 * stride for count, stride in zip(blocks, (2, 4, 8), strict=True))
    return ceil((receptive_px + 15) / layout.STRIDE_PX) * layout.STRIDE_PX


class Decoding(BaseModel):
    foreground_logit: float = 0.0
    min_votes: float = 5.0
    peak_radius_px: int = 3
    reach_px: float = 5.0
    min_centre_logit: float = -9.0
    ridge_share: float = 1.0
    """A peak joins a higher one nearby if the votes between them stay above this share of its own."""
    min_confidence: float = 0.0
    """The least mean probability of foreground over a nucleus."""
    class_odds: dict[str, float] = {}
    """Factors on class probabilities, calibrated on validation data."""
    lymphocyte_area_um2: float = 0.0
    """Below this area, the odds that a nucleus is inflammatory fall with its size."""
    lymphocyte_confidence: float = 0.0
    """If set, those odds rise with a nucleus's roundness, and with its mean probability of foreground over this."""
    min_area_um2: float = 3.0
    views: int = 1
    """With 8, the mean over all flips and quarter turns."""
    halo_px: int = 56
    stride_px: int = layout.STRIDE_PX
    zoom: Literal[1, 2] = 1
    """With 2, the input is as fine as the labels. The halo and stride count its pixels; other settings, pairs."""


def joint_geometry(card: ModelCard, partner: ModelCard) -> dict[str, int]:
    """A stride and halo with which every window also suits the partner, at its own pixel size."""
    own, other, scale = Decoding(**card.decoding), Decoding(**partner.decoding), partner.mpp / card.mpp
    for stride_px in range(own.stride_px, MAX_STRIDE_PX * own.zoom + 1, own.stride_px):
        if isclose(strides := stride_px / scale / other.stride_px, round(strides)):
            halo_px = max(own.halo_px, round(other.halo_px * scale))
            return {"stride_px": stride_px, "halo_px": ceil(halo_px / stride_px) * stride_px}
    raise SlidelineError(
        f"{partner.name}: its {partner.mpp:g} µm pixels share no grid with this model's {card.mpp:g}. "
        "Set `patches.mpp` so that the two are in a simple ratio, such as 4 to 5."
    )


class Model(NucleusModel):
    partner: Model | None
    # With its halo a window stays under 1,024 px, a size at which the output's planes collide in the CPU's cache.
    tile_px = 896

    def __init__(self, card: ModelCard, predict: Predict | None = None) -> None:
        super().__init__(card, predict)
        self.decoding = Decoding(**card.decoding)
        self.halo_px, self.stride_px = self.decoding.halo_px, self.decoding.stride_px
        self.label_scale, self.tile_px = layout.LABEL_SCALE // self.decoding.zoom, self.tile_px * self.decoding.zoom
        self.min_area_um2 = self.decoding.min_area_um2
        self.class_odds = np.array([self.decoding.class_odds.get(name, 1) for name in card.classes])
        self._inflammatory = [merged_class(name) == "inflammatory" for name in card.classes]

    def infer(self, window: np.ndarray) -> np.ndarray:
        output = self._mean_of_views(window)
        if self.partner is None:
            return output
        second = self.partner.infer(self.partner.resampled(window, self.card.mpp))
        return (output + regridded(second, *output.shape[:2])) / np.float32(2)

    def resampled(self, window: np.ndarray, mpp: float) -> np.ndarray:
        """A window of `mpp` pixels in this model's, to the nearest size that its network takes."""
        scale, stride = mpp / self.card.mpp, layout.STRIDE_PX * self.decoding.zoom
        size = [stride * max(1, round(side * scale / stride)) for side in window.shape[1::-1]]
        return cv2.resize(window, size, interpolation=cv2.INTER_AREA if scale <= 0.5 else cv2.INTER_CUBIC)

    def _mean_of_views(self, window: np.ndarray) -> np.ndarray:
        if self.decoding.views == 1:
            return self.predict(window[None])[0]
        views = VIEWS[: self.decoding.views]
        outputs = (turned_back(self.predict(turned(window, *view)[None])[0], *view) for view in views)
        return reduce(iadd, outputs) / np.float32(len(views))

    def decode(self, output: np.ndarray, benchmark: bool) -> tuple[np.ndarray, np.ndarray]:
        rules = self.decoding
        ids, probabilities, (areas_px, roundness, confidence) = decode(
            np.ascontiguousarray(output.transpose(2, 0, 1)),
            rules.foreground_logit,
            rules.min_votes,
            rules.peak_radius_px,
            rules.reach_px,
            rules.min_centre_logit,
            rules.ridge_share,
            rules.min_confidence,
        )
        probabilities *= self.class_odds
        if rules.lymphocyte_area_um2:
            fullness = np.minimum(1, areas_px * (self.card.mpp * rules.zoom) ** 2 / rules.lymphocyte_area_um2)
            probabilities[:, self._inflammatory] *= fullness[:, None] ** SMALLNESS_POWER
        if rules.lymphocyte_confidence:
            # Unlike the network's own classes, these cues hold at hospitals that it never saw.
            likeness = (roundness / LYMPHOCYTE_ROUNDNESS) ** ROUNDNESS_POWER
            likeness *= (confidence / rules.lymphocyte_confidence) ** CONFIDENCE_POWER
            probabilities[:, self._inflammatory] *= likeness[:, None]
        return ids, probabilities / probabilities.sum(axis=1, keepdims=True)
