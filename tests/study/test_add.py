import pytest
from hypothesis import given
from hypothesis import strategies as st

from slideline.engine.globs import REFUSED_CHARACTERS
from slideline.errors import SlidelineError
from slideline.files import read_json, write_json
from slideline.models.card import SHIPPED_MODELS
from slideline.stages.datum import restore_names
from slideline.stages.layout import INPUT_REPOS, safe_file_name, safe_name
from slideline.study import Study
from slideline.study.slide_table import read_slide_table
from tests.study.support import hashes, stand_in_study, write

OUTLINE = '{"type": "Polygon", "coordinates": [[[0, 0], [9, 0], [9, %d], [0, 0]]]}'


@pytest.fixture
def study(tmp_path):
    return stand_in_study(tmp_path / "study")


def inputs(study):
    return {repo: hashes(study.backend.folder / repo) for repo in INPUT_REPOS}


def facts(study):
    return {slide.name: (slide.patient, slide.mpp) for slide in study.status().slides}


@given(st.lists(st.text(min_size=1, max_size=300), min_size=2, max_size=2, unique=True))
def test_safe_names_are_plain_and_stay_apart(names):
    for make in safe_name, safe_file_name:
        first, second = map(make, names)
        assert first != second and len(first) < 255 and first[0] != "."
        assert not REFUSED_CHARACTERS.search(first) and "/" not in first


def test_any_file_name_works(study, tmp_path):
    names = ["case 7.a", "case 7.b", "x (1)", "x [1]", "Ström ü", "切片" * 40, "-rf $HOME", "a'b\"c;*"]
    study.add(write(tmp_path, {f"in/{name}.svs": name for name in names}))
    assert study.run().stages["infer"].processed == len(names)
    slides = study.status().slides
    assert sorted(slide.name for slide in slides) == sorted(names) and {slide.state for slide in slides} == {"done"}
    for slide in slides:
        folder = restore_names(tmp_path / "study/slides" / slide.folder, tmp_path / "names")
        assert (folder / f"{slide.name}.svs").read_text() == slide.name


@pytest.mark.parametrize("other", ["case 7.a.svs", "CASE 7.A.tif", "batch/case 7.a.tif"])
def test_colliding_names_are_refused_and_nothing_is_added(study, tmp_path, other):
    before = inputs(study)
    first, second = write(tmp_path, {"case 7.a.tif": "1", other: "2"})
    with pytest.raises(SlidelineError, match="same name"):
        study.add([first, second])
    assert inputs(study) == before
    study.add([first])
    with pytest.raises(SlidelineError, match="--name"):
        study.add([second])
    study.add([second], name="other")
    assert set(facts(study)) == {"case 7.a", "other"}


def test_a_slide_is_replaced_only_on_request(study, tmp_path):
    (slide,) = write(tmp_path, {"a.svs": "1"})
    assert [study.add([slide])[0].action for _ in range(2)] == ["added", "unchanged"]
    slide.write_text("2")
    assert (tmp_path / "study/slides/a/files/a.svs").read_text() == "1"
    assert [study.add([slide], replace=True)[0].action for _ in range(2)] == ["replaced", "unchanged"]
    assert [path.read_text() for path in (tmp_path / "study/history").rglob("a.svs")] == ["1"]


def test_a_folder_is_searched_and_multi_file_slides_stay_whole(study, tmp_path):
    files = {"m (2).mrxs": "", "m (2)/Slidedat.ini": "", "m (2)/Data0000.dat": "", "m (2)/preview.jpg": ""}
    files |= {"deep/v.vms": "ImageFile=v(1,0).jpg\r\nMapFile=v_map.jpg\r\nX=../a.svs", "deep/v(1,0).jpg": "1"}
    files |= {"deep/v_map.jpg": "2", "a.svs": "", "a.geojson": OUTLINE % 9, "notes.docx": "", ".DS_Store": ""}
    files |= {"slides.csv": "slide,patient\na,1\ntypo,2", "follow-up.csv": "patient,time,event\n1,2,0"}
    write(tmp_path / "in", files)
    edits = study.add([tmp_path / "in"])
    assert sorted((edit.kind, edit.name) for edit in edits if edit.kind) == [
        ("annotation", "a"),
        ("clinical", "follow-up.csv"),
        ("slide", "a"),
        ("slide", "m (2)"),
        ("slide", "v"),
        ("slide-table", "slides.csv"),
    ]
    assert sorted(edit.action for edit in edits if edit.note) == ["added", "ignored"]
    assert any("'typo'" in edit.note for edit in edits)
    restored = [restore_names(folder, tmp_path / "names") for folder in (tmp_path / "study/slides").iterdir()]
    assert sorted(len(hashes(folder)) for folder in restored) == [1, 3, 4]
    assert (tmp_path / "names" / safe_name("m (2)") / "m (2)/Data0000.dat").exists()


def test_real_inputs_are_recognised(study, shared_data):
    paths = [*(shared_data / "nuclei").glob("*/"), shared_data / "slides/camelyon_jpeg.dcm"]
    paths += [shared_data / "annotations/aperio/A9K0_2.xml.gz", shared_data / "clinical/gdc_lusc_clinical.tsv"]
    paths += (shared_data / "annotations/ndpa").iterdir()
    assert {edit.name: edit.kind for edit in study.add(paths, link=True)} == {
        **dict.fromkeys(["brca_m2c", "consep", "monusac", "monuseg_test"], "dataset"),
        "camelyon_jpeg": "slide",
        "A9K0_2": "annotation",
        "1_PD43850x_Tg_Ab": "annotation",
        "gdc_lusc_clinical.tsv": "clinical",
    }


def test_remove_undoes_add(study, tmp_path):
    before = inputs(study)
    files = {"a (1).svs": "", "a (1).geojson": OUTLINE % 9, "p.yml": "extends: main", "c.csv": "id,time\n1,2"}
    paths = write(tmp_path, files | {"s.csv": "slide,mpp,label\na (1),0.5,1"})
    study.add(paths, patient="7")
    study.add([SHIPPED_MODELS / "default"], name="mine")
    assert read_json(tmp_path / "study/annotations" / safe_name("a (1)") / "row.json") == {"patient": "7", "label": "1"}
    study.remove([*paths, "mine"])
    assert inputs(study) == before and all(path.exists() for path in paths)


def test_earlier_outlines_are_kept(study, tmp_path):
    for version, name in enumerate(["drawn.geojson", "drawn.geojson", "drawn.json"], 1):
        study.add(write(tmp_path, {name: OUTLINE % version}), "annotation", name="a")
    assert study.backend.names("annotations", "a") == ["outlines.json"]
    kept = sorted((tmp_path / "study/history/annotations/a").iterdir())
    assert [path.read_text() for path in kept] == [OUTLINE % 1, OUTLINE % 2]


def test_slides_and_tables_may_come_in_any_order_and_the_last_word_counts(study, tmp_path):
    study.add(write(tmp_path, {"one.csv": "Title\nSlide ID;Subject;MPP\nD:\\scans\\a.ndpi;007;0,25\nb;NA;0,5"}))
    study.add(write(tmp_path, {"a.ndpi": "a", "b.svs": "b"}))
    assert facts(study) == {"a": ("007", 0.25), "b": (None, 0.5)}
    study.add(write(tmp_path, {"two.csv": "slide,mpp\na,0.3"}))
    study.add([tmp_path / "b.svs"], mpp=0.4)
    assert facts(study) == {"a": ("007", 0.3), "b": (None, 0.4)}
    study.remove(["two.csv"])
    assert [read_json(tmp_path / f"study/slides/{name}/manifest.json")["mpp"] for name in "ab"] == [0.25, 0.4]


def test_an_option_brings_back_no_earlier_one(study, tmp_path):
    slide, table = write(tmp_path, {"a.svs": "a", "s.csv": "slide,mpp\na,0.5"})
    study.add([slide], mpp=0.25)
    study.add([table])
    study.add([slide], patient="P1")
    assert facts(study) == {"a": ("P1", 0.5)}


@pytest.mark.parametrize("where", ["s.csv", "study/clinical/slide-tables/s.csv"])
def test_only_the_changed_cells_of_a_table_outrank_later_corrections(study, tmp_path, where):
    def edit(rows):
        study.add(write(tmp_path, {where: f"slide,patient,mpp\n{rows}"}) * (where == "s.csv"))
        return facts(study)

    study.add(write(tmp_path, {"a.svs": "a", "b.svs": "b", "s.csv": "slide,patient,mpp\na,1,0.25\nb,2,0.25"}))
    study.add([tmp_path / "a.svs"], mpp=0.5, patient="9")
    assert edit("a,1,0.25\nb,3,0.25") == {"a": ("9", 0.5), "b": ("3", 0.25)}
    assert edit("a,4,0.25\nb,3,0.25")["a"] == ("4", 0.5)
    assert edit("a,,0.25\nb,3,0.25")["a"] == ("9", 0.5)
    edit("a,5,0.25")
    study.remove(["s.csv"])
    assert facts(study) == {"a": ("9", 0.5), "b": (None, None)}


@pytest.mark.parametrize("stored_by_0_4", [False, True])
def test_a_replaced_slide_keeps_its_patient_but_not_its_pixel_size(study, tmp_path, stored_by_0_4):
    study.add(write(tmp_path, {"a.svs": "20x"}), mpp=0.5, patient="1")
    if stored_by_0_4:
        tables = {"options/a": {"a": {"patient": "1", "mpp": 0.5, "name": "a"}}}
        write_json(tmp_path / "study/clinical/slides.json", {"format": 1, "tables": tables, "sha256": {}})
    assert facts(study) == {"a": ("1", 0.5)}
    study.add(write(tmp_path, {"a.svs": "40x"}), replace=True)
    assert facts(study) == {"a": ("1", None)} and read_json(tmp_path / "study/slides/a/manifest.json")["mpp"] is None
    study.add(write(tmp_path, {"s.csv": "slide,mpp\na,0.25"}))
    assert "0.25 µm per pixel" in study.add(write(tmp_path, {"a.svs": "10x"}), replace=True)[0].note


@pytest.mark.parametrize("removed", [False, True])
@pytest.mark.parametrize("outlines_fit", [False, True])
def test_a_different_slide_inherits_no_outlines(study, tmp_path, removed, outlines_fit):
    first, outlines, second = write(tmp_path, {"a.svs": "20x", "a.geojson": OUTLINE % 9, "new/a.svs": "40x"})
    study.add([first, outlines])
    study.remove(["a"])
    study.add([first])
    study.remove(["a"] * removed)
    with pytest.raises(SlidelineError, match="drawn on a different file"):
        study.add([second], replace=True)
    study.remove([] if outlines_fit else ["a"], "annotation")
    study.add([second, *[outlines] * outlines_fit], replace=True)
    assert (tmp_path / "study/slides/a/files/a.svs").read_text() == "40x"


def test_a_clinical_table_that_gains_a_slide_column_is_still_replaced(study, tmp_path):
    study.add(write(tmp_path, {"c.csv": "patient,time,event\n1,2,0"}))
    study.add(write(tmp_path, {"c.csv": (newer := "slide,patient,time,event\na,1,5,1")}))
    assert (tmp_path / "study/clinical/tables/c.csv").read_text() == newer


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("slide,mpp\na,0.5\na.svs,0.25", "line 3: 'a' has another row"),
        ("slide,mpp\na,0.5\nb,20x", "line 3: '20x'"),
        ("slide,mpp\na,0", "line 2: 0 is no pixel size"),
        ("slide,patient\na,1\n,2", "line 3: it names no slide"),
        ("slide,pateint\na,1", "Did you mean 'patient'"),
    ],
)
def test_doubtful_slide_tables_are_refused(tmp_path, text, message):
    with pytest.raises(SlidelineError, match=message):
        read_slide_table(*write(tmp_path, {"s.csv": text}))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("p.yaml", "task: nuclei\nmodle: x", r"in/p.yaml, line 2: modle: .* 'model'"),
        ("a.geojson", "{", "not annotations"),
        ("a.docx", "", "--as"),
        ("tissue.yaml", "task: nuclei", "is taken"),
    ],
)
def test_bad_input_adds_nothing(study, tmp_path, name, text, message):
    before = inputs(study)
    with pytest.raises(SlidelineError, match=message):
        study.add(write(tmp_path / "in", {"good.svs": "", name: text}))
    assert inputs(study) == before


def test_a_profile_that_another_extends_stays(study, tmp_path):
    study.add(write(tmp_path, {"p.yaml": "extends: main"}))
    with pytest.raises(SlidelineError, match="no profile 'main' to extend"):
        study.remove(["main"])


def test_a_linked_slide_that_has_gone_is_named(study, tmp_path):
    study.add(write(tmp_path, {"a.svs": "a"}), link=True)
    assert study.run().stages["infer"].processed == 1
    (tmp_path / "a.svs").unlink()
    with pytest.raises(SlidelineError, match=r"a\.svs, which is missing"):
        study.run()
    study.remove(["a"])
    assert not study.run().failures


def test_init_takes_over_no_folder_of_the_users(tmp_path):
    write(tmp_path, {"slides/a.svs": ""})
    with pytest.raises(SlidelineError, match="Choose a new folder"):
        Study.create(tmp_path)
