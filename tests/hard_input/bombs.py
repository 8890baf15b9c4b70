"""Small files that claim, or inflate to, more than any limit. Each function writes one."""

import io
import re
import struct
import zipfile
import zlib

import cv2
import nibabel
import numpy as np
import openpyxl
import PIL.Image
import pydicom
from pydicom import uid
from videos import write_video

from calipers.images.dicom_writing import write_ultrasound

SIDE = 60_000
SMALL = np.tile(np.arange(64, dtype=np.uint8), (48, 1))
ZLIB, GZIP = b"\x78\x9c", b"\x1f\x8b\x08" + bytes(7)


def deflated(start=b""):
    """A raw deflate stream of `start`, and then 4 GB of zeros."""
    packer = zlib.compressobj(wbits=-15)
    head = packer.compress(start) + packer.flush(zlib.Z_FULL_FLUSH)
    zeros = packer.compress(bytes(1_000_000)) + packer.flush(zlib.Z_FULL_FLUSH)
    return head + 4000 * zeros + packer.flush()


def png_chunk(kind, content):
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))


def png(path):
    header = png_chunk(b"IHDR", struct.pack(">IIB4x", SIDE, SIDE, 8))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + header + png_chunk(b"IDAT", ZLIB + deflated()) + png_chunk(b"IEND", b""))


def png_with_long_comments(path):
    comment = png_chunk(b"zTXt", b"note\0\0" + zlib.compress(7_000_000 * b"a"))
    path.write_bytes(saved("PNG")[:33] + 900 * comment + saved("PNG")[33:])


def png_of_many_bytes(path):
    with path.open("wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n")
        file.truncate(600_000_000)


def patched(data, after, offset, layout, *values):
    data = bytearray(data)
    struct.pack_into(layout, data, data.index(after) + offset, *values)
    return bytes(data)


def saved(kind):
    file = io.BytesIO()
    PIL.Image.fromarray(SMALL).save(file, kind)
    return file.getvalue()


def jpeg(path):
    path.write_bytes(patched(saved("JPEG"), b"\xff\xc0", 5, ">HH", SIDE, SIDE))


def bmp(path):
    path.write_bytes(patched(saved("BMP"), b"BM", 18, "<II", SIDE, SIDE))


def gif(path):
    path.write_bytes(patched(saved("GIF"), b"GIF", 6, "<HH", SIDE, SIDE))


def tiff(path, side=SIDE, pages=1):
    data = ZLIB + deflated()
    tags = {256: side, 257: side, 258: 8, 259: 8, 262: 1, 273: 8, 278: side, 279: len(data)}
    page = struct.pack("<H", len(tags)) + b"".join(struct.pack("<HHII", tag, 4, 1, tags[tag]) for tag in tags)
    starts = [8 + len(data) + index * (len(page) + 4) for index in range(pages)]
    chain = b"".join(page + struct.pack("<I", following) for following in [*starts[1:], 0])
    path.write_bytes(b"II*\0" + struct.pack("<I", starts[0]) + data + chain)


def tiff_of_many_pages(path):
    tiff(path, side=8, pages=200_000)


def nifti(path, shape=(2000, 2000, 1000), offset=352, after=bytes(4)):
    header = nibabel.Nifti1Header()
    header.set_data_shape(shape)
    header["vox_offset"] = offset
    path.write_bytes(GZIP + deflated(header.binaryblock + after))


def nifti_with_data_to_spare(path):
    nifti(path, SMALL.shape[::-1])


def nifti_extension(path):
    nifti(path, (8, 8), 2**31, b"\1\0\0\0" + struct.pack("<ii", 2**31 - 512, 6))


def nrrd(path, sizes="2000 2000 1000", more=""):
    header = f"NRRD0004\ntype: uchar\ndimension: 3\nsizes: {sizes}\nencoding: gzip\n{more}\n"
    path.write_bytes(header.encode() + GZIP + deflated())


def nrrd_read_from_its_end(path):
    nrrd(path, "8 8 8", "byte skip: -1\n")


def nrrd_header(path):
    nrrd(path, "8 8 8", 1_000_000 * "# a comment\n")


def metaimage(path):
    header = "NDims = 3\nDimSize = 2000 2000 1000\nElementType = MET_UCHAR\nCompressedData = True\n"
    path.write_bytes(f"{header}ElementDataFile = LOCAL\n".encode() + ZLIB + deflated())


def dicom(path, syntax=None, **tags):
    dataset = pydicom.dcmread(write_ultrasound(path, SMALL, 0.2))
    if syntax:
        dataset.compress(syntax)
    dataset.update(tags or {"Rows": SIDE, "Columns": SIDE})
    dataset.save_as(path)


def dicom_of_many_frames(path):
    dicom(path, NumberOfFrames=2_000_000_000)


def dicom_rle(path):
    dicom(path, uid.RLELossless)


def dicom_with_long_runs(path):
    dicom(path, uid.RLELossless, Modality="US")
    dataset = pydicom.dcmread(path)
    dataset.PixelData = pydicom.encaps.encapsulate([struct.pack("<2I56x", 1, 64) + 8_000_000 * b"\x81\0"])
    dataset.save_as(path)


def dicom_deflated(path):
    dataset = pydicom.dcmread(write_ultrasound(path, SMALL, 0.2))
    dataset.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    dataset.save_as(path)
    start = 144 + pydicom.dcmread(path).file_meta.FileMetaInformationGroupLength
    data = path.read_bytes()
    path.write_bytes(data[:start] + deflated(zlib.decompress(data[start:], -15)))


def dicom_hiding_a_jpeg(path):
    write_ultrasound(path, SMALL, 0.2, jpeg_quality=90)
    path.write_bytes(patched(path.read_bytes(), b"\xff\xc0", 5, ">HH", SIDE, SIDE))


def dicom_hiding_a_jpeg_ls(path):
    dicom(path, uid.JPEGLSLossless, Modality="US")
    path.write_bytes(patched(path.read_bytes(), b"\xff\xd8\xff\xf7", 7, ">HH", SIDE, SIDE))


def dicom_hiding_a_jpeg_2000(path):
    dicom(path, uid.JPEG2000Lossless, Modality="US")
    path.write_bytes(patched(path.read_bytes(), b"\xff\x4f\xff\x51", 8, ">II", SIDE, SIDE))


def dicom_series(path):
    path.mkdir()
    for index in range(5001):
        (path / f"{index}.dcm").touch()


def video(path, frames=5001):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 25, (16, 16), False)
    for _ in range(frames):
        writer.write(SMALL[:16, :16].copy())
    writer.release()


def video_of_huge_frames(path):
    video(path, frames=1)
    data = patched(path.read_bytes(), b"strf", 12, "<II", 10_000, 10_000)
    path.write_bytes(patched(data, b"\xff\xc0", 5, ">HH", 10_000, 10_000))


def video_that_lists_no_frames(path):
    write_video(path, np.zeros((5001, 16, 16), np.uint8))


def workbook(path, rows=5_000_000 * b"<row/>"):
    plain = io.BytesIO()
    openpyxl.Workbook().save(plain)
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in source.namelist():
            content = re.sub(rb"<sheetData ?/>|<sheetData></sheetData>", b"<sheetData>@</sheetData>", source.read(name))
            archive.writestr(name, content.replace(b">@<", b">" + rows + b"<"))


def workbook_of_far_cells(path):
    workbook(path, b"".join(b'<row r="%d"><c r="XFD%d"><v>1</v></c></row>' % (row, row) for row in range(1, 9999)))


def deep_xml(path):
    path.write_text(1_000_000 * "<a>" + 1_000_000 * "</a>")


def wide_xml(path):
    path.write_text("<a>" + 10_000_000 * "<b/>" + "</a>")


def xml_entities(path):
    entities = "".join(f'<!ENTITY e{level + 1} "{10 * f"&e{level};"}">' for level in range(10))
    path.write_text(f'<!DOCTYPE a [<!ENTITY e0 "ha">{entities}]><a>&e10;</a>')


def long_table(path):
    path.write_text("file,pixel_size_mm\n" + 5_000_000 * "a,1\n")


def wide_table(path):
    path.write_text("file,pixel_size_mm\na,1" + 20_000_000 * ",")
