"""How the window follows event time."""

import random
import time
from datetime import UTC, date, datetime

import numpy as np
import pytest
from support import JANUARY, iso

from phrasetide import Miner
from phrasetide.sources.times import AMBIGUOUS, UNREADABLE, read_times
from phrasetide.state.timeline import UNDATED, Timeline

DAY = 86_400


@pytest.mark.parametrize(
    "value",
    ["2024-01-02T09:05:00Z", "2024-01-02 09:05", "2024-01-02T17:05:00+08:00", "2024/1/2 9:05:00", "20240102090500",
     "Tue, 02 Jan 2024 09:05:00 GMT", "Tue, 02 Jan 2024 04:05:00 EST", "Tue Jan 02 09:05:00 +0000 2024",
     "2024年1月2日 9时05分", "2 January 2024 9:05 AM", "02.01.2024 09:05", "2024-01-02 17:05 GMT+8",
     "Ter, 02 Ene 2024 06:05:00 -0300", 1704186300, 1704186300.0, 1704186300000, 1704186300000000, " 1704186300 ",
     datetime(2024, 1, 2, 9, 5), datetime(2024, 1, 2, 9, 5, tzinfo=UTC)],
)  # fmt: skip
def test_spellings_of_one_time(value):
    assert read_times([value]).tolist() == [1704186300000]


def test_times_that_are_missing_or_bad():
    assert set(read_times([None, "", "N/A", float("nan"), "2099-01-01", "0001-01-01T00:00:00Z"])) == {UNDATED}
    assert set(read_times(["soon", "9:05", "2024-13-45", True, [1], "2024-01-02 09:05 XYZ"])) == {UNREADABLE}
    assert read_times(["01/02/2024", "13/01/2024", date(2024, 1, 13)]).tolist() == [
        AMBIGUOUS,
        *[1705104000000] * 2,
    ]


def window_after(*times, **settings):
    miner = Miner(**{"window": "24h", "keep_copies": True} | settings)
    miner.add({"text": "red fox", "time": time} for time in times)
    return miner.snapshot().window, miner.rejects


def test_the_edges_are_whole_buckets_and_the_end_is_open():
    window, _ = window_after(JANUARY, JANUARY + 60, JANUARY + DAY / 2, JANUARY + DAY)
    assert (window.start, window.end, window.newest) == (
        iso(JANUARY + 60),
        iso(JANUARY + DAY + 60),
        iso(JANUARY + DAY),
    )
    assert window.documents == 3


def test_a_late_document_counts_only_inside_the_window():
    window, rejects = window_after(JANUARY, JANUARY + 1, JANUARY - DAY / 2, JANUARY - 2 * DAY)
    assert (window.documents, rejects) == (3, {"late": 1})


@pytest.mark.parametrize("place", [0, 1, 2, 10])
def test_a_lone_document_far_ahead_does_not_move_the_window(place):
    times = [JANUARY + minute * 60 for minute in range(10)]
    times.insert(place, JANUARY + 300 * DAY)
    window, _ = window_after(*times)
    assert (window.documents, window.newest) == (10, iso(JANUARY + 540))


def test_two_documents_far_ahead_move_it_and_both_count():
    window, rejects = window_after(JANUARY, JANUARY + 1, JANUARY + 9 * DAY, JANUARY + 9 * DAY + 5)
    assert (window.documents, window.newest, rejects) == (2, iso(JANUARY + 9 * DAY + 5), {})


def test_a_lone_document_counts_once_the_window_reaches_it():
    window, _ = window_after(
        JANUARY, JANUARY + 1, JANUARY + 1.2 * DAY, JANUARY + 0.6 * DAY, JANUARY + 1.3 * DAY
    )
    assert window.documents == 3


def test_a_time_in_the_future_is_taken_as_missing():
    now = time.time()
    window, rejects = window_after(
        now - 60, "2099-01-01", None, datetime.now(UTC).strftime("%Y/%-m/%-d %-H:%M:%S")
    )
    assert (window.documents, rejects) == (4, {})
    assert window.end < iso(now + 200)


@pytest.mark.parametrize(("start", "left"), [(time.time(), 0), (JANUARY, 2)])
def test_silence_ages_only_a_stream_that_ran_at_the_present_time(start, left, monkeypatch):
    miner = Miner(window="2h", keep_copies=True)
    miner.add({"text": "red fox", "time": start - ago} for ago in (2, 1))
    assert miner.snapshot().window.documents == 2
    later = time.monotonic() + 3 * 3600
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert miner.snapshot().window.documents == left


def test_a_jump_of_the_wall_clock_expires_nothing(monkeypatch):
    miner = Miner(window="1h")
    miner.add(["red fox", "grey heron"])
    miner.snapshot()
    later = time.time_ns() + DAY * 10**9
    monkeypatch.setattr(time, "time_ns", lambda: later)
    assert miner.snapshot().window.documents == 2


@pytest.mark.parametrize("seed", range(30))
def test_wild_times_give_the_same_window_for_any_batching(seed):
    chance = random.Random(seed)
    now, times = 10**6, []
    for _ in range(200):
        now += chance.choice([0, 1, 10, 10, 10, 40, 250])
        times.append(now + chance.choice([0] * 8 + [-60, -500, 130, 5000]))
    outcomes = set()
    for size in (1, 7, 200):
        timeline, admitted = Timeline(100, 10), []
        for start in range(0, len(times), size):
            part = np.array(times[start : start + size])
            admission = timeline.admit(list(map(str, range(start, start + len(part)))), part)
            admitted = [] if admission.restarted else admitted
            admitted += zip(admission.taken.texts, admission.taken.times.tolist(), strict=True)
        inside = frozenset(text for text, time in admitted if timeline.start <= time < timeline.end)
        assert inside == {str(n) for n, time in enumerate(times) if timeline.start <= time < timeline.end}
        outcomes.add((timeline.end, inside))
    assert len(outcomes) == 1
