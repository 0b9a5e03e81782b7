// A map layer whose tiles arrive as values and are coloured here, so that contrast changes at once.

import { announce, ask } from "./page.js";

export const ValueLayer = L.GridLayer.extend({
  initialize(options) {
    L.setOptions(this, options);
    this.canvases = new Set();
    this.on("tileunload", ({ tile }) => {
      tile.request.abort();
      this.canvases.delete(tile);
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

  /** Fetch every tile again, and keep the old ones in view meanwhile. */
  reload() {
    return Promise.all([...this.canvases].map((canvas) => this.load(canvas)));
  },

  async load(canvas) {
    canvas.request?.abort();
    const { signal } = (canvas.request = new AbortController());
    const { x, y, z } = canvas.place;
    try {
      const reply = await ask(`tile/${this.name}/${-z}/${y}/${x}`, { signal });
      canvas.values = new Float32Array(await reply.arrayBuffer());
      this.paint(canvas);
    } catch (error) {
      if (!signal.aborted) announce(error.message);
    }
  },

  /** `look` holds the values `low` and `high`, and a `palette` of 256 red, green and blue. */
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

  /** The value of each band at a position, as now shown; none where nothing was seen. */
  valuesAt(map, position) {
    const side = this.options.tileSize;
    const zoom = Math.max(Math.min(Math.round(map.getZoom()), 0), this.options.minNativeZoom);
    const point = map.project(position, zoom).floor();
    const { x, y } = point.divideBy(side).floor();
    const isThere = ({ place }) => place.x === x && place.y === y && place.z === zoom;
    const values = [...this.canvases].find(isThere)?.values ?? [];
    const pixel = (point.y % side) * side + (point.x % side);
    const bands = Array.from({ length: values.length / side ** 2 }, (_, band) => band);
    return bands.map((band) => values[band * side ** 2 + pixel]).filter(Number.isFinite);
  },
});
