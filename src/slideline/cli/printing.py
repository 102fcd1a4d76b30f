"""What the study verbs print."""

import json
import re
import shutil
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from slideline.engine.report import Progress, RunReport
    from slideline.study.backend import Log
    from slideline.study.compare import Comparison
    from slideline.study.edits import Edit
    from slideline.study.provenance import Provenance
    from slideline.study.study import Status

_LISTED = 20
_MAIN_SCORES = re.compile(r"^(survival|diagnosis)\.|^[^.]+\.\w*(iou|auc)\w*$")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def show(value: Any, as_json: bool, lines: Callable[[Any], Iterable[str]]) -> None:
    text = json.dumps(value, indent=2, default=vars) if as_json else _CONTROLS.sub("?", "\n".join(lines(value)))
    print(text.encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding))


def edits(made: Sequence[Edit]) -> Iterator[str]:
    counts = Counter((edit.action, edit.kind) for edit in made)
    for edit in made:
        if edit.note or counts[edit.action, edit.kind] <= _LISTED:
            yield " ".join(filter(None, [edit.action, edit.kind, edit.name])) + (edit.note and f": {edit.note}")
    yield from (f"{action} {count:,} {kind}s" for (action, kind), count in counts.items() if kind and count > _LISTED)


def run(report: RunReport) -> Iterator[str]:
    rows = [("stage", "to run, at most" if report.dry_run else "ran", "skipped", "failed", "why")]
    for name, stage in report.stages.items():
        reasons = [f"{why} ({count:,})" if len(stage.reasons) > 1 else why for why, count in stage.reasons.items()]
        why = f"waits for {stage.blocked_by}" if stage.blocked_by else "; ".join(reasons)
        if why or stage.skipped or stage.failed:
            rows.append((name, f"{stage.processed:,}", f"{stage.skipped:,}", f"{stage.failed:,}", why))
    yield from _table(rows, "<>>><")
    # Later stages repeat a cause that was passed on to them.
    first = {failure.cause: failure for failure in reversed(report.failures)}
    for failure in reversed(first.values()):
        yield f"failed in {failure.stage} ({failure.item}): {failure.cause}"
    if any(failure.crashed for failure in report.failures):
        yield "`slideline logs STUDY` has the details. The next run tries again."
    yield from report.notes
    if report.up_to_date:
        yield "The results are up to date."


def status(state: Status) -> Iterator[str]:
    for kind, names in state.inputs.items():
        if names:
            yield f"{kind}: {', '.join(names) if len(names) <= 8 else f'{len(names):,}'}"
    if states := Counter(slide.state for slide in state.slides):
        yield f"slides: {', '.join(f'{count:,} {name}' for name, count in states.items())}"
    yield ""
    yield from run(state.next_run)
    if not state.next_run.up_to_date:
        yield "A run is under way." if state.running else "`slideline run` brings the results up to date."


def logs(found: Sequence[Log]) -> Iterator[str]:
    for log in found:
        yield f"== {log.stage} {log.item}{' (failed)' if log.failure else ''}\n{log.text.rstrip()}"
    if not found:
        yield "No datum matches. Without a stage, only failures are shown."


def provenance(chain: Provenance) -> Iterator[str]:
    rows = [("file", chain.file, chain.sha256[:16]), ("code", f"slideline {chain.code_version}", "")]
    if chain.profile:
        rows.append(("profile", f"{chain.profile}, seed {chain.seed}", ""))
    for kind, hashes in (*chain.inputs.items(), ("slide file", chain.slide_files), ("model", chain.models)):
        rows += [(kind, name, sha256[:16]) for name, sha256 in list(hashes.items())[:_LISTED]]
        rows += [(kind, f"and {len(hashes) - _LISTED:,} more", "")] * (len(hashes) > _LISTED)
    yield from _table(rows, "<<<")
    yield ""
    counts = Counter(step.stage for step in chain.steps)
    last = {step.stage: step for step in chain.steps}.values()
    steps = [
        (s.stage, s.item if counts[s.stage] == 1 else f"{counts[s.stage]:,} datums", s.code_sha256[:16], s.finished)
        for s in last
    ]
    yield from _table([("stage", "datum", "code", "finished"), *steps], "<<<<")


def comparison(compared: Comparison, everything: bool) -> Iterator[str]:
    scores = {name: row for name, row in compared.scores.items() if everything or _MAIN_SCORES.search(name)}
    for heading, rows in ("settings that differ", compared.settings), ("scores", scores):
        cells = [(name, *map(_cell, row.values())) for name, row in rows.items()]
        yield from _table([(heading, *compared.profiles), *(cells or [("none",)])], "<" * (len(compared.profiles) + 1))
        yield ""
    yield from _cross_dataset(compared.cross_dataset)


def _cross_dataset(table: Sequence[dict[str, Any]]) -> Iterator[str]:
    from slideline.study.cross_dataset import PRINTED_COLUMNS

    if not table:
        return
    shown = {key: title for key, title in PRINTED_COLUMNS.items() if any(row[key] is not None for row in table)}
    rows = [("test set", "profile", *shown.values())]
    for row in table:
        scores = ("-" if row[key] is None else f"{row[key]:.3f}" for key in shown)
        rows.append((row["test_set"], row["profile"] + " *" * bool(row["patients_seen_in_training"]), *scores))
    yield from _table(rows, "<<" + ">" * len(shown))
    yield "Classes are merged by name. A class's F1 is the integrated form, which counts missed and extra nuclei."
    if any(row["patients_seen_in_training"] for row in table):
        yield "* It trained on some of these patients, so the scores flatter it."


def _cell(value: Any) -> str:
    return "-" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)[:60]


def _table(rows: Sequence[Sequence[str]], alignments: str) -> Iterator[str]:
    widths = [max(len(row[column]) for row in rows if column < len(row)) for column in range(len(alignments))]
    for row in rows:
        yield "  ".join(
            f"{cell:{to}{width}}" for cell, to, width in zip(row, alignments, widths, strict=False)
        ).rstrip()


class ProgressLine:
    """One line on standard error. It starts no thread, which leaves the runner free to fork its workers."""

    def __init__(self) -> None:
        self._live = sys.stderr.isatty()
        self._stage = ""
        self._started = self._shown = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._live:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    def wait(self) -> None:
        print("Another run of this study is under way. Waiting for it to end.", file=sys.stderr)

    def update(self, progress: Progress) -> None:
        now = time.monotonic()
        if progress.stage != self._stage:
            self._stage, self._started = progress.stage, now
        elif now - self._shown < (0.2 if self._live else 30):
            return
        self._shown, minutes = now, (now - self._started) / 60
        parts = [f"{progress.stage} {progress.done:,}/{progress.total:,}", f"{minutes:.1f} min"]
        if 0 < progress.done < progress.total:
            parts.append(f"about {minutes * (progress.total / progress.done - 1):.1f} min left")
        line = _CONTROLS.sub("", ", ".join(filter(None, [*parts, *map(_last_line, progress.logs[:1])])))
        if self._live:
            print(f"\r\x1b[K{line[: shutil.get_terminal_size().columns - 1]}", end="", file=sys.stderr, flush=True)
        else:
            print(line, file=sys.stderr, flush=True)


def _last_line(log: Path) -> str:
    with suppress(OSError, IndexError), log.open("rb") as stream:
        stream.seek(max(0, log.stat().st_size - 300))
        return stream.read().decode(errors="replace").strip().splitlines()[-1]
    return ""
