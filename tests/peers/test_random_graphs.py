"""Random graphs against ONNX Runtime: as they are, and once pleat has saved and exported them."""

import numpy as np
import onnx
import onnxruntime
import pytest
from random_graphs import random_graph

BATCH = 5


def session_of(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def results_of(session, arrays):
    names = [end.name for end in session.get_inputs()]
    return session.run(None, dict(zip(names, arrays, strict=True)))


def assert_alike(results, expected):
    for actual, wanted in zip(results, expected, strict=True):
        bound = 3e-4 * (np.abs(wanted).max() + 0.01)
        np.testing.assert_allclose(actual, wanted, rtol=0, atol=bound)


@pytest.mark.parametrize("seed", range(80))
def test_results_match_and_survive_export(pleat, seed):
    session = session_of(random_graph(seed, "n"))
    numbers = np.random.default_rng(seed)
    shapes = [(BATCH, *end.shape[1:]) for end in session.get_inputs()]
    arrays = [numbers.standard_normal(shape, np.float32) for shape in shapes]
    expected = results_of(session, arrays)
    files = [f"x{i}.npy" for i in range(len(arrays))]
    for file, array in zip(files, arrays, strict=True):
        np.save(file, array)

    onnx.save(random_graph(seed, ["n", 1, 2][seed % 3]), "net.onnx")
    pleat("export", "net.onnx", "--out=saved.safetensors")
    pleat("export", "saved.safetensors", "--out=again.onnx")

    def predict(model, batch):
        pleat("predict", model, *files, "--raw", f"--batch={batch}", "--outputs=all.npz")
        return np.load("all.npz").values()

    assert_alike(predict("net.onnx", 1), expected)
    assert_alike(predict("net.onnx", 4), expected)
    exported = results_of(session_of(onnx.load("again.onnx")), arrays)
    # Export gives every classifier NxC, whatever axes of 1 it had.
    for results in exported, predict("again.onnx", BATCH):
        assert_alike(map(np.squeeze, results), map(np.squeeze, expected))
