"""Work that need not be done twice, within a replay or across many."""

import tempfile
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, TypeVar, TypeVarTuple

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


class Memory:
    """A file is known by its path, so no image may change while this lasts."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="satbrief-")
        self._results: dict[Hashable, Any] = {}
        self.folder = Path(self._folder.name)
        """For files that outlast one replay, such as drawings."""
        self.answers: dict[Hashable, Any] = {}
        """The worker's. The invariants never read these."""

    def recall(self, function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        if (key := (function, arguments)) not in self._results:
            self._results[key] = function(*arguments)
        result: T = self._results[key]
        return result

    def close(self) -> None:
        self._folder.cleanup()
