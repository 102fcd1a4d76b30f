"""A STAND-IN for pachd, written from its source and documentation. It is not Pachyderm.

It speaks the calls that Slideline makes, over real gRPC, to the real SDK. Repos live in memory, and the local runner
does the jobs. It can show that our client makes the calls that we mean it to, but not that pachd answers alike.
"""

import hashlib
import io
import os
import tarfile
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from unittest import mock

import grpc
from betterproto.lib.google.protobuf import BytesValue, Empty
from pachyderm_sdk.api import pfs, pps, transaction

from benchmarks.stand_in import stand_in
from slideline.engine.globs import REFUSED_CHARACTERS, compile_glob
from slideline.engine.repos import File, Repo
from slideline.engine.runner import Runner
from slideline.engine.specs import in_order, parse_spec
from slideline.engine.store import Store
from slideline.engine.workers import Workers
from slideline.stages.layout import output_folder
from tests.study.support import Inline

SERVICES = {"pfs_v2.API": pfs, "pps_v2.API": pps, "transaction_v2.API": transaction}
STREAMS = {
    "ListRepo",
    "ListFile",
    "WalkFile",
    "DiffFile",
    "GetFile",
    "GetFileTAR",
    "ListPipeline",
    "ListDatum",
    "GetLogs",
}
TRANSACTIONAL = {"CreateRepo", "CreatePipelineV2", "CreateBranch"}
SERIALISED = {"StartCommit", "FinishCommit", "FinishTransaction"}
PROJECT = "study"


class Refusal(Exception):
    def __init__(self, message, code=grpc.StatusCode.UNKNOWN):
        self.message, self.code = message, code


@dataclass
class Commit:
    files: dict[str, bytes] = field(default_factory=dict)
    open: bool = False
    error: str = ""


def find(things, key):
    if key not in things:
        raise Refusal(f"{key} not found", grpc.StatusCode.NOT_FOUND)
    return things[key]


def repo_named(name):
    return pfs.Repo.from_uri(f"{PROJECT}/{name}")


class StandInPachd(grpc.GenericRpcHandler):
    def __init__(self, folder):
        self.store = Store(folder)
        self.projects, self.repos, self.commits, self.branches = set(), set(), {}, {}
        self.pipelines, self.jobs, self.datums, self.transactions, self.writers = {}, {}, {}, {}, {}
        self.calls, self.reprocessed, self.job_sets = [], [], 0
        self.launch = stand_in
        self.token, self.database = None, threading.Lock()
        self.hooks = {}
        """Called with each request of the method that names them."""
        self.port = 0
        self.start()

    def start(self):
        self.server = grpc.server(
            ThreadPoolExecutor(8), [self], options=[("grpc.max_receive_message_length", 20 << 20)]
        )
        self.port = self.server.add_insecure_port(f"127.0.0.1:{self.port}")
        self.address = f"grpc://127.0.0.1:{self.port}/{PROJECT}"
        self.server.start()

    def stop(self):
        return self.server.stop(None)

    def master(self, repo):
        return self.commits[repo, self.branches[repo, "master"]].files

    def service(self, details):
        _, service, name = details.method.split("/")
        metadata = dict(details.invocation_metadata)
        parse = getattr(SERVICES[service], f"{name.removesuffix('TAR')}Request").FromString

        def seen(request):
            self.hooks.get(name, lambda request: None)(request)
            return request

        def handle(request, context):
            self.calls.append(name)
            try:
                if metadata.get("authn-token") != self.token:
                    raise Refusal("no authentication token (try logging in)", grpc.StatusCode.UNAUTHENTICATED)
                request = map(seen, request) if name == "ModifyFile" else seen(request)
                key = metadata.get("pach-transaction")
                # pachd takes the first kind outside a transaction too; Slideline must not need that.
                if name in TRANSACTIONAL or (name == "FinishCommit" and key):
                    find(self.transactions, key).append((getattr(self, name), request))
                    return Empty()
                with self.database if name in SERIALISED else nullcontext():
                    answer = getattr(self, name)(request)
                return iter(list(answer)) if name in STREAMS else answer or Empty()
            except Refusal as refusal:
                context.abort(refusal.code, refusal.message)

        kind = "stream_unary" if name == "ModifyFile" else "unary_stream" if name in STREAMS else "unary_unary"
        return getattr(grpc, f"{kind}_rpc_method_handler")(handle, parse, bytes)

    def StartTransaction(self, request):
        self.transactions[key := uuid.uuid4().hex] = []
        return transaction.Transaction(id=key)

    def DeleteTransaction(self, request):
        del self.transactions[request.transaction.id]

    def FinishTransaction(self, request):
        steps = self.transactions.pop(request.transaction.id)
        for call, step in steps:  # all or nothing
            if call == self.FinishCommit:
                self._open_commit(step.commit)
        self._run_jobs({call(step) for call, step in steps})

    def CreateProject(self, request):
        self.projects.add(request.project.name)

    def InspectProject(self, request):
        find(dict.fromkeys(self.projects), request.project.name)

    def CreateRepo(self, request):
        find(dict.fromkeys(self.projects), request.repo.project.name)
        self.repos.add(request.repo.name)

    def ListRepo(self, request):
        return (pfs.RepoInfo(repo=repo_named(name)) for name in self.repos)

    def InspectBranch(self, request):
        find(dict.fromkeys(self.projects), request.branch.repo.project.name)
        head = find(self.branches, (request.branch.repo.name, request.branch.name))
        return pfs.BranchInfo(branch=request.branch, head=pfs.Commit(repo=request.branch.repo, id=head))

    def CreateBranch(self, request):
        commit = self._commit(request.head)
        assert not commit.open and not commit.error
        self.branches[request.branch.repo.name, request.branch.name] = request.head.id
        return request.branch.repo.name

    def _commit(self, commit):
        key = commit.id or find(self.branches, (commit.repo.name, commit.branch.name))
        return find(self.commits, (commit.repo.name, key))

    def _open_commit(self, commit):
        if not (found := self._commit(commit)).open:
            raise Refusal(f"commit {commit.id} has already finished")
        return found

    def _add_commit(self, repo, branch, commit, key=None):
        self.branches[repo, branch] = key = key or uuid.uuid4().hex
        self.commits[repo, key] = commit
        return key

    def StartCommit(self, request):
        repo, branch = request.branch.repo.name, request.branch.name
        parent = self.commits.get((repo, request.parent.id or self.branches.get((repo, branch))), Commit())
        if parent.open:
            raise Refusal(f"parent commit {repo}@{branch} has not been finished")
        key = self._add_commit(repo, branch, Commit(dict(parent.files), open=True))
        return pfs.Commit(repo=request.branch.repo, id=key, branch=request.branch)

    def FinishCommit(self, request):
        commit = self._open_commit(request.commit)
        commit.open, commit.error = False, request.error

    def ModifyFile(self, requests):
        files = self._commit(next(requests).set_commit).files
        for request in requests:
            if path := request.add_file.path:
                if REFUSED_CHARACTERS.search(path):
                    raise Refusal(f"path ({path}) invalid")
                files[path] = files.get(path, b"") + (request.add_file.raw or b"")
            elif path := request.delete_file.path:
                for name in [name for name in files if name == path or (path[-1] == "/" and name.startswith(path))]:
                    del files[name]
            else:
                source = request.copy_file.src
                files[request.copy_file.dst] = self._commit(source.commit).files[source.path]

    def _tree(self, commit):
        """Every file's hash, and every folder's, whose path ends with a slash."""
        hashes = {}
        for path, content in sorted(self._commit(commit).files.items()):
            for name in path, *(path[: end + 1] for end, mark in enumerate(path) if mark == "/"):
                hashes.setdefault(name, hashlib.blake2b(digest_size=32)).update(content)
        return {path: digest.digest() for path, digest in sorted(hashes.items())}

    def _infos(self, commit, wanted):
        files = self._commit(commit).files
        return [
            pfs.FileInfo(
                file=pfs.File(commit=commit, path=path),
                file_type=pfs.FileType.FILE if path in files else pfs.FileType.DIR,
                size_bytes=len(files.get(path, b"")),
                hash=digest,
            )
            for path, digest in self._tree(commit).items()
            if wanted(path)
        ]

    def WalkFile(self, request):
        top = request.file.path.rstrip("/")
        found = self._infos(request.file.commit, lambda path: path == top or path.startswith(f"{top}/"))
        return found if found or not top else find({}, top)

    def ListFile(self, request):
        top = request.file.path.rstrip("/")
        return self._infos(request.file.commit, lambda path: path != "/" and path.rstrip("/").rpartition("/")[0] == top)

    def DiffFile(self, request):
        new, old = (self._tree(file.commit) for file in (request.new_file, request.old_file))
        for path in sorted(path for path in new | old if new.get(path) != old.get(path)):
            sides = {"new_file": new, "old_file": old}
            info = pfs.FileInfo(file=pfs.File(path=path))
            yield pfs.DiffFileResponse(**{side: info for side, tree in sides.items() if path in tree})

    def GetFile(self, request):
        return pieces(find(self._commit(request.file.commit).files, request.file.path))

    def GetFileTAR(self, request):
        files, glob = self._commit(request.file.commit).files, compile_glob(request.file.path)
        with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as tar:
            for path in list(filter(glob.fullmatch, files)) or find({}, request.file.path):
                member = tarfile.TarInfo(path)
                member.size = len(files[path])
                tar.addfile(member, io.BytesIO(files[path]))
        return pieces(archive.getvalue())

    def CreatePipelineV2(self, request):
        spec = parse_spec(request.create_pipeline_request_json, "request")
        assert spec.pipeline.project.name == PROJECT and spec.repos <= self.repos
        for repo in spec.repos:
            if (repo, "master") not in self.branches:
                self._add_commit(repo, "master", Commit())
        self.repos.add(spec.name)
        self._add_commit(spec.name, "master", Commit())
        self.reprocessed += [spec.name] * request.reprocess
        name = pps.Pipeline(name=spec.name, project=pfs.Project(name=PROJECT))
        self.pipelines[spec.name] = pps.PipelineInfo(
            pipeline=name, state=pps.PipelineState.PIPELINE_STANDBY, user_spec_json=request.create_pipeline_request_json
        )
        return spec.name

    def ListPipeline(self, request):
        return self.pipelines.values() if [project.name for project in request.projects] == [PROJECT] else []

    def RerunPipeline(self, request):
        self._run_jobs({request.pipeline.name})

    def InspectJob(self, request):
        return find(self.jobs, (request.job.pipeline.name, request.job.id))

    def newest_job(self, stage):
        return self.jobs[stage, self.branches[stage, "master"]]

    def ListDatum(self, request):
        found = find(self.datums, (request.job.pipeline.name, request.job.id))
        return [datum for datum in found if not request.filter.state or datum.state in request.filter.state]

    def GetLogs(self, request):
        yield pps.LogMessage(message="a line of the worker's own")
        if self.writers[request.datum.id] == request.job.id and self.store.log_path(request.datum.id).exists():
            lines = self.store.log_path(request.datum.id).read_text().splitlines()
            yield from (pps.LogMessage(user=True, message=line) for line in lines)

    def _run_jobs(self, changed):
        """Give every pipeline that is changed, or reads what is, a job with one shared id."""
        specs = in_order([parse_spec(info.user_spec_json, name) for name, info in self.pipelines.items()])
        inputs = {name: self._on_disk(name) for name in self.repos - self.pipelines.keys()}
        runner = Runner(self.store, Workers(1, self.launch, Inline()), inputs, output_folder)
        with mock.patch.dict(os.environ):
            report = runner.run(specs)
        key, records = uuid.uuid4().hex, self.store.latest()
        self.job_sets += 1
        for spec in specs:
            if changed & {spec.name, *spec.repos}:
                changed.add(spec.name)
                files = runner.repos.get(spec.name, Repo()).files
                output = Commit({path: Path(file.location).read_bytes() for path, file in files.items()})
                self._add_commit(spec.name, "master", output, key)
                own = [record for record in records if record.stage == spec.name]
                self._add_job(spec.name, key, own, report.stages[spec.name])

    def _add_job(self, stage, key, records, report):
        def job(key):
            return pps.Job(pipeline=self.pipelines[stage].pipeline, id=key)

        datums = self.datums[stage, key] = []
        for record in records:
            if record.item in report.items:
                self.writers[record.key] = key
            state = "SKIPPED" if self.writers[record.key] != key else "SUCCESS" if record.folder else "FAILED"
            data = [
                pfs.FileInfo(
                    file=pfs.File(commit=pfs.Commit(repo=repo_named(source.repo)), path=source.path),
                    hash=bytes.fromhex(source.sha256),
                )
                for source in record.inputs
            ]
            datum = pps.Datum(job=job(self.writers[record.key]), id=record.key)
            datums.append(pps.DatumInfo(datum=datum, state=pps.DatumState[state], data=data))
        count = [datum.state.name for datum in datums].count
        self.jobs[stage, key] = pps.JobInfo(
            job=job(key),
            state=pps.JobState[
                "JOB_UNRUNNABLE" if report.blocked_by else "JOB_FAILURE" if count("FAILED") else "JOB_SUCCESS"
            ],
            data_total=len(datums),
            data_processed=count("SUCCESS"),
            data_skipped=count("SKIPPED"),
            data_failed=count("FAILED"),
            created=datetime.now(UTC),
            finished=datetime.now(UTC),
        )

    def _on_disk(self, name):
        repo = Repo()
        for path, content in self.master(name).items():
            location = self.store.folder / hashlib.sha256(content).hexdigest()
            if not location.exists():
                location.write_bytes(content)
            repo.add(path, File(location.name, len(content), str(location)))
        return repo


def pieces(content):
    return [BytesValue(value=content[start : start + 2**20]) for start in range(0, len(content), 2**20)]
