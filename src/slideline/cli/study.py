"""The verbs of a study."""

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from slideline.cli import printing

if TYPE_CHECKING:
    from slideline.study import Study

commands = typer.Typer()

Place = Annotated[str, typer.Argument(metavar="STUDY", help="The study's folder, or its grpc://HOST:PORT/PROJECT.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
As = Annotated[
    Literal["slide", "annotation", "dataset", "profile", "model", "slide-table", "clinical"] | None,
    typer.Option("--as", help="What the inputs are, where their names do not tell."),
]


def _open(place: str | Path) -> Study:
    from slideline.study import Study

    return Study.open(place)


@commands.command()
def init(study: Place, as_json: AsJson = False) -> None:
    """Make a study that runs with the shipped model."""
    from slideline.study import Study

    Study.create(study)
    printing.show({"study": study}, as_json, lambda _: [f"Made {study}. Next: slideline add {study} SLIDES..."])


@commands.command()
def add(
    study: Place,
    paths: Annotated[list[Path], typer.Argument(help="Files and folders.")],
    kind: As = None,
    name: Annotated[str | None, typer.Option(help="Another name for one input; for outlines, their slide's.")] = None,
    patient: Annotated[str | None, typer.Option(help="The patient of these slides.")] = None,
    mpp: Annotated[float | None, typer.Option(help="The µm per pixel of these slides.")] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace a slide, data set or model of this name.")
    ] = False,
    link: Annotated[bool, typer.Option("--link", help="Leave slides and data sets in place; copy nothing.")] = False,
    as_json: AsJson = False,
) -> None:
    """Add slides, annotations, data sets, profiles, models, slide tables and clinical tables."""
    edits = _open(study).add(paths, kind, name=name, patient=patient, mpp=mpp, replace=replace, link=link)
    printing.show(edits, as_json, printing.edits)


@commands.command()
def remove(
    study: Place,
    names: Annotated[list[str], typer.Argument(help="Names, or the paths that were added.")],
    kind: As = None,
    as_json: AsJson = False,
) -> None:
    """Take inputs out of a study. They move to its history/ folder."""
    printing.show(_open(study).remove(names, kind), as_json, printing.edits)


@commands.command()
def run(
    study: Place,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would run, and why.")] = False,
    cores: Annotated[int | None, typer.Option(min=1, help="How many cores to use. By default, all.")] = None,
    retry_failed: Annotated[bool, typer.Option("--retry-failed", help="Try recorded failures again.")] = False,
    dask: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Send the datums to this Dask scheduler.")] = None,
    as_json: AsJson = False,
) -> None:
    """Run what is new or changed. Results appear under STUDY/results/."""
    from slideline.engine.dask import dask_executor
    from slideline.study import RunOptions, Study

    with dask_executor(dask) if dask else nullcontext() as executor, printing.ProgressLine() as progress:
        report = Study.open(study, executor).run(
            RunOptions(dry_run, retry_failed, cores, progress.update, progress.wait)
        )
    printing.show(report, as_json, printing.run)
    raise typer.Exit(1 if report.failures and not dry_run else 0)


@commands.command()
def train(
    profile: Annotated[Path, typer.Argument(help="A profile's file, or the name of a shipped one.")],
    data: Annotated[Path, typer.Option(metavar="DIR", help="A folder that holds the data sets which it names.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The study to make, or to resume.")],
    as_json: AsJson = False,
) -> None:
    """Train and evaluate one profile's model. It appears in OUT/results/PROFILE/model."""
    from slideline.study.training import training_study

    training_study(profile, data, out)
    run(str(out), as_json=as_json)


@commands.command()
def status(study: Place, as_json: AsJson = False) -> None:
    """Show a study's inputs, its failures, and what is waiting to run."""
    printing.show(_open(study).status(), as_json, printing.status)


@commands.command()
def logs(
    study: Place,
    stage: Annotated[str | None, typer.Argument(help="By default, every datum that failed.")] = None,
    item: Annotated[str, typer.Argument(help="Part of a datum's name, such as a slide.")] = "",
    as_json: AsJson = False,
) -> None:
    """Print what datums wrote while they ran."""
    printing.show(_open(study).logs(stage, item), as_json, printing.logs)


@commands.command()
def gc(
    study: Place,
    history: Annotated[bool, typer.Option("--history", help="Also delete removed and replaced inputs.")] = False,
    as_json: AsJson = False,
) -> None:
    """Delete the stored outputs of earlier inputs and settings."""
    freed = _open(study).collect(history)
    printing.show({"freed_bytes": freed}, as_json, lambda _: [f"Freed {freed / 1e6:,.1f} MB."])


@commands.command()
def provenance(
    file: Annotated[Path, typer.Argument(help="A result, or a copy of one.")],
    study: Annotated[str | None, typer.Option(help="The study, if the file is not inside it.")] = None,
    as_json: AsJson = False,
) -> None:
    """Trace a result to its slides, data sets, profile, seed, model and code."""
    from slideline.study.provenance import study_of

    printing.show(_open(study or study_of(file)).provenance(file), as_json, printing.provenance)


@commands.command()
def compare(
    study: Place,
    profiles: Annotated[list[str] | None, typer.Argument(help="By default, all.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Print every score, not only the main ones.")] = False,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the whole table to a new file.")] = None,
    cross_dataset: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a CSV row for each nucleus model on each test set.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Put profiles side by side: what differs in settings, and in scores."""
    comparison = _open(study).compare(profiles or [])
    if csv:
        comparison.save(csv)
    if cross_dataset:
        comparison.save_cross_dataset(cross_dataset)
    printing.show(comparison, as_json, lambda shown: printing.comparison(shown, everything))


@commands.command()
def check(
    paths: Annotated[
        list[Path] | None, typer.Argument(help="Profiles, specs, folders or studies. By default, those shipped.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Validate profiles and pipeline specs."""
    from slideline.study.check import check

    findings = check(paths or [])
    valid = f"{findings.profiles} profiles and {findings.specs} specs are valid."
    printing.show(findings, as_json, lambda _: findings.problems or [valid])
    raise typer.Exit(1 if findings.problems else 0)


@commands.command()
def schema() -> None:
    """Print the JSON Schema of profiles, for editors."""
    from slideline.profiles.schema import profile_schema

    printing.show(profile_schema(), True, list)
