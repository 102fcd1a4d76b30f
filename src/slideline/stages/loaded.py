"""Compiling a network takes longer than a small slide does, so a worker keeps its last model."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from slideline.cores import available_cores
from slideline.files import file_sha256
from slideline.models.card import CARD_FILE

_last: dict[tuple[object, ...], Any] = {}


def loaded[Model](folder: Path, load: Callable[[Path], Model]) -> Model:
    key = (load, available_cores(), *map(file_sha256, sorted([*folder.rglob(CARD_FILE), *folder.rglob("*.onnx")])))
    if key not in _last:
        _last.clear()
        _last[key] = load(folder)
    return _last[key]
