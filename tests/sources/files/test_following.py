"""A file that is rotated, truncated or still being written, while it is followed or between two runs."""

import gzip
import json
import lzma
import os
import shutil
from datetime import date, timedelta
from pathlib import Path

import msgspec
import pytest
from support import JANUARY, feed, write_lines

from phrasetide.service.record_counter import RecordCounter
from phrasetide.service.stored.run_state import RunTotals
from phrasetide.sources.documents import Fault, Fields
from phrasetide.sources.files import survey
from phrasetide.sources.files.source import FileSource
from phrasetide.sources.stored import decode_position
from phrasetide.state.event_time import UNDATED
from phrasetide.support.errors import InputError
from phrasetide.support.files import text as lines

ROWS = feed(300)
TEXTS = [row["text"] for row in ROWS]


class Run:
    """Counts as the runner does, and keeps its positions over a restart."""

    def __init__(self):
        self.totals, self.texts, self.times, self.sources = RunTotals(), [], [], []

    def start(self, *paths, follow=False, window=None):
        for source in self.sources:
            source.close()
        self.totals.positions = {
            name: decode_position(msgspec.json.encode(each)) for name, each in self.totals.positions.items()
        }
        inputs = [str(path.resolve()) for path in paths]
        self.sources = [
            FileSource(path, Fields(None, None), None, window=window, follow=follow, inputs=inputs)
            for path in paths
        ]
        for source in self.sources:
            source.open(self.totals.positions)
        return self

    def read(self, max_records=10**9):
        for source in self.sources:
            while len(self.texts) < max_records and (batches := source.poll(0, ())):
                (batch,) = batches
                batch = (
                    batch if batch.faults[0] == Fault.NO_RECORD else batch[: max_records - len(self.texts)]
                )
                RecordCounter(self.totals).enter(batch)
                self.texts += batch.texts[batch.faults == Fault.NONE].tolist()
                self.times += batch.times[batch.faults == Fault.NONE].tolist()
        return self.texts


@pytest.fixture
def run():
    run = Run()
    yield run
    run.start()


@pytest.fixture
def decoded(monkeypatch):
    """The sizes of the batches of records that have been decoded."""
    sizes, read = [], Fields.read
    monkeypatch.setattr(
        Fields, "read", lambda self, rows, name: sizes.append(len(rows)) or read(self, rows, name)
    )
    return sizes


def append(path, data):
    """Append to a file, and date the change as if a long pause had followed."""
    with path.open("ab") as file:
        file.write(data)
    os.utime(path, (0, path.stat().st_size))


def json_lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def table(rows):
    return "time,text\n" + "".join('{},"{}"\n'.format(row["time"], row["text"]) for row in rows)


FORMS = {
    "a.jsonl": lambda rows: json_lines(rows).encode("utf-8-sig"),
    "utf16.jsonl": lambda rows: json_lines(rows).encode("utf-16"),
    "a.jsonl.gz": lambda rows: (
        gzip.compress(json_lines(rows[:9]).encode()) + gzip.compress(json_lines(rows[9:]).encode())
    ),
    "a.json": lambda rows: json.dumps(rows, ensure_ascii=False).encode(),
    "a.csv": lambda rows: table(rows).encode(),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_restart_anywhere_goes_on_without_decoding_what_is_counted(
    name, run, decoded, tmp_path, monkeypatch
):
    monkeypatch.setattr(lines, "BLOCK", 3000)
    monkeypatch.setattr("phrasetide.sources.formats.records.LONG_RECORD", 5000)
    path = tmp_path / name
    path.write_bytes(
        FORMS[name]([row | {"time": ""} if number % 50 else row for number, row in enumerate(ROWS)])
    )
    for max_records in (1, 70, 71, 200, 300):
        assert run.start(path).read(max_records) == TEXTS[:max_records]
    assert run.times == [UNDATED if number % 50 else (JANUARY + number * 60) * 1000 for number in range(300)]
    decoded.clear()
    assert (run.start(path).read(), decoded) == (TEXTS, [])


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize("restarts", [False, True])
def test_a_writer_may_pause_at_any_byte(name, restarts, run, tmp_path):
    rows = [row | {"text": row["text"] + "\n暴雨"} for row in ROWS[:30]]
    path, data = tmp_path / name, FORMS[name](rows)
    path.touch()
    run.start(path, follow=True).read()
    for start in range(0, len(data), 61):
        append(path, data[start : start + 61])
        (run.start(path, follow=True) if restarts else run).read()
    assert (run.texts, run.totals.rejects) == ([row["text"] for row in rows], {})


@pytest.mark.parametrize(
    ("name", "first", "second", "reason"),
    [
        ("a.jsonl", b'{"text": "a"}\n{"text": "b\\n', b'c"}\n', "bad_json"),
        ("a.csv", b'id,text\n1,a\n2,"b\n', b'c"\n', "bad_csv"),
        ("a.csv", b'id,text\n1,a\n2,"b\nc', b'"\n', "bad_csv"),
    ],
)
def test_half_a_record_at_the_end_is_counted_by_a_later_run(name, first, second, reason, run, tmp_path):
    append(tmp_path / name, first)
    assert (run.start(tmp_path / name).read(), run.totals.rejects) == (["a"], {reason: 1})
    append(tmp_path / name, second)
    assert run.start(tmp_path / name).read() == ["a", "b\nc"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "gb18030"])
def test_half_a_character_at_the_end_is_waited_for(encoding, run, tmp_path):
    texts = ["电动汽车补贴政策今天发布，市民表示欢迎"] * 3
    data = "\n".join(texts).encode(encoding)
    append(tmp_path / "a.txt", data[:-1])
    assert run.start(tmp_path / "a.txt", follow=True).read() == texts[:2]
    append(tmp_path / "a.txt", data[-1:])
    assert run.read() == texts


@pytest.mark.parametrize("restarts", [False, True])
def test_a_line_that_grows_after_it_was_counted_counts_once_and_is_reported(restarts, run, tmp_path, caplog):
    path = tmp_path / "a.txt"
    append(path, b"red fox\ngrey")
    run.start(path, follow=True).read()
    append(path, b" heron\nbrown hare\n")
    assert (run.start(path) if restarts else run).read() == ["red fox", "grey", "brown hare"]
    assert "line 2: it has grown" in caplog.text


def rename(path):
    path.rename(f"{path}.1")


def copy_and_truncate(path):
    shutil.copy(path, path.with_name("news-0131.log"))
    os.truncate(path, 0)


def compress(path):
    path.with_name("news.log.1.gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()


@pytest.mark.parametrize("rotate", [rename, copy_and_truncate, compress])
@pytest.mark.parametrize("restarts", [False, True])
def test_a_rotation_loses_nothing(rotate, restarts, run, tmp_path):
    path = write_lines(tmp_path / "news.log", ROWS[:50])
    run.start(path, follow=True).read()
    write_lines(path, ROWS[50:80], "a")
    rotate(path)
    write_lines(path, ROWS[80:], "a")
    if restarts:
        run.start(path).read(60)
        run.start(path)
    assert run.read() == TEXTS
    assert run.start(path).read() == TEXTS


def read_on(run, path, stops):
    """Go on following, or else restart, and stop again after each of so many records."""
    if stops is not None:
        for max_records in stops:
            assert run.start(path).read(max_records) == TEXTS[:max_records]
        run.start(path)
    assert run.read() == TEXTS
    return run.start(path).read()


def age(path, hours):
    os.utime(path, (JANUARY + hours * 3600,) * 2)


def by_counter(path, _turn):
    """As logrotate does with `compress` and `delaycompress`."""
    for number in range(8, 1, -1):
        if (older := Path(f"{path}.{number}.gz")).exists():
            older.rename(f"{path}.{number + 1}.gz")
    if (last := Path(f"{path}.1")).exists():
        Path(f"{path}.2.gz").write_bytes(gzip.compress(last.read_bytes()))
        shutil.copystat(last, f"{path}.2.gz")
    rename(path)


def by_rising_counter(path, turn):
    path.rename(path.with_name(f"{path.stem}-{turn + 8}.log"))


def by_date(path, turn):
    """Rotate the file, and then spoil the times of change, as a copy by a tool that keeps none does."""
    age(path.rename(f"{path}-{date(2023, 12, 30) + timedelta(turn):%Y%m%d}"), -turn)


def by_day_first(path, turn):
    shutil.copy2(path, f"{path}.{date(2024, 1, 30) + timedelta(turn):%d-%m}")
    os.truncate(path, 0)


@pytest.mark.parametrize("rotate", [by_counter, by_rising_counter, by_date, by_day_first])
@pytest.mark.parametrize("stops", [None, (), (60, 80, 81, 140, 200)])
def test_every_file_of_several_rotations_is_read_once_and_in_order(rotate, stops, run, tmp_path):
    path = tmp_path / "web-1.log"
    for turn, rows in enumerate([feed(20, seed=1), ROWS[:50], ROWS[80:140], [], ROWS[140:200]]):
        write_lines(path, rows, "a")
        if turn == 1:
            run.start(path, follow=True).read()
            write_lines(path, ROWS[50:80], "a")
        age(path, turn)
        rotate(path, turn)
    write_lines(path, ROWS[200:])
    write_lines(tmp_path / "web-2.log.1", feed(20, seed=2))
    assert read_on(run, path, stops) == TEXTS


def test_a_rotation_while_catching_up_loses_nothing(run, tmp_path):
    path = write_lines(tmp_path / "news.log", ROWS[:50])
    run.start(path).read()
    for turn, rows in enumerate([ROWS[50:80], ROWS[80:140], ROWS[140:200]]):
        age(write_lines(path, rows, "a"), turn)
        by_counter(path, turn)
    write_lines(path, ROWS[200:250])
    run.start(path, follow=True).read(80)
    by_counter(path, 3)
    write_lines(path, ROWS[250:])
    assert run.read() == TEXTS


@pytest.mark.parametrize("counted", [0, 50])
def test_later_files_are_read_though_the_first_was_empty_or_is_gone(counted, run, tmp_path, caplog):
    age(write_lines(tmp_path / "news.log.9", feed(20, seed=1)), 0)
    age(path := write_lines(tmp_path / "news.log", ROWS[:counted]), 1)
    run.start(path).read()
    age(write_lines(tmp_path / "news.log.1", ROWS[counted:200]), 2)
    write_lines(path, ROWS[200:])
    assert run.start(path).read() == TEXTS
    assert ("are not counted" in caplog.text) == bool(counted)


def test_two_rotations_count_once_if_the_rotated_name_is_an_input_too(run, tmp_path):
    age(older := write_lines(tmp_path / "news.log.1", ROWS[:20]), 0)
    path = write_lines(tmp_path / "news.log", ROWS[20:50])
    run.start(path, older).read()
    for turn, rows in enumerate([ROWS[50:80], ROWS[80:200]], 1):
        age(write_lines(path, rows, "a"), turn)
        by_counter(path, turn)
    write_lines(path, ROWS[200:])
    assert sorted(run.start(path, older).read()) == sorted(TEXTS)


def point(link, target):
    link.with_name("draft").symlink_to(target)
    link.with_name("draft").replace(link)
    return link


@pytest.mark.parametrize(
    "form", ["{:%Y-%m-%d}.web1.log", "{:%Y/%m/%d}/web1.log", "web1/{:%d.%m.%Y}.log", "{:%Y%m%d}/web1/."]
)
@pytest.mark.parametrize("stops", [None, (), (60, 80, 81, 140)])
def test_a_link_that_moves_on_loses_no_day(form, stops, run, tmp_path):
    inside = "news.log" * form.endswith("/.")  # the link is to a folder

    def write(day, rows, host="web1"):
        target = tmp_path / form.format(date(2023, 12, 30) + timedelta(day)).replace("web1", host)
        (target / inside).parent.mkdir(parents=True, exist_ok=True)
        age(write_lines(target / inside, rows, "a"), day)
        return target

    write(-1, feed(20, seed=1))
    path = point(tmp_path / "today", write(0, ROWS[:50])) / inside
    run.start(path, follow=True).read()
    for day, rows in ((0, ROWS[50:80]), (1, ROWS[80:140]), (2, []), (4, ROWS[140:200]), (6, feed(9, seed=2))):
        write(day, rows)
    write(1, feed(20, seed=3), "web2")
    point(tmp_path / "today", write(5, ROWS[200:]))
    assert read_on(run, path, stops) == TEXTS
    assert run.start(write(0, []) / inside, write(1, []) / inside, write(5, []) / inside).read() == TEXTS


@pytest.mark.parametrize("restarts", [False, True])
def test_a_link_that_comes_back_counts_nothing_twice(restarts, run, tmp_path):
    link = point(tmp_path / "live", write_lines(tmp_path / "blue", ROWS[:50]))
    run.start(link, follow=True).read()
    for name, rows in (("green", ROWS[50:100]), ("blue", ROWS[100:200]), ("green", ROWS[200:])):
        point(link, write_lines(tmp_path / name, rows, "a"))
        (run.start(link) if restarts else run).read()
    assert run.texts == TEXTS


def test_a_link_that_turns_to_another_kind_of_name_takes_no_file_on_the_way(run, tmp_path):
    link = point(tmp_path / "live", write_lines(tmp_path / "part1", ROWS[:50]))
    run.start(link).read()
    write_lines(tmp_path / "part2", feed(20, seed=1))
    assert run.start(point(link, write_lines(tmp_path / "other", ROWS[50:]))).read() == TEXTS


def test_the_last_day_of_a_link_is_found_gzipped_and_in_a_state_that_knew_only_the_target(run, tmp_path):
    first = write_lines(tmp_path / "2024-01-31.log", ROWS[:30])
    run.start(first).read()
    run.totals.positions[str(first)].origin = None
    link = point(tmp_path / "today", write_lines(first, ROWS[30:50], "a"))
    assert run.start(link).read() == TEXTS[:50]
    Path(f"{first}.gz").write_bytes(gzip.compress(write_lines(first, ROWS[50:80], "a").read_bytes()))
    first.unlink()
    assert run.start(point(link, write_lines(tmp_path / "2024-02-01.log", ROWS[80:]))).read() == TEXTS


def test_a_writer_may_go_on_with_the_rotated_file_for_a_while(run, tmp_path):
    path = write_lines(tmp_path / "news.log", ROWS[:50])
    run.start(path, follow=True).read()
    rename(path)
    path.touch()
    run.read()
    write_lines(tmp_path / "news.log.1", ROWS[50:80], "a")
    write_lines(path, ROWS[80:], "a")
    assert run.read() == TEXTS


def test_a_rotated_file_that_is_an_input_too_counts_once(run, tmp_path):
    path = write_lines(tmp_path / "news.log", ROWS[:50])
    run.start(path).read()
    rename(write_lines(path, ROWS[50:80], "a"))
    write_lines(path, ROWS[80:])
    assert sorted(run.start(path, tmp_path / "news.log.1").read()) == sorted(TEXTS)


def test_a_truncation_with_no_copy_is_reported(run, tmp_path, caplog):
    path = write_lines(tmp_path / "news.log", ROWS[:50])
    run.start(path, follow=True).read()
    write_lines(path, ROWS[50:])
    assert run.read() == TEXTS
    assert "any records after its first 50 are not counted" in caplog.text


def test_a_copy_that_lacks_the_last_records_counted_stops_nothing(run, tmp_path):
    path = write_lines(tmp_path / "news.log", ROWS[:50])
    run.start(path, follow=True).read()
    write_lines(tmp_path / "news.log.1", ROWS[:45])
    write_lines(path, ROWS[50:])
    assert run.read() == TEXTS


@pytest.mark.parametrize("restarts", [False, True])
def test_a_file_that_is_emptied_and_written_again_is_not_counted_again(restarts, run, tmp_path):
    path = write_lines(tmp_path / "news.log", ROWS[:100])
    run.start(path, follow=True).read()
    os.truncate(path, 0)
    (run.start(path, follow=True) if restarts else run).read()
    write_lines(path, ROWS)
    assert run.read() == TEXTS


def test_a_longer_copy_in_its_place_is_not_counted_again(run, tmp_path):
    path = write_lines(tmp_path / "news.log", ROWS[:100])
    run.start(path, follow=True).read()
    write_lines(tmp_path / "draft", ROWS).replace(path)
    assert run.read() == TEXTS


def test_a_file_that_was_edited_or_cut_short_is_reported(run, tmp_path, caplog):
    path = write_lines(tmp_path / "news.log", ROWS[:100])
    run.start(path).read()
    write_lines(path, [*ROWS[:60], {"text": "mended"}, *ROWS[61:]])
    assert run.start(path).read() == TEXTS
    assert "has changed in the part that was read" in caplog.text
    write_lines(path, ROWS[:90])
    with pytest.raises(InputError, match="has 90 records, but it had 300"):
        run.start(path).read()


def test_a_position_with_no_mark_still_holds(run, tmp_path):
    path = write_lines(tmp_path / "news.log", ROWS)
    run.start(path).read(100)
    (position,) = run.totals.positions.values()
    older = {"name": position.name, "identity": position.identity, "cursor": 100, "sorted_records": 0}
    run.totals = RunTotals(positions={position.name: decode_position(msgspec.json.encode(older))})
    assert run.start(path).read() == TEXTS


def test_a_sample_finds_disorder_and_the_sort_survives_a_restart(run, decoded, tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK", 3000)
    monkeypatch.setattr(survey, "_SAMPLE", 32)
    path = write_lines(tmp_path / "news.log", ROWS[:100] + ROWS[200:280] + ROWS[100:200])
    run.start(path, window=3_600_000)
    assert sum(decoded) < 150
    run.read(150)
    write_lines(path, ROWS[280:], "a")
    assert run.start(path, window=3_600_000).read() == TEXTS
    decoded.clear()
    assert (run.start(path, window=3_600_000).read(), decoded) == (TEXTS, [])


def test_an_older_rotation_is_not_read_for_having_a_fresh_time(run, tmp_path):
    path = write_lines(tmp_path / "news.log", ROWS[100:150])
    run.start(path).read()
    path.rename(tmp_path / "news.log.2")
    write_lines(tmp_path / "news.log.1", ROWS[150:200])
    write_lines(path, ROWS[200:])
    write_lines(tmp_path / "news.log.3", ROWS[:100])
    assert run.start(path).read() == TEXTS[100:]


@pytest.mark.parametrize("first", [1, 4])
def test_rotations_that_are_numbered_upwards_are_all_read(first, run, tmp_path):
    for number in range(1, first):
        os.utime(write_lines(tmp_path / f"news.log.{number}", ROWS[number : number + 1]), (number, number))
    path = write_lines(tmp_path / "news.log", ROWS[100:150])
    run.start(path).read()
    os.utime(path.rename(tmp_path / f"news.log.{first}"), (100, 100))
    write_lines(tmp_path / f"news.log.{first + 1}", ROWS[150:200])
    write_lines(path, ROWS[200:])
    assert run.start(path).read() == TEXTS[100:]


def test_a_rotation_that_is_compressed_with_xz_is_read_and_one_with_lz4_is_named(run, tmp_path, caplog):
    path = write_lines(tmp_path / "news.log", ROWS[:50])
    run.start(path).read()
    (tmp_path / "news.log.1.xz").write_bytes(lzma.compress(write_lines(path, ROWS[:100]).read_bytes()))
    write_lines(path, ROWS[100:150])
    assert run.start(path).read() == TEXTS[:150]
    (tmp_path / "news.log.1.xz").rename(tmp_path / "news.log.1.lz4")
    write_lines(path, ROWS[150:])
    assert run.start(path).read() == TEXTS
    assert "news.log.1.lz4 may be its copy, but only gzip, zstd" in caplog.text
