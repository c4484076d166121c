"""Folds the spellings of a word into one form, whatever their case, width, script or English number.

A spelling with a mark is of another language. It is neither made singular nor simplified.

Stored states and `.kb` files hold hashes of folded words, so a change here needs a new version of them.
"""

import re
import unicodedata
from functools import cache
from itertools import repeat
from operator import ne
from typing import NamedTuple

import numpy as np

from phrasetide.state.log.tokens import (
    ARTICLE,
    CAPITALISED,
    COMMON_NOUN,
    CONTENT_WORD,
    FOREIGN,
    HOMOGRAPH,
    LOWER_CASE,
    MARK_BASE,
    NUMBER,
    PLURAL,
    PREPOSITION,
    PROPER_NOUN,
    STOP,
    STOP_WORD,
)
from phrasetide.support.arrays import Bools, Chars, Ints, Longs, as_text, code_points
from phrasetide.text.characters import DIGIT, HAN, LOWER, UPPER, characters
from phrasetide.text.languages.wordlists import english_frequencies, english_parts_of_speech, jieba_dictionary
from phrasetide.text.table_cache import cached_table

# Capitals make these a different word from the one in lower case.
_ACRONYMS = {"US": "u.s", "WHO": "w.h.o", "IT": "i.t", "AIDS": "a.i.d.s"}
_SAME_WORD = {
    "u.k": "uk",
    "u.n": "un",
    "e.u": "eu",
    "u.s.a": "usa",
    "a.i": "ai",
    "d.c": "dc",
    "goods": "goods",
}
_IRREGULAR = {
    "children": "child",
    "men": "man",
    "women": "woman",
    "feet": "foot",
    "teeth": "tooth",
    "mice": "mouse",
}
_OTHER_FORMS = _IRREGULAR | _SAME_WORD
"""All that changes a word which does not end in "s". A table this small stays in the processor's cache."""
_PLURALS = (
    ("s$", ""),
    ("(?<=[sxzho])es$", ""),
    ("ies$", "y"),
    ("ves$", "f"),
    ("ves$", "fe"),
    ("ses$", "sis"),
)

# stopwordsiso's English list holds "world", "computer" and "state". These parts of speech pick its function words.
_FUNCTION_POS = frozenset(("CC DT EX IN MD PRP PRP$ RB RBS TO UH WDT WP WP$ WRB").split())
_MORE_STOP_WORDS = (
    "'s & am are be been being did do does doing done had has have having is was were said say says saying "
    "few less least many more much other others own same several such etc rt vs i.e e.g anybody anyone anything "
    "everybody everyone everything nobody none nothing somebody someone something dont doesnt didnt isnt im ive "
    "没 没有 已经 正在 将会 目前 今天 昨天 明天 现在 这种 这是 有人 是否 不会 不能 不要 应该 可能 真的 "
    "一下 表示 最后 本场 值得"
)
_CONTENT_WORDS = (
    "back backward far forward well ca bi na nd sl th o s u w ye yu 大 小 人 区 光 巴 阿 尔 管 边 宁 腾 者"
)
_LAUGHTER = "哈啊呵嘿嘻呜嗯哦噢"
_ARTICLES = "a an the its his their our your my 's 的 一个"
_CHINESE_PREPOSITIONS = "在 对 从 向 与 和 对于 关于 据 由"


class WordForms(NamedTuple):
    """The tables that `fold` looks words up in."""

    folded: dict[str, str]
    """Every known word that ends in "s" or is irregular, and what it folds to."""
    traits: dict[str, int]
    """The trait bits of the stop words, the articles and the prepositions."""


@cached_table(WordForms)
def word_forms() -> WordForms:
    from stopwordsiso import stopwords

    pos_of = english_parts_of_speech()
    stop = {word for word in stopwords("en") if pos_of.get(word) in _FUNCTION_POS or "'" in word}
    stop |= {word for word in stopwords("zh") if word.isalpha()} | set(_MORE_STOP_WORDS.split())
    stop |= {
        word
        for word, frequency, pos in jieba_dictionary()
        if pos == "r" and frequency >= 100 and word[0] in "那每本该此各某哪"
    }
    stop -= set(_CONTENT_WORDS.split())
    stop |= {sound * times for sound in _LAUGHTER for times in range(1, 9)}
    traits = dict.fromkeys(sorted(stop), STOP)
    prepositions = [word for word in stop if pos_of.get(word) in ("IN", "TO")] + _CHINESE_PREPOSITIONS.split()
    for words, trait in (
        (prepositions, PREPOSITION),
        (_ARTICLES.split(), ARTICLE),
    ):
        traits |= {word: traits.get(word, 0) | trait for word in words}

    frequencies = {word.lower(): 1 for word in pos_of} | english_frequencies()
    folded = {word: _singular(word, pos_of, frequencies, stop) for word in frequencies if word.endswith("s")}
    dotted = {word: word for word in _ACRONYMS.values()}
    return WordForms(folded | {word: word for word in stop} | dotted | _IRREGULAR | _SAME_WORD, traits)


def _singular(word: str, pos_of: dict[str, str], frequencies: dict[str, int], stop: set[str]) -> str:
    """Give the commonest known singular of a word that ends in "s", or the word itself if it is no plural."""
    pos = pos_of.get(word) or pos_of.get(word.capitalize())
    if (len(word) <= 3 and pos != "NNS") or word.endswith("ss") or pos not in (None, "NNS", "NNPS", "VBZ"):
        return word  # "gas", "class", "news", "Paris"
    stems = [re.sub(ending, stem, word) for ending, stem in _PLURALS if re.search(ending, word)]
    known = [stem for stem in stems if stem in frequencies and stem not in stop and len(stem) > 1]
    return max(known, key=frequencies.__getitem__, default=word)


def fold(spellings: list[str]) -> tuple[list[str], Ints]:
    """Give the folded word and the trait bits of each spelling. No spelling may be empty or hold a NUL."""
    joined, foreign, marks = _normalized(spellings)
    forms, chars = word_forms(), code_points(joined)
    initials = chars[np.flatnonzero(chars[:-1] == 0) + 1]
    words = _singulars(lowered := _lowered(joined), foreign)
    kinds = characters().kinds[initials]
    traits = np.fromiter(map(forms.traits.get, words, repeat(0)), np.int32, len(words))
    traits |= (kinds == UPPER) * CAPITALISED | (kinds == LOWER) * LOWER_CASE | (kinds == DIGIT) * NUMBER
    traits |= np.isin(initials, code_points("$£€¥")) * NUMBER
    traits |= np.fromiter(map(ne, words, lowered), np.bool_, len(words)) * PLURAL
    traits |= (initials == ord("这")) * STOP  # "this" joins any measure word, more than a list could hold
    traits[foreign] = _foreign_traits(traits[foreign], marks, kinds[foreign] == HAN)
    return words, traits


def _foreign_traits(traits: Ints, marks: Chars, is_han: Bools) -> Ints:
    """Correct the traits that words would have in English or Chinese by their marks.

    English stop words remain so, since text in any language quotes English.
    """
    is_stop = (marks == STOP_WORD) | ((traits & STOP != 0) & ~is_han)
    # Where a segmenter tells names from other words, that stands in for capitals.
    case = np.where(is_han | (marks == COMMON_NOUN), LOWER_CASE, traits & (CAPITALISED | LOWER_CASE))
    case[marks == PROPER_NOUN] = CAPITALISED
    corrected: Ints = FOREIGN | case | is_stop * STOP | (is_stop != (traits & STOP != 0)) * HOMOGRAPH
    return corrected


def fold_words(spellings: list[str]) -> list[str]:
    """Give only the folded words, which takes half as long."""
    joined, foreign, _ = _normalized(spellings)
    return _singulars(_lowered(joined), foreign)


def _normalized(spellings: list[str]) -> tuple[str, Longs, Chars]:
    """Join bare spellings with a NUL on both sides of each, in one width and script.

    Also returns the rows of the spellings that had marks, and those marks.
    """
    kinds, plain = characters()
    chars = code_points("\0".join(["", *spellings, ""]))
    ends = np.flatnonzero(chars == 0)
    marks = chars[ends[1:] - 1] - np.uint32(MARK_BASE)
    is_foreign = (marks >= CONTENT_WORD) & (marks <= COMMON_NOUN)
    normal = plain[chars]
    if is_foreign.any():
        changed = np.flatnonzero(normal != chars)
        kanji = changed[is_foreign[np.searchsorted(ends, changed) - 1] & (kinds[chars[changed]] == HAN)]
        normal[kanji] = chars[kanji]
        normal = np.delete(normal, ends[1:][is_foreign] - 1)
    joined = unicodedata.normalize("NFKC", as_text(normal)).replace("\0 ", "\0")
    return joined, np.flatnonzero(is_foreign), marks[is_foreign]


def _lowered(joined: str) -> list[str]:
    joined = _acronyms().sub(lambda match: "\0" + _ACRONYMS[match[1]], joined)
    return joined.casefold().replace(".\0", "\0")[1:-1].split("\0")


def _singulars(lowered: list[str], foreign: Longs) -> list[str]:
    """Make English words singular. The rows in `foreign` keep their endings."""
    known, other = word_forms().folded.get, _OTHER_FORMS.get
    words = [
        other(word, word) if word[-1] != "s" else known(word) or _unknown_singular(word) for word in lowered
    ]
    for row in foreign.tolist():
        words[row] = lowered[row].replace(
            "i\u0307", "i"
        )  # the lower case of the Turkish "İ" gains a second dot
    return words


def _unknown_singular(word: str) -> str:
    """Guess a singular. Folded words are never shown, so cutting too much ("kubernete") does no harm."""
    return word[:-1] if len(word) > 3 and word[-2] not in "s.'" else word


@cache
def _acronyms() -> re.Pattern[str]:
    return re.compile(f"\0({'|'.join(_ACRONYMS)})(?=\0)")
