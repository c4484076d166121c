"""A state in format 1 opens, whole.

`data/format-1.sqlite.gz` is what version 0.1.0 wrote for `feed(400)` on standard input, with `--window 4h`.
"""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support import call, contents, feed, replay, snapshots, write_lines

from phrasetide.state.checkpoint import StateReader
from phrasetide.state.errors import StateError
from phrasetide.state.store import Store


@pytest.fixture
def state(tmp_path):
    (tmp_path / "state").mkdir()
    packed = (Path(__file__).parent / "data/format-1.sqlite.gz").read_bytes()
    (tmp_path / "state/state.sqlite").write_bytes(gzip.decompress(packed))
    return tmp_path / "state"


def format_of(state):
    with closing(StateReader(state)) as reader:
        return reader.format


def test_it_is_read_as_it_is(state, tmp_path):
    (stored,) = snapshots("top", "--state", state, "--format", "json")
    (explained,) = snapshots("explain", "heat pump", "--state", state, "--format", "json")
    (row,) = (row for row in stored["phrases"] if row["phrase"] == "heat pump")
    assert (explained["count"], explained["score"]) == (row["count"], pytest.approx(row["score"], abs=1e-5))
    assert explained["examples"]
    assert json.loads(
        call("state", "backup", tmp_path / "copy", "--state", state, "--format", "json").stdout
    )["verified"]
    assert format_of(state) == format_of(tmp_path / "copy") == 1


def test_a_run_migrates_it_and_goes_on_as_if_it_had_never_stopped(state, tmp_path):
    rows = feed(500)
    expected = replay(write_lines(tmp_path / "all.jsonl", rows), "--window", "4h")[-1]
    (stored,) = snapshots("top", "--state", state, "--format", "json")
    for name, part in (("first", rows[400:450]), ("second", rows[450:])):
        last = replay(write_lines(tmp_path / f"{name}.jsonl", part), "--window", "4h", "--state", state)[-1]
    assert contents(last) == contents(expected) and last["stream"] == stored["stream"]
    assert format_of(state) == 2
    call("state", "verify", "--state", state)


def test_a_migration_that_fails_changes_nothing(state):
    with closing(sqlite3.connect(state / "state.sqlite")) as database, database:
        database.execute("UPDATE spans SET checksum = 0 WHERE id = (SELECT max(id) FROM spans)")
        before = list(database.iterdump())
    with pytest.raises(StateError, match="damaged"):
        Store(state)
    with closing(sqlite3.connect(state / "state.sqlite")) as database:
        assert list(database.iterdump()) == before
