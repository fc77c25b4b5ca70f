"""The corrections that the guard gave for lost updates, until a shared store has them.

This process applies them with its next read or update of that conversation. Meanwhile a thread keeps trying to write
them, since the next call may go to another process.
"""

from _thread import allocate_lock  # threading.Lock, without the import of threading.
from collections.abc import Callable
from time import monotonic, sleep
from typing import TYPE_CHECKING, Any, Final, NamedTuple

from headway._stores.forks import watch_forks

if TYPE_CHECKING:
    from threading import Thread

Correction = tuple[Callable[..., object], tuple[Any, ...]]

_MOST_CONVERSATIONS: Final = 10_000
_MOST_CORRECTIONS: Final = 64
_RETRY_SECONDS: Final = 0.05
_GIVE_UP_SECONDS: Final = 3600


class Missed(NamedTuple):
    """What one conversation is owed."""

    corrections: list[Correction]
    write: Callable[[str], None]
    applied_in: set[bytes]
    """States that have them already. Applied twice, the start of a turn would drop its first call."""


class Backlog:
    """What one database is owed by this process, whichever of its guards missed it."""

    def __init__(self) -> None:
        self._owed: dict[str, Missed] = {}
        self._lock = allocate_lock()
        self._thread: Thread | None = None
        self._give_up_at = 0.0
        self.get = self._owed.get
        watch_forks(self)

    def add(self, key: str, correction: Correction, write: Callable[[str], None]) -> None:
        """`write(key)` must bring the store up to date, or raise."""
        from threading import Thread

        with self._lock:
            earlier = self._owed[key].corrections if key in self._owed else []
            corrections = [*(each for each in earlier if each != correction), correction]
            self._owed[key] = Missed(corrections[-_MOST_CORRECTIONS:], write, set())
            if len(self._owed) > _MOST_CONVERSATIONS:
                del self._owed[next(iter(self._owed))]
            self._give_up_at = monotonic() + _GIVE_UP_SECONDS
            if self._thread is None or not self._thread.is_alive():  # None lives on in a forked child.
                self._thread = Thread(target=self._keep_trying, name="headway-missed", daemon=True)
                self._thread.start()

    def settle(self, key: str, missed: Missed) -> None:
        """Unless more was missed meanwhile."""
        with self._lock:
            if self._owed.get(key) is missed:
                del self._owed[key]

    def before_fork(self) -> None:
        self._lock.acquire()

    def after_fork(self) -> None:
        self._lock.release()

    def _keep_trying(self) -> None:
        while True:
            sleep(_RETRY_SECONDS)
            with self._lock:
                if not self._owed or monotonic() > self._give_up_at:
                    self._thread = None
                    return
                owed = list(self._owed.items())
            # Any order will do but a fixed one, in which a dead shard of a cluster would hold up the others.
            first = int(monotonic() * 1e6) % len(owed)
            for key, missed in owed[first:] + owed[:first]:
                try:
                    missed.write(key)
                except Exception:  # The call that missed it has reported the fault.
                    break
                self.settle(key, missed)


BACKLOGS: Final[dict[object, Backlog]] = {}


def backlog_of(database: object) -> Backlog:
    return BACKLOGS.get(database) or BACKLOGS.setdefault(database, Backlog())
