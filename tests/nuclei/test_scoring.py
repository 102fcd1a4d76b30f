"""Scores where some nuclei have no class."""

from dataclasses import dataclass

import numpy as np

from slideline.datasets.labelled import UNTYPED, LabelledImage
from slideline.nuclei.scoring import Scorer, headline

CLASSES = ["inflammatory", "epithelial"]
LYMPHOCYTE, TUMOUR = CLASSES


@dataclass
class Calls:
    centres_px: np.ndarray
    class_indices: np.ndarray

    def __getitem__(self, chosen):
        return Calls(self.centres_px[chosen], self.class_indices[chosen])


def scores(*images):
    """Each image is a row of places, with the true and the called class at each. None is no nucleus."""
    scorer = Scorer(CLASSES)
    for pairs in images:
        places = np.c_[10 + 20 * np.arange(len(pairs)), np.full(len(pairs), 10)].astype(float)
        true, called = ([index for index, pair in enumerate(pairs) if pair[side]] for side in (0, 1))
        ids, classes = np.zeros((20, 200), np.int32), [pairs[index][0] for index in true]
        calls = Calls(places[called], np.array([CLASSES.index(pairs[index][1]) for index in called]))
        scorer.add(LabelledImage(np.zeros((20, 200, 3)), 0.5, "dots", classes, ids, places[true]), calls)
    return scorer.scores()


TYPED = [(LYMPHOCYTE, LYMPHOCYTE), (LYMPHOCYTE, TUMOUR), (TUMOUR, TUMOUR), (None, LYMPHOCYTE)]
WITHOUT_TYPES = [(UNTYPED, LYMPHOCYTE), (None, LYMPHOCYTE)]


def test_untyped_nuclei_count_as_detections_and_in_no_class():
    mixed = scores([*TYPED, (UNTYPED, LYMPHOCYTE)])
    assert headline(mixed) == {"detection_f1": 8 / 9, "inflammatory_f1": 0.5, "inflammatory_counted_per_true": 1}
    assert mixed["detection"]["type_accuracy"] == 2 / 3
    assert mixed["classes"] == scores(TYPED)["classes"] == scores(TYPED, WITHOUT_TYPES)["classes"]


def test_an_untyped_set_has_no_class_scores_even_with_an_empty_image():
    untyped = scores(WITHOUT_TYPES, [(None, TUMOUR)])
    assert "classes" not in untyped
    assert (untyped["detection"]["f1"], untyped["detection"]["type_accuracy"]) == (0.5, None)
