"""Each image's patient, split and organ, from a data set's `index.csv` and from lists such as `x_train.txt`."""

from collections.abc import Collection, Sequence
from difflib import get_close_matches
from pathlib import Path

from slideline.errors import SlidelineError, listed
from slideline.slides.names import PATIENT_COLUMNS, SLIDE_COLUMNS, slide_in_cell, slide_name
from slideline.tables import Table, name_key, read_table

INDEX_FILES = ("index.csv", "index.tsv", "index.xlsx")
SPLIT_LISTS = {"train": "train", "val": "validation", "test": "test"}
COLUMNS = {"patient": PATIENT_COLUMNS, "split": ("split",), "organ": ("organ",)}

type Facts = dict[str, str]


def read_index(folder: Path, images: Sequence[Path]) -> dict[Path, Facts]:
    """A name that matches no image is refused wherever an image could lose its patient or split by it."""
    facts: dict[str, Facts] = {_key(image.name): {} for image in images}
    for path in sorted(path for path in folder.iterdir() if path.name.lower() in INDEX_FILES):
        for key, row in _read_rows(path, facts.keys()).items():
            facts.get(key, {}).update(row)
    splits = {
        _key(line): split
        for ending, split in SPLIT_LISTS.items()
        for listing in folder.glob(f"[!.]*_{ending}.txt")
        for line in filter(str.strip, listing.read_text(encoding="utf-8-sig").splitlines())
    }
    _refuse_mismatch(f"{folder}: its split lists name", splits.keys(), facts.keys())
    for key in splits.keys() & facts.keys():
        facts[key]["split"] = splits[key]
    return {image: facts[_key(image.name)] for image in images}


def _read_rows(path: Path, images: Collection[str]) -> dict[str, Facts]:
    table = read_table(path, expect=[*SLIDE_COLUMNS, *(name for names in COLUMNS.values() for name in names)])
    # A column `slide` may name the slide that the image in the column `file` was cut from.
    candidates = [[_key(cell) for cell in table.text(name)] for name in SLIDE_COLUMNS if table.has(name)]
    if not candidates:
        raise SlidelineError(f"{path}: it has no column `image`. Add one with the images' file names.")
    keys = max(candidates, key=lambda column: len(set(column).intersection(images)))
    columns = _columns(table)
    rows: dict[str, Facts] = {}
    for index, key in enumerate(keys):
        row = {name: cells[index] for name, cells in columns.items()}
        if rows.setdefault(key, row) != row and key in images:
            raise SlidelineError(f"{path}, line {table.lines[index]}: {key!r} has another row that differs. Keep one.")
    _refuse_mismatch(f"{path}: it names", rows.keys(), images)
    known = {key for key, row in rows.items() if row.get("patient")}
    if known and (omitted := sorted(set(images) - known)):
        raise SlidelineError(f"{path}: it gives no patient for {listed(omitted)}. Give one for every image.")
    spellings: dict[str, str] = {}
    for patient in columns.get("patient", ()):
        if (first := spellings.setdefault(patient.casefold(), patient)) != patient:
            raise SlidelineError(
                f"{path}: the patients {first!r} and {patient!r} differ only in case. Spell them alike, or rename one."
            )
    return rows


def _columns(table: Table) -> dict[str, list[str]]:
    named = {ours: theirs for ours, names in COLUMNS.items() if (theirs := next(filter(table.has, names), None))}
    absent = [name for name in ("patient", "split") if name not in named]
    for column in table.columns:
        key = name_key(column)
        if close := [name for name in absent if name in key] or get_close_matches(key, absent, n=1, cutoff=0.8):
            raise SlidelineError(
                f"{table.path}: the column {column!r} would go unused. Did you mean {close[0]!r}? Rename it."
            )
    if not named:
        raise SlidelineError(f"{table.path}: it has no column `patient` or `split`. Add one, or remove the file.")
    return {ours: table.text(theirs) for ours, theirs in named.items()}


def _refuse_mismatch(opening: str, named: Collection[str], images: Collection[str]) -> None:
    if (strays := set(named) - {"", *images}) and (omitted := set(images) - set(named)):
        raise SlidelineError(
            f"{opening} {min(strays)!r}, which is no image, and not {min(omitted)!r}. "
            "Give each image's own name, or delete the stray one."
        )


def _key(cell: str) -> str:
    """An export such as `a.svs.png` has two suffixes."""
    return slide_name(slide_in_cell(cell.strip())).removesuffix(".ome")
