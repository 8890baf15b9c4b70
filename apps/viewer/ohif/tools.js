// Two mouse tools: one reports clicks, and one shows outlines with handles and reports where they are dragged.

export const CLICK_TOOL = "CalipersClick";
export const DRAG_TOOL = "CalipersDrag";

export function addTools({ onClick, onDrag }) {
  class ClickTool extends cornerstoneTools.BaseTool {
    static toolName = CLICK_TOOL;

    constructor(properties) {
      super(properties, { supportedInteractionTypes: ["Mouse"] });
    }

    preMouseDownCallback = ({ detail }) => {
      onClick(detail.currentPoints.world, cornerstone.getEnabledElement(detail.element).viewport);
      return true;
    };
  }

  // A spline, because OHIF's ellipse cannot stay tilted. It shows no area: OHIF would call pixels millimetres.
  class DragTool extends cornerstoneTools.SplineROITool {
    static toolName = DRAG_TOOL;

    constructor(properties) {
      super(properties);
      this.configuration.calculateStats = false;
      this.addNewAnnotation = undefined;
      const end = this._endCallback;
      this._endCallback = (event) => {
        const { annotation } = this.editData;
        end(event);
        const { viewport } = cornerstone.getEnabledElement(event.detail.element);
        onDrag(annotation.data.contour.polyline, viewport);
      };
    }
  }

  for (const tool of [ClickTool, DragTool]) {
    cornerstoneTools.addTool(tool);
    for (const group of ["default", "mpr"]) {
      services.toolGroupService.addToolsToToolGroup(group, { passive: [{ toolName: tool.toolName }] });
    }
  }
  return () => [ClickTool, DragTool].map(cornerstoneTools.removeTool);
}

export function showOutline(points, viewport) {
  const tool = services.toolGroupService.getToolGroupForViewport(viewport.id).getToolInstance(DRAG_TOOL);
  const { Class, resolution } = tool._getSplineConfig("CATMULLROM");
  const annotation = {
    invalidated: true,
    metadata: { toolName: DRAG_TOOL, viewUp: viewport.getCamera().viewUp, ...viewport.getViewReference() },
    data: {
      handles: { points, textBox: {} },
      cachedStats: {},
      contour: { closed: true, polyline: [] },
      spline: { type: "CATMULLROM", instance: new Class(), resolution },
    },
  };
  cornerstoneTools.annotation.state.addAnnotation(annotation, viewport.element);
  viewport.render();
}

export function removeOutlines() {
  const { state } = cornerstoneTools.annotation;
  for (const { annotationUID, metadata } of state.getAllAnnotations()) {
    if (metadata.toolName === DRAG_TOOL) state.removeAnnotation(annotationUID);
  }
  services.cornerstoneViewportService.getRenderingEngine()?.render();
}
