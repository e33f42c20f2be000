import os
import re

import numpy as np
import pytest

import pleat
from helpers import ROOT, noise


@pytest.mark.usefixtures("folder")
def test_the_examples_for_numpy_run() -> None:
    for i in range(21):
        os.makedirs(f"photos/{'ab'[i % 2]}", exist_ok=True)
        np.save("pixels.npy", noise(28, 28, seed=i))
        pleat.filter_file("pixels.npy", "box:1", f"photos/{'ab'[i % 2]}/{i}.png")
    os.rename("photos/a/0.png", "photo.png")
    page = (ROOT / "docs" / "python.md").read_text()
    names: dict[str, np.ndarray] = {}
    np.random.seed(0)
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    stated = re.findall(r"^(\w+) = (?:pleat|unet).*# (\(.*\))$", page, re.MULTILINE)
    assert stated
    assert [(name, str(names[name].shape)) for name, _ in stated] == stated
