"""The `slideline` command."""

import sys

import typer

from slideline.cli import cluster, count, serve, study, survival
from slideline.errors import SlidelineError

app = typer.Typer(
    help="From whole-slide pathology images to reproducible study results.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for verbs in count, study, survival, serve, cluster:
    app.add_typer(verbs.commands)


def main() -> None:
    try:
        app()
    except SlidelineError as error:
        print(error, file=sys.stderr)
        sys.exit(1)
