"""`slideline count` for Python: slides in, one folder of results each."""

import os
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from slideline import __version__
from slideline.errors import SlidelineError
from slideline.files import file_sha256, read_json, value_sha256, write_json
from slideline.nuclei.detect import Detector
from slideline.nuclei.geojson import QUPATH_FILE
from slideline.nuclei.geoparquet import NUCLEI_FILE
from slideline.nuclei.model import NucleusModel, load_for_tiles
from slideline.nuclei.results import SUMMARY_FILE, Progress, check_tile_size, write_counts
from slideline.publish import refuse_edited, replacing_results, writable
from slideline.slides.reader import open_slide
from slideline.slides.settings import TissueSettings
from slideline.slides.tiling import map_in_order
from slideline.slides.tissue import find_tissue

SOURCE_FILE = ".slideline-source.json"
CHUNKS_PREFIX = ".slideline-chunks-"
# Images this small are a tile or two, so workers take a whole image each.
SMALL_FILE_BYTES = 4 << 20


@dataclass(frozen=True)
class Counted:
    """One slide's outcome: a summary, or the reason why there is none."""

    slide: Path
    folder: Path
    summary: dict[str, Any] | None = None
    error: str | None = None
    seconds: Counter[str] = field(default_factory=Counter)
    """Workers' time by step."""


def count_slides(
    slides: Sequence[Path | str],
    out: Path | str,
    *,
    mpp: float | None = None,
    model: str | Path = "default",
    tile_size: int | None = None,
    workers: int | None = None,
    tissue: TissueSettings | None = None,
    mask: Path | None = None,
    progress: Callable[[Path, int, int], None] = lambda slide, done, total: None,
    finished: Callable[[Counted], None] = lambda counted: None,
) -> list[Counted]:
    """Count each slide into `out/<its name without the extension>/`. One that fails does not stop the others."""
    folders = _result_folders(slides, Path(out))
    if mask and len(folders) > 1:
        raise SlidelineError(f"{mask}: a mask belongs to one slide. Count that slide by itself.")
    check_tile_size(tile_size)
    loaded, workers = load_for_tiles(model, workers)

    def count(tile_workers: int, path: Path) -> Counted:
        try:
            with writable(folders[path]):
                shown = partial(progress, path)
                return _count(path, folders[path], loaded, mpp, tissue, mask, tile_size, tile_workers, shown)
        except SlidelineError as error:
            return Counted(path, folders[path], error=str(error))

    def outcomes() -> Iterator[Counted]:
        small = [path for path in folders if path.is_file() and path.stat().st_size < SMALL_FILE_BYTES]
        together = small if len(small) > workers else []
        yield from map_in_order(partial(count, 1), together, workers)
        yield from (count(workers, path) for path in sorted(folders.keys() - together))

    results = {}
    for counted in outcomes():
        finished(counted)
        results[counted.slide] = counted
    return [results[path] for path in folders]


def count_slide(slide: Path | str, out: Path | str, **options: Any) -> dict[str, Any]:
    """Count one slide with the options of `count_slides`, and return its summary. A failure raises."""
    (counted,) = count_slides([slide], out, **options)
    if counted.summary is None:
        raise SlidelineError(counted.error)
    return counted.summary


def _count(
    path: Path,
    folder: Path,
    model: NucleusModel,
    mpp: float | None,
    settings: TissueSettings | None,
    mask: Path | None,
    tile_size: int | None,
    workers: int,
    progress: Progress,
) -> Counted:
    with open_slide(path, mpp) as slide:
        detector = Detector(slide, model)
        refuse_edited(folder, {SUMMARY_FILE, NUCLEI_FILE, QUPATH_FILE})
        with detector.timed("reading"):
            source = _claim(folder, path)
            tissue = find_tissue(slide, settings, mask)
        stat = path.stat()
        identity = [os.fsencode(path.resolve()).hex(), stat.st_size, stat.st_mtime_ns, slide.mpp, __version__]
        chunks = folder.parent / f"{CHUNKS_PREFIX}{value_sha256(identity)[:16]}"
        with replacing_results(folder) as fresh:
            write_json(fresh / SOURCE_FILE, source)
            try:
                summary = write_counts(detector, tissue, fresh, chunks, tile_size, workers, progress)
            except SlidelineError:
                shutil.rmtree(chunks, ignore_errors=True)
                raise
    with suppress(FileNotFoundError):
        shutil.rmtree(chunks)
    return Counted(path, folder, summary, seconds=detector.seconds)


def _claim(folder: Path, slide: Path) -> dict[str, str]:
    """Earlier results give way to a slide that was moved or saved again, but not to another of the same name."""
    source = {"path": value_sha256(os.fsencode(slide.resolve()).hex()), "content": file_sha256(slide)}
    if (folder / SOURCE_FILE).exists() and source.items().isdisjoint(read_json(folder / SOURCE_FILE).items()):
        raise SlidelineError(
            f"{slide}: {folder} holds the results of a different slide of this name. "
            "Choose another --out, or delete that folder."
        )
    return source


def _result_folders(slides: Sequence[Path | str], out: Path) -> dict[Path, Path]:
    """Names that differ only in case collide too, as they do on most laptops' disks."""
    owners: dict[str, Path] = {}
    folders: dict[Path, Path] = {}
    for path in map(Path, slides):
        name = path.stem if path.stem.strip(".") else path.name
        owner = owners.setdefault(name.casefold(), path)
        if owner.resolve() != path.resolve():
            raise SlidelineError(
                f"{owner} and {path} would share the folder '{name}'. Rename one, or give each its own --out."
            )
        folders[owner] = folders.get(owner, out / name)
    return folders
