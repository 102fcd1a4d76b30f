"""Scanners' formats, through OpenSlide."""

from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import openslide
import tifffile

from slideline.slides.levels import Level, Pyramid, flatten, level_downsample
from slideline.slides.region import Region

DEFAULT_BLOCK_PX = 256
LARGEST_BLOCK_PX = 1024


def open_vendor(path: Path) -> Pyramid:
    if openslide.OpenSlide.detect_format(path) == "leica":
        _require_objectives(path)
    handles = [openslide.OpenSlide(path)]
    properties = dict(handles[0].properties)
    sizes, downsamples = handles[0].level_dimensions, handles[0].level_downsamples
    background = tuple(bytes.fromhex(properties.get("openslide.background-color", "ffffff")))

    def read_block(level: int, size: tuple[int, int], column: int, row: int) -> np.ndarray:
        corner = (round(column * size[0] * downsamples[level]), round(row * size[1] * downsamples[level]))
        try:
            return flatten(np.asarray(handles[0].read_region(corner, level, size)), background)
        except openslide.OpenSlideError:
            # After one failure a handle refuses every read, so retry on a new one, which then takes its place.
            block = (fresh := openslide.OpenSlide(path)).read_region(corner, level, size)
            handles[0] = fresh
            return flatten(np.asarray(block), background)

    levels = []
    for index, size in enumerate(sizes):
        width, height = (
            int(properties.get(f"openslide.level[{index}].tile-{side}", 0)) for side in ("width", "height")
        )
        tiled = min(width, height) >= DEFAULT_BLOCK_PX // 2 and max(width, height) <= LARGEST_BLOCK_PX
        block = (width, height) if tiled else (DEFAULT_BLOCK_PX, DEFAULT_BLOCK_PX)
        levels.append(Level(size, level_downsample(sizes[0], size), block, partial(read_block, index, block)))

    mpp_x, mpp_y = (float(properties.get(f"openslide.mpp-{axis}", 0)) for axis in "xy")
    bounds = [properties.get(f"openslide.bounds-{part}") for part in ("x", "y", "width", "height")]
    return Pyramid(
        levels,
        (mpp_x, mpp_y or mpp_x) if mpp_x else None,
        properties,
        Region(*(int(part) for part in bounds if part)) if all(bounds) else None,
        lambda: handles[0].close(),
    )


def _require_objectives(path: Path) -> None:
    """A Leica scan without one crashes OpenSlide, and with it every other slide of the batch."""
    with tifffile.TiffFile(path) as tiff:
        description = ElementTree.fromstring(tiff.pages.first.description)
    for collection in description.iterfind("{*}collection"):
        for image in collection.iterfind("{*}image"):
            is_overview = image.find(f"{{*}}view[@sizeX='{int(collection.attrib['sizeX'])}']") is not None
            if not is_overview and not image.findtext(".//{*}objective"):
                raise ValueError("its description names no objective")
