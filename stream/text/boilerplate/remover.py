"""Takes boilerplate out of batches of texts, and remembers what it has learnt of their sources."""

import zlib
from collections.abc import Sequence

import numpy as np

from phrasetide.support.arrays import as_text, code_points
from phrasetide.text.boilerplate import memory
from phrasetide.text.boilerplate.names import filter_of
from phrasetide.text.boilerplate.parts import GAP, Columns
from phrasetide.text.boilerplate.rule import blank_boilerplate
from phrasetide.text.characters import characters
from phrasetide.text.markup import strip_tags_and_links

_MARGIN = "\0" * 8
_GAP = "\0" * GAP
_MAX_NAME_CHARACTERS = 100


class BoilerplateRemover:
    """Learns from documents in the order given what their sources put around them. One thread at a time may use it.

    >>> titles = [f"{news} - Harbour Post" for news in ("Port strike ends", "Rain is due", "A bridge opens")]
    >>> BoilerplateRemover().strip(titles, [None] * 3, [None] * 3)[2].split()
    ['A', 'bridge', 'opens', '-']
    """

    def __init__(self, stored: bytes = b"") -> None:
        """Start afresh, or from what `to_bytes` gave."""
        self._table = memory.from_bytes(stored[8:])
        self._watched = filter_of(self._table)
        self.documents = int.from_bytes(stored[:8]) % (1 << 62)
        """How many documents it has learnt from."""

    def to_bytes(self) -> bytes:
        return self.documents.to_bytes(8) + memory.to_bytes(self._table)

    def strip(
        self, texts: list[str], titles: Sequence[object], sources: Sequence[object], *, learn: bool = True
    ) -> list[str]:
        """Give the texts with breaks and spaces in place of their boilerplate, so that no character moves.

        A title is the start of its text. Without `learn`, the documents are forgotten afterwards.
        """
        if not texts:
            return texts
        rows = {source: row for row, source in enumerate(dict.fromkeys(sources))}
        names = [str(source or "").strip()[:_MAX_NAME_CHARACTERS] for source in rows]
        lengths = np.fromiter(map(len, texts + names), np.int64, len(texts) + len(names))
        starts = np.append(0, np.cumsum(lengths + len(_GAP))) + len(_MARGIN)
        chars = code_points(strip_tags_and_links(_MARGIN + _GAP.join([*texts, *names, _MARGIN]))).copy()
        hashes = [zlib.crc32(ascii(name).encode()) + 1 if name else 0 for name in names]
        title_lengths = (
            [len(title) if isinstance(title, str) else 0 for title in titles] if any(titles) else 0
        )
        own_rows = (
            np.fromiter(map(rows.__getitem__, sources), np.int64)
            if len(rows) > 1
            else np.zeros(len(texts), np.int64)
        )
        columns = Columns(
            chars,
            *characters(),
            starts[: len(texts) + 1],
            starts[: len(texts)] + np.minimum(title_lengths, lengths[: len(texts)]),
            own_rows,
            np.column_stack([hashes, starts[len(texts) : -1], starts[len(texts) + 1 :] - GAP]),
            self._table if learn else self._table.copy(),
            self._watched,
            np.zeros(len(texts), np.uint64),
        )
        changed = np.zeros(len(texts), np.bool_)
        blank_boilerplate(columns, self.documents, changed)
        self.documents += len(texts) * learn
        stripped, edges = list(texts), starts.tolist() if changed.any() else []
        for row in np.flatnonzero(changed).tolist():
            stripped[row] = as_text(chars[edges[row] : edges[row + 1] - GAP])
        return stripped
