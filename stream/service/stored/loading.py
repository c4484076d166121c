"""Load a state's window into a new engine, to ask about it or to go on with it in Python."""

from collections.abc import Collection
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from phrasetide.engine.engine import Engine
from phrasetide.engine.story_tracker import StoryTracker
from phrasetide.service.stored.published import Published
from phrasetide.service.stored.run_state import RunState
from phrasetide.state.checkpoint.reader import StateReader
from phrasetide.support.errors import StateError

_OF_THE_INPUT = ("text_field", "time_field", "author_field", "date_order", "time_zone")
_LISTS = ("block", "watch", "alias")


class Loaded(NamedTuple):
    """An engine as it was at a checkpoint, with the rest of that checkpoint."""

    engine: Engine
    run_state: RunState
    stories: StoryTracker


def load(reader: StateReader, **changes: Any) -> Loaded:
    """Count a checkpoint's window anew, under its own settings but for `changes`."""
    if (run_state := RunState.load(reader)) is None:
        raise StateError(f"{reader.folder} holds no checkpoint yet; try again once the miner has started")
    published, options = Published.load(reader), run_state.settings | changes
    # As in a run, a list that has turned bad stops nothing, so long as it is known what must stay blocked.
    is_strict = bool(changes.keys() & _LISTS or (options.get("block") and not published.blocked))
    engine = Engine.from_options(**options, strict_lists=is_strict)
    engine.lists.keep_blocked(published.blocked)
    run_state.adopt(engine, reader.folder)
    engine.resume(run_state.bucket, run_state.time, run_state.saved(reader, engine))
    return Loaded(engine, run_state, published.stories)


def load_as_published(folder: Path) -> Loaded:
    """Load a state for reading, with the window where its last snapshot had it. A miner may be running on it."""
    with closing(StateReader(folder)) as reader:
        loaded = load(reader)
    for _ in loaded.engine.ingester.conclude():
        pass
    return loaded


def lent_settings(folder: Path, given: Collection[str]) -> dict[str, Any]:
    """Read the settings that a run takes from a state that Python has saved. Any other folder gives none.

    Those that are `given` to the run are left out, and so are those that say how to read the miner's own input.
    """
    try:
        with closing(StateReader(folder)) as reader:
            run_state = RunState.load(reader)
    except StateError:  # if it is damaged, the run says so when it opens it
        return {}
    if not (run_state and run_state.lends_settings):
        return {}
    left_out = {*given, *_OF_THE_INPUT, *["recent"] * ("window" in given)}
    return {name: value for name, value in run_state.settings.items() if name not in left_out}
