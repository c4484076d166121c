"""Poll feeds by URL, and OPML lists of them. Each poll is a task of its own, so no feed waits for another."""

import asyncio
import math
import queue
import random
import threading
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext, suppress
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from phrasetide.settings import SECOND
from phrasetide.sources.documents import Fields
from phrasetide.sources.feeds.fetch import FeedFetcher, FetchError, Reply
from phrasetide.sources.feeds.memory import FeedPosition
from phrasetide.sources.feeds.network import FeedNetwork
from phrasetide.sources.feeds.positions import FeedPositions
from phrasetide.sources.feeds.secrets import Secrets, without_credentials
from phrasetide.sources.feeds.subscriptions import Subscription, Subscriptions, given_urls
from phrasetide.sources.feeds.upgrade import counted_before
from phrasetide.sources.formats.feed_items import is_opml, parse_feed, parse_opml
from phrasetide.sources.protocol import ON_ARRIVAL, Batch, Health, Position, Source, note_delivery
from phrasetide.sources.times.dates import Dates
from phrasetide.sources.times.feed_times import FeedTimes
from phrasetide.support.clock import SYSTEM_CLOCK, Clock
from phrasetide.support.errors import InputError, PhrasetideError
from phrasetide.support.limits import MB
from phrasetide.support.zones import Zones

_STAGGER_S = 0.02
_MAX_UNPARSED = 16 * MB


class FeedSource(Source):
    """Polls feeds. `interval` is the time between polls; left unset, it is five minutes, or longer if a feed asks."""

    live = True

    def __init__(
        self,
        addresses: Sequence[str],
        interval: int | None,
        *,
        until_end: bool,
        zones: Zones | None = None,
        date_order: str | None = None,
        clock: Clock = SYSTEM_CLOCK,
        network: FeedNetwork | None = None,
    ) -> None:
        self._interval_s = interval / SECOND if interval else None
        self._until_end = until_end
        self._zones, self._date_order = zones or Zones(()), date_order
        self._readers: WeakKeyDictionary[Subscription, tuple[Fields, FeedTimes]] = WeakKeyDictionary()
        self._clock = clock
        self._network = network or FeedNetwork()
        self._addresses = addresses
        self._positions = FeedPositions({})
        self._feeds = Subscriptions([], self._positions)
        self._visits: dict[str, Future[None]] = {}
        self._unparsed = 0
        """The bytes of the replies that wait for the parser."""
        self._large_parse = asyncio.Lock()
        # Not the loop's own threads, which lookups of dead names can fill.
        self._parsers = ThreadPoolExecutor(2, "phrasetide-feed-parser")
        self._arrivals: queue.SimpleQueue[Batch] = queue.SimpleQueue()
        self._closing = asyncio.Event()
        self._thread = threading.Thread(target=self._serve, name="phrasetide-feeds", daemon=True)

    def open(self, saved: Mapping[str, Position]) -> list[Position]:
        self._positions = FeedPositions(FeedPosition.among(saved))
        self._feeds = Subscriptions(self._addresses, self._positions)
        self._recall_titles()
        feeds = [feed for feed in self._feeds.all() if not feed.problem]
        self._fetcher = FeedFetcher(self._network, [feed.url for feed in feeds], self._clock)
        self._loop = asyncio.new_event_loop()
        self._thread.start()
        return [self._positions.position(feed.name) for feed in feeds if feed.name in self._positions]

    def poll(self, timeout_s: float, paused: Collection[str]) -> list[Batch]:
        self._start_visits(paused)
        batches: list[Batch] = []
        with suppress(queue.Empty):
            while True:
                batches.append(self._arrivals.get(timeout=0 if batches else timeout_s))
        return batches

    def is_polling(self) -> bool:
        """Whether a visit to a feed was still under way at the last `poll`."""
        return bool(self._visits)

    def position_names(self) -> set[str]:
        return {feed.name for feed in self._feeds.all()}

    def secret_urls(self) -> list[str]:
        return given_urls(self._addresses)

    def behind(self) -> set[str]:
        return set()

    def finished(self) -> bool:
        if not self._until_end or self.is_polling() or not self._arrivals.empty():
            return False
        if any(feed.due < math.inf for feed in self._feeds.all()):
            return False
        if not self.ready():
            problems = (each.problem for each in self.health() if each.problem)
            raise InputError(next(problems, "the OPML lists name only each other; list feeds in them"))
        return True

    def health(self) -> list[Health]:
        return self._feeds.health()

    def ready(self) -> bool:
        return any(not (feed.heard is None or feed.problem or feed.is_list) for feed in self._feeds.all())

    def committed(self, cursors: Mapping[str, int]) -> None:
        self._positions.committed(cursors, self.position_names())

    def close(self) -> None:
        if self._thread.is_alive():
            with suppress(RuntimeError):  # the loop has just closed
                self._loop.call_soon_threadsafe(self._closing.set)
            self._thread.join(timeout=1)
        self._parsers.shutdown(wait=False, cancel_futures=True)

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:  # it cancels the visits as it ends
            runner.run(self._closing.wait())
            runner.run(self._network.close())

    def _recall_titles(self) -> None:
        for feed in self._feeds.all():
            if feed.due == -math.inf:
                feed.title = feed.title or self._positions.memory(feed.name).title

    def _start_visits(self, paused: Collection[str]) -> None:
        for name in [name for name, visit in self._visits.items() if visit.done()]:
            self._visits.pop(name).result()
        now = self._clock.monotonic()
        due = (
            feed
            for feed in self._feeds.all()
            if feed.due <= now and feed.name not in self._visits and feed.name not in paused
        )
        for place, feed in enumerate(due):
            visit = self._visit(feed, place * _STAGGER_S)
            self._visits[feed.name] = asyncio.run_coroutine_threadsafe(visit, self._loop)

    async def _visit(self, feed: Subscription, delay_s: float) -> None:
        """Poll one feed, note how that went, and set when it is next due."""
        await asyncio.sleep(delay_s)
        while self._unparsed > _MAX_UNPARSED:
            await asyncio.sleep(random.uniform(0, 1 + len(self._visits) * _STAGGER_S))
        away_s = 0.0
        try:
            await self._fetch(feed)
        except PhrasetideError as error:
            feed.fail(str(error))
            away_s = error.wait_s if isinstance(error, FetchError) else 0
        else:
            feed.succeed(self._clock.now())
        pause_s = math.inf if self._until_end else max(feed.pause_s(self._interval_s), away_s)
        feed.due = self._clock.monotonic() + pause_s

    async def _fetch(self, feed: Subscription) -> None:
        """Fetch a feed or a list, and parse it on another thread. Nothing large is kept between visits."""
        validators, root = self._positions.memory(feed.name).validators(), (feed.parent or feed).url
        reply = await self._fetcher.fetch(feed.moved_to or feed.url, feed.label, validators, root)
        body, in_thread = reply.body or b"", partial(self._loop.run_in_executor, self._parsers)
        self._unparsed += len(body)
        try:
            # Parsing takes several times a feed's size.
            async with self._large_parse if len(body) > MB else nullcontext():
                if is_opml(body) and not feed.parent:
                    feed.is_list = True
                    entries = await in_thread(parse_opml, body, feed.label, reply.content_type)
                    self._feeds.add_list(entries, feed.host, feed)
                    self._recall_titles()
                else:
                    await in_thread(self._read, feed, reply)
        finally:
            self._unparsed -= len(body)
        feed.fresh_s, feed.moved_to = reply.fresh_s, reply.moved_to or feed.moved_to

    def _read(self, feed: Subscription, reply: Reply) -> None:
        """Parse a reply, update the feed's memory, and queue its new items as a batch."""
        if feed not in self._readers:
            dates = Dates(self._zones.of(feed.url, feed.given), clock=self._clock, order=self._date_order)
            self._readers[feed] = (
                Fields(None, None, check=False, quiet=True, dates=dates),
                FeedTimes(dates, is_polled=True),
            )
        (fields, times), before, items = self._readers[feed], self._positions.position(feed.name), []
        if reply.body is not None:
            base, secrets = without_credentials(reply.url), Secrets(feed.url, reply.url)
            parsed = parse_feed(reply.body, feed.label, reply.content_type, base, times, secrets.hide)
            feed.title = secrets.title(parsed.title) or feed.title
            feed.refresh_s, feed.is_list = parsed.refresh_s, False
            with self._positions.updating(feed.name) as (memory, elsewhere):
                were_counted = partial(counted_before, memory, feed.url, reply.body, reply.content_type)
                new = memory.take_new(parsed.items, before.cursor, elsewhere, were_counted)
                items = [secrets.item(item, feed.title) for item in new]
                memory.title = feed.title
                # With the validators of a body that was cut off, the server would never send the rest.
                memory.etag = "" if parsed.is_cut or secrets.are_in(reply.etag) else reply.etag
                memory.modified = "" if parsed.is_cut else reply.modified
        elif self._positions.memory(feed.name).borrowed:
            with self._positions.updating(feed.name):
                pass  # that alone settles what has been committed since
        position = self._positions.position(feed.name)
        if items:
            cursors = np.arange(before.cursor + 1, position.cursor + 1)
            batch = Batch.of(fields.read(items, feed.label), position, cursors, cursors)
            note_delivery(batch, ON_ARRIVAL, fields.dates.habits)
            self._arrivals.put(batch)
        elif position.memory != before.memory:
            self._arrivals.put(Batch.moving(position, position.cursor))
