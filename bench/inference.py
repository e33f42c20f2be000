"""Inference on ONNX files beside OpenVINO and ONNX Runtime, in fp32 and on the same threads."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
from harness import ROOT, Bench, median_seconds, medians_in_turn, output_of, print_table
from numpy.typing import NDArray

Run = Callable[[], object]
ROUNDS = 3
SECONDS = 0.3  # of each contender in a round
ROW_SECONDS = 4.0  # after which a row starts no further round


def openvino_run(path: Path, x: NDArray[np.float32], threads: int) -> Run:
    # Its package sends usage statistics through this module, if it can import it.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    core = openvino.Core()
    model = core.read_model(path)
    model.reshape(list(x.shape))
    settings = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
    compiled = core.compile_model(model, "CPU", {**settings, "INFERENCE_NUM_THREADS": threads})
    request = compiled.create_infer_request()
    return lambda: request.infer([x], share_inputs=True, share_outputs=True)


def onnxruntime_run(path: Path, x: NDArray[np.float32], threads: int) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Otherwise its idle threads spin into the next contender's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    feed = {session.get_inputs()[0].name: x}
    return lambda: session.run(None, feed)


PEERS = {"OpenVINO": openvino_run, "ONNX Runtime": onnxruntime_run}


def pleat_rate(bench: Bench, path: Path, batch: int) -> float:
    """0 if pleat refuses the file."""
    sizes = [f"--batch={batch}", f"--threads={bench.threads}", f"--seconds={SECONDS}"]
    command = [str(bench.build / "pleat"), "bench", str(path), "--inference", *sizes, "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        print(done.stderr, end="", file=sys.stderr)
        return 0
    return float(json.loads(done.stdout)["images_per_second"])


def contest(
    bench: Bench, path: Path, batch: int, peers: Sequence[str], rounds: int
) -> dict[str, float]:
    """The median images/s of pleat and these peers, which take turns."""
    shape = np.load(path.with_suffix(".npy"), mmap_mode="r").shape[1:]
    x = np.random.default_rng(0).uniform(-1, 1, (batch, *shape)).astype(np.float32)
    runs = {peer: PEERS[peer](path, x, bench.threads) for peer in peers}
    rates: dict[str, list[float]] = {name: [] for name in ("pleat", *peers)}
    deadline = time.perf_counter() + ROW_SECONDS
    for run in runs.values():
        run()  # maps its memory
    for _ in range(rounds):
        for peer, run in runs.items():
            rates[peer].append(batch / median_seconds(run, SECONDS))
        rates["pleat"].append(pleat_rate(bench, path, batch))
        if time.perf_counter() > deadline:
            break
    return {name: median(seen) for name, seen in rates.items()}


def compare(
    bench: Bench,
    paths: Sequence[Path],
    batches: Sequence[int] = (),
    rounds: int = ROUNDS,
    kept: Path | None = None,
) -> None:
    table = []
    ratios: dict[int, list[float]] = {}
    for path in paths:
        for batch in batches or ([1] if "unet" in path.stem else [1, 32]):
            record = kept / f"{path.stem}-{batch}-{bench.threads}.json" if kept else None
            known = json.loads(record.read_text()) if record and record.exists() else {}
            rates = known | contest(bench, path, batch, [] if known else list(PEERS), rounds)
            if record and not known:
                record.write_text(json.dumps({peer: rates[peer] for peer in PEERS}))
            ratio = rates["pleat"] / max(rates[peer] for peer in PEERS)
            ratios.setdefault(batch, []).append(ratio)
            cells = [f"{rates[name]:.4g}" for name in ("pleat", *PEERS)]
            table.append([path.stem, batch, *cells, f"{ratio:.2f}" if ratio else "refused"])
            if len(paths) > 1:
                print(*table[-1], file=sys.stderr)
    print_table(["Inference", "Batch", "pleat images/s", *PEERS, "Over the faster"], table)
    groups = {f"batch {batch}": seen for batch, seen in ratios.items()}
    groups["all"] = [ratio for seen in ratios.values() for ratio in seen]
    for name, seen in groups.items():
        if len(paths) > 1 and min(seen) > 0:
            print(f"{name}: geometric mean {geometric_mean(seen):.2f}, least {min(seen):.2f}")


def exported_zoo(bench: Bench, names: Sequence[str]) -> list[Path]:
    """The files are made once, in $PLEAT_ZOO or the build folder."""
    folder = Path(os.environ.get("PLEAT_ZOO", bench.build / "zoo"))
    output_of(sys.executable, ROOT / "bench" / "zoo.py", folder, *names)
    return [folder / f"{name}.onnx" for name in names] or sorted(folder.glob("*.onnx"))


def whole_zoo(bench: Bench) -> None:
    compare(bench, exported_zoo(bench, bench.models))


def first_answer(bench: Bench) -> None:
    """pleat's whole command, beside opening the file and one run in a process that is warm."""
    from PIL import Image

    (path,) = exported_zoo(bench, ["resnet50"])
    x = np.load(path.with_suffix(".npy"))
    with tempfile.NamedTemporaryFile(suffix=".jpg") as photo:
        Image.effect_noise((640, 480), 40).convert("RGB").save(photo.name)
        jobs: dict[str, Run] = {
            "`pleat predict`": lambda: bench.pleat("predict", path, photo.name),
            "ONNX Runtime": lambda: onnxruntime_run(path, x, bench.threads)(),
        }
        seconds = medians_in_turn(jobs, 7)
    print_table(
        ["ResNet-50's first answer", "Seconds"], ([k, f"{s:.2f}"] for k, s in seconds.items())
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="NAME.onnx, with an input in NAME.npy")
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--batch", type=int, action="append", help="else 1 and, but for U-Nets, 32")
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    parser.add_argument("--keep", type=Path, help="a folder for the peers' rates, to use again")
    args = parser.parse_args()
    os.environ.setdefault("PLEAT_CACHE_DIR", "")
    if args.keep:
        args.keep.mkdir(parents=True, exist_ok=True)
    bench = Bench(args.build.resolve(), args.threads, Path(), None, [])
    compare(bench, args.files, args.batch or (), args.rounds, args.keep)


if __name__ == "__main__":
    main()
