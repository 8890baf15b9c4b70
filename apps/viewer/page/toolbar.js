// The tools and labels above the picture, and the ways to move through it below.

import { edit, open } from "./actions.js";
import { button, element, part, sentence } from "./dom.js";
import { colourOf } from "./overlay.js";
import { fit, play, redraw, zoom } from "./stage.js";
import { changed, labelOf, onChange, showSlice, sliceCount, state } from "./state.js";

// Each one's key, and its hint by the kind of outline. A kind without a hint has no use for the tool.
const BRUSH_HINT = "Paint the chosen label. [ and ] change the size";
const ERASER_HINT = "Rub out any label. [ and ] change the size";
const CLICK_HINT = "Click beside the outline to take a spot in, or inside it to leave one out";
export const TOOLS = {
  drag: {
    key: "d",
    ellipse: "Drag a cross to stretch or turn the ellipse, or its inside to move it",
    ends: "Drag either end",
    contour: "Pull a contour from any point of it",
  },
  draw: {
    key: "w",
    ellipse: "Drag along the long axis for a new ellipse",
    ends: "Drag from one end to the other",
    contour: "Trace round the chosen label. It takes the place of the piece that it overlaps",
  },
  click: { key: "c", ellipse: CLICK_HINT, ends: "Click to bring the nearer end there", contour: CLICK_HINT },
  brush: { key: "b", ellipse: BRUSH_HINT, contour: BRUSH_HINT },
  eraser: { key: "e", ellipse: ERASER_HINT, contour: ERASER_HINT },
};

const hintOf = (tool) => TOOLS[tool][labelOf(state.label).shape ?? "contour"];
export const brushDiameter = () => state.shown.brush * 2 ** part("brush").value;
export const chooseTool = (tool) => hintOf(tool) && changed("tool", { tool });
export const chooseLabel = (label) => labelOf(label) && changed("tool", { label });

export function resizeBrush(steps) {
  part("brush").stepUp(steps);
  changed("tool");
}

function showTools() {
  if (!hintOf(state.tool)) state.tool = "drag";
  const { about, shown, tool: chosen } = state;
  const tools = Object.keys(TOOLS).filter(hintOf);
  part("tools").replaceChildren(
    ...tools.map((tool) => {
      const title = TOOLS[tool].key.toUpperCase();
      return button({ "aria-pressed": `${tool === chosen}`, title, onclick: () => chooseTool(tool) }, sentence(tool));
    }),
  );
  const labels = about.labels.length > 1 ? about.labels : [];
  part("labels").replaceChildren(
    ...labels.map(({ name, value }) => {
      const swatch = element("span", { "aria-hidden": "true" }, "● ");
      swatch.style.color = colourOf(value);
      const pressed = `${value === state.label}`;
      return button({ "aria-pressed": pressed, title: value, onclick: () => chooseLabel(value) }, swatch, name);
    }),
  );
  const isVessel = chosen === "click" && about.isVolume;
  part("hint").textContent = isVessel
    ? "Click in a vessel to add it, or on an outlined one to remove it"
    : hintOf(chosen);
  part("brush-size").hidden = !shown || !["brush", "eraser"].includes(chosen);
  if (!shown) return;
  // Without a calibration the sizes of a pixel are only its shape.
  const size = brushDiameter() / (shown.unit === "px" ? shown.pixelShape[0] : 1);
  part("brush-text").value = `${Number(size.toPrecision(2))} ${shown.unit}`;
}

function showViews() {
  const { id, view: chosen, views } = state.shown;
  const offered = views.length > 1 ? views : [];
  part("views").replaceChildren(
    ...offered.map((view) =>
      button({ "aria-pressed": `${view === chosen}`, onclick: () => open(id, view) }, sentence(view)),
    ),
  );
}

function showPlace() {
  part("frames").hidden = sliceCount() < 2;
  part("play").hidden = state.about.isVolume;
  Object.assign(part("slice"), { max: sliceCount() - 1, value: state.slice });
  part("slice-text").value = `${state.about.isVolume ? "Slice" : "Frame"} ${state.slice}`;
}

function showSteps() {
  const { shown, isOpening } = state;
  const can = { undo: shown?.canUndo, redo: shown?.canRedo, clear: shown, segment: shown };
  for (const [id, isPossible] of Object.entries(can))
    part(id).disabled = isOpening || !isPossible || Boolean(state.stored);
}

export function setUpToolbar() {
  for (const tool of ["undo", "redo", "clear", "segment"]) part(tool).onclick = () => edit(tool);
  part("fit").onclick = fit;
  part("zoom-in").onclick = () => zoom(1.5);
  part("zoom-out").onclick = () => zoom(1 / 1.5);
  part("play").onclick = () => play();
  part("slice").oninput = () => showSlice(Number(part("slice").value));
  part("brush").oninput = () => resizeBrush(0);
  onChange(["case", "tool"], showTools);
  onChange(["case"], showViews);
  onChange(["case", "slice"], showPlace);
  onChange(["case", "edit"], showSteps);
  for (const show of [showTools, showPlace, showSteps, redraw]) show();
}
