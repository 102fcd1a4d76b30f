"""What a profile says about labelled data."""

from typing import Literal

from pydantic import Field, PositiveFloat

from slideline.settings import Settings


class DatasetSettings(Settings):
    """Which labelled set to read, and how to split it."""

    dataset: str
    """The name of the data set's folder."""
    mpp: float | None = Field(None, gt=0)
    """µm per pixel, for a layout that does not record it."""
    class_names: tuple[str, ...] = ()
    """The names of class ids 1, 2, ..., for dots and class masks."""
    validation_patients: tuple[str, ...] = ()
    """Patients (or images, where patients are unknown) to hold out, besides the set's own validation split."""
    validation_fraction: float = Field(0.15, ge=0, lt=1)
    """The share of training patients to hold out when no validation patient is named."""
    exclude_patients: tuple[str, ...] = ()
    """Patients to leave out, such as those in another set's test split."""


class Source(DatasetSettings):
    """A labelled set's part in training."""

    weight: float = Field(1, gt=0)
    """Its share of the training crops, relative to the other sources."""
    classes: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """The model classes that a label may stand for, where its name is not enough. `unlabelled` names the rest."""
    label_weights: dict[str, PositiveFloat] = Field(default_factory=dict)
    """How much a wrong class costs on nuclei with each label, where that is not 1. For the compact network."""

    def for_patches(self) -> DatasetSettings:
        """The part that extraction reads, so that a new weight extracts nothing again."""
        return DatasetSettings(**self.model_dump(include=set(DatasetSettings.model_fields)))


class PatchSettings(Settings):
    mpp: float = Field(0.25, gt=0)
    """µm per pixel of the stored patches and their labels."""
    max_side_px: int = Field(1280, ge=64)
    """Larger images are cut into equal patches of at most this side."""


class AugmentSettings(Settings):
    policy: Literal["none", "standard", "hed-linear", "strong-stain"] = "strong-stain"
    """`standard` and `hed-linear` are the two policies of Shvetsov et al. (2022)."""
    crop_px: int = Field(256, ge=32)
    """The side of a training crop, in patch pixels."""
    class_balance: float = Field(0.5, ge=0, le=1)
    """The share of crops placed on a nucleus, with rare classes favoured. The rest fall anywhere."""
    edge_margin: float = Field(0.4, ge=0, le=0.5)
    """How near a crop's centre may come to the edge of its image, as a share of `crop_px`."""
    coarse_share: float = Field(0, ge=0, le=1)
    """The share of crops that are halved and enlarged again, as if scanned at half the magnification."""
    rough_share: float = Field(0, ge=0, le=1)
    """Of the crops without outlines, the share that is shrunk further, and the share that is blurred further."""
    exposure_share: float = Field(0, ge=0, le=1)
    """The share of crops whose brightness, contrast and gamma change further, as with a dim lamp or a faded slide."""
    copies: int = Field(0, ge=0)
    """How many augmented copies of the set to store and train on. With 0, training draws fresh ones."""
