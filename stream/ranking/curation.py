"""Applies the user's block list and aliases to the frequent N-grams of one view."""

from typing import NamedTuple

import numpy as np

from phrasetide.ranking.chinese_text import ChineseText, table_counts
from phrasetide.ranking.grams import Grams
from phrasetide.ranking.phrases.scorers import Scored
from phrasetide.ranking.spelling import spell
from phrasetide.ranking.twins import merge_languages
from phrasetide.support.arrays import Bools, Ints, Longs
from phrasetide.text.blocking import Blocklist
from phrasetide.text.keys import key_text, word_keys


class Alias(NamedTuple):
    """A group of phrases that is shown as one, with the combined counts of its members."""

    name: str
    folded: tuple[str, ...]
    occurrences: int
    documents: int


class Curated(NamedTuple):
    """The rows of `Grams` as the block list and the aliases leave them."""

    grams: Grams
    blocklist: Blocklist
    same: Ints
    """For each row, the row that stands for it: itself, or the best of its aliases."""
    counts: Ints
    documents: Ints
    """This and `counts` are of whole words. `totals` has the figures to show."""
    aliases: dict[int, Alias]
    """The alias of each row that stands for one."""
    chinese: ChineseText

    def shown_as(self, rows: list[int]) -> list[str]:
        """Give each row's text: the name of its alias, or else its commonest spelling."""
        spelt = zip(rows, spell(self.grams, rows), strict=True)
        return [self.aliases[row].name if row in self.aliases else text for row, text in spelt]

    def searched(self, rows: list[int]) -> list[tuple[str, ...]]:
        """List the folded texts that count as each row: those of its alias, or else its readings."""
        read = zip(rows, self.readings(rows), strict=True)
        return [self.aliases[row].folded if row in self.aliases else tuple(texts) for row, texts in read]

    def readings(self, rows: list[int]) -> list[set[str]]:
        """Give each row's own folded text, with any others that its spelling has in other languages."""
        texts = {row: {key_text(self.grams.folded(row))} for row in rows}
        for twin in np.flatnonzero(self.same != np.arange(len(self.same))).tolist():
            if (row := int(self.same[twin])) in texts and row not in self.aliases:
                texts[row].add(key_text(self.grams.folded(twin)))
        return list(texts.values())

    def totals(self, rows: Longs) -> Longs:
        """Count each row's occurrences and documents as a search would. It may read the whole window's Chinese."""
        grams, words = self.grams, self.grams.words.keys
        totals = np.column_stack([self.counts[rows], self.documents[rows]]).astype(np.int64)
        if not (self.chinese.blocks or grams.window_counts.max_error):
            return totals
        is_han = words.starts_han | words.ends_han
        searched = np.flatnonzero(
            [any(is_han[grams.last[grams.path(row)]]) and row not in self.aliases for row in rows.tolist()]
        )
        keys, firsts, places = np.unique(grams.key[rows[searched]], return_index=True, return_inverse=True)
        if len(keys):
            distinct = searched[firsts]
            aligned = table_counts(grams, keys) if grams.window_counts.max_error else totals[distinct]
            phrases = [key_text(grams.folded(row)) for row in rows[distinct].tolist()]
            totals[searched] = self.chinese.counts(phrases, aligned)[places]
        return totals

    def allows(self, rows: list[int]) -> Bools:
        """Tell which rows the block list allows. It spells them, so ask only about those that would be shown."""
        return self.blocklist.allows(self.shown_as(rows)) if self.blocklist else np.ones(len(rows), np.bool_)


def curate(scored: Scored, blocklist: Blocklist, aliases: list[Alias], chinese: ChineseText) -> Curated:
    """Merge each alias's rows into the best of them: a phrase before a word, then the highest score."""
    grams = scored.found.grams
    same, counts, documents = merge_languages(scored)
    merged = {}
    if aliases:
        scores = np.full(len(same), -np.inf)
        scores[scored.found.rows] = scored.scores - 1e9 * ~scored.presentable
        keys = [word_keys(alias.folded).keys for alias in aliases]
        listed = np.flatnonzero(np.isin(grams.key, np.concatenate(keys)))
        for alias, own in zip(aliases, keys, strict=True):
            rows = listed[np.isin(grams.key[listed], own)]
            if len(rows):
                best = int(rows[np.lexsort((grams.key[rows], scores[rows], grams.length[rows] > 1))[-1]])
                same[rows], merged[best] = best, alias
                counts[best], documents[best] = alias.occurrences, alias.documents
    return Curated(grams, blocklist, same, counts, documents, merged, chinese)
