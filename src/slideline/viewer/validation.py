"""Visual validation, after Shvetsov et al. (2022): reviewers rate unnamed models on the same random patches."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import astuple, replace
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import orjson
from flask import abort
from pydantic import BaseModel, Field, StringConstraints

from slideline.datasets.labelled import merged_class
from slideline.errors import SlidelineError
from slideline.files import atomic_path, read_json, value_sha256, write_json
from slideline.nuclei.colours import BLUE, VERMILION, YELLOW
from slideline.nuclei.detect import COARSEST_MPP
from slideline.publish import writable
from slideline.slides.region import Region
from slideline.slides.tissue import Tissue
from slideline.stages.layout import safe_name
from slideline.viewer.annotate import annotate, tissue_mm2, tissue_of
from slideline.viewer.catalogue import Catalogue, Entry
from slideline.viewer.model_service import ModelService, unknown_model
from slideline.viewer.nuclei_json import to_json
from slideline.viewer.tiles import opened

FORMAT_VERSION = 1
PLAN_FILE = "validation.json"
MIN_TISSUE_SHARE = 0.5
TRIES_PER_PATCH = 200
# Every model is shown in these classes, as its own would give it away.
GROUPS = {"immune": YELLOW, "cancer": VERMILION, "other": BLUE}
_GROUP_OF_CLASS = {"inflammatory": "immune", "epithelial": "cancer"}

Percent = Annotated[int, Field(ge=0, le=100, multiple_of=10)]
Reviewer = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=80)]


class Design(BaseModel):
    models: list[str] = Field(min_length=1, max_length=12)
    seed: int = Field(0, ge=0, lt=2**31)
    patches: int = Field(20, ge=1, le=200)
    patch_um: float = Field(250, ge=50, le=1000)


class Patch(BaseModel):
    slide: str
    slide_name: str
    size_px: tuple[int, int]
    """The slide's, to notice that it was replaced."""
    region_px: tuple[int, int, int, int]


class Plan(BaseModel):
    format: Literal[1] = 1
    created: str
    design: Design
    cards: dict[str, str]
    """A hash of each model's card, to notice that it was retrained."""
    patches: list[Patch]


class Estimate(BaseModel):
    """Precision is None where the model marked no such cell, and recall where the patch has none."""

    precision: Percent | None
    recall: Percent | None


class Rating(BaseModel):
    immune: Estimate
    cancer: Estimate


def choose_patches(entries: Sequence[Entry], design: Design) -> list[Patch]:
    """Slides take turns in a random order. On each, a patch is a random square of mostly tissue that overlaps none."""
    random = np.random.default_rng(design.seed)
    waiting = [entries[index] for index in random.permutation(len(entries))]
    chosen: list[Patch] = []
    while waiting and len(chosen) < design.patches:
        entry = waiting.pop(0)
        with suppress(SlidelineError):
            tissue = tissue_of(entry, entry.run(None))
            taken = [Region(*patch.region_px) for patch in chosen if patch.slide == entry.id]
            if region := _random_square(tissue, design.patch_um, taken, random):
                with opened(entry) as slide:
                    slide.read_downsampled(region, 1)  # a damaged patch would stop every reviewer
                chosen.append(
                    Patch(
                        slide=entry.id, slide_name=entry.name, size_px=tissue.slide_size_px, region_px=astuple(region)
                    )
                )
                waiting.append(entry)
    if len(chosen) < design.patches:
        abort(422, f"The tissue has room for {len(chosen)} such patches. Ask for fewer or smaller ones, or add slides.")
    return chosen


def _random_square(tissue: Tissue, side_um: float, taken: list[Region], random: np.random.Generator) -> Region | None:
    side_px, on_tissue = round(side_um / tissue.slide_mpp), np.flatnonzero(tissue.mask)
    room_px = np.array(tissue.slide_size_px) - side_px
    if not len(on_tissue) or room_px.min() < 0 or tissue.slide_mpp > COARSEST_MPP:
        return None
    for index in random.choice(on_tissue, TRIES_PER_PATCH):
        centre = (np.array(divmod(index, tissue.mask.shape[1])[::-1]) + 0.5) * tissue.downsample
        x, y = np.clip(centre - side_px / 2, 0, room_px).astype(int).tolist()
        square = Region(x, y, side_px, side_px)
        is_free = all(square.within(other).is_empty for other in taken)
        if is_free and tissue_mm2(tissue, square) >= MIN_TISSUE_SHARE * (side_um / 1000) ** 2:
            return square
    return None


def _card_hashes(models: ModelService, names: Sequence[str]) -> dict[str, str]:
    cards = models.cards()
    fields = {"architecture", "classes", "mpp", "decoding", "scores", "stain_range"}
    return {
        name: value_sha256((cards.get(name) or unknown_model(name)).model_dump(mode="json", include=fields))
        for name in names
    }


class Validation:
    """One folder: the plan, the overlays as they were shown, and a file of ratings for each reviewer."""

    _writing = threading.Lock()

    def __init__(self, home: Path, number: int) -> None:
        self.number, self.folder = number, home / str(number)
        if not (self.folder / PLAN_FILE).is_file():
            abort(404, "There is no such validation.")
        stored = read_json(self.folder / PLAN_FILE)
        if stored["format"] > FORMAT_VERSION:
            raise SlidelineError(f"{self.folder}: a newer Slideline made this validation. Update Slideline.")
        self.plan = Plan(**stored)
        self.total = len(self.plan.patches) * len(self.plan.cards)

    @classmethod
    def create(cls, home: Path, design: Design, entries: Sequence[Entry], models: ModelService) -> Validation:
        cards, patches = _card_hashes(models, design.models), choose_patches(entries, design)
        plan = Plan(created=f"{datetime.now(UTC):%Y-%m-%d}", design=design, cards=cards, patches=patches)
        with cls._writing, writable(home):
            number = next(number for number in count(1) if not (home / str(number)).exists())
            write_json(home / str(number) / PLAN_FILE, plan.model_dump(mode="json"))
        return cls(home, number)

    @classmethod
    def all_in(cls, home: Path) -> list[Validation]:
        names = [path.parent.name for path in home.glob(f"*/{PLAN_FILE}")]
        return [cls(home, number) for number in sorted((int(name) for name in names if name.isdecimal()), reverse=True)]

    def items(self, reviewer: str) -> list[tuple[int, str]]:
        """Each patch with each model. Their order within a patch differs from reviewer to reviewer."""
        seed, who = self.plan.design.seed, reviewer.casefold()
        return [
            (patch, model)
            for patch in range(len(self.plan.patches))
            for model in sorted(self.plan.cards, key=lambda model: value_sha256([seed, who, patch, model]))
        ]

    def item(self, reviewer: str, index: int) -> tuple[int, str]:
        return self.items(reviewer)[index] if index < self.total else abort(404, "The validation has no such overlay.")

    def overlay(self, patch_index: int, model: str, catalogue: Catalogue, models: ModelService) -> dict[str, Any]:
        """Found once and kept, so that every reviewer sees the same cells."""
        patch = self.plan.patches[patch_index]
        entry = catalogue.entry(patch.slide)
        if tissue_of(entry, entry.run(None)).slide_size_px != patch.size_px:
            abort(409, f"The slide {patch.slide_name!r} was replaced after this validation began. Start a new one.")
        path = self.folder / "overlays" / f"{patch_index + 1}-{safe_name(model)}.json"
        if not path.exists():
            if _card_hashes(models, [model])[model] != self.plan.cards[model]:
                abort(409, "One of the models changed after this validation began. Start a new one.")
            found = annotate(entry, entry.run(None), Region(*patch.region_px), models, model)
            groups = [_GROUP_OF_CLASS.get(merged_class(name), "other") for name in found.classes]
            membership = np.array([[group == each for each in GROUPS] for group in groups], np.float32)
            nuclei = replace(found.nuclei, probabilities=membership[found.nuclei.class_indices])
            stored = to_json(nuclei, list(GROUPS)) | {"colours": list(GROUPS.values()), "model": found.model}
            with writable(self.folder), atomic_path(path) as partial:
                partial.write_bytes(orjson.dumps(stored, option=orjson.OPT_SERIALIZE_NUMPY))
        return {key: value for key, value in read_json(path).items() if key != "model"}

    def ratings(self, reviewer: str) -> dict[tuple[int, str], Rating]:
        path = self._ratings_file(reviewer)
        rows = read_json(path)["ratings"] if path.exists() else []
        return {(row["patch"] - 1, row["model"]): Rating(**row) for row in rows}

    def rate(self, reviewer: str, index: int, rating: Rating) -> None:
        with self._writing, writable(self.folder):
            ratings = self.ratings(reviewer) | {self.item(reviewer, index): rating}
            rows = [
                {"patch": patch + 1, "model": model, **each.model_dump()} for (patch, model), each in ratings.items()
            ]
            write_json(self._ratings_file(reviewer), {"format": FORMAT_VERSION, "reviewer": reviewer, "ratings": rows})

    def progress(self) -> dict[str, int]:
        """How many overlays each reviewer has rated."""
        stored = map(read_json, sorted(self.folder.glob("reviewers/[!.]*.json")))
        return {each["reviewer"]: len(each["ratings"]) for each in stored}

    def finished_reviewers(self) -> list[str]:
        return [reviewer for reviewer, done in self.progress().items() if done == self.total]

    def _ratings_file(self, reviewer: str) -> Path:
        return self.folder / "reviewers" / f"{safe_name(reviewer.casefold())}.json"
