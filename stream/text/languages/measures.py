"""The words for dates, numbers and units in other languages, from the Unicode CLDR as Babel has it."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from phrasetide.state.log.tokens import CONTENT_WORD, LANGUAGES, MARK_BASE
from phrasetide.support.arrays import Bytes, Hashes
from phrasetide.text.fold import fold_words
from phrasetide.text.keys import locate, word_keys
from phrasetide.text.languages.lexicon import WordClass
from phrasetide.text.table_cache import cached_table

_PERIODS = [f"duration-{name}" for name in "year month week day hour minute second".split()]
_UNITS = ["concentr-percent", "length-kilometer", "mass-kilogram"]
_WORD = re.compile(r"[^\s\d{}.'%]+")


class Measures(NamedTuple):
    """The sorted keys of folded words, and the `WordClass` of each."""

    keys: Hashes
    classes: Bytes


def foreign_classes(keys: Hashes) -> Bytes:
    """Give the class of each foreign word, which is unknown unless it is a time, a number or a unit."""
    known, places = locate(keys, measures().keys)
    classes: Bytes = known * measures().classes[places]
    return classes


@cached_table(Measures)
def measures() -> Measures:
    from babel import Locale, localedata

    classes: dict[str, WordClass] = {}
    for code in filter(localedata.exists, set(LANGUAGES) - {"und", "en", "zh"}):
        locale = Locale(code)
        calendar = [names[form]["wide"] for names in (locale.months, locale.days) for form in names]
        for word_class, patterns in (
            (WordClass.NUMBER, [locale.compact_decimal_formats]),
            (WordClass.UNIT, _quantities(_UNITS, code)),
            (WordClass.TIME, calendar + _quantities(_PERIODS, code)),
        ):
            for words in map(_WORD.findall, _texts(patterns)):
                # A name of several words, as Vietnamese has, is made of words that mean other things alone.
                if len(words) == 1 and (len(words[0]) > 2 or not words[0].isascii()):
                    classes[words[0]] = min(word_class, classes.get(words[0], word_class))
    words = sorted(classes)
    keys = word_keys(fold_words([word + chr(MARK_BASE + CONTENT_WORD) for word in words])).keys
    order = np.argsort(keys, kind="stable")
    return Measures(keys[order], np.array([classes[word] for word in words], np.uint8)[order])


def _quantities(units: list[str], code: str) -> list[str]:
    """Write some amounts of each unit, which bring out its plural forms."""
    from babel.units import format_unit

    return [format_unit(amount, unit, locale=code) for unit in units for amount in (1, 2, 5, 11, 100)]


def _texts(data: Any) -> Iterator[str]:
    """Yield the text of every pattern in some nested locale data."""
    if isinstance(data, Mapping | list):
        for each in data.values() if isinstance(data, Mapping) else data:
            yield from _texts(each)
    else:
        yield getattr(data, "pattern", data)
