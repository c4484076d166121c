"""Block, watch and alias lists."""

import os

import pytest
from in_process import replay
from support import (
    JANUARY,
    FakeClock,
    OpenMiner,
    among_ordinary,
    counts_of,
    eventually,
    published,
    running,
    write_lines,
)
from trend_feeds import HOUR, background, documents, surge

from phrasetide import PhrasetideError
from phrasetide.cli.show import stored_snapshot
from phrasetide.engine.phrase_lists import UNBLOCK_AFTER_S, ListFiles
from phrasetide.engine.story_tracker import StoryTracker
from phrasetide.service.stored.loading import load_as_published
from phrasetide.settings import Settings
from phrasetide.text.languages.chinese import Segmenter

PHRASES = ["Privacy Policy", "energy policy", "rail repair", "AI model"]
ROWS = documents(
    background(0, 12), *(surge(phrase, 11 * HOUR, 60 - 10 * n) for n, phrase in enumerate(PHRASES))
)


@pytest.fixture
def listed(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


def test_a_blocked_phrase_is_gone_from_every_output(listed, tmp_path):
    lists = (
        "--block",
        listed("block", "\ufeff# never these\r\nprivacy policies\r\n\r\n ai \r\n"),
        "--watch",
        listed("watch", "AI"),
    )
    results = replay(write_lines(tmp_path / "a.jsonl", ROWS), *lists, "--events", tmp_path / "events")
    everything = (str(results) + (tmp_path / "events").read_text()).lower()
    assert not [word for word in ("privacy", "ai model", "'ai'") if word in everything]
    assert {row["phrase"] for row in results[-1]["trending"]} == {"energy policy", "rail repair"}
    assert {"energy policy", "rail repair"} <= counts_of(results[-1]).keys()


def test_watched_phrases_are_exact_however_rare_and_expire(listed):
    miner = OpenMiner(watch=listed("watch", "bus fares\nred fox\n固态电池\nfare\nnever seen\n"))
    miner.add(
        documents(
            background(0, 12), [(60, "a red fox, and red foxes", None), (11.5 * HOUR, "固態電池", None)]
        )
    )
    rows = {row.phrase: (row.count, row.documents, row.recent) for row in miner.snapshot().watched}
    assert rows == {
        "bus fares": (144, 144, 12),
        "red fox": (2, 1, 0),
        "固态电池": (1, 1, 1),
        "fare": (144, 144, 12),
        "never seen": (0, 0, 0),
    }
    miner.add(documents(background(12 * HOUR, 13)))
    assert [(row.count, row.expected) for row in miner.snapshot().watched[:2]] == [(288, 12), (0, 0)]


def test_aliases_make_one_row_and_count_each_mention_once(listed):
    miner = OpenMiner(window="all", alias=listed("alias", "Federal Reserve = the Fed, Reserve，美联储\n"))
    miner.add(among_ordinary("Federal Reserve", "美联储", "the Fed and the Federal Reserve", each=10))
    rows = {row.phrase: (row.count, row.documents) for row in miner.snapshot(500).phrases}
    assert rows["Federal Reserve"] == (40, 30)
    assert "美联储" not in rows
    assert miner.explain("美联储").phrase == "Federal Reserve"


def test_aliases_trend_together(listed):
    miner = OpenMiner(alias=listed("alias", "power cut\tgrid outage\tblackout"))
    miner.add(
        documents(background(0, 12), surge("grid outage", 11 * HOUR, 20), surge("blackout", 11 * HOUR, 15))
    )
    assert [(row.phrase, row.recent) for row in miner.snapshot().trending] == [("power cut", 35)]


@pytest.mark.parametrize(
    ("option", "text", "message"),
    [("block", "fine\n?!", "line 2"), ("alias", "one = two\nthree = two", "line 2: .* on line 1")],
)
def test_a_bad_line_is_an_error_at_the_start(option, text, message, listed):
    with pytest.raises(PhrasetideError, match=message):
        OpenMiner(**{option: listed("list", text)})


@pytest.mark.parametrize(
    "data",
    [
        '"# mine, all",\r\n"heat\u00a0pump ",\r\n,\r\n固态电池,'.encode("utf-16"),
        "heat  pump；固态电池\r".encode(),
    ],
)
def test_lists_as_spreadsheets_and_editors_save_them(data, tmp_path):
    (tmp_path / "list").write_bytes(data)
    watched = OpenMiner(watch=tmp_path / "list").lists.current().watched
    assert [group.name for group in watched] == ["heat pump", "固态电池"]


def test_lists_are_read_again_and_the_history_stays(listed, tmp_path):
    block, out = listed("block", ""), tmp_path / "out"

    def shows(phrase):
        return [phrase in counts_of(each) for each in published(out)[-1:]]

    path = write_lines(tmp_path / "a.jsonl", [{"text": row["text"]} for row in ROWS])
    with running(
        "run", "--input", path, "--block", block, "--output", out, "--no-listen", "--every", "200ms"
    ):
        eventually(lambda: shows("rail repair") == [True])
        listed("block", "rail repair")
        eventually(lambda: shows("rail repair") == [False])
        block.unlink()
        write_lines(path, [{"text": "one more"}], "a")
        eventually(lambda: published(out)[-1]["window"]["documents"] == len(ROWS) + 1)
        assert shows("rail repair") == [False]
        os.utime(listed("block", ""), (JANUARY, JANUARY))  # so it is not being written
        eventually(lambda: shows("rail repair") == [True])
    assert counts_of(published(out)[-1])["rail repair"] == 40


def test_beside_a_run_a_list_that_is_gone_or_bad_neither_stops_nor_unblocks(listed, tmp_path):
    block, watch, state = listed("block", "rail repair"), listed("watch", "bus fare"), tmp_path / "state"
    replay(write_lines(tmp_path / "a.jsonl", ROWS), "--block", block, "--watch", watch, "--state", state)
    block.unlink()
    listed("watch", "?!")
    assert load_as_published(state).engine.explain("rail repair", 50, StoryTracker()).verdict.rule == "block"
    assert stored_snapshot(state, 50).watched[0].phrase == "bus fare"


class Edited:
    """Three lists that are followed by a clock which only the test moves."""

    def __init__(self, folder, **texts):
        self.clock = FakeClock()
        self.paths = {name: folder / name for name in ("block", "watch", "alias")}
        self.write(**dict.fromkeys(self.paths, "") | texts)
        self.files = ListFiles(Settings(**self.paths), Segmenter(), clock=self.clock)

    def write(self, **texts):
        self.clock.advance(1)
        for name, text in texts.items():
            self.paths[name].write_bytes(text if isinstance(text, bytes) else text.encode())
            os.utime(self.paths[name], (self.clock.now() / 1000,) * 2)

    def after(self, seconds):
        self.files.current()
        self.clock.advance(seconds)
        return self.files.current()


def test_a_bad_line_costs_only_itself_and_is_named_but_not_quoted(tmp_path, caplog):
    lists = Edited(tmp_path)
    lists.write(block="red fox\n@hush\ngrey heron", watch="?!\nbus fare", alias="a1 = b1\nc1 = b1\nd1 = e1")
    now = lists.after(0)
    assert now.blocked == ("grey heron", "red fox")
    assert [group.name for group in now.watched + now.aliases] == ["bus fare", "a1", "d1"]
    places = [f"{tmp_path / name}, line {line}" for name, line in (("block", 2), ("watch", 1), ("alias", 2))]
    assert [problem.partition(":")[0] for problem in lists.files.problems] == places
    assert caplog.messages == lists.files.problems
    assert "hush" not in caplog.text
    lists.write(block="red fox", watch="", alias="")
    lists.after(0)
    assert lists.files.problems == []


@pytest.mark.parametrize("sound", ["武汉", "Beyoncé"])
@pytest.mark.parametrize("foreign", ["Café".encode("cp1252"), "新冠肺炎".encode("gbk")])
def test_a_line_in_another_encoding_is_a_bad_line(sound, foreign, tmp_path, caplog):
    lists = Edited(tmp_path, block=sound)
    lists.write(block=b"\n".join([sound.encode(), b"White House", foreign, b"Trump"]))
    assert set(lists.after(0).blocked) == {sound, "White House", "Trump"}
    (problem,) = lists.files.problems
    assert "block, line 3: it is in another encoding" in problem and problem in caplog.messages


def test_a_list_that_is_wholly_in_another_encoding_is_read(tmp_path):
    phrases = ["新冠肺炎", "专业", "固态电池", "低空经济", "跨海大桥"]  # the second is also valid as UTF-8
    assert set(Edited(tmp_path, block="\n".join(phrases).encode("gbk")).after(0).blocked) == set(phrases)


def test_a_list_that_cannot_be_read_stays_as_it_was_and_holds_up_no_other(tmp_path):
    lists = Edited(tmp_path, watch="bus fare")
    lists.paths["watch"].unlink()
    lists.write(block="red fox")
    now = lists.after(0)
    assert (now.blocked, now.watched[0].name) == (("red fox",), "bus fare")
    (problem,) = lists.files.problems
    assert f"cannot read {tmp_path / 'watch'}" in problem


def test_a_long_or_wholly_wrong_list_makes_few_problems(tmp_path):
    lists = Edited(tmp_path)
    lists.write(watch="".join(f"phrase {number}\n" for number in range(600)), block="?\n" * 5000)
    assert len(lists.after(0).watched) == 500
    assert len(lists.files.problems) == 12
    assert "5,000 bad lines" in lists.files.problems[-2]
    assert "line 501" in lists.files.problems[-1]


@pytest.mark.parametrize("name", ["block", "alias"])
def test_a_half_written_list_unblocks_nothing(name, tmp_path):
    texts = {"block": "red fox\n固态电池\ngrey heron\n", "alias": "red fox = vixen\n"}
    lists, data = Edited(tmp_path, **texts), texts[name].encode()
    for size in range(len(data) + 1):
        lists.write(**{name: data[:size]})
        assert (
            not lists.after(UNBLOCK_AFTER_S - 1).blocklist.allows(["固态电池", "grey heron", "vixen"]).any()
        )
    assert lists.after(1).blocked == ("grey heron", "red fox", "vixen", "固态电池")


def test_only_a_sound_list_that_has_stopped_changing_unblocks(tmp_path):
    lists = Edited(tmp_path, block="red fox\ngrey heron")
    lists.paths["block"].unlink()
    assert lists.after(3600).blocked == ("grey heron", "red fox")
    lists.write(block="@fox\ngrey heron")
    assert lists.after(3600).blocked == ("grey heron", "red fox")
    lists.write(block="grey heron")
    assert lists.after(UNBLOCK_AFTER_S - 1).blocked == ("grey heron", "red fox")
    assert lists.after(1).blocked == ("grey heron",)
    assert lists.after(1) is lists.after(1)
