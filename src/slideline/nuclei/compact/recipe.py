"""Training the compact network."""

from functools import partial
from pathlib import Path

import keras
import numpy as np

from slideline.datasets.labelled import merged_class
from slideline.errors import SlidelineError
from slideline.models.export import load_weights
from slideline.models.resnet import calibrate
from slideline.nuclei.compact import layout, network
from slideline.nuclei.compact.distillation import teach
from slideline.nuclei.compact.model import Decoding, halo_px, joint_geometry
from slideline.nuclei.compact.targets import targets, with_parents_shapes
from slideline.nuclei.recipe import Recipe
from slideline.nuclei.settings import NetworkSettings, NucleusTraining


def recipe(settings: NucleusTraining) -> Recipe:
    shape = settings.network
    if settings.augment.crop_px % (multiple := layout.STRIDE_PX * layout.LABEL_SCALE):
        raise SlidelineError(
            f"The profile's augment.crop_px does not suit the compact network. Use a multiple of {multiple}."
        )
    inflammatory = [name for name in shape.classes if merged_class(name) == "inflammatory"]
    zoom = layout.LABEL_SCALE if shape.fine_input else 1
    return Recipe(
        build=partial(network.build, len(shape.classes), shape.blocks, shape.width, shape.fine_input),
        loss=network.loss,
        targets=targets,
        with_parents_shapes=with_parents_shapes,
        teach=teach,
        initialise=partial(calibrate, imagenet=shape.imagenet),
        inherit=_deepened,
        shrink=layout.LABEL_SCALE // zoom,
        decoding=Decoding().model_dump(),
        geometry={"halo_px": halo_px(shape.blocks) * zoom, "stride_px": layout.STRIDE_PX * zoom, "zoom": zoom},
        joint_geometry=joint_geometry,
        calibration_grid={
            "ridge_share": [0.15, 0.25, 0.4, 1],
            "peak_radius_px": [3, 4, 5],
            "min_confidence": [0, 0.55, 0.6, 0.65],
            "foreground_logit": [-0.4, -0.2, 0, 0.2],
            "class_odds": [dict.fromkeys(inflammatory, odds) for odds in (0.35, 0.5, 0.7, 1, 1.4, 2)],
        },
    )


def _deepened(child: keras.Model, folder: Path, shape: NetworkSettings) -> None:
    """Blocks that the parent lacks add nothing at first, so the child starts with its parent's output."""
    parent = network.build(len(shape.classes), shape.blocks, shape.width, shape.fine_input)
    load_weights(parent, folder)
    inherited = {layer.name: layer.get_weights() for layer in parent.layers if layer.weights}
    for layer in child.layers:
        if layer.name in inherited:
            layer.set_weights(inherited[layer.name])
        elif layer.name.endswith("conv2"):
            layer.set_weights([np.zeros_like(weight) for weight in layer.get_weights()])
