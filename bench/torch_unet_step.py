"""Time PyTorch's training step for nnU-Net's network in each layout, and print milliseconds as
JSON. As in `pleat bench`, the loss is a squared error, and the optimizer SGD with momentum."""

import argparse
import json

import torch
from harness import median_seconds
from zoo import nnunet


def step_milliseconds(args: argparse.Namespace, layout: torch.memory_format) -> float:
    model = nnunet(len(args.patch), args.widths, args.classes).to(memory_format=layout)
    patches, targets = (
        torch.randn(args.batch, channels, *args.patch).contiguous(memory_format=layout)
        for channels in (1, args.classes)
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-5, momentum=0.9, fused=True)

    def step() -> None:
        optimizer.zero_grad(set_to_none=True)
        torch.nn.functional.mse_loss(model(patches), targets).backward()
        optimizer.step()

    step()  # maps its memory
    return 1e3 * median_seconds(step, seconds=1, fewest=3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("batch", "classes", "threads"):
        parser.add_argument(f"--{name}", type=int, required=True)
    for name in ("patch", "widths"):
        parser.add_argument(f"--{name}", type=int, nargs="+", required=True)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    last = torch.channels_last_3d if len(args.patch) == 3 else torch.channels_last
    layouts = {"NCHW": torch.contiguous_format, "channels_last": last}
    print(json.dumps({name: step_milliseconds(args, layout) for name, layout in layouts.items()}))


if __name__ == "__main__":
    main()
