"""Feeds by URL, and OPML lists of them. Each is polled by a task of its own, so none waits for another."""

import asyncio
import logging
import queue
import random
import threading
from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

import msgspec
import numpy as np

from phrasetide.settings import MINUTE, SECOND
from phrasetide.sources.base import Batch, Health, Lane, Source, fill_times
from phrasetide.sources.documents import Fields
from phrasetide.sources.feed_fetch import FetchError, Reply, fetch, new_client, public_name
from phrasetide.sources.feed_items import is_opml, parse_feed, parse_opml
from phrasetide.sources.feed_memory import FeedMemory
from phrasetide.sources.limits import LARGEST_FEED, MB, MOST_FEEDS
from phrasetide.sources.lines import explained
from phrasetide.sources.times import wall_clock
from phrasetide.state.errors import InputError, PhrasetideError

log = logging.getLogger(__name__)

_DEFAULT_INTERVAL = 5 * MINUTE
_LONGEST_REFRESH_S = 3600
_FIRST_RETRY_S = 30
_LONGEST_RETRY_S = 6 * 3600
_STAGGER_S = 0.02
_MOST_UNPARSED = 16 * MB


class FeedSource(Source):
    """`interval` is the time between polls. Left unset, it is five minutes, or longer if a feed asks."""

    live = True

    def __init__(self, addresses: Sequence[str], interval: int | None, *, until_end: bool) -> None:
        self._urls: list[str] = []
        for address in addresses:
            self._urls += [address] if "://" in address else _read_opml(address)
        self._interval = interval
        self._until_end = until_end
        self._lanes: dict[str, Lane] = {}
        self._unparsed = 0
        """Bytes of replies that wait for the parser."""
        self._health: dict[str, Health] = {}
        self._arrivals: queue.SimpleQueue[Batch] = queue.SimpleQueue()
        self._closing = threading.Event()
        self._failure: BaseException | None = None
        self._thread = threading.Thread(target=self._serve, name="phrasetide-feeds", daemon=True)

    def open(self, saved: Mapping[str, Lane]) -> list[Lane]:
        list(map(public_name, self._urls))  # a malformed address stops the start
        self._lanes = dict(saved)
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
            self._large_parse = asyncio.Lock()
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
        interval_s, failures, refresh_s = (self._interval or _DEFAULT_INTERVAL) / SECOND, 0, 0.0
        while True:
            await asyncio.sleep(wait_s)
            try:
                fresh_s, refresh_s = await self._visit(url, name, refresh_s, nested)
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
                asked_s = 0 if self._interval else min(max(refresh_s, fresh_s), _LONGEST_REFRESH_S)
                wait_s, failures = max(interval_s, asked_s) * random.uniform(1, 1.1), 0
            if self._until_end:
                return

    async def _visit(self, url: str, name: str, refresh_s: float, nested: bool) -> tuple[float, float]:
        """Returns how long the server and the feed ask us to wait. Nothing large is kept between visits."""
        while self._unparsed > _MOST_UNPARSED:
            await asyncio.sleep(random.uniform(0, 1 + len(self._health) * _STAGGER_S))
        reply = await fetch(self._client, url, *self._memory(name).validators())
        if reply.body is None:
            return reply.fresh_s, refresh_s
        if is_opml(reply.body) and not nested:
            self._watch(parse_opml(reply.body, name), nested=True)
            return reply.fresh_s, refresh_s
        self._unparsed += len(reply.body)
        try:
            # Parsing takes several times a feed's size.
            async with self._large_parse if len(reply.body) > MB else nullcontext():
                return reply.fresh_s, await asyncio.to_thread(self._read, reply, name)
        finally:
            self._unparsed -= len(reply.body)

    def _memory(self, name: str) -> FeedMemory:
        """Kept encoded, which is far smaller."""
        lane = self._lanes.setdefault(name, Lane(name))
        return FeedMemory.restore(lane.memory, lane.cursor)

    def _read(self, reply: Reply, name: str) -> float:
        feed = parse_feed(reply.body or b"", name, reply.content_type, base=name.partition("?")[0])
        memory, before = self._memory(name), self._lanes[name]
        items = memory.take_new(feed.items, before.cursor)
        memory.etag, memory.modified = reply.etag, reply.modified
        lane = Lane(name, cursor=before.cursor + len(items), memory=msgspec.msgpack.encode(memory))
        self._lanes[name] = lane
        if items:
            cursors = np.arange(before.cursor + 1, lane.cursor + 1)
            batch = Batch.of(Fields(None, None, check=False).read(items, name), lane, cursors, cursors)
            fill_times(batch, wall_clock())
            self._arrivals.put(batch)
        elif lane.memory != before.memory:
            self._arrivals.put(Batch.moving(lane, lane.cursor))
        return feed.refresh_s


def _read_opml(path: str) -> list[str]:
    with explained(path), Path(path).open("rb") as file:
        data = file.read(LARGEST_FEED + 1)
    if len(data) > LARGEST_FEED:
        raise InputError(f"{path} is an OPML list of over {LARGEST_FEED // MB} MB; shorten it")
    return parse_opml(data, path)
