"""Starting MPI jobs, over shared memory or over a slow link."""

import json
import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from harness import Bench, output_of, print_table

AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
OVER_LOOPBACK = {
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "tcp,self",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "OMPI_MCA_oob_tcp_if_include": "lo",
}


@dataclass(frozen=True)
class Link:
    """The network namespace that jobs run in; None for shared memory."""

    namespace: str | None = None

    def run(self, ranks: int, *command: object, flags: Sequence[str] = ()) -> str:
        inside = ["ip", "netns", "exec", self.namespace] if self.namespace else []
        env = {**AS_ROOT, **(OVER_LOOPBACK if self.namespace else {})}
        return output_of(*inside, "mpirun", *flags, "-n", ranks, *command, env=env)

    def pleat(self, bench: Bench, ranks: int, *arguments: object, threads: int = 1) -> Any:
        command = [bench.build / "pleat", *arguments, f"--threads={threads}", "--json"]
        return json.loads(
            self.run(ranks, *command, flags=["--bind-to", "core" if threads == 1 else "none"])
        )


SHARED_MEMORY = Link()


@contextmanager
def slow_link(bits_per_second: float) -> Iterator[Link | None]:
    """Both directions share the limit. None without root and iproute2."""
    name = f"pleat-{os.getpid()}"
    try:
        subprocess.run(["ip", "netns", "add", name], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        print("skipped the slow link, which needs root and iproute2")
        yield None
        return
    try:
        output_of("ip", "-n", name, "link", "set", "lo", "up")
        limit = ["rate", f"{bits_per_second:.0f}bit", "burst", "256k", "latency", "100ms"]
        output_of("tc", "-n", name, "qdisc", "add", "dev", "lo", "root", "tbf", *limit)
        yield Link(name)
    finally:
        output_of("ip", "netns", "del", name)


def print_timelines(runs: Mapping[str, Any]) -> None:
    """Of results of `pleat bench`, by name. docs/communication.md explains the letters."""
    activities = ("computing", "waiting", "sending")
    table = []
    for name, run in runs.items():
        line = run["timeline"]
        for row in line["rows"]:
            shares = (f"{row[f'{what}_seconds'] / line['seconds']:.0%}" for what in activities)
            table.append([name, row["rank"], f"`{row['line']}`", *shares])
    print_table(["Run", "Rank", "A step", *map(str.capitalize, activities)], table)
