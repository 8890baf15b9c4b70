// OHIF's configuration. The server puts `window.calipers` before it.

// The stock MONAI Label mode would otherwise look for its server on port 8000.
// biome-ignore lint/suspicious/noDocumentCookie: it must be set before the viewer starts
document.cookie = `MONAILABEL_SERVER_URL=${location.origin}/; path=/; SameSite=Strict`;

/** OHIF never finishes loading the segmentation of an ultrasound image, which has no place in the patient. */
function openResultsInOurViewer({ servicesManager }) {
  const { viewportGridService: grid, displaySetService } = servicesManager.services;
  grid.subscribe(grid.EVENTS.GRID_STATE_CHANGED, () => {
    const shown = [...grid.getState().viewports.values()].flatMap((viewport) => viewport.displaySetInstanceUIDs ?? []);
    for (const series of shown.map((uid) => displaySetService.getDisplaySetByUID(uid))) {
      const isOurs = series?.SeriesDescription?.startsWith(`Calipers ${window.calipers.task}`);
      if (!isOurs || !["SEG", "SR"].includes(series.Modality)) continue;
      const query = { StudyInstanceUIDs: series.StudyInstanceUID, initialSeriesInstanceUID: series.SeriesInstanceUID };
      location.assign(`/ohif/calipers?${new URLSearchParams(query)}`);
    }
  });
}

window.config = {
  routerBasename: "/ohif/",
  showStudyList: true,
  showLoadingIndicator: true,
  showCPUFallbackMessage: true,
  strictZSpacingForVolumeViewport: true,
  investigationalUseDialog: { option: "never" }, // our viewer says so
  extensions: [{ id: "calipers-results", preRegistration: openResultsInOurViewer }],
  modes: [
    {
      id: "calipers",
      // The mode is our own viewer, which the server gives at the mode's address.
      async modeFactory({ loadModules }) {
        const [segmentation] = await loadModules(["@ohif/mode-segmentation"]);
        const { task, modality } = window.calipers;
        return {
          ...segmentation.modeFactory({ modeConfiguration: {} }),
          id: "calipers",
          routeName: "calipers",
          displayName: `Calipers: ${task.replaceAll("-", " ")}`,
          isValidMode: ({ modalities }) => ({
            valid: modalities.split(/[\\/]/).includes(modality),
            description: `The study has no ${modality} images`,
          }),
          onModeEnter: () => location.reload(),
        };
      },
    },
  ],
  defaultDataSourceName: "dicomweb",
  dataSources: [
    {
      namespace: "@ohif/extension-default.dataSourcesModule.dicomweb",
      sourceName: "dicomweb",
      configuration: {
        name: "archive",
        friendlyName: "Archive",
        qidoRoot: window.calipers.archive,
        wadoRoot: window.calipers.archive,
        wadoUriRoot: window.calipers.archive,
        imageRendering: "wadors",
        thumbnailRendering: "wadors",
        qidoSupportsIncludeField: true,
        supportsWildcard: true,
        enableStudyLazyLoad: true,
        bulkDataURI: { enabled: true },
      },
    },
  ],
};
