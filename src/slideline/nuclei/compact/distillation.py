"""Targets that come from other compact networks in place of labels."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy.special import expit, softmax

from slideline.nuclei.compact import layout
from slideline.nuclei.compact.model import Model
from slideline.nuclei.compact.regrid import regridded
from slideline.nuclei.compact.targets import ALLOWED_CLASSES, TEACHER_WEIGHT, TEMPERATURE, with_parents_shapes
from slideline.nuclei.compact.views import VIEWS, turned, turned_back


def teach(
    teachers: Sequence[Model],
    mpp: float,
    images: Sequence[np.ndarray],
    targets: Sequence[np.ndarray],
    random: Generator,
) -> None:
    """Overwrite crops' packed `targets` with what one teacher sees in one view of each.

    Over many steps the student learns the mean of all teachers and views, for the price of one.
    """
    teacher = teachers[int(random.integers(len(teachers)))]
    while teacher.partner and random.random() < 0.5:
        teacher = teacher.partner
    views = [VIEWS[index] for index in random.integers(len(VIEWS), size=len(images))]
    windows = [teacher.resampled(image, mpp) for image in images]
    outputs = teacher.predict(np.stack([turned(window, *view) for window, view in zip(windows, views, strict=True)]))
    for seen, view, packed in zip(outputs, views, targets, strict=True):
        output = regridded(turned_back(seen, *view), *packed.shape[:2])
        packed[:] = 0
        with_parents_shapes(packed, output)
        packed[..., TEACHER_WEIGHT] = expit(output[..., : layout.CENTRE].mean(axis=-1))
        logits = output[..., layout.CLASSES :] + np.log(teacher.class_odds)
        packed[..., ALLOWED_CLASSES:] = softmax(logits / TEMPERATURE, axis=-1)
