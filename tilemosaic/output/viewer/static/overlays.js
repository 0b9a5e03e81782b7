// What a button draws over the mosaic: the track, and the map of local agreement.

import { $, askJson, at, complain, isPressed } from "./page.js";

function* trackShapes({ runs, loops, colours }) {
  const line = (points, style) => L.polyline(points.map(at), { interactive: false, ...style });
  for (const ends of loops) yield line(ends, { color: "#f472b6", weight: 1, opacity: 0.7 });
  for (const { segment, points } of runs) yield line(points, { color: colours[segment % colours.length], weight: 2 });
}

function* agreementShapes(squares) {
  for (const [color, boxes] of Object.entries(squares)) {
    const rings = boxes.map(([[x, y], [u, v]]) => [[[x, y], [u, y], [u, v], [x, v]].map(at)]);
    yield L.polygon(rings, { color, weight: 1, fillOpacity: 0.3, fillRule: "nonzero", interactive: false });
  }
}

export function addOverlays({ map }) {
  const redraws = Object.entries({ track: trackShapes, agreement: agreementShapes }).map(([name, shapesOf]) => {
    const [button, group] = [$(`#show-${name}`), L.layerGroup().addTo(map)];
    async function redraw() {
      const shapes = isPressed(button) ? [...shapesOf(await askJson(name))] : [];
      group.clearLayers();
      if (isPressed(button)) for (const shape of shapes) shape.addTo(group);
    }
    button.onclick = () => {
      button.setAttribute("aria-pressed", !isPressed(button));
      redraw().then(() => complain(name), (error) => complain(name, error));
    };
    return redraw;
  });
  return {
    refresh({ comparison, verdict }) {
      $("#show-track").hidden = Boolean(comparison);
      $("#show-agreement").hidden = !verdict;
      return Promise.all(redraws.map((redraw) => redraw()));
    },
  };
}
