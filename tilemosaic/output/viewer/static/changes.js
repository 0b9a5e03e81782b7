// A comparison's changed patches, and the buttons that step through them.

import { $, askJson, at, rounded } from "./page.js";

const VIEW = 8; // the side of the view of a patch, in its own diameters

export function addChanges(chart) {
  const { map } = chart;
  const rings = L.layerGroup().addTo(map);
  let patches, current;

  const radius = (patch) => Math.sqrt(patches.area[patch] / Math.PI);
  const centre = (patch) => at([patches.x[patch], patches.y[patch]]);

  function step(by) {
    const count = patches.x.length;
    current = ((current ?? (by > 0 ? -1 : 0)) + by + count) % count;
    const pixels = (2 * VIEW * radius(current)) / chart.geometry.step[0];
    map.setView(centre(current), Math.min(Math.log2(Math.min(innerWidth, innerHeight) / pixels), 2), { animate: false });
    const how = `${rounded(patches.area[current], 2)} ${chart.geometry.unit}², ${patches.change[current] > 0 ? "brighter" : "darker"}`;
    $("#patch").textContent = `Change ${current + 1} of ${count}\n${how}`;
  }

  $("#previous").onclick = () => step(-1);
  $("#next").onclick = () => step(1);
  return {
    async refresh({ comparison, complete }) {
      rings.clearLayers();
      $("#patches").hidden = !(comparison && complete);
      if ($("#patches").hidden) return;
      [patches, current] = [await askJson("changes"), undefined];
      const count = patches.x.length;
      $("#patch").textContent = [`${count || "No"} changed patch${count === 1 ? "" : "es"}`, ...comparison.notes].join("\n");
      $("#previous").disabled = $("#next").disabled = !count;
      ["before", "after"].forEach((side, index) => {
        $(`#date-${side}`).textContent = `${side} ${comparison.dates[index].slice(0, 10)}`;
      });
      for (let patch = 0; patch < count; patch++) {
        const style = { radius: 2 * radius(patch), color: "#f0f", weight: 2, fill: false, interactive: false };
        L.circle(centre(patch), style).addTo(rings);
      }
    },
  };
}
