import cv2
import numpy as np
import openslide
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms

from slideline.errors import SlidelineError
from slideline.slides.reader import Slide, open_slide
from slideline.slides.region import Region
from slideline.slides.vendor import open_vendor
from tests.support import STROMA, damage_tile, tissue_picture, write_tiff

PICTURE = tissue_picture(600, 400, [(100, 100), (431, 287)])


def whole(path):
    with open_slide(path) as slide:
        return slide.read_downsampled(slide.extent, 1)


@pytest.mark.parametrize(
    ("save", "cause"),
    [
        (lambda path: write_tiff(path, PICTURE, None), "no pixel size is recorded"),
        (lambda path: Image.fromarray(PICTURE).save(path, "PNG"), "no pixel size is recorded"),
        (lambda path: Image.fromarray(PICTURE).save(path, "JPEG", dpi=(72, 72)), "352.78 µm per pixel is impossible"),
        (lambda path: write_tiff(path, PICTURE, 0.025), "0.025 µm per pixel is impossible"),
        (lambda path: tifffile.imwrite(path, PICTURE, resolution=(4e4, 2e4), resolutionunit=3), "not square"),
    ],
)
@pytest.mark.fault("Missing or wrong mpp")
def test_an_absent_or_impossible_pixel_size_is_refused_until_given(tmp_path, save, cause):
    save(path := tmp_path / "slide.data")
    with pytest.raises(SlidelineError, match=rf"slide.data: .*{cause}.*--mpp"):
        _ = open_slide(path).mpp
    assert open_slide(path, 0.3).mpp == 0.3


@pytest.mark.parametrize("mpp", [0, -1, 1000, float("nan")])
def test_a_given_pixel_size_must_be_possible(mpp):
    with pytest.raises(SlidelineError, match="the given"):
        _ = Slide.from_array(PICTURE, mpp).mpp


@pytest.mark.parametrize(
    "options",
    [
        {"ome": True, "metadata": {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25}},
        {"ome": True, "metadata": {"PhysicalSizeX": 250, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 0.25}},
        {"imagej": True, "resolution": (4, 4), "metadata": {"unit": "micron"}},
        {"resolution": (101600, 101600), "resolutionunit": "inch", "byteorder": ">", "rowsperstrip": 7},
    ],
)
def test_each_way_of_recording_the_pixel_size(tmp_path, options):
    tifffile.imwrite(path := tmp_path / "slide.tif", PICTURE, **options)
    assert open_slide(path).mpp == pytest.approx(0.25)
    assert np.array_equal(whole(path), PICTURE)


@pytest.mark.fault("16-bit, alpha and greyscale")
@pytest.mark.fault("ICC profiles")
def test_pixel_types_give_the_same_pixels(tmp_path):
    opaque = np.dstack([PICTURE, np.full(PICTURE.shape[:2], 255, np.uint8)])
    write_tiff(tmp_path / "rgba.tif", opaque)
    write_tiff(tmp_path / "deep.tif", PICTURE.astype(np.uint16) * 257)
    tifffile.imwrite(tmp_path / "planar.tif", PICTURE.transpose(2, 0, 1), photometric="rgb", planarconfig="separate")
    cv2.imwrite(str(tmp_path / "deep.png"), PICTURE[..., ::-1].astype(np.uint16) * 257)
    Image.fromarray(opaque).save(tmp_path / "png named.svs", "PNG")
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("LAB")).tobytes()
    write_tiff(tmp_path / "icc.tif", PICTURE, iccprofile=profile)
    for path in tmp_path.iterdir():
        assert np.array_equal(whole(path), PICTURE), path.name


@pytest.mark.parametrize("name", ["grey.png", "grey.tif"])
@pytest.mark.fault("16-bit, alpha and greyscale")
def test_greyscale_is_refused_by_name(tmp_path, name):
    Image.fromarray(PICTURE[..., 0]).save(tmp_path / name)
    with pytest.raises(SlidelineError, match="greyscale"):
        open_slide(tmp_path / name)


@pytest.mark.fault("Transparency read as black")
def test_transparency_reads_as_white_in_every_reader(tmp_path):
    picture = np.zeros((512, 512, 4), np.uint8)
    picture[200:300, 200:300] = (*STROMA, 255)
    Image.fromarray(picture).save(tmp_path / "a.png")
    path = write_tiff(tmp_path / "a.tif", picture, extrasamples=["unassalpha"])
    for pixels in (whole(tmp_path / "a.png"), whole(path), open_vendor(path).levels[0].read(Region(0, 0, 512, 512))):
        assert tuple(pixels[10, 10]) == (255, 255, 255)
        assert tuple(pixels[250, 250]) == STROMA


@pytest.mark.parametrize("through_openslide", [False, True])
@pytest.mark.fault("Level coordinates")
def test_a_coarse_level_covers_each_position_once(tmp_path, through_openslide):
    numbers = np.arange(80, dtype=np.uint8).reshape(8, 10)
    path = write_tiff(
        tmp_path / "grid.tif", np.dstack([np.kron(numbers, np.ones((128, 128), np.uint8))] * 3), 0.25, (1, 4)
    )
    slide = Slide(path, open_vendor(path)) if through_openslide else open_slide(path)
    read = [[slide.read(x * 32, y * 32, 32, 32, 1.0).mean() for x in range(10)] for y in range(8)]
    assert np.array_equal(read, numbers)


@given(mpp=st.floats(0.1, 3), x=st.integers(-20, 300), y=st.integers(-20, 300))
def test_a_pixel_is_the_same_in_every_read(mpp, x, y):
    outer, inner = (Slide.from_array(PICTURE, 0.25) for _ in range(2))
    assert np.array_equal(outer.read(x - 13, y - 7, 90, 80, mpp)[7:47, 13:63], inner.read(x, y, 50, 40, mpp))


@pytest.mark.parametrize("scan_mpp", [0.12, 0.14, 0.19, 0.2275, 0.275, 0.325, 0.35, 0.44])
def test_resampling_keeps_as_much_detail_from_any_scanner(scan_mpp):
    def contrast(mpp):
        # Stripes 1.7 µm apart, averaged over each of the scanner's pixels.
        wave = np.sinc(mpp / 1.7) * np.sin(2 * np.pi * np.arange(1200) * mpp / 1.7)
        scan = np.broadcast_to(np.rint(128 + 100 * wave)[:, None], (64, 1200, 3)).astype(np.uint8)
        return Slide.from_array(scan, mpp).read(4, 4, 255, 4, 0.5).std()

    assert contrast(scan_mpp) == pytest.approx(contrast(0.25), rel=0.05)


@pytest.mark.parametrize("mpp", [0.125, 0.2, 0.263, 0.37, 0.5, 0.61, 1.0])
def test_resampling_keeps_a_mark_in_place(mpp):
    picture = np.full((900, 1500, 3), 255, np.uint8)
    picture[700:740, 1300:1340] = 0
    slide = Slide.from_array(picture, 0.25)
    darkness = 255 - slide.read_downsampled(slide.extent_at(mpp), mpp / 0.25)[..., 0]
    moments = cv2.moments(darkness)
    centre_um = (np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5) * mpp
    assert centre_um == pytest.approx([1320 * 0.25, 720 * 0.25], abs=0.06)


@pytest.mark.fault("One bad slide stops the batch")
def test_damage_is_reported_and_other_tiles_still_read(tmp_path):
    path = write_tiff(tmp_path / "slide.tif", PICTURE, compression="jpeg")
    damage_tile(path, 0)
    for slide in (open_slide(path), Slide(path, open_vendor(path))):
        with pytest.raises(SlidelineError, match=r"slide\.tif: the file is damaged"):
            slide.read(0, 0, 100, 100, 0.25)
        assert slide.read(256, 256, 100, 100, 0.25).mean() < 220


@pytest.mark.fault("Missing or wrong mpp")
def test_broken_files_get_one_line(tmp_path):
    (tmp_path / "empty.svs").touch()
    (tmp_path / "alone.mrxs").write_bytes(b"\xff\xd8")
    (tmp_path / "cut.tif").write_bytes(write_tiff(tmp_path / "cut.tif", PICTURE).read_bytes()[:9000])
    (tmp_path / "header.tif").write_bytes(b"II*\0\xff\xff\xff\x7f")
    for name in ("empty.svs", "alone.mrxs", "cut.tif", "header.tif", "absent.svs"):
        with pytest.raises(SlidelineError, match=rf"{name}: [^\n]*(damaged|no such file)[^\n]*$"):
            whole(tmp_path / name)


@pytest.mark.parametrize(
    "name",
    ["CMU-1-Small-Region.svs", "CMU-1-Small-Region.jpeg.tiff", "CropBreastSlide.tiff", "A9K0_2.svs", "small.svs"],
)
def test_the_fast_decoders_give_openslides_pixels(shared_data, name):
    path = shared_data / "slides" / name
    reference = openslide.OpenSlide(path)
    expected = np.asarray(reference.read_region((0, 0), 0, reference.dimensions).convert("RGB"))
    assert np.abs(whole(path).astype(int) - expected).max() <= 1

    width, height = (side // 2 for side in reference.dimensions)
    halved = cv2.resize(expected[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)
    decoded = open_slide(path).read_downsampled(Region(0, 0, width, height), 2)
    # JPEG 2000's own half size is a wavelet filter, not a mean.
    assert np.abs(decoded.astype(int) - halved).mean() < (5 if name == "A9K0_2.svs" else 2)


@pytest.mark.parametrize(
    ("name", "shape", "mpp", "is_scene"),
    [
        ("scene 2", (200, 300), 0.5, True),
        ("scene 2", (100, 90), 0.5, True),
        ("a.czi #2", (100, 150), 0.5, False),
        ("label image", (100, 90), 0.5, False),
        ("", (100, 90), 20, False),
    ],
)
def test_an_ome_tiff_of_several_scenes_is_refused(tmp_path, name, shape, mpp, is_scene):
    with tifffile.TiffWriter(path := tmp_path / "a.ome.tif") as writer:
        for title, size, pixel in (("scene 1", (200, 300), 0.5), (name, shape, mpp)):
            metadata = {"Name": title, "PhysicalSizeX": pixel, "PhysicalSizeY": pixel}
            writer.write(np.full((*size, 3), 200, np.uint8), photometric="rgb", metadata=metadata)
    if is_scene:
        with pytest.raises(SlidelineError, match="several scenes"):
            open_slide(path)
    else:
        assert open_slide(path).width_px == 300
