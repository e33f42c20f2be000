"""Holds what the package declares to the C headers, and its choices to the command's."""

import ctypes
import gc
import os
import pickle
import re
import subprocess
import sys

import pytest

import pleat
from helpers import ROOT
from pleat import _command, _errors, _filter, _keywords, _library, _plan, _structs

HEADERS = re.sub(
    r"/\*.*?\*/",
    "",
    "".join(path.read_text() for path in (ROOT / "include" / "pleat").glob("*.h")),
    flags=re.DOTALL,
)
STRUCTS = {kind.c_name(): kind for kind in _structs.Struct.__subclasses__()}
NUMBERS = {
    "int64_t": ctypes.c_int64,
    "uint64_t": ctypes.c_uint64,
    "size_t": ctypes.c_size_t,
    "double": ctypes.c_double,
    "char": ctypes.c_char,
    "void": None,
} | dict.fromkeys(["int", *re.findall(r"typedef enum (\w+)", HEADERS)], ctypes.c_int)


def agrees(kind: object, declaration: str) -> bool:
    """Whether a ctypes type suits a C declaration such as 'const float *x'."""
    base, stars = re.findall(r"\w+", declaration.replace("const", ""))[0], declaration.count("*")
    if stars == 0:
        return kind is NUMBERS[base]
    if (base, stars) == ("char", 1):
        return kind is ctypes.c_char_p
    if isinstance(kind, type) and issubclass(kind, ctypes._Pointer):
        if base in STRUCTS and stars == 1:
            return kind._type_ is STRUCTS[base]
        return agrees(kind._type_, declaration.replace("*", " ", 1))
    return kind is ctypes.c_void_p and stars == 1 and base not in STRUCTS


def test_structs_have_the_headers_layout() -> None:
    claims = []
    for name, kind in STRUCTS.items():
        if hasattr(kind, "size") or not name.endswith("_info"):
            claims.append(f"sizeof({name}) == {ctypes.sizeof(kind)}")
        for field, field_type in kind._fields_:
            place, member = getattr(kind, field), f"(({name} *)0)->{field}"
            claims += [f"offsetof({name}, {field}) == {place.offset}"]
            claims += [f"sizeof({member}) == {place.size}"]
            if issubclass(field_type, ctypes.Array):
                field_type, member = field_type._type_, f"{member}[0]"
            for c_type in ("double", "int64_t", "uint64_t"):
                is_it = int(field_type is NUMBERS[c_type])
                claims += [f"_Generic({member}, {c_type}: 1, default: 0) == {is_it}"]
    source = "#include <pleat/pleat.h>\n" + "".join(
        f'_Static_assert({c}, "{c}");\n' for c in claims
    )
    compiler = [os.environ.get("CC", "cc"), "-fsyntax-only", f"-I{ROOT}/include", "-xc", "-"]
    checked = subprocess.run(compiler, input=source, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stderr


@pytest.mark.parametrize("name", _library.PROTOTYPES)
def test_function_has_the_headers_types(name: str) -> None:
    found = re.search(rf"PLEAT_API ([^;(]*?)\b{name}\((.*?)\);", HEADERS, re.DOTALL)
    assert found
    declarations = [found[1], *([] if found[2] == "void" else found[2].split(","))]
    for kind, declaration in zip(_library.PROTOTYPES[name], declarations, strict=True):
        assert agrees(kind, declaration), declaration


def enum(name: str) -> list[str]:
    """The last word of each of its values, in the order of their numbers."""
    found = re.search(rf"typedef enum {name} {{(.*?)}}", HEADERS, re.DOTALL)
    assert found
    words = {int(number): word for word, number in re.findall(r"([A-Z]+) = (\d+)", found[1])}
    return [words[number].lower() for number in range(len(words))]


def test_choices_are_those_of_the_enums_and_of_the_flags() -> None:
    flags = _command.flags_of("filter") | _command.flags_of("predict")
    for choices, name, flag in [
        (_filter.MODES, "pleat_filter_mode", "mode"),
        (_filter.BOUNDARIES, "pleat_boundary", "boundary"),
        (_keywords.STANDARDIZATIONS[1:], "pleat_standardize", "standardize"),
        (_keywords.AXIS_ORDERS[1:], "pleat_axis_order", "axes"),
    ]:
        named = [word for word in enum(name) if word not in ("default", "auto")]
        assert list(choices) == named == flags[flag].split("|")
    assert list(_keywords.TASKS[1:]) == enum("pleat_task")[1:]
    assert set(_keywords.TASKS[1:]) == set(flags["task"].split("|"))
    assert enum("pleat_channel_order") == ["auto", "last", "first"]
    assert _filter.LAYOUTS == (None, "nhwc", "nchw")
    assert [enum("pleat_layout")[i] for i in (_plan.NHWC, _plan.NCHW)] == ["nhwc", "nchw"]


def test_keywords_cover_the_flags() -> None:
    common = _command.flags_of("conv").keys() & _command.flags_of("info").keys()
    assert common - {"json", "events", "rank_timeout"} == pleat.Compute.__annotations__.keys()
    elsewhere = {"init", "size", "standardize", "classes", "top", "raw", "logits", "parallel"}
    elsewhere |= {"outputs", "csv", "embeddings", "task", "out", "overlay", "overwrite"}
    reading = _command.flags_of("predict").keys() - common - elsewhere
    assert reading == _keywords.Predicting.__annotations__.keys() - {"order", "spacing", "progress"}


def test_each_status_has_an_exception() -> None:
    names = {"memory": "OutOfMemory", "io": "File"}
    for status, word in list(enumerate(enum("pleat_status")))[1:]:
        error = pickle.loads(pickle.dumps(_errors.error_of(status, "why")))
        assert type(error) is getattr(pleat, f"{names.get(word, word.title())}Error")
        assert str(error) == "why"


def test_a_handle_ends_before_those_that_it_needs() -> None:
    ended: list[str] = []
    model = _library.Handle(lambda _: ended.append("model"))
    cycle: list[object] = [model, _library.Handle(lambda _: ended.append("predictor"), model)]
    cycle.append(cycle)
    del model, cycle
    gc.collect()
    gc.collect()
    assert ended == ["predictor", "model"]


def python(*words: str, **environment: str) -> subprocess.CompletedProcess[str]:
    settings = os.environ | {"PYTHONPATH": str(ROOT / "python")} | environment
    return subprocess.run([sys.executable, *words], env=settings, capture_output=True, text=True)


def test_a_missing_library_says_what_to_do() -> None:
    assert "PLEAT_LIBRARY" in python("-c", "import pleat", PLEAT_LIBRARY="nowhere.so").stderr


def test_importing_binds_no_thread_and_loads_no_pytorch() -> None:
    script = "import os, sys, pleat; print(len(os.sched_getaffinity(0)), 'torch' in sys.modules)"
    shown = python("-c", script, OMP_PROC_BIND="true").stdout
    assert shown.split() == [str(len(os.sched_getaffinity(0))), "False"]


def test_the_package_runs_as_the_command() -> None:
    assert python("-m", "pleat", "--version").stdout == f"pleat {pleat.__version__}\n"
    assert python("-m", "pleat", "trian").returncode == 2
