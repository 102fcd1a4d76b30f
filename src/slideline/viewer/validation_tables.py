"""The result of a visual validation, in the form of the paper's Tables S5 and S6."""

from collections.abc import Callable, Sequence
from statistics import fmean, median
from typing import Any

from slideline.stats.ratios import mean_of_defined
from slideline.viewer.validation import Validation

CELLS = ("cancer", "immune")
MEASURES = ("precision", "recall", "f1")
COLUMNS = [f"{cells}_{measure}" for cells in CELLS for measure in MEASURES]
STATISTICS: dict[str, Callable[[Sequence[float]], float]] = {
    "median": median,
    "mean": fmean,
    "minimum": min,
    "maximum": max,
    "range": lambda values: max(values) - min(values),
}
type Row = dict[str, Any]


def f1(precision: float | None, recall: float | None) -> float | None:
    """Missing every cell, or marking only wrong ones, scores 0 even if the other measure is undefined."""
    if precision == 0 or recall == 0:
        return 0.0
    return None if precision is None or recall is None else 2 * precision * recall / (precision + recall)


def tables(validation: Validation) -> dict[str, list[Row]]:
    """Of the reviewers who have finished: each rating, each patch's mean over reviewers, and each model's summary."""
    ratings = {reviewer: validation.ratings(reviewer) for reviewer in validation.finished_reviewers()}
    rows: dict[str, list[Row]] = {"summary": [], "patches": [], "ratings": []}
    for model in validation.plan.cards if ratings else ():
        patches = []
        for index, patch in enumerate(validation.plan.patches):
            place = {"model": model, "patch": index + 1, "slide": patch.slide_name}
            place |= dict(zip(("x_px", "y_px", "width_px", "height_px"), patch.region_px, strict=True))
            given = {reviewer: own[index, model].model_dump() for reviewer, own in ratings.items()}
            rows["ratings"] += [place | {"reviewer": reviewer} | _scores([each]) for reviewer, each in given.items()]
            patches.append(place | _scores(list(given.values())))
        rows["patches"] += patches
        rows["summary"] += [{"model": model, "statistic": name} | _summarised(patches, name) for name in STATISTICS]
    return rows


def _scores(ratings: list[Row]) -> Row:
    scores: Row = {}
    for cells in CELLS:
        percents = (mean_of_defined([rating[cells][measure] for rating in ratings]) for measure in MEASURES[:2])
        precision, recall = (None if percent is None else percent / 100 for percent in percents)
        scores |= {f"{cells}_precision": precision, f"{cells}_recall": recall, f"{cells}_f1": f1(precision, recall)}
    return scores


def _summarised(patches: list[Row], statistic: str) -> Row:
    defined = {column: [row[column] for row in patches if row[column] is not None] for column in COLUMNS}
    return {column: STATISTICS[statistic](values) if values else None for column, values in defined.items()}
