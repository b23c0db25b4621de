import os

import pytest

from meshplan_cli.backend import Backend
from meshplan_cli.live_backend import LiveBackend
from tests.cli.shell import Shell, needs_git
from tests.rpc.running import LocalServer


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """In an empty folder, with none of the user's own settings and no cluster to reach."""
    for name in os.environ:
        if name.startswith(("NOMAD_", "CONSUL_", "VAULT_", "MESHPLAN_", "GIT_", "NO_COLOR")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    monkeypatch.setenv("MESHPLAN_DEBUG", "1")
    monkeypatch.chdir(tmp_path)
    return Shell()


@pytest.fixture(scope="module")
def server():
    with LocalServer() as running:
        yield running


@pytest.fixture(params=["folders", pytest.param("git", marks=needs_git)])
def compare(request, shell):
    """Plans `edits` on top of `files`."""

    def run(files, edits, flags=""):
        if request.param == "git":
            shell.commit(files)
            shell.write(edits)
            return shell.run(f"plan --against HEAD {flags}")
        for side, content in (("old", files), ("new", files), ("new", edits)):
            shell.write(content, side)
        return shell.run(f"plan old new {flags}")

    return run


@pytest.fixture
def sent(shell, monkeypatch):
    """Runs a command, and gives the job files of its requests that are more than probes."""
    real, files = {kind: kind.call for kind in (Backend, LiveBackend)}, []

    def call(self, method, request):
        request = list(request) if method == "PlanFleet" else request
        for one in [one.file for one in request] if method == "PlanFleet" else [request]:
            jobs = (getattr(one, side, None) for side in ("current", "desired", "job"))
            files.extend(given.file for given in jobs if given and given.file.name)
        return real[type(self)](self, method, request)

    def run(line, stdin=""):
        files.clear()
        done = shell.run(line, stdin)
        assert done.code == 0, done.err
        return list(files)

    for kind in real:
        monkeypatch.setattr(kind, "call", call)
    return run
