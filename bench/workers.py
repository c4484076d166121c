"""Ingest on one core, and with two workers on two cores, once each has started.

unshare --map-root-user --net sh -c 'ip link set lo up; exec .venv/bin/python bench/workers.py FILE...'
"""

import json
import os
import subprocess
import sys
import tempfile
import time

from phrasetide.cli.main import tune_interpreter
from phrasetide.cli.mine import count_files
from phrasetide.engine.engine import Engine

ROUNDS = 3


def cpu_seconds(pid):
    with open(f"/proc/{pid}/stat") as file:  # noqa: PTH123
        return sum(map(int, file.read().rpartition(")")[2].split()[11:13])) / os.sysconf("SC_CLK_TCK")


def ingest(path, workers):
    tune_interpreter()
    engine = Engine.from_options(window="all", workers=workers)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as short:
        print("固态电池, heat pump", file=short, flush=True)
        count_files(
            engine, [short.name] * 2 * workers, None
        )  # so that each has its kernels and its dictionary
    engine.view()
    table = engine.window.table
    pids = [os.getpid(), *(pid for _, pid in (table.processes() if workers > 1 else ()))]
    started, before = time.perf_counter(), list(map(cpu_seconds, pids))
    count_files(engine, [path], None)
    engine.settled_window().table.settle()
    figures = {"seconds": round(time.perf_counter() - started, 2)}
    figures["cpu"] = [round(cpu_seconds(pid) - each, 2) for pid, each in zip(pids, before, strict=True)]
    started = time.perf_counter()
    nodes = len(engine.window.freeze().frequent.nodes)
    figures |= {"merge_ms": round(1000 * (time.perf_counter() - started)), "frequent": nodes}
    figures |= {
        "documents": engine.window.totals.documents,
        "words": engine.window.totals.words,
    }
    return figures | {"entries": [size.entries for size in getattr(table, "sizes", [table.size()])]}


def best(path, workers, cores):
    command = ["taskset", "-c", cores, sys.executable, __file__, "--child", path, str(workers)]
    runs = [
        json.loads(subprocess.run(command, capture_output=True, check=True).stdout) for _ in range(ROUNDS)
    ]
    return min(runs, key=lambda run: run["seconds"])


if __name__ == "__main__":
    if sys.argv[1] == "--child":
        print(json.dumps(ingest(sys.argv[2], int(sys.argv[3]))))
    else:
        for path in sys.argv[1:]:
            one, threads, two = best(path, 1, "0"), best(path, 1, "0,1"), best(path, 2, "0,1")
            print(f"{path}\n  one core: {one}\n  two cores: {threads}\n  two workers: {two}")
            print(
                f"  two workers are {one['seconds'] / two['seconds']:.2f} times as fast as one core",
                flush=True,
            )
