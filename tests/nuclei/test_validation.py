"""Which images judge a model that is fine-tuned."""

import numpy as np
import pytest
from PIL import Image

from slideline.datasets.settings import DatasetSettings, PatchSettings
from slideline.datasets.shards import SPLIT_FILE, extract_patches
from slideline.files import read_json, write_json
from slideline.models.card import ModelCard
from slideline.nuclei.validation import Validation

A, B = "a", "TCGA-AA-0001"


@pytest.fixture
def patches(tmp_path):
    """Each image's grey level is its number."""
    rows = [(A, "validation"), ("c", "train"), (B, "validation"), (A, "validation")]
    for folder in "images", "labels":
        (tmp_path / folder).mkdir()
    for number in range(len(rows)):
        Image.fromarray(np.full((32, 32, 3), (number, 99, 200), np.uint8)).save(tmp_path / "images" / f"{number}.png")
        (tmp_path / "labels" / f"{number}.txt").write_text("9 9 1")
    lines = (f"{number},{patient},{split}\n" for number, (patient, split) in enumerate(rows))
    (tmp_path / "index.csv").write_text("image,patient,split\n" + "".join(lines))
    source = DatasetSettings(dataset="ours", mpp=0.5, class_names=("lymphocyte",))
    extract_patches(tmp_path, source, PatchSettings(), tmp_path / "patches")
    return tmp_path / "patches"


def judging(patches, dataset, trained_on):
    data = [{"dataset": dataset, "patients": {"train": trained_on, "validation": [], "test": []}}]
    parent = ModelCard(name="parent", task="nuclei", architecture="compact", classes=["other"], mpp=0.5, data=data)
    validation = Validation({"ours": patches}, parent)
    return [labelled.image[0, 0, 0] for labelled in validation.images["ours"]], validation.seen_by_parent


@pytest.mark.fault("Patient leakage")
@pytest.mark.parametrize(
    ("dataset", "trained_on", "images", "seen"),
    [
        ("ours", ["c"], [0, 2, 3], []),
        ("ours", [A], [2], []),
        ("theirs", [A, B], [0, 3], []),
        ("ours", [A, B], [0, 2, 3], ["ours"]),
    ],
)
def test_the_parents_patients_are_left_out_unless_none_remain(patches, caplog, dataset, trained_on, images, seen):
    assert judging(patches, dataset, trained_on) == (images, seen)
    assert ("flatters" in caplog.text) == bool(seen)


def test_a_patch_set_of_release_0_4_still_opens(patches):
    split = read_json(patches / SPLIT_FILE)
    write_json(patches / SPLIT_FILE, {key: split[key] for key in ("format", "dataset", "mpp", "patients")})
    assert len(Validation({"ours": patches}).images["ours"]) == 3
    assert judging(patches, "ours", ["c"]) == ([0, 2, 3], [])
    assert judging(patches, "ours", [A]) == ([0, 2, 3], ["ours"])
