"""Cuts each run of Chinese, Japanese, Korean or Thai into words, with the segmenter of its language."""

import numpy as np

from phrasetide.state.log.numbering import hash_spellings
from phrasetide.state.log.tokens import BREAK, STOP_WORD, Tokens
from phrasetide.support.arrays import Bytes, Ints, Longs, as_text
from phrasetide.support.jit import helper, kernel
from phrasetide.text.characters import characters
from phrasetide.text.languages.chinese import Segmenter
from phrasetide.text.languages.detection import among, tokens_in
from phrasetide.text.languages.libraries import LIBRARIES, cut_words, is_installed
from phrasetide.text.word_rules import MAX_WORD_CHARACTERS

_HAS_LIBRARY = among(*LIBRARIES)
_HIDDEN = -(1 << 20) - BREAK
"""A break that stands in for a run while the Chinese segmenter works."""
_CHARACTERS_AT_ONCE = 1000
_Columns = tuple[np.ndarray, ...]
"""Tokens' starts, ends, hashes and marks."""


def segment(tokens: Tokens, segmenter: Segmenter, languages: Bytes | None) -> Tokens:
    """Cut the runs into words. Without `languages`, all are taken for Chinese."""
    if languages is not None:
        rows, spoken = tokens_in(_HAS_LIBRARY, tokens, languages)
        if len(rows):
            return _segment_by_language(tokens, segmenter, rows, spoken)
    return _segment_chinese(tokens, segmenter)


def replaced(tokens: Tokens, rows: Longs, sizes: Longs, starts: Ints, ends: Ints, marks: Bytes) -> Tokens:
    """Put `sizes[i]` new tokens in place of the one in `rows[i]`. The last three columns describe the new ones."""
    old: _Columns = (tokens.starts, tokens.ends, tokens.hashes, marks_of(tokens))
    new: _Columns = (starts, ends, hash_spellings(tokens.chars, starts, ends), marks)
    columns = tuple(np.empty(len(column) - len(rows) + len(starts), column.dtype) for column in old)
    _splice(old, new, rows, sizes, columns)
    bounds = tokens.bounds + np.append(0, np.cumsum(sizes - 1))[np.searchsorted(rows, tokens.bounds)]
    return Tokens(tokens.chars, columns[0], columns[1], columns[2], bounds, tokens.dropped, columns[3])


def marks_of(tokens: Tokens) -> Bytes:
    return np.zeros(len(tokens.starts), np.uint8) if tokens.marks is None else tokens.marks


def _segment_chinese(tokens: Tokens, segmenter: Segmenter) -> Tokens:
    starts, ends = segmenter.split(tokens.chars, *characters(), tokens.starts, tokens.ends, tokens.bounds)
    return tokens._replace(starts=starts, ends=ends, hashes=hash_spellings(tokens.chars, starts, ends))


def _segment_by_language(tokens: Tokens, segmenter: Segmenter, rows: Longs, spoken: Bytes) -> Tokens:
    """Cut the runs in `rows` with the libraries of the languages `spoken`, and the others as Chinese."""
    run_starts, run_ends = tokens.starts[rows], tokens.ends[rows]
    cuts = np.zeros(len(tokens.chars), np.uint8)
    """The mark of the word that starts at each character."""
    is_uncut = np.zeros(len(rows), np.bool_)
    for language in np.unique(spoken).tolist():
        if is_installed(language):
            _cut_runs(tokens, rows[spoken == language], language, cuts)
        else:
            is_uncut |= spoken == language
    cuts[run_starts[is_uncut]] = STOP_WORD
    starts, runs = _word_starts(cuts, run_starts, run_ends)
    ends = np.minimum(np.append(starts[1:], run_ends[-1]), run_ends[runs])
    marks = np.where(cuts[starts] > 0, cuts[starts], np.uint8(STOP_WORD))

    tokens.starts[rows] = _HIDDEN
    tokens = _segment_chinese(tokens, segmenter)
    rows = np.flatnonzero(tokens.starts == _HIDDEN)
    tokens = replaced(tokens, rows, np.bincount(runs), starts, ends, marks)
    uncut = np.flatnonzero(marks_of(tokens))[is_uncut[runs]]
    return _isolated(tokens, uncut) if len(uncut) else tokens


def _cut_runs(tokens: Tokens, rows: Longs, language: int, cuts: Bytes) -> None:
    """Set `cuts` inside some runs. The library reads from break to break, since the words around a run help it."""
    starts, ends = tokens.starts, tokens.ends
    breaks = np.flatnonzero(starts < 0)
    after = np.unique(np.searchsorted(breaks, rows))
    clauses = zip(starts[breaks[after - 1] + 1].tolist(), ends[breaks[after] - 1].tolist(), strict=True)
    text = as_text(tokens.chars)
    pieces = [
        (at, text[at : min(at + _CHARACTERS_AT_ONCE, stop)])
        for start, stop in clauses
        for at in range(start, stop, _CHARACTERS_AT_ONCE)
    ]
    offsets, marks = np.array(cut_words(language, pieces), np.int32).reshape(-1, 2).T
    if len(offsets):
        inside = offsets < ends[rows][np.searchsorted(starts[rows], offsets, "right") - 1]
        inside &= offsets >= starts[rows[0]]
        cuts[offsets[inside]] = marks[inside]
        # A word of the library's may start before the run, as "Tシャツ" does.
        cuts[starts[rows]] = marks[np.searchsorted(offsets, starts[rows], "right") - 1]


def _word_starts(cuts: Bytes, run_starts: Ints, run_ends: Ints) -> tuple[Ints, Longs]:
    """List where the words start, with more cuts in any that is too long, and the run that each is in."""
    starts = np.union1d(np.flatnonzero(cuts), run_starts)
    runs = np.searchsorted(run_starts, starts, "right") - 1
    sizes = np.minimum(np.append(starts[1:], run_ends[-1]), run_ends[runs]) - starts
    pieces = -(-sizes // MAX_WORD_CHARACTERS)
    steps = np.arange(pieces.sum()) - np.repeat(np.cumsum(pieces) - pieces, pieces)
    return (np.repeat(starts, pieces) + steps * MAX_WORD_CHARACTERS).astype(np.int32), np.repeat(runs, pieces)


def _isolated(tokens: Tokens, rows: Longs) -> Tokens:
    """Put a break between each of these tokens and any word beside it, so that it is part of no phrase."""
    starts = tokens.starts
    places = np.union1d(rows[starts[rows - 1] >= 0], rows[starts[rows + 1] >= 0] + 1)
    others: tuple[np.ndarray, ...] = (tokens.ends, tokens.hashes, marks_of(tokens))
    ends, hashes, marks = (np.insert(column, places, 0) for column in others)
    starts = np.insert(starts, places, -BREAK)
    bounds = tokens.bounds + np.searchsorted(places, tokens.bounds)
    return Tokens(tokens.chars, starts, ends, hashes, bounds, tokens.dropped, marks)


@kernel
def _splice(old: _Columns, new: _Columns, rows: Longs, sizes: Longs, spliced: _Columns) -> None:
    """Copy the old tokens, with the next `sizes[i]` new ones in place of the one in `rows[i]`."""
    size = next_old = next_new = 0
    for index in range(len(rows)):
        size = _append(old, next_old, rows[index], spliced, size)
        size = _append(new, next_new, next_new + sizes[index], spliced, size)
        next_old, next_new = rows[index] + 1, next_new + sizes[index]
    _append(old, next_old, len(old[0]), spliced, size)


@helper
def _append(source: _Columns, start: int, stop: int, target: _Columns, size: int) -> int:
    for step in range(stop - start):
        at, to = np.uint64(start + step), np.uint64(size + step)
        target[0][to], target[1][to], target[2][to], target[3][to] = (
            source[0][at],
            source[1][at],
            source[2][at],
            source[3][at],
        )
    return size + stop - start
