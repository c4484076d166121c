"""Random documents, and checks of a window's counts against a naive count of them."""

import msgspec
import numpy as np
from support import JANUARY, OpenMiner, naive_counts, seconds, table_counts

from phrasetide.engine.story_tracker import StoryTracker
from phrasetide.ranking.grams import Grams
from phrasetide.ranking.spelling import spell
from phrasetide.sources.documents import Documents
from phrasetide.sources.protocol import Batch, Position
from phrasetide.state.checkpoint.store import Checkpoint
from phrasetide.state.event_time import EventTime
from phrasetide.state.ngrams.nodes import AFTER_BREAK, COUNT, DOCUMENTS

WORDS = ["red", "Red", "RED", "fox", "Fox", "the", "of", "oak", "mill", "pond", ","]


def random_documents(chance, count, vocabulary=6):
    """Make documents of few words, so that long N-grams repeat, with rare words and some times out of order."""
    documents, now = [], JANUARY
    for number in range(count):
        now += chance.choice([0, 1, 5, 20])
        words = chance.choices([*WORDS[:vocabulary], ","], k=chance.choice([1, 3, 8, 30]))
        words.insert(chance.randrange(len(words) + 1), f"rare{number // 4}")
        documents.append(
            ((now - chance.choice([0, 0, 0, 100, 280, 700]) * (number > 1)) * 1000, " ".join(words))
        )
    return documents


def ingest(miner, documents):
    """Count (time, text) pairs at the times that they have."""
    times = np.array([time for time, _ in documents], np.int64)
    columns = Documents([text for _, text in documents], times, np.zeros(len(times), np.uint8))
    miner.ingest(Batch.of(columns, Position(""), times, times))


def check(miner, documents):
    """Assert that the counts and the commonest spellings equal those of a naive count."""
    window = miner.view().window
    inside = [text for time, text in documents if seconds(window.start) <= time / 1000 < seconds(window.end)]
    counts, holders, spellings = naive_counts(inside, miner.view().window_counts.depth)
    assert window.documents == len(inside)
    assert table_counts(miner) == {g: (n, holders[g]) for g, n in counts.items() if n >= window.min_count}

    grams = Grams(miner.view().window_counts)
    rows = np.flatnonzero((grams.length >= 1) & (grams.length <= miner.settings.max_words)).tolist()
    commonest = [
        min(spellings[tuple(grams.folded(row))].items(), key=lambda s: (-s[1], s[0]))[0] for row in rows
    ]
    assert spell(grams, rows) == commonest


def reopen(store, settings, workers=1):
    """Make a miner that goes on from what `save` last stored."""
    miner = OpenMiner(workers=workers, **settings)
    clock = msgspec.json.decode(store.fact("clock") or b"{}", type=EventTime)
    miner.resume(miner.settings.bucket_ms(), clock, store.saved())
    return miner


def drifting(chance, count, start=0):
    """Make documents by Zipf's law, whose rarer words are replaced as time goes on, with some times out of order."""
    documents = []
    for number in range(start, start + count):
        ranks = (int(400 ** chance.random()) for _ in range(chance.choice([4, 12, 40])))
        words = [
            f"{chance.choice('wwwW')}{rank}" if rank < 20 else f"r{rank + number // 5}" for rank in ranks
        ]
        words.insert(chance.randrange(len(words)), chance.choice([",", "the", "tidal lagoon"]))
        documents.append(
            ((JANUARY + 2 * number - chance.choice([0, 0, 0, 500]) * (number > 1)) * 1000, " ".join(words))
        )
    return documents


def check_bounds(mined, documents):
    """Assert that no count is above a naive count, or more than `max_error` below it. Returns the summary."""
    view = mined.view()
    window = view.window
    inside = [text for time, text in documents if seconds(window.start) <= time / 1000 < seconds(window.end)]
    counts, holders, _ = naive_counts(inside, view.window_counts.depth)
    found = table_counts(mined)
    assert window.documents == len(inside)
    for gram, (count, held) in found.items():
        assert 0 <= counts[gram] - count <= window.max_error and 0 <= holders[gram] - held <= window.max_error
    assert all(
        gram in found for gram, count in counts.items() if count >= window.min_count + window.max_error
    )
    nodes = view.window_counts.frequent.nodes
    assert (nodes[:, AFTER_BREAK:] >= 0).all() and (
        nodes[:, [DOCUMENTS, *range(AFTER_BREAK, 16)]] <= nodes[:, [COUNT]]
    ).all()
    assert np.isfinite(view.scored.scores).all()
    view.publish("", 0, 20, StoryTracker())
    return window


def save(mined, store):
    """Commit a miner's changes and its event time."""
    store.commit(Checkpoint(mined.take_changes(), {"clock": msgspec.json.encode(mined.timeline.time)}, []))
