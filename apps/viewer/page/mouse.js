// The mouse on the picture. A tool sketches while the button is down, and asks for its edit when it is let go.

import { edit, isBusy } from "./actions.js";
import { part } from "./dom.js";
import { aroundEllipse, distance, drawing, isInEllipse, moving, pulling } from "./gestures.js";
import { colourOf, paintHandles, trace } from "./overlay.js";
import { ask } from "./server.js";
import { isPictureShown, onPaint, pan, play, projections, redraw, scales, zoom } from "./stage.js";
import { changed, labelOf, onChange, place, showSlice, sliceCount, state } from "./state.js";
import { brushDiameter } from "./toolbar.js";

const GRAB_PX = 14;
const LEAST_MOVE_PX = 2;
const WHEEL_STEP = 40;
const REST_MS = 60;
let held; // { way, gesture, sketch } while a button is down; without a gesture, it pans
let hovering;
let wheeled = 0;
let resting;

const isBrushing = () => ["brush", "eraser"].includes(state.tool);
const pointOf = ({ offsetX, offsetY }) => [offsetX, offsetY];

/** The outline under the mouse, the chosen label's first, with the gesture that it would follow. */
function grabbed(point) {
  const { toScreen } = projections();
  const outlines = (state.handles[state.slice] ?? []).map(({ label, kind, points }) => {
    const shown = points.map(toScreen);
    const gaps = shown.map((each) => distance(each, point));
    return { label, kind, shown, gap: Math.min(...gaps), index: gaps.indexOf(Math.min(...gaps)) };
  });
  const rank = ({ label, gap }) => gap + (label === state.label ? 0 : GRAB_PX / 2);
  const [near] = outlines.filter(({ gap }) => gap < GRAB_PX).sort((one, other) => rank(one) - rank(other));
  if (near) return { ...near, gesture: pulling[near.kind](near.shown, near.index) };
  const around = outlines.find(({ kind, shown }) => kind === "ellipse" && isInEllipse(shown, point));
  return around && { ...around, gesture: moving(around.shown) };
}

function begun(point) {
  const { tool, label } = state;
  if (tool === "drag") return isBusy() ? undefined : grabbed(point);
  const kind = tool === "draw" ? (labelOf(label).shape ?? "contour") : tool;
  return { label, kind, gesture: drawing[kind] ?? ((way) => (tool === "click" ? way.slice(0, 1) : way)) };
}

function press(event) {
  if (!isPictureShown() || held) return;
  part("overlay").setPointerCapture(event.pointerId);
  const canEdit = event.button === 0 && !state.isOpening && !state.stored && !state.isHidden;
  const { label, kind, gesture } = (canEdit && begun(pointOf(event))) || {};
  held = { way: [pointOf(event)], gesture };
  if (!gesture) return;
  play(false);
  held.sketch = { label, kind, slice: state.slice, diameter: brushDiameter(), revision: state.shown.revision };
  if (label !== state.label) changed("tool", { label });
  follow();
}

function follow() {
  held.sketch.points = held.gesture(held.way).map(projections().toPicture);
  redraw();
}

function move(event) {
  hovering = pointOf(event);
  if (held?.gesture) {
    held.way.push(hovering);
    follow();
  } else if (held) {
    pan(hovering.map((value, axis) => value - held.way[0][axis]));
    held.way = [hovering];
  } else if (state.shown) {
    part("overlay").style.cursor = state.tool !== "drag" ? "crosshair" : grabbed(hovering) ? "move" : "grab";
    if (isBrushing()) redraw();
  }
}

function release() {
  const { sketch, way } = held ?? {};
  cancel();
  if (!sketch) return;
  const { kind, label, slice, points, diameter } = sketch;
  const tool = { ellipse: "shape", ends: "shape" }[kind] ?? kind;
  const hasMoved = way.some((point) => distance(point, way[0]) >= LEAST_MOVE_PX);
  if (hasMoved || !(kind in drawing)) edit(tool, { label, slice, points, diameter }, sketch);
}

export function cancel() {
  held = undefined;
  redraw();
}

function wheel(event) {
  event.preventDefault();
  if (held) return;
  if (event.ctrlKey || sliceCount() < 2)
    return zoom(Math.exp(-Math.max(-60, Math.min(60, event.deltaY)) / 300), pointOf(event));
  wheeled += event.deltaY;
  if (Math.abs(wheeled) < WHEEL_STEP) return;
  showSlice(state.slice + Math.sign(wheeled));
  wheeled = 0;
}

const widthOnScreen = (diameter) => (diameter / state.shown.pixelShape[0]) * scales()[0];

function paintSketch(context, { kind, label, points, diameter }) {
  const shown = points.map(projections().toScreen);
  Object.assign(context, { strokeStyle: "#fff", lineWidth: 1.5, lineCap: "round", lineJoin: "round" });
  if (kind in drawing) {
    trace(context, kind === "ellipse" ? aroundEllipse(shown) : shown, kind !== "ends");
  } else if (kind !== "click") {
    context.strokeStyle = kind === "brush" ? colourOf(label, 0.5) : "#0009";
    context.lineWidth = widthOnScreen(diameter);
    trace(context, [shown[0].map((value) => value + 0.01), ...shown]);
  }
  if (["ellipse", "ends", "click"].includes(kind)) paintHandles(context, kind, shown);
}

function paint(context) {
  for (const sketch of [...state.sketches, held?.sketch]) {
    if (sketch?.slice === state.slice) paintSketch(context, sketch);
  }
  if (!hovering || !isBrushing()) return;
  Object.assign(context, { strokeStyle: "#fff", lineWidth: 1 });
  context.beginPath();
  context.arc(...hovering, widthOnScreen(brushDiameter()) / 2, 0, 2 * Math.PI);
  context.stroke();
}

/** A slice's handles are fetched once the view rests on it. Without them, the outline just cannot be held yet. */
async function fetchHandles() {
  if (!state.shown || state.handles[state.slice]) return;
  const asked = place();
  const { revision, handles } = await ask("/viewer/handles", { query: asked }).catch(() => ({}));
  if (revision !== state.shown.revision || asked.view !== state.shown.view || asked.case !== state.shown.id) return;
  state.handles[asked.slice] = handles;
  redraw();
}

export function setUpMouse() {
  Object.assign(part("overlay"), {
    onpointerdown: press,
    onpointermove: move,
    onpointerup: release,
    onpointercancel: cancel,
    onpointerleave() {
      hovering = undefined;
      redraw();
    },
    oncontextmenu: (event) => event.preventDefault(),
  });
  part("overlay").addEventListener("wheel", wheel, { passive: false });
  onPaint(paint);
  onChange(["case"], cancel);
  onChange(["edit"], () => {
    // An outline that was undone while it was held is no longer there to be pulled.
    if (held?.sketch && state.tool === "drag" && held.sketch.revision !== state.shown.revision) cancel();
  });
  onChange(["slice", "edit"], () => {
    clearTimeout(resting);
    resting = setTimeout(fetchHandles, REST_MS);
  });
}
