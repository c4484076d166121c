"""Snapshots as tables for people."""

from rich import box
from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from phrasetide.sinks.base import Sink
from phrasetide.snapshot import Snapshot

_LINES_AROUND_ROWS = 6


def phrase_table(snapshot: Snapshot, title: str | None = None, rows: int | None = None) -> Table:
    window = snapshot.window
    span = f", {window.start} to {window.end}" if window.start else ""
    table = Table(
        title=title, box=box.SIMPLE_HEAD, show_edge=False, title_justify="left", caption_justify="left"
    )
    table.caption = Text(
        f"{window.documents:,} document{'s' * (window.documents != 1)}{span}", no_wrap=True, overflow="ignore"
    )
    table.add_column("#", justify="right")
    table.add_column("phrase", overflow="fold", min_width=min(34, max(6, len(span))))
    for name in ("score", "count", "documents"):
        table.add_column(name, justify="right")
    for row in snapshot.phrases[:rows]:
        table.add_row(
            str(row.rank), Text(row.phrase), f"{row.score:.3f}", f"{row.count:,}", f"{row.documents:,}"
        )
    return table


class LiveTable(Sink):
    """Redraws in place, with as many rows as the terminal holds."""

    name = "the terminal"

    def __init__(self, title: str | None = None) -> None:
        self._title = title
        self._live = Live(console=Console(), auto_refresh=False)

    def send(self, message: bytes) -> None:
        rows = max(1, self._live.console.height - _LINES_AROUND_ROWS)
        self._live.start()
        self._live.update(phrase_table(Snapshot.from_json(message), self._title, rows), refresh=True)

    def close(self) -> None:
        self._live.stop()
