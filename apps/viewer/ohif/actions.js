// What the buttons and the tools do. Actions run one after another, so each sees the mask that the last one left.

import { showFigures, showMessage } from "./banner.js";
import { activeViewport, currentCase, onScreen, openedCases } from "./cases.js";
import { ask } from "./server.js";
import { DRAG_TOOL, removeOutlines, showOutline } from "./tools.js";

const BRUSH_PAUSE_MS = 250;
const TRAINING_POLL_MS = 2000;
let queue = Promise.resolve();
let brushTimer;

function action(busyText, act) {
  return (...given) => {
    queue = queue.then(async () => {
      showMessage(busyText);
      try {
        showMessage((await act(...given)) ?? "");
      } catch (error) {
        showMessage(error.message, true);
      }
      showFigures(shownCase()?.figures, shownCase()?.caution);
    });
    return queue;
  };
}

export const shownCase = () => openedCases().find(({ id }) => id === onScreen()?.id);
export const hasEdits = () => openedCases().some(({ edited }) => edited);

export const open = action("Opening…", async () => {
  removeOutlines();
  const { submitted, unsent } = await currentCase();
  if (unsent) throw new Error("this label is saved, but it is not in the archive yet; submit to send it again");
  return submitted ? "This case has been submitted" : "";
});

export const segment = action("Segmenting…", async () => {
  const found = await currentCase();
  if (found.edited && !confirm("Replace your edits with the model's outline?")) return;
  removeOutlines();
  found.take(await ask("/viewer/segment", { query: { image: found.id } }));
  // The model's doubts stay on the screen through any edit, until a person vouches for the outline by submitting it.
  Object.assign(found, {
    clicks: {},
    kept: found.measured,
    caution: found.figures.status === "review" && found.figures.reason,
  });
  if (services.toolGroupService.getActivePrimaryMouseButtonTool() === DRAG_TOOL) showHandles();
});

/** The place is taken at once: a playing clip would be on another frame by the time that the action's turn comes. */
export function click(world, viewport) {
  const found = shownCase();
  if (found) correct(found, found.label, found.toServer(world, viewport));
}

const correct = action("Correcting…", async (found, label, point) => {
  const clicks = found.clicks[label] ?? [];
  const reply = await found.send("click", { label, clicks, point });
  found.clicks[label] = [...clicks, reply.click];
  found.take(reply);
});

export const showHandles = action("", async () => {
  const [found, viewport] = [await currentCase(), activeViewport()];
  removeOutlines();
  for (const outline of (await found.send("handles", found.planeOf(viewport))).outlines) {
    showOutline(
      outline.map((point) => found.toWorld(point, viewport)),
      viewport,
    );
  }
  return "Drag the outline by its handles";
});

export function drag(polyline, viewport) {
  const found = shownCase();
  const contour = polyline.map((world) => found.toServer(world, viewport));
  redraw(found, { ...found.planeOf(viewport), label: found.label, contour });
}

const redraw = action("Measuring…", async (found, outline) => {
  found.take(await found.send("redraw", outline));
});

const measure = action("Measuring…", async (found) => found.take(await found.send("measure")));

/** OHIF also reports changes that are none, so the masks themselves are compared, once the brush rests. */
export function brushed() {
  clearTimeout(brushTimer);
  brushTimer = setTimeout(() => {
    for (const found of openedCases().filter((each) => each.labelmap && each.mask() !== each.measured)) {
      found.figures = undefined;
      showFigures();
      measure(found);
    }
  }, BRUSH_PAUSE_MS);
}

export const submit = action("Submitting…", async () => {
  const found = await currentCase();
  const active = services.segmentationService.getActiveSegmentation(activeViewport().id);
  if (active?.segmentationId !== found.segmentationId)
    throw new Error("only the segmentation Calipers can be submitted");
  if (found.mask() === "{}" && !confirm("The mask is empty. Submit it, to say that there is nothing to outline?"))
    return;
  const reply = await found.send("submit");
  found.take(reply);
  Object.assign(found, { kept: found.measured, submitted: true, unsent: false, caution: false });
  const kinds = reply.stored.map((kind) => kind.toUpperCase());
  return kinds.length ? `Submitted; the archive has its ${kinds.join(" and ")}` : "Submitted";
});

/** OHIF's back arrow cannot be stopped, and it discards the labelmaps. */
export function offerToSubmit() {
  if (!hasEdits() || !confirm("Submit your edits before they are discarded?")) return;
  for (const found of openedCases().filter(({ edited }) => edited)) {
    found.send("submit").catch((error) => alert(error.message));
  }
}

export const next = action("Choosing the next case…", async () => {
  if (hasEdits() && !confirm("Leave without submitting your edits?")) return;
  const chosen = await ask("/activelearning/uncertainty");
  if (!chosen.id || chosen.id === onScreen()?.id) return "No other case is waiting";
  for (const found of openedCases()) found.kept = found.mask();
  const { StudyInstanceUID, SeriesInstanceUID, SOPInstanceUID } = chosen;
  const query = new URLSearchParams({
    StudyInstanceUIDs: StudyInstanceUID,
    initialSeriesInstanceUID: SeriesInstanceUID,
  });
  if (SOPInstanceUID) query.set("initialSOPInstanceUID", SOPInstanceUID);
  location.assign(`/ohif/calipers?${query}`);
  return "Opening…";
});

export const train = action("Starting to train…", async () => {
  await ask("/train/");
  const timer = setInterval(async () => {
    const job = await ask("/train/", { method: "GET" }).catch((error) => ({
      status: "ERROR",
      details: [error.message],
    }));
    if (job.status === "RUNNING") return;
    clearInterval(timer);
    showMessage(`Training ended: ${job.details.at(-1)}`, job.status !== "DONE");
  }, TRAINING_POLL_MS);
  return "Training; you can go on annotating";
});
