"""Measures the signals (features) of each of `auto`'s candidates."""

from collections.abc import Iterator
from functools import cache
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phrasetide.keyphrases.background import Background
from phrasetide.keyphrases.methods.candidates import IN_NOUN_PHRASE, LEAD, MAX_WORDS, MAY_BE_PREFIX
from phrasetide.keyphrases.names import continues_name
from phrasetide.keyphrases.parts_of_speech import CONTENT, NOUNS, PartOfSpeech, among
from phrasetide.keyphrases.phrases import Phrases, content_words, sentence_places
from phrasetide.keyphrases.texts import Texts
from phrasetide.ranking.graph import page_rank, undirected
from phrasetide.ranking.knowledge.base import built_in_knowledge
from phrasetide.state.log.tokens import CAPITALISED, CLOSES_QUOTE, LOWER_CASE, OPENS_QUOTE, PLURAL
from phrasetide.support.arrays import Bools, Singles
from phrasetide.text.keys import KeyIndex, is_listed, locate
from phrasetide.text.languages.lexicon import lexicon

_MIN_DOCUMENTS = 20
"""The dictionary's guess at a word's IDF weighs as much as so many documents."""
_WORDS_A_DOCUMENT = 200
_OPENING = 35
"""The number of words in a title and a first sentence, where any name may be the subject."""
_SPEECH_VERBS = "said says say told"
_GENRE_SHARES = {
    PartOfSpeech.NAME: 0.1,
    PartOfSpeech.UNLISTED: 0.03,
    PartOfSpeech.PAST: 0.05,
    PartOfSpeech.TIME: 0.02,
    PartOfSpeech.STOP: 0.1,
}
_POS_NAMES = [each.name.lower() for each in PartOfSpeech]

Signal = tuple[str, NDArray[Any]]


def signals(found: Phrases, background: Background) -> Iterator[Signal]:
    """Yield each signal with its name. Each is near 1 in size, and means the same in a corpus of any size."""
    yield from _uses(found)
    yield from _edges(found)
    yield from _form(found)
    yield from _names(found)
    yield from _genre(found)
    yield from _words(found, background)
    yield from _corpus(found, background)


def _uses(found: Phrases) -> Iterator[Signal]:
    """Yield the signals of how often a phrase is used, and where."""
    texts = found.texts
    size, place = texts.sizes[found.document], texts.place[found.first]
    in_title = texts.in_title[found.first]
    last_place = np.zeros(len(found), np.int32)
    last_place[found.phrase_of] = texts.place[found.firsts]
    yield "size", np.log(size + 20, dtype=np.float32) - 5
    yield "titled", texts.in_title[texts.bounds[:-1] + 1][found.document]
    yield "count", np.log(found.count, dtype=np.float32)
    yield "repeated", found.count > 1
    yield "in_title", in_title
    yield "in_lead", np.log1p(found.sum_over_uses(texts.place[found.firsts] < LEAD), dtype=np.float32)
    yield "place", np.log(place + 3, dtype=np.float32) - 3
    yield "relative_place", place / size
    yield "spread", (last_place - place) / size


def _edges(found: Phrases) -> Iterator[Signal]:
    """Yield the signals of a phrase's boundaries.

    A whole phrase stands between other kinds of words, and a fragment beside the rest of itself.
    """
    texts, count = found.texts, found.count
    opens, closes = ~IN_NOUN_PHRASE[texts.pos[found.firsts - 1]], ~NOUNS[texts.pos[found.lasts + 1]]
    alone = ~CONTENT[texts.pos[found.firsts - 1]] & ~CONTENT[texts.pos[found.lasts + 1]]
    whole = found.sum_over_uses(opens & closes)
    yield "opens", found.sum_over_uses(opens) / count
    yield "closes", found.sum_over_uses(closes) / count
    yield "whole", np.log1p(whole, dtype=np.float32)
    yield "ever_whole", whole > 0
    yield "whole_in_title", (opens & closes)[found.first_use] & texts.in_title[found.first]
    yield "alone", found.sum_over_uses(alone) / count
    for name, part in zip(("forward", "backward"), found.parts(), strict=True):
        longer = np.zeros(len(found) + 1, np.int64)
        np.maximum.at(longer, part, count)
        yield f"runs_{name}", longer[:-1] * (longer[:-1] > 1) / count
        yield f"pull_{name}", count / (np.where(part < 0, count, count[part]) + 1)
    flags = -texts.words.clip(max=0)
    quoted = (flags[found.firsts - 1] & OPENS_QUOTE != 0) & (flags[found.lasts + 1] & CLOSES_QUOTE != 0)
    yield "quoted", found.sum_over_uses(quoted) > 0
    is_acronym = _acronyms(texts)
    yield "acronym", is_acronym[found.last] & (found.length == 1)
    spelt_out = (texts.pos[found.lasts + 1] == PartOfSpeech.PAUSE) & is_acronym.take(
        found.lasts + 2, mode="clip"
    )
    yield "abbreviated", found.sum_over_uses(spelt_out & opens) > 0


def _acronyms(texts: Texts) -> Bools:
    """Tell which tokens start with two capitals."""
    tokens = texts.tokens
    second = tokens.chars[tokens.starts.clip(0) + 1]
    acronyms: Bools = (texts.traits & CAPITALISED != 0) & (second >= ord("A")) & (second <= ord("Z"))
    return acronyms


def _form(found: Phrases) -> Iterator[Signal]:
    """Yield the signals of a phrase's length and capitals, and of the parts of speech in and beside it."""
    texts, traits = found.texts, found.texts.traits
    for length in range(2, MAX_WORDS + 1):
        yield f"words_{length}", found.length >= length
    chinese = texts.of_words(texts.table.ends_han)[found.last]
    yield "chinese", chinese
    for width in (3, 4, 5, 7):
        yield f"width_{width}", chinese & (found.width >= width)
    is_character = texts.of_words(texts.table.ends_han & (texts.table.characters == 1))
    yield "first_character", is_character[found.first]
    yield "last_character", is_character[found.last]
    yield "letters", ~chinese * np.log(found.characters / found.length / 6, dtype=np.float32)
    beside_lower_case = (traits[found.firsts - 1] | traits[found.lasts + 1]) & LOWER_CASE != 0
    in_prose = (
        beside_lower_case
        & (texts.pos[found.firsts - 1] != PartOfSpeech.FULL_STOP)
        & ~texts.in_title[found.firsts]
    )
    capitals = in_prose & (traits[found.firsts] & traits[found.lasts] & CAPITALISED != 0)
    yield "capitals", found.sum_over_uses(capitals) / (found.sum_over_uses(in_prose) + 0.3)
    yield "plural", found.sum_over_uses(traits[found.lasts] & PLURAL != 0) / found.count
    hyphens = texts.of_words(np.array(["-" in word for word in texts.folded], np.bool_))
    yield "hyphen", found.sum_over_words(hyphens) > 0
    yield "holds_stop", found.sum_over_words(MAY_BE_PREFIX[texts.pos]).clip(max=2)
    yield "holds_of", found.sum_over_words(texts.pos == PartOfSpeech.OF)
    yield (
        "holds_verb",
        found.sum_over_words(among(PartOfSpeech.VERB, PartOfSpeech.PAST)[texts.pos]).clip(max=2),
    )
    misfits = among(PartOfSpeech.NUMBER, PartOfSpeech.TIME, PartOfSpeech.ADVERB, PartOfSpeech.OTHER)[
        texts.pos
    ]
    yield "holds_stray", found.sum_over_words(misfits).clip(max=2)
    for side, tokens, pos in (
        ("first", found.first, CONTENT | MAY_BE_PREFIX),
        ("last", found.last, CONTENT),
        ("before", found.first - 1, among(*PartOfSpeech)),
        ("after", found.last + 1, among(*PartOfSpeech)),
    ):
        own = texts.pos[tokens]
        names = (f"{side}_{name}" for name in compress(_POS_NAMES, pos))
        yield from zip(names, np.flatnonzero(pos).astype(np.uint8)[:, None] == own, strict=True)


def _names(found: Phrases) -> Iterator[Signal]:
    """Yield the signals of proper names: whether a phrase cuts one, is named in passing, or is only a speaker."""
    texts, count = found.texts, found.count
    is_name, continues = texts.pos == PartOfSpeech.NAME, continues_name(texts)
    name_words = found.sum_over_words(is_name)
    cuts_start, cuts_end = continues[found.firsts], continues[found.lasts + 1]
    yield "name", name_words / found.length
    yield "cuts_name_start", found.sum_over_uses(cuts_start) / count
    yield "cuts_name_end", found.sum_over_uses(cuts_end) / count
    # Two or more words of a name may be one themselves, as in "Consul-General Louis Schwartz".
    may_be_name = (name_words == found.length) & (found.length > 1)
    yield "piece_of_name", (found.sum_over_uses(cuts_start | cuts_end) == count) & ~may_be_name
    is_aside = (name_words == 1) & (found.length == 1) & (texts.place[found.first] > _OPENING)
    is_aside &= ~texts.of_words(texts.table.ends_han)[found.first]
    speaks = texts.of_words(is_listed(texts.table.keys, _SPEECH_VERBS))
    yield "named_once", is_aside & (count == 1)
    yield "speaker", is_aside & (found.sum_over_uses(speaks[found.firsts - 1] | speaks[found.lasts + 1]) > 0)


def _genre(found: Phrases) -> Iterator[Signal]:
    """Yield the shares of some parts of speech in the document, which tell a news story from a paper."""
    texts = found.texts
    for pos, usual_share in _GENRE_SHARES.items():
        shares = texts.by_document(texts.pos == pos) / (texts.sizes + 20) / usual_share
        yield f"share_{pos.name.lower()}", shares.clip(max=3).astype(np.float32)[found.document]


def _words(found: Phrases, background: Background) -> Iterator[Signal]:
    """Yield what a phrase's words are worth by themselves: by count, IDF and a TextRank that favours early words."""
    texts = found.texts
    words = content_words(texts)
    listed, places = locate(texts.table.keys, lexicon().keys)
    usualness = (listed * lexicon().usualness[places])[texts.words[words.first]]
    guess = np.minimum(np.exp(usualness) * (_WORDS_A_DOCUMENT / 1e9), 0.5).clip(2e-4)
    share = (background.statistics(words.key).elsewhere + _MIN_DOCUMENTS * guess) / (
        max(background.documents - 1, 0) + _MIN_DOCUMENTS
    )
    idf = -np.log(share + 2e-3)
    left, right = (words.phrase_of[uses] for uses in words.neighbours(sentence_places(texts, 3), 3))
    early = words.sum_over_uses(1 / (texts.place[words.firsts] + 5)) * idf.clip(0.1)
    ranks = page_rank(undirected(left, right), early, words.bounds, 0.02)
    tf_idf = np.log1p(words.count) * idf.clip(0.1)
    values = {
        "count": np.log(words.count),
        "idf": idf / 2 - 2,
        "tf_idf": 2 * tf_idf / words.by_document(np.maximum, tf_idf),
        "rank": np.log(ranks / words.by_document(np.maximum, ranks) + 0.01) + 2,
        "usualness": usualness / 4 - 2,
        "title": texts.in_title[words.first].astype(np.float64),
    }
    for name, value in values.items():
        spread = words.at_tokens(value.astype(np.float32))
        yield f"first_word_{name}", spread[found.first]
        yield f"last_word_{name}", spread[found.last]
        yield f"words_{name}", found.sum_over_words(spread) / found.length


def _corpus(found: Phrases, background: Background) -> Iterator[Signal]:
    """Yield the signals that come from the background corpus and from the built-in knowledge base."""
    known = background.statistics(found.key)
    idf = -np.log(known.elsewhere / (background.documents + _MIN_DOCUMENTS) + 2e-3)
    tf_idf = np.log1p(found.count, dtype=np.float32) * idf
    yield "idf", idf / 2 - 3
    yield "tf_idf", 2 * tf_idf / found.by_document(np.maximum, tf_idf)
    yield "elsewhere", known.elsewhere > 0
    yield "quality", 2 * known.quality
    yield "fragment", known.nested_share
    yield "listed", _known_phrases().rows(found.key) >= 0


@cache
def _known_phrases() -> KeyIndex:
    return KeyIndex(built_in_knowledge().keys)


def signal_table(found: Phrases, background: Background) -> Singles:
    """Stack the signals, with a row for each signal and a column for each candidate."""
    return np.stack([values for _, values in signals(found, background)], dtype=np.float32, casting="unsafe")
