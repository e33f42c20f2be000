import multiprocessing
import os
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import pleat
from helpers import (
    FIXTURES,
    Array,
    bars,
    command,
    describe,
    interrupt_when,
    noise,
    peak_bytes,
    small_classifier,
    variants,
)
from pleat._library import lib

pytestmark = pytest.mark.usefixtures("folder")

IMAGES, LABELS = bars(40, seed=1)


@pytest.fixture(scope="module")
def saved(tmp_path_factory: pytest.TempPathFactory) -> Path:
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("trained"))
        pleat.train(small_classifier(), bars(400), epochs=8, batch=16, out="m.safetensors")
        return Path("m.safetensors").absolute()


def logits_of_command(model: object, array: Array, *flags: str) -> Array:
    np.save("input.npy", array)
    command("predict", model, "input.npy", "--logits", "logits.npy", *flags)
    return np.load("logits.npy")


def png(path: str, image: Array) -> str:
    np.save("pixels.npy", image)
    pleat.filter_file("pixels.npy", "box:1", path)
    return path


@pytest.mark.parametrize("name", ["layers-v1.onnx", "layers-v2.safetensors"])
def test_a_call_is_predict_raw(name: str) -> None:
    model = pleat.Model(FIXTURES / name)
    x = noise(5, *model.input_shape)
    expected = logits_of_command(FIXTURES / name, x, "--raw")
    assert expected.shape == (5, *model.output_shape)
    for array in (x, x.astype(float), *variants(x).values()):
        assert np.array_equal(model(array), expected)
    np.testing.assert_allclose(model(x, batch=2), expected, atol=1e-4)
    assert model(x[:0]).shape == (0, *model.output_shape)


@pytest.mark.parametrize(
    ("array", "flags"),
    [
        (IMAGES, {}),
        (IMAGES[0], {}),
        (IMAGES[..., None], {}),
        (np.stack([IMAGES, IMAGES // 2, IMAGES // 3], -1), {}),
        (np.stack([IMAGES, IMAGES // 2, IMAGES // 3], -1) / np.float32(255), {"layout": "nhwc"}),
        (IMAGES.astype(">u2") * 257, {}),
        (IMAGES.astype(int), {"batch": 7}),
        (IMAGES / 255, {}),
        (IMAGES.astype(np.float32), {"pixel_divisor": 255}),
        *((array, {}) for array in variants(IMAGES / np.float32(255)).values()),
    ],
)
def test_an_array_is_read_as_the_command_reads_its_file(
    saved: Path, array: Array, flags: dict[str, Any]
) -> None:
    before = array.copy()
    np.save("input.npy", array)
    words = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
    expected = command("predict", saved, "input.npy", *words)["predictions"]
    model = pleat.Model(saved)
    assert model.predict(array, **flags).tolist() == [int(entry["class"]) for entry in expected]
    best = model.probabilities(array, **flags).max(axis=1)
    np.testing.assert_allclose(best, [entry["probability"] for entry in expected], rtol=1e-8)
    assert np.array_equal(array, before)


def test_files_are_classified_as_by_the_command(saved: Path) -> None:
    os.mkdir("photos")
    paths = [png(f"photos/{i}.png", IMAGES[i]) for i in range(3)]
    np.save("more.npy", IMAGES[:2])
    Path("names.txt").write_text("row\ncolumn\n")
    inputs = ["photos", "more.npy", paths[1]]
    expected = command("predict", saved, *inputs, "--top=2", "--classes=names.txt")["predictions"]
    for entry in expected:
        for part in (entry, *entry["top"]):
            part["probability"] = pytest.approx(part["probability"], rel=1e-8)
    for classes in ("names.txt", ["row", "column"]):
        model = pleat.Model(saved, classes=classes)
        assert model.classify(inputs, top=2) == expected
        assert model.predict(Path(paths[1])).tolist() == ["column"]
    assert model.predict([]).shape == (0,)


def test_embeddings_and_a_table_are_the_commands(saved: Path) -> None:
    model = pleat.Model(saved)
    np.save("x.npy", IMAGES)
    report = model.predict_csv("x.npy", "table.csv", embeddings="rows.npy")
    assert report["outputs"] == ["rows.npy", "table.csv"]
    assert np.array_equal(model.embeddings(IMAGES), np.load("rows.npy"))
    table = np.loadtxt("table.csv", str, delimiter=",", skiprows=1)
    assert table[:, 2].tolist() == model.predict(IMAGES).astype(str).tolist()
    np.testing.assert_allclose(table[:, 4:].astype(float), model.probabilities(IMAGES), rtol=1e-6)


def test_a_single_output_tells_two_classes_apart() -> None:
    model = pleat.train(small_classifier(outputs=1), bars(400), epochs=8, batch=16)
    assert model.classes == ("7",)
    assert np.array_equal(model.predict(IMAGES) == 7, model.probabilities(IMAGES)[:, 0] > 0.5)
    assert np.mean(model.predict(IMAGES) == LABELS) > 0.9


def free_size_onnx() -> str:
    """One 3x3 Conv of ones, whose input is Nx1xHxW."""

    def field(number: int, *parts: bytes | str | int) -> bytes:
        if isinstance(parts[0], int):
            return b"".join(bytes([number << 3, part]) for part in parts)
        body = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
        size = [len(body)] if len(body) < 128 else [len(body) & 127 | 128, len(body) >> 7]
        return bytes([number << 3 | 2, *size]) + body

    def value(name: str) -> bytes:
        sizes = [field(1, field(1 if size == 1 else 2, size)) for size in ("n", 1, "h", "w")]
        return field(1, name) + field(2, field(1, field(1, 1), field(2, *sizes)))

    node = field(1, field(1, "x"), field(1, "w"), field(2, "y"), field(4, "Conv"))
    ones = np.ones(9, "<f4").tobytes()
    weights = field(5, field(1, 1, 1, 3, 3), field(2, 1), field(8, "w"), field(9, ones))
    graph = field(7, node, weights, field(11, value("x")), field(12, value("y")))
    Path("free.onnx").write_bytes(field(1, 8) + graph + field(8, field(2, 17)))
    return "free.onnx"


def test_a_size_that_is_left_open_follows_the_input(caplog: pytest.LogCaptureFixture) -> None:
    model = pleat.Model(free_size_onnx())
    for x in (noise(2, 1, 9, 12), noise(1, 1, 20, 7)):
        np.testing.assert_allclose(model(x), pleat.conv(x, np.ones((1, 1, 3, 3))), atol=1e-5)
    assert np.array_equal(model.predict(IMAGES), logits_of_command("free.onnx", IMAGES))
    assert "224" not in caplog.text
    with pytest.raises(pleat.DataError, match="differ in size"):
        model.predict([png("a.png", IMAGES[0]), png("b.png", IMAGES[0, 2:])])
    with pytest.raises(ValueError, match="feature map"):
        model.probabilities(IMAGES)
    assert pleat.Model("free.onnx", size=(8, 10)).predict("a.png").shape == (1, 1, 6, 8)


def test_several_inputs_and_outputs() -> None:
    Path("pair.txt").write_text(
        "pleat-model 2\ninput a 2x3x4x5\ninput b 2x3x4x5 channels_last=yes\n"
        "add sum from=a,b\nresize large scale=2\noutput from=sum\noutput from=large\n"
    )
    model, a, b = pleat.Model("pair.txt"), noise(3, 2, 3, 4, 5), noise(3, 3, 4, 5, 2)
    assert model.inputs == {"a": (2, 3, 4, 5), "b": (3, 4, 5, 2)}
    assert model.outputs == {"sum": (2, 3, 4, 5), "large": (2, 6, 8, 10)}
    results, total = model.run(a, b, batch=2), a + np.moveaxis(b, -1, 1)
    np.testing.assert_array_equal(results["sum"], total)
    np.testing.assert_array_equal(results["large"], total.repeat(2, 2).repeat(2, 3).repeat(2, 4))
    np.testing.assert_array_equal(model(a, b), total)
    with pytest.raises(pleat.ArgumentError, match="each of a, b"):
        model(a)


def test_other_weights_never_slip_in(saved: Path) -> None:
    model = pleat.Model(shutil.copy(saved, "m.safetensors"))
    sent = pickle.dumps(model)
    os.chdir("tmp")
    assert np.array_equal(pickle.loads(sent).predict(IMAGES), model.predict(IMAGES))
    command("export", "lenet5", "--out", "../m.safetensors", "--overwrite")
    assert np.mean(model.predict(IMAGES) == LABELS) > 0.9
    for use in (lambda: model.export("m.onnx"), lambda: pickle.loads(sent)):
        with pytest.raises(pleat.DataError, match="has changed since"):
            use()


def test_evaluate_and_export_are_the_commands(saved: Path) -> None:
    model = pleat.Model(saved)
    score = model.evaluate({"test": (IMAGES, LABELS)}, mistakes=0)
    assert score["accuracy"] == pytest.approx(np.mean(model.predict(IMAGES) == LABELS))
    with pytest.raises(pleat.DataError, match="trained on"):
        model.evaluate({"test": tuple(array[:2] for array in bars(400))})
    pleat.Model(saved, classes=['a "b"', "c, d"]).export("m.onnx")
    assert pleat.Model("m.onnx").classes == ('a "b"', "c, d")
    with pytest.raises(pleat.ArgumentError, match="same file"):
        model.export(saved)


def test_bad_input(saved: Path, caplog: pytest.LogCaptureFixture) -> None:
    model, colour = pleat.Model(saved), pleat.Model("lenet5", size="3x28x28")
    assert "untrained" in caplog.text
    huge = np.full((1, 12, 12), 3e38, np.float32)
    for use, error, message in [
        (lambda: pleat.Model("lenet"), ValueError, "neither a file nor a built-in"),
        (lambda: pleat.Model("nowhere.onnx"), OSError, "nowhere.onnx"),
        (lambda: pleat.Model(saved, classes=["one"]), pleat.Error, "1"),
        (lambda: pleat.Model(saved, size=0), ValueError, "size takes"),
        (lambda: model(noise(2, 1, 12, 13)), pleat.DataError, "takes Nx1x12x12"),
        (lambda: model(noise(2, 1, 12, 12), batch=0), ValueError, "batch"),
        (lambda: model.predict(IMAGES.astype(np.float32)), pleat.DataError, "pixel-divisor"),
        (lambda: model.predict(IMAGES.astype(int) - 1), pleat.DataError, "outside 0 to 255"),
        (lambda: model.predict(IMAGES * np.nan), pleat.DataError, "NaN"),
        (lambda: model.predict(huge, pixel_divisor=1), pleat.DivergedError, "image 0"),
        (lambda: model.predict(IMAGES, divisor=1), TypeError, "'divisor'"),
        (lambda: colour.predict(np.zeros((3, 28, 28))), ValueError, r"images\[None\]"),
    ]:
        with pytest.raises(error, match=message):
            use()


def test_images_are_not_copied(saved: Path) -> None:
    model, x = pleat.Model(saved), np.abs(noise(1000, 1, 12, 12)) / 4
    assert peak_bytes(lambda: (model(x), model.predict(x))) < x.nbytes / 4


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_and_forks_share_a_model(saved: Path) -> None:
    model = pleat.Model(saved, threads=2)
    parts = [IMAGES[i : i + 4 + i % 2] for i in range(32)]
    expected = [model.probabilities(part) for part in parts]

    def check(i: int) -> None:
        assert np.array_equal(model.probabilities(parts[i]), expected[i])

    with ThreadPoolExecutor(4) as threads:
        checks = threads.map(check, list(range(32)) * 4)
        child = multiprocessing.get_context("fork").Process(target=check, args=[5], daemon=True)
        child.start()
        child.join(60)
    assert child.exitcode == 0
    assert len(list(checks)) == 128


@pytest.mark.usefixtures("ctrl_c")
def test_ctrl_c_stops_between_batches(monkeypatch: pytest.MonkeyPatch) -> None:
    layers = ["input 1x32x32", *["conv filters=64 kernel=3 pad=1", "relu"] * 8, "dense outputs=2"]
    model, x = pleat.Model(describe("deep.txt", *layers)), np.zeros((4000, 1, 32, 32), np.float32)
    statuses: list[int | None] = []
    predict = lib.pleat_predict_tensors

    def watched(*arguments: object) -> int:
        statuses.append(None)
        statuses.append(status := predict(*arguments))
        return status

    monkeypatch.setattr(lib, "pleat_predict_tensors", watched)
    interrupt_when(lambda: statuses)
    with pytest.raises(KeyboardInterrupt):
        model(x, batch=4)
    assert statuses == [None, 7]
    assert model(x[:4]).shape == (4, 2)
