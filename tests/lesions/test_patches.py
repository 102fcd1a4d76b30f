import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from slideline.errors import SlidelineError
from slideline.lesions.grid import Grid
from slideline.lesions.labels import find_truth
from slideline.lesions.patches import extract_slide, trainable_shards
from slideline.lesions.sampling import Sampler
from slideline.lesions.settings import AugmentSettings, GridSettings, LabelSettings, SplitSettings
from slideline.lesions.store import Label, Shard, write_shard
from slideline.lesions.subjects import drawn_split, read_entry
from slideline.slides.annotations import Annotation
from slideline.slides.reader import Slide
from slideline.slides.region import Region
from slideline.slides.tissue import Tissue
from tests.lesions.marks import GRID, outlines, picture, slide_and_tissue

ROW = {"patient": "A", "label": "positive", "split": "train"}


def extract(folder, pixels, annotations=(), row=ROW, positive_only=False):
    settings = {"labels": LabelSettings(), "split": SplitSettings(), "patches": GRID, "positive_only": positive_only}
    extract_slide(*slide_and_tissue(pixels), annotations, row, folder, **settings)
    return Shard.load(folder) if folder.exists() else None


@given(st.integers(0, 2**32 - 1), st.integers(20, 90), st.integers(20, 90), st.sampled_from([(32, 16), (46, 23)]))
def test_the_tissue_rule_equals_counting_pixels(seed, width, height, sizes):
    side, stride = sizes
    mask = np.random.default_rng(seed).random((-(-height // 4), -(-width // 4))) < 0.5
    tissue = Tissue(mask, mask, 4, 1, (width, height), "supplied")
    grid = Grid(Slide.from_array(picture(width, height), 1), tissue, GridSettings(side_px=side, stride_px=stride))
    fine = mask.repeat(4, 0).repeat(4, 1)[:height, :width]
    for row, column in np.ndindex(grid.kept.shape):
        part = fine[row * stride :, column * stride :][:side, :side]
        assert grid.kept[row, column] == (2 * part.sum() >= np.prod(np.maximum(part.shape, side / 2)))
    assert (len(grid.kept) - 1) * stride + side >= height


def test_the_papers_scans_are_cut_at_their_own_resolution():
    slide, tissue = slide_and_tissue(picture(1196, 897), 0.45202)
    grid = Grid(slide, tissue, GridSettings(mpp=0.5, side_px=598, stride_px=299))
    assert grid.downsample == 1
    assert [(patch.x_px, patch.y_px) for patch in grid.patches()] == [(x, y) for y in (0, 299) for x in (0, 299, 598)]


def test_a_twin_section_is_dropped_by_pieces_and_not_by_halves():
    # Both sections cross the middle in each direction, and the annotated one is in two fragments.
    annotated, fragment = (100, 100, 1500, 300), (1600, 100, 2300, 300)
    twin = [(100, 900, 2300, 1100), (2900, 100, 3100, 1500)]
    _, tissue = slide_and_tissue(picture(3200, 1600, pieces=[annotated, fragment, *twin]))
    truth = find_truth(tissue, outlines([(200, 150, 260, 210)]), LabelSettings())
    labels = truth.label_mask(Region(0, 0, 3200, 1600), 1)
    assert [labels[y, x] for x, y in [(230, 180), (1000, 200), (2000, 200), (1000, 1000), (3000, 800)]] == [
        2,
        1,
        1,
        0,
        0,
    ]
    assert truth.left_out_mm2 == pytest.approx(0.72, rel=0.08)
    assert find_truth(tissue, [], LabelSettings()).left_out.is_empty
    assert (
        find_truth(tissue, outlines([(200, 150, 260, 210)]), LabelSettings(drop_twin_sections=False)).left_out_mm2 == 0
    )


@pytest.mark.fault("Holes get filled")
def test_holes_and_exclusions_are_honoured_in_labels_and_pixels(tmp_path):
    ring = shapely.box(10, 10, 110, 110) - shapely.box(40, 40, 80, 80)
    annotations = [Annotation(ring, "pni"), *outlines([(100, 0, 128, 128)], "Ignore*")]
    image, labels = extract(tmp_path / "a", picture(128, 128), annotations).read(0)
    assert (labels == Label.LESION).sum() == 90 * 100 - 40 * 40
    assert labels[60, 60] == Label.TISSUE
    assert (labels[:, 100:] == Label.BACKGROUND).all()
    assert image[:, 112:].min() > 250


def test_only_labelled_training_slides_give_patches(tmp_path):
    pixels, marks = picture(256, 128), outlines([(0, 0, 10, 10)])
    assert extract(tmp_path / "a", pixels, marks).positive == [True, False, False]
    assert extract(tmp_path / "b", pixels, row=ROW | {"label": "Negative"}).positive == [False] * 3
    assert extract(tmp_path / "unlabelled", pixels, row={}) is None
    assert extract(tmp_path / "not outlined", pixels).positive == []
    assert extract(tmp_path / "segmenter", pixels, row=ROW | {"label": "0"}, positive_only=True).positive == []
    assert [shard.folder.name for shard in trainable_shards(tmp_path)] == ["a", "b"]

    assert extract(tmp_path / "test", pixels, marks, ROW | {"split": "test"}).positive == []
    with pytest.raises(SlidelineError, match="'A' is in both the train and the test split"):
        trainable_shards(tmp_path)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({}, "no label"),
        (ROW | {"label": "negative"}, "labelled negative but has outlines"),
        (ROW | {"label": "2"}, "Write positive or negative"),
        ({"label": "yes"}, "Give its `patient`"),
        (ROW | {"split": "fold 1"}, "Write train, validation or test"),
    ],
)
def test_a_doubtful_row_is_refused(row, cause):
    with pytest.raises(SlidelineError, match=f"a.svs: .*{cause}"):
        read_entry("a.svs", row, outlined=True)


def test_the_drawn_split_has_the_papers_shares():
    splits = [drawn_split(str(subject), SplitSettings()) for subject in range(5000)]
    shares = [splits.count(split) / 5000 for split in ("test", "validation", "train")]
    assert shares == pytest.approx([0.2, 0.16, 0.64], abs=0.02)


def test_an_epoch_has_each_positive_once_and_fresh_negatives(tmp_path):
    shards = [Shard(tmp_path, "A", "train", [True] * 5 + [False] * 60), Shard(tmp_path, "B", "train", [False, True])]
    sampler = Sampler(shards, 32, AugmentSettings(), negatives_per_positive=4, seed=1)
    first, second = sampler.epoch(0), sampler.epoch(1)
    assert len(first) == len(set(first)) == 30
    assert set(first) & set(second) >= {0, 1, 2, 3, 4, 66}
    assert set(first) != set(second)


@pytest.mark.parametrize("geometry", ["flips", "warp"])
def test_labels_move_with_the_pixels(tmp_path, geometry):
    pixels = picture(64, 64, [(5, 8, 40, 30)])
    write_shard(tmp_path, [(pixels, 1 + (pixels[..., 0] < 146).astype(np.uint8))], 95, "A", "train")
    sampler = Sampler([Shard.load(tmp_path)], 64, AugmentSettings(geometry=geometry, colour="none"), 1, seed=0)
    draws = [sampler.draw(number) for number in range(60)]
    assert all(((image[..., 0] < 146) == (labels == Label.LESION)).mean() > 0.995 for image, labels in draws)
    assert len({labels.tobytes() for _, labels in draws}) == (8 if geometry == "flips" else 60)
    assert np.array_equal(sampler.draw(7)[0], draws[7][0])
