"""Runs a Python script or module with pleat under its PyTorch convolutions."""

import argparse
import atexit
import importlib.util
import os
import runpy
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType

from . import enable, layers, stats


class EnablingLoader(SourceFileLoader):
    """Loads PyTorch, and then enables pleat."""

    def exec_module(self, module: ModuleType) -> None:
        sys.meta_path[:] = [each for each in sys.meta_path if not isinstance(each, TorchFinder)]
        super().exec_module(module)
        enable()


class TorchFinder:
    """Waits for the script to import PyTorch, which reads variables that the script may set."""

    def __init__(self) -> None:
        self.is_searching = False

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "torch" or self.is_searching:
            return None
        self.is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.is_searching = False
        if spec and spec.origin:
            spec.loader = EnablingLoader(name, spec.origin)
        return spec


def print_stats() -> None:
    """Says what ran where, and why."""
    lines = [
        f"{layer.calls:8}  {layer.runs_on:7}  {layer.call}: {layer.detail}" for layer in layers()
    ]
    counts = stats()
    lines.append(f"pleat ran {counts['pleat']} calls, and left {counts['fallback']} to PyTorch")
    lines += [f"{calls:8}  {reason}" for reason, calls in counts["reasons"].items()]
    print(*lines, sep="\n", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m pleat.torch",
        usage="%(prog)s [--stats] (SCRIPT | -m MODULE) [ARGUMENT...]",
        description=__doc__,
        allow_abbrev=False,
    )
    parser.add_argument("--stats", action="store_true", help="at the end, say what ran where")
    parser.add_argument("-m", action="store_true", help="run a module, as python -m does")
    # All that follows the first name is the script's, even a "--".
    words = sys.argv[1:]
    first = next((i for i, word in enumerate(words) if not word.startswith("-")), len(words))
    options, command = parser.parse_args(words[:first]), words[first:]
    if not command:
        parser.error("name a script or a module to run")
    if not options.m and not os.path.exists(command[0]):
        parser.error(f"{command[0]}: no such file")

    if options.stats:
        atexit.register(print_stats)
    if "torch" in sys.modules:
        enable()
    else:
        sys.meta_path.insert(0, TorchFinder())
    sys.argv = command
    if options.m:
        runpy.run_module(command[0], run_name="__main__", alter_sys=True)
        return
    if not getattr(sys.flags, "safe_path", sys.flags.isolated):
        sys.path[0] = os.path.dirname(os.path.realpath(command[0]))
    runpy.run_path(os.path.abspath(command[0]), run_name="__main__")


if __name__ == "__main__":
    main()
