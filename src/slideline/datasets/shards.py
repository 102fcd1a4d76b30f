"""Patch sets on disk: compressed shards, and the split by patient."""

from collections.abc import Iterable, Iterator
from dataclasses import fields
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np

from slideline.datasets.catalogue import list_items, load_item
from slideline.datasets.labelled import Item, LabelledImage
from slideline.datasets.patches import Patch, cut_patches
from slideline.datasets.settings import DatasetSettings, PatchSettings
from slideline.files import atomic_path, write_json

SPLIT_FILE = "split.json"
FORMAT_VERSION = 1
RECORDS_PER_SHARD = 256


def extract_patches(dataset: Path, source: DatasetSettings, settings: PatchSettings, out: Path) -> None:
    """Write training patches and whole validation images. Test images are listed and never read."""
    items = list_items(dataset, source)

    def images(split: str) -> Iterator[LabelledImage]:
        return (load_item(dataset, item) for item in items if item.split == split)

    write_shards(out, "train", (patch for image in images("train") for patch in cut_patches(image, settings)))
    write_shards(out, "validation", images("validation"))
    facts = {"format": FORMAT_VERSION, "dataset": source.dataset, "mpp": settings.mpp}
    of_images = [item.patient for item in items if item.split == "validation"]
    write_json(out / SPLIT_FILE, {**facts, "patients": _patients_by_split(items), "validation_images": of_images})


def write_shards(folder: Path, prefix: str, records: Iterable[Any]) -> None:
    """Store dataclasses whose fields are arrays or plain values."""
    for number, shard in enumerate(batched(records, RECORDS_PER_SHARD, strict=False)):
        arrays = {
            f"{index}/{field.name}": getattr(record, field.name)
            for index, record in enumerate(shard)
            for field in fields(record)
        }
        with atomic_path(folder / f"{prefix}-{number:05}.npz") as partial:
            np.savez_compressed(partial, **arrays)


def read_shards(folder: Path, prefix: str) -> Iterator[dict[str, Any]]:
    for path in sorted(folder.glob(f"{prefix}-*.npz")):
        records: dict[str, dict[str, np.ndarray]] = {}
        with np.load(path) as shard:
            for key, array in shard.items():
                index, name = key.split("/")
                records.setdefault(index, {})[name] = array
        yield from records.values()


def read_patches(folder: Path, prefix: str = "train") -> list[Patch]:
    return [Patch(**record) for record in read_shards(folder, prefix)]


def read_validation(folder: Path) -> Iterator[LabelledImage]:
    for record in read_shards(folder, "validation"):
        plain = {name: record.pop(name).tolist() for name in ("mpp", "kind", "classes", "complete")}
        yield LabelledImage(**record, **plain)


def _patients_by_split(items: list[Item]) -> dict[str, list[str]]:
    return {
        split: sorted({item.patient for item in items if item.split == split})
        for split in ("train", "validation", "test")
    }
