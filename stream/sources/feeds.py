"""Feeds by URL, and OPML lists of them. Each is polled by a task of its own, so none waits for another."""

import asyncio
import logging
import queue
import random
import threading
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

from phrasetide.settings import MINUTE, SECOND
from phrasetide.sources.base import Batch, Health, Lane, Source, fill_times
from phrasetide.sources.documents import Fields
from phrasetide.sources.feed_fetch import FetchError, Reply, fetch, new_client, public_name
from phrasetide.sources.feed_items import is_opml, parse_feed, parse_opml
from phrasetide.sources.feed_memory import FeedMemory
from phrasetide.sources.lines import explained
from phrasetide.sources.times import wall_clock
from phrasetide.state.errors import InputError, PhrasetideError

log = logging.getLogger(__name__)

MOST_FEEDS = 2000
_DEFAULT_INTERVAL = 5 * MINUTE
_LONGEST_REFRESH_S = 3600
_FIRST_RETRY_S = 30
_LONGEST_RETRY_S = 6 * 3600
_STAGGER_S = 0.02


class FeedSource(Source):
    """`interval` is the time between polls. Left unset, it is five minutes, or longer if a feed asks."""

    live = True

    def __init__(self, addresses: Sequence[str], interval: int | None, *, until_end: bool) -> None:
        self._urls: list[str] = []
        for address in addresses:
            if "://" in address:
                self._urls.append(address)
            else:
                with explained(address):
                    self._urls += parse_opml(Path(address).read_bytes(), address)
        self._interval = interval
        self._until_end = until_end
        self._saved: Mapping[str, Lane] = {}
        self._health: dict[str, Health] = {}
        self._arrivals: queue.SimpleQueue[Batch] = queue.SimpleQueue()
        self._closing = threading.Event()
        self._failure: BaseException | None = None
        self._thread = threading.Thread(target=self._serve, name="phrasetide-feeds", daemon=True)

    def open(self, saved: Mapping[str, Lane]) -> list[Lane]:
        list(map(public_name, self._urls))  # a malformed address stops the start
        self._saved = dict(saved)
        self._thread.start()
        return []

    def poll(self, timeout_s: float, paused: Collection[str]) -> list[Batch]:
        if self._failure:
            raise self._failure
        batches: list[Batch] = []
        with suppress(queue.Empty):
            while True:
                batches.append(self._arrivals.get(timeout=0 if batches else timeout_s))
        return batches

    def behind(self) -> set[str]:
        return set()

    def finished(self) -> bool:
        if not self._until_end or self._thread.is_alive() or not self._arrivals.empty() or self._failure:
            return False
        if not self.ready():
            raise InputError(next(each.problem for each in self.health() if each.problem))
        return True

    def health(self) -> list[Health]:
        return list(self._health.values())

    def close(self) -> None:
        self._closing.set()
        if self._thread.is_alive():
            self._thread.join(timeout=1)

    def _serve(self) -> None:
        try:
            asyncio.run(self._watch_all())
        except BaseException as error:  # raised again by `poll`, where it can stop the run
            self._failure = error

    async def _watch_all(self) -> None:
        async with new_client() as self._client:
            self._tasks: list[asyncio.Task[None]] = []
            self._watch(self._urls, nested=False)
            while not self._closing.is_set() and not (
                self._until_end and all(task.done() for task in self._tasks)
            ):
                await asyncio.sleep(0.1)
                for task in filter(asyncio.Task.done, self._tasks):
                    task.result()
            for task in self._tasks:
                task.cancel()

    def _watch(self, urls: Sequence[str], *, nested: bool) -> None:
        for place, url in enumerate(urls):
            if (name := public_name(url)) in self._health:
                continue
            if len(self._health) >= MOST_FEEDS:
                raise InputError(f"there are over {MOST_FEEDS} feeds; share them among several miners")
            self._health[name] = Health(name)
            self._tasks.append(asyncio.create_task(self._follow(url, name, place * _STAGGER_S, nested)))

    async def _follow(self, url: str, name: str, wait_s: float, nested: bool) -> None:
        lane = self._saved.get(name, Lane(name))
        memory, counted = FeedMemory.restore(lane.memory, lane.cursor), lane.cursor
        interval_s, failures, refresh_s = (self._interval or _DEFAULT_INTERVAL) / SECOND, 0, 0.0
        while True:
            await asyncio.sleep(wait_s)
            try:
                reply = await fetch(self._client, url, memory.etag, memory.modified)
                if reply.body is not None and is_opml(reply.body) and not nested:
                    self._watch(parse_opml(reply.body, name), nested=True)
                elif reply.body is not None:
                    counted, refresh_s = await asyncio.to_thread(self._read, reply, name, memory, counted)
            except PhrasetideError as error:
                if str(error) != self._health[name].problem:
                    log.warning("%s", error)
                self._health[name] = self._health[name]._replace(problem=str(error))
                backoff_s = min(min(interval_s, _FIRST_RETRY_S) * 2 ** min(failures, 20), _LONGEST_RETRY_S)
                wait_s, failures = (
                    max(backoff_s, error.wait_s if isinstance(error, FetchError) else 0),
                    failures + 1,
                )
            else:
                self._health[name] = Health(name, heard=wall_clock())
                asked_s = 0 if self._interval else min(max(refresh_s, reply.fresh_s), _LONGEST_REFRESH_S)
                wait_s, failures = max(interval_s, asked_s) * random.uniform(1, 1.1), 0
            if self._until_end:
                return

    def _read(self, reply: Reply, name: str, memory: FeedMemory, counted: int) -> tuple[int, float]:
        feed = parse_feed(reply.body or b"", name, reply.content_type, base=name.partition("?")[0])
        before = msgspec.msgpack.encode(memory)
        items = memory.take_new(feed.items, counted)
        memory.etag, memory.modified = reply.etag, reply.modified
        lane = Lane(name, memory=msgspec.msgpack.encode(memory))
        if items:
            cursors = np.arange(counted + 1, counted + len(items) + 1)
            batch = Batch.of(Fields(None, None, check=False).read(items, name), lane, cursors, cursors)
            fill_times(batch, wall_clock())
            self._arrivals.put(batch)
        elif lane.memory != before:
            self._arrivals.put(Batch.moving(lane, counted))
        return counted + len(items), feed.refresh_s
