"""The schema of a checkpoint: its tables, and the names of its facts. `rows.py` has the bytes of each row.

These names are on users' disks, so changing one takes a new format and a migration.
"""

FORMAT = 3
"""The schema's version, which is stored as the database's `user_version`."""
APPLICATION_ID = 0x50687254
"""The database has this `application_id` from its first manifest on, so that a lost manifest is noticed."""

# Facts are small named values, each a row of the table `facts`. They are JSON unless noted.

RUN_STATE = "ledger"
"""The inputs' positions, event time, the run's totals, and the settings that shaped the counts."""
SNAPSHOT = "snapshot"
"""The last snapshot, as the bytes that were sent."""
STORIES = "stories"
"""The stories that are being followed, with where each is in its life cycle."""
EVENTS = "events"
"""The outbox: the events that some sink has yet to take, one a line."""
BLOCKED = "blocked"
"""The phrases that were blocked at the time."""
BOILERPLATE = "boilerplate"
"""How often hashed pieces of text have opened and closed each source's documents. It is not JSON."""
ENTRIES = "entries"
"""How many entries the N-gram table had, so that a restart can make it at its full size."""
TOKENS_IN_IMAGE = "tokens in image"
"""How many tokens of the first spans the image has counted already. It is there only with an image."""
MANIFEST = "manifest"
"""The number of commits and a summary of each table. It is the one row that no summary covers."""


def input_memory(name: str) -> str:
    """Name the fact that holds what an input remembers beside its position, in the input's own encoding.

    For a feed that is the items it has seen, which are too many to rewrite with each `RUN_STATE`.
    """
    return f"memory {name}"


def describe(fact: str) -> str:
    """Name a fact as a message to the user should."""
    return "run state" if fact == RUN_STATE else fact


TABLES = ("facts", "spellings", "spans", "examples", "periods", "rejects", "image")
"""The tables that are summarised and verified. Only format 1 has `spellings`, which all its spans shared."""

_DATA = "checksum INTEGER NOT NULL, data BLOB NOT NULL"
"""The last two columns of most tables: the CRC-32 of `data`, and the row's packed contents."""

TABLES_OF_FORMAT_2 = (
    # The window's documents as tokens, a row for each run of them in one time bucket.
    f"CREATE TABLE spans (id INTEGER PRIMARY KEY, bucket INTEGER NOT NULL, tokens INTEGER NOT NULL, {_DATA})",
    "CREATE INDEX spans_by_bucket ON spans (bucket)",
    # The N-gram table in pieces, once a window that never expires has outgrown its memory.
    f"CREATE TABLE image (id INTEGER PRIMARY KEY, {_DATA})",
)
"""The statements for the tables that format 2 brought or changed."""

SCHEMA = (
    f"CREATE TABLE facts (name TEXT PRIMARY KEY, {_DATA})",
    *TABLES_OF_FORMAT_2,
    # The newest documents as they were written, a row for each example chunk.
    f"CREATE TABLE examples (id INTEGER PRIMARY KEY, bucket INTEGER NOT NULL, {_DATA})",
    "CREATE INDEX examples_by_bucket ON examples (bucket)",
    # The hourly counts, a row for each closed hour.
    f"CREATE TABLE periods (id INTEGER PRIMARY KEY, {_DATA})",
    # Where the last rejected records were, and why they were rejected.
    "CREATE TABLE rejects (id INTEGER PRIMARY KEY, input TEXT NOT NULL, position INTEGER NOT NULL, "
    "reason TEXT NOT NULL)",
    f"PRAGMA user_version = {FORMAT}",
)
"""The statements that make an empty state."""
