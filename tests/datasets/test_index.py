"""An image that loses its row would be its own patient, and train."""

import pytest

from slideline.datasets.catalogue import list_items
from slideline.datasets.settings import DatasetSettings
from slideline.errors import SlidelineError

IMAGES = ("a.ome.tif", "b.1.png", "c.svs.png")
WHOLE = "image,patient,split\na,P,train\nb.1,P,\nc,Q,test\n"


def facts(folder, files):
    for name in (*(f"images/{image}" for image in IMAGES), "labels/a.txt", "labels/b.1.txt", "labels/c.svs.txt"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()
    for name, text in files.items():
        (folder / name).write_text(text)
    return [(item.patient, item.split) for item in list_items(folder, DatasetSettings(dataset="x"))]


@pytest.mark.fault("Patient leakage")
@pytest.mark.parametrize(
    "files",
    [
        {"index.csv": WHOLE},
        {"Index.tsv": WHOLE.replace(",", "\t") + "deleted\tR\ttest\n"},
        {"index.csv": "File name,Patient ID,Split\nimages/a.ome.tif,P,\nC:\\x\\b.1.png,P,\nc.svs,Q,Test\n"},
        {"index.csv": "slide,file,case,split\nS,a.ome,P,\nS,b.1,P,\nT,c.svs.png,Q,test\n"},
        {"index.csv": "image,subject\na,P\nb.1,P\nc,Q\n", "x_test.txt": "\nimages/c.svs.png\n\n"},
    ],
)
def test_images_get_their_patient_and_split_however_the_index_names_them(tmp_path, files):
    assert facts(tmp_path, files) == [("P", "train"), ("P", "train"), ("Q", "test")]


@pytest.mark.fault("Patient leakage")
@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"index.csv": WHOLE.replace("b.1", "B1")}, "names 'B1', which is no image, and not 'b.1'"),
        ({"index.csv": WHOLE.replace("b.1,P,\n", "")}, "no patient for 'b.1'"),
        ({"index.csv": WHOLE.replace("b.1,P", "b.1,")}, "no patient for 'b.1'"),
        ({"index.csv": WHOLE + "b.1.png,Q,\n"}, "line 5: 'b.1' has another row that differs"),
        ({"index.csv": WHOLE.replace("Q", "p")}, "'P' and 'p' differ only in case"),
        ({"index.csv": WHOLE.replace("patient", "Patient no")}, "'Patient no' would go unused"),
        ({"index.csv": WHOLE.replace("split", "spilt")}, "Did you mean 'split'"),
        ({"index.csv": WHOLE.replace("patient,split", "who,set")}, "no column `patient` or `split`"),
        ({"index.csv": WHOLE.replace("image", "picture")}, "no column `image`"),
        ({"index.csv": "image,patient\na,P\nb.1,P\nc,Q\n", "x_test.txt": "cc.png"}, "lists name 'cc'"),
    ],
)
def test_an_index_that_would_go_partly_unused_is_refused(tmp_path, files, cause):
    with pytest.raises(SlidelineError, match=cause):
        facts(tmp_path, files)
