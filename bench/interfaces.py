"""Time each interface on a small input and a large one.

uv run bench/interfaces.py DATED.jsonl[.gz]
"""

import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from phrasetide import Miner
from phrasetide.sources.lines import read_list


def seconds(job):
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def command(*arguments):
    subprocess.run(
        [sys.executable, "-m", "phrasetide", *map(str, arguments)], capture_output=True, check=True
    )


def jobs(lines, folder):
    path, state = folder / "feed.jsonl", ("--state", folder / "state")
    path.write_text("\n".join(lines), encoding="utf-8")
    run = partial(command, "run", "--input", path, *state, "--window", "all", "--until-end", "--no-listen")
    texts = [json.loads(line)["text"] for line in lines]
    together, singly = Miner(), Miner()
    return {
        "--help": partial(command, "--help"),
        "mine": partial(command, "mine", path),
        "mine --annotate": partial(command, "mine", path, "--annotate"),
        "run": run,
        "run, restarted at the end": run,
        "top": partial(command, "top", *state),
        "explain": partial(command, "explain", "open source", *state),
        "Miner.add, all at once": lambda: (together.add(texts), together.snapshot()),
        "Miner.add, one at a time": lambda: ([singly.add(text) for text in texts], singly.snapshot()),
        "Miner.snapshot": together.snapshot,
        "Miner.explain": partial(together.explain, "open source"),
        "Miner.tag, 1,000 calls": lambda: [together.tag(texts[call % len(texts)]) for call in range(1000)],
    }


def main():
    lines = list(read_list(sys.argv[1]))
    sizes, columns = (10, 10, len(lines) // 10, len(lines)), []
    for size in sizes:  # the first only loads the kernels
        with tempfile.TemporaryDirectory() as folder:
            columns.append({name: seconds(job) for name, job in jobs(lines[:size], Path(folder)).items()})
    print("documents", *(f"{size:,}" for size in sizes[1:]), sep=" | ")
    for name in columns[0]:
        print(name, *(f"{column[name]:.2f}" for column in columns[1:]), sep=" | ")


if __name__ == "__main__":
    main()
