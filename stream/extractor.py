"""The keyphrase extractor as a Python object. `docs/python.md` is its manual."""

from datetime import date
from functools import partial
from itertools import chain
from typing import Literal

from phrasetide.keyphrases.documents import as_documents
from phrasetide.keyphrases.finder import MAX_KEYPHRASES, KeyphraseFinder
from phrasetide.keyphrases.new_words import NewWord
from phrasetide.keyphrases.selection import Keyphrase
from phrasetide.keyphrases.sightings import parse_since
from phrasetide.miner import Miner
from phrasetide.settings import Duration, File, PhraseList
from phrasetide.sources.python import DocumentsLike
from phrasetide.sources.times.dates import Dates


class Extractor:
    """Finds the keyphrases of each document. The keywords are the options of `phrasetide keyphrases`.

    IDF, phrase quality and word vectors are learnt once from `corpus` and `train`, or, with neither, from
    the documents of each call. `corpus` may also be a `Miner`, whose window is taken as it is now, and
    whose block list applies as well as `block`.

    >>> text = "Heat pumps cut bills. A heat pump moves warmth, and heat pumps need little power."
    >>> best = Extractor().extract([text])[0][0]
    >>> best.phrase, best.offsets
    ('heat pump', ((0, 10), (24, 33), (52, 62)))
    """

    def __init__(
        self,
        method: Literal["auto", "take", "cnkprank", "den-idf", "stat-textrank"] = "auto",
        *,
        corpus: DocumentsLike | Miner | None = None,
        train: DocumentsLike | None = None,
        vectors: File | None = None,
        encoder: str | None = None,
        domain_field: str | None = None,
        text_field: str | None = None,
        segmenter: Literal["rjieba", "jieba"] = "rjieba",
        user_dict: PhraseList | None = None,
        block: PhraseList | None = None,
        keep_copies: bool = False,
    ) -> None:
        self._read = partial(as_documents, text_field=text_field, domain_field=domain_field)
        self._finder = KeyphraseFinder(
            method,
            corpus=None if corpus is None or isinstance(corpus, Miner) else self._read(corpus),
            engine=corpus.engine if isinstance(corpus, Miner) else None,
            train=None if train is None else self._read(train),
            vectors=vectors,
            encoder=encoder,
            segmenter=segmenter,
            user_dict=user_dict,
            block=block,
            keep_copies=keep_copies,
        )
        self._learns_from_each_call = train is None

    def extract(
        self, documents: DocumentsLike, top: int | None = None, cut: float | str | None = None, least: int = 1
    ) -> list[list[Keyphrase]]:
        """A list for each document, best first: `top` phrases, or else as many as the method's own cut keeps.

        With `cut`, those that reach a score, or the "mean" or "mode" of the scores, from `least` to `top` of them.
        """
        finder = self._finder
        batches = finder.batches(
            self._read(documents), finder.cut(top, cut, least), learn=self._learns_from_each_call, alone=True
        )
        return list(chain.from_iterable(batches))

    def new_words(
        self, documents: DocumentsLike, top: int = MAX_KEYPHRASES, *, since: Duration | date | None = None
    ) -> list[NewWord]:
        """Find the Chinese words of these documents that the dictionary lacks.

        With `since`, only those first seen from then on: a date, a time, or a span back from the newest document.
        """
        return self._finder.new_words(self._read(documents, dates=Dates()), top, parse_since(since, Dates()))
