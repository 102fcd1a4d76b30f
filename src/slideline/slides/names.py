"""What slides are called, and the columns in which tables name them and their patients."""

import re
import unicodedata

SLIDE_SUFFIXES = (
    *(".ome.tif", ".ome.tiff", ".tif", ".tiff", ".btf", ".qptiff", ".png", ".jpg", ".jpeg", ".bmp"),
    *(".svs", ".ndpi", ".mrxs", ".scn", ".bif", ".vms", ".vmu", ".svslide", ".czi", ".dcm"),
)
SLIDE_COLUMNS = ("slide", "slide id", "slide name", "file", "file name", "image")
PATIENT_COLUMNS = ("patient", "patient id", "subject", "subject id", "case", "case id")


def slide_name(file_name: str) -> str:
    """A slide is called by its file's name without the suffix. Inner dots stay."""
    name = unicodedata.normalize("NFC", file_name.encode(errors="replace").decode())
    return without_suffix(name, SLIDE_SUFFIXES) or name


def slide_in_cell(cell: str) -> str:
    """A table may give a slide's name, its file's name or its path."""
    return slide_name(re.split(r"[/\\]", cell)[-1])


def without_suffix(name: str, suffixes: tuple[str, ...]) -> str:
    return next((name[: -len(suffix)] for suffix in suffixes if name.lower().endswith(suffix)), name)
