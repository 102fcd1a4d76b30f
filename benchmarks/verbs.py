"""Every local verb and every stage of a TIL study, on a small and a large cohort with simulated follow-up."""

import shutil
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.paths import small_images
from benchmarks.support import BUILD, DATA, SLIDELINE, print_table, timed_command
from slideline.engine.store import Store
from slideline.tables import write_csv

HOME = BUILD / "verbs"
COHORTS = (5, 200)


def stage_seconds(study: Path) -> dict[str, float]:
    """Summed over datums, which run side by side."""
    seconds: Counter[str] = Counter()
    for record in Store(study / ".slideline").latest():
        seconds.update({f"stage `{record.stage}`": record.seconds})
    return seconds


def cohort(size: int) -> dict[str, float]:
    slides, study, random = small_images()[:size], HOME / str(size), np.random.default_rng(0)
    write_csv(
        follow_up := HOME / "follow-up.csv",
        [{"patient": slide.stem, "time": random.exponential(30), "event": random.integers(2)} for slide in slides],
    )
    (profile := HOME / "main.yaml").write_text("task: nuclei\nscore: {regions: tissue}\n")
    steps = {
        "init": [study],
        "add": [study, *slides, follow_up, profile, "--mpp", 0.25],
        "run --dry-run": [study],
        "run": [study],
        "status": [study],
        "logs": [study, "infer"],
        "provenance": [study / "results" / "main" / "report" / "report.html"],
        "compare": [study],
        "check": [study],
    }
    seconds = {f"`{verb}`": timed_command(*SLIDELINE, *verb.split(), *words).seconds for verb, words in steps.items()}
    stages = stage_seconds(study)
    seconds["`run` again"] = timed_command(*SLIDELINE, "run", study).seconds
    seconds["`remove`"] = timed_command(*SLIDELINE, "remove", study, slides[0].stem).seconds
    seconds["`run` after it"] = timed_command(*SLIDELINE, "run", study).seconds
    seconds["`gc`"] = timed_command(*SLIDELINE, "gc", study).seconds
    return seconds | stages


def training() -> dict[str, float]:
    study = HOME / "training"
    seconds = {"`train`": timed_command(*SLIDELINE, "train", "tiny", "--data", DATA / "nuclei", "--out", study).seconds}
    seconds |= stage_seconds(study)
    model = study / "results" / "tiny" / "model"
    return seconds | {"`export`": timed_command(*SLIDELINE, "export", model, "--out", HOME / "exported").seconds}


def main() -> None:
    shutil.rmtree(HOME, ignore_errors=True)
    small, large = map(cohort, COHORTS)
    rows = [[name, f"{small[name]:.2f}", f"{large[name]:.2f}"] for name in small]
    print_table("Verbs and stages", ["Seconds", *(f"{size} images of 256 px" for size in COHORTS)], rows)
    rows = [[name, f"{seconds:.1f}"] for name, seconds in training().items()]
    print_table("Training `tiny` on CoNSeP", ["", "Seconds"], rows)
    shutil.rmtree(HOME)


if __name__ == "__main__":
    main()
