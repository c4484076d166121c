"""Splits a line of a block, watch or alias list into its phrases."""

import re

_SEPARATOR = r"=>|[=＝,，;；、\t|]"
_THOUSANDS = r"(?<=\d),(?=\d{3}(?!\d))"
_BEFORE_ABBREVIATION = r", (?=(?:(?:[A-Z]\.)+[A-Z]|DC|Inc|Ltd|LLC|Jr|Sr)\.?\s*$)"
_QUOTED = r' *+["“][^"“”]*+["”] *+(?=$|SEPARATOR)'
_CELLS = [
    re.compile(f"({_QUOTED}|(?:{inner}|(?!SEPARATOR).)*+)(?:SEPARATOR|$)".replace("SEPARATOR", _SEPARATOR))
    for inner in (_THOUSANDS, f"{_THOUSANDS}|{_BEFORE_ABBREVIATION}")
]


def phrases_of(line: str, *, keep_abbreviations: bool = False) -> list[str]:
    """Split a line at its separators, but not inside quotes or a number.

    With `keep_abbreviations`, a comma before an abbreviation that ends the line is no separator either.

    >>> phrases_of('$63,000 = "Paris, Texas", USA, U.S.')
    ['$63,000', 'Paris, Texas', 'USA', 'U.S.']
    >>> phrases_of("Washington, D.C.", keep_abbreviations=True)
    ['Washington, D.C.']
    """
    cells = _CELLS[keep_abbreviations].findall(line.strip())
    return [phrase for cell in cells if (phrase := " ".join(cell.split()).strip('"“” '))]
