"""Post each snapshot for the web server, and answer its questions about phrases."""

import queue
import threading
from concurrent.futures import Future
from copy import deepcopy
from itertools import compress
from typing import NamedTuple

from phrasetide.engine.engine import Engine
from phrasetide.engine.examples import newest_examples
from phrasetide.engine.explain import PhraseEvidence, explain, gather_evidence
from phrasetide.engine.story_tracker import StoryTracker
from phrasetide.engine.view import WindowView
from phrasetide.schema import Explanation, Snapshot
from phrasetide.service.monitor import Monitor, SnapshotRecord
from phrasetide.state.window import Bookmark
from phrasetide.support.errors import PhrasetideError
from phrasetide.text.blocking import Blocklist

_MAX_HISTORY = 360
_ANSWER_TIMEOUT_S = 20
_REST = 9
"""After each question the main thread works this many times as long as it took, if it has work."""


class PublishedView(NamedTuple):
    """The view behind a snapshot, and where the window stood when it was taken."""

    view: WindowView
    bookmark: Bookmark


class QueryService:
    """Answers the web server's questions as of the last snapshot, and shows nothing that is blocked now.

    Only the main thread may read the window, so a question waits in a queue until `answer` takes it.
    """

    def __init__(self, engine: Engine, top: int, monitor: Monitor) -> None:
        self.lists = monitor.lists = engine.lists
        monitor.explain = self.explain
        self._engine, self._top, self._monitor = engine, top, monitor
        self._published: PublishedView | None = None
        self._stories = StoryTracker()
        self._blocklist = engine.lists.current().blocklist
        """The block list by which all that is shown has been screened."""
        self._posting = threading.Lock()
        self._questions = queue.SimpleQueue[tuple[str, Future[tuple[PhraseEvidence, WindowView]]]]()
        self._one_at_a_time = threading.Lock()
        self._answers: dict[str, Explanation] = {}
        self._rests_until = 0.0

    def bookmark(self, view: WindowView) -> PublishedView | None:
        """Note where the window stands at a view, if a server may ask. Call it on the main thread, at once."""
        if not self._monitor.is_watched:
            return None
        self._post_newest()
        return PublishedView(view, self._engine.settled_window().bookmark())

    def post(self, snapshot: Snapshot | None, stories: StoryTracker, published: PublishedView | None) -> None:
        """Show a snapshot that is in a checkpoint, with the stories as they stood then. Any thread may call it."""
        monitor = self._monitor
        with self._posting:
            if monitor.is_watched:
                self._stories, self._published, self._answers = deepcopy(stories), published, {}
                monitor.view = published.view if published else None
            if snapshot:
                snapshot = self.lists.current().blocklist.screen_snapshot(snapshot)
                weights = {name: (each.weight, each.penalty) for name, each in snapshot.weights.items()}
                ranks = {row.phrase: row.rank for row in snapshot.phrases[:1000]}
                record = SnapshotRecord(snapshot.sequence, monitor.clock.now(), weights, ranks)
                monitor.history = (*monitor.history, record)[-_MAX_HISTORY:]
                monitor.latest = (snapshot, snapshot.to_json())
        monitor.on_snapshot()

    def answer(self, *, busy: bool) -> None:
        """Heed the block list, and do the part of one explanation that reads the window. It is for the main thread."""
        clock = self._monitor.clock
        if self._monitor.is_watched and (blocklist := self.lists.current().blocklist) is not self._blocklist:
            self._screen(blocklist)
        if self._questions.empty() or (busy and clock.monotonic() < self._rests_until):
            return
        started = clock.monotonic()
        phrase, answer = self._questions.get()
        try:
            answer.set_result(self._gather_evidence(phrase))
        except PhrasetideError as error:
            answer.set_exception(error)
        now = clock.monotonic()
        self._rests_until = now + _REST * (now - started)

    def explain(self, phrase: str) -> Explanation:
        """Explain a phrase, on any thread but the main one. Raises TimeoutError if that one cannot get to it."""
        if (known := self._answers.get(phrase)) is not None:
            return known
        if not self._one_at_a_time.acquire(timeout=_ANSWER_TIMEOUT_S):
            raise TimeoutError
        try:
            answers = self._answers
            if phrase not in answers:
                answer: Future[tuple[PhraseEvidence, WindowView]] = Future()
                self._questions.put((phrase, answer))
                evidence, view = answer.result(_ANSWER_TIMEOUT_S)
                if len(answers) >= 1000:
                    answers.clear()
                answers[phrase] = explain(evidence, view, self._engine.segmenter, self._top, self._stories)
            return answers[phrase]
        finally:
            self._one_at_a_time.release()

    def _gather_evidence(self, phrase: str) -> tuple[PhraseEvidence, WindowView]:
        """Read the window as of the last snapshot, or as of now if it or the lists have moved on since."""
        engine, published = self._engine, self._published
        window = engine.settled_window()
        if not (
            published
            and published.view.end == engine.timeline.end
            and published.view.lists is self.lists.current()
            and window.still_has(published.bookmark)
        ):
            published = self._published = PublishedView(engine.view(), window.bookmark())
            self._monitor.view = published.view
        view, bookmark = published
        return gather_evidence(phrase, window, engine.timeline, view.lists, engine.segmenter, bookmark), view

    def _screen(self, blocklist: Blocklist) -> None:
        """Take what has just been blocked out of all that is shown, since the next snapshot may be far off."""
        monitor = self._monitor
        with self._posting:
            self._blocklist, self._answers = blocklist, {}
            phrases = list({phrase for record in monitor.history for phrase in record.ranks})
            allowed = set(compress(phrases, blocklist.allows(phrases)))
            monitor.history = [
                record._replace(ranks={key: rank for key, rank in record.ranks.items() if key in allowed})
                for record in monitor.history
            ]
            if monitor.latest:
                snapshot = blocklist.screen_snapshot(monitor.latest[0])
                monitor.latest = (snapshot, snapshot.to_json())
        self._post_newest()
        monitor.on_snapshot()

    def _post_newest(self) -> None:
        self._monitor.newest = newest_examples(self._engine.window.examples, self.lists.current().blocklist)
