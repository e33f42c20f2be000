from collections.abc import Iterator

import pytest
import torch

import pleat.torch
from pleat.torch._routes import table


@pytest.fixture(autouse=True)
def fresh_start() -> Iterator[None]:
    """Two threads on any machine, a fixed seed, and no route from an earlier test."""
    torch.set_num_threads(2)
    torch.manual_seed(0)
    table.clear()
    pleat.torch.empty_cache()
    pleat.torch.stats(reset=True)
    yield
    pleat.torch.disable()
    torch.use_deterministic_algorithms(False)
