"""Scores and calibration on validation patients. No test image comes here."""

import logging
import math
from collections.abc import Mapping
from hashlib import sha1
from itertools import compress, islice
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from slideline.datasets.labelled import LabelledImage
from slideline.datasets.shards import SPLIT_FILE, read_validation
from slideline.files import read_json
from slideline.models.card import ModelCard
from slideline.nuclei.evaluate import score_images
from slideline.nuclei.model import NucleusModel, Predict, model_class
from slideline.nuclei.scoring import headline

log = logging.getLogger(__name__)

MAX_IMAGES_PER_SET = 200
# A count that is 20% off costs as much as 0.045 of F1.
COUNT_BIAS_PENALTY = 0.25


class Validation:
    def __init__(self, patch_sets: Mapping[str, Path], parent: ModelCard | None = None) -> None:
        """Patients that the `parent` trained on are left out, unless a set has no others."""
        self.images: dict[str, list[LabelledImage]] = {}
        self.seen_by_parent: list[str] = []
        for name, path in patch_sets.items():
            split = read_json(path / SPLIT_FILE)
            seen = _trained_on(parent, name).intersection(split["patients"]["validation"])
            images = read_validation(path)
            # Patch sets from before 0.5.0 do not say whose each image is.
            if "validation_images" in split and not seen.issuperset(split["validation_images"]):
                images = compress(images, [patient not in seen for patient in split["validation_images"]])
            elif seen:
                self.seen_by_parent.append(name)
                log.warning("%s: the parent model trained on validation patients, which flatters its scores.", name)
            if found := list(islice(images, MAX_IMAGES_PER_SET)):
                self.images[name] = found

    def scores(self, model: NucleusModel, as_slides: bool = False) -> dict[str, float | None]:
        """Each set's headline scores, and "score": their mean over sets."""
        by_set = {
            name: headline(score_images(model, ((image, "") for image in images), as_slides=as_slides))
            for name, images in self.images.items()
        }
        merits = [merit for scores in by_set.values() if (merit := _merit(scores)) is not None]
        flat = {f"{name}.{metric}": value for name, scores in by_set.items() for metric, value in scores.items()}
        return {**flat, "score": fmean(merits) if merits else None}

    def calibrated(self, card: ModelCard, predict: Predict, grid: Mapping[str, list[Any]]) -> ModelCard:
        """Choose each decoder setting in turn, for use on slides. The network runs once."""
        outputs: dict[bytes, np.ndarray] = {}

        def remembered(images: np.ndarray) -> np.ndarray:
            key = sha1(images.tobytes()).digest()
            if key not in outputs:
                outputs[key] = predict(images).copy()
            return outputs[key]

        for name, values in grid.items() if self.images else ():
            # The present value comes first, so that a tie keeps it.
            trials = [card.model_copy(update={"decoding": card.decoding | {name: value}}) for value in values]
            trials = [card, *(trial for trial in trials if trial != card)]
            models = [model_class(card.architecture)(trial, remembered) for trial in trials]
            card = max(models, key=lambda model: self.scores(model, as_slides=True)["score"] or 0).card
        return card


def _trained_on(model: ModelCard | None, dataset: str) -> set[str]:
    """Only a TCGA barcode is known to name the same patient in another set."""
    return {
        patient
        for source in (model.data if model else ())
        for patient in source["patients"]["train"]
        if source["dataset"] == dataset or patient.startswith("TCGA-")
    }


def _merit(scores: Mapping[str, float | None]) -> float | None:
    defined = {name: value for name, value in scores.items() if value is not None}
    counted_per_true = defined.pop("inflammatory_counted_per_true", 1)
    if "inflammatory_f1" in defined:
        defined["inflammatory_f1"] -= COUNT_BIAS_PENALTY * abs(math.log(max(counted_per_true, 0.1)))
    return fmean(defined.values()) if defined else None
