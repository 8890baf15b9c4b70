"""MONAI Label's stock Slicer module, run on slicer-core with stand-ins for Qt and `slicer.util`.

The scene, its volumes, segments and points, and every handler are the real ones. A Python that has slicer-core runs
this with the folder of the module and of our packages, and `slicer_app.Slicer` calls `Desktop` through its pipes.
"""

import json
import sys
import tempfile
import traceback
from pathlib import Path
from types import ModuleType, SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import slicer
import vtk
from vtkmodules.util.numpy_support import vtk_to_numpy

MODULE, PACKAGES, SCRATCH = map(Path, sys.argv[1:])
sys.path += [str(MODULE), str(PACKAGES)]  # for SimpleITK and requests
import SimpleITK  # noqa: E402

# As the module's settings panel registers them.
SETTINGS = {"autoRunSegmentationOnNextSample": False, "allowOverlappingSegments": False, "fileExtension": ".nii.gz"}
dialogs = []

scene = slicer.mrmlScene = slicer.vtkMRMLScene()
application = slicer.vtkSlicerApplicationLogic()
application.SetMRMLScene(scene)
volumes, segmentations, markups = logics = (
    slicer.vtkSlicerVolumesLogic(),
    slicer.vtkSlicerSegmentationsModuleLogic(),
    slicer.vtkSlicerMarkupsLogic(),
)
for logic in logics:
    logic.SetMRMLApplicationLogic(application)
    logic.SetMRMLScene(scene)


class Widget(MagicMock):
    def __bool__(self):
        return True


class Combo:
    def __init__(self):
        self.items, self.currentIndex = [], -1

    def __getattr__(self, name):
        return Widget()

    count = property(lambda self: len(self.items))
    currentText = property(
        lambda self: self.itemText(self.currentIndex), lambda self, text: self.setCurrentIndex(self.findText(text))
    )

    def clear(self):
        self.items, self.currentIndex = [], -1

    def addItem(self, text, *data):
        self.items.append(text)
        self.currentIndex = max(self.currentIndex, 0)

    def itemText(self, index):
        return self.items[index] if 0 <= index < len(self.items) else ""

    def findText(self, text):
        return self.items.index(text) if text in self.items else -1

    def setCurrentIndex(self, index):
        self.currentIndex = index


class Table:
    def __init__(self):
        self.clear()

    def __getattr__(self, name):
        return Widget()

    def clear(self):
        self.items, self.widgets, self.rowCount = {}, {}, 0

    def setRowCount(self, count):
        self.rowCount = count

    def setItem(self, row, column, item):
        self.items[row, column] = item

    def setCellWidget(self, row, column, widget):
        self.widgets[row, column] = widget

    def item(self, *cell):
        return self.items.get(cell)

    def cellWidget(self, *cell):
        return self.widgets[cell]


class Editor:
    """The embedded Segment Editor, on the logic that Slicer's own widget uses."""

    def __init__(self):
        self.logic = slicer.vtkSlicerSegmentEditorLogic()
        self.logic.SetMRMLScene(scene)

    def __getattr__(self, name):
        return Widget()

    def setMRMLSegmentEditorNode(self, node):
        self.node = node
        self.logic.SetSegmentEditorNode(node)

    def setSegmentationNode(self, node):
        self.node.SetAndObserveSegmentationNode(node)

    def setSourceVolumeNode(self, node):
        self.node.SetAndObserveSourceVolumeNode(node)

    def setCurrentSegmentID(self, name):
        self.node.SetSelectedSegmentID(name)

    def effectByName(self, name):
        return self

    def selectedSegmentLabelmap(self):
        self.logic.UpdateSelectedSegmentLabelmap()
        return self.logic.GetSelectedSegmentLabelmap()

    def modifySelectedSegmentByLabelmap(self, labelmap, mode):
        segmentation, name = self.node.GetSegmentationNode(), self.node.GetSelectedSegmentID()
        self.logic.ModifySegmentByLabelmap(segmentation, name, labelmap, mode, False, False)


class Observing:
    def __init__(self):
        self.observations = {}

    def addObserver(self, node, event, method):
        self.observations[node, event, method] = node.AddObserver(event, method)

    def removeObserver(self, node, event, method):
        node.RemoveObserver(self.observations.pop((node, event, method), 0))


class ModuleWidget:
    def __init__(self, parent):
        self.parent = self.layout = self.resourcePath = Widget()

    def setup(self):
        pass


class ModuleLogic:
    def getParameterNode(self):
        kind = "vtkMRMLScriptedModuleNode"
        return scene.GetFirstNodeByClass(kind) or scene.AddNewNodeByClass(kind)


def save_node(node, path):
    storage = node.CreateDefaultStorageNode()
    storage.SetFileName(path)
    assert storage.WriteData(node)


def push_labels(image, node, className):
    """sitkUtils also goes through Slicer's volume reader."""
    SimpleITK.WriteImage(image, SCRATCH / "pushed.nrrd")
    return volumes.AddArchetypeVolume(str(SCRATCH / "pushed.nrrd"), "pushed", 5)


def show(kind):
    return lambda text, detailedText="": dialogs.append({"kind": kind, "text": text, "details": detailedText})


def values_of(data):
    return vtk_to_numpy(data.GetPointData().GetScalars()).reshape(*data.GetDimensions()[::-1], -1)[..., 0]


ui = Widget(configTable=Table(), embeddedSegmentEditorWidget=Editor())
for name in (
    *("segmentationModelSelector", "deepgrowModelSelector", "scribblesMethodSelector", "labelComboBox", "strategyBox"),
    *("scribLabelComboBox", "appComboBox", "trainerBox", "optionsSection", "optionsName", "inputSelector"),
):
    setattr(ui, name, Combo())
ui.freezeUpdateCheckBox.checked = False
ui.sam2PlaceWidget.currentNode.return_value = ui.scribblesPlaceWidget.currentNode.return_value = None
slicer.app, slicer.qSlicerSegmentEditorAbstractEffect = Widget(), slicer.vtkSlicerSegmentEditorLogic
slicer.modules = SimpleNamespace(segmentations=SimpleNamespace(logic=lambda: segmentations))
slicer.util = Widget(
    VTKObservationMixin=Observing,
    childWidgetVariables=lambda widget: ui,
    settingsValue=lambda key, default, converter=None: SETTINGS.get(key.removeprefix("MONAILabel/"), default),
    tempDirectory=lambda key: tempfile.mkdtemp(prefix=key, dir=SCRATCH),
    getNodesByClass=lambda kind: list(scene.GetNodesByClass(kind)),
    loadVolume=lambda path: volumes.AddArchetypeVolume(path, Path(path).name.partition(".")[0], 4),
    loadMarkups=markups.LoadMarkups,
    saveNode=save_node,
    errorDisplay=show("error"),
    warningDisplay=show("warning"),
    infoDisplay=show("info"),
)
scripted = ModuleType("ScriptedLoadableModule")
scripted.ScriptedLoadableModule = scripted.ScriptedLoadableModuleTest = object
scripted.ScriptedLoadableModuleWidget, scripted.ScriptedLoadableModuleLogic = ModuleWidget, ModuleLogic
qt = Widget(QDialog=object, QComboBox=Combo, QCheckBox=type("CheckBox", (), {}))
qt.QTableWidgetItem = lambda text: Widget(text=lambda: text)
qt.QSettings().value.return_value = None
sys.modules |= {
    "qt": qt,
    "ctk": Widget(ctkSettingsPanel=object),
    "SampleData": Widget(),
    "sitkUtils": SimpleNamespace(PushVolumeToSlicer=push_labels),
    "vtkSegmentationCore": slicer,
    "slicer.util": slicer.util,
    "slicer.i18n": SimpleNamespace(tr=str, translate=lambda context, text: text),
    "slicer.ScriptedLoadableModule": scripted,
}
import MONAILabel  # noqa: E402


class Desktop:
    """What a person does and sees. Voxels are (column, row, slice) of the volume as Slicer holds it."""

    def __init__(self):
        self.module = MONAILabel.MONAILabelWidget()
        self.module.setup()

    def connect(self, url, **settings):
        SETTINGS.update({"clientId": "user-xyz", "fileExtension": ".nii.gz", "allowOverlappingSegments": False})
        SETTINGS.update(settings)
        ui.serverComboBox.currentText = url
        self.close_scene()
        self.module.onClickFetchInfo()
        # The module remembers the choices made on the last server, which this one may not offer.
        for box in (ui.deepgrowModelSelector, ui.segmentationModelSelector, ui.trainerBox, ui.strategyBox):
            box.setCurrentIndex(0)
        self.module.updateParameterNodeFromGUI()

    def close_scene(self):
        scene.Clear(0)

    def press(self, handler):
        getattr(self.module, handler)()

    def next_sample(self, strategy="first"):
        ui.strategyBox.currentText = strategy
        self.module.onNextSampleButton()
        return self.module.current_sample and self.module.current_sample["id"]

    def open(self, path, name):
        """File, Add Data."""
        self.close_scene()
        volumes.AddArchetypeVolume(path, name, 0 if path.endswith(".dcm") else 4)
        self.module.updateGUIFromParameterNode()

    def rename(self, name):
        self.module._volumeNode.SetName(name)

    def choose_model(self, name):
        ui.deepgrowModelSelector.currentText = name
        self.module.updateParameterNodeFromGUI()

    def click(self, segment, voxel, inside=True):
        ui.labelComboBox.currentText = segment
        assert ui.labelComboBox.currentText == segment
        self.module.onSelectLabel()
        assert inside or not self.module.deepedit_multi_label, "the panel has no outside points"
        points = self.module.dgPositivePointListNode if inside else self.module.dgNegativePointListNode
        self.module.ignorePointListNodeAddEvent = True
        points.GetDisplayNode().SetActiveControlPoint(points.AddControlPoint(self.position(voxel)))
        self.module.ignorePointListNodeAddEvent = False
        self.module.onDeepGrowPointListNodeModified(points, None)

    def delete_last_point(self):
        points = self.module.dgPositivePointListNode
        points.RemoveNthControlPoint(points.GetNumberOfControlPoints() - 1)
        self.module.onUpdateDeepgrow()

    def brush(self, segment, first, last):
        """Paint the box between two voxels."""
        stroke = segmentations.CreateOrientedImageDataFromVolumeNode(self.module._volumeNode)
        stroke.AllocateScalars(vtk.VTK_UNSIGNED_CHAR, 1)
        values = values_of(stroke)
        values[:] = 0
        values[tuple(slice(low, high + 1) for low, high in zip(first[::-1], last[::-1], strict=True))] = 1
        editor = ui.embeddedSegmentEditorWidget
        editor.setCurrentSegmentID(segment)
        editor.modifySelectedSegmentByLabelmap(stroke, editor.logic.ModificationModeAdd)

    def position(self, voxel):
        self.module._volumeNode.GetIJKToRASMatrix(matrix := vtk.vtkMatrix4x4())
        return matrix.MultiplyPoint([*voxel, 1])[:3]

    def screen(self):
        """Each segment by itself, so that any overlap shows, with the volume and its (column, row, slice) to RAS."""
        volume, node, shown = self.module._volumeNode, self.module._segmentNode, {}
        for name in node.GetSegmentation().GetSegmentIDs():
            labels = slicer.vtkOrientedImageData()
            node.GetBinaryLabelmapRepresentation(name, labels)
            grid, placed = segmentations.CreateOrientedImageDataFromVolumeNode(volume), slicer.vtkOrientedImageData()
            resampling = slicer.vtkOrientedImageDataResample
            if labels.IsEmpty() or not resampling.ResampleOrientedImageToReferenceOrientedImage(labels, grid, placed):
                shown[name] = np.zeros(grid.GetDimensions()[::-1], bool)
            else:
                shown[name] = values_of(placed) > 0
        volume.GetIJKToRASMatrix(matrix := vtk.vtkMatrix4x4())
        affine = [[matrix.GetElement(row, column) for column in range(4)] for row in range(4)]
        np.savez(SCRATCH / "screen.npz", pixels=values_of(volume.GetImageData()), affine=affine, **shown)

    def captions(self):
        return [node.GetName() for node in scene.GetNodesByClass("vtkMRMLMarkupsLineNode")]

    def choose_training_action(self, action):
        ui.optionsSection.currentText = "train"
        self.module.onSelectOptionsSection(ui.optionsSection.currentIndex)
        ui.configTable.cellWidget(0, 1).currentText = action
        assert ui.configTable.cellWidget(0, 1).currentText == action

    def tick(self):
        """Fire the timer that follows a training job. Returns whether it goes on."""
        if self.module.timer:
            self.module.monitorTraining()
        return bool(self.module.timer)

    def app_name(self):
        return ui.appComboBox.currentText


if __name__ == "__main__":
    answers, sys.stdout = sys.stdout, sys.stderr
    desktop = Desktop()
    for line in sys.stdin:
        method, arguments, options = json.loads(line)
        dialogs.clear()
        try:
            answer = {"value": getattr(desktop, method)(*arguments, **options)}
        except Exception:
            answer = {"fault": traceback.format_exc()}
        print("answer", json.dumps(answer | {"dialogs": dialogs}), file=answers, flush=True)
