"""Read a document's time, in epoch milliseconds."""

import re
import time
from collections.abc import Sequence
from datetime import UTC, date, datetime
from functools import lru_cache

import numpy as np

from phrasetide.settings import MINUTE
from phrasetide.state.arrays import Longs
from phrasetide.state.timeline import UNDATED

UNREADABLE, AMBIGUOUS = UNDATED + 1, UNDATED + 2
CLOCK_TOLERANCE = 5 * MINUTE

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NAIVE_EPOCH = datetime(1970, 1, 1)
_EARLIEST = -30_610_224_000_000  # the year 1000; earlier times are placeholders for "none"
_BLANKS = frozenset({"", "null", "none", "n/a", "na", "nan", "nat", "-"})
_NUMBER = re.compile(r"-?\d{1,20}(?:\.\d*)?(?:e\+?\d\d?)?", re.IGNORECASE)
_DAY_AND_MONTH = re.compile(r"(?<![\d:./-])(\d\d?)([./-])(\d\d?)\2(?:\d{4}|\d\d)(?!\d)")
# Some feeds translate the day and the month, as in "Seg, 24 Set 2018 19:42:40 -0300".
_LOCAL_RFC_822 = re.compile(r"[^\W\d]+\.?, (\d\d?) ([^\W\d]+)\.? (\d{4}.*)")
_TRANSLATIONS = "ene gen janv,fev fév févr,mär mrz mars,abr avr,mai mag,"
_TRANSLATIONS += "giu juin,lug juil,ago août,set,out ott okt,,dez dic déc"
_MONTHS = {
    name: english
    for names, english in zip(
        _TRANSLATIONS.split(","), "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(), strict=True
    )
    for name in names.split()
}
_CHINESE_DATE = str.maketrans({"年": "-", "月": "-", "日": " ", "时": ":", "分": ":", "秒": ""})
_HOURS_AHEAD = {
    "UT": 0,
    "EST": -5,
    "EDT": -4,
    "CST": -6,
    "CDT": -5,
    "MST": -7,
    "MDT": -6,
    "PST": -8,
    "PDT": -7,
}
_HOURS_AHEAD |= {"UTC": 0, "GMT": 0, "Z": 0, "CET": 1, "CEST": 2, "BST": 1, "HKT": 8, "SGT": 8, "JST": 9}


def wall_clock() -> int:
    return time.time_ns() // 1_000_000


def read_times(values: Sequence[object]) -> Longs:
    """UNDATED where there is none or it lies in the future, and UNREADABLE or AMBIGUOUS where it is bad."""
    return without_future(np.fromiter(map(_read, values), np.int64, len(values)))


def without_future(times: Longs) -> Longs:
    return np.where(times > wall_clock() + CLOCK_TOLERANCE, UNDATED, times)


def _read(value: object) -> int:
    if isinstance(value, str):
        if value[4:5] == "-":
            try:
                return _from_datetime(datetime.fromisoformat(value))
            except ValueError:
                pass
        return _read_text(value.strip()) if len(value) < 100 else UNREADABLE
    if isinstance(value, int | float | np.number) and not isinstance(value, bool):
        return _from_epoch(value) if -1e20 < value < 1e20 else UNDATED
    if value is None or value != value:  # pandas marks a missing time by one that differs from itself
        return UNDATED
    if isinstance(value, date):
        return _from_datetime(
            value if isinstance(value, datetime) else datetime(value.year, value.month, value.day)
        )
    return UNREADABLE


def _from_datetime(moment: datetime) -> int:
    elapsed = moment - (_EPOCH if moment.tzinfo else _NAIVE_EPOCH)
    milliseconds = round(elapsed.total_seconds() * 1e6) // 1000
    return milliseconds if milliseconds > _EARLIEST else UNDATED


def _from_epoch(number: float | np.number) -> int:
    """The unit shows in the size: 10^11 seconds are the year 5138, and as many milliseconds 1973."""
    milliseconds = float(number) * 1000
    while abs(milliseconds) >= 1e14:
        milliseconds /= 1000
    return round(milliseconds) if milliseconds > _EARLIEST else UNDATED


@lru_cache(maxsize=4096)
def _read_text(text: str) -> int:
    if text.lower() in _BLANKS:
        return UNDATED
    if _NUMBER.fullmatch(text) and not re.fullmatch(r"(19|20)\d\d[01]\d[0-3]\d(\d{6})?", text):
        return _read(float(text))
    if (order := _DAY_AND_MONTH.search(text)) and order[2] != ".":
        first, second = int(order[1]), int(order[3])
        if first != second and max(first, second) <= 12:
            return AMBIGUOUS
    from dateutil import parser

    if local := _LOCAL_RFC_822.fullmatch(text):
        text = f"{local[1]} {_MONTHS.get(local[2].lower(), local[2])} {local[3]}"

    # "GMT+8" is eight hours ahead to those who type it, and behind to dateutil.
    text = re.sub(r"(?:GMT|UTC)(?=[+-]\d)|\(.*\)$", "", text.translate(_CHINESE_DATE).rstrip(": "))
    try:
        moment = parser.parse(
            text, default=datetime(1, 1, 1), dayfirst=bool(order and order[2] == "."), tzinfos=_offset
        )
        return _from_datetime(moment) if moment.year > 1 else UNREADABLE
    except (ValueError, ArithmeticError, KeyError):
        return UNREADABLE


def _offset(zone: str | None, seconds: int | None) -> int:
    return seconds if seconds is not None else _HOURS_AHEAD[zone or "UTC"] * 3600
