"""Picks the candidate phrases of `auto`."""

import numpy as np

from phrasetide.keyphrases.names import is_particle, with_names
from phrasetide.keyphrases.parts_of_speech import CONTENT, NOUNS, PartOfSpeech, among
from phrasetide.keyphrases.phrases import Phrases, find_phrases
from phrasetide.keyphrases.texts import Texts

MAX_WORDS = 5
_MAX_WIDTH = 12
LEAD = 200
"""The number of words in a text's lead: an abstract, or a story's first paragraphs."""
_LONG_TEXT = 2000

_MAY_START = CONTENT & ~among(PartOfSpeech.ADVERB, PartOfSpeech.OTHER)
_MAY_END = _MAY_START & ~among(PartOfSpeech.TIME)
MAY_BE_PREFIX = among(PartOfSpeech.STOP, PartOfSpeech.PREPOSITION)
IN_NOUN_PHRASE = NOUNS | among(PartOfSpeech.ADJECTIVE)


def candidates(texts: Texts) -> Phrases:
    """Find runs of content words, which in English may hold "of".

    Past the lead, a phrase must come twice, or be a word or a whole noun phrase of a text that is not long.
    """
    texts = with_names(texts)
    pos, is_han = texts.pos, texts.of_words(texts.table.ends_han)
    # Many Chinese stop words are also prefixes, as in 可持续 and 无脊椎.
    is_character = is_han & (texts.of_words(texts.table.characters) == 1)
    is_prefix = is_character & MAY_BE_PREFIX[pos]
    is_measure = is_character & np.roll(pos == PartOfSpeech.NUMBER, 1)  # as 国 in 77国集团
    inside = CONTENT[pos] | is_prefix | ((pos == PartOfSpeech.OF) & ~is_han & NOUNS[np.roll(pos, 1)])
    joins = is_particle(texts)
    starts = (CONTENT[pos] | is_prefix) & ~is_measure & ~joins
    found = find_phrases(
        texts, inside, MAX_WORDS, starts, np.where(is_han, CONTENT[pos], _MAY_END[pos]) & ~joins
    )
    chinese = is_han[found.last]
    is_plain = (
        _MAY_END[pos[found.last]]
        & (found.sum_over_words(is_prefix) == 0)
        & (_MAY_START[pos[found.first]] | ~chinese)
    )
    # Chinese has few stop words, and so many more runs.
    is_early = texts.place[found.first] < np.where(chinese, LEAD // 2, LEAD)
    is_noun_phrase = (
        (found.sum_over_words(IN_NOUN_PHRASE[pos]) == found.length)
        & NOUNS[pos[found.last]]
        & ~(IN_NOUN_PHRASE[pos[found.first - 1]] | NOUNS[pos[found.last + 1]] | chinese)
    )
    is_whole = ((found.length == 1) | is_noun_phrase) & (texts.sizes[found.document] < _LONG_TEXT)
    is_number = (found.length == 1) & (pos[found.first] == PartOfSpeech.NUMBER) & ~chinese
    fits = (found.characters > 1) & (~chinese | (found.width <= _MAX_WIDTH)) & ~is_number
    return found.where(
        fits & ((found.count > 1) | texts.in_title[found.first] | (is_plain & (is_early | is_whole)))
    )
