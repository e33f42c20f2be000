"""Times PyTorch's training steps on request, so that PyTorch is imported once: torch_worker.py
THREADS. A line of input is [make_step's arguments, seconds], and its answer the median step."""

import json
import sys
from functools import lru_cache

import torch
from harness import median_seconds
from torch_step import make_step


def main() -> None:
    torch.set_num_threads(int(sys.argv[1]))
    kept_step = lru_cache(maxsize=2)(make_step)  # one network in both layouts
    print("ready", flush=True)
    for line in sys.stdin:
        arguments, seconds = json.loads(line)
        print(median_seconds(kept_step(*arguments), seconds), flush=True)


if __name__ == "__main__":
    main()
