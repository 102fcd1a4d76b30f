"""Nuclei as polygons along pixel edges, so that a polygon's area is its nucleus's area."""

from dataclasses import dataclass

import numba
import numpy as np
import shapely


@dataclass(frozen=True)
class Nuclei:
    """Nuclei in level-0 pixels, where (0, 0) is the top-left corner of the first pixel."""

    centres_px: np.ndarray
    areas_um2: np.ndarray
    probabilities: np.ndarray
    """One column per class of the model."""
    vertices_px: np.ndarray
    """Closed rings, one after another."""
    ring_lengths: np.ndarray

    def __len__(self) -> int:
        return len(self.centres_px)

    def __getitem__(self, kept: np.ndarray) -> Nuclei:
        """Select with a boolean array."""
        vertices = self.vertices_px[np.repeat(kept, self.ring_lengths)]
        return Nuclei(
            self.centres_px[kept], self.areas_um2[kept], self.probabilities[kept], vertices, self.ring_lengths[kept]
        )

    @classmethod
    def joined(cls, parts: list[Nuclei]) -> Nuclei:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    @property
    def class_indices(self) -> np.ndarray:
        return self.probabilities.argmax(axis=1)

    @property
    def ring_starts(self) -> np.ndarray:
        """With the end of the last ring appended."""
        return np.r_[0, np.cumsum(self.ring_lengths)]

    def polygons(self) -> np.ndarray:
        offsets = (self.ring_starts, np.arange(len(self) + 1))
        return shapely.from_ragged_array(shapely.GeometryType.POLYGON, self.vertices_px, offsets)


@numba.njit(cache=True, nogil=True)
def trace(ids: np.ndarray, count: int, min_area_px: float) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Outline the largest piece of each id from 1 to `count`, with its holes filled. Every ring is simple.

    Returns the ids kept, the vertices (x, y), each ring's length, and each ring's moments: its area, and six
    times its first moments in x and y. They are whole numbers, so a centre is the same from every tile.
    """
    pixels = np.zeros(count + 1, np.int64)
    corners = []
    for y in range(ids.shape[0]):
        previous = 0
        for x in range(ids.shape[1]):
            label = ids[y, x]
            if label:
                pixels[label] += 1
                if label != previous and (y == 0 or ids[y - 1, x] != label):
                    corners.append((x, y))
            previous = label

    vertices = np.empty((4 * pixels.sum() + 2 * count + 8, 2), np.int32)
    spans = np.zeros((count + 1, 2), np.int64)
    moments = np.zeros((count + 1, 3), np.int64)
    used = 0
    for x, y in corners:
        label = ids[y, x]
        if 2 * moments[label, 0] >= pixels[label]:
            continue
        if used + 4 * pixels[label] + 2 > len(vertices):
            vertices = np.concatenate((vertices, np.empty_like(vertices)))
        length = _follow_edge(ids, x, y, vertices[used:])
        area, moment_x, moment_y = _ring_moments(vertices[used : used + length])
        if area > moments[label, 0]:
            moments[label, 0], moments[label, 1], moments[label, 2] = area, moment_x, moment_y
            spans[label, 0], spans[label, 1] = used, length
            used += length

    kept = np.flatnonzero(moments[:, 0] >= max(min_area_px, 1))
    lengths = spans[kept, 1]
    rings = np.empty((lengths.sum(), 2), np.int32)
    used = 0
    for label in kept:
        for index in range(spans[label, 0], spans[label, 0] + spans[label, 1]):
            rings[used, 0], rings[used, 1] = vertices[index, 0], vertices[index, 1]
            used += 1
    return kept, rings, lengths, moments[kept]


@numba.njit(cache=True, nogil=True, inline="always")
def _holds(ids: np.ndarray, x: int, y: int, label: int) -> bool:
    return 0 <= x < ids.shape[1] and 0 <= y < ids.shape[0] and ids[y, x] == label


@numba.njit(cache=True, nogil=True)
def _follow_edge(ids: np.ndarray, start_x: int, start_y: int, ring: np.ndarray) -> int:
    """Walk from a pixel's top-left corner with the nucleus on the right, noting each turn."""
    label, x, y, dx, dy = ids[start_y, start_x], start_x, start_y, 1, 0
    ring[0, 0], ring[0, 1] = x, y
    length = 1
    while True:
        x, y = x + dx, y + dy
        ring[length, 0], ring[length, 1] = x, y
        if x == start_x and y == start_y:
            return length + 1
        on_right = _holds(ids, x + (dx - dy - 1) // 2, y + (dy + dx - 1) // 2, label)
        on_left = _holds(ids, x + (dx + dy - 1) // 2, y + (dy - dx - 1) // 2, label)
        if on_right and not on_left:
            continue
        if on_left and not on_right:
            # Two pixels touch at this corner. A second visit closes a hole, which would make the ring invalid.
            for earlier in range(length):
                if ring[earlier, 0] == x and ring[earlier, 1] == y:
                    length = earlier
                    break
        dx, dy = (dy, -dx) if on_right else (-dy, dx)
        length += 1


@numba.njit(cache=True, nogil=True)
def _ring_moments(ring: np.ndarray) -> tuple[int, int, int]:
    area = moment_x = moment_y = 0
    for index in range(len(ring) - 1):
        x, y, next_x, next_y = ring[index, 0], ring[index, 1], ring[index + 1, 0], ring[index + 1, 1]
        cross = np.int64(x) * next_y - np.int64(next_x) * y
        area += cross
        moment_x += (x + next_x) * cross
        moment_y += (y + next_y) * cross
    return area // 2, moment_x, moment_y
