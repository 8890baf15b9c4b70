// A clip's volume curve and its beats, to jump to and to change. A beat is [ED frame, ES frame, EF].

import { edit, isBusy } from "./actions.js";
import { button, element, part } from "./dom.js";
import { play } from "./stage.js";
import { changed, onChange, say, showSlice, sliceCount, state } from "./state.js";

const [ED, ES] = [0, 1];
const MARGINS = { left: 64, right: 20, top: 22, bottom: 22 };
const GRAB_PX = 12;
let held; // the [beat, phase] that is being dragged, or an empty list while scrubbing
let newEd; // the frame on which a new beat starts, until its ES is given

const curve = () => (state.stored ? undefined : state.shown?.curve);
const pairs = () => curve().beats.map(([ed, es]) => [ed, es]);
const setBeats = (beats) => isBusy() || edit("options", { options: { beats } });
const framePx = () => (part("curve").clientWidth - MARGINS.left - MARGINS.right) / (sliceCount() - 1);
const xOf = (frame) => MARGINS.left + frame * framePx();

function axis() {
  const known = curve().values.filter((value) => value !== null);
  const [low, high] = [Math.min(...known), Math.max(...known)];
  const height = part("curve").clientHeight - MARGINS.top - MARGINS.bottom;
  return { low, high, yOf: (value) => MARGINS.top + (height * (high - (value ?? low))) / (high - low || 1) };
}

function withFrame(beat, phase) {
  return pairs().with(beat, pairs()[beat].with(phase, state.slice));
}

function moveNearest(phase) {
  if (newEd !== undefined && phase === ES)
    return setBeats([...pairs(), [newEd, state.slice]].sort(([a], [b]) => a - b));
  if (newEd !== undefined || !pairs().length) return phase === ED ? startBeat() : say("Give the beat's ED first", true);
  const gaps = pairs().map((pair) => Math.abs(pair[phase] - state.slice));
  setBeats(withFrame(gaps.indexOf(Math.min(...gaps)), phase));
}

function startBeat() {
  newEd = state.slice;
  say(`A new beat starts on frame ${newEd}. Go to its end-systole, and press ES here`);
}

/** To the next ED or ES, or to the one before. */
export function jump(direction) {
  const frames = curve() ? pairs().flat() : [];
  const ordered = frames.sort((one, other) => (one - other) * direction);
  if (ordered.length) showSlice(ordered.find((frame) => (frame - state.slice) * direction > 0) ?? ordered[0]);
}

function showCurve() {
  part("curve-box").hidden = !curve();
  if (!curve()) return;
  const [{ values, unit }, { low, high, yOf }] = [curve(), axis()];
  const steps = values.map((value, frame) =>
    value === null ? "" : `${(values[frame - 1] ?? null) === null ? "M" : "L"}${xOf(frame)} ${yOf(value)}`,
  );
  const number = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
  const drawn = [high, low].map((value) =>
    element("text", { x: 4, y: yOf(value) + 4 }, `${number.format(value)} ${unit}`),
  );
  drawn.push(element("path", { d: steps.join("") }));
  drawn.push(element("line", { x1: xOf(state.slice), x2: xOf(state.slice), y1: 0, y2: "100%" }));
  for (const pair of held?.length ? withFrame(...held) : pairs()) {
    const [x, width] = [xOf(Math.min(...pair)), Math.abs(pair[ES] - pair[ED]) * framePx()];
    drawn.unshift(element("rect", { x, width, height: "100%" }));
    for (const [phase, frame] of pair.entries()) {
      const [cx, cy] = [xOf(frame), yOf(values[frame])];
      const caption = { x: cx, y: cy + (phase === ED ? -10 : 18), "text-anchor": "middle" };
      drawn.push(element("circle", { cx, cy, r: 6 }), element("text", caption, phase === ED ? "ED" : "ES"));
    }
  }
  part("curve").replaceChildren(...drawn);
}

function showBeats() {
  newEd = undefined;
  part("beats-box").hidden = !curve();
  if (!curve()) return;
  const { beats } = curve();
  const rows = beats.map(([ed, es, efPercent], beat) => {
    return element(
      "li",
      { class: "group" },
      button({ onclick: () => showSlice(ed) }, `ED ${ed}`),
      button({ onclick: () => showSlice(es) }, `ES ${es}`),
      ` EF ${efPercent.toFixed(0)}%`,
      button({ class: "last", onclick: () => setBeats(pairs().toSpliced(beat, 1)) }, "Leave out"),
    );
  });
  part("beats").replaceChildren(...rows);
  part("found-beats").disabled = !state.shown.options.beats;
}

function pointOf({ clientX, clientY }) {
  const { left, top } = part("curve").getBoundingClientRect();
  return [clientX - left, clientY - top];
}

function press(event) {
  const [[x, y], { yOf }] = [pointOf(event), axis()];
  const isNear = (frame) => Math.hypot(xOf(frame) - x, yOf(curve().values[frame]) - y) < GRAB_PX;
  const beat = pairs().findIndex((pair) => pair.some(isNear));
  play(false);
  part("curve").setPointerCapture(event.pointerId);
  held = beat < 0 ? [] : [beat, pairs()[beat].findIndex(isNear)];
  if (held.length) changed("slice", { slice: pairs()[beat][held[1]] });
  else scrub(event);
}

function scrub(event) {
  if (held) showSlice(Math.round((pointOf(event)[0] - MARGINS.left) / framePx()));
}

function release() {
  const [beat, phase] = held ?? [];
  held = undefined;
  if (beat !== undefined && pairs()[beat][phase] !== state.slice) setBeats(withFrame(beat, phase));
}

export function setUpBeats() {
  Object.assign(part("curve"), { onpointerdown: press, onpointermove: scrub, onpointerup: release });
  part("ed-here").onclick = () => moveNearest(ED);
  part("es-here").onclick = () => moveNearest(ES);
  part("add-beat").onclick = startBeat;
  part("found-beats").onclick = () => setBeats(null);
  new ResizeObserver(showCurve).observe(part("curve-box"));
  onChange(["case", "edit"], showBeats);
  onChange(["case", "edit", "slice"], showCurve);
}
