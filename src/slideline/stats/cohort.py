"""From a clinical table and scores to one row per patient, with a reason for everyone who is left out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from slideline.errors import SlidelineError, listed
from slideline.stats.events import event_coding, statuses, value_key
from slideline.stats.follow_up import follow_up
from slideline.stats.settings import DAYS_PER_UNIT, SurvivalSettings, TimeUnit
from slideline.tables import Table, name_key, read_table

ID_COLUMNS = (
    *("patient", "patient_id", "bcr_patient_barcode", "case_submitter_id", "cases.submitter_id"),
    *("subject", "subject_id", "case", "case_id", "id"),
)
MAX_FOLLOW_UP_YEARS = 120
MAX_PATIENTS = 200_000


@dataclass(frozen=True, slots=True)
class Exclusion:
    patient: str
    reason: str


@dataclass(frozen=True, slots=True)
class Cohort:
    """The analysed patients. Both frames have the patient as index, in the same order."""

    outcomes: pd.DataFrame
    """Columns `score`, `days` and `event`, with nothing missing."""
    variables: pd.DataFrame
    """The other columns that the settings name: floats, or text for categories."""
    event_coding: dict[str, bool] = field(default_factory=dict)
    exclusions: list[Exclusion] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """How the table was read."""
    warnings: list[str] = field(default_factory=list)


def read_cohort(path: Path, score: str | Mapping[str, float | None], settings: SurvivalSettings) -> Cohort:
    """Read a clinical table. `score` names one of its columns, or gives the score of each patient who has slides."""
    names = list(dict.fromkeys((*settings.covariates, *settings.characteristics, *settings.other_scores)))
    own_score = [score] if isinstance(score, str) else []
    table = read_table(path, [settings.time, settings.event, *own_score, *names, *settings.where], settings.sheet)
    id_column = settings.id or next(filter(table.has, ID_COLUMNS), None)
    if id_column is None and not own_score:
        raise SlidelineError(
            f"{path}: no column is called `patient`. Name the column of identifiers as `id` in the profile."
        )
    notes = [*table.notes, f"Patients are identified by {id_column!r}." if id_column else "Each row is one patient."]
    table, patients, exclusions = _select_rows(table, id_column, settings)

    for name in (*settings.categorical, *settings.splits):
        table.text(name)  # refuses a misspelt name, which would go unused
    written = statuses(table, settings)
    coding = event_coding(table, {status for status in written if status is not None}, settings)
    event = pd.Series([None if status is None else coding[status] for status in written], patients, float)
    days, units, warnings = follow_up(table, event, settings)
    notes += [f"Times in {column!r} are {unit}." for column, unit in units.items()]
    outcomes = _per_patient(table, pd.DataFrame({"event": event, "time": days}))
    variables = _per_patient(table, pd.DataFrame({name: _variable(table, name, settings) for name in names}, patients))
    if isinstance(score, str):
        scores = pd.Series(table.numbers(score), patients, float).groupby(level=0, sort=False)
        outcomes["score"] = scores.median()
        if several := int((scores.nunique() > 1).sum()):
            warnings.append(f"{several} patients have rows with different scores. Each was given the median of them.")
    else:
        outcomes["score"] = pd.Series(score, dtype=float)
        exclusions += _unmatched(table, score, outcomes.index, exclusions)
    outcomes["days"] = outcomes.pop("time")

    reasons = _exclusion_reasons(outcomes, outcomes.index if isinstance(score, str) else list(score))
    exclusions += [Exclusion(patient, reason) for patient, reason in reasons.items() if reason]
    _check_times(table, outcomes, reasons, units[settings.time])
    kept = outcomes[reasons == ""].astype({"event": bool}).sort_index()
    return Cohort(kept, variables.loc[kept.index], dict(sorted(coding.items())), exclusions, notes, warnings)


def _select_rows(
    table: Table, id_column: str | None, settings: SurvivalSettings
) -> tuple[Table, list[str], list[Exclusion]]:
    """Drop the rows that the filter rejects or that name no patient, before anything in them is judged."""
    if not 0 < len(table.rows) <= MAX_PATIENTS:
        raise SlidelineError(
            f"{table.path}: the table has {len(table.rows):,} rows. Give one of 1 to {MAX_PATIENTS:,}."
        )
    by_line = [f"line {line}" for line in table.lines]
    patients = table.text(id_column) if id_column else by_line
    reasons = ["" if patient else "no identifier" for patient in patients]
    for column, wanted in settings.where.items():
        keys, cells = {value_key(value) for value in wanted}, table.text(column)
        if absent := keys.difference(map(value_key, set(cells))):
            raise SlidelineError(
                f"{table.path}: no row has {column} = {listed(sorted(absent))}. "
                f"Choose from {listed(sorted(set(cells)), 40)}."
            )
        rejected = f"{column} is not {' or '.join(wanted)}"
        reasons = [
            old or ("" if value_key(cell) in keys else rejected) for old, cell in zip(reasons, cells, strict=True)
        ]
    rows = [index for index, reason in enumerate(reasons) if not reason]
    kept = [patients[index] for index in rows]
    dropped = {patient or line: reason for patient, line, reason in zip(patients, by_line, reasons, strict=True)}
    known = set(kept)
    return table.select(rows), kept, [Exclusion(name, why) for name, why in dropped.items() if name not in known]


def _variable(table: Table, name: str, settings: SurvivalSettings) -> np.ndarray:
    if name_key(name) not in map(name_key, settings.categorical) and table.is_numeric(name):
        return np.array(table.numbers(name), float)
    spelling: dict[str, str] = {}
    return np.array([value and spelling.setdefault(value_key(value), value) for value in table.values(name)], object)


def _per_patient(table: Table, rows: pd.DataFrame) -> pd.DataFrame:
    """Merge a patient's rows. They may leave each other's cells blank, but not contradict them."""
    patients = rows.groupby(level=0, sort=False)
    for column, distinct in patients.nunique().items():
        if len(torn := distinct.index[distinct > 1]):
            lines = [str(line) for line, patient in zip(table.lines, rows.index, strict=True) if patient == torn[0]]
            raise SlidelineError(
                f"{table.path}, lines {', '.join(lines[:8])}: patient {torn[0]!r} has more than one {column}. "
                "Correct the rows, or keep one kind of row with --where (`where` in a profile)."
            )
    return patients.first()


def _unmatched(
    table: Table, scores: Mapping[str, float | None], patients: pd.Index, dropped: list[Exclusion]
) -> list[Exclusion]:
    if scores and patients.intersection(list(scores)).empty:
        raise SlidelineError(
            f"{table.path}: none of its patients ({listed(patients, 3)}) has slides, which belong to "
            f"{listed(scores, 3)}. Give each slide its patient in the slide table."
        )
    known = {*patients, *(exclusion.patient for exclusion in dropped)}
    return [
        Exclusion(patient, "has slides but is not in the clinical table") for patient in scores if patient not in known
    ]


def _exclusion_reasons(outcomes: pd.DataFrame, with_slides: list[str] | pd.Index) -> pd.Series:
    checks = {
        "no slides": ~outcomes.index.isin(with_slides),
        "no score": outcomes["score"].isna(),
        "no event status": outcomes["event"].isna(),
        "no follow-up time": outcomes["days"].isna(),
        "negative follow-up time": outcomes["days"] < 0,
    }
    return pd.Series(np.select(list(checks.values()), list(checks), ""), outcomes.index)


def _check_times(table: Table, outcomes: pd.DataFrame, reasons: pd.Series, unit: TimeUnit) -> None:
    analysed = outcomes[reasons == ""]
    if analysed.empty:
        causes = ", ".join(f"{count} with {reason}" for reason, count in reasons.value_counts().items())
        raise SlidelineError(
            f"{table.path}: no patient can be analysed ({causes or 'no row is left'}). Check the columns named."
        )
    if (years := analysed["days"].max() / DAYS_PER_UNIT["years"]) > MAX_FOLLOW_UP_YEARS:
        raise SlidelineError(
            f"{table.path}: read as {unit}, the follow-up of {analysed['days'].idxmax()!r} lasts {years:,.0f} years. "
            "Correct it, or give the right --time-unit (`time_unit` in a profile)."
        )
    untimed = outcomes["event"][reasons == "no follow-up time"]
    if analysed["event"].all() and (untimed == 0).sum() > 1:
        raise SlidelineError(
            f"{table.path}: only patients with the event have a time, and leaving out the others would bias "
            "every result. Name the column of their follow-up with --censored-time (`censored_time` in a profile)."
        )
    if analysed["event"].all() and outcomes["days"][reasons == "no event status"].count() > 1:
        raise SlidelineError(
            f"{table.path}: only patients with the event have a status, and leaving out the others would bias every "
            "result. Fill in theirs, or say that it means no event, as in --censored-value '' (`censored_values` in a "
            "profile). If it is truly unknown, leave them out with --where."
        )
