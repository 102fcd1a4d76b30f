"""Where the tissue is."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from slideline.errors import SlidelineError
from slideline.files import atomic_path, read_json, write_json
from slideline.slides.reader import Slide
from slideline.slides.settings import TissueSettings

MASK_MPP = 8.0
SMALL_IMAGE_MASK_MPP = 4.0
SMALL_IMAGE_UM = 2000
GAP_UM = 24
INK_STROKE_UM = 40
# Differences between channels, in 8-bit levels.
MIN_TISSUE_CHROMA = 9
MAX_GLASS_CHROMA = 18
MAX_TINTED_GLASS_CHROMA = 36
MIN_GLASS_SHARE = 0.05
GLASS_LEVELS = (170, 252)
# A mask with no higher value holds the numbers of classes, not shades of grey.
MAX_MASK_LABEL = 32
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Tissue:
    mask: np.ndarray
    """Boolean, from level 0's origin. Its last row and column may reach past the slide."""
    thumbnail: np.ndarray
    """RGB on the same grid."""
    mpp: float
    """Of the mask."""
    slide_mpp: float
    slide_size_px: tuple[int, int]
    method: str
    ink_mm2: float = 0.0

    @property
    def downsample(self) -> float:
        return self.mpp / self.slide_mpp

    @cached_property
    def area_mm2(self) -> float:
        columns, rows = (
            np.clip(side / self.downsample - np.arange(count), 0, 1)
            for side, count in zip(self.slide_size_px, self.mask.shape[::-1], strict=True)
        )
        per_row = np.count_nonzero(self.mask, axis=1) - self.mask[:, -1] * (1 - columns[-1])
        return float(per_row @ rows) * (self.mpp / 1000) ** 2

    def contains(self, x_px: np.ndarray, y_px: np.ndarray) -> np.ndarray:
        """Whether each level-0 point lies on tissue."""
        rows = np.minimum(y_px / self.downsample, self.mask.shape[0] - 1).astype(int)
        return self.mask[rows, np.minimum(x_px / self.downsample, self.mask.shape[1] - 1).astype(int)]

    def save(self, folder: Path) -> None:
        with atomic_path(folder / "tissue.png") as partial:
            Image.fromarray(self.mask).save(partial)
        with atomic_path(folder / "thumbnail.jpg") as partial:
            Image.fromarray(self.thumbnail).save(partial, quality=90)
        facts = {name: getattr(self, name) for name in ("mpp", "slide_mpp", "slide_size_px", "method", "ink_mm2")}
        write_json(folder / "tissue.json", {"format": FORMAT_VERSION, **facts, "area_mm2": self.area_mm2})

    @classmethod
    def load(cls, folder: Path) -> Tissue:
        facts = read_json(folder / "tissue.json")
        mask, thumbnail = (np.array(Image.open(folder / name)) for name in ("tissue.png", "thumbnail.jpg"))
        # Pillow's true is the byte 255, which is no valid boolean for a view.
        mask = mask.view(np.uint8) > 0
        size = tuple(facts["slide_size_px"])
        return cls(mask, thumbnail, facts["mpp"], facts["slide_mpp"], size, facts["method"], facts["ink_mm2"])


def find_tissue(slide: Slide, settings: TissueSettings | None = None, supplied_mask: Path | None = None) -> Tissue:
    """Find tissue, without glass and ink. Scans that are not brightfield colour are refused."""
    settings = settings or TissueSettings()
    small = max(slide.width_px, slide.height_px) * slide.mpp <= SMALL_IMAGE_UM
    mpp = slide.native_mpp_near(max(slide.mpp, SMALL_IMAGE_MASK_MPP if small else MASK_MPP), tolerance=0.1)
    thumbnail = slide.read_downsampled(slide.extent_at(mpp), mpp / slide.mpp)
    _require_brightfield_colour(slide.path, thumbnail)
    size = (slide.width_px, slide.height_px)
    if supplied_mask:
        return Tissue(_read_mask(supplied_mask, thumbnail.shape[:2]), thumbnail, mpp, slide.mpp, size, "supplied")

    ink = _ink(thumbnail, mpp)
    mask = _stained(thumbnail) if settings.method == "colour" else _textured(thumbnail)
    mask = cv2.morphologyEx(mask & ~ink, cv2.MORPH_CLOSE, _disc(GAP_UM, mpp))
    # In a tiny image, a speck or a hole of the usual size would be most of it.
    hole_px, piece_px = (min(um2 / mpp**2, mask.size / 4) for um2 in (settings.max_hole_um2, settings.min_piece_um2))
    mask = _without_small_pieces(~_without_small_pieces(cv2.bitwise_not(mask), hole_px) & ~ink, piece_px)
    ink_mm2 = cv2.countNonZero(ink) * (mpp / 1000) ** 2
    return Tissue(mask > 0, thumbnail, mpp, slide.mpp, size, settings.method, ink_mm2)


def _require_brightfield_colour(path: Path, thumbnail: np.ndarray) -> None:
    darkest, brightest = _channel_extremes(thumbnail)
    unlit = (brightest < 60).mean() > 0.4 and (darkest > 120).mean() < 0.02
    if unlit or (thumbnail[..., 0] < 30).mean() > 0.95:
        raise SlidelineError(f"{path}: its background is dark, as in fluorescence. Give a brightfield H&E scan.")
    if (brightest - darkest).max() <= 2 and ((brightest < 170) & (brightest > 60)).mean() > 0.01:
        raise SlidelineError(f"{path}: its pixels are all grey. Give a colour H&E scan.")


def _channel_extremes(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    red, green, blue = cv2.split(image)
    return cv2.min(cv2.min(red, green), blue), cv2.max(cv2.max(red, green), blue)


def _stained(thumbnail: np.ndarray) -> np.ndarray:
    """Stain has colour, however pale; glass, shadows and dust are grey once the glass's own tint is removed."""
    darkest, brightest = _channel_extremes(thumbnail)
    chroma = brightest - darkest
    if (glass := _glass(darkest, chroma)).mean() > MIN_GLASS_SHARE:
        tint = np.array(cv2.mean(thumbnail, glass.view(np.uint8))[:3])
        darkest, brightest = _channel_extremes(cv2.transform(thumbnail, np.diag(tint.min() / tint)))
        # Unscanned areas are pure white, and would gain the opposite tint.
        chroma = cv2.min(chroma, brightest - darkest)
    return (chroma >= MIN_TISSUE_CHROMA).view(np.uint8) * np.uint8(255)


def _glass(darkest: np.ndarray, chroma: np.ndarray) -> np.ndarray:
    """Glass is bright and smooth. With a strong tint, it differs from colloid only in that nothing is brighter."""
    roughness = cv2.morphologyEx(darkest, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    bright = cv2.inRange(darkest, np.array(GLASS_LEVELS[0]), np.array(GLASS_LEVELS[1])) > 0
    smooth = bright & (roughness <= 4)
    neutral = smooth & (chroma <= MAX_GLASS_CHROMA)
    if neutral.mean() > MIN_GLASS_SHARE or not smooth.any():
        return neutral
    return smooth & (chroma <= MAX_TINTED_GLASS_CHROMA) & (darkest >= np.percentile(darkest[bright], 99.5) - 6)


def _textured(thumbnail: np.ndarray) -> np.ndarray:
    edges = cv2.convertScaleAbs(cv2.Laplacian(cv2.cvtColor(thumbnail, cv2.COLOR_RGB2GRAY), cv2.CV_16S))
    otsu, _ = cv2.threshold(edges, 0, 255, cv2.THRESH_OTSU)
    # On a blank slide Otsu's method would split the sensor's noise.
    speckles = cv2.threshold(edges, max(otsu, 12), 255, cv2.THRESH_BINARY)[1]
    return cv2.morphologyEx(speckles, cv2.MORPH_CLOSE, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 9)))


def _ink(thumbnail: np.ndarray, mpp: float) -> np.ndarray:
    """Green, blue and black strokes. Both stains absorb green most, so ink is what passes more green than red."""
    red, green, blue = cv2.split(thumbnail)
    darkest, brightest = _channel_extremes(thumbnail)
    inked = (cv2.subtract(green, red) > 22) | ((cv2.subtract(blue, red) > 70) & (green >= red))
    inked |= (brightest < 90) & (brightest - darkest < 22)
    strokes = cv2.morphologyEx(inked.view(np.uint8) * np.uint8(255), cv2.MORPH_OPEN, _disc(INK_STROKE_UM, mpp))
    return cv2.dilate(strokes, _disc(INK_STROKE_UM, mpp))


def _disc(diameter_um: float, mpp: float) -> np.ndarray:
    side = max(3, int(diameter_um / mpp + 0.5) | 1)
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))


def _without_small_pieces(mask: np.ndarray, min_px: float) -> np.ndarray:
    _, pieces, stats, _ = cv2.connectedComponentsWithStats(mask, connectivity=4)
    return mask & ((stats[:, cv2.CC_STAT_AREA] >= min_px) * np.uint8(255))[np.asarray(pieces, np.int32)]


def _read_mask(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    try:
        mask = np.asarray(Image.open(path).convert("LA")).min(axis=2)
    except (OSError, Image.DecompressionBombError) as error:
        raise SlidelineError(f"{path}: the tissue mask cannot be read. Give a PNG, white on tissue.") from error
    if abs(mask.shape[0] * shape[1] / mask.shape[1] - shape[0]) > max(2, 0.02 * shape[0]):
        raise SlidelineError(f"{path}: the mask's proportions are not the slide's. Give a mask of the whole slide.")
    on_tissue = mask > (0 if mask.max() <= MAX_MASK_LABEL else mask.max() // 2)
    return cv2.resize(on_tissue.view(np.uint8) * np.uint8(255), shape[::-1], None, 0, 0, cv2.INTER_AREA) > 127
