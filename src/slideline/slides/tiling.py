"""Cutting a slide into tiles, and working through them in parallel with bounded memory."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from math import ceil, floor

import cv2
import numpy as np

from slideline.slides.region import Region
from slideline.slides.tissue import Tissue


def grid_tiles(area: Region, side_px: int, stride_px: int = 1) -> list[Region]:
    """Cover `area`, row by row, with near-equal tiles of at most `side_px` that start on multiples of the stride."""

    def edges(start: int, stop: int) -> list[int]:
        first, last = start // stride_px, ceil(stop / stride_px)
        count = max(1, ceil((last - first) / max(1, side_px // stride_px)))
        return [min(stop, (first + (last - first) * part // count) * stride_px) for part in range(count + 1)]

    columns, rows = edges(area.x_px, area.right_px), edges(area.y_px, area.bottom_px)
    return [
        Region.between(left, top, right, bottom) for top, bottom in pairwise(rows) for left, right in pairwise(columns)
    ]


def tissue_tiles(
    tissue: Tissue, extent: Region, mpp: float, side_px: int, stride_px: int, halo_px: int
) -> list[Region]:
    """Tiles in pixels of `mpp` that cover all tissue, cut down wherever that saves more glass than it adds halo."""
    scale = tissue.mpp / mpp

    def fitted(tile: Region) -> list[Region]:
        left, top = floor(tile.x_px / scale), floor(tile.y_px / scale)
        part = tissue.mask[top : ceil(tile.bottom_px / scale), left : ceil(tile.right_px / scale)]
        x, y, width, height = cv2.boundingRect(part.astype(np.uint8)) if part.size else (0, 0, 0, 0)
        if not width:
            return []
        start = (floor(edge * scale / stride_px) * stride_px for edge in (left + x, top + y))
        stop = (ceil(edge * scale / stride_px) * stride_px for edge in (left + x + width, top + y + height))
        tile = Region.between(*start, *stop).within(tile)
        half = ceil(max(tile.width_px, tile.height_px) / stride_px / 2) * stride_px
        if half < 2 * max(halo_px, stride_px, 32) or part[y : y + height, x : x + width].mean() > 0.9:
            return [tile]
        pieces = [piece for quarter in grid_tiles(tile, half, stride_px) for piece in fitted(quarter)]
        return min([tile], pieces, key=work_px)

    def work_px(tiles: list[Region]) -> int:
        return sum((tile.width_px + 2 * halo_px) * (tile.height_px + 2 * halo_px) for tile in tiles)

    return [piece for tile in grid_tiles(extent, side_px, stride_px) for piece in fitted(tile) if not piece.is_empty]


def map_in_order[Job, Result](work: Callable[[Job], Result], jobs: Iterable[Job], workers: int) -> Iterator[Result]:
    """Like `map`, in threads. Only a few results are ever waiting."""
    pool = ThreadPoolExecutor(workers)
    try:
        yield from pool.map(work, jobs, buffersize=2 * workers)
    finally:
        pool.shutdown(cancel_futures=True)
