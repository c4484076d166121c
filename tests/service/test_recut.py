"""A state whose Chinese was cut with guessed words is cut anew."""

import random
import sqlite3
from contextlib import closing

import pytest
from in_process import from_file, invoke, run
from support import JANUARY, contents, iso, ordinary, table_counts

from phrasetide import Miner
from phrasetide.engine import engine
from phrasetide.engine.story_tracker import StoryTracker
from phrasetide.service.stored import migration, run_state
from phrasetide.service.stored.loading import load_as_published
from phrasetide.state.checkpoint.store import Store
from phrasetide.text.languages.chinese import Segmenter


def rows(count, start=0):
    chance = random.Random(start)
    snippets = ["郑钦文夺冠", "鄭欽文获胜", "WTT 张本智和爆冷", "唐纳德·特朗普说", "买T恤", "Heat pumps"]
    return [
        {"text": f"{ordinary(chance, True)}，{chance.choice(snippets)}", "time": iso(JANUARY + number)}
        for number in range(start, start + count)
    ]


def write_as_before(state, old, **settings):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engine, "new_segmenter", lambda _: Segmenter(user_words=[], guesses=True))
        patch.setattr(engine, "table_depth", lambda max_words: max_words + 1)
        for module in (run_state, migration):
            patch.setattr(module, "SEGMENTATION", 1)
        run(from_file(state.with_name("old.jsonl"), old), state=state, **settings)


def dump(state):
    with closing(sqlite3.connect(state / "state.sqlite")) as database:
        return list(database.iterdump())


def test_it_is_read_and_goes_on_as_if_it_had_always_been_cut_so(tmp_path, monkeypatch):
    state, old = tmp_path / "state", rows(200)
    new = rows(50, 200) + [row | {"time": iso(JANUARY + 260)} for row in old[:50]]
    write_as_before(state, old)
    before, fresh = dump(state), Miner(window="24h")
    fresh.add(old)
    expected = table_counts(fresh.engine)
    assert table_counts(load_as_published(state).engine) == table_counts(Miner.load(state).engine) == expected

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Store, "_write_facts", lambda *_: 1 / 0)
        run(from_file(tmp_path / "new.jsonl", new), state=state)
    assert dump(state) == before

    last = run(from_file(tmp_path / "new.jsonl"), state=state).snapshots[-1]
    whole = run(from_file(tmp_path / "all.jsonl", old + new)).snapshots[-1]
    assert contents(last) == contents(whole)  # so the copies of old documents were known
    assert "郑钦文".encode().hex().upper() not in str([line for line in dump(state) if '"spans"' in line])
    invoke("state", "verify", "--state", state)


def test_counts_whose_text_is_gone_are_added_to_those_of_the_new_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(engine, "BESIDE_THE_WINDOW", 0)
    monkeypatch.setattr(engine, "MIN_WINDOW", 0)
    state, settings = (
        tmp_path / "state",
        {"window": "all", "memory": 500_000, "max_words": 2, "keep_copies": True},
    )
    old, new = rows(4000), rows(100, 4000)
    write_as_before(state, old, **settings)
    window = run(from_file(tmp_path / "new.jsonl", new), state=state, **settings).snapshots[-1]["window"]
    assert window["documents"] == 4100 and window["max_error"]
    invoke("state", "verify", "--state", state)
    loaded = load_as_published(state).engine
    for phrase, snippet in (("郑钦文", "文"), ("heat pump", "Heat")):
        true = sum(row["text"].rpartition("，")[2].count(snippet) for row in old + new)
        assert 0 <= true - loaded.explain(phrase, 50, StoryTracker()).count <= window["max_error"]
