"""The manual's examples that need PyTorch, or a package that is installed beside it."""

import atexit
import re
import shlex
import sys
from pathlib import Path

import pytest

import pleat.torch
from pleat.torch.__main__ import main

ROOT = Path(__file__).parents[3]


def python_blocks(page: str) -> str:
    return "".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))


def test_the_example_prints_what_it_says(capsys: pytest.CaptureFixture[str]) -> None:
    example = python_blocks("docs/pytorch.md")
    exec(example, {})
    assert capsys.readouterr().out == example.rpartition("# ")[2]


def test_the_command_lines_run_a_script(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """In this process, to import PyTorch once; test_processes.py starts real ones."""
    pages = "".join(page.read_text() for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")))
    lines = re.findall(r"^python -m pleat\.torch (.*)", pages, re.MULTILINE)
    assert lines
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(atexit, "register", lambda report: report())
    Path("train.py").write_text(
        "import torch\ntorch.nn.Conv2d(32, 32, 3)(torch.randn(2, 32, 16, 16))"
    )
    for line in lines:
        pleat.torch.disable()
        monkeypatch.setattr(sys, "argv", ["pleat.torch", *shlex.split(line, comments=True)])
        main()
        assert pleat.torch.stats(reset=True)["pleat"] == 1, line


def test_safetensors_reads_a_saved_model(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, capsys: pytest.CaptureFixture[str]
) -> None:
    monkeypatch.chdir(tmp_path)
    pleat.Model("lenet5").export("fashion.safetensors")
    exec(python_blocks("docs/formats.md"), {})
    assert capsys.readouterr().out.startswith("pleat-model")
