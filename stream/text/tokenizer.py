"""Turns texts into tokens, a batch at a time. It keeps no state, so threads may share it."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from phrasetide.settings import MAX_WORDS
from phrasetide.state.log.numbering import hash_spellings
from phrasetide.state.log.tokens import Tokens, document_languages
from phrasetide.state.log.vocabulary import Vocabulary
from phrasetide.support.arrays import Ints, Longs, code_points
from phrasetide.text.characters import SPACE, characters
from phrasetide.text.fold import fold
from phrasetide.text.keys import key_text
from phrasetide.text.languages.chinese import Segmenter
from phrasetide.text.languages.detection import assume, detect
from phrasetide.text.languages.libraries import warn_if_uncut
from phrasetide.text.languages.marking import mark_foreign
from phrasetide.text.languages.segmenting import segment
from phrasetide.text.markup import end_of_character, strip_markup
from phrasetide.text.scan import MARGIN, compact, scan


def tokenize(texts: Sequence[str], segmenter: Segmenter | None, language: str | None = None) -> Tokens:
    """Cut texts into words and breaks, each by the rules of its language.

    Without a segmenter, each run of Chinese, Japanese, Korean or Thai stays one token. With a `language`,
    none is detected: words of its script are read as that language, and `segmenter` cuts all such runs.
    """
    tokens = tokenize_joined(joined(texts), len(texts), segmenter, language)
    if segmenter and not language:
        warn_if_uncut(tokens.starts[tokens.bounds[:-1]])
    return tokens


def languages_of(texts: Sequence[str]) -> list[str]:
    """Give the ISO 639 code of each text's language, or "und" if it cannot be told.

    >>> languages_of(["Two die in Rio de Janeiro", "Die Preise steigen wieder", "電気自動車が増えた", "42"])
    ['en', 'de', 'ja', 'und']
    """
    tokens, _ = _scanned(joined(texts), len(texts))
    detect(tokens)
    return document_languages(tokens.starts)


def joined(texts: Sequence[str]) -> str:
    """Join texts with a NUL after each. A NUL inside a text becomes another control character."""
    text = "\0".join([*texts, ""])
    return text if text.count("\0") == len(texts) else joined([text.replace("\0", "\x01") for text in texts])


def tokenize_joined(
    text: str, documents: int, segmenter: Segmenter | None, language: str | None = None
) -> Tokens:
    """Tokenize what `joined` made: scan it, detect the languages, segment, and mark the foreign words."""
    tokens, any_han = _scanned(text, documents)
    languages = assume(language, documents) if language else detect(tokens)
    if any_han and segmenter:
        tokens = segment(tokens, segmenter, None if language else languages)
    return mark_foreign(tokens, languages)


def _scanned(text: str, documents: int) -> tuple[Tokens, bool]:
    """Strip markup, drop invisible characters, and scan. Also tells whether any token needs a segmenter."""
    kinds, plain = characters()
    raw = code_points(strip_markup(text))
    chars = np.zeros(len(raw) + 2 * MARGIN, np.uint32)
    dropped = np.empty(len(raw), np.int32)
    stop, left_out = compact(raw, kinds, chars, dropped)
    # A character makes at most a word and the break before it.
    starts, ends = np.empty(2 * len(raw) + 1, np.int32), np.empty(2 * len(raw) + 1, np.int32)
    bounds = np.zeros(documents + 1, np.int64)
    count, any_han = scan(chars, stop, kinds, plain, starts, ends, bounds)
    starts, ends = starts[:count], ends[:count]
    return Tokens(
        chars, starts, ends, hash_spellings(chars, starts, ends), bounds, dropped[:left_out]
    ), any_han


def fold_phrases(
    phrases: Sequence[str], segmenter: Segmenter, max_words: int = MAX_WORDS
) -> list[str | None]:
    """Fold each phrase, as English or Chinese, into the text whose key it has, or None if no N-gram could be it."""
    tokens, vocabulary = tokenize(phrases, segmenter, "en"), Vocabulary(fold)
    words = vocabulary.words_of(vocabulary.intern(tokens)).tolist()
    runs = (words[start + 1 : stop - 1] for start, stop in pairwise(tokens.bounds.tolist()))
    return [
        key_text([vocabulary.words[word] for word in run])
        if 0 < len(run) <= max_words and min(run) >= 0
        else None
        for run in runs
    ]


def source_spans(
    texts: Sequence[str], tokens: Tokens, firsts: Ints, lasts: Ints
) -> tuple[Longs, Longs, Longs]:
    """Map each run of tokens to its document, and to its start and end in that document's text."""
    starts = tokens.starts[firsts]
    starts = starts + (characters().kinds[tokens.chars[starts]] == SPACE)
    documents = np.searchsorted(tokens.bounds, firsts, side="right") - 1
    origins = source_origins(texts)[documents]
    start, end = (
        at + np.searchsorted(tokens.dropped, at, side="right") - origins
        for at in (starts, tokens.ends[lasts] - 1)
    )
    # The rest of an entity is left out like any invisible character.
    for row in np.flatnonzero(np.isin(tokens.ends[lasts], tokens.dropped)).tolist():
        end[row] = end_of_character(texts[documents[row]], end[row]) - 1
    return documents, start, end + 1


def source_origins(texts: Sequence[str]) -> Longs:
    """Compute where each text would start in `Tokens.chars` if no character had been left out."""
    lengths = np.fromiter(map(len, texts), np.int64, len(texts)) + 1
    return np.cumsum(lengths) - lengths + MARGIN
