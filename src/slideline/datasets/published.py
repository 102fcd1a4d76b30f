"""CoNSeP, PanNuke and MoNuSAC in their official layouts."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from scipy.io import loadmat

from slideline.datasets.folders import patient_of, read_rgb
from slideline.datasets.labelled import Item, LabelledImage, Split, number_instances
from slideline.datasets.marked import read_outlined_cells
from slideline.datasets.settings import DatasetSettings

NOMINAL_40X_MPP = 0.25
CONSEP_OFFICIAL = ("other", "inflammatory", "epithelial", "epithelial", "spindle", "spindle", "spindle")
CONSEP_MERGED = ("other", "inflammatory", "epithelial", "spindle")
PANNUKE_CHANNELS = ("neoplastic", "inflammatory", "connective", "dead", "epithelial")
PANNUKE_FOLDS: dict[str, Split] = {"fold3": "train", "fold1": "validation", "fold2": "test"}


def consep(folder: Path, settings: DatasetSettings) -> Iterator[Item]:
    labels = sorted(path for part in ("Train", "Test") for path in folder.glob(f"{part}/Labels/*.mat"))
    # Copies with merged classes circulate in the same layout; only the official files have ids above 4.
    official = any(loadmat(path, variable_names=["inst_type"])["inst_type"].max(initial=0) > 4 for path in labels)

    def load(path: Path) -> LabelledImage:
        maps = loadmat(path)
        ids, inside = number_instances(maps["inst_map"])
        names = CONSEP_OFFICIAL if official else CONSEP_MERGED
        classes = [names[int(number) - 1] for number in maps["type_map"].ravel()[inside]]
        image = read_rgb(path.parents[1] / "Images" / f"{path.stem}.png")
        return LabelledImage(image, settings.mpp or NOMINAL_40X_MPP, "instances", classes, ids)

    for path in labels:
        yield Item(path.stem, path.stem, "test" if path.parents[1].name == "Test" else "train", partial(load, path))


def pannuke(folder: Path, settings: DatasetSettings) -> Iterator[Item]:
    def load(images: np.ndarray, masks: np.ndarray, index: int) -> LabelledImage:
        channels = np.asarray(masks[index, ..., : len(PANNUKE_CHANNELS)], np.int64)
        channel = (channels > 0).argmax(-1)
        within = np.take_along_axis(channels, channel[..., None], -1)[..., 0]
        # Ids repeat across channels, so a nucleus is its channel and id together.
        ids, inside = number_instances(np.where(within > 0, within * len(PANNUKE_CHANNELS) + channel, 0))
        classes = [PANNUKE_CHANNELS[number] for number in channel.ravel()[inside]]
        return LabelledImage(images[index].astype(np.uint8), settings.mpp or NOMINAL_40X_MPP, "instances", classes, ids)

    for fold, split in PANNUKE_FOLDS.items():
        for path in folder.glob(f"**/images/{fold}/images.npy"):
            images = np.load(path, mmap_mode="r")
            masks = np.load(path.parents[2] / "masks" / fold / "masks.npy", mmap_mode="r")
            for index, tissue in enumerate(np.load(path.with_name("types.npy"))):
                name = f"{fold}_{index}"
                yield Item(name, name, split, partial(load, images, masks, index), str(tissue))


def monusac(folder: Path, settings: DatasetSettings) -> Iterator[Item]:
    for path in sorted([*folder.glob("*/*.svs"), *folder.glob("*/*/*.svs")]):
        if path.with_suffix(".xml").exists():
            split: Split = "test" if "testing" in path.parents[1].name.lower() else "train"
            load = partial(read_outlined_cells, path, path.with_suffix(".xml"), settings.mpp)
            yield Item(path.stem, patient_of(path.parent.name), split, load)
