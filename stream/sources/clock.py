"""The present time, as a window should see it: a jump of the system's clock does not move it at once."""

import logging
import time

from phrasetide.sources.times import CLOCK_TOLERANCE, wall_clock

log = logging.getLogger(__name__)

BELIEVED_AFTER = 3_600_000
"""A jump forwards that lasts this long was a correction."""


class SteadyClock:
    """Follows the system's clock through small steps, and keeps its own time through large ones."""

    def __init__(self) -> None:
        self.skew = 0
        """How far the system's clock was ahead at the last reading, if it has jumped."""
        self._offset = wall_clock() - _elapsed()
        self._jumped_at: int | None = None

    def now(self) -> int:
        elapsed = _elapsed()
        skew = wall_clock() - elapsed - self._offset
        is_believed = skew > 0 and self._jumped_at is not None and elapsed - self._jumped_at > BELIEVED_AFTER
        if abs(skew) <= CLOCK_TOLERANCE or is_believed:
            if self._jumped_at is not None:
                log.warning("following the system's clock again")
            self.skew, self._offset, self._jumped_at = 0, self._offset + skew, None
        else:
            if self._jumped_at is None:
                self._jumped_at = elapsed
                log.warning(
                    "the system's clock has jumped by %+d s; the window does not follow it", skew // 1000
                )
            self.skew = skew
        return elapsed + self._offset


def _elapsed() -> int:
    """In milliseconds. On Linux the monotonic clock leaves out the time that the machine sleeps."""
    asleep = 0.0
    if hasattr(time, "CLOCK_BOOTTIME"):
        asleep = time.clock_gettime(time.CLOCK_BOOTTIME) - time.clock_gettime(time.CLOCK_MONOTONIC)
    return int(1000 * (time.monotonic() + asleep))
