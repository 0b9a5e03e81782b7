// The map, in the mosaic's own coordinates. At zoom 0, a mosaic pixel is a screen pixel.

import { $, boundsOf, clearOfPanels, rounded } from "./page.js";

const SCALE_BAR = 140; // screen pixels, at most

export class Chart {
  constructor() {
    this.map = L.map("map", {
      crs: L.CRS.Simple,
      maxZoom: 5,
      zoomSnap: 0.25,
      doubleClickZoom: false,
      fadeAnimation: false,
      zoomControl: false,
      attributionControl: false,
    });
    this.map.addControl(L.control.zoom({ position: "bottomright" }));
    this.map.on("zoomend viewreset", () => this.rescale());
    $("#fit").onclick = () => this.fit();
  }

  /** Take on a mosaic's pixels. After `add` or a rerun, the view stays where it was. */
  show(geometry) {
    const { map, geometry: old } = this;
    const { corner: [x, y], step: [across, down], box, crs, unit } = geometry;
    const stays = old?.crs === crs && old.unit === unit && boundsOf(box).intersects(boundsOf(old.box));
    const view = stays && [map.getCenter(), map.getZoom() + Math.log2(across / old.step[0])];
    this.geometry = geometry;
    const transformation = L.transformation(1 / across, -x / across, 1 / down, -y / down);
    Object.assign(map.options, { crs: { ...L.CRS.Simple, transformation }, minZoom: -geometry.overviews - 2 });
    const [width, height] = [box[2] - box[0], box[3] - box[1]].map((side) => rounded(side, 4));
    const system = crs?.length > 24 ? "Georeferenced" : (crs ?? "Not georeferenced");
    $("#facts").textContent = `${width} × ${height} ${unit} at ${rounded(across)} ${unit}\n${system}`;
    if (stays) map.setView(...view, { reset: true });
    else this.fit({ reset: true });
  }

  fit(options) {
    this.map.fitBounds(boundsOf(this.geometry.box), { ...clearOfPanels(), ...options });
  }

  rescale() {
    const perPixel = this.geometry.step[0] / 2 ** this.map.getZoom();
    const decade = 10 ** Math.floor(Math.log10(SCALE_BAR * perPixel));
    const length = decade * [5, 2, 1].find((digit) => digit * decade <= SCALE_BAR * perPixel);
    $("#scale i").style.width = `${length / perPixel}px`;
    $("#scale span").textContent = `${rounded(length)} ${this.geometry.unit}`;
    $("#map").classList.toggle("enlarged", this.map.getZoom() >= 1);
  }

  /** A length as the user reads it, to a tenth of a pixel. */
  length(value) {
    const { step, unit } = this.geometry;
    return `${value.toFixed(Math.max(Math.ceil(-Math.log10(step[0])) + 1, 0))} ${unit}`;
  }

  position({ lng, lat }) {
    const [x, y] = this.geometry.crs ? ["E", "N"] : ["x", "y"];
    return `${x} ${this.length(lng)}   ${y} ${this.length(lat)}`;
  }
}
