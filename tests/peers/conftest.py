"""Running the CLI from tests that compare it with its peers."""

import json
import os
import subprocess

import pytest


@pytest.fixture
def pleat(tmp_path, monkeypatch):
    """Runs a command with --json in an empty folder, and returns its result."""
    program = os.path.abspath(os.environ.get("PLEAT", "build/pleat"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PLEAT_CACHE_DIR", "")

    def run(*words):
        command = [program, *map(str, words), "--json", "--tune-seconds=0"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run
