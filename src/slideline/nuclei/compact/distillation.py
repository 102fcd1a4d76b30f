"""Targets that come from other compact networks in place of labels."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy.special import expit, softmax

from slideline.nuclei.compact import layout
from slideline.nuclei.compact.model import VIEWS, Model
from slideline.nuclei.compact.regrid import regridded
from slideline.nuclei.compact.targets import ALLOWED_CLASSES, TEACHER_WEIGHT, TEMPERATURE, with_parents_shapes


def teach(teachers: Sequence[Model], mpp: float, image: np.ndarray, packed: np.ndarray, random: Generator) -> None:
    """Overwrite a crop's `packed` targets with what one teacher sees in one view of it.

    Over many steps the student learns the mean of all teachers and views, for the price of one.
    """
    teacher = teachers[int(random.integers(len(teachers)))]
    while teacher.partner and random.random() < 0.5:
        teacher = teacher.partner
    window = teacher.resampled(image.astype(np.uint8), mpp)
    output = regridded(teacher.view(window, *VIEWS[random.integers(len(VIEWS))]), *packed.shape[:2])
    packed[:] = 0
    with_parents_shapes(packed, output)
    packed[..., TEACHER_WEIGHT] = expit(output[..., : layout.CENTRE].mean(axis=-1))
    logits = output[..., layout.CLASSES :] + np.log(teacher.class_odds)
    packed[..., ALLOWED_CLASSES:] = softmax(logits / TEMPERATURE, axis=-1)
