"""Rectangles on a slide."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Region:
    """A rectangle of pixels; its right and bottom edges are excluded. Level 0's, unless its user says otherwise."""

    x_px: int
    y_px: int
    width_px: int
    height_px: int

    @classmethod
    def between(cls, left: int, top: int, right: int, bottom: int) -> Region:
        return cls(left, top, max(0, right - left), max(0, bottom - top))

    @property
    def right_px(self) -> int:
        return self.x_px + self.width_px

    @property
    def bottom_px(self) -> int:
        return self.y_px + self.height_px

    @property
    def is_empty(self) -> bool:
        return not (self.width_px and self.height_px)

    def grown(self, margin_px: int) -> Region:
        return Region(
            self.x_px - margin_px, self.y_px - margin_px, self.width_px + 2 * margin_px, self.height_px + 2 * margin_px
        )

    def within(self, other: Region) -> Region:
        return Region.between(
            max(self.x_px, other.x_px),
            max(self.y_px, other.y_px),
            min(self.right_px, other.right_px),
            min(self.bottom_px, other.bottom_px),
        )

    def slices(self, outer: Region | None = None) -> tuple[slice, slice]:
        """The rows and columns of this rectangle in an array that holds `outer`, or that starts at the origin."""
        x, y = (self.x_px - outer.x_px, self.y_px - outer.y_px) if outer else (self.x_px, self.y_px)
        return slice(y, y + self.height_px), slice(x, x + self.width_px)
