"""`pleat filter` against SciPy, and its files against tifffile, Pillow and NumPy."""

import gzip
import itertools

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage, signal

BOUNDARIES = ["zero", "reflect", "mirror", "nearest", "wrap"]
PADS = dict(zip(BOUNDARIES, ["constant", "symmetric", "reflect", "edge", "wrap"], strict=True))
RNG = np.random.default_rng(6)


def scipy_result(image, kernel, mode="same", boundary="zero", flip=False):
    image, kernel = image.astype(np.float64), kernel.astype(np.float64)
    if mode == "same":
        function = ndimage.convolve if flip else ndimage.correlate
        return function(image, kernel, mode="constant" if boundary == "zero" else boundary)
    function = signal.convolve2d if flip else signal.correlate2d
    known = {"zero": "fill", "reflect": "symm", "wrap": "wrap"}
    if mode == "valid" or boundary in known:
        return function(image, kernel, mode, known.get(boundary, "fill"))
    # scipy.signal has no such boundary, so NumPy pads.
    padded = np.pad(image, [(taps - 1,) * 2 for taps in kernel.shape], PADS[boundary])
    return function(padded, kernel, "valid")


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    tolerance = 1e-12 if actual.dtype == np.float64 else 1e-5
    assert np.abs(actual - expected).max() <= tolerance * np.abs(expected).max()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("algo", ["auto", "direct", "separable", "fft"])
@pytest.mark.parametrize("mode", ["same", "valid", "full"])
def test_every_mode_and_boundary(pleat, mode, algo, dtype):
    image = RNG.standard_normal((45, 83)).astype(dtype)
    np.save("image.npy", image)
    shapes = [(3, 3), (4, 6), (1, 2), (17, 10)]
    for (r, s), boundary, flip in itertools.product(shapes, BOUNDARIES, [False, True]):
        bank = RNG.standard_normal((5, r, s))
        if algo == "separable":
            bank = bank[:, :, :1] * bank[:, :1, :]
        np.save("bank.npy", bank)
        flags = ["--mode", mode, "--boundary", boundary, "--algo", algo, *["--flip"] * flip]
        pleat("filter", "image.npy", "bank.npy", "--out=out.npy", *flags)
        result = np.load("out.npy")
        assert result.dtype == dtype
        assert_close(result, np.stack([scipy_result(image, k, mode, boundary, flip) for k in bank]))


@pytest.mark.parametrize("boundary", BOUNDARIES)
def test_kernel_larger_than_image(pleat, boundary):
    image, kernel = RNG.random((5, 7)), RNG.random((12, 17))
    np.save("image.npy", image)
    np.save("kernel.npy", kernel)
    pleat("filter", "image.npy", "kernel.npy", "--out=out.npy", "--boundary", boundary)
    assert_close(np.load("out.npy"), scipy_result(image, kernel, "same", boundary))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("algo", ["auto", "direct"])
def test_large_kernel(pleat, algo, dtype):
    image, kernel = RNG.random((700, 900)).astype(dtype), RNG.random((127, 127))
    np.save("image.npy", image)
    np.save("kernel.npy", kernel)
    flags = ["--mode=full", "--flip", "--algo", algo]
    report = pleat("filter", "image.npy", "kernel.npy", "--out=out.npy", *flags)
    assert report["algo"].startswith("fft" if algo == "auto" else algo)
    assert_close(np.load("out.npy"), signal.fftconvolve(image.astype(np.float64), kernel))


def test_named_kernels(pleat):
    image = RNG.random((60, 70))
    np.save("image.npy", image)
    for name, expected in {
        "gaussian:2.3": ndimage.gaussian_filter(image, 2.3),
        "box:4": ndimage.uniform_filter(image, 4),
        "sobel": np.stack([ndimage.sobel(image, axis) for axis in (0, 1)]),
        "sobel-x": ndimage.sobel(image, 1),
        "sobel-y": ndimage.sobel(image, 0),
        "laplacian": ndimage.laplace(image),
    }.items():
        pleat("filter", "image.npy", name, "--out=out.npy", "--boundary=reflect")
        assert_close(np.load("out.npy"), expected)


def check_planes(pleat, path, planes, *flags):
    """Filters the file, whose pixels are `planes`, to .npy and to TIFF."""
    kernel = RNG.random((5, 4))
    np.savetxt("kernel.txt", kernel, header="weights, at random")
    flat = planes.reshape(-1, *planes.shape[-2:])
    expected = np.stack([scipy_result(p, kernel, "same", "wrap") for p in flat])
    for out in ("out.npy", "out.tif"):
        pleat("filter", path, "kernel.txt", "--out", out, "--boundary=wrap", *flags)
    result = np.load("out.npy")
    assert result.dtype == np.promote_types(planes.dtype, np.float32)
    assert_close(result, expected.reshape(planes.shape))
    assert np.array_equal(tifffile.imread("out.tif"), result)


@pytest.mark.parametrize("dtype", ["u1", "u2", "i2", "u4", "f2", "f4", "f8"])
@pytest.mark.parametrize(
    "style",
    [
        {},
        {"bigtiff": True, "byteorder": ">"},
        {"rowsperstrip": 7, "compression": "zlib"},
        {"rowsperstrip": 150, "compression": "zlib"},
        {"tile": (16, 32)},
        {"tile": (48, 16), "compression": "zlib", "bigtiff": True},
    ],
)
def test_tiff(pleat, dtype, style):
    stack = (RNG.random((2, 3, 150, 70)) * 250).astype(dtype)
    memory = "--memory=400K"
    tifffile.imwrite("grey.tif", stack[0, 0], **style)
    check_planes(pleat, "grey.tif", stack[0, 0], memory)
    tifffile.imwrite("pages.tif", stack[0], photometric="minisblack", **style)
    check_planes(pleat, "pages.tif", stack[0], memory)
    tifffile.imwrite("planar.tif", stack, photometric="rgb", planarconfig="separate", **style)
    check_planes(pleat, "planar.tif", stack, memory)
    tifffile.imwrite("colour.tif", np.moveaxis(stack, 1, -1), photometric="rgb", **style)
    check_planes(pleat, "colour.tif", stack, memory)


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "tiff_lzw.tif", "jpeg.tif", "packbits.tif"])
def test_files_of_pillow(pleat, name):
    options = {"compression": name[:-4]} if name.endswith(".tif") else {}
    Image.fromarray(RNG.integers(0, 256, (64, 48, 3), np.uint8)).save(name, **options)
    check_planes(pleat, name, np.moveaxis(np.asarray(Image.open(name)), -1, 0))


@pytest.mark.parametrize("dtype", ["u1", ">u2", "i8", "?", ">f4", "f8", ">f8"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_npy(pleat, dtype, order):
    for shape in [(90, 40), (2, 90, 40), (2, 3, 90, 40)]:
        planes = np.asarray(RNG.integers(0, 200, shape).astype(dtype), order=order)
        np.save("image.npy", planes)
        check_planes(pleat, "image.npy", planes, "--memory=64K")
    with gzip.open("image.npy.gz", "wb") as packed:
        np.save(packed, planes)
    check_planes(pleat, "image.npy.gz", planes)


def test_column_major_bank(pleat):
    image, bank = RNG.random((20, 30)), RNG.random((2, 3, 4))
    np.save("image.npy", image)
    np.save("bank.npy", np.asfortranarray(bank))
    pleat("filter", "image.npy", "bank.npy", "--out=out.npy")
    assert_close(np.load("out.npy"), np.stack([scipy_result(image, k) for k in bank]))
