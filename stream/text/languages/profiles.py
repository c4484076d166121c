"""Builds the table of common words: how strongly each points to each language, and where it is a stop word."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phrasetide.state.log.numbering import as_tokens
from phrasetide.state.log.tokens import LANGUAGES
from phrasetide.support.arrays import Bools, Bytes, Hashes, Ints
from phrasetide.support.hash_table import table_of
from phrasetide.text.languages.scripts import WRITTEN_IN, Script
from phrasetide.text.languages.stop_words import PARTICLES, listed_words, stop_words
from phrasetide.text.languages.wordlists import word_counts
from phrasetide.text.table_cache import cached_table

NAT = 4
"""Evidence is a log-likelihood ratio, in units of which this many make a factor of e."""
ENGLISH_LEAD = 5 * NAT
"""How far English is ahead before any word is read. No single word outweighs it."""
COLUMNS = 64
LETTERS = 0x2000
QUICK_BITS = 19

_COUNTED = ("en", "de", "es", "fr", "it", "nl", "pt")
"""The languages whose words have known frequencies. Those of the others are guessed from their stop lists."""
_RARE = 1e-5
"""The frequency that every language is taken to give a word that it is not known to have."""
_RARE_IN_ENGLISH = 1e-6
_STOP_WORD_SHARE = 0.4
_MAX_GUESS = 0.01


class Profiles(NamedTuple):
    """Common words as rows, of which the first stands for any other. Languages are numbered as in `LANGUAGES`."""

    slots: Ints
    """A hash table from a spelling, in any case, to its row."""
    evidence: Bytes
    """A column for each language."""
    for_english: NDArray[np.int16]
    """By the first `QUICK_BITS` of a Latin spelling's hash: its evidence for English less that for the likeliest
    other language, above the hash's last byte. Of spellings that collide, it has the one that says most."""
    stops: Hashes
    """A bit for each language in which it is a stop word."""
    is_particle: Bools
    letters: Hashes
    """By code point, a bit for each language that uses the letter."""
    priors: Ints
    """By script, the evidence that each language starts with."""


@cached_table(Profiles)
def profiles() -> Profiles:
    evidence: dict[str, dict[int, int]] = defaultdict(dict)
    stops: dict[str, int] = defaultdict(int)
    letters = np.zeros(LETTERS, np.uint64)
    priors = np.full((len(Script), COLUMNS), -1 << 20, np.int32)
    priors[Script.NONE, 0] = 0
    for script, codes in WRITTEN_IN.items():
        for code in codes:
            number = LANGUAGES.index(code)
            priors[script, number] = _prior(code, codes)
            if len(codes) > 1 and script < Script.HAN:
                for word, weight in _evidence(code, script).items():
                    evidence[word][number] = weight
                letters[_alphabet(code, script)] |= np.uint64(1 << number)
            if code not in ("und", "en", "zh") and script != Script.HAN:
                for word in stop_words(code, script):
                    stops[word] |= 1 << number
    letters[:128] = ~np.uint64(0)

    words = ["", *sorted(evidence.keys() | stops.keys())]
    table = np.zeros((len(words), COLUMNS), np.uint8)
    for row, word in enumerate(words):
        for number, weight in evidence[word].items():
            table[row, number] = weight
    english, others = table[:, LANGUAGES.index("en")], table[:, LANGUAGES.index("en") + 1 :].max(axis=1)
    english[:] = np.maximum(english, others.astype(np.int32) - ENGLISH_LEAD)
    rows = {spelling: row for row, word in enumerate(words) if word for spelling in _spellings(word)}
    hashes, numbers = as_tokens("\0".join(rows)).hashes, list(rows.values())
    return Profiles(
        table_of(hashes, numbers),
        table,
        _for_english(list(rows), hashes, (english.astype(np.int32) - others)[numbers]),
        np.array([stops[word] for word in words], np.uint64),
        np.array([word in PARTICLES for word in words]),
        letters,
        priors,
    )


def _for_english(spellings: list[str], hashes: Hashes, leads: Ints) -> NDArray[np.int16]:
    """Build `Profiles.for_english`. A word with a capital, which may be a name, counts for half."""
    divisors = [2 - spelling.islower() for spelling in spellings]
    leads = (leads / divisors).astype(np.int32) * [spelling.isascii() for spelling in spellings]
    order = np.argsort(-np.abs(leads), kind="stable")
    places, firsts = np.unique(hashes[order] >> np.uint64(64 - QUICK_BITS), return_index=True)
    table = np.zeros(1 << QUICK_BITS, np.int16)
    table[places] = leads[order[firsts]] << 8 | hashes[order[firsts]].astype(np.uint8)
    return table


def _prior(code: str, rivals: list[str]) -> int:
    if code == rivals[0]:
        return ENGLISH_LEAD if code == "en" else 2 * NAT
    return 0 if code in _COUNTED else -NAT


def _alphabet(code: str, script: Script) -> list[int]:
    """List the code points of a language's letters, from the names of countries, languages and currencies in it."""
    from babel import Locale

    locale = Locale({"tl": "fil", "ku": "ckb"}.get(code, code))
    names = [*locale.territories.values(), *locale.languages.values(), *locale.currencies.values()]
    # A few names keep their own Latin letters, as "São Tomé" does.
    common = (
        char
        for char, count in Counter("".join(names).lower()).items()
        if count > 5 * (script == Script.LATIN)
    )
    letters = "".join([*common, *(listed_words(code) if script == Script.LATIN else ())]) * (code != "en")
    return [ord(char) for char in set(letters + letters.upper()) if ord(char) < LETTERS]


def _evidence(code: str, script: Script) -> dict[str, int]:
    """Weigh a language's common words by how much likelier they are in it than a rare word."""
    if code in _COUNTED:
        counts = word_counts(code)
        total = sum(counts.values())
        least = total * (_RARE_IN_ENGLISH if code == "en" else _RARE)
        shares = {word: count / total for word, count in counts.items() if count > least}
        # The counts know no elided forms, and lack some words of one or two letters.
        guesses = _guesses(listed_words(code))
        shares |= {word: share for word, share in guesses.items() if word not in counts or word.endswith("'")}
    else:
        shares = _guesses(
            listed_words(code) | (set() if script == Script.LATIN else stop_words(code, script))
        )
    return {word: max(round(NAT * math.log(share / _RARE)), NAT) for word, share in shares.items()}


def _guesses(listing: Iterable[str]) -> dict[str, float]:
    """Guess the frequencies of a list's words, on the rule that short words are common."""
    words = sorted(listing)
    if sum(len(word) == 1 and word.isascii() for word in words) > 10:  # it lists the whole alphabet
        words = [word for word in words if len(word) > 1 or word in "aeiouy"]
    weights = [max(len(word), 2) ** -3.0 for word in words]
    scale = _STOP_WORD_SHARE / sum(weights)
    guesses = {word: min(weight * scale, _MAX_GUESS) for word, weight in zip(words, weights, strict=True)}
    return guesses | {word: _MAX_GUESS for word in words if word.endswith("'")}


def _spellings(word: str) -> list[str]:
    cases = (word, word.capitalize(), word.upper())
    return [*cases, *(case.replace("'", "’") for case in cases)]
