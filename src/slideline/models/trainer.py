"""The one training loop: any network, loss and stream of batches, with checkpoints that survive a kill."""

import logging
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np

from slideline.cores import available_cores
from slideline.errors import SlidelineError
from slideline.files import atomic_path, read_json, write_json
from slideline.models.hardware import feed, training_hardware
from slideline.models.optimizers import make_optimizer
from slideline.models.settings import TrainSettings
from slideline.slides.tiling import map_in_order

log = logging.getLogger(__name__)

Batch = tuple[np.ndarray, np.ndarray]
Scores = dict[str, float | None]


@dataclass(frozen=True)
class Task:
    build: Callable[[], keras.Model]
    """Makes the network, with random weights. It is called again for the float32 copy."""
    loss: Callable[[Any, Any], Any]
    """Of (targets, outputs), in `keras.ops`."""
    batch: Callable[[int], Batch]
    """A pure function of the step, which is what makes a resumed run equal an unbroken one."""
    initialise: Callable[[keras.Model], None] = lambda network: None
    """Sets the starting weights. A resumed run skips it."""
    validate: Callable[[keras.Model], Scores] = lambda network: {}
    """Scores on validation data. `keep: best` takes the highest "score"."""


@dataclass(frozen=True)
class Trained:
    network: keras.Model
    """In float32."""
    curves: list[Scores]
    hardware: str


def fit(task: Task, settings: TrainSettings, seed: int, checkpoints: Path) -> Trained:
    """Train, or go on from the checkpoint in `checkpoints`, which must belong to this task and these settings."""
    progress = checkpoints / "curves.json"
    curves: list[dict] = read_json(progress) if progress.exists() else []
    with training_hardware(settings.precision == "mixed") as hardware:
        keras.utils.set_random_seed(seed)
        network = task.build()
        if not curves:
            task.initialise(network)
        network.compile(make_optimizer(settings), task.loss, jit_compile=keras.backend.backend() == "jax")
        network.optimizer.build(network.trainable_variables)
        if curves:
            log.info("Resuming from step %d.", curves[-1]["step"])
            network.load_weights(_checkpoint(checkpoints, curves[-1]))
        for start in range(curves[-1]["step"] if curves else 0, settings.steps, settings.checkpoint_steps):
            curves.append(_train_round(network, task, range(settings.steps)[start:][: settings.checkpoint_steps]))
            with atomic_path(_checkpoint(checkpoints, curves[-1])) as partial:
                network.save_weights(partial)
            write_json(progress, curves)
            needed = {_checkpoint(checkpoints, row) for row in (curves[-1], _kept(curves, settings))}
            for stale in set(checkpoints.glob("*.weights.h5")) - needed:
                stale.unlink()
        network.load_weights(_checkpoint(checkpoints, _kept(curves, settings)))
    final = task.build()
    final.set_weights(network.get_weights())
    return Trained(final, curves, hardware)


def _train_round(network: keras.Model, task: Task, steps: range) -> dict:
    # In threads of our own: in TensorFlow's, running a parent network crashes Python.
    batches = feed(map_in_order(task.batch, steps, available_cores()))
    history = network.fit(batches, steps_per_epoch=len(steps), shuffle=False, verbose=int(sys.stdout.isatty()))
    loss = history.history["loss"][-1]
    if not math.isfinite(loss):
        raise SlidelineError(f"Training diverged before step {steps.stop}. Lower `learning_rate` in the profile.")
    row = {"step": steps.stop, "loss": loss, **task.validate(network)}
    log.info(", ".join(f"{name} {value:.5g}" for name, value in row.items() if value is not None))
    return row


def _checkpoint(folder: Path, row: dict) -> Path:
    return folder / f"step-{row['step']}.weights.h5"


def _kept(curves: list[dict], settings: TrainSettings) -> dict:
    scored = [row for row in curves if row.get("score") is not None]
    return max(scored, key=lambda row: row["score"]) if settings.keep == "best" and scored else curves[-1]
