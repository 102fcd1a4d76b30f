import gzip
import json
import os
import resource
import subprocess
import sys

import cv2
import numpy as np
import pyarrow.parquet as pq
import pytest
import shapely
from PIL import Image

from slideline.cores import CORES_VARIABLE
from slideline.errors import SlidelineError
from slideline.files import read_json
from slideline.models.card import SHIPPED_MODELS
from slideline.models.runtime import Network
from slideline.nuclei.counting import count_slide, count_slides
from slideline.nuclei.detect import Detector
from slideline.nuclei.model import load_for_tiles, load_model
from slideline.nuclei.results import write_counts
from slideline.slides.annotations import read_annotations
from slideline.slides.levels import Pyramid, array_level
from slideline.slides.reader import Slide
from slideline.slides.region import Region
from slideline.slides.tissue import find_tissue
from tests.support import GLASS, damage_tile, run_slideline, tissue_picture, write_tiff


def nuclei_of(folder):
    return pq.read_table(folder / "nuclei.parquet").sort_by([("y", "ascending"), ("x", "ascending")])


@pytest.fixture
def slide(tmp_path, skin):
    return write_tiff(tmp_path / "case 7.a.tif", skin, 0.499)


def test_the_files_agree_with_each_other(tmp_path, slide):
    summary = count_slide(slide, tmp_path / "out")
    folder = tmp_path / "out" / "case 7.a"
    table = pq.read_table(folder / "nuclei.parquet")
    rows, shapes = table.to_pandas(), shapely.from_wkb(table["geometry"])
    assert summary == read_json(folder / "summary.json")
    assert list(summary["counts"]) == ["inflammatory", "epithelial", "spindle", "other"]
    assert {name: count for name, count in summary["counts"].items() if count} == rows["class"].value_counts().to_dict()
    assert 200 < len(rows) < 900
    assert summary["density_per_mm2"]["spindle"] == summary["counts"]["spindle"] / summary["tissue_mm2"]
    assert json.loads(table.schema.metadata[b"geo"])["columns"]["geometry"]["encoding"] == "WKB"
    assert shapely.is_valid(shapes).all()
    assert shapely.covered_by(shapes, shapely.box(0, 0, 613, 501)).all()
    assert np.allclose(shapely.area(shapes) * 0.499**2, rows["area_um2"])
    assert np.allclose(shapely.get_coordinates(shapely.centroid(shapes)), rows[["x", "y"]])

    features = json.loads(gzip.decompress((folder / "nuclei.geojson.gz").read_bytes()))["features"]
    assert [feature["properties"]["classification"]["name"] for feature in features] == rows["class"].tolist()
    assert shapely.equals([shapely.geometry.shape(feature["geometry"]) for feature in features], shapes).all()
    assert Image.open(folder / "overview.png").width > 700 < Image.open(folder / "close-up.png").width
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["case 7.a"]


@pytest.mark.parametrize("mpp", [0.499, 0.41])
@pytest.mark.fault("Non-reproducible runs")
def test_tile_size_and_workers_do_not_change_the_nuclei(tmp_path, slide, mpp):
    tables = []
    for tile_size, workers in ((2048, 1), (200, 2), (333, 4)):
        count_slide(slide, tmp_path / str(tile_size), mpp=mpp, tile_size=tile_size, workers=workers)
        tables.append(nuclei_of(tmp_path / str(tile_size) / "case 7.a"))
    assert tables[0].equals(tables[1])
    assert tables[0].equals(tables[2])


@pytest.mark.fault("Tile seams")
def test_discs_on_seams_and_corners_are_counted_once_and_in_place(tmp_path):
    centres = [(x, y) for y in range(128, 500, 128) for x in range(128, 750, 128)]
    path = write_tiff(tmp_path / "discs.tif", tissue_picture(768, 512, centres))
    count_slide(path, tmp_path, tile_size=64)
    found = nuclei_of(tmp_path / "discs").to_pandas()[["x", "y"]].to_numpy()
    assert len(found) == len(centres)
    assert np.linalg.norm(found[:, None] - np.array(centres) - 0.5, axis=2).min(axis=0).max() < 1.5


@pytest.mark.fault("Assumed magnification")
def test_densities_agree_across_scanners(tmp_path, skin):
    densities = []
    for mpp in (0.25, 0.263, 0.499):
        scan = cv2.resize(skin, None, fx=0.499 / mpp, fy=0.499 / mpp, interpolation=cv2.INTER_LANCZOS4)
        summary = count_slide(write_tiff(tmp_path / f"{mpp}.tif", scan, mpp), tmp_path / "out")
        densities.append(sum(summary["density_per_mm2"].values()))
    assert max(densities) / min(densities) < 1.06


@pytest.mark.fault("QuPath bounds offset")
def test_qupath_gets_coordinates_from_the_scanned_bounds(tmp_path):
    picture = tissue_picture(600, 500, [(400, 300)])
    slide = Slide(tmp_path / "x.mrxs", Pyramid([array_level(picture)], (0.25, 0.25), bounds=Region(150, 70, 450, 430)))
    write_counts(Detector(slide, load_model()), find_tissue(slide), tmp_path)
    (feature,) = json.loads(gzip.decompress((tmp_path / "nuclei.geojson.gz").read_bytes()))["features"]
    assert shapely.geometry.shape(feature["geometry"]).centroid.coords[0] == pytest.approx((250.5, 230.5), abs=1.5)
    (read_back,) = read_annotations(tmp_path / "nuclei.geojson.gz", slide)
    assert read_back.geometry.centroid.x == pytest.approx(nuclei_of(tmp_path)["x"][0].as_py())


@pytest.mark.fault("No tissue")
def test_a_blank_slide_has_no_density(tmp_path):
    summary = count_slide(write_tiff(tmp_path / "blank.tif", np.full((600, 600, 3), GLASS, np.uint8)), tmp_path)
    assert (summary["status"], summary["tissue_mm2"]) == ("no_tissue", 0)
    assert set(summary["density_per_mm2"].values()) == {None}
    assert len(nuclei_of(tmp_path / "blank")) == 0


def test_tissue_without_nuclei_has_a_density_of_zero(tmp_path):
    summary = count_slide(write_tiff(tmp_path / "stroma.tif", tissue_picture(300, 300)), tmp_path)
    assert (summary["status"], set(summary["density_per_mm2"].values())) == ("counted", {0})


@pytest.mark.fault("One bad slide stops the batch")
def test_broken_slides_fail_alone_and_leave_nothing(tmp_path, skin, slide):
    (tmp_path / "empty.svs").touch()
    damage_tile(write_tiff(tmp_path / "damaged.tif", skin, 0.5, (1, 4), compression="jpeg"), 7)
    good = write_tiff(tmp_path / "case 7.b.tif", skin[:200, :200], 0.5)
    result = run_slideline(
        "count", tmp_path / "empty.svs", slide, tmp_path / "damaged.tif", good, "--out", tmp_path / "out"
    )
    assert result.returncode == 1
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["case 7.a", "case 7.b"]
    failures = sorted(line for line in result.stderr.splitlines() if "warning" not in line)
    assert [line.split(": ")[0] for line in failures] == [str(tmp_path / "damaged.tif"), str(tmp_path / "empty.svs")]


@pytest.mark.fault("Dots or spaces in names")
def test_colliding_names_are_refused_before_any_work(tmp_path, slide):
    with pytest.raises(SlidelineError, match=r"would share the folder 'Case 7\.a'"):
        count_slides([slide, tmp_path / "Case 7.a.svs"], tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_rerun_replaces_its_own_files_and_no_others(tmp_path, slide):
    folder = tmp_path / "case 7.a"
    count_slide(slide, tmp_path)
    (folder / "notes.txt").write_text("mine")
    assert count_slide(slide, tmp_path, mpp=0.45)["mpp"] == read_json(folder / "summary.json")["mpp"] == 0.45
    assert (folder / "notes.txt").read_text() == "mine"
    (folder / "overview.png").write_text("edited")
    with pytest.raises(SlidelineError, match=r"overview\.png: this file is yours"):
        count_slide(slide, tmp_path)
    assert (folder / "overview.png").read_text() == "edited"
    assert read_json(folder / "summary.json")["mpp"] == 0.45


def test_an_interrupted_count_resumes_at_a_tile(tmp_path, slide, monkeypatch):
    def interrupt(path, done, total):
        if done == total - 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        count_slides([slide], tmp_path / "out", tile_size=128, workers=1, progress=interrupt)
    assert not (tmp_path / "out" / "case 7.a").exists()
    count_slide(slide, tmp_path / "unbroken", tile_size=128)
    redone, original = [], Detector.nuclei_in_tile
    monkeypatch.setattr(Detector, "nuclei_in_tile", lambda self, tile: redone.append(tile) or original(self, tile))
    count_slide(slide, tmp_path / "out", tile_size=128, workers=1)
    assert len(redone) <= 2
    assert nuclei_of(tmp_path / "out" / "case 7.a").equals(nuclei_of(tmp_path / "unbroken" / "case 7.a"))


def test_a_full_disk_leaves_no_half_written_result(tmp_path, slide):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (900_000, 900_000))

    result = run_slideline("count", slide, "--out", tmp_path / "out", preexec_fn=small_disk)
    assert result.returncode == 1
    assert result.stderr.strip().endswith("Free some space and run again.")
    assert not list((tmp_path / "out").iterdir())


def test_counting_loads_no_tensorflow_and_opens_no_connection(tmp_path, slide):
    script = f"""
import sys
watched = ("socket.connect", "socket.getaddrinfo", "os.fork", "subprocess.Popen")
sys.addaudithook(lambda event, details: event in watched and print(event, details))
from slideline.nuclei.counting import count_slide
count_slide({str(slide)!r}, {str(tmp_path)!r})
print([name for name in ("tensorflow", "keras", "pandas", "openvino_telemetry") if sys.modules.get(name)])
"""
    (home := tmp_path / "home").mkdir()
    # OpenVINO's telemetry keeps quiet by itself in CI, which would make this check pointless.
    environment = {name: value for name, value in os.environ.items() if name != "CI"} | {"HOME": str(home)}
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True)
    assert [line for line in result.stdout.splitlines() if "ldconfig" not in line] == ["[]"]
    assert not list(home.iterdir())


def test_the_8_bit_network_follows_the_float_one(skin):
    exact, quantised = (
        Network(SHIPPED_MODELS / "default", int8=int8)(skin[None, :256, :320]) for int8 in (False, True)
    )
    assert ((exact[..., :16] > 0) == (quantised[..., :16] > 0)).mean() > 0.99


def test_every_real_slide_is_counted_or_refused_with_its_cause(shared_data, tmp_path):
    paths = [path for path in (shared_data / "slides").iterdir() if path.suffix != ".md"]
    results = {counted.slide.name: counted for counted in count_slides(paths, tmp_path)}
    causes = {
        "CMU-1-Small-Region.jpeg.tiff": "impossible",
        "CropBreastSlide.tiff": "impossible",
        "TCGA-CR-7395-01A-01-TS1.svs": "no pixel size",
        "camelyon_jpeg.dcm": "too coarse",
        "test3-DAPI-2-(387).ndpi": "fluorescence",
    }
    for name, cause in causes.items():
        error = results.pop(name).error
        assert name in error
        assert cause in error
    statuses = {name: counted.summary["status"] for name, counted in results.items()}
    assert statuses == dict.fromkeys(results, "counted") | {"small.svs": "no_tissue", "1065626.svs": "not_he"}
    assert set(results["1065626.svs"].summary["density_per_mm2"].values()) == {None}
    assert results["CMU-1-Small-Region.svs"].summary["warnings"] == []
    assert results["OS-1-detail.ome.tif"].summary["mpp"] == pytest.approx(0.2271, abs=1e-4)
    # Its labellers outlined 299 lymphocytes. It is a training image, so this checks the plumbing and not the model.
    assert results["A9K0_2.svs"].summary["counts"]["inflammatory"] == pytest.approx(299, rel=0.2)


@pytest.mark.parametrize(
    ("model", "given", "workers"), [("default", None, 6), ("accurate", None, 3), ("accurate", 5, 5)]
)
def test_a_model_of_two_networks_gets_half_as_many_workers(monkeypatch, model, given, workers):
    monkeypatch.setenv(CORES_VARIABLE, "12")
    assert load_for_tiles(model, given)[1] == workers


def test_results_give_way_to_the_same_slide_but_not_to_its_namesake(tmp_path):
    def count(folder, width):
        (path := tmp_path / folder / "HE.png").parent.mkdir(exist_ok=True)
        Image.fromarray(tissue_picture(width, 200)).save(path)
        return count_slide(path, tmp_path / "counts", mpp=0.5)

    count("first", 200)
    count("moved", 200)
    count("moved", 210)
    with pytest.raises(SlidelineError, match="a different slide of this name"):
        count("another patient", 220)
    assert read_json(tmp_path / "counts/HE/summary.json")["size_px"] == [210, 200]
