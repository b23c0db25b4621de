import pytest

from meshplan_server.reader import api, kept
from tests.cli.conftest import sent, server, shell
from tests.live.changing import ChangingSite, Served
from tests.live.site import Site
from tests.rpc.running import eventually

__all__ = ["sent", "server", "shell"]


@pytest.fixture(autouse=True)
def retries_without_pauses(monkeypatch):
    monkeypatch.setattr(api, "PAUSES", (0, 0))


@pytest.fixture
def site(shell, monkeypatch):
    return Site(monkeypatch)


@pytest.fixture
def nomad(shell, monkeypatch):
    changing = ChangingSite(monkeypatch)
    yield changing
    changing.end_streams()


@pytest.fixture
def served(nomad, monkeypatch):
    """It checks Nomad only for a call, so that a test can tell what each call has read."""
    monkeypatch.setattr(kept, "_SHORTEST_PAUSE_SECONDS", 3600)
    monkeypatch.setattr(kept, "_LONGEST_PAUSE_SECONDS", 3600)
    with Served() as running:
        eventually(lambda: running.cluster.status().read_at)
        yield running
