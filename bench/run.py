"""Run pleat beside its peers, in turn, and print the ratios as Markdown."""

import argparse
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import algorithm_map
import convolution
import filtering
import fine_tuning
import guard
import inference
import limits
import loading
import networks
import planning
import prediction
import ranks
import recipes
import scaling
import suites
import training
import unet_steps
import untuned
from harness import Bench

PARTS: dict[str, Callable[[Bench], None]] = {
    "lenet": training.lenet,
    "networks": networks.training,
    "accuracy": recipes.lenet,
    "micro-batches": networks.micro_batches,
    "fine-tuning": fine_tuning.versus_torch,
    "bf16": networks.in_bf16,
    "bf16-accuracy": recipes.in_bf16,
    "limits": limits.table,
    "limits-bf16": lambda bench: limits.table(bench, "bf16"),
    "inference": inference.whole_zoo,
    "first-answer": inference.first_answer,
    "torch": training.under_torch,
    "dice": recipes.unet,
    "unet": unet_steps.versus_torch,
    "unet-ranks": unet_steps.on_ranks,
    "unet-memory": unet_steps.memory_in_strips,
    "windows": prediction.versus_monai,
    "window-ranks": prediction.two_ranks,
    "window-memory": prediction.memory,
    "conv": suites.listed_layers,
    "sweep": suites.drawn_layers,
    "guard": guard.on_real_tensors,
    "fft": convolution.versus_fftw,
    "filter-bank": filtering.bank,
    "filter-kernel": filtering.large_kernel,
    "filter-volume": filtering.volume,
    "filter-hard": filtering.hard,
    "filter-spectra": filtering.spectra,
    "filter-ranks": filtering.ranks,
    "filter-huge": filtering.huge,
    "choices": convolution.choices,
    "untuned-networks": untuned.networks,
    "untuned-layers": untuned.layers,
    "growth": convolution.growth,
    "volume": convolution.large_volume,
    "ranks": ranks.versus_threads,
    "pipeline": ranks.pipeline,
    "overlap": ranks.overlap,
    "gradients": ranks.gradients,
    "memory": ranks.memory,
    "scaling": scaling.table,
    "traffic": planning.traffic,
    "plan": planning.predictions,
    "ethernet": planning.on_ethernet,
    "loading": loading.growth,
    "labels": loading.million_labels,
    "map": algorithm_map.draw,
}
USUAL_PARTS = ["lenet", "networks", "inference", "torch", "conv", "sweep", "fft"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; the main ones if none")
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--layers", type=Path, default=Path(__file__).with_name("layers.csv"))
    parser.add_argument("--data", help="the part's data set; Fashion-MNIST if not given")
    parser.add_argument(
        "--model", "--suite", action="append", default=[], help="only this network, or suite"
    )
    parser.add_argument("--cache", help="a folder of tuning results; else the defaults are timed")
    parser.add_argument("--quick", action="store_true", help="one round, in the parts that have it")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")

    # The cache starts empty, so that the figures owe nothing to earlier tuning.
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(PLEAT_CACHE_DIR=args.cache or cache, OMP_NUM_THREADS=str(args.threads))
        build = args.build.resolve()
        bench = Bench(build, args.threads, args.layers, args.data, args.model, args.quick)
        info = bench.pleat("info", "--seconds=0.5")
        print(f"{info['isa']}, {args.threads} threads, FMA peak {info['peak_gflops']:.0f} GFLOP/s")
        for part in args.parts or USUAL_PARTS:
            print(f"\n## {part}\n", flush=True)
            PARTS[part](bench)


if __name__ == "__main__":
    main()
