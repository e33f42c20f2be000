"""The peer of fine_tuning.py: AdamW at 1e-3, with pleat's batch, schedule and augmentation."""

import argparse
import csv
import json
import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import timm
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

BATCH = 32
WARMUP = 0.2
BICUBIC = transforms.InterpolationMode.BICUBIC


class Photos(Dataset[tuple[torch.Tensor, int]]):
    def __init__(
        self, rows: Sequence[tuple[Path, int]], prepare: Callable[[Image.Image], torch.Tensor]
    ) -> None:
        self.rows, self.prepare = rows, prepare

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        path, label = self.rows[index]
        return self.prepare(Image.open(path).convert("RGB")), label


def share_of_rate(step: int, steps: int) -> float:
    warm = int(WARMUP * steps)
    if step < warm:
        return (step + 1) / warm
    return 0.5 * (1 + math.cos(math.pi * (step - warm) / (steps - warm)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("weights", "train", "test"):
        parser.add_argument(name, type=Path)
    for name, usual in {"size": 224, "epochs": 10, "threads": 2}.items():
        parser.add_argument(f"--{name}", type=int, default=usual)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    torch.manual_seed(0)
    start = time.perf_counter()

    config = json.loads(args.weights.with_name("config.json").read_text())["pretrained_cfg"]
    scaling = [transforms.ToTensor(), transforms.Normalize(config["mean"], config["std"])]
    moves = [transforms.RandomCrop(32, padding=4), transforms.RandomHorizontalFlip()]
    augment = transforms.Compose([*moves, transforms.Resize(args.size, BICUBIC), *scaling])
    resize = transforms.Resize(int(args.size / config["crop_pct"]), BICUBIC)
    centre = transforms.Compose([resize, transforms.CenterCrop(args.size), *scaling])
    table = list(csv.DictReader((args.train / "labels.csv").read_text().splitlines()))
    classes = sorted({row["label"] for row in table})
    rows = [(args.train / "train" / f"{r['id']}.jpg", classes.index(r["label"])) for r in table]
    batches = DataLoader(Photos(rows, augment), BATCH, shuffle=True)

    model = timm.create_model("resnet18", checkpoint_path=str(args.weights))
    model.reset_classifier(len(classes))
    model = model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3, fused=True)
    steps = args.epochs * len(batches)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda s: share_of_rate(s, steps))
    for _ in range(args.epochs):
        for images, labels in batches:
            optimizer.zero_grad()
            logits = model(images.contiguous(memory_format=torch.channels_last))
            torch.nn.functional.cross_entropy(logits, labels).backward()
            optimizer.step()
            schedule.step()
    seconds = time.perf_counter() - start

    tests = [(path, classes.index(path.parent.name)) for path in args.test.glob("*/*.jpg")]
    model.eval()
    with torch.inference_mode():
        right = sum(
            int((model(images).argmax(1) == labels).sum())
            for images, labels in DataLoader(Photos(tests, centre), BATCH)
        )
    accuracy = right / len(tests)
    print(json.dumps({"seconds": seconds, "accuracy": accuracy, "version": torch.__version__}))


if __name__ == "__main__":
    main()
