"""Class colours, from the palette of Okabe and Ito, which colour-blind readers can tell apart."""

from collections.abc import Sequence

type Colour = tuple[int, int, int]

GREEN, VERMILION, SKY, YELLOW = (0, 158, 115), (213, 94, 0), (86, 180, 233), (240, 228, 66)
BLUE, ORANGE, PURPLE, BLACK = (0, 114, 178), (230, 159, 0), (204, 121, 167), (0, 0, 0)
_PREFERRED = {
    "inflammatory": YELLOW,
    "lymphocyte": YELLOW,
    "epithelial": VERMILION,
    "spindle": SKY,
    "connective": SKY,
    "other": BLACK,
    "dead": BLACK,
}
_SPARE = (GREEN, BLUE, ORANGE, PURPLE)


def class_colours(classes: Sequence[str]) -> dict[str, Colour]:
    others = [name for name in classes if name not in _PREFERRED]
    return {name: _PREFERRED.get(name) or _SPARE[others.index(name) % len(_SPARE)] for name in classes}


def lymphocyte_class(classes: Sequence[str]) -> str:
    """The class that stands for lymphocytes."""
    return next((name for name in ("lymphocyte", "inflammatory") if name in classes), classes[0])
