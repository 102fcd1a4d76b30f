"""Seeded, augmented training crops. A crop depends only on its random generator, so threads may draw in any order."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from math import ceil
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image

from slideline.cores import available_cores
from slideline.datasets.colour import POLICIES, other_exposure
from slideline.datasets.patches import FIRST_LABEL_ID, IGNORED_ID, Evidence, Patch
from slideline.datasets.settings import AugmentSettings
from slideline.datasets.shards import RECORDS_PER_SHARD, read_patches, write_shards
from slideline.errors import SlidelineError
from slideline.files import atomic_path, write_json

SCALE_RANGE = (0.8, 1.2)
MAX_SHEAR_DEGREES = 5
ROUGH_SCALE_RANGE = (0.78, 1)
# Of a Gaussian, in patch pixels.
ROUGH_BLUR_RANGE_PX = (0.8, 2.6)
STORED_PREFIX = "augmented"
PREVIEW_GRID = (4, 6)


class CropSampler:
    """Draws crops from one patch set. The image is `shrink` times coarser than the labels."""

    def __init__(self, patches: list[Patch], settings: AugmentSettings, shrink: int = 1) -> None:
        self.patches, self.settings, self.shrink = patches, settings, shrink
        self._cumulative_area = np.cumsum([patch.ids.size for patch in patches])
        anchors = [_anchors(patch) for patch in patches]
        self._anchor_patch = np.repeat(np.arange(len(patches)), [len(names) for _, names in anchors])
        self._anchor_xy = np.concatenate([xy for xy, _ in anchors])
        _, classes, sizes = np.unique(np.concatenate([names for _, names in anchors]), False, True, True)
        self._cumulative_rarity = np.cumsum(sizes[classes] ** -0.5)

    def draw(self, random: Generator) -> Patch:
        patch, centre = self._place(random)
        side, plain = self.settings.crop_px, self.settings.policy == "none"
        happens = partial(_happens, self.settings, random)
        linear = np.eye(2) if plain else random_linear_map(random)
        # Shrunk or blurred, a tumour nucleus looks like a lymphocyte. Outlines learn better from sharp crops.
        rough_share = 0 if Evidence.OUTLINE in patch.evidence else self.settings.rough_share
        if happens(rough_share):
            linear /= random.uniform(*ROUGH_SCALE_RANGE)
        to_patch = np.c_[linear, np.round(centre) + 0.5 - linear @ np.full(2, (side - 1) / 2)]
        inverse, size = cv2.WARP_INVERSE_MAP, (side, side)
        image = cv2.warpAffine(patch.image, to_patch, size, None, cv2.INTER_LINEAR | inverse, cv2.BORDER_REFLECT)
        ids = cv2.warpAffine(
            patch.ids, to_patch, size, None, cv2.INTER_NEAREST | inverse, cv2.BORDER_CONSTANT, (IGNORED_ID,)
        )
        if happens(rough_share):
            image = cv2.GaussianBlur(image, (0, 0), random.uniform(*ROUGH_BLUR_RANGE_PX))
        if happens(self.settings.coarse_share):
            image = cv2.resize(shrunk(image, 2), size, interpolation=cv2.INTER_CUBIC)
        image = POLICIES[self.settings.policy](shrunk(image, self.shrink), random)
        return replace(patch, image=exposed(self.settings, image, random), ids=ids)

    def _place(self, random: Generator) -> tuple[Patch, np.ndarray]:
        side = self.settings.crop_px
        if len(self._anchor_xy) and random.random() < self.settings.class_balance:
            anchor = _weighted_index(self._cumulative_rarity, random)
            patch = self.patches[self._anchor_patch[anchor]]
            centre = self._anchor_xy[anchor] + random.uniform(-0.35, 0.35, 2) * side
        else:
            patch = self.patches[_weighted_index(self._cumulative_area, random)]
            centre = random.random(2) * patch.ids.shape[::-1]
        size = np.array(patch.ids.shape[::-1])
        margin = np.minimum(self.settings.edge_margin * side, size / 2)
        return patch, np.clip(centre, margin, size - margin)


def exposed(settings: AugmentSettings, image: np.ndarray, random: Generator) -> np.ndarray:
    return other_exposure(image, random) if _happens(settings, random, settings.exposure_share) else image


def _happens(settings: AugmentSettings, random: Generator, share: float) -> bool:
    return share > 0 and settings.policy != "none" and random.random() < share


def shrunk(image: np.ndarray, factor: int) -> np.ndarray:
    return cv2.resize(image, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)


def read_training_patches(folder: Path) -> list[Patch]:
    if patches := read_patches(folder):
        return patches
    raise SlidelineError(f"{folder.name}: the data set has no labelled training image. Add some, or hold out fewer.")


def write_augmented(patch_set: Path, settings: AugmentSettings, seed: int, out: Path) -> None:
    """Write the stored copies, the resolved policy and a preview sheet."""
    sampler = CropSampler(read_training_patches(patch_set), settings)
    count = settings.copies * ceil(sum(patch.ids.size for patch in sampler.patches) / settings.crop_px**2)

    def draw(index: int) -> Patch:
        return sampler.draw(np.random.default_rng([seed, index]))

    with ThreadPoolExecutor(available_cores()) as pool:
        shards = (range(start, min(count, start + RECORDS_PER_SHARD)) for start in range(0, count, RECORDS_PER_SHARD))
        write_shards(out, STORED_PREFIX, (crop for shard in shards for crop in pool.map(draw, shard)))
    write_json(out / "policy.json", {**settings.model_dump(), "seed": seed, "stored_crops": count})
    write_preview(lambda index: draw(index).image, out)


def write_preview(image: Callable[[int], np.ndarray], out: Path) -> None:
    rows, columns = PREVIEW_GRID
    sheet = np.vstack([np.hstack([image(row * columns + at) for at in range(columns)]) for row in range(rows)])
    with atomic_path(out / "preview.jpg") as path:
        Image.fromarray(sheet).save(path, quality=90)


def _weighted_index(cumulative: np.ndarray, random: Generator) -> int:
    return int(np.searchsorted(cumulative, random.random() * cumulative[-1]))


def _anchors(patch: Patch) -> tuple[np.ndarray, np.ndarray]:
    """One pixel (x, y) and the class of each labelled nucleus."""
    step = 4
    sparse = patch.ids[::step, ::step]
    ids, first = np.unique(sparse, return_index=True)
    kept = (ids >= FIRST_LABEL_ID) & (patch.evidence[ids] > Evidence.MAYBE)
    return np.column_stack(np.unravel_index(first[kept], sparse.shape)[::-1]) * step, patch.classes[ids[kept]]


def random_linear_map(random: Generator) -> np.ndarray:
    angle = random.uniform(-np.pi, np.pi)
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    shear = np.array([[1, np.tan(np.radians(random.uniform(-MAX_SHEAR_DEGREES, MAX_SHEAR_DEGREES)))], [0, 1]])
    return rotation @ shear @ np.diag(random.choice([-1, 1], 2) / random.uniform(*SCALE_RANGE))
