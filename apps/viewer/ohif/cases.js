// The case on the screen, and its mask in OHIF's labelmap. apps/viewer_routes.py describes what travels.

import { ask } from "./server.js";

const opened = new Map();

export function activeViewport() {
  return services.cornerstoneViewportService.getCornerstoneViewport(services.viewportGridService.getActiveViewportId());
}

function frameName(imageId) {
  return `${cornerstone.metaData.get("instance", imageId).SOPInstanceUID}/${imageId.match(/\/frames\/(\d+)/)?.[1] ?? 1}`;
}

/** The id and the display set of the case on the screen, or nothing while there is none. */
export function onScreen() {
  const viewport = activeViewport();
  const [uid] = (viewport && services.viewportGridService.getDisplaySetsUIDsForViewport(viewport.id)) ?? [];
  const displaySet = uid && services.displaySetService.getDisplaySetByUID(uid);
  if (displaySet?.Modality !== window.calipers.modality || viewport.viewportStatus !== "rendered") return;
  if (window.calipers.bySeries) return { id: displaySet.SeriesInstanceUID, displaySet };
  const imageId = viewport.getCurrentImageId();
  if (displaySet.imageIds.includes(imageId)) return { id: frameName(imageId).split("/")[0], displaySet };
}

/**
 * OHIF lays a labelmap on any image of the same size and position, so each ultrasound still would show, and brush,
 * the last one's mask. Make it follow the labelmap's own reference. Returns what undoes this.
 */
export function keepMasksOnTheirImages() {
  const { prototype } = cornerstone.StackViewport;
  const original = prototype.matchImagesForOverlay;
  prototype.matchImagesForOverlay = (imageId, labelmapId) =>
    cornerstone.cache.getImage(labelmapId)?.referencedImageId === imageId ? imageId : undefined;
  return () => Object.assign(prototype, { matchImagesForOverlay: original });
}

export const openedCases = () => [...opened.values()];
export const forgetCases = () => opened.clear();

export async function currentCase() {
  const shown = onScreen();
  if (!shown) throw new Error(`open an image of the modality ${window.calipers.modality} first`);
  if (!opened.get(shown.id)?.labelmap) {
    const about = await ask("/viewer/case", { query: { image: shown.id }, method: "GET" });
    const found = new Case(shown.id, shown.displaySet, about);
    await found.show();
    if (about.frames) found.take(about);
    found.kept = found.measured;
    opened.set(shown.id, found);
  }
  await opened.get(shown.id).show();
  return opened.get(shown.id);
}

class Case {
  clicks = {}; // by segment
  kept = "{}"; // the mask as it was last opened, segmented or submitted
  measured = "{}"; // the mask that `figures` describe

  constructor(id, displaySet, { names, volume, segments, submitted, unsent }) {
    Object.assign(this, { id, displaySet, names, volume, segments, submitted, unsent });
    this.segmentationId = `calipers-${displaySet.displaySetInstanceUID}`;
  }

  get labelmap() {
    return services.segmentationService.getSegmentation(this.segmentationId)?.representationData.Labelmap;
  }

  get edited() {
    return Boolean(this.labelmap) && this.mask() !== this.kept;
  }

  get label() {
    return cornerstoneTools.segmentation.segmentIndex.getActiveSegmentIndex(this.segmentationId) || 1;
  }

  async show() {
    const { segmentationService } = services;
    const { segmentationId } = this;
    const viewportId = activeViewport().id;
    if (!this.labelmap) {
      const segments = Object.fromEntries(
        this.segments.map(({ name, value }) => [value, { label: name, active: value === 1 }]),
      );
      await segmentationService.createLabelmapForDisplaySet(this.displaySet, {
        segmentationId,
        segments,
        label: "Calipers",
      });
    }
    if (!segmentationService.getSegmentationRepresentations(viewportId, { segmentationId }).length) {
      await segmentationService.addSegmentationRepresentation(viewportId, { segmentationId, type: "Labelmap" });
      for (const { value, colour } of this.segments) {
        segmentationService.setSegmentColor(viewportId, segmentationId, value, [...colour, 255]);
      }
    }
    segmentationService.setActiveSegmentation(viewportId, segmentationId);
  }

  /** [name, pixels] for each of this case's frames. A series of stills shares one labelmap. */
  frames() {
    const { imageIds, referencedImageIds } = this.labelmap;
    const frames = referencedImageIds.map((imageId, index) => [frameName(imageId), imageIds[index]]);
    return frames
      .filter(([name]) => this.names.includes(name))
      .map(([name, imageId]) => [name, cornerstone.cache.getImage(imageId).getPixelData()]);
  }

  /** Keep a reply's mask and figures. */
  take({ frames, figures, model, sent }) {
    Object.assign(this, { figures, measured: sent, model: model ?? this.model });
    if (!frames) return;
    for (const [name, pixels] of this.frames()) {
      const runs = frames[name] ?? [0, pixels.length];
      for (let index = 0, start = 0; index < runs.length; start += runs[index + 1], index += 2) {
        pixels.fill(runs[index], start, start + runs[index + 1]);
      }
    }
    this.measured = this.mask();
    cornerstoneTools.segmentation.triggerSegmentationEvents.triggerSegmentationDataModified(this.segmentationId);
  }

  /** The mask as it stands, as JSON. */
  mask() {
    const runs = this.frames().map(([name, pixels]) => [name, runsOf(pixels)]);
    return JSON.stringify(Object.fromEntries(runs.filter(([, each]) => each.length > 2 || each[0])));
  }

  /** Send the mask to one of the server's /viewer/ routes. */
  async send(route, more = {}) {
    const sent = this.mask();
    const work = { frames: JSON.parse(sent), label: this.label, model: this.model, ...more };
    return { ...(await ask(`/viewer/${route}`, { query: { image: this.id }, work })), sent };
  }

  toServer(world, viewport) {
    if (this.volume) return [...world];
    const [column, row] = viewport.getImageData().imageData.worldToIndex(world);
    return [column, row, this.names.indexOf(frameName(viewport.getCurrentImageId()))];
  }

  toWorld(point, viewport) {
    return this.volume ? point : [...viewport.getImageData().imageData.indexToWorld([point[0], point[1], 0])];
  }

  planeOf(viewport) {
    const { focalPoint, viewPlaneNormal } = viewport.getCamera();
    const onImage = viewport.type === "stack" ? viewport.getImageData().origin : focalPoint;
    return { point: this.toServer(onImage, viewport), normal: this.volume ? [...viewPlaneNormal] : [0, 0, 1] };
  }
}

function runsOf(pixels) {
  const runs = [];
  for (let start = 0, end = 0; start < pixels.length; start = end) {
    while (end < pixels.length && pixels[end] === pixels[start]) end++;
    runs.push(pixels[start], end - start);
  }
  return runs;
}
