// Where the picture lies on the screen. A point is [x, y], in the picture's pixels or in the canvas's CSS pixels.

import { part } from "./dom.js";
import { arrived, pictureOf } from "./pictures.js";
import { changed, onChange, say, sliceCount, state } from "./state.js";

const FRAMES_AHEAD = 3;
const MOST_ZOOM = 60;
const camera = { centre: [0, 0], zoom: 1, box: undefined, isWhole: true };
const painters = [];
let isDue = false;

const size = () => [part("stage").clientWidth, part("stage").clientHeight];

/** Screen pixels for each of the picture's, across and down. */
export function scales() {
  const { pixelShape } = state.shown;
  const [low, high] = camera.box;
  const fitted = Math.min(...size().map((side, axis) => side / (high[axis] - low[axis]) / pixelShape[axis]));
  return pixelShape.map((side) => side * fitted * camera.zoom);
}

/** Each takes a point, or is mapped over many. */
export function projections() {
  const [scale, sides, { centre }] = [scales(), size(), camera];
  return {
    toScreen: (point) => point.map((value, axis) => (value - centre[axis]) * scale[axis] + sides[axis] / 2),
    toPicture: (point) => point.map((value, axis) => (value - sides[axis] / 2) / scale[axis] + centre[axis]),
  };
}

function lookAt(box) {
  const [, rows, columns] = state.shown.shape;
  camera.isWhole = !box;
  camera.box = box ?? [
    [-0.5, -0.5],
    [columns - 0.5, rows - 0.5],
  ];
  Object.assign(camera, { zoom: 1, centre: [0, 1].map((axis) => (camera.box[0][axis] + camera.box[1][axis]) / 2) });
  redraw();
}

/** Goes back and forth between the whole picture and what is outlined, where those differ. */
export const fit = () => state.shown && lookAt(camera.isWhole ? state.shown.focus.box : undefined);

export function pan(screenStep) {
  const scale = scales();
  camera.centre = camera.centre.map((value, axis) => value - screenStep[axis] / scale[axis]);
  redraw();
}

export function zoom(factor, about = size().map((side) => side / 2)) {
  if (!state.shown) return;
  const fixed = projections().toPicture(about);
  camera.zoom = Math.max(0.2, Math.min(MOST_ZOOM, camera.zoom * factor));
  const moved = projections().toScreen(fixed);
  pan(about.map((value, axis) => value - moved[axis]));
}

/** `paint` takes the overlay's context, whenever there is a picture under it. */
export const onPaint = (paint) => painters.push(paint);

export function redraw() {
  if (isDue) return;
  isDue = true;
  requestAnimationFrame(() => {
    isDue = false;
    const bitmap = state.shown && arrived(state.shown, state.slice);
    if (!bitmap) return; // the last frame stays, with its own outline
    const [picture, overlay] = ["picture", "overlay"].map(emptied);
    const [across, down] = scales();
    picture.drawImage(bitmap, ...projections().toScreen([-0.5, -0.5]), bitmap.width * across, bitmap.height * down);
    for (const paint of painters) paint(overlay);
  });
}

function emptied(id) {
  const canvas = part(id);
  const [width, height] = size().map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d");
  context.reset();
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}

export const isPictureShown = () => Boolean(state.shown && arrived(state.shown, state.slice));

async function fetchPictures() {
  const { shown, slice } = state;
  redraw();
  try {
    await pictureOf(shown, slice);
    redraw();
    for (let ahead = 1; ahead <= FRAMES_AHEAD && slice === state.slice; ahead++) {
      await pictureOf(shown, (slice + ahead) % sliceCount());
    }
  } catch (error) {
    if (shown.id === state.shown.id) say(error.message, true);
  }
}

let player;

export function play(shouldPlay = !player) {
  clearInterval(player);
  player = shouldPlay && sliceCount() > 1 && setInterval(advance, state.shown.frameMs ?? 80);
  part("play").textContent = player ? "Pause" : "Play";
}

function advance() {
  if (isPictureShown()) changed("slice", { slice: (state.slice + 1) % sliceCount() });
}

export function setUpStage() {
  new ResizeObserver(redraw).observe(part("stage"));
  onChange(["case"], () => {
    play(false);
    lookAt(state.shown.focus.box);
  });
  onChange(["focus"], () => {
    if (state.shown.focus.box) lookAt(state.shown.focus.box);
    changed("slice");
  });
  onChange(["case", "slice", "saved"], fetchPictures); // a file that was renamed is saved under its new id
  onChange(["edit", "tool"], redraw);
  for (const id of ["gain", "contrast"]) {
    part(id).oninput = () => {
      part("picture").style.filter = `brightness(${part("gain").value}) contrast(${part("contrast").value})`;
    };
  }
}
