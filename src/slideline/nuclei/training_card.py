"""The card of a model that is about to be trained, once its parent, teachers and patients are found fit."""

from collections.abc import Sequence
from operator import gt
from typing import Any

from slideline.datasets.shards import SPLIT_FILE
from slideline.errors import SlidelineError
from slideline.files import file_sha256, read_json, value_sha256
from slideline.models.card import ModelCard
from slideline.nuclei.model import NucleusModel
from slideline.nuclei.recipe import Recipe
from slideline.nuclei.settings import NetworkSettings, NucleusTraining
from slideline.nuclei.training_batches import PatchSet


def new_card(
    name: str,
    settings: NucleusTraining,
    recipe: Recipe,
    sets: Sequence[PatchSet],
    parent: ModelCard | None,
    teachers: Sequence[NucleusModel],
) -> ModelCard:
    shape = settings.network
    if parent:
        _refuse_other_shape(shape, parent)
    for teacher_name, teacher in zip(shape.teachers, teachers, strict=True):
        _refuse_other_kind(teacher_name, teacher.card, shape, "teachers")
    data = [_describe(patch_set) for patch_set in sets] + (parent.data if parent else [])
    for teacher in teachers:
        data += [source for source in teacher.card.data if source not in data]
    _refuse_leaks(data)
    card = ModelCard(
        name=name,
        task="nuclei",
        architecture=shape.architecture,
        classes=shape.classes,
        mpp=settings.patches.mpp * recipe.shrink,
        decoding=recipe.decoding | (parent.decoding if parent else {}) | shape.decoding | recipe.geometry,
        data=data,
        settings=settings.model_dump(mode="json", exclude={"network": {"licence", "known_failures"}}),
        known_failures=shape.known_failures,
        licence=shape.licence,
    )
    if parent and recipe.joint_geometry and shape.average_with_parent:
        card.decoding |= recipe.joint_geometry(card, parent)
    return card


def shape_of(card: ModelCard) -> NetworkSettings:
    return NetworkSettings(**card.settings.get("network", {}))


def only_joins_the_mean(parent: ModelCard, shape: NetworkSettings) -> bool:
    """A fine network that is averaged with a coarse parent takes none of its weights."""
    return shape.average_with_parent and shape.fine_input and not shape_of(parent).fine_input


def _refuse_other_kind(name: str | None, card: ModelCard, shape: NetworkSettings, setting: str) -> None:
    if (card.architecture, card.classes) != (shape.architecture, shape.classes):
        raise SlidelineError(
            f"{name}: it is a {card.architecture} model of {', '.join(card.classes)}. "
            f"Give the profile the same architecture and classes, or remove `{setting}`."
        )


def _refuse_other_shape(shape: NetworkSettings, parent: ModelCard) -> None:
    _refuse_other_kind(shape.start_from, parent, shape, "start_from")
    inherited = shape_of(parent)
    if only_joins_the_mean(parent, shape):
        if shape.parent_share:
            raise SlidelineError(
                f"{shape.start_from}: a fine network takes none of its weights. Remove `parent_share`."
            )
        return
    if inherited.fine_input != shape.fine_input:
        raise SlidelineError(
            f"{shape.start_from}: its network reads {'finer' if inherited.fine_input else 'coarser'} pixels. "
            f"Set `network.fine_input: {str(inherited.fine_input).lower()}`, or remove `start_from`."
        )
    if inherited.width != shape.width or any(map(gt, inherited.blocks, shape.blocks, strict=True)):
        raise SlidelineError(
            f"{shape.start_from}: it has width {inherited.width} and blocks {list(inherited.blocks)}. "
            "Give the profile the same `network.width` and at least those `network.blocks`, or remove `start_from`."
        )


def _describe(patch_set: PatchSet) -> dict[str, Any]:
    shards = [file_sha256(path) for path in sorted(patch_set.patches.glob("*.npz"))]
    patients = read_json(patch_set.patches / SPLIT_FILE)["patients"]
    return {"dataset": patch_set.source.dataset, "patches_sha256": value_sha256(shards), "patients": patients}


def _refuse_leaks(data: Sequence[dict[str, Any]]) -> None:
    """Public sets share TCGA patients, so one set's training images can be another's test patients."""
    tested = {patient: source["dataset"] for source in data for patient in source["patients"]["test"]}
    for source in data:
        for patient in (*source["patients"]["train"], *source["patients"]["validation"]):
            if patient in tested and (patient.startswith("TCGA-") or tested[patient] == source["dataset"]):
                raise SlidelineError(
                    f"{source['dataset']}: patient {patient} is in the test split of {tested[patient]}. "
                    "List the patient under this source's `exclude_patients`."
                )
