"""Private. Logs the guard's own faults, without flooding the log when one persists."""

from collections.abc import Callable
from time import monotonic
from typing import Final

_QUIET_SECONDS: Final = 60


class FaultLog:
    def __init__(self, on_fault: Callable[[str, Exception], object] | None = None) -> None:
        self._on_fault = on_fault
        self._last: dict[tuple[str, type], tuple[float, int]] = {}

    def report(self, where: str, error: BaseException) -> None:
        """Log each kind of fault at most once a minute, with the number that were passed over."""
        if self._on_fault is not None and isinstance(error, Exception):
            try:
                self._on_fault(where, error)
                return
            except Exception as second:
                where, error = "on_fault", second
        import logging  # Slow to import, and most hook processes log nothing.

        kind, now = (where, type(error)), monotonic()
        logged_at, passed_over = self._last.get(kind, (float("-inf"), 0))
        if now - logged_at < _QUIET_SECONDS:
            self._last[kind] = (logged_at, passed_over + 1)
            return
        self._last[kind] = (now, 0)
        more = f" ({passed_over} more since the last report)" if passed_over else ""
        logging.getLogger("headway").error(
            "fault in %s, so the agent goes on unhindered: %r%s", where, error, more, exc_info=error
        )
