import io

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from slideline.errors import SlidelineError
from slideline.slides.quality import check_slide, measure, stain_range
from slideline.slides.reader import Slide, open_slide
from slideline.slides.region import Region
from slideline.slides.settings import TissueSettings
from slideline.slides.stains import scale_stains
from slideline.slides.tiling import tissue_tiles
from slideline.slides.tissue import Tissue, find_tissue
from tests.support import GLASS, STROMA, tissue_picture


def share(tissue, x, y, width, height):
    return tissue.mask[Region(x, y, width, height).slices()].mean()


@pytest.mark.parametrize("glass", [GLASS, (228, 222, 232), (245, 224, 236), (220, 198, 215), (255, 255, 255)])
@pytest.mark.fault("Pale, fatty or pen-marked slides")
def test_pale_tissue_stays_and_glass_ink_and_fat_go(glass):
    picture = np.full((400, 600, 3), glass, np.uint8)
    picture[50:350, 20:180] = (150, 70, 150)
    grain = np.random.default_rng(0).integers(-4, 5, (300, 160, 1))
    picture[50:350, 220:380] = np.array(glass) - (8, 24, 10) + grain
    picture[50:350:14, 420:580] = picture[50:350, 420:580:14] = STROMA
    for row, ink in ((100, (40, 140, 90)), (180, (30, 60, 170)), (260, (25, 25, 30))):
        picture[row : row + 20] = ink
    tissue = find_tissue(Slide.from_array(picture, 8))
    assert share(tissue, 25, 290, 150, 55) == share(tissue, 225, 290, 150, 55) == 1
    assert share(tissue, 0, 0, 600, 45) == 0
    assert [share(tissue, 0, row, 600, 20) for row in (100, 180, 260)] == [0, 0, 0]
    assert share(tissue, 420, 290, 155, 55) < 0.4
    assert tissue.ink_mm2 == pytest.approx(3 * 20 * 600 * 0.008**2, rel=0.25)


def test_an_image_that_is_all_tissue_has_its_exact_area():
    tissue = find_tissue(Slide.from_array(tissue_picture(1003, 517), 0.263))
    assert tissue.area_mm2 == pytest.approx(1003 * 517 * 0.263e-3**2)


@pytest.mark.parametrize("method", ["colour", "laplacian"])
def test_a_blank_slide_has_no_tissue(method):
    blank = np.random.default_rng(0).normal(240, 2, (800, 800, 3)).astype(np.uint8)
    assert find_tissue(Slide.from_array(blank, 2), TissueSettings(method=method)).area_mm2 == 0


@pytest.mark.parametrize(
    ("picture", "cause"),
    [
        (np.where(tissue_picture(400, 400, [(99, 99)], 60) < 100, (0, 0, 200), 0), "fluorescence"),
        (tissue_picture(400, 400)[..., [1, 1, 1]], "all grey"),
    ],
)
def test_scans_that_are_not_brightfield_colour_are_refused(picture, cause):
    with pytest.raises(SlidelineError, match=cause):
        find_tissue(Slide.from_array(picture.astype(np.uint8), 0.5))


@pytest.mark.fault("Pale, fatty or pen-marked slides")
def test_a_supplied_mask_replaces_the_method_and_survives_saving(tmp_path):
    mask = np.zeros((50, 100), np.uint8)
    mask[:, :25] = 1
    Image.fromarray(mask).save(tmp_path / "mask.png")
    slide = Slide.from_array(tissue_picture(1600, 800), 0.5)
    find_tissue(slide, supplied_mask=tmp_path / "mask.png").save(tmp_path)
    assert Tissue.load(tmp_path).area_mm2 == pytest.approx(0.8 * 0.4 / 4)
    with pytest.raises(SlidelineError, match="proportions"):
        find_tissue(Slide.from_array(tissue_picture(800, 800), 0.5), supplied_mask=tmp_path / "mask.png")


def test_both_methods_agree_on_real_slides(shared_data):
    for name, low, high in (("CMU-1-Small-Region.svs", 0.33, 0.45), ("camelyon_jpeg.dcm", 0.15, 0.32)):
        slide = open_slide(shared_data / "slides" / name)
        colour, texture = (find_tissue(slide, TissueSettings(method=method)).mask for method in ("colour", "laplacian"))
        assert low < colour.mean() < high
        assert (colour == texture).mean() > 0.8


@given(seed=st.integers(0, 999), side=st.integers(64, 900), stride=st.sampled_from([1, 8, 80]))
def test_tiles_cover_each_tissue_pixel_once(seed, side, stride):
    random = np.random.default_rng(seed)
    mask = cv2.resize(random.random((5, 6)), (94, 77)) > 0.6
    tissue = Tissue(mask, np.zeros((77, 94, 3), np.uint8), 8, 0.25, (3001, 2450), "colour")
    covered = np.zeros((1225, 1501), np.uint8)
    for tile in tissue_tiles(tissue, Region(0, 0, 1501, 1225), 0.5, side, stride, 56):
        assert tile.x_px % stride == tile.y_px % stride == 0
        covered[tile.slices()] += 1
    assert covered.max() <= 1
    assert covered[mask.repeat(16, 0).repeat(16, 1)[:1225, :1501]].all()


def test_blur_and_strange_stains_are_flagged_where_they_are(shared_data):
    image = training_image(shared_data, "train_1")
    image = cv2.resize(image, (512, 512), interpolation=cv2.INTER_AREA)
    known = stain_range(image[y : y + 128, x : x + 128] for x in (0, 128, 256, 384) for y in (0, 128, 256, 384))
    parts = [image, cv2.GaussianBlur(image, (0, 0), 2.5), scale_stains(image, 3, 1), image[..., [1, 0, 2]]]
    slide = Slide.from_array(np.hstack(parts), 0.5)
    everywhere = Tissue(np.ones((64, 256), bool), slide.read(0, 0, 256, 64, 4), 4, 0.5, (2048, 512), "supplied")
    found = check_slide(slide, everywhere, known)
    assert {region["x_px"]: region["flags"][0] for region in found["regions"]} == {
        512: "blurred",
        1024: "unusual_stain",
        1536: "not_he",
    }
    assert len(found["warnings"]) == 3


@pytest.mark.fault("Stain normalisation fails")
def test_white_and_single_stain_samples_give_no_nan():
    assert measure(np.full((128, 128, 3), 255, np.uint8)) is None
    assert np.isfinite(list(vars(measure(np.full((128, 128, 3), STROMA, np.uint8))).values())).all()


def test_smooth_pink_colloid_is_no_tinted_glass():
    picture = np.full((300, 300, 3), (235, 205, 225), np.uint8)
    picture[::40] = GLASS
    assert find_tissue(Slide.from_array(picture, 8)).mask.mean() > 0.95


@pytest.mark.parametrize("rows", [[255, 255, 0, 0], [1, 2, 0, 0], [[255, 255]] * 2 + [[255, 0]] * 2])
def test_a_mask_may_hold_class_numbers_or_be_transparent(tmp_path, rows):
    Image.fromarray(np.array(rows, np.uint8)[:, None].repeat(4, axis=1)).save(mask := tmp_path / "mask.png")
    assert find_tissue(Slide.from_array(tissue_picture(320, 320), 0.5), supplied_mask=mask).mask.mean() == 0.5


def training_image(shared_data, name):
    return np.array(Image.open(shared_data / "nuclei" / "consep" / "Train" / "Images" / f"{name}.png").convert("RGB"))


def flagged_shares(image, mpp):
    slide = Slide.from_array(image, mpp)
    return check_slide(slide, find_tissue(slide), {})["flagged_share"]


@pytest.mark.parametrize("jpeg_quality", [100, 70, 30])
@pytest.mark.parametrize(("blur_um", "blurred"), [(0, 0), (3, 1), (5, 1), (8, 1)])
def test_heavy_blur_is_flagged_whatever_noise_compression_adds(shared_data, blur_um, blurred, jpeg_quality):
    image = training_image(shared_data, "train_1")
    image = cv2.GaussianBlur(image, (0, 0), blur_um / 0.25) if blur_um else image
    Image.fromarray(image).save(stored := io.BytesIO(), "JPEG", quality=jpeg_quality)
    assert flagged_shares(np.array(Image.open(stored)), 0.25)["blurred"] == blurred


def test_ink_does_not_speak_for_its_tissue_and_an_immunostain_does(shared_data):
    assert flagged_shares(training_image(shared_data, "train_12"), 0.25)["not_he"] == 0
    with open_slide(shared_data / "slides" / "1065626.svs") as slide:
        assert check_slide(slide, find_tissue(slide), {})["flagged_share"]["not_he"] > 0.8


def test_a_flagged_share_is_of_the_tissue_and_not_of_the_samples():
    picture = np.full((512, 1024, 3), GLASS, np.uint8)
    picture[:, :512] = tissue_picture(512, 512)
    picture[:128, 896:] = (190, 150, 110)
    assert flagged_shares(picture, 0.5)["not_he"] == pytest.approx(1 / 17, abs=0.005)
