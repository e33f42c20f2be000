"""Segmentation beside its peers, in turn: the speed and memory of training and of prediction."""

import argparse
import os
from pathlib import Path

import prediction
import unet_steps
from harness import Bench

PARTS = unet_steps.PARTS | prediction.PARTS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; all if none")
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--quick", action="store_true", help="smaller jobs, and one round")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    os.environ.setdefault("PLEAT_CACHE_DIR", "")
    for part in args.parts or PARTS:
        PARTS[part](Bench(args.build.resolve(), args.threads, Path(), None, []), args.quick)


if __name__ == "__main__":
    main()
