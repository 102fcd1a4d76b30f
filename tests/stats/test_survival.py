import json
from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lifelines.statistics import logrank_test

from slideline.stats.associations import independence_test
from slideline.stats.scan import scan_cutoffs
from tests.stats.cohorts import analyse, write_columns

TABLE_S1 = {
    "age": ([18, 26], [15, 28], 0.72),
    "gender": ([9, 35], [12, 31], 0.57),
    "smoking": ([4, 24, 16], [3, 21, 19], 0.76),
    "ECOG": ([20, 20, 4], [25, 14, 4], 0.48),
    "histology": ([22, 22], [13, 30], 0.10),
    "T stage": ([15, 18, 9, 2], [9, 19, 10, 5], 0.43),
    "N stage": ([30, 8, 6], [25, 14, 4], 0.28),
    "stage": ([22, 14, 8], [11, 21, 11], 0.06),
    "differentiation": ([7, 16, 21], [3, 18, 22], 0.47),
}


def flat(value, prefix=""):
    if not isinstance(value, dict):
        return {prefix: value}
    return {key: leaf for name, child in value.items() for key, leaf in flat(child, f"{prefix}/{name}").items()}


def in_the_terms_of_r(analysis):
    main, model, cohort = analysis.main, analysis.adjusted, analysis.cohort
    dropped = sum("cohort is not" not in exclusion.reason for exclusion in cohort.exclusions)
    names = ["high", "age", "stage_II", "stage_III", "stage_IV"]
    return {
        "rows": len(cohort.outcomes) + dropped,
        "rows_dropped": dropped,
        "n": len(cohort.outcomes),
        "events": analysis.events,
        "zero_day_rows": (cohort.outcomes["days"] == 0).sum(),
        "median_cutoff": main.cutoff,
        "groups": {
            group.name: {key: getattr(group, key) for key in ("n", "events", "expected_events", "median_survival_days")}
            | {f"survival_5y{end}": getattr(group, f"survival{end}") for end in ("", "_se", "_ci_low", "_ci_high")}
            | {"at_risk_5y": group.at_risk}
            for group in main.groups
        },
        "logrank": {"chisq": main.logrank_chisq, "df": len(main.groups) - 1, "p": main.logrank_p},
        "oe_hazard_ratio": main.groups[1].oe.hr,
        "cox": asdict(main.groups[1].cox),
        "multivariable_cox": {
            "n": model.n,
            "events": model.events,
            "log_likelihood": model.log_likelihood,
            "terms": {name: asdict(term.ratio) for name, term in zip(names, model.terms, strict=True)},
        },
    }


@pytest.mark.parametrize("cohort", ["LUAD", "LUSC", "both"])
def test_every_value_equals_r(shared_data, cohort):
    table = shared_data / "clinical" / "tcga_lung_til.csv"
    expected = json.loads(table.with_suffix(".expected.json").read_text())["results"][cohort]
    where = {} if cohort == "both" else {"cohort": cohort}
    analysis = analyse(
        table, "til_percent", time="dss_days", event="dss_event", where=where, covariates=["age", "stage"]
    )
    assert flat(in_the_terms_of_r(analysis)) == pytest.approx(flat(expected), abs=1e-4)


@pytest.mark.parametrize("variable", TABLE_S1)
def test_the_p_values_of_the_papers_table_s1(variable):
    low, high, p = TABLE_S1[variable]
    assert round(independence_test(np.transpose([low, high]))[1], 2) == p


def test_a_large_sparse_table_is_sampled():
    test, p = independence_test(np.array([[50, 50]] * 5 + [[1, 1]]))
    assert (test, p) == ("Fisher's, sampled", pytest.approx(1, abs=0.01))


@given(st.integers(0, 10_000))
def test_the_scan_is_the_logrank_test_at_each_cutoff(seed):
    random = np.random.default_rng(seed)
    score, days, event = random.integers(0, 4, 30), random.integers(0, 9, 30), random.random(30) < 0.6
    scan = scan_cutoffs(score, days, event, smallest_group=0.1, permutations=9, seed=0)
    for cutoff, p in zip(scan.cutoffs, scan.p, strict=True):
        high = score > cutoff
        assert p == pytest.approx(logrank_test(days[high], days[~high], event[high], event[~high]).p_value)


def test_with_no_effect_the_corrected_scan_rejects_one_cohort_in_twenty():
    random = np.random.default_rng(0)
    scans = [
        scan_cutoffs(
            random.random(87),
            random.exponential(size=87),
            random.random(87) < 0.4,
            smallest_group=0.1,
            permutations=99,
            seed=seed,
        )
        for seed in range(1000)
    ]
    assert 0.035 < np.mean([scan.corrected_p <= 0.05 for scan in scans]) < 0.065
    assert np.mean([scan.best_p <= 0.05 for scan in scans]) > 0.3


def test_the_scan_finds_a_true_threshold():
    score = np.arange(400.0)
    days = np.random.default_rng(0).exponential(np.where(score > 300, 5, 1))
    scan = scan_cutoffs(score, days, np.ones(400, bool), smallest_group=0.1, permutations=199, seed=0)
    assert (scan.best_cutoff, scan.corrected_p) == (pytest.approx(300, abs=10), 1 / 200)


def test_the_median_patient_and_ties_are_low(tmp_path):
    analysis = analyse(write_columns(tmp_path, score=[1, 2, 2, 2, 3], time=[1, 2, 3, 4, 5], event=[1] * 5))
    assert [(group.name, group.n) for group in analysis.main.groups] == [("low", 4), ("high", 1)]
    assert analysis.main.groups[0].median_survival_days == 2.5


@pytest.mark.parametrize(
    ("extra", "statement", "terms"),
    [
        ([1] * 40, "'extra' is constant", 1),
        ([None] * 40, "'extra' is empty", 1),
        ([None, *np.arange(39) % 7], "as 'extra' is missing: '000'", 2),
        (["rare", *["a", "a", "b"] * 13], "extra 'rare' has no events: '000'", 2),
        (np.arange(40) >= 20, "no finite solution", 0),
        (np.arange(40) % 2, "no finite solution", 0),
    ],
)
@pytest.mark.fault("Cox fit fails obscurely")
def test_covariates_that_cannot_be_fitted_are_named(tmp_path, extra, statement, terms):
    analysis = analyse(
        write_columns(tmp_path, score=range(40), event=np.arange(40) % 2, extra=extra), covariates="extra"
    )
    assert statement in " ".join(analysis.statements)
    assert len(analysis.adjusted.terms) == terms


def test_crossing_hazards_are_flagged(tmp_path):
    random = np.random.default_rng(0)
    time = 500 * np.r_[random.weibull(0.6, 100), random.weibull(3, 100)]
    assert (
        "not be proportional"
        in analyse(write_columns(tmp_path, score=range(200), time=time, event=[1] * 200)).statements[0]
    )


def test_other_scores_are_correlated_or_compared_by_grade(tmp_path):
    grades = ["0-5%", "6-25%", "26-50%", ">50%"]
    table = write_columns(tmp_path, score=range(40), cd8=[None, *np.arange(39) ** 2], manual=grades * 10)
    analysis = analyse(table, other_scores=["cd8", "manual"])
    (correlation,) = analysis.correlations
    assert (correlation.n, correlation.spearman_rho) == (39, pytest.approx(1))
    assert correlation.pearson_r == pytest.approx(np.corrcoef(np.arange(39), np.arange(39) ** 2)[0, 1])
    assert (analysis.others[0].missing, [group.name for group in analysis.others[1].groups]) == (1, grades)


@given(
    st.lists(
        st.tuples(st.integers(0, 3), st.integers(0, 3), st.integers(0, 1), st.integers(0, 2)), min_size=1, max_size=9
    )
)
def test_tiny_cohorts_never_crash_or_give_nan(tmp_path_factory, rows):
    columns = dict(zip(["score", "time", "event", "extra"], zip(*rows, strict=True), strict=True))
    analysis = analyse(
        write_columns(tmp_path_factory.mktemp("tiny"), **columns), covariates="extra", other_scores="extra"
    )
    summary = json.loads(json.dumps(analysis.summary(), allow_nan=False))
    assert summary["n"] == len(rows) and summary["statements"]
