import os
from typing import Any

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import pleat
from helpers import Array, command, interrupt_when, noise, peak_bytes, variants

pytestmark = pytest.mark.usefixtures("folder")

NUMPY_NAMES: dict[str, Any] = {
    "zero": "constant",
    "reflect": "symmetric",
    "mirror": "reflect",
    "nearest": "edge",
    "wrap": "wrap",
}
IMAGE, KERNEL = noise(2, 13, 17), noise(4, 5).astype(float)


def plain(image: Array, mode: str = "same", boundary: str = "zero", flip: bool = False) -> Array:
    pads = {
        "valid": [(0, 0)] * 2,
        "full": [(n - 1, n - 1) for n in KERNEL.shape],
        "same": [((n - flip) // 2, n - 1 - (n - flip) // 2) for n in KERNEL.shape],
    }[mode]
    padded = np.pad(image.astype(float), [(0, 0)] * (image.ndim - 2) + pads, NUMPY_NAMES[boundary])
    windows = sliding_window_view(padded, KERNEL.shape, (-2, -1))
    return np.tensordot(windows, np.flip(KERNEL) if flip else KERNEL, 2)


def assert_close(actual: Array, expected: Array) -> None:
    assert actual.shape == expected.shape
    share = 1e-11 if actual.dtype == np.float64 else 1e-5
    np.testing.assert_allclose(actual, expected, rtol=0, atol=share * np.abs(expected).max())


@pytest.mark.parametrize("flip", [False, True])
@pytest.mark.parametrize("boundary", NUMPY_NAMES)
@pytest.mark.parametrize("mode", ["same", "valid", "full"])
def test_modes_and_boundaries(mode: Any, boundary: Any, flip: bool) -> None:
    result = pleat.filter(IMAGE, KERNEL, mode, boundary, flip)
    assert_close(result, plain(IMAGE, mode, boundary, flip))


@pytest.mark.parametrize("dtype", "?BbHhIiQqefd")
def test_every_type_in_any_array_is_as_in_the_command(dtype: str) -> None:
    image = (IMAGE * 20 if dtype.islower() else np.abs(IMAGE * 20).round()).astype(dtype)
    np.save("image.npy", image)
    np.save("kernel.npy", KERNEL)
    command("filter", "image.npy", "kernel.npy", "--out", "result.npy")
    expected = np.load("result.npy")
    assert_close(expected, plain(image))
    for array in (image, *variants(image).values()):
        result = pleat.filter(array, KERNEL)
        assert result.dtype == expected.dtype
        assert_close(result, expected)


def test_axes_of_banks_stacks_colours_and_signals() -> None:
    bank, stack = np.stack([KERNEL, 2 * KERNEL]), noise(3, 2, 9, 8).transpose(1, 0, 2, 3)
    assert_close(pleat.filter(stack, bank), np.stack([plain(stack), 2 * plain(stack)]))
    assert pleat.filter(IMAGE[0], bank[:1]).shape == (1, 13, 17)
    assert pleat.filter(IMAGE[0], "sobel").shape == (2, 13, 17)
    assert pleat.filter(IMAGE[0], "gaussian:2").shape == (13, 17)
    colour = np.moveaxis(IMAGE, 0, -1).copy()
    assert_close(pleat.filter(colour, KERNEL, layout="nhwc"), np.moveaxis(plain(IMAGE), 0, -1))
    assert_close(pleat.filter(colour, KERNEL, layout="nchw"), plain(colour))
    broadcast = np.broadcast_to(IMAGE[0, 0], IMAGE.shape)
    assert_close(pleat.filter(broadcast, KERNEL), plain(broadcast))
    assert pleat.filter([1, 2, 3], [1, 10], "full", flip=True).tolist() == [1, 12, 23, 30]


def test_no_image_is_copied() -> None:
    image = np.ones((600, 400, 3), ">i2")[::-2, 100:]
    result = pleat.filter(image, KERNEL, layout="nhwc")
    assert peak_bytes(lambda: pleat.filter(image, KERNEL, layout="nhwc", out=result)) < 30_000


def test_out_may_be_the_image_or_awkward() -> None:
    image = IMAGE.copy()
    assert pleat.filter(image, KERNEL, out=image) is image
    assert_close(image, plain(IMAGE))
    assert_close(pleat.filter(IMAGE, KERNEL, out=np.zeros_like(IMAGE, order="F")), plain(IMAGE))


def test_files() -> None:
    np.save("-image.npy", IMAGE)
    assert_close(pleat.filter("-image.npy", KERNEL, "full", "wrap"), plain(IMAGE, "full", "wrap"))
    report = pleat.filter_file("-image.npy", KERNEL, "result.tif", flip=True, verify=True)
    assert report["shape"] == [2, 13, 17]
    assert_close(pleat.filter("result.tif", "box:1"), plain(IMAGE, flip=True))
    with pytest.raises(pleat.ArgumentError, match="same file"):
        pleat.filter_file("result.tif", "box", "result.tif")
    with pytest.raises(OSError, match=r"nowhere\.png"):
        pleat.filter("nowhere.png", KERNEL)
    assert os.listdir("tmp") == []


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"image": np.ones((8, 8, 3))}, ValueError, "layout='nhwc'"),
        ({"image": np.ones((0, 8))}, ValueError, "no rows"),
        ({"image": np.full((8, 8), 2**53 + 1)}, pleat.UnsupportedError, "the image: .* digits"),
        ({"image": np.ones(8), "kernel": "box"}, ValueError, "1-D"),
        ({"image": np.ones((2, 8)), "mode": "valid"}, pleat.DataError, "larger than the image"),
        ({"kernel": [1, 2]}, ValueError, "RxS"),
        ({"kernel": [[]]}, ValueError, "empty"),
        ({"kernel": [[np.nan]]}, pleat.DataError, "spoil"),
        ({"kernel": "gauss"}, pleat.FileError, "not one of gaussian"),
        ({"kernel": "box\0"}, ValueError, "null"),
        ({"boundary": "constant"}, ValueError, "'zero', 'reflect'"),
        ({"algo": "separable"}, pleat.Error, "separable"),
        ({"memory": 0}, ValueError, "above 0"),
        ({"out": "result.npy"}, TypeError, "filter_file"),
    ],
)
def test_bad_arguments(change: dict[str, Any], error: type[Exception], message: str) -> None:
    with pytest.raises(error, match=message):
        pleat.filter(**{"image": IMAGE, "kernel": KERNEL} | change)


@pytest.mark.usefixtures("ctrl_c")
def test_ctrl_c_stops_it() -> None:
    image = np.ones((16384, 512), np.float32)
    result = np.zeros_like(image)
    interrupt_when(lambda: result[0, 0])
    with pytest.raises(KeyboardInterrupt):
        pleat.filter(image, np.ones((127, 127)), algo="direct", out=result, threads=2)
    assert result[-1, -1] == 0


def test_volumes():
    rng = np.random.default_rng(3)
    volumes, kernels = rng.random((2, 6, 7, 8)), rng.random((2, 2, 3, 4))
    windows = np.lib.stride_tricks.sliding_window_view(volumes, kernels.shape[1:], (1, 2, 3))
    expected = np.einsum("nzyxtrs,ktrs->knzyx", windows, kernels)
    np.testing.assert_allclose(pleat.filter(volumes, kernels, "valid"), expected)
    np.testing.assert_allclose(pleat.filter(volumes, kernels[1], "valid", dims=3), expected[1])
    last = pleat.filter(np.moveaxis(volumes, 0, -1), kernels, "valid", layout="nhwc")
    np.testing.assert_allclose(last, np.moveaxis(expected, 1, -1))
    np.save("kernel.npy", kernels[1])
    pleat.filter_file("kernel.npy", [[1]], "kernel.nii", layout="nchw")
    np.testing.assert_allclose(pleat.filter(volumes, "kernel.nii", "valid"), expected[1])
    mean = pleat.filter(volumes[0], "box:6x7x8", "valid")
    np.testing.assert_allclose(mean, volumes[0].mean(keepdims=True))
    with pytest.raises(ValueError, match="needs a volume"):
        pleat.filter(volumes[0, 0], "gaussian", dims=3)
