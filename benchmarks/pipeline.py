"""What the local runner costs."""

import shutil
import time
from collections.abc import Callable

from benchmarks.stand_in import stand_in, write_slides
from benchmarks.support import BUILD, SLIDELINE, mosaic_slide, print_table, timed_command
from slideline.engine.store import Store
from slideline.study import Study
from slideline.study.local import LocalBackend

HOME = BUILD / "pipeline"
SLIDE_MM2 = 25
COHORTS = (100, 1000)


def against_count() -> None:
    """The stages after `infer` do work that `count` does not, so their own time is shown apart."""
    slide, folder = mosaic_slide(SLIDE_MM2), HOME / "one"
    timed_command(*SLIDELINE, "count", mosaic_slide(0.1), "--out", HOME / "warm-up")
    count = timed_command(*SLIDELINE, "count", slide, "--out", HOME / "count").seconds
    Study.create(folder).add([slide])
    run = timed_command(*SLIDELINE, "run", folder).seconds
    records = Store(folder / ".slideline").latest()
    later = sum(record.seconds for record in records if record.stage in ("score", "survival"))
    counting = sum(record.seconds for record in records if record.stage in ("tissue", "infer"))
    rows = [
        ["`slideline count`", f"{count:.2f}", ""],
        ["`slideline run`, up to the nuclei", f"{run - later:.2f}", f"{(run - later) / count - 1:+.1%}"],
        ["of which outside `tissue` and `infer`", f"{run - later - counting:.2f}", ""],
        ["then scores and the report", f"{later:.2f}", ""],
    ]
    print_table(f"The runner on one {SLIDE_MM2} mm² slide", ["Command", "Seconds", "Against `count`"], rows)


def cohort(size: int) -> list[str]:
    folder = HOME / f"study-{size}"
    *slides, extra = write_slides(HOME / f"files-{size}", size + 1)
    Study.create(folder)
    study = Study(LocalBackend(folder, launch=stand_in))
    add = _seconds(study.add, slides)
    first = _seconds(study.run)
    again = min(timed_command(*SLIDELINE, "run", folder).seconds for _ in range(3))
    study.add([extra])
    one_more = _seconds(study.run)
    return [f"{size:,}", f"{add:.2f}", f"{first:.2f}", f"{first / size * 1000:.1f}", f"{again:.2f}", f"{one_more:.2f}"]


def _seconds(action: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


def main() -> None:
    shutil.rmtree(HOME, ignore_errors=True)
    header = ["Slides", "Add, s", "First run, s", "ms per slide", "`slideline run` again, s", "One more slide, s"]
    print_table("The runner alone, with stand-ins for slides and stages", header, [cohort(size) for size in COHORTS])
    against_count()
    shutil.rmtree(HOME)


if __name__ == "__main__":
    main()
