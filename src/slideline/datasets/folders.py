"""Data sets that keep an `images` folder beside dots, class masks, instance masks or annotations."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast, get_args

import cv2
import numpy as np
from PIL import Image

from slideline.datasets.index import read_index
from slideline.datasets.labelled import AMBIGUOUS, UNTYPED, Item, LabelledImage, Split, number_instances
from slideline.datasets.marked import read_marked_cells
from slideline.datasets.settings import DatasetSettings
from slideline.errors import SlidelineError
from slideline.slides.names import slide_name
from slideline.slides.reader import open_slide

BRCA_M2C = {"mpp": 0.5, "class_names": ("lymphocyte", "tumour", "stromal")}
MONUSAC_MASKS = {"mpp": 0.25, "class_names": ("epithelial", "lymphocyte", "macrophage", "neutrophil")}
AMBIGUOUS_MASK_VALUE = 255
MIN_BLOB_PX = 10


def patient_of(name: str) -> str:
    """The patient in a TCGA barcode. Any other image stands for its own patient."""
    barcode = re.match(r"TCGA-\w\w-\w{4}", name)
    return barcode[0] if barcode else name


def read_rgb(path: Path) -> np.ndarray:
    with open_slide(path) as slide:
        return slide.read_downsampled(slide.extent, 1)


def dots(folder: Path, settings: DatasetSettings) -> Iterator[Item]:
    """`labels/<name>*.txt` holds one `y x class` per line."""
    if (folder / "brca_ds_train.txt").exists():
        settings = _with_defaults(settings, BRCA_M2C)

    def load(image_path: Path, label_path: Path) -> LabelledImage:
        image = read_rgb(image_path)
        lines = [line.split() for line in label_path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]
        rows = np.array(lines, float).reshape(len(lines), 3)
        if not ((rows[:, :2] >= -1) & (rows[:, :2] <= np.array(image.shape[:2]) + 1)).all():
            raise SlidelineError(f"{label_path}: a dot lies outside its image. Write `y x class`, with y first.")
        classes = _class_names(label_path, rows[:, 2], settings)
        ids = np.zeros(image.shape[:2], np.int32)
        return LabelledImage(image, _mpp(folder, settings), "dots", classes, ids, rows[:, 1::-1], complete=False)

    return _items(folder, "labels", (".txt", "_gt_class_coords.txt"), load)


def class_masks(folder: Path, settings: DatasetSettings) -> Iterator[Item]:
    """`class_masks/<name>.png` holds a class id per pixel, and 255 where the labellers were unsure."""

    def load(image_path: Path, mask_path: Path) -> LabelledImage:
        mask = np.asarray(Image.open(mask_path))
        ids = np.where(mask == AMBIGUOUS_MASK_VALUE, AMBIGUOUS, 0).astype(np.int32)
        numbers: list[int] = []
        for number in set(np.unique(mask).tolist()) - {0, AMBIGUOUS_MASK_VALUE}:
            _, blobs, stats, _ = cv2.connectedComponentsWithStats((mask == number).view(np.uint8), connectivity=4)
            kept = np.r_[False, stats[1:, cv2.CC_STAT_AREA] >= MIN_BLOB_PX]
            ids += ((np.cumsum(kept) + len(numbers)) * kept)[blobs]
            numbers += [number] * int(kept.sum())
        classes = _class_names(mask_path, np.array(numbers), settings)
        return LabelledImage(read_rgb(image_path), _mpp(folder, settings), "blobs", classes, ids, complete=False)

    return _items(folder, "class_masks", (".png",), load)


def monusac_masks(folder: Path, settings: DatasetSettings) -> Iterator[Item]:
    """MoNuSAC's test images as class masks. Lung stays a test set; the other organs may train."""
    for item in class_masks(folder / "test_subset", _with_defaults(settings, MONUSAC_MASKS)):
        yield replace(item, split="test" if item.tissue == "lung" else "train")


def instance_masks(folder: Path, settings: DatasetSettings) -> Iterator[Item]:
    """`inst_masks/<name>.png` holds a nucleus id per pixel, and no classes."""

    def load(image_path: Path, mask_path: Path) -> LabelledImage:
        ids, inside = number_instances(np.asarray(Image.open(mask_path)))
        return LabelledImage(read_rgb(image_path), _mpp(folder, settings), "instances", [UNTYPED] * len(inside), ids)

    return _items(folder, "inst_masks", (".png",), load)


def annotated(folder: Path, settings: DatasetSettings) -> Iterator[Item]:
    """`annotations/<name>.geojson` holds the cells that a user marked in QuPath."""
    return _items(folder, "annotations", (".geojson", ".json", ".xml"), partial(read_marked_cells, mpp=settings.mpp))


def _items(
    folder: Path, labels: str, endings: tuple[str, ...], load: Callable[[Path, Path], LabelledImage]
) -> Iterator[Item]:
    if not (folder / labels).is_dir():
        return
    for image_path, row in read_index(folder, sorted(folder.glob("images/[!.]*"))).items():
        name = image_path.stem
        candidates = (
            folder / labels / f"{stem}{end}" for stem in (name, slide_name(image_path.name)) for end in endings
        )
        label_path = next(filter(Path.exists, candidates), None)
        if label_path is None:
            raise SlidelineError(
                f"{image_path}: it has no labels. Add {labels}/{name}{endings[0]} or remove the image."
            )
        split = row.get("split", "").lower() or "train"
        if split not in get_args(Split):
            raise SlidelineError(f"{folder / 'index.csv'}: '{split}' is no split. Use train, validation or test.")
        patient = row.get("patient") or patient_of(name)
        yield Item(name, patient, cast(Split, split), partial(load, image_path, label_path), row.get("organ", ""))


def _with_defaults(settings: DatasetSettings, known: dict) -> DatasetSettings:
    return settings.model_copy(update={key: getattr(settings, key) or value for key, value in known.items()})


def _mpp(folder: Path, settings: DatasetSettings) -> float:
    if settings.mpp is None:
        raise SlidelineError(f"{folder}: this layout records no pixel size. Give --mpp, or `mpp` in the profile.")
    return settings.mpp


def _class_names(path: Path, numbers: np.ndarray, settings: DatasetSettings) -> list[str]:
    names = dict(enumerate(settings.class_names, 1))
    if unnamed := set(numbers.tolist()) - set(names):
        raise SlidelineError(
            f"{path}: class id {min(unnamed):g} has no name. "
            "Name the ids from 1 with --class-names, or `class_names` in the profile."
        )
    return [names[number] for number in numbers.tolist()]
