// What the archive holds for the open case, whoever stored it. It is shown in place of the outline, and is not edited.

import { isBusy } from "./actions.js";
import { part, showText } from "./dom.js";
import { ask } from "./server.js";
import { changed, onChange, place, state } from "./state.js";

let found;
let latest;
let isLinked = false;

/** The case that a stored series is about, if there is one. Its result is shown once the case is open. */
export async function caseOfResult(studies, series) {
  const { id } = await ask("/viewer/stored-case", { query: { studies, series } });
  isLinked = Boolean(id);
  return id;
}

function showStored(stored) {
  changed("edit", { stored });
  if (stored) changed("slice", { slice: stored.slice });
}

async function look() {
  const asked = ask("/viewer/stored", { query: place() }).catch(() => undefined); // a submission says if it is down
  [latest, found] = [asked, undefined];
  showOffer();
  const result = await asked;
  if (asked !== latest) return;
  found = result;
  const { savedAs, isEdited } = state.shown;
  // With no work here yet, the stored result is what a person would expect to see.
  if (found?.isStanding && (isLinked || !(savedAs || isEdited || isBusy()))) showStored(found);
  isLinked = false;
  showOffer();
}

function showOffer() {
  part("stored").hidden = !found;
  if (!found) return;
  showText("stored-note", found.isStanding ? `A result of ${found.date}` : `Withdrawn on ${found.date}`);
  part("show-stored").textContent = state.stored ? "Back to editing" : "Show it";
}

export function setUpStored() {
  part("show-stored").onclick = () => showStored(state.stored ? undefined : found);
  onChange(["case", "saved"], look);
  onChange(["edit"], showOffer);
}
