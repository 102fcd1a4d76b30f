"""The slide table: each slide's patient, resolution, label and split."""

from difflib import get_close_matches
from pathlib import Path
from typing import Any

from slideline.errors import SlidelineError
from slideline.slides.names import PATIENT_COLUMNS, SLIDE_COLUMNS, slide_in_cell
from slideline.stages.layout import safe_name
from slideline.tables import Table, read_table

# Our name for a column, and the others that mean the same.
COLUMNS = {
    "slide": SLIDE_COLUMNS,
    "patient": PATIENT_COLUMNS,
    "mpp": ("mpp", "microns per pixel", "µm per pixel", "µm/px", "um/px", "pixel size", "resolution"),
    "label": ("label",),
    "split": ("split",),
}


def is_slide_table(path: Path) -> bool:
    return "slide" in _columns(_read(path))


def read_slide_table(path: Path) -> dict[str, dict[str, Any]]:
    """Each slide's filled cells, by its folder's name. `mpp` is a number, and all else is text."""
    table = _read(path)
    named = _columns(table)
    if "slide" not in named:
        raise SlidelineError(f"{path}: it has no column `slide`. Add one with the slides' file names.")
    others = [name for name in table.columns if name and table.columns.count(name) == 1]
    cells: dict[str, list[Any]] = {name: table.values(name) for name in others if not _is_known(table, name)}
    for ours, theirs in named.items():
        cells[ours] = list(
            (table.numbers if ours == "mpp" else table.text if ours == "slide" else table.values)(theirs)
        )
    for name in cells.keys() - COLUMNS.keys():
        if close := get_close_matches(name.lower(), COLUMNS.keys() - named.keys(), n=1, cutoff=0.8):
            raise SlidelineError(f"{path}: the column {name!r} would go unused. Did you mean {close[0]!r}? Rename it.")
    rows: dict[str, dict[str, Any]] = {}
    for index, line in enumerate(table.lines):
        row = {name: column[index] for name, column in cells.items() if column[index] not in (None, "")}
        if "slide" not in row:
            raise SlidelineError(f"{path}, line {line}: it names no slide. Fill in the name, or delete the row.")
        if row.get("mpp", 1) <= 0:
            raise SlidelineError(
                f"{path}, line {line}: {row['mpp']:g} is no pixel size. Correct it, or leave it empty."
            )
        row["name"] = slide_in_cell(row.pop("slide"))
        if rows.setdefault(safe_name(row["name"]), row) != row:
            raise SlidelineError(f"{path}, line {line}: {row['name']!r} has another row that differs. Keep one.")
    return rows


def _read(path: Path) -> Table:
    return read_table(path, expect=[name for names in COLUMNS.values() for name in names])


def _columns(table: Table) -> dict[str, str]:
    found = {ours: next(filter(table.has, names), None) for ours, names in COLUMNS.items()}
    return {ours: theirs for ours, theirs in found.items() if theirs}


def _is_known(table: Table, column: str) -> bool:
    return bool(_columns(Table(table.path, [column], [], [])))
