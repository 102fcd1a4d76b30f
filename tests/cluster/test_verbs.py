"""The study verbs, through the real SDK, against the stand-in for pachd."""

import json
import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count, takewhile

import pytest
from pachyderm_sdk.api import pps

from benchmarks.stand_in import stand_in
from slideline.engine.work import call_module
from slideline.errors import SlidelineError
from slideline.stages.layout import INPUT_REPOS
from slideline.study import RunOptions, Study
from slideline.study.cluster.deploy import Deployer
from slideline.study.cluster.download import Download
from tests.cluster.support import cli
from tests.study.support import SLIDELINE, hashes, ran, stand_in_study, write

SLIDES = {"a.svs": "a", "b (é).svs": "b", "slides.csv": "slide,patient\na,p1"}


@pytest.fixture
def study(pachd, images):
    Deployer(pachd.address, images).apply()
    return Study.open(pachd.address)


def published(pachd):
    return {repo: pachd.branches[repo, "master"] for repo in INPUT_REPOS}, pachd.job_sets


def is_file(request, name):
    return request.add_file.path.endswith(name) and request.add_file.raw


def test_the_same_verbs_give_the_same_study_as_locally(study, pachd, tmp_path):
    local, files = stand_in_study(tmp_path / "local"), write(tmp_path, SLIDES | {"c.svs": "c"})
    for each in local, study:
        each.add(files)
        each.run()
        each.remove(["c"])
        each.add(write(tmp_path / "new", {"a.svs": "other pixels"}), replace=True)
    assert ran(study.run()) == ran(local.run()) == {"tissue": 1, "infer": 1, "score": 1, "survival": 1}
    assert study.status().slides == local.status().slides and study.status().inputs == local.status().inputs
    assert study.compare().settings == local.compare().settings
    assert cli("download", pachd.address, tmp_path / "copy", "--inputs").exit_code == 0
    for part in "results", "slides", "clinical":
        assert hashes(tmp_path / "copy" / part) == hashes(tmp_path / "local" / part) != {}

    result = "results/main/scores/a/0.txt"
    here = local.provenance(tmp_path / "local" / result)
    there = json.loads(cli("provenance", tmp_path / "copy" / result, "--json").stdout)
    assert {(step["stage"], step["item"]) for step in there["steps"]} == {(s.stage, s.item) for s in here.steps}
    assert (there["file"], there["settings"], there["models"]) == (here.file, here.settings, here.models)
    assert list(there["inputs"]["slides"]) == ["a"] and there["code_version"] == "1.2.3" and here.models
    assert there["steps"][-1]["libraries"] == {"image": "registry.invalid/slideline/score:1111"}
    assert study.provenance(tmp_path / "local" / result).file == here.file  # a copy is found by its content
    with pytest.raises(SlidelineError, match="did not write this content"):
        study.provenance(files[0])


def test_one_add_is_one_job_set_and_an_unchanged_one_none(study, pachd, tmp_path):
    before, files = pachd.job_sets, write(tmp_path, SLIDES)
    (tmp_path / "large.svs").write_bytes(content := os.urandom(21 << 20))  # more than one message may hold
    study.add([*files, tmp_path / "large.svs", *write(tmp_path, {"empty.svs": ""})])
    assert pachd.master("slides")["/large/files/large.svs"] == content
    assert pachd.master("slides")["/empty/files/empty.svs"] == b""
    assert {edit.action for edit in study.add(files)} == {"unchanged"} and pachd.job_sets == before + 1


def test_calls_do_not_grow_with_the_number_of_slides(study, pachd, tmp_path):
    def calls(slides):
        pachd.calls.clear()
        study.add(write(tmp_path / "in", {f"{slides}-{number}.svs": f"{slides} {number}" for number in range(slides)}))
        made = len(pachd.calls)
        Download(pachd.address, tmp_path / "copy").update()
        pachd.calls.clear()
        Study.open(tmp_path / "copy").provenance(tmp_path / "copy/results/main/report/0.txt")
        return made, len(pachd.calls)

    (_, first), (add_two, second), (add_six, third) = map(calls, (1, 2, 6))
    assert add_two == add_six
    assert third - second == second - first  # each `add` brings jobs of its own to the provenance


def test_a_download_follows_the_cluster_and_keeps_the_users_files(study, pachd, tmp_path):
    study.add(write(tmp_path, SLIDES))
    copy, results = Download(pachd.address, tmp_path / "copy"), tmp_path / "copy/results/main"
    assert copy.update().fetched_bytes > 0 and copy.update() is None
    write(results, {"notes.txt": "mine", "report/0.txt": "edited"})
    Study.open(tmp_path / "copy").remove(["a"])
    pachd.newest_job("survival").state = pps.JobState.JOB_RUNNING
    assert copy.update() is None and (results / "slides/a").exists()
    pachd.newest_job("survival").state = pps.JobState.JOB_SUCCESS
    assert 0 < copy.update().fetched_bytes < 100
    assert not (results / "slides/a").exists() and (results / "notes.txt").read_text() == "mine"
    assert [path.read_text() for path in tmp_path.glob("copy/history/results/main/report/*")] == ["edited"]
    for folder in tmp_path, stand_in_study(tmp_path / "local").backend.folder:
        with pytest.raises(SlidelineError, match="Choose a new folder"):
            Download(pachd.address, folder)


def test_an_unreadable_file_publishes_nothing(study, pachd, tmp_path):
    before, files = published(pachd), write(tmp_path, SLIDES)
    pachd.hooks["StartCommit"] = lambda request: files[1].unlink(missing_ok=True)
    with pytest.raises(SlidelineError, match=r"b \(é\).svs: No such file or directory. Nothing was added"):
        study.add(files)
    assert published(pachd) == before and not any(commit.open for commit in pachd.commits.values())


@pytest.mark.parametrize("name", ["a.svs", "slides.json"], ids=["in the first repo", "in the last repo"])
def test_a_connection_lost_in_an_upload_publishes_nothing(study, pachd, tmp_path, name):
    before, files = published(pachd), write(tmp_path, SLIDES)
    pachd.hooks["ModifyFile"] = lambda request: is_file(request, name) and pachd.stop()
    with pytest.raises(SlidelineError, match="no connection to pachd"):
        study.add(files)
    assert pachd.stop().wait(60) and published(pachd) == before
    pachd.hooks.clear()
    pachd.start()
    Study.open(pachd.address).add(files[1:2])
    assert [slide.name for slide in Study.open(pachd.address).status().slides] == ["b (é)"]


def test_a_killed_upload_publishes_nothing_and_blocks_nobody(study, pachd, tmp_path):
    before, files, arrived, killed = published(pachd), write(tmp_path, SLIDES), threading.Event(), threading.Event()
    pachd.hooks["ModifyFile"] = lambda request: is_file(request, "a.svs") and (arrived.set(), killed.wait(300))
    process = subprocess.Popen([*SLIDELINE, "add", pachd.address, *files])
    try:
        assert arrived.wait(300)
    finally:
        process.kill()
    assert process.wait() == -signal.SIGKILL
    killed.set()
    assert published(pachd) == before and any(commit.open for commit in pachd.commits.values())
    study.add(files[1:2])
    assert len(study.status().slides) == 1


def test_two_people_add_at_once(study, pachd, tmp_path):
    def meanwhile(files):
        def add(request):
            pachd.hooks.clear()
            Study.open(pachd.address).add(write(tmp_path / "theirs", files))

        pachd.hooks["FinishCommit"] = add

    meanwhile({"b.svs": "theirs"})
    study.add(write(tmp_path, {"a.svs": "ours"}))
    assert [pachd.master("slides")[f"/{name}/files/{name}.svs"] for name in "ab"] == [b"ours", b"theirs"]
    meanwhile({"c.svs": "theirs"})
    with pytest.raises(SlidelineError, match="somebody else changed slides/c"):
        study.add(write(tmp_path, {"c.svs": "ours"}))
    assert pachd.master("slides")["/c/files/c.svs"] == b"theirs"


def test_nothing_is_lost_at_whichever_call_somebody_else_adds(study, pachd, tmp_path):
    def add_with_another_at(call):
        countdown = count(call, -1)

        def meanwhile(request):
            if next(countdown) == 0:
                Study.open(pachd.address).add(write(tmp_path, {f"theirs{call}.svs": f"theirs{call}"}))

        pachd.hooks = dict.fromkeys(set(pachd.calls) - {"ModifyFile"}, meanwhile)
        study.add(write(tmp_path, {f"ours{call}.svs": f"ours{call}"}))
        pachd.hooks = {}
        return next(countdown) < 0

    calls = list(takewhile(add_with_another_at, count()))
    added = {f"{who}{call}" for who in ("ours", "theirs") for call in calls} | {f"ours{len(calls)}"}
    assert len(calls) > 5 and {slide.name for slide in study.status().slides} == added


def test_eight_people_add_at_once(study, pachd, tmp_path):
    files = write(tmp_path, {f"{name}.svs": name for name in "abcdefgh"})
    with ThreadPoolExecutor(len(files)) as pool:
        list(pool.map(lambda file: Study.open(pachd.address).add([file]), files))
    assert [slide.name for slide in study.status().slides] == list("abcdefgh")


def test_a_failed_job_shows_its_datum_and_log_and_is_tried_again(study, pachd, tmp_path):
    def crashing(task, pfs):
        if task.spec.name == "infer" and task.paths["slides"] == "/a":
            raise MemoryError("no room for tile 7")
        stand_in(task, pfs)

    pachd.launch = crashing
    study.add(write(tmp_path, SLIDES))
    done = cli("run", pachd.address)
    assert done.exit_code == 1 and "/a): MemoryError: no room for tile 7" in done.stdout
    assert "waits for infer" in done.stdout and "up to date" not in done.stdout
    (log,) = study.logs()
    assert (log.stage, log.item[-2:]) == ("infer", "/a") and log.text.startswith("Traceback")
    assert [slide.state for slide in study.status().slides] == ["failed", "waiting"]
    assert "results of infer" in cli("download", pachd.address, tmp_path / "copy").stdout
    assert not (tmp_path / "copy/results/main/report").exists()
    pachd.launch = stand_in
    assert ran(study.run()) == {"infer": 1, "score": 2, "survival": 1}


def test_a_corrupt_slide_is_recorded_and_its_log_outlives_later_jobs(study, pachd, tmp_path):
    pachd.launch = lambda task, pfs: (call_module if task.paths == {"slides": "/bad"} else stand_in)(task, pfs)
    study.add(write(tmp_path, {"bad.svs": "no slide"}))
    study.add(write(tmp_path, {"good.svs": "good"}))
    (failure,) = (report := study.run()).failures
    assert (failure.stage, failure.item, failure.crashed) == ("tissue", "bad", False) and "bad.svs" in failure.cause
    assert (report.stages["tissue"].processed, report.stages["tissue"].skipped) == (1, 0)
    assert [(log.item, log.text.strip()) for log in study.logs()] == [("bad", failure.cause)]
    assert [log.item for log in study.logs("tissue", "goo")] == ["good"]


def test_run_waits_for_jobs_and_says_what_holds_them(study, pachd, tmp_path):
    study.add(write(tmp_path, SLIDES))
    job, pipeline, seen = pachd.newest_job("infer"), pachd.pipelines["infer"], []
    job.state, job.data_processed = pps.JobState.JOB_RUNNING, 1
    pipeline.state, pipeline.reason = pps.PipelineState.PIPELINE_CRASHING, "Back-off pulling image"
    shown = cli("status", pachd.address).stdout
    assert "slides: 2 waiting" in shown and "infer is crashing: Back-off" in shown and "A run is under way" in shown

    def finish(progress):
        seen.append((progress.stage, progress.done, progress.total))
        job.state, job.data_processed = pps.JobState.JOB_SUCCESS, 2

    assert ran(study.run(RunOptions(on_progress=finish)))["infer"] == 2
    assert seen == [("infer (crashing: Back-off pulling image)", 1, 2)]
    job.state, pipeline.state = pps.JobState.JOB_CREATED, pps.PipelineState.PIPELINE_PAUSED
    with pytest.raises(SlidelineError, match="infer is paused"):
        study.run()
    pipeline.state = pps.PipelineState.PIPELINE_RUNNING
    with pytest.raises(SlidelineError, match=r"no connection to pachd.*Jobs go on"):
        study.run(RunOptions(on_progress=lambda progress: pachd.stop().wait(60)))


def test_each_fault_of_the_connection_is_one_line(study, pachd, monkeypatch):
    def complaint(address):
        done = subprocess.run([*SLIDELINE, "status", address], capture_output=True, text=True, timeout=300)
        assert done.returncode == 1 and done.stderr.count("\n") == 1, done.stderr
        return done.stderr

    with pytest.raises(SlidelineError, match="run `slideline deploy`"):
        Study.open(pachd.address + "-2").status()
    pachd.token = "secret"
    with pytest.raises(SlidelineError, match="Put a valid token in PACH_PYTHON_AUTH_TOKEN"):
        study.status()
    monkeypatch.setenv("PACH_PYTHON_AUTH_TOKEN", "secret")
    assert subprocess.run([*SLIDELINE, "status", pachd.address], capture_output=True, timeout=300).stderr == b""
    pachd.stop().wait(60)
    assert "no connection to pachd" in complaint(pachd.address)


@pytest.mark.parametrize(
    "address", ["grpc://127.0.0.1/x", "grpc://127.0.0.1:1", "tcp://127.0.0.1:1/x", "grpc://[::1]:1/X"]
)
def test_a_malformed_address_is_refused(address):
    with pytest.raises(SlidelineError, match="Write grpc://HOST:PORT/PROJECT"):
        Study.open(address)


def test_what_a_cluster_cannot_do_is_refused(study, pachd):
    for verb, message in {"gc": "keeps every version", "run --retry-failed": "for local", "init": "deploy"}.items():
        with pytest.raises(SlidelineError, match=message):
            cli(*verb.split(), pachd.address)
