import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from slideline.errors import SlidelineError
from slideline.nuclei.densities import counted_classes, score_patient, score_regions
from slideline.nuclei.regions import SCORED_CLASS, ZONES, choose_regions
from slideline.nuclei.score_settings import ScoreSettings
from slideline.nuclei.slide_score import exported_outlines
from slideline.slides.annotations import Annotation, rasterise
from slideline.slides.tissue import Tissue

# Scenes are in µm: 10 mm of slide, with tissue from 1 mm to 9 mm.
SECTION = shapely.box(1000, 1000, 9000, 9000)
LEFT_HALF = shapely.box(0, 0, 5000, 10_000)


def mask_of(geometry):
    return rasterise([geometry], (500, 500), downsample=20)


def cells_every(step_um, geometry):
    xy = np.mgrid[0:10_000:step_um, 0:10_000:step_um].reshape(2, -1).T + 0.0
    return xy[shapely.contains_xy(geometry, *(xy + 0.1).T)]


def scored(outlines=(), *, section=SECTION, segmented=None, mpp=1.0, annotations=(), **settings):
    """There are 400 cells per mm² on the left half, and 100 on the right."""
    tissue = Tissue(mask_of(section), np.zeros((500, 500, 3), np.uint8), 20, mpp, (10_000 / mpp,) * 2, "supplied")
    drawn = [Annotation(shapely.transform(shape, lambda xy: xy / mpp), label) for label, shape in outlines]
    segment = None if segmented is None else lambda _: mask_of(segmented)
    regions = choose_regions(tissue, ScoreSettings(**settings), annotations or drawn, segment)
    cells = np.vstack([cells_every(50, LEFT_HALF), cells_every(100, shapely.box(5000, 0, 10_000, 10_000))])
    return regions, score_regions(regions, cells / mpp, mpp)


@pytest.mark.parametrize("mpp", [0.25, 0.263, 0.5])
def test_patches_follow_the_border_and_not_the_glass(mpp):
    regions, score = scored([("Tumor", LEFT_HALF)], mpp=mpp, min_patch_tissue=0.99)
    centres = shapely.get_coordinates([patch.geometry.centroid for patch in regions.scored]) * mpp
    assert centres[:, 0] == pytest.approx(5000, abs=20)
    assert np.abs(np.diff(centres[:, 1])) == pytest.approx([1000] * 7)
    assert (score["score"], score["source"]) == (
        pytest.approx(250, rel=0.05),
        "border patches from the supplied outline",
    )
    zones = {name: (zone["tissue_mm2"], zone["density_per_mm2"]) for name, zone in score["zones"].items()}
    assert (zones["tumour"], zones["stroma"]) == (pytest.approx((32, 400)), pytest.approx((32, 100)))
    assert zones["border"] == pytest.approx((8, 250), rel=0.06)


@given(st.floats(1500, 3400), st.integers(1, 15))
def test_patches_are_consecutive_and_never_overlap(radius_um, limit):
    regions, _ = scored([("tumour", shapely.Point(5000, 5000).buffer(radius_um))], max_patches=limit)
    patches = [patch.geometry for patch in regions.scored]
    assert min(limit, 8) <= len(patches) <= limit
    assert shapely.union_all(patches).area == pytest.approx(len(patches) * 1e6)
    assert all(shapely.distance(patches[:-1], patches[1:]) < 21)


def test_the_segmenters_nests_are_joined_and_an_outline_outranks_it():
    nests = shapely.union_all([shapely.box(x, 1000, x + 300, 9000) for x in range(700, 5000, 400)])
    _, score = scored(segmented=nests | shapely.Point(7000, 7000).buffer(60))
    assert (score["tumour_source"], score["zones"]["tumour"]["tissue_mm2"]) == (
        "tumour segmenter",
        pytest.approx(32, rel=0.02),
    )
    assert scored([("tumour", LEFT_HALF)], segmented=nests)[1]["tumour_source"] == "supplied outline"


@pytest.mark.parametrize(
    ("scene", "problem"),
    [
        ({}, "no tumour is outlined"),
        ({"segmented": shapely.Polygon()}, "no tumour was found"),
        ({"segmented": SECTION}, "meets no other tissue"),
        ({"outlines": [("tumour", SECTION.buffer(-40))]}, "meets no other tissue"),
        ({"outlines": [("tumour", shapely.Point(5000, 5000).buffer(120))]}, "No 1000 µm patch"),
        ({"section": shapely.Polygon(), "regions": "tissue"}, "no tissue"),
        ({"regions": "annotations"}, "No region is drawn"),
        ({"regions": "annotations", "outlines": [("a", shapely.box(0, 0, 500, 500))]}, "hold no tissue"),
    ],
)
def test_no_score_is_invented(scene, problem):
    _, score = scored(**scene)
    assert score["score"] is None and problem in score["problem"]


@pytest.mark.fault("Holes get filled")
def test_own_regions_honour_holes_parts_glass_and_exclusions():
    ring = shapely.box(2000, 2000, 4000, 4000) - shapely.box(2500, 2500, 3500, 3500)
    parts = shapely.box(0, 5000, 2000, 6000) | shapely.box(6000, 5000, 8000, 6000)
    _, score = scored(
        [("ring", ring), ("parts", parts), ("Ignore*", shapely.box(7000, 0, 9000, 9000))], regions="annotations"
    )
    assert [(r["region"], r["tissue_mm2"], r["cells"]) for r in score["regions"]] == [
        ("ring", 3, 1200),
        ("parts", 2, 500),
    ]
    assert scored(regions="tissue")[1]["score"] == 250


@pytest.mark.parametrize("regions", ["border", "annotations"])
@pytest.mark.parametrize("other", ["tumour", "CaP"])
def test_corrected_regions_are_scored_as_given(regions, other):
    _, score = scored([(other, LEFT_HALF), (SCORED_CLASS, shapely.box(6000, 2000, 7000, 3000))], regions=regions)
    assert (score["source"], score["score"], len(score["regions"])) == ("supplied regions", 100, 1)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"regions": "tissue"},
        {"regions": "annotations"},
        {"regions": "annotations", "region_labels": ["tumor"]},
        {"regions": "annotations", "region_labels": ["other", "roi"]},
        {"tumour_labels": ["roi"]},
    ],
)
def test_exported_regions_give_the_same_score_when_they_come_back(settings):
    outlines = [("Tumor", shapely.box(0, 0, 5000, 4000)), ("Tumor", shapely.box(3000, 5000, 7000, 9000))]
    outlines += [("roi", shapely.box(6000, 1000, 8000, 4000)), ("Necrosis", shapely.box(4000, 1500, 6500, 2500))]
    regions, score = scored(outlines, **settings)
    exported = exported_outlines(regions, score, ScoreSettings(**settings))

    def numbers(result):
        return [(row["cells"], row["tissue_mm2"]) for row in (*result["regions"], *result["zones"].values())]

    assert numbers(scored(annotations=exported, **settings)[1]) == numbers(score)
    if len(regions.scored) > 1:
        assert numbers(scored(annotations=exported[:1] + exported[2:], **settings)[1]) == numbers(score)[1:]


def test_another_profiles_corrected_patches_do_not_displace_labelled_regions():
    outlines = [("roi", LEFT_HALF), (SCORED_CLASS, shapely.box(6000, 2000, 7000, 3000))]
    assert scored(outlines, regions="annotations", region_labels=["roi"])[1]["score"] == 400


def test_labels_match_as_people_write_them_and_the_rest_are_listed():
    strips = [shapely.box(1000, top, 5000, top + 1000) for top in range(1000, 9000, 1000)]
    labels = ["Tumor", "Tumor 2", "Tumor: Negative", "tumours", "Necrotic", "Artifacts", "Exclusion", "Nerve"]
    _, score = scored(list(zip(labels, strips, strict=True)))
    assert [score["zones"][zone]["tissue_mm2"] for zone in ("tumour", "stroma")] == [16, 64 - 16 - 12]
    assert score["unused_outlines"] == ["Nerve"]


def test_outlines_and_classes_that_match_nothing_are_refused():
    with pytest.raises(SlidelineError, match=r"labelled 'CaP'.*tumour_labels"):
        scored([("CaP", LEFT_HALF)])
    assert scored([("CaP", LEFT_HALF)], tumour_labels=[])[1]["score"]
    with pytest.raises(SlidelineError, match=r"Choose score\.classes from 'nucleus'"):
        counted_classes(["lymphocyte"], ["nucleus"])


def test_a_patients_score_is_the_median_over_all_regions():
    def slide(*densities):
        zones = {zone: {"cells": densities[0], "tissue_mm2": len(densities)} for zone in ZONES}
        return {
            "regions": [{"density_per_mm2": density} for density in densities],
            "zones": zones,
            "source": "all tissue",
        }

    patient = score_patient([slide(1, 2, 3, None), slide(100)])
    assert (patient["score"], patient["regions"], patient["maximum"], patient["tumour"]) == (2.5, 4, 100, 101 / 5)
    assert score_patient([])["score"] is None
