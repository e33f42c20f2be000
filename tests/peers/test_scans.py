"""Scans and their results against nibabel, tifffile and Pillow."""

import itertools
import os

import nibabel
import numpy as np
import onnx
import pytest
import tifffile
from nibabel.orientations import axcodes2ornt, io_orientation, ornt_transform
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

RNG = np.random.default_rng(19)
OBLIQUE = np.array([[0.1, -2, 0.2, 5], [1.5, 0.1, 0, -7], [0, 0.3, 3, 9], [0, 0, 0, 1]])
AS_STORED = ["--standardize", "none"]


def save_pointwise(weights, bias, axes):
    """A network of one 1x1 convolution, for any size."""
    weights = np.asarray(weights, np.float32)
    sizes = ["D", "H", "W"][-axes:]
    ends = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["N", channels, *sizes])
        for name, channels in zip("yx", weights.shape, strict=True)
    ]
    constants = [
        numpy_helper.from_array(weights.reshape(weights.shape + (1,) * axes), "w"),
        numpy_helper.from_array(np.asarray(bias, np.float32), "b"),
    ]
    node = helper.make_node("Conv", ["x", "w", "b"], ["y"])
    graph = helper.make_graph([node], "pointwise", ends[1:], ends[:1], constants)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), "net.onnx")


def copy(pleat, source, result, channels, axes):
    save_pointwise(np.eye(channels), np.zeros(channels), axes)
    pleat("predict", "net.onnx", source, "--task", "image", "--out", result, *AS_STORED)


def threshold(pleat, source, result, channels, axes, white=1):
    """Class 1 is where the first channel is over 100.5. A network sees a picture's white as 1."""
    save_pointwise([np.zeros(channels), np.eye(channels)[0]], [0, -100.5 / white], axes)
    pleat("predict", "net.onnx", source, "--task", "segment", "--out", result, *AS_STORED)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    ("kind", "name", "shape", "dtype", "has_sform"),
    [
        (nibabel.Nifti1Image, "a.nii.gz", (5, 6, 7), "i2", True),
        (nibabel.Nifti1Image, "a.nii", (5, 6, 7, 2), "u1", False),
        (nibabel.Nifti2Image, "a.nii", (5, 6, 7, 1, 3), "f8", True),
        (nibabel.Nifti2Image, "a.nii.gz", (5, 6, 7, 1), "u4", False),
        (nibabel.Nifti1Pair, "a.hdr", (5, 6), "f4", True),
        (nibabel.Nifti2Pair, "a.hdr.gz", (5, 6, 7), "i2", False),
    ],
)
def test_nifti_results_have_the_affine(pleat, order, kind, name, shape, dtype, has_sform):
    made = kind(RNG.normal(100, 50, shape), OBLIQUE, kind.header_class(endianness=order))
    made.set_data_dtype(dtype)
    made.set_qform(OBLIQUE, 1)
    made.set_sform(OBLIQUE if has_sform else None, 2 * has_sform)
    made.header.set_xyzt_units("micron")
    made.to_filename(name)
    scan = nibabel.load(name)
    channels, axes = int(np.prod(shape[3:])), min(len(shape), 3)
    copy(pleat, name, "copy.nii", channels, axes)
    threshold(pleat, name, "mask.nii.gz", channels, axes)

    copied, mask = nibabel.load("copy.nii"), nibabel.load("mask.nii.gz")
    for result in copied, mask:
        assert np.array_equal(result.affine, scan.affine)
        assert np.array_equal(result.get_qform(), scan.get_qform())
        assert result.header.get_xyzt_units()[0] == "micron"
    assert copied.shape == shape
    assert mask.shape == (shape if channels == 1 else shape[:3])
    np.testing.assert_allclose(copied.get_fdata(), scan.get_fdata(), rtol=1e-6, atol=1e-5)
    first = scan.get_fdata().reshape(*mask.shape, channels)[..., 0]
    assert mask.get_data_dtype() == np.uint8
    assert np.array_equal(mask.dataobj, first > 100.5)


def test_every_orientation_gets_the_same_mask(pleat):
    def ball(shape, spacing):
        places = np.meshgrid(*(np.linspace(-1, 1, size) for size in shape), indexing="ij")
        inside = sum((x - RNG.uniform(-0.3, 0.3)) ** 2 for x in places) < 0.3
        affine = np.diag([*spacing, 1])
        values = 100 * inside + RNG.normal(0, 20, shape)
        return [nibabel.Nifti1Image(x.astype("f4"), affine) for x in (values, inside)]

    for folder in "data/images", "data/labels", "scans":
        os.makedirs(folder)
    for i in range(6):
        for folder, volume in zip(["images", "labels"], ball((16, 16, 16), (1, 1, 1)), strict=True):
            volume.to_filename(f"data/{folder}/{i}.nii.gz")
    pleat("train", "unet", "--data", "data", "--steps", 60, "--out", "m.safetensors")

    scan, truth = ball((23, 12, 19), (0.7, 1.4, 0.9))
    ways = [
        "".join(letters)
        for pairs in itertools.permutations(["RL", "AP", "SI"])
        for letters in itertools.product(*pairs)
    ]
    for way in ways:
        turn = ornt_transform(io_orientation(scan.affine), axcodes2ornt(way))
        scan.as_reoriented(turn).to_filename(f"scans/{way}.nii.gz")
    pleat("predict", "m.safetensors", "scans", "--out", "masks")
    masks = [nibabel.as_closest_canonical(nibabel.load(f"masks/{way}.nii.gz")) for way in ways]
    assert np.mean(masks[0].get_fdata() == truth.get_fdata()) > 0.95
    for mask in masks:
        np.testing.assert_allclose(mask.affine, scan.affine, atol=1e-5)
        assert np.array_equal(mask.dataobj, masks[0].dataobj)


GEOTIFF = [
    (33550, "d", 3, (10, 10, 0)),
    (33922, "d", 6, (0, 0, 0, 500000, 4000000, 0)),
    (34735, "H", 12, (1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, 32633)),
]
IMAGEJ = {"imagej": True, "resolution": (2, 4)}


@pytest.mark.parametrize(
    ("axes", "options", "facts"),
    [
        ("YX", {"tile": (16, 16), "bigtiff": True, "compression": "zlib"}, {}),
        ("YXS", {"extratags": GEOTIFF}, {}),
        ("SYX", {"planarconfig": "separate", "photometric": "minisblack"}, {}),
        ("ZYX", {}, {}),
        ("ZCYX", IMAGEJ, {"spacing": 3, "unit": "um"}),
        ("CZYX", {"ome": True}, {"PhysicalSizeX": 0.5, "PhysicalSizeZ": 2}),
    ],
)
def test_raster_results_have_the_axes_and_tags(pleat, axes, options, facts):
    sizes = {"C": 2, "S": 3, "Z": 5, "Y": 20, "X": 30}
    values = RNG.integers(0, 256, [sizes[axis] for axis in axes], np.uint8)
    tifffile.imwrite("a.tif", values, metadata={"axes": axes, **facts}, **options)
    first = values[tuple(0 if axis in "CS" else slice(None) for axis in axes)]
    copy(pleat, "a.tif", "copy.tif", values.size // first.size, first.ndim)
    threshold(pleat, "a.tif", "mask.tif", values.size // first.size, first.ndim, 255)

    for name, expected in ("copy.tif", values), ("mask.tif", first > 100):
        with tifffile.TiffFile("a.tif") as scan, tifffile.TiffFile(name) as result:
            assert np.array_equal(result.asarray(), expected)
            assert result.series[0].axes == (axes if expected is values else "ZYX"[-first.ndim :])
            assert result.geotiff_metadata == scan.geotiff_metadata
            assert result.pages[0].resolution == scan.pages[0].resolution
            assert (result.is_imagej, result.is_ome) == (scan.is_imagej, scan.is_ome)
            text = result.pages[0].description.replace('"', "")
            assert all(f"{key}={value}" in text for key, value in facts.items())


@pytest.mark.parametrize(("shape", "dtype"), [((20, 30, 3), "u1"), ((20, 30), "u2")])
def test_pillow_reads_png_results(pleat, shape, dtype):
    values = RNG.integers(0, 200 * np.dtype(dtype).itemsize, shape).astype(dtype)
    Image.fromarray(values).save("a.png")
    planes = values.reshape(20, 30, -1)
    copy(pleat, "a.png", "copy.png", planes.shape[2], 2)
    threshold(pleat, "a.png", "mask.png", planes.shape[2], 2, np.iinfo(dtype).max)
    assert np.array_equal(Image.open("copy.png"), values)
    assert np.array_equal(Image.open("mask.png"), planes[..., 0] > 100)
