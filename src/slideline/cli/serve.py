"""`slideline serve`, `serve-models` and `export`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from slideline.viewer.access import Access

commands = typer.Typer()

Host = Annotated[str, typer.Option(help="The address to listen on. Any but loopback needs SLIDELINE_TOKEN.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")]
AllowHost = Annotated[
    list[str] | None,
    typer.Option(envvar="SLIDELINE_ALLOWED_HOSTS", help="A DNS name by which clients reach the server."),
]


@commands.command()
def serve(
    path: Annotated[Path, typer.Argument(help="A study, or any folder of slides.")],
    port: Port = 8000,
    host: Host = "127.0.0.1",
    allow_host: AllowHost = None,
    results: Annotated[list[Path] | None, typer.Option(help="The --out of `slideline count`, if elsewhere.")] = None,
    mpp: Annotated[float | None, typer.Option(help="µm per pixel of a folder's slides, over their own.")] = None,
    models: Annotated[list[Path] | None, typer.Option(help="A further model, or a folder of them.")] = None,
    model_service: Annotated[
        str | None, typer.Option(envvar="SLIDELINE_MODEL_SERVICE", help="The URL of a `slideline serve-models`.")
    ] = None,
    validations: Annotated[
        Path | None, typer.Option(envvar="SLIDELINE_VALIDATIONS", help="Where ratings go. PATH/validations by default.")
    ] = None,
) -> None:
    """Look at slides and their cells in a browser, annotate regions and validate models by eye."""
    from slideline.viewer.app import create_app
    from slideline.viewer.model_client import RemoteModels
    from slideline.viewer.model_service import LocalModels, ModelService
    from slideline.viewer.web import run

    access = _access(host, allow_host)
    if models and model_service:
        raise typer.BadParameter("give these to `slideline serve-models` instead", param_hint="--models")
    service: ModelService | None = RemoteModels(model_service, access.token) if model_service else None
    service = LocalModels([path, *models]) if models else service
    app = create_app(path, access, results=results or (), mpp=mpp, models=service, validations=validations)
    run(app, port, lambda url: print(f"The viewer is at {url} (Ctrl-C stops it)", flush=True))


@commands.command()
def serve_models(
    folders: Annotated[list[Path] | None, typer.Argument(help="Models, folders of them, or studies.")] = None,
    port: Port = 8501,
    host: Host = "127.0.0.1",
    allow_host: AllowHost = None,
) -> None:
    """Run the model service alone: a REST API that finds the nuclei in an image."""
    from slideline.viewer.model_service import create_model_app
    from slideline.viewer.web import run

    app = create_model_app(folders or (), _access(host, allow_host))
    run(app, port, lambda url: print(f"The model service is at {url} (Ctrl-C stops it)", flush=True))


@commands.command()
def export(
    model: Annotated[str, typer.Argument(help="A shipped model's name, or a trained model's folder.")],
    out: Annotated[Path, typer.Option(help="The model's base path. Each export adds a numbered version.")],
) -> None:
    """Write a trained model as a SavedModel, for TensorFlow Serving."""
    from slideline.viewer.saved_model import export_saved_model

    print(export_saved_model(model, out))


def _access(host: str, allowed: list[str] | None) -> Access:
    from slideline.viewer.access import TOKEN_VARIABLE, Access

    names = tuple(name.strip() for value in allowed or () for name in value.split(",") if name.strip())
    return Access(host, os.environ.get(TOKEN_VARIABLE, "").strip() or None, names)
