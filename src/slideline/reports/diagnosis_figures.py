"""The figures of a lesion study."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from PIL import Image

from slideline.lesions.cohort import SPLIT_NAMES, Cohort
from slideline.lesions.diagnosis import Diagnosis, Overlap
from slideline.lesions.labels import drawn
from slideline.lesions.results import OVERVIEW_FILE
from slideline.reports.diagnosis_tables import printed_estimate
from slideline.reports.style import COLOURS, GREY
from slideline.slides.region import Region

# Keyed by (true, predicted). Blue and yellow are those of Ström et al.
AGREEMENT = {
    (True, True): ("Both", (0, 90, 220)),
    (False, True): ("Predicted only", (255, 225, 0)),
    (True, False): ("Missed", (0, 190, 130)),
}
OPACITY = 0.55
CLOSE_UPS = 2
LETTER_BOX = {"facecolor": "white", "linewidth": 0, "pad": 1}
LEVELS = {"core_auc": "Cores", "subject_auc": "Subjects", "patch_auc": "Patches"}


def draw_flow(figure: Figure, cohort: Cohort) -> None:
    axes = figure.add_subplot(xlim=(0, 1), ylim=(0, 1))
    axes.set_axis_off()

    def box(x: float, y: float, text: str, source: tuple[float, float] | None = None) -> None:
        style = {"boxstyle": "round,pad=0.5", "facecolor": "white", "edgecolor": GREY, "linewidth": 0.7}
        axes.text(x, y, text, ha="center", va="center", bbox=style)
        if source:
            middle = (source[1] + y) / 2
            route = (
                ([source[0], x], [y, y])
                if source[1] == y
                else ([source[0], source[0], x, x], [source[1], middle, middle, y])
            )
            axes.plot(*route, color=GREY, linewidth=0.7)

    def counted(title: str, split: str | None) -> str:
        levels = {"Subjects": cohort.subject_scores(split), "Cores": cohort.core_scores(split)}
        lines = (f"{level}: {len(each.scores):,} ({each.positive.sum():,} positive)" for level, each in levels.items())
        return "\n".join([title, *lines])

    box(0.5, 0.93, f"{len(cohort.cores):,} cores in the study")
    if reasons := Counter(core.exclusion for core in cohort.cores if core.exclusion):
        box(0.83, 0.77, "\n".join(f"{count:,} {reason}" for reason, count in sorted(reasons.items())), (0.5, 0.77))
    box(0.5, 0.54, counted("Labelled and assessed", None), (0.5, 0.93))
    for x, split, title in zip((0.17, 0.5, 0.83), SPLIT_NAMES, ("Training", "Validation", "Test"), strict=True):
        box(x, 0.13, counted(title, split), (0.5, 0.54))


def draw_roc(figure: Figure, diagnosis: Diagnosis) -> None:
    for axes, title, calls in zip(
        figure.subplots(1, 2), ("Cores", "Subjects"), (diagnosis.cores, diagnosis.subjects), strict=True
    ):
        axes.set(title=f"{title} (n = {calls.n:,})", xlabel="1 − specificity", ylabel="Sensitivity", aspect=1)
        axes.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=0.7)
        if not calls.roc:
            axes.text(0.95, 0.05, "One class only", ha="right")
            continue
        specificity, sensitivity = (
            np.array([point[key] for point in calls.roc]) for key in ("specificity", "sensitivity")
        )
        axes.plot(
            1 - specificity,
            sensitivity,
            label=f"AUC {printed_estimate(calls.auc, '{:.3f}')}",
        )
        chosen = next(point.measures for point in calls.operating_points if point.threshold == diagnosis.threshold)
        place = 1 - (chosen["specificity"].value or 0), chosen["sensitivity"].value
        axes.plot(*place, "o", color=COLOURS[1], markersize=4, label=f"Threshold {diagnosis.threshold:.6g}")
        axes.legend(loc="lower right")


def draw_overlay(figure: Figure, overlap: Overlap) -> None:
    """The core as scanned and overlaid, and the same for its most suspicious patches."""
    summary, folder = overlap.core.summary, overlap.core.source.folder
    close_ups, mpp = summary["suspicious"][:CLOSE_UPS], summary["frame"]["mpp"]
    width_px, height_px = summary["frame"]["size_px"]
    widths = [np.clip(width_px / height_px, 0.5, 3), *[1] * len(close_ups)]
    panels = figure.subplots(2, len(widths), width_ratios=widths, squeeze=False)
    _draw_pair(
        panels[:, 0],
        overlap,
        np.asarray(Image.open(folder / OVERVIEW_FILE)),
        (0, 0),
        summary["heat_map"]["overview_downsample"],
    )
    panels[0, 0].set_title(overlap.core.name)
    for column, (letter, patch) in enumerate(zip("AB", close_ups, strict=False), 1):
        pixels, corner, side_px = (
            np.asarray(Image.open(folder / patch["picture"])),
            (patch["x_px"], patch["y_px"]),
            patch["side_px"],
        )
        _draw_pair(panels[:, column], overlap, pixels, corner, side_px / len(pixels))
        panels[0, column].set_title(f"{letter}: {side_px * mpp:.0f} µm wide")
        panels[0, 0].add_patch(Rectangle(corner, side_px, side_px, fill=False, linewidth=0.8))
        panels[0, 0].annotate(letter, corner, (2, -2), textcoords="offset points", va="top", bbox=LETTER_BOX)
    keys = [Patch(color=np.divide(colour, 255).tolist(), label=name) for name, colour in AGREEMENT.values()]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys))


def _draw_pair(
    panels: np.ndarray, overlap: Overlap, pixels: np.ndarray, corner_px: tuple[float, float], downsample: float
) -> None:
    region = Region(*(round(edge / downsample) for edge in corner_px), *pixels.shape[1::-1])
    true, predicted = (drawn(outline, region, downsample) for outline in (overlap.true, overlap.predicted))
    overlaid = pixels.copy()
    for (is_true, is_predicted), (_, colour) in AGREEMENT.items():
        at = (true == is_true) & (predicted == is_predicted)
        overlaid[at] = (1 - OPACITY) * pixels[at] + OPACITY * np.array(colour)
    left, right, bottom, top = (
        downsample * edge for edge in (region.x_px, region.right_px, region.bottom_px, region.y_px)
    )
    for axes, picture in zip(panels, (pixels, overlaid), strict=True):
        axes.imshow(picture, extent=(left, right, bottom, top))
        axes.set_axis_off()


def draw_designs(figure: Figure, designs: Sequence[Mapping[str, Any]]) -> None:
    names = [f"{row['profile']}\n{row['classifier']}, {row['patch_px']} px at {row['mpp']:g} µm/px" for row in designs]
    panels = figure.subplots(1, len(LEVELS), sharey=True, sharex=True)
    for axes, (key, title) in zip(panels, LEVELS.items(), strict=True):
        axes.plot(np.array([row[key] for row in designs], float), range(len(designs)), "o", clip_on=False)
        axes.set(title=title, xlabel="Validation AUC")
        axes.grid(axis="y", linewidth=0.4)
        axes.locator_params("x", nbins=3)
    lowest = min(row[key] for row in designs for key in LEVELS if row[key] is not None)
    panels[0].set(xlim=(min(0.9, lowest - 0.02), 1), ylim=(len(designs) - 0.5, -0.5))
    panels[0].set_yticks(range(len(designs)), names)


def draw_curves(figure: Figure, curves: Mapping[str, Sequence[Mapping[str, Any]]]) -> None:
    panels = figure.subplots(1, 2)
    for axes, key, label in zip(panels, ("iou", "accuracy"), ("IoU", "accuracy"), strict=True):
        for name, rows in curves.items():
            axes.plot([row["epoch"] for row in rows], [row[key] for row in rows], marker=".", label=name)
        axes.set(xlabel="Epoch", ylabel=f"Validation patch {label}", xlim=(0, None))
    figure.legend(panels[0].lines, list(curves), loc="outside lower center", ncols=2)
