from contextlib import closing

import pytest

from satbrief.replay.memory import Memory


@pytest.fixture(scope="session")
def memory():
    with closing(Memory()) as shared:
        yield shared
