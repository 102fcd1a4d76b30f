"""Scoring found nuclei against labels of any kind, with classes merged by name."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from slideline.datasets.labelled import AMBIGUOUS, UNTYPED, LabelledImage, merged_class
from slideline.nuclei.outlines import Nuclei
from slideline.slides.annotations.raster import rasterise
from slideline.stats import segmentation
from slideline.stats.detection import PAIRING_RADIUS_UM, DetectionCounts, count_detections, instance_points
from slideline.stats.ratios import ratio

LYMPHOCYTE = "lymphocyte"
INFLAMMATORY = "inflammatory"


class Scorer:
    """Add each image, then read `scores()`. `outlines=False` skips the scores that need rasterised outlines."""

    def __init__(self, model_classes: Sequence[str], outlines: bool = True) -> None:
        self._names = np.array(model_classes)
        self._merged = np.array([merged_class(name) for name in model_classes])
        self._outlines = outlines
        self._images = 0
        self._detections = DetectionCounts()
        self._typed = DetectionCounts()
        self._segmentations: list[segmentation.SegmentationScores | None] = []
        self._panoptic: dict[str, list[segmentation.PanopticScores]] = defaultdict(list)
        self._blobs: Counter[str] = Counter()

    def add(self, truth: LabelledImage, nuclei: Nuclei, tissue: str = "") -> None:
        self._images += 1
        nuclei = nuclei[_labels_at(truth, nuclei) != AMBIGUOUS]
        if truth.kind == "blobs":
            self._add_blobs(truth, nuclei)
            return
        true_classes = np.array([merged_class(name) for name in truth.classes], str)
        classes = self._merged[nuclei.class_indices]
        points = truth.dots_xy
        if truth.kind == "instances":
            ids = np.maximum(truth.ids, 0)
            points, _ = instance_points(ids, np.zeros_like(ids))
            true_classes = true_classes[np.flatnonzero(np.bincount(ids.ravel())[1:])]
            if self._outlines:
                self._add_outlines(truth, true_classes, nuclei, classes, tissue)
        # Labels are in pixel indices, half a pixel short of our coordinates.
        found = nuclei.centres_px - 0.5
        counts = count_detections(points, true_classes, found, classes, PAIRING_RADIUS_UM / truth.mpp)
        self._detections += counts
        # An untyped nucleus says nothing of its call's class, nor does an untyped image of its extra calls' classes.
        if set(true_classes.tolist()) != {UNTYPED}:
            self._typed += DetectionCounts(Counter({k: n for k, n in counts.confusion.items() if k[0] != UNTYPED}))

    def scores(self) -> dict[str, Any]:
        scores: dict[str, Any] = {"images": self._images}
        typed, untyped = self._typed, UNTYPED in self._detections.classes
        if self._segmentations:
            scores["segmentation"] = segmentation.mean_segmentation(self._segmentations)
            if not untyped:
                scores["panoptic"] = segmentation.mean_panoptic(self._panoptic)
        if self._detections.confusion:
            scores["detection"] = self._detections.detection_scores()
            scores["detection"]["type_accuracy"] = typed.detection_scores()["type_accuracy"]
            if typed.paired or typed.missed or not untyped:
                scores["classes"] = {name: _class_scores(typed, str(name)) for name in typed.classes}
        if self._blobs:
            blobs = self._blobs
            precision, recall = ratio(blobs["right_calls"], blobs["calls"]), ratio(blobs["found"], blobs["blobs"])
            f1 = (
                2 * precision * recall / (precision + recall)
                if precision and recall
                else None
                if recall is None
                else 0.0
            )
            scores["lymphocyte_blobs"] = {"precision": precision, "recall": recall, "f1": f1, **blobs}
        return scores

    def _add_outlines(
        self, truth: LabelledImage, true_classes: np.ndarray, nuclei: Nuclei, classes: np.ndarray, tissue: str
    ) -> None:
        ids = rasterise(list(nuclei.polygons()), truth.ids.shape, values=range(1, len(nuclei) + 1))
        ids[truth.ids == AMBIGUOUS] = 0
        overlaps = segmentation.find_overlaps(np.maximum(truth.ids, 0), ids)
        self._segmentations.append(segmentation.segmentation_scores(overlaps))
        drawn = np.flatnonzero(np.bincount(ids.ravel())[1:])
        self._panoptic[tissue].append(segmentation.panoptic_scores(overlaps, true_classes, classes[drawn]))

    def _add_blobs(self, truth: LabelledImage, nuclei: Nuclei) -> None:
        """Blobs cannot be counted, so a call is right if it lies in one, and a blob is found if it holds a call."""
        is_call = self._names == LYMPHOCYTE if LYMPHOCYTE in self._names else self._merged == INFLAMMATORY
        under_calls = _labels_at(truth, nuclei)[is_call[nuclei.class_indices]]
        is_lymphocyte = np.array([False, *(name in (LYMPHOCYTE, INFLAMMATORY) for name in truth.classes)])
        hits = under_calls[is_lymphocyte[under_calls]]
        self._blobs.update(
            calls=len(under_calls), right_calls=len(hits), blobs=int(is_lymphocyte.sum()), found=len(np.unique(hits))
        )


def _class_scores(detections: DetectionCounts, name: str) -> dict[str, Any]:
    scores = detections.class_scores(name)
    return {**scores, "counted_per_true": ratio(scores["predicted"], scores["true"])}


def headline(scores: dict[str, Any]) -> dict[str, float | None]:
    """The few scores that say the most, of those that this kind of label allows."""
    found = {}
    if "segmentation" in scores:
        found["pq"] = scores["segmentation"]["pq"]
    if "detection" in scores:
        found["detection_f1"] = scores["detection"]["f1"]
    if inflammatory := scores.get("classes", {}).get(INFLAMMATORY):
        found["inflammatory_f1"] = inflammatory["integrated"]["f1"]
        found["inflammatory_counted_per_true"] = inflammatory["counted_per_true"]
    if "lymphocyte_blobs" in scores:
        found["lymphocyte_f1"] = scores["lymphocyte_blobs"]["f1"]
    return found


def _labels_at(truth: LabelledImage, nuclei: Nuclei) -> np.ndarray:
    x, y = nuclei.centres_px.astype(int).T
    return truth.ids[y, x]
