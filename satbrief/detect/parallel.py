"""Runs calls side by side, and gives their results in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def in_order(call: Callable[[T], R], items: Iterable[T], threads: int, ahead: int) -> Iterator[R]:
    """Items are taken at most `ahead` of the results. Executor.map would take them all at once."""
    if threads == 1:
        yield from map(call, items)
        return
    pool = ThreadPoolExecutor(threads)
    running: deque[Future[R]] = deque()
    try:
        for item in items:
            running.append(pool.submit(call, item))
            if len(running) > ahead:
                yield running.popleft().result()
        for future in running:
            yield future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
