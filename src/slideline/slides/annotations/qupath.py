"""QuPath's GeoJSON, from version 0.2 on. QuPath counts pixels from the corner of the scanned bounds."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import shapely
from shapely.geometry import mapping, shape
from shapely.geometry.base import BaseGeometry

from slideline.files import atomic_path
from slideline.slides.annotations.annotation import Annotation, repaired

if TYPE_CHECKING:
    from slideline.slides.reader import Slide

GRID_PX = 0.01
_DETECTION_TYPES = ("detection", "cell", "tile", "PathDetectionObject", "PathCellObject", "PathTileObject")


def parse_qupath(content: bytes, slide: Slide | None) -> list[Annotation]:
    document = json.loads(content)
    recorded = document.get("origin_px") if isinstance(document, dict) else None
    return [_annotation(feature, recorded or _origin_px(slide)) for feature in _features(document)]


def _origin_px(slide: Slide | None) -> tuple[int, int]:
    return (slide.bounds.x_px, slide.bounds.y_px) if slide else (0, 0)


def _features(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, list) or "features" in node:
        for item in node if isinstance(node, list) else node["features"]:
            yield from _features(item)
    elif node["type"].casefold() != "feature":
        yield {"geometry": node}
    else:
        if node.get("geometry"):
            yield node
        yield from _features((node.get("properties") or {}).get("childObjects") or [])


def _annotation(feature: dict[str, Any], origin_px: tuple[int, int]) -> Annotation:
    def placed(geometry: dict[str, Any]) -> BaseGeometry:
        drawn = repaired(shape(geometry))
        return shapely.transform(drawn, lambda xy: xy + origin_px) if any(origin_px) or drawn.has_z else drawn

    properties = feature.get("properties") or {}
    class_name = properties.get("classification")
    if isinstance(class_name, dict):
        class_name = class_name.get("name") or ": ".join(class_name.get("names", []))
    name, nucleus = properties.get("name"), feature.get("nucleusGeometry")
    return Annotation(
        placed(feature["geometry"]),
        class_name=str(class_name) if class_name else None,
        name=str(name) if name else None,
        nucleus=placed(nucleus) if nucleus else None,
        is_detection=properties.get("objectType", properties.get("object_type", feature.get("id"))) in _DETECTION_TYPES,
    )


def write_qupath(path: Path, annotations: Iterable[Annotation], slide: Slide | None = None) -> int:
    """Write outlines for QuPath to import. Return how many were left out because rounding left nothing of them."""
    origin_px = _origin_px(slide)
    features = [_feature(annotation, origin_px) for annotation in annotations]
    document = {"type": "FeatureCollection", "origin_px": origin_px, "features": list(filter(None, features))}
    with atomic_path(path) as partial:
        partial.write_text(json.dumps(document, allow_nan=False), encoding="ascii")
    return features.count(None)


def _feature(annotation: Annotation, origin_px: tuple[int, int]) -> dict[str, Any] | None:
    # QuPath refuses invalid outlines, and snapping to a grid is the one rounding that keeps them valid.
    geometry = shapely.set_precision(
        repaired(shapely.transform(annotation.geometry, lambda xy: xy - origin_px)), GRID_PX
    )
    if geometry.is_empty:
        return None
    colour = {"color": annotation.colour} if annotation.colour else {}
    properties = {
        "objectType": "detection" if annotation.is_detection else "annotation",
        "name": annotation.name,
        "classification": annotation.class_name and {"name": annotation.class_name, **colour},
        "measurements": {name: value for name, value in annotation.measurements.items() if value is not None},
    }
    kept = {key: value for key, value in properties.items() if value}
    return {"type": "Feature", "geometry": mapping(geometry), "properties": kept}
