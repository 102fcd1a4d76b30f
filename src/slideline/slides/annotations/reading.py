"""One way in for every annotation format."""

import gzip
import zlib
from pathlib import Path
from typing import TYPE_CHECKING
from xml.etree.ElementTree import ParseError

import shapely
from shapely.errors import ShapelyError

from slideline.errors import SlidelineError
from slideline.slides.annotations.annotation import Annotation
from slideline.slides.annotations.qupath import parse_qupath
from slideline.slides.annotations.xml_formats import parse_xml

if TYPE_CHECKING:
    from slideline.slides.reader import Slide

_PARSERS = {".geojson": parse_qupath, ".json": parse_qupath} | dict.fromkeys(
    (".xml", ".annotations", ".ndpa"), parse_xml
)
ANNOTATION_SUFFIXES = tuple(_PARSERS)
"""Each may be followed by `.gz`."""
MAX_ANNOTATION_BYTES = 500_000_000
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError, ParseError, ShapelyError)


def read_annotations(path: Path, slide: Slide | None = None) -> list[Annotation]:
    """Read a file from QuPath, ASAP, ImageScope, HALO or NDP.view into level-0 pixels.

    Give the slide where you have it: it supplies QuPath's origin and NDPA's scale, and outlines that all lie
    beyond its edges are refused.
    """
    parse = _PARSERS.get(Path(path.name.lower().removesuffix(".gz")).suffix)
    if parse is None:
        raise SlidelineError(
            f"{path}: this is not an annotation file ({', '.join(ANNOTATION_SUFFIXES)}). "
            "From QuPath, use File > Export objects as GeoJSON."
        )
    try:
        annotations = [annotation for annotation in parse(_content(path), slide) if not annotation.geometry.is_empty]
    except SlidelineError as error:
        raise SlidelineError(f"{path}: {error}") from error
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise SlidelineError(f"{path}: the file cannot be read ({cause}). Check the path, or copy it again.") from error
    except _MALFORMED as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise SlidelineError(
            f"{path}: these are not annotations of QuPath, ASAP, ImageScope, HALO or NDP.view ({cause}). "
            "Export them again."
        ) from error
    if slide and annotations:
        image = shapely.box(0, 0, slide.width_px, slide.height_px)
        if not any(image.intersects(annotation.geometry) for annotation in annotations):
            raise SlidelineError(
                f"{path}: every outline lies outside the slide's {slide.width_px} × {slide.height_px} pixels. "
                "Check that it was drawn on this slide."
            )
    return annotations


def _content(path: Path) -> bytes:
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
        content = stream.read(MAX_ANNOTATION_BYTES + 1)
    if len(content) > MAX_ANNOTATION_BYTES:
        raise SlidelineError(f"files above {MAX_ANNOTATION_BYTES // 10**6} MB are not read. Export fewer objects.")
    return content
