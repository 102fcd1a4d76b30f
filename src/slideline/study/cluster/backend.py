"""The study verbs on a cluster. Pachyderm starts jobs by itself, so `run` only waits and reports."""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from slideline.engine.kube import Kubernetes, kubeconfig
from slideline.engine.pachyderm.connection import STREAMS, Connection
from slideline.engine.pachyderm.files import Version, commit
from slideline.engine.pachyderm.jobs import Job, newest_jobs
from slideline.engine.report import Failure, Progress, RunReport, StageReport
from slideline.engine.store import Record
from slideline.errors import FAILURE_FILE, SlidelineError
from slideline.profiles.loading import suggest
from slideline.stages.layout import MANIFEST_FILE, slide_of
from slideline.study.backend import RESULTS, Change, Log, RunOptions
from slideline.study.cluster.mirror import STATE_FOLDER, mirror_repo
from slideline.study.cluster.results import Results, item_of

POLL_SECONDS = 2.0
# A broken image fails every datum, and each log is a query.
_EXPLAINED_CRASHES = 20


class PachydermBackend:
    """`download` is the folder that holds a copy of the results, if the study was opened by that."""

    def __init__(self, address: str, download: Path | None = None) -> None:
        self.connection = Connection(address)
        self._download = download
        self._pinned: dict[str, Version] | None = None
        self._results: Results | None = None
        self._manifests: dict[str, bytes] | None = None

    def _head(self, repo: str) -> Version:
        if self._pinned is None:
            return Version.head(self.connection, repo)
        return self._pinned.get(repo) or self._pinned.setdefault(repo, Version.head(self.connection, repo))

    def names(self, repo: str, folder: str = "") -> list[str]:
        """A verb lists before it reads, so a listing also ends what was remembered for reading."""
        self._manifests = None
        if repo != RESULTS:
            return sorted(self._head(repo).names(f"/{folder}"))
        self._results = Results(newest_jobs(self.connection))
        return sorted(self._results.names(f"/{folder}"))

    def read(self, repo: str, path: str) -> bytes | None:
        if repo == "slides" and path.endswith(f"/{MANIFEST_FILE}"):
            if self._manifests is None:  # `status` wants them all, and `add` one for each slide
                self._manifests = self._head(repo).read(f"/*/{MANIFEST_FILE}")
            return self._manifests.get(f"/{path}")
        if repo != RESULTS:
            return self._head(repo).read(f"/{path}").get(f"/{path}")
        self._results = self._results or Results(newest_jobs(self.connection))
        return self._results.read(f"/{path}")

    @contextmanager
    def editing(self) -> Iterator[None]:
        """Edits read one version of each repo, and `commit` refuses to undo what came after it."""
        self._pinned, self._manifests = {}, None
        try:
            yield
        finally:
            self._pinned, self._manifests = None, None

    def commit(self, changes: Sequence[Change]) -> None:
        heads = {repo: self._head(repo) for repo in dict.fromkeys(change.repo for change in changes)}
        writes: dict[Version, dict[str, dict[str, Path | bytes]]] = {head: {} for head in heads.values()}
        for change in changes:
            files = {f"/{change.path}/{name}".rstrip("/"): content for name, content in change.files.items()}
            writes[heads[change.repo]][f"/{change.path}"] = files
        commit(self.connection, writes)
        # The viewer reads back an outline as soon as it has saved it.
        if self._download and "annotations" in heads and (self._download / STATE_FOLDER / "annotations").exists():
            mirror_repo(self._download, self.connection, "annotations")

    def run(self, options: RunOptions) -> RunReport:
        if options.retry_failed or options.cores:
            raise SlidelineError(
                f"{self.connection.address}: --retry-failed and --cores are for local studies. On a cluster, add the "
                "corrected input, and set cores in the overlay."
            )
        jobs = newest_jobs(self.connection)
        report = RunReport(options.dry_run, up_to_date=all(job.succeeded for job in jobs.values()))
        if not options.dry_run:
            for job in jobs.values():
                if job.failed:
                    job.rerun()
            jobs = self.settle(options.on_progress)
        newest = max(jobs.values(), key=lambda job: job.info.created).info.job.id
        for stage, job in jobs.items():
            failures = list(_failures(stage, job))
            counts_as_run = not options.dry_run and job.info.job.id == newest
            report.stages[stage] = self._stage_report(stage, job, len(failures), counts_as_run)
            report.stages[stage].blocked_by = _blocker(job, jobs)
            report.failures += failures
        if options.dry_run:
            report.notes = [f"pipeline {stage} is {job.trouble}" for stage, job in jobs.items() if job.trouble]
            report.notes += self._pod_notes()
        return report

    def settle(self, on_progress: Callable[[Progress], None] = lambda progress: None) -> dict[str, Job]:
        """Wait until no job is under way."""
        while True:
            jobs = newest_jobs(self.connection)
            waiting = {stage: job for stage, job in jobs.items() if job.under_way}
            if not waiting:
                return jobs
            stage, job = next(iter(waiting.items()))
            if job.stopped:
                raise SlidelineError(
                    f"{self.connection.address}: pipeline {stage} is {job.trouble}. "
                    f"Mend that, then run `pachctl start pipeline {stage} --project {self.connection.project}`."
                )
            on_progress(
                Progress(f"{stage} ({job.trouble})" if job.trouble else stage, job.done, job.info.data_total, [])
            )
            time.sleep(POLL_SECONDS)

    def _stage_report(self, stage: str, job: Job, failed: int, counts_as_run: bool) -> StageReport:
        info = job.info
        if job.under_way or job.unrunnable:
            # pachd does not say which datums are left, so every slide waits with its stage.
            items = self.names("slides") if slide_of(stage, "slide") else []
            left = info.data_total - job.done
            return StageReport(
                left, job.done, items=items, reasons={"its job is under way": left} if job.under_way else {}
            )
        good = max(0, info.data_processed + info.data_skipped + info.data_failed - failed)
        processed = min(good, info.data_processed) if counts_as_run else 0
        return StageReport(
            processed, good - processed, failed, reasons={"new input or code": processed} if processed else {}
        )

    def _pod_notes(self) -> list[str]:
        try:
            return Kubernetes().troubled_pods(self.connection.project) if kubeconfig() else []
        except SlidelineError as error:
            return [f"The pods could not be checked. {error}"]

    def is_running(self) -> bool:
        return any(job.under_way for job in newest_jobs(self.connection).values())

    def logs(self, stage: str | None, item: str) -> list[Log]:
        jobs, logs = newest_jobs(self.connection), []
        if stage and stage not in jobs:
            raise SlidelineError(f"{stage}: there is no such stage. {suggest(stage, jobs)}")
        for name, job in jobs.items():
            if stage not in (None, name) or job.unrunnable:
                continue
            causes = _recorded(job)
            datums = [
                datum
                for datum in (job.datums() if stage or item or causes or job.failed else [])
                if item in (label := item_of(datum)) and (stage or item or datum.failed or label in causes)
            ]
            with ThreadPoolExecutor(STREAMS) as threads:
                for datum, text in zip(datums, threads.map(job.log, datums), strict=True):
                    label = item_of(datum)
                    logs.append(Log(name, label, _last_words(text) if datum.failed else causes.get(label), text))
        return logs

    def trace(self, file: Path) -> tuple[str, list[Record]]:
        self._results = Results(newest_jobs(self.connection))
        return self._results.trace(file, self._download)

    def collect(self, history: bool) -> int:
        raise SlidelineError(
            f"{self.connection.address}: Pachyderm keeps every version. Drop old ones with `pachctl squash commit`."
        )


def _recorded(job: Job) -> dict[str, str]:
    """The cause of each datum that met bad input, and so succeeded."""
    records = job.output.read(f"/**/{FAILURE_FILE}") if job.succeeded else {}
    return {path[1:].removesuffix(f"/{FAILURE_FILE}"): json.loads(text)["cause"] for path, text in records.items()}


def _failures(stage: str, job: Job) -> Iterator[Failure]:
    yield from (Failure(stage, item, cause) for item, cause in _recorded(job).items())
    crashed = job.datums(only_failed=True) if job.failed else []
    for number, datum in enumerate(crashed):
        text = job.log(datum) if number < _EXPLAINED_CRASHES else "it crashed, like those before it"
        yield Failure(stage, item_of(datum), _last_words(text), crashed=True)
    if job.failed and not crashed:
        yield Failure(stage, "the whole job", job.info.reason or "it was stopped", crashed=True)


def _last_words(log: str) -> str:
    lines = log.strip().splitlines()
    return lines[-1][:500] if lines else "it left no log. Its pod may have run out of memory: see `slideline status`."


def _blocker(job: Job, jobs: dict[str, Job]) -> str | None:
    return next((stage for stage in jobs if stage in job.spec.repos and not jobs[stage].succeeded), None)
