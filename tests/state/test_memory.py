"""At the memory limit no count is above the truth, or further below it than `max_error`."""

import random
from contextlib import closing

import pytest
from support import JANUARY, OpenMiner, call, table_counts
from windows import check_bounds, drifting, ingest, reopen, save

from phrasetide import PhrasetideError
from phrasetide.engine import engine
from phrasetide.engine.story_tracker import StoryTracker
from phrasetide.state.checkpoint.store import Store


@pytest.fixture(autouse=True)
def _all_memory_is_the_windows(monkeypatch):
    monkeypatch.setattr(engine, "BESIDE_THE_WINDOW", 0)
    monkeypatch.setattr(engine, "MIN_WINDOW", 0)


@pytest.mark.parametrize(
    ("window", "memory", "min_count", "max_words"),
    [
        ("all", 400_000, None, 4),
        ("all", 700_000, 2, 2),
        ("all", 400_000, 9, 2),
        ("50m", 400_000, None, 2),
        ("50m", 700_000, 2, 4),
        ("50m", 400_000, 9, 4),
    ],
)
def test_bounds_hold_through_expiry_and_restarts(window, memory, min_count, max_words, tmp_path):
    settings = {"window": window, "memory": memory, "min_count": min_count, "max_words": max_words}
    settings |= {"recent": "10m", "keep_copies": True}
    documents = drifting(random.Random(str(settings)), 2400)
    with closing(Store(tmp_path)) as store:
        mined = reopen(store, settings)
        for stop in range(100, len(documents) + 1, 100):
            ingest(mined, documents[stop - 100 : stop])
            if stop % 300 == 0:
                save(mined, store)
            if stop in (900, 2100):
                mined = reopen(store, settings)
            if stop % 800 == 0:
                max_error = check_bounds(mined, documents[:stop]).max_error
    assert max_error > 0


def test_a_window_that_has_ebbed_is_exact_again():
    chance = random.Random(0)
    mined, busy = OpenMiner(window="50m", memory=500_000, keep_copies=True), drifting(chance, 1500)
    ingest(mined, busy)
    assert check_bounds(mined, busy).max_error > 0
    quiet = drifting(chance, 2400, 1500)[::40]
    for document in quiet:
        ingest(mined, [document])
    assert check_bounds(mined, busy + quiet).max_error == 0
    mined.ingester.advance((JANUARY + 86_400) * 1000)
    mined.settled_window().sweep()
    assert mined.window.table.size()[:2] == (0, 0) and mined.window.spellings == 0


@pytest.mark.parametrize("window", ["all", "10h"])
def test_a_late_phrase_is_found_and_a_watched_one_stays_exact(window, tmp_path):
    (tmp_path / "watch").write_text("night train\n")
    documents = [
        (
            (JANUARY + n) * 1000,
            " ".join(f"u{n}x{word}" for word in range(8))
            + ", night train" * (n % 1500 == 7)
            + ", tidal lagoon" * (n > 10_800),
        )
        for n in range(12_000)
    ]
    mined = OpenMiner(window=window, memory=4_000_000, min_pmi=0, watch=tmp_path / "watch")
    for start in range(0, len(documents), 500):
        ingest(mined, documents[start : start + 500])
        assert mined.settled_window().stats().bytes < 4_000_000
    snapshot = mined.snapshot()
    (row,) = (row for row in snapshot.phrases if row.phrase == "tidal lagoon")
    assert 1199 - snapshot.window.max_error <= row.count <= 1199 and 0 < snapshot.window.max_error < 60
    assert snapshot.watched[0].count == 8


def test_the_same_text_is_pruned_in_the_same_way():
    documents, results = drifting(random.Random(1), 2000), set()
    for _ in range(3):
        mined = OpenMiner(window="50m", memory=600_000)
        for start in range(0, len(documents), 50):
            ingest(mined, documents[start : start + 50])
        results.add(mined.view().publish("", 0, 50, StoryTracker())[0].to_json())
    assert len(results) == 1


def test_a_window_that_never_expires_keeps_a_bounded_state(tmp_path):
    settings, chance, sizes = {"window": "all", "memory": 500_000}, random.Random(2), []
    with closing(Store(tmp_path)) as store:
        mined = reopen(store, settings)
        for start in range(0, 8000, 500):
            ingest(mined, drifting(chance, 500, start))
            save(mined, store)
            sizes.append(store._database.execute("SELECT total(tokens) FROM spans").fetchone()[0])
        assert max(sizes) < 15_000 < mined.window.totals.words / 10
        assert (
            table_counts(reopen(store, settings))["tidal", "lagoon"] == table_counts(mined)["tidal", "lagoon"]
        )
        for changed in ({"max_words": 3}, {"window": "24h"}):
            with pytest.raises(PhrasetideError, match="outgrown --memory"):
                reopen(store, settings | changed)


def test_boilerplate_is_remembered_while_other_fingerprints_go():
    footer = ". Sign up for the Harbour Post morning briefing today."
    mined = OpenMiner(window="all", memory=2_000_000, min_count=1)
    for start in range(0, 30_000, 500):
        texts = (" ".join(f"w{digit}" for digit in f"{n:08}") + footer for n in range(start, start + 500))
        ingest(mined, [(JANUARY * 1000, text) for text in texts])
    assert mined.settled_window().totals.words == 30_000 * 8 + 9
    assert mined.window._encoder.copies.nbytes < 450_000


def test_a_document_too_long_for_the_memory_is_rejected():
    mined = OpenMiner(memory=5_000_000)
    mined.add(["red fox", "red fox " * 20_000])
    assert mined.rejects == {"too_long": 1}


@pytest.mark.parametrize(
    ("size", "message"), [("100MB", "at least 400MB"), ("2", "at least"), ("lots", "such as 600MB")]
)
def test_a_memory_that_cannot_be_kept_to_is_refused(size, message):
    assert message in call("mine", "-", "--memory", size, status=2).stderr
