"""A report: one self-contained HTML page, with its figures as SVG and PNG and its tables as CSV beside it."""

import base64
import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure
from PIL import Image

from slideline import __version__
from slideline.files import atomic_path
from slideline.reports.style import COLUMN_INCHES, FIGURE_STYLE, format_value
from slideline.tables import write_csv

PAGE_NAME = "report.html"
MAX_ROWS_SHOWN = 500
MAX_ROWS_OPEN = 40
PNG_DPI = 300
type Row = Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Picture:
    path: Path | None
    title: str
    caption: str = ""
    warnings: Sequence[str] = ()


class Report:
    """Add blocks in reading order, then `save`. All text is escaped.

    A `notice`, such as that the data are simulated, heads the page and is stamped on every figure.
    """

    def __init__(self, folder: Path, title: str, subtitle: str = "", notice: str | None = None) -> None:
        self.folder, self.title, self.subtitle, self.notice = folder, title, subtitle, notice
        self._blocks: list[dict[str, Any]] = []

    def _add(self, kind: str, **content: Any) -> None:
        number = 1 + sum(block["kind"] == kind for block in self._blocks)
        self._blocks.append({"kind": kind, "number": number, **content})

    def heading(self, text: str) -> None:
        self._add("heading", text=text)

    def paragraph(self, text: str) -> None:
        self._add("paragraph", text=text)

    def warnings(self, statements: Sequence[str]) -> None:
        if statements:
            self._add("warnings", statements=statements)

    def facts(self, facts: Mapping[str, str]) -> None:
        """A row of headline figures, each under its label."""
        self._add("facts", facts=facts)

    @contextmanager
    def figure(self, name: str, caption: str, inches: tuple[float, float] = (COLUMN_INCHES, 3)) -> Iterator[Figure]:
        """Yield a figure in the house style to draw on. It is saved as figures/NAME.svg and .png."""
        with matplotlib.rc_context(FIGURE_STYLE):
            figure = Figure(figsize=inches, dpi=PNG_DPI, layout="constrained")
            yield figure
            if self.notice:
                figure.suptitle(self.notice, color="#b3261e", fontsize=7, wrap=True)
            _fix_layout(figure)
            svg = self.folder / "figures" / f"{name}.svg"
            with atomic_path(svg.with_suffix(".png")) as partial:
                figure.savefig(partial, dpi=PNG_DPI)
            with atomic_path(svg) as partial:
                figure.savefig(partial, dpi=PNG_DPI, metadata={"Date": None})
        source = _data_url("svg+xml", svg.read_bytes())
        self._add("figure", name=name, caption=caption, source=source, inches=inches[0])

    def table(
        self,
        name: str,
        caption: str,
        rows: Sequence[Row],
        printed: Sequence[Row] | None = None,
        note: str = "",
        *,
        folded: bool = False,
    ) -> None:
        """Save rows in full as tables/NAME.csv, and show them rounded, or show their `printed` form."""
        if not rows:
            return
        self.data(name, rows)
        shown = (printed or rows)[:MAX_ROWS_SHOWN]
        columns = list(dict.fromkeys(column for row in shown for column in row))
        cells = [[format_value(row.get(column, "")) for column in columns] for row in shown]
        folded = folded or len(rows) > MAX_ROWS_OPEN
        self._add(
            "table", name=name, caption=caption, note=note, columns=columns, cells=cells, total=len(rows), folded=folded
        )

    def data(self, name: str, rows: Sequence[Row]) -> None:
        """Save tables/NAME.csv without showing it, as for the points of a curve."""
        write_csv(self.folder / "tables" / f"{name}.csv", rows)

    def gallery(self, pictures: Sequence[Picture]) -> None:
        """Embed pictures. The more there are, the smaller each is, so that the page still opens."""
        side_px = 720 if len(pictures) <= 200 else 360 if len(pictures) <= 1000 else 160
        self._add(
            "gallery", pictures=[(picture, picture.path and _thumbnail(picture.path, side_px)) for picture in pictures]
        )

    def save(self) -> Path:
        templates = Environment(loader=PackageLoader("slideline.reports"), autoescape=True, undefined=StrictUndefined)
        page = templates.get_template(PAGE_NAME).render(report=self, blocks=self._blocks, version=__version__)
        with atomic_path(self.folder / PAGE_NAME) as partial:
            partial.write_text(page, encoding="utf-8")
        return self.folder / PAGE_NAME


def _fix_layout(figure: Figure) -> None:
    """The layout solver's last digits vary from run to run, and would reach the SVG."""
    figure.draw_without_rendering()
    figure.set_layout_engine(None)
    for axes in figure.axes:
        left, bottom, width, height = (round(edge, 5) for edge in axes.get_position(original=True).bounds)
        axes.set_position((left, bottom, width, height))


def _thumbnail(path: Path, side_px: int) -> str:
    with Image.open(path) as image:
        image.thumbnail((side_px, side_px))
        image.convert("RGB").save(buffer := io.BytesIO(), "JPEG", quality=80)
    return _data_url("jpeg", buffer.getvalue())


def _data_url(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
