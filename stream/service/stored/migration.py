"""Bring a state of an earlier format up to date. Until a run does so, it is read as it is."""

from collections.abc import Iterable

from phrasetide.engine.engine import Engine
from phrasetide.engine.memory import MEGABYTE
from phrasetide.service.stored.recut import SEGMENTATION, Recutter
from phrasetide.service.stored.run_state import RunState
from phrasetide.sources.protocol import Source
from phrasetide.sources.stored import upgraded_names, without_feed_keys
from phrasetide.state.checkpoint.records import FORMAT, TOKENS_IN_IMAGE
from phrasetide.state.checkpoint.store import Recut, Store
from phrasetide.state.examples import Examples
from phrasetide.state.window import Window
from phrasetide.support.errors import StateError


def migrate(store: Store, run_state: RunState, engine: Engine, sources: Iterable[Source]) -> None:
    """Rewrite a store of an earlier format or segmentation in one transaction, once the engine has loaded it.

    The run state is changed to match.
    """
    if store.format == FORMAT and run_state.segmentation == SEGMENTATION:
        return
    window = engine.settled_window()
    # Version 0.1.0 had no memory limit, so its counts are exact, and must not be pruned for good.
    if store.format == 1 and window.overflow():
        more = window.budget.total * (1.25 * window.overflow() - 1)
        needed = -(-int(engine.settings.memory_bytes + more) // (10 * MEGABYTE)) * 10
        raise StateError(
            f"the state in {store.folder} does not fit in --memory {engine.settings.memory}, and would be pruned; "
            f"give --memory {needed}MB for this first run"
        )
    memories = run_state.attach_memories(store)
    renamed = _hide_feed_keys(store, run_state, window, sources) if store.format < FORMAT else {}
    recut = None
    if run_state.segmentation != SEGMENTATION:
        changes = engine.take_changes() if store.fact(TOKENS_IN_IMAGE) else None
        recut = Recut(Recutter(engine.segmenter, engine.settings).span, changes)
        run_state.segmentation = SEGMENTATION
    store.migrate(run_state.facts(memories), renamed, window.examples, recut)


def _hide_feed_keys(
    store: Store, run_state: RunState, window: Window, sources: Iterable[Source]
) -> dict[str, str]:
    """Take the keys in feeds' URLs out of the inputs' names and the examples. Returns the new name of each old one."""
    positions = run_state.totals.positions
    renamed = upgraded_names([*positions, *(each.input for each in store.rejects())])
    for name, position in positions.items():
        position.name = renamed[name]
    run_state.totals.positions = {position.name: position for position in positions.values()}
    urls = [url for source in sources for url in source.secret_urls()]
    window.examples = Examples(without_feed_keys(window.examples, renamed, urls))
    return renamed
