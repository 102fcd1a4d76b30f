"""Build an image for each stage, the viewer and the model server, and list them in a file for `slideline deploy`.

An image is a chain: the base, sets of libraries that images share, and its own code. Each link is tagged with a hash
of its files and of the link before it, and is built only if that tag is new.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import slideline
from slideline.engine.code import code_files, stage_module
from slideline.engine.specs import load_graph
from slideline.files import file_sha256, shipped_folder, value_sha256, write_json
from slideline.models.card import SHIPPED_MODELS

HERE = Path(__file__).resolve().parent
LIBRARIES = HERE / "libraries"
PYTHON_VERSION = (HERE.parent / ".python-version").read_text().strip()
DEFAULT_BASE = f"docker.io/library/python:{PYTHON_VERSION}-slim-bookworm"
LOCAL_REGISTRY = "localhost/slideline"
# The set in libraries/ that each image needs.
NEEDS = {
    "settings": "core",
    "assemble": "core",
    "tissue": "slides",
    "patches": "datasets",
    "augment": "datasets",
    "infer": "counting",
    "infer-cuda": "counting-cuda",
    "score": "counting",
    "evaluate": "evaluation",
    "survival": "reports",
    "diagnosis": "reports",
    "train": "training",
    "train-cuda": "training-cuda",
    "models": "serving",
    "viewer": "viewer",
}
SERVERS = ("models", "viewer")


@dataclass(frozen=True)
class Image:
    name: str
    files: dict[str, Path]
    """The build context, by path in it."""
    arguments: dict[str, str | Image]
    aids: dict[str, Path] = field(default_factory=dict)
    """More of the context, which leaves no trace in what the image computes."""

    @cached_property
    def tag(self) -> str:
        hashes = {name: file_sha256(path) for name, path in self.files.items()}
        return value_sha256([hashes, {name: str(value) for name, value in self.arguments.items()}])[:16]

    def __str__(self) -> str:
        return f"{LOCAL_REGISTRY}/{self.name}:{self.tag}"


def library_image(name: str, base: str) -> Image:
    start: dict[str, str | Image] = {"BASE": base, "PYTHON": f"python{PYTHON_VERSION}"}
    if extended := re.match(r"-r (\S+)\.in", (LIBRARIES / f"{name}.in").read_text()):
        parent = library_image(extended[1], base)
    else:
        parent = Image("base", {"Dockerfile": HERE / "base.Dockerfile"}, start)
    installer = Image("installer", {"Dockerfile": HERE / "installer.Dockerfile"}, start)
    files = {"Dockerfile": HERE / "libraries.Dockerfile", "install.sh": HERE / "install.sh"}
    files["libraries.lock"] = LIBRARIES / f"{name}.lock"
    return Image(f"libraries-{name}", files, {"PARENT": parent, "INSTALLER": installer})


def code_image(name: str, module: str, base: str) -> Image:
    package = Path(slideline.__file__).parent
    files = {"Dockerfile": HERE / "code.Dockerfile"} | {f"app/{n}": HERE / n for n in ("numba_cache.py", "warm_up.py")}
    for path in code_files(module, unread_shipped=name in SERVERS):
        # As in a wheel, the folders at the checkout's root lie inside the package.
        inside = path.relative_to(package) if package in path.parents else "shipped" / path.relative_to(HERE.parent)
        files[f"app/slideline/{inside.as_posix()}"] = path
    model = {f"model/{path.name}": path for path in (SHIPPED_MODELS / "default").iterdir()}
    return Image(name, files, {"PARENT": library_image(NEEDS[name], base), "MODULE": module}, model)


def all_images(base: str) -> dict[str, Image]:
    modules = {spec.name: stage_module(spec) for spec in load_graph(shipped_folder("pipelines"))}
    modules |= {f"{name}-cuda": module for name, module in modules.items() if f"{name}-cuda" in NEEDS}
    modules |= dict.fromkeys(SERVERS, "slideline.__main__")
    if unknown := modules.keys() - NEEDS.keys():
        sys.exit(f"{', '.join(unknown)}: no set of libraries is named for this stage. Add one to NEEDS in {__file__}.")
    return {name: code_image(name, module, base) for name, module in modules.items()}


class Engine:
    """Docker or podman."""

    def __init__(self, program: str) -> None:
        self._program = program

    def call(self, *arguments: str) -> None:
        if subprocess.run([self._program, *arguments], check=False).returncode:
            sys.exit(f"{self._program} {arguments[0]} failed. Its message is above.")

    def finds(self, kind: str, reference: str) -> bool:
        return not subprocess.run([self._program, kind, "inspect", reference], capture_output=True).returncode

    def build(self, image: Image) -> None:
        if self.finds("image", str(image)):
            return
        for parent in image.arguments.values():
            if isinstance(parent, Image):
                self.build(parent)
        print(f"Building {image}", flush=True)
        options = [f"--build-arg={name}={value}" for name, value in image.arguments.items()]
        if authorities := os.environ.get("SSL_CERT_FILE"):
            options.append(f"--secret=id=ca,src={authorities}")
        with tempfile.TemporaryDirectory() as context:
            for name, path in (image.files | image.aids).items():
                Path(context, name).parent.mkdir(parents=True, exist_ok=True)
                path.copy(Path(context, name))
            subprocess.run(["chmod", "-R", "a+rX", context], check=True)
            self.call("build", "--quiet", "--platform=linux/amd64", f"--tag={image}", *options, context)


def lock() -> None:
    """Pin each set of libraries to the versions that a local install has, so that both give the same results."""
    target = [f"--python-version={PYTHON_VERSION}", "--python-platform=x86_64-manylinux_2_36"]
    options = ["--upgrade", "--no-header", "--no-annotate", "--quiet"]
    for source in sorted(LIBRARIES.glob("*.in")):
        files = [f"--constraint={HERE.parent / 'requirements.lock'}", f"--output-file={source.with_suffix('.lock')}"]
        uv = shutil.which("uv") or sys.exit("uv is not installed. Run `make lock`, which brings it.")
        subprocess.run([uv, "pip", "compile", source, *target, *options, *files], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the images to build; by default, all")
    parser.add_argument("--base", default=DEFAULT_BASE, help=f"a Debian image with Python {PYTHON_VERSION}")
    parser.add_argument("--registry", default=LOCAL_REGISTRY, help="what goes before each image's name")
    parser.add_argument("--push", action="store_true", help="build and push the images that the registry lacks")
    parser.add_argument("--cpu-only", action="store_true", help="leave out the CUDA variants")
    parser.add_argument("--engine", default=shutil.which("docker") or "podman", help="docker or podman")
    parser.add_argument("--out", type=Path, default=Path("build/images.json"), help="where to list the images")
    parser.add_argument("--lock", action="store_true", help="write libraries/*.lock, and build nothing")
    options = parser.parse_args()
    if options.lock:
        return lock()
    images, engine, references = all_images(options.base), Engine(options.engine), {}
    if unknown := set(options.names) - images.keys():
        parser.error(f"there is no image {', '.join(unknown)}; choose from {', '.join(images)}")
    if not shutil.which(options.engine):
        parser.error(f"{options.engine} is not installed; install Docker or podman")
    for name in options.names or [name for name in images if not (options.cpu_only and name.endswith("-cuda"))]:
        reference = references[name] = f"{options.registry.rstrip('/')}/{name}:{images[name].tag}"
        if not (options.push and engine.finds("manifest", reference)):
            engine.build(images[name])
            engine.call("tag", str(images[name]), reference)
            if options.push:
                engine.call("push", "--quiet", reference)
    write_json(options.out, {"format": 1, "version": slideline.__version__, "images": references})
    print(f"{len(references)} images are listed in {options.out}.")


if __name__ == "__main__":
    main()
