"""Fill an empty window from a checkpoint."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import accumulate

import numpy as np

from phrasetide.state.changes import Saved, Span
from phrasetide.state.counter import SpanCounter
from phrasetide.state.encoder import Encoder
from phrasetide.state.hourly_counts import HOUR, HourlyCounts
from phrasetide.state.limiter import MemoryLimiter
from phrasetide.state.log.extents import Extent, Totals
from phrasetide.state.log.numbering import as_tokens, translated
from phrasetide.state.log.pending_spans import PendingSpans
from phrasetide.state.ngrams.error_bound import ErrorBound
from phrasetide.state.ngrams.image import load_image, read_header
from phrasetide.state.ngrams.protocol import excerpts
from phrasetide.support.errors import StateError
from phrasetide.support.files.temp_arrays import TempArrays
from phrasetide.support.threads import Pipeline, in_groups

_CHARACTERS_A_TOKEN = 4
_TOKENS_AT_ONCE = 1 << 18


def restore(encoder: Encoder, counter: SpanCounter, limiter: MemoryLimiter, saved: Saved) -> None:
    """Count the stored spans again, within the memory limit. Nothing else may use the window meanwhile."""
    encoder.hourly_counts = HourlyCounts(saved.periods, saved=True)
    counter.pending = PendingSpans()
    counter.ngrams.expect(saved.entries)
    if saved.image:
        _begin_from_image(counter, saved.image, saved)
        limiter.is_image_due = saved.spans_in_image is not None
    counting = Pipeline(1)
    for spans in _interned(counter, saved.spans()):
        if encoder.copies is not None:
            buckets = np.repeat([span.bucket for span in spans], [len(span.fingerprints) for span in spans])
            encoder.copies.restore(np.concatenate([span.fingerprints for span in spans]), buckets)
        for span in spans:
            if span.bucket // HOUR == saved.newest_bucket // HOUR:  # the hour that was still open
                encoder.hourly_counts.add(span, encoder.vocabulary.rows)
        counting.then(
            partial(counter.count, spans),
            _CHARACTERS_A_TOKEN * sum(len(span.tokens) for span in spans),
        )
        if limiter.is_full(counting.weight):
            counting.drain()
            limiter.make_room()
    counting.drain()


def _begin_from_image(counter: SpanCounter, image: TempArrays, saved: Saved) -> None:
    """Leave in the table only what the spilled documents added. The others are then counted as usual."""
    header = read_header(image)
    if counter.slides or counter.depth != header.depth:
        raise StateError(
            f"the state has outgrown --memory with --window all and --max-words {header.depth - 1}, "
            "and so has only the counts of its older text; keep to those, or choose another --state"
        )
    position = counter.log.start = counter.log.stop = header.position - saved.tokens_in_image
    counter.totals, counter.error_bound = header.totals, ErrorBound(header.error_bound)
    counter.spilled.note([Extent(0, position, header.oldest_bucket, Totals(), np.zeros(0, np.int32))])
    load_image(image, counter.ngrams, counter.vocabulary)
    for spans in _interned(counter, (saved.spans_in_image or saved.spans)()):
        for span in spans:
            if position >= header.position:
                return
            counter.ngrams.subtract_excerpt(
                next(excerpts([(position, span.tokens)], counter.vocabulary.rows))
            )
            counter.totals, position = (
                counter.totals.plus(Totals.of(span), -1),
                position + len(span.tokens),
            )


def _interned(counter: SpanCounter, stored: Iterable[Span]) -> Iterator[list[Span]]:
    """Yield many spans at a time, with the window's ids in place of their own."""
    max_tokens = min(_TOKENS_AT_ONCE, counter.budget.characters_between_checks // _CHARACTERS_A_TOKEN)
    for spans in in_groups(stored, lambda span: len(span.tokens), max_tokens):
        ids = counter.vocabulary.intern(
            as_tokens("\0".join(span.spellings for span in spans if span.spellings))
        )
        starts = accumulate((span.spellings.count("\0") + bool(span.spellings) for span in spans), initial=0)
        yield [
            span._replace(tokens=translated(span.tokens, ids[start:]), spellings="")
            for span, start in zip(spans, starts, strict=False)
        ]
