"""Time PyTorch's training step for one of pleat's built-in models, and print images/s as JSON."""

import argparse
import json
import os
import statistics
import time

import torch
from torch_models import MODELS


def images_per_second(
    name: str, batch: int, channels_last: bool, autocast: bool, seconds: float
) -> float:
    """The median of whole steps: forward, loss, backward, and fused SGD with momentum."""
    spec = MODELS[name]
    layout = torch.channels_last if channels_last else torch.contiguous_format
    model = spec.build().to(memory_format=layout)
    whole_batch = batch
    if torch.distributed.is_initialized():
        model = torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
        batch //= torch.distributed.get_world_size()
        seconds = 0  # every rank must take the same steps
    images = torch.randn(batch, *spec.input).contiguous(memory_format=layout)
    labels = torch.arange(batch) % spec.classes
    optimizer = torch.optim.SGD(
        model.parameters(), lr=1e-5, momentum=0.9, weight_decay=5e-4, nesterov=True, fused=True
    )
    times: list[float] = []
    while len(times) < 4 or sum(times) < seconds:
        start = time.perf_counter()
        optimizer.zero_grad(set_to_none=True)
        with torch.autocast("cpu", dtype=torch.bfloat16, enabled=autocast):
            loss = torch.nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        times.append(time.perf_counter() - start)
    return whole_batch / statistics.median(times[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("--batch", type=int, required=True)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--channels-last", action="store_true")
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="fp32")
    parser.add_argument("--seconds", type=float, default=2.0)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    if "RANK" in os.environ:
        torch.distributed.init_process_group("gloo")
    autocast = args.precision == "bf16"
    rate = images_per_second(args.model, args.batch, args.channels_last, autocast, args.seconds)
    if os.environ.get("RANK", "0") == "0":
        print(json.dumps({"images_per_second": rate, "version": torch.__version__}))


if __name__ == "__main__":
    main()
