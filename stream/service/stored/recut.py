"""Cuts the stored Chinese of an earlier version anew.

That version took the dictionary's cut, and then joined some runs of single characters into guessed words. So to
take those words apart, one spelling at a time, gives just what the text would give today.
"""

from collections.abc import Iterator

import msgspec
import numpy as np

from phrasetide.ranking.phrases.unlisted import table_depth
from phrasetide.settings import Settings
from phrasetide.state.changes import Saved, Span
from phrasetide.state.duplicates import CopyFilter
from phrasetide.state.event_time import UNDATED, is_provisional
from phrasetide.state.log.numbering import as_tokens, translated
from phrasetide.state.log.tokens import document_starts
from phrasetide.state.log.vocabulary import Vocabulary
from phrasetide.state.memory_limit import UNBOUNDED
from phrasetide.state.ngrams.frequent import Frequent
from phrasetide.state.ngrams.image import parts_of, read_header
from phrasetide.support.files.temp_arrays import TempArrays
from phrasetide.text.fold import fold
from phrasetide.text.languages.chinese import Segmenter

SEGMENTATION = 2
"""The version of the rules that cut Chinese. Version 1 guessed words with jieba's hidden Markov model."""
_MAX_REMEMBERED = 100_000


class Recutter:
    """Turns the spans of an earlier segmentation into today's."""

    def __init__(self, segmenter: Segmenter, settings: Settings) -> None:
        self._segmenter, self._settings = segmenter, settings
        self._pieces: dict[str, list[str]] = {}
        self._vocabulary = Vocabulary(fold)

    def saved(self, saved: Saved) -> Saved:
        """Make a checkpoint yield its spans cut anew. Its image has no text, and keeps its old words."""

        def spans() -> Iterator[Span]:
            return map(self.span, saved.spans())

        image = saved.image and _deepened(saved.image, self._settings.max_words)
        return saved._replace(spans=spans, image=image, spans_in_image=saved.spans)

    def span(self, span: Span) -> Span:
        """Cut one span anew. One that has no guessed word is returned as it is."""
        if len(self._pieces) > _MAX_REMEMBERED:
            self._pieces, self._vocabulary = {}, Vocabulary(fold)
        spellings = [] if span.spellings.isascii() else span.spellings.split("\0")
        new = [each for each in spellings if each not in self._pieces]
        self._pieces |= zip(new, self._segmenter.pieces(new), strict=True)
        pieces = [self._pieces[each] for each in spellings]
        if sum(map(len, pieces)) == len(pieces):
            return span
        span = _in_pieces(span, pieces)
        if self._settings.keep_copies or is_provisional(span.bucket):
            return span
        return _with_new_fingerprints(span, self._vocabulary)


def _in_pieces(span: Span, pieces: list[list[str]]) -> Span:
    """Replace each word of a span by the pieces of its spelling."""
    numbers: dict[str, int] = {}
    ids = np.array([numbers.setdefault(piece, len(numbers)) for each in pieces for piece in each], np.int32)
    sizes = np.array([*map(len, pieces), 1])  # the last is for a break
    words = span.tokens.clip(-1)
    stops, repeats = np.cumsum(sizes)[words], sizes[words]
    places = np.repeat(stops - np.cumsum(repeats), repeats) + np.arange(repeats.sum())
    tokens = np.repeat(span.tokens, repeats)
    tokens[tokens >= 0] = ids[places[tokens >= 0]]
    return span._replace(tokens=tokens, spellings="\0".join(numbers))


def _with_new_fingerprints(span: Span, vocabulary: Vocabulary) -> Span:
    """Add the fingerprints of a span's passages in their new words, so that later copies of them are known.

    The old ones stay, since some are of sentences that lost a copied part before they were stored.
    """
    tokens = translated(span.tokens, vocabulary.intern(as_tokens(span.spellings)))
    bounds, undated = np.append(document_starts(tokens), len(tokens)), np.full(span.documents, UNDATED)
    seen = CopyFilter(UNBOUNDED.for_copies).discount(tokens, bounds, vocabulary.rows, undated, undated)
    return span._replace(fingerprints=np.union1d(span.fingerprints, seen.fingerprints))


def _deepened(image: TempArrays, max_words: int) -> TempArrays:
    """Fit an image that was taken with a low `max_words` to today's deeper table, if it has the phrases wanted.

    Its longest N-grams go. They are no phrases, and their spellings were not counted.
    """
    header = read_header(image)
    if not max_words < header.depth < table_depth(max_words):
        return image
    deeper, text = (
        TempArrays(),
        msgspec.json.encode(msgspec.structs.replace(header, depth=table_depth(max_words))),
    )
    deeper.append([np.frombuffer(text, np.uint8), *next(iter(image))[1:]])
    for nodes, respellings, births in parts_of(image):
        whole, kept = Frequent(nodes, respellings), np.ones(len(nodes), np.bool_)
        kept[whole.levels(header.depth)[-1]] = False
        deeper.append([*whole.where(kept), births[kept]])
    return deeper
