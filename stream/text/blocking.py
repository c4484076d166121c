"""The rule of `--block`, which says which texts hold a blocked phrase and what an output may show of them."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import compress, groupby, pairwise
from operator import itemgetter
from typing import NamedTuple, TypeVar
from urllib.parse import unquote

import numpy as np
from msgspec.structs import replace

from phrasetide.schema import Event, Phrase, Snapshot, Trend, Watched
from phrasetide.state.log.tokens import Tokens
from phrasetide.state.log.vocabulary import Vocabulary
from phrasetide.support.arrays import Bools, Hashes, Ints
from phrasetide.text.characters import FILLER
from phrasetide.text.fold import fold
from phrasetide.text.keys import key_text, word_keys
from phrasetide.text.languages.chinese import ByCharacter
from phrasetide.text.languages.stop_words import without_inflection
from phrasetide.text.markup import strip_markup
from phrasetide.text.tokenizer import source_spans, tokenize

Row = TypeVar("Row", Phrase, Trend, Watched)

MASK = "█"
_BREAK = "\n"
_JOINT = re.compile(r"[\s_‐‑·•‧・-]+")
_GLUE = re.compile(r"[<@*\[_]|(?<=\S)(?:[-‐‑–/.:=?&+·•‧・]|['’](?![tT]\b))(?=\S)")
"""What hides a word from the tokenizer, in a compound, an address, a handle or markup."""
_LOWER, _UPPER = "a-zß-öø-ÿ", "A-ZÀ-ÖØ-Þ"
_SEAM = re.compile(
    rf"[{_LOWER}](?=[{_UPPER}0-9])|[{_UPPER}](?=[0-9]|[{_UPPER}][{_LOWER}]{{2}})|[0-9](?=[{_LOWER}{_UPPER}])"
)
"""The last character of a word that runs into the next, as in "realDonaldTrump", "USArmy" or "Trump2028"."""
_ESCAPE = re.compile(
    r"%(?:[0-7]H|[CD]HT|EHTT|F[0-4]TTT)".replace("T", "%[89AB]H").replace("H", "[0-9A-F]"), re.IGNORECASE
)
"""One percent-encoded character of UTF-8."""
_TURKISH_I = re.compile("[\u0130\u0131]|[Ii]\u0307")
"""The dotted capital and the dotless small letter, which other languages write as a plain "I" and "i"."""
_ARABIC_PARTICLES = [first + second for first in ("", "و", "ف") for second in ("", "ب", "ل", "ك")]
"""The conjunctions and prepositions that are written as part of the next word."""
_Fold = Callable[[list[str]], tuple[list[str], Ints]]


class _Reading(NamedTuple):
    """One way to read a text. No character has moved, but for the spaces that were put in."""

    text: str
    spaces: Sequence[int] = ()
    """The places of those spaces in `text`."""

    def in_source(self, source: str, start: int, end: int) -> tuple[int, int]:
        """Map a span of this reading back to the source text, to the end of any percent escape."""
        start, end = (at - bisect_left(self.spaces, at) for at in (start, end))
        escape = _ESCAPE.match(source, end - 1)
        return start, escape.end() if escape else end


class Blocklist:
    """The phrases that no output may show.

    A text holds one if it has its words in a row, in any spelling, be it inside a compound or an address.
    Each Chinese character is taken as a word, since a segmenter cuts the same name in many ways.

    >>> Blocklist(["heat pump", "郑钦文"]).masked(["Anti-Heat-Pumps", "鄭欽文夺冠", "heat, pump"])
    ['Anti-██████████', '███夺冠', 'heat, pump']
    """

    def __init__(self, phrases: Iterable[str] = ()) -> None:
        self._forms = forms = [form for each in phrases for form in _forms(each)]
        self._phrases = sorted(set(_folded(forms, _fold_loosely))) if forms else []
        """The folded phrases, sorted. A space follows each word, so a phrase's first words are a prefix of it."""
        self._first_words = {phrase.partition(" ")[0] for phrase in self._phrases}

    def __bool__(self) -> bool:
        return bool(self._phrases)

    @cached_property
    def keys(self) -> Hashes:
        """The keys that the blocked phrases have as N-grams."""
        phrases = {*self._phrases, *_folded(self._forms, fold)} if self else ()
        return word_keys([key_text(phrase.split(" ")[:-1]) for phrase in phrases]).keys

    def spans(self, texts: Sequence[str]) -> list[tuple[int, int, int]]:
        """Find each mention of a blocked phrase, as (number of the text, start, end). They may overlap."""
        if not self or not texts:
            return []
        readings = [(number, each) for number, text in enumerate(texts) for each in _readings(text)]
        sources = [reading.text for _, reading in readings]
        tokens, words, names = _read(sources, _fold_loosely)
        may_start = np.array([*map(self._first_words.__contains__, names), False])
        starts = np.flatnonzero(may_start[words.clip(-1)]).tolist()
        found = [(first, last) for first in starts for last in self._ends(words, names, first)]
        firsts, lasts = np.array(found, np.int32).reshape(-1, 2).T
        rows = zip(*(column.tolist() for column in source_spans(sources, tokens, firsts, lasts)), strict=True)
        mentions = ((*readings[row], start, end) for row, start, end in rows)
        return sorted({(n, *reading.in_source(texts[n], start, end)) for n, reading, start, end in mentions})

    def allows(self, texts: Sequence[str]) -> Bools:
        """Tell which texts hold no blocked phrase."""
        allowed = np.ones(len(texts), np.bool_)
        allowed[[number for number, _, _ in self.spans(texts)]] = False
        return allowed

    def masked(self, texts: Sequence[str]) -> list[str]:
        """Black out each blocked phrase in the texts. No character moves, so offsets still hold."""
        masked = list(texts)
        for number, spans in groupby(self.spans(texts), key=itemgetter(0)):
            characters = list(texts[number])
            for _, start, end in spans:
                characters[start:end] = MASK * (end - start)
            masked[number] = "".join(characters)
        return masked

    def screen_snapshot(self, snapshot: Snapshot) -> Snapshot:
        """Copy a snapshot without the rows and the related phrases that are blocked."""
        return replace(
            snapshot,
            phrases=self._rows(snapshot.phrases),
            trending=self.screen_trends(snapshot.trending),
            watched=self._rows(snapshot.watched),
        )

    def screen_trends(self, trends: Sequence[Trend]) -> list[Trend]:
        """Keep the stories whose own phrase is not blocked, without their blocked related phrases."""
        related = [phrase for trend in trends for phrase in trend.related]
        allowed = set(compress(related, self.allows(related)))
        return [
            replace(trend, related=[phrase for phrase in trend.related if phrase in allowed])
            for trend in self._rows(trends)
        ]

    def screen_event(self, event: Event) -> Event | None:
        """Copy an event without its blocked related phrases, or give None if its story is blocked."""
        return next((replace(event, story=story) for story in self.screen_trends([event.story])), None)

    def _rows(self, rows: Sequence[Row]) -> list[Row]:
        return list(compress(rows, self.allows([row.phrase for row in rows])))

    def _ends(self, words: Ints, names: list[str], at: int) -> Iterator[int]:
        """Yield the last token of each blocked phrase that starts at token `at`."""
        run, place = "", 0
        while at < len(words):  # two breaks part documents, and no phrase has two in a row
            run += (names[words[at]] if words[at] >= 0 else _BREAK) + " "
            place = bisect_left(self._phrases, run, place)
            if place == len(self._phrases) or not self._phrases[place].startswith(run):
                return
            if self._phrases[place] == run:
                yield at
            at += 1


def _read(texts: Sequence[str], folding: _Fold) -> tuple[Tokens, Ints, list[str]]:
    """Tokenize, and give the tokens, the number of each one's folded word (negative for a break), and the words."""
    tokens, vocabulary = tokenize(texts, ByCharacter(), "en"), Vocabulary(folding)
    return tokens, vocabulary.words_of(vocabulary.intern(tokens)), vocabulary.words


def _fold_loosely(spellings: list[str]) -> tuple[list[str], Ints]:
    """Fold words, with every kind of "i" as one letter, and with no Russian case endings."""
    words, traits = fold([each if each.isascii() else _TURKISH_I.sub("i", each) for each in spellings])
    return [_stem(word) if "а" <= word[-1] <= "я" else word for word in words], traits


def _stem(word: str) -> str:
    """Cut off endings until none is left, since a name such as "Вадим" looks as if it had one."""
    while (stem := without_inflection(word)) != word:
        word = stem
    return word


def _folded(phrases: Sequence[str], folding: _Fold) -> Iterator[str]:
    """Fold each phrase into words with a space after each. One with breaks inside is given with and without."""
    tokens, words, names = _read(phrases, folding)
    for start, stop in pairwise(tokens.bounds.tolist()):
        if run := words[start + 1 : stop - 1].tolist():
            yield "".join(names[word] + " " for word in run if word >= 0)
            yield "".join((names[word] if word >= 0 else _BREAK) + " " for word in run)


def _forms(phrase: str) -> set[str]:
    """List the ways to write a phrase: as given, with its joints spaced or closed up, and with camel case split.

    An Arabic one may also have particles in front.
    """
    spaced = _JOINT.sub(" ", phrase)
    forms = {phrase, spaced, _JOINT.sub("", phrase), _SEAM.sub(r"\g<0> ", spaced)}
    arabic = [form for form in forms if "\u0621" <= form[:1] <= "\u064a"]
    # The article loses its first letter after "ل".
    stems = [(each, form) for each in _ARABIC_PARTICLES for form in arabic]
    stems += [(each, form[1:]) for each, form in stems if each.endswith("ل") and form.startswith("ال")]
    return forms | {each + form for each, form in stems}


def _readings(text: str) -> Iterator[_Reading]:
    """Yield the text as the miner reads it, and pulled apart with and without its markup."""
    decoded = _ESCAPE.sub(lambda escape: unquote(escape[0]).ljust(len(escape[0]), FILLER), text)
    loose = {_GLUE.sub(" ", each) for each in {decoded, strip_markup(decoded)}}
    yield from map(_Reading, {text, *loose})
    for each in loose:
        if spaces := [seam.end() + before for before, seam in enumerate(_SEAM.finditer(each))]:
            yield _Reading(_SEAM.sub(r"\g<0> ", each), spaces)
