"""Selects each document's keyphrases from its scored candidates, and spells and locates them."""

import unicodedata
from itertools import compress, pairwise
from typing import NamedTuple

import msgspec
import numpy as np

from phrasetide.keyphrases.parts_of_speech import PartOfSpeech
from phrasetide.keyphrases.phrases import Phrases, in_document
from phrasetide.state.log.tokens import CAPITALISED
from phrasetide.support.arrays import Bools, Floats, Ints, Longs, as_text
from phrasetide.support.jit import kernel
from phrasetide.text.blocking import Blocklist
from phrasetide.text.characters import encodable
from phrasetide.text.tokenizer import source_origins, source_spans

_DECIMALS = 4
_POOL = 3
"""With a penalty for overlaps, this many times as many candidates are looked at as are wanted."""


class Keyphrase(msgspec.Struct, frozen=True, gc=False):
    """A keyphrase of one document, with its score and where it occurs.

    `text[start:end]` is a spelling of the phrase, for each pair of `offsets`. So too for the title and
    `title_offsets`.
    """

    phrase: str
    score: float
    offsets: tuple[tuple[int, int], ...]
    title_offsets: tuple[tuple[int, int], ...]


class KeyphraseLine(msgspec.Struct, gc=False):
    """A document's line of output."""

    id: str
    keyphrases: list[Keyphrase]


class Ranked(NamedTuple):
    """What a method returns: a batch's candidates, and a score for each."""

    phrases: Phrases
    scores: Floats
    overlap: float = 0.0
    """The share of its score that a phrase loses if better phrases cover every word of its uses."""


class Cutoff(NamedTuple):
    """A rule for how many phrases to keep: those that reach the threshold, within a minimum and a maximum.

    The threshold is a score, the "mean" or "mode" of the document's scores, or a "third" of its best.
    """

    max_phrases: int
    min_phrases: int = 1
    threshold: float | str = -np.inf


class Chosen(NamedTuple):
    """The rows of the phrases that are kept, document by document and best first."""

    rows: Ints
    scores: Floats
    ranks: Longs
    """Each one's place in its document's list, from 0."""


def choose(ranked: Ranked, cutoff: Cutoff, blocklist: Blocklist | None = None) -> Chosen:
    """Pick each document's best phrases that are not blocked. Of equal scores, the one that is used first wins."""
    found = ranked.phrases
    max_phrases = min(cutoff.max_phrases, int(np.diff(found.bounds).max()))
    pool = np.empty(len(found), np.int32)
    blocked = _blocked(found, blocklist) if blocklist else np.zeros(len(found), np.bool_)
    scores = ranked.scores.copy()
    scores[blocked] = -np.inf
    pool = pool[: _best(scores, found.bounds, max_phrases * (_POOL if ranked.overlap else 1), pool)]
    pool = pool[~blocked[pool]]
    scores, documents = ranked.scores[pool], found.document[pool]
    if ranked.overlap:
        uses, use_bounds = _uses_of(found, pool)
        bounds, covered = (
            np.searchsorted(documents, np.arange(len(found.bounds))),
            np.zeros_like(found.texts.pos),
        )
        spans = (found.firsts[uses], found.lasts[uses], use_bounds)
        _discount(scores, bounds, *spans, ranked.overlap, max_phrases, covered, np.zeros(len(pool), np.bool_))
        order = np.lexsort((-scores, documents))
        pool, scores = pool[order], scores[order]
    ranks = np.arange(len(pool)) - np.searchsorted(documents, documents)
    kept = (ranks < max_phrases) & (
        (ranks < cutoff.min_phrases) | (scores >= _thresholds(ranked, cutoff)[pool] - 1e-9)
    )
    return Chosen(pool[kept], scores[kept], ranks[kept])


def _blocked(found: Phrases, blocklist: Blocklist) -> Bools:
    """Tell which phrases overlap a blocked one in every use. They must not stand in for it."""
    texts = found.texts
    if not (spans := blocklist.spans(texts.originals)) or not len(found):
        return np.zeros(len(found), np.bool_)
    origins = source_origins(texts.sources)
    is_covered = np.zeros(origins[-1] + len(texts.sources[-1]) + 1, np.bool_)
    for document, start, end in spans:
        is_covered[origins[document] + start : origins[document] + end] = True
    covered_before = np.append(0, np.cumsum(is_covered))
    documents, starts, ends = source_spans(texts.sources, texts.tokens, found.firsts, found.lasts)
    is_clear = covered_before[origins[documents] + starts] == covered_before[origins[documents] + ends]
    blocked: Bools = np.bincount(found.phrase_of[is_clear], minlength=len(found)) == 0
    return blocked


def screened(lists: list[list[Keyphrase]], blocklist: Blocklist) -> list[list[Keyphrase]]:
    """Drop from the lists each keyphrase that, as it is written, holds a blocked phrase."""
    if not blocklist:
        return lists
    phrases = list({each.phrase for keyphrases in lists for each in keyphrases})
    allowed = set(compress(phrases, blocklist.allows(phrases)))
    return [[each for each in keyphrases if each.phrase in allowed] for keyphrases in lists]


def _thresholds(ranked: Ranked, cutoff: Cutoff) -> Floats:
    """Give each phrase the threshold of its document. The mode is of scores rounded down to hundredths."""
    found, scores = ranked.phrases, ranked.scores
    if cutoff.threshold == "third":
        return np.asarray(found.by_document(np.maximum, scores) / 3, np.float64)
    if cutoff.threshold == "mean":
        return np.asarray(
            found.by_document(np.add, scores) / np.diff(found.bounds)[found.document], np.float64
        )
    if cutoff.threshold == "mode":
        thresholds = np.empty(len(found))
        for start, stop in pairwise(np.unique(found.bounds).tolist()):
            values, counts = np.unique(np.floor(scores[start:stop] * 100 + 1e-9) / 100, return_counts=True)
            thresholds[start:stop] = values[counts.argmax()]
        return thresholds
    return np.broadcast_to(float(cutoff.threshold), len(found))


def _uses_of(found: Phrases, rows: Ints) -> tuple[Longs, Longs]:
    """List the uses of these phrases, one phrase after another, and where each phrase's uses start."""
    numbers = np.full(len(found), -1, np.int32)
    numbers[rows] = np.arange(len(rows))
    owners = numbers[found.phrase_of]
    uses = np.flatnonzero(owners >= 0)
    return uses[np.argsort(owners[uses], kind="stable")], np.append(0, np.cumsum(found.count[rows]))


def keyphrases_of(found: Phrases, chosen: Chosen) -> list[list[Keyphrase]]:
    """Make each document's list of `Keyphrase`, with the commonest spellings and the offsets in its text."""
    texts = found.texts
    uses, bounds = _uses_of(found, chosen.rows)
    firsts, lasts = found.firsts[uses], found.lasts[uses]
    documents, starts, ends = source_spans(texts.sources, texts.tokens, firsts, lasts)
    in_title = texts.in_title[firsts]
    shift = np.array([document.body_start for document in texts.documents])[documents] * ~in_title
    offsets = tuple(zip((starts - shift).tolist(), (ends - shift).tolist(), strict=True))
    middles = bounds[:-1] + np.diff(np.append(0, np.cumsum(in_title))[bounds])

    shown = _commonest_spellings(found, uses, bounds)
    columns = (bounds[:-1].tolist(), middles.tolist(), bounds[1:].tolist())
    keyphrases = [
        Keyphrase(phrase, score, offsets[middle:stop], offsets[start:middle])
        for phrase, score, start, middle, stop in zip(
            written(found, firsts[shown], lasts[shown]),
            chosen.scores.round(_DECIMALS).tolist(),
            *columns,
            strict=True,
        )
    ]
    edges = np.searchsorted(found.document[chosen.rows], np.arange(len(texts.documents) + 1))
    return [keyphrases[start:stop] for start, stop in pairwise(edges.tolist())]


def _commonest_spellings(found: Phrases, uses: Longs, bounds: Longs) -> Longs:
    """Pick, for each phrase, a use with its commonest spelling, as an index into `uses`."""
    texts, firsts = found.texts, found.firsts[uses]
    owners = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    sums = np.cumsum(texts.tokens.hashes)
    _, spellings = np.unique(
        in_document(sums[found.lasts[uses]] - sums[firsts - 1], owners), return_inverse=True
    )
    # Titles and first words have capitals that may not be the phrase's own.
    doubt = (texts.traits[firsts] & CAPITALISED != 0) * (
        2 * texts.in_title[firsts] + (texts.pos[firsts - 1] == PartOfSpeech.FULL_STOP)
    )
    votes = np.bincount(spellings, 0.001**doubt)[spellings]
    return np.lexsort((-votes, owners))[bounds[:-1]]


def keyphrase_line(id_: str, keyphrases: list[Keyphrase]) -> bytes:
    """Encode a document's keyphrases as a line of JSON, with no line end."""
    return msgspec.json.encode(KeyphraseLine(encodable(id_), keyphrases))


def written(found: Phrases, firsts: Ints, lasts: Ints) -> list[str]:
    """Give runs of tokens as they stand in the text, but for markup and line breaks."""
    tokens = found.texts.tokens
    text = as_text(tokens.chars)
    spans = zip(tokens.starts[firsts].tolist(), tokens.ends[lasts].tolist(), strict=True)
    return [unicodedata.normalize("NFC", " ".join(text[start:end].split())) for start, end in spans]


@kernel
def _best(scores: Floats, bounds: Longs, max_phrases: int, best: Ints) -> int:
    """List each document's `max_phrases` highest scores in order, by insertion sort. Returns the list's length."""
    start = 0
    for document in range(len(bounds) - 1):
        stop = start
        for row in range(bounds[document], bounds[document + 1]):
            if stop - start < max_phrases:
                stop += 1
            elif scores[row] <= scores[best[stop - 1]]:
                continue
            at = stop - 1
            while at > start and scores[best[at - 1]] < scores[row]:
                best[at] = best[at - 1]
                at -= 1
            best[at] = row
        start = stop
    return start


@kernel
def _discount(
    scores: Floats,
    bounds: Longs,
    firsts: Ints,
    lasts: Ints,
    use_bounds: Longs,
    overlap: float,
    max_phrases: int,
    covered: np.ndarray,
    taken: Bools,
) -> None:
    """Rescore greedily for diversity, as maximal marginal relevance does.

    It takes the best phrase again and again, each time at its score less a penalty for the share of its words
    that those already taken cover. The share is squared, so that "drought" hardly costs "drought aid" anything.
    A phrase that is never taken gets −∞.
    """
    for document in range(len(bounds) - 1):
        start, stop = bounds[document], bounds[document + 1]
        for _ in range(min(max_phrases, stop - start)):
            best, best_score = -1, -np.inf
            for row in range(start, stop):
                if scores[row] <= best_score and not taken[row]:
                    break
                if taken[row]:
                    continue
                shared = words = 0
                for use in range(use_bounds[row], use_bounds[row + 1]):
                    for token in range(firsts[use], lasts[use] + 1):
                        shared += covered[token]
                    words += lasts[use] + 1 - firsts[use]
                score = scores[row] * (1 - overlap * (shared / words) ** 2)
                if score > best_score:
                    best, best_score = row, score
            scores[best], taken[best] = best_score, True
            for use in range(use_bounds[best], use_bounds[best + 1]):
                for token in range(firsts[use], lasts[use] + 1):
                    covered[token] = 1
        for row in range(start, stop):
            scores[row] = scores[row] if taken[row] else -np.inf
