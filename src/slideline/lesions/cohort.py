"""A study's cores and subjects: each one's label, split and score, or why it has none."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from slideline.errors import SlidelineError
from slideline.files import read_json
from slideline.lesions.ensemble import member_cards
from slideline.lesions.labels import Truth, find_truth, lesion_outlines
from slideline.lesions.results import SUMMARY_FILE, slide_frame
from slideline.lesions.settings import LabelSettings, SplitSettings
from slideline.lesions.subjects import drawn_split, is_labelled_positive, read_entry, refuse_leaks
from slideline.models.card import ModelCard
from slideline.slides.annotations import Annotation, read_annotations
from slideline.slides.tissue import Tissue

SPLIT_NAMES = ("train", "validation", "test")
NO_SLIDE = "The slide table labels it, but the study has no such slide."


@dataclass(frozen=True)
class SlideInput:
    folder: Path
    """What `assess_slide` wrote."""
    row: Mapping[str, Any]
    """Its cells in the slide table."""
    outlines: Path | None = None
    failure: str | None = None


@dataclass(frozen=True)
class Core:
    name: str
    source: SlideInput
    summary: dict[str, Any] = field(default_factory=dict)
    annotations: Sequence[Annotation] = ()
    positive: bool | None = None
    split: str | None = None
    fault: str | None = None

    @property
    def subject(self) -> str:
        return self.source.row.get("patient", "")

    @property
    def probability(self) -> float | None:
        return self.summary.get("probability")

    @property
    def warnings(self) -> list[str]:
        return self.summary.get("warnings", [])

    @property
    def exclusion(self) -> str | None:
        """Why it is in no statistic."""
        if self.fault:
            return "failed"
        return "not assessed" if self.probability is None else "unlabelled" if self.positive is None else None

    def truth(self, labels: LabelSettings) -> Truth:
        return find_truth(Tissue.load(self.source.folder), self.annotations, labels)


@dataclass(frozen=True)
class Scored:
    """Cores or subjects, as the statistics take them."""

    subjects: list[str]
    positive: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(cls, rows: Sequence[tuple[str, Any, Any]]) -> Scored:
        subjects, positive, scores = zip(*rows, strict=True) if rows else ((), (), ())
        return cls(list(subjects), np.array(positive, bool), np.array(scores, float))


@dataclass(frozen=True)
class Cohort:
    """One profile's results."""

    name: str
    cores: list[Core]
    labels: LabelSettings
    classifiers: list[ModelCard]
    segmenters: list[ModelCard]
    known_to_model: Sequence[str] = ()
    """Subjects without a split who are not tested, because a ready-made model learned from one of their name."""

    def included(self, split: str | None = None) -> list[Core]:
        return [core for core in self.cores if core.exclusion is None and split in (None, core.split)]

    def core_scores(self, split: str | None = None) -> Scored:
        return Scored.of([(core.subject, core.positive, core.probability) for core in self.included(split)])

    def subject_scores(self, split: str | None = None) -> Scored:
        """The highest of a subject's cores. A positive core that could not be scored still makes them positive."""
        positive = {core.subject for core in self.cores if is_labelled_positive(core.source.row)}
        highest: dict[str, float] = {}
        for core in self.included(split):
            highest[core.subject] = max(highest.get(core.subject, 0), core.probability or 0)
        return Scored.of([(subject, subject in positive, score) for subject, score in highest.items()])


def gather_cohort(
    name: str, slides: Sequence[SlideInput], model: Path, labels: LabelSettings, split: SplitSettings | None
) -> Cohort:
    """Without `split`, as for a ready-made model, every subject that it has not seen is a test subject."""
    classifiers, segmenters = (list(member_cards(model, role).values()) for role in ("classifier", "segmenter"))
    listed = (card.data[0]["subjects"] for card in (*classifiers, *segmenters))
    seen = {subject: side for sides in listed for side, subjects in sides.items() for subject in subjects}
    folded = {subject.casefold(): side for subject, side in seen.items()}
    cores, known = [], set()
    for core in (_read_core(slide, labels) for slide in slides):
        if core.positive is not None and core.split is None:
            side = drawn_split(core.subject, split) if split else folded.get(core.subject.casefold(), "test")
            core = replace(core, split=side)
            if not split and side != "test":
                known.add(core.subject)
        cores.append(core)
    # One side for each name, as nobody can correct the spellings in a model that is already trained.
    learned = ((subject, folded[subject.casefold()]) for subject in seen)
    refuse_leaks([*learned, *((core.subject, core.split) for core in cores if core.split)])
    return Cohort(name, cores, labels, classifiers, segmenters, sorted(known))


def _read_core(slide: SlideInput, labels: LabelSettings) -> Core:
    core = Core(slide.row.get("name", slide.folder.name), slide, fault=slide.failure)
    try:
        if not slide.failure:
            core = replace(core, summary=read_json(slide.folder / SUMMARY_FILE))
        if slide.outlines and core.summary:
            core = replace(core, annotations=read_annotations(slide.outlines, slide_frame(core.summary)))
        entry = read_entry(core.name, slide.row, bool(lesion_outlines(core.annotations, labels)))
    except SlidelineError as error:
        # The outlines' path is this run's own, and would make equal reports differ.
        return replace(core, fault=str(error).replace(str(slide.outlines or core.name), core.name))
    return replace(core, positive=entry.positive, split=entry.split) if entry else core
