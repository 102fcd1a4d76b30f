import json
import shutil
from html import unescape

import numpy as np
import pytest
import shapely
import tifffile
from PIL import Image

from examples.demo import cut_cohort, simulate_follow_up
from examples.demo_slide import demo_slide
from slideline.files import file_sha256
from slideline.nuclei.densities import read_cells
from slideline.slides.annotations import Annotation, read_annotations, write_qupath
from slideline.study import RunOptions, Study
from slideline.study.provenance import provenance
from slideline.tables import read_table
from tests.support import tissue_picture

PROFILE = """
task: nuclei
score: {patch_um: 150, border_um: 50, segmenter: null}
survival: {time: months, event: status, simulated: true, permutations: 99}
"""


def page_of(results):
    return (results / "report" / "report.html").read_text()


@pytest.fixture(scope="module")
def scored_study(tmp_path_factory):
    """Pieces 1 and 2 are one patient's. Piece 5 has no outline, 6 has no patient, and 7 is blank; 8 is no slide."""
    folder = tmp_path_factory.mktemp("til")
    cut_cohort(demo_slide(), folder, 6)
    (folder / "slides" / "piece-05.geojson").unlink()
    blank = np.full((300, 300, 3), 243, np.uint8)
    tifffile.imwrite(folder / "slides" / "piece-07.tif", blank, resolution=(2e4, 2e4), resolutionunit="CENTIMETER")
    (folder / "slides" / "piece-08.tif").write_text("damaged")
    patients = dict(zip((1, 2, 3, 4, 5, 7, 8), ("007", "007", "=b", "<c>", "d", "e", "f"), strict=True))
    (folder / "slides.csv").write_text(
        "slide,patient\n" + "".join(f"piece-0{n}.tif,{p}\n" for n, p in patients.items())
    )
    (folder / "main.yaml").write_text(PROFILE)
    study = Study.create(folder / "study")
    study.add([folder / "slides", folder / "slides.csv", folder / "main.yaml"], replace=True)
    study.run(RunOptions(cores=1))
    return folder / "study"


def test_without_follow_up_the_report_has_scores_and_every_slide(scored_study):
    results = scored_study / "results" / "main"
    page = page_of(results)
    for text in (
        "no clinical table",
        "no tumour is outlined",
        "has no tissue",
        "Slides that failed: 1 of 8",
        "SHA-256",
    ):
        assert text in page
    assert page.count("data:image/jpeg") == 7 and "<c>" not in page
    regions, patients = (
        read_table(results / "report" / "tables" / name) for name in ("regions.csv", "patient_scores.csv")
    )
    own = np.array(regions.numbers("density_per_mm2"))[np.array(regions.text("patient")) == "007"]
    scores = dict(zip(patients.text("patient"), patients.numbers("score"), strict=True))
    assert len(own) >= 2 and scores["007"] == np.median(own)
    assert {patient for patient, score in scores.items() if score is None} == {"d", "e", "f"}


def test_the_regions_written_hold_the_cells_counted(scored_study):
    results = scored_study / "results" / "main"
    cells = read_cells(results / "slides" / "piece-01" / "nuclei.parquet", ["inflammatory"])
    tumour, *patches = read_annotations(results / "scores" / "piece-01" / "regions.geojson")
    score = json.loads((results / "scores" / "piece-01" / "score.json").read_text())
    assert (tumour.class_name, score["source"]) == ("Tumor", "border patches from the supplied outline")
    counts = [shapely.contains_xy(patch.geometry, *cells.T).sum() for patch in patches]
    assert counts and counts == pytest.approx([region["cells"] for region in score["regions"]], abs=1)


def test_follow_up_and_an_outline_rerun_only_what_reads_them(scored_study, tmp_path):
    study = Study.open(shutil.copytree(scored_study, tmp_path / "study", symlinks=True))
    results = tmp_path / "study" / "results" / "main"
    simulate_follow_up(results / "report" / "tables" / "patient_scores.csv", tmp_path / "clinical.csv")
    table = (tmp_path / "clinical.csv").read_text().replace("piece-06", "unscanned")
    (tmp_path / "clinical.csv").write_text(table)
    write_qupath(tmp_path / "piece-05.geojson", [Annotation(shapely.box(0, 0, 320, 640), "tumour")])
    study.add([tmp_path / "clinical.csv", tmp_path / "piece-05.geojson"])
    stages = study.run(RunOptions(cores=1)).stages
    assert {name: stage.processed for name, stage in stages.items() if stage.processed} == {"score": 1, "survival": 1}

    summary = json.loads((results / "report" / "survival.json").read_text())
    assert (summary["n"], summary["simulated"]) == (4, True)
    assert {item["patient"]: item["reason"] for item in summary["exclusions"]} == {
        "e": "no score",
        "f": "no score",
        "unscanned": "no slides",
        "piece-06": "has slides but is not in the clinical table",
    }
    assert "squares of 150 µm" in summary["methods"] and "Simulated follow-up" in page_of(results)


def test_the_shipped_segmenter_serves_only_slides_without_an_outline(scored_study, tmp_path):
    study = Study.open(shutil.copytree(scored_study, tmp_path / "study", symlinks=True))
    (tmp_path / "main.yaml").write_text(PROFILE.replace(", segmenter: null", ""))
    study.add([tmp_path / "main.yaml"], replace=True)
    assert study.run(RunOptions(cores=1)).stages["infer"].processed == 0
    results = tmp_path / "study" / "results" / "main"
    scores = [json.loads((results / "scores" / f"piece-0{number}" / "score.json").read_text()) for number in (1, 5)]
    assert [score["tumour_source"] for score in scores] == ["supplied outline", "tumour segmenter"]
    assert f"(SHA-256 {scores[1]['segmenter']['sha256'][:12]}) on 1 of the slides" in page_of(results)


def test_a_changed_link_a_copy_and_an_unused_outline_are_reported_as_they_are(tmp_path):
    def scan(name, width):
        Image.fromarray(tissue_picture(width, 200)).save(tmp_path / name)
        return tmp_path / name

    (profile := tmp_path / "main.yaml").write_text("task: nuclei\nscore: {regions: tissue, segmenter: null}")
    write_qupath(outlines := tmp_path / "a.geojson", [Annotation(shapely.box(0, 0, 50, 50), "Fold")])
    study = Study.create(tmp_path / "study")
    study.add([scan("a.png", 200), scan("b.png", 200), scan("c.png", 210), profile, outlines], mpp=0.5, link=True)
    changed = scan("c.png", 220)
    study.run(RunOptions(cores=1))
    results = tmp_path / "study/results/main"
    page = unescape(page_of(results))
    assert "count more than once: 'a', 'b'." in page and "neither scored nor cut out: 'Fold'" in page
    assert provenance(study.backend, results / "scores/c/score.json").slide_files == {"c/c.png": file_sha256(changed)}
