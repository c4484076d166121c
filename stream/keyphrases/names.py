"""Tags the words of proper names, which the dictionary takes for common words: "First Interstate Bank"."""

import numpy as np

from phrasetide.keyphrases.parts_of_speech import PartOfSpeech, among
from phrasetide.keyphrases.phrases import content_words
from phrasetide.keyphrases.texts import Texts
from phrasetide.state.log.tokens import CAPITALISED, LOWER_CASE, PLURAL
from phrasetide.support.arrays import Bools
from phrasetide.text.keys import is_listed

_PARTICLES = "of & de da do dos del della di du la le van von der den al el bin"
_UNUSUAL = among(PartOfSpeech.NAME, PartOfSpeech.UNLISTED)


def with_names(texts: Texts) -> Texts:
    """Copy a batch, with the part of speech NAME for each word of a name, as its capitals show.

    A capital in a title or at the start of a sentence proves nothing, so there the word's other uses decide.
    """
    words = content_words(texts)
    at, traits, pos = words.firsts, texts.traits, texts.pos
    is_capital = (traits[at] & CAPITALISED != 0) & (pos[at] != PartOfSpeech.TIME)
    in_prose = (pos[at - 1] != PartOfSpeech.FULL_STOP) & ~texts.in_title[at]
    in_prose &= (traits[at - 2] | traits[at - 1] | traits[at + 1]) & LOWER_CASE != 0
    votes = words.sum_over_uses(1.0 * (is_capital & in_prose) - (traits[at] & LOWER_CASE != 0))
    is_usually_name = (votes + 0.5 * _UNUSUAL[pos[words.first]] > 0)[words.phrase_of]
    is_name = np.zeros(len(pos), np.bool_)
    is_name[at] = is_capital & (in_prose | is_usually_name)
    joins = is_particle(texts) & np.roll(is_name, -1)
    # A singular noun that opens a sentence belongs to a name after it: "Bank of America", "Hurricane Gilbert".
    may_open = (pos == PartOfSpeech.NOUN) & (traits & (CAPITALISED | PLURAL) == CAPITALISED) & ~texts.in_title
    is_name |= may_open & np.roll(is_name | joins, -1)
    is_name |= joins & np.roll(is_name, 1)
    # "Swedish" stays an adjective, but "First Interstate" is a name.
    is_name &= (pos != PartOfSpeech.ADJECTIVE) | np.roll(is_name, 1) | np.roll(is_name, -1)
    named = texts.anew()
    named.pos = np.where(is_name, np.uint8(PartOfSpeech.NAME), pos)
    return named


def is_particle(texts: Texts) -> Bools:
    """Tell which tokens may join the parts of a name, as in "Bank of America" and "Rio de Janeiro"."""
    joins: Bools = texts.of_words(is_listed(texts.table.keys, _PARTICLES)) & (texts.traits & CAPITALISED == 0)
    return joins


def continues_name(texts: Texts) -> Bools:
    """Tell which tokens belong to the same name as the one before. Only capitals can show that."""
    is_name = (texts.pos == PartOfSpeech.NAME) & ((texts.traits & CAPITALISED != 0) | is_particle(texts))
    continues: Bools = is_name & np.roll(is_name, 1)
    return continues
