"""What `pleat filter` makes of an image's tags, against tifffile and Pillow."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, ImageOps
from scipy import ndimage

RNG = np.random.default_rng(1)
Pleat = Callable[..., dict[str, Any]]


def check_picture(pleat: Pleat, path: str, shown: Any, tolerance: float = 1e-3) -> None:
    """Both kinds of result are the filtered `shown`, whose last axes are its rows and columns."""
    kernel = RNG.random((3, 4))
    kernel /= kernel.sum()
    np.save("kernel.npy", kernel)
    planes = np.asarray(shown, np.float64)
    weights = kernel.reshape((1,) * (planes.ndim - 2) + kernel.shape)
    expected = ndimage.correlate(planes, weights, mode="constant")
    for name, read in ("out.npy", np.load), ("out.tif", tifffile.imread):
        pleat("filter", path, "kernel.npy", "--out", name)
        assert read(name).shape == expected.shape
        np.testing.assert_allclose(read(name), expected, rtol=1e-6, atol=tolerance)


def channels_first(picture: Image.Image) -> Any:
    return np.moveaxis(np.asarray(picture), -1, 0)


@pytest.mark.parametrize("mode", ["P", "CMYK", "LAB", "YCbCr", "RGBA"])
@pytest.mark.parametrize("compression", ["raw", "tiff_lzw"])
def test_colours(pleat: Pleat, mode: str, compression: str) -> None:
    noise = Image.fromarray(RNG.integers(30, 226, (41, 53, 3), np.uint8))
    picture = noise.convert(mode)
    picture.save("in.tif", compression=compression)
    if mode == "LAB":  # Pillow's own conversion interpolates in a coarse table
        profiles = ImageCms.createProfile("LAB"), ImageCms.createProfile("sRGB")
        exact = ImageCms.buildTransform(*profiles, mode, "RGB", flags=ImageCms.Flags.NOOPTIMIZE)
        picture = exact.apply(picture)
    shown = channels_first(picture if mode == "RGBA" else picture.convert("RGB"))
    check_picture(pleat, "in.tif", shown, 1e-3 if mode in ("P", "RGBA") else 1.5)
    with tifffile.TiffFile("out.tif") as result:
        assert result.pages[0].photometric == tifffile.PHOTOMETRIC.RGB


@pytest.mark.parametrize("dtype", ["u1", "?"])
def test_min_is_white(pleat: Pleat, dtype: str) -> None:
    tifffile.imwrite("in.tif", RNG.integers(0, 3, (20, 21)).astype(dtype), photometric="miniswhite")
    check_picture(pleat, "in.tif", Image.open("in.tif"))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation(pleat: Pleat, orientation: int) -> None:
    pixels = RNG.integers(0, 256, (40, 1100, 3), np.uint8)
    tifffile.imwrite("in.tif", pixels, extratags=[(274, "H", 1, orientation)], compression="zlib")
    picture = Image.fromarray(pixels)
    picture.getexif()[274] = orientation
    check_picture(pleat, "in.tif", channels_first(ImageOps.exif_transpose(picture)))


@pytest.mark.parametrize(
    "style",
    [
        {},
        {"truncate": True},
        {"truncate": True, "byteorder": ">"},
        {"imagej": True},
        {"imagej": True, "truncate": True},
        {"ome": True},
    ],
)
def test_stack(pleat: Pleat, style: dict[str, Any]) -> None:
    stack = RNG.integers(0, 4096, (2, 3, 2, 16, 17), np.uint16)
    key = "PhysicalSizeZ" if "ome" in style else "spacing"
    metadata = {"axes": "TZCYX", key: 0.3}
    tifffile.imwrite("in.tif", stack, metadata=metadata, resolution=(4, 5), **style)
    check_picture(pleat, "in.tif", stack)
    with tifffile.TiffFile("in.tif") as image, tifffile.TiffFile("out.tif") as result:
        assert (result.series[0].axes, result.series[0].kind) == ("TZCYX", image.series[0].kind)
        assert result.pages[0].resolution == (4, 5)
        assert key in result.pages[0].description
    pleat("filter", "in.tif", "sobel", "--out=bank.tif")
    with tifffile.TiffFile("bank.tif") as result:
        assert (result.series[0].axes, result.series[0].shape) == ("QTZCYX", (2, *stack.shape))
        assert result.shaped_metadata[0][key] == 0.3


@pytest.mark.parametrize("style", [{}, {"imagej": True}, {"ome": True}])
def test_stack_of_rgb(pleat: Pleat, style: dict[str, Any]) -> None:
    stack = RNG.integers(0, 256, (2, 5, 16, 17, 3), np.uint8)
    tifffile.imwrite("in.tif", stack, photometric="rgb", metadata={"axes": "TZYXS"}, **style)
    check_picture(pleat, "in.tif", np.moveaxis(stack, -1, 2))
    with tifffile.TiffFile("out.tif") as result:
        assert result.series[0].axes == "TZSYX"


def test_terrain(pleat: Pleat) -> None:
    heights = RNG.uniform(100, 200, (30, 30)).astype(np.float32)
    heights[:, :8] = -9999
    tags = [
        (33550, "d", 3, (30, 30, 0)),
        (33922, "d", 6, (0, 0, 0, 500000, 4100000, 0)),
        (34735, "H", 8, (1, 1, 0, 1, 3072, 0, 1, 32633)),
        (42113, "s", 0, "-9999"),
    ]
    tifffile.imwrite("in.tif", heights, extratags=tags)
    check_picture(pleat, "in.tif", np.where(heights == -9999, np.nan, heights))
    pleat("filter", "in.tif", "box:5", "--mode=valid", "--out=out.tif")
    with tifffile.TiffFile("out.tif") as result:
        assert result.geotiff_metadata["ModelTiepoint"] == [0, 0, 0, 500060, 4099940, 0]
        assert result.geotiff_metadata["ProjectedCSTypeGeoKey"] == 32633
        assert np.isnan(result.pages[0].nodata)
