"""Discovers Chinese words that the dictionary lacks, by the method of improved TAKE."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

import msgspec
import numpy as np

from phrasetide.keyphrases.background import CorpusCounter
from phrasetide.keyphrases.sightings import Sightings, Since
from phrasetide.keyphrases.texts import Document, Texts
from phrasetide.ranking.grams import Grams
from phrasetide.ranking.phrases.unlisted import (
    MAX_PIECES,
    NEVER_FIRST,
    NEVER_LAST,
    are_cohesive,
    unlisted_words,
)
from phrasetide.ranking.spelling import spell
from phrasetide.schema import timestamp
from phrasetide.state.event_time import UNDATED
from phrasetide.state.ngrams import nodes
from phrasetide.support.arrays import Bools, Floats, Hashes, Longs
from phrasetide.support.errors import InputError
from phrasetide.text.blocking import Blocklist
from phrasetide.text.keys import KeyIndex, locate, word_keys
from phrasetide.text.languages.chinese import UserWord
from phrasetide.text.languages.lexicon import WordClass, lexicon

log = logging.getLogger(__name__)

MAX_DOMAINS = 100

_MAX_CHARACTERS = 6
_MIN_DOCUMENTS = 2
_ELSEWHERE = 0.2
"""A word is a domain's own if the others use it less than this share as often."""
_IMBALANCE = 0.1
_INSEPARABLE = 0.7


class NewWord(msgspec.Struct, frozen=True):
    """A discovered word, with its count, enhanced mutual information and boundary entropy in its domain."""

    word: str
    domain: str
    score: float
    count: int
    emi: float
    entropy: float
    first_seen: str | None = None
    """The time of the earliest dated document that has it, in any domain."""
    example: str | None = None
    """The words around its first mention, unless every document that has it has a blocked phrase too."""


def new_words(
    batches: Iterable[Texts], top: int, blocklist: Blocklist | None = None, since: Since | None = None
) -> list[NewWord]:
    """Find the best `top` new words of each domain, all in order of score.

    The user's own words are not new, nor are those that were first seen before `since`.
    """
    sightings, blocklist, newest = Sightings(), blocklist or Blocklist(), UNDATED
    counters: dict[str, CorpusCounter] = defaultdict(CorpusCounter)
    known: Sequence[UserWord] = ()
    for texts in batches:
        newest = max(newest, *(document.time for document in texts.documents))
        if all(map(str.isascii, texts.sources)):
            continue
        sightings.add(texts.anew())
        known, tokens = texts.segmenter.user_words, texts.tokens
        names = np.array([document.domain for document in texts.documents], np.object_)
        if len(counters.keys() | set(names)) > MAX_DOMAINS:
            raise InputError(
                f"there are over {MAX_DOMAINS} domains; name a --domain-field that has fewer values"
            )
        for name in dict.fromkeys(names):
            is_own = names == name
            rows = np.repeat(is_own, np.diff(tokens.bounds))
            own = tokens._replace(
                starts=tokens.starts[rows], ends=tokens.ends[rows], hashes=tokens.hashes[rows]
            )
            counters[name].add(own, int(is_own.sum()))
    domains = {name: counter.grams() for name, counter in counters.items()}
    candidates = _own_candidates(domains, word_keys([word for word, _ in known]).keys, blocklist)
    folded = {
        name: ["".join(domains[name].folded(row)) for row in rows.tolist()]
        for name, rows in candidates.items()
    }
    mentions = sightings.search(sorted({word for some in folded.values() for word in some}))
    documents, words = sightings.documents, []
    start = _start(since, newest, documents) if since else UNDATED
    domain_of = np.array([document.domain for document in documents], np.object_)
    for name, grams in domains.items():
        is_own = domain_of == name
        times = np.array([documents[mentions[word][0]].time for word in folded[name]], np.int64)
        counts = np.array([np.count_nonzero(is_own[mentions[word]]) for word in folded[name]], np.int64)
        for place, word in _best(name, grams, candidates[name], counts, times >= start, top):
            first_seen = None if times[place] == UNDATED else timestamp(int(times[place]))
            example = sightings.example(folded[name][place], mentions[folded[name][place]], blocklist)
            words.append(msgspec.structs.replace(word, first_seen=first_seen, example=example))
    return sorted(words, key=lambda each: (-each.score, each.word, each.domain))


def _start(since: Since, newest: int, documents: Sequence[Document]) -> int:
    """Find the time from which a word is new."""
    if newest == UNDATED:
        raise InputError("--since needs times, and no document has one; name their field with --time-field")
    start = since(newest)
    if not any(UNDATED != document.time < start for document in documents):
        log.warning("no Chinese document is older than --since, so every word counts as new")
    return start


def _own_candidates(domains: Mapping[str, Grams], known: Hashes, blocklist: Blocklist) -> dict[str, Longs]:
    """Pick the candidates of each domain that are not blocked, and that the other domains seldom use."""
    own = {}
    keys, counts = (
        np.concatenate([np.zeros(0, kind), *(getattr(grams, name)[1:] for grams in domains.values())])
        for name, kind in (("key", np.uint64), ("count", np.int32))
    )
    distinct, places = np.unique(keys, return_inverse=True)
    everywhere, index = np.bincount(places, counts), KeyIndex(distinct)
    sizes = {name: int(grams.count[grams.unigrams].sum()) for name, grams in domains.items()}
    for name, grams in domains.items():
        rows = _candidates(grams, known)
        if blocklist:
            rows = rows[blocklist.allows(spell(grams, rows.tolist()))]
        count, others = grams.count[rows], sum(sizes.values()) - sizes[name]
        elsewhere = everywhere[index.rows(grams.key[rows])] - count
        is_own = elsewhere * sizes[name] <= _ELSEWHERE * count * others
        own[name] = rows[is_own | (others == 0)]
    return own


def _best(
    domain: str, grams: Grams, rows: Longs, counts: Longs, is_wanted: Bools, top: int
) -> list[tuple[int, NewWord]]:
    """Score by 0.4 frequency + 0.3 enhanced mutual information + 0.3 boundary entropy, each scaled to 0–1.

    Gives the best of the wanted rows, each with its place in `rows`.
    """
    if not len(places := np.flatnonzero(is_wanted)):
        return []
    rows, count = rows[places], counts[places]
    emi = _enhanced_mutual_information(grams, rows, int(grams.count[grams.unigrams].sum()))
    left, right = (_entropy(grams, part)[rows] for part in (grams.suffix, grams.prefix))
    entropy = (left + right) / 2 - _IMBALANCE * np.abs(left - right)
    scores = 0.4 * _scaled(np.log(count)) + 0.3 * _scaled(emi) + 0.3 * _scaled(entropy)
    best = np.lexsort((grams.key[rows], -scores))
    best = best[np.sort(np.unique(grams.key[rows[best]], return_index=True)[1])][:top]
    columns = (scores[best].round(4), count[best], emi[best].round(2), entropy[best].round(2))
    return [
        (place, NewWord(word, domain, *figures))
        for place, word, *figures in zip(
            places[best].tolist(),
            spell(grams, rows[best].tolist()),
            *(each.tolist() for each in columns),
            strict=True,
        )
    ]


def _candidates(grams: Grams, known: Hashes) -> Longs:
    """Pick the short, cohesive Chinese N-grams that are in neither the dictionary nor `known`."""
    words = grams.words
    if not words.texts:
        return np.zeros(0, np.int64)
    is_chinese = words.keys.starts_han & words.keys.ends_han & ~words.is_foreign
    is_unfit = (
        words.is_stop
        | ~is_chinese
        | np.isin(words.classes, (WordClass.NUMBER, WordClass.TIME)) & (words.keys.characters > 1)
    )
    characters = grams.sum_over_words(words.keys.characters)
    fits = (grams.sum_over_words(is_unfit.astype(np.int32)) == 0) | unlisted_words(grams).is_word
    fits &= grams.length <= MAX_PIECES
    fits &= (
        (characters > 1)
        & (characters <= _MAX_CHARACTERS)
        & (grams.nodes[:, nodes.DOCUMENTS] >= _MIN_DOCUMENTS)
    )
    rows = np.flatnonzero(fits & ~_is_fragment(grams))
    rows = rows[are_cohesive(grams, rows)]
    rows = rows[~_is_mere_phrase(grams, rows)]
    return np.asarray(
        rows[~locate(grams.key[rows], lexicon().keys)[0] & ~np.isin(grams.key[rows], known)], np.int64
    )


def _is_fragment(grams: Grams) -> Bools:
    """Tell which N-grams mostly stand inside one longer N-gram, or often follow a number."""
    longer = np.zeros_like(grams.count)
    for part in (grams.prefix, grams.suffix):
        np.maximum.at(longer, part, grams.count)
    is_number = grams.words.classes[grams.first] == WordClass.NUMBER
    after_number = np.bincount(grams.suffix, grams.count * is_number, len(longer))
    fragment: Bools = (longer > _INSEPARABLE * grams.count) | (3 * after_number > grams.count)
    return fragment


def _is_mere_phrase(grams: Grams, rows: Longs) -> Bools:
    """Tell which rows are phrases and no words: 数据显示 is a clause, and 我要 hides a stop word.

    What is mostly quoted is a name all the same.
    """
    words, columns, count = grams.words, grams.nodes[rows], grams.count[rows]
    last = grams.last[rows]
    is_clause = (words.classes[last] == WordClass.VERB) & (words.keys.characters[last] > 1)
    is_label = columns[:, nodes.AFTER_BREAK] + columns[:, nodes.BEFORE_BREAK] > (1 + _INSEPARABLE) * count
    texts = ["".join(grams.folded(row)) for row in rows.tolist()]
    hides_stop = np.array([text[0] in NEVER_FIRST or text[-1] in NEVER_LAST for text in texts], np.bool_)
    mere: Bools = (is_clause | is_label | hides_stop) & (2 * columns[:, nodes.QUOTED] < count)
    return mere


def _enhanced_mutual_information(grams: Grams, rows: Longs, size: int) -> Floats:
    """Compute log2(p / Π (pᵢ − p)) over an N-gram's words, divided by the number of its joints.

    One that the segmenter guessed whole is measured by its characters.
    """
    words = grams.words
    word_counts = grams.count[grams.unigrams]
    by_character: Counter[str] = Counter()
    for word in np.flatnonzero(words.keys.ends_han).tolist():
        for character in words.texts[word]:
            by_character[character] += int(word_counts[word])
    emi = np.empty(len(rows))
    for place, row in enumerate(rows.tolist()):
        parts = word_counts[grams.last[grams.path(row)]]
        if len(parts) == 1:
            parts = np.array([by_character[character] for character in grams.folded(row)[0]])
        count = grams.count[row]
        emi[place] = (np.log2(count / size) - np.log2((np.maximum(parts - count, 0) + 1) / size).sum()) / (
            len(parts) - 1
        )
    return emi


def _entropy(grams: Grams, shorter: np.ndarray) -> Floats:
    """Compute the entropy, in bits, of each N-gram's neighbours on one side.

    `shorter` is `grams.suffix` for the left side and `grams.prefix` for the right. Each break, and each word
    too rare to be counted, is a distinct neighbour.
    """
    count = grams.count.clip(1).astype(np.float64)
    repeats = np.bincount(shorter, count * np.log2(count), len(count))
    bits: Floats = np.log2(count) - repeats / count
    return bits


def _scaled(values: Floats) -> Floats:
    """Scale values to run from 0 to 1. If all are equal they become 1."""
    return (values - values.min()) / np.ptp(values) if np.ptp(values) else np.ones(len(values))
