"""The report of a lesion study, with diagnosis.json and the worklist."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from slideline.files import atomic_path, write_json
from slideline.lesions.characteristics import characteristics
from slideline.lesions.cohort import Cohort, Core
from slideline.lesions.diagnosis import Diagnosis, diagnose, validation_design
from slideline.lesions.settings import DiagnosisSettings
from slideline.models.card import ModelCard
from slideline.reports import diagnosis_figures as figures
from slideline.reports import diagnosis_tables as tables
from slideline.reports.page import Picture, Report
from slideline.reports.style import PAGE_INCHES

RESULT_FILE = "diagnosis.json"
WORKLIST_FILE = "worklist.json"
FORMAT_VERSION = 1
PICTURED_CORES = 24
STRIP_PATCH_PX = 256
STRIP_GAP_PX = 6


def write_diagnosis_report(
    cohort: Cohort, peers: Sequence[Cohort], clinical: Sequence[Path], settings: DiagnosisSettings, out: Path
) -> Diagnosis:
    """`peers` are the other profiles' results, whose designs are compared with this one's."""
    diagnosis, lesion = diagnose(cohort, settings), cohort.labels.lesion[0]
    report = Report(out, f"Detecting and outlining {lesion}", f"Profile {cohort.name}", settings.notice)
    report.facts(
        {
            "AUC, test cores": tables.printed_estimate(diagnosis.cores.auc, pattern="{:.3f}"),
            "AUC, test subjects": tables.printed_estimate(diagnosis.subjects.auc, pattern="{:.3f}"),
            "Mean IoU": tables.printed_estimate(diagnosis.mean_iou),
            "Share of foci found": tables.printed_estimate(diagnosis.foci_found),
        }
    )
    report.warnings(diagnosis.statements)
    _cohort_section(report, cohort, clinical, settings)
    _detection_section(report, diagnosis)
    _outline_section(report, diagnosis)
    designs = _design_section(report, [cohort, *peers])
    _worklist_section(report, diagnosis)
    report.heading("Methods")
    report.paragraph(_methods(diagnosis, settings))
    report.save()
    write_json(out / RESULT_FILE, _result(diagnosis, settings) | {"validation": designs[0]})
    return diagnosis


def _cohort_section(report: Report, cohort: Cohort, clinical: Sequence[Path], settings: DiagnosisSettings) -> None:
    report.heading("Cohort")
    with report.figure("flow", "Cores and subjects through selection and the split.", (PAGE_INCHES, 2.8)) as figure:
        figures.draw_flow(figure, cohort)
    rows, statements = characteristics(cohort, clinical, settings)
    report.warnings(statements)
    report.table("characteristics", "The cohort by label, in all splits.", rows, tables.printed_characteristics(rows))
    report.table("exclusions", "Cores that are in no statistic.", tables.exclusions(cohort))


def _detection_section(report: Report, diagnosis: Diagnosis) -> None:
    if not diagnosis.cores.n:
        return
    report.heading("Detection")
    if diagnosis.cores.roc:
        with report.figure("roc", "ROC curves of the test set, with 95% intervals.", (PAGE_INCHES, 3.4)) as figure:
            figures.draw_roc(figure, diagnosis)
        levels = {"cores": diagnosis.cores, "subjects": diagnosis.subjects}
        report.data("roc", [{"level": level} | point for level, calls in levels.items() for point in calls.roc])
    note = "* The threshold that flags a core. PPV and NPV hold only at this prevalence."
    report.table("operating-points", "Operating points, with 95% intervals.", *tables.operating_points(diagnosis), note)


def _outline_section(report: Report, diagnosis: Diagnosis) -> None:
    if not diagnosis.overlaps:
        return
    report.heading("Outlines")
    if segmented := [overlap for overlap in diagnosis.overlaps if overlap.core.summary["heat_map"]]:
        typical = min(segmented, key=lambda overlap: abs(overlap.iou - (diagnosis.mean_iou.value or 0)))
        caption = f"The segmented test core whose IoU, {typical.iou:.2f}, is nearest the mean, with close-ups."
        with report.figure("overlay", caption, (PAGE_INCHES, 3.9)) as figure:
            figures.draw_overlay(figure, typical)
    note = "A focus is found if an outline overlaps it. Twin sections and exclusion outlines are left out."
    report.table("iou", "Each truly positive test core.", tables.overlaps(diagnosis), note=note, folded=True)


def _design_section(report: Report, cohorts: Sequence[Cohort]) -> list[dict[str, Any]]:
    designs = [validation_design(cohort) for cohort in cohorts]
    if not any(design["validation_cores"] for design in designs):
        return designs
    report.heading("Designs")
    report.paragraph("These figures are of validation subjects only. Choose a design by them, never by the test set.")
    if any(design[level] is not None for design in designs for level in figures.LEVELS):
        inches = (PAGE_INCHES, 1.1 + 0.4 * len(designs))
        with report.figure("designs", "Each profile's classifiers.", inches) as figure:
            figures.draw_designs(figure, designs)
    report.table("designs", "Each profile's design and validation AUC.", designs, folded=True)
    names = (f"{design['profile']}: {design['encoder']}, {design['loss']}" for design in designs)
    curves = {name: rows for name, rows in zip(names, map(tables.segmenter_curve, cohorts), strict=True) if rows}
    if curves:
        with report.figure("segmenter-curves", "The mean of each profile's segmenters.", (PAGE_INCHES, 3)) as figure:
            figures.draw_curves(figure, curves)
        report.data("segmenter-curves", [row for rows in curves.values() for row in rows])
    return designs


def _worklist_section(report: Report, diagnosis: Diagnosis) -> None:
    cores, threshold = tables.ranked(diagnosis.cohort), diagnosis.threshold
    rows = [tables.worklist_row(core, threshold) for core in cores]
    report.heading("Worklist")
    report.paragraph(
        "Cores by probability, after any that could not be assessed. Training draws positive patches more often than "
        "they occur, so a probability ranks cores and is no calibrated risk. The pictures are of the most suspicious "
        "patches of the highest cores outside the training split."
    )
    unseen = [core for core in cores if core.split != "train" and core.probability is not None]
    report.gallery([_strip(core, report.folder) for core in unseen[:PICTURED_CORES]])
    report.table("worklist", "Every core.", rows)
    report.table("subjects", "Every subject.", tables.subject_calls(diagnosis.cohort, threshold), folded=True)
    entries = [
        row | {"folder": core.source.folder.name, "suspicious": core.summary.get("suspicious", [])}
        for core, row in zip(cores, rows, strict=True)
    ]
    facts = {"format": FORMAT_VERSION, "threshold": threshold, "notice": report.notice}
    write_json(report.folder / WORKLIST_FILE, facts | {"cores": entries})


def _strip(core: Core, out: Path) -> Picture:
    patches, path = core.summary["suspicious"], out / "worklist" / f"{core.source.folder.name}.jpg"
    pictures = [Image.open(core.source.folder / patch["picture"]).resize((STRIP_PATCH_PX,) * 2) for patch in patches]
    spaced = [
        np.pad(np.asarray(picture), ((0, 0), (0, STRIP_GAP_PX), (0, 0)), constant_values=255) for picture in pictures
    ]
    with atomic_path(path) as partial:
        Image.fromarray(np.hstack(spaced)).save(partial, quality=90)
    caption = "Patches: " + ", ".join(f"{patch['probability']:.3f}" for patch in patches)
    label = "" if core.positive is None else f". Labelled {tables.LABEL_NAMES[core.positive]}."
    return Picture(path, core.name, caption + label, core.warnings)


def _methods(diagnosis: Diagnosis, settings: DiagnosisSettings) -> str:
    def described(cards: Sequence[ModelCard]) -> str:
        network = cards[0].settings
        patches, training = network["patches"], network["training"]
        return (
            f"{len(cards)} {cards[0].architecture} network(s), each trained for {training['steps']:,} steps of "
            f"{training['batch_size']} patches ({patches['side_px']} px at about {patches['mpp']:g} µm per pixel, with "
            f"a stride of {patches['stride_px']} px and at least {patches['min_tissue']:.0%} tissue)"
        )

    cohort = diagnosis.cohort
    heat_maps = [core.summary["heat_map"] for core in cohort.cores if core.summary.get("heat_map")]
    level = f", and values of {heat_maps[0]['threshold']} or more were outlined" if heat_maps else ""
    chosen = ", a threshold chosen on the validation cores by Youden's index" * (settings.threshold == "validation")
    return (
        f"Slides were analysed with Slideline {cohort.classifiers[0].code_version}, after Ström et al. (2020), and "
        f"split by subject. A patch's score was the mean probability of {described(cohort.classifiers)}. A core's "
        "score was its highest patch's, and a subject's that of their highest core. Scores of "
        f"{diagnosis.threshold:.6g} or more were called positive{chosen}. For outlines, U-Nets were trained on "
        f"positive slides with {cohort.segmenters[0].settings['loss']} loss: {described(cohort.segmenters)}. "
        f"Their mean probability was scaled to 0–255{level}. The IoU was taken for each truly positive test core and "
        f"averaged. Intervals are percentiles of {settings.bootstrap_samples:,} bootstrap samples of subjects."
    )


def _result(diagnosis: Diagnosis, settings: DiagnosisSettings) -> dict[str, Any]:
    cores, subjects = diagnosis.cores, diagnosis.subjects
    estimates = {"core_auc": cores.auc, "subject_auc": subjects.auc, "mean_iou": diagnosis.mean_iou}
    estimates["foci_found"] = diagnosis.foci_found
    return {
        "format": FORMAT_VERSION,
        "lesion": diagnosis.cohort.labels.lesion[0],
        "notice": settings.notice,
        **{name: estimate.value for name, estimate in estimates.items()},
        "intervals": {name: [estimate.low, estimate.high] for name, estimate in estimates.items()},
        "threshold": diagnosis.threshold,
        "statements": diagnosis.statements,
        **{
            level: {name: value for name, value in asdict(calls).items() if name not in ("auc", "roc")}
            for level, calls in (("test_cores", cores), ("test_subjects", subjects))
        },
        "excluded": tables.exclusions(diagnosis.cohort),
    }
