// The panel that shows the raw frames behind a spot, and the enlarged frame.

import { $, askJson, clearOfPanels, element, fold, inWords, isNarrow, pathOf } from "./page.js";

function put(mark, [across, down]) {
  Object.assign(mark.style, { left: `${100 * across}%`, top: `${100 * down}%` });
  return mark;
}

export function addInspector(chart) {
  const { map } = chart;
  const ring = L.circleMarker([0, 0], { color: "#38bdf8", weight: 2, radius: 12, fill: false, interactive: false });
  let frames = [];

  const shown = () => frames[$("#which").valueAsNumber];

  function showFrame() {
    const { row, frame, source, index, time, mark } = shown();
    const image = $("#frame");
    image.onload = () => {
      put($("#mark"), mark);
      $("#number").textContent = `Frame ${frame}`;
      $("#time").textContent = time;
      $("#source").textContent = index ? `${source}, index ${index}` : source;
      $("#raw").hidden = false;
    };
    image.onerror = () => {
      $("#raw").hidden = true;
      $("#seen").textContent = `Frame ${frame} cannot be read from ${source}`;
    };
    image.src = `frame/${row}`;
  }

  function headline({ problem, thinned }) {
    if (problem) return "The raw frames are not at hand";
    if (!frames.length) return "No frame saw this spot";
    const count = frames.length > 1 ? `${frames.length} frames` : "One frame";
    return `${thinned ? "More than " : ""}${count} saw this spot`;
  }

  async function inspect(position) {
    if (isNarrow()) fold(true);
    ring.remove();
    frames = [];
    $("#inspector").hidden = false;
    $("#raw").hidden = $("#shadow").disabled = true;
    $("#seen").textContent = position ? "Looking…" : "It is not on this mosaic";
    $("#spot").textContent = position ? chart.position(position) : "";
    if (!position) return;
    ring.setLatLng(position).addTo(map);
    map.panInside(position, clearOfPanels());
    const spot = await askJson(`spot/${pathOf(position)}`).catch((error) => ({ frames: [], problem: inWords(error) }));
    if (!ring.getLatLng().equals(position)) return; // a later click has overtaken this one
    frames = spot.frames;
    const place = spot.apart ? "This segment is not georeferenced." : chart.position(position);
    $("#seen").textContent = chart.geometry.layers.includes("mosaic") ? headline(spot) : "A comparison has none";
    $("#spot").textContent = [place, spot.degrees, spot.problem].filter(Boolean).join("\n");
    if (!frames.length) return;
    const offCentre = frames.map(({ mark }) => Math.hypot(mark[0] - 0.5, mark[1] - 0.5));
    const best = offCentre.indexOf(Math.min(...offCentre));
    Object.assign($("#which"), { max: frames.length - 1, value: best, hidden: frames.length < 2 });
    $("#shadow").disabled = false;
    showFrame();
  }

  /** `clicked`, if given, gets the frame's row and each two clicks, as fractions of the picture. */
  function enlarge(words, clicked) {
    const { row, frame, mark } = shown();
    const image = element("img", { src: `frame/${row}`, alt: `Frame ${frame}`, draggable: false });
    const picture = $("#large .picture");
    const bare = [image, put(element("i", { className: "ring" }), mark)];
    let ends = [];
    image.onload = () => picture.style.setProperty("--aspect", image.naturalWidth / image.naturalHeight);
    image.onclick = clicked && (({ clientX, clientY }) => {
      const { left, top, width, height } = image.getBoundingClientRect();
      ends = [...(ends.length < 2 ? ends : []), [(clientX - left) / width, (clientY - top) / height]];
      picture.replaceChildren(...bare, ...ends.map((end) => put(element("i", { className: "end" }), end)));
      if (ends.length === 2) clicked(row, ends);
    });
    picture.replaceChildren(...bare);
    $("#large-words").textContent = `Frame ${frame}. ${words}`;
    $("#large").showModal();
  }

  function close() {
    ring.remove();
    $("#inspector").hidden = true;
    map.fire("inspectorclose");
  }

  $("#which").oninput = showFrame;
  $("#enlarge").onclick = () => enlarge("The ring is on the spot.");
  $("#close").onclick = close;
  return { inspect, enlarge, close };
}
