"""Each row's follow-up in days, from columns in any unit."""

import re

import numpy as np
import pandas as pd

from slideline.errors import SlidelineError
from slideline.stats.settings import DAYS_PER_UNIT, SurvivalSettings, TimeUnit
from slideline.tables import Table


def follow_up(
    table: Table, event: pd.Series, settings: SurvivalSettings
) -> tuple[pd.Series, dict[str, TimeUnit], list[str]]:
    """The days, the unit in which each column was read, and warnings."""
    units: dict[str, TimeUnit] = {}
    warnings = []
    for column in filter(None, (settings.time, settings.censored_time)):
        named = _named_units(column)
        if len(named) > 1 and not settings.time_unit:
            raise SlidelineError(
                f"{table.path}: the times in {column!r} could be {' or '.join(named)}. "
                "Give the --time-unit (`time_unit` in a profile)."
            )
        units[column] = unit = settings.time_unit or next(iter(named), units.get(settings.time, "days"))
        if named and unit not in named:
            warnings.append(f"Times were read as {unit}, as asked, though the column is called {column!r}.")
        if not named and not settings.time_unit:
            warnings.append(f"Times in {column!r} were taken to be {unit}. If they are not, give the time unit.")
    if "follow" in _words(settings.time) and table.has("days_to_death") and not settings.censored_time:
        warnings.append(
            f"In GDC tables {settings.time!r} can end before death. Use days_to_death, with this as censored time."
        )
    days = {column: np.array(table.numbers(column), float) * DAYS_PER_UNIT[unit] for column, unit in units.items()}
    chosen = np.where(event == 0, days[settings.censored_time or settings.time], days[settings.time])
    return pd.Series(chosen, event.index), units, warnings


def _named_units(column: str) -> list[TimeUnit]:
    """A plural outranks a singular, as in "months from day of surgery" or "5-year survival (days)"."""
    words = _words(column)
    return [unit for unit in DAYS_PER_UNIT if unit in words] or [unit for unit in DAYS_PER_UNIT if unit[:-1] in words]


def _words(column: str) -> list[str]:
    return re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", column).lower())
