"""How well a cohort's calls and outlines agree with its labels."""

import csv
from collections import Counter
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from slideline.errors import SlidelineError, listed
from slideline.lesions.cohort import Cohort, Core, Scored
from slideline.lesions.results import OUTLINES_FILE, PATCHES_FILE, slide_frame
from slideline.lesions.settings import DiagnosisSettings, LabelSettings
from slideline.slides.annotations import covered_area, read_annotations
from slideline.stats.diagnosis import (
    Bootstrap,
    Estimate,
    OperatingPoint,
    area_under_roc,
    auc_estimate,
    operating_point,
    roc_points,
    youden_threshold,
)

FEW_SUBJECTS = 10


@dataclass(frozen=True)
class Calls:
    """The test set's cores, or its subjects."""

    n: int
    positives: int
    auc: Estimate
    operating_points: list[OperatingPoint]
    roc: list[dict[str, float | None]]


@dataclass(frozen=True)
class Overlap:
    """A truly positive core's outlines, in level-0 pixels and without the parts that nobody labelled."""

    core: Core
    true: BaseGeometry
    predicted: BaseGeometry
    iou: float
    foci: int
    foci_found: int
    left_out_mm2: float


@dataclass(frozen=True)
class Diagnosis:
    cohort: Cohort
    threshold: float
    cores: Calls
    subjects: Calls
    overlaps: list[Overlap]
    mean_iou: Estimate
    foci_found: Estimate
    statements: list[str]
    """What a reader must know before using the figures."""


def diagnose(cohort: Cohort, settings: DiagnosisSettings) -> Diagnosis:
    threshold = _chosen_threshold(cohort) if settings.threshold == "validation" else settings.threshold
    thresholds = sorted({threshold, *settings.other_thresholds}, reverse=True)

    def bootstrap(subjects: list[str]) -> Bootstrap:
        return Bootstrap(subjects, settings.bootstrap_samples, settings.seed)

    def calls(scored: Scored) -> Calls:
        positive, scores, samples = scored.positive, scored.scores, bootstrap(scored.subjects)
        points = [operating_point(positive, scores, each, samples) for each in thresholds] if len(scores) else []
        area = auc_estimate(positive, scores, samples)
        return Calls(len(scores), int(positive.sum()), area, points, roc_points(positive, scores))

    cores, subjects = calls(cohort.core_scores("test")), calls(cohort.subject_scores("test"))
    overlaps = [found for core in cohort.included("test") if (found := _overlap(core, cohort.labels))]
    samples = bootstrap([overlap.core.subject for overlap in overlaps])
    return Diagnosis(
        cohort,
        threshold,
        cores,
        subjects,
        overlaps,
        samples.ratio([overlap.iou for overlap in overlaps], [1] * len(overlaps)),
        samples.ratio([overlap.foci_found for overlap in overlaps], [overlap.foci for overlap in overlaps]),
        _statements(cores, subjects, overlaps, cohort.labels.lesion[0]) + _cautions(cohort),
    )


def validation_design(cohort: Cohort) -> dict[str, Any]:
    """A profile's choices, and its AUC on the validation split, by which designs are compared."""
    cores, subjects, classifier = (
        cohort.core_scores("validation"),
        cohort.subject_scores("validation"),
        cohort.classifiers[0],
    )
    patches = [np.empty((0, 2)), *(_labelled_patches(core, cohort.labels) for core in cohort.included("validation"))]
    positive, scores = np.concatenate(patches).T
    return {
        "profile": cohort.name,
        "classifier": classifier.architecture,
        "patch_px": classifier.settings["patches"]["side_px"],
        "stride_px": classifier.settings["patches"]["stride_px"],
        "mpp": classifier.mpp,
        "members": len(cohort.classifiers),
        "encoder": cohort.segmenters[0].architecture,
        "loss": cohort.segmenters[0].settings["loss"],
        "validation_cores": len(cores.scores),
        "core_auc": area_under_roc(cores.positive, cores.scores),
        "subject_auc": area_under_roc(subjects.positive, subjects.scores),
        "patch_auc": area_under_roc(positive > 0, scores),
    }


def _chosen_threshold(cohort: Cohort) -> float:
    scored = cohort.core_scores("validation")
    if area_under_roc(scored.positive, scored.scores) is None:
        raise SlidelineError(
            f"{cohort.name}: the validation split lacks positive or negative cores, so it cannot choose a threshold. "
            "Give `diagnosis.threshold` a number."
        )
    return youden_threshold(scored.positive, scored.scores)


def _overlap(core: Core, labels: LabelSettings) -> Overlap | None:
    if not core.positive or (truth := core.truth(labels)).lesion.is_empty:
        return None
    outlines = (
        read_annotations(core.source.folder / OUTLINES_FILE, slide_frame(core.summary))
        if core.summary["heat_map"]
        else []
    )
    predicted = covered_area(outlines) - truth.left_out
    shared_px = shapely.area(shapely.intersection(truth.foci, predicted))
    iou = float(shared_px.sum() / (truth.lesion.area + predicted.area - shared_px.sum()))
    return Overlap(core, truth.lesion, predicted, iou, len(shared_px), int((shared_px > 0).sum()), truth.left_out_mm2)


def _labelled_patches(core: Core, labels: LabelSettings) -> np.ndarray:
    """Rows of (holds the lesion, probability), for the patches whose truth is known."""
    with (core.source.folder / PATCHES_FILE).open(newline="") as table:
        x, y, side, probability = np.array(list(csv.reader(table))[1:], float).T
    truth, boxes = core.truth(labels), shapely.box(x, y, x + side, y + side)
    shapely.prepare([truth.lesion, truth.left_out])
    positive = shapely.intersects(truth.lesion, boxes) & ~shapely.touches(truth.lesion, boxes)
    known = positive | ~(shapely.intersects(truth.left_out, boxes) | bool(core.positive and truth.lesion.is_empty))
    return np.column_stack([positive, probability])[known]


def _statements(cores: Calls, subjects: Calls, overlaps: list[Overlap], lesion: str) -> list[str]:
    if not cores.n:
        return ["No labelled core is in the test set, so nothing is measured. Add slides, or raise `split.test`."]
    statements = [
        f"All {calls.n} test {level} are {'positive' if calls.positives else 'negative'}, so they have no ROC curve "
        "or AUC. Add slides of the other class to the test set."
        for level, calls in (("cores", cores), ("subjects", subjects))
        if calls.auc.value is None
    ]
    if 0 < (fewest := min(subjects.positives, subjects.n - subjects.positives)) < FEW_SUBJECTS:
        statements.append(f"One class has only {fewest} test subject(s), too few for the intervals to be trusted.")
    if missing := cores.positives - len(overlaps):
        statements.append(f"{missing} positive test core(s) have no outline of {lesion}, and so no IoU.")
    if unsegmented := sum(not overlap.core.summary["heat_map"] for overlap in overlaps):
        statements.append(f"{unsegmented} positive test core(s) scored too low to be segmented, and have an IoU of 0.")
    return statements


def _cautions(cohort: Cohort) -> list[str]:
    tested = cohort.subject_scores("test")
    unscored = set(compress(tested.subjects, tested.positive)) - {
        core.subject for core in cohort.included() if core.positive
    }
    subjects = {core.subject for core in cohort.cores}
    spellings = Counter(subject.casefold() for subject in subjects)
    flawed = [core.name for core in cohort.cores if core.warnings]
    respelt = [subject for subject in subjects if spellings[subject.casefold()] > 1]
    named = {
        "core(s) are partly out of focus or not H&E, so check their calls by eye": flawed,
        "test subject(s) are positive only by cores that have no score, and are called by their others": unscored,
        "subject(s) differ only in case, and are counted apart. Spell each person's name one way": respelt,
        "subject(s) are not tested, as the model learned from subjects of these names. If they are other people, "
        "rename them": cohort.known_to_model,
    }
    return [f"{len(names)} {what}: {listed(sorted(names))}." for what, names in named.items() if names]
