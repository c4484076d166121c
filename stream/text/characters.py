"""Gives each character its kind and its plain form, which is half-width, and simplified if it is Chinese."""

import re
import sys
import unicodedata
from collections import Counter
from typing import NamedTuple

import numpy as np

from phrasetide.support.arrays import Bytes, Chars, as_text, code_points
from phrasetide.text.languages.scripts import RANGES, Script
from phrasetide.text.languages.wordlists import jieba_dictionary
from phrasetide.text.table_cache import cached_table

# The kinds from MARK up make up words that stand between spaces. Kana, Hangul and Thai are of the kind HAN,
# since their words too are found by a segmenter.
SYMBOL, SPACE, NEWLINE, INVISIBLE, EMOJI_TAIL, HAN, MARK, LETTER, LOWER, UPPER, DIGIT = range(11)

FILLER = "\u00ad"
"""An invisible character, which pads a replacement to the length of what it replaces."""

_BY_CATEGORY = {
    **{"Lu": UPPER, "Lt": UPPER, "Ll": LOWER, "Lo": LETTER, "Lm": LETTER, "Nl": UPPER},
    **{"Nd": DIGIT, "Mn": MARK, "Mc": MARK, "Zs": SPACE, "Cf": INVISIBLE},
}
_LOOKALIKES = {"’": "'", "ʼ": "'", "‐": "-", "‑": "-", "•": "·", "‧": "·", "・": "·", "．": "。", "，": "、"}


class Characters(NamedTuple):
    """Two tables by code point: each character's kind, and the code point of its plain form."""

    kinds: Bytes
    plain: Chars


@cached_table(Characters)
def characters() -> Characters:
    kinds = np.zeros(sys.maxunicode + 1, np.uint8)
    plain = np.arange(sys.maxunicode + 1, dtype=np.uint32)
    for code in range(0x30000):
        kinds[code] = _BY_CATEGORY.get(unicodedata.category(chr(code)), SYMBOL)
        if len(normal := unicodedata.normalize("NFKC", chr(code))) == 1:
            plain[code] = ord(normal)
    for first, last in RANGES[Script.HAN]:
        kinds[first : last + 1] = HAN
    simplified = _simplified(np.flatnonzero(kinds == HAN))
    for first, last in (*RANGES[Script.KANA], *RANGES[Script.HANGUL], *RANGES[Script.THAI]):
        kinds[first : last + 1] = HAN
    kinds[0x3131:0x318F] = SYMBOL  # Hangul letters that stand alone, as in "ㅋㅋ", are emoticons
    kinds[0xFE00:0xFE0E] = kinds[0xE0000:0xE0200] = INVISIBLE  # glyph variants, and the tags of flags
    for chars, kind in (
        ("\t", SPACE),
        ("\n\r", NEWLINE),
        ("\u200c", MARK),
        ("\ufe0e\ufe0f\u20e3", EMOJI_TAIL),
    ):
        kinds[code_points(chars)] = kind
    kinds[code_points("\u3164\uffa0")] = SPACE  # Hangul fillers are letters that show as blanks
    plain[code_points("".join(_LOOKALIKES))] = code_points("".join(_LOOKALIKES.values()))
    return Characters(kinds, simplified[plain])


def to_plain(text: str) -> str:
    return as_text(characters().plain[code_points(text)])


def encodable(text: str) -> str:
    """Put a replacement character for each lone surrogate, which UTF-8 cannot hold."""
    return re.sub("[\ud800-\udfff]", "\ufffd", text)


def _simplified(han: np.ndarray) -> Chars:
    """Map traditional characters to simplified, one to one, so that word boundaries fit both texts."""
    from opencc import OpenCC

    convert = OpenCC("t2s").convert
    # Some characters are traditional in one word and simplified in another: 乾燥, but 乾隆.
    kept: Counter[str] = Counter()
    pairs = zip(map(chr, han), convert("\n".join(map(chr, han))).split("\n"), strict=True)
    changes = {old: new for old, new in pairs if old != new and len(new) == 1}
    for word, frequency, _ in jieba_dictionary():
        if len(word) > 1 and not changes.keys().isdisjoint(word):
            for old, new in zip(word, convert(word), strict=False):
                kept[old] += frequency if old == new else -frequency
    table = np.arange(sys.maxunicode + 1, dtype=np.uint32)
    for old, new in changes.items():
        if kept[old] <= 0:
            table[ord(old)] = ord(new)
    return table
