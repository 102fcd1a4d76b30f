"""Stand-ins for the stages that do science, so that the runner and the graph can be measured alone."""

from pathlib import Path

from slideline.engine.work import Task, call_module
from slideline.files import value_sha256
from slideline.stages.layout import output_folder

# As many files as the real stages write.
FILES = {"tissue": 4, "infer": 8, "score": 3}


def stand_in(task: Task, pfs: Path) -> None:
    """Write a hash of the datum's inputs where the real stage would write its results."""
    if task.spec.name in ("settings", "assemble"):
        return call_module(task, pfs)
    digest = value_sha256({path: file.sha256 for path, file in task.files.items()})
    out = pfs / "out" / output_folder(task.paths)
    out.mkdir(parents=True)
    for number in range(FILES.get(task.spec.name, 1)):
        (out / f"{number}.txt").write_text(f"{number} {digest}")


def write_slides(folder: Path, count: int) -> list[Path]:
    """Files that only the stand-in stages can take for slides."""
    folder.mkdir(parents=True)
    slides = [folder / f"{number:04}.svs" for number in range(count)]
    for number, slide in enumerate(slides):
        slide.write_text(f"A stand-in for slide {number}.")
    return slides
