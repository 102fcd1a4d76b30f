"""Running one datum, in whichever process an executor gives it."""

import os
import shutil
import sys
import time
import traceback
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path

from slideline.cores import CORES_VARIABLE
from slideline.engine.code import stage_module
from slideline.engine.globs import REFUSED_CHARACTERS
from slideline.engine.repos import File
from slideline.engine.specs import Spec
from slideline.engine.store import is_intact
from slideline.errors import FAILURE_FILE, SlidelineError
from slideline.files import file_sha256, read_json


@dataclass(frozen=True)
class Task:
    """All that a worker needs. Its paths must mean the same on the worker's machine."""

    spec: Spec
    paths: dict[str, str]
    """What each input matched."""
    files: dict[str, File]
    """By path under /pfs."""
    store: Path
    scratch: Path
    """Outlives a killed try, so that the next can resume."""
    log: Path
    cores: int | None
    """This datum's share of the machine; None leaves that to the worker."""

    def variables(self, pfs: Path) -> dict[str, str]:
        """The environment variables by which Pachyderm tells a command where its inputs are."""
        return {name: str(pfs / (name + path)) for name, path in self.paths.items()}


@dataclass
class Outcome:
    seconds: float = 0
    folder: str | None = None
    outputs: dict[str, tuple[str, int]] = field(default_factory=dict)
    failure: str | None = None
    libraries: dict[str, str] = field(default_factory=dict)


type Launcher = Callable[[Task, Path], None]
"""Runs a task's command on a folder that stands for /pfs, writes its log, and raises if it fails."""


def call_module(task: Task, pfs: Path) -> None:
    """Call the `main(pfs, scratch, variables)` of the command's module, which spares each datum its imports."""
    os.environ.update(task.spec.transform.env)
    if task.cores:
        os.environ[CORES_VARIABLE] = str(task.cores)
    with _output_to(task.log):
        import_module(stage_module(task.spec)).main(pfs, task.scratch, task.variables(pfs))


def execute(task: Task, launch: Launcher = call_module) -> Outcome:
    """Lay out the inputs, run the stage and move its output into the store. A crash is an outcome without a folder."""
    started = time.perf_counter()
    pfs = task.store / "work" / uuid.uuid4().hex
    try:
        for folder in pfs / "out", task.scratch, task.log.parent, task.store / "outputs":
            folder.mkdir(parents=True, exist_ok=True)
        for path, file in task.files.items():
            link(Path(file.location), pfs / path)
        launch(task, pfs)
        for file in task.files.values():
            if not is_intact(file):
                raise SlidelineError(f"{file.location}: it changed while it was being read. Run again.")
        outcome = _keep(task, pfs)
    except Exception as error:
        with suppress(OSError), task.log.open("a", encoding="utf-8", errors="backslashreplace") as log:
            traceback.print_exc(file=log)
        outcome = Outcome(failure=str(error) if isinstance(error, SlidelineError) else describe_crash(error))
    finally:
        shutil.rmtree(pfs, ignore_errors=True)
    outcome.seconds = time.perf_counter() - started
    return outcome


def describe_crash(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:500]


def link(source: Path, target: Path) -> None:
    """Show a file under a second name without copying it."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        target.hardlink_to(source)
    except OSError:  # another disk, or a file system without hard links
        target.symlink_to(source)


def _keep(task: Task, pfs: Path) -> Outcome:
    out = pfs / "out"
    outcome = Outcome(folder=pfs.name, libraries=_loaded_libraries())
    for folder, _, names in os.walk(out):
        for file in (Path(folder, name) for name in sorted(names)):
            path = f"/{file.relative_to(out).as_posix()}"
            if REFUSED_CHARACTERS.search(path):
                raise SlidelineError(f"{path}: Pachyderm refuses this name. Make the stage write a plainer one.")
            outcome.outputs[path] = (_settle(file, task, pfs), file.stat().st_size)
            if file.name == FAILURE_FILE:
                outcome.failure = read_json(file)["cause"]
    out.rename(task.store / "outputs" / pfs.name)
    return outcome


def _settle(file: Path, task: Task, pfs: Path) -> str:
    """Give an output a content of its own, as Pachyderm does for a link to an input, and return its hash."""
    if not file.is_symlink():
        file.chmod(0o444)
        return file_sha256(file)
    source = task.files[file.readlink().relative_to(pfs).as_posix()]
    file.unlink()
    if source.mtime_ns is None:
        with suppress(OSError):
            file.hardlink_to(source.location)
    if not file.exists():  # a user may edit the source, or it cannot be linked
        shutil.copyfile(source.location, file)
        file.chmod(0o444)
    return source.sha256


def _loaded_libraries() -> dict[str, str]:
    versions = {"python": sys.version.split()[0]}
    for name, module in list(sys.modules.items()):
        if "." not in name and name[0] != "_" and name not in sys.stdlib_module_names:
            version = getattr(module, "__dict__", {}).get("__version__")
            if isinstance(version, str):
                versions[name] = version
    return dict(sorted(versions.items()))


@contextmanager
def _output_to(path: Path) -> Iterator[None]:
    """Send all output to a log, native libraries' too."""
    saved = {stream: os.dup(stream) for stream in (1, 2)}
    try:
        with (
            path.open("a", buffering=1, encoding="utf-8", errors="backslashreplace") as log,
            redirect_stdout(log),
            redirect_stderr(log),
        ):
            for stream in saved:
                os.dup2(log.fileno(), stream)
            yield
    finally:
        for stream, copy in saved.items():
            os.dup2(copy, stream)
            os.close(copy)
