"""Time PyTorch's training step for one of pleat's built-in models, and print images/s as JSON."""

import argparse
import json
import statistics
import time

import torch
from torch_models import MODELS


def images_per_second(name: str, batch: int, channels_last: bool, seconds: float) -> float:
    """The median of whole steps: forward, loss, backward, and fused SGD with momentum."""
    spec = MODELS[name]
    layout = torch.channels_last if channels_last else torch.contiguous_format
    model = spec.build().to(memory_format=layout)
    images = torch.randn(batch, *spec.input).contiguous(memory_format=layout)
    labels = torch.arange(batch) % spec.classes
    optimizer = torch.optim.SGD(
        model.parameters(), lr=1e-5, momentum=0.9, weight_decay=5e-4, nesterov=True, fused=True
    )
    times: list[float] = []
    while len(times) < 4 or sum(times) < seconds:
        start = time.perf_counter()
        optimizer.zero_grad(set_to_none=True)
        torch.nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
        times.append(time.perf_counter() - start)
    return batch / statistics.median(times[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("--batch", type=int, required=True)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--channels-last", action="store_true")
    parser.add_argument("--seconds", type=float, default=2.0)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    rate = images_per_second(args.model, args.batch, args.channels_last, args.seconds)
    print(json.dumps({"images_per_second": rate, "version": torch.__version__}))


if __name__ == "__main__":
    main()
