"""The regions of a slide in which cells are counted for its score."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from slideline.errors import SlidelineError, listed
from slideline.nuclei.border import border_band, border_lines, patch_centres, without_gaps, without_slivers
from slideline.nuclei.score_settings import ScoreSettings
from slideline.slides.annotations import Annotation, covered_area, outline_mask, rasterise
from slideline.slides.tissue import Tissue

ZONES = ("tumour", "border", "stroma")
SCORED_CLASS = "Scored region"
"""The class of the regions that we export. Outlines that come back with it, perhaps corrected, are scored as given."""
SUPPLIED_TUMOUR = "supplied outline"
SEGMENTED_TUMOUR = "tumour segmenter"


@dataclass(frozen=True, slots=True)
class Regions:
    """Geometries are in level-0 pixels, and count only where they cover `tissue`."""

    tissue: BaseGeometry
    """Without the excluded outlines."""
    scored: list[Annotation]
    zones: dict[str, BaseGeometry]
    """Tumour and stroma divide the tissue, and the border overlaps both. Empty if nothing tells where the tumour is."""
    source: str
    """Where the scored regions came from, in words."""
    tumour_source: str | None
    problem: str | None
    """Why there is no region, if there is none."""
    excluded: list[Annotation] = field(default_factory=list)
    unused: list[Annotation] = field(default_factory=list)
    """Outlines that are neither tumour, scored nor excluded."""


def choose_regions(
    tissue: Tissue,
    settings: ScoreSettings,
    annotations: Sequence[Annotation] = (),
    segment_tumour: Callable[[Tissue], np.ndarray] | None = None,
) -> Regions:
    """`segment_tumour` gives a mask on the tissue's grid. It is called only if no annotation outlines the tumour."""
    areas = [annotation for annotation in annotations if annotation.geometry.area and not annotation.is_detection]
    drawn = [annotation for annotation in areas if not annotation.is_labelled(settings.excluded_labels)]
    corrected = [annotation for annotation in drawn if is_scored_region(annotation)]
    drawn = [annotation for annotation in drawn if not is_scored_region(annotation)]
    excluded = [annotation for annotation in areas if annotation.is_labelled(settings.excluded_labels)]
    usable = outline_mask(tissue.mask, downsample=tissue.downsample) & shapely.box(0, 0, *tissue.slide_size_px)
    usable = usable - covered_area(excluded) if excluded else usable
    if not usable.area:
        return Regions(usable, [], {}, "no regions", None, "The slide has no tissue.")

    needs_tumour = settings.regions == "border" and not corrected
    outlines = _labelled(drawn, settings.tumour_labels, "tumour_labels" if needs_tumour else None)
    tumour, tumour_source = _find_tumour(tissue, settings, outlines, segment_tumour)
    zones, patches = _border_regions(tissue, usable, tumour, settings) if tumour is not None else ({}, [])
    problem = None
    if settings.regions == "tissue":
        scored, source = [Annotation(usable, name="all tissue")], "all tissue"
    elif settings.regions == "annotations":
        scored, source = _supplied(drawn, corrected, settings.region_labels), "supplied regions"
        problem = None if scored else "No region is drawn on the slide."
    elif corrected:
        scored, source = corrected, "supplied regions"
    else:
        scored, source = patches, f"border patches from the {tumour_source}" if tumour_source else "no regions"
        problem = None if scored else _why_no_patch(zones, settings)
    used = set(map(id, (*outlines, *scored)))
    unused = [annotation for annotation in (*drawn, *corrected) if id(annotation) not in used]
    return Regions(usable, scored, zones, source, tumour_source, problem, excluded, unused)


def is_scored_region(annotation: Annotation) -> bool:
    return (annotation.class_name or "").partition(":")[0] == SCORED_CLASS


def scored_class(settings: ScoreSettings) -> str:
    """Regions that a label chose keep it, which tells them from another profile's corrected patches."""
    by_label = settings.regions == "annotations" and settings.region_labels
    return f"{SCORED_CLASS}: {settings.region_labels[0]}" if by_label else SCORED_CLASS


def _supplied(drawn: list[Annotation], corrected: list[Annotation], labels: Sequence[str]) -> list[Annotation]:
    if corrected and not labels:
        return corrected
    if not _labelled(corrected, labels, None):
        return _labelled(drawn, labels, "region_labels")
    # Our export's joined tumour may bear the label too.
    own = [annotation for annotation in drawn if annotation.name not in (SUPPLIED_TUMOUR, SEGMENTED_TUMOUR)]
    return corrected + _labelled(own, labels, None)


def _labelled(drawn: list[Annotation], labels: Sequence[str], setting: str | None) -> list[Annotation]:
    """With a `setting` to point to, outlines that all go unused are refused: someone drew them to be used."""
    chosen = [annotation for annotation in drawn if not labels or annotation.is_labelled(labels)]
    if setting and drawn and not chosen:
        found = sorted({annotation.label or "(no label)" for annotation in drawn})
        raise SlidelineError(
            f"the outlines are labelled {listed(found)}, and none {listed(labels)}. "
            f"Give the right labels as score.{setting} in the profile, or [] to use every outline."
        )
    return chosen


def _find_tumour(
    tissue: Tissue, settings: ScoreSettings, outlines: list[Annotation], segment: Callable[[Tissue], np.ndarray] | None
) -> tuple[BaseGeometry | None, str | None]:
    if outlines:
        return covered_area(outlines), SUPPLIED_TUMOUR
    if segment is None:
        return None, None
    # The segmenter marks nests of tumour cells. A pathologist's outline takes in the stroma between them.
    radius_px = settings.smoothing_um / tissue.mpp
    bulk = without_slivers(without_gaps(segment(tissue), radius_px), radius_px)
    return outline_mask(bulk, downsample=tissue.downsample), SEGMENTED_TUMOUR


def _border_regions(
    tissue: Tissue, usable: BaseGeometry, tumour: BaseGeometry, settings: ScoreSettings
) -> tuple[dict[str, BaseGeometry], list[Annotation]]:
    draw = partial(rasterise, shape=tissue.mask.shape, downsample=tissue.downsample)
    tumour_mask, tissue_mask = draw([tumour]), draw([usable])
    patch_px = settings.patch_um / tissue.mpp
    lines = border_lines(tumour_mask, tissue_mask, patch_px)
    band = outline_mask(
        border_band(lines, tissue.mask.shape, settings.border_um / tissue.mpp), downsample=tissue.downsample
    )
    centres = patch_centres(lines, tumour_mask, tissue_mask, patch_px, settings.min_patch_tissue, settings.max_patches)
    corners = np.hstack([centres - patch_px / 2, centres + patch_px / 2]) * tissue.downsample
    patches = [Annotation(shapely.box(*box), name=f"patch {number}") for number, box in enumerate(corners, start=1)]
    return dict(zip(ZONES, (tumour, band, usable.envelope - tumour), strict=True)), patches


def _why_no_patch(zones: dict[str, BaseGeometry], settings: ScoreSettings) -> str:
    if not zones:
        return "The slide has no tumour border: no tumour is outlined, and no segmenter is set."
    if zones["tumour"].is_empty:
        return "The slide has no tumour border: no tumour was found."
    if zones["border"].is_empty:
        return "The slide has no tumour border: the tumour meets no other tissue."
    return f"No {settings.patch_um:g} µm patch on the tumour border holds enough of both the tumour and other tissue."
