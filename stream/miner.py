"""The phrase miner as a Python object. `docs/python.md` is its manual."""

from collections.abc import Sequence
from datetime import tzinfo
from numbers import Integral
from pathlib import Path
from typing import Any, Literal, Self, overload

from phrasetide.engine.engine import Engine
from phrasetide.engine.mentions import Tagger
from phrasetide.schema import Explanation, Mention, Snapshot
from phrasetide.service.embedded import EmbeddedRun
from phrasetide.settings import TAGGED_PHRASES, Duration, File, PhraseList, Settings
from phrasetide.sources.python import DocumentsLike
from phrasetide.state.checkpoint.scratch import ScratchStore
from phrasetide.support.clock import SYSTEM_CLOCK, Clock
from phrasetide.support.errors import PhrasetideError, SettingsError

_PLACEMENT = ("workers", "ray_address")
"""The keywords that say where the work is done, which a state does not store."""
_EVERY_PHRASE = (1 << 31) - 1


class Miner:
    """Counts the phrases of documents, and ranks them on request. Use it from one thread at a time.

    Each keyword is the option of the same name in `docs/commands.md`, but that `window` is "all" by default.
    `block`, `watch`, `alias` and `user_dict` take a file's path, or its lines as a list.

    >>> miner = Miner(min_pmi=0)
    >>> miner.add(f"The heat pump is in house {number}." for number in range(3))
    >>> miner.transform(["the heat pump broke"])
    [['the', 'heat_pump', 'broke']]
    """

    def __init__(
        self,
        *,
        window: Duration = "all",
        recent: Duration | None = None,
        min_count: int | None = None,
        min_words: int | None = None,
        max_words: int = Settings.max_words,
        min_pmi: float = Settings.min_pmi,
        scorer: Literal["quality", "paper"] = "quality",
        kb: File | Sequence[File] = (),
        keep_copies: bool = False,
        block: PhraseList | None = None,
        watch: PhraseList | None = None,
        alias: PhraseList | None = None,
        segmenter: Literal["rjieba", "jieba"] = "rjieba",
        user_dict: PhraseList | None = None,
        text_field: str | None = None,
        time_field: str | None = None,
        time_zone: str | tzinfo | None = None,
        date_order: Literal["dmy", "mdy", "ymd"] | None = None,
        author_field: str | None = None,
        memory: str | int = Settings.memory,
        workers: int = 1,
        ray_address: str | None = None,
        clock: Clock = SYSTEM_CLOCK,
    ) -> None:
        options = {name: value for name, value in locals().items() if name != "self"}
        self._run: EmbeddedRun | None = EmbeddedRun.new(Engine.from_options(**options))
        self._placement: dict[str, Any] = {name: options[name] for name in _PLACEMENT}

    @classmethod
    def load(cls, path: File, **changes: Any) -> Self:
        """Load a state folder that `save` or `phrasetide run` has written. The folder is only read.

        The miner has the settings that were stored, but for any keywords of `Miner` that are given here.
        """
        miner = cls.__new__(cls)
        miner._restore(ScratchStore.copy_of(Path(path)), changes)
        return miner

    def save(self, path: File) -> None:
        """Write a state folder, which `load` and the commands `run`, `top` and `explain` open.

        It replaces an earlier save, but not the state of a `run` that has read more than this miner has.
        """
        self._open_run.save(Path(path))

    def add(self, documents: DocumentsLike) -> None:
        """Count strings, mappings with the fields of a document, token lists, or the rows of a data frame.

        A list or a frame that is far out of order is sorted by time.
        If the iterable raises an error, the documents that it gave before that still count.
        """
        self._open_run.add(documents)

    def snapshot(self, top: int | None = 50) -> Snapshot:
        """Rank the phrases of the window as it is now. With `top=None` it lists them all."""
        return self._open_run.snapshot(_limit(top))

    def explain(self, phrase: str, top: int | None = 50) -> Explanation:
        """Say why a phrase is where it is in a list of `top`, or which rule keeps it off."""
        return self._open_run.explain(phrase, _limit(top))

    @overload
    def transform(self, texts: str, top: int | None = ..., *, delimiter: str = ...) -> list[str]: ...  # type: ignore[overload-overlap]
    @overload
    def transform(
        self, texts: DocumentsLike, top: int | None = ..., *, delimiter: str = ...
    ) -> list[list[str]]: ...
    def transform(
        self, texts: DocumentsLike, top: int | None = TAGGED_PHRASES, *, delimiter: str = "_"
    ) -> list[str] | list[list[str]]:
        """Cut each text into words, with each of the `top` best phrases joined into one token.

        Words keep their spelling, and punctuation is left out. The texts themselves are not counted.
        """
        return self.tagger(top).transform(texts, delimiter=delimiter)

    def tag(self, text: str, top: int | None = TAGGED_PHRASES) -> list[Mention]:
        """Find where the `top` best phrases stand in a text. The text itself is not counted."""
        return self.tagger(top).tag(text)

    def tagger(self, top: int | None = TAGGED_PHRASES) -> Tagger:
        """Make a tagger of the `top` best phrases, which stay as they are now while the miner goes on."""
        return self.engine.tagger(_limit(top))

    @property
    def rejects(self) -> dict[str, int]:
        """How many of the documents given to `add` were rejected, by reason."""
        return self._open_run.rejects()

    @property
    def engine(self) -> Engine:
        """The engine, with every added document counted. It is for phrasetide's own use, and may change."""
        return self._open_run.settled_engine()

    def close(self) -> None:
        """End the miner's threads and free its memory. It cannot be used afterwards."""
        if run := self._run:
            self._run = None
            run.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    def __getstate__(self) -> tuple[bytes, dict[str, Any]]:
        return self._open_run.to_bytes(), self._placement

    def __setstate__(self, state: tuple[bytes, dict[str, Any]]) -> None:
        self._restore(ScratchStore.from_bytes(state[0]), state[1])

    def __repr__(self) -> str:
        if not self._run:
            return "<Miner, closed>"
        engine = self.engine
        documents = engine.settled_window().totals.documents
        return f"<Miner of {documents:,} document{'s' * (documents != 1)}, window={engine.settings.window!r}>"

    def _restore(self, store: ScratchStore, changes: dict[str, Any]) -> None:
        self._run = EmbeddedRun.restored(store, changes)
        self._placement = {name: changes[name] for name in _PLACEMENT if name in changes}

    @property
    def _open_run(self) -> EmbeddedRun:
        if not self._run:
            raise PhrasetideError("this miner is closed; make a new one, or load a saved one")
        return self._run


def _limit(top: int | None) -> int:
    if top is not None and not isinstance(top, Integral):
        raise SettingsError(f"top is {top!r}; give a whole number, or None")
    return _EVERY_PHRASE if top is None else int(top)
