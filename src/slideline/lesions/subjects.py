"""What the slide table says of each slide, and the split by subject."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from slideline.errors import SlidelineError
from slideline.files import value_sha256
from slideline.lesions.settings import SplitSettings

LABELS = dict.fromkeys(("positive", "yes", "true", "1"), True) | dict.fromkeys(("negative", "no", "false", "0"), False)
SPLITS = {
    "train": "train",
    "training": "train",
    "validation": "validation",
    "valid": "validation",
    "val": "validation",
    "test": "test",
    "testing": "test",
}


@dataclass(frozen=True)
class Entry:
    """A labelled slide's row."""

    subject: str
    positive: bool
    split: str | None
    """As the table gives it."""


def read_entry(name: str, row: Mapping[str, Any], outlined: bool) -> Entry | None:
    """None for a slide without a label, which is neither positive nor negative. `outlined` is of the lesion."""
    if "label" not in row:
        if outlined:
            raise SlidelineError(
                f"{name}: it has outlines of the lesion but no label. Give it a `patient` and the `label` positive "
                "in the slide table."
            )
        return None
    positive, split = LABELS.get(row["label"].strip().casefold()), row.get("split", "").strip().casefold()
    if positive is None:
        raise SlidelineError(f"{name}: its label is {row['label']!r}. Write positive or negative in the slide table.")
    if outlined and not positive:
        raise SlidelineError(f"{name}: it is labelled negative but has outlines of the lesion. Correct one of them.")
    if "patient" not in row:
        raise SlidelineError(
            f"{name}: the split is by subject, and it has none. Give its `patient` in the slide table."
        )
    if split and split not in SPLITS:
        raise SlidelineError(f"{name}: its split is {row['split']!r}. Write train, validation or test, or nothing.")
    return Entry(row["patient"], positive, SPLITS.get(split))


def is_labelled_positive(row: Mapping[str, Any]) -> bool:
    """Whatever else is wrong with the slide or its row."""
    return LABELS.get(row.get("label", "").strip().casefold(), False)


def drawn_split(subject: str, settings: SplitSettings) -> str:
    """A random split that depends on the subject alone, so that nobody changes sides as the cohort grows."""
    draw = int(value_sha256([settings.seed, subject])[:12], 16) / 16**12
    if draw < settings.test:
        return "test"
    return "validation" if draw < settings.test + (1 - settings.test) * settings.validation else "train"


def refuse_leaks(memberships: Iterable[tuple[str, str]]) -> None:
    """Of (subject, split) pairs. Names that differ only in case are one person's."""
    seen: dict[str, tuple[str, str]] = {}
    for subject, split in memberships:
        spelling, first = seen.setdefault(subject.casefold(), (subject, split))
        if first != split:
            also = "" if spelling == subject else f", also spelt {spelling!r},"
            raise SlidelineError(
                f"Subject {subject!r}{also} is in both the {first} and the {split} split. "
                "Give all slides of a subject the same `patient` and `split` in the slide table."
            )
