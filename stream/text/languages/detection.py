"""Detects each document's language: by script, and within a script by naive Bayes over common words and letters.

A document gets a language for each of its scripts, so the English words in a Russian text are read as English.
Its own language is that of its main script.
"""

import numpy as np
from numpy.typing import NDArray

from phrasetide.state.log.numbering import hash_spelling
from phrasetide.state.log.tokens import LANGUAGE_SHIFT, LANGUAGES, Tokens
from phrasetide.support.arrays import Bools, Bytes, Chars, Hashes, Ints, Longs
from phrasetide.support.hash_table import VALUE, find, halves
from phrasetide.support.jit import helper, kernel
from phrasetide.text.characters import LOWER, UPPER, characters
from phrasetide.text.languages.profiles import (
    COLUMNS,
    ENGLISH_LEAD,
    LETTERS,
    NAT,
    QUICK_BITS,
    Profiles,
    profiles,
)
from phrasetide.text.languages.scripts import WRITTEN_IN, Script, Scripts, scripts

ENGLISH, CHINESE, JAPANESE, KOREAN, THAI = map(LANGUAGES.index, ("en", "zh", "ja", "ko", "th"))
ABSENT = 255
"""The language of a script in which a document has no word."""

_LATIN, _HAN, _KANA, _HANGUL, _THAI = (Script[name].value for name in "LATIN HAN KANA HANGUL THAI".split())
_GREEK, _SCRIPTS = Script.GREEK.value, len(Script)
_MAX_VOTERS = 60
_FULL_VOTE, _CAPITAL_VOTE, _NAME_VOTE = 4, 2, 1
_LETTER_EVIDENCE = 3 * NAT
_APOSTROPHES = (ord("'"), ord("’"))
_NO, _BLANK = map(ord, "の ")


def detect(tokens: Tokens) -> Bytes:
    """Give each document's language for each script, and write its own language into its opening break."""
    languages = np.full((len(tokens.bounds) - 1, _SCRIPTS), ABSENT, np.uint8)
    scratch = (np.empty(_SCRIPTS, np.int64), np.empty(COLUMNS + _MAX_VOTERS, np.int32))
    _detect(tokens[:4], tokens.bounds, characters().kinds, scripts(), profiles(), *scratch, languages)
    return languages


def assume(language: str, documents: int) -> Bytes:
    """Give what `detect` would for documents in one language, with English and Chinese for the other scripts."""
    row = [
        LANGUAGES.index(language) if language in WRITTEN_IN.get(script, ()) else ABSENT for script in Script
    ]
    return np.tile(np.array(row, np.uint8), (documents, 1))


def tokens_in(wanted: Bools, tokens: Tokens, languages: Bytes) -> tuple[Longs, Bytes]:
    """Find the tokens of the languages whose numbers are set in `wanted`. Returns their rows and languages."""
    rows, found = np.empty(len(tokens.starts), np.int64), np.empty(len(tokens.starts), np.uint8)
    count = _select(wanted, tokens[:4], tokens.bounds, scripts().of, languages, rows, found)
    return rows[:count], found[:count]


def among(*numbers: int) -> Bools:
    """Make the `wanted` of `tokens_in`."""
    return np.isin(np.arange(ABSENT + 1), numbers)


_Text = tuple[Chars, Ints, Ints, Hashes]
"""The characters, and the tokens' starts, ends and hashes."""


@kernel
def _select(
    wanted: Bools, text: _Text, bounds: Longs, script_of: Bytes, languages: Bytes, rows: Longs, found: Bytes
) -> int:
    chars, starts, _, _ = text
    count = 0
    for document in range(len(languages)):
        has_any = False
        for script in range(_SCRIPTS):
            has_any |= wanted[languages[document, script]]
        for token in range(bounds[document], bounds[document + 1] if has_any else 0):
            start = max(starts[token], 0)
            rows[count] = token
            found[count] = languages[document, script_of[chars[start + (chars[start] == _BLANK)]]]
            count += wanted[found[count]]
    return count


@kernel
def _detect(
    text: _Text,
    bounds: Longs,
    kinds: Bytes,
    script: Scripts,
    known: Profiles,
    sizes: Longs,
    votes: Ints,
    languages: Bytes,
) -> None:
    chars, starts, ends, hashes = text
    for document in range(len(bounds) - 1):
        first, stop = bounds[document], bounds[document + 1]
        if starts[first + 1] < 0:
            continue
        has_accents, has_other_scripts = _survey(chars[starts[first + 1] : ends[stop - 2]])
        lead = _english_lead(hashes[first : min(first + _MAX_VOTERS, stop)], known.for_english)
        is_english = 2 * lead >= -ENGLISH_LEAD and not has_accents
        if is_english and lead and not has_other_scripts:
            languages[document, _LATIN] = ENGLISH
            starts[first] -= ENGLISH << LANGUAGE_SHIFT
            continue
        for each in range(_SCRIPTS):
            sizes[each] = 0
        for token in range(first, stop):
            start = starts[np.uint64(token)]
            each = script.of[chars[np.uint64(max(start, 0))]]
            # Every language borrows Latin words, so those of other scripts count for more.
            sizes[each] += 1 if each <= _LATIN else 3 if each < _HAN else 2 * (ends[token] - start)
        if sizes[_GREEK] and not _has_greek_word(text, first, stop, script.of):
            sizes[_LATIN], sizes[_GREEK] = sizes[_LATIN] + 1, 0
        main = sizes[0] = 0
        for each in range(_LATIN, _SCRIPTS):
            if not sizes[each]:
                continue
            main = each if sizes[each] > sizes[main] else main
            if each == _LATIN and is_english:
                languages[document, each] = ENGLISH
            elif each < _HAN:
                languages[document, each] = _vote(text, first, stop, each, kinds, script.of, known, votes)
            elif each >= _HANGUL:
                languages[document, each] = KOREAN if each == _HANGUL else THAI
            elif _is_japanese(text, first, stop, script):
                languages[document, each] = JAPANESE
            else:
                languages[document, each] = KOREAN if sizes[_HANGUL] > sizes[each] else CHINESE
        # A run is known by its first character, but its words may start with others.
        for each in range(_HAN, _SCRIPTS):
            for other in range(_HAN, _SCRIPTS if sizes[each] and languages[document, each] != CHINESE else 0):
                if languages[document, other] == ABSENT:
                    languages[document, other] = languages[document, each]
        if main:
            starts[first] -= np.int32(languages[document, main]) << LANGUAGE_SHIFT


@helper
def _survey(chars: Chars) -> tuple[bool, bool]:
    """Tell whether a text may have Latin letters beyond ASCII, and whether it may have letters of other scripts."""
    accents = others = np.int32(0)
    for at in range(len(chars)):
        char = np.int32(chars[at])
        accents |= np.int32((char >= 0xC0) & (char < 0x2000))
        others |= np.int32((char >= 0x370) & ((char < 0x2000) | (char >= 0x3000)))
    return accents != 0, others != 0


@helper
def _has_greek_word(text: _Text, first: int, stop: int, script_of: Bytes) -> bool:
    """Tell whether a word starts with two Greek letters. One alone is a symbol, as in "β-blockers"."""
    chars, starts, _, _ = text
    found = False
    for token in range(first, stop):
        start = max(starts[token], 0)
        found |= script_of[chars[start]] == _GREEK and script_of[chars[start + 1]] == _GREEK
    return found


@helper
def _english_lead(hashes: Hashes, for_english: NDArray[np.int16]) -> int:
    """Add up the evidence for English as if all that is against it were for one language.

    This settles nearly every English text, at a fraction of the cost of a vote.
    """
    lead = 0
    for token in range(len(hashes)):
        entry = for_english[hashes[token] >> np.uint64(64 - QUICK_BITS)]
        lead += (entry >> 8) * (np.uint8(entry) == np.uint8(hashes[token]))
    return lead


@helper
def _vote(
    text: _Text,
    first: int,
    stop: int,
    script: int,
    kinds: Bytes,
    script_of: Bytes,
    known: Profiles,
    votes: Ints,
) -> int:
    """Add up the evidence of a document's first words in one script, and return the likeliest language.

    A word votes once. `votes` is scratch space for the languages' totals, and after them for the rows that have voted.
    """
    chars, starts, _, _ = text
    for language in range(COLUMNS):
        votes[language] = _FULL_VOTE * known.priors[script, language]
    voters = 0
    for token in range(first, stop):
        if script_of[chars[max(starts[token], 0)]] != script:
            continue
        row, users = _look_up(text, token, known)
        votes[COLUMNS + voters] = row
        for earlier in range(COLUMNS, COLUMNS + voters):
            row = 0 if votes[earlier] == row else row
        share = _share(text, token, kinds, known.is_particle[row])
        letters = _LETTER_EVIDENCE * (share if share == _FULL_VOTE else _NAME_VOTE)
        for language in range(COLUMNS):
            uses_letters = np.int32(users >> np.uint64(language) & np.uint64(1))
            votes[language] += share * known.evidence[row, language] + letters * uses_letters
        voters += 1
        if voters == _MAX_VOTERS:
            break
    best = 0
    for language in range(COLUMNS):
        best = language if votes[language] > votes[best] else best
    return best


@helper
def _look_up(text: _Text, token: int, known: Profiles) -> tuple[int, np.uint64]:
    """Find the row of a word, or of the elided word that it starts with.

    For an unknown word with letters beyond ASCII, also returns a bit for each language that uses them all.
    """
    chars, starts, ends, hashes = text
    row, users, highest = row_of(known.slots, hashes[token]), ~np.uint64(0), 0
    for at in range(starts[token], ends[token] if row == 0 else 0):
        if chars[at] in _APOSTROPHES:
            row = row_of(known.slots, hash_spelling(chars, starts[token], at + 1))
            break
        users &= known.letters[min(chars[at], LETTERS - 1)]
        highest = max(highest, chars[at])
    return row, users if highest > 127 else np.uint64(0)


@helper
def row_of(slots: Ints, spelling: np.uint64) -> int:
    """Find a spelling's row in the profiles, by its hash."""
    high, low = halves(spelling)
    row: int = slots[find(slots, high, low), VALUE]
    return row


@helper
def _share(text: _Text, token: int, kinds: Bytes, is_particle: bool) -> int:
    """Weigh a word's vote. One that may be part of a name, as in "Ursula von der Leyen", has less of a say."""
    chars, starts, _, _ = text
    is_capital = kinds[chars[starts[token]]] == UPPER
    is_first = starts[token - 1] < 0
    follows_name = is_capital or is_first or _is_near_capital(text, token, -1, kinds)
    if is_particle and follows_name and _is_near_capital(text, token, 1, kinds):
        return _NAME_VOTE
    opens_prose = is_first and kinds[chars[max(starts[token + 1], 0)]] == LOWER
    return _CAPITAL_VOTE if is_capital and not opens_prose else _FULL_VOTE


@helper
def _is_near_capital(text: _Text, token: int, step: int, kinds: Bytes) -> bool:
    """Tell whether the next word in one direction has a capital, or the one beyond a word of up to three letters."""
    chars, starts, ends, _ = text
    token += step
    if starts[token] >= 0 and ends[token] - starts[token] <= 3 and kinds[chars[starts[token]]] == LOWER:
        token += step
    return bool(kinds[chars[max(starts[token], 0)]] == UPPER)


@helper
def _is_japanese(text: _Text, first: int, stop: int, script: Scripts) -> bool:
    """Tell Japanese from Chinese, by kana and by the characters that only one of them uses.

    Chinese borrows の, and single kana for emoticons, so those prove little. It also quotes names in kana,
    so a long run of them proves no more than a short one, while Japanese has many runs.
    """
    chars, starts, ends, _ = text
    evidence = size = 0
    for token in range(first, stop):
        if script.of[chars[max(starts[token], 0)]] < _HAN:
            continue
        run = 0
        for at in range(starts[token], ends[token]):
            char = chars[np.uint64(at)]
            run = run + 1 if script.of[char] == _KANA else 0
            size += run <= 2
            evidence += script.usage[char] + (run == 2)
            if run == 1:
                evidence += 1 if char == _NO and at > starts[token] else 2 * (ends[token] - starts[token] > 1)
    return evidence >= 2 and 8 * evidence >= size
