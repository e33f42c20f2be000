"""What the default recipes reach on real data."""

import sys

from harness import Bench, print_table

SEEDS = 10


def lenet(bench: Bench) -> None:
    train = ["train", "lenet5", "--data", bench.data_set()]
    runs = (bench.pleat(*train, "--epochs=1", f"--seed={seed}") for seed in range(SEEDS))
    early = [run["accuracy"] for run in runs]
    whole = bench.cost_of(*train)
    first = f"{min(early):.1%} to {max(early):.1%}"
    last = [
        f"{whole.result['accuracy']:.1%}",
        f"{whole.seconds:.1f}",
        f"{whole.peak_megabytes:.0f}",
    ]
    print_table([f"1 epoch, {SEEDS} seeds", "10 epochs", "Seconds", "Peak MB"], [[first, *last]])


def in_bf16(bench: Bench) -> None:
    """LeNet-5 would show nothing, as it stays in fp32."""
    epochs = 1 if bench.quick else 3
    train = ["train", "resnet20", "--data", bench.data_set(), f"--epochs={epochs}"]
    runs = [bench.pleat(*train, f"--precision={precision}") for precision in ("fp32", "bf16")]
    print_table(
        ["Epochs of ResNet-20", "Accuracy in fp32", "In bf16"],
        [[epochs, *(f"{run['accuracy']:.1%}" for run in runs)]],
    )


def unet(bench: Bench) -> None:
    data = bench.data or sys.exit("pass --data, a folder of scans and masks")
    run = bench.cost_of("train", "unet", "--data", data)
    figures = [f"{run.result['dice']:.3f}", f"{run.seconds:.0f}", f"{run.peak_megabytes:.0f}"]
    print_table(["Steps", "Dice", "Seconds", "Peak MB"], [[run.result["steps"], *figures]])
