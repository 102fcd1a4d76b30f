"""Telling what the files and folders that a user adds are."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from slideline.errors import SlidelineError
from slideline.models.card import CARD_FILE
from slideline.profiles.loading import PROFILE_SUFFIXES
from slideline.slides.names import SLIDE_SUFFIXES, slide_name, without_suffix

Kind = Literal["slide", "annotation", "dataset", "profile", "model", "slide-table", "clinical"]

_MRXS_INDEX = "Slidedat.ini"


@dataclass(frozen=True)
class Found:
    kind: Kind | None
    """None for a file in a folder that is nothing a study takes."""
    name: str
    path: Path
    files: dict[str, Path] = field(default_factory=dict)
    """For a slide, a data set or a model: its files by their own relative paths."""
    note: str = ""

    def renamed(self, name: str) -> Found:
        is_table = self.kind in ("slide-table", "clinical")
        return replace(self, name=name.removesuffix(self.path.suffix) + self.path.suffix if is_table else name)


def annotation_stem(file_name: str) -> str:
    from slideline.slides.annotations import ANNOTATION_SUFFIXES

    return without_suffix(without_suffix(file_name, (".gz",)), ANNOTATION_SUFFIXES)


def identify(path: Path, kind: Kind | None = None) -> Iterator[Found]:
    """Yield what a path holds. A folder that is no data set, model or slide is searched."""
    if not path.exists():
        raise SlidelineError(f"{path}: there is no such file or folder. Check the path.")
    path = path.resolve() if path.name in ("", "..") else path
    found = list(_folder(path, kind) if path.is_dir() else [_file(path, kind)])
    if not any(item.kind for item in found):
        cause = found[0].note if path.is_file() else "it holds nothing that a study takes. Say what it is with --as."
        raise SlidelineError(cause if cause.startswith(str(path)) else f"{path}: {cause}")
    yield from found


def _folder(folder: Path, kind: Kind | None) -> Iterator[Found]:
    if kind == "model" or (kind is None and (folder / CARD_FILE).exists()):
        # A study's own model lies in results/<profile>/model.
        yield Found(
            "model", folder.resolve().parent.name if folder.name == "model" else folder.name, folder, _all(folder)
        )
    elif kind == "dataset" or (kind is None and _is_dataset(folder)):
        yield Found("dataset", folder.name, folder, _all(folder))
    elif (folder / _MRXS_INDEX).exists() and (index := folder.with_name(f"{folder.name}.mrxs")).exists():
        yield _slide(index)
    elif not (folder / ".slideline").exists():
        entries = sorted(folder.glob("[!.~]*"))
        dicom = [path for path in entries if path.suffix.lower() == ".dcm"]
        found = [*_dicom_series(dicom)] if kind in (None, "slide") else []
        found += [_file(path, None, kind) for path in entries if path.suffix.lower() in (".vms", ".vmu", ".mrxs")]
        taken = {path for item in found for path in (item.path, *item.files.values(), item.path.with_suffix(""))}
        yield from found
        for path in (path for path in entries if path not in taken):
            yield from _folder(path, kind) if path.is_dir() else [_file(path, None, kind, in_folder=True)]


def _file(path: Path, kind: Kind | None, only: Kind | None = None, in_folder: bool = False) -> Found:
    name = path.name.lower()
    if kind in ("dataset", "model"):
        raise SlidelineError(f"{path}: a {kind} is a folder. Give the folder.")
    if kind == "slide" or (kind is None and name.endswith(SLIDE_SUFFIXES)):
        found = _slide(path)
    elif kind == "profile" or (kind is None and name.endswith(PROFILE_SUFFIXES)):
        found = Found("profile", path.stem, path)
    elif in_folder and name.endswith(".txt"):
        found = Found(None, path.name, path, note="if it is a table, add it by its own path")
    else:
        found = _table(path, kind) or _annotation(path, kind)
    return found if only in (None, found.kind) else Found(None, path.name, path, note=f"it is no {only}")


def _table(path: Path, kind: Kind | None) -> Found | None:
    from slideline.study.slide_table import is_slide_table
    from slideline.tables import TABLE_SUFFIXES

    if kind == "annotation" or (kind is None and path.suffix.lower() not in TABLE_SUFFIXES):
        return None
    names_slides = is_slide_table(path)  # also refuses a table that cannot be read
    return Found(kind or ("slide-table" if names_slides else "clinical"), path.name, path)


def _annotation(path: Path, kind: Kind | None) -> Found:
    from slideline.slides.annotations import read_annotations

    stem = annotation_stem(path.name)
    if stem == without_suffix(path.name, (".gz",)) and kind is None:
        return Found(None, path.name, path, note="its suffix is unknown. Say what it is with --as.")
    try:
        if ".ndpa" not in path.name.lower():  # these can be read only with their slide
            read_annotations(path)
    except SlidelineError as error:
        return Found(None, path.name, path, note=str(error))
    return Found("annotation", slide_name(stem), path, {path.name.removeprefix(stem).lower(): path})


def _slide(path: Path) -> Found:
    """With the other files of formats that have several."""
    files = {path.name: path}
    match path.suffix.lower():
        case ".mrxs":
            data = path.with_suffix("")
            files |= {f"{data.name}/{name}": file for name, file in _all(data).items()}
        case ".vms" | ".vmu":
            named = re.findall(r"=([^/\\\n]+)$", path.read_text(encoding="utf-8", errors="replace"), re.MULTILINE)
            files |= {name: file for name in named if (file := path.parent / name).is_file()}
        case ".dcm":
            others = sorted(file for file in path.parent.glob("[!.]*") if file.suffix.lower() == ".dcm")
            return next(found for found in _dicom_series(others or [path]) if path.name in found.files)
    return Found("slide", slide_name(path.name), path, files)


def _dicom_series(paths: list[Path]) -> Iterator[Found]:
    """One slide for each series. A series that has a folder to itself takes the folder's name."""
    if not paths:
        return
    import openslide

    series: dict[str, list[Path]] = {}
    for path in paths:
        try:
            with openslide.OpenSlide(path) as slide:
                uid = slide.properties["dicom.SeriesInstanceUID"]
        except openslide.OpenSlideError, KeyError:
            uid = str(path)  # the `tissue` stage records why
        series.setdefault(uid, []).append(path)
    for files in series.values():
        name = files[0].resolve().parent.name if len(series) == 1 < len(files) else files[0].name
        yield Found("slide", slide_name(name), files[0], {file.name: file for file in files})


def _is_dataset(folder: Path) -> bool:
    if not any(path.is_dir() for path in folder.iterdir()):
        return False
    from slideline.datasets.catalogue import LAYOUTS
    from slideline.datasets.settings import DatasetSettings

    masks = any(next(folder.glob(pattern), None) for pattern in ("masks/*", "*/masks/*"))
    return masks or any(next(layout(folder, DatasetSettings(dataset=folder.name)), None) for layout in LAYOUTS)


def _all(folder: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in sorted(folder.glob("[!.]*")):
        files |= (
            {f"{path.name}/{name}": file for name, file in _all(path).items()} if path.is_dir() else {path.name: path}
        )
    return files
