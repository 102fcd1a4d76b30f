"""Scoring one counted slide into a folder: its densities, its regions for QuPath, and a picture of them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from slideline.files import read_json, write_json
from slideline.nuclei.colours import BLACK, BLUE, GREEN, Colour
from slideline.nuclei.densities import counted_classes, read_cells, score_regions
from slideline.nuclei.geoparquet import NUCLEI_FILE
from slideline.nuclei.pictures import MARGIN_PX, Page, panel_px
from slideline.nuclei.regions import Regions, choose_regions, is_scored_region, scored_class
from slideline.nuclei.results import SUMMARY_FILE
from slideline.nuclei.score_settings import ScoreSettings
from slideline.slides.annotations import Annotation, write_qupath
from slideline.slides.annotations.annotation import polygons_of
from slideline.slides.reader import Slide
from slideline.slides.tissue import Tissue

SCORE_FILE = "score.json"
REGIONS_FILE = "regions.geojson"
PICTURE_FILE = "regions.png"


def score_slide(
    slide: Slide,
    counted: Path,
    out: Path,
    settings: ScoreSettings,
    annotations: Sequence[Annotation] = (),
    segment_tumour: Callable[[Tissue], np.ndarray] | None = None,
    facts: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """`counted` is the folder that counting wrote for this slide. `facts` are added to score.json."""
    summary, tissue = read_json(counted / SUMMARY_FILE), Tissue.load(counted)
    classes = counted_classes(settings.classes, list(summary["counts"]))
    if summary["status"] == "not_he":
        regions = Regions(shapely.Polygon(), [], {}, "no regions", None, "The slide does not look like H&E.")
    else:
        regions = choose_regions(tissue, settings, annotations, segment_tumour)
    score = score_regions(regions, read_cells(counted / NUCLEI_FILE, classes), slide.mpp)
    score |= {"classes": classes, **{key: summary[key] for key in ("warnings", "tissue_mm2", "analysis_mpp", "model")}}
    score |= facts or {}

    write_qupath(out / REGIONS_FILE, exported_outlines(regions, score, settings), slide)
    _draw(out / PICTURE_FILE, slide, tissue, regions)
    write_json(out / SCORE_FILE, score)
    return score


def exported_outlines(regions: Regions, score: dict[str, Any], settings: ScoreSettings) -> list[Annotation]:
    """They may come back in place of the user's file, and then give the same score."""
    tumour = Annotation(regions.zones.get("tumour", shapely.Polygon()), "Tumor", regions.tumour_source, colour=GREEN)
    if settings.tumour_labels and not tumour.is_labelled(settings.tumour_labels):
        tumour = replace(tumour, class_name=settings.tumour_labels[0])
    marked = partial(replace, class_name=scored_class(settings), colour=BLACK)
    scored = [
        marked(region, measurements={key: row[key] for key in row if key != "region"})
        for region, row in zip(regions.scored, score["regions"], strict=True)
    ]
    return [tumour, *scored, *regions.excluded, *(each for each in regions.unused if not is_scored_region(each))]


def _draw(path: Path, slide: Slide, tissue: Tissue, regions: Regions) -> None:
    downsample = max(slide.width_px, slide.height_px) / panel_px(tissue)
    extent = slide.extent_at(downsample * slide.mpp)
    if downsample < tissue.downsample:
        pixels = slide.read_downsampled(extent, downsample).copy()
    else:
        pixels = cv2.resize(tissue.thumbnail, (extent.width_px, extent.height_px), interpolation=cv2.INTER_AREA)

    def outline(geometry: BaseGeometry, colour: Colour, width_px: int) -> None:
        rings = shapely.get_rings(polygons_of(geometry))
        lines = [np.rint(shapely.get_coordinates(ring) / downsample - 0.5).astype(np.int32) for ring in rings]
        cv2.polylines(pixels, lines, True, colour, width_px, cv2.LINE_AA)

    legend = {"tissue": BLUE}
    outline(regions.tissue, BLUE, 1)
    if regions.zones:
        legend[f"tumour, from the {regions.tumour_source}"] = GREEN
        outline(regions.zones["tumour"], GREEN, 3)
    for region in regions.scored:
        legend["scored regions"] = BLACK
        outline(region.geometry, BLACK, 2)

    page = Page([pixels], lines=2)
    for number, region in enumerate(regions.scored if 1 < len(regions.scored) < 100 else [], start=1):
        place = shapely.get_coordinates(region.geometry.representative_point())[0] / downsample + MARGIN_PX
        page.draw.text(
            place.tolist(), str(number), BLACK, anchor="mm", font_size=18, stroke_width=2, stroke_fill="white"
        )
    page.scale_bar(downsample * slide.mpp)
    page.legend(1, legend)
    page.save(path)
