"""Exports as sites write them give their texts, times and authors, however they are cut into blocks or resumed."""

import bz2
import gzip
import io
import json
import logging
import lzma
import sys
import textwrap
import tracemalloc
from datetime import UTC, datetime

import pytest

from phrasetide import Miner
from phrasetide.sources.documents import Fault, Fields
from phrasetide.sources.files.reader import Reader
from phrasetide.sources.formats import binary_tables, json_values
from phrasetide.sources.protocol import Batch, Position
from phrasetide.support.errors import InputError
from phrasetide.support.files import text as lines
from phrasetide.support.files.unzip import Unzipped

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

TEXTS = [f"the red fox came home on day {number}" for number in range(12)]
SECONDS = [1_704_067_200 + 60 * number for number in range(12)]
ISO = [datetime.fromtimestamp(second, UTC).isoformat() for second in SECONDS]
BIO = "a long profile which says many things about nobody in particular"


def each(make):
    return [make(*row) for row in zip(TEXTS, ISO, SECONDS, strict=True)]


def json_lines(rows, prefix=""):
    return "".join(prefix + json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def reader(name, data, text_field=None):
    file = io.BufferedReader(io.BytesIO(data.encode() if isinstance(data, str) else data))
    return Reader(file, name, Position(name), Fields(text_field, None), None)


def read(*arguments):
    return Batch.joined(list(reader(*arguments)))


def check(batch):
    assert batch.texts.tolist() == TEXTS
    assert (batch.times // 1000).tolist() == SECONDS


RECORDS = {
    "Reddit": each(
        lambda text, _, s: {"kind": "t1", "data": {"body": text, "created_utc": s, "author": "ann"}}
    ),
    "Twitter": each(
        lambda text, iso, _: {
            "tweet": {"entities": {"hashtags": [{"text": "fox"}]}, "created_at": iso, "full_text": text}
        }
    ),
    "a cut tweet": each(
        lambda text, iso, _: {"text": "the red…", "created_at": iso, "extended_tweet": {"full_text": text}}
    ),
    "Mastodon": each(
        lambda text, iso, _: {
            "created_at": iso,
            "content": "",
            "reblog": {"content": text},
            "account": {"note": BIO},
        }
    ),
    "Bluesky": each(
        lambda text, iso, _: {
            "post": {"author": {"description": BIO}, "record": {"text": text, "createdAt": iso}}
        }
    ),
    "Slack": each(lambda text, _, s: {"blocks": [{"text": BIO}], "text": text, "ts": f"{s}.000200"}),
    "Telegram": each(
        lambda text, _, s: {
            "date": "2024-01-01T09:00:00",
            "date_unixtime": str(s),
            "text": [text[:9], {"type": "bold", "text": text[9:11]}, text[11:]],
        }
    ),
    "WordPress": each(
        lambda text, iso, _: {
            "date": "2024-01-01T09:00:00",
            "date_gmt": iso,
            "title": {"rendered": ""},
            "content": {"rendered": text, "protected": False},
        }
    ),
    "Elasticsearch": each(lambda text, iso, _: {"_id": "a", "_source": {"message": text, "@timestamp": iso}}),
    "YouTube": each(
        lambda text, iso, _: {
            "snippet": {"topLevelComment": {"snippet": {"textOriginal": text, "publishedAt": iso}}}
        }
    ),
    "Weibo": each(lambda text, iso, _: {"评论": "12", "微博正文": text, "发布时间": iso}),
    "a bot's update": each(lambda text, _, s: {"channel_post": {"date": s, "text": text}}),
    "tokens": each(lambda text, iso, _: {"text": text.split(), "time": iso}),
    "unknown names": each(
        lambda text, iso, s: {"wer": "Ann Lee", "user_id": s - 9999, "bio": BIO, "was": text, "wann": iso}
    ),
    "a hinted number": each(lambda text, _, s: {"updated": 7, "q": {"a": text}, "qq": s - 999, "sent": s}),
}


@pytest.mark.parametrize("site", RECORDS)
def test_fields_are_found_in_lines_in_wrappers_and_a_record_at_a_time(site):
    rows = RECORDS[site]
    check(read("a.jsonl", json_lines(rows)))
    check(read("a.json", json.dumps({"status": "ok", "data": {"children": rows}})))
    alone = [Fields(None, None).read([row], "in") for row in rows]
    assert [(each.texts[0], each.times[0] // 1000) for each in alone] == list(
        zip(TEXTS, SECONDS, strict=True)
    )


def test_a_record_is_read_alike_among_records_of_other_kinds():
    rows = [site[0] for site in RECORDS.values()]
    documents = Fields(None, None).read(rows, "in")
    assert (documents.texts, set(documents.times)) == ([TEXTS[0]] * len(rows), {SECONDS[0] * 1000})
    assert documents.authors[0] == "ann"


ROWS = each(lambda text, iso, _: {"text": text, "time": iso})
USERS = [{"name": "Ann", "description": BIO}] * 9
WRAPPED = {
    "one line": json.dumps({"message": "ok", "users": USERS, "posts": ROWS, "next": {"page": [2]}}),
    "indented": json.dumps({"title": "Chat", "description": BIO, "messages": ROWS}, indent=1),
    "pages": json_lines({"data": ROWS[at : at + 4], "includes": {"users": USERS}} for at in (0, 4, 8, 12)),
    "chats": json.dumps(
        {
            "contacts": {"list": USERS},
            "chats": {"list": [{"messages": rows} for rows in (ROWS[:5], [], ROWS[5:])]},
        }
    ),
    "listings": json.dumps([{"data": {"children": rows}} for rows in (ROWS[:1], ROWS[1:])]),
    "a post and its comments": json.dumps({"post": ROWS[0], "comments": ROWS[1:]}),
    "a thread": json.dumps(
        [{"data": {**ROWS[0], "replies": {"data": {"children": [ROWS[1] | {"replies": ROWS[2:]}]}}}}]
    ),
    "a video's comments": json.dumps({"title": TEXTS[0], "time": ISO[0], "comments": ROWS[1:]}),
    "an account's posts": json.dumps({"data": {"user": {"description": BIO, "posts": ROWS}}}),
    "by id": json.dumps({f"p{number}": row for number, row in enumerate(ROWS)}),
    "Chinese": json.dumps({"说明": BIO * 9, "数据": ROWS}),
    "pandas": json.dumps({"text": dict(enumerate(TEXTS)), "time": dict(enumerate(ISO))}),
    "pandas, split": json.dumps({"columns": ["text", "time"], "data": [[*row.values()] for row in ROWS]}),
    "a script": f"window.YTD.tweets.part0 = {json.dumps(ROWS, indent=2)};\n",
    "a callback": f"show({json.dumps({'items': ROWS})});",
    "events": ":ok\n\n" + json_lines(ROWS, "\nevent: update\nid: 7\ndata: ") + "\ndata: [DONE]\n",
    "events of several lines": "".join(
        textwrap.indent(json.dumps(row, indent=1), "data: ") + "\n\n" for row in ROWS
    ),
    "lists by column": json.dumps({"text": TEXTS, "time": ISO}),
    "a table with unknown names": "Export\n\nart;was;wann\n"
    + "".join(each(lambda t, iso, _: f"comment;{t};{iso}\n")),
    "a table with no header": "".join(each(lambda text, iso, _: f"{iso},{text}\n")),
}


@pytest.mark.parametrize("form", WRAPPED)
@pytest.mark.parametrize("block", [7, 97, 1 << 19])
def test_records_are_found_inside_wrappers_and_resumed_anywhere(form, block, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK", block)
    monkeypatch.setattr(json_values, "HEAD", 1 << 18 if block > 100 else 250)
    name = "a.csv" if "table" in form else "a.json"
    check(read(name, WRAPPED[form]))
    first = reader(name, WRAPPED[form])
    for batch in first.whole_records():
        resumed = reader(name, WRAPPED[form])
        assert resumed.seek(first.mark())
        assert [text for rest in resumed for text in rest.texts] == TEXTS[batch.cursors[-1] :]


def test_a_wrapper_is_not_held_in_memory(monkeypatch):
    monkeypatch.setattr(lines, "BLOCK", 8192)
    monkeypatch.setattr(json_values, "HEAD", 4096)
    rows = [{"text": BIO * 20}] * 3000
    batches = reader(
        "a.json", gzip.compress(json.dumps({"users": rows, "hits": {"hits": rows}}, indent=1).encode())
    )
    tracemalloc.start()
    count, peak = sum(map(len, batches)), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 3000 and peak < 1 << 20


@pytest.mark.parametrize("own", ["title", "text"])
def test_a_line_with_comments_is_one_record_and_they_are_named(own, caplog):
    batch = read("a.jsonl", json_lines([{"comments": ROWS, own: "A fox"}] * 2))
    assert batch.texts.tolist() == ["A fox"] * 2
    assert caplog.text.count("passing over the texts in 'comments'") == 1


def test_the_choice_is_logged_once_with_what_is_passed_over(caplog):
    caplog.set_level(logging.INFO)
    fields = Fields(None, None)
    for text, iso in zip(TEXTS, ISO, strict=True):
        fields.read([{"title": "A", "summary": text, "long": BIO * 2, "created_utc": 1, "edited": iso}], "in")
    assert [(each.levelname, each.getMessage().partition(";")[0]) for each in caplog.records] == [
        ("INFO", "in: reading the title from 'title', the text from 'summary', the time from 'created_utc'"),
        ("WARNING", "in: passing over 'long', which looks like text"),
        ("INFO", "in: passing over the time in 'edited'"),
    ]
    caplog.clear()
    read("a.jsonl", json_lines(ROWS))
    assert not caplog.records


def test_a_named_field_wins_also_inside_a_wrapper():
    data = json.dumps({"found": [{"text": "a fox", "mine": text} for text in TEXTS]})
    assert read("a.json", data, "mine").texts.tolist() == TEXTS


def test_a_removed_body_is_no_text():
    rows = [{"title": "A fox", "selftext": "[removed]"}, {"body": "[deleted]"}, {"body": "[deleted] scenes"}]
    batch = read("a.jsonl", json_lines(rows))
    assert batch.texts.tolist() == ["A fox", "", "[deleted] scenes"]
    assert batch.faults.tolist() == [0, Fault.EMPTY, 0]


@pytest.mark.parametrize(
    "start", ["Review, part two", "评论,很好", "data: a word", ":) so glad", "print({a})"]
)
def test_plain_text_that_starts_like_another_format(start):
    assert read("a.txt", f"{start}\nred fox\n").texts.tolist() == [start, "red fox"]


def test_a_table_with_unknown_names_is_told_by_its_header_alone():
    check(read("standard input", "who,said,when\n" + "".join(each(lambda text, iso, _: f"a,{text},{iso}\n"))))


def test_python_takes_a_reply_and_tokens_in_a_field():
    with Miner(min_pmi=0, keep_copies=True) as miner:
        miner.add({"status": "ok", "articles": RECORDS["tokens"]})
        assert miner.snapshot().window.documents == len(TEXTS)
        assert miner.explain("red fox").count == len(TEXTS)


@pytest.mark.parametrize("codec", [zstd, bz2, lzma], ids=["zstd", "bzip2", "xz"])
def test_compressed_files(codec, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK", 100)
    data = codec.compress(json_lines(ROWS[:5]).encode()) + codec.compress(json_lines(ROWS[5:]).encode())
    check(read("a", data))
    with pytest.raises(InputError, match="unfinished"):
        read("a", data[:-9])
    with pytest.raises(InputError, match="damaged"):
        read("a", data + b"not a member of the file")


@pytest.mark.parametrize("codec", [zstd, bz2, lzma], ids=["zstd", "bzip2", "xz"])
def test_a_compressed_file_is_unzipped_a_block_at_a_time(codec):
    data = codec.compress(b"red fox\n" * 40_000)
    assert len(Unzipped(io.BufferedReader(io.BytesIO(data))).read(1000)) == 1000


def test_a_zstd_file_with_the_longest_window():
    packer = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 27})
    data = bytearray(packer.compress(json_lines(ROWS).encode()) + packer.flush())
    data[5] = (31 - 10) << 3  # the frame's window descriptor
    check(read("a.zst", bytes(data)))


def workbook():
    import openpyxl

    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in (["month", "total"], ["May", 3]):
        book.active.append(row)
    book.create_sheet("notes").append(["These were exported by hand"])
    for title, rows in (("early", range(5)), ("late", range(5, 12))):
        sheet = book.create_sheet(title)
        for row in (["Our posts"], [], ["发布时间", "内容"]):
            sheet.append(row)
        for row in rows:
            sheet.append([datetime.fromisoformat(ISO[row]).replace(tzinfo=None), TEXTS[row]])
    book.save(file)
    return file.getvalue()


def test_a_workbook_gives_its_sheets_that_have_texts(caplog, monkeypatch):
    caplog.set_level(logging.INFO)
    check(batch := read("a.xlsx", data := workbook()))
    assert batch.places[0] == 4 and "passing over the sheet 'Sheet' or 'notes'" in caplog.text
    monkeypatch.setattr(binary_tables, "MAX_SHARED_BYTES", 1000)
    with pytest.raises(InputError, match="of text and styles"):
        read("a.xlsx", data)


def test_a_parquet_file(monkeypatch):
    pa, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    times = pa.array([second * 10**9 + 1 for second in SECONDS], pa.timestamp("ns", "Asia/Shanghai"))
    file = io.BytesIO()
    parquet.write_table(
        pa.table({"body": TEXTS, "at": times, "photo": [b"\xff"] * 12}), file, row_group_size=5
    )
    check(read("a.parquet", file.getvalue()))
    with pytest.raises(InputError, match="damaged or unfinished Parquet"):
        read("a.parquet", file.getvalue()[:-20])
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(InputError, match=r"phrasetide\[parquet\]"):
        read("a.parquet", file.getvalue())
