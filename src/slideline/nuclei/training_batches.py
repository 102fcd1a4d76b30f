"""Training batches drawn from several patch sets, with each set's classes mapped onto the model's by name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from slideline.datasets.augment import STORED_PREFIX, CropSampler, read_training_patches, shrunk
from slideline.datasets.labelled import UNLABELLED, UNTYPED, merged_class
from slideline.datasets.patches import Patch
from slideline.datasets.settings import AugmentSettings, Source
from slideline.datasets.shards import read_patches
from slideline.errors import SlidelineError


@dataclass(frozen=True)
class PatchSet:
    source: Source
    patches: Path
    """The output of `extract_patches`."""
    augmented: Path | None = None
    """The output of `write_augmented`, which is read when the settings store copies."""


def allowed_classes(label: str, source: Source, classes: Sequence[str]) -> np.ndarray:
    """Mark the model classes that a label may stand for."""
    if label in source.classes:
        names = set(source.classes[label])
    elif label in (UNTYPED, UNLABELLED):
        names = set(classes)
    elif label in classes:
        names = {label}
    else:
        names = {name for name in classes if merged_class(name) == merged_class(label)}
    if not names or not names <= set(classes):
        raise SlidelineError(
            f"{source.dataset}: the label '{label}' maps to none of the model's classes ({', '.join(classes)}). "
            "Map it under this source's `classes` in the profile."
        )
    return np.array([name in names for name in classes], np.float32)


def _label_weights(labels: Sequence[str], source: Source) -> np.ndarray:
    if unknown := source.label_weights.keys() - labels:
        raise SlidelineError(
            f"{source.dataset}: it has no label '{min(unknown)}'. "
            f"Correct this source's `label_weights` in the profile; the labels are {', '.join(labels)}."
        )
    return np.array([source.label_weights.get(label, 1) for label in labels], np.float32)


class Batches:
    """Calling it with a step gives that step's images and targets, always the same ones."""

    def __init__(
        self,
        sets: Sequence[PatchSet],
        classes: Sequence[str],
        augment: AugmentSettings,
        shrink: int,
        targets: Callable[[Patch, np.ndarray], np.ndarray],
        batch_size: int,
        seed: int,
    ) -> None:
        self._draws = [_crop_drawer(patch_set, classes, augment, shrink) for patch_set in sets]
        weights = np.cumsum([patch_set.source.weight for patch_set in sets])
        self._shares = weights / weights[-1]
        self._targets, self._batch_size, self._seed = targets, batch_size, seed

    def __call__(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        crops = self._crops(step)
        images = np.stack([crop.image for crop, _ in crops]).astype(np.float32)
        return images, np.stack([self._targets(crop, allowed) for crop, allowed in crops])

    def images(self, step: int) -> list[np.ndarray]:
        return [crop.image for crop, _ in self._crops(step)]

    def _crops(self, step: int) -> list[tuple[Patch, np.ndarray]]:
        random = np.random.default_rng([self._seed, step])
        # Evenly spaced draws give each source its share of every batch.
        sources = np.searchsorted(self._shares, (np.arange(self._batch_size) + random.random()) / self._batch_size)
        return [self._draws[source](random) for source in sources]


def _crop_drawer(
    patch_set: PatchSet, classes: Sequence[str], augment: AugmentSettings, shrink: int
) -> Callable[[Generator], tuple[Patch, np.ndarray]]:
    stored = read_patches(patch_set.augmented, STORED_PREFIX) if patch_set.augmented and augment.copies else []
    patches = stored or read_training_patches(patch_set.patches)
    labels = np.unique(np.concatenate([np.unique(patch.classes) for patch in patches]))
    allowed = np.stack([allowed_classes(str(label), patch_set.source, classes) for label in labels])
    allowed *= _label_weights(labels.tolist(), patch_set.source)[:, None]
    sampler = None if stored else CropSampler(patches, augment, shrink)

    def draw(random: Generator) -> tuple[Patch, np.ndarray]:
        if sampler:
            crop = sampler.draw(random)
        else:
            crop = stored[random.integers(len(stored))]
            crop = replace(crop, image=shrunk(crop.image, shrink))
        return crop, allowed[np.searchsorted(labels, crop.classes)]

    return draw
