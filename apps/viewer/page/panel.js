// The side panel: the figures, the status, the model, what is saved, and the decision.

import { decide, edit, next } from "./actions.js";
import { element, part, sentence, showTable, showText } from "./dom.js";
import { onChange, state } from "./state.js";

const OUTSIDE_BRACKETS = /[,;] (?![^(]*\))/;

function showSummary(lines, status) {
  const shown = lines.flatMap((line) => line.split(/ (?=\(\D{20})/)); // a long aside goes below its figure
  part("summary").replaceChildren(
    ...shown.map((line) => element("div", { class: line.startsWith("(") && "aside" }, line)),
  );
  part("summary").dataset.status = status;
}

function showChoices() {
  const choosers = Object.entries(state.shown.choices).map(([name, chosen]) => {
    const values = [...(chosen ? [] : [""]), ...state.about.choices[name]];
    const onchange = ({ target }) => edit("options", { options: { [name]: target.value } });
    const options = values.map((value) => element("option", { selected: value === chosen }, value));
    return element("label", { class: "group" }, sentence(name), element("select", { onchange }, ...options));
  });
  part("choices").replaceChildren(...(state.stored ? [] : choosers));
}

function showDraft() {
  const { summary, status, reason, model, isSaved, isEdited, savedAs, isCalibrated, spacing } = state.shown;
  const lines = summary.split(summary.includes("; ") && state.about.isVolume ? "; " : OUTSIDE_BRACKETS);
  const gist = (words) => words.replace(/\d+/g, "");
  const doubts = model.doubts.split("; ").filter((doubt) => doubt && !gist(reason).includes(gist(doubt)));
  const said = model.status === "declined" ? "The model declined this" : "The model's doubt";
  showSummary(summary ? lines : ["Not measured"], status);
  showText("status", status, status);
  if (isEdited) showText("saved", "Unsaved edits", "review");
  else showText("saved", isSaved ? sentence(savedAs) : state.about.review ? "Not reviewed" : "Not submitted");
  showText("reason", sentence(reason), status);
  showText(
    "doubts",
    doubts.length ? `${said}: ${doubts.join("; ")}` : "",
    model.status === "declined" ? "declined" : "review",
  );
  showText(
    "calibration",
    summary && (isCalibrated ? `Pixel size: ${spacing}` : spacing.replace(/^none/, "No pixel size is known")),
  );
  showText("model", model.model ? `Started from ${model.model}, weights ${model.weights}` : "");
  showTable("figures", Object.entries(state.shown.figures));
}

function showStored() {
  showSummary([], "");
  part("summary").append(...state.stored.lines.map((line) => element("div", { class: "aside" }, line)));
  showText("status", "stored");
  showText("saved", "The archive's result");
  for (const id of ["reason", "doubts", "calibration", "model", "figures"]) showText(id, "");
}

function show() {
  const { about, shown, stored, isOpening } = state;
  const isModels = !shown || shown.verdict === "accepted";
  part("save").textContent = !about.review ? "Submit" : isModels ? "Accept" : "Save correction";
  for (const id of ["save", "reject"]) part(id).disabled = !shown || isOpening || Boolean(stored);
  part("withdraw").hidden = !shown?.savedAs;
  part("withdraw").disabled = part("save").disabled;
  if (!shown) return;
  showText("name", shown.name);
  showText("notice", sentence(shown.notice));
  showChoices();
  (stored ? showStored : showDraft)();
}

export function setUpPanel() {
  for (const action of ["save", "reject", "withdraw"]) part(action).onclick = () => decide(action);
  part("next").onclick = next;
  part("note").hidden = !state.about.review;
  part("person").value = localStorage.getItem("person") ?? state.about.person;
  part("person").onchange = () => localStorage.setItem("person", part("person").value);
  onChange(["case", "edit"], show);
  onChange(["message"], () => showText("message", sentence(state.message.text), state.message.isError ? "error" : ""));
  show();
}
