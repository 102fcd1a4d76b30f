"""A lesion profile's results: a slide's probability and call, its most suspicious patches and its heat map."""

from functools import lru_cache
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
import openslide

from slideline.files import file_stamp, read_json
from slideline.lesions.results import HEAT_MAP_FILE, SUMMARY_FILE
from slideline.slides.region import Region
from slideline.viewer.catalogue import Run

HEAT_MAP_PX = 1536


def lesion_facts(run: Run) -> dict[str, Any]:
    summary = run.json(SUMMARY_FILE)
    if summary is None:
        return {}
    probability, threshold = summary["probability"], _threshold(run)
    if probability is None or threshold is None:
        call = summary["status"]
    else:
        call = "flagged" if probability >= threshold else "not flagged"
    patches = [
        {
            "probability": patch["probability"],
            "region": {"x": round(patch["x_px"]), "y": round(patch["y_px"])}
            | dict.fromkeys(("width", "height"), round(patch["side_px"])),
        }
        for patch in summary["suspicious"]
    ]
    facts = {"probability": probability, "call": call, "patches": patches, "tissue_mm2": summary["tissue_mm2"]}
    return facts | {"warnings": summary.get("warnings", [])}


def _threshold(run: Run) -> float | None:
    """One that the validation split chooses is known only once the report is written."""
    threshold = run.settings["diagnosis"]["threshold"]
    if threshold != "validation":
        return threshold
    worklist = run.found.parents[1] / "report" / "worklist.json"
    return _chosen_threshold(worklist, stamp) if (stamp := file_stamp(worklist)) else None


@lru_cache(16)
def _chosen_threshold(worklist: Path, stamp: tuple[int, ...]) -> float:
    return read_json(worklist)["threshold"]


def lesion_labels(run: Run) -> dict[str, Any]:
    return {kind: run.settings["labels"][kind] for kind in ("lesion", "excluded")}


def read_heat_map(run: Run, region: Region) -> tuple[np.ndarray, tuple[float, float], float]:
    """The values over a level-0 region at a screen's resolution, with their corner and size in level-0 pixels."""
    downsample = run.json(SUMMARY_FILE)["heat_map"]["downsample"]
    with openslide.OpenSlide(run.found / HEAT_MAP_FILE) as heat:
        screens = ceil(max(region.width_px, region.height_px) / downsample / HEAT_MAP_PX)
        level = min((screens - 1).bit_length(), heat.level_count - 1)
        cell_px = downsample * 2**level
        column, row = int(region.x_px // cell_px), int(region.y_px // cell_px)
        size = (ceil(region.right_px / cell_px) - column, ceil(region.bottom_px / cell_px) - row)
        # OpenSlide takes a level's scale from its rounded size.
        corner = (round(column * heat.level_downsamples[level]), round(row * heat.level_downsamples[level]))
        return np.asarray(heat.read_region(corner, level, size))[..., 0], (column * cell_px, row * cell_px), cell_px
