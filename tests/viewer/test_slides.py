"""Tiles, the list, counted nuclei and layers."""

import base64
import io
import os
import shutil

import cv2
import numpy as np
import openslide
import pytest
import shapely
from openslide.deepzoom import DeepZoomGenerator
from PIL import Image

from examples.demo_slide import demo_slide
from slideline.errors import SlidelineError
from slideline.files import read_json
from slideline.nuclei.counting import count_slide
from slideline.slides.annotations import read_annotations
from slideline.study import Study
from slideline.viewer.app import create_app
from slideline.viewer.tiles import OVERLAP_PX, TILE_PX
from tests.support import tissue_picture, write_tiff
from tests.viewer.offset_slide import DISCS_PX, OFFSET_PX, SIZE_PX
from tests.viewer.serving import MARKUP_NAME


def picture(content):
    return np.asarray(Image.open(io.BytesIO(content)), float)


def rows(client, query=""):
    return {row["name"]: row for row in client.get(f"/api/slides{query}").json["slides"]}


def test_tiles_are_those_of_openslides_deep_zoom(tmp_path):
    shutil.copy(demo_slide(), tmp_path / "skin.svs")
    client, url = create_app(tmp_path).test_client(), "/api/slides/skin.svs/image_files"
    reference = DeepZoomGenerator(openslide.OpenSlide(tmp_path / "skin.svs"), TILE_PX, OVERLAP_PX)
    for level in 0, 5, 9, 11, 12:
        columns, rows = reference.level_tiles[level]
        for column, row in {(0, 0), (columns // 2, rows // 2), (columns - 1, rows - 1)}:
            ours = picture(client.get(f"{url}/{level}/{column}_{row}.jpeg").data)
            theirs = np.asarray(reference.get_tile(level, (column, row)))
            assert ours.shape == theirs.shape
            assert np.abs(ours - theirs).mean() < 7
    assert [client.get(f"{url}/{tile}.jpeg").status_code for tile in ("13/0_0", "12/5_0", "99999/0_0")] == [404] * 3


def test_a_replaced_file_gets_new_tiles(tmp_path):
    path, url = tmp_path / "a.tif", "/api/slides/a.tif/image_files/8/0_0.jpeg"
    client, seen = create_app(tmp_path).test_client(), {}
    for shade in 50, 200:
        write_tiff(path, np.full((200, 200, 3), shade, np.uint8))
        version = rows(client)["a.tif"]["version"]
        response = client.get(f"{url}?v={version}")
        assert "immutable" in response.headers["Cache-Control"]
        seen[version] = picture(response.data).mean().round()
    assert list(seen.values()) == [50, 200]


def test_a_folder_lists_its_slides_and_not_the_pictures_of_its_results(client):
    listed = rows(client)
    assert set(listed) == {"offset.scn", "skin.tif", "no scale.tif", f"{MARKUP_NAME}.tif"}
    assert (listed["offset.scn"]["state"], listed["skin.tif"]["state"]) == ("done", "not counted")
    assert listed["offset.scn"]["counts"] == {"lymphocyte": len(DISCS_PX)}


@pytest.mark.fault("Dots or spaces in names")
def test_alike_and_undecodable_names_stay_apart(tmp_path):
    names = ["case 7.a.tif", "case 7.b.tif", "case 7.a.tiff", "ward/case 7.a.tif", os.fsdecode(b"caf\xe9.tif")]
    (tmp_path / "ward").mkdir()
    for number, name in enumerate(names):
        write_tiff(tmp_path / name, tissue_picture(100 + number, 80))
    client = create_app(tmp_path).test_client()
    widths = [client.get(f"/api/slides/{row['id']}").json["size_px"][0] for row in rows(client).values()]
    assert sorted(widths) == [100, 101, 102, 103, 104]


def test_results_elsewhere_bring_their_pixel_size_and_their_warnings(tmp_path, real_tissue):
    (slides := tmp_path / "slides").mkdir()
    blurred = cv2.GaussianBlur(real_tissue, (0, 0), 3)
    count_slide(write_tiff(slides / "soft.tif", blurred, None), tmp_path / "out", mpp=0.5)
    client = create_app(slides, results=[tmp_path / "out"]).test_client()
    slide = client.get("/api/slides/soft.tif").json
    assert slide["mpp"] == 0.5
    assert slide["warnings"] == read_json(tmp_path / "out/soft/summary.json")["warnings"] != []
    assert any(flag.startswith("blurred") for flag in slide["flags"])
    assert "blurred" in {shape["label"] for shape in client.get("/api/slides/soft.tif/layers/quality").json["shapes"]}

    write_tiff(slides / "soft.tif", blurred[:500], None)
    rows(client)
    replaced = client.get("/api/slides/soft.tif").json
    assert "counts" not in replaced and "results are hidden" in replaced["warnings"][0]


def test_squares_side_by_side_hold_each_nucleus_once(client):
    found = []
    for x in range(0, 4000, 1367):
        for y in range(0, 2800, 1101):
            nuclei = client.get(f"/api/slides/offset.scn/nuclei?x={x}&y={y}&width=1367&height=1101").json["nuclei"]
            found += [shapely.Polygon(np.reshape(ring, (-1, 2))).centroid.coords[0] for ring in nuclei["outline"]]
    distances = np.linalg.norm(np.array(found)[:, None] - (DISCS_PX + OFFSET_PX + 0.5), axis=2)
    assert sorted(distances.argmin(axis=1)) == list(range(len(DISCS_PX))) and distances.min(axis=1).max() < 0.2


def test_layers_lie_on_the_scanned_part(client):
    (tissue,) = client.get("/api/slides/offset.scn/layers/tissue").json["shapes"]
    scanned = (*OFFSET_PX, *np.add(OFFSET_PX, SIZE_PX))
    assert shapely.Polygon(tissue["polygons"][0][0]).bounds == pytest.approx(scanned, abs=20)
    density = client.get("/api/slides/offset.scn/layers/density").json
    rows, columns = np.nonzero(picture(base64.b64decode(density["image"].partition(",")[2]))[..., 3] > 127)
    corners = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]) * density["cell_px"]
    assert corners == pytest.approx(scanned, abs=density["cell_px"])


def test_downloaded_outlines_start_at_qupaths_origin(client, tmp_path):
    ring = [[1300, 900], [1400, 900], [1400, 1000], [1300, 900]]
    drawing = {"outlines": [{"polygons": [[ring]], "class_name": "tumour"}]}
    (path := tmp_path / "o.geojson").write_bytes(
        client.post("/api/slides/offset.scn/outlines/qupath", json=drawing).data
    )
    assert [1300 - OFFSET_PX[0], 900 - OFFSET_PX[1]] in read_json(path)["features"][0]["geometry"]["coordinates"][0]
    assert read_annotations(path)[0].geometry.equals(shapely.Polygon(ring))
    assert client.put("/api/slides/offset.scn/outlines", json=drawing).status_code == 409


def test_a_study_lists_scores_patients_and_failures(study):
    client = create_app(study).test_client()
    listed, score = rows(client), read_json(study / "results/main/scores/case 7.a/score.json")
    assert (listed["case 7.a"]["score"], listed["case 7.a"]["patient"]) == (score["score"], "P2")
    assert listed["case 7.b"]["score"] is None and "no tumour border" in listed["case 7.b"]["score_note"]
    assert listed["empty"]["state"] == "failed" and "empty.svs" in listed["empty"]["cause"]
    assert len(client.get("/api/slides/case 7.a/layers/regions").json["shapes"]) == len(score["regions"]) > 0

    Study.open(study).add([write_tiff(study.parent / "new.tif", tissue_picture(99, 99))])
    assert rows(client)["new"]["state"] == "waiting"
    assert client.get("/api/slides/new/thumbnail.jpeg").status_code == 200
    assert [model["name"] for model in client.get("/api/models").json["models"]].count("main") == 0


def test_a_second_editor_cannot_overwrite_the_first(study):
    client, url = create_app(study).test_client(), "/api/slides/case 7.a/outlines"
    begun = client.get(url).json
    assert client.put(url, json=begun | {"outlines": []}).status_code == 200
    assert client.put(url, json=begun).status_code == 409
    assert client.get(url).json["outlines"] == []


def test_a_path_that_is_no_folder_is_refused(folder):
    with pytest.raises(SlidelineError, match=r"skin\.tif: it is a file"):
        create_app(folder / "skin.tif")
