"""The shipped models on the test sets, and their lymphocyte counts under changes of scan and stain.

With --write-cards, the scores go into the models' cards. Nothing is chosen on them.
"""

import io
import sys
from collections.abc import Callable

import cv2
import numpy as np
from PIL import Image

from benchmarks.support import DATA, print_table
from slideline.cores import available_cores
from slideline.datasets.catalogue import list_items
from slideline.datasets.settings import DatasetSettings
from slideline.models.card import SHIPPED_MODELS, ModelCard
from slideline.nuclei.detect import Detector
from slideline.nuclei.evaluate import evaluate
from slideline.nuclei.model import NucleusModel, load_model
from slideline.slides.reader import Slide
from slideline.slides.stains import scale_stains

MODELS = ("default", "accurate")
TEST_SETS = {"consep": "CoNSeP test", "monusac": "MoNuSAC lung", "brca_m2c": "BRCA-M2C test"}
type Change = Callable[[np.ndarray], np.ndarray]


def jpeg_70(image: np.ndarray) -> np.ndarray:
    Image.fromarray(image).save(encoded := io.BytesIO(), "JPEG", quality=70)
    return np.asarray(Image.open(encoded))


def scanned_at(mpp: float) -> Change:
    return lambda image: cv2.resize(image, None, fx=0.25 / mpp, fy=0.25 / mpp, interpolation=cv2.INTER_AREA)


CHANGES: dict[str, Change] = {
    "0.5 µm/px": scanned_at(0.5),
    "0.33 µm/px": scanned_at(0.33),
    "JPEG at quality 70": jpeg_70,
    "0.5 µm/px, then JPEG at quality 70": lambda image: jpeg_70(scanned_at(0.5)(image)),
    "Haematoxylin +20%": lambda image: scale_stains(image, 1.2, 1),
    "Haematoxylin −20%": lambda image: scale_stains(image, 0.8, 1),
    "Eosin +20%": lambda image: scale_stains(image, 1, 1.2),
    "Eosin −20%": lambda image: scale_stains(image, 1, 0.8),
    "Brightness −25%": lambda image: cv2.convertScaleAbs(image, alpha=0.75),
    "Faded by 25%": lambda image: cv2.convertScaleAbs(image, alpha=0.75, beta=0.25 * 255),
}


def inflammatory_count(model: NucleusModel, images: list[np.ndarray], change: Change) -> int:
    total = 0
    for image in images:
        changed = change(image)
        slide = Slide.from_array(changed, 0.25 * len(image) / len(changed))
        found = Detector(slide, model).nuclei_in().class_indices
        total += int((found == model.card.classes.index("inflammatory")).sum())
    return total


def robustness() -> None:
    model = load_model(threads=available_cores())
    columns = []
    for name in ("consep", "monusac"):
        items = list_items(DATA / "nuclei" / name, DatasetSettings(dataset=name))
        images = [item.load().image for item in items if item.split == "test"]
        plain = inflammatory_count(model, images, lambda image: image)
        columns.append([f"{inflammatory_count(model, images, change) / plain - 1:+.1%}" for change in CHANGES.values()])
    header = ["Change", TEST_SETS["consep"], TEST_SETS["monusac"]]
    print_table("Change in the inflammatory count", header, zip(CHANGES, *columns, strict=True))


def main() -> None:
    scores = {
        model: {name: evaluate(model, DATA / "nuclei" / name)["headline"] for name in TEST_SETS} for model in MODELS
    }
    rows = [
        [title, metric, *(f"{scores[model][name][metric]:.3f}" for model in MODELS)]
        for name, title in TEST_SETS.items()
        for metric in scores[MODELS[0]][name]
    ]
    print_table("Accuracy", ["Test set", "Score", *MODELS], rows)
    robustness()
    for model in MODELS if "--write-cards" in sys.argv else ():
        card = ModelCard.load(SHIPPED_MODELS / model)
        card.scores["test"] = scores[model]
        card.save(SHIPPED_MODELS / model)


if __name__ == "__main__":
    main()
