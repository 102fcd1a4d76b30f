"""The cohort's clinical variables, counted by whether the lesion is present."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from slideline.errors import SlidelineError, listed
from slideline.lesions.cohort import Cohort
from slideline.lesions.settings import DiagnosisSettings
from slideline.stats.cohort import ID_COLUMNS
from slideline.stats.cox import levels_of
from slideline.stats.ratios import ratio
from slideline.tables import Table, read_table

MISSING = "missing"
type Row = dict[str, Any]


def characteristics(
    cohort: Cohort, clinical: Sequence[Path], settings: DiagnosisSettings
) -> tuple[list[Row], list[str]]:
    """The table's rows, and a statement for each column that could not be counted."""
    cores, subjects = cohort.included(), cohort.subject_scores()
    columns = list(dict.fromkeys(column for core in cores for column in core.source.row))
    cells = [[str(core.source.row.get(column, "")) for column in columns] for core in cores]
    slides = Table(Path("the slide table"), columns, cells, list(range(2, len(cores) + 2)))
    tables = [read_table(path, list(settings.subject_columns)) for path in clinical] if settings.subject_columns else []
    by_subject = [(table, key) for table in [*tables, slides] for key in list(filter(table.has, ID_COLUMNS))[:1]]
    levels = (
        ("subjects", pd.Series(subjects.positive, subjects.subjects), settings.subject_columns, by_subject),
        ("cores", pd.Series({core.name: core.positive for core in cores}), settings.core_columns, [(slides, "name")]),
    )
    rows, statements, absent = [], [], []
    for level, positive, wanted, sources in levels:
        rows.append(_row(level, "all", "", positive, positive))
        for column, cuts in wanted.items():
            source = next(((table, key) for table, key in sources if table.has(column)), None)
            if source is None:
                absent.append(column)
                continue
            try:
                groups = _groups(*source, column, cuts).reindex(positive.index)
            except SlidelineError as error:
                statements.append(str(error).replace(str(source[0].path), source[0].path.name))
                continue
            members = {group: groups == group for group in levels_of(groups)} | {MISSING: groups.isna()}
            rows += [_row(level, column, group, positive[at], positive) for group, at in members.items() if at.any()]
    if absent:
        statements.append(f"No table has the column(s) {listed(dict.fromkeys(absent), 20)}, so they are not counted.")
    return rows, statements


def _groups(table: Table, key: str, column: str, cuts: Sequence[float]) -> pd.Series:
    values = pd.Series(table.numbers(column) if cuts else table.values(column), table.text(key)).dropna()
    differing = values.groupby(level=0).nunique() > 1
    if differing.any():
        raise SlidelineError(
            f"{table.path}: {differing.idxmax()!r} has several values of {column!r}, so it is not counted. "
            "Give one value for each subject in a clinical table."
        )
    values = values[~values.index.duplicated()]
    return _binned(values.astype(float), sorted(set(cuts))) if cuts else values


def _binned(values: pd.Series, cuts: Sequence[float]) -> pd.Series:
    """A value on a cut point goes above it, but a first cut point of 0 sets exactly 0 apart, as for no cancer."""
    names = [f"<{cuts[0]:g}", *(f"{low:g} to <{high:g}" for low, high in pairwise(cuts)), f"≥{cuts[-1]:g}"]
    edges = [-np.inf, *cuts, np.inf]
    if cuts[0] == 0 and values.min() >= 0:
        names[:2], edges[1] = ["0", ">" + names[1].lstrip("≥")], np.nextafter(0, 1)
    return pd.cut(values, edges, right=False, labels=names)


def _row(level: str, variable: str, group: str, members: pd.Series, everyone: pd.Series) -> Row:
    counts: Mapping[str, tuple[int, int]] = {
        "positive": (int(members.sum()), int(everyone.sum())),
        "negative": (len(members) - int(members.sum()), len(everyone) - int(everyone.sum())),
    }
    row: Row = {"level": level, "variable": variable, "group": group}
    for status, (count, total) in counts.items():
        row |= {status: count, f"{status}_percent": ratio(100 * count, total)}
    return row
