// The open case's frames or slices, as the server has decoded them.

import { request } from "./server.js";

const PIXELS_KEPT = 150e6;
const kept = new Map(); // the one used longest ago comes first

const keyOf = ({ id, content, view }, slice) => JSON.stringify([id, content, view, slice]);

/** The picture, if it has arrived. */
export const arrived = (shown, slice) => kept.get(keyOf(shown, slice))?.bitmap;

export function pictureOf(shown, slice) {
  const key = keyOf(shown, slice);
  const entry = kept.get(key) ?? load(key, shown, slice);
  kept.delete(key);
  kept.set(key, entry);
  let pixels = [...kept.values()].reduce((sum, each) => sum + each.pixels, 0);
  for (const [oldKey, old] of kept) {
    if (pixels <= PIXELS_KEPT || old === entry) break;
    kept.delete(oldKey);
    pixels -= old.pixels;
  }
  return entry.loading;
}

function load(key, { id, content, view, shape }, slice) {
  const entry = { pixels: shape[1] * shape[2] };
  entry.loading = request("/viewer/picture", { query: { case: id, content, view, slice } })
    .then(async (response) => {
      entry.bitmap = await createImageBitmap(await response.blob());
    })
    .catch((error) => {
      kept.delete(key);
      throw error;
    });
  return entry;
}
