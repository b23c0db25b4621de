import pytest

from meshplan_server.reader import api
from tests.cli.conftest import sent, server, shell
from tests.live.site import Site

__all__ = ["sent", "server", "shell"]


@pytest.fixture(autouse=True)
def retries_without_pauses(monkeypatch):
    monkeypatch.setattr(api, "PAUSES", (0, 0))


@pytest.fixture
def site(shell, monkeypatch):
    return Site(monkeypatch)
