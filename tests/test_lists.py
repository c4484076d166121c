"""Block, watch and alias lists."""

import pytest
from support import among_ordinary, counts_of, eventually, published, replay, running, write_lines
from trend_feeds import HOUR, background, documents, surge

from phrasetide import Miner, PhrasetideError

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
    miner = Miner(watch=listed("watch", "bus fares\nred fox\n固态电池\nfare\nnever seen\n"))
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
    miner = Miner(window="all", alias=listed("alias", "Federal Reserve = the Fed, Reserve，美联储\n"))
    miner.add(among_ordinary("Federal Reserve", "美联储", "the Fed and the Federal Reserve", each=10))
    rows = {row.phrase: (row.count, row.documents) for row in miner.snapshot(500).phrases}
    assert rows["Federal Reserve"] == (40, 30)
    assert "美联储" not in rows
    assert miner.explain("美联储").phrase == "Federal Reserve"


def test_aliases_trend_together(listed):
    miner = Miner(alias=listed("alias", "power cut\tgrid outage\tblackout"))
    miner.add(
        documents(background(0, 12), surge("grid outage", 11 * HOUR, 20), surge("blackout", 11 * HOUR, 15))
    )
    assert [(row.phrase, row.recent) for row in miner.snapshot().trending] == [("power cut", 35)]


@pytest.mark.parametrize(
    ("option", "text", "message"),
    [("block", "fine\nwhat? no", "line 2"), ("alias", "one = two\nthree = two", "both 'one' and 'three'")],
)
def test_a_bad_list_names_the_cause(option, text, message, listed):
    with pytest.raises(PhrasetideError, match=message):
        Miner(**{option: listed("list", text)})


@pytest.mark.parametrize(
    "data",
    [
        '"# mine, all",\r\n"heat\u00a0pump ",\r\n,\r\n固态电池,'.encode("utf-16"),
        "heat  pump；固态电池\r".encode(),
    ],
)
def test_lists_as_spreadsheets_and_editors_save_them(data, tmp_path):
    (tmp_path / "list").write_bytes(data)
    watched = Miner(watch=tmp_path / "list").lists.current().watched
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
        listed("block", "")
        eventually(lambda: shows("rail repair") == [True])
    assert counts_of(published(out)[-1])["rail repair"] == 40
