"""Open an image, a mask and markups with 3D Slicer's own libraries, and export the mask as its Submit button does.

Run by a Python that has slicer-core: slicer_round_trip.py FOLDER MARKUPS
"""

import json
import sys
from pathlib import Path

import numpy as np
import slicer
import vtk
from vtkmodules.util.numpy_support import vtk_to_numpy

folder = Path(sys.argv[1])
scene, application = slicer.vtkMRMLScene(), slicer.vtkSlicerApplicationLogic()
application.SetMRMLScene(scene)
volumes, segmentations, markups = logics = (
    slicer.vtkSlicerVolumesLogic(),
    slicer.vtkSlicerSegmentationsModuleLogic(),
    slicer.vtkSlicerMarkupsLogic(),
)
for logic in logics:
    logic.SetMRMLApplicationLogic(application)
    logic.SetMRMLScene(scene)

image = volumes.AddArchetypeVolume(str(folder / "image.nrrd"), "image", 4)
segmentation = scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
segmentation.CreateDefaultDisplayNodes()
segmentation.SetReferenceImageGeometryParameterFromVolumeNode(image)
names = vtk.vtkStringArray()
for name in ("lumen", "wall"):
    segmentation.GetSegmentation().AddEmptySegment(name, name)
    names.InsertNextValue(name)
mask = volumes.AddArchetypeVolume(str(folder / "mask.nrrd"), "mask", 5)
segmentations.ImportLabelmapToSegmentationNode(mask, segmentation, names)

exported = scene.AddNewNodeByClass("vtkMRMLLabelMapVolumeNode")
segmentations.ExportSegmentsToLabelmapNode(segmentation, names, exported, image)
for node, name in ((exported, "exported.nii.gz"), (segmentation, "exported.seg.nrrd")):
    storage = node.CreateDefaultStorageNode()
    storage.SetFileName(str(folder / name))
    assert storage.WriteData(node)

markups.LoadMarkups(sys.argv[2])
data = exported.GetImageData()
values = vtk_to_numpy(data.GetPointData().GetScalars()).reshape(data.GetDimensions()[::-1])
seen = {
    "voxel_counts": np.bincount(values.ravel()).tolist(),
    "first_lumen_voxel": np.argwhere(values == 1)[0].tolist(),
    "markups": [node.GetName() for node in scene.GetNodesByClass("vtkMRMLMarkupsNode")],
}
(folder / "seen.json").write_text(json.dumps(seen))
