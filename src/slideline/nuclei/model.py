"""What every nucleus model offers, and loading one by name or folder."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from importlib import import_module
from math import ceil
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from slideline.cores import available_cores
from slideline.errors import SlidelineError
from slideline.files import file_sha256
from slideline.models.card import CARD_FILE, ModelCard, find_model
from slideline.models.runtime import FLOAT_FILE, INT8_FILE, Network
from slideline.slides.region import Region

type Predict = Callable[[np.ndarray], np.ndarray]

# Each is a package with `model.Model` and, if it learns, `recipe.recipe`.
ARCHITECTURES = ("compact", "hovernet", "helm")
# Each worker holds a tile's feature maps for each of the model's networks, so more would take well over 2 GB.
MAX_DEFAULT_WORKERS = 6


class NucleusModel(ABC):
    """Finds nuclei in a window of `card.mpp` pixels. A window's corner and size are multiples of the stride."""

    stride_px: int
    halo_px: int
    """How far a window reaches past its tile, so that nuclei in the tile come out the same in any window."""
    tile_px: int
    label_scale = 1
    """Label pixels per input pixel."""
    mpp_tolerance = 0.03
    """A scan this near the model's pixel size is used as it is, which is sharper and faster."""
    min_area_um2 = 0.0
    has_network = True
    int8 = True

    def __init__(self, card: ModelCard, predict: Predict | None = None) -> None:
        self.card = card
        self.predict: Any = predict
        self.partner: NucleusModel | None = None
        self.facts: dict[str, Any] = {"name": card.name}

    def input_region(self, window: Region) -> Region:
        """The pixels that `infer` needs for a window. Those beyond the slide's edge are mirrored."""
        width, height = (side + -side % self.stride_px for side in (window.width_px, window.height_px))
        return Region(window.x_px, window.y_px, width, height)

    @abstractmethod
    def infer(self, window: np.ndarray) -> Any:
        """Run the network on the RGB pixels of a window's `input_region`."""

    @abstractmethod
    def decode(self, output: Any, benchmark: bool) -> tuple[np.ndarray, np.ndarray]:
        """An int32 id per label pixel, and class probabilities by id (row 0 is unused).

        `benchmark` says that the window is a whole labelled image, for methods whose published scores need that.
        """


def model_class(architecture: str) -> type[NucleusModel]:
    if architecture not in ARCHITECTURES:
        raise SlidelineError(
            f"The architecture '{architecture}' is unknown. Update Slideline, or choose another model."
        )
    return import_module(f"slideline.nuclei.{architecture}.model").Model


def load_model(name_or_folder: str | Path = "default", workers: int = 1, threads: int = 1) -> NucleusModel:
    """Load a shipped model or a model folder, for `workers` tiles at once with `threads` cores each."""
    folder = find_model(name_or_folder, "nuclei")
    card = ModelCard.load(folder)
    model = model_class(card.architecture)(card)
    card_sha256 = file_sha256(folder / CARD_FILE)
    model.facts |= {"sha256": card_sha256, "card_sha256": card_sha256}
    if model.has_network:
        files = folder / card.network_folder
        if not (files / FLOAT_FILE).exists() and not (files / INT8_FILE).exists():
            raise SlidelineError(f"{folder}: it has no {FLOAT_FILE}. Copy the whole model folder.")
        model.predict = network = Network(files, workers, threads, model.int8)
        model.facts |= {"sha256": file_sha256(network.path), "precision": network.precision, "device": network.device}
    if card.partner_folder:
        model.partner = load_model(folder / card.partner_folder, workers, threads)
        model.facts["partner_sha256"] = model.partner.facts["sha256"]
    return model


def load_for_tiles(name_or_folder: str | Path, workers: int | None = None) -> tuple[NucleusModel, int]:
    """Load a model to work through slides on this process's cores. Also return how many tiles to run at once."""
    cores = available_cores()
    networks = 2 if ModelCard.load(find_model(name_or_folder, "nuclei")).partner_folder else 1
    threads = 1 if workers else ceil(cores * networks / MAX_DEFAULT_WORKERS)
    workers = workers or cores // threads
    # Tiles already fill the cores.
    cv2.setNumThreads(1)
    return load_model(name_or_folder, workers, threads), workers
