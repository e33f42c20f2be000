#!/usr/bin/env python3
"""Checks the rules of docs/architecture.md on who may know what: check_layers.py [ROOT]."""

import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path, PurePosixPath

# A folder of src/ includes only itself and the folders before it.
FOLDERS = [
    "base",
    "tensor",
    "kernels",
    "comm",
    "formats",
    "backend",
    "conv",
    "graph",
    "ops",
    "compile",
    "runtime",
    "model",
    "data",
    "task",
    "infer",
    "train",
    "planner",
    "open",
    "filter",
    "api",
]

INCLUDE = re.compile(r'^#include "([^"]+)"', re.MULTILINE)
COMMENT_OR_STRING = re.compile(r'/\*.*?\*/|"(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'\\])\'', re.DOTALL)
OP_ROW = re.compile(r"^const op (op_\w+)", re.MULTILINE)

# Comparing an op, or its name, with anything but NULL.
ASKS_WHICH_OP = re.compile(
    r"(\.|->)op\s*[!=]=(?!\s*NULL)|[!=]=\s*(op_named|op_at)\b|[!=]=\s*[\w.>\[\]-]+(\.|->)op\b(?!->)"
    r"|\b(str\w*cmp|strstr|slice_equals)\([^;]*\bop->name"
)
# A back end's name may only label a row, and a device's kind may only pick one.
NAMES_BACK_END = re.compile(
    r"\bBACKEND_(?!COUNT)[A-Z]+\b(?!\]\s*=[^=])|\bdevice(\.|->)kind\b(?!\])|\b(on|is|has)_gpu\s*[?)&|]"
)
GPU_HANDLE = re.compile(r"(\.|->)gpu\b")
TESTS_GPU_HANDLE = re.compile(
    r"(!|&&|\|\||[!=]=|\b(if|while) \(|\bbool \w+ =)\s*[\w.>-]+(\.|->)gpu\b(?!->)"
    r"|(\.|->)gpu\s*(\?|&&|\|\||[!=]=)"
)

Sources = dict[PurePosixPath, str]


def read_sources(folder: Path) -> Sources:
    paths = sorted(path for path in folder.rglob("*") if path.suffix in (".c", ".h", ".cl"))
    return {PurePosixPath(path.relative_to(folder)): path.read_text() for path in paths}


def matches(pattern: re.Pattern[str], path: PurePosixPath, text: str, rule: str) -> Iterator[str]:
    code = COMMENT_OR_STRING.sub(lambda m: "\n" * m[0].count("\n"), text)
    for found in pattern.finditer(code):
        line = code.count("\n", 0, found.start()) + 1
        yield f"src/{path}:{line}: {rule}"


def check_order(sources: Sources) -> Iterator[str]:
    for path, text in sources.items():
        if path.parts[0] not in FOLDERS:
            yield f"src/{path}: its folder is not among the layers"
            continue
        allowed = FOLDERS[: FOLDERS.index(path.parts[0]) + 1]
        for included in INCLUDE.findall(text):
            if included.split("/")[0] not in allowed:
                yield f"src/{path}: may not include {included}, which is not in a folder above it"


def check_circles(sources: Sources) -> Iterator[str]:
    """A source and the header of its name count as one file."""
    includes: dict[PurePosixPath, set[PurePosixPath]] = {}
    for path, text in sources.items():
        own = path.with_suffix("")
        others = {PurePosixPath(name).with_suffix("") for name in INCLUDE.findall(text)}
        includes.setdefault(own, set()).update(others - {own})
    while True:
        try:
            TopologicalSorter(includes).prepare()
            return
        except CycleError as error:
            circle = error.args[1][::-1]
            yield "files include each other in a circle: " + " -> ".join(map(str, circle))
            includes[circle[0]].remove(circle[1])


def check_ops(sources: Sources) -> Iterator[str]:
    rows = [row for text in sources.values() for row in OP_ROW.findall(text)]
    names_row = re.compile(rf"\b({'|'.join(rows)})\b")
    rule = "only ops/ may ask which op a node is; read its row"
    for path, text in sources.items():
        if path.parts[0] != "ops":
            yield from matches(ASKS_WHICH_OP, path, text, rule)
            yield from matches(names_row, path, text, rule) if rows else ()


def check_back_ends(sources: Sources) -> Iterator[str]:
    rule = "only backend/ and api/ may ask whether this is a GPU; use the back-end table"
    for path, text in sources.items():
        if path.parts[0] in ("backend", "api"):
            continue
        # A GPU's own run functions need its handle. They lie in ops/, or in a folder named gpu/.
        runs_on_gpu = path.parts[0] == "ops" or "gpu" in path.parts
        yield from matches(NAMES_BACK_END, path, text, rule)
        yield from matches(TESTS_GPU_HANDLE if runs_on_gpu else GPU_HANDLE, path, text, rule)


def check_public(root: Path) -> Iterator[str]:
    for folder in ("cli", "examples"):
        for path, text in read_sources(root / folder).items():
            for included in INCLUDE.findall(text):
                if "/" in included:
                    yield f"{folder}/{path}: may use only the public headers, and not {included}"


def faults(root: Path) -> list[str]:
    sources = read_sources(root / "src")
    checks = (check_order, check_circles, check_ops, check_back_ends)
    return [fault for check in checks for fault in check(sources)] + list(check_public(root))


if __name__ == "__main__":
    found = faults(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent.parent)
    print(*found, sep="\n", end="\n" if found else "")
    sys.exit(1 if found else 0)
