"""The engine behind `mine`, `run` and the Python API. It reads its word lists, and does no other I/O."""

import secrets
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from phrasetide.pipeline import Pipeline
from phrasetide.ranking.knowledge import KnowledgeBase
from phrasetide.ranking.knowledge_files import read_knowledge
from phrasetide.ranking.rank import rank
from phrasetide.settings import TAGGED_PHRASES, Settings
from phrasetide.snapshot import Mention, Snapshot, WindowSummary, timestamp
from phrasetide.sources.documents import REASONS, Fault, Fields, Record
from phrasetide.sources.lines import read_list
from phrasetide.sources.times import CLOCK_TOLERANCE, wall_clock
from phrasetide.state.arrays import Bytes, Longs
from phrasetide.state.changes import Changes, Span
from phrasetide.state.timeline import UNDATED, Clock, Timeline
from phrasetide.state.window import Cut, Window
from phrasetide.tagger import Tagger
from phrasetide.text.characters import characters
from phrasetide.text.chinese import Segmenter, parse_user_dictionary
from phrasetide.text.fold import fold, word_forms
from phrasetide.text.tokenizer import tokenize

_BUFFERED = 4096
_CHARACTERS_AT_ONCE = 3 << 17


@dataclass(frozen=True)
class Moment:
    """The window at one batch boundary. It can be ranked on any thread while the miner goes on."""

    cut: Cut
    window: WindowSummary
    knowledge: KnowledgeBase
    settings: Settings

    def snapshot(self, stream: str, sequence: int, top: int) -> Snapshot:
        weights, phrases, _ = rank(self.cut, self.knowledge, self.settings, top)
        return Snapshot(
            stream=stream, sequence=sequence, window=self.window, weights=weights, phrases=phrases
        )


class Miner:
    """Counts the phrases of a sliding window, and ranks them on request. Use it from one thread at a time.

    The keywords are the fields of `Settings`: `window`, `min_count`, `scorer`, `kb` and so on.

    >>> miner = Miner(window="all", min_pmi=0)
    >>> miner.add(f"The heat pump is in house {number}." for number in range(3))
    >>> [(row.phrase, row.count) for row in miner.snapshot().phrases if row.phrase == "heat pump"]
    [('heat pump', 3)]
    """

    def __init__(self, **settings: Any) -> None:
        self.settings = Settings(**settings)
        self.user_words = parse_user_dictionary(read_list(path)) if (path := self.settings.user_dict) else []
        self.timeline = Timeline(self.settings.window_ms, self.settings.bucket_ms())
        self.window = self._empty_window(saved=False)
        self._segmenter = Segmenter(self.settings.segmenter, self.user_words)
        self._fields = Fields(self.settings.text_field, self.settings.time_field)
        self._pipeline = Pipeline()
        self._expired_before = UNDATED
        self._present: tuple[int, float] | None = None
        self._buffer: list[Record] = []
        self._arrivals: list[int] = []
        self._rejects: Counter[str] = Counter()
        self._stream = secrets.token_hex(4)
        self._sequence = 0
        self._tagger: tuple[object, Tagger] | None = None
        characters(), word_forms()  # built here if need be, and not by several threads at once
        self._pipeline.then(partial(tokenize, ["warm"], None))  # Numba takes a while over its first call
        self.knowledge = read_knowledge(self.settings.kb_files)

    def add(self, documents: Iterable[str | Mapping[str, Any]] | str | Mapping[str, Any]) -> None:
        """Count strings, or mappings with the fields of a document. One with no time is dated now."""
        remaining = iter([documents] if isinstance(documents, str | Mapping) else documents)
        # Copied, since the caller may fill the same mapping again before the buffer is read.
        while some := [
            dict(each) if isinstance(each, Mapping) else each for each in islice(remaining, _BUFFERED)
        ]:
            self._buffer += some
            self._arrivals += [wall_clock()] * len(some)
            if len(self._buffer) >= _BUFFERED or not self._fields.trusted:
                self._flush()

    def snapshot(self, top: int = 50) -> Snapshot:
        """Rank the phrases of the window as it is now."""
        self._flush()
        self._fields.finish("Miner.add")
        self.age()
        self._sequence += 1
        return self.moment().snapshot(self._stream, self._sequence, top)

    def tag(self, text: str, top: int = TAGGED_PHRASES) -> list[Mention]:
        """Where the `top` best phrases stand in a text. The text itself is not counted."""
        return self.tagger(top).tag([text])[0]

    def tagger(self, top: int = TAGGED_PHRASES) -> Tagger:
        """Tags many texts at a call, and keeps its phrases while the miner goes on."""
        self._flush()
        state = (self.timeline.clock.admitted, self.timeline.end, top)
        if self._tagger is None or self._tagger[0] != state:
            ranking = rank(self.moment().cut, self.knowledge, self.settings, top)
            self._tagger = (state, Tagger(ranking.phrases, ranking.keys, self._segmenter))
        return self._tagger[1]

    @property
    def rejects(self) -> dict[str, int]:
        """How many of the documents given to `add` were set aside, by reason."""
        self._flush()
        return dict(self._rejects)

    def ingest(self, texts: list[str], times: Longs, every: int | None = None) -> Bytes:
        """Count documents, and return the fault of each one that was taken.

        With `every`, stops short where event time passes a multiple of it with unpublished documents behind.
        """
        admission = self.timeline.admit(texts, times, every)
        if admission.restarted:
            self._pipeline.then(partial(self._expire, UNDATED, -UNDATED))
            self._expired_before = UNDATED
        self._count(admission.texts, admission.times)
        faults = np.zeros(admission.consumed, np.uint8)
        faults[admission.late] = Fault.LATE
        faults[admission.too_far_ahead] = Fault.TOO_FAR_AHEAD
        return faults

    def advance(self, now: int) -> None:
        """Move the window up to a time that no document has shown."""
        self._count(*self.timeline.advance(now))

    def notice_present(self, arrival: int) -> None:
        """Call as live documents arrive, to learn whether the stream has reached the present time."""
        behind = arrival - self.timeline.clock.now
        if self._present is None and behind <= max(CLOCK_TOLERANCE, self.settings.recent_ms):
            self._present = (wall_clock(), time.monotonic())

    def age(self) -> None:
        """Let silence move the window. An archive that has only paused expires nothing."""
        if self._present is not None:
            self.advance(self._present[0] + int(1000 * (time.monotonic() - self._present[1])))

    def knowledge_digest(self) -> int:
        return int(self.knowledge.keys.sum())

    @property
    def is_present(self) -> bool:
        return self._present is not None

    def settled_window(self) -> Window:
        """The window, once every batch that has been handed over is counted."""
        self._pipeline.drain()
        return self.window

    def moment(self) -> Moment:
        timeline, window = self.timeline, self.settled_window()
        min_count = self.settings.min_count_for(window.words)
        start = end = newest = None
        if timeline.clock.now != UNDATED:
            start, end = timestamp(timeline.start), timestamp(timeline.end)
            newest = timestamp(timeline.clock.newest) if window.documents else None
        summary = WindowSummary(start, end, newest, window.documents, min_count)
        return Moment(window.cut(min_count), summary, self.knowledge, self.settings)

    def resume(
        self, bucket: int, clock: Clock, present: bool, spellings: list[str], spans: Iterable[Span]
    ) -> None:
        """Start from a checkpoint, and keep track of changes for the next."""
        self.timeline = Timeline(self.settings.window_ms, bucket, clock)
        self.window = self._empty_window(saved=True)
        self.window.restore(spellings, spans)
        self._present = (wall_clock(), time.monotonic()) if present else None
        self.advance(clock.now)

    def take_changes(self) -> Changes:
        return self.settled_window().take_changes()

    def _empty_window(self, saved: bool) -> Window:
        # Completeness looks at N-grams one word longer than any phrase.
        return Window(
            self.settings.max_words + 1,
            fold,
            self.settings.min_count_for,
            slides=self.timeline.length is not None,
            saved=saved,
        )

    def _flush(self) -> None:
        records, arrivals = self._buffer, np.array(self._arrivals, np.int64)
        self._buffer, self._arrivals = [], []
        if records:
            texts, times, faults, *_ = self._fields.read(records, "Miner.add")
            good = np.flatnonzero(faults == Fault.NONE)
            times = np.where(times == UNDATED, arrivals, times)
            faults[good] = self.ingest([texts[row] for row in good.tolist()], times[good])
            self.notice_present(int(arrivals[-1]))
            self._rejects.update(REASONS[fault] for fault in faults[faults > Fault.NO_RECORD].tolist())

    def _count(self, texts: list[str], times: Longs) -> None:
        timeline = self.timeline
        buckets = np.where(times == UNDATED, UNDATED, times - times % timeline.bucket)
        inside = np.ones(len(texts), np.bool_)
        if timeline.length is not None and timeline.clock.now != UNDATED:
            first = timeline.start
            # Undated documents share the time of the first dated one.
            oldest = UNDATED if timeline.clock.first < first else UNDATED + 1
            if first > self._expired_before:
                self._expired_before = first
                self._pipeline.then(partial(self._expire, oldest, first))
            inside = (buckets >= first) | (buckets < oldest)
        if not inside.all() or (buckets[1:] < buckets[:-1]).any():
            order = np.flatnonzero(inside)[np.argsort(buckets[inside], kind="stable")]
            texts, buckets = [texts[row] for row in order.tolist()], buckets[order]
        sizes = np.cumsum(np.fromiter(map(len, texts), np.int64, len(texts)))
        start = 0
        while start < len(texts):
            stop = int(np.searchsorted(sizes, sizes[start] + _CHARACTERS_AT_ONCE))
            prepare = partial(tokenize, texts[start:stop], self._segmenter)
            self._pipeline.submit(
                prepare, partial(self.window.encode, buckets=buckets[start:stop]), self.window.add
            )
            start = stop
        if self.window.needs_sweep:
            self.settled_window().sweep()

    def _expire(self, first: int, stop: int) -> None:
        self.window.expire(self.window.buckets_between(first, stop))
