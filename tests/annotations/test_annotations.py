import gzip
import json
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from slideline.errors import SlidelineError
from slideline.slides.annotations import (
    Annotation,
    covered_area,
    outline_mask,
    rasterise,
    read_annotations,
    write_qupath,
)

RING = shapely.box(10, 10, 50, 50) - shapely.box(20, 20, 30, 30)
REAL_LABELS = {
    "qupath/classified_bare_list.json": {"Cell": 2, "Nucleus": 2},
    "qupath/single_ellipse.json": {None: 1},
    "qupath/single_multipoint.json": {None: 1},
    "qupath/single_polyline.json": {None: 1},
    "qupath/cell_bare_list.geojson": {"Other": 1},
    "qupath/object_type_bare_list.geojson": {None: 3},
    "qupath/cell_detections.geojson": {"Other": 2},
    "qupath/qupath05.geojson": {None: 3},
    "qupath/holed.geojson": {None: 1},
    "qupath/multipolygon_roi.geojson": {"ROI": 1},
    "qupath/polygons_and_points.geojson": {"class_1": 3, "class_2": 3, None: 3},
    "qupath/mixed_unclassified.geojson": {None: 5},
    "qupath/bare_geometry.geojson": {None: 1},
    "asap/CMU-1_classification.xml": {"malignant": 2, "benign": 3},
    "asap/CMU-1_detection.xml": {"malignant": 22, "benign": 1, "cell": 1},
    "asap/TCGA-G9-6333-11A-01-TS1.xml": {"tissue": 3, "negative": 7},
    "asap/pointset.xml": {None: 1},
    "aperio/TCGA-EJ-5518-01Z-00-DX1.xml": {"CaP": 2, None: 2},
    "aperio/A9K0_2.xml.gz": {"Epithelial": 15, "Lymphocyte": 299},
    "aperio/A9K0_3.xml": {"Neutrophil": 5},
    "aperio/region_text_labels.xml": {None: 8},
    "halo/types.annotations": {"Layer 1": 10},
    "halo/multiple_holes.annotations": {"Layer 1": 1},
    "halo/layers.annotations": {"myfirstlayer": 1, "secondlayer": 2, "thishasafour": 1},
}


def stand_in_slide(x_px=0, y_px=0, size_px=1000, **properties):
    bounds = SimpleNamespace(x_px=x_px, y_px=y_px)
    return SimpleNamespace(bounds=bounds, width_px=size_px, height_px=size_px, mpp=0.5, properties=properties)


def read_text(tmp_path, name, text, slide=None):
    (tmp_path / name).write_text(text)
    return read_annotations(tmp_path / name, slide)


@pytest.fixture
def real(shared_data):
    return lambda name, slide=None: read_annotations(shared_data / "annotations" / name, slide)


@pytest.mark.parametrize("name", REAL_LABELS)
def test_real_files_give_their_objects(real, name):
    annotations = real(name)
    assert Counter(annotation.class_name for annotation in annotations) == REAL_LABELS[name]
    assert all(annotation.geometry.is_valid for annotation in annotations)


@pytest.mark.parametrize(
    ("name", "holes"),
    [("qupath/holed.geojson", 1), ("qupath/bare_geometry.geojson", 26), ("halo/multiple_holes.annotations", 3)],
)
def test_real_holes_are_kept(real, name, holes):
    assert shapely.get_num_interior_rings(shapely.get_parts(covered_area(real(name)))).sum() == holes


def test_real_shapes_and_names(real):
    rectangle, _, ellipse, _, ruler, _, _, pin, stroke, _ = (a.geometry for a in real("halo/types.annotations"))
    assert (rectangle.area, ellipse.area) == (11779**2, pytest.approx(np.pi * 4719**2, rel=1e-3))
    assert (ruler.geom_type, pin.geom_type, stroke.geom_type) == ("LineString", "Point", "LineString")
    # ImageScope records its own measure of each area.
    assert real("aperio/TCGA-EJ-5518-01Z-00-DX1.xml")[0].geometry.area == pytest.approx(29046449.6, rel=1e-3)
    labelled = {a.label: a.geometry.geom_type for a in real("aperio/region_text_labels.xml")}
    assert (labelled["offset"], labelled["fat"], len(labelled)) == ("MultiPoint", "Polygon", 8)
    for cell in real("qupath/cell_detections.geojson") + real("qupath/cell_bare_list.geojson"):
        assert cell.is_detection and 0 < cell.nucleus.area <= cell.geometry.area


def test_ndpa_is_placed_by_its_slide(real):
    name = "ndpa/1_PD43850x_Tg_Ab.ndpi.ndpa"
    offsets = {"hamamatsu.XOffsetFromSlideCentre": "5460350", "hamamatsu.YOffsetFromSlideCentre": "-5311389"}
    annotations = real(name, stand_in_slide(**offsets))
    assert (len(annotations), sum(a.geometry.area > 0 for a in annotations)) == (13, 10)
    assert annotations[0].label == "Reference_Point_1"
    assert annotations[0].geometry.bounds == pytest.approx((499.69, 497.69, 500.31, 498.31))
    with pytest.raises(SlidelineError, match=r"ndpa: .*NDPI file"):
        real(name)


def test_qupath_counts_from_the_scanned_bounds(tmp_path):
    slide = stand_in_slide(300, 400)
    (spot,) = read_text(tmp_path, "a.geojson", '{"type": "Point", "coordinates": [5, 6]}', slide)
    assert spot.geometry == shapely.Point(305, 406)
    write_qupath(tmp_path / "b.geojson", [spot], slide)
    assert json.loads((tmp_path / "b.geojson").read_text())["features"][0]["geometry"]["coordinates"] == [5, 6]
    assert read_annotations(tmp_path / "b.geojson", slide) == read_annotations(tmp_path / "b.geojson") == [spot]


@pytest.mark.fault("Invalid polygons")
def test_written_outlines_are_valid_and_slivers_are_counted(tmp_path):
    bow_tie = shapely.Polygon([(0, 0), (10, 10), (10, 0), (0, 10)])
    drawn = [Annotation(RING, "Tumor", "é"), Annotation(bow_tie), Annotation(shapely.box(0, 0, 9, 0.001))]
    assert write_qupath(tmp_path / "a.geojson", drawn) == 1
    features = json.loads((tmp_path / "a.geojson").read_text())["features"]
    assert all(shapely.geometry.shape(feature["geometry"]).is_valid for feature in features)
    (tmp_path / "a.GEOJSON.gz").write_bytes(gzip.compress((tmp_path / "a.geojson").read_bytes()))
    ring, tie = read_annotations(tmp_path / "a.GEOJSON.gz")
    assert ring.geometry.equals(RING) and (ring.class_name, ring.name, tie.geometry.area) == ("Tumor", "é", 50)


def test_an_island_in_a_hole_survives(tmp_path):
    squares = "".join(
        f'<Region Type="1" NegativeROA="{negative}"><Vertices><Vertex X="{low},0" Y="{low}"/>'
        f'<Vertex X="{100 - low}" Y="{100 - low}"/></Vertices></Region>'
        for low, negative in [(0, 0), (20, 1), (40, 0)]
    )
    found = read_text(tmp_path, "a.xml", f"<Annotations><Annotation>{squares}</Annotation></Annotations>")
    assert [a.geometry.area for a in found] == [100**2 - 60**2, 20**2]


def test_labels_match_whatever_their_case():
    assert Annotation(RING, "Tumor: Positive").is_labelled(["tumor"])
    assert Annotation(RING, "Ignore*").is_labelled(["ignore"])
    assert not Annotation(RING, "Non-tumor").is_labelled(["tumor"])
    assert Annotation(RING, name="PNI 02").is_labelled(["pni"]) and not Annotation(RING, "PNI 0").is_labelled(["pni"])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.qpdata", "", "Export objects as GeoJSON"),
        ("a.geojson", "", "Expecting value"),
        ("a.json", '{"slides": 1}', "'type' is missing"),
        ("a.json", '{"type": "Point", "coordinates": [NaN, 1]}', "finite"),
        ("a.json", '{"type": "Point", "coordinates": [5000, 1]}', "outside the slide"),
        ("a.xml", "<Annotations><Annotation>", "no element found"),
        ("a.xml", "<html/>", "<html>"),
        ("a.xml.gz", "<html/>", "cannot be read"),
    ],
)
def test_bad_files_are_refused_with_the_cause(tmp_path, name, text, message):
    with pytest.raises(SlidelineError, match=f"{name}: .*{message}"):
        read_text(tmp_path, name, text, stand_in_slide())


def test_holes_and_parts_are_drawn_at_any_scale():
    parts = RING | shapely.box(60, 0, 70, 10)
    assert rasterise([parts], (80, 80)).sum() == parts.area
    assert rasterise([parts], (8, 8), downsample=10).sum() == 16
    ids = rasterise(
        [RING, shapely.box(40, 40, 99, 99), shapely.Point(25, 25)], (30, 40), origin_px=(20, 20), values=[7, 9, 3]
    )
    assert Counter(ids.ravel().tolist()) == {0: 300, 7: 700, 9: 200}


@given(st.integers(0, 999), st.floats(0.3, 4))
def test_a_pixel_is_inside_if_its_centre_is(seed, downsample):
    geometry = shapely.make_valid(shapely.Polygon(np.random.default_rng(seed).uniform(-10, 60, (9, 2))))
    y, x = (np.mgrid[:20, :30] + 0.5) * downsample
    drawn = rasterise([geometry], (20, 30), origin_px=(3, -2), downsample=downsample)
    assert np.array_equal(drawn, shapely.contains_xy(geometry, x + 3, y - 2))


@given(arrays(bool, (9, 12), fill=st.nothing()))
def test_a_traced_mask_draws_the_same_mask(mask):
    outline = outline_mask(mask, origin_px=(5, 7), downsample=4)
    assert outline.is_valid and outline.area == 16 * mask.sum()
    assert np.array_equal(rasterise([outline], mask.shape, origin_px=(5, 7), downsample=4), mask)


def test_a_layer_of_negative_regions_alone_marks_areas_to_leave_out(tmp_path):
    corners = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in ((0, 0), (10, 0), (10, 10), (0, 10)))
    region = f'<Region Type="0" NegativeROA="1"><Vertices>{corners}</Vertices></Region>'
    (path := tmp_path / "a.xml").write_text(
        f'<Annotations><Annotation Name="Fold"><Regions>{region}</Regions></Annotation></Annotations>'
    )
    assert [(each.class_name, each.name, each.geometry.area) for each in read_annotations(path)] == [
        ("negative", "Fold", 100)
    ]
