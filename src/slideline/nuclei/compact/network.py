"""The compact network and its loss."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import layers, ops

from slideline.models.resnet import convolve, merge, trunk
from slideline.nuclei.compact import targets as target
from slideline.nuclei.compact.layout import CENTRE, CLASSES, OFFSET_X, OFFSET_Y

CENTRE_LOSS = 2.0
OFFSET_LOSS = 1.5
CLASS_LOSS = 1.0
TAUGHT_CLASS_LOSS = 1.5 * target.TEMPERATURE**2


def build(classes: int, blocks: Sequence[int], width: int, fine_input: bool = False) -> keras.Model:
    image = keras.Input((None, None, 3), name="image")
    stem, fine, middle, coarse = trunk(image, blocks, width, pool=fine_input)
    if fine_input:
        # Pooling forgets where in a cell an edge lies.
        fine = layers.Concatenate()([fine, layers.Conv2D(width // 2, 2, 2, activation="relu6", name="edges")(stem)])
    context = merge(coarse, middle, width * 3 // 2, "middle")
    detail = convolve(merge(context, fine, width, "fine"), width, 3, "refine")
    small = keras.initializers.RandomNormal(stddev=0.01)
    output = layers.Conv2D(CLASSES + classes, 1, kernel_initializer=small, name="head")(detail)
    return keras.Model(image, output, name="compact")


def loss(true: Any, output: Any) -> Any:
    """Each term counts only where the labels know the answer."""
    foreground, centre, offset_x, offset_y, classes = ops.split(output, [CENTRE, OFFSET_X, OFFSET_Y, CLASSES], -1)
    edges = [CENTRE, OFFSET_X, OFFSET_Y, CLASSES, target.CENTRE_WEIGHT, target.OFFSET_WEIGHT, target.CLASS_WEIGHT]
    edges += [target.CLASS_WEIGHT_IF_NUCLEUS, target.TEACHER_WEIGHT, target.ALLOWED_CLASSES]
    is_foreground, is_centre, true_x, true_y, *weights, allowed = ops.split(true, edges, -1)
    foreground_weight, centre_weight, offset_weight, class_weight, class_weight_if_nucleus, teacher_weight = weights

    foreground_loss = foreground_weight * (ops.softplus(foreground) - is_foreground * foreground)
    centre_loss = centre_weight * (ops.softplus(centre) - is_centre * centre)
    offset_loss = offset_weight * ops.sqrt(ops.square(offset_x - true_x) + ops.square(offset_y - true_y) + 0.01)

    # Where the labels are silent, the network's own opinion says whether there is a nucleus to classify.
    believed = ops.stop_gradient(ops.relu(2 * ops.sigmoid(ops.mean(foreground, -1, keepdims=True)) - 1))
    allowed_share = ops.sum(ops.softmax(classes) * ops.sign(allowed), -1, keepdims=True)
    cost = ops.max(allowed, -1, keepdims=True) * (class_weight + 0.5 * class_weight_if_nucleus * believed)
    class_loss = -cost * ops.log(allowed_share + 1e-4)
    taught_loss = -teacher_weight * ops.sum(allowed * ops.log_softmax(classes / target.TEMPERATURE), -1, keepdims=True)
    return (
        ops.mean(foreground_loss)
        + CENTRE_LOSS * ops.mean(centre_loss)
        + OFFSET_LOSS * ops.mean(offset_loss)
        + CLASS_LOSS * ops.mean(class_loss)
        + TAUGHT_CLASS_LOSS * ops.mean(taught_loss)
    )
