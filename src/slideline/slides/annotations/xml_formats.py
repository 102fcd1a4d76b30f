"""The XML of ASAP, Aperio ImageScope, HALO and Hamamatsu NDP.view."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from shapely import affinity
from shapely.geometry.base import BaseGeometry

from slideline.errors import SlidelineError
from slideline.slides.annotations.annotation import Annotation, repaired

if TYPE_CHECKING:
    from slideline.slides.reader import Slide

# Files from other programs misuse ImageScope's numbers, so these apply only to shapes of two vertices.
_IMAGESCOPE_TYPES = {"1": "rectangle", "2": "ellipse"}
_POINT_KINDS = ("dot", "pointset", "points", "pin")
_LINE_KINDS = ("ruler", "measurement", "polyline", "line")


def parse_xml(content: bytes, slide: Slide | None) -> list[Annotation]:
    root = ElementTree.fromstring(content)
    if root.tag == "ASAP_Annotations":
        return list(_asap(root))
    if root.tag == "Annotations":
        return [annotation for layer in root.iter("Annotation") for annotation in _layer(layer)]
    if root.tag == "annotations" and all(child.tag == "ndpviewstate" for child in root):
        return list(_ndpa(root, slide))
    raise ValueError(f"its root element is <{root.tag}>")


def _shape(kind: str, vertices: np.ndarray) -> BaseGeometry:
    kind = kind.casefold()
    if kind in _POINT_KINDS or len(vertices) == 1:
        return repaired(shapely.MultiPoint(vertices) if len(vertices) > 1 else shapely.Point(vertices[0]))
    if kind == "ellipse" and len(vertices) in (2, 4):
        return repaired(_ellipse(vertices.mean(axis=0), np.ptp(vertices, axis=0) / 2))
    if kind == "rectangle" and len(vertices) == 2:
        return repaired(shapely.box(*vertices.ravel()))
    is_line = kind in _LINE_KINDS or len(vertices) == 2
    return repaired(shapely.LineString(vertices) if is_line else shapely.Polygon(vertices))


def _ellipse(centre: np.ndarray, radii: np.ndarray) -> BaseGeometry:
    return shapely.transform(shapely.Point(0, 0).buffer(1, quad_segs=32), lambda xy: xy * radii + centre)


def _vertices(pairs: Iterable[tuple[str | None, str | None]]) -> np.ndarray:
    # ASAP and ImageScope write decimal commas on computers set to use them.
    return np.array([[float((text or "").replace(",", ".")) for text in pair] for pair in pairs])


def _asap(root: Element) -> Iterator[Annotation]:
    for node in root.iter("Annotation"):
        ordered = sorted(node.iter("Coordinate"), key=lambda point: float(point.get("Order", 0)))
        if ordered:
            geometry = _shape(node.get("Type", ""), _vertices((point.get("X"), point.get("Y")) for point in ordered))
            group = node.get("PartOfGroup")
            yield Annotation(geometry, None if group in ("None", "") else group, node.get("Name"))


def _layer(layer: Element) -> Iterator[Annotation]:
    """ImageScope and HALO share a layout: a layer gives the class, and its negative regions cut its other ones."""
    class_name = _layer_class(layer)
    drawn: list[Annotation] = []
    holes: list[BaseGeometry] = []
    for region in layer.iter("Region"):
        vertices = _vertices((point.get("X"), point.get("Y")) for point in region.iterfind("Vertices/*"))
        if not len(vertices):
            continue
        kind = region.get("GeoShape") or region.get("Type", "")
        kind = _IMAGESCOPE_TYPES.get(kind, kind) if len(vertices) == 2 else kind
        geometry = _shape("line" if region.get("HasEndcaps") == "1" else kind, vertices)
        if region.get("NegativeROA") == "1":
            holes.append(geometry)
        else:
            drawn.append(Annotation(geometry, class_name, region.get("Text") or None))
    if not drawn:  # with nothing of their own to cut, they are meant for the other layers
        yield from (Annotation(hole, "negative", class_name) for hole in holes)
    tree = shapely.STRtree(holes)
    for annotation in drawn:
        # A region drawn inside a hole is an island, which that hole leaves whole.
        cuts = [
            holes[index] for index in tree.query(annotation.geometry) if not holes[index].covers(annotation.geometry)
        ]
        yield replace(annotation, geometry=annotation.geometry - shapely.union_all(cuts)) if cuts else annotation


def _layer_class(layer: Element) -> str | None:
    """The attribute outranks the layer's own name, which is often just `Layer 2`. `Description` is a default."""
    for attribute in layer.iterfind("Attributes/Attribute"):
        if attribute.get("Name") not in ("Description", "", None):
            return attribute.get("Name")
    described = layer.find("Attributes/Attribute[@Name='Description']")
    return layer.get("Name") or (described.get("Value") or None if described is not None else None)


def _ndpa(root: Element, slide: Slide | None) -> Iterator[Annotation]:
    to_pixels = _nanometres_to_pixels(slide)
    for view in root:
        for node in view.iterfind("annotation"):
            yield Annotation(
                affinity.affine_transform(_ndpa_shape(node), to_pixels), name=view.findtext("title") or None
            )


def _ndpa_shape(node: Element) -> BaseGeometry:
    if points := node.findall("pointlist/point"):
        kind = "line" if node.findtext("closed") == "0" else "polygon"
        return _shape(kind, _vertices((point.findtext("x"), point.findtext("y")) for point in points))
    if node.find("x1") is not None:
        return _shape("line", _vertices((node.findtext(f"x{end}"), node.findtext(f"y{end}")) for end in "12"))
    centre = _vertices([(node.findtext("x"), node.findtext("y"))])
    if radius := node.findtext("radius"):
        return _shape("ellipse", centre + np.array([[-1], [1]]) * float(radius))
    return _shape("pin", centre)


def _nanometres_to_pixels(slide: Slide | None) -> list[float]:
    """NDPA counts from the centre of the glass, and the NDPI file records where its own centre lies on the glass."""
    offsets = [slide.properties.get(f"hamamatsu.{axis}OffsetFromSlideCentre") for axis in "XY"] if slide else []
    if slide is None or None in offsets:
        raise SlidelineError(
            "NDPA outlines can be placed only on the NDPI file that they were drawn on. Give that slide."
        )
    x_scale, y_scale = (1e-3 / float(slide.properties.get(f"openslide.mpp-{axis}", slide.mpp)) for axis in "xy")
    x_nm, y_nm = (float(str(offset)) for offset in offsets)
    return [x_scale, 0, 0, y_scale, slide.width_px / 2 - x_nm * x_scale, slide.height_px / 2 - y_nm * y_scale]
