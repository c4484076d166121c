"""A guess at a field or a format never loses or misdates a document, and the log says what it passes over."""

import io
import json
import logging

import pytest

from phrasetide.sources.documents import Fields
from phrasetide.sources.files.reader import Reader
from phrasetide.sources.protocol import Batch, Position
from phrasetide.state.event_time import UNDATED
from phrasetide.support.files import text as blocks

TITLE, BODY, OTHER = "Port strike ends", "The cranes are moving again", "All of the news from abroad"
BOTH = f"{TITLE}\n\n{BODY}"


@pytest.fixture(autouse=True)
def log_everything(caplog):
    caplog.set_level(logging.INFO)


def texts(name, data):
    file = io.BufferedReader(io.BytesIO(data.encode()))
    return Batch.joined(list(Reader(file, name, Position(name), Fields(None, None), None))).texts.tolist()


def document(record):
    return Fields(None, None).read([record], "in")


@pytest.mark.parametrize("key", ["image", "category", "feed"])
def test_a_nested_object_does_not_replace_a_titled_record(key):
    inner = {"title": "Photo", "caption": OTHER, "description": OTHER * 9, "id": 7, "date": "1999-01-01"}
    found = document({"title": TITLE, "id": 1, key: inner})
    assert (found.texts, found.ids, found.times[0]) == ([TITLE], [1], UNDATED)


def test_a_nested_body_leaves_the_outer_fields_as_they_are():
    inner = {"Title": "Draft", "text": BODY, "html_url": "/b", "time": 1_000_000_000, "author": "ann"}
    found = document({"title": TITLE, "url": "/a", "date": 1_704_067_200, "author": "", "story": inner})
    assert (found.texts, found.urls, found.authors) == ([BOTH], ["/a"], ["ann"])
    assert found.times[0] == 1_704_067_200_000


@pytest.mark.parametrize(
    "held",
    [{"reviews": [{"text": OTHER}]}, {"items": [{"title": "A"}]}, {"data": {"tags": [{"title": "A"}]}}],
)
@pytest.mark.parametrize("block", [7, 1 << 19])
def test_a_titled_object_among_others_is_a_record(held, block, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK", block)
    record = {"title": TITLE, "description": BODY} | held
    assert texts("a.jsonl", json.dumps(record)) == texts("a.json", json.dumps([record])) == [BOTH]
    for indent in (None, 1):
        assert texts("a", f"{json.dumps(record, indent=indent)}\n" * 3) == [BOTH] * 3


def test_a_titled_object_alone_is_a_wrapper_and_its_title_is_named(caplog):
    assert texts("a", "\n" + json.dumps({"title": TITLE, "messages": [{"text": BODY}]}) + "\n") == [BODY]
    assert "passing over 'title'" in caplog.text


@pytest.mark.parametrize(
    "field",
    [{"qq": 1_380_013_800}, {"isbn": "1593275846"}, {"bytes_sent": 1.5e9}, {"release_date": "1970-05-01"}],
)
def test_a_number_or_the_date_of_a_thing_is_not_the_time(field, caplog):
    assert document({"text": BODY} | field).times[0] == UNDATED
    assert f"passing over the time in {next(iter(field))!r}" in caplog.text


@pytest.mark.parametrize(
    ("record", "text", "passed"),
    [
        ({"subject": "US politics", "text": BODY}, BODY, "subject"),
        ({"题目": "你怎么看", "answer": BODY}, BODY, "题目"),
        ({"subject": "US politics", "text": ""}, "", "subject"),
        ({"subject": TITLE, "body": BODY}, BOTH, None),
        ({"subject": TITLE, "text": BODY, "From": "ann"}, BOTH, None),
        ({"subject": TITLE, "queue": "first line"}, TITLE, None),
        ({"title": TITLE, "abstract": BODY, "comment": "To appear in a journal"}, BOTH, "comment"),
        ({"title": TITLE, "summary": BODY, "message": "ok"}, BOTH, None),
        ({"title": TITLE, "section": "Science and the environment desk"}, TITLE, "section"),
        ({"title": TITLE, "栏目": "新闻联播国内联播快讯"}, TITLE, "栏目"),
        ({"title": TITLE, "short_description": BODY}, BOTH, None),
        ({"Headline": TITLE, "Notes": BODY}, BOTH, None),
        ({"Headline": TITLE, "Details": BODY}, BOTH, None),
        ({"title": TITLE, "inhalt": BODY * 4}, BOTH + BODY * 3, None),
    ],
)
def test_the_title_and_the_body_are_told_from_labels(record, text, passed, caplog):
    assert document(record).texts == [text]
    assert f"passing over {passed!r}" in caplog.text if passed else "passing over" not in caplog.text


@pytest.mark.parametrize(
    "lines",
    [
        ["Comment\tPort strike ends"],
        ["Comment\tGreat", "Comment\tPort strike ends"],
        ["Review|Heat pumps", "Port strike ends"],
        ["Review|Dune", "Port strike ends"],
    ],
)
def test_a_line_of_text_is_not_a_header(lines):
    assert texts("a.txt", "\n".join(lines) + "\n") == lines


@pytest.mark.parametrize("name", ["a.csv.1", "a.csv-20270104"])
def test_a_rotated_table_is_still_a_table(name):
    assert texts(name, f"wer,was\nann,{BODY}\n") == [BODY]
