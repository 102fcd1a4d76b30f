"""The verbs that only a cluster needs."""

import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from slideline.cli import printing
from slideline.cli.study import AsJson
from slideline.errors import SlidelineError

if TYPE_CHECKING:
    from slideline.study.cluster.deploy import Deployment
    from slideline.study.cluster.download import Downloaded

commands = typer.Typer()

Address = Annotated[str, typer.Argument(metavar="ADDRESS", help="grpc://HOST:PORT/PROJECT, or grpcs://… for TLS.")]
FOLLOW_SECONDS = 15


@commands.command()
def deploy(
    address: Address,
    images: Annotated[Path, typer.Option(help="The list that `make images` wrote.")] = Path("build/images.json"),
    overlay: Annotated[Path | None, typer.Option(help="A folder such as k8s/overlays/local.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the plan, and change nothing.")] = False,
    as_json: AsJson = False,
) -> None:
    """Create or update a study's project, repos and pipelines on Pachyderm, and its viewer on Kubernetes."""
    from slideline.study.cluster.deploy import Deployer, Deployment

    deployer = Deployer(address, images, overlay)
    deployment = deployer.plan()
    for warning in deployment.warnings:
        print(f"Warning: {warning}", file=sys.stderr, flush=True)
    if not dry_run:
        deployment = Deployment(deployer.apply(), deployment.warnings)
    printing.show(deployment, as_json, lambda shown: _steps(shown, dry_run))


@commands.command()
def download(
    address: Address,
    folder: Annotated[Path, typer.Argument(help="A new folder, or an earlier download.")],
    inputs: Annotated[bool, typer.Option("--inputs", help="Also fetch the slides and tables, for the viewer.")] = False,
    follow: Annotated[bool, typer.Option("--follow", help="Keep the folder in step until stopped.")] = False,
    as_json: AsJson = False,
) -> None:
    """Copy a cluster's results into FOLDER/results/. The folder then stands for ADDRESS in other commands."""
    from slideline.study.cluster.download import Download

    copy = Download(address, folder, inputs)
    while follow:
        try:
            if done := copy.update():
                printing.show(done, as_json, _downloaded)
        except SlidelineError as error:
            print(error, file=sys.stderr)
        time.sleep(FOLLOW_SECONDS)
    with printing.ProgressLine() as progress:
        done = copy.finish(progress.update)
    printing.show(done, as_json, _downloaded)
    raise typer.Exit(1 if done.unfinished else 0)


def _steps(deployment: Deployment, dry_run: bool) -> Iterator[str]:
    for step in deployment.steps:
        if step.action != "unchanged" or step.why:
            yield f"{step.action:<10} {step.kind} {step.name}{step.why and f': {step.why}'}"
    counts = Counter(step.action for step in deployment.steps)
    if counts.keys() == {"unchanged"}:
        yield "The cluster is up to date."
    else:
        changes = len(deployment.steps) - counts["unchanged"]
        yield f"Changes {'planned; none was made' if dry_run else 'made'}: {changes}. Unchanged: {counts['unchanged']}."


def _downloaded(done: Downloaded) -> Iterator[str]:
    yield f"Fetched {done.fetched_bytes / 1e6:,.1f} MB."
    if done.unfinished:
        yield f"A job failed, so the results of {', '.join(done.unfinished)} are missing. See `slideline status`."
