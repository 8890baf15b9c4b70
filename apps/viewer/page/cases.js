// The list of cases. A link may narrow it to some DICOM studies.

import { open } from "./actions.js";
import { button, element, part, sentence, showText } from "./dom.js";
import { ask } from "./server.js";
import { onChange, say, state } from "./state.js";

export const studies = new URLSearchParams(location.search).get("StudyInstanceUIDs") ?? "";
let listed = [];
let latest;

export async function listCases() {
  const asked = ask("/viewer/cases", { query: { text: part("search").value, studies } });
  latest = asked;
  const { cases, unlisted, total, decided, toCheck } = await asked;
  if (asked !== latest) return cases;
  const counts = `${decided} of ${total} ${state.about.review ? "reviewed" : "submitted"}`;
  showText("counts", toCheck ? `${counts}; ${toCheck} to check` : counts);
  listed = cases;
  const more = unlisted ? [element("li", { class: "quiet" }, `and ${unlisted} more; find one by its name`)] : [];
  part("cases").replaceChildren(...cases.map(lineOf), ...more);
  markShown();
  return cases;
}

function lineOf({ id, name, status, remark, decided, isEdited }) {
  const verdict = isEdited ? "unsaved edits" : decided ? `✓ ${decided}` : status;
  const words = [verdict, remark.replace(/^rejected in review(: )?/, "")].filter(Boolean).join(": ");
  const tone = isEdited ? "review" : status;
  const lines = [element("span", {}, name), element("span", { "data-status": tone }, words)];
  return element("li", {}, button({ title: `${name}\n${sentence(remark)}`, onclick: () => open(id) }, ...lines));
}

function markShown() {
  for (const [index, line] of part("cases").querySelectorAll("button").entries()) {
    line.ariaCurrent = listed[index].id === state.shown?.id;
    if (line.ariaCurrent === "true") line.scrollIntoView({ block: "nearest" });
  }
}

/** Up or down the list, whatever has been decided. A file that cannot be opened is passed over. */
export function step(direction) {
  const ordered = direction > 0 ? listed : listed.toReversed();
  const onward = ordered.slice(ordered.findIndex(({ id }) => id === state.shown?.id) + 1);
  const chosen = onward.find(({ status }) => status !== "error");
  if (chosen && !state.isOpening) open(chosen.id);
}

export function setUpCases() {
  const refresh = () => listCases().catch((error) => say(error.message, true));
  showText("title", state.about.title);
  part("links").hidden = !state.about.archive;
  part("all-cases").hidden = !studies;
  part("search").oninput = refresh;
  onChange(["case"], markShown);
  onChange(["saved"], refresh);
  onChange(["edit"], () => {
    const index = listed.findIndex(({ id }) => id === state.shown?.id);
    if (index < 0 || listed[index].isEdited === state.shown.isEdited) return;
    listed[index].isEdited = state.shown.isEdited;
    part("cases").children[index].replaceWith(lineOf(listed[index]));
    markShown();
  });
}
