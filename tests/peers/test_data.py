"""What pleat decodes, against Pillow and NumPy."""

import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, dtype=np.uint8)


def save(image, path, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)
    return path


def chw(image):
    return np.asarray(image.convert("RGB")).transpose(2, 0, 1) / 255


def dumped(split="train"):
    return np.load(f"out/{split}-images.npy"), np.load(f"out/{split}-labels.npy")


def test_every_mode_and_orientation_decodes_as_in_pillow(pleat):
    source = Image.fromarray(noise(37, 37, 4))
    paths = [
        save(source.convert(mode), f"set/a/mode-{mode}.png")
        for mode in ["1", "L", "LA", "RGB", "RGBA"]
    ]
    paths.append(save(source.convert("RGB").quantize(50), "set/a/P.png"))
    paths.append(save(Image.frombytes("CMYK", source.size, source.tobytes()), "set/b/inks.jpg"))
    paths.append(save(source.convert("L"), "set/b/grey.jpg"))
    for ending in ["bmp", "gif", "tif", "webp"]:
        for mode in ["1", "L", "P", "RGB", "RGBA"]:
            paths.append(save(source.convert(mode), f"set/a/mode-{mode}.{ending}"))
    paths.append(save(source, "set/a/lossless.webp", lossless=True))
    paths.append(save(source.convert("CMYK"), "set/a/inks.tif", compression="tiff_lzw"))
    for turn in range(1, 9):
        exif = Image.Exif()
        exif[0x112] = turn
        options = {"exif": exif, "progressive": turn > 4, "subsampling": turn % 3}
        paths.append(save(source.convert("RGB"), f"set/b/{turn}.jpg", **options))
        paths.append(save(source, f"set/a/{turn}.png", exif=exif))
        paths.append(save(source, f"set/a/{turn}.webp", exif=exif))

    report = pleat("data", "set", "--dump", "out")
    assert (report["format"], report["classes"], report["problems"]) == ("images", ["a", "b"], [])
    assert report["splits"]["train"]["counts"] == [44, 10]
    images, labels = dumped()
    for path, image, label in zip(sorted(paths), images, labels, strict=True):
        expected = chw(ImageOps.exif_transpose(Image.open(path)))
        assert np.abs(image - expected).max() < 1.01 / 255, path
        assert report["classes"][label] == Path(path).parent.name


def test_scaling_matches_resize_and_centre_crop(pleat):
    sizes = [(375, 500), (500, 333), (224, 227), (225, 224), (31, 64), (1200, 1601)]
    sources = [Image.fromarray(noise(h, w, 3, seed=h)) for h, w in sizes]
    for i, source in enumerate(sources):
        save(source, f"set/a/{i}.png")
    pleat("data", "set", "--dump", "out")
    for source, image in zip(sources, dumped()[0], strict=True):
        w, h = (int(224 * side / min(source.size)) for side in source.size)
        top, left = round((h - 224) / 2), round((w - 224) / 2)
        scaled = source.resize((w, h), Image.Resampling.BILINEAR)
        expected = chw(scaled)[:, top : top + 224, left : left + 224]
        assert np.abs(image - expected).max() < 1.01 / 255, source.size


def test_all_bad_files_are_listed_and_labels_match_by_name(pleat):
    image = Image.fromarray(noise(20, 20, 3))
    for path in ["train/cat/1.jpg", "train/dog/1.jpg", "val/dog/1.jpg", "val/dog/2.jpg"]:
        save(image, f"set/{path}")
    save(image, "set/train/cat/2.jpg", format="PPM")
    cut = Path("set/val/dog/2.jpg")
    cut.write_bytes(cut.read_bytes()[:-40])
    report = pleat("data", "set", "--dump", "out", "--skip-bad-files")
    assert report["problems"] == [
        "set/train/cat/2.jpg: not a PNG, JPEG, TIFF, BMP, GIF or WebP image; "
        "it looks like a PPM image",
        "set/val/dog/2.jpg: truncated JPEG",
    ]
    assert report["splits"]["val"]["counts"] == [0, 1]
    assert dumped("val")[1].tolist() == [1]


@pytest.mark.parametrize("writer", ["savez", "savez_compressed"])
@pytest.mark.parametrize("dtype", ["u1", ">i4", "f2", "f8"])
def test_npz_holds_what_numpy_reads(pleat, monkeypatch, writer, dtype):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)  # the layout of an archive over 4 GiB
    x, y = noise(12, 9, 7, 3), np.arange(12) % 3
    getattr(np, writer)(
        "set.npz",
        x_train=np.asfortranarray(x.astype(dtype)),
        y_train=y[:, None],
        x_test=x[:5].astype(dtype),
        y_test=np.eye(3)[y[:5]],
    )
    assert b"PK\6\6" in Path("set.npz").read_bytes()
    assert pleat("data", "set.npz", "--dump", "out")["classes"] == ["0", "1", "2"]
    expected = x.transpose(0, 3, 1, 2) / (1 if dtype[0] == "f" else 255)
    for split, count in [("train", 12), ("test", 5)]:
        images, labels = dumped(split)
        np.testing.assert_allclose(images, expected[:count], rtol=1e-6)
        assert labels.tolist() == y[:count].tolist()


@pytest.mark.parametrize("delimiter", [",", ";", "\t", " "])
@pytest.mark.parametrize("scale", [1, 255])
def test_csv_from_savetxt(pleat, delimiter, scale):
    x, y = noise(30, 784), np.arange(30) % 26 + 1
    np.savetxt("letters.csv.gz", np.column_stack([y, x / scale]), delimiter=delimiter)
    report = pleat("data", "letters.csv.gz", "--dump", "out")
    assert report["classes"] == [str(i) for i in range(1, 27)]
    images, labels = dumped()
    np.testing.assert_allclose(images, x.reshape(30, 1, 28, 28) / 255, rtol=1e-6)
    assert labels.tolist() == (y - 1).tolist()
