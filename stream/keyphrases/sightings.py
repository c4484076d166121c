"""Finds where and when some words stand in a corpus, by their characters: their counts, first dates and examples."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, timedelta

import numpy as np

from phrasetide.engine.mentions import find_spans
from phrasetide.keyphrases.texts import Document, Texts
from phrasetide.settings import Duration, milliseconds
from phrasetide.sources.documents import TIME_FAULTS
from phrasetide.sources.times.dates import Dates
from phrasetide.state.event_time import UNDATED
from phrasetide.support.arrays import Ints, Longs
from phrasetide.support.errors import SettingsError
from phrasetide.text.blocking import Blocklist
from phrasetide.text.characters import encodable
from phrasetide.text.languages.chinese import ByCharacter
from phrasetide.text.matching import PHRASE
from phrasetide.text.searching import DOCUMENT, PhraseSearch, Units

Since = Callable[[int], int]
"""A function from the time of the newest document to the time from which a word is new."""

_CONTEXT = 20
_TEXTS_AT_ONCE = 20


def parse_since(since: Duration | date | None, dates: Dates) -> Since | None:
    """Read a date, a date and time, or a span back from the newest document."""
    if since is None:
        return None
    if isinstance(since, str | timedelta):
        with suppress(SettingsError):
            span = milliseconds(since, "--since")
            return lambda newest: newest - span
    (time,) = dates.read([since]).tolist()
    if time == UNDATED or time in TIME_FAULTS:
        raise SettingsError(
            f"--since is {since!r}; give a past date such as 2027-01-31, a date and time, or a span such as 7d"
        )
    return lambda _: time


class Sightings:
    """Keeps a corpus's documents and their words, to search them once it is known what for."""

    def __init__(self) -> None:
        self.documents: list[Document] = []
        self._batches: list[tuple[int, Ints, Units]] = []

    def add(self, texts: Texts) -> None:
        self._batches.append((len(self.documents), texts.words, Units.of(texts.folded)))
        self.documents += texts.documents

    def search(self, words: Sequence[str]) -> dict[str, Longs]:
        """Give the document of each mention of distinct folded words, the earliest first and the undated last."""
        search, parts = PhraseSearch(words), [np.zeros((0, 2), np.int64)]
        for first, tokens, units in self._batches:
            parts.append(search.search(tokens, units)[:, [PHRASE, DOCUMENT]] + (0, first))
        phrases, documents = np.concatenate(parts).T
        times = np.array([document.time for document in self.documents], np.int64)[documents]
        order = np.lexsort((documents, times, times == UNDATED, phrases))
        mentions = np.split(documents[order], np.searchsorted(phrases[order], np.arange(1, len(words))))
        return dict(zip(words, mentions, strict=False))

    def example(self, word: str, mentions: Longs, blocklist: Blocklist) -> str | None:
        """Quote the words around the first mention that is in a document with no blocked phrase."""
        for first in range(0, len(mentions), _TEXTS_AT_ONCE):
            texts = [self.documents[number].text for number in mentions[first:][:_TEXTS_AT_ONCE].tolist()]
            for text, is_allowed in zip(texts, blocklist.allows(texts), strict=True):
                if is_allowed and (spans := find_spans([text], PhraseSearch([word]), ByCharacter())):
                    left, right = max(spans[0][1] - _CONTEXT, 0), spans[0][2] + _CONTEXT
                    quoted = " ".join(text[left:right].split())
                    return encodable("…" * (left > 0) + quoted + "…" * (right < len(text)))
        return None
