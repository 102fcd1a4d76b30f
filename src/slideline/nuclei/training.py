"""From patch sets to a model folder."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from itertools import chain
from math import ceil, prod
from pathlib import Path
from typing import Any

import keras
import numpy as np
from numpy.random import Generator

from slideline.cores import available_cores
from slideline.datasets.augment import exposed
from slideline.datasets.shards import read_patches
from slideline.models.card import ModelCard, find_model
from slideline.models.export import export
from slideline.models.runtime import Network
from slideline.models.settings import TrainSettings
from slideline.models.trainer import Batch, Scores, Task, Trained, fit
from slideline.nuclei.model import Predict, load_model, model_class
from slideline.nuclei.recipe import Recipe
from slideline.nuclei.settings import NucleusTraining
from slideline.nuclei.training_batches import Batches, PatchSet
from slideline.nuclei.training_card import new_card, only_joins_the_mean, shape_of
from slideline.nuclei.validation import Validation
from slideline.slides.quality import SAMPLE_MPP, stain_range

INITIALISING_CROPS = 16
QUANTISING_CROPS = 128
STAIN_CROPS = 600
PARENT_FOLDER = "parent"
# Keeps the teachers' random draws apart from those that place a step's crops.
TEACHING_STREAM = 1


def train_nucleus_model(
    name: str,
    settings: NucleusTraining,
    sets: Sequence[PatchSet],
    out: Path,
    checkpoints: Path,
    start_from: Path | None = None,
    teachers: Sequence[Path] = (),
) -> ModelCard:
    """Train, or resume from `checkpoints`, and write a model folder.

    `start_from` and `teachers` are the folders of the models that `network` names, where those are not shipped.
    """
    shape = settings.network
    recipe: Recipe = import_module(f"slideline.nuclei.{shape.architecture}.recipe").recipe(settings)
    parent_folder = start_from or (find_model(shape.start_from, "nuclei") if shape.start_from else None)
    parent = load_model(parent_folder) if parent_folder else None
    teacher_models = [load_model(teacher, available_cores()) for teacher in teachers or shape.teachers]
    card = new_card(name, settings, recipe, sets, parent.card if parent else None, teacher_models)
    donor = parent if parent and not only_joins_the_mean(parent.card, shape) else None
    first = settings.decoder_training
    counts_epochs = settings.training.epochs or (first and first.epochs)
    epoch_crops = _epoch_crops(sets, recipe.geometry.get("output_px", settings.augment.crop_px)) if counts_epochs else 0
    schedule = settings.training.in_steps(epoch_crops)

    def batches_of(size: int, seed: int = settings.seed, shrink: int = recipe.shrink, **changes: Any) -> Batches:
        augment = settings.augment.model_copy(update=changes)
        return Batches(sets, shape.classes, augment, shrink, recipe.targets, size, seed)

    batches = batches_of(schedule.batch_size)
    validation = Validation(
        {patch_set.source.dataset: patch_set.patches for patch_set in sets}, parent.card if parent else None
    )

    def images(crops: int) -> list[np.ndarray]:
        return [batches(step)[0] for step in range(max(1, min(schedule.steps, crops // schedule.batch_size)))]

    def initialise(network: keras.Model) -> None:
        sample = np.concatenate(images(INITIALISING_CROPS))  # which also refuses unusable labels early
        if donor and parent_folder:
            recipe.inherit(network, parent_folder / donor.card.network_folder, shape_of(donor.card))
        else:
            recipe.initialise(network, sample)

    task = Task(recipe.build, recipe.loss, batches, initialise, partial(_checkpoint_scores, recipe, card, validation))
    if donor and recipe.with_parents_shapes and shape.keep_shapes:
        task = _held_to_parent(task, donor.predict, recipe.with_parents_shapes)
    if teacher_models and recipe.teach:
        # On these crops, teachers would pass on the very errors that the crops are there to unlearn.
        spared = {share: 0 for share in ("rough_share", "exposure_share") if getattr(settings.augment, share)}
        lessons = batches_of(schedule.batch_size, **spared).images if spared else None
        task = _taught(task, partial(recipe.teach, teacher_models, card.mpp), lessons, settings)
        card.settings["taught_by"] = [teacher.facts for teacher in teacher_models]
    if first and recipe.freeze_encoder:
        # Another seed, or both phases would see the same crops.
        frozen = replace(_frozen(task, recipe.freeze_encoder), batch=batches_of(first.batch_size, settings.seed + 1))
        begun = fit(frozen, first.in_steps(epoch_crops), settings.seed, checkpoints / "decoders")
        trained = _continued(begun, task, schedule, settings.seed, checkpoints)
    else:
        trained = fit(task, schedule, settings.seed, checkpoints)
    if shape.parent_share:
        _move_back(trained.network, task, shape.parent_share)
    export(trained, out, images(QUANTISING_CROPS) if model_class(shape.architecture).int8 else ())

    network = Network(out, int8=model_class(card.architecture).int8)
    if shape.calibrate:
        free = {"class_odds"} if shape.calibrate == "classes" else recipe.calibration_grid.keys() - shape.decoding
        grid = {setting: values for setting, values in recipe.calibration_grid.items() if setting in free}
        card = validation.calibrated(card, network, grid)
    unaugmented = batches_of(STAIN_CROPS, 0, round(SAMPLE_MPP / settings.patches.mpp) or 1, policy="none", copies=0)
    card.stain_range = _widest(stain_range(unaugmented.images(0)), parent.card.stain_range if parent else {})
    card.hardware = trained.hardware
    model = model_class(card.architecture)(card, network)
    if parent_folder and shape.average_with_parent:
        shutil.copytree(parent_folder, out / PARENT_FOLDER, dirs_exist_ok=True, copy_function=shutil.copyfile)
        card.partner_folder, model.partner = PARENT_FOLDER, parent
    card.scores = {"validation": validation.scores(model)}
    if parent:
        card.settings["started_from"] = parent.facts
        card.settings["validation_seen_by_parent"] = validation.seen_by_parent
        card.scores["validation_before"] = validation.scores(parent)
    card.save(out)
    return card


def _epoch_crops(sets: Sequence[PatchSet], output_px: int) -> int:
    patches = (patch for patch_set in sets for patch in read_patches(patch_set.patches))
    return sum(prod(ceil(side / output_px) for side in patch.ids.shape) for patch in patches)


def _checkpoint_scores(recipe: Recipe, card: ModelCard, validation: Validation, network: keras.Model) -> Scores:
    if recipe.checkpoint_score is None:
        return validation.scores(model_class(card.architecture)(card, _eager(network)))
    model = model_class(card.architecture)(
        card, lambda images: np.asarray(network.predict_on_batch(images), np.float32)
    )
    return {"score": recipe.checkpoint_score(model, chain.from_iterable(validation.images.values()))}


def _held_to_parent(task: Task, parent: Predict, complete: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Task:
    def batch(step: int) -> Batch:
        images, targets = task.batch(step)
        return images, complete(targets, parent(images.astype(np.uint8)))

    return replace(task, batch=batch)


def _taught(
    task: Task,
    teach: Callable[[list[np.ndarray], list[np.ndarray], Generator], None],
    lessons: Callable[[int], list[np.ndarray]] | None,
    settings: NucleusTraining,
) -> Task:
    """`lessons` gives a step's images for the teachers, where those are not the batch's own.

    The student sees them in another exposure, and so learns that it changes nothing.
    """

    def batch(step: int) -> Batch:
        images, targets = task.batch(step)
        shown = lessons(step) if lessons else list(images.astype(np.uint8))
        random = np.random.default_rng([settings.seed, step, TEACHING_STREAM])
        # Each batch has its share, to the nearest crop.
        crops = random.permutation(len(images))[: int(settings.network.taught_share * len(images) + random.random())]
        if len(crops):
            teach([shown[crop] for crop in crops], [targets[crop] for crop in crops], random)
        for crop in crops:
            images[crop] = exposed(settings.augment, shown[crop], random)
        return images, targets

    return replace(task, batch=batch)


def _move_back(network: keras.Model, task: Task, share: float) -> None:
    task.initialise(start := task.build())
    pairs = zip(start.get_weights(), network.get_weights(), strict=True)
    network.set_weights([share * first + (1 - share) * last for first, last in pairs])


def _frozen(task: Task, freeze: Callable[[keras.Model], None]) -> Task:
    def build() -> keras.Model:
        network = task.build()
        freeze(network)
        return network

    return replace(task, build=build)


def _continued(begun: Trained, task: Task, schedule: TrainSettings, seed: int, checkpoints: Path) -> Trained:
    """A second phase, with a new optimiser. Only its checkpoints can be kept."""
    task = replace(task, initialise=lambda network: network.set_weights(begun.network.get_weights()))
    trained = fit(task, schedule, seed, checkpoints)
    curves = [{"phase": phase, **row} for phase, run in enumerate((begun, trained), 1) for row in run.curves]
    return replace(trained, curves=curves)


def _widest(
    own: dict[str, tuple[float, float]], inherited: dict[str, tuple[float, float]]
) -> dict[str, tuple[float, float]]:
    both = {stain: own.get(stain, ()) + inherited.get(stain, ()) for stain in own | inherited}
    return {stain: (min(limits), max(limits)) for stain, limits in both.items()}


def _eager(network: keras.Model) -> Predict:
    return lambda images: np.asarray(keras.ops.convert_to_numpy(network(images.astype(np.float32))), np.float32)
