"""The counts of the documents in a sliding window, within a limit of memory."""

from collections.abc import Callable
from typing import NamedTuple

from phrasetide.state.changes import Changes, ExampleChunk, Saved, Span
from phrasetide.state.checkpoint.restore import restore
from phrasetide.state.counter import SpanCounter
from phrasetide.state.encoder import Arrivals, Encoder
from phrasetide.state.event_time import UNDATED
from phrasetide.state.examples import Examples
from phrasetide.state.limiter import MemoryLimiter
from phrasetide.state.log.extents import Totals
from phrasetide.state.log.numbering import PortableTokens
from phrasetide.state.log.pending_spans import PendingSpans
from phrasetide.state.log.reader import LogReader
from phrasetide.state.log.tokens import Tokens
from phrasetide.state.log.vocabulary import Fold
from phrasetide.state.memory_limit import UNBOUNDED, MemoryBudget
from phrasetide.state.ngrams.image import ImageHeader, take_image
from phrasetide.state.ngrams.protocol import Counts
from phrasetide.state.window_counts import WindowCounts


class WindowStats(NamedTuple):
    """The size of a window, for metrics. Any thread may read it."""

    documents: int = 0
    texts: int = 0
    """Documents that have words left once copies are out."""
    words: int = 0
    spellings: int = 0
    """Distinct spellings in memory."""
    entries: int = 0
    """N-grams in the table."""
    bytes: int = 0
    """The memory of the tables, the words and the token log."""
    max_error: int = 0
    """How far a count may be below the truth."""


class Bookmark(NamedTuple):
    """Where a window stood at one time, so that it can still be read as it was then."""

    position: int
    extents: int
    chunks: list[ExampleChunk]


class Window:
    """The documents that were added and have not expired. Its counts equal a fresh count, up to an error bound.

    While the ingest pipeline runs, each part has one thread that may change it, through these methods:

        the encoder     the encode thread       `encode`
        the counter     the counting thread     `count`, `expire`, `expect`
        the limiter     the main thread         `is_full`, `is_sweep_due`
        `examples`      the main thread

    Any thread may read `stats`, `totals`, `spellings`, `is_pruned` and `backlog`. The other methods are for the main
    thread, once it has drained the pipeline. `SpanCounter` explains `min_count` and `shards`.
    """

    def __init__(
        self,
        depth: int,
        fold: Fold,
        min_count: Callable[[int], int],
        *,
        slides: bool,
        keep_copies: bool,
        budget: MemoryBudget = UNBOUNDED,
        shards: Callable[[SpanCounter], Counts] | None = None,
    ) -> None:
        self.slides = slides
        """Whether documents expire."""
        self.budget = budget
        self.examples = Examples()
        self._min_count = min_count
        self._encoder = Encoder(fold, budget, keep_copies=keep_copies)
        self._counter = SpanCounter(
            depth, self._encoder.vocabulary, min_count, budget, slides=slides, shards=shards
        )
        self._limiter = MemoryLimiter(self._encoder, self._counter, budget)
        self.table = self._counter.ngrams
        """The N-gram table, for those who must know where it is. Only the window changes it."""

    def close(self) -> None:
        self.table.close()
        self.before_spilling(lambda: None)  # or a cycle would keep the window in memory

    # Adding and removing documents

    def encode(self, tokens: Tokens | PortableTokens, arrivals: Arrivals) -> list[Span]:
        return self._encoder.encode(tokens, arrivals)

    def count(self, spans: list[Span], expired: range = range(0)) -> None:
        """Count the spans whose buckets have not expired."""
        self._counter.add(spans, expired)

    def expire(self, buckets: range) -> None:
        """Subtract the counts of these buckets. Their examples are for the main thread to expire."""
        self._counter.expire(buckets)

    def expect(self, entries: int) -> None:
        """Size the N-gram table for so many entries."""
        self.table.expect(entries)

    def take_back(self, buckets: range) -> None:
        """Remove the documents of these buckets, with their examples."""
        self._counter.expire(buckets)
        self.examples.expire(buckets)

    def clear(self) -> None:
        """Take back every document, as if none had come."""
        self.take_back(range(UNDATED, -UNDATED))
        self._encoder.clear()

    # The memory limit

    def is_full(self, characters: int) -> bool:
        """Whether the window is at its memory limit, or may be after `characters` more."""
        return self._limiter.is_full(characters)

    def make_room(self) -> None:
        self._limiter.make_room()

    def is_sweep_due(self, spellings: int) -> bool:
        """Whether a vocabulary of so many spellings is large enough for `sweep` to pay."""
        return spellings >= self._limiter.sweep_at

    def sweep(self) -> None:
        """Free the spellings that are no longer in use."""
        self._limiter.sweep()

    def before_spilling(self, read: Callable[[], object]) -> None:
        """Have a function called whenever documents are about to leave memory, while they can still be read."""
        self._limiter.before_spilling = read

    def overflow(self) -> float:
        """How many times the words that fitted in memory it holds, or 0 if it has never been full."""
        return self.totals.words / fitted if (fitted := self._limiter.words_when_full) else 0.0

    # Its size

    @property
    def totals(self) -> Totals:
        return self._counter.totals

    @property
    def spellings(self) -> int:
        """How many distinct spellings it has in memory."""
        return len(self._encoder.vocabulary)

    @property
    def is_pruned(self) -> bool:
        """Whether the memory limit may have cost it any occurrences."""
        return bool(self._counter.error_bound.entries)

    @property
    def backlog(self) -> float:
        """The memory of the spans that wait for a checkpoint, as a share of what they may take."""
        pending = self._counter.pending
        return pending.nbytes / self.budget.for_pending if pending else 0.0

    def stats(self) -> WindowStats:
        """Read the window's size without waiting for the pipeline, so the figures may be a few batches apart."""
        return WindowStats(
            *self.totals,
            spellings=self.spellings,
            entries=self.table.size().entries,
            bytes=self._limiter.nbytes,
            max_error=self._counter.error_bound.total,
        )

    # Reading

    def freeze(self, min_count: int | None = None) -> WindowCounts:
        """Copy the N-grams that occur `min_count` times or more. That is raised if there is no room to rank them."""
        vocabulary, min_count = self._encoder.vocabulary, min_count or self._min_count(self.totals.words)
        self.table.settle()
        if (room := self._limiter.rankable_nodes()) < self.table.size().nodes:
            min_count = max(min_count, self.table.nth_count(room) + 1)
        return WindowCounts(
            self.table.frequent(min_count),
            self._counter.depth,
            self.totals.documents,
            min_count,
            self._counter.error_bound.total,
            vocabulary.words,
            vocabulary.spellings,
            vocabulary.rows[: len(vocabulary.spellings)].copy(),
            self._counter.log.count_languages(self._counter.stretches()),
        )

    def reader(self) -> LogReader:
        """Give a reader of the documents, which is good until the pipeline runs again."""
        return LogReader(self._counter, self._encoder.hourly_counts, self._limiter.copyable_tokens())

    def bookmark(self) -> Bookmark:
        return Bookmark(self._counter.log.stop, len(self._counter.extents()), list(self.examples))

    def still_has(self, bookmark: Bookmark) -> bool:
        """Whether all the documents that it had at a bookmark are still in memory."""
        return sum(each.start < bookmark.position for each in self._counter.extents()) == bookmark.extents

    # Checkpoints

    def restore(self, saved: Saved) -> None:
        """Fill the empty window from a checkpoint, and keep track of changes for the next."""
        self.examples = Examples(saved.chunks)
        restore(self._encoder, self._counter, self._limiter, saved)

    def take_changes(self) -> Changes:
        """Hand over all that has changed since the last call, for a checkpoint to store."""
        counter, log = self._counter, self._counter.log
        assert counter.pending is not None, "only a restored window keeps track of its changes"
        pending, counter.pending, image = counter.pending, PendingSpans(), None
        if self._limiter.is_image_due:
            oldest = counter.oldest_bucket() or 0
            header = ImageHeader(log.stop, counter.depth, counter.totals, counter.error_bound.entries, oldest)
            image = take_image(header, counter.ngrams, self._encoder.vocabulary)
            self._limiter.is_image_due = False
        return Changes(
            pending.with_spellings(),
            pending.expired,
            self._encoder.hourly_counts.take_pending(),
            *self.examples.take_pending(),
            image,
            log.stop - log.start,
            counter.ngrams.size().entries,
        )
