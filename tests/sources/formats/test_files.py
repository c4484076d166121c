"""Files as people save them give the result of the clean file, or a message that names the cause."""

import csv
import gzip
import io
import json

import pytest
from support import call, feed

from phrasetide.sources.documents import Fault, Fields
from phrasetide.sources.files.reader import Reader
from phrasetide.sources.files.source import FileSource
from phrasetide.sources.protocol import Batch, Position
from phrasetide.support.errors import InputError
from phrasetide.support.files import text as lines

ROWS = [*feed(40), {"text": 'She said "no",\nthen; left', "time": "2024-02-01T00:00:00Z"}]
JSON_LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


def table(delimiter=",", header=("text", "time"), ending="\n"):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator=ending).writerows(
        [header, *(row.values() for row in ROWS)]
    )
    return text.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(name, data, text_field=None, time_field=None, encoding=None):
        path = tmp_path / name
        path.write_bytes(data if isinstance(data, bytes) else data.encode())
        with path.open("rb") as file:
            batches = list(Reader(file, name, Position(name), Fields(text_field, time_field), encoding))
        return Batch.joined(batches) if batches else []

    return read


FORMS = {
    "gzip": ("a.jsonl.gz", gzip.compress(JSON_LINES.encode())),
    "gzip by another name": ("a", gzip.compress(JSON_LINES.encode())),
    "byte-order mark": ("a.jsonl", JSON_LINES.encode("utf-8-sig")),
    "UTF-16": ("a.jsonl", JSON_LINES.encode("utf-16")),
    "GB18030": ("a.jsonl", JSON_LINES.encode("gb18030")),
    "CRLF and blank lines": ("a.jsonl", JSON_LINES.replace("\n", "\r\n\r\n")),
    "CR": ("a.jsonl", JSON_LINES.replace("\n", "\r")),
    "commas after the lines": ("a.jsonl", JSON_LINES.replace("\n", ",\n")),
    "no last line end": ("a.jsonl", JSON_LINES.rstrip()),
    "JSON named as text": ("a.txt", JSON_LINES),
    "other names": ("a.jsonl", JSON_LINES.replace('"text"', '"Body"').replace('"time"', '"Created At"')),
    "array": ("a.json", json.dumps(ROWS)),
    "pretty array": ("a", json.dumps(ROWS, indent=2)),
    "pretty records": ("a.json", "\n".join(json.dumps(row, indent=2) for row in ROWS)),
    "CSV": ("a.csv", table()),
    "CSV by no name": ("a", table()),
    "semicolons": ("a.CSV", table(";", (" Text ", "TIME"), "\r\n").encode("utf-8-sig")),
    "Unicode text from a spreadsheet": ("a.txt", table("\t", ending="\r\n").encode("utf-16")),
    "a title and empty rows": ("a.csv", "Export of posts,\n,\n\n" + table() + ",\n"),
    "joined files": ("a.jsonl", JSON_LINES.replace("\n{", "\n\ufeff{")),
    "a table in GB18030": ("a.csv", table(ending="\r\n").encode("gb18030")),
    "bars and no last line end": ("a.csv", table("|").rstrip()),
    "a separator hint": ("a.csv", "sep=;\n" + table(";")),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("block", [700, 1 << 20])
def test_every_form_gives_the_same_documents(form, block, read, monkeypatch):
    clean = read("clean.jsonl", JSON_LINES)
    monkeypatch.setattr(lines, "BLOCK", block)
    batch = read(*FORMS[form])
    assert batch.texts.tolist() == [row["text"] for row in ROWS]
    assert batch.times.tolist() == clean.times.tolist()
    assert batch.cursors.tolist() == list(range(1, len(ROWS) + 1))


def test_plain_text_is_a_document_a_line(read):
    batch = read("a.txt", '[Update] red fox\n\n{curly} text, body\n"quoted"\n')
    assert batch.texts.tolist() == ["[Update] red fox", "{curly} text, body", '"quoted"']
    assert batch.places.tolist() == [1, 3, 4]


def test_big5_and_a_named_encoding(read):
    text = "電動汽車補貼政策今天發布，市民表示歡迎"
    assert read("a.txt", f"{text}\n".encode("big5") * 3).texts[0] == text
    assert read("a.txt", "żółw\n".encode("iso8859-2"), encoding="latin2").texts[0] == "żółw"


def test_bad_records_are_rejected_with_reason_and_line(read):
    bad = (
        b'null\n{"text":\n\xff\xfe\n{"text": 7}\n{"id": 1}\n{"text": ""}\n{"text": "a", "time": "soon"}\n'
        + b"[" * 9999
    )
    batch = read("a.jsonl", '{"text": "固态电池"}\n'.encode() + bad + b'\n{"text": "cut \\ud83d", "n": NaN}')
    assert [Fault(fault).name for fault in batch.faults] == [
        "NONE", "TEXT_NOT_A_STRING", "BAD_JSON", "BAD_ENCODING", "TEXT_NOT_A_STRING", "NO_TEXT_FIELD", "EMPTY",
        "NONE", "BAD_JSON", "NONE",
    ]  # fmt: skip
    assert batch.places.tolist() == list(range(1, 11))
    assert batch.texts[[0, -1]].tolist() == ["固态电池", "cut \ud83d"]


def test_a_stray_quote_or_comma_spoils_no_other_row(read):
    batch = read("a.csv", 'id,text\n1,"Hello" she said\n2,one,two\n3,"never closed\n4,red fox\n')
    assert batch.texts.tolist() == ['"Hello" she said', "", '"never closed', "red fox"]
    assert batch.faults.tolist() == [0, Fault.BAD_CSV, 0, 0]


@pytest.mark.parametrize("start", ['"A title\ntext\n', 'text\n"never closed\n'])
def test_a_stray_quote_above_the_header_or_in_a_single_column(start, read):
    assert read("a.csv", start + "one,two\nred fox\n").texts.tolist()[-2:] == ["one,two", "red fox"]


def test_json_may_be_nested_900_deep(read):
    assert read("a.jsonl", '{"text": "a", "n": ' + "[" * 900 + "]" * 900 + "}").texts.tolist() == ["a"]


def test_a_title_joins_its_body_and_fields_may_be_nested(read):
    data = '{"title": "A", "post": {"Words": "b", "at": 1704067200}}\n{"title": "C"}\n'
    batch = read("a.jsonl", data, "post.words", "post.at")
    assert (batch.texts.tolist(), batch.times[0]) == (["A\n\nb", "C"], 1704067200000)


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.jsonl", '{"id": 1, "post": {"words": "a"}}\n' * 3, r"'id', 'post.words'.*--text-field"),
        ("a.jsonl", '{"id": 1}\n' * 100 + '{"text": "a"}\n', "first 100 records"),
        ("a.csv", "id;colour\n1;red\n", r"'id', 'colour'.*--text-field"),
        ("a.gz", gzip.compress(JSON_LINES.encode())[:-200], "unfinished gzip"),
        ("a.xlsx", b"PK\x03\x04rest", "save it as CSV"),
        ("a.json", '[{"text": "a"},\n{"text": oops}]', "line 2 is broken"),
    ],
)
def test_unreadable_files_name_the_cause(name, data, message, read):
    with pytest.raises(InputError, match=message):
        read(name, data)


def test_a_misnamed_time_field_is_not_ignored(read):
    with pytest.raises(InputError, match="--time-field"):
        read("a.jsonl", JSON_LINES, time_field="when")


def test_one_damaged_record_does_not_change_how_the_others_are_read(read):
    batch = read("a.txt", "café society\n".encode() * 3 + b"caf\xe9\n")
    assert (batch.texts[0], batch.faults[-1]) == ("café society", Fault.BAD_ENCODING)


@pytest.mark.parametrize(
    ("stamp", "message"), [(45293.378, "spreadsheet's day"), (2024, "years"), (20240102, "without hyphens")]
)
def test_numbers_that_may_be_no_epoch_seconds_stop_a_replay(stamp, message, tmp_path):
    (tmp_path / "a.jsonl").write_text(json.dumps({"text": "red fox", "time": stamp}))
    with pytest.raises(InputError, match=message):
        FileSource(tmp_path / "a.jsonl", Fields(None, None), None, window=None, follow=False).open({})


def test_a_config_file_from_notepad_and_paths_with_spaces_in_a_c_locale(tmp_path):
    (tmp_path / "my 新闻.jsonl").write_text(JSON_LINES, encoding="utf-8")
    config = tmp_path / "my options.toml"
    config.write_bytes("Input = 'my 新闻.jsonl'\r\n'No Listen' = true\r\nuntil-end = true".encode("utf-16"))
    done = call("run", "--config", config, "--window", "all", cwd=tmp_path, env={"LC_ALL": "C"})
    results = list(map(json.loads, done.stdout.splitlines()))
    assert results[-1]["window"]["documents"] == len(ROWS)
    config.write_text('input = "C:\\Users\\news.csv"')
    assert "in single ones" in call("run", "--config", config, status=2).stderr
