"""Losses of (targets, logits). Targets have two channels: each output's share of lesion, and its weight."""

from collections.abc import Callable
from typing import Any

from keras import ops

FOCAL_ALPHA = 0.25
FOCAL_GAMMA = 2
SMOOTHING = 1e-5

type Loss = Callable[[Any, Any], Any]


def cross_entropy(targets: Any, logits: Any) -> Any:
    return _weighted_mean(targets, ops.softplus(logits) - targets[..., :1] * logits)


def focal(targets: Any, logits: Any) -> Any:
    lesion, p = targets[..., :1], ops.sigmoid(logits)
    missed = FOCAL_ALPHA * lesion * (1 - p) ** FOCAL_GAMMA * ops.softplus(-logits)
    invented = (1 - FOCAL_ALPHA) * (1 - lesion) * p**FOCAL_GAMMA * ops.softplus(logits)
    return _weighted_mean(targets, missed + invented)


def dice(targets: Any, logits: Any) -> Any:
    shared, both = _areas(targets, logits)
    return 1 - (2 * shared + SMOOTHING) / (both + SMOOTHING)


def jaccard(targets: Any, logits: Any) -> Any:
    shared, both = _areas(targets, logits)
    return 1 - (shared + SMOOTHING) / (both - shared + SMOOTHING)


def segmentation_loss(name: str) -> Loss:
    named = {"cross-entropy": cross_entropy, "focal": focal, "dice": dice, "jaccard": jaccard}
    terms = [named[term] for term in name.split("+")]
    return lambda targets, logits: sum(term(targets, logits) for term in terms)


def classification_loss(targets: Any, logits: Any) -> Any:
    """A patch is positive if any pixel is. A second channel of logits is taught where."""
    positive = ops.cast(ops.max(targets[..., 0], (1, 2)) > 0, logits.dtype)
    logit = ops.mean(logits[..., 0], (1, 2))
    loss = ops.mean(ops.softplus(logit) - positive * logit)
    return loss + cross_entropy(targets, logits[..., 1:]) if logits.shape[-1] > 1 else loss


def _weighted_mean(targets: Any, losses: Any) -> Any:
    return ops.sum(targets[..., 1:] * losses) / (ops.sum(targets[..., 1:]) + SMOOTHING)


def _areas(targets: Any, logits: Any) -> tuple[Any, Any]:
    """Over the whole batch: the soft intersection, and the sum of both areas."""
    lesion, weight, p = targets[..., :1], targets[..., 1:], ops.sigmoid(logits)
    return ops.sum(weight * lesion * p), ops.sum(weight * (lesion + p))
