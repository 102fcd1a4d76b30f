"""What each action reruns, on the real graph with stand-ins for the science."""

import shutil

import pytest

from benchmarks.stand_in import stand_in
from slideline.engine import runner, store
from slideline.errors import SlidelineError
from slideline.files import read_json
from slideline.study import RunOptions
from tests.study.support import hashes, ran, stand_in_study, write

PROFILE = """task: nuclei
sources: [{dataset: colon}, {dataset: breast}]
tests: [{dataset: colon}]
score: {segmenter: null}
"""
ONE_SLIDE = {"tissue": 1, "infer": 1, "score": 1, "survival": 1}
FROM_TRAIN = {"settings": 1, "train": 1, "assemble": 3, "evaluate": 1, "infer": 3, "score": 3, "survival": 1}


@pytest.fixture
def study(tmp_path):
    study = stand_in_study(tmp_path / "study")
    write(tmp_path, {"colon/a.png": "1", "breast/a.png": "2"})
    study.add([tmp_path / "colon", tmp_path / "breast"], "dataset")
    study.add(write(tmp_path, {"a.svs": "a", "b.svs": "b", "c.svs": "c", "main.yaml": PROFILE}))
    assert ran(study.run()) == FROM_TRAIN | {"tissue": 3, "patches": 2, "augment": 2}
    return study


def after(study, files):
    """Add files and run. A dry run must have foretold it."""
    study.add(write(study.backend.folder.parent, files))
    before = hashes(study.backend.folder / "results")
    foretold = ran(study.run(RunOptions(dry_run=True)))
    assert hashes(study.backend.folder / "results") == before
    assert ran(study.run()) == {stage: count for stage, count in foretold.items() if stage != "settings"}
    return foretold


def test_run_again_runs_nothing_and_reads_no_slide(study, monkeypatch):
    read = []
    monkeypatch.setattr(store, "file_sha256", lambda path, real=store.file_sha256: read.append(path) or real(path))
    report = study.run()
    assert ran(report) == {} and report.up_to_date and report.stages["infer"].skipped == 3
    assert not [path for path in read if path.suffix == ".svs"]


def test_one_more_slide(study):
    assert after(study, {"d.svs": "d"}) == ONE_SLIDE


def test_a_new_learning_rate_and_back(study):
    first = hashes(study.backend.folder / "results")
    assert after(study, {"main.yaml": PROFILE + "training: {learning_rate: 1e-4}"}) == FROM_TRAIN
    assert hashes(study.backend.folder / "results") != first
    assert after(study, {"main.yaml": PROFILE}) == {}
    assert hashes(study.backend.folder / "results") == first


def test_a_second_profile_shares_what_it_can(study):
    assert after(study, {"hed.yaml": "extends: main\naugment: {policy: hed-linear}"}) == FROM_TRAIN | {"augment": 2}
    rescored = after(study, {"hed.yaml": "extends: main\nscore: {regions: tissue}"})
    assert rescored == {"settings": 1, "score": 3, "survival": 1}


def test_a_comment_reruns_only_the_settings(study):
    assert after(study, {"main.yaml": f"# A note.\n{PROFILE}"}) == {"settings": 1}


@pytest.mark.fault("Stale outputs")
def test_one_slides_resolution_patient_and_outlines(study):
    assert after(study, {"slides.csv": "slide,patient,mpp\na.svs,1,\nb,2,0.5\nc,3,"}) == ONE_SLIDE
    assert after(study, {"slides.csv": "slide,patient,mpp\na.svs,1,\nb,2,0.25\nc,3,"}) == ONE_SLIDE
    assert after(study, {"slides.csv": "slide,patient,mpp\na.svs,2,\nb,2,0.25\nc,3,"}) == {"survival": 1}
    outline = '{"type": "Polygon", "coordinates": [[[0, 0], [9, 0], [9, 9], [0, 0]]]}'
    assert after(study, {"b.geojson": outline}) == {"score": 1, "survival": 1}


def test_a_slide_table_edited_in_the_study_counts(study, tmp_path):
    after(study, {"slides.csv": "slide,mpp\nb,0.5"})
    write(study.backend.folder, {"clinical/slide-tables/slides.csv": "slide,mpp\nb,0.4"})
    report = study.run()
    assert ran(report) == ONE_SLIDE and report.stages["tissue"].reasons == {"changed input from slides": 1}
    assert read_json(study.backend.folder / "slides/b/manifest.json")["mpp"] == 0.4


def test_changed_code_reruns_its_stage(study, monkeypatch):
    monkeypatch.setattr(
        runner, "code_sha256", lambda module, real=runner.code_sha256: real(module) * (1 + ("score" in module))
    )
    report = study.run()
    assert ran(report) == {"score": 3} and report.stages["score"].reasons == {"changed code": 3}


def test_removing_a_slide_withdraws_its_results(study):
    study.remove(["b"])
    assert ran(study.run()) == {"survival": 1}
    assert study.backend.names("results", "main/slides") == ["a", "c"]


@pytest.mark.parametrize(
    "transfer", [shutil.move, lambda old, new: shutil.copytree(old, new, copy_function=shutil.copy)]
)
def test_a_study_can_be_moved_or_copied(study, tmp_path, transfer):
    transfer(tmp_path / "study", tmp_path / "else where")
    shutil.rmtree(tmp_path / "study", ignore_errors=True)
    moved = stand_in_study(tmp_path / "else where")
    assert ran(moved.run()) == {}
    assert after(moved, {"d.svs": "d"}) == ONE_SLIDE
    assert moved.provenance(tmp_path / "else where/results/main/slides/a/0.txt").inputs["slides"].keys() == {"a"}


def test_a_newer_format_is_refused(study, tmp_path):
    assert read_json(tmp_path / "study/study.json") == {"format": 1}
    write(tmp_path, {"study/study.json": '{"format": 2}'})
    with pytest.raises(SlidelineError, match="Update Slideline"):
        stand_in_study(tmp_path / "study")


def test_users_files_among_the_results_are_never_lost(study):
    results = study.backend.folder / "results"
    first = hashes(results)
    write(results, {"main/report/0.txt": "my edit", "main/slides/b/notes.txt": "mine"})
    (results / "tissue/a/0.txt").unlink()
    assert ran(study.run()) == {}
    assert hashes(results).items() > first.items()
    assert [path.read_text() for path in (results.parent / "history/results").rglob("*.txt")] == ["my edit"]
    study.remove(["b"])
    study.run()
    assert study.backend.names("results", "main/slides/b") == ["notes.txt"]


def test_a_damaged_output_is_made_again(study):
    (record,) = [record for record in study.backend._store.latest() if record.stage == "train"]
    shutil.rmtree(study.backend.folder / ".slideline/outputs" / record.folder)
    assert ran(study.run()) == {"train": 1}


def test_a_bad_profile_leaves_the_results(study):
    before = hashes(study.backend.folder / "results")
    write(study.backend.folder, {"profiles/main.yaml": "task: nuclei\nsead: 1"})
    with pytest.raises(SlidelineError, match=r"study/profiles/main.yaml, line 2: sead"):
        study.run()
    assert hashes(study.backend.folder / "results") == before


def test_a_crash_holds_back_the_summary_and_is_tried_again(study, tmp_path):
    def crashing(task, pfs):
        if task.spec.name == "infer" and task.paths["slides"] == "/d":
            raise MemoryError
        stand_in(task, pfs)

    study.add(write(tmp_path, {"d.svs": "d", "e.svs": "e"}))
    report = stand_in_study(tmp_path / "study", crashing).run()
    assert ran(report) == {"tissue": 2, "infer": 1} and report.stages["score"].blocked_by == "infer"
    assert [(failure.stage, failure.crashed) for failure in report.failures] == [("infer", True)]
    assert study.backend.names("results", "main/slides") == ["a", "b", "c", "e"]
    assert not study.backend.names("results", "main/report")
    assert "MemoryError" in study.logs()[0].text
    assert [(slide.name, slide.state) for slide in study.status().slides if slide.cause] == [("d", "failed")]
    assert ran(study.run()) == {"infer": 1, "score": 2, "survival": 1}


def test_an_input_that_changes_under_a_datum_is_not_remembered(study, tmp_path):
    def meddling(task, pfs):
        (tmp_path / "study/slides/d/files/d.svs").write_text("longer")
        stand_in(task, pfs)

    study.add(write(tmp_path, {"d.svs": "d"}))
    (failure,) = stand_in_study(tmp_path / "study", meddling).run().failures
    assert "changed while it was being read" in failure.cause and failure.crashed


def test_gc_frees_only_what_is_not_current(study):
    after(study, {"main.yaml": PROFILE + "seed: 1"})
    assert study.collect() > 0 and study.collect() == 0
    assert ran(study.run()) == {}
    assert after(study, {"main.yaml": PROFILE})["train"] == 1
    assert (study.backend.folder / "history").exists()
    assert study.collect(history=True) > 0 and not (study.backend.folder / "history").exists()


def test_provenance_names_only_what_a_result_depends_on(study, tmp_path):
    chain = study.provenance(tmp_path / "study/results/main/slides/b/0.txt")
    assert [step.stage for step in chain.steps if step.stage != "tissue"] == [
        *("settings", "patches", "patches", "augment", "augment", "train", "assemble", "infer")
    ]
    assert {repo: sorted(names) for repo, names in chain.inputs.items()} == {
        "profiles": ["/"],
        "slides": ["b"],
        "datasets": ["breast", "colon"],
    }
    copy = shutil.copy(tmp_path / "study/results/main/report/0.txt", tmp_path / "figure 1.txt")
    assert sorted(study.provenance(copy).inputs["slides"]) == ["a", "b", "c"]
    copy.write_text("edited")
    with pytest.raises(SlidelineError, match="did not write this content"):
        study.provenance(copy)
