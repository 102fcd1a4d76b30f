"""Adding to a study and removing from it, as one set of changes to its input repos."""

import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal

from slideline.cores import available_cores
from slideline.errors import SlidelineError
from slideline.files import file_sha256
from slideline.models.card import CARD_FILE, ModelCard
from slideline.profiles.loading import PROFILE_SUFFIXES, load_profiles, suggest
from slideline.slides.names import slide_name
from slideline.stages import layout
from slideline.stages.layout import safe_file_name, safe_name
from slideline.stages.ready_models import shipped_names
from slideline.study.backend import Backend, Change, read_value
from slideline.study.intake import Found, Kind, annotation_stem
from slideline.study.slide_rows import SlideRows

# The repo and the folder in it for each kind of input.
HOMES: dict[Kind, tuple[str, str]] = {
    "slide": ("slides", ""),
    "annotation": ("annotations", ""),
    "dataset": ("datasets", ""),
    "profile": ("profiles", ""),
    "model": ("models", ""),
    "slide-table": ("clinical", layout.SLIDE_TABLES_FOLDER),
    "clinical": ("clinical", layout.CLINICAL_TABLES_FOLDER),
}
_LABEL_COLUMNS = ("patient", "label", "split")
# In the slide rows' file: the hashes of each removed slide whose outlines stayed.
_OUTLINED = "outlined"

Action = Literal["added", "replaced", "unchanged", "removed", "ignored"]


@dataclass(frozen=True)
class Edit:
    kind: Kind | None
    name: str
    action: Action
    note: str = ""


def as_json(value: Any) -> bytes:
    return json.dumps(value, indent=2).encode() + b"\n"


class Editor:
    """Collects changes, checking each. Nothing reaches the study before `commit`."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._changes: dict[tuple[str, str], Change] = {}
        self._manifests: dict[str, dict[str, Any]] = {}
        self._sources: dict[tuple[Kind, str], Path] = {}
        self._rows = SlideRows(read_value(self._backend, "clinical", layout.SLIDE_ROWS_FILE))
        self._outlined: dict[str, list[str]] = dict(self._rows.stored.get(_OUTLINED, {}))
        self._successors: dict[str, Found] = {}
        """Slides that take the name of a different one."""
        self._names = {kind: set(backend.names(*home)) for kind, home in HOMES.items()}
        self._spellings = {(kind, name.casefold()): name for kind, names in self._names.items() for name in names}

    def add(self, found: Found, replace: bool = False, link: bool = False) -> Edit:
        if found.kind is None:
            return Edit(None, str(found.path), "ignored")
        stored = self._stored_name(found.kind, found.name)
        other = self._sources.setdefault((found.kind, stored), found.path)
        if other != found.path or self._spellings.setdefault((found.kind, stored.casefold()), stored) != stored:
            whose = f"{other} has" if other != found.path else "but for its case, another has"
            raise SlidelineError(f"{found.path}: {whose} the same name, {found.name!r}. Add one alone, with --name.")
        if found.kind in ("slide", "dataset"):
            action = self._add_files(found, stored, replace, link)
        elif found.kind == "model":
            action = self._add_model(found, stored, replace)
        elif found.kind == "annotation":
            action = self._add_annotation(found, stored)
        else:
            action = self._put(found.kind, stored, found.path)
        if found.kind == "slide-table":
            self._read_table(stored, found.path)
            # A clinical table that has gained a column of slides is still the one that reports read.
            if stored in self._names["clinical"]:
                self._put("clinical", stored, found.path)
        return Edit(found.kind, found.name, action)

    def describe(self, name: str, facts: dict[str, Any]) -> None:
        """Give a slide facts that override the slide tables so far."""
        self._rows.set_options(name, facts)

    def remove(self, given: str, kind: Kind | None) -> Edit:
        """Remove by name, or by the path from which something was added."""
        names = {each: self._removable(each, Path(given).name) for each in ([kind] if kind else HOMES)}
        matches = {each: name for each, name in names.items() if name}
        if "slide" in matches:
            matches.pop("annotation", None)
        if len(matches) != 1:
            known = [name for each in names for name in self._names[each]]
            cause = f"it is the name of a {' and a '.join(matches)}. Say which with --as." if matches else ""
            raise SlidelineError(f"{given}: {cause or 'the study has no such input. ' + _nearest(given, known)}")
        ((kind, name),) = matches.items()
        self._change(kind, name, None)
        if kind == "slide-table":
            self._rows.drop_table(name)
        elif kind == "slide":
            self._rows.drop_options(name)
            if self._outlines(name) and (manifest := self._manifest("slides", name)):
                self._outlined[name] = sorted(manifest["sha256"].values())
        return Edit(kind, Path(given).name, "removed")

    def reread_tables(self) -> bool:
        """Take in slide tables that were edited or deleted where they lie, and say whether there were any."""
        for name in self._rows.sha256.keys() - self._names["slide-table"]:
            self._rows.drop_table(name)
        for name in sorted(self._names["slide-table"]):
            content = self._backend.read("clinical", f"{layout.SLIDE_TABLES_FOLDER}/{name}") or b""
            if not name.startswith("~$") and self._rows.sha256.get(name) != sha256(content).hexdigest():
                with tempfile.TemporaryDirectory() as folder:
                    Path(folder, name).write_bytes(content)
                    try:
                        self._read_table(name, Path(folder, name))
                    except SlidelineError as error:
                        shown = str(error).replace(folder, f"clinical/{layout.SLIDE_TABLES_FOLDER}")
                        raise SlidelineError(shown) from error
        return self._rows.stored != self._rows.before

    def note(self, found: Found) -> str:
        """Say if an input names a slide that the study does not have, which is often a slip."""
        if found.kind == "annotation" and not self._has_slide(safe_name(found.name)):
            return "the study has no slide of this name yet"
        if (slide := safe_name(found.name)) in self._successors and found.kind == "slide":
            mpp = self._rows.merged().get(slide, {}).get("mpp")
            return f"it is read at {mpp:g} µm per pixel, as given for this name" if mpp else ""
        rows = self._rows.tables[safe_file_name(found.name)] if found.kind == "slide-table" else {}
        absent = [row["name"] for slide, row in rows.items() if not self._has_slide(slide)]
        return f"the study lacks {len(absent)} of its slides, such as {absent[0]!r}" if absent else found.note

    def _has_slide(self, slide: str) -> bool:
        return slide in self._names["slide"] or slide in self._manifests

    def commit(self) -> None:
        if any(repo == "profiles" for repo, _ in self._changes):
            self._check_profiles()
        self._check_outlines()
        old, new = layout.merge_slide_rows(self._rows.before), self._rows.merged()
        for slide in sorted({*old, *new, *self._manifests}):
            self._apply_row(slide, old.get(slide, {}), new.get(slide, {}))
        if as_json(self._rows.stored) != self._backend.read("clinical", layout.SLIDE_ROWS_FILE):
            # Last, so that a commit that was cut short is made again by the next.
            self._write("clinical", layout.SLIDE_ROWS_FILE, as_json(self._rows.stored))
        if self._changes:
            self._backend.commit(list(self._changes.values()))

    def _check_outlines(self) -> None:
        """Outlines are in the pixels of the file that they were drawn on, so no other file inherits them."""
        renewed = {slide for kind, slide in self._sources if kind == "annotation"}
        renewed |= {path.partition("/")[0] for _, path in self._changes if f"/{layout.OUTLINES_STEM}." in path}
        for slide, found in self._successors.items():
            if slide not in renewed and self._outlines(slide):
                raise SlidelineError(
                    f"{found.path}: the outlines of {found.name!r} were drawn on a different file. Add this file's own "
                    "in the same command, or first remove the old ones with `slideline remove --as annotation`."
                )
        self._rows.stored.pop(_OUTLINED, None)
        settled = renewed | self._manifests.keys()
        if waiting := {slide: hashes for slide, hashes in self._outlined.items() if slide not in settled}:
            self._rows.stored[_OUTLINED] = waiting

    def _apply_row(self, slide: str, old: dict[str, Any], new: dict[str, Any]) -> None:
        """Put each fact beside the slide, so that a datum sees its own row change and nobody else's."""
        change = self._changes.get(("slides", slide))
        if change and isinstance(change.content, dict):
            change.content[layout.MANIFEST_FILE] = as_json(self._manifests[slide] | {"mpp": new.get("mpp")})
        elif not change and old.get("mpp") != new.get("mpp") and (manifest := self._manifest("slides", slide)):
            self._write("slides", f"{slide}/{layout.MANIFEST_FILE}", as_json(manifest | {"mpp": new.get("mpp")}))
        if _labels(old) != _labels(new):
            self._write("annotations", f"{slide}/{layout.ROW_FILE}", _labels(new))

    def _add_files(self, found: Found, name: str, replace: bool, link: bool) -> Action:
        repo = "slides" if found.kind == "slide" else "datasets"
        stored = {own: "/".join(map(safe_file_name, own.split("/"))) for own in found.files}
        with ThreadPoolExecutor(available_cores()) as threads:
            hashes = dict(zip(found.files, threads.map(file_sha256, found.files.values()), strict=True))
        manifest = {"format": 1, "name": found.name, "files": stored, "sha256": hashes}
        present = self._manifest(repo, name)
        if present and present["sha256"] == hashes and not (replace and link):
            return "unchanged"
        self._require_free(found, name, replace)
        if found.kind == "slide":
            self._manifests[name] = manifest | {"file": found.path.name}
            earlier = sorted(present["sha256"].values()) if present else self._outlined.get(name)
            if earlier not in (None, sorted(hashes.values())):
                self._successors[name] = found
                self._rows.drop_options(name, "mpp")
        inside = {own: f"{layout.FILES_FOLDER}/{path}" for own, path in stored.items()}
        content: dict[str, Path | bytes] = {inside[own]: path for own, path in found.files.items()}
        content[layout.MANIFEST_FILE] = as_json(manifest)
        self._changes[repo, name] = Change(repo, name, content, {inside[own]: hashes[own] for own in inside}, link)
        return "replaced" if present else "added"

    def _add_model(self, found: Found, name: str, replace: bool) -> Action:
        cards = [path for path in found.files.values() if path.name == CARD_FILE]
        if not cards or any(ModelCard.load(card.parent).network_folder != "." for card in cards):
            raise SlidelineError(
                f"{found.path}: it is no whole model. Give a folder with a {CARD_FILE} and its network."
            )
        if name in shipped_names():
            raise SlidelineError(f"{found.path}: {name!r} is a shipped model's name. Give it another with --name.")
        files = {"/".join(map(safe_file_name, own.split("/"))): path for own, path in found.files.items()}
        if all(self._backend.read("models", f"{name}/{own}") == path.read_bytes() for own, path in files.items()):
            return "unchanged"
        self._require_free(found, name, replace)
        self._change("model", name, files)
        return "replaced" if name in self._names["model"] else "added"

    def _add_annotation(self, found: Found, slide: str) -> Action:
        (suffix,) = found.files
        name = f"{slide}/{layout.OUTLINES_STEM}{suffix}"
        earlier = self._outlines(slide)
        if earlier in (None, name):
            return self._put("annotation", name, found.path)
        self._change("annotation", name, found.path)
        self._change("annotation", earlier, None)
        return "replaced"

    def _outlines(self, slide: str) -> str | None:
        names = self._backend.names("annotations", slide) if slide in self._names["annotation"] else []
        return next((f"{slide}/{name}" for name in names if name.startswith(f"{layout.OUTLINES_STEM}.")), None)

    def _read_table(self, name: str, path: Path) -> None:
        from slideline.study.slide_table import read_slide_table

        self._rows.set_table(name, read_slide_table(path), file_sha256(path))

    def _check_profiles(self) -> None:
        """Load the profiles as they would be, since one may extend another."""
        changed = {path: change.content for (repo, path), change in self._changes.items() if repo == "profiles"}
        with tempfile.TemporaryDirectory() as folder:
            for name in self._names["profile"] | changed.keys():
                content = changed[name] if name in changed else self._backend.read("profiles", name)
                if isinstance(content, Path | bytes):
                    Path(folder, name).write_bytes(content if isinstance(content, bytes) else content.read_bytes())
            try:
                load_profiles(Path(folder))
            except SlidelineError as error:
                shown = str(error)
                for name, source in changed.items():
                    shown = shown.replace(str(Path(folder, name)), str(source))
                raise SlidelineError(shown.replace(folder, "profiles")) from error

    def _stored_name(self, kind: Kind, name: str) -> str:
        if kind == "profile":
            present = [safe_name(name) + suffix for suffix in PROFILE_SUFFIXES]
            return next((file for file in present if file in self._names[kind]), present[0])
        return safe_file_name(name) if HOMES[kind][1] else safe_name(name)

    def _removable(self, kind: Kind, given: str) -> str | None:
        stem = Path(given).stem
        if kind == "annotation":
            return self._outlines(safe_name(slide_name(annotation_stem(given))))
        names = {"slide": [given, slide_name(given)], "profile": [stem if given.endswith(PROFILE_SUFFIXES) else given]}
        stored = (self._stored_name(kind, name) for name in names.get(kind, [given]))
        return next((name for name in stored if name in self._names[kind]), None)

    def _require_free(self, found: Found, name: str, replace: bool) -> None:
        if found.kind and name in self._names[found.kind] and not replace:
            raise SlidelineError(
                f"{found.path}: the study has another {found.kind} named {found.name!r}. "
                "Use --replace, or give this one a --name."
            )

    def _put(self, kind: Kind, name: str, source: Path) -> Action:
        repo, folder = HOMES[kind]
        present = self._backend.read(repo, f"{folder}/{name}".lstrip("/"))
        if present == source.read_bytes():
            return "unchanged"
        self._change(kind, name, source)
        return "added" if present is None else "replaced"

    def _change(self, kind: Kind, name: str, content: Path | dict[str, Path] | None) -> None:
        repo, folder = HOMES[kind]
        self._write(repo, f"{folder}/{name}".lstrip("/"), content)

    def _write(self, repo: str, path: str, content: Path | bytes | dict[str, Path] | None) -> None:
        self._changes[repo, path] = Change(repo, path, content)

    def _manifest(self, repo: str, name: str) -> dict[str, Any] | None:
        return read_value(self._backend, repo, f"{name}/{layout.MANIFEST_FILE}")


def _labels(row: dict[str, Any]) -> bytes | None:
    return as_json({name: row[name] for name in _LABEL_COLUMNS if name in row}) if "label" in row else None


def _nearest(given: str, known: list[str]) -> str:
    hint = suggest(given, known)
    return hint if hint.startswith("Did") else "`slideline status --json` lists them."
