"""Cells per mm² of tissue in a slide's regions, and each patient's score."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import fmean, median
from typing import Any

import numpy as np
import pyarrow.parquet as pq
import shapely
from shapely.geometry.base import BaseGeometry

from slideline.errors import SlidelineError, listed
from slideline.nuclei.regions import ZONES, Regions
from slideline.stats.ratios import ratio

FORMAT = 1
# Moves a cell that lies exactly on an edge to one side of it, so that neighbouring regions count it once.
_NUDGE_PX = (1e-6, 2e-6)


def counted_classes(wanted: Sequence[str], of_model: Sequence[str]) -> list[str]:
    classes = [name for name in of_model if name in wanted]
    if not classes:
        raise SlidelineError(
            f"the model has no class {listed(wanted)}. Choose score.classes from {listed(of_model, 20)}."
        )
    return classes


def read_cells(nuclei_file: Path, classes: Sequence[str]) -> np.ndarray:
    """The level-0 (x, y) of each nucleus of these classes."""
    table = pq.read_table(nuclei_file, columns=["x", "y"], filters=[("class", "in", list(classes))])
    return np.column_stack([table["x"], table["y"]]).astype(float)


def score_regions(regions: Regions, cells_px: np.ndarray, mpp: float) -> dict[str, Any]:
    """Count cells in each region and zone. Where there is no tissue, the density is None."""
    # In order of height, one cell's test reuses most of the last one's search.
    x, y = (cells_px[np.argsort(cells_px[:, 1])] + _NUDGE_PX).T
    counted = shapely.contains_xy(regions.tissue, x, y)

    def measure(geometry: BaseGeometry) -> dict[str, Any]:
        on_tissue = geometry if geometry is regions.tissue else geometry & regions.tissue
        left, top, right, bottom = on_tissue.bounds
        near = counted & (x >= left) & (x <= right) & (y >= top) & (y <= bottom)
        cells, area_mm2 = (
            int(shapely.contains_xy(geometry, x[near], y[near]).sum()),
            on_tissue.area * (mpp / 1000) ** 2,
        )
        return {"tissue_mm2": area_mm2, "cells": cells, "density_per_mm2": ratio(cells, area_mm2)}

    scored = [
        {"region": region.name or region.class_name or f"region {number}", **measure(region.geometry)}
        for number, region in enumerate(regions.scored, start=1)
    ]
    densities = _densities(scored)
    return {
        "format": FORMAT,
        "score": median(densities) if densities else None,
        "problem": None if densities else regions.problem or "The regions hold no tissue.",
        "source": regions.source,
        "tumour_source": regions.tumour_source,
        "unused_outlines": sorted({outline.label or "(no label)" for outline in regions.unused}),
        "regions": scored,
        "zones": {name: measure(zone) for name, zone in regions.zones.items()},
    }


def _densities(regions: Sequence[Mapping[str, Any]]) -> list[float]:
    return [region["density_per_mm2"] for region in regions if region["density_per_mm2"] is not None]


def score_patient(slides: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The score is the median over the regions of all the patient's slides. A zone's cells and areas are pooled."""
    densities = _densities([region for slide in slides for region in slide["regions"]])
    summaries: dict[str, Callable[[list[float]], float]] = {
        "score": median,
        "minimum": min,
        "maximum": max,
        "mean": fmean,
    }
    scores: dict[str, Any] = {"regions": len(densities)}
    scores |= {name: summarise(densities) if densities else None for name, summarise in summaries.items()}
    for name in ZONES:
        zones = [slide["zones"][name] for slide in slides if slide["zones"]]
        scores[name] = ratio(sum(zone["cells"] for zone in zones), sum(zone["tissue_mm2"] for zone in zones))
    return scores | {"source": "; ".join(sorted({slide["source"] for slide in slides if slide["regions"]}))}
