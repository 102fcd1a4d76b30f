from dataclasses import replace

import numpy as np
import pytest

from slideline.datasets.augment import STORED_PREFIX, CropSampler, write_augmented
from slideline.datasets.colour import POLICIES
from slideline.datasets.labelled import LabelledImage
from slideline.datasets.patches import FIRST_LABEL_ID, Evidence, cut_patches
from slideline.datasets.settings import AugmentSettings, PatchSettings, Source
from slideline.datasets.shards import read_patches, write_shards
from slideline.errors import SlidelineError
from slideline.nuclei.training_batches import allowed_classes
from slideline.slides.stains import legacy_hed, legacy_rgb, scale_stains
from tests.support import tissue_picture


@pytest.fixture(scope="module")
def patches():
    image = tissue_picture(400, 400, [(200, 200)], radius=20)
    labelled = LabelledImage(image, 0.25, "instances", ["lymphocyte"], (image[..., 0] < 146).astype(np.int32))
    return list(cut_patches(labelled, PatchSettings()))


def test_the_stain_transform_is_the_papers():
    assert legacy_hed(np.full(3, 255)) == pytest.approx([-1.3295, 0.3882, -0.9689], abs=1e-4)
    picture = tissue_picture(40, 40, [(20, 20)])
    assert np.array_equal(legacy_rgb(legacy_hed(picture)), picture)
    assert np.array_equal(scale_stains(picture, 1, 1), picture)


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("shrink", [1, 2])
def test_crops_are_seeded_and_labels_move_with_the_image(patches, policy, shrink):
    sampler = CropSampler(patches, AugmentSettings(policy=policy, crop_px=256, class_balance=1), shrink)
    crops = [sampler.draw(np.random.default_rng(seed)) for seed in (0, 0, 1, 2, 3)]
    assert np.array_equal(crops[0].image, crops[1].image)
    assert not np.array_equal(crops[0].image, crops[2].image)
    for crop in crops:
        red = crop.image[..., 0].astype(int)
        dark = np.argwhere(red < (red.min() + np.median(red)) / 2)
        label = np.argwhere(crop.ids == FIRST_LABEL_ID)
        assert (dark.mean(axis=0) + 0.5) * shrink == pytest.approx(label.mean(axis=0) + 0.5, abs=0.7)


@pytest.mark.parametrize(
    "kind, setting, softens",
    [("instances", "coarse_share", True), ("instances", "rough_share", False), ("dots", "rough_share", True)],
)
def test_crops_are_softened_but_outlined_ones_never_roughened(patches, kind, setting, softens):
    (patch,) = patches
    noisy = replace(patch, image=np.random.default_rng(0).integers(64, 192, patch.image.shape, np.uint8))
    if kind == "dots":
        noisy = replace(noisy, evidence=np.minimum(patch.evidence, Evidence.DOT))

    def detail(share):
        sampler = CropSampler([noisy], AugmentSettings(crop_px=96, **{setting: share}))
        crops = [sampler.draw(np.random.default_rng(seed)).image for seed in range(40)]
        return np.abs(np.diff(np.array(crops, float), axis=1)).mean()

    assert detail(1) < 0.7 * detail(0) if softens else detail(1) == detail(0)


def test_stored_copies_do_not_depend_on_the_number_of_cores(patches, tmp_path, monkeypatch):
    write_shards(tmp_path, "train", patches)
    for cores in ("1", "4"):
        monkeypatch.setenv("SLIDELINE_CORES", cores)
        write_augmented(tmp_path, AugmentSettings(copies=2, crop_px=200), 5, tmp_path / cores)
    assert len(read_patches(tmp_path / "1", STORED_PREFIX)) == 8
    for path in (tmp_path / "1").iterdir():
        assert path.read_bytes() == (tmp_path / "4" / path.name).read_bytes()


def test_classes_map_by_name():
    source, classes = (
        Source(dataset="x", classes={"stromal": ("spindle", "other")}),
        ("inflammatory", "spindle", "other"),
    )
    allowed = {
        label: allowed_classes(label, source, classes).tolist() for label in ("lymphocyte", "stromal", "untyped")
    }
    assert allowed == {"lymphocyte": [1, 0, 0], "stromal": [0, 1, 1], "untyped": [1, 1, 1]}
    with pytest.raises(SlidelineError, match="'mitosis' maps to none"):
        allowed_classes("mitosis", source, classes)
