"""Tell the listeners of an intervention. One that fails spoils neither the verdict nor the others."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import Any

from headway._core.verdict import Intervention
from headway._faults import FaultLog
from headway.listeners._logging import log_intervention


class Listeners:
    def __init__(self, listeners: Iterable[Callable[[Intervention], object]], faults: FaultLog) -> None:
        self._listeners = (log_intervention, *listeners)
        self._faults = faults
        self._tasks: set[Any] = set()  # An event loop holds its tasks only weakly.

    def tell(self, event: Intervention) -> None:
        """An async listener runs on this thread's event loop if there is one, and otherwise here and now."""
        for pending in self._called(event):
            import asyncio  # Slow to import, and few listeners need it.

            try:
                loop = asyncio.get_running_loop()
            except RuntimeError:
                with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:  # Leaves the thread's loop as set.
                    runner.run(self._awaited(pending))
            else:
                self._tasks.add(task := loop.create_task(self._awaited(pending)))
                task.add_done_callback(self._tasks.discard)

    async def atell(self, event: Intervention) -> None:
        for pending in self._called(event):
            await self._awaited(pending)

    def _called(self, event: Intervention) -> Iterator[Awaitable[object]]:
        for listener in self._listeners:
            try:
                result = listener(event)
            except Exception as error:
                self._faults.report("a listener", error)
            else:
                if isinstance(result, Awaitable):
                    yield result

    async def _awaited(self, pending: Awaitable[object]) -> None:
        try:
            await pending
        except Exception as error:
            self._faults.report("a listener", error)
