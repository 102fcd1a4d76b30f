"""Assessing one slide into a folder: its score, its patches' probabilities, and its heat map and outlines."""

import csv
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from slideline.cores import available_cores
from slideline.files import atomic_path, write_json
from slideline.lesions.classify import patch_probabilities
from slideline.lesions.ensemble import Ensemble, load_ensemble, member_cards
from slideline.lesions.grid import Grid
from slideline.lesions.heatmap import write_heat_map
from slideline.lesions.settings import OutlineSettings
from slideline.slides.annotations import Annotation, write_qupath
from slideline.slides.annotations.annotation import polygons_of
from slideline.slides.levels import Level, Pyramid
from slideline.slides.quality import WARNING_SHARE, check_slide
from slideline.slides.reader import Slide
from slideline.slides.region import Region
from slideline.slides.tissue import Tissue

SUMMARY_FILE = "summary.json"
PATCHES_FILE = "patches.csv"
HEAT_MAP_FILE = "heatmap.tif"
OUTLINES_FILE = "lesions.geojson"
OVERVIEW_FILE = "overview.jpg"
FORMAT_VERSION = 1
ASSESSED, NOT_ASSESSED = "assessed", "not assessed"
OVERVIEW_PX = 2048
# A coarser scan would seem blurred however sharp it is.
COARSEST_FOCUS_MPP = 0.7
FLAWS = {"not_he": "does not look like H&E", "blurred": "is out of focus"}
OUTLINE_COLOUR = (230, 159, 0)
PATCH_COLUMNS = ("x_px", "y_px", "side_px", "probability")
# What outlines of a Hamamatsu slide need. Other properties may name the patient.
PLACING_PROPERTIES = ("hamamatsu.XOffsetFromSlideCentre", "hamamatsu.YOffsetFromSlideCentre", "openslide.mpp-")


@dataclass(frozen=True)
class LesionModel:
    lesion: str
    classifier: Ensemble
    segmenter: Ensemble

    @classmethod
    def load(cls, folder: Path) -> LesionModel:
        workers = available_cores()
        classifier, segmenter = (
            load_ensemble(folder, "classifier", workers),
            load_ensemble(folder, "segmenter", workers),
        )
        return cls(next(iter(member_cards(folder, "classifier").values())).classes[0], classifier, segmenter)


def assess_slide(
    slide: Slide, tissue: Tissue, model: LesionModel, settings: OutlineSettings, out: Path, scratch: Path
) -> dict[str, Any]:
    """A slide's probability is its highest patch's. Without a usable patch it has none, and is not assessed."""
    grid = Grid(slide, tissue, model.classifier.geometry.patches)
    probabilities = patch_probabilities(model.classifier, grid)
    rows = (_patch_row(grid, *pair) for pair in zip(grid.patches(), probabilities, strict=True))
    with atomic_path(out / PATCHES_FILE) as partial, partial.open("w", newline="") as table:
        csv.writer(table).writerows([PATCH_COLUMNS, *(row.values() for row in rows)])
    tissue.save(out)
    probability = float(probabilities.max()) if len(probabilities) else None
    segmented = probability is not None and probability >= settings.min_core_probability
    summary = {
        "format": FORMAT_VERSION,
        "task": "lesions",
        "slide": slide.path.name,
        "lesion": model.lesion,
        "status": NOT_ASSESSED if probability is None else ASSESSED,
        "probability": probability,
        "warnings": _warnings(slide, tissue),
        "patches": len(probabilities),
        "tissue_mm2": tissue.area_mm2,
        "analysis_mpp": grid.mpp,
        "suspicious": _picture_suspicious(grid, probabilities, settings.suspicious_patches, out),
        "heat_map": _outline(slide, tissue, model, settings, out, scratch) if segmented else None,
        "frame": _frame(slide),
    }
    write_json(out / SUMMARY_FILE, summary)
    return summary


def _warnings(slide: Slide, tissue: Tissue) -> list[str]:
    """A lesion model may have learned another stain, so these withhold no score."""
    shares = check_slide(slide, tissue, {})["flagged_share"]
    if slide.mpp > COARSEST_FOCUS_MPP:
        shares["blurred"] = 0
    return [
        f"{shares[flag]:.0%} of the tissue {flaw}." for flag, flaw in FLAWS.items() if shares[flag] >= WARNING_SHARE
    ]


def slide_frame(summary: dict[str, Any]) -> Slide:
    """The slide without its pixels, which is enough to place annotations on it."""
    frame = summary["frame"]
    blank = Level(tuple(frame["size_px"]), 1, (1, 1), lambda column, row: np.zeros((1, 1, 3), np.uint8))
    pyramid = Pyramid([blank], properties=frame["properties"], bounds=Region(*frame["bounds_px"]))
    return Slide(Path(summary["slide"]), pyramid, frame["mpp"])


def _frame(slide: Slide) -> dict[str, Any]:
    return {
        "mpp": slide.mpp,
        "size_px": [slide.width_px, slide.height_px],
        "bounds_px": astuple(slide.bounds),
        "properties": {key: value for key, value in slide.properties.items() if key.startswith(PLACING_PROPERTIES)},
    }


def _patch_row(grid: Grid, patch: Region, probability: float) -> dict[str, Any]:
    level0_px = [round(length * grid.downsample, 2) for length in (patch.x_px, patch.y_px, patch.width_px)]
    return dict(zip(PATCH_COLUMNS, [*level0_px, float(probability)], strict=True))


def _picture_suspicious(grid: Grid, probabilities: np.ndarray, count: int, out: Path) -> list[dict[str, Any]]:
    """The highest-scoring patches that do not overlap, so that each shows something new."""
    patches = list(grid.patches())
    chosen: list[Region] = []
    rows = []
    for index in np.argsort(-probabilities, kind="stable"):
        if len(chosen) == count:
            break
        if all(patches[index].within(other).is_empty for other in chosen):
            chosen.append(patches[index])
            picture = f"suspicious-{len(chosen)}.jpg"
            _save_picture(grid.read(patches[index]), out / picture)
            rows.append(_patch_row(grid, patches[index], probabilities[index]) | {"picture": picture})
    return rows


def _outline(
    slide: Slide, tissue: Tissue, model: LesionModel, settings: OutlineSettings, out: Path, scratch: Path
) -> dict[str, Any]:
    grid = Grid(slide, tissue, model.segmenter.geometry.patches)
    outline = write_heat_map(model.segmenter, grid, settings.threshold, out / HEAT_MAP_FILE, scratch)
    foci = [
        Annotation(focus, model.lesion, colour=OUTLINE_COLOUR, measurements={"Area µm²": focus.area * slide.mpp**2})
        for focus in polygons_of(outline)
    ]
    write_qupath(out / OUTLINES_FILE, foci, slide)
    overview_downsample = max(1, max(slide.width_px, slide.height_px) / OVERVIEW_PX)
    extent = slide.extent_at(overview_downsample * slide.mpp)
    _save_picture(slide.read_downsampled(extent, overview_downsample), out / OVERVIEW_FILE)
    return {
        "mpp": grid.mpp,
        "downsample": grid.downsample,
        "threshold": settings.threshold,
        "foci": len(foci),
        "area_mm2": outline.area * (slide.mpp / 1000) ** 2,
        "overview_downsample": overview_downsample,
    }


def _save_picture(pixels: np.ndarray, path: Path) -> None:
    with atomic_path(path) as partial:
        Image.fromarray(pixels).save(partial, quality=90)
