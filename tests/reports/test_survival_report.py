import json
import re

import pytest
from typer.testing import CliRunner

from slideline.cli.app import app
from slideline.errors import SlidelineError
from slideline.publish import replacing_results
from slideline.reports.style import format_p
from slideline.reports.survival import survival_from_table
from tests.stats.cohorts import settings_of, write_columns


def visible_text(out):
    return re.sub(r'src="data:[^"]*"', "", (out / "report.html").read_text())


def test_the_command_reproduces_luad(shared_data, tmp_path):
    options = "--score til_percent --time dss_days --event dss_event --id patient --time-unit days --where cohort=LUAD"
    table = shared_data / "clinical" / "tcga_lung_til.csv"
    result = CliRunner().invoke(
        app, ["survival", str(table), *options.split(), "--covariate", "stage", "--out", str(tmp_path)]
    )
    assert "0.56 (0.38–0.83)" in result.output
    summary = json.loads((tmp_path / "survival.json").read_text())
    expected = {"n": 430, "events": 102, "cutoff": 4.6246, "logrank_p": 0.0037, "cox_hr": 0.5599, "oe_hr": 0.5624}
    assert {key: summary[key] for key in expected} == pytest.approx(expected, abs=1e-4)
    page = visible_text(tmp_path)
    links = re.findall(r'(?:href|src)="([^"#][^"]*)"', page)
    assert {"figures/kaplan_meier.svg", "figures/cox_forest.png", "tables/groups.csv"} <= set(links)
    assert all((tmp_path / link).is_file() for link in links)
    assert "few events" not in page


@pytest.mark.parametrize(
    ("columns", "statement"),
    [
        ({"event": [0] * 12}, "There are no events"),
        ({"score": [3] * 12}, "The score is constant"),
        ({"score": [1] + [3] * 11}, "all patients form one group"),
        ({"score": [1]}, "only one patient"),
        ({"score": range(12), "event": [1] * 6 + [0] * 6}, "The high group has no events"),
    ],
)
@pytest.mark.fault("Cox fit fails obscurely")
def test_what_cannot_be_estimated_is_stated(tmp_path, columns, statement):
    survival_from_table(write_columns(tmp_path, **columns), "score", settings_of(covariates="time"), tmp_path / "out")
    page = visible_text(tmp_path / "out")
    assert statement in page
    assert json.loads((tmp_path / "out" / "survival.json").read_text())["cox_hr"] is None
    tables = "".join(path.read_text() for path in (tmp_path / "out" / "tables").iterdir())
    assert not re.search(r"\b(nan|NaN|inf|None)\b", page + tables)


def test_users_text_stays_text_and_a_simulation_says_so(tmp_path):
    name = "<b>$\\frac{$</b>"
    columns = {
        name: range(12),
        "patient": [f"=A{n}" for n in range(12)],
        "event": [1, 0, 0] * 4,
        "time": range(12, 0, -1),
    }
    table = write_columns(tmp_path, **columns, site=["<script>", "@b"] * 6)
    survival_from_table(table, name, settings_of(characteristics="site", simulated=True), tmp_path / "out")
    page = visible_text(tmp_path / "out")
    assert "&lt;script&gt;" in page and "<script>" not in page and name not in page
    assert "There are few events: only 4" in page
    assert "'=A0," in (tmp_path / "out" / "tables" / "patients.csv").read_text()
    for path in [tmp_path / "out" / "report.html", *(tmp_path / "out" / "figures").glob("*.svg")]:
        assert "Simulated follow-up" in path.read_text()


def test_an_unreached_median_is_stated(tmp_path):
    table = write_columns(tmp_path, score=range(12), time=range(12), event=[1, 0, 0, 0, 0, 0] * 2)
    survival_from_table(table, "score", settings_of(), tmp_path / "out")
    assert "Median survival is not reached in the low or the high group" in visible_text(tmp_path / "out")


def test_a_second_run_replaces_only_its_own_files(tmp_path):
    def run(text, *names):
        with replacing_results(tmp_path) as folder:
            for name in names:
                (folder / name).write_text(text)

    (tmp_path / "notes").write_text("mine")
    run("first", "a", "stale")
    run("second", "a")
    (tmp_path / "a").write_text("edited")
    for name in ("a", "notes"):
        with pytest.raises(SlidelineError, match="this file is yours"):
            run("third", name)
    assert {path.name: path.read_text() for path in tmp_path.glob("[!.]*")} == {"a": "edited", "notes": "mine"}


def test_rounding_keeps_a_p_on_its_side_of_significance():
    assert [format_p(p) for p in (0.0496, 0.0504, 0.1, 0.00373, 1e-9)] == [
        "0.0496",
        "0.0504",
        "0.10",
        "0.0037",
        "< 0.0001",
    ]
