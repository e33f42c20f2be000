"""Draw convolutions from real networks, and print them as CSV for versus_onednn.

Every network is equally likely, then every layer of it, then every batch. Nothing looks at speed,
but that a batch is halved while it is too large to time quickly.
"""

import argparse
import random
from collections.abc import Sequence
from typing import TypeVar

from sweep_networks import FAMILIES

SHAPES = 200
BATCHES = (1, 2, 4, 8, 16, 32)
MOST_FLOPS = 8e9
MOST_FLOATS = 32 << 20

T = TypeVar("T")


def pick(chance: random.Random, choices: Sequence[T]) -> T:
    """Of the generator's methods, only random() gives the same in every version of Python."""
    return choices[int(chance.random() * len(choices))]


def draw(seed: int = 1, shapes: int = SHAPES) -> str:
    networks = [
        (family, name, build().layers)
        for family, members in FAMILIES.items()
        for name, build in members.items()
    ]
    chance = random.Random(seed)
    rows: dict[str, str] = {}
    while len(rows) < shapes:
        family, name, layers = pick(chance, networks)
        index, batch = pick(chance, range(len(layers))), pick(chance, BATCHES)
        layer = layers[index]
        while batch > 1 and (
            batch * layer.flops > MOST_FLOPS or batch * layer.floats > MOST_FLOATS
        ):
            batch //= 2
        problem = layer.problem(batch)
        rows.setdefault(problem, f'{family},{name}.{index}@{batch},"{problem}"\n')
    return "suite,name,problem\n" + "".join(rows.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    print(draw(parser.parse_args().seed), end="")
