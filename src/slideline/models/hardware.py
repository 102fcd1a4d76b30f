"""Setting Keras up for this machine."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from itertools import chain
from typing import Any

import keras
import numpy as np

from slideline.cores import available_cores
from slideline.models.runtime import cpu_capabilities

log = logging.getLogger(__name__)


def gpu_count() -> int:
    match keras.backend.backend():
        case "tensorflow":
            import tensorflow

            return len(tensorflow.config.list_physical_devices("GPU"))
        case "torch":
            import torch

            return min(1, torch.cuda.device_count())
    return sum(device.startswith(("gpu", "cuda")) for device in keras.distribution.list_devices())


@contextmanager
def training_hardware(mixed_precision: bool) -> Iterator[str]:
    """Networks built in this block use every GPU, or this process's cores. Yields a description for the card."""
    gpus = gpu_count()
    fastest = "mixed_float16" if gpus else "mixed_bfloat16" if "BF16" in cpu_capabilities() else "float32"
    policy = fastest if mixed_precision else "float32"
    devices = f"{gpus} GPU(s)" if gpus else f"{available_cores()} CPU core(s), as no GPU was found"
    log.info("Training in %s on %s.", policy, devices)
    keras.config.set_dtype_policy(policy)
    try:
        with _distributed(gpus):
            yield f"{policy} on {devices}"
    finally:
        keras.config.set_dtype_policy("float32")


def feed(batches: Iterator[tuple[np.ndarray, np.ndarray]]) -> Any:
    """Batches as `fit` takes them. Keras's own TensorFlow feed tunes itself, and can then idle for half a minute."""
    if keras.backend.backend() != "tensorflow":
        return batches
    import tensorflow

    first, options = next(batches), tensorflow.data.Options()
    options.autotune.enabled = False
    signature = tuple(tensorflow.TensorSpec((None, *part.shape[1:]), part.dtype) for part in first)
    dataset = tensorflow.data.Dataset.from_generator(lambda: chain([first], batches), output_signature=signature)
    return dataset.prefetch(1).with_options(options)


def _distributed(gpus: int) -> AbstractContextManager:
    if keras.backend.backend() != "tensorflow":
        return keras.distribution.DataParallel().scope() if gpus > 1 else nullcontext()
    import tensorflow

    # The thread pools are fixed once TensorFlow has run anything.
    with suppress(RuntimeError):
        tensorflow.config.threading.set_intra_op_parallelism_threads(available_cores())
        tensorflow.config.threading.set_inter_op_parallelism_threads(1)
    if gpus:
        tensorflow.config.experimental.enable_op_determinism()
    return tensorflow.distribute.MirroredStrategy().scope() if gpus > 1 else nullcontext()
