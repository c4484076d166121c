"""The documents that the methods learn from, and what is learnt of them when a method first asks."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property, partial
from itertools import chain, islice
from typing import TypeVar

from phrasetide.keyphrases.background import Background, count, least_count
from phrasetide.keyphrases.new_words import NewWord, discover
from phrasetide.keyphrases.texts import Document, Texts
from phrasetide.keyphrases.vectors import WordVectors
from phrasetide.ranking.grams import Grams
from phrasetide.state.errors import InputError
from phrasetide.state.pipeline import in_groups
from phrasetide.text.chinese import Segmenter, UserWord
from phrasetide.text.keys import word_keys

Item = TypeVar("Item")
Result = TypeVar("Result")

SAMPLE = 30_000_000
"""A corpus is the first so many characters of an input, so memory does not grow with the rest."""
MOST_DOMAINS = 100
_CHARACTERS_AT_ONCE = 1 << 19


def in_batches(documents: Iterable[Document]) -> Iterator[list[Document]]:
    """A character of Chinese makes more work than a letter, and even an empty document makes some."""
    return in_groups(
        documents, lambda each: len(each.text) * (2 - each.text.isascii()) + 50, _CHARACTERS_AT_ONCE
    )


def side_by_side(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """As `map`, on two threads and only a little ahead."""
    first = list(islice(items := iter(items), 2))
    if len(first) < 2:  # one is not worth a thread
        yield from map(work, first)
        return
    with ThreadPoolExecutor(2, "phrasetide-keyphrases") as pool:
        jobs: deque[Future[Result]] = deque()
        for item in chain(first, items):
            jobs.append(pool.submit(work, item))
            if len(jobs) > 3:
                yield jobs.popleft().result()
        while jobs:
            yield jobs.popleft().result()


def tokenized(documents: Iterable[Document], segmenter: Segmenter) -> Iterator[Texts]:
    return side_by_side(partial(Texts, segmenter=segmenter), in_batches(documents))


def sample(documents: Iterator[Document]) -> Iterator[Document]:
    """Leaves the rest in `documents`."""
    size = 0
    for document in documents:
        yield document
        if (size := size + len(document.text) + 100) >= SAMPLE:
            return


class Corpus:
    def __init__(
        self,
        batches: Sequence[Texts],
        labelled: Sequence[Texts],
    ) -> None:
        self.labelled = labelled
        sources = {text for texts in batches for text in texts.sources} if labelled else set()
        self._batches = [*batches, *(texts for texts in labelled if not sources.issuperset(texts.sources))]

    @cached_property
    def background(self) -> Background:
        return Background.of(self._batches)

    @cached_property
    def vectors(self) -> WordVectors:
        return WordVectors.train([texts.anew() for texts in self._batches])

    def new_words(self, top: int, known: Sequence[UserWord]) -> list[NewWord]:
        """The best of each domain."""
        chinese = [texts for texts in self._batches if not all(map(str.isascii, texts.sources))]
        domains: dict[str, list[Document]] = defaultdict(list)
        for document in chain.from_iterable(texts.documents for texts in chinese):
            domains[document.domain].append(document)
        if len(domains) > MOST_DOMAINS:
            raise InputError(
                f"there are over {MOST_DOMAINS} domains; name a --domain-field that has fewer values"
            )
        windows = (
            count(chinese if len(domains) == 1 else tokenized(documents, chinese[0].segmenter))
            for documents in domains.values()
        )
        cuts = (Grams(window.cut(least_count(window.totals.words))) for window in windows)
        return discover(
            dict(zip(domains, cuts, strict=True)), top, word_keys([word for word, _ in known]).keys
        )
