"""Counting one open slide into a folder. Nuclei stream to disk, so memory does not grow with the slide."""

import os
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from slideline import __version__
from slideline.errors import SlidelineError
from slideline.files import atomic_path, value_sha256, write_json
from slideline.nuclei import geojson, geoparquet, pictures
from slideline.nuclei.colours import lymphocyte_class
from slideline.nuclei.detect import Detector
from slideline.nuclei.outlines import Nuclei
from slideline.slides.quality import check_slide
from slideline.slides.region import Region
from slideline.slides.tiling import map_in_order, tissue_tiles
from slideline.slides.tissue import Tissue

SUMMARY_FILE = "summary.json"
FORMAT_VERSION = 1
TILE_SIZES_PX = (64, 8192)
NOT_HE_SHARE = 0.5
type Progress = Callable[[int, int], None]


def write_counts(
    detector: Detector,
    tissue: Tissue,
    out: Path,
    chunks: Path | None = None,
    tile_size: int | None = None,
    workers: int = 1,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Write the summary, nuclei, QuPath file and pictures, and return the summary.

    Finished tiles are kept in `chunks`, from which a killed run resumes. It must belong to this slide and model.
    """
    slide, model, classes = detector.slide, detector.model, detector.model.card.classes
    tiles = _tiles(detector, tissue, tile_size)
    origin_px = (slide.bounds.x_px, slide.bounds.y_px)

    def process(tile: Region) -> tuple[Nuclei, Any, bytes]:
        nuclei = _resumed(detector, tile, chunks if len(tiles) > workers else None)
        with detector.timed("writing"):
            nuclei = nuclei[tissue.contains(*nuclei.centres_px.T)]
            return nuclei, geoparquet.to_table(nuclei, classes), geojson.encode_features(nuclei, classes, origin_px)

    out.mkdir(parents=True, exist_ok=True)
    counts = np.zeros(len(classes), int)
    density, mapped = pictures.DensityMap(tissue), lymphocyte_class(classes)
    with (
        geoparquet.open_writer(out / geoparquet.NUCLEI_FILE) as parquet,
        geojson.open_writer(out / geojson.QUPATH_FILE, origin_px) as qupath,
    ):
        for done, (nuclei, table, features) in enumerate(map_in_order(process, tiles, workers), 1):
            if len(nuclei):
                with detector.timed("writing"):
                    parquet.write_table(table)
                    qupath.add(features)
                counts += np.bincount(nuclei.class_indices, minlength=len(classes))
                density.add(nuclei.centres_px[nuclei.class_indices == classes.index(mapped)])
            if progress:
                progress(done, len(tiles))

    quality = check_slide(slide, tissue, model.card.stain_range, workers)
    summary = _summary(detector, tissue, dict(zip(classes, counts.tolist(), strict=True)), quality)
    with detector.timed("writing"):
        pictures.draw_overview(out / pictures.OVERVIEW_FILE, density, mapped, summary["warnings"])
        if tiles:
            pictures.draw_close_up(out / pictures.CLOSE_UP_FILE, slide, out / geoparquet.NUCLEI_FILE, density, classes)
        tissue.save(out)
    write_json(out / SUMMARY_FILE, summary)
    return summary


def check_tile_size(tile_size: int | None) -> None:
    if tile_size is not None and not TILE_SIZES_PX[0] <= tile_size <= TILE_SIZES_PX[1]:
        raise SlidelineError(f"--tile-size {tile_size} is out of range. Use {TILE_SIZES_PX[0]} to {TILE_SIZES_PX[1]}.")


def _tiles(detector: Detector, tissue: Tissue, tile_size: int | None) -> list[Region]:
    check_tile_size(tile_size)
    model = detector.model
    return tissue_tiles(
        tissue, detector.extent, detector.mpp, tile_size or model.tile_px, model.stride_px, model.halo_px
    )


def _resumed(detector: Detector, tile: Region, chunks: Path | None) -> Nuclei:
    if chunks is None:
        return detector.nuclei_in_tile(tile)
    path = chunks / f"{value_sha256([repr(tile), detector.mpp, detector.model.facts])[:24]}.npz"
    try:
        with np.load(path) as stored:
            return Nuclei(**stored)
    except FileNotFoundError, EOFError, BadZipFile:
        # A power cut can leave even a renamed file empty.
        nuclei = detector.nuclei_in_tile(tile)
    with detector.timed("writing"), atomic_path(path) as partial:
        np.savez(partial, **{field.name: getattr(nuclei, field.name) for field in fields(nuclei)})
    return nuclei


def _summary(detector: Detector, tissue: Tissue, counts: dict[str, int], quality: dict[str, Any]) -> dict[str, Any]:
    slide, warnings = detector.slide, quality.pop("warnings")
    status = "counted"
    if not tissue.area_mm2:
        status, warnings = "no_tissue", ["No tissue was found, so there is no density."]
    elif quality["flagged_share"]["not_he"] > NOT_HE_SHARE:
        status, warnings = "not_he", [*warnings, "The classes cannot be trusted, so no density is given."]
    return {
        "format": FORMAT_VERSION,
        "slide": os.fsencode(slide.path.name).decode(errors="replace"),
        "status": status,
        "warnings": warnings,
        "tissue_mm2": tissue.area_mm2,
        "counts": counts,
        "density_per_mm2": {
            name: count / tissue.area_mm2 if status == "counted" else None for name, count in counts.items()
        },
        "mpp": slide.mpp,
        "mpp_source": "file" if slide.given_mpp is None else "user",
        "analysis_mpp": detector.mpp,
        "size_px": [slide.width_px, slide.height_px],
        "qupath_origin_px": [slide.bounds.x_px, slide.bounds.y_px],
        "icc_profile": "not applied",
        "tissue_method": tissue.method,
        "ink_mm2": tissue.ink_mm2,
        "quality": quality,
        "model": detector.model.facts,
        "slideline": __version__,
    }
