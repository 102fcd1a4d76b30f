import pytest

from slideline.errors import SlidelineError
from slideline.stats.cohort import read_cohort
from slideline.stats.settings import SurvivalSettings
from slideline.stats.survival import analyse_survival
from slideline.tables import read_table
from tests.stats.cohorts import settings_of, write_columns


def cohort_of(folder, columns, score="score", **given):
    return read_cohort(write_columns(folder, **columns), score, settings_of(**given))


@pytest.mark.parametrize(
    ("values", "given"),
    [
        ([0, 1, 1], {}),
        (["0.0", "1.0", "1"], {}),
        (["Alive", "dead", "DECEASED"], {}),
        (["FALSE", "TRUE", "TRUE"], {}),
        (["0:LIVING", "1:DECEASED", "1:DECEASED"], {}),
        ([1, 2, 2], {"event_values": 2}),
        ([1, 0, 0], {"event_values": 0}),
        (["other death", "cancer", "Cancer"], {"event_values": "cancer"}),
        (["-", "+", "+"], {"event_values": "+"}),
        (["-", "x", "x"], {"event_values": "x", "censored_values": "-"}),
        ([None, 1, 1], {"censored_values": ""}),
    ],
)
@pytest.mark.fault("Clinical codings")
def test_event_codings_give_the_same_cohort(tmp_path, values, given):
    assert cohort_of(tmp_path, {"event": values}, **given).outcomes["event"].tolist() == [False, True, True]


@pytest.mark.parametrize(
    ("columns", "given", "message"),
    [
        ({"event": [1, 2, 2]}, {}, "'1', '2'.*--event-value"),
        ({"event": ["alive", "dead", "dead of other causes"]}, {}, "--event-value"),
        ({"censored": [0, 1, 1]}, {"event": "censored"}, "--event-value"),
        ({"Survival": [0, 1, 1]}, {"event": "Survival"}, "--event-value"),
        ({"disease_free": [0, 1, 1]}, {"event": "disease_free"}, "--event-value"),
        ({"survival status": ["no", "yes"]}, {"event": "survival status"}, "--event-value"),
        ({"event": [None, None, 1]}, {}, "only patients with the event have a status"),
        ({"stage": [1, 2]}, {"covariates": "stage", "categorical": "stgae"}, "Did you mean 'stage'"),
        ({"age": [1, 2]}, {"covariates": "age", "splits": {"agee": 50}}, "Did you mean 'age'"),
        ({"days or months": [1, 2]}, {"time": "days or months", "time_unit": None}, "--time-unit"),
        ({"event": [0, 1, 2]}, {"event_values": 1}, "--censored-value"),
        ({"event": ["alive", "dead"]}, {"event_values": "daed"}, "--event-value"),
        (
            {"patient": ["a", "a"], "event": [1, 1], "time": [5, 6]},
            {},
            "lines 2, 3: patient 'a' has more than one time",
        ),
        ({"time": [900, 20]}, {"time_unit": "years"}, "'000' lasts 900 years"),
        ({"time": [None, None, 7], "event": [0, 0, 1]}, {}, "--censored-time"),
        ({"score": [None, None]}, {}, "2 with no score"),
        ({"site": ["a", "b"]}, {"where": {"site": "c"}}, "Choose from 'a', 'b'"),
        ({"age": [61, 70, "6O"]}, {"covariates": "age"}, "line 4: '6O'"),
    ],
)
@pytest.mark.fault("Clinical codings")
def test_doubt_is_refused_with_the_remedy(tmp_path, columns, given, message):
    with pytest.raises(SlidelineError, match=message):
        cohort_of(tmp_path, columns, **given)


def test_the_time_unit_comes_from_the_name_or_is_flagged(tmp_path):
    months = cohort_of(tmp_path, {"OS_MONTHS": [12, 24]}, time="OS_MONTHS", time_unit=None)
    assert (months.outcomes["days"].tolist(), months.warnings) == ([365.25, 730.5], [])
    assert "taken to be days" in cohort_of(tmp_path, {}, time_unit=None).warnings[0]


def test_each_time_column_has_its_own_unit(tmp_path):
    columns = {"days_to_death": [100, None], "Months from day of surgery": [1, 12], "event": [1, 0]}
    given = {"time": "days_to_death", "censored_time": "Months from day of surgery", "time_unit": None}
    assert cohort_of(tmp_path, columns, **given).outcomes["days"].tolist() == [100, 365.25]


def test_a_survival_status_of_one_is_an_event(tmp_path):
    cohort = cohort_of(tmp_path, {"survival_status": [0, 1]}, event="survival_status")
    assert cohort.outcomes["event"].tolist() == [False, True]


def test_a_dash_is_a_grade_among_plus_signs_and_otherwise_missing(tmp_path):
    columns = {"cd8": ["-", "+", "+++"], "her2": ["-", "1+", "NA"], "sex": ["-", "f", "m"]}
    variables = cohort_of(tmp_path, columns, characteristics=list(columns)).variables
    assert variables.fillna("").to_dict("list") == {
        "cd8": columns["cd8"],
        "her2": ["-", "1+", ""],
        "sex": ["", "f", "m"],
    }


def test_settings_name_a_column_in_any_case(tmp_path):
    columns = {"stage": [1, 2, 3] * 4, "age": list(range(40, 88, 4)), "score": list(range(12))}
    given = {"characteristics": ["Stage", "age"], "categorical": "stage", "splits": {"Age": 50}, "labels": {"AGE": "A"}}
    cohort = cohort_of(tmp_path, columns, **given)
    assert set(cohort.variables["Stage"]) == {"1", "2", "3"}
    analysed = analyse_survival(cohort, settings_of(**given))
    exact = analyse_survival(cohort, settings_of(**given | {"splits": {"age": 50}, "labels": {"age": "A"}}))
    assert repr(analysed.characteristics) == repr(exact.characteristics) and "50" in repr(exact.characteristics[1])


@pytest.mark.fault("Patient leakage")
def test_a_patient_has_one_row_and_the_median_score(tmp_path):
    columns = {"patient": ["7", "007", "7", "7"], "score": [1, 5, 2, 9], "time": [3, 4, None, 3], "event": [1, 0, 1, 1]}
    assert cohort_of(tmp_path, columns).outcomes.to_dict("index") == {
        "007": {"event": False, "score": 5, "days": 4},
        "7": {"event": True, "score": 2, "days": 3},
    }


def test_everyone_left_out_has_a_reason(tmp_path):
    columns = {"patient": [*"abcdefg", ""], "time": [1, 1, 1, None, -1, 1, 1, 1], "event": [1, 1, None, 1, 1, 0, 0, 0]}
    scores = dict.fromkeys("acdegz", 1.0) | {"b": None}
    cohort = cohort_of(tmp_path, columns | {"site": list("xxxxxxyx")}, scores, where={"site": "X"})
    assert cohort.outcomes.index.tolist() == ["a"]
    assert {exclusion.patient: exclusion.reason for exclusion in cohort.exclusions} == {
        "b": "no score",
        "c": "no event status",
        "d": "no follow-up time",
        "e": "negative follow-up time",
        "f": "no slides",
        "g": "site is not X",
        "line 9": "no identifier",
        "z": "has slides but is not in the clinical table",
    }
    with pytest.raises(SlidelineError, match=r"none of its patients.*'slide 1'"):
        cohort_of(tmp_path, columns, {"slide 1": 1.0})


GDC = {"time": "days_to_death", "censored_time": "days_to_last_follow_up", "event": "vital_status"}


@pytest.mark.parametrize(
    ("name", "given", "patients", "events"),
    [
        ("gdc_lusc_clinical.tsv", GDC, 504, 220 - 5),
        ("cbioportal_lusc_data_clinical_patient.txt", {"time": "OS_MONTHS", "event": "OS_STATUS"}, 487, 210 - 4),
        ("cbioportal_prad_data_clinical_patient.txt", {"time": "PFS_MONTHS", "event": "PFS_STATUS"}, 494, 93),
        ("TCGA-CDR-SupplementalTableS1.xlsx", {"time": "OS.time", "event": "OS", "where": {"type": "PRAD"}}, 11160, 10),
    ],
)
def test_real_tables_load(shared_data, name, given, patients, events):
    settings = SurvivalSettings(**given)
    cohort = read_cohort(
        shared_data / "clinical" / name, settings.time if given is not GDC else "age_at_index", settings
    )
    assert len(cohort.outcomes) + len(cohort.exclusions) == patients
    assert cohort.outcomes["event"].sum() == events


def test_the_real_table_of_scores_loads(shared_data):
    fractions = read_table(shared_data / "clinical" / "thorsson_lung_til.csv").numbers("TIL Regional Fraction")
    assert (len(fractions), fractions.count(None)) == (1065, 1065 - 855)
