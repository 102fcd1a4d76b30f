"""Cox models, checked before and after the fit so that a failure is a sentence and never a wild number."""

import re
import warnings
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from lifelines import CoxPHFitter
from lifelines.exceptions import ConvergenceError
from lifelines.statistics import proportional_hazard_test
from scipy.stats import norm

from slideline.errors import listed

MAX_LEVELS = 20
MIN_EVENTS_PER_TERM = 10
# When a term separates the outcomes completely, its estimate and error grow until the solver stops.
_MAX_STANDARDISED_ERROR = 20


@dataclass(frozen=True, slots=True)
class HazardRatio:
    hr: float
    ci_low: float
    ci_high: float
    p: float
    coef: float
    se: float

    @classmethod
    def from_log(cls, coef: float, se: float) -> HazardRatio:
        """With Wald's 95% interval and P."""
        low, ratio, high = np.exp(coef + norm.ppf([0.025, 0.5, 0.975]) * se).tolist()
        return cls(ratio, low, high, float(2 * norm.sf(abs(coef) / se)), float(coef), float(se))


@dataclass(frozen=True, slots=True)
class CoxTerm:
    variable: str
    level: str | None
    """None for a number, whose ratio is per unit."""
    reference: str | None
    ratio: HazardRatio
    proportional_hazards_p: float | None

    @property
    def label(self) -> str:
        return f"{self.variable}: {self.level} vs {self.reference}" if self.level else f"{self.variable}, per unit"


@dataclass(frozen=True, slots=True)
class CoxModel:
    n: int
    events: int
    terms: list[CoxTerm] = field(default_factory=list)
    """Empty if the model could not be fitted."""
    log_likelihood: float | None = None
    excluded: dict[str, str] = field(default_factory=dict)
    """The reason for each patient who is left out of this model."""
    statements: list[str] = field(default_factory=list)


def levels_of(column: pd.Series) -> list[str]:
    """The categories that occur, in their own order if they have one, or else with 6–25% before 26–50%."""
    present = set(column.dropna())
    if isinstance(column.dtype, pd.CategoricalDtype):
        return [level for level in column.cat.categories if level in present]

    def natural(level: str) -> list[tuple[float, str]]:
        parts = re.findall(r"(\d+(?:\.\d+)?)|(\D)", level.casefold().lstrip("<>≤≥= "))
        return [(float(number) if number else np.inf, letter) for number, letter in parts] + [(-1, level)]

    return sorted(present, key=natural)


def is_number(column: pd.Series) -> bool:
    return bool(pd.api.types.is_float_dtype(column))


def fit_cox(outcomes: pd.DataFrame, variables: pd.DataFrame) -> CoxModel:
    """Fit with Efron's ties. The first level of each category is its reference."""
    statements: list[str] = []
    variables = variables[[name for name in variables if _is_usable(variables[name], statements)]]
    excluded = _exclusions(outcomes, variables, statements)
    outcomes, variables = outcomes.drop(index=list(excluded)), variables.drop(index=list(excluded))
    design = _design([variables[name] for name in variables if _is_usable(variables[name], statements)])
    events = int(outcomes["event"].sum())
    terms, likelihood = _fit(outcomes, design) if 0 < len(design) < events else ([], None)
    if design and not terms:
        statements.append(
            f"The Cox model has no finite solution (events: {events}, terms: {len(design)}). There are too few events, "
            "or a term repeats another or separates the outcomes completely."
        )
    elif len(terms) > 1 and events < MIN_EVENTS_PER_TERM * len(terms):
        statements.append(f"The Cox model has {events} events for {len(terms)} terms, too few for stable estimates.")
    statements += [
        f"Hazards may not be proportional for {term.label}, so its ratio is an average over time."
        for term in terms
        if term.proportional_hazards_p is not None and term.proportional_hazards_p < 0.05
    ]
    return CoxModel(len(outcomes), events, terms, likelihood, excluded, statements)


def _is_usable(column: pd.Series, statements: list[str]) -> bool:
    distinct = column.nunique()
    if distinct < 2:
        statements.append(
            f"{column.name!r} is {'constant' if distinct else 'empty'} and was left out of the Cox model."
        )
    elif distinct > MAX_LEVELS and not is_number(column):
        statements.append(f"{column.name!r} has {distinct} categories and was left out of the Cox model.")
    else:
        return True
    return False


def _exclusions(outcomes: pd.DataFrame, variables: pd.DataFrame, statements: list[str]) -> dict[str, str]:
    excluded: dict[str, str] = {}

    def exclude(patients: pd.Index, reason: str) -> None:
        if new := [patient for patient in patients if patient not in excluded]:
            excluded.update(dict.fromkeys(new, reason))
            statements.append(f"Left out of the Cox model, as {reason}: {listed(new)}.")

    for name, column in variables.items():
        exclude(column.index[column.isna()], f"{name!r} is missing")
    with_event = outcomes["event"] & variables.notna().all(axis=1)
    for name, column in variables.items():
        # Such a level's ratio tends to 0, and the other terms tend to their values without its patients.
        for level in [] if is_number(column) else levels_of(column):
            if not with_event[column == level].any():
                exclude(column.index[column == level], f"{name} {level!r} has no events")
    return excluded


_Design = dict[tuple[str, str | None, str | None], pd.Series]


def _design(columns: list[pd.Series]) -> _Design:
    design: _Design = {}
    for column in columns:
        if is_number(column):
            design[column.name, None, None] = column
        else:
            reference, *levels = levels_of(column)
            design.update({(column.name, level, reference): (column == level).astype(float) for level in levels})
    return design


def _fit(outcomes: pd.DataFrame, design: _Design) -> tuple[list[CoxTerm], float | None]:
    # Users' column names stay out of lifelines, which would read them as formulas.
    frame = pd.DataFrame({f"x{index}": column for index, column in enumerate(design.values())})
    if np.linalg.matrix_rank(frame.corr(), tol=1e-9) < len(design):
        return [], None
    spread = frame.std()
    frame = frame.join(outcomes[["days", "event"]]).reset_index(drop=True)
    with warnings.catch_warnings(action="ignore"):
        try:
            fit = CoxPHFitter().fit(frame, "days", "event", fit_options={"precision": 1e-9, "r_precision": 1e-14})
        except ConvergenceError:
            return [], None
        if not (fit.standard_errors_ * spread < _MAX_STANDARDISED_ERROR).all():
            return [], None
        check = proportional_hazard_test(fit, frame, time_transform="km").summary["p"].dropna().to_dict()
        ratios = {x: HazardRatio.from_log(fit.params_[x], fit.standard_errors_[x]) for x in spread.index}
    if not all(ratio.ci_low > 0 and ratio.ci_high < np.inf for ratio in ratios.values()):
        return [], None
    terms = [CoxTerm(*key, ratios[x], check.get(x)) for key, x in zip(design, ratios, strict=True)]
    return terms, float(fit.log_likelihood_)
