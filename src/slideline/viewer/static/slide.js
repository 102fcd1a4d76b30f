// A slide's page. The address keeps the view and the layers, so that a link shows a colleague the same cells.

import { Annotator } from "./annotate.js";
import {
  $,
  api,
  capital,
  complain,
  el,
  fill,
  length,
  number,
  offerProfiles,
  onKey,
  patchPicture,
  probability,
  slideApi,
  slidePage,
} from "./common.js";
import { Editor } from "./editor.js";
import { Layers } from "./layers.js";
import { CountedNuclei } from "./nuclei.js";
import { SlideView, connectControls, repaint } from "./view.js";

const OUT_OF_DATE = "These results are out of date. Run the study again to renew them.";
const { slide: id, study } = $("main").dataset;
const fragment = (url = location.href) => new URLSearchParams(new URL(url).hash.slice(1));

function warn(text, kind = "") {
  if ([...$("#warnings").children].some((shown) => shown.textContent === text)) return;
  $("#warnings").append(el("p", { class: `warning ${kind}` }, text));
}

function describe(slide) {
  const figure = (title, value, unit) =>
    el("div", {}, el("dt", {}, title), el("dd", {}, value, " ", el("small", {}, unit)));
  fill(
    $("#headline"),
    slide.score != null && figure("Score", number(slide.score), "per mm²"),
    slide.density_per_mm2 != null &&
      figure(`${capital(slide.density_class)}, slide`, number(slide.density_per_mm2), "per mm²"),
    slide.call && [figure("Probability", probability(slide.probability)), figure("Call", capital(slide.call))],
  );
  const [, , width, height] = slide.bounds_px;
  const size = slide.mpp
    ? `${length(width * slide.mpp)} × ${length(height * slide.mpp)} at ${number(slide.mpp)} µm/px`
    : `${width} × ${height} px`;
  const facts = [
    slide.patient && `Patient ${slide.patient}`,
    size,
    slide.tissue_mm2 && `${number(slide.tissue_mm2)} mm² of tissue`,
    slide.model && `model ${slide.model}`,
  ];
  $("#facts").textContent =
    `${facts.filter(Boolean).join(" · ")}${slide.score != null ? ` · scored on ${slide.score_note}` : ""}`;
  if (slide.cause) warn(slide.cause, "bad");
  else if (slide.mpp_problem) warn(slide.mpp_problem);
  for (const warning of [...slide.warnings, slide.score == null && slide.score_note].filter(Boolean)) warn(warning);
  offerProfiles(slide.profiles, slide.profile, (profile) => location.assign(slidePage(id, profile) + location.hash));
}

function linkNeighbours(profile) {
  const order = JSON.parse(sessionStorage.getItem("order") ?? "[]");
  const place = order.indexOf(id);
  for (const [link, neighbour] of [
    [$("#previous"), order[place - 1]],
    [$("#next"), order[place + 1]],
  ]) {
    if (place >= 0 && neighbour) Object.assign(link, { href: slidePage(neighbour, profile), hidden: false });
  }
}

function restore(view, url) {
  const [x, y, zoom] = ["x", "y", "zoom"].map((name) => parseFloat(fragment(url).get(name)));
  if (Number.isFinite(x + y) && zoom > 0) view.show(x, y, zoom);
  else view.fit(view.home, true);
}

function remember(view, layers) {
  const { x, y } = view.viewport.getCenter();
  history.replaceState(
    null,
    "",
    `#x=${Math.round(x)}&y=${Math.round(y)}&zoom=${+view.zoom(false).toPrecision(4)}&layers=${[...layers.shown]}`,
  );
}

function connectTabs(tools, changed) {
  let current;
  const select = (name) => {
    if (name === current) return;
    tools[current]?.leave();
    for (const tab of $(".tabs").children) {
      tab.setAttribute("aria-selected", tab.dataset.tab === name);
      $(`#${tab.dataset.tab}`).hidden = tab.dataset.tab !== name;
    }
    tools[(current = name)]?.enter();
    changed();
  };
  for (const tab of $(".tabs").children) tab.onclick = () => select(tab.dataset.tab);
  onKey((key) =>
    Object.entries({ l: "layers", a: "annotate", o: "outlines" }).forEach(([own, name]) => key === own && select(name)),
  );
  $(".tabs").hidden = false;
  select("layers");
}

function listPatches(view) {
  const { slide } = view;
  const button = (patch) =>
    el("button", { onclick: () => view.fit(Object.values(patch.region)) }, patchPicture(slide, patch));
  fill($("#suspicious .patches"), slide.patches?.map(button));
  $("#suspicious").hidden = !slide.patches?.length;
}

function addOverlays(view, chosenLayers) {
  const layers = new Layers(view, chosenLayers, () => remember(view, layers));
  const counted = view.slide.counts && new CountedNuclei(view);
  const annotator = new Annotator(view);
  const editor = new Editor(view, layers, () => view.slide.state === "done" && warn(OUT_OF_DATE));
  // While a region is annotated, stored results would be mistaken for the chosen model's.
  const stored = [layers.paintRasters, counted?.paint, layers.paintShapes].filter(Boolean);
  view.painters.push(
    ...stored.map(
      (paint) =>
        (...frame) =>
          annotator.region || paint(...frame),
    ),
    annotator.painter(0),
    editor.paint,
  );
  const hint = () => {
    const text = counted
      ? !counted.detail() && "Zoom in to see the nuclei"
      : !view.slide.call && "Not counted yet. Annotate a region to see its nuclei.";
    Object.assign($("#hint"), { textContent: text, hidden: !text || $("#layers").hidden });
  };
  if (counted) counted.onDetail = hint;
  connectTabs({ annotate: annotator, outlines: editor }, () => (hint(), repaint()));
  listPatches(view);
  return layers;
}

async function load() {
  const profile = new URLSearchParams(location.search).get("profile");
  linkNeighbours(profile);
  const slide = await api(slideApi({ id, profile }));
  describe(slide);
  const view = new SlideView($(".pane"), slide);
  const chosenLayers = fragment().get("layers")?.split(",");
  connectControls();
  $("#powers").hidden = !slide.mpp;
  await view.open();
  restore(view);
  const layers = slide.mpp ? addOverlays(view, chosenLayers) : { shown: [] };
  view.viewer.addHandler("animation-finish", () => remember(view, layers));
  // By the time of the event, `remember` may have overwritten the address.
  addEventListener("hashchange", (event) => restore(view, event.newURL));
  if (study === "true" && slide.state !== "failed")
    api("/api/states").then(({ [id]: now }) => checkState(slide, now), complain);
}

function checkState(slide, now) {
  if (now?.state === "failed") warn(now.cause, "bad");
  if (now?.state === "waiting" && slide.state === "done") warn(OUT_OF_DATE);
}

load().catch((error) => {
  warn(error.message, "bad");
  $(".controls").hidden = true;
  $("#stage").setAttribute("aria-busy", false);
});
