import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pytest

import pleat
from helpers import Array, interrupt_when, noise, peak_bytes, variants


def plain_passes(x: Array, w: Array, dy: Array, layer: dict[str, Any]) -> list[Array]:
    """y, dx and dw in float64, a tap at a time. A transposed layer has x and dy change places."""
    if layer["transposed"]:
        dx, y, dw = plain_passes(dy, w, x, layer | {"transposed": False})
        return [y, dx, dw]
    n, groups, pads = len(x), layer["groups"], layer["padding"]
    padded = np.pad(x.astype(float), [(0, 0), (0, 0), *pads])
    y, dx, dw = np.zeros(dy.shape), np.zeros(padded.shape), np.zeros(w.shape)
    for tap in np.ndindex(w.shape[2:]):
        steps = zip(tap, layer["dilation"], layer["stride"], dy.shape[2:], strict=True)
        window = (..., *(slice(t * d, t * d + s * (size - 1) + 1, s) for t, d, s, size in steps))
        pixels = padded[window].reshape(n, groups, w.shape[1], -1)
        weights = w[(..., *tap)].astype(float).reshape(groups, -1, w.shape[1])
        slopes = dy.astype(float).reshape(n, groups, weights.shape[1], -1)
        y += np.einsum("ngcp,gkc->ngkp", pixels, weights).reshape(y.shape)
        dx[window] += np.einsum("ngkp,gkc->ngcp", slopes, weights).reshape(dx[window].shape)
        dw[(..., *tap)] = np.einsum("ngkp,ngcp->gkc", slopes, pixels).reshape(w.shape[:2])
    inside = (slice(pad[0], pad[0] + size) for pad, size in zip(pads, x.shape[2:], strict=True))
    return [y, dx[(..., *inside)], dw]


def channels_last(array: Array) -> Array:
    return np.moveaxis(np.moveaxis(array, 1, -1).copy(), -1, 1)


def assert_close(actual: Array, expected: Array) -> None:
    assert actual.shape == expected.shape
    assert actual.dtype == np.float32
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize("seed", range(48))
def test_passes_match_plain_sums(seed: int) -> None:
    random = np.random.default_rng(seed)
    axes, transposed, last = 1 + seed % 3, seed % 2 == 1, seed // 6 % 2
    n, groups, c, k = random.integers(1, [4, 4, 20, 20])
    taps, stride, dilation = random.integers(1, [[5], [4], [3]], (3, axes))
    pads = random.integers(0, 3, (axes, 2))
    sizes, reach = random.integers(7, 12, axes), dilation * (taps - 1) + 1
    layer = {"stride": stride, "padding": pads, "dilation": dilation, "groups": groups}
    layer["transposed"] = transposed
    if transposed:
        layer["output_padding"] = extra = random.integers(0, stride)
        outputs = (sizes - 1) * stride + reach - pads.sum(1) + extra
    else:
        outputs = (sizes + pads.sum(1) - reach) // stride + 1
    x, dy = noise(n, groups * c, *sizes), noise(n, groups * k, *outputs, seed=1)
    w = noise(groups * c, k, *taps) if transposed else noise(groups * k, c, *taps)
    bias = noise(groups * k)
    y, dx, dw = plain_passes(x, w, dy, layer)
    if last:
        x, dy = channels_last(x), channels_last(dy)
    assert_close(pleat.conv(x, w, bias, **layer), y + bias.reshape(-1, *[1] * axes))
    assert_close(pleat.conv_grad_input(x.shape, w, dy, **layer), dx)
    assert_close(pleat.conv_grad_weight(x, w.shape, dy, **layer), dw)


def test_lists_integers_and_named_paddings() -> None:
    assert pleat.conv([[1, 2, 3]], [[[1, 10]]]).tolist() == [[21, 32]]
    assert pleat.conv([[1, 2, 3]], [[[1, 10]]], [0.5], padding="valid").tolist() == [[21.5, 32.5]]
    assert pleat.conv([[1, 2, 3]], [[[1, 10]]], padding="same").tolist() == [[21, 32, 3]]
    assert pleat.conv([[1, 2, 3]], [[[1, 10]]], None, 1, "same", 2).tolist() == [[20, 31, 2]]
    assert pleat.conv_grad_input((1, 3), [[[1, 10]]], [[1, 2]]).tolist() == [[1, 12, 20]]
    assert pleat.conv_grad_weight([[1, 2, 3]], (1, 1, 2), [[1, 2]]).tolist() == [[[5, 8]]]


X, W, BIAS, DY = noise(2, 5, 9, 8), noise(6, 5, 3, 3), noise(6), noise(2, 6, 7, 6)


@pytest.mark.parametrize("kind", variants(X))
def test_any_array_will_do(kind: str) -> None:
    x, w, bias, dy = (variants(array)[kind] for array in (X, W, BIAS, DY))
    assert_close(pleat.conv(x, w, bias), pleat.conv(X, W, BIAS))
    assert_close(pleat.conv_grad_input(x.shape, w, dy), pleat.conv_grad_input(X.shape, W, DY))
    assert_close(pleat.conv_grad_weight(x, w.shape, dy), pleat.conv_grad_weight(X, W.shape, DY))
    assert np.array_equal(x, X)


def test_broadcast_and_mixed_layouts() -> None:
    x = np.broadcast_to(X[:1, :1], X.shape)
    assert_close(pleat.conv(x, W.astype(np.longdouble)), pleat.conv(x.copy(), W))
    expected = pleat.conv_grad_weight(X, W.shape, DY)
    assert_close(pleat.conv_grad_weight(channels_last(X), W.shape, DY), expected)
    assert_close(pleat.conv_grad_weight(X, W.shape, channels_last(DY)), expected)


@pytest.mark.parametrize("order", [np.copy, channels_last])
def test_neither_layout_is_copied(order: Any) -> None:
    x, w = order(noise(2, 8, 64, 64)), noise(8, 8, 1, 1)
    x.flags.writeable = False
    y = pleat.conv(x, w)
    assert y.strides == x.strides
    assert peak_bytes(lambda: pleat.conv(x, w)) < 1.2 * y.nbytes
    assert peak_bytes(lambda: pleat.conv(x, w, out=y)) < 0.2 * y.nbytes
    assert peak_bytes(lambda: pleat.conv_grad_input(x.shape, w, x, out=y)) < 0.2 * y.nbytes
    assert peak_bytes(lambda: pleat.conv_grad_weight(x, w.shape, y)) < 0.2 * y.nbytes


@pytest.mark.parametrize("kind", [kind for kind in variants(X) if kind != "read-only"])
def test_out_may_be_any_array(kind: str) -> None:
    y, dw = variants(np.zeros_like(DY))[kind], variants(np.zeros_like(W))[kind]
    assert pleat.conv(X, W, out=y) is y
    assert pleat.conv_grad_weight(X, W.shape, DY, out=dw) is dw
    assert_close(y.astype(np.float32), pleat.conv(X, W))
    assert_close(dw.astype(np.float32), pleat.conv_grad_weight(X, W.shape, DY))


def test_out_may_be_the_input() -> None:
    x, w = noise(3, 40, 40), noise(3, 3, 3, 3)
    expected = pleat.conv(x, w, padding=1, algo="direct")
    assert_close(pleat.conv(x, w, padding=1, algo="direct", out=x), expected)


def test_weights_that_change_in_place_are_seen() -> None:
    w = W.copy()
    before = pleat.conv(X, w, algo="winograd")
    w *= 2
    assert_close(pleat.conv(X, w, algo="winograd"), 2 * before)


def test_empty_batches() -> None:
    assert pleat.conv(X[:0], W).shape == (0, 6, 7, 6)
    assert pleat.conv_grad_input((0, 5, 9, 8), W, DY[:0]).shape == (0, 5, 9, 8)
    assert not pleat.conv_grad_weight(X[:0], W.shape, DY[:0], out=W.copy()).any()


def test_precision_reaches_the_library() -> None:
    x, w = noise(1, 32, 8, 8), noise(32, 32, 1, 1)
    exact = pleat.conv(x, w, threads=1, deterministic=True)
    assert np.array_equal(exact, pleat.conv(x, w, threads=3, deterministic=True))
    assert np.abs(pleat.conv(x, w, precision="bf16") - exact).max() < 0.3
    with pytest.raises(pleat.ArgumentError, match="unknown precision 'fp8'"):
        pleat.conv(x, w, precision="fp8")


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"x": X[:, :4]}, ValueError, "x has 4 channels"),
        ({"x": X[0, 0]}, ValueError, "one to three sizes"),
        ({"x": X[:, :, :2]}, pleat.ArgumentError, "filter|window"),
        ({"x": X[:, :, :0]}, ValueError, "only the batch may be empty"),
        ({"x": X.astype(complex)}, TypeError, "real numbers"),
        ({"x": np.ma.masked_less(X, 0)}, ValueError, "mask"),
        ({"w": None}, TypeError, "real numbers"),
        ({"bias": BIAS[:5]}, ValueError, "6 filters"),
        ({"stride": 0}, ValueError, "stride"),
        ({"stride": 1.5}, TypeError, "whole numbers"),
        ({"stride": 2**64 + 1}, ValueError, "too large"),
        ({"stride": (1, 1, 1)}, ValueError, "3 values"),
        ({"padding": -1}, ValueError, "pad"),
        ({"padding": "full"}, ValueError, "'same', 'valid'"),
        ({"padding": "same", "stride": 2}, ValueError, "stride of 1"),
        ({"groups": 0}, ValueError, "groups"),
        ({"w": W[:, :1], "groups": 5}, ValueError, "groups"),
        ({"output_padding": 1}, ValueError, "transposed"),
        ({"out": DY[:1].copy()}, ValueError, "out is float32 of shape"),
        ({"out": DY.astype(float)}, ValueError, "out is float64"),
        ({"out": variants(DY)["read-only"]}, ValueError, "read-only"),
        ({"algo": "magic"}, pleat.Error, "magic"),
        ({"algo": 3}, TypeError, "algo takes a string"),
        ({"device": 0}, TypeError, "device takes a string"),
        ({"deterministic": "no"}, ValueError, "False, True"),
        ({"threads": -1}, ValueError, "threads"),
        ({"thread": 1}, TypeError, "'thread'"),
    ],
)
def test_bad_arguments(change: dict[str, Any], error: type[Exception], message: str) -> None:
    with pytest.raises(error, match=message):
        pleat.conv(**{"x": X, "w": W} | change)


def test_dy_must_have_the_outputs_shape() -> None:
    with pytest.raises(ValueError, match="x_shape is a whole array"):
        pleat.conv_grad_input(X, W, DY)
    with pytest.raises(ValueError, match="dy has the shape"):
        pleat.conv_grad_input(X.shape, W, DY, padding=1)
    with pytest.raises(ValueError, match="dy has the shape"):
        pleat.conv_grad_weight(X, W.shape, DY[0])


def one_of_many(seed: int) -> Array:
    x = noise(2, 16, 20 + seed % 3, 24, seed=seed)
    return pleat.conv(x, noise(16, 16, 3, 3, seed=seed), threads=2)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_and_forks_get_the_same_bits() -> None:
    expected = [one_of_many(seed) for seed in range(40)]
    with ThreadPoolExecutor(4) as threads:
        in_threads = threads.map(one_of_many, range(40))
        with multiprocessing.get_context("fork").Pool(2) as forks:
            in_forks = forks.map_async(one_of_many, range(40)).get(60)
    for results in (in_threads, in_forks):
        assert all(np.array_equal(a, b) for a, b in zip(results, expected, strict=True))


@pytest.mark.usefixtures("ctrl_c")
def test_ctrl_c_stops_a_single_long_pass() -> None:
    x, w = np.ones((1, 32, 48, 64, 64), np.float32), np.ones((32, 32, 9, 9, 9), np.float32)
    y = np.zeros_like(x)
    interrupt_when(lambda: y.ravel()[::997].any())
    with pytest.raises(KeyboardInterrupt):
        pleat.conv(x, w, padding="same", algo="direct", out=y, threads=2)
    assert not y.all()
    assert pleat.conv([[1, 2, 3]], [[[1, 10]]], threads=2).tolist() == [[21, 32]]


def test_a_long_pass_gives_its_result(monkeypatch: pytest.MonkeyPatch) -> None:
    expected = pleat.conv(X, W, BIAS)
    monkeypatch.setattr("pleat._conv.LONG_MULTIPLIES", 0)
    assert np.array_equal(pleat.conv(X, W, BIAS), expected)
