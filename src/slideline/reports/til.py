"""The report of a TIL study: slides, patients' scores and, given a clinical table, survival."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from slideline.errors import listed
from slideline.nuclei.densities import score_patient
from slideline.nuclei.regions import ZONES
from slideline.nuclei.score_settings import ScoreSettings
from slideline.reports.page import Picture, Report
from slideline.reports.style import SIMULATED_NOTICE, format_value
from slideline.stats.settings import SurvivalSettings

if TYPE_CHECKING:
    from slideline.stats.survival import SurvivalAnalysis

_PLACES = {"border": "in border patches", "annotations": "in supplied regions", "tissue": "of tissue"}
_Patients = dict[str, dict[str, Any]]


@dataclass(frozen=True, slots=True)
class StudySlide:
    name: str
    patient: str | None
    """Without one, the slide stands for a patient of its own name."""
    score: dict[str, Any] | None = None
    """The content of score.json, unless the slide failed."""
    picture: Path | None = None
    failure: str | None = None

    @property
    def problem(self) -> str | None:
        return self.score["problem"] if self.score else self.failure


def write_til_report(
    slides: Sequence[StudySlide], table: Path | None, scoring: ScoreSettings, settings: SurvivalSettings, out: Path
) -> None:
    by_patient = defaultdict(list)
    for slide in slides:
        by_patient[slide.patient or slide.name].append(slide)
    patients = {
        patient: {"slides": len(own), **score_patient([slide.score for slide in own if slide.score])}
        for patient, own in sorted(by_patient.items())
    }
    classes = next((slide.score["classes"] for slide in slides if slide.score), scoring.classes[:1])
    score_name = f"{' and '.join(classes).capitalize()} cells per mm² {_PLACES[scoring.regions]}"
    cautions, methods = _cautions(slides), _methods(slides, scoring)
    add_slides = partial(_add_slides, slides=slides, patients=patients)

    if table and any(patient["score"] is not None for patient in patients.values()):
        # lifelines takes seconds to load, which a study without follow-up is spared.
        from slideline.reports.survival import write_survival_report

        analysis = _analyse(table, patients, settings, score_name, cautions)
        write_survival_report(analysis, table, out, score_methods=methods, add_slides=add_slides)
        return
    report = Report(out, score_name, notice=SIMULATED_NOTICE if settings.simulated else None)
    reason = "no slide has a score" if table else "the study has no clinical table. Add one with `slideline add`"
    report.warnings([f"Survival was not analysed, because {reason}.", *cautions])
    add_slides(report)
    report.heading("Methods")
    report.paragraph(methods)
    report.save()


def _analyse(
    table: Path, patients: _Patients, settings: SurvivalSettings, score_name: str, cautions: list[str]
) -> SurvivalAnalysis:
    from slideline.stats.cohort import read_cohort
    from slideline.stats.survival import analyse_survival

    cohort = read_cohort(table, {name: patient["score"] for name, patient in patients.items()}, settings)
    zones = pd.DataFrame.from_dict(patients, orient="index").loc[cohort.outcomes.index, list(ZONES)].astype(float)
    zones = zones.dropna(axis=1, how="all").add_prefix("Cells per mm² in the ").add_suffix(" zone")
    cohort = replace(cohort, variables=cohort.variables.join(zones), warnings=[*cohort.warnings, *cautions])
    with_zones = settings.model_copy(update={"other_scores": (*settings.other_scores, *zones.columns)})
    return analyse_survival(cohort, with_zones, settings.labels.get("score", score_name))


def _cautions(slides: Sequence[StudySlide]) -> list[str]:
    scores = [slide.score for slide in slides if slide.score and not slide.problem]
    counts = {
        "that failed": sum(slide.failure is not None for slide in slides),
        "without a score": sum(bool(slide.score and slide.problem) for slide in slides),
        "scored despite a warning about their quality": sum(bool(score["warnings"]) for score in scores),
        "without a patient in the slide table, each taken as a patient of its own name": sum(
            not s.patient for s in slides
        ),
    }
    cautions = [f"Slides {what}: {count:,} of {len(slides):,}." for what, count in counts.items() if count]
    files = Counter(tuple(score["added_sha256"]) for score in scores if "added_sha256" in score)
    if copies := [score["slide"] for score in scores if files[tuple(score.get("added_sha256", ()))] > 1]:
        cautions.append(f"Slides that are copies of each other, and so count more than once: {listed(copies)}.")
    if unused := sorted({label for score in scores for label in score.get("unused_outlines", ())}):
        cautions.append(f"Outlines with these labels were neither scored nor cut out: {listed(unused, 20)}.")
    if len(sources := Counter(score["source"] for score in scores)) > 1:
        mixture = "; ".join(f"{source} ({count:,})" for source, count in sources.items())
        cautions.append(f"The slides' regions were not all chosen alike: {mixture}.")
    return cautions


def _add_slides(report: Report, slides: Sequence[StudySlide], patients: _Patients) -> None:
    report.heading("Scores")
    report.table(
        "patient_scores",
        "Cells per mm² of tissue for each patient. The score is the median over the patient's regions.",
        [{"patient": name, **patient} for name, patient in patients.items()],
        note="Tumour and stroma are the tissue inside and outside the tumour's outline. The border zone overlaps both.",
    )
    report.table(
        "slides", "Each slide's median, and where its regions came from.", list(map(_slide_row, slides)), folded=True
    )
    regions = [
        {"slide": slide.name, "patient": slide.patient, "number": number, **region, "source": slide.score["source"]}
        for slide in slides
        if slide.score
        for number, region in enumerate(slide.score["regions"], start=1)
    ]
    report.table("regions", "Each region, numbered as in its slide's picture.", regions, folded=True)
    report.heading("Slides")
    report.gallery([_picture(slide) for slide in sorted(slides, key=lambda slide: not slide.problem)])


def _slide_row(slide: StudySlide) -> dict[str, Any]:
    score = slide.score or {}
    return {
        "slide": slide.name,
        "patient": slide.patient,
        **{key: score.get(key) for key in ("tissue_mm2", "score", "source")},
        "problem": slide.problem or "",
        "warnings": " ".join(score.get("warnings", [])),
    }


def _picture(slide: StudySlide) -> Picture:
    score = slide.score or {}
    caption = f"Patient {slide.patient}." if slide.patient else "No patient."
    if not slide.problem:
        caption += f" {format_value(score['score'])} cells per mm², in {score['source']}."
    return Picture(slide.picture, slide.name, caption, [*filter(None, [slide.problem]), *score.get("warnings", [])])


def _methods(slides: Sequence[StudySlide], scoring: ScoreSettings) -> str:
    scores = [slide.score for slide in slides if slide.score]
    if not scores:
        return "No slide could be counted."

    def described(key: str) -> str:
        models = {f"{score[key]['name']!r} (SHA-256 {score[key]['sha256'][:12]})" for score in scores if score.get(key)}
        return " or ".join(sorted(models))

    finest, coarsest = (f"{pick(score['analysis_mpp'] for score in scores):.3g}" for pick in (min, max))
    sources = Counter(score["tumour_source"] for score in scores)
    regions = {
        "border": f"in up to {scoring.max_patches} consecutive, non-overlapping squares of {scoring.patch_um:g} µm "
        "per slide, placed by rule along the tumour border",
        "annotations": "in the regions supplied for each slide",
        "tissue": "in all tissue of each slide",
    }
    replaced = sum(score["source"] == "supplied regions" for score in scores) if scoring.regions == "border" else 0
    sentences = [
        f"Nuclei in {len(scores):,} slides were detected and classified by the model {described('model')}, "
        f"at {finest if finest == coarsest else f'{finest} to {coarsest}'} µm per pixel.",
        f"The tumour was taken from a supplied outline on {sources['supplied outline']:,} of the slides."
        * ("supplied outline" in sources),
        f"The tumour was found by the segmenter {described('segmenter')} on {sources['tumour segmenter']:,} "
        f"of the slides, and smoothed with a radius of {scoring.smoothing_um:g} µm." * ("tumour segmenter" in sources),
        f"Cells of the class {' or '.join(scores[0]['classes'])} were counted per mm² of tissue "
        f"{regions[scoring.regions]}.",
        f"On {replaced:,} of the slides, supplied regions took the place of those squares." * bool(replaced),
        "Each patient's score was the median over their regions, after Shvetsov et al. (2022).",
        f"The border zone reached {scoring.border_um:g} µm to each side of the tumour's edge." * any(sources),
    ]
    return " ".join(filter(None, sentences))
