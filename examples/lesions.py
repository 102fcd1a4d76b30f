"""The lesion study on a stand-in: colorectal adenocarcinoma from EBHI-Seg (Shi et al. 2023) in place of PNI.

Each "core" is a row of three microscope fields of one case, so all slides have one size and layout. It shows that
the machinery learns a real lesion, and says nothing about perineural invasion.
"""

import argparse
import csv
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from examples.command import slideline
from slideline.files import read_json, value_sha256
from slideline.slides.annotations import Annotation, outline_mask, write_qupath
from slideline.tables import write_csv

DATA = Path(os.environ.get("SLIDELINE_DATA", Path(__file__).parents[2] / "shared" / "data"))
LESION = "adenocarcinoma"
FIELDS_PER_CORE = 3
# The fields record no scale, so this one is nominal.
MPP = 0.7
GLASS = 243
MARGIN_PX = 32

type Field = dict[str, str]


def cases(source: Path) -> dict[str, list[Field]]:
    """Each case's fields, in an order that ignores their diagnosis."""
    with (source / "index.csv").open(newline="") as index:
        fields = sorted(csv.DictReader(index), key=lambda field: value_sha256(field["image"]))
    grouped: dict[str, list[Field]] = {}
    for field in fields:
        grouped.setdefault(field["case"], []).append(field)
    return grouped


def cores(fields: list[Field]) -> Iterator[list[Field]]:
    """A case's last core is filled up with its first fields."""
    for start in range(0, len(fields), FIELDS_PER_CORE):
        yield [fields[(start + place) % len(fields)] for place in range(FIELDS_PER_CORE)]


def write_core(source: Path, fields: list[Field], path: Path, mpp: float = MPP) -> bool:
    """Write the slide and any outlines, and say whether it is positive."""
    image = np.hstack([Image.open(source / field["image"]).convert("RGB") for field in fields])
    lesion = np.hstack([np.array(Image.open(source / field["mask"])) * (field["label"] == LESION) for field in fields])
    image = np.pad(image, ((MARGIN_PX,) * 2, (MARGIN_PX,) * 2, (0, 0)), constant_values=GLASS)
    path.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(path, image, tile=(256, 256), resolution=(1e4 / mpp,) * 2, resolutionunit="CENTIMETER")
    if lesion.any():
        outline = outline_mask(lesion, origin_px=(MARGIN_PX, MARGIN_PX))
        write_qupath(path.with_suffix(".geojson"), [Annotation(outline, LESION)])
    return bool(lesion.any())


def write_inputs(source: Path, folder: Path, most_cases: int | None = None) -> None:
    rows = []
    for case, fields in list(cases(source).items())[:most_cases]:
        for number, core in enumerate(cores(fields), 1):
            positive = write_core(source, core, folder / f"{case}-{number}.tif")
            rows.append({"slide": f"{case}-{number}", "patient": case, "label": "positive" if positive else "negative"})
    write_csv(folder / "slides.csv", rows)


def write_paper_inputs(source: Path, folder: Path) -> None:
    """A positive and a negative case on each side of the split, at a scale that fills the paper's large patches."""
    rows = []
    for positive in True, False:
        alike = [
            fields for fields in cases(source).values() if all((each["label"] == LESION) == positive for each in fields)
        ]
        for fields, split in zip(alike, ("train", "test"), strict=False):
            case = fields[0]["case"]
            write_core(source, next(cores(fields)), folder / f"{case}.tif", mpp=1.0)
            rows.append(
                {"slide": case, "patient": case, "label": "positive" if positive else "negative", "split": split}
            )
    write_csv(folder / "slides.csv", rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA / "regions" / "ebhi_seg", help="EBHI-Seg, with an index.csv")
    parser.add_argument("--out", type=Path, default=Path("build/example-lesions"))
    parser.add_argument("--paper", action="store_true", help="only show that the paper's profile runs, for two steps")
    options = parser.parse_args()
    if not (options.data / "index.csv").exists():
        raise SystemExit(f"{options.data}: EBHI-Seg is not there. Set SLIDELINE_DATA, or give --data.")
    out = options.out / "paper" if options.paper else options.out
    inputs, study = out / "inputs", out / "study"

    (write_paper_inputs if options.paper else write_inputs)(options.data, inputs)
    if not study.exists():
        slideline("init", study)
    profile = Path(__file__).with_name("lesions-paper.yaml" if options.paper else "lesions.yaml")
    slideline("add", study, profile, "--name", "main", "--replace")
    slideline("add", study, inputs)
    slideline("run", study)

    report = study / "results" / "main" / "report"
    result = read_json((report / "diagnosis.json").copy_into(out))
    figures = {key: result[key] for key in ("core_auc", "subject_auc", "mean_iou")}
    print("\nIt ran; its figures mean nothing." if options.paper else f"\nOn held-out stand-in cases: {figures}")
    print(f"The report: {report / 'report.html'}")


if __name__ == "__main__":
    main()
