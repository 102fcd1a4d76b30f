"""Detection and classification scores from nuclei as points, so that dot labels serve as well as outlines."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from slideline.stats.matching import best_matching
from slideline.stats.ratios import ratio

PAIRING_RADIUS_UM = 3.0


def instance_points(instances: np.ndarray, types: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each nucleus's mean (x, y) pixel position and its commonest value in `types`, in order of id."""
    y, x = np.nonzero(instances)
    if not len(y):
        return np.zeros((0, 2)), np.zeros(0, int)
    _, index, areas = np.unique(instances[y, x], return_inverse=True, return_counts=True)
    points = np.column_stack([np.bincount(index, x), np.bincount(index, y)]) / areas[:, None]
    pixel_types = types[y, x].astype(int)
    type_count = pixel_types.max() + 1
    votes = np.bincount(index * type_count + pixel_types, minlength=len(areas) * type_count)
    return points, votes.reshape(-1, type_count).argmax(axis=1)


def pair_points(
    true: np.ndarray, predicted: np.ndarray, radius: float, *, radius_first: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Pair two N×2 arrays one to one, and return the indices of the pairs in each.

    Published figures take the assignment of least total distance and only then drop pairs beyond the radius.
    `radius_first` finds as many pairs as the radius allows, and its cost suits whole slides.
    """
    if not len(true) or not len(predicted):
        return np.zeros(0, int), np.zeros(0, int)
    if radius_first:
        near = KDTree(true).sparse_distance_matrix(KDTree(predicted), radius, output_type="ndarray")
        # One more pair outweighs any saving in distance.
        chosen = best_matching(near["i"], near["j"], radius * (len(true) + 1) - near["v"])
        return near["i"][chosen], near["j"][chosen]
    distances = cdist(true, predicted)
    rows, columns = linear_sum_assignment(distances)
    close = distances[rows, columns] <= radius
    return rows[close], columns[close]


@dataclass(frozen=True, slots=True)
class DetectionCounts:
    """Nuclei by (true class, predicted class), with None for a missing partner. Add images before taking scores."""

    confusion: Counter[tuple[Hashable, Hashable]] = field(default_factory=Counter)

    def __add__(self, other: DetectionCounts) -> DetectionCounts:
        return DetectionCounts(self.confusion + other.confusion)

    @property
    def classes(self) -> list[Hashable]:
        return sorted({name for pair in self.confusion for name in pair if name is not None}, key=str)

    @property
    def missed(self) -> int:
        return sum(self.confusion[name, None] for name in self.classes)

    @property
    def extra(self) -> int:
        return sum(self.confusion[None, name] for name in self.classes)

    @property
    def paired(self) -> int:
        return self.confusion.total() - self.missed - self.extra

    def detection_scores(self) -> dict[str, float | None]:
        agreeing = sum(self.confusion[name, name] for name in self.classes)
        return {**_f1_family(self.paired, self.extra, self.missed), "type_accuracy": ratio(agreeing, self.paired)}

    def class_scores(self, name: Hashable) -> dict[str, Any]:
        """The three families of F1 for one class, in the form that Shvetsov et al.'s code computes.

        `paired` looks at pairs only. `integrated` adds missed and extra nuclei. `weighted`, HoVer-Net's, also
        counts wrong classes twice. `as_written` holds the forms that their text gives where it differs.
        """
        others = [other for other in self.classes if other != name]
        right = self.confusion[name, name]
        called_wrongly = sum(self.confusion[other, name] for other in others)
        called_other = sum(self.confusion[name, other] for other in others)
        extra, missed = self.confusion[None, name], self.confusion[name, None]
        involved = right + called_wrongly + called_other
        other_pairs, other_extra = self.paired - involved, self.extra - extra
        return {
            "true": right + called_other + missed,
            "predicted": right + called_wrongly + extra,
            "detection_recall": ratio(right + called_wrongly, right + called_wrongly + missed),
            "paired": {"accuracy": ratio(right, involved), **_f1_family(right, called_wrongly, called_other)},
            "integrated": {
                "accuracy": ratio(right + other_extra, involved + self.extra + missed),
                **_f1_family(right, called_wrongly + extra, called_other + missed),
            },
            "weighted": _f1_family(right, 2 * called_wrongly + extra, 2 * called_other + missed),
            "as_written": {
                "detection_recall": ratio(right + called_other, right + called_other + missed),
                "paired_accuracy": ratio(right + other_pairs, self.paired),
                "integrated_accuracy": ratio(right + other_pairs + other_extra, self.paired + self.extra + missed),
            },
        }


def _f1_family(hits: int, false_calls: int, misses: int) -> dict[str, float | None]:
    return {
        "precision": ratio(hits, hits + false_calls),
        "recall": ratio(hits, hits + misses),
        "f1": ratio(2 * hits, 2 * hits + false_calls + misses),
    }


def count_detections(
    true_points: np.ndarray,
    true_classes: np.ndarray,
    predicted_points: np.ndarray,
    predicted_classes: np.ndarray,
    radius: float,
    *,
    radius_first: bool = False,
) -> DetectionCounts:
    """Count one image. Classes are numbers or names, one per point; the radius is in the points' unit."""
    true, predicted = pair_points(true_points, predicted_points, radius, radius_first=radius_first)
    confusion: Counter[tuple[Hashable, Hashable]] = Counter()
    confusion.update(zip(true_classes[true].tolist(), predicted_classes[predicted].tolist(), strict=True))
    confusion.update((name, None) for name in np.delete(true_classes, true).tolist())
    confusion.update((None, name) for name in np.delete(predicted_classes, predicted).tolist())
    return DetectionCounts(confusion)
