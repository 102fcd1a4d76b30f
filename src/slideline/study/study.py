"""A study and its verbs. Each `slideline` command on a study is one call here."""

import dataclasses
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from slideline.engine.report import RunReport
from slideline.errors import SlidelineError
from slideline.stages import layout
from slideline.study.backend import RESULTS, Backend, Change, Log, RunOptions, read_value
from slideline.study.compare import Comparison, compare
from slideline.study.edits import HOMES, Edit, Editor
from slideline.study.intake import Kind, identify
from slideline.study.local import LocalBackend, cluster_of
from slideline.study.provenance import Provenance, provenance

STARTING_PROFILE = Path(__file__).with_name("main.yaml")
type PathLike = str | Path


@dataclass(frozen=True)
class SlideState:
    name: str
    folder: str
    """The name of its folder in the repos and among the results."""
    patient: str | None
    mpp: float | None
    """From the slide table; None means that the file's own is used."""
    state: Literal["done", "waiting", "failed"]
    cause: str | None


@dataclass(frozen=True)
class Status:
    running: bool
    inputs: dict[str, list[str]]
    slides: list[SlideState]
    next_run: RunReport


class Study:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend

    @classmethod
    def open(cls, place: PathLike, executor: Executor | None = None) -> Study:
        """A study's folder, a cluster's address, or a folder downloaded from one. Datums go to `executor` if given."""
        folder = None if "://" in str(place) else Path(place)
        address = cluster_of(folder) if folder else str(place)
        if address is None:
            return cls(LocalBackend(Path(place), executor))
        if executor:
            raise SlidelineError(f"{place}: Pachyderm runs this study's datums. Leave out --dask.")
        from slideline.study.cluster.backend import PachydermBackend

        return cls(PachydermBackend(address, folder))

    @classmethod
    def create(cls, folder: PathLike) -> Study:
        if "://" in str(folder):
            raise SlidelineError(f"{folder}: it is a cluster's address. Make a study there with `slideline deploy`.")
        study = cls(LocalBackend.create(Path(folder)))
        study.seed()
        return study

    def seed(self, profile: Path = STARTING_PROFILE) -> None:
        """Give a new study's repos their first files."""
        note = b"A folder for each slide that has outlines or a label. `slideline add` fills them.\n"
        self.backend.commit([Change("annotations", layout.ANNOTATIONS_NOTE, note)])
        self.add([profile])

    def add(
        self,
        paths: Iterable[PathLike],
        kind: Kind | None = None,
        *,
        name: str | None = None,
        patient: str | None = None,
        mpp: float | None = None,
        replace: bool = False,
        link: bool = False,
    ) -> list[Edit]:
        """Add slides, annotations, data sets, profiles, models and tables: all of them or, after an error, none.

        `name` renames a single input, or names the slide that an annotation is of. `patient` and `mpp` apply to
        every slide given. What is replaced is kept.
        """
        facts = {key: value for key, value in {"patient": patient, "mpp": mpp}.items() if value is not None}
        if mpp is not None and not 0 < mpp < float("inf"):
            raise SlidelineError(f"--mpp: {mpp:g} is no pixel size. Give µm per pixel, such as 0.25.")
        found = list({item.path: item for path in paths for item in identify(Path(path), kind)}.values())
        if name and len(found) > 1:
            raise SlidelineError(f"--name: {len(found)} inputs cannot all be {name!r}. Add them one at a time.")
        with self.backend.editing():
            editor = Editor(self.backend)
            editor.reread_tables()
            found = [item.renamed(name) if name else item for item in found]
            edits = [editor.add(item, replace, link) for item in found]
            for item in found:
                if item.kind == "slide" and facts:
                    editor.describe(item.name, facts)
            editor.commit()
        return [dataclasses.replace(edit, note=editor.note(item)) for item, edit in zip(found, edits, strict=True)]

    def remove(self, names: Iterable[PathLike], kind: Kind | None = None) -> list[Edit]:
        """Undo `add`, by name or by the path that was added."""
        with self.backend.editing():
            editor = Editor(self.backend)
            edits = [editor.remove(str(name), kind) for name in names]
            editor.commit()
        return edits

    def run(self, options: RunOptions | None = None) -> RunReport:
        """Bring the results up to date. Failures are in the report; they raise nothing."""
        if Editor(self.backend).reread_tables():
            self.add([])
        return self.backend.run(options or RunOptions())

    def status(self) -> Status:
        report = self.run(RunOptions(dry_run=True))
        inputs: dict[str, list[str]] = {kind: self.backend.names(*home) for kind, home in HOMES.items()}
        inputs["annotation"] = [name for name in inputs["annotation"] if name != layout.ANNOTATIONS_NOTE]
        return Status(self.backend.is_running(), inputs, self._slides(report), report)

    def _slides(self, report: RunReport) -> list[SlideState]:
        rows = layout.merge_slide_rows(read_value(self.backend, "clinical", layout.SLIDE_ROWS_FILE))
        causes = {layout.slide_of(f.stage, f.item): f.cause for f in reversed(report.failures)}
        waiting = {layout.slide_of(name, item) for name, stage in report.stages.items() for item in stage.items}
        shown = set(self.backend.names(RESULTS, "tissue"))
        return [
            SlideState(
                (read_value(self.backend, "slides", f"{folder}/{layout.MANIFEST_FILE}") or {}).get("name", folder),
                folder,
                rows.get(folder, {}).get("patient"),
                rows.get(folder, {}).get("mpp"),
                "failed" if folder in causes else "waiting" if folder in waiting or folder not in shown else "done",
                causes.get(folder),
            )
            for folder in self.backend.names("slides")
        ]

    def logs(self, stage: str | None = None, item: str = "") -> list[Log]:
        """The logs of a stage's datums whose names hold `item`. By default, of those that failed."""
        return self.backend.logs(stage, item)

    def provenance(self, file: PathLike) -> Provenance:
        return provenance(self.backend, Path(file))

    def compare(self, profiles: Sequence[str] = ()) -> Comparison:
        """How the named profiles, by default all, differed in the last run."""
        return compare(self.backend, profiles)

    def collect(self, history: bool = False) -> int:
        """Delete the outputs of earlier inputs and settings, and return the bytes freed."""
        return self.backend.collect(history)
