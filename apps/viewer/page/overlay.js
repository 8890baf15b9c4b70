// What is drawn over the picture: the mask, pixel for pixel, with its handles, calipers and the patient's directions.

import { part } from "./dom.js";
import { onPaint, projections, scales } from "./stage.js";
import { labelOf, state } from "./state.js";

const FILL_OPACITY = 0.1;
const CALIPER_COLOUR = "#e0f4ff";
const HANDLE_SPACING_PX = 48;
const SHORT_LINE_PX = 70; // the caption of one stays clear of the small thing that it measures
const pathsByRuns = new WeakMap();

export const colourOf = (label, opacity = 1) => `rgb(${labelOf(label).colour.join(" ")} / ${opacity})`;

/** For each label, its area and its border, in pixels from the picture's corner. */
function pathsOf(runs) {
  if (pathsByRuns.has(runs)) return pathsByRuns.get(runs);
  const [, rows, columns] = state.shown.shape;
  const [values, paths, spans] = [new Uint8Array(rows * columns), new Map(), []];
  for (let index = 0, start = 0; index < runs.length; start += runs[index + 1], index += 2) {
    const [label, end] = [runs[index], start + runs[index + 1]];
    values.fill(label, start, end);
    for (let from = start; label && from < end; from += columns - (from % columns)) {
      spans.push([label, from, Math.min(end - from, columns - (from % columns))]);
    }
  }
  for (const [label, from, length] of spans) {
    if (!paths.has(label)) paths.set(label, { area: new Path2D(), border: new Path2D() });
    const { area, border } = paths.get(label);
    const [x, y] = [from % columns, Math.floor(from / columns)];
    const edge = (left, top, right, bottom) => {
      border.moveTo(left, top);
      border.lineTo(right, bottom);
    };
    area.rect(x, y, length, 1);
    edge(x, y, x, y + 1);
    edge(x + length, y, x + length, y + 1);
    for (let step = 0; step < length; step++) {
      if (values[from + step - columns] !== label) edge(x + step, y, x + step + 1, y);
      if (values[from + step + columns] !== label) edge(x + step, y + 1, x + step + 1, y + 1);
    }
  }
  pathsByRuns.set(runs, paths);
  return paths;
}

function paintMask(context) {
  const [across, down] = scales();
  const matrix = new DOMMatrix([across, 0, 0, down, ...projections().toScreen([-0.5, -0.5])]);
  const placed = (path) => {
    const moved = new Path2D();
    moved.addPath(path, matrix);
    return moved;
  };
  const paths = [...pathsOf((state.stored ?? state).runs[state.slice] ?? [])];
  // Where two labels meet, the chosen one's border is on top.
  for (const [label, { area, border }] of paths.sort(
    ([one], [other]) => (one === state.label) - (other === state.label),
  )) {
    Object.assign(context, { fillStyle: colourOf(label, FILL_OPACITY), strokeStyle: colourOf(label) });
    Object.assign(context, { lineWidth: 1.5, lineCap: "square" });
    context.fill(placed(area));
    context.stroke(placed(border));
  }
}

export function trace(context, points, isClosed = false) {
  context.beginPath();
  for (const point of points) context.lineTo(...point);
  if (isClosed) context.closePath();
  context.stroke();
}

function write(context, text, [x, y], align) {
  Object.assign(context, { font: "13px system-ui", textAlign: align, textBaseline: "middle" });
  Object.assign(context, { strokeStyle: "#000", lineWidth: 3, lineJoin: "round" });
  context.strokeText(text, x, y);
  context.fillText(text, x, y);
}

function paintCalipers(context) {
  for (const { caption, points } of state.shown.markups.filter(({ slice }) => slice === state.slice)) {
    const ends = points.map(projections().toScreen);
    Object.assign(context, { strokeStyle: CALIPER_COLOUR, fillStyle: CALIPER_COLOUR, lineWidth: 1, lineCap: "butt" });
    context.setLineDash([3, 5]);
    trace(context, ends);
    context.setLineDash([]);
    const isUpright = Math.abs(ends[0][1] - ends[1][1]) > Math.abs(ends[0][0] - ends[1][0]);
    const [x, y] = ends.toSorted((one, other) => one[+isUpright] - other[+isUpright])[+!isUpright];
    const fits = x + 14 + context.measureText(caption).width * 1.4 < part("stage").clientWidth;
    if (Math.hypot(ends[0][0] - ends[1][0], ends[0][1] - ends[1][1]) < SHORT_LINE_PX)
      write(context, caption, [x, y - SHORT_LINE_PX], "center");
    else if (isUpright) write(context, caption, [x, y - 18], "center");
    else write(context, caption, fits ? [x + 14, y] : [x - 4, y - 18], fits ? "left" : "right");
  }
}

/** A contour can be held anywhere, so its dots only say that it can. A cross leaves the edge under it in sight. */
export function paintHandles(context, kind, points) {
  Object.assign(context, { strokeStyle: "#fff", fillStyle: "#fff", lineWidth: 1.5 });
  let last = [Infinity, Infinity];
  for (const [x, y] of points) {
    context.beginPath();
    if (kind !== "contour") {
      context.stroke(new Path2D(`M${x - 8} ${y}h16M${x} ${y - 8}v16`));
    } else if (Math.hypot(x - last[0], y - last[1]) > HANDLE_SPACING_PX / 2) {
      context.arc(x, y, 2, 0, 2 * Math.PI);
      context.fill();
      last = [x, y];
    }
  }
}

function paintLetters(context) {
  const { clientWidth: width, clientHeight: height } = part("stage");
  const places = [
    [12, height / 2],
    [width - 12, height / 2],
    [width / 2, 12],
    [width / 2, height - 12],
  ];
  context.fillStyle = "#e3e6ea";
  for (const [index, letter] of [...state.shown.letters].entries()) write(context, letter, places[index], "center");
}

export function setUpOverlay() {
  onPaint((context) => {
    paintLetters(context);
    if (state.isHidden) return;
    paintMask(context);
    if (state.stored) return;
    paintCalipers(context);
    if (state.tool !== "drag" || state.sketches.length) return;
    for (const { label, kind, points } of state.handles[state.slice] ?? []) {
      if (label === state.label) paintHandles(context, kind, points.map(projections().toScreen));
    }
  });
}
