"""The eight flips and quarter turns of a window, and undoing them in the network's output."""

from itertools import product

import numpy as np

from slideline.nuclei.compact import layout

VIEWS = list(product((False, True), repeat=3))


def turned(window: np.ndarray, transposed: bool, flip_y: bool, flip_x: bool) -> np.ndarray:
    return (window.swapaxes(0, 1) if transposed else window)[:: -1 if flip_y else 1, :: -1 if flip_x else 1]


def turned_back(output: np.ndarray, transposed: bool, flip_y: bool, flip_x: bool) -> np.ndarray:
    """The output for a turned window as if it were upright: cells, the pixels packed in them, and offsets."""

    def back(grid: np.ndarray) -> np.ndarray:
        flipped = turned(grid, False, flip_y, flip_x)
        return flipped.swapaxes(0, 1) if transposed else flipped

    fine, coarse = (back(np.arange(side * side).reshape(side, side)).ravel() for side in (4, 2))
    offsets = [(layout.OFFSET_X, flip_x), (layout.OFFSET_Y, flip_y)][:: -1 if transposed else 1]
    channels = [fine, layout.CENTRE + coarse, *(first + coarse for first, _ in offsets)]
    signs = np.ones(output.shape[2], np.float32)
    signs[layout.OFFSET_X : layout.CLASSES] = np.repeat([-1 if flipped else 1 for _, flipped in offsets], 4)
    order = np.concatenate([*channels, np.arange(layout.CLASSES, output.shape[2])])
    return np.take(back(output), order, axis=2) * signs
