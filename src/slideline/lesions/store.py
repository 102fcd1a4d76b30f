"""Labelled patches on disk: one ZIP shard for each slide or region, from which training reads at random."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from zipfile import ZipFile, ZipInfo

import cv2
import numpy as np
import simplejpeg

from slideline.files import atomic_path, read_json, write_json

SHARD_FILE = "patches.zip"
INDEX_FILE = "patches.json"
FORMAT_VERSION = 1


class Label(IntEnum):
    BACKGROUND = 0
    TISSUE = 1
    LESION = 2
    IGNORED = 3


type Patch = tuple[np.ndarray, np.ndarray]
"""RGB pixels and their labels."""


@dataclass(frozen=True)
class Shard:
    folder: Path
    subject: str
    split: str
    positive: list[bool]
    """Whether each patch has a pixel of the lesion."""

    @classmethod
    def load(cls, folder: Path) -> Shard:
        index = read_json(folder / INDEX_FILE)
        return cls(folder, index["subject"], index["split"], index["positive"])

    def read(self, number: int) -> Patch:
        with ZipFile(self.folder / SHARD_FILE) as shard:
            labels = cv2.imdecode(np.frombuffer(shard.read(f"{number}.png"), np.uint8), cv2.IMREAD_GRAYSCALE)
            return simplejpeg.decode_jpeg(shard.read(f"{number}.jpg")), np.asarray(labels)


def write_shard(folder: Path, patches: Iterable[Patch], jpeg_quality: int, subject: str, split: str) -> None:
    positive = []
    with atomic_path(folder / SHARD_FILE) as partial, ZipFile(partial, "w") as shard:
        for number, (image, labels) in enumerate(patches):
            # A bare ZipInfo has a fixed date, so equal patches make equal files.
            shard.writestr(ZipInfo(f"{number}.jpg"), simplejpeg.encode_jpeg(np.ascontiguousarray(image), jpeg_quality))
            shard.writestr(ZipInfo(f"{number}.png"), cv2.imencode(".png", labels)[1].tobytes())
            positive.append(bool((labels == Label.LESION).any()))
    index = {"format": FORMAT_VERSION, "subject": subject, "split": split, "positive": positive}
    write_json(folder / INDEX_FILE, index)


def find_shards(patch_set: Path) -> list[Shard]:
    return [Shard.load(index.parent) for index in sorted(patch_set.glob(f"*/{INDEX_FILE}"))]
