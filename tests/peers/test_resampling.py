"""Random Resize, Pad, ConvTranspose and pooling nodes in 1-D to 3-D, against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

TRIALS = 40
COORDINATES = ["half_pixel", "align_corners", "asymmetric", "pytorch_half_pixel"]
COORDINATES += ["half_pixel_symmetric", "tf_crop_and_resize"]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]


def resize(rng, shape):
    axes = len(shape) - 2
    # ONNX Runtime has no cubic kernel for signals and volumes, and no linear one for signals.
    mode = rng.choice(["nearest", "linear", "cubic"][: [1, 3, 2][axes - 1]])
    attributes = {"mode": mode, "coordinate_transformation_mode": rng.choice(COORDINATES)}
    crops = attributes["coordinate_transformation_mode"] == "tf_crop_and_resize"
    if mode == "nearest":
        attributes["nearest_mode"] = rng.choice(ROUNDINGS)
    elif not crops and rng.random() < 0.3:
        attributes["antialias"] = 1
    if mode == "cubic":
        attributes |= {"cubic_coeff_a": rng.choice([-0.75, -0.5])}
        attributes |= {"exclude_outside": int(rng.integers(2))}
    roi = np.float32([0, 0, *rng.uniform(-0.2, 0.3, axes), 1, 1, *rng.uniform(0.6, 1.2, axes)])
    if crops or rng.random() < 0.5:
        sizes = np.int64(
            [*shape[:2], *(rng.integers(1, 8, axes) * 2 + np.array(shape[2:]) % 2 + 1)]
        )
        return "Resize", [roi if crops else None, None, sizes], attributes
    scales = np.float32([1, 1, *rng.choice([0.5, 0.75, 1.5, 2, 3], axes)])
    return "Resize", [None, scales], attributes


def pad(rng, shape):
    mode = rng.choice(["constant", "reflect", "edge", "wrap"])
    pads = rng.integers(-1 if mode == "constant" else 0, 3, (2, len(shape)))
    pads[:, 0], pads[:, 1] = 0, abs(pads[:, 1]) * rng.integers(2)
    return "Pad", [pads.ravel(), np.float32(rng.normal())], {"mode": mode}


def windows(rng, axes):
    kernel = rng.integers(1, 4, axes)
    return {
        "kernel_shape": kernel.tolist(),
        "strides": rng.integers(1, 4, axes).tolist(),
        "dilations": rng.integers(1, 3, axes).tolist(),
        "pads": rng.integers(0, np.minimum(kernel, 2), (2, axes)).ravel().tolist(),
    }


def conv_transpose(rng, shape):
    attributes = windows(rng, len(shape) - 2) | {"group": int(rng.choice([1, 2]))}
    weights = rng.standard_normal((shape[1], 3, *attributes["kernel_shape"]), np.float32)
    bias = rng.standard_normal(3 * attributes["group"], np.float32)
    if rng.random() < 0.3 and np.all(np.array(attributes["kernel_shape"]) >= attributes["strides"]):
        del attributes["pads"]
        attributes["auto_pad"] = rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])
    else:
        attributes["output_padding"] = rng.integers(0, attributes["strides"]).tolist()
    return "ConvTranspose", [weights, bias], attributes


def pool(rng, shape):
    attributes = windows(rng, len(shape) - 2)
    if rng.random() < 0.5:
        return "MaxPool", [], attributes | {"ceil_mode": int(rng.integers(2))}
    return "AveragePool", [], attributes | {"count_include_pad": int(rng.integers(2))}


def save_node(path, shape, kind, constants, attributes):
    names = ["" if value is None else f"c{i}" for i, value in enumerate(constants)]
    stored = [numpy_helper.from_array(v, n) for v, n in zip(constants, names, strict=True) if n]
    plain = {k: v.item() if isinstance(v, np.generic) else v for k, v in attributes.items()}
    graph = helper.make_graph(
        [helper.make_node(kind, ["x", *names], ["y"], **plain)],
        "node",
        [
            helper.make_tensor_value_info(
                "x", TensorProto.FLOAT, [*shape[:2], *"dhw"[5 - len(shape) :]]
            )
        ],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        stored,
    )
    opsets = [helper.make_opsetid("", 19)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), path)


def runtime_output(path, x):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    return session.run(None, {session.get_inputs()[0].name: x})[0]


@pytest.mark.parametrize("draw", [resize, resize, pad, conv_transpose, pool])
def test_random_nodes(pleat, draw, request):
    rng = np.random.default_rng(list(request.node.name.encode()))
    wrong = []
    for _ in range(TRIALS):
        shape = [2, int(rng.choice([4, 18])), *rng.integers(5, 10, rng.integers(1, 4)).tolist()]
        x, node = rng.standard_normal(shape, np.float32), draw(rng, shape)
        save_node("node.onnx", shape, *node)
        np.save("x.npy", x)
        pleat("predict", "node.onnx", "x.npy", "--raw", "--logits=y.npy", "--threads=1")
        size = "x".join(map(str, shape[1:] if len(shape) > 3 else [shape[1], 1, shape[2]]))
        pleat("export", "node.onnx", f"--size={size}", "--out=again.onnx", "--overwrite")
        expected = runtime_output("node.onnx", x)
        again = runtime_output("again.onnx", x)
        if again.ndim == 2:  # a single pixel is exported as classes
            again = again.reshape(expected.shape)
        for name, y in ("import", np.load("y.npy")), ("export", again):
            if y.shape != expected.shape or abs(y - expected).max() > 2e-5 * abs(expected).max():
                wrong.append(f"{name}: {shape} {node[0]} {node[2]} to {expected.shape}")
    assert not wrong, "\n".join(wrong)
