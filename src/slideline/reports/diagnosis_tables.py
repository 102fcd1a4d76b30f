"""The tables of a lesion study, as rows in full and as printed."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from slideline.lesions.cohort import NO_SLIDE, Cohort, Core
from slideline.lesions.diagnosis import Diagnosis
from slideline.reports.style import format_interval
from slideline.stats.diagnosis import Estimate
from slideline.stats.ratios import mean_of_defined

type Row = dict[str, Any]

MEASURE_NAMES = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "accuracy": "Accuracy",
}
LABEL_NAMES = {True: "positive", False: "negative", None: None}


def printed_estimate(estimate: Estimate, pattern: str = "{:.2f}") -> str:
    return format_interval(estimate.value, estimate.low, estimate.high, pattern)


def operating_points(diagnosis: Diagnosis) -> tuple[list[Row], list[Row]]:
    rows, printed = [], []
    for level, calls in ("cores", diagnosis.cores), ("subjects", diagnosis.subjects):
        for point in calls.operating_points:
            row = {"level": level, "prevalence": calls.positives / calls.n, **asdict(point)}
            for name, estimate in row.pop("measures").items():
                row |= {name: estimate["value"], f"{name}_low": estimate["low"], f"{name}_high": estimate["high"]}
            rows.append(row)
            printed.append(
                {
                    "Level": level.capitalize(),
                    "Threshold": f"{point.threshold:.6g}{'*' * (point.threshold == diagnosis.threshold)}",
                    **{shown: printed_estimate(point.measures[name]) for name, shown in MEASURE_NAMES.items()},
                    "Prevalence": f"{row['prevalence']:.0%}",
                }
            )
    return rows, printed


def printed_characteristics(rows: Sequence[Row]) -> list[Row]:
    def counted(row: Row, status: str) -> str:
        percent = row[f"{status}_percent"]
        return f"{row[status]:,}" + ("" if percent is None or not row["group"] else f" ({percent:.1f}%)")

    return [
        {"Variable": f"{row['level'].capitalize()}: {row['variable']}", "Group": row["group"]}
        | {status.capitalize(): counted(row, status) for status in ("positive", "negative")}
        for row in rows
    ]


def overlaps(diagnosis: Diagnosis) -> list[Row]:
    return [
        {"slide": each.core.name, "subject": each.core.subject, "probability": each.core.probability}
        | {name: getattr(each, name) for name in ("iou", "foci", "foci_found", "left_out_mm2")}
        for each in diagnosis.overlaps
    ]


def ranked(cohort: Cohort) -> list[Core]:
    """Cores without a score come first, since no model has looked at them. Those that nobody can look at come last."""
    return sorted(
        cohort.cores, key=lambda core: (core.fault == NO_SLIDE, -2 if core.probability is None else -core.probability)
    )


def worklist_row(core: Core, threshold: float) -> Row:
    flagged = None if core.probability is None else core.probability >= threshold
    return {
        "slide": core.name,
        "subject": core.subject,
        "probability": core.probability,
        "call": "not assessed" if flagged is None else "flagged" if flagged else "not flagged",
        "outlined_mm2": core.summary["heat_map"]["area_mm2"] if flagged and core.summary["heat_map"] else None,
        "label": LABEL_NAMES[core.positive],
        "split": core.split,
        "warning": " ".join(core.warnings),
    }


def subject_calls(cohort: Cohort, threshold: float) -> list[Row]:
    """Every subject's highest core, labelled or not. A subject is cleared only if all their cores were assessed."""
    scores: dict[str, list[float | None]] = {}
    for core in ranked(cohort):
        scores.setdefault(core.subject, []).append(core.probability)
    rows = []
    for subject in filter(None, scores):
        highest = max((score for score in scores[subject] if score is not None), default=None)
        otherwise = (
            "not assessed" if highest is None else "partly assessed" if None in scores[subject] else "not flagged"
        )
        call = "flagged" if highest is not None and highest >= threshold else otherwise
        rows.append({"subject": subject, "cores": len(scores[subject]), "probability": highest, "call": call})
    return rows


def exclusions(cohort: Cohort) -> list[Row]:
    causes = {"not assessed": "No patch has enough tissue.", "unlabelled": "The slide table gives it no label."}
    return [
        {
            "slide": core.name,
            "subject": core.subject,
            "reason": core.exclusion,
            "cause": core.fault or causes[core.exclusion],
        }
        for core in cohort.cores
        if core.exclusion
    ]


def segmenter_curve(cohort: Cohort) -> list[Row]:
    """The members' mean validation scores at each checkpoint."""
    checkpoints = zip(*(card.scores["curves"] for card in cohort.segmenters), strict=False)
    rows = [
        {key: mean_of_defined(row[key] for row in members) for key in ("epoch", "iou", "accuracy")}
        for members in checkpoints
    ]
    return [{"profile": cohort.name} | row for row in rows if row["accuracy"] is not None]
