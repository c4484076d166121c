"""The engine behind `mine`, `run` and the Python API. It reads its word lists, and does no other I/O."""

import secrets
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from phrasetide.explain import Sighting, explain, sight
from phrasetide.feeder import Feeder
from phrasetide.lists import ListFiles
from phrasetide.mentions import Tagger
from phrasetide.moment import Moment
from phrasetide.ranking.knowledge_files import read_knowledge
from phrasetide.ranking.recent import copy_recent, exposure
from phrasetide.settings import MOST_WORKERS, TAGGED_PHRASES, Settings
from phrasetide.snapshot import Explanation, Mention, Snapshot, WindowSummary, timestamp
from phrasetide.sources.base import Batch, Lane, fill_times
from phrasetide.sources.clock import SteadyClock
from phrasetide.sources.documents import REASONS, Fault, Fields, Record
from phrasetide.sources.lines import read_list
from phrasetide.sources.times import CLOCK_TOLERANCE
from phrasetide.state.arrays import Ints, Longs, Objects
from phrasetide.state.budget import (
    BESIDE_FOR_JIEBA,
    BESIDE_FOR_RAY,
    BESIDE_THE_WINDOW,
    LEAST_WINDOW,
    MEGABYTE,
    Budget,
)
from phrasetide.state.changes import Changes, Saved
from phrasetide.state.errors import SettingsError
from phrasetide.state.restore import restore
from phrasetide.state.timeline import UNDATED, Clock, Taken, Timeline
from phrasetide.state.window import Arrivals, Window
from phrasetide.stories import Stories
from phrasetide.text.characters import characters
from phrasetide.text.chinese import Segmenter, parse_user_dictionary
from phrasetide.text.fold import fold, word_forms
from phrasetide.text.tokenizer import tokenize
from phrasetide.tracker import Tracker

_BUFFERED = 4096
_BYTES_AN_ENTRY = 14


class Miner:
    """Counts the phrases of a sliding window, and ranks them on request. Use it from one thread at a time.

    The keywords are the fields of `Settings`: `window`, `min_count`, `scorer`, `kb` and so on.
    `workers` and `ray_address` say where the work is done, and change no result.
    `spared` is how many bytes of `memory` the caller needs for itself.

    >>> miner = Miner(window="all", min_pmi=0)
    >>> miner.add(f"The heat pump is in house {number}." for number in range(3))
    >>> [(row.phrase, row.count) for row in miner.snapshot().phrases if row.phrase == "heat pump"]
    [('heat pump', 3)]
    """

    def __init__(
        self, *, workers: int = 1, ray_address: str | None = None, spared: int = 0, **settings: Any
    ) -> None:
        self.settings = Settings(**settings)
        self.timeline = Timeline(self.settings.window_ms, self.settings.bucket_ms())
        self.segmenter = new_segmenter(self.settings)
        self.knowledge = read_knowledge(self.settings.kb_files)
        self._feeder = self._new_feeder(workers, ray_address, spared)
        self._fields = Fields(self.settings.text_field, self.settings.time_field, self.settings.author_field)
        self._tracker = Tracker(())
        self._stories = Stories()
        self.clock = SteadyClock()
        self.is_present = False
        self._buffer: list[Record] = []
        self._arrivals: list[int] = []
        self._rejects: Counter[str] = Counter()
        self._stream = secrets.token_hex(4)
        self._sequence = 0
        self._tagger: tuple[object, Tagger] | None = None
        self.lists = ListFiles(self.settings, self.segmenter)

    @property
    def window(self) -> Window:
        """Other threads may be changing it."""
        return self._feeder.window

    def add(self, documents: Iterable[str | Mapping[str, Any]] | str | Mapping[str, Any]) -> None:
        """Count strings, or mappings with the fields of a document. One with no time is dated now."""
        remaining = iter([documents] if isinstance(documents, str | Mapping) else documents)
        # Copied, since the caller may fill the same mapping again before the buffer is read.
        while some := [
            dict(each) if isinstance(each, Mapping) else each for each in islice(remaining, _BUFFERED)
        ]:
            self._buffer += some
            self._arrivals += [self.clock.now()] * len(some)
            if len(self._buffer) >= _BUFFERED or not self._fields.trusted:
                self._flush()

    def snapshot(self, top: int = 50) -> Snapshot:
        """Rank the phrases of the window as it is now."""
        self._flush()
        self._fields.finish("Miner.add")
        self.age()
        self._sequence += 1
        return self.moment().publish(self._stream, self._sequence, top, self._stories)[0]

    def explain(self, phrase: str, top: int = 50) -> Explanation:
        """Why a phrase is where it is in a list of `top`, or which rule keeps it off."""
        self._flush()
        return explain(self.sight(phrase), self.moment(), self.segmenter, top)

    def sight(self, phrase: str) -> Sighting:
        return sight(phrase, self.settled_window(), self.timeline, self.lists.current(), self.segmenter)

    def tag(self, text: str, top: int = TAGGED_PHRASES) -> list[Mention]:
        """Where the `top` best phrases stand in a text. The text itself is not counted."""
        return self.tagger(top).tag([text])[0]

    def tagger(self, top: int = TAGGED_PHRASES) -> Tagger:
        """Tags many texts at a call, and keeps its phrases while the miner goes on."""
        self._flush()
        state = (self.timeline.clock.admitted, self.timeline.end, self.lists.current(), top)
        if self._tagger is None or self._tagger[0] != state:
            ranking = self.moment().ranking(top)
            self._tagger = (state, Tagger(ranking.phrases, ranking.keys, self.segmenter))
        return self._tagger[1]

    @property
    def rejects(self) -> dict[str, int]:
        """How many of the documents given to `add` were set aside, by reason."""
        self._flush()
        return dict(self._rejects)

    def ingest(self, batch: Batch, every: int | None = None) -> int:
        """Count a batch, and mark in it the documents that the window refuses. Returns how many rows it took.

        With `every`, stops short where event time passes a multiple of it with unpublished documents behind.
        """
        if max(map(len, batch.texts), default=0) > (longest := self.window.budget.longest_document):
            batch.faults[[len(text) > longest for text in batch.texts]] = Fault.TOO_LONG
        good = np.flatnonzero(batch.faults == Fault.NONE)
        now = self.clock.now()
        if self.clock.skew > 0:  # these were stamped, or let through, by a clock that has jumped
            batch.times[batch.times > now + CLOCK_TOLERANCE] = now
        before = self.timeline.clock.now
        admission = self.timeline.admit(batch.texts[good].tolist(), batch.times[good], every)
        if admission.restarted:
            self._feeder.clear()
            before = UNDATED
        rows = admission.taken.rows
        details = (
            np.where(rows < 0, np.array(None), column[good[rows]])
            for column in (batch.authors, batch.ids, batch.urls)
        )
        self._count(admission.taken, before, *details)
        batch.faults[good[admission.late]] = Fault.LATE
        batch.faults[good[admission.too_far_ahead]] = Fault.TOO_FAR_AHEAD
        return int(good[admission.consumed]) if admission.consumed < len(good) else len(batch)

    def expect(self, size: int) -> None:
        """So many bytes of text are coming. A table that starts large is spared moving as it grows."""
        self._feeder.expect(min(size, self.window.budget.total // 12) // _BYTES_AN_ENTRY)

    def advance(self, now: int) -> None:
        """Move the window up to a time that no document has shown."""
        before = self.timeline.clock.now
        taken = self.timeline.advance(now)
        self._count(taken, before, *[np.full(len(taken.texts), None)] * 3)

    def notice_present(self, arrival: int) -> None:
        """Call as live documents arrive, to learn whether the stream has reached the present time."""
        behind = arrival - self.timeline.clock.now
        self.is_present |= behind <= max(CLOCK_TOLERANCE, self.settings.recent_ms)

    def age(self) -> None:
        """Let silence move the window. An archive that has only paused expires nothing."""
        if self.is_present:
            self.advance(self.clock.now())

    def knowledge_digest(self) -> int:
        return int(self.knowledge.keys.sum())

    def settled_window(self) -> Window:
        """The window, once every batch that has been handed over is counted."""
        return self._feeder.settled()

    def moment(self) -> Moment:
        self._flush()
        timeline, window = self.timeline, self.settled_window()
        cut = window.cut(self.settings.min_count_for(window.totals.words))
        start = end = newest = None
        if timeline.clock.now != UNDATED:
            start, end = timestamp(timeline.start), timestamp(timeline.end)
            newest = timestamp(timeline.clock.newest) if cut.documents else None
        summary = WindowSummary(start, end, newest, cut.documents, cut.min_count, cut.max_error)
        lists = self.lists.current()
        tallies = self._track(window)
        recent = (window, timeline.end, self.settings.recent_ms)
        return Moment(
            cut,
            summary,
            timeline.end,
            copy_recent(*recent) if end else None,
            exposure(*recent)[0] if end else 0.0,
            lists,
            self._tracker.groups,
            tallies,
            self.knowledge,
            self.settings,
        )

    def resume(self, bucket: int, clock: Clock, present: bool, saved: Saved) -> None:
        """Before any document is added, start from a checkpoint, and keep track of changes for the next."""
        self.timeline = Timeline(self.settings.window_ms, bucket, clock)
        restore(self.settled_window(), saved)
        self.is_present = present
        self.advance(clock.now)

    def take_changes(self) -> Changes:
        return self.settled_window().take_changes()

    def _new_feeder(self, workers: int, ray_address: str | None, spared: int) -> Feeder:
        settings = self.settings
        characters(), word_forms()  # built here if need be, and not by several threads at once
        spare = (
            settings.memory_bytes - BESIDE_THE_WINDOW - (self.knowledge.nbytes if settings.kb_files else 0)
        )
        is_shared = workers > 1 or ray_address is not None
        spare -= spared + BESIDE_FOR_RAY * is_shared + BESIDE_FOR_JIEBA * (settings.segmenter == "jieba")
        if spare < LEAST_WINDOW:
            needed = -(-(settings.memory_bytes - spare + LEAST_WINDOW) // MEGABYTE)
            raise SettingsError(f"--memory is {settings.memory}; give at least {needed}MB")
        if not 1 <= workers <= MOST_WORKERS:
            raise SettingsError(f"--workers must be from 1 to {MOST_WORKERS}")
        shards = None
        if is_shared:
            from phrasetide.workers.shards import Shards

            shards = partial(Shards, workers=workers, address=ray_address, segmenter=self.segmenter)
        window = Window(
            settings.max_words + 1,  # completeness looks at N-grams one word longer than any phrase
            fold,
            settings.min_count_for,
            slides=settings.window_ms is not None,
            keep_copies=settings.keep_copies,
            budget=Budget(spare),
            shards=shards,
        )
        window.before_forgetting = self._track
        if is_shared and isinstance(window.ngrams, Shards):
            return Feeder(window, window.ngrams.tokenize)
        return Feeder(window, partial(tokenize, segmenter=self.segmenter))

    def _track(self, window: Window) -> Longs:
        lists = self.lists.current()
        if (tracked := tuple(dict.fromkeys(lists.aliases + lists.watched))) != self._tracker.groups:
            self._tracker = Tracker(tracked)
        return self._tracker.count(window)

    def _flush(self) -> None:
        records, arrivals = self._buffer, np.array(self._arrivals, np.int64)
        self._buffer, self._arrivals = [], []
        if records:
            batch = Batch.of(self._fields.read(records, "Miner.add"), Lane(""), arrivals, arrivals)
            fill_times(batch, arrivals)
            self.ingest(batch)
            self.notice_present(int(arrivals[-1]))
            self._rejects.update(
                REASONS[fault] for fault in batch.faults[batch.faults > Fault.NO_RECORD].tolist()
            )

    def _count(self, taken: Taken, before: int, authors: Objects, ids: Objects, urls: Objects) -> None:
        """`before` is where event time stood before these documents."""
        timeline, (texts, times, _) = self.timeline, taken
        self._feeder.expire(expired := timeline.expired())
        self._feeder.has_expired |= bool(expired) and timeline.clock.oldest < expired.stop
        arrivals = Arrivals(timeline.buckets(times), timeline.starts(times, before), _hashes(authors))
        self._feeder.add(texts, times, arrivals, ids, urls)


def new_segmenter(settings: Settings) -> Segmenter:
    words = parse_user_dictionary(read_list(settings.user_dict)) if settings.user_dict else []
    return Segmenter(settings.segmenter, words)


def _hashes(authors: Objects) -> Ints:
    named = np.flatnonzero(authors.astype(np.bool_))
    hashes = np.zeros(len(authors), np.uint32)
    hashes[named] = [
        zlib.crc32(ascii(str(author).strip().casefold()).encode()) or 1 for author in authors[named]
    ]
    return hashes.view(np.int32)
