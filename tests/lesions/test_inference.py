import subprocess
import sys
import tracemalloc

import cv2
import numpy as np
import openslide
import pytest
import shapely
import tifffile

from slideline.lesions import classify, heatmap
from slideline.lesions.ensemble import Ensemble, Geometry, load_ensemble
from slideline.lesions.grid import Grid
from slideline.lesions.labels import find_truth
from slideline.lesions.results import LesionModel, assess_slide, slide_frame
from slideline.lesions.settings import GridSettings, LabelSettings, OutlineSettings
from slideline.lesions.tumour import segment_tumour
from slideline.slides.annotations import covered_area, read_annotations
from slideline.slides.levels import Level, Pyramid, array_level
from slideline.slides.reader import Slide
from slideline.slides.region import Region
from slideline.slides.tissue import Tissue, find_tissue
from tests.lesions.marks import GRID, outlines, picture, slide_and_tissue, write_member, write_model
from tests.support import tissue_picture


def assess(folder, slide, tissue, **options):
    model = LesionModel.load(write_model(folder / "model", **options))
    return assess_slide(slide, tissue, model, OutlineSettings(), folder / "out", folder / "scratch")


def corner_marks(width, height, side):
    return [(x, y, x + side, y + side) for x in (6, width - side - 4) for y in (2, height - side - 8)]


@pytest.mark.parametrize("dense", [True, False])
@pytest.mark.parametrize(("mpp", "downsample"), [(1.0, 1), (0.47, 2)])
def test_corner_marks_land_on_the_right_pixels(tmp_path, dense, mpp, downsample):
    width, height = 2183 * downsample, 389 * downsample
    marks = corner_marks(width, height, 22)
    pixels = picture(width, height, marks)
    slide = Slide(tmp_path / "a.mrxs", Pyramid([array_level(pixels)], bounds=Region(2, 1, width - 2, height - 1)), mpp)
    tissue, marked = find_tissue(slide), pixels[::downsample, ::downsample, 0] < 146

    truth = find_truth(tissue, outlines(marks), LabelSettings())
    assert np.array_equal(truth.label_mask(Region(0, 0, 2183, 389), downsample) == 2, marked)

    summary = assess(tmp_path, slide, tissue, dense=dense)
    assert np.array_equal(tifffile.imread(tmp_path / "out" / "heatmap.tif"), 255 * marked)
    assert summary["heat_map"]["downsample"] == downsample
    for frame in slide, slide_frame(summary):
        assert covered_area(read_annotations(tmp_path / "out" / "lesions.geojson", frame)).equals(truth.lesion)
    seen = [
        shapely.box(p["x_px"], p["y_px"], p["x_px"] + p["side_px"], p["y_px"] + p["side_px"])
        for p in summary["suspicious"]
    ]
    assert all(shapely.intersects(seen, shapely.box(*mark)).sum() == 1 for mark in marks)


def test_a_resampled_scan_keeps_its_places(tmp_path):
    marks = corner_marks(1531, 997, 60)
    summary = assess(tmp_path, *slide_and_tissue(picture(1531, 997, marks), 0.7))
    found = [focus.geometry.bounds for focus in read_annotations(tmp_path / "out" / "lesions.geojson")]
    assert np.array(sorted(found)) == pytest.approx(np.array(marks), abs=1)
    assert summary["heat_map"]["area_mm2"] == pytest.approx(4 * 0.042**2, rel=0.03)


def test_a_focus_across_blocks_is_one_outline_in_a_pyramid(tmp_path):
    summary = assess(tmp_path, *slide_and_tissue(picture(2300, 300, [(600, 100, 2200, 200)])))
    assert summary["heat_map"]["foci"] == 1
    with openslide.OpenSlide(tmp_path / "out" / "heatmap.tif") as heat:
        assert heat.level_dimensions == ((2300, 300), (1150, 150), (575, 75), (288, 38))
        quarter = np.array(heat.read_region((0, 0), 2, (575, 75)))[..., 0]
    assert np.array_equal(quarter, 255 * (picture(575, 75, [(150, 25, 550, 50)])[..., 0] < 146))


def test_large_tiles_score_as_patches_do(tmp_path, monkeypatch):
    monkeypatch.setattr(classify, "TILE_PX", 256)
    pixels = picture(900, 700, [(130, 70, 170, 99), (500, 520, 640, 560)], [(30, 40, 400, 300), (380, 350, 900, 690)])
    grid, scores = Grid(*slide_and_tissue(pixels), GRID), []
    for dense in True, False:
        write_member(tmp_path / str(dense), "classifier", dense, limits=(-4, 40))
        scores.append(classify.patch_probabilities(load_ensemble(tmp_path / str(dense), "classifier", 2), grid))
    assert len(set(scores[0].round(4))) > 4
    assert scores[0] == pytest.approx(scores[1])


def constant(*probabilities, halo_px=None):
    """Members that each give one probability for the left half of an image, and the last one's for the right."""

    def member(probability):
        logits = np.log(np.divide([probability, probabilities[-1]], np.subtract(1, [probability, probabilities[-1]])))
        return lambda images: np.broadcast_to(logits.repeat(images.shape[2] // 2)[:, None], (*images.shape[:3], 1))

    return Ensemble(list(map(member, probabilities)), Geometry(role="segmenter", patches=GRID, halo_px=halo_px))


def test_probabilities_are_averaged_over_members_and_overlaps(tmp_path):
    grid = Grid(*slide_and_tissue(picture(192, 128)), GRID)
    outline = heatmap.write_heat_map(constant(0.68, 0.12), grid, 66, tmp_path / "heat.tif", tmp_path / "scratch")
    assert tifffile.imread(tmp_path / "heat.tif")[5, [5, 70, 150]].tolist() == [102, 66, 31]
    assert outline.equals(shapely.box(0, 0, 128, 128))


def test_members_vote_before_the_maximum():
    def member(dark):
        return lambda images: np.full((1, 1, 1, 1), 9.0 if (images.min() < 100) == dark else -9.0)

    ensemble = Ensemble([member(True), member(False)], Geometry(role="classifier", patches=GRID))
    grid = Grid(*slide_and_tissue(picture(256, 128, [(0, 0, 20, 20)])), GRID)
    assert classify.patch_probabilities(ensemble, grid) == pytest.approx([0.5] * 3)


def test_a_killed_heat_map_resumes(tmp_path):
    grid = Grid(*slide_and_tissue(picture(2300, 128)), GRID)
    first = heatmap.write_heat_map(constant(0.9), grid, 75, tmp_path / "a.tif", tmp_path / "scratch")
    max((tmp_path / "scratch").glob("done-*")).unlink()
    again = heatmap.write_heat_map(constant(0.1), grid, 75, tmp_path / "b.tif", tmp_path / "scratch")
    assert (first.bounds, again.bounds) == ((0, 0, 2300, 128), (0, 0, 1024, 128))


def test_memory_does_not_grow_with_the_slide(tmp_path):
    def peak_bytes(width):
        block = picture(512, 512)
        slide = Slide(tmp_path, Pyramid([Level((width, 512), 1, (512, 512), lambda column, row: block)]), 1.0)
        mask = np.ones((16, width // 32), bool)
        grid = Grid(slide, Tissue(mask, mask, 32, 1, (width, 512), "supplied"), GRID)
        tracemalloc.start()
        heatmap.write_heat_map(constant(0.9, halo_px=16), grid, 75, tmp_path / "a.tif", tmp_path / str(width))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak_bytes(32768) < 1.25 * peak_bytes(4096)


@pytest.mark.parametrize("dense", [True, False])
@pytest.mark.parametrize("pieces", [[], [(100, 100, 160, 160)]])
def test_a_core_without_usable_tissue_is_not_assessed(tmp_path, pieces, dense):
    summary = assess(tmp_path, *slide_and_tissue(picture(400, 300, pieces=pieces)), dense=dense)
    assert (summary["status"], summary["probability"], summary["heat_map"]) == ("not assessed", None, None)


@pytest.mark.parametrize(
    ("mpp", "blur_px", "tint", "warnings"),
    [
        (0.5, 0.1, (1, 1, 1), []),
        (0.5, 8, (1, 1, 1), ["100% of the tissue is out of focus."]),
        (2, 0.1, (1, 1, 1), []),
        (2, 0.1, (0.85, 0.95, 0.5), ["100% of the tissue does not look like H&E."]),
    ],
)
def test_a_flawed_core_is_scored_with_a_warning(tmp_path, mpp, blur_px, tint, warnings):
    pixels = tissue_picture(384, 384, np.mgrid[16:384:32, 16:384:32].reshape(2, -1).T, radius=6)
    pixels = cv2.GaussianBlur(pixels, (0, 0), blur_px) * tint
    summary = assess(tmp_path, *slide_and_tissue(pixels.astype(np.uint8), mpp))
    assert (summary["status"], summary["warnings"]) == ("assessed", warnings)


def test_only_suspicious_cores_are_segmented(tmp_path):
    summary = assess(tmp_path, *slide_and_tissue(picture(400, 300)))
    assert summary["probability"] == pytest.approx(0.018, abs=1e-3)
    assert not (tmp_path / "out" / "heatmap.tif").exists()


def test_the_tumour_mask_lies_on_the_tissue_grid(tmp_path):
    write_member(tmp_path / "model", "segmenter", grid=GridSettings(), task="tumour")
    marks = corner_marks(4403, 1001, 160)
    slide, tissue = slide_and_tissue(picture(4403, 1001, marks), 0.5)
    centres = (np.indices(tissue.mask.shape) + 0.5) * tissue.downsample
    truth = shapely.union_all([shapely.box(*mark) for mark in marks])
    mask = segment_tumour(slide, tissue, tmp_path / "model")
    assert mask[shapely.contains_xy(truth.buffer(-2), *centres[::-1])].all()
    assert not mask[~shapely.contains_xy(truth.buffer(2), *centres[::-1])].any()


def test_inference_imports_nothing_heavy():
    heavy = "{'tensorflow', 'keras', 'scipy', 'pandas', 'python_calamine'}"
    code = f"import sys, slideline.lesions.tumour, slideline.stages.lesions.infer; print({heavy} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
