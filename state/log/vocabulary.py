"""Ids for spellings ("Issues") and for the folded words that they spell ("issue")."""

from collections.abc import Callable

import numpy as np

from phrasetide.state.log.numbering import Numbering, PortableTokens, as_tokens, translated
from phrasetide.state.log.tokens import HOMOGRAPH, Tokens
from phrasetide.support.arrays import Bools, Ints, Longs, with_room
from phrasetide.support.jit import kernel

Fold = Callable[[list[str]], tuple[list[str], Ints]]
"""A function from spellings to their folded words and their traits."""

# Columns of `Vocabulary.rows`. VARIANT tells apart the spellings of one word.
# KEY is a hash of the word, which unlike its id is the same after a restart.
WORD, VARIANT, TRAITS, KEY = range(4)
ROW_WIDTH = 4
LAST_VARIANT = 62
NO_WORD = -1


class Vocabulary:
    """Maps spellings and folded words to ids, with a row of facts for each spelling.

    Homographs are two words with one text. An entry of `spellings` or `words` that is in use never changes,
    so other threads may keep those lists.
    """

    def __init__(self, fold: Fold) -> None:
        self.rows: Ints = np.zeros((16, ROW_WIDTH), np.int32)
        self.sweeps = 0
        self._fold = fold
        self._spellings, self._words = Numbering(), Numbering()
        self._variants_in_use: Longs = np.zeros(16, np.int64)

    def __len__(self) -> int:
        return len(self._spellings)

    @property
    def spellings(self) -> list[str]:
        return self._spellings.texts

    @property
    def words(self) -> list[str]:
        return self._words.texts

    @property
    def nbytes(self) -> int:
        """The memory that it takes, with room for `rows` to grow, and for two copies of that in rankings."""
        return self._spellings.nbytes + self._words.nbytes + (4 * 16 + 2 * 8) * len(self.spellings)

    def intern(self, tokens: Tokens | PortableTokens) -> Ints:
        """Convert `tokens` to their stored form, with a new id for each spelling that had none."""
        if isinstance(tokens, PortableTokens):
            return translated(tokens.tokens, self.intern(as_tokens(tokens.spellings)))
        ids, new, spellings = self._spellings.number(tokens)
        if spellings:
            folded, traits = self._fold(spellings)
            words = as_tokens("\0".join(folded))
            self.rows = with_room(self.rows, len(self.spellings))
            distinct = words._replace(hashes=words.hashes ^ (traits & HOMOGRAPH).astype(np.uint64))
            self.rows[new, WORD] = self._words.number(distinct, folded)[0]
            self.rows[new, TRAITS], self.rows[new, KEY] = traits, words.hashes.astype(np.int32)
            self._variants_in_use = with_room(self._variants_in_use, len(self.words))
            _number_variants(new, self.rows, self._variants_in_use)
        return ids

    def words_of(self, ids: Ints) -> Ints:
        """Look up each token's folded word. A break stays as it is."""
        return np.where(ids < 0, ids, self.rows[ids.clip(0), WORD])

    def spells(self, words: Ints) -> Bools:
        """Mark each spelling that is of one of these words."""
        return np.isin(self.rows[: len(self.spellings), WORD], words)

    def set_variants(self, ids: Ints, variants: Ints) -> None:
        """Give spellings the variant numbers that they had when an image was taken."""
        self.rows[ids, VARIANT] = variants
        self._note_variants()

    def sweep(self, in_use: Bools) -> None:
        """Free every spelling that is not in use, and every word that is left with none."""
        self.rows[: len(in_use)][~in_use, WORD] = NO_WORD
        self._spellings.keep(in_use)
        self._note_variants()
        self.sweeps += 1
        self._words.keep(self._variants_in_use[: len(self.words)] != 0)

    def _note_variants(self) -> None:
        words, variants = self.rows[: len(self.spellings), [WORD, VARIANT]].T
        self._variants_in_use[:] = 0
        np.bitwise_or.at(
            self._variants_in_use, words[words != NO_WORD], np.int64(1) << variants[words != NO_WORD]
        )


@kernel
def _number_variants(ids: Ints, rows: Ints, in_use: Longs) -> None:
    """Give each new spelling the lowest variant number that its word has free."""
    for spelling in ids:
        word, variant = rows[spelling, WORD], 0
        while variant < LAST_VARIANT and in_use[word] >> variant & 1:
            variant += 1
        in_use[word] |= 1 << variant
        rows[spelling, VARIANT] = variant
