import os
import shutil
import subprocess
import sys
from dataclasses import replace
from unittest.mock import Mock

import cv2
import keras
import numpy as np
import onnx
import pytest
from PIL import Image

from slideline.datasets.settings import AugmentSettings, DatasetSettings, Source
from slideline.datasets.shards import extract_patches
from slideline.errors import SlidelineError
from slideline.files import read_json, write_json
from slideline.models.card import SHIPPED_MODELS
from slideline.models.export import drop_unfaithful_int8, load_weights
from slideline.models.runtime import Network
from slideline.models.settings import TrainSettings
from slideline.models.trainer import Task, fit
from slideline.nuclei.compact import layout
from slideline.nuclei.compact.network import loss
from slideline.nuclei.compact.recipe import recipe
from slideline.nuclei.compact.targets import targets
from slideline.nuclei.detect import Detector
from slideline.nuclei.evaluate import evaluate
from slideline.nuclei.model import load_model
from slideline.nuclei.settings import DEFAULT_CLASSES, NetworkSettings, NucleusTraining, Phase
from slideline.nuclei.training import train_nucleus_model
from slideline.nuclei.training_batches import Batches, PatchSet
from slideline.slides.reader import Slide
from tests.support import tissue_picture

SOURCE = Source(dataset="discs", mpp=0.25, class_names=("lymphocyte",))


def batch(step):
    images = np.random.default_rng(step).random((2, 8, 8, 3), np.float32)
    return images, images[..., :1]


TASK = Task(
    lambda: keras.Sequential(
        [keras.Input((8, 8, 3)), keras.layers.Conv2D(4, 3, padding="same"), keras.layers.Dense(1)]
    ),
    keras.losses.mean_squared_error,
    batch,
)


@pytest.mark.parametrize("optimizer", ["muon", "adamw"])
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, optimizer):
    settings = TrainSettings(steps=7, checkpoint_steps=2, optimizer=optimizer, learning_rate=0.02)
    rounds = []

    def die_in_the_third_round(network):
        rounds.append(1)
        if len(rounds) == 3:
            raise KeyboardInterrupt
        return {}

    interrupted = replace(TASK, validate=die_in_the_third_round)
    with pytest.raises(KeyboardInterrupt):
        fit(interrupted, settings, 0, tmp_path / "broken")
    resumed, unbroken = fit(interrupted, settings, 0, tmp_path / "broken"), fit(TASK, settings, 0, tmp_path / "whole")
    assert len(rounds) == 5
    assert resumed.curves == unbroken.curves
    assert all(map(np.array_equal, resumed.network.get_weights(), unbroken.network.get_weights(), strict=True))


def test_the_best_checkpoint_is_kept(tmp_path):
    seen = []

    def second_is_best(network):
        seen.append(network.get_weights())
        return {"score": float(len(seen) == 2)}

    trained = fit(
        replace(TASK, validate=second_is_best), TrainSettings(steps=4, checkpoint_steps=1, keep="best"), 0, tmp_path
    )
    assert all(map(np.array_equal, trained.network.get_weights(), seen[1], strict=True))


def test_divergence_names_the_remedy(tmp_path):
    with pytest.raises(SlidelineError, match="learning_rate"):
        fit(replace(TASK, loss=lambda true, output: output * np.inf), TrainSettings(steps=1), 0, tmp_path)


def test_an_8_bit_network_that_strays_is_dropped(tmp_path):
    folder = shutil.copytree(SHIPPED_MODELS / "default", tmp_path / "model")
    images = tissue_picture(128, 128, [(40, 40), (90, 70)], radius=6)[None]
    drop_unfaithful_int8(folder, images)
    model = onnx.load(folder / "model-int8.onnx")
    next(node for node in model.graph.node if node.op_type == "Add").op_type = "Sub"
    onnx.save(model, folder / "model-int8.onnx")
    drop_unfaithful_int8(folder, images)
    assert Network(folder).precision == "float32"


@pytest.fixture
def discs(tmp_path):
    for folder in ("images", "class_masks"):
        (tmp_path / "discs" / folder).mkdir(parents=True)
    grid = np.mgrid[24:192:48, 24:192:48].reshape(2, -1).T
    for seed in range(4):
        image = tissue_picture(192, 192, grid + np.random.default_rng(seed).integers(-8, 9, grid.shape), seed=seed)
        Image.fromarray(image).save(tmp_path / "discs" / "images" / f"{seed}.png")
        Image.fromarray((image[..., 0] < 146).astype(np.uint8)).save(tmp_path / "discs" / "class_masks" / f"{seed}.png")
    (tmp_path / "discs" / "held_test.txt").write_text("3.png")
    extract_patches(tmp_path / "discs", SOURCE, NucleusTraining(sources=[SOURCE]).patches, tmp_path / "patches")
    return [PatchSet(SOURCE, tmp_path / "patches")]


def test_a_small_model_learns_and_can_be_fine_tuned(tmp_path, discs):
    settings = NucleusTraining(
        sources=[SOURCE],
        augment={"crop_px": 96},
        network={"width": 16, "imagenet": False},
        training={"steps": 150, "learning_rate": 0.01},
    )
    card = train_nucleus_model("small", settings, discs, tmp_path / "small", tmp_path / "checkpoints")
    scores = evaluate(tmp_path / "small", tmp_path / "discs", DatasetSettings(**SOURCE.for_patches().model_dump()))
    assert scores["lymphocyte_blobs"]["recall"] > 0.9
    assert scores["patients_seen_in_training"] == []
    assert card.data[0]["patients"]["test"] == ["3"]

    dots = Source(dataset="dots", mpp=0.25, class_names=("lymphocyte",))
    shutil.copytree(tmp_path / "discs" / "images", tmp_path / "dots" / "images")
    (tmp_path / "dots" / "labels").mkdir()
    for mask in (tmp_path / "discs" / "class_masks").iterdir():
        centres = cv2.connectedComponentsWithStats(np.asarray(Image.open(mask)))[3][1:]
        np.savetxt(tmp_path / "dots" / "labels" / f"{mask.stem}.txt", np.c_[centres[:, ::-1], np.ones(len(centres))])
    extract_patches(tmp_path / "dots", dots, settings.patches, tmp_path / "dotted")
    on_dots = settings.model_copy(update={"sources": (dots,), "training": Phase(steps=80, learning_rate=0.003)})
    sets = [PatchSet(dots, tmp_path / "dotted")]
    train_nucleus_model("dots", on_dots, sets, tmp_path / "on-dots", tmp_path / "again", tmp_path / "small")
    slide = Slide.from_array(tissue_picture(192, 192, [(50, 50), (140, 120)]), 0.25)
    before, after = (
        Detector(slide, load_model(tmp_path / name)).nuclei_in().areas_um2 for name in ("small", "on-dots")
    )
    assert after == pytest.approx(before, rel=0.15)

    further = settings.model_copy(update={"training": Phase(steps=1, learning_rate=1e-5)})
    tuned = train_nucleus_model("tuned", further, discs, tmp_path / "tuned", tmp_path / "more", tmp_path / "small")
    assert tuned.scores["validation_before"] == card.scores["validation"]
    assert tuned.scores["validation"]["score"] == pytest.approx(card.scores["validation"]["score"], abs=0.1)
    assert tuned.settings["started_from"]["sha256"] == scores["model"]["sha256"]


def test_a_student_learns_from_its_teacher_where_the_labels_are_wrong(tmp_path, discs):
    small = {"width": 16, "imagenet": False, "calibrate": False}
    settings = NucleusTraining(
        sources=[SOURCE], augment={"crop_px": 96}, network=small, training={"steps": 150, "learning_rate": 0.01}
    )
    train_nucleus_model("teacher", settings, discs, teacher := tmp_path / "teacher", tmp_path / "first")

    wrong = SOURCE.model_copy(update={"classes": {"lymphocyte": ("spindle",)}})
    network = NetworkSettings(**small, teachers=[str(teacher)], taught_share=1)
    taught = settings.model_copy(update={"sources": (wrong,), "network": network})
    card = train_nucleus_model(
        "student", taught, [replace(discs[0], source=wrong)], tmp_path / "student", tmp_path / "second"
    )
    scores = evaluate(tmp_path / "student", tmp_path / "discs", SOURCE.for_patches())
    assert scores["lymphocyte_blobs"]["f1"] > 0.9
    assert card.settings["taught_by"] == [load_model(teacher).facts]


def first_training_batch(settings, sets, tmp_path, monkeypatch):
    monkeypatch.setattr("slideline.nuclei.training.fit", fitting := Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        train_nucleus_model("x", settings, sets, tmp_path / "x", tmp_path)
    return fitting.call_args.args[0].batch(0)


def test_teachers_are_never_shown_rough_crops(tmp_path, discs, monkeypatch):
    # Outlines of whole cells say nothing of the nucleus's shape, so these crops may be roughened.
    cells = Source(dataset="discs", mpp=0.25, class_names=("macrophage",), classes={"macrophage": ("other",)})
    extract_patches(tmp_path / "discs", cells, NucleusTraining(sources=[cells]).patches, tmp_path / "cells")

    def first_batch(rough_share, **network):
        settings = NucleusTraining(
            sources=[cells], augment={"crop_px": 96, "rough_share": rough_share}, network=network
        )
        return first_training_batch(settings, [PatchSet(cells, tmp_path / "cells")], tmp_path, monkeypatch)

    assert not np.array_equal(first_batch(0)[0], first_batch(1)[0])
    taught = {"teachers": ["default"], "taught_share": 1}
    assert all(map(np.array_equal, first_batch(0, **taught), first_batch(1, **taught), strict=True))


def test_a_student_sees_another_exposure_of_what_its_teacher_sees(tmp_path, discs, monkeypatch):
    def first_batch(exposure_share):
        settings = NucleusTraining(
            sources=[SOURCE],
            augment={"crop_px": 96, "exposure_share": exposure_share},
            network={"teachers": ["default"], "taught_share": 1},
        )
        return first_training_batch(settings, discs, tmp_path, monkeypatch)

    (plain, plain_targets), (changed, changed_targets) = first_batch(0), first_batch(1)
    assert np.array_equal(plain_targets, changed_targets)
    for before, after in zip(plain, changed, strict=True):
        assert not np.array_equal(before, after)
        assert np.corrcoef(before.ravel(), after.ravel())[0, 1] > 0.95


def test_weights_move_back_towards_the_parents_by_the_given_share(tmp_path, discs):
    def head(folder):
        load_weights(network := recipe(NucleusTraining(sources=[SOURCE])).build(), folder)
        return network.get_layer("head").get_weights()[0]

    def change(share):
        network = {"start_from": "default", "parent_share": share, "calibrate": False}
        settings = NucleusTraining(sources=[SOURCE], augment={"crop_px": 96}, network=network, training={"steps": 3})
        train_nucleus_model("x", settings, discs, tmp_path / "x", tmp_path / "checkpoints")
        return head(tmp_path / "x") - head(SHIPPED_MODELS / "default")

    whole = change(0)
    assert np.linalg.norm(change(0.75) - whole / 4) < 0.05 * np.linalg.norm(whole)


def test_a_model_can_keep_its_parent_and_give_their_mean(tmp_path, discs):
    def train(mpp):
        network = {"start_from": "default", "average_with_parent": True, "calibrate": False, "keep_shapes": False}
        settings = NucleusTraining(
            sources=[SOURCE], patches={"mpp": mpp}, augment={"crop_px": 96}, network=network, training={"steps": 1}
        )
        return train_nucleus_model("pair", settings, discs, tmp_path / "pair", tmp_path / "checkpoints")

    with pytest.raises(SlidelineError, match=r"default: its 0\.5 µm pixels share no grid"):
        train(0.23)
    assert train(0.2).decoding["stride_px"] == 40
    pair = load_model(tmp_path / "pair")
    assert pair.facts["partner_sha256"] == load_model("default").facts["sha256"]

    slide = Slide.from_array(tissue_picture(900, 300, np.mgrid[30:900:70, 30:300:70].reshape(2, -1).T), 0.25)
    whole = Detector(slide, pair).nuclei_in().centres_px
    pair.tile_px = 120
    tiled = Detector(slide, pair).nuclei_in().centres_px
    assert len(whole) > 40 and sorted(map(tuple, tiled)) == sorted(map(tuple, whole))


def test_a_fine_network_starts_afresh_beside_a_coarse_parent(tmp_path, discs):
    def train(name, parent, steps, **more):
        network = {"width": 16, "imagenet": False, "calibrate": False, "start_from": str(parent)} | more
        schedule = {"steps": steps, "learning_rate": 0.01}
        settings = NucleusTraining(sources=[SOURCE], augment={"crop_px": 96}, network=network, training=schedule)
        return train_nucleus_model(name, settings, discs, tmp_path / name, tmp_path / f"{name}-checkpoints")

    with pytest.raises(SlidelineError, match=r"default: its network reads coarser pixels.*fine_input: false"):
        train("x", "default", 1, fine_input=True)
    with pytest.raises(SlidelineError, match="Remove `parent_share`"):
        train("x", "default", 1, fine_input=True, average_with_parent=True, parent_share=0.5)
    assert train("pair", "default", 150, fine_input=True, average_with_parent=True).mpp == 0.25
    with pytest.raises(SlidelineError, match=r"pair: its network reads finer pixels.*fine_input: true"):
        train("x", tmp_path / "pair", 1)

    centres = np.mgrid[30:900:70, 30:300:70].reshape(2, -1).T
    slide = Slide.from_array(tissue_picture(900, 300, centres, radius=12), 0.25)
    pair = load_model(tmp_path / "pair")
    whole = Detector(slide, pair).nuclei_in().centres_px
    pair.tile_px = 240
    assert sorted(map(tuple, Detector(slide, pair).nuclei_in().centres_px)) == sorted(map(tuple, whole))

    pair.partner = None
    alone = Detector(slide, pair).nuclei_in()
    assert len(alone) == len(centres)
    assert np.linalg.norm(alone.centres_px[:, None] - centres, axis=2).min(axis=0).max() < 2
    assert np.median(alone.areas_um2) == pytest.approx(np.pi * 3**2, rel=0.15)


def test_a_teacher_with_other_classes_or_a_test_patient_is_refused(tmp_path, discs):
    other_classes = NucleusTraining(sources=[SOURCE], network={"classes": ["a", "b"], "teachers": ["default"]})
    with pytest.raises(SlidelineError, match=r"default: it is a compact model of inflammatory.*remove `teachers`"):
        train_nucleus_model("x", other_classes, discs, tmp_path / "x", tmp_path / "checkpoints")

    write_json(
        tmp_path / "other" / "split.json", {"patients": {"train": [], "validation": [], "test": ["TCGA-A7-A0D9"]}}
    )
    sets = [PatchSet(Source(dataset="other"), tmp_path / "other")]
    taught = NucleusTraining(sources=[SOURCE], network={"teachers": ["default"]})
    with pytest.raises(SlidelineError, match="TCGA-A7-A0D9 is in the test split of other"):
        train_nucleus_model("x", taught, sets, tmp_path / "x", tmp_path / "checkpoints")


def test_a_deepened_network_starts_with_its_parents_output(tmp_path):
    parent = SHIPPED_MODELS / "default"
    settings = NucleusTraining(sources=[SOURCE], network={"blocks": (2, 1, 2)})
    deeper = recipe(settings)
    deeper.inherit(network := deeper.build(), parent, NetworkSettings())
    images = tissue_picture(64, 64, [(30, 30)], radius=6)[None]
    assert np.allclose(network(images.astype(np.float32)), Network(parent, int8=False)(images), atol=1e-3)

    narrow = NucleusTraining(sources=[SOURCE], network={"width": 16, "start_from": "default"})
    with pytest.raises(SlidelineError, match=r"default: it has width 64 and blocks \[1, 1, 1\]"):
        train_nucleus_model("x", narrow, [], tmp_path, tmp_path)


def test_a_labels_weight_multiplies_the_cost_of_a_wrong_class(discs):
    def cost(**label_weights):
        sets = [replace(discs[0], source=SOURCE.model_copy(update={"label_weights": label_weights}))]
        _, true = Batches(sets, DEFAULT_CLASSES, AugmentSettings(crop_px=96), 2, targets, 2, 0)(0)
        right, wrong = np.zeros((2, *true.shape[:3], layout.CLASSES + 4), np.float32)
        right[..., layout.CLASSES] = wrong[..., -1] = 3
        return float(loss(true, wrong) - loss(true, right))

    assert cost(lymphocyte=3) == pytest.approx(3 * cost(), rel=1e-3)
    assert cost() > 0
    with pytest.raises(SlidelineError, match="discs: it has no label 'lymphocytes'"):
        cost(lymphocytes=3)


def test_a_patient_from_another_sets_test_split_is_refused(tmp_path, discs):
    split = read_json(path := tmp_path / "patches" / "split.json")
    write_json(path, split | {"patients": {"train": ["TCGA-AC-A2FO"], "validation": [], "test": []}})
    write_json(
        tmp_path / "other" / "split.json", {"patients": {"train": [], "validation": [], "test": ["TCGA-AC-A2FO"]}}
    )
    sets = [*discs, PatchSet(Source(dataset="other"), tmp_path / "other")]
    with pytest.raises(SlidelineError, match="TCGA-AC-A2FO is in the test split of other"):
        train_nucleus_model("x", NucleusTraining(sources=[SOURCE]), sets, tmp_path / "x", tmp_path / "checkpoints")


def test_a_worker_that_is_killed_after_training_leaks_no_semaphore(tmp_path):
    script = f"""
import multiprocessing, os, pathlib
from tests.models.test_training import TASK, TrainSettings, fit
multiprocessing.set_start_method("spawn")
fit(TASK, TrainSettings(steps=2), 0, pathlib.Path({str(tmp_path)!r}))
os._exit(0)
"""
    assert (
        "leaked"
        not in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stderr
    )


def test_one_image_never_takes_onednns_reference_convolution():
    convolve = "import slideline.models; from keras.ops import *; conv(ones((1, 24, 24, 16)), ones((3, 3, 16, 16)))"
    environment = {name: value for name, value in os.environ.items() if name != "TF_ENABLE_ONEDNN_OPTS"}
    ran = subprocess.run(
        [sys.executable, "-c", convolve], env=environment | {"ONEDNN_VERBOSE": "1"}, capture_output=True, check=True
    )
    assert b"convolution,ref" not in ran.stdout
