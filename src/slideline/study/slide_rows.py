"""What tables and options say about each slide, in the order in which they said it."""

from copy import deepcopy
from typing import Any

from slideline.stages.layout import merge_slide_rows, safe_name

type Rows = dict[str, dict[str, Any]]

# Each option, and each edited cell that has to outrank a later source, is kept as one more table.
_OPTIONS = "options"
_EDITS = "edits"


class SlideRows:
    """Edits a copy of the content of `layout.SLIDE_ROWS_FILE`."""

    def __init__(self, stored: dict[str, Any] | None) -> None:
        self.before = stored or {"format": 1, "tables": {}, "sha256": {}}
        self.stored = deepcopy(self.before)
        self.tables: dict[str, Rows] = self.stored["tables"]
        self.sha256: dict[str, str] = self.stored["sha256"]

    def merged(self) -> Rows:
        return merge_slide_rows(self.stored)

    def set_table(self, name: str, rows: Rows, sha256: str) -> None:
        """In a new version of a table only the changed cells are news, so other corrections stay."""
        earlier = self.tables.get(name, rows)
        self.tables[name], self.sha256[name] = rows, sha256
        merged = self.merged()
        for slide in sorted({*earlier, *rows}):
            old, new = earlier.get(slide, {}), rows.get(slide, {})
            for column in sorted(column for column in {*old, *new} if old.get(column) != new.get(column)):
                self.tables.pop(key := f"{_EDITS}/{name}/{slide}/{column}", None)
                if column in new and merged[slide][column] != new[column]:
                    self.tables[key] = {slide: {column: new[column]}}

    def drop_table(self, name: str) -> None:
        self.tables.pop(name, None)
        self.sha256.pop(name, None)
        for key in self._under(f"{_EDITS}/{name}"):
            del self.tables[key]

    def set_options(self, name: str, facts: dict[str, Any]) -> None:
        slide = safe_name(name)
        for fact, value in facts.items():
            self.tables.pop(key := f"{_OPTIONS}/{slide}/{fact}", None)
            self.tables[key] = {slide: {fact: value, "name": name}}

    def drop_options(self, slide: str, fact: str | None = None) -> None:
        for key in self._under(f"{_OPTIONS}/{slide}"):
            if fact:
                self.tables[key][slide].pop(fact, None)
            else:
                del self.tables[key]

    def _under(self, prefix: str) -> list[str]:
        return [key for key in self.tables if f"{key}/".startswith(f"{prefix}/")]
