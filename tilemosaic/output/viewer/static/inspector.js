// The panel that shows the raw frames behind a spot.

import { $, askJson } from "./page.js";

export function addInspector(map, write) {
  const ring = L.circleMarker([0, 0], { color: "#38bdf8", weight: 2, radius: 12, fill: false, interactive: false });
  let frames = [];

  function showFrame() {
    const { row, frame, source, index, time, mark } = frames[$("#which").valueAsNumber];
    const image = $("#frame");
    image.onload = () => {
      Object.assign($("#mark").style, { left: `${100 * mark[0]}%`, top: `${100 * mark[1]}%` });
      $("#number").textContent = `Frame ${frame}`;
      $("#time").textContent = time;
      $("#source").textContent = index ? `${source}, index ${index}` : source;
      $("#raw").hidden = false;
    };
    image.onerror = () => {
      $("#raw").hidden = true;
      $("#seen").textContent = `Frame ${frame} cannot be read from ${source}`;
    };
    image.src = image.parentElement.href = `frame/${row}`;
  }

  function headline({ problem, thinned }) {
    if (problem) return "The raw frames are not at hand";
    if (!frames.length) return "No frame saw this spot";
    const count = frames.length > 1 ? `${frames.length} frames` : "One frame";
    return `${thinned ? "More than " : ""}${count} saw this spot`;
  }

  async function inspect(position) {
    ring.setLatLng(position).addTo(map);
    $("#inspector").hidden = false;
    $("#raw").hidden = true;
    $("#seen").textContent = "Looking…";
    $("#spot").textContent = write.position(position);
    const path = `spot/${position.lng.toFixed(6)}/${position.lat.toFixed(6)}`;
    const spot = await askJson(path).catch((error) => ({ frames: [], problem: error.message }));
    if (!ring.getLatLng().equals(position)) return; // a later click has overtaken this one
    frames = spot.frames;
    const place = spot.apart ? "This segment is not georeferenced." : write.position(position);
    $("#seen").textContent = headline(spot);
    $("#spot").textContent = [place, spot.degrees, spot.problem].filter(Boolean).join("\n");
    if (!frames.length) return;
    const offCentre = frames.map(({ mark }) => Math.hypot(mark[0] - 0.5, mark[1] - 0.5));
    const best = offCentre.indexOf(Math.min(...offCentre));
    Object.assign($("#which"), { max: frames.length - 1, value: best, hidden: frames.length < 2 });
    showFrame();
  }

  function close() {
    ring.remove();
    $("#inspector").hidden = true;
  }

  $("#which").oninput = showFrame;
  $("#close").onclick = close;
  return { inspect, close };
}
