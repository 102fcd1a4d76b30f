"""The `diagnosis` stage: a profile's calls and their accuracy, beside the designs of the other lesion profiles."""

import logging
from pathlib import Path
from typing import Any

from slideline.errors import FAILURE_FILE, SlidelineError
from slideline.files import read_json
from slideline.lesions.cohort import NO_SLIDE, Cohort, SlideInput, gather_cohort
from slideline.profiles.tasks.lesions import Profile
from slideline.reports.diagnosis import write_diagnosis_report
from slideline.stages.datum import Datum, annotation_file_in, failure_in, stage
from slideline.stages.layout import CLINICAL_TABLES_FOLDER

log = logging.getLogger(__name__)


@stage
def main(datum: Datum) -> None:
    own, peers = _cohort(datum, datum.job), []
    for job in map(read_json, sorted(datum.folder("peers").rglob("*.json"), key=lambda path: path.name)):
        try:
            peers += [_cohort(datum, job)] if job["profile"] != own.name else []
        except SlidelineError as error:
            log.warning("Profile %s is not compared: %s", job["profile"], error)
    clinical = [table for table in datum.clinical_tables() if table.parent.name == CLINICAL_TABLES_FOLDER]
    write_diagnosis_report(own, peers, clinical, Profile(**datum.job["settings"]).diagnosis, datum.out)


def _cohort(datum: Datum, job: dict[str, Any]) -> Cohort:
    profile, model, rows = Profile(**job["settings"]), datum.folder("assemble") / job["model"], datum.slide_rows()
    for record in sorted(model.rglob(FAILURE_FILE)):
        raise SlidelineError(failure_in(record.parent))
    outlines = datum.folder("annotations")
    slides = [
        SlideInput(folder, rows.get(folder.name, {}), annotation_file_in(outlines / folder.name), failure_in(folder))
        for folder in sorted((datum.folder("infer") / job["run"]).iterdir())
    ]
    present = {slide.folder.name for slide in slides}
    slides += [
        SlideInput(Path(name), row, failure=NO_SLIDE)
        for name, row in sorted(rows.items())
        if "label" in row and name not in present
    ]
    return gather_cohort(job["profile"], slides, model, profile.labels, None if profile.model else profile.split)


if __name__ == "__main__":
    main()
