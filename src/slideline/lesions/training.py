"""From shards to one member's model folder."""

import logging
from collections.abc import Callable, Sequence
from math import ceil
from pathlib import Path
from typing import Any

import cv2
import keras
import numpy as np

from slideline.errors import SlidelineError
from slideline.files import file_sha256, value_sha256
from slideline.lesions import networks
from slideline.lesions.ensemble import Geometry, sigmoid
from slideline.lesions.losses import classification_loss, segmentation_loss
from slideline.lesions.sampling import Sampler, training_shards
from slideline.lesions.settings import COMPACT, AugmentSettings, NetworkSettings, Role, SegmenterSettings
from slideline.lesions.store import SHARD_FILE, Label, Patch, Shard
from slideline.models.card import ModelCard
from slideline.models.export import export
from slideline.models.resnet import calibrate
from slideline.models.runtime import FLOAT_FILE, INT8_FILE, Network
from slideline.models.settings import TrainSettings
from slideline.models.trainer import Scores, Task, fit
from slideline.stats.ratios import ratio

log = logging.getLogger(__name__)

INITIALISING_PATCHES = 16
QUANTISING_PATCHES = 64
MAX_INT8_ERROR = 0.03
COMPACT_OUTPUT_STRIDES = {"classifier": 16, "segmenter": 4}

type Predict = Callable[[np.ndarray], np.ndarray]


def train_member(
    settings: NetworkSettings, shards: Sequence[Shard], seed: int, out: Path, checkpoints: Path, **card: Any
) -> ModelCard:
    """Train a classifier or a segmenter, or resume it. `card` has its `name`, `task` and `classes`, at least."""
    role: Role = "segmenter" if isinstance(settings, SegmenterSettings) else "classifier"
    side_px = settings.patches.side_px
    sampler = Sampler(training_shards(shards), side_px, settings.augment, settings.negatives_per_positive, seed)
    if role == "classifier" and not len(sampler.negatives):
        raise SlidelineError("No training patch is free of the lesion. Add slides with the label `negative`.")
    schedule = _schedule(settings, sampler.epoch_size)
    validate = _validation(settings, role, [shard for shard in shards if shard.split == "validation"])

    def batch(step: int, size: int = schedule.batch_size) -> tuple[np.ndarray, np.ndarray]:
        return _batch([sampler.draw(step * size + place) for place in range(size)], _output_px(settings, role))

    def initialise(network: keras.Model) -> None:
        if settings.architecture == COMPACT:
            calibrate(network, batch(0, INITIALISING_PATCHES)[0], settings.imagenet)

    task = Task(
        lambda: networks.unet(settings) if role == "segmenter" else networks.classifier(settings),
        segmentation_loss(settings.loss) if isinstance(settings, SegmenterSettings) else classification_loss,
        batch,
        initialise,
        lambda network: validate(lambda images: np.asarray(network.predict_on_batch(images), np.float32)),
    )
    trained = fit(task, schedule, seed, checkpoints)
    for row in trained.curves:
        row["epoch"] = (row["step"] or 0) * schedule.batch_size / sampler.epoch_size
    calibration = [batch(step, 8)[0] for step in range(QUANTISING_PATCHES // 8)] if settings.quantise else []
    export(trained, out, calibration)
    int8_error = _check_int8(out, batch(QUANTISING_PATCHES // 16, 16)[0]) if settings.quantise else None

    geometry = Geometry(role=role, patches=settings.patches, halo_px=networks.halo_px(settings, role == "segmenter"))
    finished = ModelCard(
        architecture=settings.architecture,
        mpp=settings.patches.mpp,
        decoding=geometry.model_dump() | card.pop("decoding", {}) | {"network_sha256": file_sha256(out / FLOAT_FILE)},
        data=[_describe(shards, sampler)],
        settings=settings.model_copy(update={"training": schedule}).model_dump(mode="json") | {"seed": seed},
        hardware=trained.hardware,
        scores={"curves": trained.curves, "int8_probability_error": int8_error},
        **card,
    )
    finished.save(out)
    return finished


def _schedule(settings: NetworkSettings, epoch_size: int) -> TrainSettings:
    if settings.epochs is None:
        return settings.training
    steps = ceil(epoch_size / settings.training.batch_size)
    return settings.training.model_copy(update={"steps": settings.epochs * steps, "checkpoint_steps": steps})


def _output_px(settings: NetworkSettings, role: Role) -> int:
    if settings.architecture == COMPACT:
        return settings.patches.side_px // COMPACT_OUTPUT_STRIDES[role]
    return settings.patches.side_px if role == "segmenter" else 1


def _batch(patches: Sequence[Patch], output_px: int) -> tuple[np.ndarray, np.ndarray]:
    """Images, and for each output the share of its counted pixels that are lesion and the share that count."""
    targets = []
    for _, labels in patches:
        planes = np.dstack([labels == Label.LESION, labels != Label.IGNORED]).astype(np.float32)
        lesion, counted = cv2.split(cv2.resize(planes, (output_px, output_px), interpolation=cv2.INTER_AREA))
        targets.append(np.dstack([lesion / np.maximum(counted, np.float32(1e-6)), counted]))
    return np.stack([image for image, _ in patches]).astype(np.float32), np.stack(targets)


def _validation(settings: NetworkSettings, role: Role, shards: Sequence[Shard]) -> Callable[[Predict], Scores]:
    """IoU and accuracy at a probability of a half, on fixed patches: of the patches, or of a segmenter's pixels."""
    plain = AugmentSettings(geometry="flips", colour="none")
    sampler = Sampler(shards, settings.patches.side_px, plain, settings.negatives_per_positive, seed=0)
    numbers, size = range(min(sampler.epoch_size, settings.validation_patches)), settings.training.batch_size

    def scores(predict: Predict) -> Scores:
        table = np.zeros(4)
        for start in numbers[::size]:
            patches = [sampler.draw(number) for number in numbers[start : start + size]]
            images, targets = _batch(patches, _output_px(settings, role))
            logits, true, weights = predict(images)[..., 0], targets[..., 0] >= 0.5, targets[..., 1].ravel()
            if role == "classifier":
                logits, true, weights = logits.mean((1, 2)), targets[..., 0].max((1, 2)) > 0, np.ones(len(images))
            table += np.bincount((2 * true + (logits >= 0)).ravel(), weights, 4)
        iou, accuracy = ratio(table[3], table[1:].sum()), ratio(table[0] + table[3], table.sum())
        return {"iou": iou, "accuracy": accuracy, "score": iou}

    return scores


def _check_int8(folder: Path, images: np.ndarray) -> float:
    """The mean change in probability that 8 bits make. A network that they harm is left to run in float."""
    exact, quantised = (sigmoid(Network(folder, int8=int8)(images.astype(np.uint8))) for int8 in (False, True))
    error = float(np.abs(exact - quantised).mean())
    if error > MAX_INT8_ERROR:
        log.warning("8 bits change the probabilities by %.3f on average, so this network stays in float.", error)
        (folder / INT8_FILE).unlink()
    return error


def _describe(shards: Sequence[Shard], sampler: Sampler) -> dict[str, Any]:
    splits = ("train", "validation")
    return {
        "patches_sha256": value_sha256([file_sha256(shard.folder / SHARD_FILE) for shard in shards]),
        "positive_patches": len(sampler.positives),
        "negative_patches": len(sampler.negatives),
        "subjects": {split: sorted({shard.subject for shard in shards if shard.split == split}) for split in splits},
    }
