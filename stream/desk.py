"""What the web server may know of a run: its last snapshots, and answers to questions about phrases."""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

from phrasetide.examples import newest_examples
from phrasetide.explain import Sighting, explain
from phrasetide.miner import Miner
from phrasetide.moment import Moment
from phrasetide.snapshot import Example, Explanation, Snapshot
from phrasetide.sources.times import wall_clock
from phrasetide.state.errors import PhrasetideError

REMEMBERED = 360
_ANSWER_TIMEOUT_S = 20
_REST = 9
"""After each question the miner works this many times as long as it took, if it has work."""


class Entry(NamedTuple):
    """What is remembered of one snapshot."""

    sequence: int
    published: int
    weights: dict[str, tuple[float, float]]
    ranks: dict[str, int]


class Desk:
    def __init__(self, miner: Miner, top: int) -> None:
        self.latest: tuple[Snapshot, bytes] | None = None
        self.moment: Moment | None = None
        """Behind `latest`, unless that was read back from the state."""
        self.history: deque[Entry] = deque(maxlen=REMEMBERED)
        self.newest: list[Example] = []
        self.on_snapshot: Callable[[], object] = lambda: None
        self.is_open = False
        """Whether anyone can ask. If not, no moment is kept."""
        self._miner = miner
        self._top = top
        self._questions: queue.SimpleQueue[tuple[str, Future[tuple[Sighting, Moment]]]] = queue.SimpleQueue()
        self._one_at_a_time = threading.Lock()
        self._answers: dict[str, Explanation] = {}
        self._rests_until = 0.0

    def post(self, snapshot: Snapshot, message: bytes, moment: Moment | None) -> None:
        weights = {name: (each.weight, each.penalty) for name, each in snapshot.weights.items()}
        ranks = {row.phrase: row.rank for row in snapshot.phrases[:1000]}
        self.history.append(Entry(snapshot.sequence, wall_clock(), weights, ranks))
        self.latest, self.moment, self._answers = (snapshot, message), moment if self.is_open else None, {}
        self.on_snapshot()

    def note_newest(self) -> None:
        """On the miner's thread."""
        if self.is_open:
            self.newest = newest_examples(
                self._miner.window.examples, self._miner.lists.current().blocked_keys(), self._miner.segmenter
            )

    def answer(self, *, busy: bool) -> None:
        """On the miner's thread: do the part of an explanation that reads the window."""
        if self._questions.empty() or (busy and time.monotonic() < self._rests_until):
            return
        started = time.monotonic()
        phrase, answer = self._questions.get()
        try:
            answer.set_result((self._miner.sight(phrase), self.moment or self._miner.moment()))
        except PhrasetideError as error:
            answer.set_exception(error)
        self._rests_until = time.monotonic() + _REST * (time.monotonic() - started)

    def explain(self, phrase: str) -> Explanation:
        """On any other thread. Raises TimeoutError if the miner cannot get to it."""
        if (known := self._answers.get(phrase)) is not None:
            return known
        if not self._one_at_a_time.acquire(timeout=_ANSWER_TIMEOUT_S):
            raise TimeoutError
        try:
            answers = self._answers
            if phrase not in answers:
                answer: Future[tuple[Sighting, Moment]] = Future()
                self._questions.put((phrase, answer))
                sighting, moment = answer.result(_ANSWER_TIMEOUT_S)
                if len(answers) >= 1000:
                    answers.clear()
                answers[phrase] = explain(sighting, moment, self._miner.segmenter, self._top)
            return answers[phrase]
        finally:
            self._one_at_a_time.release()
