"""Whether tissue is sharp, stained with H&E, and stained like a model's training images."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from math import ceil
from statistics import median
from typing import Any

import cv2
import numpy as np

from slideline.slides.reader import Slide
from slideline.slides.region import Region
from slideline.slides.stains import DENSITY_OF_LEVEL, HED_FROM_RGB
from slideline.slides.tiling import map_in_order
from slideline.slides.tissue import Tissue

SAMPLE_MPP = 0.5
SAMPLE_PX = 128
# One sample stands for a square of this many samples a side.
SAMPLES_PER_REGION_SIDE = 8
SMALL_TISSUE_MM2 = 5
STAINED_DENSITY = 0.12
# In-focus training images measure 0.47 or more; a blur of 0.75 µm brings them to about 0.3.
MIN_SHARPNESS = 0.33
# Past a blur of about 2 µm, fine contrast is mostly JPEG's noise, so coarser scales must tell. In focus, these two
# measure at least 0.51 and 0.04.
MIN_COARSE_SHARPNESS = 0.48
MIN_CONTRAST = 0.025
# Dark enough to hold nuclei, while the very darkest is often ink or a fold.
SAMPLE_DARKNESS_QUANTILE = 0.75
MIN_GREEN_SHARE = 0.4
# Augmentation reaches about this far beyond the training images' own stains.
STAIN_MARGIN = 1.4
WARNING_SHARE = 0.15
MESSAGES = {
    "not_he": "does not look like H&E, which is all that the model knows",
    "blurred": "is out of focus, so nuclei may be missed or mistyped",
    "unusual_stain": "is stained unlike the model's training images, so check the cells by eye",
}


@dataclass(frozen=True)
class Appearance:
    sharpness: float
    """Contrast at about 0.5 µm, relative to that at about 2 µm."""
    coarse_sharpness: float
    """Contrast at about 2 µm, relative to that at about 6 µm."""
    contrast: float
    """Contrast at about 2 µm, relative to the mean density."""
    green_share: float
    """The share of stained pixels that absorb green most, as both stains of H&E do."""
    haematoxylin: float
    eosin: float


@dataclass(frozen=True)
class _Place:
    region: Region
    sample: Region
    tissue: float
    """The region's tissue, in samples."""


def measure(sample: np.ndarray) -> Appearance | None:
    """Describe an RGB sample at about 0.5 µm per pixel, unless it is almost all glass."""
    density = cv2.LUT(sample, DENSITY_OF_LEVEL)
    red, green, blue = cv2.split(density)
    stained = cv2.max(cv2.max(red, green), blue) > STAINED_DENSITY
    if stained.mean() < 0.1:
        return None
    smoothed = [green, *(cv2.GaussianBlur(green, (0, 0), sigma) for sigma in (1, 3, 9))]
    fine, middle, coarse = (max(float((sharper - softer).std()), 1e-6) for sharper, softer in pairwise(smoothed))
    haematoxylin, eosin, _ = (density[::2, ::2].reshape(-1, 3) @ HED_FROM_RGB).T
    return Appearance(
        sharpness=fine / middle,
        coarse_sharpness=middle / coarse,
        contrast=middle / max(float(green.mean()), 1e-6),
        green_share=float(((green > red) & (green > 0.8 * blue))[stained].mean()),
        haematoxylin=float(np.quantile(haematoxylin, 0.95, method="nearest")),
        eosin=float(np.quantile(eosin, 0.75, method="nearest")),
    )


def stain_range(samples: Iterable[np.ndarray]) -> dict[str, tuple[float, float]]:
    """What a model that trained on these samples may be trusted with."""
    seen = [appearance for sample in samples if (appearance := measure(sample))]
    ranges = {}
    for stain in ("haematoxylin", "eosin") if seen else ():
        low, high = np.quantile([getattr(appearance, stain) for appearance in seen], [0.005, 0.995]).tolist()
        ranges[stain] = (round(min(low / STAIN_MARGIN, low * STAIN_MARGIN), 3), round(high * STAIN_MARGIN, 3))
    return ranges


def check_slide(
    slide: Slide, tissue: Tissue, stains: Mapping[str, tuple[float, float]], workers: int = 1
) -> dict[str, Any]:
    """Sample the tissue on a grid. Returns `warnings`, each flag's share of the tissue, and the flagged regions."""
    mpp = slide.native_mpp_near(SAMPLE_MPP, tolerance=0.1)
    downsample, extent = round(mpp / slide.mpp, 9), slide.extent_at(mpp)
    places = _places(tissue, extent, mpp)
    found = map_in_order(lambda place: measure(slide.read_downsampled(place.sample, downsample)), places, workers)
    measured = [(place, appearance) for place, appearance in zip(places, found, strict=True) if appearance]
    flagged = [(place, flags) for place, appearance in measured if (flags := _flags(appearance, stains))]
    whole = sum(place.tissue for place, _ in measured) or 1
    shares = {flag: sum(place.tissue for place, flags in flagged if flag in flags) / whole for flag in MESSAGES}
    return {
        "warnings": [
            f"{share:.0%} of the tissue {MESSAGES[flag]}." for flag, share in shares.items() if share >= WARNING_SHARE
        ],
        "flagged_share": shares,
        "sharpness": median(appearance.sharpness for _, appearance in measured) if measured else None,
        "regions": [
            {
                "flags": flags,
                **{
                    side: round(getattr(place.region, side) * downsample)
                    for side in ("x_px", "y_px", "width_px", "height_px")
                },
            }
            for place, flags in flagged
        ],
    }


def _flags(appearance: Appearance, stains: Mapping[str, tuple[float, float]]) -> list[str]:
    not_he = appearance.green_share < MIN_GREEN_SHARE
    unusual = any(not low <= getattr(appearance, stain) <= high for stain, (low, high) in stains.items())
    raised = {
        "not_he": not_he,
        "blurred": appearance.sharpness < MIN_SHARPNESS
        or appearance.coarse_sharpness < MIN_COARSE_SHARPNESS
        or appearance.contrast < MIN_CONTRAST,
        "unusual_stain": unusual and not not_he,
    }
    return [flag for flag, applies in raised.items() if applies]


def _places(tissue: Tissue, extent: Region, mpp: float) -> list[_Place]:
    """Each region that holds tissue, with one sample that stands for it."""
    group = SAMPLES_PER_REGION_SIDE // (2 if tissue.area_mm2 < SMALL_TISSUE_MM2 else 1)
    size = [ceil(side / SAMPLE_PX) for side in (extent.width_px, extent.height_px)]
    pad_x, pad_y = (
        max(0, round(count * SAMPLE_PX * mpp / tissue.mpp) - side)
        for count, side in zip(size, tissue.mask.shape[::-1], strict=True)
    )
    cover, darkness = (
        cv2.resize(np.pad(levels * tissue.mask, ((0, pad_y), (0, pad_x))), size, interpolation=cv2.INTER_AREA)
        for levels in (np.uint8(255), ~tissue.thumbnail[..., 0])
    )
    places = []
    for top in range(0, size[1], group):
        for left in range(0, size[0], group):
            part = np.s_[top : top + group, left : left + group]
            if cover[part].any():
                filled = cover[part] >= cover[part].max() / 2
                typical = np.quantile(darkness[part][filled], SAMPLE_DARKNESS_QUANTILE, method="higher")
                row, column = np.argwhere(filled & (darkness[part] == typical))[0].tolist()
                region = Region(left * SAMPLE_PX, top * SAMPLE_PX, group * SAMPLE_PX, group * SAMPLE_PX)
                sample = Region((left + column) * SAMPLE_PX, (top + row) * SAMPLE_PX, SAMPLE_PX, SAMPLE_PX)
                places.append(_Place(region.within(extent), sample.within(extent), int(cover[part].sum()) / 255))
    return places
