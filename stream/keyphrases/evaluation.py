"""Measures each method's precision, recall and F1 against the keyphrases that documents came with."""

from collections.abc import Callable, Iterator
from functools import partial

import msgspec
import numpy as np

from phrasetide.keyphrases.corpus import tokenized
from phrasetide.keyphrases.embeddings.word_vectors import has_word2vec
from phrasetide.keyphrases.finder import KeyphraseFinder
from phrasetide.keyphrases.methods import baselines, cnkprank
from phrasetide.keyphrases.phrases import find_phrases
from phrasetide.keyphrases.selection import Cutoff, Ranked, choose
from phrasetide.keyphrases.texts import Document, Texts
from phrasetide.settings import MAX_WORDS, METHODS
from phrasetide.support.arrays import Floats, Longs
from phrasetide.support.errors import InputError

PRECISION_RANKS = (5, 10)


class Result(msgspec.Struct, frozen=True):
    """A method's figures for its top `k`, as means over the documents that hold any of their keyphrases."""

    method: str
    k: int
    precision: float
    recall: float
    f1: float


def evaluate(finder: KeyphraseFinder, documents: Iterator[Document]) -> list[Result]:
    """Run every method, the ablations of CnKPRank and the baselines on labelled documents."""
    batches = list(tokenized(finder.content(documents), finder.segmenter))
    present = [present_keyphrases(texts.anew()) for texts in batches]
    if not any(map(np.any, present)):
        raise InputError(
            "no document holds any of its keyphrases; give each a list in the field `keyphrases`"
        )
    corpus = finder.corpus_of(batches)
    methods: dict[str, Callable[..., Ranked]] = {
        name: finder.prepared(name, corpus)
        for name in METHODS
        if has_word2vec() or name not in ("den-idf", "cnkprank")
    }
    methods |= {
        f"cnkprank {name}": partial(methods["cnkprank"], ablation=name)
        for name in cnkprank.ABLATIONS
        if "cnkprank" in methods
    }
    methods |= {
        "TF-IDF": partial(baselines.tf_idf, background=corpus.background),
        "TextRank": baselines.textrank,
    }
    figures = np.concatenate(
        [
            [measures(method(texts), gold) for method in methods.values()]
            for texts, gold in zip(map(Texts.anew, batches), present, strict=True)
        ],
        axis=-1,
    )
    means = figures.mean(axis=-1).round(4).tolist()
    return [
        Result(name, k, *row)
        for name, rows in zip(methods, means, strict=True)
        for k, row in zip(PRECISION_RANKS, rows, strict=True)
    ]


def present_keyphrases(texts: Texts) -> Longs:
    """Count, for each document, the keyphrases that stand in its text. Only those could be found."""
    found = find_phrases(texts, texts.words >= 0, MAX_WORDS)
    return np.bincount(found.document[found.is_gold], minlength=len(texts.documents))


def measures(ranked: Ranked, gold: Longs) -> Floats:
    """Compute precision, recall and F1 at each of `PRECISION_RANKS`, as an array [k, measure, document].

    Precision divides by k, even where the list is shorter.
    """
    (rows, _, ranks), found = choose(ranked, Cutoff(max(PRECISION_RANKS))), ranked.phrases
    figures = []
    for k in PRECISION_RANKS:
        hits = np.bincount(found.document[rows], found.is_gold[rows] & (ranks < k), len(gold))[gold > 0]
        figures.append([hits / k, hits / gold[gold > 0], 2 * hits / (k + gold[gold > 0])])
    return np.array(figures)
