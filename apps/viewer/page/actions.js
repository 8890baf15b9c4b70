// What the page asks of the server. Actions run one after another, so each sees what the last one left.

import { part } from "./dom.js";
import { pictureOf } from "./pictures.js";
import { ask, Unreachable } from "./server.js";
import { changed, place, say, showSlice, state } from "./state.js";

const RETRY_MS = 1000;
const CHANGED_ELSEWHERE = 409;
let queue = Promise.resolve();
let failures = 0;
let waiting = 0;

export const isBusy = () => waiting > 0;

/** Once one fails, those behind it are dropped: they were meant for what it would have left. */
function inTurn(act) {
  const failuresBefore = failures;
  waiting += 1;
  document.body.ariaBusy = true;
  queue = queue.then(async () => {
    try {
      if (failures === failuresBefore) await act();
    } catch (error) {
      failures += 1;
      if (error.status === CHANGED_ELSEWHERE && state.shown) await show(place()).catch(() => {});
      changed("edit", { sketches: [] });
      say(error.message, true);
    }
    waiting -= 1;
    document.body.ariaBusy = isBusy();
    if (!isBusy() && state.isOpening) changed("edit", { isOpening: false });
  });
  return queue;
}

/** A person's work waits for a server that is down. */
async function send(route, work) {
  for (;;) {
    try {
      return await ask(`/viewer/${route}`, { body: { ...work, revision: state.shown.revision } });
    } catch (error) {
      if (!(error instanceof Unreachable)) throw error;
      say(`${error.message}. Keep this page open: your last change will be sent when it is back`, true);
      await new Promise((resume) => setTimeout(resume, RETRY_MS));
    }
  }
}

function take({ whole, runs, handles, ...rest }) {
  const shown = { ...state.shown, ...rest };
  changed("edit", { shown, runs: { ...(whole ? {} : state.runs), ...runs }, handles, stored: undefined });
}

/** The picture and its outline arrive on the screen together. */
async function show(where) {
  const { runs, handles, ...shown } = await ask("/viewer/open", { body: where });
  const [{ slice }, isFirst] = [shown.focus, !state.shown];
  await pictureOf(shown, slice);
  const drawn = handles[slice].find(({ kind }) => kind !== "contour");
  changed("case", { shown, runs, handles, slice, label: drawn?.label ?? 1, sketches: [], stored: undefined });
  const address = new URL(location);
  address.searchParams.set("case", shown.id);
  if (address.href !== location.href) history[isFirst ? "replaceState" : "pushState"]({}, "", address);
}

/** Nothing can be drawn or decided meanwhile, or it would be done to a case that nobody has seen. */
function leaving(act) {
  changed("edit", { isOpening: true });
  return inTurn(act);
}

const canAct = () => state.shown && !state.isOpening && !state.stored;
const person = () => part("person").value;

export function open(id, view = "") {
  return leaving(async () => {
    say("Opening…");
    await show({ case: id, view });
    say("");
  });
}

async function showNext(done = "") {
  say(`${done}Opening…`);
  const query = { after: state.shown?.id ?? "", person: person() };
  const { id } = await ask("/viewer/next", { query, method: "POST" });
  if (id) await show({ case: id });
  say(id ? done : `${done}No other case is waiting`);
}

export const next = () => state.isOpening || leaving(() => showNext());

/** `sketch` stays on the screen until the edit has been made. */
export function edit(tool, details = {}, sketch = undefined) {
  if (!canAct()) return;
  const work = { ...place(), label: state.label, tool, ...details };
  if (sketch) state.sketches.push(sketch);
  inTurn(async () => {
    const reply = await send("edit", work);
    state.sketches = state.sketches.filter((each) => each !== sketch);
    const before = state.runs;
    take(reply);
    if (tool === "segment") changed("focus", { slice: reply.focus.slice });
    if (["undo", "redo"].includes(tool)) showChange(before);
    say("");
  });
}

/** A step that is undone out of sight would pass for one that had no effect. */
function showChange(before) {
  const textOf = (runs) => (runs?.length > 2 ? runs.join() : "");
  const slices = Object.keys({ ...before, ...state.runs }).map(Number);
  const differing = slices.filter((slice) => textOf(before[slice]) !== textOf(state.runs[slice]));
  if (differing.length && !differing.includes(state.slice)) showSlice(differing[differing.length >> 1]);
}

export function decide(action) {
  if (!canAct()) return;
  const work = { ...place(), action, person: person(), note: part("note").value };
  leaving(async () => {
    const { model, summary, name, isSaved } = state.shown;
    const overrules = action === "save" && model.status === "declined" && summary && !isSaved;
    if (overrules && !confirm(`The model declined this picture: ${model.doubts}.\nSave your outline anyway?`)) return;
    say("Saving…");
    take(await send("decide", work));
    changed("saved");
    part("note").value = "";
    const { savedAs, status } = state.shown;
    const done = action === "withdraw" ? "Withdrawn" : `${savedAs}${status === "review" ? "; a doubt remains" : ""}`;
    if (state.about.review && action !== "withdraw") await showNext(`${done}: ${name}. `);
    else say(done);
  });
}
