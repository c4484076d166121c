"""`run` on files and pipes: replay, state and restarts."""

import json
import os
import random
import select
import signal
import sqlite3
import subprocess
import threading
from contextlib import closing

import pytest
from in_process import from_file, from_pipe, in_background, invoke, replay, snapshots
from support import (
    JANUARY,
    RIGGED,
    call,
    contents,
    counts_of,
    eventually,
    feed,
    iso,
    published,
    running,
    seconds,
    wait_for_documents,
    write_lines,
)

from phrasetide.service.stored.loading import load_as_published

HOURLY = ("--window", "3h", "--every", "1h")


@pytest.fixture
def news(tmp_path):
    return write_lines(tmp_path / "news.jsonl", feed(600))


def test_a_replay_publishes_the_window_at_each_multiple(news):
    rows, results = feed(600), replay(news, *HOURLY, "--keep-copies")
    assert [each["window"]["end"] for each in results] == [
        iso(JANUARY + 3600 * hour) for hour in range(1, 11)
    ]
    assert [each["sequence"] for each in results] == list(range(1, 11))
    for each in results:
        start, end = seconds(each["window"]["start"]), seconds(each["window"]["end"])
        inside = [row["text"] for row in rows if start <= seconds(row["time"]) < end]
        assert (each["window"]["documents"], end - start) == (len(inside), 3 * 3600)
        assert counts_of(each)["heat pump"] == sum("heat pump" in text for text in inside)
    assert replay(news, *HOURLY, "--keep-copies") == results


def test_a_snapshot_at_midnight_covers_whole_days_and_a_gap_has_none(tmp_path):
    path = write_lines(tmp_path / "a.jsonl", feed(8, step=21_600) + feed(2, start=JANUARY + 86_400 * 9 + 50))
    windows = [each["window"] for each in replay(path, "--window", "28d", "--recent", "1d", "--every", "1d")]
    assert [(w["start"], w["end"]) for w in windows[:2]] == [
        (iso(JANUARY + 86_400 * (n - 28)), iso(JANUARY + 86_400 * n)) for n in (1, 2)
    ]
    assert [w["documents"] for w in windows] == [4, 8, 10]


def test_left_unset_every_is_stretched(news):
    assert 3 <= len(replay(news)) <= 12


def test_undated_rows(tmp_path):
    undated = [{"text": row["text"]} for row in feed(50)]
    (only,) = replay(write_lines(tmp_path / "a.jsonl", undated))
    assert [only["window"][key] for key in ("start", "end", "newest", "documents")] == [None, None, None, 50]
    mixed = [
        *undated[:5],
        *feed(2),
        {"text": "red fox", "time": "2099-01-01"},
        *undated[5:10],
        *feed(3, start=JANUARY + 4000),
    ]
    results = replay(write_lines(tmp_path / "b.jsonl", mixed), "--window", "1h", "--every", "1h")
    assert [each["window"]["documents"] for each in results] == [13, 3]


@pytest.mark.parametrize("disorder", [list.reverse, random.Random(0).shuffle])
def test_a_file_far_out_of_order_is_sorted(disorder, news, tmp_path):
    rows = feed(600)
    disorder(rows)
    mixed_up = write_lines(tmp_path / "mixed.jsonl", rows)
    assert list(map(contents, replay(mixed_up, *HOURLY))) == list(map(contents, replay(news, *HOURLY)))


def test_a_pipe_far_out_of_order_is_refused():
    data = "".join(json.dumps(row) + "\n" for row in reversed(feed(600))).encode()
    assert (
        "far out of order"
        in call("run", "--input", "-", "--no-listen", "--window", "1h", stdin=data, status=1).stderr
    )


def test_ambiguous_dates_are_refused(tmp_path):
    (tmp_path / "a.csv").write_text("text,time\nred fox,01/01/2024\ngrey heron,01/02/2024\n")
    done = invoke("run", "--input", tmp_path / "a.csv", "--until-end", "--no-listen", status=1)
    assert "line 3" in done.stderr


def test_two_files_are_merged_by_time(news, tmp_path):
    even, odd = (write_lines(tmp_path / f"{n}.jsonl", feed(600)[n::2]) for n in (0, 1))
    assert list(map(contents, replay(even, "--input", odd, *HOURLY))) == list(
        map(contents, replay(news, *HOURLY))
    )


@pytest.mark.parametrize("step", ["after the spans", "after the commit"])
@pytest.mark.parametrize("newest_first", [False, True])
def test_a_replay_killed_midway_gives_the_same_bytes(step, newest_first, tmp_path):
    path = write_lines(tmp_path / "a.jsonl", feed(600)[:: -1 if newest_first else 1])
    arguments = ["run", "--input", path, "--until-end", "--no-listen", *HOURLY]
    resumable = [*arguments, "--state", tmp_path / "state", "--output", tmp_path / "out"]
    with running(step, 6, *resumable, command=[*RIGGED, "die"]) as process:
        assert process.wait(60) == -9
    with (tmp_path / "out").open("a") as output:
        output.write('{"schema":1,"str')
    invoke(*resumable)
    clean, resumed = (
        invoke(*arguments).stdout.splitlines(),
        list(dict.fromkeys((tmp_path / "out").read_text().splitlines())),
    )
    assert resumed == clean


def test_a_followed_file_through_growth_rotation_and_sigterm(tmp_path):
    rows, out, state = feed(400), tmp_path / "out", tmp_path / "state"
    path = write_lines(tmp_path / "a.jsonl", rows[:100])
    arguments = [
        "run",
        "--input",
        path,
        "--output",
        out,
        "--state",
        state,
        "--no-listen",
        "--every",
        "1s",
        "--window",
        "all",
    ]
    write_lines(path, [{"text": row["text"]} for row in rows[:100]])
    with running(*arguments) as process:
        wait_for_documents(out, 100)
        assert "in use by another miner" in invoke(*arguments, status=1).stderr
        assert (
            snapshots("top", "--state", state, "--format", "json", "--top", 2)[0]["phrases"]
            == published(out)[-1]["phrases"][:2]
        )
        with path.open("a") as file:
            file.write('{"text": "one more"}\n{"text": "half wri')
        wait_for_documents(out, 101)
        with path.open("a") as file:
            file.write('tten"}\n')
        wait_for_documents(out, 102)
        path.rename(tmp_path / "a.old")
        write_lines(path, [{"text": row["text"]} for row in rows[100:150]])
        wait_for_documents(out, 152)
        process.terminate()
        assert process.wait(20) == 0
    write_lines(path, [{"text": "the last"}], "a")
    invoke(*arguments, "--until-end")
    assert published(out)[-1]["window"]["documents"] == 153


def test_a_moved_file_is_not_counted_again(news, tmp_path):
    first = replay(news, "--state", tmp_path / "state")[-1]
    assert replay(news.rename(tmp_path / "moved.jsonl"), "--state", tmp_path / "state") == [first]


def test_a_pipe_is_published_while_open_and_saved_on_sigterm(tmp_path):
    out = tmp_path / "out"
    arguments = [
        "run",
        "--input",
        "-",
        "--output",
        out,
        "--state",
        tmp_path / "state",
        "--no-listen",
        "--every",
        "200ms",
    ]
    with running(*arguments, stdin=subprocess.PIPE) as process:
        process.stdin.write(b"red fox\ngrey heron\n")
        process.stdin.flush()
        wait_for_documents(out, 2)
        process.terminate()
        assert process.wait(20) == 0
    invoke(*arguments, stdin=b"brown hare\n")
    assert published(out)[-1]["window"]["documents"] == 3
    sequences = list(dict.fromkeys(each["sequence"] for each in published(out)))
    assert sequences == list(range(1, len(sequences) + 1))


@pytest.mark.parametrize("form", ["{}", '{{"text": "{}"}}'])
def test_all_that_was_read_from_a_busy_pipe_counts_at_a_stop(form, tmp_path):
    lines = [(form.format(f"red fox number {n}") + "\n").encode() for n in range(400_000)]
    source, data = from_pipe(tmp_path / "pipe"), b"".join(lines)
    ours = os.open(tmp_path / "pipe", os.O_RDWR)  # so that what the miner leaves stays in the pipe
    writer = threading.Thread(target=lambda: open(ours, "wb", closefd=False).write(data), daemon=True)  # noqa: SIM115
    writer.start()
    with in_background(source, state=tmp_path / "state") as runner:
        eventually(lambda: runner.run_state.totals.documents)
    counted, rest = runner.run_state.totals.documents, bytearray()
    expected = b"".join(lines[counted:])
    while len(rest) < len(expected) and select.select([ours], [], [], 2)[0]:
        rest += os.read(ours, 1 << 20)
    os.close(ours)
    assert (rest == expected, runner.run_state.totals.rejects) == (True, {})
    assert load_as_published(tmp_path / "state").engine.view().window.documents == counted


def test_sighup_ends_a_run_cleanly(tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    arguments = ["run", "--input", "-", "--output", tmp_path / "out", "--no-listen", "--every", "200ms"]
    with running(*arguments, stdin=subprocess.PIPE, env=os.environ | {"TMPDIR": str(temporary)}) as process:
        wait_for_documents(tmp_path / "out", 0)
        assert list(temporary.iterdir())
        process.send_signal(signal.SIGHUP)
        assert process.wait(20) == 0
    assert not list(temporary.iterdir())


def test_a_state_in_an_existing_folder_is_for_its_owner_alone(news, tmp_path):
    (state := tmp_path / "state").mkdir(0o755)
    with in_background(from_file(news, follow=True), state=state) as runner:
        eventually(lambda: runner.snapshots)
        modes = {path.name: path.stat().st_mode & 0o777 for path in state.glob("state.sqlite*")}
    assert modes == dict.fromkeys(["state.sqlite", "state.sqlite-wal", "state.sqlite-shm"], 0o600)


def test_an_empty_token_is_refused():
    done = invoke("run", "--input", "-", "--listen", "127.0.0.1:0", env={"PHRASETIDE_TOKEN": " "}, status=2)
    assert "token is empty" in done.stderr


def test_settings_that_the_state_cannot_honour_are_refused(news, tmp_path):
    state = ("--state", tmp_path / "state")
    (tmp_path / "words.txt").write_text("星澜电池\n", encoding="utf-8")
    before = replay(news, *state, *HOURLY)[-1]
    changes = {
        "--segmenter rjieba": ("--segmenter", "jieba"),
        "--user-dict": ("--user-dict", tmp_path / "words.txt"),
        "--keep-copies": ("--keep-copies",),
        "--window of 3h": ("--window", "4h"),
        "steps of 1m": ("--recent", "90s"),
    }
    for reason, change in changes.items():
        assert (
            reason
            in invoke(
                "run", "--input", news, "--until-end", "--no-listen", *state, *HOURLY, *change, status=1
            ).stderr
        )
    assert replay(news, *state, *HOURLY) == [before]


def test_other_settings_keep_the_history(news, tmp_path):
    before = replay(news, "--state", tmp_path / "state", *HOURLY)[-1]
    change = ("--window", "2h", "--max-words", 8, "--min-count", 1, "--scorer", "paper", "--top", 9)
    after = replay(news, "--state", tmp_path / "state", *change)[-1]
    assert (after["stream"], after["sequence"]) == (before["stream"], before["sequence"] + 1)
    assert contents(after) == contents(replay(news, *change)[-1])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("UPDATE spans SET data = substr(data, 5) WHERE id = 3", "damaged"),
        ("UPDATE examples SET data = x'00'", "damaged"),
        ("PRAGMA user_version = 99", "upgrade phrasetide"),
    ],
)
def test_a_damaged_or_newer_state_is_refused(damage, message, news, tmp_path):
    replay(news, "--state", tmp_path)
    with closing(sqlite3.connect(tmp_path / "state.sqlite", isolation_level=None)) as database:
        database.execute(damage)
    assert (
        message
        in invoke("run", "--input", news, "--until-end", "--no-listen", "--state", tmp_path, status=1).stderr
    )


def test_a_misnamed_text_field_loses_nothing(tmp_path):
    path = write_lines(tmp_path / "a.jsonl", [{"bio": row["text"]} for row in feed(30)])
    arguments = ["run", "--input", path, "--until-end", "--no-listen", "--state", tmp_path / "state"]
    assert "'bio'" in invoke(*arguments, status=1).stderr
    assert snapshots(*arguments, "--text-field", "bio")[-1]["window"]["documents"] == 30
    write_lines(path, [{"id": 1}] * 150, "a")
    assert "150 no_text_field" in invoke(*arguments, "--text-field", "bio").stderr
