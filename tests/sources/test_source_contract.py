"""The promises of `Source`, checked on every source. A new source adds a rig to `RIGS`."""

import importlib
import os
import pkgutil
import threading
from collections.abc import Callable
from typing import NamedTuple

import msgspec
import numpy as np
import pytest
from feed_server import rss
from feed_stand_ins import Web
from kafka_stand_in import StandIn
from support import FakeClock, feed, write_lines

import phrasetide.sources
from phrasetide.brokers.topic import Topic
from phrasetide.service.record_counter import RecordCounter
from phrasetide.service.stored.run_state import RunTotals
from phrasetide.sources.demo import DemoSource
from phrasetide.sources.documents import Fault, Fields
from phrasetide.sources.feeds.source import FeedSource
from phrasetide.sources.files.folder_source import FolderSource
from phrasetide.sources.files.pipe import PipeSource
from phrasetide.sources.files.replayed_source import ReplayedSource
from phrasetide.sources.files.source import FileSource
from phrasetide.sources.kafka.source import KafkaSource
from phrasetide.sources.protocol import Source
from phrasetide.sources.stored import decode_position

ROWS = [row | {"text": f"{row['text']} {number}"} for number, row in enumerate(feed(12))]


class Rig(NamedTuple):
    """A way to make sources that all read the same input, up to its end."""

    new_source: Callable[[], Source]
    documents: int = len(ROWS)
    can_reread: bool = True


def file_rig(folder):
    path = write_lines(folder / "news.jsonl", ROWS)
    return Rig(lambda: FileSource(path, Fields(None, None), None, window=None, follow=False))


def folder_rig(folder):
    for start in (0, 1):
        write_lines(folder / f"{start}.jsonl", ROWS[start::2])
    return Rig(lambda: FolderSource(folder, Fields(None, None), None, follow=False))


def pipe_rig(folder):
    def new_source():
        # The source's thread opens the pipe, and a writer waits for that.
        threading.Thread(target=write_lines, args=(path, ROWS), daemon=True).start()
        return PipeSource(str(path), Fields(None, None), None)

    os.mkfifo(path := folder / "pipe")
    return Rig(new_source, can_reread=False)


def kafka_rig(_folder):
    cluster = StandIn(partitions=2)
    for number, row in enumerate(ROWS):
        cluster.append(number % 2, msgspec.json.encode(row))
    options = {"group": "g", "start_ms": None, "until_end": True, "network": cluster}
    # Unchecked fields are trusted, as in a run that has counted something.
    return Rig(lambda: KafkaSource(Topic(["given"], "news"), Fields(None, None, check=False), {}, **options))


def feed_rig(_folder):
    items = [{"guid": row["time"], "title": row["text"], "pubDate": row["time"]} for row in ROWS]
    web = Web({"http://a.test/feed": rss(*items[::2]), "http://b.test/feed": rss(*items[1::2])})
    return Rig(lambda: FeedSource(list(web.pages), None, until_end=True, network=web.network()))


def demo_rig(_folder):
    return Rig(lambda: DemoSource(until_end=True, clock=FakeClock()), documents=9000)


RIGS = {
    FileSource: file_rig,
    FolderSource: folder_rig,
    PipeSource: pipe_rig,
    KafkaSource: kafka_rig,
    FeedSource: feed_rig,
    DemoSource: demo_rig,
}


@pytest.fixture(params=RIGS.values(), ids=[kind.__name__ for kind in RIGS])
def rig(request, tmp_path):
    return request.param(tmp_path)


class Run:
    """Opens a source, counts its records as the runner does, and saves positions as a checkpoint does."""

    def __init__(self, rig, saved=None):
        self.source = rig.new_source()
        self._counter = RecordCounter(RunTotals(positions=dict(saved or {})))
        self.positions = self._counter.totals.positions
        self.positions |= {
            each.name: msgspec.structs.replace(each) for each in self.source.open(self.positions)
        }
        self.documents = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.source.close()

    def poll(self, paused=()):
        batches = self.source.poll(0.01, paused)
        assert len({batch.positions[0].name for batch in batches}) == len(batches)
        return batches

    def read(self, max_documents=None):
        """Count up to the end, or stop inside a batch as a crash may."""
        while not self.source.finished():
            for batch in self.poll():
                rows = np.flatnonzero(batch.faults == Fault.NONE)
                room = len(rows) + 1 if max_documents is None else max_documents - len(self.documents)
                counted = batch[: rows[room - 1] + 1] if room <= len(rows) else batch
                self._counter.enter(counted)
                counted = counted[counted.faults == Fault.NONE]
                self.documents += zip(counted.times.tolist(), counted.texts, strict=True)
                if len(self.documents) == max_documents:
                    return self
        return self

    def saved(self):
        restored = {}
        for name, position in self.positions.items():
            bare, memory = position.split_memory()
            restored[name] = decode_position(msgspec.json.encode(bare))
            restored[name].attach_memory(memory)
            assert type(restored[name]) is type(position)
            assert msgspec.structs.astuple(restored[name]) == msgspec.structs.astuple(position)
        return restored


def test_every_source_has_a_rig():
    for module in pkgutil.walk_packages(phrasetide.sources.__path__, "phrasetide.sources."):
        importlib.import_module(module.name)
    kinds = {*Source.__subclasses__(), *ReplayedSource.__subclasses__()} - {ReplayedSource}
    assert {kind for kind in kinds if kind.__module__.startswith("phrasetide.")} == set(RIGS)


def test_it_resumes_after_saved_positions_with_nothing_lost_or_repeated(rig):
    with Run(rig) as whole:
        assert len(set(whole.read().documents)) == len(whole.documents) == rig.documents
    if not rig.can_reread:  # then all that comes is new, whatever was saved
        with Run(rig, whole.saved()) as again:
            assert again.read().documents == whole.documents
        return
    saved, documents = {}, []
    for max_documents in (1, 7, None, None):
        with Run(rig, saved) as run:
            documents += run.read(max_documents).documents
            saved = run.saved()
    assert sorted(documents) == sorted(whole.documents)


def test_paused_inputs_give_nothing_and_lose_nothing(rig):
    with Run(rig) as first:
        names = set(first.read().positions)
    with Run(rig) as run:
        assert not any(run.poll(paused=names) for _ in range(5))
        assert not run.source.finished()
        assert sorted(run.read().documents) == sorted(first.documents)


def test_it_reports_its_health_and_says_what_it_is(rig):
    with Run(rig) as run:
        source = run.read().source
        assert source.health() and all(each.name and not each.problem for each in source.health())
        assert source.ready() and not source.behind() and source.lag() == source.missed() == 0
        assert source.is_pipe is not rig.can_reread
        assert source.live or (
            source.size() and source.time_span() and source.digest() and source.progress() == 1
        )
        assert all(
            each.name in each.describe(7) and each.describe(7).endswith(" 7")
            for each in run.positions.values()
        )


def test_it_answers_the_status_page_before_it_is_open_and_closes_unopened(rig):
    source = rig.new_source()
    assert not any(each.problem for each in source.health()) and source.lag() == 0
    source.close()
    source.close()


@pytest.mark.parametrize("max_documents", [1, None])
def test_it_closes_twice_in_the_middle_or_at_the_end(max_documents, rig):
    with Run(rig) as run:
        run.read(max_documents).source.close()
    assert run.source.health()
