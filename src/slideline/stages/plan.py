"""Turning profiles into jobs.

A job is named by a hash of its settings and of the jobs before it. So profiles share every job that they have in
common, and an edit renames just the jobs that it affects.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import to_jsonable_python

from slideline.files import value_sha256
from slideline.stages.layout import job_path, safe_name


@dataclass(frozen=True)
class Part:
    """Something for `assemble` to fetch."""

    match: str
    job: dict[str, Any] = field(default_factory=dict)


type Model = Mapping[str, Part]
"""A model's members by their folders' names. A single network's folder is the model's own, named ""."""


class Plan:
    """The jobs of one profile. Keyword arguments are settings, and reach the stage in `Datum.job`."""

    def __init__(self, profile: str, task: str, settings: dict[str, Any]) -> None:
        self.profile = profile
        self.task = task
        self.settings = settings
        """The whole profile, resolved."""
        self.jobs: dict[str, Any] = {}
        self.needs: set[tuple[str, str]] = set()
        """The kind and name of each data set and ready-made model that the jobs read."""
        self.results: dict[str, str] = {}
        """For each folder under results/<profile>/, the stage and the folder that it shows."""

    def add(self, queue: str, match: str, output: str, /, **job: Any) -> None:
        self.jobs[job_path(queue, match, output)] = json.loads(json.dumps(to_jsonable_python(job), sort_keys=True))

    def key(self, label: str, *parts: Any) -> str:
        return f"{safe_name(label)}-{value_sha256(to_jsonable_python([self.task, *parts]))[:12]}"

    def dataset_patches(self, dataset: str, /, **job: Any) -> str:
        key = self.key(dataset, job)
        self.add("patches", safe_name(dataset), key, task=self.task, missing=self._need("dataset", dataset), **job)
        return key

    def slide_patches(self, label: str, /, **job: Any) -> str:
        """Patches from every slide that has outlines or a label, in a folder for each slide."""
        key = self.key(label, job)
        self.add("slide-patches", "all", key, task=self.task, **job)
        return key

    def training_set(self, patch_sets: Sequence[str], models: Mapping[str, str] | None = None, /, **job: Any) -> str:
        """One folder with each patch set, augmented, under its key, and the ready `models` by their folders."""
        key = self.key("set", sorted(patch_sets), models or None, job)
        missing = "no slide gave patches. Add slides, their outlines, and a slide table with a `label` column."
        for patch_set in patch_sets:
            self.add("augment", patch_set, f"{key}/{patch_set}", task=self.task, missing=missing, **job)
            self.results[f"training/{patch_set}"] = f"augment/{key}/{patch_set}"
        for folder, name in (models or {}).items():
            self.add("start", safe_name(name), f"{key}/{folder}", **self.ready_model(name)[""].job)
        return key

    def train(self, label: str, training_set: str, /, **job: Any) -> Part:
        key = self.key(label, training_set, job)
        self.add("train", training_set, key, task=self.task, **job)
        return Part(f"train-{key}")

    def ready_model(self, name: str) -> Model:
        """A model from the models repo or, if there is none of that name, a shipped one."""
        return {"": Part(f"models-{safe_name(name)}", {"shipped": name, "missing": self._need("model", name)})}

    def assemble(self, label: str, parts: Model) -> str:
        key = self.key(label, parts)
        for folder, part in parts.items():
            self.add("assemble", part.match, f"{key}/{folder}".rstrip("/"), **part.job)
        return key

    def model(self, model: Model) -> str:
        """Make this the profile's own model."""
        key = self.assemble("model", model)
        self.results["model"] = f"assemble/{key}"
        return key

    def evaluate(self, model: Model, dataset: str, /, **job: Any) -> None:
        """The stage gets the two from `Datum.model_and_dataset`."""
        test_set = Part(f"datasets-{safe_name(dataset)}", {"missing": self._need("dataset", dataset)})
        bundle = self.assemble("test", {"dataset": test_set} | {f"model/{at}": part for at, part in model.items()})
        key = self.key(dataset, bundle, job)
        self.add("evaluate", bundle, key, task=self.task, **job)
        self.results[f"evaluation/{safe_name(dataset)}"] = f"evaluate/{key}"

    def infer(self, model: str, /, **job: Any) -> str:
        key = self.key("run", model, job)
        self.add("infer", model, f"{self.task}/{key}", task=self.task, **job)
        self.results["slides"] = f"infer/{self.task}/{key}"
        return key

    def score(self, run: str, model: Model | None, /, **job: Any) -> str:
        """Score each slide of an `infer` run. The model, if any, is the stage's `assemble` input."""
        bundle = self.assemble("model", model) if model else "none"
        key = self.key("score", bundle, job)
        self.add("score", bundle, key, **job)
        self.results["scores"] = f"score/{key}/{run}"
        return f"{key}-{run}"

    def report(self, stage: str, source: str, /, **job: Any) -> None:
        """Sum up what `score` or `infer` returned the key of. The job has the `profile`'s name and `settings`."""
        self.add(stage, source, safe_name(self.profile), profile=self.profile, settings=self.settings, **job)
        self.results["report"] = f"{stage}/{safe_name(self.profile)}"

    def _need(self, kind: str, name: str) -> str:
        """Note an input, and return what to say if the study lacks it."""
        self.needs.add((kind, name))
        return f"the study has no {kind} {name!r}. Add it with `slideline add --as {kind}`, or correct the profile."
