"""What a profile says about a nucleus model."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from slideline.datasets.settings import AugmentSettings, PatchSettings, Source
from slideline.models.settings import TrainSettings
from slideline.nuclei.hovernet.settings import RESNET50_UNITS, HoverNetSettings
from slideline.settings import Settings

DEFAULT_CLASSES = ("inflammatory", "epithelial", "spindle", "other")
IMAGENET_WIDTH = 64


class NetworkSettings(Settings):
    architecture: Literal["compact", "hovernet"] = "compact"
    classes: tuple[str, ...] = Field(DEFAULT_CLASSES, min_length=1)
    imagenet: bool = True
    """Start the encoder from ImageNet weights, which are downloaded once."""
    start_from: str | None = None
    """A model to fine-tune, by name. It must have this architecture, width and classes, and may have fewer blocks."""
    keep_shapes: bool = True
    """Where the labels say nothing of shape, as around dots, learn the outlines that `start_from` draws."""
    parent_share: float = Field(0, ge=0, lt=1)
    """After training, the weights move back towards `start_from`'s by this share of the way, and so forget less."""
    average_with_parent: bool = False
    """Keep `start_from` in the new model, which then gives the mean of both networks."""
    teachers: tuple[str, ...] = ()
    """Compact models to distil, by name. They must have these classes, and may have any size and µm per pixel."""
    taught_share: float = Field(0.5, gt=0, le=1)
    """The share of crops on which the `teachers` take the place of the labels."""
    width: int = Field(64, ge=8, multiple_of=8)
    """Channels of the network's first stage. ImageNet weights need 64."""
    blocks: tuple[Literal[1, 2], Literal[1, 2], Literal[1, 2]] = (1, 1, 1)
    """Residual blocks in each of the compact network's stages."""
    fine_input: bool = False
    """The compact network reads pixels of `patches.mpp`, not of twice that size. No coarse parent's weights fit it."""
    hovernet: HoverNetSettings = HoverNetSettings()
    calibrate: bool | Literal["classes"] = True
    """Choose the decoding thresholds and the inflammatory class's odds on validation data, or only those odds."""
    decoding: dict[str, Any] = Field(default_factory=dict)
    """Fixed settings of the architecture's decoder, which go into the model card."""
    licence: str = "Set by the licences of its training data."
    known_failures: tuple[str, ...] = ()


class Phase(TrainSettings):
    epochs: int | None = Field(None, ge=1)
    """In place of `steps` and `checkpoint_steps`. An epoch has as many crops as it takes outputs to tile the data."""

    @model_validator(mode="after")
    def _has_one_length(self) -> Self:
        if self.epochs and self.model_dump(include={"steps", "checkpoint_steps"}, exclude_defaults=True):
            raise ValueError("it counts both `epochs` and steps. To count steps, write `epochs:` with no value.")
        return self

    def in_steps(self, epoch_crops: int) -> TrainSettings:
        if not self.epochs:
            return self
        epoch_steps = -(-epoch_crops // self.batch_size)
        return self.model_copy(update={"steps": self.epochs * epoch_steps, "checkpoint_steps": epoch_steps})


class NucleusTraining(Settings):
    """Everything that decides a nucleus model's weights."""

    seed: int = Field(0, ge=0)
    sources: tuple[Source, ...] = Field(min_length=1)
    patches: PatchSettings = PatchSettings()
    augment: AugmentSettings = AugmentSettings()
    network: NetworkSettings = NetworkSettings()
    decoder_training: Phase | None = None
    """A phase before `training`, with HoVer-Net's encoder frozen."""
    training: Phase = Phase()

    @model_validator(mode="after")
    def _suits_the_architecture(self) -> Self:
        shape, crop_px = self.network, self.augment.crop_px
        if shape.architecture != "hovernet":
            if self.decoder_training or shape.hovernet != HoverNetSettings():
                raise ValueError("`decoder_training` and `network.hovernet` need `network.architecture: hovernet`.")
        elif any(source.label_weights for source in self.sources):
            raise ValueError("`label_weights` needs `network.architecture: compact`.")
        elif shape.teachers or shape.average_with_parent or shape.fine_input:
            raise ValueError("`teachers`, `average_with_parent` and `fine_input` need `network.architecture: compact`.")
        elif crop_px != (nearest := shape.hovernet.nearest_input_px(crop_px)):
            raise ValueError(
                f"HoVer-Net's {shape.hovernet.mode} mode cannot take `augment.crop_px` {crop_px}. Use {nearest}."
            )
        if (shape.average_with_parent or shape.parent_share) and not shape.start_from:
            raise ValueError("`network.average_with_parent` and `parent_share` need a model in `network.start_from`.")
        may_start_afresh = not shape.start_from or (shape.fine_input and shape.average_with_parent)
        if shape.imagenet and may_start_afresh:
            if shape.width != IMAGENET_WIDTH:
                raise ValueError(
                    f"ImageNet weights need network.width {IMAGENET_WIDTH}. Set that, or `imagenet: false`."
                )
            if shape.hovernet.residual_units != RESNET50_UNITS:
                raise ValueError(
                    "ImageNet weights need the default `residual_units`. Remove them, or set `imagenet: false`."
                )
        return self
