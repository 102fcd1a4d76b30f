"""One drawn object, whichever program drew it."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import shapely
from shapely.geometry.base import BaseGeometry

# Not zero: PNI 0 means none.
_NUMBER_OR_PLURAL = re.compile(r"(?<=[a-z]{3})(s|[ _#-]*0*[1-9]\d*)$")


@dataclass(frozen=True, slots=True)
class Annotation:
    """A valid geometry in level-0 pixels, where (0, 0) is the top-left corner of the first pixel."""

    geometry: BaseGeometry
    class_name: str | None = None
    name: str | None = None
    nucleus: BaseGeometry | None = None
    """The nucleus of a QuPath cell, whose `geometry` is the whole cell."""
    is_detection: bool = False
    """Whether QuPath holds it as a cell, tile or other detection, and not as a drawn region."""
    colour: tuple[int, int, int] | None = None
    measurements: Mapping[str, float | None] = field(default_factory=dict)
    """Like `colour`, written for QuPath to show and not read back."""

    @property
    def label(self) -> str | None:
        """The class or, as many people only name their outlines, the name."""
        return self.class_name or self.name

    def is_labelled(self, labels: Collection[str]) -> bool:
        """Whether its class, a part of a QuPath class such as `Tumor: Positive`, or its name is one of `labels`."""
        base, *details = map(_label_key, (self.class_name or "").split(":"))
        # After a colon, QuPath's `Negative` is a stain's intensity, and no hole.
        own = {_label_key(self.name or ""), _label_key(self.class_name or ""), base, *set(details) - {"negative"}}
        own |= {_NUMBER_OR_PLURAL.sub("", label) for label in own}
        return not own.isdisjoint(map(_label_key, labels))


def _label_key(label: str) -> str:
    return unicodedata.normalize("NFC", label).strip(" *").casefold()


def covered_area(annotations: Iterable[Annotation]) -> BaseGeometry:
    """The union of the annotations' areas. Points and lines add nothing."""
    return shapely.union_all(polygons_of([annotation.geometry for annotation in annotations]))


def polygons_of(geometries: Any) -> Any:
    """Every polygon in one geometry or a list of them, as an array."""
    parts = shapely.get_parts(shapely.get_parts(geometries or []))
    return parts[(shapely.get_type_id(parts) == shapely.GeometryType.POLYGON) & ~shapely.is_empty(parts)]


def repaired(geometry: BaseGeometry) -> BaseGeometry:
    """Freehand outlines often cross themselves. Keep all that they enclose."""
    if not (abs(shapely.get_coordinates(geometry)) < 1e12).all():
        raise ValueError("a coordinate is not a finite number")
    return geometry if geometry.is_valid else shapely.make_valid(geometry, method="structure")
