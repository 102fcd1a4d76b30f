"""Where things lie in the repos. docs/pipeline.md has the whole map."""

import hashlib
import re
import unicodedata
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

INPUT_REPOS = ("slides", "annotations", "datasets", "profiles", "clinical", "models")

# In the folder of a slide or a data set.
MANIFEST_FILE = "manifest.json"
FILES_FOLDER = "files"
# In a slide's folder of the annotations repo.
OUTLINES_STEM = "outlines"
ROW_FILE = "row.json"
# At its top, so that the repo is never empty: Pachyderm finds no datum in an empty one.
ANNOTATIONS_NOTE = "README.txt"
# In the clinical repo.
SLIDE_ROWS_FILE = "slides.json"
SLIDE_TABLES_FOLDER = "slide-tables"
CLINICAL_TABLES_FOLDER = "tables"
# In a profile's folder of the settings repo.
SETTINGS_FILE = "settings.json"
FOLDERS_FILE = "folders.json"
# In a training set: the model to start from, the teachers, and in each patch set's folder the patches as they were cut.
START_FOLDER = "start"
TEACHER_FOLDER = "teacher-{}"
PATCHES_FOLDER = "patches"
# In the output of `evaluate`.
METRICS_FILE = "metrics.json"

_AWKWARD = re.compile(r"[^A-Za-z0-9 _.,=-]|^[. ]|[. ]$")
_LONGEST_NAME = 120


def safe_name(name: str) -> str:
    """A name that Pachyderm and every file system take. A plain one is kept; any other gets a hash to keep it apart."""
    if not _AWKWARD.search(name) and len(name) <= _LONGEST_NAME:
        return name
    name = unicodedata.normalize("NFC", name)
    digest = hashlib.sha256(name.encode(errors="surrogateescape")).hexdigest()[:8]
    return f"{_AWKWARD.sub('_', name[:80])}-{digest}"


def safe_file_name(name: str) -> str:
    """The same for a file, whose suffix says what it is."""
    path = PurePosixPath(name)
    return safe_name(name) if _AWKWARD.search(path.suffix[1:]) else safe_name(path.stem) + path.suffix


def job_path(queue: str, match: str, output: str) -> str:
    """Where `settings` writes a job. A spec's glob picks the queue and joins its other inputs on `match`."""
    return f"{queue}/{match}/{output}.json"


def output_folder(paths: Mapping[str, str]) -> str:
    """The folder that a datum writes, given what each input matched: its job's output, then its slide."""
    parts = []
    if "settings" in paths:
        parts += paths["settings"].removesuffix(".json").split("/")[3:]
    if "slides" in paths:
        parts += paths["infer"].split("/")[2:] if "infer" in paths else [paths["slides"].strip("/")]
    return "/".join(parts)


def slide_of(stage: str, output: str) -> str | None:
    """The slide that an output folder is of, if it is of one."""
    of_slides = stage in ("tissue", "infer", "score") or (stage == "patches" and "/" in output)
    return output.rpartition("/")[2] if of_slides else None


def merge_slide_rows(stored: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Each slide's row, by its safe name, from the content of SLIDE_ROWS_FILE. A later table's cell wins."""
    rows: dict[str, dict[str, Any]] = {}
    for table in stored["tables"].values():
        for slide, row in table.items():
            rows.setdefault(slide, {}).update(row)
    return rows
