"""Choose a keyphrase method, let it learn from a corpus, and run it on batches of documents."""

import logging
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from functools import cached_property, partial
from itertools import chain

from phrasetide.engine.engine import Engine, new_segmenter
from phrasetide.engine.phrase_lists import ListFiles
from phrasetide.keyphrases.background import Background
from phrasetide.keyphrases.boilerplate import without_boilerplate
from phrasetide.keyphrases.corpus import Corpus, in_batches, sample, tokenized
from phrasetide.keyphrases.embeddings import bert
from phrasetide.keyphrases.embeddings.word_vectors import Vectors, WordVectors
from phrasetide.keyphrases.methods import cnkprank
from phrasetide.keyphrases.methods.auto import Auto
from phrasetide.keyphrases.methods.den_idf import den_idf
from phrasetide.keyphrases.methods.stat_textrank import stat_textrank
from phrasetide.keyphrases.methods.take import NEW_WORDS, take
from phrasetide.keyphrases.new_words import NewWord, new_words
from phrasetide.keyphrases.selection import Cutoff, Keyphrase, Ranked, choose, keyphrases_of, screened
from phrasetide.keyphrases.sightings import Since
from phrasetide.keyphrases.texts import Document, Texts
from phrasetide.settings import METHODS, File, PhraseList, Settings
from phrasetide.support.errors import InputError, SettingsError
from phrasetide.support.threads import side_by_side
from phrasetide.text.blocking import Blocklist
from phrasetide.text.boilerplate.remover import BoilerplateRemover
from phrasetide.text.languages.chinese import Segmenter

log = logging.getLogger(__name__)

MAX_KEYPHRASES = 50
Method = Callable[[Texts], Ranked]

_OWN_CUTS = {
    "auto": Cutoff(MAX_KEYPHRASES, 5, "third"),
    "take": Cutoff(MAX_KEYPHRASES, 1, "mean"),
    "cnkprank": Cutoff(10),
    "den-idf": Cutoff(10),
    "stat-textrank": Cutoff(14),
}


class KeyphraseFinder:
    """Finds the keyphrases of documents by one method, for the commands and for `Extractor`.

    What a method needs is learnt from `corpus`, from the window of `engine`, and from the labels of `train`.
    """

    def __init__(
        self,
        method: str = "auto",
        *,
        corpus: Iterator[Document] | None = None,
        engine: Engine | None = None,
        train: Iterator[Document] | None = None,
        vectors: File | None = None,
        encoder: str | None = None,
        segmenter: str = "rjieba",
        user_dict: PhraseList | None = None,
        block: PhraseList | None = None,
        keep_copies: bool = False,
    ) -> None:
        if method not in METHODS:
            raise SettingsError(f"--method must be one of {', '.join(METHODS)}")
        if encoder and not bert.is_installed():
            raise SettingsError("--encoder needs PyTorch; install phrasetide with its extra [bert]")
        self.method = method
        self._encoder = encoder
        self._vectors = WordVectors.read(vectors) if vectors else None
        self.background: Background | None = None
        """The statistics of an engine's window, which are used in place of the corpus's. It may be replaced."""
        if engine:
            self.background = Background(engine.view().quality)
            self.segmenter = engine.segmenter.guessing()
        else:
            self.segmenter = new_segmenter(Settings(segmenter=segmenter, user_dict=user_dict)).guessing()
        self._lists = [ListFiles(Settings(block=block), self.segmenter)]
        self._lists += [engine.lists] if engine else []
        self._blocklist: tuple[object, Blocklist] = ((), Blocklist())
        known = engine.copy_of_boilerplate() if engine else BoilerplateRemover()
        self.boilerplate = None if keep_copies else known
        """What is known of boilerplate, unless that is kept. It may be replaced."""
        self._labelled = self._read_labels(train) if train is not None else []
        self._corpus = None if corpus is None else self.corpus_of(self._sample(self._content(corpus)))
        self._method: Method | None = None

    def new_words(self, documents: Iterator[Document], top: int, since: Since | None = None) -> list[NewWord]:
        """Find the Chinese words that the dictionary lacks."""
        batches = tokenized(documents, self.segmenter.guessing(False))
        return new_words(batches, top, self.blocklist(), since)[:top]

    def blocklist(self) -> Blocklist:
        """The phrases that are blocked now."""
        lists = [each for files in self._lists if (each := files.current()).blocked]
        if len(lists) == 1:
            return lists[0].blocklist
        blocked, known = [each.blocked for each in lists], self._blocklist
        if known[0] != blocked:
            known = self._blocklist = (blocked, Blocklist(chain.from_iterable(blocked)))
        return known[1]

    def cut(self, top: int | None, threshold: float | str | None, least: int) -> Cutoff:
        """The rule for how many keyphrases to keep, from the options `--top`, `--cut` and `--least`."""
        if min(least, MAX_KEYPHRASES if top is None else top) < 1:
            raise SettingsError("top and least must be 1 or more")
        if threshold is None:
            own = _OWN_CUTS[self.method]
            return (
                Cutoff(top)
                if top
                else own._replace(
                    max_phrases=max(own.max_phrases, least), min_phrases=max(own.min_phrases, least)
                )
            )
        if threshold not in ("mean", "mode"):
            try:
                threshold = float(threshold)
            except ValueError:
                raise SettingsError(f"--cut is {threshold!r}; give mean, mode or a score") from None
        return Cutoff(top or MAX_KEYPHRASES, least, threshold)

    def batches(
        self, documents: Iterator[Document], cut: Cutoff, *, learn: bool, alone: bool = False
    ) -> Iterator[list[list[Keyphrase]]]:
        """Find the keyphrases a batch at a time. With `learn` and no corpus, the first documents are the corpus.

        With neither `learn` nor `alone`, the documents go on a stream, whose boilerplate is learnt from call to call.
        """
        documents = self.content(documents) if learn or alone else self._content(documents, look_ahead=False)
        first: list[Texts] = []
        needs_text = self.background is None or (self.method != "auto" and self.method != "stat-textrank")
        if learn and needs_text and self._corpus is None:
            first = self._sample(documents)
            method = self.prepared(self.method, self.corpus_of(first))
        else:
            method = self._method = self._method or self.prepared(
                self.method, self._corpus or self.corpus_of([])
            )

        def extract(batch: Texts | list[Document]) -> list[list[Keyphrase]]:
            ranked = method(batch.anew() if isinstance(batch, Texts) else Texts(batch, self.segmenter))
            blocklist = self.blocklist()
            return screened(keyphrases_of(ranked.phrases, choose(ranked, cut, blocklist)), blocklist)

        batches: Iterable[Texts | list[Document]] = chain(first, in_batches(documents))
        return side_by_side(extract, batches)

    def content(self, documents: Iterator[Document]) -> Iterator[Document]:
        """Blank the boilerplate of a whole input, and remember nothing of it."""
        if self.boilerplate is None:
            return documents
        return without_boilerplate(documents, deepcopy(self.boilerplate), look_ahead=True)

    def _content(self, documents: Iterator[Document], *, look_ahead: bool = True) -> Iterator[Document]:
        """Blank the boilerplate of documents, and remember it for later ones."""
        if self.boilerplate is None:
            return documents
        return without_boilerplate(documents, self.boilerplate, look_ahead=look_ahead)

    def corpus_of(self, batches: list[Texts]) -> Corpus:
        return Corpus(batches, self._labelled)

    def prepared(self, method: str, corpus: Corpus) -> Method:
        """Make a method with all that it needs learnt, so that threads may share it."""
        if method == "take":
            new = [(each.word, None) for each in new_words(corpus.batches, NEW_WORDS)]
            segmenter = Segmenter(self.segmenter.library, [*self.segmenter.user_words, *new], guesses=True)
            return lambda texts: take(Texts(texts.documents, segmenter) if new else texts)
        if method == "cnkprank":
            statistics = cnkprank.learn(corpus.labelled, cnkprank.default_statistics())
            return partial(cnkprank.cnkprank, statistics=statistics, encode=self.contextual(corpus))
        rank: Callable[[Texts, Background], Ranked] = stat_textrank
        if method == "den-idf":
            rank = partial(den_idf, encode=self._vectors or corpus.vectors)
        elif method == "auto":
            rank = Auto(corpus.labelled, corpus.background) if corpus.labelled else Auto()
        own = self.background or corpus.background
        return lambda texts: rank(texts, self.background or own)

    def contextual(self, corpus: Corpus) -> Callable[[Texts], Vectors]:
        """Choose the encoder: BERT if it is installed, unless the user has given vectors and no encoder."""
        if self._encoder or (self._vectors is None and self._has_bert):
            return self._bert
        return self._vectors or corpus.vectors

    @cached_property
    def _bert(self) -> bert.Bert:
        return bert.Bert(self._encoder)

    @cached_property
    def _has_bert(self) -> bool:
        if not bert.is_installed():
            log.info("cnkprank is using word2vec vectors; for BERT, install phrasetide with its extra [bert]")
        return bert.is_installed()

    def _sample(self, documents: Iterator[Document]) -> list[Texts]:
        return list(tokenized(sample(documents), self.segmenter))

    def _read_labels(self, train: Iterator[Document]) -> list[Texts]:
        labelled = self._sample(document for document in self.content(train) if document.keyphrases)
        if not labelled:
            raise InputError(
                "no document of --train has keyphrases; give each a list in the field `keyphrases`"
            )
        if self.method not in ("auto", "cnkprank"):
            log.info(
                "%s learns nothing from labels; the documents of --train only add to its corpus", self.method
            )
        return labelled
