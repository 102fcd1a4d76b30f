"""Where on a slide cells are counted for its score, and which."""

from typing import Literal

from pydantic import Field

from slideline.settings import Settings


class ScoreSettings(Settings):
    regions: Literal["border", "annotations", "tissue"] = "border"
    """Patches along the tumour border, the regions that you drew, or all tissue."""
    classes: tuple[str, ...] = Field(("inflammatory", "lymphocyte"), min_length=1)
    """The model's classes that are counted. It must have at least one of them."""
    tumour_labels: tuple[str, ...] = ("tumour", "tumor")
    """The classes or names of your outlines of the tumour. If empty, every outline that is not excluded."""
    segmenter: str | None = "tumour"
    """The model that finds the tumour on slides without an outline. With `null`, those slides have no border."""
    region_labels: tuple[str, ...] = ()
    """The classes or names of your own regions. By default, every outline that is not excluded."""
    excluded_labels: tuple[str, ...] = (
        *("ignore", "exclude", "excluded", "exclusion", "negative"),
        *("necrosis", "necrotic", "artefact", "artifact"),
    )
    """Outlines with these classes or names are cut out of the tissue."""
    patch_um: float = Field(1000, ge=50, le=10_000)
    """The side of a square patch on the border."""
    max_patches: int = Field(15, ge=1, le=1000)
    """The most patches on one slide."""
    min_patch_tissue: float = Field(0.5, gt=0, le=1)
    """The least share of a patch that must be tissue."""
    border_um: float = Field(500, ge=10, le=5000)
    """How far the border zone reaches to each side of the tumour's edge."""
    smoothing_um: float = Field(100, ge=0, le=2000)
    """The segmenter's gaps and islands up to twice this wide are smoothed away. Your outlines are kept as drawn."""
