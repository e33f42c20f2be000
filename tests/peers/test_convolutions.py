"""Many random convolutions against PyTorch's. test_torch.py has the first few."""

import pytest
from random_convolutions import KINDS, compare


@pytest.mark.parametrize(("axes", "transposed"), KINDS)
@pytest.mark.parametrize("seed", range(4, 60))
def test_random_convolution(pleat, seed: int, axes: int, transposed: bool) -> None:
    compare(pleat, seed, axes, transposed)
