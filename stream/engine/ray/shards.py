"""A table that is sharded by first word. This process keeps all that it takes to rebuild a shard."""

import itertools
import logging
import threading
import weakref
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from phrasetide.engine.ray.cluster import connect
from phrasetide.engine.ray.worker import LogUpdate, Worker, writable
from phrasetide.state.counter import SpanCounter
from phrasetide.state.log.extents import Stretch
from phrasetide.state.log.numbering import PortableTokens
from phrasetide.state.ngrams.frequent import Frequent, merged
from phrasetide.state.ngrams.protocol import Counts, Excerpt, NodeDump, Size, excerpts
from phrasetide.support.arrays import Bools, Ints, Longs, with_room
from phrasetide.support.clock import Clock
from phrasetide.support.errors import StateError
from phrasetide.support.files.temp_arrays import TempArrays
from phrasetide.support.jit import kernel, source_digest
from phrasetide.text.languages.chinese import Segmenter
from phrasetide.text.languages.libraries import warn_if_uncut
from phrasetide.text.tokenizer import joined

log = logging.getLogger(__name__)

_MAX_UNANSWERED = 4
_MAX_TOKEN_BYTES = 100
"""The most bytes that a token may add to a shard."""
_START_S = 180
_MAX_DEATHS, _DEATHS_S = 5, 60
_NO_IDS: Ints = np.zeros(0, np.int32)


class _Call(NamedTuple):
    """A call to a worker whose result has not been collected yet."""

    shard: int
    worker: Any
    result: Any


class Shards(Counts):
    """An N-gram table in Ray workers, which the counting thread owns.

    Calls that change the table are not waited for. A dead shard is rebuilt to the state that they leave.
    Where nothing is lost, that is a count of the log. Otherwise it starts from an image of the nodes, less
    all that has expired since.
    """

    def __init__(
        self, counter: SpanCounter, workers: int, address: str | None, segmenter: Segmenter, clock: Clock
    ) -> None:
        self.shards = workers
        self.rebuilds = 0
        self._clock = clock
        self._counter = weakref.proxy(counter)  # so that the workers end as soon as their miner is dropped
        self._ray = connect(address, workers)
        self._actor = self._ray.remote(num_cpus=1 if address else 0, scheduling_strategy="SPREAD")(Worker)
        self._arguments = (segmenter.library, segmenter.user_words)
        self._workers = [self._new_worker(shard) for shard in range(workers)]
        self._holders = list(map(self._ready, self._workers))
        """The workers that have their table. One that is no longer in `_workers` has died."""
        self._turns = itertools.cycle(range(workers))
        self._replacing = threading.Lock()
        self._deaths: deque[float] = deque(maxlen=_MAX_DEATHS)
        self.sizes = [Size()] * workers
        self._unanswered: deque[tuple[list[_Call], int]] = deque()
        self._unanswered_tokens = 0
        self._told_up_to = self._told_sweeps = 0
        self._is_told: Bools = np.zeros(16, np.bool_)
        self._floor = 1
        self._image, self._expired, self._image_position = TempArrays(), TempArrays(), 0

    def tokenize(self, texts: list[str]) -> PortableTokens:
        """Tokenize texts in the worker whose turn it is. Any thread may call this."""
        shard, data = next(self._turns), joined(texts).encode(errors="surrogatepass")
        while True:
            worker = self._workers[shard]
            if tokens := self._result(_Call(shard, worker, worker.tokenize.remote(data, len(texts)))):
                portable = PortableTokens._make(writable(tokens))
                warn_if_uncut(portable.tokens[portable.bounds[:-1]])
                return portable

    def processes(self) -> list[tuple[str, int]]:
        """List the host and the process id of each worker."""
        return [self._ray.get(worker.identity.remote())[:2] for worker in self._workers]

    def size(self) -> Size:
        entries, nodes, nbytes = zip(*self.sizes, strict=True)
        tokens = self._unanswered_tokens
        return Size(sum(entries), sum(nodes) + tokens, max(nbytes) + _MAX_TOKEN_BYTES * tokens)

    def close(self) -> None:
        for worker in self._workers:
            self._ray.kill(worker)

    def settle(self) -> None:
        self._collect(0)

    def expect(self, entries: int) -> None:
        self._tell("expect", entries // self.shards)

    def add(self, stretches: Sequence[Stretch], floor: int) -> None:
        self._floor = floor
        self._tell("add", stretches, floor)

    def subtract(self, stretches: Sequence[Stretch]) -> None:
        for excerpt in self._imaged(stretches):
            self._expired.append(excerpt)
        self._tell("subtract", stretches)

    def subtract_excerpt(self, excerpt: Excerpt) -> None:
        self._expired.append(excerpt)
        self._tell("subtract_excerpt", excerpt)

    def drop_chains(self, stretches: Sequence[Stretch]) -> int:
        self._take_image()
        return int(max(self._ask("drop_chains", stretches)))

    def prune(self, max_nodes: int, since: Longs, error_bound: Longs) -> int:
        highest = int(max(self._ask("prune", max_nodes, since, error_bound)))
        self._take_image()
        return highest

    def recount(self, stretches: Sequence[Stretch], floor: int) -> None:
        self._floor = floor
        self._tell("recount", stretches, floor)

    def frequent(self, min_count: int) -> Frequent:
        return merged(self._ask("frequent", min_count))

    def nth_count(self, nth: int) -> int:
        return int(max(self._ask("nth_count", max(nth // self.shards, 1))))

    def words(self) -> Ints:
        return np.concatenate(self._ask("words"))

    def parts(self) -> Iterator[NodeDump]:
        for shard in range(self.shards):  # one at a time, since all may not fit in this process
            yield from self._ask("parts", only=shard)[0]

    def load(self, part: NodeDump) -> None:
        self._image.append(part)
        self._image_position = self._counter.log.stop
        self._tell("load", part)

    def _take_image(self) -> None:
        image = TempArrays()
        for part in self.parts():
            image.append(part)
        self._image, self._expired, self._image_position = image, TempArrays(), self._counter.log.stop

    def _imaged(self, stretches: Sequence[Stretch]) -> Iterator[Excerpt]:
        """Yield the documents among these that the image has counted."""
        log, spellings = self._counter.log, self._counter.vocabulary.rows
        for start, stop in stretches:
            yield from excerpts(log.documents(start, min(stop, self._image_position)), spellings)

    def _next_update(self) -> LogUpdate:
        """Gather the tokens and spellings that the workers have yet to be sent."""
        counter = self._counter
        vocabulary, start, stop = counter.vocabulary, counter.log.start, counter.log.stop
        tokens, self._told_up_to = counter.log.read((max(start, self._told_up_to), stop)), stop
        rows = vocabulary.rows
        self._is_told = with_room(self._is_told, len(rows))
        if self._told_sweeps != vocabulary.sweeps:  # ids may have been given out again
            self._told_sweeps, self._is_told[:] = vocabulary.sweeps, False
        ids = np.empty_like(tokens)
        ids = ids[: _untold(tokens, self._is_told, ids)]
        return LogUpdate(start, tokens, ids, rows[ids])

    def _tell(self, method: str, *arguments: Any) -> None:
        """Call a method of every shard's table, without waiting for it."""
        update = self._next_update()
        shared = self._ray.put(update) if len(update.tokens) else update
        calls = [self._call(shard, shared, method, *arguments) for shard in range(self.shards)]
        self._unanswered.append((calls, len(update.tokens)))
        self._unanswered_tokens += len(update.tokens)
        self._collect(_MAX_UNANSWERED)

    def _ask(self, method: str, *arguments: Any, only: int | None = None) -> list[Any]:
        """Call a method of the shards' tables, and return the answers. One that is rebuilt meanwhile is asked again."""
        shards, log = range(self.shards) if only is None else [only], self._counter.log
        askers: dict[int, Any] = {}
        answers: dict[int, Any] = {}
        while True:
            self._collect(0)
            unasked = [shard for shard in shards if askers.get(shard) is not self._holders[shard]]
            if not unasked:
                return [answers[shard] for shard in shards]
            for call in [
                self._call(shard, _empty_update(log.start), method, *arguments) for shard in unasked
            ]:
                if result := self._result(call):
                    askers[call.shard], (answers[call.shard], self.sizes[call.shard]) = call.worker, result

    def _call(self, shard: int, update: Any, method: str, *arguments: Any) -> _Call:
        return _Call(
            shard, self._holders[shard], self._holders[shard].call.remote(update, method, *arguments)
        )

    def _collect(self, unanswered: int) -> None:
        """Wait until only so many calls are open, and rebuild the shards that have died."""
        while len(self._unanswered) > unanswered:
            calls, tokens = self._unanswered.popleft()
            for call in calls:
                if result := self._result(call):
                    self.sizes[call.shard] = result[1]
            self._unanswered_tokens -= tokens
        for shard in range(self.shards):
            while self._holders[shard] is not self._workers[shard]:
                self._rebuild(shard)

    def _result(self, call: _Call) -> Any:
        """Wait for a call's result. It is None if the worker has died, in which case another has been started."""
        errors = self._ray.exceptions
        try:
            return self._ray.get(call.result)
        except errors.RayTaskError as error:
            raise error.cause from None
        except errors.RayError as error:
            with self._replacing:
                if self._workers[call.shard] is call.worker:
                    self._replace(call.shard, str(error).splitlines()[0])
            return None

    def _replace(self, shard: int, cause: str) -> None:
        self._deaths.append(self._clock.monotonic())
        if len(self._deaths) == _MAX_DEATHS and self._deaths[-1] - self._deaths[0] < _DEATHS_S:
            raise StateError(f"workers keep dying ({cause}); give them more memory, or lower --memory")
        log.warning("worker %d has died; rebuilding it", shard)
        self._ray.kill(self._workers[shard])  # it may only have been out of reach
        self._workers[shard] = self._ready(self._new_worker(shard))
        self.rebuilds += 1

    def _rebuild(self, shard: int) -> None:
        self._holders[shard] = self._workers[shard]
        for update, method, *arguments in self._history():
            if not (result := self._result(self._call(shard, update, method, *arguments))):
                return
            self.sizes[shard] = result[1]

    def _history(self) -> Iterator[tuple[Any, ...]]:
        """Yield the calls that bring an empty worker to where the others are."""
        log, rows, stretches = self._counter.log, self._counter.vocabulary.rows, self._counter.stretches()
        nothing = _empty_update(log.start)
        yield nothing._replace(ids=np.arange(len(rows), dtype=np.int32), rows=rows), "size"
        for _, tokens in log.documents(log.start, log.stop):
            yield nothing._replace(tokens=tokens), "size"
        for part in map(NodeDump._make, self._image):
            yield nothing, "load", part
        for excerpt in itertools.chain(map(Excerpt._make, self._expired), self._imaged(stretches)):
            yield nothing, "subtract_excerpt", excerpt
        yield nothing, "add", stretches, self._floor

    def _new_worker(self, shard: int) -> Any:
        return self._actor.remote(
            self._counter.depth, self._counter.budget, shard, self.shards, *self._arguments
        )

    def _ready(self, worker: Any) -> Any:
        """Wait for a worker to start, and check that it runs the same code."""
        try:
            host, _, digest = self._ray.get(worker.identity.remote(), timeout=_START_S)
        except self._ray.exceptions.GetTimeoutError:
            raise StateError(
                f"Ray had no free CPU for a worker in {_START_S} s; add a node, or lower --workers"
            ) from None
        except self._ray.exceptions.RayError as error:
            cause = str(error).strip().splitlines()[-1]
            raise StateError(f"a worker cannot start ({cause}); install phrasetide on every node") from error
        if digest != source_digest(Worker.__module__):
            raise StateError(f"{host} has another version of phrasetide; install the same one on every node")
        return worker


def _empty_update(start: int) -> LogUpdate:
    return LogUpdate(start, _NO_IDS, _NO_IDS, _NO_IDS)


@kernel
def _untold(tokens: Ints, is_told: Bools, ids: Ints) -> int:
    """List in `ids` the spellings that the workers lack, and mark them as told. Returns how many there are."""
    count = 0
    for token in tokens:
        if token >= 0 and not is_told[np.uint64(token)]:
            is_told[token], ids[count] = True, token
            count += 1
    return count
