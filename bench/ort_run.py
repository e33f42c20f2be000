"""Time ONNX Runtime on a model, with all of its optimisations, and print images/s as JSON."""

import argparse
import json
import statistics
import time

import numpy as np
import onnxruntime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--batch", type=int, required=True)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--seconds", type=float, default=2.0)
    args = parser.parse_args()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = args.threads
    session = onnxruntime.InferenceSession(args.model, options, ["CPUExecutionProvider"])
    source = session.get_inputs()[0]
    images = np.random.default_rng(0).standard_normal((args.batch, *source.shape[1:]), np.float32)
    times: list[float] = []
    while len(times) < 4 or sum(times) < args.seconds:
        start = time.perf_counter()
        session.run(None, {source.name: images})
        times.append(time.perf_counter() - start)
    rate = args.batch / statistics.median(times[1:])
    print(json.dumps({"images_per_second": rate, "version": onnxruntime.__version__}))


if __name__ == "__main__":
    main()
