"""Input past a limit is rejected or refused, and a reader holds little whatever the input's length."""

import gzip
import io
import json
import random
import tracemalloc
from collections import deque

import msgspec
import pytest
from feed_server import rss

from phrasetide import Miner
from phrasetide.sources.documents import Fault, Fields
from phrasetide.sources.feeds.memory import FeedMemory
from phrasetide.sources.files.reader import Reader
from phrasetide.sources.formats import json_values, records, tables
from phrasetide.sources.formats import lines_and_json as formats
from phrasetide.sources.formats.feed_items import parse_feed, parse_opml
from phrasetide.sources.protocol import Batch, Position
from phrasetide.support.errors import InputError
from phrasetide.support.files import text as lines

LONG = 'a "long" text\\, [with] {marks}\n' * 2000


@pytest.fixture
def small_limits(monkeypatch):
    for module, name, value in (
        (lines, "BLOCK", 1001),
        (records, "LONG_RECORD", 4000),
        (tables, "LONG_RECORD", 4000),
        (records, "MAX_RECORD_BYTES", 50_000),
        (records, "MAX_GAP_BYTES", 1 << 20),
        (records, "MAX_EMPTY_LINES", 10_000),
        (formats, "MAX_VALUES", 3000),
        (tables, "MAX_VALUES", 3000),
        (json_values, "MAX_VALUES", 3000),
        (json_values, "HEAD", 1000),
    ):
        monkeypatch.setattr(module, name, value)


def reader(name, data):
    return Reader(io.BufferedReader(io.BytesIO(data)), name, Position(name), Fields(None, None), None)


def read(name, text):
    return Batch.joined(list(reader(name, text.encode())))


WRITERS = {
    "a.jsonl": lambda texts: "".join(json.dumps({"text": text}) + "\n" for text in texts),
    "line.json": lambda texts: json.dumps([{"text": text, "n": [1.5, None]} for text in texts]),
    "pretty.json": lambda texts: json.dumps([{"text": text} for text in texts], indent=1),
    "a.csv": lambda texts: "id,x,text\n" + "".join('1,2,"{}"\n'.format(t.replace('"', '""')) for t in texts),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("place", [0, 1, 3])
def test_a_record_past_the_limit_is_rejected_and_a_long_one_is_read(name, place, small_limits):
    texts = ["red fox", LONG[:20_000], "grey heron"]
    batch = read(name, WRITERS[name]([*texts[:place], LONG, *texts[place:]]))
    assert batch.texts[batch.faults == Fault.NONE].tolist() == texts
    assert (len(batch), batch.faults[place]) == (4, Fault.TOO_LONG)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", '{"text": "a"}\n{"text": "x", "n": [' + "{}," * 5000 + '1]}\n{"text": "b"}\n'),
        ("a.csv", "text,id\na,1\nx" + "," * 9000 + "\nb,2\n"),
        ("a.txt", "a\n" + "x" * 60_000 + "\nb"),
    ],
    ids=["values", "cells", "characters"],
)
def test_a_line_with_too_much_in_it_is_rejected(name, text, small_limits):
    batch = read(name, text)
    assert (batch.texts.tolist(), batch.faults[1]) == (["a", "", "b"], Fault.TOO_LONG)


@pytest.mark.parametrize(
    ("name", "start", "filling", "message"),
    [
        ("a.txt", "red fox\n", "x", "no record ends in over 1 MB after line 1"),
        ("a.txt", "", "\n", "over 10,000 lines"),
        ("a.csv", "id,text\n1,a\n", ",\n", "over 10,000 lines"),
        ("a.csv", 'id,text\n1,"', "a b" * 100 + "\n", "no record ends in over 1 MB"),
        ("a.json", '[{"text": "', "x", "no record ends in over 1 MB"),
        ("a.json", '[{"text": [', "1,", "over 3,000 values"),
        ("a.json", '[{"text": ', "[", "nested too deeply|over 3,000 values"),  # Python 3.14 nests far deeper
        ("a.json", '[{"text": "a"}', " ", "no record ends"),
    ],
    ids=lambda value: value[:12],
)
def test_a_gzip_bomb_is_refused_before_its_end_and_is_not_held(name, start, filling, message, small_limits):
    bomb = gzip.compress(start.encode()) + gzip.compress(filling.encode() * (2_000_000 // len(filling))) * 50
    peaks = []
    for _ in range(2):  # the first may also see one of the interpreter's own tables grow
        batches = reader(name, bomb)
        tracemalloc.start()
        with pytest.raises(InputError, match=message):
            deque(batches, 0)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert min(peaks) < 1 << 20
    assert batches.file.tell() < len(bomb) / 2


def test_a_stray_quote_does_not_hold_back_a_long_table(small_limits):
    batch = read("a.csv", 'id,text\n1,"never closed\n' + "2,red fox\n" * 9000)
    assert batch.texts.tolist() == ['"never closed', *["red fox"] * 9000]


def test_an_array_on_one_line_is_read_in_pieces_that_may_end_anywhere(small_limits):
    chance = random.Random(0)
    rows = [
        chance.choice([{"text": '固态\\"𠀀', "n": -1.5e-7}, "red fox", 12345.678, True]) for _ in range(9000)
    ]
    batches = list(reader("a.json", json.dumps(rows, ensure_ascii=False).encode()))
    expected = [row["text"] if isinstance(row, dict) else row if isinstance(row, str) else "" for row in rows]
    assert Batch.joined(batches).texts.tolist() == expected
    assert max(map(len, batches)) < 500


def with_doctype(declarations, text):
    doctype = f"\n<!DOCTYPE rss [\n{declarations}\n]>\n<rss".encode()
    return rss({"title": "TEXT"}).replace(b"<rss", doctype).replace(b"TEXT", text.encode())


NESTED = '<!ENTITY e0 "ha">' + "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
XML_BOMBS = {
    "entities within entities": with_doctype(NESTED, "&e9;"),
    "could grow": with_doctype(f'<!ENTITY e "{"x" * 50_000}">', "&e;" * 1000),
    "before its first element": with_doctype("\n" * 9000, ""),
    "nested over": with_doctype("", "<b>" * 2000),
    "100,000 items": with_doctype("", "<item/>" * 100_001),
}


@pytest.mark.parametrize("cause", XML_BOMBS)
def test_xml_bombs_are_refused(cause):
    for parse, encoding in ((parse_feed, "utf-8"), (parse_opml, "utf-16")):
        with pytest.raises(InputError, match=cause):
            parse(XML_BOMBS[cause].decode().encode(encoding), "feed")


def test_a_feed_may_have_small_entities_many_categories_and_an_article_on_bombs():
    data = with_doctype('<!ENTITY eacute "&#233;">', "Caf&eacute;")
    categories = "".join(f"<category>{number}</category>" for number in range(3000))
    data = data.replace(
        b"</item>", f"{categories}<description><![CDATA[{NESTED}]]></description></item>".encode()
    )
    assert [item["title"] for item in parse_feed(data, "feed").items] == ["Café"]


def test_the_memory_of_a_feed_stops_growing():
    memory, sizes = FeedMemory(), []
    for poll in range(60):
        numbers = range(poll * 50, poll * 50 + 100)
        items = [{"id": n + 1, "url": f"/{n}", "title": f"t{n}", "text": "", "time": 1} for n in numbers]
        assert len(memory.take_new(items, 70_000)) == (50 if poll else 100)
        sizes.append(len(msgspec.msgpack.encode(memory)))
    assert sizes[-1] <= sizes[30] * 1.01


@pytest.mark.parametrize(
    ("option", "filling", "message"),
    [
        ("kb", b"x", "a line of over"),
        ("user_dict", b"\n", "empty lines"),
        ("block", b"fox " * 999 + b"\n", "16 MB"),
    ],
    ids=["line", "empty lines", "size"],
)
def test_a_list_that_is_a_bomb_is_refused(option, filling, message, tmp_path):
    (tmp_path / "list").write_bytes(gzip.compress(filling * (1_000_000 // len(filling))) * 100)
    with pytest.raises(InputError, match=message):
        Miner(**{option: tmp_path / "list"})
