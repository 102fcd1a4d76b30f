"""Cells that a user marked. Pixels are 0.5 µm, and the image is 200 µm square."""

import numpy as np
import pytest
import shapely

from slideline.datasets.labelled import AMBIGUOUS
from slideline.datasets.marked import read_marked_cells, read_outlined_cells
from slideline.errors import SlidelineError
from slideline.slides.annotations import Annotation, write_qupath
from tests.support import tissue_picture, write_tiff

NUCLEI = [(x, y) for x in range(10, 400, 20) for y in range(10, 400, 20)]


@pytest.fixture
def read(tmp_path):
    image = write_tiff(tmp_path / "a.tif", tissue_picture(400, 400), 0.5)

    def read(*annotations, reader=read_marked_cells):
        write_qupath(tmp_path / "a.geojson", annotations)
        return reader(image, tmp_path / "a.geojson", None)

    return read


def dots(places, name="inflammatory"):
    return Annotation(shapely.MultiPoint(places), name)


def square(x, y, side=10, name="epithelial", **options):
    return Annotation(shapely.box(x, y, x + side, y + side), name, **options)


def judged(labelled):
    """The nuclei on which a call would count, as right or as wrong."""
    return [(x, y) for x, y in NUCLEI if labelled.ids[y, x] != AMBIGUOUS]


def areas(labelled):
    return np.bincount(np.maximum(labelled.ids, 0).ravel())[1:].tolist()


@pytest.mark.parametrize("side", [80, 160])
@pytest.mark.parametrize("others", [[], [square(0, 0, 400, None)]])
def test_only_the_boxes_that_hold_the_marks_were_searched(read, side, others):
    boxes = [square(0, 0, side, None), square(240, 240, side, None)]
    inside = [place for place in NUCLEI if any(box.geometry.contains(shapely.Point(place)) for box in boxes)]
    labelled = read(*others, *boxes, dots([*inside[1:], (390, 10)]))
    assert judged(labelled) == inside
    assert len(labelled.classes) == len(labelled.dots_xy) == len(inside) - 1


def test_without_boxes_only_the_marked_part_was_searched(read):
    corner = [(x, y) for x, y in NUCLEI if x + y <= 200]
    assert judged(read(dots(corner))) == corner


def test_a_region_that_holds_few_of_the_marks_hides_none(read):
    labelled = read(square(0, 0, 200, "Tumor"), dots(NUCLEI))
    assert (judged(labelled), len(labelled.classes)) == (NUCLEI, len(NUCLEI))


def test_ignored_marks_are_neither_missed_nor_found(read):
    labelled = read(dots(NUCLEI), square(0, 0, 40, "Ignore*"), dots([(110, 110)], "Ignore*"))
    assert len(labelled.classes) == len(judged(labelled)) == len(NUCLEI) - 5
    with pytest.raises(SlidelineError, match="no cells, or only ignored ones"):
        read(dots(NUCLEI), square(0, 0, 400, "Ignore*"))
    with pytest.raises(SlidelineError, match="no cells"):
        read(square(0, 0, 400))


def test_a_painted_object_is_its_cells_and_a_crossed_outline_is_one(read):
    painted = shapely.union_all([square(20, 20).geometry, square(60, 20).geometry, square(90, 20, 2).geometry])
    crossed = shapely.Polygon([(100, 100), (120, 120), (120, 100), (100, 120)])
    assert areas(read(Annotation(painted, "other"), Annotation(crossed, "other"))) == [100, 100, 200]


def test_one_dot_gives_a_detection_its_class_and_several_replace_it(read):
    found = [square(20, 20, is_detection=True), square(60, 20, 20, is_detection=True)]
    labelled = read(*found, dots([(22, 22)]))
    assert (labelled.classes, areas(labelled)) == (["inflammatory", "epithelial"], [100, 400])
    labelled = read(*found, dots([(22, 22)], None), dots([(65, 25), (75, 35)]))
    assert labelled.classes == ["epithelial", "inflammatory", "inflammatory"]
    assert (labelled.dots_xy + 0.5).tolist() == [[25, 25], [65, 25], [75, 35]]


def test_drawn_outlines_join_and_part_detections(read):
    halves = [square(20, 20, is_detection=True), square(30, 20, is_detection=True)]
    parted = [square(100, 100, 8, "other"), square(112, 112, 8, "other")]
    labelled = read(*halves, square(100, 100, 20, is_detection=True), square(20, 15, 20, "spindle"), *parted)
    assert (labelled.classes, areas(labelled)) == (["spindle", "other", "other"], [400, 64, 64])


def test_a_small_box_replaces_no_detections(read):
    found = [square(x, 30, is_detection=True) for x in (30, 60)]
    labelled = read(square(20, 20, 80, None), *found)
    assert (areas(labelled), (labelled.ids != AMBIGUOUS).sum()) == ([100, 100], 80 * 80)


def test_a_published_image_was_searched_all_over(read):
    labelled = read(square(20, 20), square(100, 100, 30, "Ambiguous"), reader=read_outlined_cells)
    assert (areas(labelled), (labelled.ids == AMBIGUOUS).sum()) == ([100], 900)
