"""The chain from a result back to its slides, data sets, settings, model and code."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from slideline.engine.store import Record
from slideline.errors import SlidelineError
from slideline.files import file_sha256
from slideline.models.card import CARD_FILE
from slideline.stages.layout import INPUT_REPOS, MANIFEST_FILE, SETTINGS_FILE
from slideline.study.backend import RESULTS, Backend, read_value
from slideline.study.local import STUDY_FILE


@dataclass(frozen=True)
class Step:
    stage: str
    item: str
    code_version: str
    code_sha256: str
    finished: str
    seconds: float
    inputs: list[dict[str, str]]
    libraries: dict[str, str]


@dataclass(frozen=True)
class Provenance:
    file: str
    sha256: str
    profile: str | None
    seed: int | None
    code_version: str
    inputs: dict[str, dict[str, str]]
    """For each input repo, the hash of each file or folder that was read."""
    slide_files: dict[str, str]
    """The SHA-256 of each slide's files, as the run read them."""
    models: dict[str, str]
    """The hash of each network and card."""
    settings: dict[str, Any] | None
    steps: list[Step]


def study_of(file: Path) -> Path:
    """The study in whose folder a file lies."""
    for folder in file.resolve().parents:
        if (folder / STUDY_FILE).is_file():
            return folder
    raise SlidelineError(f"{file}: it is not in a study. Name the study that wrote it with --study.")


def provenance(backend: Backend, file: Path) -> Provenance:
    if not file.is_file():
        raise SlidelineError(f"{file}: it is no file. Give one of the files under a study's results/.")
    path, records = backend.trace(file)
    profile = path.partition("/")[0]
    settings = read_value(backend, RESULTS, f"{profile}/{SETTINGS_FILE}")
    inputs: dict[str, dict[str, str]] = {}
    for source in (source for record in records for source in record.inputs if source.repo in INPUT_REPOS):
        inputs.setdefault(source.repo, {})[source.path.strip("/") or "/"] = source.sha256
    return Provenance(
        path,
        file_sha256(file),
        profile if settings else None,
        settings and settings["seed"],
        records[-1].version,
        inputs,
        {
            f"{slide}/{name}": sha256
            for slide in inputs.get("slides", ())
            for name, sha256 in _manifest(backend, slide).get("sha256", {}).items()
        },
        {
            output.lstrip("/"): sha256
            for record in records
            for output, (sha256, _) in record.outputs.items()
            if is_model_file(record.stage, output)
        },
        settings,
        list(map(_step, records)),
    )


def is_model_file(stage: str, path: str) -> bool:
    return stage in ("train", "assemble") and path.endswith((".onnx", f"/{CARD_FILE}"))


def _manifest(backend: Backend, slide: str) -> dict[str, Any]:
    """As the run saw it. A slide that could not be read has none."""
    return read_value(backend, RESULTS, f"tissue/{slide}/{MANIFEST_FILE}") or {}


def _step(record: Record) -> Step:
    inputs = [{"repo": source.repo, "path": source.path, "sha256": source.sha256} for source in record.inputs]
    facts = record.version, record.code_sha256, record.finished, round(record.seconds, 3)
    return Step(record.stage, record.item, *facts, inputs, record.libraries)
