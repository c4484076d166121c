"""The limits on the size of input, and on what it may hold. `docs/operations/limits.md` has the table."""

MB = 1 << 20

MAX_DOCUMENT_CHARACTERS = 16 * MB
MAX_RECORD_BYTES = 4 * MAX_DOCUMENT_CHARACTERS
"""The size in UTF-8 of a line, a row of a table, or a value in a JSON array."""
LONG_RECORD = MB
"""A record of this many bytes is measured before it is parsed. This is no limit."""
MAX_VALUES = 1_000_000
"""The most values in one record. Each costs far more in memory than in the file."""

MAX_GAP_BYTES = 1024 * MB
MAX_EMPTY_LINES = 2_000_000
"""The most empty lines between two records. A spreadsheet may save all of its 1,048,576 rows."""

MAX_UNZIP_WINDOW_BYTES = 2048 * MB
"""The most of its own output that a zstd or xz file may need at hand. Its packer has chosen how much it does."""
MAX_SHARED_BYTES = 256 * MB
"""The size of a workbook's strings and styles, which are held in memory while its rows stream."""
MAX_FOLDER_FILES = 1_000_000

MAX_FEED_BYTES = 20 * MB
MAX_TAGS = 1_000_000
"""The most tags in a feed. A bare & counts as one."""
MAX_XML_DEPTH = 1000
MAX_PROLOG_BYTES = 64 << 10
MAX_PROLOG_LINES = 2000
MAX_ITEMS = 100_000
MAX_FEEDS = 2000

MAX_LIST_LINE_BYTES = MB
MAX_CONFIG_BYTES = MB
MAX_LIST_BYTES = 16 * MB
MAX_LISTED = 200_000
MAX_KNOWLEDGE_BYTES = 1024 * MB
