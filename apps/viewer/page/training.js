// Training's progress and verdict. The server keeps them, so they outlast the page.

import { part, sentence, showText } from "./dom.js";
import { ask } from "./server.js";
import { say } from "./state.js";

const POLL_MS = { running: 1000, idle: 10_000 };
let timer;

async function refresh() {
  const known = await ask("/train/state").catch(() => undefined);
  clearTimeout(timer);
  timer = setTimeout(refresh, known?.running ? POLL_MS.running : POLL_MS.idle);
  if (!known) return;
  const { running, progress, message, model, weights } = known;
  Object.assign(part("progress"), { hidden: !running, value: progress ?? 0 });
  showText("verdict", running ? "Training; you can go on annotating" : sentence(message ?? ""));
  showText("served", `In use: ${model}, weights ${weights}`);
  part("train").disabled = running;
  part("stop").disabled = !running;
  part("roll-back").disabled = running || !known.can_roll_back;
}

export function setUpTraining() {
  const requests = {
    train: { method: "POST" },
    stop: { method: "DELETE" },
    "roll-back": { body: { action: "roll back" } },
  };
  for (const [id, request] of Object.entries(requests)) {
    part(id).onclick = async () => {
      part(id).disabled = true; // a second press would roll back twice
      await ask("/train/", request).catch((error) => say(error.message, true));
      refresh();
    };
  }
  part("training").hidden = false;
  refresh();
}
