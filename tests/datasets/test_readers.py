import json
from collections import Counter

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from slideline.datasets.catalogue import list_items, load_item
from slideline.datasets.labelled import AMBIGUOUS
from slideline.datasets.patches import Evidence, cut_patches
from slideline.datasets.settings import DatasetSettings, PatchSettings
from slideline.datasets.shards import extract_patches, read_patches, read_validation
from slideline.errors import SlidelineError
from slideline.files import read_json
from tests.support import tissue_picture, write_tiff


def items_of(folder, **settings):
    return list_items(folder, DatasetSettings(dataset=folder.name, **settings))


def saved(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, array) if path.suffix == ".npy" else Image.fromarray(array).save(path)


def classes_in(items, split):
    return Counter(name for item in items if item.split == split for name in item.load().classes)


def dotted_set(folder, rows):
    for name, *_ in rows:
        saved(folder / "images" / f"{name}.png", tissue_picture(64, 48))
        (folder / "labels").mkdir(exist_ok=True)
        (folder / "labels" / f"{name}.txt").write_bytes(b"\xef\xbb\xbf10 50 1\r\n30\t20 2\r\n\r\n")
    (folder / "index.csv").write_text("image;patient;split\n" + "".join(";".join(row) + "\n" for row in rows))
    return {"mpp": 0.5, "class_names": ("lymphocyte", "tumour")}


def test_real_sets_have_their_published_counts(shared_data):
    consep, brca, monusac = (items_of(shared_data / "nuclei" / name) for name in ("consep", "brca_m2c", "monusac"))
    assert classes_in(consep, "test") == {"other": 561, "inflammatory": 1638, "epithelial": 3214, "spindle": 3364}
    assert classes_in(brca, "test") == {"lymphocyte": 960, "tumour": 6109, "stromal": 1789}
    assert classes_in(monusac, "test") == {"epithelial": 1188, "lymphocyte": 1558, "macrophage": 46, "neutrophil": 28}
    assert {item.tissue for item in monusac if item.split == "test"} == {"lung"}
    official = next(item for item in monusac if item.name == "TCGA-5P-A9K0-01Z-00-DX1_2").load()
    assert (Counter(official.classes), official.mpp) == ({"lymphocyte": 299, "epithelial": 15}, pytest.approx(0.19448))
    assert sum(len(item.load().classes) for item in items_of(shared_data / "nuclei" / "monuseg_test", mpp=0.25)) == 6697
    for items in (consep, brca, monusac):
        assert len({(item.patient, item.split) for item in items}) == len({item.patient for item in items})


def test_official_consep_classes_are_merged_once(tmp_path):
    ids = np.arange(8.0).repeat(4)[None].repeat(8, 0)
    saved(tmp_path / "Train" / "Images" / "a.png", tissue_picture(32, 8))
    (tmp_path / "Train" / "Labels").mkdir()
    savemat(tmp_path / "Train" / "Labels" / "a.mat", {"inst_map": ids, "type_map": ids, "inst_type": np.c_[1:8]})
    assert items_of(tmp_path)[0].load().classes == ["other", "inflammatory", *["epithelial"] * 2, *["spindle"] * 3]


def test_pannuke_nuclei_are_told_apart_by_channel_and_id(tmp_path):
    masks = np.zeros((1, 32, 32, 6))
    masks[0, :8, :8, 0] = masks[0, :8, 8:16, 1] = 7
    masks[0, 8:, :, 5] = 1
    for fold in (1, 2, 3):
        saved(tmp_path / f"Fold {fold}/images/fold{fold}/images.npy", np.full((1, 32, 32, 3), 200.0))
        saved(tmp_path / f"Fold {fold}/images/fold{fold}/types.npy", np.array(["Lung"]))
        saved(tmp_path / f"Fold {fold}/masks/fold{fold}/masks.npy", masks)
    items = items_of(tmp_path)
    assert {item.name: item.split for item in items} == {"fold3_0": "train", "fold1_0": "validation", "fold2_0": "test"}
    labelled = items[0].load()
    assert labelled.classes == ["neoplastic", "inflammatory"]
    assert np.bincount(labelled.ids.ravel()).tolist() == [896, 64, 64]


def test_dots_are_read_y_first_and_drawn_in_place(tmp_path):
    labelled = items_of(tmp_path, **dotted_set(tmp_path, [("a", "p", "")]))[0].load()
    (patch,) = cut_patches(labelled, PatchSettings(mpp=0.25))
    label = patch.ids[21, 101]
    assert (patch.classes[label], patch.evidence[label]) == ("lymphocyte", Evidence.DOT)
    assert np.argwhere(patch.ids == label).mean(axis=0) == pytest.approx((20.5, 100.5), abs=0.6)


@pytest.mark.fault("Patient leakage")
def test_patients_stay_on_one_side_and_test_images_are_never_stored(tmp_path):
    rows = [(f"{patient}{slide}", patient, "test" if patient == "f" else "") for patient in "abcdef" for slide in "12"]
    settings = DatasetSettings(dataset="x", validation_fraction=0.4, **dotted_set(tmp_path, rows))
    extract_patches(tmp_path, settings, PatchSettings(), out := tmp_path / "out")
    patients = read_json(out / "split.json")["patients"]
    assert sorted(patients["train"] + patients["validation"]) == list("abcde")
    assert (len(read_patches(out)), len(list(read_validation(out))), patients["test"]) == (6, 4, ["f"])


@pytest.mark.fault("Patient leakage")
def test_a_patient_in_training_and_test_is_refused(tmp_path):
    with pytest.raises(SlidelineError, match="patient 'p' is in the test split and in another"):
        items_of(tmp_path, **dotted_set(tmp_path, [("a", "p", "train"), ("b", "p", "test")]))


def test_missing_facts_and_broken_labels_name_the_remedy(tmp_path):
    with pytest.raises(SlidelineError, match="no labelled images"):
        items_of(tmp_path)
    settings = dotted_set(tmp_path, [("a", "p", "")])
    for absent, remedy in (("mpp", "--mpp"), ("class_names", "--class-names")):
        with pytest.raises(SlidelineError, match=remedy):
            items_of(tmp_path, **{key: value for key, value in settings.items() if key != absent})[0].load()
    for text in ("10 fifty 1", "10 50\n20 30\n1 1", "10 500 1"):
        (tmp_path / "labels" / "a.txt").write_text(text)
        with pytest.raises(SlidelineError, match=r"'a' cannot be read|a\.txt"):
            load_item(tmp_path, items_of(tmp_path, **settings)[0])


def test_cells_marked_in_qupath(tmp_path):
    def feature(kind, coordinates, name):
        geometry = {"type": kind, "coordinates": coordinates}
        return {"type": "Feature", "geometry": geometry, "properties": {"classification": {"name": name}}}

    def square(left, side):
        return [[[left, 20], [left + side, 20], [left + side, 20 + side], [left, 20 + side], [left, 20]]]

    for folder in ("images", "annotations"):
        (tmp_path / folder).mkdir()
    marks = [feature("Polygon", square(10, 20), "Tumor"), feature("Polygon", square(100, 30), "Ignore*")]
    for name, features in (
        ("dots", [*marks, feature("MultiPoint", [[60, 70], [90, 70]], "Immune cells")]),
        ("outlines", marks),
    ):
        write_tiff(tmp_path / "images" / f"{name}.tif", tissue_picture(200, 100))
        (tmp_path / "annotations" / f"{name}.geojson").write_text(json.dumps(features))
    dots, outlines = (item.load() for item in items_of(tmp_path))
    assert dots.classes == ["tumor", "immune cells", "immune cells"]
    assert dots.dots_xy.tolist() == [[19.5, 29.5], [59.5, 69.5], [89.5, 69.5]]
    assert (outlines.ids == 1).sum() == 400
    assert (outlines.ids[20:50, 100:130] == AMBIGUOUS).all()
