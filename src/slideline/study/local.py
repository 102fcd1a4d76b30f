"""A study in a folder, run by the local runner."""

import os
import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from slideline.cores import available_cores
from slideline.engine.provenance import trace
from slideline.engine.publish import publish
from slideline.engine.report import RunReport
from slideline.engine.repos import File, Repo
from slideline.engine.runner import Runner
from slideline.engine.specs import load_graph
from slideline.engine.store import Record, Store, delete
from slideline.engine.work import Launcher, call_module
from slideline.engine.workers import Workers, refuse_starting_worker
from slideline.errors import SlidelineError
from slideline.files import file_sha256, read_json, shipped_folder, write_json
from slideline.profiles.loading import load_profiles, suggest
from slideline.stages.layout import FOLDERS_FILE, INPUT_REPOS, output_folder
from slideline.study.backend import RESULTS, Change, Log, RunOptions
from slideline.study.results import result_paths

STUDY_FILE = "study.json"
FORMAT_VERSION = 1
CLUSTER_KEY = "cluster"
HISTORY = "history"


class LocalBackend:
    """Datums go to `executor` if one is given, and are started there by `launch`."""

    def __init__(self, folder: Path, executor: Executor | None = None, launch: Launcher = call_module) -> None:
        _require_format(folder)
        self.folder = folder.resolve()
        self._executor = executor
        self._launch = launch
        self._store = Store(self.folder / ".slideline")

    @classmethod
    def create(cls, folder: Path) -> LocalBackend:
        """Make a study in a new folder, or in one that has none of the names that a study uses."""
        if (folder / STUDY_FILE).exists():
            raise SlidelineError(f"{folder}: it is a study already. Add to it with `slideline add`.")
        if taken := [name for name in (*INPUT_REPOS, RESULTS, HISTORY) if any((folder / name).glob("*"))]:
            raise SlidelineError(f"{folder}: it has its own {taken[0]!r}, as a study would. Choose a new folder.")
        with disk_faults(folder):
            for repo in INPUT_REPOS:
                (folder / repo).mkdir(parents=True, exist_ok=True)
            write_json(folder / STUDY_FILE, {"format": FORMAT_VERSION})
        return cls(folder)

    def names(self, repo: str, folder: str = "") -> list[str]:
        return sorted(path.name for path in (self.folder / repo / folder).glob("[!.]*"))

    def read(self, repo: str, path: str) -> bytes | None:
        file = self.folder / repo / path
        return file.read_bytes() if file.is_file() else None

    def editing(self) -> AbstractContextManager[object]:
        return FileLock(self._store.folder / "edit.lock")

    def commit(self, changes: Sequence[Change]) -> None:
        """Copy everything first, so that a full disk or a kill leaves no half of a slide in the study."""
        incoming = self._store.folder / "incoming"
        hashed: dict[str, dict[str, File]] = {}
        with disk_faults(self.folder), FileLock(self._store.folder / "commit.lock"):
            shutil.rmtree(incoming, ignore_errors=True)
            try:
                for number, change in enumerate(changes):
                    _stage(change, incoming / str(number))
                for number, change in enumerate(changes):
                    self._replace(self.folder / change.repo / change.path, incoming / str(number))
                    hashed.setdefault(change.repo, {}).update(self._hashed(change))
            finally:
                shutil.rmtree(incoming, ignore_errors=True)
        for repo, files in hashed.items():
            self._store.remember(self.folder / repo, files)

    def _hashed(self, change: Change) -> Iterator[tuple[str, File]]:
        for path, sha256 in change.sha256.items():
            status = (self.folder / change.repo / change.path / path).stat()
            yield f"/{change.path}/{path}", File(sha256, status.st_size, "", status.st_mtime_ns)

    def _replace(self, target: Path, new: Path) -> None:
        if target.is_file() and new.is_file():  # a run under way must never find it missing
            shutil.copy2(target, _history_path(self.folder, target))
        elif target.exists():
            set_aside(self.folder, target)
        if new.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(new, target)

    def run(self, options: RunOptions) -> RunReport:
        refuse_starting_worker()
        with disk_faults(self.folder):
            if options.dry_run:
                return self._run(options)[1]
            if self.is_running():
                options.on_wait()
            with self._run_lock():
                runner, report = self._run(options)
                if not report.stages["settings"].failed:
                    publish(self._store, self.folder / RESULTS, _results(runner.repos), partial(set_aside, self.folder))
                return report

    def _run(self, options: RunOptions) -> tuple[Runner, RunReport]:
        load_profiles(self.folder / "profiles")  # to name a bad profile by the path that the user knows
        repos = {repo: self._store.scan(self.folder / repo) for repo in INPUT_REPOS}
        workers = Workers(options.cores or available_cores(), self._launch, self._executor)
        runner = Runner(self._store, workers, repos, output_folder, options.on_progress, options.retry_failed)
        # Even a dry run needs the jobs.
        return runner, runner.run(load_graph(shipped_folder("pipelines")), ["settings"] if options.dry_run else None)

    def _run_lock(self, timeout: float = -1) -> FileLock:
        return FileLock(self._store.folder / "run.lock", timeout)

    def is_running(self) -> bool:
        try:
            with self._run_lock(timeout=0):
                return False
        except Timeout:
            return True

    def logs(self, stage: str | None, item: str) -> list[Log]:
        runner, report = self._run(RunOptions(dry_run=True))
        if stage and stage not in report.stages:
            raise SlidelineError(f"{stage}: there is no such stage. {suggest(stage, report.stages)}")
        failures = {record.key: record.failure for record in self._store.latest()}
        return [
            Log(name, datum, failures.get(key), path.read_text(encoding="utf-8", errors="replace"))
            for key, (name, datum) in runner.datums.items()
            if stage in (None, name) and item in datum and (stage or item or failures.get(key))
            if (path := self._store.log_path(key)).exists()
        ]

    def trace(self, file: Path) -> tuple[str, list[Record]]:
        run = self._store.latest()
        repos: dict[str, Repo] = {}
        writers = {}
        for record in run:
            for path, output in self._store.files(record).items():
                repos.setdefault(record.stage, Repo()).add(path, output)
                writers[output.location] = record
        sha256 = file_sha256(file)
        same = {path: output for path, output in _results(repos).items() if output.sha256 == sha256}
        own = f"/{Path(os.path.relpath(file.resolve(), self.folder / RESULTS)).as_posix()}"
        if not own.startswith("/.."):
            same = {own: same[own]} if own in same else {}
        if not same:
            raise SlidelineError(f"{file}: the last run did not write this content. Give an unedited result.")
        if len({output.location for output in same.values()}) > 1:
            raise SlidelineError(f"{file}: {len(same)} results have this content. Give its path under results/.")
        return min(same)[1:], trace(writers[same[min(same)].location], run)

    def collect(self, history: bool) -> int:
        if self.is_running():
            raise SlidelineError(f"{self.folder}: a run is under way. Collect when it has ended.")
        with self._run_lock():
            runner, _ = self._run(RunOptions(dry_run=True))
            freed = self._store.collect(runner.datums.keys() | self._store.latest_keys())
        return freed + (delete(self.folder / HISTORY) if history and (self.folder / HISTORY).exists() else 0)


def set_aside(study: Path, path: Path) -> None:
    shutil.move(path, _history_path(study, path))


def _history_path(study: Path, path: Path) -> Path:
    folder = study / HISTORY / path.parent.relative_to(study)
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}-{path.name}"


def cluster_of(folder: Path) -> str | None:
    """The address that a folder was downloaded from, if it was."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        return str(read_json(folder / STUDY_FILE)[CLUSTER_KEY])
    return None


def _results(repos: dict[str, Repo]) -> dict[str, File]:
    def files_under(stage: str, folder: str) -> Iterator[str]:
        return (path for path, _ in repos.get(stage, Repo()).under(folder))

    settings = repos.get("settings", Repo())
    folders = {
        match[1]: read_json(Path(settings.files[match.string].location))
        for match in settings.glob(f"/profiles/(*)/{FOLDERS_FILE}")
    }
    return {result: repos[stage].files[path] for result, stage, path in result_paths(folders, files_under)}


def _stage(change: Change, target: Path) -> None:
    for name, content in change.files.items():
        path = target / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, bytes):
            path.write_bytes(content)
        elif change.link:
            path.symlink_to(content.resolve())
        else:
            shutil.copyfile(content, path)


def _require_format(folder: Path) -> None:
    try:
        version = int(read_json(folder / STUDY_FILE)["format"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise SlidelineError(
            f"{folder}: it has no readable {STUDY_FILE}. Make a study with `slideline init`."
        ) from error
    if version > FORMAT_VERSION:
        raise SlidelineError(f"{folder}: a newer Slideline made this study (format {version}). Update Slideline.")


@contextmanager
def disk_faults(study: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SlidelineError(
            f"{error.filename or study}: {error.strerror or error}. Check free space and permissions, and try again."
        ) from error
