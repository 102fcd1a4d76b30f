"""The pages in real Chromium. Every test also fails on a console error, a dialog or a request to another host."""

import os
import re
import shutil
from contextlib import contextmanager

import cv2
import numpy as np
import pytest
import shapely
from playwright.sync_api import expect

from slideline.files import read_json
from slideline.slides.annotations import read_annotations
from slideline.study import RunOptions, Study
from tests.lesions.marks import write_core, write_model
from tests.support import STROMA, damage_tile, tissue_picture, write_tiff
from tests.viewer.offset_slide import DISCS_PX, OFFSET_PX, RADIUS_PX
from tests.viewer.serving import MARKUP_NAME, chromium, drag, serving, settle

PATIENCE_MS = 120_000
TOKEN = "a-token-for-these-tests"
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium on the PATH")
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def folder_url(folder, tmp_path_factory):
    with serving("serve", folder, "--validations", tmp_path_factory.mktemp("validations")) as server:
        yield server.url


@contextmanager
def visiting(browser, url, failing_statuses=()):
    """Chromium itself logs each refused request, so a test that causes some names their statuses."""
    page, faults = browser.new_page(viewport={"width": 1000, "height": 700}), []
    origin = re.match(r"http://[^/]+", url)[0]

    def note(message):
        expected = any(f"status of {status}" in message.text for status in failing_statuses)
        if message.type == "error" and not expected and not (failing_statuses and "failed to load" in message.text):
            faults.append(message.text)

    page.set_default_timeout(PATIENCE_MS)
    page.on("console", note)
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("dialog", lambda dialog: (faults.append(dialog.type), dialog.accept()))
    page.on("request", lambda sent: sent.url.startswith((origin, "data:", "blob:")) or faults.append(sent.url))
    page.goto(url)
    try:
        yield page
    finally:
        page.close()
    assert faults == []


def look_at(page, x, y, zoom):
    """Return the function that gives a level-0 point's place in the window."""
    page.evaluate(
        "hash => new Promise(done => { onhashchange = () => done(); location.hash = hash })", f"x={x}&y={y}&zoom={zoom}"
    )
    settle(page)
    pane = page.locator(".pane").first.bounding_box()
    middle = np.array([pane["x"] + pane["width"] / 2, pane["y"] + pane["height"] / 2])
    return lambda *point: (middle + (np.array(point) - (x, y)) * zoom).tolist()


def screenshot(page):
    return cv2.imdecode(np.frombuffer(page.screenshot(), np.uint8), cv2.IMREAD_COLOR_RGB).astype(float)


def centre_of(weights):
    moments = cv2.moments(weights)
    return np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5


def test_outlines_sit_on_their_nuclei_at_every_zoom_despite_a_bounds_offset(browser, folder_url):
    discs = DISCS_PX + OFFSET_PX + 0.5
    middle = discs[43]
    with visiting(browser, f"{folder_url}/slides/offset.scn#layers=") as page:
        settle(page)
        expect(page.locator("#nuclei tfoot td")).to_have_text([str(len(discs))] * 2)
        for zoom in 0.16, 0.37, 1, 3.3:
            place = look_at(page, *np.rint(middle + 9), zoom)
            shown = screenshot(page)
            page.keyboard.press("h")
            settle(page)
            bare = screenshot(page)
            page.keyboard.press("h")
            reach = round(RADIUS_PX * zoom) + 5
            near = [disc for disc in discs if np.abs(disc - middle).max() * zoom < 140]
            for disc in near:
                left, top = np.rint(place(*disc)).astype(int) - reach
                window = np.s_[top : top + 2 * reach, left : left + 2 * reach]
                nucleus = centre_of(np.clip(200 - bare[window][..., 0], 0, None))
                # The overlay's opacity, from how far it moved the blue channel towards yellow's.
                opacity = (bare[window][..., 2] - shown[window][..., 2]) / (bare[window][..., 2] - 66)
                assert np.abs(centre_of(opacity) - nucleus).max() < 0.75, (zoom, disc)
                assert np.abs(nucleus + np.array([left, top]) - place(*disc)).max() < 1, (zoom, disc)
                is_ring = opacity[reach, reach] == 0
                assert is_ring == (zoom > 0.3)
        expect(page.locator("#nuclei tfoot td").first).to_have_text("1")
        assert page.locator(".scale-bar").inner_text() == "10 µm"
        assert page.locator(".scale-bar div").bounding_box()["width"] == pytest.approx(10 / 0.25 * 3.3, abs=0.5)


def test_the_address_keeps_the_view_and_the_layers(browser, folder_url):
    with visiting(browser, f"{folder_url}/slides/offset.scn") as page:
        settle(page)
        page.check("text=Lymphocyte density")
        page.check("#layer-list >> text=Tissue")
        page.click("[data-power='20']")
        settle(page)
        drag(page, (300, 300), (350, 380))
        settle(page)
        before = screenshot(page)[100:, :600]
        assert "zoom=0.5&" in page.url
        page.reload()
        settle(page)
        assert np.abs(screenshot(page)[100:, :600] - before).mean() < 1.5
        expect(page.locator(".ramp")).to_contain_text("lymphocyte per mm²")


def test_a_dragged_region_is_annotated_by_two_models_side_by_side(browser, folder_url, client):
    with visiting(browser, f"{folder_url}/slides/skin.tif") as page:
        settle(page)
        page.keyboard.press("a")
        place = look_at(page, 300, 350, 1)
        with page.expect_request("**/annotate") as sent:
            drag(page, place(100, 200), place(500, 600))
        asked = sent.value.post_data_json
        assert asked == {"model": "default", "x": 100, "y": 200, "width": 400, "height": 400}
        counts = client.post("/api/slides/skin.tif/annotate", json=asked).json["counts"]
        assert sum(counts.values()) > 50
        expect(page.locator("#annotations tbody td:nth-child(2)")).to_have_text([str(n) for n in counts.values()])

        page.select_option("#rival", "helm")
        expect(page.locator("#annotations table")).to_have_count(2)
        page.click("#zoom-in")
        settle(page)
        expect(page.locator(".pane > .chip")).to_have_text(["default", "helm"])
        page.click("#hide")
        settle(page)
        picture, (left, right) = (
            screenshot(page),
            (round(pane.bounding_box()["x"]) for pane in page.locator(".pane").all()),
        )
        assert np.abs(picture[150:500, left : left + 300] - picture[150:500, right : right + 300]).mean() < 8
        page.click("#annotate-clear")
        expect(page.locator(".pane")).to_have_count(1)


def test_a_pasted_link_is_followed_even_as_the_page_notes_its_own_place(browser, folder_url):
    x, y = np.rint(DISCS_PX[43] + OFFSET_PX).astype(int)
    with visiting(browser, f"{folder_url}/slides/offset.scn") as page:
        settle(page)
        page.evaluate(f"location.hash = 'x={x}&y={y}&zoom=2'; history.replaceState(null, '', '#x=1&y=1&zoom=1')")
        expect(page).to_have_url(re.compile(f"#x={x}&y={y}&zoom=2"), timeout=20_000)


def test_a_saved_outline_rescores_that_slide_alone(browser, study):
    with serving("serve", study) as server, visiting(browser, server.url) as page:
        expect(page.locator(".notice")).to_contain_text("Simulated follow-up")
        expect(page.locator("tr", has_text="empty")).to_contain_text("it is empty, damaged or no slide")
        page.click("th >> text=Patient")
        expect(page.locator("a.name")).to_have_text(["case 7.b", "case 7.a", "empty"])
        page.fill("#search", "p2")
        page.click("a.name")
        page.wait_for_selector("#stage")
        expect(page.locator(".notice")).to_contain_text("Simulated follow-up")
        place = look_at(page, 300, 350, 0.8)

        page.keyboard.press("o")
        settle(page)
        for corner in (200, 100), (400, 100), (400, 300), (200, 300):
            page.mouse.click(*place(*corner))
        page.keyboard.press("Enter")
        page.click("#tools >> text=Cut")
        drag(page, *(place(*corner) for corner in [(500, 400), (550, 400), (550, 450), (500, 450)]))
        settle(page)
        page.click("#kinds >> text=Region")
        page.click("#tools >> text=Box")
        drag(page, place(100, 400), place(300, 600))
        drag(page, place(50, 50), place(100, 100))
        expect(page.locator("#outline-list li")).to_have_count(3)
        page.click("#undo")
        page.click("#tools >> text=Move")
        page.mouse.click(*place(150, 500))
        drag(page, place(150, 500), place(200, 500))
        page.click("#save")
        expect(page.locator("#warnings")).to_contain_text("out of date")
        page.goto(server.url)
        expect(page.locator("tr", has_text="case 7.a")).to_contain_text("Out of date")
        page.click("text=Report")
        expect(page.locator("h1")).to_be_visible()

    saved = {
        each.class_name: each.geometry for each in read_annotations(study / "annotations/case 7.a/outlines.geojson")
    }
    tumour = (shapely.box(300, 0, 613, 701) | shapely.box(200, 100, 400, 300)) - shapely.box(500, 400, 550, 450)
    assert saved["Tumor"].hausdorff_distance(tumour) < 2
    assert saved["Scored region"].hausdorff_distance(shapely.box(150, 400, 350, 600)) < 2
    assert saved["landmark"] == shapely.Point(20, 30)
    (earlier,) = (study / "history/annotations/case 7.a").iterdir()
    assert read_annotations(earlier)[0].geometry.area == 313 * 701

    stages = Study.open(study).run(RunOptions(cores=1)).stages
    assert {name: stage.processed for name, stage in stages.items() if stage.processed} == {"score": 1, "survival": 1}
    assert len(read_json(study / "results/main/scores/case 7.a/score.json")["regions"]) == 1


def test_a_reviewer_finishes_a_validation_across_a_reload(browser, folder_url):
    with visiting(browser, f"{folder_url}/validations") as page:
        page.fill("[name=patches]", "3")
        page.fill("[name=patch_um]", "100")
        expect(page.locator("[name=models]:checked")).to_have_count(1)
        page.click("text=Create")
        page.fill("[name=reviewer]", MARKUP_NAME)
        page.click("button:text('Review')")
        for number, recall in enumerate((20, 80, 60), 1):
            expect(page.locator("#place")).to_have_text(f"Patch {number} of 3")
            assert "default" not in page.content()
            answers = {"immune.precision": 80, "immune.recall": recall, "cancer.precision": "", "cancer.recall": ""}
            for name, value in answers.items():
                page.check(f"[name='{name}'][value='{value}']")
            with page.expect_response("**/ratings/*"):
                page.click("#forward")
            if number == 1:
                page.reload()
        expect(page.locator("#medians tbody :is(th, td)")).to_have_text(["default", *"–––", "0.80", "0.60", "0.69"])
        expect(page.locator("main")).to_contain_text(MARKUP_NAME)


def test_the_worklist_leads_to_a_heat_map_that_lies_on_its_lesion(browser, tmp_path):
    """The ensemble is a stand-in that finds dark marks."""
    write_core(tmp_path / "in" / "benign.tif")
    write_core(tmp_path / "in" / "blank.tif", pieces=[])
    write_core(tmp_path / "in" / "marked.tif", marks=[(3101, 63, 3141, 103)], size=(3303, 195))
    (tmp_path / "in" / "main.yaml").write_text("task: lesions\nmodel: marks\ndiagnosis: {notice: A stand-in}\n")
    study = Study.create(tmp_path / "study")
    study.add([write_model(tmp_path / "marks")], "model")
    study.add([tmp_path / "in"])
    study.run(RunOptions(cores=1))
    with serving("serve", tmp_path / "study") as server, visiting(browser, server.url) as page:
        expect(page.locator("a.name")).to_have_text(["marked", "benign", "blank"])
        expect(page.locator("td:nth-child(4)")).to_have_text(["Flagged", "Not flagged", "Not assessed"])
        expect(page.locator(".notice")).to_have_text("A stand-in")
        page.click(".patches a")
        page.uncheck("text=Lesion outlines")
        place = look_at(page, 3110, 90, 3)
        shown = screenshot(page)
        page.keyboard.press("h")
        settle(page)
        rows, columns = np.nonzero((shown - screenshot(page))[150:550, :650, 0] > 60)
        heat = [columns.min(), rows.min() + 150, columns.max() + 1, rows.max() + 151]
        assert heat == pytest.approx(place(3101, 63) + place(3141, 103), abs=1.5)
        page.keyboard.press("o")
        expect(page.locator("#kinds button")).to_have_text(["Lesion", "Excluded"])
        expect(page.locator("#outline-list")).to_contain_text("PNI")


def test_names_stay_text_and_a_slide_without_a_scale_can_be_looked_at(browser, folder_url):
    with visiting(browser, folder_url) as page:
        page.click("a.name:has-text('onerror')")
        expect(page.locator("h1")).to_have_text(f"{MARKUP_NAME}.tif")
        settle(page)
        page.goto(f"{folder_url}/slides/no scale.tif")
        settle(page)
        expect(page.locator("#warnings")).to_contain_text("no pixel size is recorded")
        expect(page.locator(".scale-bar")).to_be_hidden()


def test_a_corrupt_tile_or_a_stopped_model_service_gives_a_message_and_the_page_goes_on(browser, tmp_path):
    damage_tile(write_tiff(tmp_path / "damaged.tif", tissue_picture(1600, 900), downsamples=(1, 2, 4)), 0)
    with (
        serving("serve-models", SLIDELINE_TOKEN=TOKEN) as models,
        serving("serve", tmp_path, "--model-service", models.url, SLIDELINE_TOKEN=TOKEN) as viewer,
        visiting(browser, f"{viewer.url}/slides/damaged.tif", (401, 422, 503)) as page,
    ):
        page.fill("[name=token]", TOKEN)
        page.keyboard.press("Enter")
        page.wait_for_selector("#stage")
        look_at(page, 300, 300, 1)
        expect(page.locator("#toasts")).to_contain_text("damaged.tif: the file is damaged")
        assert str(tmp_path) not in page.content()

        page.keyboard.press("a")
        place = look_at(page, 1200, 600, 1)
        drag(page, place(1100, 500), place(1300, 700))
        expect(page.locator("#annotations table")).to_be_visible()
        models.stop()
        drag(page, place(1100, 500), place(1250, 700))
        expect(page.locator("#annotations")).to_contain_text("is down")
        x, y = np.rint(look_at(page, 1400, 300, 2)(1400, 300)).astype(int)
        assert screenshot(page)[y, x] == pytest.approx(STROMA, abs=20)
