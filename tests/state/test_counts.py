"""The table equals a naive count of the window, for any batching, order, expiry and restart."""

import random
import threading
from contextlib import closing

import pytest
from support import JANUARY, OpenMiner
from windows import WORDS, check, ingest, random_documents, reopen, save

from phrasetide.engine.story_tracker import StoryTracker
from phrasetide.ranking.grams import Grams
from phrasetide.state.checkpoint.store import Store
from phrasetide.state.log.token_log import POSITIONS
from phrasetide.state.ngrams.nodes import AFTER_BREAK
from phrasetide.support.hash_table import VALUE


def surroundings(miner):
    grams = Grams(miner.view().window_counts)
    return {
        tuple(grams.folded(row)): grams.nodes[row, AFTER_BREAK:].tolist()
        for row in range(1, len(grams.count))
    }


@pytest.mark.parametrize("seed", range(40))
def test_counts_equal_a_naive_count_through_batches_expiry_and_restarts(seed, tmp_path):
    chance = random.Random(seed)
    settings = {
        "window": chance.choice(["5m", "10m", "all"]),
        "recent": "1m",
        "min_count": chance.choice([None, 1, 2, 3, 5, 16, 20]),
        "max_words": chance.choice([1, 2, 4, 6, 10]),
        "keep_copies": True,
    }
    documents = random_documents(chance, 400, chance.choice([2, 5, 10]))
    with closing(Store(tmp_path)) as store:
        miner, done, committed = reopen(store, settings), 0, 0
        while done < len(documents):
            batch = documents[done : done + chance.choice([1, 7, 60, 150])]
            ingest(miner, batch)
            done += len(batch)
            check(miner, documents[:done])
            if chance.random() < 0.3:
                miner.window.sweep()
            if chance.random() < 0.6:
                save(miner, store)
                committed = done
            if chance.random() < 0.25:
                miner, done = reopen(store, settings), committed
    whole = OpenMiner(**settings)
    ingest(whole, documents)
    assert surroundings(miner) == surroundings(whole)
    assert contents(miner) == contents(whole)


def contents(miner):
    return miner.view().publish("", 1, 100, StoryTracker())[0].to_json()


@pytest.mark.parametrize("seed", range(5))
def test_the_order_of_arrival_does_not_change_a_byte(seed):
    chance = random.Random(seed)
    documents = random_documents(chance, 300, 10)
    results = set()
    for _ in range(3):
        chance.shuffle(documents)
        miner = OpenMiner(window="all", min_pmi=0, keep_copies=True)
        ingest(miner, documents)
        results.add(contents(miner))
    assert len(results) == 1


def test_documents_longer_than_a_chunk_count_once_each():
    chance = random.Random(1)
    documents = [((JANUARY + 100 * n) * 1000, " ".join(chance.choices(WORDS, k=12_000))) for n in range(5)]
    miner = OpenMiner(window="5m", max_words=3, keep_copies=True)
    ingest(miner, documents[:3])
    ingest(miner, documents[3:])
    check(miner, documents)


@pytest.mark.parametrize("window", ["all", "20m"])
def test_counts_hold_while_min_count_follows_the_window(window, monkeypatch):
    monkeypatch.setattr(type(OpenMiner().settings), "min_count_for", lambda _, words: 2 + words // 100)
    documents = random_documents(random.Random(2), 500, 10)
    miner = OpenMiner(window=window, keep_copies=True)
    for stop in range(50, 501, 50):
        ingest(miner, documents[stop - 50 : stop])
        check(miner, documents[:stop])
    for _ in range(9):
        miner.ingester.advance(miner.timeline.time.now + 120_000)
        check(miner, documents)


def test_positions_may_wrap_around():
    documents = random_documents(random.Random(3), 600)
    miner = OpenMiner(window="5m", keep_copies=True)
    miner.window._counter.log.start = miner.window._counter.log.stop = POSITIONS - 3000
    for stop in range(40, 601, 40):
        ingest(miner, documents[stop - 40 : stop])
        check(miner, documents[:stop])
    assert miner.window._counter.log.start > POSITIONS


def test_an_emptied_window_holds_nothing():
    miner = OpenMiner(window="10m")
    ingest(miner, random_documents(random.Random(4), 300, 10))
    miner.ingester.advance((JANUARY + 86_400) * 1000)
    assert miner.view().window.documents == 0
    miner.window.sweep()
    stats = miner.window.stats()
    assert (stats.entries, stats.spellings, stats.words) == (0, 0, 0)
    assert not miner.window.table._respellings[:, VALUE].any()


def test_ever_new_words_do_not_pile_up():
    miner = OpenMiner(window="10s")
    for second in range(200):
        ingest(miner, [((JANUARY + second) * 1000, " ".join(f"w{second}x{n}" for n in range(1000)))])
    miner.view()
    assert len(miner.window._encoder.vocabulary.spellings) < 40_000
    assert len(miner.window._counter.log.ring) <= 1 << 15


def test_a_trickle_is_kept_in_few_pieces(tmp_path):
    with closing(Store(tmp_path)) as store:
        miner = reopen(store, {})
        for number in range(300):
            ingest(miner, [(JANUARY * 1000 + number, f"red fox {number}")])
        assert len(list(miner.take_changes().spans)) == len(miner.window.reader().extents()) == 1


def test_stats_do_not_wait_for_the_counting_thread(monkeypatch):
    miner, may_count = OpenMiner(window="all"), threading.Event()
    ingest(miner, [(JANUARY * 1000, "red fox"), (JANUARY * 1000, "")])
    counter = miner.settled_window()._counter
    before, count = miner.window.stats(), counter.count
    assert before[:4] == (2, 1, 2, 2) and before.bytes > 0 and before.entries > 0 == before.max_error

    monkeypatch.setattr(counter, "count", lambda spans: may_count.wait(20) and count(spans))
    ingest(miner, [(JANUARY * 1000, "grey heron")])
    assert miner.window.stats().documents == 2
    may_count.set()
    assert miner.settled_window().stats().documents == 3
