"""A frozen view of the window, which can be ranked on any thread while the engine goes on."""

from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from phrasetide.engine.phrase_lists import Group, Lists
from phrasetide.engine.phrase_tracker import BUCKET, DOCUMENTS, GROUP, OCCURRENCES
from phrasetide.engine.story_tracker import StoryTracker
from phrasetide.ranking.chinese_text import ChineseText, table_counts
from phrasetide.ranking.curation import Alias, Curated, curate
from phrasetide.ranking.grams import Grams
from phrasetide.ranking.knowledge.base import KnowledgeBase
from phrasetide.ranking.phrases.scorers import Scored, quality_scores
from phrasetide.ranking.rank import Ranking, listing, score
from phrasetide.ranking.trends.recent import Recent
from phrasetide.ranking.trends.stories import Story, find_stories
from phrasetide.schema import Event, Snapshot, Trend, Watched, WindowSummary
from phrasetide.settings import Settings
from phrasetide.state.window_counts import WindowCounts
from phrasetide.support.arrays import Longs
from phrasetide.text.keys import word_keys


@dataclass(frozen=True)
class WindowView:
    """The window at one batch boundary, with the lists and settings of that time. Each result is worked out once."""

    window_counts: WindowCounts
    window: WindowSummary
    end: int
    recent: Recent | None
    exposure: float
    lists: Lists
    tracked: tuple[Group, ...]
    tracked_counts: Longs
    """The phrase tracker's rows for `tracked`."""
    knowledge: KnowledgeBase
    settings: Settings
    chinese: ChineseText

    @cached_property
    def scored(self) -> Scored:
        return score(Grams(self.window_counts), self.knowledge, self.settings)

    @property
    def quality(self) -> Scored:
        """The scores of the `quality` scorer, whichever scorer makes the list."""
        if self.settings.scorer == "quality":
            return self.scored
        return quality_scores(
            self.scored.found.grams, self.knowledge, self.settings, shapes=self.scored.shapes
        )

    @cached_property
    def curated(self) -> Curated:
        """The candidates with the block list and the aliases applied."""
        aliases = [Alias(group.name, group.folded, *self._totals(group)[:2]) for group in self.lists.aliases]
        return curate(self.scored, self.lists.blocklist, aliases, self.chinese)

    def ranking(self, top: int) -> Ranking:
        return listing(self.scored, self.curated, self.settings, top)

    @cached_property
    def stories(self) -> list[Story]:
        return find_stories(self.scored, self.recent, self.curated, self.settings) if self.recent else []

    def follow(self, stream: str, stories: StoryTracker) -> tuple[list[Trend], list[Event]]:
        """Bring `stories` up to this view. Returns the trending rows, and the events since its last view."""
        blocklist = self.lists.blocklist
        stories.forget(blocklist)
        trending, events = stories.follow(self.stories, stream, self.end, self.settings.recent_ms)
        return trending, list(filter(None, map(blocklist.screen_event, events)))

    def announced(self, stories: StoryTracker) -> list[Story]:
        """List this view's stories that `stories` already follows, with the ids and beginnings that they have there."""
        known = {life.last.id for life in stories.lives}
        trending, _ = self.follow("", deepcopy(stories))
        pairs = zip(self.stories, trending, strict=True)
        return [story._replace(trend=trend) for story, trend in pairs if trend.id in known]

    def publish(
        self, stream: str, sequence: int, top: int, stories: StoryTracker
    ) -> tuple[Snapshot, list[Event]]:
        """Make a snapshot of this view, and bring `stories` up to it. Returns the snapshot and the new events."""
        ranking = self.ranking(top)
        trending, events = self.follow(stream, stories)
        watched = self.lists.watched
        allowed = self.lists.blocklist.allows([group.name for group in watched])
        snapshot = Snapshot(
            stream=stream,
            sequence=sequence,
            window=self.window,
            weights=ranking.weights,
            phrases=ranking.phrases,
            trending=trending[:top],
            watched=list(map(self._watched, compress(watched, allowed))),
        )
        return snapshot, events

    def _totals(self, group: Group) -> tuple[int, int, int]:
        """Count a group's occurrences, its documents, and those of them that are recent."""
        rows = self.tracked_counts[self.tracked_counts[:, GROUP] == self.tracked.index(group)]
        is_recent = (rows[:, BUCKET] >= self.end - self.settings.recent_ms) & (self.window.end is not None)
        totals = (rows[:, OCCURRENCES], rows[:, DOCUMENTS], rows[is_recent, DOCUMENTS])
        occurrences, documents, recent = (int(np.sum(column)) for column in totals)
        if self.window_counts.max_error:  # it may have been tracked only since some documents were spilled
            counted = table_counts(self.scored.found.grams, word_keys(group.folded).keys)
            occurrences, documents = np.maximum(counted.max(axis=0), (occurrences, documents)).tolist()
        return occurrences, documents, recent

    def _watched(self, group: Group) -> Watched:
        count, documents, recent = self._totals(group)
        expected = round((documents - recent) * self.exposure, 3) if self.exposure else None
        return Watched(group.name, count, documents, recent, expected)
