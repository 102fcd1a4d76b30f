"""Overlays that cover a whole slide. Each is a set of `shapes`, or an `image` whose pixels are `cell_px` wide."""

import base64
import threading
from collections.abc import Callable
from math import ceil
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import shapely
from cachetools import LRUCache, cached
from flask import abort
from imagecodecs import png_encode
from shapely.geometry.base import BaseGeometry

from slideline.files import file_stamp
from slideline.lesions.results import OUTLINES_FILE
from slideline.nuclei.colours import lymphocyte_class
from slideline.nuclei.densities import read_cells
from slideline.nuclei.geoparquet import NUCLEI_FILE
from slideline.nuclei.pictures import DensityMap
from slideline.nuclei.regions import SEGMENTED_TUMOUR, SUPPLIED_TUMOUR, is_scored_region
from slideline.nuclei.results import SUMMARY_FILE
from slideline.nuclei.slide_score import REGIONS_FILE, SCORE_FILE
from slideline.reports.style import format_value
from slideline.slides.annotations import Annotation, outline_mask, read_annotations
from slideline.slides.annotations.annotation import polygons_of
from slideline.slides.region import Region
from slideline.viewer.annotate import tissue_of
from slideline.viewer.catalogue import Entry, Run
from slideline.viewer.lesions import read_heat_map
from slideline.viewer.tiles import opened, within_slide

FLAG_WORDS = {"blurred": "blurred", "not_he": "not H&E", "unusual_stain": "unusual stain"}
DENSITY_STEP_PER_MM2 = 500
type Layer = dict[str, Any]


def polygons(geometry: BaseGeometry) -> list[list[np.ndarray]]:
    """The coordinates of a GeoJSON MultiPolygon."""
    return [[shapely.get_coordinates(ring) for ring in shapely.get_rings(part)] for part in polygons_of(geometry)]


def shape(geometry: BaseGeometry, label: str | None = None) -> dict[str, Any]:
    return {"polygons": polygons(geometry), "label": label}


def layer_names(run: Run | None) -> list[str]:
    summary = run and run.json(SUMMARY_FILE)
    if run and run.finds_lesions:
        return ["tissue", "heat", "lesions"] if summary and summary["heat_map"] else ["tissue"]
    score = run and run.scores and run.json(SCORE_FILE, run.scores)
    present = {
        "tissue": True,
        "tumour": score and score["zones"] and score["zones"]["tumour"]["tissue_mm2"],
        "regions": score and score["regions"],
        "density": summary and summary["status"] == "counted",
        "quality": summary and summary["quality"]["regions"],
    }
    return [name for name, is_present in present.items() if is_present]


def layer(entry: Entry, run: Run | None, name: str, view: Region | None = None) -> Layer:
    """The heat map is too large to send whole, so it gives more detail for a `view`."""
    if name not in layer_names(run):
        abort(404, "The slide has no such layer.")
    if run is None or name == "tissue":
        return _tissue(entry, run)
    return _heat(entry, run, view) if name == "heat" else _LAYERS[name](entry, run)


def _tissue(entry: Entry, run: Run | None) -> Layer:
    tissue = tissue_of(entry, run)
    outline = outline_mask(tissue.mask, downsample=tissue.downsample)
    return {"shapes": [shape(shapely.simplify(outline, tissue.downsample, preserve_topology=False))]}


def stored_outlines(entry: Entry, path: Path) -> list[Annotation]:
    with opened(entry) as slide:
        return read_annotations(path, slide)


def _scoring(entry: Entry, run: Run) -> list[Annotation]:
    return stored_outlines(entry, run.scores / REGIONS_FILE) if run.scores else []


def _tumour(entry: Entry, run: Run) -> Layer:
    outlines = [outline for outline in _scoring(entry, run) if outline.name in (SUPPLIED_TUMOUR, SEGMENTED_TUMOUR)]
    return {"shapes": [shape(outline.geometry) for outline in outlines], "note": f"From the {outlines[0].name}"}


def _regions(entry: Entry, run: Run) -> Layer:
    outlines = [outline for outline in _scoring(entry, run) if is_scored_region(outline)]
    labels = [
        f"{row['region']}: {format_value(row['density_per_mm2'])} per mm²"
        for row in run.json(SCORE_FILE, run.scores)["regions"]
    ]
    # A region too small to be stored would shift every label after it.
    fitting = labels if len(labels) == len(outlines) else [outline.name or "" for outline in outlines]
    return {"shapes": [shape(outline.geometry, label) for outline, label in zip(outlines, fitting, strict=True)]}


def _quality(entry: Entry, run: Run) -> Layer:
    regions = run.json(SUMMARY_FILE)["quality"]["regions"]
    boxes = {
        flag: [
            shapely.box(x := area["x_px"], y := area["y_px"], x + area["width_px"], y + area["height_px"])
            for area in regions
            if flag in area["flags"]
        ]
        for flag in FLAG_WORDS
    }
    areas = {FLAG_WORDS[flag]: polygons_of(shapely.union_all(own)) for flag, own in boxes.items() if own}
    shapes = [shape(part, word) for word, parts in areas.items() for part in parts]
    return {"shapes": shapes, "note": f"Flagged: {', '.join(areas)}"}


@cached(
    LRUCache(8),
    key=lambda entry, run: (run.found, file_stamp(run.found / NUCLEI_FILE)),
    condition=threading.Condition(),
)
def _density(entry: Entry, run: Run) -> Layer:
    name, density = lymphocyte_class(list(run.json(SUMMARY_FILE)["counts"])), DensityMap(tissue_of(entry, run))
    density.add(read_cells(run.found / NUCLEI_FILE, [name]))
    values = density.per_mm2()
    top = max(1, ceil(values.max() / DENSITY_STEP_PER_MM2)) * DENSITY_STEP_PER_MM2
    levels = cv2.convertScaleAbs(values, alpha=255 / top)
    return _raster(levels, density.cover(), cv2.COLORMAP_VIRIDIS, density.cell_px, ["0", f"{top:,} {name} per mm²"])


def _lesions(entry: Entry, run: Run) -> Layer:
    return {"shapes": [shape(focus.geometry) for focus in stored_outlines(entry, run.found / OUTLINES_FILE)]}


def _heat(entry: Entry, run: Run, view: Region | None) -> Layer:
    with opened(entry) as slide:
        region = within_slide(slide, view or slide.extent)
    values, origin_px, cell_px = read_heat_map(run, region)
    opacity = cv2.convertScaleAbs(values, alpha=4)  # the tissue stays clear where the map is cold
    return _raster(values, opacity, cv2.COLORMAP_INFERNO, cell_px, ["0", "probability 1"]) | {"origin_px": origin_px}


def _raster(levels: np.ndarray, opacity: np.ndarray, colour_map: int, cell_px: float, ends: list[str]) -> Layer:
    """`ends` say what the levels 0 and 255 mean."""
    colours = cv2.applyColorMap(np.arange(256, dtype=np.uint8), colour_map).reshape(256, 3)[:, ::-1]
    png = base64.b64encode(png_encode(np.dstack([colours[levels], opacity]), level=1)).decode()
    return {"image": f"data:image/png;base64,{png}", "cell_px": cell_px, "ramp": colours[::51].tolist(), "ends": ends}


_LAYERS: dict[str, Callable[[Entry, Run], Layer]] = {
    "tumour": _tumour,
    "regions": _regions,
    "density": _density,
    "quality": _quality,
    "lesions": _lesions,
}
