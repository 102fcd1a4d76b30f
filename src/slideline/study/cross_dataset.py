"""The cross-data-set table: each profile's nucleus model on each of its test sets, with classes merged by name."""

from typing import Any

type Row = dict[str, Any]

SEGMENTATION = ("dice", "dice2", "aji", "aji_plus", "dq", "sq", "pq")
# The two that every public set has. Shvetsov et al. call the second "cancer".
CLASSES = ("inflammatory", "epithelial")
F1_FAMILY = ("precision", "recall", "f1")

PRINTED_COLUMNS = {
    "pq": "PQ",
    "detection_f1": "detection F1",
    "inflammatory_integrated_f1": "inflammatory F1",
    "inflammatory_counted_per_true": "counted/true",
    "epithelial_integrated_f1": "epithelial F1",
    "lymphocyte_blobs_precision": "blob precision",
    "lymphocyte_blobs_recall": "blob recall",
}


def table_row(profile: str, metrics: dict[str, Any]) -> Row:
    """One result of `evaluate`. A score is None where the labels cannot give it, or the model lacks the class."""
    row = {
        "test_set": metrics["dataset"],
        "profile": profile,
        "split": metrics["split"],
        "images": metrics["images"],
        "patients_seen_in_training": len(metrics["patients_seen_in_training"]),
        **_chosen("", metrics.get("segmentation", {}), SEGMENTATION),
        **_chosen("", metrics.get("panoptic", {}), ("bpq", "mpq")),
        **_chosen("detection_", metrics.get("detection", {}), (*F1_FAMILY, "type_accuracy")),
    }
    for name in CLASSES:
        scores = metrics.get("classes", {}).get(name, {}) if name in metrics["model_classes"] else {}
        row |= _chosen(f"{name}_", scores, ("counted_per_true", "detection_recall"))
        for family in "integrated", "paired":
            row |= _chosen(f"{name}_{family}_", scores.get(family, {}), ("accuracy", *F1_FAMILY))
        row |= _chosen(f"{name}_weighted_", scores.get("weighted", {}), F1_FAMILY)
    return row | _chosen("lymphocyte_blobs_", metrics.get("lymphocyte_blobs", {}), F1_FAMILY)


def _chosen(prefix: str, scores: dict[str, Any], names: tuple[str, ...]) -> Row:
    return {prefix + name: scores.get(name) for name in names}
