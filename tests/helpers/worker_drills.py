"""What `test_workers.py` runs inside a new network namespace. It refuses to run anywhere else."""

import os
import random
import signal
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from doc_pages import PAGES, WITH_RAY, blocks
from in_process import replay
from support import OpenMiner, call, eventually, feed, published, running, table_counts, write_lines
from windows import check, check_bounds, drifting, ingest, random_documents, reopen, save

from phrasetide.engine import engine
from phrasetide.engine.story_tracker import StoryTracker
from phrasetide.state.checkpoint.store import Store
from phrasetide.support.files.cache_folder import cache_folder

WINDOW = ("--window", "3h", "--recent", "20m", "--every", "1h")


def contents(snapshot):
    """Blank out the names in a snapshot that follow from the input file."""
    return snapshot | {
        "stream": 0,
        "sequence": 0,
        "trending": [row | {"id": 0} for row in snapshot["trending"]],
    }


def shell(command):
    subprocess.run(command.split(), check=True)


def news(count):
    rows = feed(count, step=20)
    for number, row in enumerate(rows[-40:]):
        row["text"] = f"{number} saw the Tidal Lagoon, {row['text']}"
    return rows


def unroutable_packets():
    """Count the packets that were meant for outside this namespace."""
    names, values = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
    return int(values[names.index("OutNoRoutes")])


def on_the_command_line(folder):
    """Workers give the same snapshots as one process, listen only on loopback, and reach for nothing outside."""
    rows = news(1500)
    expected = replay(write_lines(folder / "all.jsonl", rows), *WINDOW)
    assert expected[-1]["trending"]
    path, out, state = (
        write_lines(folder / "news.jsonl", rows[:700]),
        folder / "out",
        ("--state", folder / "state"),
    )
    with running(
        "run", "--input", path, "--no-listen", "--output", out, "--workers", 2, *state, *WINDOW
    ) as process:
        eventually(
            lambda: [each for each in published(out) if each["window"]["newest"] == rows[699]["time"]], 120
        )
        listeners = subprocess.run(["ss", "-Hltun"], capture_output=True, text=True, check=True).stdout
        assert listeners and all("127.0.0.1" in line.split()[4] for line in listeners.splitlines()), listeners
        process.terminate()
        assert process.wait() == 0
    assert list(map(contents, published(out)[:3])) == list(map(contents, expected[:3]))
    # One process goes on with the workers' history.
    later = replay(write_lines(path, rows[700:], "a"), *state, *WINDOW)
    assert list(map(contents, later[-3:])) == list(map(contents, expected[-3:]))
    (example,) = (
        line for page in PAGES for line in "".join(blocks(page, "sh")).splitlines() if WITH_RAY in line
    )
    assert call(*example.split()[1:], cwd=folder).stdout == call("mine", path).stdout
    assert unroutable_packets() == 0


def kill_one(mined, chance):
    os.kill(chance.choice(mined.settled_window().table.processes())[1], signal.SIGKILL)


def snapshot_of(mined):
    return mined.view().publish("", 0, 50, StoryTracker())[0]


def through_deaths(folder):
    """At the memory limit, a killed worker is rebuilt to the same counts, and a state suits any number of workers."""
    chance = random.Random(0)
    engine.BESIDE_THE_WINDOW = engine.BESIDE_FOR_RAY = engine.MIN_WINDOW = 0
    documents = drifting(chance, 2400)
    for window, workers in (("50m", 2), ("all", 3)):
        settings = {"window": window, "recent": "10m", "memory": 700_000, "max_words": 3, "keep_copies": True}
        with closing(Store(folder / window)) as store:
            alone = reopen(store, settings)
            ingest(alone, documents[:1200])
            assert check_bounds(alone, documents[:1200]).max_error > 0
            save(alone, store)

            shared = reopen(store, settings, workers)
            for stop in range(1400, 2401, 200):
                ingest(shared, documents[stop - 200 : stop])
                if stop == 2000:
                    before = table_counts(shared)
                    kill_one(shared, chance)
                    assert table_counts(shared) == before
                    check_bounds(shared, documents[:stop])
            assert check_bounds(shared, documents).max_error > 0
            assert shared.window.table.rebuilds == 1
            save(shared, store)
            check_bounds(reopen(store, settings), documents)


def on_two_nodes(folder):
    """Workers on two nodes count exactly as one process does, also after one is killed.

    The second node has a namespace of its own, joined to this one by a virtual cable.
    """
    (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_AUTH_MODE="token", RAY_AUTH_TOKEN="of this test")
    far = subprocess.Popen(["unshare", "--net", "--uts", "sleep", "600"])
    eventually(lambda: Path(f"/proc/{far.pid}/ns/uts").readlink() != Path("/proc/self/ns/uts").readlink())
    there = f"nsenter --target {far.pid} --net --uts "
    shell(f"ip link add near type veth peer name far netns {far.pid}")
    for prefix, link, address in (("", "near", "10.9.0.1"), (there, "far", "10.9.0.2")):
        for command in (
            f"ip address add {address}/24 dev {link}",
            f"ip link set {link} up",
            "ip link set lo up",
        ):
            shell(prefix + command)
    shell(there + "hostname far")
    with tempfile.TemporaryDirectory() as short:  # a socket's path has a low limit
        ray = f"env HOME={folder} PHRASETIDE_CACHE={cache_folder()} {sys.executable} -m ray.scripts.scripts start"
        ray += " --num-cpus 1 --object-store-memory 100000000 --disable-usage-stats"
        shell(f"{ray} --head --node-ip-address 10.9.0.1 --include-dashboard false --temp-dir {short}")
        shell(f"{there}{ray} --address 10.9.0.1:6379 --node-ip-address 10.9.0.2")

        rows = [*news(1500), {"text": "a lone \ud83d and a \0", "time": news(1500)[-1]["time"]}]
        one = OpenMiner(window="3h", keep_copies=True)
        two = OpenMiner(window="3h", keep_copies=True, workers=2, ray_address="10.9.0.1:6379")
        processes = dict(two.window.table.processes())
        assert len(processes) == 2
        documents = random_documents(random.Random(0), 600, 10)
        for start in range(0, len(documents), 40):
            for each in (one, two):
                ingest(each, documents[start : start + 40])
        check(two, documents)
        for part in (rows[:800], rows[800:]):
            one.add(part)
            two.add(part)
            assert snapshot_of(two) == snapshot_of(one) and snapshot_of(one).phrases
            if not two.window.table.rebuilds:
                os.kill(processes["far"], signal.SIGKILL)
        assert two.window.table.rebuilds == 1


if __name__ == "__main__":
    assert [line.split(":")[0].strip() for line in Path("/proc/net/dev").read_text().splitlines()[2:]] == [
        "lo"
    ]
    shell("ip link set lo up")
    globals()[sys.argv[1]](Path(sys.argv[2]))
