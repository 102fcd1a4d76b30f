"""Targets that come from other compact networks in place of labels."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator
from scipy.special import expit, softmax

from slideline.nuclei.compact import layout
from slideline.nuclei.compact.model import VIEWS, Model
from slideline.nuclei.compact.targets import ALLOWED_CLASSES, TEACHER_WEIGHT, TEMPERATURE, with_parents_shapes


def teach(teachers: Sequence[Model], mpp: float, image: np.ndarray, packed: np.ndarray, random: Generator) -> None:
    """Overwrite a crop's `packed` targets with what one teacher sees in one view of it.

    Over many steps the student learns the mean of all teachers and views, for the price of one.
    """
    teacher = teachers[random.integers(len(teachers))]
    side = layout.STRIDE_PX * max(1, round(len(image) * mpp / teacher.card.mpp / layout.STRIDE_PX))
    window = cv2.resize(image.astype(np.uint8), (side, side), interpolation=cv2.INTER_CUBIC)
    output = regridded(teacher.view(window, *VIEWS[random.integers(len(VIEWS))]), len(packed))
    packed[:] = 0
    with_parents_shapes(packed, output)
    packed[..., TEACHER_WEIGHT] = expit(output[..., : layout.CENTRE].mean(axis=-1))
    logits = output[..., layout.CLASSES :] + np.log(teacher.class_odds)
    packed[..., ALLOWED_CLASSES:] = softmax(logits / TEMPERATURE, axis=-1)


def regridded(output: np.ndarray, cells: int) -> np.ndarray:
    """A square output as it would be at the pixel size that gives it `cells` a side."""
    if cells == len(output):
        return output
    shapes = np.split(output[..., : layout.CLASSES], [layout.CENTRE, layout.OFFSET_X, layout.OFFSET_Y], axis=-1)
    maps = [*shapes, *np.split(output[..., layout.CLASSES :], output.shape[2] - layout.CLASSES, axis=-1)]
    resized = np.dstack([_resized(packed, cells) for packed in maps])
    resized[..., layout.OFFSET_X : layout.CLASSES] *= cells / len(output)
    return resized


def _resized(packed: np.ndarray, cells: int) -> np.ndarray:
    per_cell = round(packed.shape[2] ** 0.5)
    flat = packed.reshape(*packed.shape[:2], per_cell, per_cell).swapaxes(1, 2).reshape(len(packed) * per_cell, -1)
    flat = cv2.resize(flat, (cells * per_cell, cells * per_cell))
    return flat.reshape(cells, per_cell, cells, per_cell).swapaxes(1, 2).reshape(cells, cells, -1)
