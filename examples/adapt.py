"""Adapting to a laboratory, shown on breast tissue with a model that has seen only colon.

The pathologists' dots of BRCA-M2C's training split (Abousamra et al. 2021), saved as QuPath files, stand in for a
user's corrections. Its test split only scores the two models.
"""

import argparse
import time
from pathlib import Path

import shapely
import yaml

from examples.command import slideline
from slideline.datasets.catalogue import list_items
from slideline.datasets.settings import DatasetSettings
from slideline.files import shipped_folder
from slideline.slides.annotations import Annotation, write_qupath

CORRECTED_IMAGES = 40


def write_corrections(brca: Path, folder: Path) -> None:
    items = [item for item in list_items(brca, DatasetSettings(dataset=brca.name)) if item.split == "train"]
    (folder / "images").mkdir(parents=True, exist_ok=True)
    for item in items[:: len(items) // CORRECTED_IMAGES]:
        labelled = item.load()
        (brca / "images" / f"{item.name}.jpg").copy_into(folder / "images")
        dots = map(Annotation, shapely.points(labelled.dots_xy + 0.5), labelled.classes, strict=True)
        write_qupath(folder / "annotations" / f"{item.name}.geojson", dots)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", type=Path, help="the folder that holds consep and brca_m2c")
    parser.add_argument("out", nargs="?", type=Path, default=Path("build/adapt"))
    options = parser.parse_args()
    out, study = options.out, options.out / "study"

    def run(name: str, profile: dict) -> None:
        (out / f"{name}.yaml").write_text(yaml.safe_dump({**profile, "tests": [{"dataset": "brca_m2c"}]}))
        slideline("add", study, out / f"{name}.yaml", "--replace")
        slideline("run", study)

    if not study.exists():
        slideline("init", study)
    write_corrections(options.datasets / "brca_m2c", out / "corrections")
    datasets = (options.datasets / "consep", options.datasets / "brca_m2c", out / "corrections")
    slideline("add", study, *datasets, "--as", "dataset")
    run("colon", {"extends": "default", "sources": [{"dataset": "consep"}], "training": {"steps": 600}})
    slideline("add", study, study / "results" / "colon" / "model", "--as", "model", "--name", "colon", "--replace")

    start = time.perf_counter()
    (shipped,) = yaml.safe_load((shipped_folder("profiles") / "adapt.yaml").read_text())["sources"]
    source = shipped | {"mpp": 0.5}
    run("breast", {"extends": "adapt", "sources": [source], "network": {"start_from": "colon"}})
    print(f"Adapting took {(time.perf_counter() - start) / 60:.1f} minutes.")
    slideline("compare", study, "colon", "breast")


if __name__ == "__main__":
    main()
