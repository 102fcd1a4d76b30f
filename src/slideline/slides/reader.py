"""One interface to every slide format, in µm per pixel ("mpp")."""

import errno
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from math import ceil, isclose, sqrt
from pathlib import Path
from typing import Self

import numpy as np
import openslide

from slideline.errors import SlidelineError
from slideline.slides.levels import Level, Pyramid, array_level
from slideline.slides.picture import open_picture
from slideline.slides.region import Region
from slideline.slides.tiff import decodes_like_openslide, open_tiff
from slideline.slides.vendor import open_vendor

# From a 100× objective to an overview scan. The 72 to 600 dpi that image editors write lie above it.
POSSIBLE_MPP = (0.06, 40.0)
# Pixel size times objective power is the camera's pitch, about 10 µm.
POSSIBLE_PITCH_UM = (2.5, 30.0)
MAX_PIXEL_ASPECT = 1.02
MPP_REMEDY = "Give the true µm per pixel with --mpp, or in the slide table."
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

# Its complaints about a damaged file would come on top of our one line.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class Slide:
    """Threads may read at once. Pixels are 8-bit RGB as stored: an ICC profile is never applied."""

    def __init__(self, path: Path, pyramid: Pyramid, mpp: float | None = None) -> None:
        self.path, self.properties, self._pyramid = path, pyramid.properties, pyramid
        self.extent = pyramid.levels[0].extent
        self.width_px, self.height_px = self.extent.width_px, self.extent.height_px
        self.bounds = pyramid.bounds or self.extent
        """The scanned part. Its corner is QuPath's origin."""
        self.given_mpp = mpp
        self._level = lru_cache(32)(self._make_level)

    @classmethod
    def from_array(cls, image: np.ndarray, mpp: float, name: str = "image") -> Slide:
        return cls(Path(name), Pyramid([array_level(image)]), mpp)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._level.cache_clear()
        self._pyramid.close()

    @property
    def mpp(self) -> float:
        """Level 0's pixel size. One that is absent or impossible is refused, never guessed."""
        low, high = POSSIBLE_MPP
        if self.given_mpp is not None:
            if not low <= self.given_mpp <= high:
                raise self._mpp_error(f"the given {self.given_mpp:g} µm per pixel is outside {low:g} to {high:g}")
            return self.given_mpp
        if self._pyramid.mpp_xy is None:
            raise self._mpp_error("no pixel size is recorded")
        x, y = self._pyramid.mpp_xy
        if not low <= min(x, y) <= max(x, y) <= high:
            raise self._mpp_error(f"the recorded {x:.5g} µm per pixel is impossible for a microscope")
        if max(x, y) / min(x, y) > MAX_PIXEL_ASPECT:
            raise self._mpp_error(f"the recorded pixels are not square ({x:.4g} × {y:.4g} µm)")
        power = float(self.properties.get("openslide.objective-power") or 0)
        if power and not POSSIBLE_PITCH_UM[0] <= x * power <= POSSIBLE_PITCH_UM[1]:
            raise self._mpp_error(f"the recorded {x:.4g} µm per pixel contradicts its {power:g}× objective")
        return x if x == y else sqrt(x * y)

    def extent_at(self, mpp: float) -> Region:
        """The whole slide in pixels of that size."""
        return self._level(mpp / self.mpp).extent

    def native_mpp_near(self, mpp: float, tolerance: float) -> float:
        """A whole multiple or fraction of the scan's pixel, which needs no interpolation, if one is that near."""
        ratio = mpp / self.mpp
        native = self.mpp * round(ratio) if ratio > 0.75 else self.mpp / round(1 / ratio)
        return native if abs(native / mpp - 1) <= tolerance else mpp

    def read(self, x: int, y: int, width: int, height: int, mpp: float) -> np.ndarray:
        """Pixel (x, y) of this grid starts at (x, y) × mpp µm from level 0's origin. Outside the slide is white."""
        return self.read_downsampled(Region(x, y, width, height), mpp / self.mpp)

    def read_downsampled(self, region: Region, downsample: float) -> np.ndarray:
        """Like `read`, in pixels `downsample` times level 0's. It works without a pixel size."""
        with _reported_as_damage(self.path):
            return self._level(downsample).read(region)

    def _make_level(self, downsample: float) -> Level:
        finer = [level for level in self._pyramid.levels if level.downsample <= downsample * 1.05]
        source = finer[-1] if finer else self._pyramid.levels[0]
        width, height = (max(1, ceil(side / downsample - 1e-6)) for side in (self.width_px, self.height_px))
        if isclose(source.downsample, downsample) and source.extent == Region(0, 0, width, height):
            return source
        return source.resampled((width, height), downsample)

    def _mpp_error(self, cause: str) -> SlidelineError:
        return SlidelineError(f"{self.path}: {cause}. {MPP_REMEDY}")


def open_slide(path: Path | str, mpp: float | None = None) -> Slide:
    """Open a slide by its content, not its name. `mpp` supplies or overrides the recorded pixel size."""
    path = Path(path)
    if not path.is_file():
        cause = "it is a folder" if path.is_dir() else "there is no such file"
        raise SlidelineError(f"{path}: {cause}. Give the path of a slide's file.")
    with _reported_as_damage(path):
        return Slide(path, _open_pyramid(path), mpp)


def _open_pyramid(path: Path) -> Pyramid:
    with path.open("rb") as stream:
        is_tiff = stream.read(4) in TIFF_SIGNATURES
    vendor = openslide.OpenSlide.detect_format(path)
    if vendor in (None, "generic-tiff"):
        if path.suffix.lower() == ".mrxs":
            raise SlidelineError(
                f"{path}: its data folder is missing or damaged. Put the folder '{path.stem}' beside it."
            )
        return open_tiff(path) if is_tiff else open_picture(path)
    pyramid = open_vendor(path)
    if vendor == "aperio" and decodes_like_openslide(path):
        pyramid.close()
        fast = open_tiff(path)
        return Pyramid(fast.levels, pyramid.mpp_xy, pyramid.properties, pyramid.bounds, fast.close)
    return pyramid


@contextmanager
def _reported_as_damage(path: Path) -> Iterator[None]:
    """Each decoder has its own exceptions. Faults of the machine pass through, so that nobody records them as final."""
    try:
        yield
    except SlidelineError, MemoryError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        cause = " ".join(str(error).split()) or type(error).__name__
        raise SlidelineError(f"{path}: the file is damaged ({cause}). Copy or scan the slide again.") from error
