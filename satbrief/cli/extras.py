"""Commands that need more than a board has installed."""

from collections.abc import Iterator
from contextlib import contextmanager

from satbrief.errors import UsageError


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Put the imports inside."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UsageError(
            f'This needs {error.name}. Install the {extra} extra: pip install "satbrief[{extra}]"'
        ) from None
