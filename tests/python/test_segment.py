"""Masks and images from Python."""

import gc
import struct
from pathlib import Path

import numpy as np
import pytest

import pleat
from helpers import command, describe, noise, variants

pytestmark = pytest.mark.usefixtures("folder")

QUICK = {"width": 4, "batch": 2, "lr": 0.03, "epochs": 2, "threads": 1, "progress": False}


def boxes(shape, seed):
    """Noise with a bright box, labelled 5."""
    mask = np.zeros(shape, np.uint8)
    corner = np.random.default_rng(seed).integers(0, np.array(shape) // 2)
    mask[tuple(slice(at, at + n // 2) for at, n in zip(corner, shape, strict=True))] = 5
    return noise(*shape, seed=seed) + mask, mask


def dice(a, b):
    return 2 * np.sum((a == 5) & (b == 5)) / (np.sum(a == 5) + np.sum(b == 5))


def nifti(values, spacing=(1, 1, 1)):
    """The bytes of a file in RAS, of an array in nibabel's order."""
    header = bytearray(352)
    struct.pack_into("<i", header, 0, 348)
    struct.pack_into("<8h", header, 40, 3, *values.shape, 1, 1, 1, 1)
    struct.pack_into("<3h4f", header, 70, 16, 32, 0, 1, *spacing)
    struct.pack_into("<f", header, 108, 352)
    struct.pack_into("<h", header, 254, 1)
    struct.pack_into("<12f", header, 280, *(np.eye(3, 4) * [*spacing, 0]).flat)
    header[344:348] = b"n+1\0"
    return bytes(header) + values.astype("<f4").tobytes(order="F")


@pytest.fixture(scope="module")
def cells():
    images, masks = zip(*(boxes((24 + i, 32), i) for i in range(8)), strict=True)
    data = {"train": (images[:6], masks[:6]), "val": (images[6:], masks[6:])}
    return pleat.train("unet", data=data, **QUICK)


@pytest.fixture(scope="module")
def brains(tmp_path_factory):
    root = tmp_path_factory.mktemp("brains")
    for i in range(7):
        for role, values in zip(("images", "labels"), boxes((16, 12, 8), i), strict=True):
            folder = root / ("train" if i else "val") / role
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{i}.nii").write_bytes(nifti(values))
    return pleat.train("unet", data=root, **QUICK)


def test_arrays_of_any_sizes_train_a_segmenter(cells):
    assert (cells.task, cells.labels, len(cells.classes)) == ("segment", (0, 5), 2)
    best = cells.history[cells.summary["best_epoch"] - 1]
    assert best["class_dice"][1] == max(epoch["dice"] for epoch in cells.history) > 0.85
    assert cells.summary["dice"] == cells.summary["class_dice"][1] > 0.85
    assert cells.history[0]["dice"] is not None
    image, truth = boxes((30, 41), 20)
    mask = cells.predict(image)
    gc.collect()
    assert (mask.shape, mask.dtype) == (truth.shape, np.uint8)
    assert dice(mask, truth) > 0.85
    assert cells.evaluate(([image], [truth]))["dice"] == pytest.approx(dice(mask, truth))
    for awkward in variants(image).values():
        assert np.array_equal(cells.predict(awkward), mask)


def test_files_folders_and_the_command_agree(cells):
    Path("scans").mkdir()
    for name, shape in {"a": (40, 50), "b": (24, 24)}.items():
        np.save(f"scans/{name}.npy", boxes(shape, 1)[0])
    keywords = {"patch": 16, "window_overlap": 0.25, "mirror": True}
    saved = cells.predict_file("scans", "masks", **keywords)
    assert saved["outputs"] == ["masks/a.npy", "masks/b.npy"]
    assert saved["scans"][1]["windows"] == 4
    for mask, path in zip(cells.predict("scans", **keywords), saved["outputs"], strict=True):
        assert np.array_equal(mask, np.load(path))
    assert [m.shape for m in cells.predict(["scans/b.npy", Path("scans/a.npy")])] == [
        (24, 24),
        (40, 50),
    ]


def test_arrays_of_nifti_are_in_nibabels_order(brains):
    image, truth = boxes((17, 12, 9), 30)
    Path("scan.nii").write_bytes(nifti(image))
    mask = brains.predict("scan.nii")
    assert dice(mask, truth) > 0.8
    assert np.array_equal(brains.predict(image), mask)
    assert np.array_equal(brains.predict(image.T, order="zyx"), mask.T)
    assert np.array_equal(brains.predict("scan.nii", order="zyx"), mask.T)

    class Image:
        affine = np.diag([0.5, 1, 2, 1])

        def to_bytes(self):
            return nifti(image, (0.5, 1, 2))

    resampled = brains.predict(image, spacing=(0.5, 1, 2))
    assert np.array_equal(resampled, brains.predict(Image()))
    assert not np.array_equal(resampled, mask)


def test_images_of_nibabel_train_with_their_geometry():
    class Image:
        affine = np.diag([0.5, 1, 2, 1])

        def __init__(self, values):
            self.to_bytes = lambda: nifti(values, (0.5, 1, 2))

    images, masks = zip(*(boxes((16, 12, 8), i) for i in range(3)), strict=True)
    data = [Image(x) for x in images], [Image(masks[0]), *masks[1:]]
    model = pleat.train("unet", data=data, width=2, steps=2, threads=1, progress=False)
    steps = model.export("m.onnx")["preprocessing"]
    assert "resample it linearly to 2 x 1 x 0.5 mm" in steps
    Path("scan.nii").write_bytes(nifti(images[0]))
    Path("truth.nii").write_bytes(nifti(masks[0]))
    with pytest.raises(pleat.ArgumentError, match="no earlier result"):
        model.predict_file("scan.nii", "truth.nii")


def test_logits_are_the_commands(cells):
    np.save("x.npy", x := noise(2, 1, 40, 24))
    for flags, keywords in [(["--patch", "16"], {"patch": 16}), ([], {})]:
        command("predict", cells.source, "x.npy", "--raw", "--logits", "y.npy", *flags)
        np.testing.assert_allclose(cells(x, **keywords), np.load("y.npy"), atol=1e-4)


def test_a_network_with_no_task_gives_an_image_of_any_size():
    describe("up.txt", "input 1x8x8", "resize scale=2")
    image = noise(19, 23)
    result = pleat.Model("up.txt", task="image", standardize="none").predict(image)
    np.testing.assert_allclose(result, image.repeat(2, 0).repeat(2, 1), atol=1e-6)
    assert np.array_equal(
        pleat.Model("up.txt", standardize="none").predict(image, patch=16), result
    )


def test_mistakes_are_named(cells):
    image = noise(24, 24)
    Path("cut.nii").write_bytes(nifti(noise(8, 8, 8))[:500])
    with pytest.raises(pleat.DataError, match=r"cut\.nii"):
        cells.predict("cut.nii")
    with pytest.raises(pleat.ArgumentError, match="patch takes"):
        cells.predict(image, patch=(0, 8))
    with pytest.raises(pleat.ArgumentError, match="overlap"):
        cells.predict(image, window_overlap=1)
    with pytest.raises(TypeError, match="batch"):
        cells.predict(image, batch=4)
    with pytest.raises(pleat.DataError, match="2 images and 1 masks"):
        pleat.train("unet", data=([image, image], [image]))
