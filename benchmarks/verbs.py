"""Every local verb and every stage, on a small and a large input. Follow-up and lesions are stand-ins."""

import shutil
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.paths import small_images
from benchmarks.support import BUILD, DATA, ROOT, SLIDELINE, print_table, timed_command
from examples.lesions import LESION, write_inputs
from slideline.engine.store import Store
from slideline.files import write_json
from slideline.profiles.loading import load_profile
from slideline.tables import write_csv

HOME = BUILD / "verbs"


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


def training(datasets: list[str]) -> dict[str, float]:
    study = HOME / f"training-{len(datasets)}"
    sources = [source for source in load_profile(ROOT / "profiles/default.yaml").sources if source.dataset in datasets]
    write_json(profile := HOME / "tiny.yaml", {"extends": "tiny", "sources": [one.model_dump() for one in sources]})
    seconds = {
        "`train`": timed_command(*SLIDELINE, "train", profile, "--data", DATA / "nuclei", "--out", study).seconds
    }
    seconds |= stage_seconds(study)
    model = study / "results" / "tiny" / "model"
    return seconds | {"`export`": timed_command(*SLIDELINE, "export", model, "--out", study / "exported").seconds}


def lesions(cases: int) -> dict[str, float]:
    inputs, study = HOME / f"cores-{cases}", HOME / f"lesions-{cases}"
    write_inputs(DATA / "regions" / "ebhi_seg", inputs, cases)
    briefly = {"patches": {"side_px": 128, "stride_px": 64}, "training": {"steps": 20}}
    profile = {"extends": "pni-compact", "members": 1, "labels": {"lesion": [LESION]}}
    write_json(inputs / "main.yaml", profile | {"classifier": briefly, "segmenter": briefly})
    timed_command(*SLIDELINE, "init", study)
    timed_command(*SLIDELINE, "add", study, inputs, "--replace")
    return {"`run`": timed_command(*SLIDELINE, "run", study).seconds} | stage_seconds(study)


def compare_sizes(title: str, measure: Callable[[Any], dict[str, float]], sizes: dict[str, Any]) -> None:
    small, large = map(measure, sizes.values())
    print_table(title, ["Seconds", *sizes], [[name, f"{small[name]:.2f}", f"{large[name]:.2f}"] for name in small])


def main() -> None:
    shutil.rmtree(HOME, ignore_errors=True)
    compare_sizes("A TIL study", cohort, {f"{size} images of 256 px": size for size in (5, 200)})
    all_sets = ["consep", "brca_m2c", "monusac", "monuseg_test"]
    compare_sizes("Training `tiny`", training, {"CoNSeP": all_sets[:1], "Four sets": all_sets})
    compare_sizes("A lesion study that trains for 20 steps", lesions, {f"{size} cases": size for size in (20, 100)})
    shutil.rmtree(HOME)


if __name__ == "__main__":
    main()
