"""`slideline count` and `slideline evaluate`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

if TYPE_CHECKING:
    from slideline.nuclei.counting import Counted

commands = typer.Typer()

Model = Annotated[str, typer.Option(help="A shipped model (default, accurate, helm) or a model's folder.")]
Mpp = Annotated[float | None, typer.Option(help="µm per pixel. It supplies or overrides the file's value.")]


@commands.command()
def count(
    slides: Annotated[list[Path], typer.Argument(help="Slides, or plain PNG, JPEG or TIFF images.")],
    out: Annotated[Path, typer.Option(help="Each slide gets a folder in here.")],
    mpp: Mpp = None,
    model: Model = "default",
    tile_size: Annotated[
        int | None, typer.Option(help="In the model's pixels. Smaller tiles need less memory.")
    ] = None,
    workers: Annotated[int | None, typer.Option(min=1, max=256, help="Tiles at once. All cores by default.")] = None,
    tissue: Annotated[Literal["colour", "laplacian"], typer.Option(help="How to find tissue.")] = "colour",
    mask: Annotated[Path | None, typer.Option(help="Your own tissue mask of the whole slide, white on tissue.")] = None,
) -> None:
    """Find, outline and type every nucleus on H&E slides."""
    from rich.console import Console
    from rich.progress import Progress

    from slideline.nuclei.counting import count_slides
    from slideline.slides.settings import TissueSettings

    with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task("Counting", total=None)
        results = count_slides(
            slides,
            out,
            mpp=mpp,
            model=model,
            tile_size=tile_size,
            workers=workers,
            tissue=TissueSettings(method=tissue),
            mask=mask,
            progress=lambda slide, done, total: bar.update(task, completed=done, total=total),
            finished=_report,
        )
    if any(counted.error for counted in results):
        raise typer.Exit(1)


def _report(counted: Counted) -> None:
    summary = counted.summary
    if summary is None:
        print(counted.error, file=sys.stderr)
        return
    if summary["status"] == "counted":
        counts = ", ".join(f"{count:,} {name}" for name, count in summary["counts"].items())
        print(f"{summary['slide']}: {counts} in {summary['tissue_mm2']:.3g} mm² of tissue. See {counted.folder}")
    if summary["warnings"]:
        print(f"{summary['slide']}: warning: {' '.join(summary['warnings'])}", file=sys.stderr)


@commands.command()
def evaluate(
    dataset: Annotated[Path, typer.Argument(help="The folder of a labelled set.")],
    model: Model = "default",
    split: Annotated[Literal["test", "validation", "train", "all"], typer.Option(help="Which images.")] = "test",
    mpp: Mpp = None,
    class_names: Annotated[str, typer.Option(help="Names of class ids 1, 2, ..., separated by commas.")] = "",
    as_json: Annotated[bool, typer.Option("--json", help="Print every score as JSON.")] = False,
) -> None:
    """Score a model on labelled images."""
    from slideline.datasets.settings import DatasetSettings
    from slideline.nuclei.evaluate import evaluate as score

    if mpp is not None and not 0 < mpp < 100:
        raise typer.BadParameter("it must be a positive number of µm per pixel", param_hint="--mpp")
    names = tuple(name.strip() for name in class_names.split(",") if name.strip())
    scores = score(model, dataset, DatasetSettings(dataset=dataset.name, mpp=mpp, class_names=names), split)
    if seen := scores["patients_seen_in_training"]:
        print(
            f"warning: the model trained on {len(seen)} of these patients, so the scores flatter it.", file=sys.stderr
        )
    if as_json:
        print(json.dumps(scores, indent=2))
        return
    print(f"{scores['model']['name']} on {scores['images']} {split} images of {scores['dataset']}")
    for name, value in scores["headline"].items():
        print(f"  {name:<32}{'undefined' if value is None else format(value, '.3f')}")
