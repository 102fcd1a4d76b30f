"""The slides that a viewer shows, and where their results lie. A request can name only what is listed here."""

import os
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from flask import abort

from slideline.errors import SlidelineError
from slideline.files import file_stamp, read_json, value_sha256
from slideline.nuclei.results import SUMMARY_FILE
from slideline.publish import RECORD_NAME
from slideline.slides.names import SLIDE_SUFFIXES
from slideline.slides.reader import Slide, open_slide
from slideline.stages.layout import safe_name
from slideline.study.intake import Found, identify

_INDEX_SUFFIXES = (".mrxs", ".vms", ".vmu")


@dataclass(frozen=True)
class Run:
    """One profile's results for one slide. The folders may not exist yet."""

    name: str
    found: Path
    """What counting or lesion detection wrote."""
    scores: Path | None = None
    settings: dict[str, Any] = field(default_factory=dict, compare=False)

    @property
    def finds_lesions(self) -> bool:
        return self.settings.get("task") == "lesions"

    def json(self, name: str, folder: Path | None = None) -> Any:
        """A result file's content, or None."""
        with suppress(FileNotFoundError):
            return read_json((folder or self.found) / name)


@dataclass(frozen=True)
class Entry:
    id: str
    name: str
    path: Path
    mpp: float | None = None
    """Overrides the file's own."""
    patient: str | None = field(default=None, compare=False)
    runs: tuple[Run, ...] = field(default=(), compare=False)
    refusal: str | None = None
    """Why it is never opened."""
    stamp: tuple[int, ...] = ()

    @cached_property
    def version(self) -> str:
        """Changes with the file, so that browsers may keep its tiles."""
        return value_sha256([os.fsencode(self.path).hex(), self.stamp])[:12]

    def open(self) -> Slide:
        if self.refusal:
            raise SlidelineError(self.refusal)
        return open_slide(self.path, self.mpp)

    def run(self, name: str | None) -> Run | None:
        """The named run, or else the first."""
        return next((run for run in self.runs if run.name == name), self.runs[0] if self.runs else None)


class Catalogue(ABC):
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self._entries: dict[str, Entry] = {}

    def refresh(self) -> list[Entry]:
        self._entries = entries = {entry.id: entry for entry in self._scan()}
        return list(entries.values())

    def entry(self, slide_id: str) -> Entry:
        """As of the last refresh."""
        return self._entries.get(slide_id) or abort(404, "There is no such slide. It may have been removed.")

    def fresh_entry(self, slide_id: str) -> Entry:
        self.refresh()
        return self.entry(slide_id)

    @abstractmethod
    def _scan(self) -> Iterator[Entry]: ...


class FolderCatalogue(Catalogue):
    """Any folder of slides, with what `slideline count` wrote inside it or into `results`."""

    def __init__(self, root: Path, results: Sequence[Path] = (), mpp: float | None = None) -> None:
        super().__init__(root)
        self._results, self._mpp = [folder.resolve() for folder in results], mpp

    def _scan(self) -> Iterator[Entry]:
        slides: list[Found] = []
        counted: set[Path] = set()
        for root in (self.root, *self._results):
            for folder, names in _walk(root):
                if SUMMARY_FILE in names:
                    counted.add(folder)
                if root == self.root and RECORD_NAME not in names:
                    slides += _slides_in(folder, names, {path for slide in slides for path in _parts(slide)})
        summaries = self._summaries(sorted(counted))
        # A summary names only the file, so it cannot tell apart two slides of one name.
        twins = Counter(slide.path.name for slide in slides)
        for slide in slides:
            own = summaries.get(slide.path.name, [])
            own = [pair for pair in own if twins[slide.path.name] == 1 or _nearest(pair[0], slide, slides)]
            yield self._entry(slide, own)

    def _entry(self, slide: Found, counted: list[tuple[Path, dict[str, Any]]]) -> Entry:
        name = os.fsencode(slide.path.relative_to(self.root).as_posix()).decode(errors="replace")
        inside = all(path.resolve().is_relative_to(self.root) for path in slide.files.values())
        given = next((summary["mpp"] for _, summary in counted if summary["mpp_source"] == "user"), None)
        return Entry(
            safe_name(name),
            name,
            slide.path,
            given or self._mpp,
            runs=tuple(Run(os.path.relpath(folder.parent, self.root), folder) for folder, _ in counted),
            refusal=None if inside else f"{name}: it links to a file outside the served folder. Serve that folder.",
            stamp=file_stamp(slide.path),
        )

    @staticmethod
    def _summaries(folders: list[Path]) -> dict[str, list[tuple[Path, dict[str, Any]]]]:
        by_slide: dict[str, list[tuple[Path, dict[str, Any]]]] = {}
        for folder in folders:
            # Other programs write files of this name too.
            with suppress(OSError, ValueError, TypeError, KeyError):
                if "slideline" in (summary := read_json(folder / SUMMARY_FILE)):
                    by_slide.setdefault(summary["slide"], []).append((folder, summary))
        return by_slide


def _walk(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """Links to folders are not followed."""
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield Path(folder), names


def _parts(slide: Found) -> list[Path]:
    return list(slide.files.values()) if len(slide.files) > 1 else []


def _slides_in(folder: Path, names: list[str], taken: set[Path]) -> list[Found]:
    """An index file goes first, so that its parts, such as the label's picture, are not listed as slides."""
    slides = []
    for name in sorted(names, key=lambda name: (not name.lower().endswith(_INDEX_SUFFIXES), name)):
        if name.lower().endswith(SLIDE_SUFFIXES) and name[0] != "." and folder / name not in taken:
            with suppress(SlidelineError, OSError):
                slides.append(slide := next(identify(folder / name, "slide")))
                taken.update(_parts(slide))
    return slides


def _nearest(counted: Path, slide: Found, slides: list[Found]) -> bool:
    """Whether this is the only slide of its name whose folder holds the results."""
    holders = [other for other in slides if other.path.name == slide.path.name and other.path.parent in counted.parents]
    return holders == [slide]
