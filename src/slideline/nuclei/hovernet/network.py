"""A pre-activation ResNet-50 at stride 8, and three densely connected decoders."""

from collections.abc import Callable
from typing import Any

import keras
from keras import layers, ops

from slideline.models.resnet import Doubled
from slideline.nuclei.hovernet.layout import NUCLEUS, OFFSETS, TYPES
from slideline.nuclei.hovernet.settings import STEM_KERNEL, HoverNetSettings

ENCODER_PREFIX = "encoder."
GROUPS = 4

type Apply = Callable[[keras.Layer, Any], Any]


def build(shape: HoverNetSettings, classes: int, input_px: int, width: int) -> keras.Model:
    """At a `width` of 64, this is the published network. The softmaxes are left to the loss and the decoder."""
    image = keras.Input((input_px, input_px, 3), name="image")
    *skips, deepest = encode(image, shape, width, lambda layer, x: layer(x))
    raised = Doubled()(_convolution(16 * width, 1, "bridge")(deepest))
    branches = {"np": OFFSETS - NUCLEUS, "hv": TYPES - OFFSETS, "tp": classes + 1}
    outputs = [_decode(raised, skips, shape, width, channels, name) for name, channels in branches.items()]
    return keras.Model(image, layers.Concatenate()(outputs), name="hovernet")


def freeze_encoder(network: keras.Model) -> None:
    """This also fixes its batch-norm statistics."""
    for layer in network.layers:
        if layer.name.startswith(ENCODER_PREFIX):
            layer.trainable = False


def encode(image: Any, shape: HoverNetSettings, width: int, apply: Apply) -> list[Any]:
    """Each stage's features. Layers that have a counterpart in timm's ResNet carry its name after the prefix."""

    def convolve(x: Any, name: str, channels: int, kernel: int = 1, stride: int = 1, padding: str = "same") -> Any:
        return apply(_convolution(channels, kernel, ENCODER_PREFIX + name, stride, padding), x)

    def activate(x: Any, name: str) -> Any:
        return ops.relu(apply(_norm(ENCODER_PREFIX + name), x))

    x = apply(layers.Rescaling(1 / 255, name=f"{ENCODER_PREFIX}scale"), image)
    x = activate(convolve(x, "conv1", width, STEM_KERNEL, padding="valid" if shape.stem_loss_px else "same"), "bn1")
    features = []
    for stage, units in enumerate(shape.residual_units):
        inner, stride = width << stage, 2 if stage else 1
        total = convolve(x, f"layer{stage + 1}.0.downsample.0", 4 * inner, stride=stride)
        for unit in range(units):
            name = f"layer{stage + 1}.{unit}"
            x = activate(convolve(x, f"{name}.conv1", inner), f"{name}.bn1")
            x = activate(convolve(x, f"{name}.conv2", inner, 3, 1 if unit else stride), f"{name}.bn2")
            total = total + convolve(x, f"{name}.conv3", 4 * inner)
            # It leads the next unit, or ends the stage. The shortcut passes it by.
            x = activate(total, f"{name}.sum")
        features.append(x)
    return features


def _decode(x: Any, skips: list[Any], shape: HoverNetSettings, width: int, channels: int, name: str) -> Any:
    fine, middle, coarse = skips
    stages = (("d3", coarse, 4 * width, shape.dense_units[0]), ("d2", middle, 2 * width, shape.dense_units[1]))
    for stage, skip, inner, units in stages:
        x = _convolution(inner, shape.kernel, f"{name}.{stage}.enter", padding="valid")(x + _centre(skip, x))
        for unit in range(units):
            x = _dense_unit(x, shape.kernel, width, f"{name}.{stage}.{unit}")
        x = ops.relu(_norm(f"{name}.{stage}.bn")(x))
        x = Doubled()(_convolution(2 * inner, 1, f"{name}.{stage}.leave")(x))
    x = _convolution(width, shape.kernel, f"{name}.d1")(x + _centre(fine, x))
    head = layers.Conv2D(channels, 1, kernel_initializer=_he_fan_out(), name=f"{name}.head")
    return head(ops.relu(_norm(f"{name}.bn")(x)))


def _dense_unit(x: Any, kernel: int, width: int, name: str) -> Any:
    new = _convolution(2 * width, 1, f"{name}.conv1")(ops.relu(_norm(f"{name}.bn1")(x)))
    grouped = GroupedConv2D(
        width // 2, kernel, groups=GROUPS, use_bias=False, kernel_initializer=_he_fan_out(), name=f"{name}.conv2"
    )
    new = grouped(ops.relu(_norm(f"{name}.bn2")(new)))
    return layers.Concatenate()([_centre(x, new), new])


class GroupedConv2D(layers.Conv2D):
    """One convolution per group. TensorFlow compiles its own form with XLA, which cannot be exported."""

    def convolution_op(self, inputs: Any, kernel: Any) -> Any:
        groups = zip(ops.split(inputs, self.groups, -1), ops.split(kernel, self.groups, -1), strict=True)
        return ops.concatenate([ops.conv(part, weights, self.strides, self.padding) for part, weights in groups], -1)


def _centre(x: Any, like: Any) -> Any:
    excess = (x.shape[1] - like.shape[1]) // 2
    return layers.Cropping2D(excess)(x) if excess else x


def _convolution(channels: int, kernel: int, name: str, stride: int = 1, padding: str = "same") -> keras.Layer:
    """At stride 2, "same" pads only the bottom and right, as the method asks."""
    return layers.Conv2D(channels, kernel, stride, padding, use_bias=False, kernel_initializer=_he_fan_out(), name=name)


def _norm(name: str) -> keras.Layer:
    return layers.BatchNormalization(momentum=0.9, epsilon=1e-5, name=name)


def _he_fan_out() -> keras.initializers.Initializer:
    return keras.initializers.VarianceScaling(2, "fan_out", "untruncated_normal")
