"""A cluster's results: what its successful jobs wrote, laid out as in a local study."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from pathlib import Path

from slideline.engine.pachyderm.files import Entry, Version
from slideline.engine.pachyderm.jobs import Datum, Job
from slideline.engine.provenance import trace
from slideline.engine.site import VERSION_ANNOTATION
from slideline.engine.store import Record
from slideline.errors import SlidelineError
from slideline.files import file_sha256
from slideline.stages.layout import FOLDERS_FILE, MANIFEST_FILE, output_folder
from slideline.study.backend import RESULTS
from slideline.study.provenance import is_model_file
from slideline.study.results import result_folders, result_paths

# Later stages read single files of these, or a chain shows the hashes of their files.
_TRACED_BY_FILE = ("settings", "train", "assemble")


def item_of(datum: Datum) -> str:
    return output_folder({source.name: source.path for source in datum.inputs})


class Results:
    def __init__(self, jobs: dict[str, Job]) -> None:
        self._jobs = {stage: job for stage, job in jobs.items() if job.succeeded}

    @cached_property
    def _folders(self) -> dict[str, dict[str, str]]:
        found = self._jobs["settings"].output.read(f"/profiles/*/{FOLDERS_FILE}") if "settings" in self._jobs else {}
        return {path.split("/")[2]: json.loads(content) for path, content in found.items()}

    def _sources(self) -> Iterator[tuple[str, Version, str]]:
        for target, stage, folder in result_folders(self._folders):
            if stage in self._jobs:
                yield target, self._jobs[stage].output, folder

    def _locate(self, path: str) -> tuple[Version, str] | None:
        """Where a result, or a folder of one stage's results, lies in that stage's repo."""
        for target, output, folder in self._sources():
            if f"{path}/".startswith(f"{target}/"):
                return output, folder.rstrip("/") + path.removeprefix(target) or "/"
        return None

    @cached_property
    def _manifests(self) -> dict[str, bytes]:
        """In one call, because a report's provenance wants every slide's."""
        found = self._jobs["tissue"].output.read(f"/*/{MANIFEST_FILE}") if "tissue" in self._jobs else {}
        return {f"/tissue{path}": content for path, content in found.items()}

    def read(self, path: str) -> bytes | None:
        if path.startswith("/tissue/") and path.endswith(f"/{MANIFEST_FILE}"):
            return self._manifests.get(path)
        located = self._locate(path)
        return located[0].read(located[1]).get(located[1]) if located else None

    def names(self, folder: str) -> list[str]:
        if located := self._locate(folder):
            return located[0].names(located[1])
        above = folder.rstrip("/") + "/"
        return list({to.removeprefix(above).split("/")[0] for to, _, _ in self._sources() if to.startswith(above)})

    def files(self) -> dict[str, tuple[Version, Entry]]:
        entries: dict[tuple[str, str], Entry] = {}

        @cache
        def files_under(stage: str, folder: str) -> Iterable[str]:
            found = self._jobs[stage].output.walk(folder) if stage in self._jobs else []
            entries.update({(stage, entry.path): entry for entry in found})
            return [entry.path for entry in found]

        paths = result_paths(self._folders, files_under)
        return {result: (self._jobs[stage].output, entries[stage, path]) for result, stage, path in paths}

    def trace(self, file: Path, study: Path | None) -> tuple[str, list[Record]]:
        result, output, path = self._identify(file, study)
        run = [record for stage, job in self._jobs.items() for record in self._records(stage, job)]
        writer = max(
            (
                one
                for one in run
                if one.stage == output.repo and f"{path}/".startswith(f"/{one.item}".rstrip("/") + "/")
            ),
            key=lambda record: len(record.item),
        )
        chain = trace(writer, run)
        finished = cache(lambda stage, job_id: self._jobs[stage].finished(job_id))
        for record in chain:
            record.finished = finished(record.stage, record.key.partition("/")[0])
            for name, (_, size) in record.outputs.items():
                if is_model_file(record.stage, name):
                    record.outputs[name] = _sha256(self._jobs[record.stage].output, name), size
        return result[1:], chain

    def _identify(self, file: Path, study: Path | None) -> tuple[str, Version, str]:
        """By its path if it lies in a downloaded study, or else by its name and size; then by its content."""
        own = f"/{Path(os.path.relpath(file.resolve(), study.resolve() / RESULTS)).as_posix()}" if study else "/.."
        size, sha256 = file.stat().st_size, file_sha256(file)
        if not own.startswith("/.."):
            located = self._locate(own)
            candidates = {own: located} if located and located[0].walk(located[1]) else {}
        else:
            candidates = {path: (output, e.path) for path, (output, e) in self.files().items() if e.size == size}
        same = {result: place for result, place in candidates.items() if _sha256(*place) == sha256}
        if not same:
            raise SlidelineError(f"{file}: the cluster's newest jobs did not write this content. Download it again.")
        if len(set(same.values())) > 1:
            raise SlidelineError(f"{file}: {len(same)} results have this content. Give its path in a downloaded study.")
        return min(same), *same[min(same)]

    def _records(self, stage: str, job: Job) -> Iterator[Record]:
        image, version = job.spec.transform.image, job.spec.metadata.get("annotations", {}).get(VERSION_ANNOTATION, "")
        for datum in job.datums():
            item = item_of(datum)
            entries = job.output.walk(f"/{item}") if stage in _TRACED_BY_FILE else [Entry(f"/{item}", 0, "")]
            yield Record(
                key=f"{datum.job_id}/{stage}/{datum.id}",
                stage=stage,
                item=item,
                inputs=datum.inputs,
                code_sha256=image.rpartition(":")[2],
                version=version,
                finished="",
                seconds=datum.seconds,
                libraries={"image": image},
                folder=None,
                outputs={entry.path: (entry.digest, entry.size) for entry in entries},
                failure=None,
            )


def _sha256(version: Version, path: str) -> str:
    digest = hashlib.sha256()
    for piece in version.pieces(path):
        digest.update(piece)
    return digest.hexdigest()
