"""How the window follows event time."""

import json
import logging
import random
import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from in_process import from_feed, from_file, from_kafka, from_pipe, in_background, run
from support import JANUARY, FakeClock, OpenMiner, eventually, feed, iso, seconds, table_counts

from phrasetide.web.status import status

HOUR, DAY = 3600, 86_400


def window_after(*times, **settings):
    miner = OpenMiner(**{"window": "24h", "keep_copies": True} | settings)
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
    assert (window.documents, window.newest) == (11, iso(JANUARY + 540))


def test_two_documents_are_not_few_beside_two_others():
    window, rejects = window_after(JANUARY, JANUARY + 1, JANUARY + 9 * DAY, JANUARY + 9 * DAY + 5)
    assert (window.documents, window.newest, rejects) == (2, iso(JANUARY + 9 * DAY + 5), {})


def test_a_time_in_the_future_is_taken_as_missing():
    now = time.time()
    window, rejects = window_after(
        now - 60, "2099-01-01", None, datetime.now(UTC).strftime("%Y/%-m/%-d %-H:%M:%S")
    )
    assert (window.documents, rejects) == (4, {})
    assert window.end < iso(now + 200)


@pytest.mark.parametrize(("behind", "left"), [(0, 0), (30 * DAY, 2)])
def test_silence_ages_only_a_stream_that_ran_at_the_present_time(behind, left):
    miner = OpenMiner(window="2h", keep_copies=True, clock=(clock := FakeClock()))
    miner.add({"text": "red fox", "time": JANUARY - behind - ago} for ago in (2, 1))
    assert miner.snapshot().window.documents == 2
    clock.advance(3 * HOUR)
    assert miner.snapshot().window.documents == left
    assert bool(miner.timeline.time.first_documents) == bool(left)  # no text outlasts the window


def test_a_jump_of_the_wall_clock_expires_nothing():
    miner = OpenMiner(window="1h", clock=(clock := FakeClock()))
    miner.add(["red fox", "grey heron"])
    miner.snapshot()
    clock.jump(DAY)
    assert miner.snapshot().window.documents == 2


def test_after_a_sleep_that_the_monotonic_clock_missed_documents_count_at_their_own_times():
    miner = OpenMiner(clock=(clock := FakeClock()))
    miner.add(feed(100, start=JANUARY - 6000))
    miner.snapshot()
    clock.jump(60 * HOUR)
    miner.add(fresh := feed(3, 1, JANUARY + 55 * HOUR, HOUR))
    for _ in range(2):
        window = miner.snapshot().window
        assert (window.documents, window.newest) == (3, fresh[-1]["time"])
        clock.advance(2 * HOUR)


def wild_stream(chance):
    """Make a stream with gaps, outlier timestamps, undated rows and copies. A steady end settles every doubt."""
    now, rows = JANUARY, feed(260, chance.random())
    for number, row in enumerate(rows):
        now += chance.choice([9 * DAY, 5 * HOUR]) if number in (90, 170) else chance.choice([1, 20, 40])
        is_odd = (number in (0, 1) and chance.random() < 0.4) or (number < 220 and chance.random() < 0.03)
        own = chance.choice([None, now + 400 * DAY, now + 12 * HOUR]) if is_odd else now
        row |= {
            "time": own,
            "id": f"d{number}",
            "url": f"http://news.test/{number}",
            "author": f"writer {number}",
        }
        row["text"] = rows[number - 1]["text"] if number % 9 == 2 else row["text"]
    return rows


@pytest.mark.parametrize("seed", range(12))
def test_the_result_is_the_same_however_documents_are_batched(seed):
    rows, results = wild_stream(random.Random(seed)), []
    for size in (1, 7, len(rows)):
        miner = OpenMiner(window=["24h", "28d"][seed % 2], min_count=1)
        for start in range(0, len(rows), size):
            miner.add(rows[start : start + size])
            miner.view()
        examples = [each for chunk in miner.window.examples for each in zip(*chunk[2:], strict=True)]
        authors = sorted(
            author for extent in miner.window.reader().extents() for author in extent.authors.tolist()
        )
        results.append((miner.snapshot().window, miner.rejects, table_counts(miner), examples, authors))
    assert results[0] == results[1] == results[2]
    assert results[0][0].newest == iso(rows[-1]["time"])


def test_documents_in_doubt_keep_their_times_and_fields_across_a_restart(tmp_path):
    rows = feed(200) + [row | {"id": f"d{n}"} for n, row in enumerate(feed(20, 1, JANUARY + 9 * DAY))]
    path = tmp_path / "a.jsonl"
    with in_background(from_file(path, rows[:203], follow=True), state=tmp_path / "state") as runner:
        eventually(lambda: runner.run_state.totals.documents == 203)
    assert runner.engine.view().window.newest == rows[199]["time"]
    miner = run(from_file(path, rows), state=tmp_path / "state").engine
    assert [each for chunk in miner.window.examples for each in chunk.ids] == [f"d{n}" for n in range(20)]
    (whole := OpenMiner()).add(rows)
    assert table_counts(miner) == table_counts(whole) and miner.view().window == whole.view().window


def test_an_undated_record_that_comes_alone_after_a_restart_leaves_an_archive_where_it_is(broker, tmp_path):
    topic = broker.topic()
    run(from_kafka(broker, feed(100), topic=topic), state=tmp_path)
    runner = run(from_kafka(broker, [{"text": "red fox"}], topic=topic), state=tmp_path)
    assert runner.snapshots[-1]["window"]["documents"] == 101


def test_an_input_without_times_is_dated_by_the_broker(broker):
    topic = broker.topic(config={"retention.ms": "-1"})  # or the broker deletes records this old
    for day in range(3):
        broker.send(
            topic, [{"text": f"red fox {n}"} for n in range(50)], timestamp=(JANUARY + 2 * day * DAY) * 1000
        )
    window = run(from_kafka(broker, [], topic=topic)).snapshots[-1]["window"]
    assert (window["documents"], window["newest"]) == (50, iso(JANUARY + 4 * DAY))


def beijing_log(hours):
    """Make a log with a line each minute up to now, in local time with no zone."""
    now = datetime.now(UTC).replace(tzinfo=None, microsecond=0) + timedelta(hours=8)
    rows = feed(hours * 60)
    return [row | {"time": str(now - timedelta(minutes=len(rows) - n))} for n, row in enumerate(rows, 1)]


@pytest.mark.parametrize("hours", [3, 20])
@pytest.mark.parametrize("kind", [from_file, from_pipe])
@pytest.mark.parametrize("zone", [(), "Asia/Shanghai"])
def test_local_times_keep_their_spacing_and_are_named_unless_their_zone_is_given(
    hours, kind, zone, tmp_path, caplog
):
    rows = beijing_log(hours)
    runner = run(kind(tmp_path / "log", rows), time_zone=zone, state=tmp_path / "state")
    last = runner.snapshots[-1]
    assert (last["window"]["documents"], last["trending"]) == (len(rows), [])
    assert seconds(last["window"]["newest"]) == seconds(rows[-1]["time"] + ("+08:00" if zone else "Z"))
    assert len({extent.bucket for extent in runner.engine.window.reader().extents()}) == len(rows)
    told = [each["text"] for each in status(runner.monitor, False)["notices"]]
    assert told == caplog.messages and ["8.0 hours ahead" in text for text in told] == [True] * (not zone)
    run(
        from_pipe(tmp_path / "more", []), time_zone=zone, state=tmp_path / "state"
    )  # the clock has not gone back


@pytest.mark.parametrize("hours", [3, 20])
@pytest.mark.parametrize("zone", [(), "127.0.0.1=Asia/Shanghai"])
def test_a_feed_in_local_time_is_set_right(hours, zone, site, caplog):
    rows = beijing_log(hours)[9::10]
    runner = run(
        from_feed(site, rows), from_feed(site, feed(5, 1, time.time() - 600), "/utc"), time_zone=zone
    )
    counted = {time for chunk in runner.engine.window.examples for time in chunk.times.tolist()}
    assert {1000 * seconds(row["time"] + "+08:00") for row in rows} <= counted
    assert runner.snapshots[-1]["trending"] == [] and ("set back by 8 h" in caplog.text) == (not zone)


def test_python_names_local_times_too_and_takes_a_zone(caplog):
    for zone, is_named in ((ZoneInfo("Asia/Shanghai"), False), (None, True)):
        (miner := OpenMiner(time_zone=zone)).add(beijing_log(3))
        assert miner.snapshot().window.documents == 180
        assert ("8.0 hours ahead" in caplog.text) == is_named


def test_a_scheduled_post_does_not_shift_its_feed(site):
    rows = feed(30, start=(start := int(time.time()) - 1800)) + feed(3, 1, start + 6 * HOUR)
    runner = run(from_feed(site, rows))
    assert runner.snapshots[-1]["window"]["documents"] == 33
    assert runner.engine.timeline.time.oldest == start * 1000 and runner.run_state.totals.redated == {
        "too_far_ahead": 3
    }


def test_a_feed_that_lists_a_few_fresh_items_below_old_ones_is_at_the_present_time(site):
    now = int(time.time())
    fresh, old = feed(5, start=now - 600), feed(20, 1, now - 30 * DAY)
    window = run(from_feed(site, fresh + old)).snapshots[-1]["window"]  # it lists the last row first
    assert (window["documents"], window["newest"]) == (5, fresh[-1]["time"])
    assert now < seconds(window["end"]) < now + 200


def test_one_input_that_runs_ahead_does_not_leave_the_others_behind(tmp_path, caplog):
    on_time = feed(100, 1, time.time() - 3000, 30)
    runner = run(from_pipe(tmp_path / "a", beijing_log(3)), from_pipe(tmp_path / "b", on_time), window="2h")
    assert runner.snapshots[-1]["window"]["documents"] == 280
    assert "--time-zone" in caplog.text


def test_each_input_may_have_a_zone_of_its_own(tmp_path):
    rows = [{"text": "red fox", "time": "2024-01-01 12:00"}]
    zones = ["Europe/Paris", f"{tmp_path / 'b'}=+08:00"]
    miner = run(from_file(tmp_path / "a", rows), from_file(tmp_path / "b", rows), time_zone=zones).engine
    assert [extent.bucket / 1000 - JANUARY for extent in miner.window.reader().extents()] == [
        4 * HOUR,
        11 * HOUR,
    ]


@pytest.mark.parametrize(
    ("zone", "ends"),
    [
        ("Asia/Kolkata", ["03-29T18:30", "03-30T18:30", "03-31T18:30"]),
        ("Europe/Paris", ["03-29T23:00", "03-30T23:00", "03-31T22:00"]),
    ],
)
def test_a_day_ends_at_midnight_in_the_zone(zone, ends, tmp_path):
    rows = feed(80, start=seconds("2024-03-29T10:00Z"), step=HOUR)
    runner = run(from_file(tmp_path / "a", rows), every="1d", window="28d", recent="1d", time_zone=zone)
    assert [each["window"]["end"] for each in runner.snapshots[:3]] == [f"2024-{end}:00Z" for end in ends]


@pytest.mark.parametrize(("late", "is_told"), [(5, False), (20, True)])
def test_a_run_that_drops_more_than_one_in_a_hundred_says_so_while_it_runs(late, is_told, tmp_path, caplog):
    rows = feed(1000) + feed(late, start=JANUARY - 3 * DAY)
    with in_background(from_pipe(tmp_path / "pipe")) as runner, (tmp_path / "pipe").open("w") as pipe:
        pipe.writelines(json.dumps(row) + "\n" for row in rows)
        pipe.flush()
        eventually(lambda: runner.run_state.totals.rejects == {"late": late})
        notices = (
            eventually(lambda: status(runner.monitor, False)["notices"])
            if is_told
            else runner.monitor.progress.notices
        )
        told = [
            each.message
            for each in caplog.records
            if each.levelno == logging.WARNING and "dropped" in each.message
        ]
    assert [each["text"].split(" of ")[1] for each in notices][:1] == [
        "the last 1,020 documents were dropped, all as late: they are older than the window; "
        "lengthen --window, or sort the input by time"
    ] * is_told
    assert len(told) == is_told
