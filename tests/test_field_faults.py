"""Faults that users of slide pipelines report. `pytest -m fault` runs their tests, most of which lie by their code."""

import os
import re
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile

from slideline.cores import CORES_VARIABLE
from slideline.models.settings import TrainSettings
from slideline.models.trainer import fit
from slideline.nuclei.counting import count_slide
from slideline.nuclei.detect import Detector
from slideline.nuclei.model import load_model
from slideline.nuclei.results import write_counts
from slideline.slides.levels import Level, Pyramid
from slideline.slides.reader import Slide
from slideline.slides.tissue import find_tissue
from tests.models.test_training import TASK
from tests.support import GLASS, run_slideline, tissue_picture, write_tiff
from tests.viewer.offset_slide import DESCRIPTION

DISCS = [(x, y) for x in range(16, 256, 32) for y in range(16, 256, 32)]


def test_every_reported_fault_has_a_test(shared_data):
    reported = re.findall(r"^\| \*\*(.+?)\.\*\*", (shared_data.parent / "field-faults.md").read_text(), re.MULTILINE)
    tests = "".join(path.read_text() for path in Path(__file__).parent.rglob("test_*.py"))
    assert set(reported) == set(re.findall(r'^@pytest\.mark\.fault\("(.+)"\)', tests, re.MULTILINE))


@pytest.mark.fault("Missing or wrong mpp")
def test_a_given_pixel_size_is_used_and_recorded(tmp_path):
    summary = count_slide(write_tiff(tmp_path / "a.tif", tissue_picture(400, 400), 0.025), tmp_path, mpp=0.25)
    assert (summary["mpp"], summary["mpp_source"], summary["tissue_mm2"]) == (0.25, "user", pytest.approx(0.01))


@pytest.mark.fault("Transparency read as black")
def test_a_transparent_border_is_no_tissue(tmp_path):
    picture = np.zeros((1600, 1600, 4), np.uint8)
    picture[400:1200, 400:1200] = (*GLASS, 255)
    picture[600:1000, 600:1000, :3] = tissue_picture(400, 400)
    summary = count_slide(write_tiff(tmp_path / "a.tif", picture, 0.5, extrasamples=["unassalpha"]), tmp_path)
    assert (summary["tissue_mm2"], summary["ink_mm2"]) == (pytest.approx(0.04, rel=0.02), 0)


@pytest.mark.fault("Out of memory")
def test_sixteen_times_the_nuclei_take_no_more_memory(tmp_path):
    block, model = tissue_picture(256, 256, DISCS, radius=6), load_model()

    def counted(blocks):
        slide = Slide(tmp_path, Pyramid([Level((256 * blocks, 256), 1, (256, 256), lambda column, row: block)]), 0.5)
        tissue, held = find_tissue(slide), []
        tracemalloc.start()
        summary = write_counts(
            Detector(slide, model),
            tissue,
            tmp_path / str(blocks),
            tile_size=256,
            progress=lambda done, total: held.append(tracemalloc.get_traced_memory()[0]),
        )
        tracemalloc.stop()
        return sum(summary["counts"].values()), held[-1]

    _, (few, little), (many, much) = map(counted, (4, 4, 64))
    assert (few, many) == (4 * len(DISCS), 64 * len(DISCS))
    # Keeping the outlines would take over 500 bytes for each.
    assert much - little < 100 * (many - few)


@pytest.mark.fault("One bad slide stops the batch")
def test_a_leica_file_that_would_crash_openslide_fails_alone(tmp_path):
    description = DESCRIPTION.format(256, 256, 64000, 64000, 0, 0).replace("<objective>40</objective>", "")
    tifffile.imwrite(
        tmp_path / "a.scn", tissue_picture(256, 256), tile=(128, 128), description=description, metadata=None
    )
    good = write_tiff(tmp_path / "b.tif", tissue_picture(256, 256))
    result = run_slideline("count", tmp_path / "a.scn", good, "--out", tmp_path / "out")
    assert result.returncode == 1
    assert "a.scn: the file is damaged (its description names no objective)" in result.stderr
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["b"]


@pytest.mark.fault("Non-reproducible runs")
@pytest.mark.fault("Shared memory")
def test_four_workers_train_the_same_weights_and_need_no_shared_memory(tmp_path, monkeypatch):
    makers, weights = [], []

    def batch(step):
        makers.append(os.getpid())
        return TASK.batch(step)

    for workers in "1", "4":
        monkeypatch.setenv(CORES_VARIABLE, workers)
        makers.clear()
        weights.append(fit(replace(TASK, batch=batch), TrainSettings(steps=12), 0, tmp_path / workers).network.weights)
        # Every batch is made by a thread of this process, so none passes through /dev/shm.
        assert makers.count(os.getpid()) >= 12
    assert all(map(np.array_equal, *weights, strict=True))
