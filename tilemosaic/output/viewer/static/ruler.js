// A ruler along any number of clicked points.

export function addRuler(map, write) {
  const style = { color: "#fff", weight: 2, interactive: false };
  const drawing = L.layerGroup().addTo(map);
  let line, label, length;

  function clear() {
    drawing.clearLayers();
    line = L.polyline([], style).addTo(drawing);
    label = L.tooltip({ permanent: true, direction: "top", offset: [0, -8], className: "distance" });
    length = 0;
  }

  function extend(position) {
    const last = line.getLatLngs().at(-1);
    line.addLatLng(position);
    L.circleMarker(position, { ...style, radius: 4, fillColor: "#000", fillOpacity: 1 }).addTo(drawing);
    if (!last) return;
    length += map.distance(last, position);
    label.setLatLng(position).setContent(write.length(length)).addTo(drawing);
  }

  clear();
  return { clear, extend };
}
