"""TIFF and OME-TIFF. Its decoders also serve Aperio slides, as they are faster than OpenSlide's."""

import io
import re
import threading
from functools import partial
from math import ceil, isclose
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import simplejpeg
import tifffile
from PIL import Image
from tifffile import COMPRESSION, PHOTOMETRIC, RESUNIT

from slideline.errors import SlidelineError
from slideline.slides.levels import WHITE, Level, Pyramid, flatten, level_downsample

UM_PER_UNIT = {"nm": 1e-3, "µm": 1, "μm": 1, "um": 1, "micron": 1, "\\u00B5m": 1, "mm": 1e3, "cm": 1e4, "m": 1e6}
UM_PER_TIFF_UNIT = {RESUNIT.INCH: 25400, RESUNIT.CENTIMETER: 1e4, RESUNIT.MILLIMETER: 1e3, RESUNIT.MICROMETER: 1}
# Without this marker a decoder takes Aperio's RGB tiles for YCbCr.
ADOBE_RGB_MARKER = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
JPEG_2000_RGB = COMPRESSION.APERIO_JP2000_RGB
_NO_SCENE = re.compile("label|macro|thumbnail|overview", re.IGNORECASE)


def open_tiff(path: Path) -> Pyramid:
    tiff = tifffile.TiffFile(path)
    try:
        pages: list[Any] = [level.keyframe for level in tiff.series[0].levels]
        if tiff.is_svs:
            # tifffile takes the second page for a thumbnail, even in a file that has none.
            pages = [page for page in tiff.pages if page.aspage().is_tiled] or pages
        finest: Any = pages[0]
        _require_colour(path, finest)
        _require_one_scene(path, tiff)
        lock = threading.Lock()
        full = (finest.imagewidth, finest.imagelength)
        stored = [_level(page, full, lock, 1) for page in pages]
        # JPEG and JPEG 2000 can decode at a fraction of their size, for a fraction of the work.
        reduced = [_level(page, full, lock, shrink) for page in pages for shrink in _cheap_shrinks(page)]
        # A stored half-size level has been compressed twice, and nuclei are read at that size.
        preferred = reduced[:1] if _is_jpeg(finest) and finest.is_tiled else []
        levels = {level.downsample: level for level in (*reduced, *stored, *preferred)}
        return Pyramid([levels[key] for key in sorted(levels)], _mpp_xy(tiff, finest), close=tiff.close)
    except BaseException:
        tiff.close()
        raise


def decodes_like_openslide(path: Path) -> bool:
    with tifffile.TiffFile(path) as tiff:
        return tiff.pages.first.compression in (COMPRESSION.JPEG, JPEG_2000_RGB)


def _require_colour(path: Path, page: Any) -> None:
    colour = page.photometric == PHOTOMETRIC.RGB or (page.photometric == PHOTOMETRIC.YCBCR and _is_jpeg(page))
    if not colour or page.samplesperpixel not in (3, 4) or page.dtype not in (np.uint8, np.uint16):
        kind = "greyscale or fluorescence" if page.photometric <= 1 else PHOTOMETRIC(page.photometric).name
        raise SlidelineError(
            f"{path}: its pixels are {kind}, {page.samplesperpixel} × {page.dtype}. "
            "Export a brightfield scan as 8- or 16-bit RGB."
        )


def _require_one_scene(path: Path, tiff: tifffile.TiffFile) -> None:
    """An OME-TIFF's further images are scenes if they are as fine as the first, and no smaller copies of it."""
    images = ElementTree.fromstring(tiff.ome_metadata).findall("{*}Image") if tiff.ome_metadata else []
    sizes = [
        [float(pixels.get(key, 0)) for key in ("SizeX", "SizeY", "PhysicalSizeX")]
        for image in images
        if not _NO_SCENE.search(image.get("Name", "").rpartition(".")[2])
        for pixels in image.iterfind("{*}Pixels")
    ]
    for width, height, pixel_size in sizes[1:]:
        is_level = (shrink := round(sizes[0][0] / width)) > 1 and abs(sizes[0][1] / shrink - height) <= 2
        if pixel_size and isclose(pixel_size, sizes[0][2], rel_tol=0.1) and not is_level:
            raise SlidelineError(
                f"{path}: it holds several scenes, and only one would be read. Export each as a file of its own."
            )


def _is_jpeg(page: Any) -> bool:
    return page.compression == COMPRESSION.JPEG and page.samplesperpixel == 3 and page.planarconfig == 1


def _cheap_shrinks(page: Any) -> tuple[int, ...]:
    if not page.is_tiled:
        return ()
    return (2, 4, 8) if _is_jpeg(page) else (2,) if page.compression == JPEG_2000_RGB else ()


def _level(page: Any, full_px: tuple[int, int], lock: threading.Lock, shrink: int) -> Level:
    size = (page.imagewidth, page.imagelength)
    block = (page.tilewidth, page.tilelength) if page.is_tiled else (size[0], min(page.rowsperstrip, size[1]))
    across, down = (ceil(side / length) for side, length in zip(size, block, strict=True))
    planes = page.samplesperpixel if page.planarconfig == 2 else 1
    decode = partial(_decode, page, shrink)

    def read_block(column: int, row: int) -> np.ndarray:
        parts = []
        for index in range(row * across + column, planes * across * down, across * down):
            if not page.databytecounts[index]:
                return np.full((block[1], block[0], 3), WHITE, np.uint8)
            with lock:
                page.parent.filehandle.seek(page.dataoffsets[index])
                data = page.parent.filehandle.read(page.databytecounts[index])
            if len(data) < page.databytecounts[index]:
                raise ValueError("the file ends early")
            parts.append(decode(data, index))
        return flatten(np.dstack(parts) if planes > 1 else parts[0])

    return Level(
        (max(1, size[0] // shrink), max(1, size[1] // shrink)),
        level_downsample(full_px, size) * shrink,
        (block[0] // shrink, block[1] // shrink),
        read_block,
    )


def _decode(page: Any, shrink: int, data: bytes, index: int) -> np.ndarray:
    if _is_jpeg(page):
        # A JFIF header means YCbCr, whatever the TIFF says.
        marker = ADOBE_RGB_MARKER if page.photometric == PHOTOMETRIC.RGB and data[6:10] != b"JFIF" else b""
        stream = data[:2] + marker + (page.jpegtables or b"")[2:-2] + data[2:]
        size = {"min_width": page.tilewidth // shrink, "min_height": page.tilelength // shrink} if shrink > 1 else {}
        return simplejpeg.decode_jpeg(stream, strict=True, **size)
    if shrink > 1:
        tile: Any = Image.open(io.BytesIO(data))
        tile.reduce = 1
        tile.load()
        return np.asarray(tile)
    return page.decode(data, index, jpegtables=page.jpegtables)[0][0]


def _mpp_xy(tiff: tifffile.TiffFile, page: Any) -> tuple[float, float] | None:
    if tiff.ome_metadata:
        pixels = ElementTree.fromstring(tiff.ome_metadata).find(".//{*}Pixels")
        if pixels is not None and pixels.get("PhysicalSizeX"):
            x, y = (
                float(pixels.get(f"PhysicalSize{axis}") or pixels.attrib["PhysicalSizeX"])
                * UM_PER_UNIT.get(pixels.get(f"PhysicalSize{axis}Unit", "µm"), 0)
                for axis in "XY"
            )
            return x, y
    imagej_unit = (tiff.imagej_metadata or {}).get("unit", "")
    um_per_unit = UM_PER_UNIT.get(imagej_unit) or UM_PER_TIFF_UNIT.get(page.resolutionunit)
    if not um_per_unit or "XResolution" not in page.tags or not all(page.resolution):
        return None
    return um_per_unit / page.resolution[0], um_per_unit / page.resolution[1]
