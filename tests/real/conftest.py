import pytest

from tests.lab import tools


@pytest.fixture(scope="session", autouse=True)
def _isolated_network():
    tools.require_isolated_network()
