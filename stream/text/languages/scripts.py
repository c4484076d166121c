"""The writing systems: their characters, and the languages that are written in each."""

import sys
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phrasetide.state.log.tokens import LANGUAGES
from phrasetide.support.arrays import Bytes
from phrasetide.text.table_cache import cached_table


class Script(IntEnum):
    """A writing system. Those from HAN on need a segmenter."""

    NONE = 0
    LATIN = 1
    OTHER = 2
    """One in which no language with a stop list is written."""
    ARABIC = 3
    ARMENIAN = 4
    BENGALI = 5
    CYRILLIC = 6
    DEVANAGARI = 7
    GREEK = 8
    GUJARATI = 9
    HEBREW = 10
    HAN = 11
    KANA = 12
    HANGUL = 13
    THAI = 14


RANGES = {
    Script.OTHER: ((0x700, 0x1CFF),),
    Script.LATIN: (
        (0x41, 0x5A),
        (0x61, 0x7A),
        (0xC0, 0x2AF),
        (0x1E00, 0x1EFF),
        (0xFB00, 0xFB06),
        (0xFF21, 0xFF5A),
    ),
    Script.ARABIC: ((0x620, 0x65F), (0x66E, 0x6EF), (0x750, 0x77F), (0xFB50, 0xFDCF), (0xFE70, 0xFEFC)),
    Script.ARMENIAN: ((0x531, 0x588),),
    Script.BENGALI: ((0x980, 0x9E5),),
    Script.CYRILLIC: ((0x400, 0x52F),),
    Script.DEVANAGARI: ((0x900, 0x963),),
    Script.GREEK: ((0x370, 0x3FF), (0x1F00, 0x1FFF)),
    Script.GUJARATI: ((0xA80, 0xAE5),),
    Script.HEBREW: ((0x5D0, 0x5F2),),
    Script.HAN: ((0x3007, 0x3007), (0x3400, 0x4DBF), (0x4E00, 0x9FFF), (0xF900, 0xFAFF), (0x20000, 0x323AF)),
    Script.KANA: (
        *((0x3005, 0x3006), (0x3041, 0x3096), (0x3099, 0x309A), (0x309D, 0x309F)),
        *((0x30A1, 0x30FA), (0x30FC, 0x30FF), (0xFF66, 0xFF9F)),
    ),
    Script.HANGUL: ((0x1100, 0x11FF), (0xAC00, 0xD7A3)),
    Script.THAI: ((0xE01, 0xE3A), (0xE40, 0xE4E)),
}
"""The first and last code points of each script's stretches. Where two overlap, the later one holds."""

_NOT_LATIN = {
    Script.OTHER: "und",
    Script.ARABIC: "ar fa ku ur",
    Script.ARMENIAN: "hy",
    Script.BENGALI: "bn",
    Script.CYRILLIC: "ru bg uk",
    Script.DEVANAGARI: "hi mr",
    Script.GREEK: "el",
    Script.GUJARATI: "gu",
    Script.HEBREW: "he",
    Script.HAN: "zh ja",
    Script.KANA: "ja",
    Script.HANGUL: "ko",
    Script.THAI: "th",
}
WRITTEN_IN = {script: codes.split() for script, codes in _NOT_LATIN.items()}
"""The languages of each script. The first is assumed until a text shows otherwise."""
WRITTEN_IN[Script.LATIN] = [code for code in LANGUAGES if code not in " ".join(_NOT_LATIN.values()).split()]

_JAPANESE_ONLY, _RARE_IN_JAPANESE, _CHINESE_ONLY = 1, -1, -2
_FIRST_RARE = {"shift_jis": b"\x98\x9f", "gb2312": b"\xd8\xa1", "big5": b"\xc9\x40"}
"""Each national character set has its common characters first, and the rare ones from this code on."""


class Scripts(NamedTuple):
    """Two tables by code point: each character's `Script`, and its evidence for Japanese against Chinese."""

    of: Bytes
    usage: NDArray[np.int8]


@cached_table(Scripts)
def scripts() -> Scripts:
    of, usage = np.zeros(sys.maxunicode + 1, np.uint8), np.zeros(sys.maxunicode + 1, np.int8)
    for script, ranges in RANGES.items():
        for first, last in ranges:
            of[first : last + 1] = script
    # The national character sets tell the Japanese 気 from the Chinese 气 and 氣.
    for code in range(0x4E00, 0xA000):
        japanese, *chinese = codes = [chr(code).encode(name, "ignore") for name in _FIRST_RARE]
        common = [b"" < each < rare for each, rare in zip(codes, _FIRST_RARE.values(), strict=True)]
        if bool(japanese) != any(chinese):
            usage[code] = _JAPANESE_ONLY if japanese else _CHINESE_ONLY
        elif any(common) and not common[0]:
            usage[code] = _RARE_IN_JAPANESE
    return Scripts(of, usage)
