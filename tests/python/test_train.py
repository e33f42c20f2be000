import contextlib
import gc
import io
import json
import os
import pickle
import pty
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import pleat
from helpers import bars, command, small_classifier
from pleat import _command

pytestmark = pytest.mark.usefixtures("folder")

DATA = bars(200)
ENDLESS = {"steps": 10**8, "batch": 8, "lr": 0.01, "threads": 1}


def saved_data() -> str:
    np.savez("data.npz", x=DATA[0], y=DATA[1])
    return "data.npz"


@pytest.mark.parametrize(
    ("keywords", "flags"),
    [
        ({}, ""),
        (
            {"epochs": np.int64(2), "lr": 1e-2, "nesterov": False, "augment": ["flip", "shift"]}
            | {"size": (1, 12, 12), "all_images": True, "resume": False, "init": None, "seed": 5},
            "--epochs 2 --lr 0.01 --nesterov no --augment flip,shift --size 1x12x12 --all-images "
            "--seed 5",
        ),
        (
            {"steps": 9, "optimizer": "adamw", "weight_decay": 0, "augment": [], "batch": 20},
            "--steps 9 --optimizer adamw --weight-decay 0 --augment none --batch 20",
        ),
    ],
)
def test_the_result_is_the_commands(keywords: dict[str, Any], flags: str) -> None:
    net, data = small_classifier(), saved_data()
    expected = command("train", net, "--data", data, "--out", "a.safetensors", *flags.split())
    for name, given in (("b.safetensors", Path(data)), ("c.safetensors", DATA)):
        model = pleat.train(net, data=given, out=name, **keywords)
        assert Path(name).read_bytes() == Path("a.safetensors").read_bytes()
        assert model.summary.keys() == expected.keys()
        assert model.summary["accuracy"] == expected["accuracy"]
        assert model.history[-1]["step"] == expected["steps"]
    assert os.listdir("tmp") == []


def test_every_flag_of_the_command_is_a_keyword() -> None:
    shown = subprocess.run([_command.program(), "train", "--help"], capture_output=True, text=True)
    flags = [line.split()[0] for line in shown.stdout.splitlines() if line.startswith("  --")]
    keywords = {flag[2:].replace("-", "_"): "v" for flag in flags}
    assert list(_command.words_of("train", keywords)) == [f"{flag}=v" for flag in flags]


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"epoch": 1}, pleat.ArgumentError, "no flag --epoch;"),
        ({"overwite": False}, pleat.ArgumentError, "did you mean --overwrite"),
        ({"help": True}, pleat.ArgumentError, "no flag --help"),
        ({"overwrite": "no"}, pleat.ArgumentError, "takes no value"),
        ({"epochs": 1.5}, pleat.ArgumentError, "whole number"),
        ({"out": True}, TypeError, "out cannot be True"),
        ({"out": ""}, pleat.ArgumentError, "not empty"),
        ({"out": "net.txt"}, pleat.ArgumentError, "same file"),
        ({"out": "no/folder/m.safetensors"}, pleat.FileError, "no/folder"),
        ({"resume": True}, pleat.ArgumentError, "needs --out"),
        ({"checkpoint_every": 5}, pleat.ArgumentError, "needs --out"),
        ({"lr": 1e9}, pleat.DivergedError, "learning rate"),
        ({"data": "nowhere"}, OSError, "nowhere"),
        ({"data": DATA[0]}, TypeError, r"\(images, labels\)"),
        ({"data": {"dev": DATA}}, ValueError, "'train', 'val', 'test'"),
        ({"data": (DATA[0], DATA[1][1:])}, pleat.DataError, "^data/train-labels.npy has 199"),
    ],
)
def test_the_commands_refusals(
    change: dict[str, Any], error: type[Exception], message: str
) -> None:
    with pytest.raises(error, match=message):
        pleat.train(small_classifier(), **{"data": DATA} | change)
    assert os.listdir("tmp") == []


def test_a_diverged_run_gives_its_best_epoch() -> None:
    with pytest.raises(pleat.DivergedError, match=r"is this error's \.best$") as raised:
        pleat.train(small_classifier(), DATA, lr=30, weight_decay=0.02, warmup=1, epochs=400)
    assert raised.value.best is not None
    assert raised.value.best.evaluate(bars(20, 1))["accuracy"] > 0.9


def test_a_saved_model_is_not_replaced_unasked() -> None:
    net = small_classifier()
    pleat.train(net, DATA, steps=2, out="m.safetensors")
    first = Path("m.safetensors").read_bytes()
    with pytest.raises(pleat.ArgumentError, match="--overwrite replaces it"):
        pleat.train(net, DATA, steps=3, out="m.safetensors")
    assert Path("m.safetensors").read_bytes() == first
    assert (
        pleat.train(net, DATA, steps=3, out="m.safetensors", overwrite=True).summary["steps"] == 3
    )


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_model_without_out_lasts_as_long_as_its_object() -> None:
    model = pleat.train(small_classifier(), {"train": DATA, "val": bars(20, 1)}, steps=5)
    assert model.summary["split"] == "val"
    if (child := os.fork()) == 0:
        del model
        gc.collect()
        os._exit(0)
    os.waitpid(child, 0)
    model.export("kept.safetensors")
    assert pleat.train(model, DATA, steps=2, out="tuned.safetensors").classes == ("3", "7")
    with pytest.raises(TypeError, match="no lasting file"):
        pickle.dumps(model)
    del model
    gc.collect()
    assert os.listdir("tmp") == []


def children() -> list[int]:
    return [int(pid) for pid in Path("/proc/thread-self/children").read_text().split()]


@pytest.mark.usefixtures("ctrl_c")
@pytest.mark.parametrize("from_terminal", [False, True])
def test_ctrl_c_saves_the_run(from_terminal: bool, caplog: pytest.LogCaptureFixture) -> None:
    others = set(children())

    def press(_: dict[str, Any]) -> None:
        for pid in set(children()) - others if from_terminal else ():
            os.kill(pid, signal.SIGINT)
        signal.raise_signal(signal.SIGINT)

    def leave(event: dict[str, Any]) -> None:
        raise LookupError(event["step"])

    run = {"model": small_classifier(), "data": DATA, "out": "m.safetensors", **ENDLESS}
    with pytest.raises(KeyboardInterrupt):
        pleat.train(**run, progress=press)
    assert "is saved in m.safetensors" in caplog.text
    with pytest.raises(LookupError) as left:
        pleat.train(**run, resume=True, progress=leave)
    assert left.value.args[0] > 1
    with pytest.raises(KeyboardInterrupt):
        pleat.train(**run | {"out": None}, progress=press)
    assert "saved" not in caplog.messages[-1]
    assert os.listdir("tmp") == []
    assert set(children()) == others


def test_a_killed_command_is_an_error() -> None:
    others = set(children())

    def kill(_: dict[str, Any]) -> None:
        for pid in set(children()) - others:
            os.kill(pid, signal.SIGKILL)

    with pytest.raises(pleat.StoppedError, match="ended by a signal"):
        pleat.train(small_classifier(), DATA, progress=kill, **ENDLESS)


def test_the_command_saves_and_ends_when_nobody_reads_its_events() -> None:
    line = f"train {small_classifier()} --data {saved_data()} --steps 100000000 --events --out m"
    with subprocess.Popen([_command.program(), *line.split()], stderr=subprocess.PIPE) as process:
        try:
            assert process.stderr
            while json.loads(process.stderr.readline())["event"] != "progress":
                pass
            process.stderr.close()
            assert process.wait(60) == 1
        finally:
            process.kill()
    assert pleat.Model("m").classes == ("3", "7")


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


def shown_on(stream: Any, **keywords: Any) -> None:
    with contextlib.redirect_stderr(stream):
        pleat.train(small_classifier(), DATA, epochs=2, batch=20, **keywords)


def test_progress_suits_where_it_is_shown(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("TERM", "xterm")
    log, notebook, silent = io.StringIO(), Notebook(), Notebook()
    screen, terminal = pty.openpty()
    with open(terminal, "w") as stream, open(screen, "rb", buffering=0) as seen:
        shown_on(stream)
        stream.write("end")
        stream.flush()
        on_terminal = ""
        while not on_terminal.endswith("end"):
            on_terminal += seen.read(4096).decode()
    shown_on(log)
    shown_on(notebook)
    shown_on(silent, progress=False)
    for text in (on_terminal, notebook.getvalue(), log.getvalue()):
        assert "epoch 1/2: loss" in text
        assert "epoch 2/2: loss" in text
        assert ("\repoch 1/2 [" in text) == (text != log.getvalue())
        assert "\033" not in text
    assert silent.getvalue() == ""
    monkeypatch.setattr(sys, "stderr", None)
    pleat.train(small_classifier(), DATA, steps=2)


@pytest.mark.parametrize("task", ["multilabel", "regression"])
def test_several_answers_for_an_image(tmp_path, task):
    rng = np.random.default_rng(0)
    bits = rng.integers(0, 2, (80, 2))
    images = (bits[:, None, :, None] * 200 + rng.integers(0, 20, (80, 1, 2, 8))).astype(np.uint8)
    answers = bits if task == "multilabel" else 500.0 + 100 * bits
    network = tmp_path / "net.txt"
    network.write_text("pleat-model 1\ndense outputs=classes")
    flags = {"task": task, "epochs": 30, "batch": 16, "lr": 0.03, "progress": False}
    model = pleat.train(network, data=(images, answers), **flags)
    assert model.task == task
    np.testing.assert_allclose(model.predict(images), answers, rtol=0.03)
    entry = model.classify(images)[0]
    if task == "multilabel":
        assert entry["labels"] == [str(k) for k in np.flatnonzero(bits[0])]
    else:
        assert list(entry["values"].values()) == model.predict(images)[0].tolist()
