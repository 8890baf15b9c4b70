// The keyboard.

import { decide, edit, next } from "./actions.js";
import { jump } from "./beats.js";
import { step } from "./cases.js";
import { showTable } from "./dom.js";
import { cancel } from "./mouse.js";
import { fit, play, zoom } from "./stage.js";
import { changed, showSlice, state } from "./state.js";
import { chooseLabel, chooseTool, resizeBrush, TOOLS } from "./toolbar.js";

const HELP = [
  ["A or Enter, R", "accept or submit, reject"],
  ["N, ↓, ↑", "the next case to do; down or up the list"],
  ["D, W, C, B, E", "drag, draw, click, brush, eraser"],
  ["1, 2, 3", "the label"],
  ["Ctrl+Z, Ctrl+Y", "undo, redo"],
  ["S, Delete", "the model's outline; clear"],
  ["←, →, wheel", "the frame or slice"],
  ["Shift+←, →", "the ED or ES before, or after"],
  ["Space", "play"],
  ["+, −, F", "zoom, fit; the right button pans"],
  ["H, held", "hide the outline"],
];
// A key that is held down must not decide one case after another.
const ONCE = {
  a: () => decide("save"),
  enter: () => decide("save"),
  r: () => decide("reject"),
  n: next,
  s: () => edit("segment"),
  delete: () => edit("clear"),
  backspace: () => edit("clear"),
  " ": () => play(),
  f: fit,
  h: () => changed("tool", { isHidden: true }),
  escape: cancel,
  ...Object.fromEntries(Object.entries(TOOLS).map(([tool, { key }]) => [key, () => chooseTool(tool)])),
  ...Object.fromEntries([1, 2, 3, 4, 5].map((label) => [label, () => chooseLabel(label)])),
};
const REPEATING = {
  arrowleft: ({ shiftKey }) => (shiftKey ? jump(-1) : showSlice(state.slice - 1)),
  arrowright: ({ shiftKey }) => (shiftKey ? jump(1) : showSlice(state.slice + 1)),
  arrowup: () => step(-1),
  arrowdown: () => step(1),
  "[": () => resizeBrush(-1),
  "]": () => resizeBrush(1),
  "+": () => zoom(1.25),
  "=": () => zoom(1.25),
  "-": () => zoom(0.8),
};
const WITH_CONTROL = { z: ({ shiftKey }) => edit(shiftKey ? "redo" : "undo"), y: () => edit("redo") };

function press(event) {
  const [key, { target }] = [event.key.toLowerCase(), event];
  if (target.matches("input:not([type=range]), select")) return ["enter", "escape"].includes(key) && target.blur();
  if (target.matches("button, summary, a") && ["enter", " "].includes(key)) return; // it was reached with Tab
  const hasControl = (event.ctrlKey || event.metaKey) && !event.altKey;
  const isBrowsers = event.altKey && !"[]".includes(key); // many keyboards need Alt for those
  const act = hasControl ? WITH_CONTROL[key] : !isBrowsers && (REPEATING[key] ?? ONCE[key]);
  if (!act) return;
  event.preventDefault();
  if (hasControl || key in REPEATING || !event.repeat) act(event);
}

export function setUpKeys() {
  showTable("keys", HELP);
  const unhide = () => state.isHidden && changed("tool", { isHidden: false });
  addEventListener("keydown", press);
  addEventListener("keyup", unhide);
  addEventListener("blur", unhide);
  // After a click, Enter should accept, and not press that button again.
  addEventListener("click", ({ target, detail }) => detail && target.closest("button, summary")?.blur());
}
