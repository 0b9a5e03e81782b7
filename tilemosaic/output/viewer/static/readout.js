// The bottom bar: the position under the pointer, and the store's own value there.

import { TITLES } from "./layers.js";
import { $, askJson, pathOf, rounded } from "./page.js";

export function addReadout(chart, layers) {
  let position;
  let asking = false;

  const question = () => layers.nameAt(position) && `value/${layers.nameAt(position)}/${pathOf(position)}`;

  async function update() {
    $("#value").textContent = "";
    if (!position || asking || !question()) return;
    asking = true;
    const asked = question();
    const values = await askJson(asked).catch(() => []);
    asking = false;
    if (asked !== question()) return update();
    const words = values.map((value) => rounded(value, 4)).join(", ");
    $("#value").textContent = words && `${TITLES[layers.nameAt(position)]} ${words}`;
  }

  chart.map.on("mousemove click", ({ latlng }) => {
    position = latlng;
    $("#position").textContent = chart.position(position);
    update();
  });
  chart.map.on("layerchange", update);
}
