import csv
import re
import shutil

import pytest

from slideline.errors import SlidelineError
from slideline.files import read_json, write_json
from slideline.lesions.characteristics import characteristics
from slideline.lesions.cohort import NO_SLIDE, Cohort, Core, SlideInput, gather_cohort
from slideline.lesions.diagnosis import diagnose
from slideline.lesions.settings import DiagnosisSettings, LabelSettings
from slideline.reports.diagnosis import write_diagnosis_report
from slideline.slides.annotations import write_qupath
from slideline.study import RunOptions, Study
from slideline.tables import write_csv
from tests.lesions.marks import outlines, write_core, write_model

MARK, FAR = (40, 40, 80, 80), (200, 100, 240, 140)
QUICK = DiagnosisSettings(bootstrap_samples=20)
PROFILE = """
task: lesions
model: marks
diagnosis:
  bootstrap_samples: 20
  subject_columns: {psa: [3, 10], absent: []}
"""


def table(path):
    with path.open(encoding="utf-8-sig") as stream:
        return list(csv.DictReader(stream))


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """A ready-made ensemble on a cohort with one slide of each awkward kind."""
    folder = tmp_path_factory.mktemp("lesions")
    sections = [(0, 0, 320, 192), (960, 0, 1280, 192)]
    slides = {
        "exact": ("A", "positive", "", {"marks": [MARK]}),
        "benign of A": ("A", "negative", "", {}),
        "half": ("B", "positive", "", {"marks": [MARK], "outlined": [MARK, FAR]}),
        "twin": (
            "C",
            "positive",
            "",
            {"marks": [MARK, (1000, 40, 1040, 80)], "outlined": [MARK], "pieces": sections, "size": (1280, 192)},
        ),
        "missed": ("D", "positive", "", {"outlined": [MARK]}),
        "=1+1 <b>": ("E", "negative", "", {"marks": [MARK], "outlined": []}),
        "benign": ("007", "negative", "", {}),
        "blank": ("G", "negative", "", {"pieces": []}),
        "unlabelled": ("H", "", "", {}),
        "seen": ("trained", "negative", "", {}),
        "choice": ("V", "positive", "validation", {"marks": [MARK]}),
        "benign choice": ("W", "negative", "validation", {}),
    }
    for name, (*_, options) in slides.items():
        write_core(folder / "in" / f"{name}.tif", **options)
    (folder / "in" / "damaged.tif").write_bytes(b"II*\0 and no more")
    rows = [
        dict(zip(("slide", "patient", "label", "split"), (name, *row), strict=False)) for name, row in slides.items()
    ]
    rows.append({"slide": "never added", "patient": "V", "label": "positive", "split": "validation"})
    write_csv(folder / "in" / "slides.csv", rows)
    (folder / "in" / "men.csv").write_text("patient;PSA\nA;2,5\nB;3\nC;10\n007;4,5\n")
    (folder / "in" / "main.yaml").write_text(PROFILE)
    (folder / "in" / "other.yaml").write_text("extends: main\noutlines: {min_core_probability: 0}\n")
    study = Study.create(folder / "study")
    study.add([write_model(folder / "marks", trained_on=["trained"])], "model")
    study.add(sorted((folder / "in").iterdir()), replace=True)
    report = study.run(RunOptions(cores=1))
    assert {failure.item.split("/")[-1] for failure in report.failures} == {"damaged"}, report.failures
    return folder / "study" / "results" / "main"


def test_the_figures_are_those_worked_by_hand(results):
    result = read_json(results / "report" / "diagnosis.json")
    assert (result["test_cores"]["n"], result["test_subjects"]["n"]) == (7, 6)
    # Three positives tie with one negative and beat the others; the missed one ties with those others.
    assert result["core_auc"] == pytest.approx((3 * 2.5 + 1) / 12)
    assert result["subject_auc"] == pytest.approx((3 * 1.5 + 0.5) / 8)
    ious = {row["slide"]: float(row["iou"]) for row in table(results / "report" / "tables" / "iou.csv")}
    assert ious == {"exact": 1, "half": 0.5, "twin": 1, "missed": 0}
    assert (result["mean_iou"], result["foci_found"]) == (0.625, 0.6)
    assert result["validation"]["patch_auc"] == result["validation"]["core_auc"] == 1


def test_every_core_is_accounted_for(results):
    excluded = {row["slide"]: row["reason"] for row in read_json(results / "report" / "diagnosis.json")["excluded"]}
    assert excluded == {
        "blank": "not assessed",
        "damaged": "failed",
        "unlabelled": "unlabelled",
        "never added": "failed",
    }
    worklist = read_json(results / "report" / "worklist.json")["cores"]
    assert worklist.pop()["slide"] == "never added"
    assert [core["call"] for core in worklist] == ["not assessed"] * 2 + ["flagged"] * 5 + ["not flagged"] * 6
    assert {core["slide"]: core["split"] for core in worklist}["seen"] == "train"


def test_the_report_compares_profiles_and_keeps_text_as_text(results):
    report = results / "report"
    assert [row["profile"] for row in table(report / "tables" / "designs.csv")] == ["main", "other"]
    assert {path.stem for path in report.glob("figures/*.png")} == {
        "flow",
        "roc",
        "overlay",
        "designs",
        "segmenter-curves",
    }
    page = (report / "report.html").read_text()
    assert "=1+1 &lt;b&gt;" in page
    assert "No table has the column" in page
    assert "'=1+1 <b>" in [row["slide"] for row in table(report / "tables" / "worklist.csv")]
    psa = [row for row in table(report / "tables" / "characteristics.csv") if row["variable"] == "psa"]
    counts = [(row["group"], row["positive"], row["negative"]) for row in psa]
    assert counts == [("<3", "1", "0"), ("3 to <10", "1", "1"), ("≥10", "1", "0"), ("missing", "2", "3")]


def cohort_of(results, rows):
    slides = [SlideInput(results / "slides" / name, row) for name, row in rows.items()]
    return gather_cohort("main", slides, results / "model", LabelSettings(), None)


@pytest.mark.parametrize(
    ("split", "statement"), [("test", "All 2 test cores are negative"), ("train", "No labelled core")]
)
def test_a_test_set_without_both_classes_gets_a_clear_message(results, tmp_path, split, statement):
    rows = {name: {"patient": name, "label": "negative", "split": split} for name in ("benign", "seen")}
    write_diagnosis_report(cohort_of(results, rows), [], [], DiagnosisSettings(bootstrap_samples=20), tmp_path)
    result = read_json(tmp_path / "diagnosis.json")
    assert result["core_auc"] is result["mean_iou"] is None
    assert statement in result["statements"][0]
    assert statement in (tmp_path / "report.html").read_text()


def test_a_subject_that_the_model_learned_from_is_never_tested(results):
    with pytest.raises(SlidelineError, match="'trained' is in both the train and the test split"):
        cohort_of(results, {"seen": {"patient": "trained", "label": "negative", "split": "test"}})


def test_a_subject_is_known_in_any_case_and_the_report_says_who_is_not_tested(results):
    cohort = cohort_of(results, {"seen": {"patient": "Trained", "label": "negative"}})
    assert cohort.cores[0].split == "train"
    assert re.match(r"1 subject\(s\) are not tested.*'Trained'", diagnose(cohort, QUICK).statements[-1])
    rows = {"exact": {"patient": "p1", "label": "1"}, "benign": {"patient": "P1", "label": "0"}}
    assert "differ only in case" in diagnose(cohort_of(results, rows), QUICK).statements[-1]
    rows["benign"]["split"] = "train"
    with pytest.raises(SlidelineError, match="'P1', also spelt 'p1', is in both the test and the train split"):
        cohort_of(results, rows)


@pytest.mark.parametrize("fault", ["never added", "damaged slide", "damaged outlines"])
def test_a_subject_stays_positive_without_their_positive_core(results, tmp_path, fault):
    (damaged := tmp_path / "a.geojson").write_text("{")
    row, folder = {"patient": "A", "label": "positive"}, results / "slides" / "exact"
    lost = {
        "never added": SlideInput(tmp_path, row, failure=NO_SLIDE),
        "damaged slide": SlideInput(folder, row, failure="unreadable"),
        "damaged outlines": SlideInput(folder, row, damaged),
    }
    slides = [lost[fault], SlideInput(results / "slides" / "benign", row | {"label": "negative"})]
    diagnosis = diagnose(gather_cohort("main", slides, results / "model", LabelSettings(), None), QUICK)
    assert (diagnosis.subjects.n, diagnosis.subjects.positives, diagnosis.cores.positives) == (1, 1, 0)
    assert "positive only by cores that have no score" in diagnosis.statements[-1]


def test_a_focus_that_an_exclusion_cuts_is_still_one(results, tmp_path):
    write_qupath(drawn := tmp_path / "a.geojson", outlines([MARK]) + outlines([(55, 0, 65, 100)], "Ignore"))
    slides = [SlideInput(results / "slides" / "exact", {"patient": "A", "label": "positive"}, drawn)]
    (overlap,) = diagnose(gather_cohort("main", slides, results / "model", LabelSettings(), None), QUICK).overlaps
    assert (overlap.foci, overlap.foci_found, overlap.iou) == (1, 1, 1)


def test_warnings_and_a_fine_threshold_reach_the_report(results, tmp_path):
    slides, warning = [], "80% of the tissue is out of focus."
    # The second is as release 0.4 wrote it.
    for name, label, warnings in ("exact", "1", {"warnings": [warning]}), ("benign", "0", {}):
        folder = shutil.copytree(results / "slides" / name, tmp_path / name, copy_function=shutil.copyfile)
        folder.chmod(0o755)
        summary = {key: value for key, value in read_json(folder / "summary.json").items() if key != "warnings"}
        write_json(folder / "summary.json", summary | warnings)
        slides.append(SlideInput(folder, {"patient": name, "label": label}))
    cohort = gather_cohort("main", slides, results / "model", LabelSettings(), None)
    write_diagnosis_report(cohort, [], [], DiagnosisSettings(threshold=0.99987, bootstrap_samples=20), tmp_path)
    assert [row["warning"] for row in table(tmp_path / "tables" / "worklist.csv")] == [warning, ""]
    assert read_json(tmp_path / "diagnosis.json")["statements"][-1].endswith("check their calls by eye: 'exact'.")
    page = (tmp_path / "report.html").read_text()
    assert "0.99987*" in page
    assert "Scores of 0.99987 or more" in page
    assert "Threshold 0.99987" in (tmp_path / "figures" / "roc.svg").read_text()


def test_a_threshold_is_chosen_on_validation_cores_only(results):
    rows = {"missed": ("positive", "test"), "exact": ("positive", "validation"), "benign": ("negative", "validation")}
    rows = {name: {"patient": name, "label": label, "split": split} for name, (label, split) in rows.items()}
    settings = DiagnosisSettings(threshold="validation", bootstrap_samples=20)
    assert diagnose(cohort_of(results, rows), settings).threshold > 0.99
    del rows["benign"]
    with pytest.raises(SlidelineError, match="cannot choose a threshold"):
        diagnose(cohort_of(results, rows), settings)


def test_no_cancer_is_a_group_of_its_own_and_a_subject_has_one_value(tmp_path):
    rows = [{"name": name, "patient": "A", "length": mm} for name, mm in zip("abc", ["0", "0,4", "1"], strict=True)]
    cores = [Core(row["name"], SlideInput(tmp_path, row), {"probability": 0.5}, (), False, "test") for row in rows]
    settings = DiagnosisSettings(core_columns={"length": [0, 1]}, subject_columns={"length": [1]})
    counted, statements = characteristics(Cohort("main", cores, LabelSettings(), [], []), [], settings)
    assert [row["group"] for row in counted if row["variable"] == "length"] == ["0", ">0 to <1", "≥1"]
    assert "'A' has several values of 'length'" in statements[0]
