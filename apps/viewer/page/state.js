// All that the page knows. Whoever changes it calls `changed`, and each part of the page draws itself from it.

export const state = {
  about: undefined, // the task and the source
  shown: undefined, // the open case, as apps/viewer/screen.py describes it
  stored: undefined, // an archive's result that is shown in place of its outline
  runs: {}, // by slice
  handles: {}, // by slice
  slice: 0,
  label: 1,
  tool: "drag",
  sketches: [], // what the mouse has drawn, until the server has made it part of the mask
  isOpening: false,
  isHidden: false,
  message: { text: "", isError: false },
};

const listeners = { case: [], edit: [], focus: [], slice: [], tool: [], message: [], saved: [] };

export function onChange(kinds, listener) {
  for (const kind of kinds) listeners[kind].push(listener);
}

export function changed(kind, values = {}) {
  Object.assign(state, values);
  for (const listener of listeners[kind]) listener();
}

export const say = (text, isError = false) => changed("message", { message: { text, isError } });
export const place = () => ({ case: state.shown.id, view: state.shown.view, slice: state.slice });
export const labelOf = (value) => state.about.labels[value - 1];
export const sliceCount = () => state.shown?.shape[0] ?? 0;

export function showSlice(index) {
  const slice = Math.max(0, Math.min(sliceCount() - 1, index));
  if (slice !== state.slice) changed("slice", { slice });
}
