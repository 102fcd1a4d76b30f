"""The `tissue` stage: a slide's tissue mask, thumbnail and quality facts, and a record of which files it was."""

from slideline.files import file_sha256, write_json
from slideline.slides.settings import TissueSettings
from slideline.slides.tissue import find_tissue
from slideline.stages.datum import Datum, stage
from slideline.stages.layout import FILES_FOLDER, MANIFEST_FILE
from slideline.stages.slide import datum_slide


@stage
def main(datum: Datum) -> None:
    with datum_slide(datum) as slide:
        find_tissue(slide, TissueSettings()).save(datum.out)
    manifest, files = datum.manifest("slides"), datum.folder("slides") / FILES_FOLDER
    # A linked slide may have changed since it was added.
    hashes = {own: file_sha256(files / stored) for own, stored in manifest["files"].items()}
    write_json(datum.out / MANIFEST_FILE, manifest | {"sha256": hashes})


if __name__ == "__main__":
    main()
