// A map layer whose tiles arrive as values and are coloured here, so that contrast changes at once.

import { ask, boundsOf, complain } from "./page.js";

export const ValueLayer = L.GridLayer.extend({
  /** `look` holds the values `low` and `high`, and a `palette` of 256 red, green and blue. */
  initialize(name, look, { box, tile, overviews }, pane) {
    L.setOptions(this, {
      bounds: boundsOf(box).pad(-1e-6), // or rounding would ask for the tiles just outside
      tileSize: tile,
      minZoom: -overviews - 2,
      minNativeZoom: -overviews,
      maxNativeZoom: 0,
      pane,
    });
    Object.assign(this, { name, look, canvases: new Set() });
    this.on("tileunload", ({ tile }) => {
      tile.request.abort();
      this.canvases.delete(tile);
      this.report();
    });
  },

  createTile(place, done) {
    const canvas = document.createElement("canvas");
    canvas.width = canvas.height = this.options.tileSize;
    canvas.place = place;
    this.canvases.add(canvas);
    this.load(canvas).then(() => done(null, canvas));
    return canvas;
  },

  /** Fetch tiles again, and keep the old ones in view meanwhile. */
  reload(isWanted = () => true) {
    return Promise.all([...this.canvases].filter(isWanted).map((canvas) => this.load(canvas)));
  },

  async load(canvas) {
    canvas.request?.abort();
    const { signal } = (canvas.request = new AbortController());
    const { x, y, z } = canvas.place;
    try {
      const reply = await ask(`tile/${this.name}/${-z}/${y}/${x}`, { signal });
      Object.assign(canvas, { values: new Float32Array(await reply.arrayBuffer()), error: null });
    } catch (error) {
      if (signal.aborted) return;
      Object.assign(canvas, { values: [], error });
    }
    canvas.classList.toggle("failed", Boolean(canvas.error));
    this.paint(canvas);
    this.report();
  },

  report() {
    complain(this.options.pane, [...this.canvases].find(({ error }) => error)?.error);
  },

  shade(look) {
    this.look = look;
    for (const canvas of this.canvases) if (canvas.values) this.paint(canvas);
  },

  paint(canvas) {
    const { values, width } = canvas;
    const { low, high, palette } = this.look;
    const image = new ImageData(width, width);
    const { data } = image;
    const pixels = width * width;
    const gain = 255 / (high - low);
    for (let pixel = 0; pixel < Math.min(pixels, values.length); pixel++) {
      if (Number.isNaN(values[pixel])) continue;
      const level = Math.min(Math.max((values[pixel] - low) * gain + 0.5, 0), 255) | 0;
      for (let band = 0; band < 3; band++) {
        data[4 * pixel + band] =
          values.length > pixels
            ? (values[band * pixels + pixel] - low) * gain
            : palette[3 * level + band];
      }
      data[4 * pixel + 3] = 255;
    }
    canvas.getContext("2d").putImageData(image, 0, 0);
  },
});
