"""Keeps an adapter's own faults out of the run."""

from types import TracebackType

from headway._faults import FaultLog

_faults = FaultLog()


class Shield:
    """Logs and drops an exception. The user's code and the framework's never run inside one."""

    def __init__(self, where: str) -> None:
        self._where = where

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> bool:
        if not isinstance(error, Exception):
            return False
        _faults.report(self._where, error)
        return True
