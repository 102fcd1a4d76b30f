"""The real stages, through the command line, on crops of real images."""

import json
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest
from PIL import Image

from slideline.engine.code import code_files
from slideline.files import file_sha256, read_json
from slideline.nuclei.counting import count_slide
from slideline.study import Study
from tests.study.support import ONE_CORE, SLIDELINE, hashes, run, slideline, write

SCORING = "score: {regions: tissue, segmenter: null}\n"
TRAINS = f"""task: nuclei
seed: 7
sources: [{{dataset: cells, mpp: 0.25, validation_fraction: 0}}]
augment: {{crop_px: 64}}
network: {{width: 8, imagenet: false, calibrate: false, teachers: [accurate]}}
training: {{steps: 12, checkpoint_steps: 2, batch_size: 2}}
{SCORING}"""


@pytest.fixture(scope="module")
def files(tmp_path_factory, shared_data):
    folder, source = tmp_path_factory.mktemp("files"), shared_data / "nuclei" / "monuseg_test"
    images = sorted((source / "images").iterdir())
    for number, image in enumerate(images[:3]):
        for part, path in ("images", image), ("inst_masks", source / "inst_masks" / f"{image.stem}.png"):
            (folder / "cells" / part).mkdir(parents=True, exist_ok=True)
            Image.open(path).crop((0, 0, 192, 192)).save(folder / "cells" / part / f"field ({number}).png")
    write(folder, {"cells/index.csv": "image,split\nfield (2),test", "main.yaml": TRAINS})
    Image.open(images[3]).crop((0, 0, 300, 200)).save(folder / "small (1).png")
    strip = Image.new("RGB", (8000, 150))
    for number in range(8):
        strip.paste(Image.open(images[4 + number]), (1000 * number, 0))
    strip.save(folder / "long.png")
    return folder


def new_study(folder, files, trains=False):
    study = Study.create(folder)
    study.add([files / "small (1).png", files / "long.png"], mpp=0.25)
    if trains:
        study.add([files / "cells", files / "main.yaml"])
    else:
        write(folder, {"profiles/main.yaml": f"task: nuclei\n{SCORING}"})
    return folder


@pytest.fixture(scope="module")
def counted(tmp_path_factory, files):
    """A study that ran undisturbed with the shipped model, and how long that took."""
    study, started = new_study(tmp_path_factory.mktemp("counted") / "study", files), time.monotonic()
    assert run(study) == {"settings": 1, "tissue": 2, "assemble": 1, "infer": 2, "score": 2, "survival": 1}
    return study, time.monotonic() - started


def start(study):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "start_new_session": True}
    return subprocess.Popen([*SLIDELINE, "run", study, "--json"], env=ONE_CORE, **options)


def kill(process, with_workers=True):
    with suppress(ProcessLookupError):
        (os.killpg if with_workers else os.kill)(process.pid, signal.SIGKILL)
    process.communicate(timeout=120)  # ends only when the workers have let go of the pipe too


def kill_when_there_is(study, pattern):
    process = start(study)
    while not list(study.glob(pattern)):
        assert process.poll() is None
        time.sleep(0.005)
    kill(process, with_workers=False)


def test_the_pipeline_counts_what_count_does(counted, files, tmp_path):
    summary = count_slide(files / "long.png", tmp_path, mpp=0.25)
    results = counted[0] / "results/main/slides/long"
    assert read_json(results / "summary.json")["counts"] == summary["counts"] and sum(summary["counts"].values()) > 50
    assert file_sha256(results / "nuclei.parquet") == file_sha256(tmp_path / "long/nuclei.parquet")
    assert run(counted[0]) == {}


def test_a_killed_training_resumes_and_two_studies_agree(files, tmp_path):
    unbroken, killed = (new_study(tmp_path / name, files, trains=True) for name in ("unbroken", "killed"))
    assert run(unbroken).keys() >= {"patches", "augment", "train", "evaluate", "infer"}
    kill_when_there_is(killed, ".slideline/scratch/*/curves.json")
    assert not run(killed).keys() & {"tissue", "patches", "augment"}
    assert "Resuming from step" in slideline("logs", killed, "train").stdout
    assert hashes(killed / "results") == hashes(unbroken / "results")
    assert hashes(killed / "results").keys() > {"main/model/weights.npz", "main/slides/long/nuclei.parquet"}
    assert read_json(killed / "results/main/model/card.json")["settings"]["taught_by"][0]["name"] == "accurate"

    chain = json.loads(slideline("provenance", killed / "results/main/slides/long/summary.json", "--json").stdout)
    assert (chain["profile"], chain["seed"], list(chain["inputs"]["datasets"])) == ("main", 7, ["cells"])
    assert read_json(killed / "results/main/slides/long/summary.json")["model"]["sha256"] in chain["models"].values()
    assert chain["slide_files"] == {"long/long.png": file_sha256(files / "long.png")}
    loading = {step["stage"] for step in chain["steps"] if "keras" in step["libraries"]}
    assert loading == {"train"}

    write(killed, {"profiles/ready.yaml": f"task: nuclei\ntests: [{{dataset: cells, mpp: 0.25}}]\n{SCORING}"})
    assert "train" not in run(killed)
    compared = Study.open(killed).compare()
    assert compared.settings["seed"] == {"main": 7, "ready": 0} and "task" not in compared.settings
    assert compared.scores["cells.headline.pq"]["ready"] > compared.scores["cells.headline.pq"]["main"]
    assert "cells.headline.pq" in slideline("compare", killed, "--all", "--csv", tmp_path / "table.csv").stdout
    assert "cells.segmentation.dice" in (tmp_path / "table.csv").read_text()


def test_a_killed_slide_resumes_at_a_chunk(counted, files, tmp_path):
    study = new_study(tmp_path / "study", files)
    kill_when_there_is(study, ".slideline/scratch/*/chunks/[!.]*")
    run(study)
    assert "Resuming after" in slideline("logs", study, "infer", "long").stdout
    assert hashes(study / "results") == hashes(counted[0] / "results")


def test_twenty_kills_at_random_moments(counted, files, tmp_path):
    """Each run takes up what the killed one before it left. One that ends in time is checked, and we start afresh."""
    moments, study, kills = random.Random(0), new_study(tmp_path / "study", files), 0
    longest = counted[1] / 2
    while kills < 20:
        process = start(study)
        try:
            process.communicate(timeout=moments.uniform(0, longest))
        except subprocess.TimeoutExpired:
            kill(process, with_workers=kills % 2)
            kills += 1
        else:
            assert process.returncode == 0 and hashes(study / "results") == hashes(counted[0] / "results")
            shutil.rmtree(study)
            new_study(study, files)
            longest *= 0.9
    run(study)
    assert hashes(study / "results") == hashes(counted[0] / "results")


def test_a_full_disk_simulated_by_a_limit_on_file_size(counted, files, tmp_path):
    for limit in 1000, 100_000:
        study = new_study(tmp_path / str(limit), files)

        def restrict(limit=limit):
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

        full = slideline("run", study, preexec_fn=restrict)
        assert full.returncode == 1 and "Traceback" not in full.stderr
        run(study)
        assert hashes(study / "results") == hashes(counted[0] / "results")


def test_two_runs_at_once_do_the_work_once(counted, files, tmp_path):
    study = new_study(tmp_path / "study", files)
    processes = [start(study), start(study)]
    reports = [json.loads(process.communicate(timeout=900)[0]) for process in processes]
    assert sorted(report["stages"]["infer"]["processed"] for report in reports) == [0, 2]
    assert hashes(study / "results") == hashes(counted[0] / "results")


def test_corrupt_slides_are_recorded_and_the_others_finish(files, shared_data, tmp_path):
    whole = (shared_data / "slides/CMU-1-Small-Region.svs").read_bytes()
    (tmp_path / "tile.svs").write_bytes(whole[:300_000] + bytes(200_000) + whole[500_000:])
    write(tmp_path, {"empty.svs": "", "other.yaml": "task: nuclei\nmodel: defualt"})
    slides = [tmp_path / "tile.svs", tmp_path / "empty.svs", files / "small (1).png", shared_data / "slides/A9K0_3.svs"]
    assert slideline("init", tmp_path / "study").returncode == 0
    assert slideline("add", tmp_path / "study", *slides, tmp_path / "other.yaml").returncode == 0
    done = slideline("run", tmp_path / "study")
    assert done.returncode == 1 and "no model 'defualt'" in done.stdout and done.stdout.count("empty.svs") == 1
    assert read_json(tmp_path / "study/results/main/slides/A9K0_3/summary.json")["tissue_mm2"] > 0
    assert (tmp_path / "study/results/main/report/report.html").exists()

    study = Study.open(tmp_path / "study")
    study.remove(["other"])
    study.add([files / "small (1).png"], mpp=0.25)
    assert json.loads(slideline("run", tmp_path / "study", "--json").stdout)["stages"]["tissue"]["processed"] == 1
    states = json.loads(slideline("status", tmp_path / "study", "--json").stdout)["slides"]
    causes = {slide["name"]: slide["cause"] for slide in states if slide["state"] != "done"}
    assert causes.keys() == {"tile", "empty"} and causes["tile"].startswith("tile.svs: the file is damaged")


def test_a_stage_runs_by_its_command_and_its_hash_covers_the_code_it_loads(counted, tmp_path):
    """In a fresh interpreter, with only the variables that Pachyderm sets."""
    shutil.copytree(counted[0] / "slides/long", tmp_path / "slides/long")
    script = (
        "import sys, pathlib, slideline.stages.tissue as stage; stage.main(pathlib.Path(sys.argv[1]));"
        "print(*(m.__file__ for name, m in sys.modules.items() if name.startswith('slideline')), sep='\\n')"
    )
    variables = os.environ | {"slides": str(tmp_path / "slides/long")}
    loaded = subprocess.check_output([SLIDELINE[0], "-c", script, tmp_path], env=variables, text=True).splitlines()
    assert hashes(tmp_path / "out/long") == hashes(counted[0] / "results/tissue/long")
    assert set(loaded) <= set(map(str, code_files("slideline.stages.tissue")))
    assert not [path for path in code_files("slideline.stages.tissue") if "nuclei" in path.parts]


def test_a_script_without_a_main_guard_is_told_so_and_does_not_hang(tmp_path):
    Study.create(tmp_path / "study")
    # With a second thread, workers are spawned and not forked.
    lines = ["import threading", "threading.Thread(target=threading.Event().wait, daemon=True).start()"]
    lines += ["from slideline.study import Study", "Study.open('study').run()"]
    (script,) = write(tmp_path, {"script.py": "\n".join(lines)})
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert "No worker process could start" in done.stderr and "__main__" in done.stderr.splitlines()[-1]
