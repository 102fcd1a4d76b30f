"""Profiles side by side."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from slideline.errors import SlidelineError
from slideline.profiles.loading import suggest
from slideline.stages.layout import METRICS_FILE, SETTINGS_FILE, safe_name
from slideline.study.backend import RESULTS, Backend, read_value
from slideline.study.cross_dataset import Row, table_row

REPORT_FILES = ("survival.json", "diagnosis.json")

type Rows = dict[str, dict[str, Any]]
"""For each dotted name, its value in each profile."""


@dataclass(frozen=True)
class Comparison:
    profiles: list[str]
    settings: Rows
    """Only those that differ."""
    scores: Rows
    """Each test set's metrics, and the report's headline figures."""
    cross_dataset: list[Row]
    """A row for each test set and nucleus model."""

    def save(self, path: Path) -> None:
        _write_new(path, [{"(name)": name, **row} for name, row in (self.settings | self.scores).items()])

    def save_cross_dataset(self, path: Path) -> None:
        if not self.cross_dataset:
            raise SlidelineError(f"{path}: no nucleus model has been scored. Give a profile `tests`, and run it.")
        _write_new(path, self.cross_dataset)


def _write_new(path: Path, rows: list[Row]) -> None:
    from slideline.tables import write_csv

    if path.exists():
        raise SlidelineError(f"{path}: it exists. Choose a new file.")
    write_csv(path, rows)


def compare(backend: Backend, names: Sequence[str]) -> Comparison:
    """Settings come from the last run as the scores do, so that the two always belong together."""
    ran = {name: read_value(backend, RESULTS, f"{name}/{SETTINGS_FILE}") for name in backend.names(RESULTS)}
    ran = {name: settings for name, settings in ran.items() if settings}
    if not ran:
        raise SlidelineError("The study has no results yet. Run it with `slideline run`.")
    chosen = [safe_name(name) for name in names] or list(ran)
    for name in chosen:
        if name not in ran:
            raise SlidelineError(f"{name}: the last run had no such profile. {suggest(name, ran)}")
    settings = _side_by_side({name: dict(_flatten(ran[name])) for name in chosen})
    differing = {key: row for key, row in settings.items() if any(value != row[chosen[0]] for value in row.values())}
    tests = {name: _evaluations(backend, name) for name in chosen}
    scores = _side_by_side({name: _scores(backend, name, tests[name]) for name in chosen})
    of_nuclei = [name for name in chosen if ran[name]["task"] == "nuclei"]
    table = [table_row(name, metrics) for name in of_nuclei for metrics in tests[name].values()]
    return Comparison(chosen, differing, scores, sorted(table, key=lambda row: row["test_set"]))


def _evaluations(backend: Backend, profile: str) -> dict[str, Any]:
    """The metrics of each test set whose evaluation succeeded."""
    folder = f"{profile}/evaluation"
    found = {
        name: read_value(backend, RESULTS, f"{folder}/{name}/{METRICS_FILE}") for name in backend.names(RESULTS, folder)
    }
    return {name: metrics for name, metrics in found.items() if metrics}


def _scores(backend: Backend, profile: str, evaluations: dict[str, Any]) -> dict[str, Any]:
    scores = dict(_flatten(evaluations))
    for file in REPORT_FILES:
        report = read_value(backend, RESULTS, f"{profile}/report/{file}") or {}
        scores |= {f"{file.removesuffix('.json')}.{key}": value for key, value in report.items()}
    return {key: value for key, value in scores.items() if type(value) in (int, float) and not key.endswith(".format")}


def _flatten(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict) and value:
        for key, inner in value.items():
            yield from _flatten(inner, f"{name}.{key}" if name else key)
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        for index, inner in enumerate(value):
            yield from _flatten(inner, f"{name}[{index}]")
    elif value not in ([], {}):
        yield name, value


def _side_by_side(columns: Mapping[str, Mapping[str, Any]]) -> Rows:
    keys = dict.fromkeys(key for column in columns.values() for key in column)
    return {key: {profile: column.get(key) for profile, column in columns.items()} for key in keys}
