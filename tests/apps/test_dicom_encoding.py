"""Our encoder and our concepts, against pydicom's and highdicom's."""

import highdicom
import numpy as np
import pytest
from pydicom import Dataset, uid
from pydicom.sr.codedict import codes

from calipers.core.measurement import Code
from calipers.outputs import dicom_content, dicom_seg
from calipers.outputs.dicom_common import encoded
from calipers.outputs.dicom_encoding import dataset_of, file_bytes

INSTANCE = {"SOPClassUID": uid.ComprehensiveSRStorage, "SOPInstanceUID": "1.2.3"}
VALUES = {
    "PatientName": "Müller^Zoë=山田",
    "PatientID": "odd",
    "PatientSex": "",
    "ImageType": ["DERIVED", "PRIMARY"],
    "SeriesNumber": 9001,
    "PixelSpacing": [0.15, 12.5],
    "Rows": 65535,
    "DimensionIndexValues": [1, 70_000],
    "GraphicData": [0.5, 1.25],
    "FloatingPointValue": 1 / 3,
    "DimensionIndexPointer": "TemporalPositionIndex",
    "TextValue": "a line\nand a long one " + "x" * 70_001,
    "ReferencedSOPInstanceUID": "1.2.345",
    "ReferencedSOPSequence": [],
}


def random_item(rng, depth):
    item = {keyword: VALUES[keyword] for keyword in rng.permutation(list(VALUES))[: rng.integers(len(VALUES))].tolist()}
    if depth:
        item["ContentSequence"] = [random_item(rng, depth - 1) for _ in range(rng.integers(3))]
    return item


def by_pydicom(item):
    dataset = Dataset()
    for keyword, value in item.items():
        setattr(dataset, keyword, list(map(by_pydicom, value)) if keyword.endswith("Sequence") else value)
    return dataset


@pytest.mark.parametrize("seed", range(10))
def test_the_bytes_are_those_that_pydicom_writes(seed):
    item = INSTANCE | random_item(np.random.default_rng(seed), depth=3)
    ours, theirs = dataset_of(item), by_pydicom(item | {"SpecificCharacterSet": "ISO_IR 192"})
    theirs.preamble, theirs.file_meta = bytes(128), ours.file_meta
    assert file_bytes(item) == encoded(theirs)


def test_a_number_too_long_for_its_type_is_rounded_and_none_is_left_out():
    dataset = dataset_of(INSTANCE | {"SliceThickness": 1 / 3, "Rows": None})
    assert str(dataset.SliceThickness) == "0.33333333333333"
    assert "Rows" not in dataset


@pytest.mark.parametrize("value", ["69536005", "A-CODE-OF-MORE-THAN-16", "urn:lex:us:federal:codified.regulation"])
def test_a_concept_is_stored_as_highdicom_stores_it(value):
    (ours,) = dataset_of(INSTANCE | {"ConceptCodeSequence": Code(value, "SCT", "Head")}).ConceptCodeSequence
    assert list(ours) == list(highdicom.sr.CodedConcept(value, "SCT", "Head"))


def test_the_standard_s_concepts_have_the_standard_s_meanings():
    standard = {code.value: code.meaning.lower() for code in codes.DCM.concepts.values()}
    named = (each for module in (dicom_content, dicom_seg) for each in vars(module).values())
    ours = {each.value: each.meaning.lower() for each in named if isinstance(each, Code) and each.scheme == "DCM"}
    assert len(ours) > 20
    assert ours == {value: standard[value] for value in ours}


def test_colours_are_highdicom_s():
    for colour in [(0, 0, 0), (255, 255, 255), *np.random.default_rng(0).integers(256, size=(20, 3)).tolist()]:
        assert dicom_seg._cielab(colour) == list(highdicom.color.CIELabColor.from_rgb(*colour).value)
