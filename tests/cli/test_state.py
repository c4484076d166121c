"""The `state` command, and what keeps the state and cache folders bounded."""

import json
import os
import sqlite3
from contextlib import closing
from typing import NamedTuple

import numpy as np
import pytest
from in_process import invoke, replay
from support import JANUARY, OpenMiner, feed, write_lines

from phrasetide.cli.state import back_up, verify
from phrasetide.service import record_counter
from phrasetide.service.record_counter import RecordCounter
from phrasetide.service.stored.run_state import RunState
from phrasetide.sources.feeds.memory import FeedMemory, FeedPosition
from phrasetide.state.checkpoint import store as store_module
from phrasetide.state.checkpoint.manifest import RECEIPT
from phrasetide.state.checkpoint.reader import Reject, StateReader
from phrasetide.state.checkpoint.store import KEPT_REJECTS, Checkpoint, Store
from phrasetide.support import jit as compiled
from phrasetide.support.errors import OutputError, StateError
from phrasetide.text import table_cache as cache
from phrasetide.text.boilerplate import memory as boilerplate_memory


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "state")) as opened:
        opened.commit(Checkpoint(None, {"note": b"first"}, []))
        yield opened


def test_a_state_without_a_manifest_is_shown_backed_up_and_carried_on(tmp_path):
    state, backup = tmp_path / "state", tmp_path / "backups/monday"
    path = write_lines(tmp_path / "a.jsonl", [*feed(200), {"text": 7}])
    last = replay(path, "--state", state)[-1]
    (state / RECEIPT).unlink()
    with closing(sqlite3.connect(state / "state.sqlite")) as database:
        database.executescript("DELETE FROM facts WHERE name = 'manifest'; PRAGMA application_id = 0")

    summary = json.loads(invoke("state", "backup", backup, "--state", state, "--format", "json").stdout)
    assert (summary["documents"], summary["rejects"]) == (200, {"text_not_a_string": 1})
    assert (summary["positions"], summary["sequence"]) == ({str(path): 201}, last["sequence"])
    assert {each.stat().st_mode & 0o077 for each in (backup, *backup.iterdir())} == {0}
    write_lines(path, feed(5, 1, start=JANUARY + 200 * 60), "a")
    assert replay(path, "--state", backup)[-1]["window"]["documents"] == 205
    assert "\nverified,True" in invoke("state", "verify", "--state", backup, "--format", "csv").stdout


def test_a_backup_overwrites_nothing_and_copies_no_damage(store, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "link").symlink_to("nowhere")
    for name in ("empty", "link", "state"):
        with pytest.raises(OutputError, match="exists already"):
            back_up(store.folder, tmp_path / name)
    with closing(sqlite3.connect(store.folder / "state.sqlite")) as database:
        database.executescript("UPDATE facts SET data = x'00' WHERE name = 'note'")
    with pytest.raises(StateError, match="checksum"):
        back_up(store.folder, tmp_path / "backup")
    assert {each.name for each in tmp_path.iterdir()} == {"empty", "link", "state"}


def test_an_emptied_database_is_not_taken_for_a_new_one(store):
    store.close()
    (store.folder / "state.sqlite").write_bytes(b"")
    with pytest.raises(StateError, match="missing or empty"):
        Store(store.folder)


def test_a_reader_that_never_leaves_cannot_fill_the_disk(store, monkeypatch, caplog):
    monkeypatch.setattr(store_module, "READER_PATIENCE_S", 0)
    monkeypatch.setattr(store_module, "MAX_WAL_BYTES", 1 << 20)
    with closing(StateReader(store.folder)) as reader:
        with pytest.raises(StateError, match="another process keeps"):
            for _ in range(20):
                store.commit(Checkpoint(None, {"note": os.urandom(100_000)}, []))
        assert reader.fact("note") == b"first"
    assert caplog.text.count("another process keeps") == 1
    store.commit(Checkpoint(None, {}, []))
    assert (store.folder / "state.sqlite-wal").stat().st_size == 0


def test_the_state_stays_flat_while_inputs_come_and_go(store, monkeypatch):
    monkeypatch.setattr(record_counter, "MAX_POSITIONS", 10)
    monkeypatch.setattr(boilerplate_memory, "_ROWS", 256)  # so that it is full before sizes are compared
    miner = OpenMiner(window="2h")
    counter, memories, sizes = RunState.new(miner, "stream", None), {}, []
    miner.resume(counter.bucket, counter.time, store.saved())
    quiet, kept = "http://quiet.test", FeedMemory(title="kept").encode()
    counter.totals.positions[quiet] = FeedPosition(quiet, memory=kept)
    for hour in range(60):
        miner.add(feed(120, hour, start=JANUARY + 3600 * hour, step=30))
        assert not miner.rejects
        counter.totals.positions[f"http://{hour}.test"] = FeedPosition(
            f"http://{hour}.test", memory=FeedMemory(title="x" * 10_000).encode()
        )
        RecordCounter(counter.totals).forget_positions({quiet, f"http://{hour}.test"})
        rejects = [Reject(f"http://{hour}.test", line, "empty") for line in range(200)]
        store.commit(Checkpoint(miner.take_changes(), counter.facts(memories), rejects))
        sizes.append(store.size)
    verify(store)
    assert set(counter.totals.positions) == {quiet, *(f"http://{hour}.test" for hour in range(51, 60))}
    assert (store.fact(f"memory {quiet}"), store.fact("memory http://50.test")) == (kept, None)
    assert store.row_counts()["rejects"] == KEPT_REJECTS
    assert sizes[-1] < 1.25 * sizes[20]  # the hourly counts behind daily and weekly patterns grow for 16 days


class Squares(NamedTuple):
    values: np.ndarray


def squares():
    return Squares(np.arange(1000) ** 2)


def double(number):
    return 2 * number


def test_the_cache_mends_cut_files_and_drops_its_own_stale_ones(tmp_path, monkeypatch):
    for module in (cache, compiled):
        monkeypatch.setattr(module, "cache_folder", lambda: tmp_path)
    stale = [tmp_path / f"lexicon-{'0' * 16}-14.0.0.table", tmp_path / f"kernels/{'0' * 16}"]
    stale[1].mkdir(parents=True)
    for path in (*stale, foreign := tmp_path / "notes.table"):
        path.touch()
        os.utime(path, (0, 0))
    for _ in range(2):
        assert cache.cached_table(Squares)(squares)().values[-1] == 999**2
        assert compiled.kernel(double)(21) == 42
        written = [path for path in tmp_path.rglob("*.*") if path.is_file() and path != foreign]
        assert {path.suffix for path in written} == {".table", ".nbi", ".nbc"}
        for path in written:
            os.truncate(path, path.stat().st_size // 2)
    assert [path.exists() for path in (*stale, foreign)] == [False, False, True]
