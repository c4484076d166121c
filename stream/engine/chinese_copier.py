"""Keeps a copy of the window's Chinese documents, so that a view can search them on any thread."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from phrasetide.ranking.chinese_text import ChineseText
from phrasetide.ranking.trends.recent import Recent
from phrasetide.state.log.extents import Extent
from phrasetide.state.log.reader import LogReader
from phrasetide.state.log.tokens import document_starts
from phrasetide.state.memory_limit import COPIED_TOKEN_BYTES
from phrasetide.state.ngrams.nodes import LAST_WORD, PARENT
from phrasetide.state.window import Window
from phrasetide.state.window_counts import WindowCounts
from phrasetide.support.arrays import Bools, Ints, code_points
from phrasetide.support.threads import in_groups
from phrasetide.text.languages.chinese import is_ideograph

_BLOCK_TOKENS = 1 << 18


class _Block(NamedTuple):
    """The words of the Chinese documents of some extents, which are known by their starts."""

    starts: frozenset[int]
    is_full: bool
    words: Ints


class ChineseCopier:
    """Copies Chinese documents out of the live window. The main thread owns it.

    Views share its blocks, which never change. So a view copies only the text that is new, and the blocks at the
    window's two ends.
    """

    def __init__(self) -> None:
        self._blocks: list[_Block] = []

    def copy(self, window: Window, counts: WindowCounts, recent: Recent | None) -> ChineseText:
        """Copy the newest documents that fit in memory beside `recent`, or none if no frequent word is Chinese."""
        log, nodes = window.reader(), counts.frequent.nodes[1:]
        frequent = [log.words[word] for word in nodes[nodes[:, PARENT] == 0, LAST_WORD].tolist()]
        extents = log.extents() if _have_han(frequent).any() else []
        room = (window.budget.total - window.stats().bytes) // 3
        room -= COPIED_TOKEN_BYTES * len(recent.tokens) if recent else 0
        fitting = np.searchsorted(4 * np.cumsum([*map(_size, reversed(extents))]), room, "right")
        wanted = {extent.start: extent for extent in extents[len(extents) - fitting :]}

        self._blocks = [block for block in self._blocks if block.is_full and block.starts <= wanted.keys()]
        for block in self._blocks:
            for start in block.starts:
                del wanted[start]
        if wanted:
            has_han = np.append(_have_han(log.words), False)
            self._blocks += [
                _block(log, some, has_han) for some in in_groups(wanted.values(), _size, _BLOCK_TOKENS)
            ]
        return ChineseText([block.words for block in self._blocks], counts.words)


def _size(extent: Extent) -> int:
    return extent.stop - extent.start


def _have_han(words: Sequence[str]) -> Bools:
    """Tell which words have a Chinese character."""
    chars = code_points("\0".join([*words, ""]))
    so_far = np.cumsum(is_ideograph(chars), dtype=np.int32)[chars == 0]
    return np.asarray(np.diff(so_far, prepend=0), np.bool_)


def _block(log: LogReader, extents: list[Extent], has_han: Bools) -> _Block:
    words = log.words_of(log.tokens(extents))
    starts = document_starts(words)
    is_chinese = np.logical_or.reduceat(has_han[words.clip(-1)], starts)
    kept = words[np.repeat(is_chinese, np.diff(starts, append=len(words)))]
    return _Block(frozenset(extent.start for extent in extents), len(words) >= _BLOCK_TOKENS, kept)
