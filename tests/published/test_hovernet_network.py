from dataclasses import replace

import keras
import numpy as np
import pytest
from keras import ops
from PIL import Image
from scipy import ndimage, special
from scipy.io import loadmat, savemat

from slideline.datasets.shards import extract_patches, read_validation
from slideline.nuclei import training
from slideline.nuclei.hovernet import network
from slideline.nuclei.hovernet.loss import loss
from slideline.nuclei.hovernet.recipe import foreground_dice
from slideline.nuclei.hovernet.settings import HoverNetSettings
from slideline.nuclei.hovernet.start import start_encoder
from slideline.nuclei.model import load_model
from slideline.nuclei.settings import NucleusTraining
from slideline.nuclei.training_batches import PatchSet
from slideline.tables import read_table

# The method's table: channels, then the side in the original and the fast mode.
SHAPES = {
    "image": (3, 270, 256),
    "encoder.bn1": (64, 264, 256),
    "encoder.layer1.2.sum": (256, 264, 256),
    "encoder.layer2.3.sum": (512, 132, 128),
    "encoder.layer3.5.sum": (1024, 66, 64),
    "encoder.layer4.2.sum": (2048, 33, 32),
    "bridge": (1024, 33, 32),
    "{}.d3.enter": (256, 62, 62),
    "{}.d3.leave": (512, 30, 46),
    "{}.d2.enter": (128, 56, 90),
    "{}.d2.leave": (256, 40, 82),
    "{}.d1": (64, 80, 164),
    "np.head": (2, 80, 164),
    "hv.head": (2, 80, 164),
    "tp.head": (5, 80, 164),
}
SHALLOW = {"residual_units": (1, 1, 1, 1), "dense_units": (1, 1)}


@pytest.mark.parametrize(("mode", "column", "kernel"), [("original", 1, 5), ("fast", 2, 3)])
def test_shapes_match_the_published_table(mode, column, kernel):
    shape, input_px = HoverNetSettings(mode=mode), SHAPES["image"][column]
    with keras.StatelessScope(initialize_variables=False):
        model = network.build(shape, 4, input_px, 64)
    for name, sizes in SHAPES.items():
        for branch in "np", "hv", "tp":
            assert model.get_layer(name.format(branch)).output.shape == (None, sizes[column], sizes[column], sizes[0])
    assert shape.output_px(input_px) == model.output_shape[1]
    assert model.get_layer("hv.d3.7.conv2").kernel.shape == (kernel, kernel, 128 // 4, 32)
    assert [layer.name for layer in model.layers if getattr(layer, "use_bias", False)] == [
        "np.head",
        "hv.head",
        "tp.head",
    ]


def test_grouped_convolution_equals_keras():
    features = np.random.default_rng(0).normal(size=(2, 9, 9, 16)).astype(np.float32)
    ours = network.GroupedConv2D(8, 3, groups=4, use_bias=False)
    np.testing.assert_allclose(ours(features), ops.conv(features, ours.kernel), atol=1e-5)


@pytest.mark.parametrize("crossed", [False, True])
def test_loss_equals_its_definition_and_skips_unknown_pixels(crossed):
    random = np.random.default_rng(1)
    types = random.integers(0, 3, (2, 12, 12))
    nucleus, offsets = types > 0, random.uniform(-1, 1, (2, 12, 12, 2))
    one_hots = np.eye(2)[nucleus.astype(int)], np.eye(3)[types]
    output = random.normal(size=(2, 12, 12, 7))

    expected = 0
    for true, logits in zip(one_hots, (output[..., :2], output[..., 4:]), strict=True):
        found = special.softmax(logits, -1)
        expected += -np.log(found[true > 0]).mean()
        for y, p in zip(true.T, found.T, strict=True):
            expected += 1 - (2 * (y * p).sum() + 0.001) / (y.sum() + p.sum() + 0.001)
    error = output[..., 2:4] - offsets
    along_x = np.array([[[i / (i * i + j * j or 1) for i in range(-2, 3)] for j in range(-2, 3)]])
    kernels = [along_x, along_x.transpose(0, 2, 1)][:: -1 if crossed else 1]
    gradients = [ndimage.correlate(error[..., axis], kernels[axis], mode="constant")[nucleus] for axis in (0, 1)]
    expected += 2 * np.mean(error**2) + np.mean(np.square(gradients))

    true = np.concatenate([one_hots[0], offsets, one_hots[1], np.ones((2, 12, 12, 3))], -1)
    unknown = true * ([1] * 7 + [0] * 3)
    batch = (np.concatenate(pair).astype(np.float32) for pair in ((true, unknown), (output, -output)))
    assert float(loss(*batch, HoverNetSettings(crossed_gradients=crossed))) == pytest.approx(expected, rel=1e-5)


def test_a_post_activation_resnet_maps_onto_the_encoder():
    """With one unit to a stage, the two forms are the same function."""
    random, shape = np.random.default_rng(2), HoverNetSettings(**SHALLOW)
    model, images = network.build(shape, 1, 32, 8), random.uniform(0, 255, (4, 32, 32, 3)).astype(np.float32)
    weights = {}

    def convolve(x, name, norm, stride=1, padding="same", stored_statistics=False):
        kernel = random.normal(0, 0.2, model.get_layer(f"encoder.{name}").kernel.shape).astype(np.float32)
        x = np.asarray(ops.conv(x.astype(np.float32), kernel, stride, padding))
        gain, shift, mean, variance = random.uniform([[0.5], [-1], [-1], [0.5]], 1.5, (4, x.shape[-1]))
        parts = {"weight": gain, "bias": shift, "running_mean": mean, "running_var": variance}
        weights.update({f"{name}.weight": kernel.transpose(3, 2, 0, 1)}, **{f"{norm}.{k}": v for k, v in parts.items()})
        if not stored_statistics:
            mean, variance = x.mean((0, 1, 2)), x.var((0, 1, 2))
        return (x - mean) / np.sqrt(variance + 1e-5) * gain + shift

    x = convolve(images / 255 / [0.229, 0.224, 0.225], "conv1", "bn1").clip(0)
    for stage, stride in enumerate((1, 2, 2, 2), 1):
        unit = f"layer{stage}.0"
        branch = convolve(x, f"{unit}.conv1", f"{unit}.bn1").clip(0)
        branch = convolve(branch, f"{unit}.conv2", f"{unit}.bn2", stride).clip(0)
        branch = convolve(branch, f"{unit}.conv3", f"{unit}.bn3", stored_statistics=True)
        x = (branch + convolve(x, f"{unit}.downsample.0", f"{unit}.downsample.1", stride, stored_statistics=True)).clip(
            0
        )

    start_encoder(model, images, shape, 8, weights)
    encoder = keras.Model(model.input, model.get_layer("bridge").input)
    for as_in_phase_two in False, True:
        np.testing.assert_allclose(encoder(images, training=as_in_phase_two), x, atol=1e-3 * x.max())


def consep_corners(source, folder, names, side):
    for name in names:
        part = name.partition("_")[0].title()
        maps = loadmat(source / part / "Labels" / f"{name}.mat")
        for kind in "Images", "Labels":
            (folder / part / kind).mkdir(parents=True, exist_ok=True)
        corners = {key: maps[key][:side, :side] for key in ("inst_map", "type_map")}
        savemat(folder / part / "Labels" / f"{name}.mat", corners | {"inst_type": maps["inst_type"]})
        Image.open(source / part / "Images" / f"{name}.png").crop((0, 0, side, side)).save(
            folder / part / "Images" / f"{name}.png"
        )


def test_a_narrow_network_learns_real_patches_in_two_phases(shared_data, tmp_path, monkeypatch):
    data, patches, out = tmp_path / "consep", tmp_path / "patches", tmp_path / "model"
    consep_corners(shared_data / "nuclei/consep", data, [f"train_{number}" for number in (1, 3, 6, 8, 10)], 384)
    adam = {"optimizer": "adamw", "weight_decay": 0, "learning_rate": 0.01, "precision": "float32", "batch_size": 4}
    settings = NucleusTraining(
        sources=[{"dataset": "consep", "validation_patients": ["train_10"]}],
        augment={"policy": "none", "crop_px": 72},
        network={"architecture": "hovernet", "width": 8, "imagenet": False, "hovernet": SHALLOW},
        decoder_training={**adam, "steps": 2},
        training={**adam, "epochs": 3, "keep": "best"},
    )
    extract_patches(data, settings.sources[0].for_patches(), settings.patches, patches)

    starts, ends = [], []

    def watched_fit(task, *arguments, fit=training.fit):
        def initialise(model):
            task.initialise(model)
            starts.append(weights_by_layer(model))

        trained = fit(replace(task, initialise=initialise), *arguments)
        ends.append(weights_by_layer(trained.network))
        return trained

    monkeypatch.setattr(training, "fit", watched_fit)
    card = training.train_nucleus_model(
        "narrow", settings, [PatchSet(settings.sources[0], patches)], out, tmp_path / "c"
    )

    layers = set(starts[0])
    assert changed(starts[0], ends[0]) == {name for name in layers if not name.startswith("encoder.")}
    assert not changed(ends[0], starts[1])
    assert changed(starts[1], ends[1]) == layers
    curves = read_table(out / "curves.csv")
    # Four images of 8 × 8 outputs make an epoch of 64 steps.
    assert (list(curves.numbers("phase")), list(curves.numbers("step"))) == ([1, 2, 2, 2], [2, 64, 128, 192])
    dice = curves.numbers("score")
    assert max(dice[1:]) > max(0.65, dice[0] + 0.2)
    assert card.scores["validation"]["consep.pq"] > 0.08
    shipped = load_model(out)
    assert shipped.facts["precision"] == "float32"
    kept = foreground_dice(shipped, read_validation(patches), settings)
    assert kept == pytest.approx(max(dice[1:]), abs=0.005)


def weights_by_layer(model):
    return {layer.name: layer.get_weights() for layer in model.layers if layer.weights}


def changed(before, after):
    return {name for name in before if not all(map(np.array_equal, before[name], after[name], strict=True))}
