"""The manual's commands, as written, on small stand-ins for the user's files and for the profiles that train long.

The cluster's page needs a cluster: tests/cluster runs its verbs.
"""

import shutil

import cv2
import numpy as np
import openpyxl
import pytest
import shapely
from PIL import Image
from scipy.io import savemat

from examples.demo_slide import demo_slide
from slideline.files import read_json
from slideline.models.card import SHIPPED_MODELS, ModelCard
from slideline.slides.annotations import Annotation, write_qupath
from slideline.slides.reader import open_slide
from slideline.study import Study
from slideline.tables import write_csv
from tests.lesions.marks import picture, write_core
from tests.manual.pages import follow, run_python_of
from tests.study.support import write
from tests.support import tissue_picture, write_tiff

BRIEFLY = "training: {steps: 2, checkpoint_steps: 2, batch_size: 2}\n"
SMALL_NETWORK = "{width: 8, imagenet: false, patches: {side_px: 64, stride_px: 64}, training: {steps: 2}}"
DISCS = [(x, y) for x in (30, 90, 150) for y in (30, 90, 150)]


def write_cohort(folder, slides, table, time="time", event="event"):
    (folder / slides).mkdir()
    follow_up = openpyxl.Workbook()
    follow_up.active.append(["patient", time, event])
    with open_slide(demo_slide()) as slide:
        for case, path in enumerate([folder / slides / "0.tif", folder / slides / "1.tif", folder / "slide.svs"]):
            write_tiff(path, slide.read(900, 900 + 200 * case, 300, 300, slide.mpp), slide.mpp)
            follow_up.active.append([f"p{case}", 10 + case, case % 2])
    follow_up.save(folder / table)
    (folder / "slides.csv").write_text("slide,patient\n0,p0\n1,p1\n")


def write_consep(folder):
    for seed, split in enumerate(["Train", "Train", "Test"]):
        image = tissue_picture(180, 180, DISCS, seed=seed)
        ids = cv2.connectedComponents((image[..., 0] < 146).view(np.uint8))[1]
        for part in "Images", "Labels":
            (folder / split / part).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / split / "Images" / f"{seed}.png")
        maps = {"inst_map": ids, "type_map": 2 * (ids > 0), "inst_type": np.full((len(DISCS), 1), 2)}
        savemat(folder / split / "Labels" / f"{seed}.mat", maps)


def test_the_readme_and_counting(tmp_path):
    write_cohort(tmp_path, "scans", "follow-up.xlsx")
    follow("README.md", tmp_path)
    follow("docs/outputs.md", tmp_path)
    run_python_of("docs/outputs.md", tmp_path)
    assert read_json(tmp_path / "counts" / "slide" / "summary.json")["status"] == "counted"
    assert (tmp_path / "lung" / "results" / "main" / "report" / "report.html").exists()


@pytest.mark.parametrize("way", [follow, run_python_of])
def test_a_first_study(tmp_path, way):
    write_cohort(tmp_path, "scans", "follow-up.xlsx")
    way("docs/first-study.md", tmp_path)
    assert read_json(tmp_path / "lung" / "results" / "main" / "slides" / "1" / "summary.json")["status"] == "counted"


def test_the_til_study(tmp_path):
    write_cohort(tmp_path, "slides", "clinical.xlsx")
    columns = {"til_percent": 100, "dss_days": 3000, "dss_event": 2, "age": 90, "stage": 4}
    random = np.random.default_rng(0)
    rows = [{name: random.integers(top) for name, top in columns.items()} for _ in range(60)]
    write_csv(
        tmp_path / "lung.csv", [{"patient": n, "cohort": ["LUAD", "LUSC"][n // 50], **rows[n]} for n in range(60)]
    )
    follow("docs/til-study.md", tmp_path)
    assert (tmp_path / "lung" / "results" / "main" / "report" / "report.html").exists()
    assert read_json(tmp_path / "luad" / "survival.json")["n"] == 50


def test_the_pni_study(tmp_path):
    splits = ["train", "train", "validation", "validation", "test", "test"]
    (tmp_path / "outlines").mkdir()
    for number in range(len(splits)):
        write_core(tmp_path / "slides" / f"{number}.tif", [(20, 30, 90, 90)] * (number % 2), size=(192, 128))
    for outlines in (tmp_path / "slides").glob("*.geojson"):
        shutil.move(outlines, tmp_path / "outlines")
    rows = [{"slide": n, "patient": n, "label": n % 2, "split": split} for n, split in enumerate(splits)]
    write_csv(tmp_path / "slides.csv", rows)
    profile = f"extends: pni-compact\nmembers: 1\nclassifier: {SMALL_NETWORK}\nsegmenter: {SMALL_NETWORK}\n"
    write(tmp_path, {"pni.yaml": profile})
    follow("docs/pni-study.md", tmp_path)
    assert read_json(tmp_path / "prostate" / "results" / "pni" / "report" / "diagnosis.json")["core_auc"] is not None


def test_the_tumour_segmenter(tmp_path):
    pixels = picture(150, 99, [(10, 20, 70, 80)])
    for kind, content in ("images", pixels), ("masks", (pixels[..., 0] < 146).view(np.uint8)):
        (tmp_path / "my-regions" / kind).mkdir(parents=True)
        for name in "a", "test_a":
            Image.fromarray(content).save(tmp_path / "my-regions" / kind / f"{name}.png")
    write(tmp_path, {"my-tumour.yaml": f"extends: tumour\nsource: {{dataset: my-regions}}\nsegmenter: {SMALL_NETWORK}"})
    Study.create(tmp_path / "STUDY")
    follow("docs/tumour-segmenter.md", tmp_path)
    assert ModelCard.load(tmp_path / "STUDY" / "models" / "mine").task == "tumour"


def test_profiles(tmp_path):
    write_consep(tmp_path / "data" / "consep")
    Study.create(tmp_path / "STUDY")
    shutil.copytree(SHIPPED_MODELS / "default", tmp_path / "STUDY" / "results" / "colon" / "model")
    follow("docs/profiles.md", tmp_path)
    assert ModelCard.load(tmp_path / "STUDY" / "models" / "colon-v1").task == "nuclei"
    scores = read_json(tmp_path / "trial" / "results" / "tiny" / "evaluation" / "consep" / "metrics.json")
    assert scores["headline"]["inflammatory_f1"] > 0.8


def test_training_and_adapting_on_one_core(tmp_path, monkeypatch):
    monkeypatch.setenv("SLIDELINE_CORES", "1")
    write_consep(tmp_path / "DATA" / "consep")
    write(tmp_path, {f"profiles/{name}.yaml": f"extends: {name}\n{BRIEFLY}" for name in ("tiny", "adapt")})
    (tmp_path / "corrections" / "images").mkdir(parents=True)
    for seed in range(4):
        write_tiff(tmp_path / "corrections" / "images" / f"{seed}.tif", tissue_picture(180, 180, DISCS, seed=seed))
        cells = [Annotation(shapely.Point(centre).buffer(11), "inflammatory") for centre in DISCS]
        write_qupath(tmp_path / "corrections" / "annotations" / f"{seed}.geojson", cells)
    follow("docs/training.md", tmp_path)
    card = ModelCard.load(tmp_path / "adapted" / "results" / "adapt" / "model")
    assert card.settings["started_from"]["name"] == "default"
    assert card.scores["validation"].keys() == card.scores["validation_before"].keys() > {"score"}


def test_published_methods(tmp_path):
    write_cohort(tmp_path, "scans", "follow-up.xlsx")
    for name in "consep", "pannuke", "monusac":
        write_consep(tmp_path / "data" / name)
    write(tmp_path, {"profiles/hovernet-pannuke-hed.yaml": f"extends: tiny\n{BRIEFLY}"})
    follow("docs/published-methods.md", tmp_path)
    assert "hovernet-pannuke-hed" in (tmp_path / "table.csv").read_text()
    assert list(read_json(tmp_path / "counts" / "slide" / "summary.json")["counts"]) == ["lymphocyte"]


def test_the_viewer(tmp_path):
    Study.create(tmp_path / "lung")
    for folder in "slides", "counts", "more-models":
        (tmp_path / folder).mkdir()
    shutil.copytree(SHIPPED_MODELS / "default", tmp_path / "lung" / "results" / "tuned" / "model")
    follow("docs/viewer.md", tmp_path)
    assert (tmp_path / "serving" / "tuned" / "1" / "saved_model.pb").exists()
