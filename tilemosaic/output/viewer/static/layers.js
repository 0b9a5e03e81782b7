// The choice of layer, colours and contrast.

import { $, askJson, rounded } from "./page.js";
import { ValueLayer } from "./values.js";

const OWN_COLOURS = { weight: "viridis", std_error: "plasma" };

export function addLayers(map, bounds, { map: geometry, palettes }) {
  const layer = new ValueLayer({
    bounds: bounds.pad(-1e-6), // or rounding would ask for the tiles just outside
    tileSize: geometry.tile,
    minZoom: map.getMinZoom(),
    minNativeZoom: -geometry.overviews,
    maxNativeZoom: 0,
  });
  const looks = {}; // each layer keeps its own; the mosaic and its unrefined form share one
  let look;
  let chosen = false; // until the user picks a layer, it follows the run

  function shade() {
    const palette = palettes[look.colours];
    const ramp = new ImageData(256, 1);
    for (let level = 0; level < 256; level++) {
      ramp.data.set([...palette.slice(3 * level, 3 * level + 3), 255], 4 * level);
    }
    $("#ramp").getContext("2d").putImageData(ramp, 0, 0);
    $("#low-value").textContent = rounded(look.low);
    $("#high-value").textContent = rounded(look.high);
    layer.shade({ ...look, palette });
  }

  async function show(name) {
    const kind = name === "fused" ? "mosaic" : name;
    if (!looks[kind]?.adjusted) {
      const limits = await askJson(`limits/${name}`);
      const margin = (limits.high - limits.low) / 2;
      const range = { min: limits.low - margin, max: limits.high + margin };
      const colours = OWN_COLOURS[kind] ?? (geometry.acoustic ? "amber" : "grey");
      looks[kind] = { colours, ...looks[kind], ...limits, range };
    }
    if (name !== $("#layer").value) return; // a later choice has overtaken this one
    look = looks[kind];
    const ownColours = geometry.colour && name !== "weight";
    $("#colours").value = look.colours;
    $("#colours").parentElement.hidden = $("#ramp").hidden = ownColours;
    for (const end of ["low", "high"]) Object.assign($(`#${end}`), look.range, { value: look[end] });
    layer.name = name;
    shade();
    await (map.hasLayer(layer) ? layer.reload() : layer.addTo(map));
  }

  for (const name of Object.keys(palettes)) {
    $("#colours").add(new Option(name[0].toUpperCase() + name.slice(1), name));
  }
  $("#layer").onchange = ({ target }) => {
    chosen = true;
    show(target.value);
  };
  $("#colours").onchange = ({ target }) => {
    look.colours = target.value;
    shade();
  };
  for (const end of ["low", "high"]) {
    $(`#${end}`).oninput = ({ target }) => {
      Object.assign(look, { [end]: target.valueAsNumber, adjusted: true });
      shade();
    };
  }

  return {
    valuesAt: (position) => layer.valuesAt(map, position),
    refresh({ complete }) {
      if (!chosen) $("#layer").value = complete ? "mosaic" : "fused";
      return show($("#layer").value);
    },
  };
}
