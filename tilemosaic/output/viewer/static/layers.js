// The choice of layer, colours and contrast, and the swipe between a comparison's two dates.

import { $, askJson, complain, rounded } from "./page.js";
import { ValueLayer } from "./values.js";

export const TITLES = {
  swipe: "Before | after",
  mosaic: "Mosaic",
  fused: "Before refinement",
  weight: "Coverage (weight)",
  std_error: "Standard error",
  relief: "Shaded relief",
  height: "Height",
  change: "Change",
  significance: "Significance",
  before: "Before",
  after: "After",
};
const SHARED_LOOKS = { fused: "mosaic", after: "before", swipe: "before" };
const LEAST_SPAN = 0.01; // of a slider, from Low to High

export function addLayers(chart, palettes) {
  const { map } = chart;
  const panes = ["first", "second"].map((name) => map.createPane(name, map.getPane("tilePane")));
  const looks = {};
  let layers = [];
  let look;
  let chosen = false; // until the user picks a layer, it follows the run

  const painted = () => ({ ...look, palette: palettes[look.colours] });

  function shade() {
    const ramp = new ImageData(256, 1);
    for (let level = 0; level < 256; level++) {
      ramp.data.set([...palettes[look.colours].slice(3 * level, 3 * level + 3), 255], 4 * level);
    }
    $("#ramp").getContext("2d").putImageData(ramp, 0, 0);
    for (const end of ["low", "high"]) {
      Object.assign($(`#${end}`), look.range, { value: look[end], disabled: look.empty });
      $(`#${end}-value`).textContent = look.empty ? "" : rounded(look[end]);
    }
    for (const layer of layers) layer.shade(painted());
  }

  function clear() {
    for (const layer of layers.splice(0)) layer.remove();
    map.fire("layerchange");
  }

  async function show() {
    const choice = $("#layer").value;
    const [kind, names] = [SHARED_LOOKS[choice] ?? choice, choice === "swipe" ? ["before", "after"] : [choice]];
    if (String(layers.map(({ name }) => name)) !== String(names)) clear();
    if (!looks[kind]?.adjusted) {
      const { colour_map, ...limits } = await askJson(`limits/${kind === "before" ? kind : choice}`);
      const margin = (limits.high - limits.low) / 2;
      const range = { min: limits.low - margin, max: limits.high + 3 * margin };
      looks[kind] = { colours: colour_map, ...looks[kind], ...limits, range };
    }
    if (choice !== $("#layer").value) return; // a later choice has overtaken this one
    look = looks[kind];
    $("#colours").value = look.colours;
    $("#colours").parentElement.hidden = $("#ramp").hidden = look.bands > 1;
    $("#swipe").hidden = choice !== "swipe";
    shade();
    swipe();
    if (layers.length) return Promise.all(layers.map((layer) => layer.reload()));
    const add = (name, side) => new ValueLayer(name, painted(), chart.geometry, ["first", "second"][side]);
    layers = names.map((name, side) => add(name, side).addTo(map));
    map.fire("layerchange");
  }

  const tryToShow = () => show().then(() => complain("layer"), (error) => complain("layer", error));
  const divide = () => ($("#swipe input").valueAsNumber / 100) * innerWidth;

  function swipe() {
    const { x: left, y: top } = map.containerPointToLayerPoint([0, 0]);
    const edges = [left, left + divide(), left + innerWidth];
    panes.forEach(({ style }, side) => {
      const clip = `rect(${top}px, ${edges[side + 1]}px, ${top + innerHeight}px, ${edges[side]}px)`;
      style.clip = $("#swipe").hidden ? "" : clip;
    });
    $("#swipe i").style.left = `${divide()}px`;
  }

  function adjust(end, value) {
    if (!look || look.empty) return;
    const span = LEAST_SPAN * (look.range.max - look.range.min);
    look[end] = end === "low" ? Math.min(value, look.high - span) : Math.max(value, look.low + span);
    look.adjusted = true;
    shade();
  }

  for (const name of Object.keys(palettes)) {
    $("#colours").add(new Option(name[0].toUpperCase() + name.slice(1), name));
  }
  $("#layer").onchange = () => {
    chosen = true;
    tryToShow();
  };
  $("#colours").onchange = ({ target }) => {
    look.colours = target.value;
    shade();
  };
  $("#reset").onclick = () => {
    if (look) look.adjusted = false;
    tryToShow();
  };
  for (const end of ["low", "high"]) $(`#${end}`).oninput = ({ target }) => adjust(end, target.valueAsNumber);
  $("#swipe input").oninput = swipe;
  map.on("move resize viewreset", swipe);

  return {
    clear,
    /** The name of the layer that is shown at a map position. */
    nameAt: (position) => layers.at(map.latLngToContainerPoint(position).x < divide() ? 0 : -1)?.name,
    retry: () => Promise.all(layers.map((layer) => layer.reload(({ error }) => error))),
    refresh({ complete, map: { layers: stored } }) {
      const offered = Object.keys(TITLES).filter((name) => stored.includes(name === "swipe" ? "after" : name));
      const kept = $("#layer").value;
      if (String([...$("#layer").options].map(({ value }) => value)) !== String(offered)) {
        $("#layer").replaceChildren(...offered.map((name) => new Option(TITLES[name], name)));
      }
      const usual = !complete && offered.includes("fused") ? "fused" : offered[0];
      $("#layer").value = chosen && offered.includes(kept) ? kept : usual;
      return show();
    },
  };
}
