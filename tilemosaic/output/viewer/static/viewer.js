// The page: a map in the mosaic's own coordinates, which follows the store as a run fills it.

import { addInspector } from "./inspector.js";
import { addLayers } from "./layers.js";
import { $, announce, askJson, rounded, toggle, writer } from "./page.js";
import { addRuler } from "./ruler.js";

const POLL_MILLISECONDS = 1500;
const HINTS = {
  inspect: "Click a spot to see the raw frames that saw it.",
  measure: "Click points to measure along them. Esc starts again.",
};

/** Longitude is the map's x and latitude its y; at zoom 0 a mosaic pixel is a screen pixel. */
function createMap({ corner: [x, y], step: [across, down], overviews }) {
  const transformation = L.transformation(1 / across, -x / across, 1 / down, -y / down);
  const map = L.map("map", {
    crs: { ...L.CRS.Simple, transformation },
    minZoom: -overviews - 1,
    maxZoom: 5,
    zoomSnap: 0.25,
    doubleClickZoom: false,
    zoomControl: false,
    attributionControl: false,
  });
  return map.addControl(L.control.zoom({ position: "bottomright" }));
}

function addScale(map, { step, unit }) {
  map.on("zoomend", () => {
    const perPixel = step[0] / 2 ** map.getZoom();
    const decade = 10 ** Math.floor(Math.log10(140 * perPixel));
    const length = decade * [5, 2, 1].find((digit) => digit * decade <= 140 * perPixel);
    $("#scale i").style.width = `${length / perPixel}px`;
    $("#scale span").textContent = `${rounded(length)} ${unit}`;
  });
}

function addTrack(map) {
  const track = L.layerGroup();
  const line = (points, style) =>
    L.polyline(points.map(([x, y]) => [y, x]), { interactive: false, ...style }).addTo(track);
  toggle($("#show-track"), async (shown) => {
    if (!shown) return track.remove();
    track.addTo(map);
    const { runs, loops, colours } = await askJson("track");
    track.clearLayers();
    for (const ends of loops) line(ends, { color: "#f472b6", weight: 1, opacity: 0.7 });
    for (const { segment, points } of runs) {
      line(points, { color: colours[segment % colours.length], weight: 2 });
    }
  });
}

function addTools(map, write) {
  const [ruler, inspector] = [addRuler(map, write), addInspector(map, write)];
  let measuring;
  const useRuler = (pressed) => {
    measuring = pressed;
    ruler.clear();
    $("#hint").textContent = measuring ? HINTS.measure : HINTS.inspect;
  };
  useRuler(false);
  toggle($("#ruler"), useRuler);
  map.on("click", ({ latlng }) => (measuring ? ruler.extend(latlng) : inspector.inspect(latlng)));
  document.onkeydown = ({ key }) => key === "Escape" && (measuring ? ruler.clear() : inspector.close());
}

function open(state) {
  const { box, step, unit, crs } = state.map;
  const [map, write] = [createMap(state.map), writer(state.map)];
  const bounds = L.latLngBounds([box[1], box[0]], [box[3], box[2]]);
  const beside = () => (innerWidth > 800 ? $("#controls").offsetWidth : 0);
  const fit = () => map.fitBounds(bounds, { paddingTopLeft: [beside() + 30, 20], paddingBottomRight: [20, 20] });
  addScale(map, state.map);
  fit();
  addTrack(map);
  addTools(map, write);
  const layers = addLayers(map, bounds, state);
  map.on("mousemove", ({ latlng }) => {
    const values = layers.valuesAt(latlng).map((value) => rounded(value, 4));
    $("#position").textContent = `${write.position(latlng)}   ${values.join(", ")}`;
  });
  const [width, height] = [box[2] - box[0], box[3] - box[1]].map((side) => rounded(side, 4));
  const system = crs?.length > 24 ? "Georeferenced" : (crs ?? "Not georeferenced");
  $("#facts").textContent = `${width} × ${height} ${unit} at ${rounded(step[0])} ${unit}\n${system}`;
  $("#fit").onclick = fit;
  $("#options").disabled = false;
  return layers;
}

function showStatus({ complete, progress }) {
  const stage = progress ? `: ${progress.stage}, ${progress.done} of ${progress.total}` : "";
  announce(complete ? "" : `Not finished${stage}`, progress);
}

let shown, layers;

async function follow() {
  const state = await askJson("state");
  if (state.version === shown?.version) return;
  if (layers && JSON.stringify(state.map) !== JSON.stringify(shown.map)) return location.reload();
  document.title = `${state.name} · tilemosaic`;
  $("#name").textContent = state.name;
  showStatus(state);
  if (state.map) layers ??= open(state);
  shown = state;
  await layers?.refresh(state);
}

for (;;) {
  await follow().catch((error) => {
    announce(error instanceof TypeError ? "The viewer has stopped. Start it again to go on." : error.message);
    if (shown) shown.version = null;
  });
  await new Promise((wake) => setTimeout(wake, POLL_MILLISECONDS));
}
