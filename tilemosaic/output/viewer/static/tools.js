// What a click on the map does: inspect a spot, measure, or draw a finding.

import { $, fold, isNarrow } from "./page.js";

const HINTS = {
  inspect: "Click a spot to see the raw frames that saw it. Point, Line and Area mark a finding.",
  ruler: "Click points to measure along them. Esc starts again.",
  point: "Click the target.",
  line: "Click along the line. Enter or a double click ends it, and Esc starts again.",
  area: "Click around the area. Enter or a double click ends it, and Esc starts again.",
};
const FEWEST_POINTS = { point: 1, line: 2, area: 3 };
const SAME_SPOT = 3; // screen pixels between the two clicks of a double click

export function addTools(chart, inspector, findings) {
  const { map } = chart;
  const style = { color: "#fff", weight: 2, interactive: false };
  const drawing = L.layerGroup().addTo(map);
  let tool, points;

  function draw(drawn) {
    points = drawn;
    drawing.clearLayers();
    $("#done").hidden = !(points.length >= FEWEST_POINTS[tool]);
    if (points.length > 1) (tool === "area" ? L.polygon : L.polyline)(points, style).addTo(drawing);
    for (const point of points) {
      L.circleMarker(point, { ...style, radius: 4, fillColor: "#000", fillOpacity: 1 }).addTo(drawing);
    }
    if (points.length < 2 || tool === "area") return;
    const length = points.slice(1).reduce((sum, point, last) => sum + map.distance(points[last], point), 0);
    L.tooltip({ permanent: true, direction: "top", offset: [0, -8], className: "distance" })
      .setLatLng(points.at(-1))
      .setContent(chart.length(length))
      .addTo(drawing);
  }

  function use(name) {
    tool = name;
    for (const button of $("#tools").children) button.setAttribute("aria-pressed", button.id === tool);
    $("#hint").textContent = HINTS[tool];
    $("#map").classList.toggle("drawing", tool !== "inspect");
    draw([]);
  }

  function finish() {
    if (!(points.length >= FEWEST_POINTS[tool])) return;
    const [kind, drawn] = [tool, points];
    use("inspect");
    findings.mark(kind, drawn).catch(() => {
      use(kind); // what was drawn is not lost
      draw(kind === "point" ? [] : drawn);
    });
  }

  function escape() {
    if (points.length) draw([]);
    else if (tool !== "inspect") use("inspect");
    else inspector.close();
  }

  for (const button of $("#tools").children) {
    button.onclick = () => {
      use(tool === button.id ? "inspect" : button.id);
      if (isNarrow()) fold(true);
    };
  }
  map.on("click", ({ latlng, containerPoint }) => {
    if (tool === "inspect") {
      findings.deselect();
      return inspector.inspect(latlng);
    }
    const last = points.length && map.latLngToContainerPoint(points.at(-1));
    if (!last || last.distanceTo(containerPoint) > SAME_SPOT) draw([...points, latlng]);
    if (tool === "point") finish();
  });
  map.on("dblclick", finish);
  $("#done").onclick = finish;
  document.addEventListener("keydown", (event) => {
    if ($("dialog[open]")) return;
    if (event.key === "Escape") escape();
    if (event.key === "Enter" && event.target === $("#map")) finish();
  });
  use("inspect");
  return { clear: () => draw([]) };
}
