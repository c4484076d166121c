"""The engine behind `mine`, `run` and the Python API. It reads its word lists, and does no other I/O."""

from functools import partial
from typing import Any

from phrasetide.engine.chinese_copier import ChineseCopier
from phrasetide.engine.explain import explain, gather_evidence
from phrasetide.engine.ingest.ingester import Ingester
from phrasetide.engine.ingest.pipeline import IngestPipeline
from phrasetide.engine.ingest.steady_clock import SteadyClock
from phrasetide.engine.memory import (
    BESIDE_FOR_JIEBA,
    BESIDE_FOR_RAY,
    BESIDE_THE_WINDOW,
    MEGABYTE,
    MIN_WINDOW,
)
from phrasetide.engine.mentions import Tagger
from phrasetide.engine.phrase_lists import ListFiles, Lists, lines_of
from phrasetide.engine.phrase_tracker import PhraseTracker
from phrasetide.engine.recent import copy_recent, exposure
from phrasetide.engine.story_tracker import StoryTracker
from phrasetide.engine.view import WindowView
from phrasetide.ranking.knowledge.files import read_knowledge
from phrasetide.ranking.phrases.unlisted import table_depth
from phrasetide.ranking.twins import with_other_readings
from phrasetide.schema import Explanation, WindowSummary, timestamp
from phrasetide.settings import MAX_WORKERS, Settings
from phrasetide.sources.documents import Fields
from phrasetide.sources.protocol import Batch
from phrasetide.sources.times.dates import Dates, Habits
from phrasetide.state.changes import Changes, Saved
from phrasetide.state.event_time import UNDATED, EventTime, Timeline
from phrasetide.state.memory_limit import MemoryBudget
from phrasetide.state.window import Window
from phrasetide.support.arrays import Longs
from phrasetide.support.clock import SYSTEM_CLOCK, Clock
from phrasetide.support.errors import SettingsError
from phrasetide.text.boilerplate.remover import BoilerplateRemover
from phrasetide.text.characters import characters
from phrasetide.text.fold import fold, word_forms
from phrasetide.text.languages.chinese import Segmenter, parse_user_dictionary
from phrasetide.text.tokenizer import tokenize

_OWN_KEYWORDS = ("workers", "ray_address", "spared", "strict_lists", "clock")
_TEXT_BYTES_PER_ENTRY = 14


class Engine:
    """Counts batches of documents into a window, and gives out views of that window to rank.

    One thread drives it, which the docs call the main thread. It hands tokenizing and counting to threads of its own.
    `workers` and `ray_address` say where that work is done, and change no result.
    `spared` is how many bytes of the memory limit the caller needs for itself.
    Without `strict_lists`, a bad line in a phrase list is left out, and is no error.
    """

    def __init__(
        self,
        settings: Settings,
        *,
        workers: int = 1,
        ray_address: str | None = None,
        spared: int = 0,
        strict_lists: bool = True,
        clock: Clock = SYSTEM_CLOCK,
    ) -> None:
        self.settings = settings
        self.zone = settings.zones.default
        self.segmenter = new_segmenter(settings)
        self.knowledge = read_knowledge(settings.kb_files)
        self.clock = SteadyClock(clock)
        self._pipeline = self._new_pipeline(workers, ray_address, spared, clock)
        self.ingester = self._new_ingester(settings.bucket_ms(), EventTime())
        self.lists = ListFiles(settings, self.segmenter, strict=strict_lists, clock=clock)
        self._phrase_tracker = PhraseTracker(())
        self._chinese = ChineseCopier()
        self._tagger: tuple[object, Tagger] | None = None

    @classmethod
    def from_options(cls, **options: Any) -> "Engine":
        """Make an engine from keywords that hold its settings and its own keywords together, as a command's do."""
        own = {name: options.pop(name) for name in _OWN_KEYWORDS if name in options}
        return cls(Settings(**options), **own)

    @property
    def window(self) -> Window:
        """The live window, which the pipeline's threads may be changing. `settled_window` waits for them."""
        return self._pipeline.window

    @property
    def timeline(self) -> Timeline:
        return self.ingester.timeline

    def explain(
        self, phrase: str, top: int, stories: StoryTracker, *, stream: str | None = None
    ) -> Explanation:
        """Say why a phrase is where it is in a list of `top`, or which rule keeps it off.

        With `stream`, the stories are first brought up to the window, as a snapshot of that stream would do.
        """
        lists, view = self.lists.current(), self.view()
        if stream is not None:
            view.follow(stream, stories)
        evidence = gather_evidence(phrase, self.settled_window(), self.timeline, lists, self.segmenter)
        return explain(evidence, view, self.segmenter, top, stories)

    def tagger(self, top: int) -> Tagger:
        """Return a tagger for the `top` best phrases. It is made anew only if the window or the lists have changed."""
        state = (self.timeline.time.admitted, self.timeline.end, self.lists.current(), top)
        if self._tagger is None or self._tagger[0] != state:
            view = self.view()
            ranking = view.ranking(top)
            folded = with_other_readings(
                [row.phrase for row in ranking.phrases], view.curated.readings(ranking.rows.tolist())
            )
            self._tagger = (
                state,
                Tagger(ranking.phrases, folded, self.segmenter, self.settings.text_field),
            )
        return self._tagger[1]

    def ingest(self, batch: Batch) -> None:
        """Count a batch at the times that it has, and mark the documents that the window rejects."""
        self.ingester.ingest(batch)

    def expect(self, size: int) -> None:
        """Size the table for so many bytes of text, which spares it moving as it grows."""
        self._pipeline.expect(min(size, self.window.budget.total // 12) // _TEXT_BYTES_PER_ENTRY)

    def knowledge_digest(self) -> int:
        """A number that changes with the knowledge base."""
        return int(self.knowledge.keys.sum())

    def settled_window(self) -> Window:
        """Wait until every batch that has been handed over is counted, and return the window."""
        return self._pipeline.settled()

    def view(self) -> WindowView:
        """Make a frozen copy of what ranking needs, which any thread may use while the window moves on."""
        timeline, window = self.timeline, self.settled_window()
        window_counts = window.freeze()
        start = end = newest = None
        if timeline.time.now != UNDATED:
            start, end = timestamp(timeline.start), timestamp(timeline.end)
            newest = timestamp(timeline.time.newest) if window_counts.documents else None
        summary = WindowSummary(
            start, end, newest, window_counts.documents, window_counts.min_count, window_counts.max_error
        )
        lists = self.lists.current()
        tracked_counts = self._track(window, lists)
        recent = (window.reader(), timeline.end, self.settings.recent_ms)
        copied = copy_recent(*recent) if end else None
        return WindowView(
            window_counts,
            summary,
            timeline.end,
            copied,
            exposure(*recent)[0] if end else 0.0,
            lists,
            self._phrase_tracker.groups,
            tracked_counts,
            self.knowledge,
            self.settings,
            self._chinese.copy(window, window_counts, copied),
        )

    def resume(self, bucket: int, time: EventTime, saved: Saved) -> None:
        """Start from a checkpoint, and keep track of changes for the next. Call it before any document is added."""
        self.ingester = self._new_ingester(bucket, time)
        self.settled_window().restore(saved)
        self._pipeline.resume(saved.boilerplate)
        self.ingester.advance(time.now)

    def copy_of_boilerplate(self) -> BoilerplateRemover | None:
        """Copy what is known of boilerplate, or give None if boilerplate is kept."""
        return self._pipeline.copy_of_boilerplate()

    def take_changes(self) -> Changes:
        """Hand over what the next checkpoint must store to catch up with the window."""
        return self.settled_window().take_changes()._replace(boilerplate=self._pipeline.take_boilerplate())

    def close(self) -> None:
        """End the engine's threads and workers."""
        self._pipeline.close()
        self.window.close()

    def _new_ingester(self, bucket: int, time: EventTime) -> Ingester:
        timeline = Timeline(self.settings.window_ms, bucket, time)
        return Ingester(self._pipeline, timeline, self.clock, self.settings.recent_ms)

    def _new_pipeline(
        self, workers: int, ray_address: str | None, spared: int, clock: Clock
    ) -> IngestPipeline:
        """Make the window, with what the rest of the process leaves of the memory limit, and its pipeline."""
        settings = self.settings
        characters(), word_forms()  # built here if need be, and not by several threads at once
        spare = (
            settings.memory_bytes - BESIDE_THE_WINDOW - (self.knowledge.nbytes if settings.kb_files else 0)
        )
        is_shared = workers > 1 or ray_address is not None
        spare -= spared + BESIDE_FOR_RAY * is_shared + BESIDE_FOR_JIEBA * (settings.segmenter == "jieba")
        if spare < MIN_WINDOW:
            needed = -(-(settings.memory_bytes - spare + MIN_WINDOW) // MEGABYTE)
            raise SettingsError(f"--memory is {settings.memory}; give at least {needed}MB")
        if not 1 <= workers <= MAX_WORKERS:
            raise SettingsError(f"--workers must be from 1 to {MAX_WORKERS}")
        shards = None
        if is_shared:
            from phrasetide.engine.ray.shards import Shards

            shards = partial(
                Shards, workers=workers, address=ray_address, segmenter=self.segmenter, clock=clock
            )
        window = Window(
            table_depth(settings.max_words),
            fold,
            settings.min_count_for,
            slides=settings.window_ms is not None,
            keep_copies=settings.keep_copies,
            budget=MemoryBudget(spare),
            shards=shards,
        )
        window.before_spilling(lambda: self._track(self.window, self.lists.current()))
        if is_shared and isinstance(window.table, Shards):
            return IngestPipeline(window, window.table.tokenize, keep_copies=settings.keep_copies)
        return IngestPipeline(
            window, partial(tokenize, segmenter=self.segmenter), keep_copies=settings.keep_copies
        )

    def _track(self, window: Window, lists: Lists) -> Longs:
        """Count the aliases and the watched phrases. The tracker starts afresh if those lists have changed."""
        if (tracked := tuple(dict.fromkeys(lists.aliases + lists.watched))) != self._phrase_tracker.groups:
            self._phrase_tracker = PhraseTracker(tracked)
        return self._phrase_tracker.count(window)


def new_fields(
    settings: Settings, address: str, habits: Habits, clock: Clock, *, check: bool = True
) -> Fields:
    """Make the reader of documents for the input at an address."""
    dates = Dates(settings.zones.of(address), habits, clock, settings.date_order)
    return Fields(settings.text_field, settings.time_field, settings.author_field, check=check, dates=dates)


def new_segmenter(settings: Settings) -> Segmenter:
    words = parse_user_dictionary(lines_of(settings.user_dict))
    return Segmenter(settings.segmenter, words)
