"""What a table's event column means. A wrong guess would turn every result over, so doubt is refused."""

import re

from slideline.errors import SlidelineError, listed
from slideline.stats.settings import SurvivalSettings
from slideline.tables import Table

_DIGITS = {"1": True, "0": False}
_ANSWERS = {"true": True, "yes": True, "y": True, "false": False, "no": False, "n": False}
_WORDS = dict.fromkeys(("dead", "deceased", "died", "death", "event"), True) | dict.fromkeys(
    ("alive", "living", "censored", "no event"), False
)
# In a column named like this, 1 or "yes" may well mean that the event did not happen.
_REVERSED_NAME = re.compile(r"cens|cnsr|alive|living|survived|survivor|(survival|free)\W*$", re.IGNORECASE)
# In a "survival status", 1 is a death by custom, but "yes" is not.
_OUTCOME_NAME = re.compile(r"(surviv|free)(?!.*event)", re.IGNORECASE)


def value_key(text: str) -> str:
    """Make `Dead` equal `dead`, and `1.0` equal `1`."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", " ".join(text.casefold().split()))


def statuses(table: Table, settings: SurvivalSettings) -> list[str | None]:
    """The event column. A blank or a mark such as NA is missing, unless the settings give it a meaning."""
    stated = {value_key(value) for value in (*settings.event_values, *settings.censored_values)}
    cells = zip(table.text(settings.event), table.values(settings.event), strict=True)
    return [cell if value is None and value_key(cell) in stated else value for cell, value in cells]


def event_coding(table: Table, values: set[str], settings: SurvivalSettings) -> dict[str, bool]:
    """Say for each value whether it is an event."""
    coding = _stated(values, settings) if settings.event_values else _evident(values, settings)
    if coding is None:
        raise SlidelineError(
            f"{table.path}: column {settings.event!r} holds {listed(sorted(values), 8)}, and it is not certain which "
            "mean an event. Name those with --event-value and, if several remain, the rest with --censored-value "
            "(event_values and censored_values in a profile)."
        )
    return coding


def _stated(values: set[str], settings: SurvivalSettings) -> dict[str, bool] | None:
    events, censored = ({value_key(v) for v in given} for given in (settings.event_values, settings.censored_values))
    unnamed = {value_key(value) for value in values} - events - censored
    if events & censored or len(unnamed) > (0 if censored else 1):
        return None
    return {value: value_key(value) in events for value in values}


def _evident(values: set[str], settings: SurvivalSettings) -> dict[str, bool] | None:
    flags = _DIGITS if _OUTCOME_NAME.search(settings.event) else _DIGITS | _ANSWERS
    known = _WORDS if _REVERSED_NAME.search(settings.event) else _WORDS | flags
    known = known | {value_key(value): False for value in settings.censored_values}

    def meaning(key: str) -> bool | None:
        if coded := re.fullmatch(r"([01]) ?: ?(.+)", key):  # cBioPortal's "1:DECEASED"
            return known.get(coded[2], coded[1] == "1")
        return known.get(key)

    coding = {value: meaning(value_key(value)) for value in values}
    return None if None in coding.values() else {value: bool(event) for value, event in coding.items()}
