"""The `score` stage: one slide's regions and their densities."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from slideline.errors import SlidelineError
from slideline.files import file_sha256
from slideline.lesions.tumour import load_segmenter, tumour_mask
from slideline.models.card import CARD_FILE
from slideline.nuclei.score_settings import ScoreSettings
from slideline.nuclei.slide_score import score_slide
from slideline.slides.annotations import read_annotations
from slideline.slides.reader import Slide
from slideline.slides.tissue import Tissue
from slideline.stages.datum import Datum, stage
from slideline.stages.loaded import loaded
from slideline.stages.slide import datum_slide


@stage
def main(datum: Datum) -> None:
    settings, counted, outlines = ScoreSettings(**datum.job["score"]), datum.input("infer"), datum.annotation_file()
    manifest = datum.manifest("slides")
    facts: dict[str, Any] = {"slide": manifest["name"], "added_sha256": sorted(manifest["sha256"].values())}
    with datum_slide(datum) as slide:
        annotations, segment = read_annotations(outlines, slide) if outlines else [], None
        if settings.segmenter:
            model = datum.input("assemble")
            segment = partial(_segment, model, slide)
            network = min(model.rglob("*.onnx"), default=model / CARD_FILE)
            facts["segmenter"] = {"name": settings.segmenter, "sha256": file_sha256(network)}
        try:
            score_slide(slide, counted, datum.out, settings, annotations, segment, facts)
        except SlidelineError as error:
            raise SlidelineError(f"{facts['slide']}: {error}") from error.__cause__


def _segment(model: Path, slide: Slide, tissue: Tissue) -> np.ndarray:
    return tumour_mask(loaded(model, load_segmenter), slide, tissue)


if __name__ == "__main__":
    main()
