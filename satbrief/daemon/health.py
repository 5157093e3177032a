"""Waiting, and knowing whether every task still makes progress."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import anyio

_LONGEST_REST_S = 600
_task: ContextVar[str] = ContextVar("task", default="")


class Bell:
    """Wakes the tasks that are resting on it. A ring that nobody hears is not remembered."""

    def __init__(self) -> None:
        self._event: anyio.Event | None = None

    def ring(self) -> None:
        if self._event:
            self._event.set()
            self._event = None

    async def wait(self) -> None:
        self._event = self._event or anyio.Event()
        await self._event.wait()


class Health:
    """Each task says when it will next be heard from. One that is overdue is stalled."""

    def __init__(self) -> None:
        self._due_s: dict[str, float] = {}

    def enrol(self, name: str) -> None:
        _task.set(name)
        self.expect(0)

    def expect(self, within_s: float) -> None:
        if _task.get():
            self._due_s[_task.get()] = anyio.current_time() + within_s

    @contextmanager
    def excused(self) -> Iterator[None]:
        """For a wait that is no sign of a hang: it has its own time limit, or it is for the outside world."""
        self.expect(math.inf)
        try:
            yield
        finally:
            self.expect(0)

    async def rest(self, seconds: float = _LONGEST_REST_S, bell: Bell | None = None) -> None:
        """Sleep until the bell rings or the time is up. It may end early, so check again."""
        seconds = min(max(seconds, 0), _LONGEST_REST_S)
        self.expect(seconds)
        if bell is None:
            await anyio.sleep(seconds)
        else:
            with anyio.move_on_after(seconds):
                await bell.wait()
        self.expect(0)

    def stalled(self, grace_s: float) -> list[str]:
        return [name for name, due_s in self._due_s.items() if anyio.current_time() > due_s + grace_s]
