"""Cells that were outlined or dotted on a slide, in QuPath or ImageScope."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely

from slideline.datasets.labelled import AMBIGUOUS, UNTYPED, LabelledImage
from slideline.errors import SlidelineError
from slideline.slides.annotations import Annotation, rasterise, read_annotations
from slideline.slides.annotations.annotation import polygons_of
from slideline.slides.reader import Slide, open_slide
from slideline.slides.region import Region

MAX_SIDE_UM = 2000
CONTEXT_UM = 200
# About a nucleus's radius. A wider rim around the outermost marks would hold nuclei that nobody looked at.
REACH_UM = 4
# An outline larger than this is a region that was drawn around cells. So is a smaller one that holds several marks.
MAX_CELL_UM2 = 5000
MIN_BOX_UM2 = 1000
# The brush leaves specks beside what it paints.
MAX_SPECK_UM2 = 3
# Regions that hold this share of the marks say where cells were marked. Others were drawn for another purpose.
BOXED_SHARE = 0.9
IGNORED_CLASSES = ("ambiguous", "ignore")


@dataclass(frozen=True)
class _Mark:
    shape: shapely.Geometry
    name: str
    is_detection: bool

    @classmethod
    def of(cls, annotation: Annotation) -> _Mark:
        name = (annotation.label or UNTYPED).lower()
        return cls(annotation.nucleus or annotation.geometry, name, annotation.is_detection)


def read_outlined_cells(slide_path: Path, annotation_path: Path, mpp: float | None) -> LabelledImage:
    """A published image, all of which was searched, and in which each outline is one cell."""
    with open_slide(slide_path, mpp) as slide:
        marks, ignored = _read_marks(annotation_path, slide)
        cells = [mark for mark in marks if 0 < mark.shape.area * slide.mpp**2 <= MAX_CELL_UM2]
        region = _marked_region(annotation_path, cells, slide)
        return _labelled(slide, region, cells, shapely.box(0, 0, slide.width_px, slide.height_px), ignored)


def read_marked_cells(slide_path: Path, annotation_path: Path, mpp: float | None) -> LabelledImage:
    """The part of a slide that a user marked. Where any dot lies outside the outlines, they too count as dots."""
    with open_slide(slide_path, mpp) as slide:
        marks, ignored = _read_marks(annotation_path, slide)
        cells, boxes = _cells_and_boxes([part for mark in marks for part in _parts(mark, slide.mpp)], slide.mpp)
        cells = _corrected(cells)
        searched = _searched_area(cells, boxes, slide.mpp)
        cells = _lying_in(cells, searched - ignored)
        return _labelled(slide, _marked_region(annotation_path, cells, slide), cells, searched, ignored)


def _read_marks(path: Path, slide: Slide) -> tuple[list[_Mark], shapely.Geometry]:
    """The marks, and the area to ignore. A dot to ignore stands for its nucleus."""
    marks, ignored = [], []
    for annotation in read_annotations(path, slide):
        if not annotation.is_labelled(IGNORED_CLASSES):
            marks.append(_Mark.of(annotation))
        elif shapely.get_dimensions(annotation.geometry) == 0:
            ignored.append(annotation.geometry.buffer(REACH_UM / slide.mpp))
        else:
            ignored.append(annotation.geometry)
    return marks, shapely.union_all(polygons_of(ignored))


def _parts(mark: _Mark, mpp: float) -> list[_Mark]:
    """QuPath's brush and its merging put many cells into one object. The loops of a crossed outline are one cell."""
    if shapely.get_dimensions(mark.shape) == 0:
        return [replace(mark, shape=dot) for dot in shapely.get_parts(mark.shape)]
    parts = list(polygons_of(mark.shape))
    if len(parts) > 1:
        clumps = polygons_of(shapely.union_all(shapely.buffer(parts, 0.01)))
        parts = [shapely.MultiPolygon([part for part in parts if clump.intersects(part)]) for clump in clumps]
        parts = [part for part in parts if part.area * mpp**2 > MAX_SPECK_UM2]
    return [replace(mark, shape=part) for part in parts]


def _cells_and_boxes(marks: list[_Mark], mpp: float) -> tuple[list[_Mark], list[shapely.Geometry]]:
    centres = shapely.STRtree([mark.shape.centroid for mark in marks])
    cells, boxes = [], []
    for mark in marks:
        area_um2 = mark.shape.area * mpp**2
        # Its own centre is among those that it holds.
        if area_um2 > MAX_CELL_UM2 or (area_um2 > MIN_BOX_UM2 and len(centres.query(mark.shape, "covers")) > 2):
            boxes.append(mark.shape)
        else:
            cells.append(mark)
    return cells, boxes


def _corrected(marks: list[_Mark]) -> list[_Mark]:
    """A drawn outline replaces the detections under it. One dot gives an outline its class, and several replace it."""
    drawn = [mark.shape for mark in marks if mark.shape.area and not mark.is_detection]
    areas, centres = shapely.STRtree(drawn), shapely.STRtree([shape.centroid for shape in drawn])

    def is_redrawn(shape: shapely.Geometry) -> bool:
        return len(areas.query(shape.centroid, "within")) + len(centres.query(shape, "contains")) > 0

    marks = [mark for mark in marks if not (mark.is_detection and is_redrawn(mark.shape))]
    outlines, dots = [mark for mark in marks if mark.shape.area], [mark for mark in marks if not mark.shape.area]
    tree = shapely.STRtree([dot.shape for dot in dots])
    taken: set[int] = set()
    kept = []
    for outline in outlines:
        inside = set(tree.query(outline.shape, "covers").tolist()) - taken
        if len(inside) == 1:
            taken |= inside
            name = dots[min(inside)].name
            kept.append(outline if name == UNTYPED else replace(outline, name=name))
        elif not inside:
            kept.append(outline)
    return kept + [dot for index, dot in enumerate(dots) if index not in taken]


def _searched_area(cells: list[_Mark], boxes: list[shapely.Geometry], mpp: float) -> shapely.Geometry:
    """Where a nucleus without a mark was passed over, and not just out of sight."""
    # A box around other boxes is often the whole image's.
    inner = [box for box in boxes if not any(box.covers(other) and other.area < box.area for other in boxes)]
    for area in map(shapely.union_all, (inner, boxes)):
        if len(_lying_in(cells, area)) >= BOXED_SHARE * len(cells):
            return area
    return shapely.GeometryCollection([cell.shape for cell in cells]).convex_hull.buffer(REACH_UM / mpp)


def _lying_in(cells: list[_Mark], area: shapely.Geometry) -> list[_Mark]:
    shapely.prepare(area)
    return [cell for cell in cells if area.intersects(cell.shape.centroid)]


def _marked_region(path: Path, cells: list[_Mark], slide: Slide) -> Region:
    if not cells:
        raise SlidelineError(
            f"{path}: it marks no cells, or only ignored ones. Add dots or outlines, or remove it and its image."
        )
    bounds = shapely.total_bounds([cell.shape for cell in cells])
    marked = Region.between(*np.rint(bounds).astype(int).tolist()).grown(1)
    if marked.within(slide.extent).is_empty:
        raise SlidelineError(f"{path}: its cells lie outside the image. Export them from the same image.")
    if max(marked.width_px, marked.height_px) * slide.mpp > MAX_SIDE_UM:
        raise SlidelineError(
            f"{path}: its cells span more than {MAX_SIDE_UM / 1000:g} mm. Export each field as an image of its own."
        )
    return marked.grown(round(CONTEXT_UM / slide.mpp)).within(slide.extent)


def _labelled(
    slide: Slide, region: Region, cells: list[_Mark], searched: shapely.Geometry, ignored: shapely.Geometry
) -> LabelledImage:
    image, origin = slide.read_downsampled(region, 1), (region.x_px, region.y_px)
    shapes, classes = [cell.shape for cell in cells], [cell.name for cell in cells]
    known = rasterise([searched - ignored], image.shape[:2], origin_px=origin)
    ids = np.where(known, 0, AMBIGUOUS).astype(np.int32)
    if all(shape.area for shape in shapes):
        outlined = rasterise(shapes, ids.shape, origin_px=origin, values=range(1, len(shapes) + 1))
        return LabelledImage(image, slide.mpp, "instances", classes, np.where(outlined, outlined, ids), complete=False)
    dots_xy = shapely.get_coordinates(shapely.centroid(shapes)) - origin - 0.5
    return LabelledImage(image, slide.mpp, "dots", classes, ids, dots_xy, complete=False)
