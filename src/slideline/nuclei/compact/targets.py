"""What the compact network should output for a crop, and how much each value counts."""

import numba
import numpy as np
from scipy.special import expit

from slideline.datasets.patches import Evidence, Patch
from slideline.nuclei.compact.layout import CENTRE, CLASSES, FOREGROUND, OFFSET_UNIT_PX, OFFSET_X, OFFSET_Y

# Targets repeat the output's first CLASSES channels, then add these.
FOREGROUND_WEIGHT = CLASSES
CENTRE_WEIGHT = 44
OFFSET_WEIGHT = 48
CLASS_WEIGHT = 52
CLASS_WEIGHT_IF_NUCLEUS = 53
TEACHER_WEIGHT = 54
ALLOWED_CLASSES = 55
"""One per class: the label's weight if it may stand for the class, or a teacher's probability at TEMPERATURE."""

TEMPERATURE = 2.0
TYPICAL_AREA_PX = 400.0
DOT_OFFSET_WEIGHT = 0.5
BACKGROUND, MAYBE, DOT, OUTLINE = (int(Evidence[name]) for name in ("BACKGROUND", "MAYBE", "DOT", "OUTLINE"))


def targets(crop: Patch, allowed: np.ndarray) -> np.ndarray:
    """`allowed[id]` marks the model classes that the label may stand for, with the label's weight."""
    return _pack(crop.ids, crop.evidence, allowed, _moments(crop.ids, len(crop.evidence)))


def with_parents_shapes(packed: np.ndarray, output: np.ndarray) -> np.ndarray:
    """Where the labels say nothing of shape, hold a fine-tuned network to its parent's `output`.

    Otherwise dots, which teach no outline, would undo the outlines that it knows.
    """
    believed = expit(output[..., :OFFSET_X])
    in_nucleus = believed[..., :CENTRE].mean(axis=-1, keepdims=True)
    for first, count, weight_first, values, weight in (
        (FOREGROUND, 16, FOREGROUND_WEIGHT, believed, 1),
        (CENTRE, 4, CENTRE_WEIGHT, believed, 1),
        (OFFSET_X, 4, OFFSET_WEIGHT, output, 0),
        (OFFSET_Y, 4, OFFSET_WEIGHT, output, in_nucleus),
    ):
        channels, weights = np.s_[..., first : first + count], packed[..., weight_first : weight_first + count]
        silent = weights == 0
        np.copyto(packed[channels], values[channels], where=silent)
        # The offsets share their weights, so those are filled with the second.
        np.copyto(weights, weight, where=silent)
    return packed


@numba.njit(cache=True, nogil=True)
def _moments(ids: np.ndarray, count: int) -> np.ndarray:
    """Per id: area, centre x and y, and the covariances xx, xy and yy."""
    sums = np.zeros((count, 6))
    for y in range(ids.shape[0]):
        for x in range(ids.shape[1]):
            if ids[y, x]:
                for column, value in enumerate((1, x, y, x * x, x * y, y * y)):
                    sums[ids[y, x], column] += value
    for row in sums:
        if row[0]:
            row[1:] /= row[0]
            # The added variance keeps slivers invertible, and their peaks wide enough for the coarser grid.
            row[3] += 2 - row[1] * row[1]
            row[4] -= row[1] * row[2]
            row[5] += 2 - row[2] * row[2]
    return sums


@numba.njit(cache=True, nogil=True)
def _pack(ids: np.ndarray, evidence: np.ndarray, allowed: np.ndarray, moments: np.ndarray) -> np.ndarray:
    packed = np.zeros((ids.shape[0] // 4, ids.shape[1] // 4, ALLOWED_CLASSES + allowed.shape[1]), np.float32)
    for y in range(ids.shape[0]):
        for x in range(ids.shape[1]):
            label, cell = ids[y, x], packed[y // 4, x // 4]
            kind, fine, coarse = evidence[label], y % 4 * 4 + x % 4, y % 4 // 2 * 2 + x % 4 // 2
            if kind == BACKGROUND:
                cell[FOREGROUND_WEIGHT + fine] = 1
                cell[CENTRE_WEIGHT + coarse] += 0.25
                continue
            area, centre_x, centre_y, xx, xy, yy = moments[label]
            # Small nuclei count as much as large ones in a score, so their pixels count for more here.
            weight = min(2.0, np.sqrt(TYPICAL_AREA_PX / area))
            if kind == MAYBE:
                cell[CLASS_WEIGHT_IF_NUCLEUS] += 1 / 16
            else:
                cell[FOREGROUND + fine] = cell[FOREGROUND_WEIGHT + fine] = 1
                cell[CLASS_WEIGHT] += weight / 16
            if kind != MAYBE or not cell[CLASS_WEIGHT]:
                cell[ALLOWED_CLASSES:] = allowed[label]
            if kind >= DOT:
                dx, dy = centre_x - (x // 2 * 2 + 0.5), centre_y - (y // 2 * 2 + 0.5)
                cell[OFFSET_X + coarse], cell[OFFSET_Y + coarse] = dx / 2 / OFFSET_UNIT_PX, dy / 2 / OFFSET_UNIT_PX
                cell[OFFSET_WEIGHT + coarse] += (weight if kind == OUTLINE else DOT_OFFSET_WEIGHT) / 4
            if kind == OUTLINE:
                squared_deviations = (yy * dx * dx - 2 * xy * dx * dy + xx * dy * dy) / (xx * yy - xy * xy)
                cell[CENTRE + coarse] = np.exp(-0.7 * squared_deviations)
                cell[CENTRE_WEIGHT + coarse] += weight / 4
    return packed
