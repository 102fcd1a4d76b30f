"""Images as grids of cached blocks. A pixel depends only on its block, so it is the same in every read."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from math import ceil, floor

import cv2
import numpy as np

from slideline.slides.region import Region

CACHE_BYTES = 24 << 20
RESAMPLED_BLOCK_PX = 256
# Stored levels and pixel sizes miss whole ratios by a little.
BOX_TOLERANCE = 1.03
WHITE = 255


class Level:
    """One resolution. `read_block(column, row)` gives RGB, and may give more than lies inside the image."""

    def __init__(
        self,
        size_px: tuple[int, int],
        downsample: float,
        block_px: tuple[int, int],
        read_block: Callable[[int, int], np.ndarray],
    ) -> None:
        self.extent = Region(0, 0, *size_px)
        self.downsample, self.block_px = downsample, block_px
        self._block = lru_cache(max(4, CACHE_BYTES // (3 * block_px[0] * block_px[1])))(read_block)

    def read(self, region: Region) -> np.ndarray:
        """RGB pixels of this level, white outside the image."""
        inside = region.within(self.extent)
        pixels = np.empty((region.height_px, region.width_px, 3), np.uint8)
        if inside != region:
            pixels[:] = WHITE
        if inside.is_empty:
            return pixels
        width, height = self.block_px
        for row in range(inside.y_px // height, ceil(inside.bottom_px / height)):
            for column in range(inside.x_px // width, ceil(inside.right_px / width)):
                block = Region(column * width, row * height, width, height)
                part = block.within(inside)
                pixels[part.slices(region)] = self._block(column, row)[part.slices(block)]
        return pixels

    def resampled(self, size_px: tuple[int, int], downsample: float) -> Level:
        """As sharp as a mean over each new pixel, at any ratio: softer pixels turn tumour nuclei into lymphocytes."""
        step = downsample / self.downsample
        box = max(1, floor(step * BOX_TOLERANCE))
        rest = step / box
        # Whole pixels are averaged first. This kernel has the variance that their box lacks.
        tap = max(0, rest**2 - 1) / 24
        kernel = np.array([tap, 1 - 2 * tap, tap])
        side = min(RESAMPLED_BLOCK_PX, max(8, 4 * RESAMPLED_BLOCK_PX // box))
        margin = 0 if abs(rest - 1) < 1e-9 else 3

        def read_block(column: int, row: int) -> np.ndarray:
            block = Region(column * side, row * side, side, side).within(Region(0, 0, *size_px))
            corner = np.array([block.x_px, block.y_px]) * (rest if margin else 1)
            left, top = (floor(edge) - margin for edge in corner)
            size = (block.width_px, block.height_px)
            width, height = (ceil(length * rest) + 2 * margin + 1 for length in size) if margin else size
            pixels = self._read_with_edges(Region(left * box, top * box, width * box, height * box))
            pixels = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
            if not margin:
                return pixels
            if tap:
                pixels = cv2.sepFilter2D(pixels, -1, kernel, kernel)
            to_source = np.c_[np.eye(2) * rest, corner - (left, top) + (rest - 1) / 2]
            return cv2.warpAffine(pixels, to_source, size, flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP)

        return Level(size_px, downsample, (side, side), read_block)

    def _read_with_edges(self, region: Region) -> np.ndarray:
        """Repeat the edge pixels outwards, so that no white bleeds into the image."""
        last = Region(min(region.x_px, self.extent.width_px - 1), min(region.y_px, self.extent.height_px - 1), 0, 0)
        inside = Region.between(last.x_px, last.y_px, region.right_px, region.bottom_px).within(self.extent)
        if inside == region:
            return self.read(region)
        top, left = max(0, -region.y_px), max(0, -region.x_px)
        bottom, right = region.height_px - inside.height_px - top, region.width_px - inside.width_px - left
        return cv2.copyMakeBorder(self.read(inside), top, bottom, left, right, cv2.BORDER_REPLICATE)


@dataclass
class Pyramid:
    """What a file format provides."""

    levels: list[Level]
    mpp_xy: tuple[float, float] | None = None
    properties: dict[str, str] = field(default_factory=dict)
    bounds: Region | None = None
    close: Callable[[], None] = lambda: None


def array_level(image: np.ndarray) -> Level:
    size = (image.shape[1], image.shape[0])
    return Level(size, 1, size, lambda column, row: image)


def level_downsample(full_px: tuple[int, int], level_px: tuple[int, int]) -> float:
    """Writers round a level's size, so a whole factor that explains both sides is the true one."""
    ratio = max(full_px) / max(level_px)
    for whole in (2 ** round(np.log2(ratio)), round(ratio)):
        if all(abs(full / whole - side) <= 1 for full, side in zip(full_px, level_px, strict=True)):
            return whole
    return ratio


def flatten(pixels: np.ndarray, background: tuple[int, ...] = (WHITE,) * 3) -> np.ndarray:
    """8-bit RGB from 8- or 16-bit RGB or RGBA, with transparent pixels laid on the background."""
    if pixels.dtype == np.uint16:
        pixels = cv2.convertScaleAbs(pixels, alpha=1 / 257)
    if pixels.shape[2] == 3:
        return pixels
    if pixels[..., 3].min() == WHITE:
        return cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB)
    opacity = pixels[..., 3:] / np.float32(WHITE)
    return np.rint(pixels[..., :3] * opacity + np.array(background, np.float32) * (1 - opacity)).astype(np.uint8)
