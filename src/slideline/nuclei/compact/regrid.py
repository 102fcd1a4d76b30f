"""Bringing a network's output to another pixel size."""

from math import isqrt

import cv2
import numpy as np

from slideline.nuclei.compact import layout


def regridded(output: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """The output as it would be at the pixel size that gives it this many cells."""
    if (rows, columns) == output.shape[:2]:
        return output
    starts = [layout.CENTRE, layout.OFFSET_X, layout.OFFSET_Y, *range(layout.CLASSES, output.shape[2])]
    resized = np.dstack([_resized(packed, rows, columns) for packed in np.split(output, starts, axis=2)])
    resized[..., layout.OFFSET_X : layout.CLASSES] *= rows / len(output)
    return resized


def _resized(packed: np.ndarray, rows: int, columns: int) -> np.ndarray:
    side = isqrt(packed.shape[2])
    flat = packed.reshape(*packed.shape[:2], side, side).swapaxes(1, 2).reshape(len(packed) * side, -1)
    flat = cv2.resize(flat, (columns * side, rows * side))
    return flat.reshape(rows, side, columns, side).swapaxes(1, 2).reshape(rows, columns, -1)
