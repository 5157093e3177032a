import pytest

from tests.running import running_daemon


@pytest.fixture(scope="module")
def default_daemon(tmp_path_factory):
    with running_daemon(tmp_path_factory.mktemp("default")) as daemon:
        yield daemon
