"""Fitting the specs to one cluster: its images, its project and the sizes of its nodes."""

import json
from collections.abc import Mapping
from math import ceil
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel

from slideline.cores import CORES_VARIABLE
from slideline.engine.lint import lint_spec
from slideline.engine.specs import Spec, parse_spec
from slideline.engine.workers import ONE_ALGEBRA_THREAD
from slideline.errors import SlidelineError, listed

VERSION_ANNOTATION = "slideline/version"
EVERY_STAGE = "*"


class Images(BaseModel):
    """The list that containers/build.py writes."""

    format: int
    version: str
    images: dict[str, str]

    @classmethod
    def load(cls, path: Path) -> Images:
        try:
            return cls.model_validate_json(path.read_bytes())
        except (OSError, ValueError) as error:
            raise SlidelineError(f"{path}: it is no list of images. Run `make images`, which writes one.") from error

    def reference(self, name: str) -> str:
        if name not in self.images:
            remedy = "Build it with `make images`" + (", or use an overlay without GPUs" * name.endswith("-cuda"))
            raise SlidelineError(f"{name}: the list of images lacks this one. {remedy}.")
        return self.images[name]


def datum_cores(spec: Spec) -> int:
    """A worker sees all of its node's cores, but has asked for only these."""
    return max(1, ceil(spec.resource_requests.cpu))


def fit_specs(specs: list[Spec], project: str, images: Images, patch_file: Path | None = None) -> list[Spec]:
    """`patch_file` holds a JSON merge patch for any stage, and one for all under `*`."""
    patches = _read_patches(patch_file, [spec.name for spec in specs]) if patch_file else {}
    fitted = []
    for spec in specs:
        place = f"{patch_file}: {spec.name}"
        for name in EVERY_STAGE, spec.name:
            spec = _patched(spec, patches.get(name, {}), place)
        image = images.reference(spec.name + ("-cuda" if spec.resource_limits.gpu else ""))
        own = {
            "pipeline": {"project": {"name": project}},
            "transform": {"image": image, "env": ONE_ALGEBRA_THREAD | {CORES_VARIABLE: str(datum_cores(spec))}},
            "metadata": {"annotations": {VERSION_ANNOTATION: images.version}},
        }
        fitted.append(_patched(spec, own, place))
        # Whether the secrets exist is for pachd to say.
        secrets = {one.name: [other.key for other in spec.transform.secrets] for one in spec.transform.secrets}
        for fault in lint_spec(fitted[-1], secrets):
            raise SlidelineError(f"{place}: {fault}")
    return fitted


def _read_patches(path: Path, stages: list[str]) -> dict[str, Any]:
    try:
        patches = yaml.safe_load(path.read_bytes()) or {}
    except (OSError, yaml.YAMLError) as error:
        raise SlidelineError(f"{path}: {' '.join(str(error).split())}. Correct the file.") from error
    if not isinstance(patches, dict) or not patches.keys() <= {EVERY_STAGE, *stages}:
        raise SlidelineError(f"{path}: its keys must be stages. Use '{EVERY_STAGE}', or one of {listed(stages)}.")
    return patches


def _patched(spec: Spec, patch: Any, place: str) -> Spec:
    merged = _merge(spec.model_dump(mode="json", by_alias=True, exclude_unset=True), patch)
    return parse_spec(json.dumps(merged, default=str), place)


def _merge(value: Any, patch: Any) -> Any:
    """RFC 7386: mappings merge, null removes a key, and anything else replaces."""
    if not isinstance(patch, Mapping):
        return patch
    kept = value if isinstance(value, dict) else {}
    merged = kept | {key: _merge(kept.get(key), part) for key, part in patch.items()}
    return {key: part for key, part in merged.items() if part is not None}
