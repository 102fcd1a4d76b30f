"""The overview and close-up of a counted slide. Matplotlib would take longer to load than a small slide to count."""

from collections.abc import Sequence
from math import ceil, floor, log10
from pathlib import Path

import cv2
import numpy as np
import shapely
from PIL import Image, ImageDraw, ImageFont

from slideline.nuclei.colours import class_colours
from slideline.nuclei.geoparquet import read_near
from slideline.slides.reader import Slide
from slideline.slides.region import Region
from slideline.slides.tissue import Tissue

OVERVIEW_FILE = "overview.png"
CLOSE_UP_FILE = "close-up.png"
PANEL_PX = 720
SMALL_PANEL_PX = 342
CLOSE_UP_MPP = 0.25
CLOSE_UP_PX = 896
DENSITY_CELL_UM = 32
DENSITY_SMOOTHING_UM = 48
LINE_PX = 30
MARGIN_PX = 12
INK = (30, 30, 30)


class DensityMap:
    """Counts on a coarse grid, filled tile by tile."""

    def __init__(self, tissue: Tissue) -> None:
        self.tissue = tissue
        self.step = max(1, round(DENSITY_CELL_UM / tissue.mpp))
        self.cell_px = self.step * tissue.downsample
        self.counts = np.zeros([ceil(side / self.step) for side in tissue.mask.shape], np.float32)

    def add(self, centres_px: np.ndarray) -> None:
        x, y = np.minimum(centres_px // self.cell_px, np.array(self.counts.shape[::-1]) - 1).astype(int).T
        np.add.at(self.counts, (y, x), 1)

    def smoothed_counts(self) -> np.ndarray:
        return self._smooth(self.counts)

    def cover(self) -> np.ndarray:
        """How much of each cell is tissue, from 0 to 255."""
        mask = np.pad(self.tissue.mask, [(0, -side % self.step) for side in self.tissue.mask.shape])
        return cv2.resize(mask.view(np.uint8) * np.uint8(255), self.counts.shape[::-1], interpolation=cv2.INTER_AREA)

    def per_mm2(self) -> np.ndarray:
        """Per mm² of tissue, so that the tissue's edge is not diluted by glass."""
        cell_mm2 = (self.step * self.tissue.mpp / 1000) ** 2
        return self.smoothed_counts() / np.maximum(self._smooth(self.cover() / np.float32(255)), 0.1) / cell_mm2

    def _smooth(self, grid: np.ndarray) -> np.ndarray:
        return cv2.GaussianBlur(grid, (0, 0), DENSITY_SMOOTHING_UM / (self.step * self.tissue.mpp))


def panel_px(tissue: Tissue) -> int:
    """Enlarging a small image shows nothing more, and writing it takes longer than counting it."""
    return min(PANEL_PX, max(SMALL_PANEL_PX, *tissue.slide_size_px))


def draw_overview(path: Path, density: DensityMap, class_name: str, notes: Sequence[str]) -> None:
    """The slide with its tissue outlined, beside the density of one class."""
    tissue = density.tissue
    zoom = panel_px(tissue) / max(tissue.mask.shape)
    size = [max(1, round(side * zoom)) for side in tissue.mask.shape[::-1]]
    slide = cv2.resize(tissue.thumbnail, size, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC)
    mask = cv2.resize(tissue.mask.view(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT)
    values = density.per_mm2()
    top = max(500, ceil(values.max() / 500) * 500)
    heat = _viridis(cv2.resize(values, size, interpolation=cv2.INTER_LINEAR) / top)
    heat[mask == 0] = 245
    cv2.drawContours(slide, cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0], -1, (0, 114, 178))

    page = Page([slide, heat], lines=2 + len(notes))
    page.scale_bar(tissue.mpp / zoom)
    legend_px = page.width_px // 2 + MARGIN_PX // 2
    page.image.paste(
        Image.fromarray(_viridis(np.linspace(0, 1, 160)[None].repeat(14, 0))), (legend_px + 18, page.y_px(0) + 3)
    )
    page.text(legend_px, 0, "0")
    page.text(legend_px + 186, 0, f"{top:,}")
    page.text(legend_px, 1, f"{class_name} nuclei per square mm")
    for line, note in enumerate(notes, 2):
        page.text(MARGIN_PX, line, note, (180, 30, 20))
    page.save(path)


def draw_close_up(path: Path, slide: Slide, nuclei_path: Path, density: DensityMap, classes: Sequence[str]) -> None:
    """Outlines where the density map peaks or, where it is empty, in the thick of the tissue."""
    peaks, cell_px = density.smoothed_counts(), density.cell_px
    if not peaks.any():
        peaks, cell_px = (
            cv2.blur(density.tissue.mask.view(np.uint8) * np.uint8(255), (15, 15)),
            density.tissue.downsample,
        )
    mpp = slide.native_mpp_near(CLOSE_UP_MPP, tolerance=0.2)
    downsample, extent = mpp / slide.mpp, slide.extent_at(mpp)
    centre = (np.array(cv2.minMaxLoc(peaks)[3]) + 0.5) * cell_px / downsample
    last = np.maximum(np.array([extent.width_px, extent.height_px]) - CLOSE_UP_PX, 0)
    left, top = np.clip(centre - CLOSE_UP_PX / 2, 0, last).astype(int).tolist()
    view = Region(left, top, CLOSE_UP_PX, CLOSE_UP_PX).within(extent)
    pixels = slide.read_downsampled(view, downsample)

    level0 = Region(*(round(edge * downsample) for edge in (left, top, CLOSE_UP_PX, CLOSE_UP_PX)))
    rows = read_near(nuclei_path, level0, ["class", "geometry"]).to_pydict()
    shapes, colours = shapely.from_wkb(rows["geometry"]), class_colours(classes)
    visible = shapely.intersects(shapes, shapely.box(level0.x_px, level0.y_px, level0.right_px, level0.bottom_px))
    for index in np.flatnonzero(visible):
        ring = np.rint((shapely.get_coordinates(shapes[index]) / downsample - (left, top) - 0.5) * 4).astype(np.int32)
        cv2.polylines(pixels, [ring], True, colours[rows["class"][index]], 1, cv2.LINE_AA, shift=2)

    page = Page([pixels], lines=2)
    page.scale_bar(mpp)
    page.legend(1, colours)
    page.save(path)


class Page:
    """Pictures side by side, above lines of legend."""

    def __init__(self, panels: Sequence[np.ndarray], lines: int) -> None:
        self.width_px = max(PANEL_PX, sum(panel.shape[1] + MARGIN_PX for panel in panels) + MARGIN_PX)
        self._legend_px = panels[0].shape[0] + 2 * MARGIN_PX
        self.image = Image.new("RGB", (self.width_px, self._legend_px + lines * LINE_PX), "white")
        for index, panel in enumerate(panels):
            left = MARGIN_PX + index * (self.width_px - MARGIN_PX) // len(panels)
            self.image.paste(Image.fromarray(panel), (left, MARGIN_PX))
        self.draw, self._font = ImageDraw.Draw(self.image), ImageFont.load_default(16)

    def y_px(self, line: int) -> int:
        return self._legend_px + line * LINE_PX

    def text(self, x_px: int, line: int, text: str, colour: tuple[int, int, int] = INK) -> int:
        """Returns where the text ends."""
        self.draw.text((x_px, self.y_px(line)), text, colour, self._font)
        return x_px + round(self._font.getlength(text))

    def legend(self, line: int, colours: dict[str, tuple[int, int, int]]) -> None:
        x_px = MARGIN_PX
        for name, colour in colours.items():
            self.draw.rectangle((x_px, self.y_px(line) + 3, x_px + 14, self.y_px(line) + 17), colour, INK)
            x_px = self.text(x_px + 20, line, name) + 18

    def scale_bar(self, mpp: float) -> None:
        longest_um = 200 * mpp
        power = 10 ** floor(log10(longest_um))
        length_um = power * max(step for step in (1, 2, 5) if step * power <= longest_um)
        right = MARGIN_PX + round(length_um / mpp)
        self.draw.rectangle((MARGIN_PX, self.y_px(0) + 8, right - 1, self.y_px(0) + 12), INK)
        self.text(right + 8, 0, f"{length_um / 1000:g} mm")

    def save(self, path: Path) -> None:
        # OpenCV's defaults write a photograph several times faster than Pillow's.
        path.write_bytes(cv2.imencode(".png", cv2.cvtColor(np.asarray(self.image), cv2.COLOR_RGB2BGR))[1].data)


def _viridis(shares: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(
        cv2.applyColorMap(cv2.convertScaleAbs(shares, alpha=255), cv2.COLORMAP_VIRIDIS), cv2.COLOR_BGR2RGB
    )
