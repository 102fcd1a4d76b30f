"""Tables as people save them, read as text, and CSV in which text stays text."""

import csv
import difflib
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import charset_normalizer
from python_calamine import CalamineError, CalamineWorkbook

from slideline.errors import SlidelineError, listed
from slideline.files import atomic_path

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES)
MAX_TABLE_BYTES = 200_000_000
HEADER_SEARCH_ROWS = 200

_MISSING = re.compile(
    r"|na|#?n/a|nan|null|-+|\.|\?|\[(not .*|unknown|discrepancy)\]|unknown|missing"
    r"|not (reported|available|applicable|evaluated)",
    re.IGNORECASE,
)
# In a column of grades such as + or 2+, a dash is a result.
_POSITIVE = re.compile(r"[1-4]?\++")
_NUMBER = {
    ".": re.compile(r"[+-]?(([1-9]\d{0,2}([, ']\d{3})+|\d+)(\.\d*)?|\.\d+)(e-\d+|e\+?\d{1,2})?", re.IGNORECASE),
    ",": re.compile(r"[+-]?(([1-9]\d{0,2}([. ']\d{3})+|\d+)(,\d*)?|,\d+)(e-\d+|e\+?\d{1,2})?", re.IGNORECASE),
}
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

_Row = tuple[int, list[str]]


@dataclass(frozen=True, slots=True)
class Table:
    """Rows of text under a header. Column names match whatever their case, spaces or underscores."""

    path: Path
    columns: list[str]
    rows: list[list[str]]
    lines: list[int]
    """Each row's line or row number in the file, for messages."""
    separator: str | None = None
    notes: tuple[str, ...] = ()
    """Choices made while reading, which a report should repeat."""

    def has(self, column: str) -> bool:
        return name_key(column) in map(name_key, self.columns)

    def select(self, rows: Sequence[int]) -> Table:
        return replace(self, rows=[self.rows[row] for row in rows], lines=[self.lines[row] for row in rows])

    def text(self, column: str) -> list[str]:
        """The cells as written, as identifiers need."""
        index = self._index(column)
        return [row[index] for row in self.rows]

    def values(self, column: str) -> list[str | None]:
        """The cells, with None for blanks and for marks such as NA."""
        cells = self.text(column)
        negative = "-" if any(map(_POSITIVE.fullmatch, set(cells))) else None
        return [None if cell != negative and _MISSING.fullmatch(cell) else cell for cell in cells]

    def numbers(self, column: str) -> list[float | None]:
        """The cells as numbers, with decimal points or commas. Other text is refused with its line."""
        cells = [cell and _number_text(cell) for cell in self.values(column)]
        if all(cell.endswith("%") for cell in cells if cell):
            cells = [cell and cell[:-1].strip() for cell in cells]
        mark = self._decimal_mark(column, cells)
        for line, cell in zip(self.lines, cells, strict=True):
            if cell is not None and not _NUMBER[mark].fullmatch(cell):
                raise SlidelineError(
                    f"{self.path}, line {line}: {cell!r} in column {column!r} is not a number like the others. "
                    "Write a plain number, or leave the cell empty."
                )
        plain = str.maketrans({" ": "", "'": "", ",": "", ".": ""} | {mark: "."})
        return [None if cell is None else float(cell.translate(plain)) for cell in cells]

    def is_numeric(self, column: str) -> bool:
        """Whether most cells are numbers, so that a typing slip is refused and does not turn ages into categories."""
        cells = [_number_text(cell).rstrip("% ") for cell in self.values(column) if cell]
        return 2 * sum(bool(_readings(cell)) for cell in cells) > len(cells)

    def _decimal_mark(self, column: str, cells: Sequence[str | None]) -> str:
        """A number such as 1,234 can be read two ways, so the column settles it, or else the rest of the table."""
        if marks := _decisive_marks(cells):
            return marks.most_common(1)[0][0]
        doubtful = next((cell for cell in cells if cell and _readings(cell) and re.search("[.,]", cell)), None)
        if doubtful is None or ("." in doubtful and self.separator == ","):
            return "."
        used = set(_decisive_marks(cell for row in self.rows for cell in row))
        used = used or ({"."} if "." in doubtful and self.separator != ";" else set())
        # Beside 523 and 87, 1.523 looks like a count of days, whatever the other columns use.
        whole = [cell for cell in cells if cell and cell.isdigit()]
        may_be_thousands = bool(whole) and max(map(len, whole)) <= 3
        if len(used) == 1 and not ((mark := min(used)) in doubtful and may_be_thousands):
            return mark
        raise SlidelineError(
            f"{self.path}, line {self.lines[cells.index(doubtful)]}: {doubtful!r} in column {column!r} could hold a "
            "decimal mark or a thousands separator. Drop the separators, or store numbers in an xlsx file."
        )

    def _index(self, column: str) -> int:
        exact = [index for index, name in enumerate(self.columns) if name == column]
        found = exact or [index for index, name in enumerate(self.columns) if name_key(name) == name_key(column)]
        if len(found) > 1:
            raise SlidelineError(f"{self.path}: {len(found)} columns are named {column!r}. Rename all but one.")
        if not found:
            close = difflib.get_close_matches(column, self.columns, n=1)
            remedy = (
                f"Did you mean {close[0]!r}?" if close else f"Choose from {listed(filter(None, self.columns), 40)}."
            )
            raise SlidelineError(f"{self.path}: there is no column {column!r}. {remedy}")
        return found[0]


def read_table(path: Path, expect: Sequence[str] = (), sheet: str | None = None) -> Table:
    """Read CSV, TSV or a workbook. The columns in `expect` help to find the sheet and header; none is required."""
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise SlidelineError(
                f"{path}: tables above {MAX_TABLE_BYTES // 10**6} MB are not read. Drop unused columns."
            )
        wanted = {name_key(name) for name in expect}
        if path.suffix.lower() in WORKBOOK_SUFFIXES:
            return _read_workbook(path, wanted, sheet)
        return _read_delimited(path, wanted)
    except OSError as error:
        raise SlidelineError(f"{path}: {error.strerror or error}. Give the path of a readable table.") from error
    except (CalamineError, csv.Error) as error:
        raise SlidelineError(f"{path}: the table cannot be read ({error}). Save it again as CSV or xlsx.") from error


def _read_delimited(path: Path, wanted: set[str]) -> Table:
    decoded = charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if decoded is None or "\0" in (text := unicodedata.normalize("NFC", str(decoded))):
        raise SlidelineError(f"{path}: this is not a text table. Save it as CSV in UTF-8, or as xlsx.")

    def fit(separator: str) -> tuple[int, int]:
        rows = _split(text[:200_000], separator, strict=False)[:HEADER_SEARCH_ROWS]
        widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
        return _best_match(rows, wanted), max(widths.values(), default=0)

    separator = max("\t;,|", key=fit)
    return _assemble(path, _split(text, separator, strict=True), wanted, separator)


def _split(text: str, separator: str, *, strict: bool) -> list[_Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict)
    return _filled((reader.line_num, cells) for cells in reader)


def _read_workbook(path: Path, wanted: set[str], sheet: str | None) -> Table:
    with CalamineWorkbook.from_path(path) as workbook:
        if sheet is not None and sheet not in workbook.sheet_names:
            raise SlidelineError(
                f"{path}: there is no sheet {sheet!r}. Choose from {listed(workbook.sheet_names, 20)}."
            )
        sheets = {
            name: workbook.get_sheet_by_name(name, load_merged_cells=False)
            for name in ([sheet] if sheet else workbook.sheet_names)
        }

    def rows_of(name: str, limit: int | None = None) -> list[_Row]:
        return _filled(enumerate(sheets[name].to_python(skip_empty_area=False, nrows=limit), start=1))

    tops = {name: rows_of(name, HEADER_SEARCH_ROWS) for name in sheets}
    chosen = max(sheets, key=lambda name: (_best_match(tops[name], wanted), len(tops[name]) > 1))
    notes = (f"Sheet {chosen!r} was read.",) if len(sheets) > 1 else ()
    return _assemble(path, rows_of(chosen), wanted, None, notes)


def _filled(rows: Iterable[tuple[int, Sequence[Any]]]) -> list[_Row]:
    as_text = ((line, [_cell_text(cell) for cell in cells]) for line, cells in rows)
    return [(line, cells) for line, cells in as_text if any(cells)]


def _cell_text(cell: Any) -> str:
    if isinstance(cell, float):
        # A fourth decimal keeps a workbook's 1.234 from being read as a thousand.
        return str(int(cell)) if cell.is_integer() else re.sub(r"(\.\d{3})$", r"\g<1>0", str(cell))
    text = str(cell).strip()
    return text[1:] if text[:1] == "'" and text[1:].startswith(_FORMULA_STARTS) else text


def _assemble(
    path: Path, rows: list[_Row], wanted: set[str], separator: str | None, notes: tuple[str, ...] = ()
) -> Table:
    if not rows:
        raise SlidelineError(f"{path}: the table is empty. Save it again with a header and its rows.")
    start = _header_index(rows[:HEADER_SEARCH_ROWS], wanted)
    header = rows[start][1]
    body = [(line, cells) for line, cells in rows[start + 1 :] if cells != header and not _is_comment(cells)]
    if body and re.fullmatch("(grand )?totals?:?|sum|mean|average", next(filter(None, body[-1][1])), re.IGNORECASE):
        notes += (f"Line {body.pop()[0]} sums up the table and was left out.",)
    for line, cells in body:
        if any(cells[len(header) :]):
            raise SlidelineError(
                f"{path}, line {line}: there are more cells than column names. Quote any cell that holds {separator!r}."
            )
    padded = [cells + [""] * (len(header) - len(cells)) for _, cells in body]
    return Table(path, header, padded, [line for line, _ in body], separator, notes)


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("# ") and not any(cells[1:])


def _header_index(rows: list[_Row], wanted: set[str]) -> int:
    """The row that names the most wanted columns. Among equals, the first that spans the table and is no `#` row."""
    widths = [max(index for index, cell in enumerate(cells) if cell) for _, cells in rows]
    usual_width = sorted(widths)[len(widths) // 2]

    def fit(index: int) -> tuple[int, bool, bool]:
        return _best_match([rows[index]], wanted), widths[index] >= usual_width, rows[index][1][0][:1] != "#"

    return max(range(len(rows)), key=fit)


def _best_match(rows: list[_Row], wanted: set[str]) -> int:
    return max((len(wanted.intersection(map(name_key, cells))) for _, cells in rows), default=0) if wanted else 0


def name_key(name: str) -> str:
    return re.sub(r"[\s_#]+", "", unicodedata.normalize("NFKC", name).casefold())


def _number_text(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).replace("−", "-")


def _readings(cell: str) -> list[str]:
    """The decimal marks with which the cell is a number."""
    return [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)]


def _decisive_marks(cells: Iterable[str | None]) -> Counter[str]:
    return Counter(marks[0] for cell in cells if cell and len(marks := _readings(cell)) == 1)


def write_csv(path: Path, rows: Iterable[Mapping[str, Any]], columns: Sequence[str] | None = None) -> None:
    """Write rows under `columns`, by default every key. None and NaN are empty cells.

    Text that a spreadsheet would run as a formula gets a leading apostrophe, which `read_table` takes off again.
    """
    rows = list(rows)
    columns = columns or list(dict.fromkeys(key for row in rows for key in row))
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(map(_inert, columns))
    writer.writerows([_inert(row.get(column)) for column in columns] for row in rows)
    text = buffer.getvalue()
    with atomic_path(path) as partial:
        # Excel reads UTF-8 only after a byte-order mark, which plain ASCII is better without.
        partial.write_bytes(text.encode("ascii" if text.isascii() else "utf-8-sig"))


def _inert(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if value.startswith(_FORMULA_STARTS) else value
    return None if value != value else value
