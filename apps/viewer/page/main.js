// Sets the page up, and opens the case that its address names, or else the next one to do.

import { isBusy, next, open } from "./actions.js";
import { setUpBeats } from "./beats.js";
import { listCases, setUpCases, studies } from "./cases.js";
import { showText } from "./dom.js";
import { setUpKeys } from "./keys.js";
import { setUpMouse } from "./mouse.js";
import { setUpOverlay } from "./overlay.js";
import { setUpPanel } from "./panel.js";
import { ask } from "./server.js";
import { setUpStage } from "./stage.js";
import { state } from "./state.js";
import { caseOfResult, setUpStored } from "./stored.js";
import { setUpToolbar } from "./toolbar.js";
import { setUpTraining } from "./training.js";

const linked = (name) => new URLSearchParams(location.search).get(name);

async function openFirst() {
  const cases = await listCases();
  const series = linked("initialSeriesInstanceUID") ?? linked("SeriesInstanceUIDs");
  const named = [linked("initialSOPInstanceUID"), series].find((uid) => cases.some(({ id }) => id === uid));
  const id = linked("case") ?? named ?? (series && state.about.archive && (await caseOfResult(studies, series)));
  if (id) return open(id);
  if (!studies) await next();
  const first = cases.find(({ decided }) => !decided) ?? cases[0];
  if (!first) throw new Error(`There is no case for ${state.about.task} here`);
  if (!state.shown && !state.message.isError) return open(first.id);
}

async function start() {
  state.about = await ask("/viewer/about");
  document.title = `Calipers: ${state.about.task}`;
  const parts = [setUpStage, setUpOverlay, setUpMouse, setUpToolbar, setUpPanel, setUpBeats, setUpCases, setUpKeys];
  if (state.about.trains) parts.push(setUpTraining);
  if (state.about.archive) parts.push(setUpStored);
  for (const setUp of parts) setUp();
  addEventListener("popstate", () => (linked("case") ? open(linked("case")) : location.reload())); // back to OHIF
  addEventListener("beforeunload", (event) => isBusy() && event.preventDefault());
  await openFirst();
}

start().catch((error) => showText("message", error.message, "error"));
