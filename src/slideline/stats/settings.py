"""Which columns of a clinical table hold what, and how survival is analysed."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from slideline.settings import Settings

TimeUnit = Literal["days", "months", "years"]
DAYS_PER_UNIT: dict[TimeUnit, float] = {"days": 1, "months": 365.25 / 12, "years": 365.25}


def _as_texts(value: Any) -> Any:
    """Take one value or a list, and numbers as the text that a table would hold."""
    items = value if isinstance(value, list | tuple) else [value]
    return tuple(str(item) if isinstance(item, int | float) else item for item in items)


Texts = Annotated[tuple[str, ...], BeforeValidator(_as_texts, json_schema_input_type=list[str | float] | str | float)]


class SurvivalSettings(Settings):
    table: str | None = None
    """The clinical table's file name. Needed only if the study has several."""
    sheet: str | None = None
    """The workbook's sheet. By default, the one that has the columns named here."""
    id: str | None = None
    """The column of patient identifiers. By default, one with a usual name such as `patient` or `PATIENT_ID`."""
    time: str = "time"
    """The column of times to the event or to last contact."""
    censored_time: str | None = None
    """A separate column of times for patients without the event, as GDC's `days_to_last_follow_up`."""
    time_unit: TimeUnit | None = None
    """By default, the unit in each time column's name, or else days."""
    event: str = "event"
    """The column that says whether the event happened: 0 and 1, or plain words such as alive and dead."""
    event_values: Texts = ()
    """The values that mean an event, for any other coding."""
    censored_values: Texts = ()
    """The values that mean no event. Needed only if several do."""
    where: dict[str, Texts] = Field(default_factory=dict)
    """Keep only the rows in which each of these columns has one of the given values."""
    covariates: Texts = ()
    """Columns that the Cox model adjusts for."""
    characteristics: Texts = ()
    """Further columns to tabulate against low and high score. Covariates are always tabulated."""
    other_scores: Texts = ()
    """Columns such as CD8 counts or a pathologist's grade, to analyse alike and correlate with the score."""
    categorical: Texts = ()
    """Columns of numbers that name categories, such as a stage from 1 to 4."""
    splits: dict[str, float] = Field(default_factory=dict)
    """Where to divide a numeric column when it is tabulated, such as `age: 65`. By default, at its median."""
    labels: dict[str, str] = Field(default_factory=dict)
    """What figures and tables call a column, such as `age: Age (years)`."""
    endpoint: str = "Survival"
    """What the curves show, such as "Disease-specific survival"."""
    horizon_years: float = Field(5, gt=0, le=100)
    """The time at which each group's survival is quoted."""
    smallest_group: float = Field(0.1, gt=0, lt=0.5)
    """The cut-off scan leaves at least this share of the patients on each side."""
    permutations: int = Field(1999, ge=99, le=100_000)
    """How often the scan is repeated on shuffled scores to correct its best P."""
    seed: int = Field(0, ge=0)
    """Fixes the shuffles."""
    simulated: bool = False
    """Says on every page and figure that the follow-up is simulated."""
