"""A file can be one document, and a folder is read once, whatever is in it and however often the run restarts."""

import json
import os
from contextlib import closing

import pytest
from in_process import invoke
from msgspec.structs import replace
from support import FakeClock, feed

from phrasetide.sources.documents import Fault, Fields
from phrasetide.sources.files.folder_source import FolderSource
from phrasetide.sources.protocol import Batch

ARTICLE = "The heat\npump broke in house {}.\n\nA second paragraph follows.\n"
ROWS = feed(30)


@pytest.fixture
def articles(tmp_path):
    (folder := tmp_path / "articles" / "2026").mkdir(parents=True)
    for number in range(4):
        (folder / f"{number}.txt").write_text(ARTICLE.format(number))
    for name, data in ((".hidden", b"red fox"), ("photo.png", b"\x89PNG"), ("paper.pdf", b"%PDF-1.4")):
        (folder / name).write_bytes(data)
    return folder


def annotated(*arguments, **options):
    done = invoke("mine", "--annotate", "--format", "json", *arguments, **options)
    return {row["id"]: row["text"] for row in map(json.loads, done.stdout.splitlines())}, done.stderr


def test_each_article_is_a_document_with_its_path_for_an_id(articles):
    expected = {str(articles / f"{number}.txt"): ARTICLE.format(number).rstrip() for number in range(4)}
    documents, log = annotated(articles.parent)
    assert documents == expected
    assert "photo.png is not text" in log and "paper.pdf is a PDF" in log
    assert annotated("--whole-files", *expected)[0] == expected
    assert len(annotated(articles / "0.txt")[0]) == 3
    assert len(annotated("--whole-files", "-", stdin=ARTICLE.encode())[0]) == 1


def test_an_empty_folder_and_an_output_inside_an_input_are_refused(tmp_path):
    assert "no file with documents" in invoke("mine", tmp_path, status=1).stderr
    assert "is in the input" in invoke("run", "--input", tmp_path, "--state", tmp_path / "s", status=2).stderr


def replayed(folder, saved):
    with closing(FolderSource(folder, Fields(None, None), None, follow=False)) as source:
        source.open({each.name: each for each in saved})
        batches = []
        while not source.finished():
            batches += source.poll(0, ())
    return Batch.joined(batches) if batches else []


def texts(batch):
    return batch.texts[batch.faults == Fault.NONE].tolist()


def position_after(batch, row):
    return replace(batch.positions[row], cursor=int(batch.cursors[row]))


def test_a_folder_is_replayed_by_time_and_resumed(tmp_path, caplog):
    for name, rows in (("a.json", ROWS[1:20:2]), ("b.json", ROWS[:20:2]), ("users.json", [{"id": 1}])):
        (tmp_path / name).write_text(json.dumps(rows))
    expected, first = [row["text"] for row in ROWS], replayed(tmp_path, [])
    assert texts(first) == expected[:20] and "skipping a file" in caplog.text
    assert not replayed(tmp_path, [position_after(first, -1)])
    (tmp_path / "0.json").write_text(json.dumps(ROWS[20:]))
    for row in (6, 19, -1):
        assert texts(replayed(tmp_path, [position_after(first, row)])) == expected[first.cursors[row] :]
    os.utime(tmp_path / "a.json", (2e9, 2e9))
    replayed(tmp_path, [position_after(first, -1)])
    assert "a.json changed after it was read" in caplog.text


def test_a_followed_folder_takes_a_new_file_once_it_has_settled(tmp_path):
    clock, seen = FakeClock(), []
    with closing(FolderSource(tmp_path, Fields(None, None), None, follow=True, clock=clock)) as source:
        source.open({})
        (tmp_path / "a.txt").write_text("red fox")
        written = clock.now() / 1000 + 5
        os.utime(tmp_path / "a.txt", (written, written))
        for _ in range(60):
            seen += [
                (text, clock.now() / 1000 - written) for batch in source.poll(0, ()) for text in texts(batch)
            ]
            clock.advance(1)
    ((text, waited_s),) = seen
    assert text == "red fox" and waited_s > 10


def test_a_state_remembers_the_files_of_a_folder(articles, tmp_path):
    def documents():
        options = ("--state", tmp_path / "state", "--until-end", "--no-listen", "--window", "all")
        printed = invoke("run", "--input", articles, *options).stdout
        return json.loads(printed.splitlines()[-1])["window"]["documents"]

    assert documents() == 4
    (articles / "00.md").write_text(ARTICLE)
    assert documents() == 5
