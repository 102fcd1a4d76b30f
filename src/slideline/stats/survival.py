"""The whole survival analysis of one score."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import norm

from slideline.errors import SlidelineError
from slideline.stats.associations import Characteristic, Correlation, correlate, tabulate
from slideline.stats.cohort import Cohort
from slideline.stats.cox import MAX_LEVELS, CoxModel, fit_cox, is_number
from slideline.stats.groups import HIGH, Comparison, compare_groups, median_split
from slideline.stats.scan import CutoffScan, scan_cutoffs
from slideline.stats.settings import DAYS_PER_UNIT, SurvivalSettings
from slideline.tables import name_key

FORMAT = 1
FEW_EVENTS = 30


@dataclass(frozen=True, slots=True)
class SurvivalAnalysis:
    cohort: Cohort
    settings: SurvivalSettings
    variables: pd.DataFrame
    """The cohort's variables under their labels."""
    main: Comparison
    adjusted: CoxModel | None
    scan: CutoffScan | None
    characteristics: list[Characteristic]
    others: list[Comparison]
    correlations: list[Correlation]
    statements: list[str]
    """What a reader must know before quoting the result."""

    @property
    def events(self) -> int:
        return int(self.cohort.outcomes["event"].sum())

    def summary(self) -> dict[str, Any]:
        """The content of survival.json. Hazard ratios are for high against low, and what is undefined is None."""
        high = next((group for group in self.main.groups if group.name == HIGH), None)
        return {
            "format": FORMAT,
            "score": self.main.score,
            "simulated": self.settings.simulated,
            "n": len(self.cohort.outcomes),
            "events": self.events,
            "censored": len(self.cohort.outcomes) - self.events,
            "cutoff": self.main.cutoff,
            "logrank_p": self.main.logrank_p,
            "cox_hr": high.cox.hr if high and high.cox else None,
            "oe_hr": high.oe.hr if high and high.oe else None,
            "reference_group": self.main.groups[0].name,
            "statements": self.statements,
            "median_split": _plain(self.main),
            "adjusted_cox": self.adjusted and _plain(self.adjusted),
            "scan": self.scan and _plain(self.scan),
            "characteristics": [_plain(item) for item in self.characteristics],
            "other_scores": [_plain(item) for item in self.others],
            "correlations": [_plain(item) for item in self.correlations],
            "event_coding": self.cohort.event_coding,
            "exclusions": [_plain(item) for item in self.cohort.exclusions],
            "settings": self.settings.model_dump(mode="json"),
        }


def _plain(result: Any) -> dict[str, Any]:
    """Curves are left to the CSV files."""
    return asdict(
        result, dict_factory=lambda items: {k: v for k, v in items if not isinstance(v, np.ndarray | pd.DataFrame)}
    )


def analyse_survival(cohort: Cohort, settings: SurvivalSettings, score_name: str = "score") -> SurvivalAnalysis:
    """Split the cohort at its median score and run every analysis that the data allow."""
    labels = {name_key(name): label for name, label in settings.labels.items()}
    splits = {name_key(name): at for name, at in settings.splits.items()}
    outcomes, variables = (
        cohort.outcomes,
        cohort.variables.rename(columns=lambda name: labels.get(name_key(name), name)),
    )
    if variables.columns.has_duplicates:
        raise SlidelineError("Two columns have the same label. Give each its own.")
    score = outcomes["score"].rename(labels.get(name_key(score_name), score_name))
    label = dict(zip(cohort.variables, variables, strict=True))
    horizon_days = settings.horizon_years * DAYS_PER_UNIT["years"]
    main, groups = compare_groups(outcomes, score, horizon_days), median_split(score)
    statements = [*main.statements, *_cautions(main, settings), *cohort.warnings]

    adjusted = scan = None
    if main.logrank_p is not None:
        scan = scan_cutoffs(
            *(outcomes[column].to_numpy() for column in ("score", "days", "event")),
            smallest_group=settings.smallest_group,
            permutations=settings.permutations,
            seed=settings.seed,
        )
        if scan is None:
            statements.append("No cut-off leaves enough patients on both sides, so there is no scan.")
        if settings.covariates and all(group.events for group in main.groups):
            adjusted = fit_cox(
                outcomes, _with_first(variables[list({label[name]: 0 for name in settings.covariates})], groups)
            )
            statements += [f"Adjusted for covariates. {statement}" for statement in adjusted.statements]

    others = []
    for name in map(label.get, settings.other_scores):
        distinct = variables[name].nunique()
        if distinct and (is_number(variables[name]) or distinct <= MAX_LEVELS):
            others.append(compare_groups(outcomes, variables[name], horizon_days))
        else:
            statements.append(f"{name!r} has {distinct or 'no'} different values and was not analysed as a score.")
    tabulated = dict.fromkeys((*settings.covariates, *settings.characteristics))
    characteristics = [tabulate(variables[label[name]], groups, splits.get(name_key(name))) for name in tabulated]
    correlations = [correlate(score, variables[other.score]) for other in others if other.cutoff is not None]
    return SurvivalAnalysis(
        cohort, settings, variables, main, adjusted, scan, characteristics, others, correlations, statements
    )


def _with_first(covariates: pd.DataFrame, groups: pd.Series) -> pd.DataFrame:
    name = f"{groups.name} group" if groups.name in covariates else groups.name
    return pd.concat([groups.rename(name), covariates], axis=1)


def _cautions(main: Comparison, settings: SurvivalSettings) -> list[str]:
    cautions = []
    if 0 < (events := sum(group.events for group in main.groups)) < FEW_EVENTS:
        # Schoenfeld's formula, for equal groups.
        detectable = np.exp(-2 * (norm.ppf(0.975) + norm.ppf(0.8)) / np.sqrt(events))
        cautions.append(
            f"There are few events: only {events}. The intervals are wide and the P values approximate. "
            f"This gives 80% power only for a hazard ratio below {detectable:.2g} or above {1 / detectable:.1f}, "
            "so a large P is no evidence that there is no effect."
        )
    if unreached := [group.name for group in main.groups if group.median_survival_days is None]:
        cautions.append(f"Median survival is not reached in the {' or the '.join(unreached)} group.")
    if short := [group.name for group in main.groups if group.survival is None]:
        cautions.append(
            f"Nobody in the {' or the '.join(short)} group is followed for {settings.horizon_years:g} years, "
            "so survival at that time is unknown."
        )
    return cautions
