// The Calipers mode: OHIF's segmentation mode, which brings the brush, with our buttons.

import * as actions from "./actions.js";
import { banner, showFigures, showMessage } from "./banner.js";
import { activeViewport, forgetCases, keepMasksOnTheirImages, onScreen } from "./cases.js";
import { addTools, CLICK_TOOL, DRAG_TOOL, removeOutlines } from "./tools.js";

const WATCH_MS = 100;
const BUTTONS = [
  { id: "CalipersSegment", label: "Segment", run: actions.segment },
  { id: CLICK_TOOL, label: "Click" },
  { id: DRAG_TOOL, label: "Drag" },
  { id: "CalipersSubmit", label: "Submit", run: actions.submit },
  { id: "CalipersNext", label: "Next case", run: actions.next },
  { id: "CalipersTrain", label: "Train", run: actions.train },
];

export async function createMode(loadModules) {
  const [segmentation] = await loadModules(["@ohif/mode-segmentation"]);
  const base = segmentation.modeFactory({ modeConfiguration: {} });
  const { task, modality } = window.calipers;
  let leave;
  return {
    ...base,
    id: "calipers",
    routeName: "calipers",
    displayName: `Calipers: ${task.replaceAll("-", " ")}`,
    isValidMode: ({ modalities }) => ({
      valid: modalities.split(/[\\/]/).includes(modality),
      description: `The study has no ${modality} images`,
    }),
    onModeEnter(managers) {
      base.onModeEnter(managers);
      leave = enter(managers);
    },
    onModeExit(managers) {
      leave();
      base.onModeExit(managers);
    },
  };
}

/** Returns what undoes it. */
function enter({ commandsManager }) {
  const removeTools = addTools({ onClick: actions.click, onDrag: actions.drag });
  const restoreOverlays = keepMasksOnTheirImages();
  addButtons(commandsManager);
  services.customizationService.addModeCustomizations([
    { id: "PanelSegmentation.showAddSegment", showAddSegment: false },
    { id: "PanelSegmentation.disableEditing", disableEditing: true },
  ]);
  services.segmentationService.setStyle({ type: "Labelmap" }, { fillAlpha: 0.15, outlineWidth: 2 });
  document.body.append(banner);
  const watcher = setInterval(watchScreen(), WATCH_MS);
  const brushed = [cornerstoneTools.Enums.Events.SEGMENTATION_DATA_MODIFIED, actions.brushed];
  cornerstone.eventTarget.addEventListener(...brushed);
  window.onbeforeunload = () => actions.hasEdits() || undefined;
  return () => {
    actions.offerToSubmit();
    clearInterval(watcher);
    cornerstone.eventTarget.removeEventListener(...brushed);
    removeOutlines();
    removeTools();
    restoreOverlays();
    forgetCases();
    banner.remove();
  };
}

function addButtons(commandsManager) {
  const { toolbarService } = services;
  const buttons = BUTTONS.map(({ id, label, run }) => {
    if (run) commandsManager.registerCommand("CORNERSTONE", id, { commandFn: () => run() });
    const commands = run
      ? id
      : { commandName: "setToolActiveToolbar", commandOptions: { toolGroupIds: ["default", "mpr"] } };
    const evaluate = run ? "evaluate.action" : "evaluate.cornerstoneTool";
    return { id, uiType: "ohif.radioGroup", props: { label, commands, evaluate } };
  });
  toolbarService.addButtons(buttons);
  toolbarService.clearButtonSection("primary");
  const viewing = ["WindowLevel", "Pan", "Zoom", ...(window.calipers.bySeries ? ["Layout"] : [])];
  toolbarService.createButtonSection("primary", [...BUTTONS.map(({ id }) => id), ...viewing]);
}

/** OHIF has no one event for a change of image, viewport, tool or segment, so the screen is watched. */
function watchScreen() {
  let lastCase;
  let lastView;
  let lastTool;
  return () => {
    const [shown, viewport] = [onScreen(), activeViewport()];
    if (!shown) return;
    const thisCase = `${shown.id} ${viewport.id} ${viewport.type}`;
    if (thisCase !== lastCase) {
      showFigures();
      actions.open();
    }
    const tool = services.toolGroupService.getActivePrimaryMouseButtonTool();
    const thisView = tool === DRAG_TOOL && `${thisCase} ${viewport.getSliceIndex()} ${actions.shownCase()?.label}`;
    if (thisView !== lastView) (thisView ? actions.showHandles : removeOutlines)();
    if (tool === CLICK_TOOL && tool !== lastTool) showMessage("Click a spot to take it in, or to leave it out");
    [lastCase, lastView, lastTool] = [thisCase, thisView, tool];
  };
}
