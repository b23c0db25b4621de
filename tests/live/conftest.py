import pytest

from tests.cli.conftest import sent, server, shell
from tests.live.site import Site

__all__ = ["sent", "server", "shell"]


@pytest.fixture
def site(shell, monkeypatch):
    return Site(monkeypatch)
