"""What an architecture tells the trainer."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import keras
import numpy as np
from numpy.random import Generator

from slideline.datasets.labelled import LabelledImage
from slideline.datasets.patches import Patch
from slideline.models.card import ModelCard
from slideline.models.export import load_weights
from slideline.nuclei.model import NucleusModel
from slideline.nuclei.settings import NetworkSettings


@dataclass(frozen=True)
class Recipe:
    build: Callable[[], keras.Model]
    loss: Callable[[Any, Any], Any]
    targets: Callable[[Patch, np.ndarray], np.ndarray]
    """Of a crop, and the model classes that each of its ids may stand for."""
    initialise: Callable[[keras.Model, np.ndarray], None]
    """Sets starting weights, given a batch of images."""
    shrink: int = 1
    """Label pixels per input pixel."""
    decoding: dict[str, Any] = field(default_factory=dict)
    """What the card must hold for the model to run."""
    calibration_grid: dict[str, list[Any]] = field(default_factory=dict)
    """Decoder settings to choose on validation data, in this order."""
    geometry: dict[str, int] = field(default_factory=dict)
    """Decoder settings that follow from the network, which no profile or parent may change. `output_px` is the side
    of a crop's output, where that is not the crop's own."""
    joint_geometry: Callable[[ModelCard, ModelCard], dict[str, int]] | None = None
    """What takes the place of `geometry` when the first card's model is averaged with the second's."""
    inherit: Callable[[keras.Model, Path, NetworkSettings], None] = lambda network, folder, _: load_weights(
        network, folder
    )
    """Sets starting weights from a parent's folder, given the parent's shape."""
    freeze_encoder: Callable[[keras.Model], None] | None = None
    checkpoint_score: Callable[[NucleusModel, Iterable[LabelledImage]], float | None] | None = None
    """Ranks checkpoints on validation images, in place of the headline scores."""
    with_parents_shapes: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
    """For fine-tuning: completes a batch's targets from the parent's output, where the labels are silent."""
    teach: Callable[[Sequence[Any], float, list[np.ndarray], list[np.ndarray], Generator], None] | None = None
    """For distillation: given teachers, and some crops' µm per pixel and images, overwrites their targets."""
