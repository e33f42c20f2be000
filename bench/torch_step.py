"""Time PyTorch's training step for one of pleat's built-in models, and print images/s as JSON."""

import argparse
import json
import os
from collections.abc import Callable
from functools import partial

import torch
from harness import median_seconds
from torch_models import IMAGENET, MODELS, TIMM_MODELS, ModelSpec
from zoo import from_timm

SPECS = MODELS | {
    ours: ModelSpec(partial(from_timm, theirs), *IMAGENET) for ours, theirs in TIMM_MODELS.items()
}


def make_step(name: str, batch: int, channels_last: bool, autocast: bool) -> Callable[[], None]:
    """Forward, loss, backward, and fused SGD with momentum."""
    spec = SPECS[name]
    layout = torch.channels_last if channels_last else torch.contiguous_format
    model = spec.build().to(memory_format=layout)
    if torch.distributed.is_initialized():
        model = torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
        batch //= torch.distributed.get_world_size()
    images = torch.randn(batch, *spec.input).contiguous(memory_format=layout)
    labels = torch.arange(batch) % spec.classes
    optimizer = torch.optim.SGD(
        model.parameters(), lr=1e-5, momentum=0.9, weight_decay=5e-4, nesterov=True, fused=True
    )

    def step() -> None:
        optimizer.zero_grad(set_to_none=True)
        with torch.autocast("cpu", dtype=torch.bfloat16, enabled=autocast):
            loss = torch.nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()

    step()  # maps its memory
    return step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=SPECS)
    parser.add_argument("--batch", type=int, required=True)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--channels-last", action="store_true")
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="fp32")
    parser.add_argument("--seconds", type=float, default=2.0)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    if "RANK" in os.environ:
        torch.distributed.init_process_group("gloo")
        args.seconds = 0  # every rank must take the same steps
    step = make_step(args.model, args.batch, args.channels_last, args.precision == "bf16")
    rate = args.batch / median_seconds(step, args.seconds, fewest=3)
    if os.environ.get("RANK", "0") == "0":
        print(json.dumps({"images_per_second": rate, "version": torch.__version__}))


if __name__ == "__main__":
    main()
