"""A meshplan command with all that it is run on: job files, servers, and a cluster's stand-in."""

import json
import os
import shlex
import shutil
import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.released.cluster import first_replies, stand_in, whole_consul, whole_nomad
from tests.released.history import FIRST, RECORDED
from tests.rpc.certificates import make_credentials

INPUTS = Path(__file__).with_name("inputs")
PATIENCE = 120  # seconds; only a failing test waits so long
SERVE_FLAGS = (
    "--listen 127.0.0.1:0 --workers 2 --max-calls 8 --max-message-mib 4 --tls-cert keys/server"
    " --tls-key keys/server.key --tls-client-ca keys/ca --token-file keys/token --drain-delay 0"
    " --metrics-listen 127.0.0.1:0 --grace 1 --log-level info --allow-unauthenticated"
    " --call-timeout 600 --idle-timeout 60"
)


class Site(ExitStack):
    def __init__(self, folder, command, **variables):
        super().__init__()
        self.folder, self._command = Path(folder, "work"), command
        own = ("NOMAD_", "CONSUL_", "MESHPLAN_", "GIT_", "NO_COLOR")
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith(own)}
        self.environment |= variables | {"GIT_CONFIG_GLOBAL": os.devnull}

    def __enter__(self):
        shutil.copytree(INPUTS, self.folder)
        shutil.copytree(RECORDED / FIRST / "replies", self.folder / "replies")
        (self.folder / "recorded").symlink_to(RECORDED)
        (self.folder / "keys").mkdir()
        make_credentials(self.folder / "keys")
        (self.folder / "keys/token").write_text("a-token\n")
        if shutil.which("git"):
            self._make_repository()
        with ExitStack() as held:
            self.addresses = {
                "server": held.enter_context(self._serving("--listen 127.0.0.1:0")),
                "secure": held.enter_context(self._serving(SERVE_FLAGS)),
                "nomad": held.enter_context(stand_in(first_replies("nomad"))),
                "consul": held.enter_context(stand_in(first_replies("consul"))),
                "whole_nomad": held.enter_context(stand_in(whole_nomad())),
                "whole_consul": held.enter_context(stand_in(whole_consul())),
                "nobody": held.enter_context(_unanswered()),
            }
            self.push(held.pop_all())
        self.environment["NOMAD_ADDR"] = f"http://{self.addresses['nobody']}"
        return self

    def run(self, line):
        """A line of the shell, in which `{server}` and the like stand for addresses."""
        script = f'meshplan() {{ command {shlex.join(self._command)} "$@"; }}; '
        # An audit would try Consul's default address. A plan reads only a Consul that is named, and
        # is INCOMPLETE if that does not answer.
        consul = {"CONSUL_HTTP_ADDR": self.addresses["nobody"]} if "meshplan audit" in line else {}
        return subprocess.run(
            ["sh", "-c", script + line.format(**self.addresses)],
            cwd=self.folder,
            env=self.environment | consul,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )

    def _make_repository(self):
        repository = shutil.copytree(INPUTS / "before", self.folder / "repository")
        git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.com"]
        for line in ("init -q -b main", "add -A", "commit -qm before", "rm -qr ."):
            subprocess.run([*git, *line.split()], env=self.environment, check=True)
        shutil.copytree(INPUTS / "after", repository, dirs_exist_ok=True)

    @contextmanager
    def _serving(self, flags):
        command = [*self._command, "serve", *flags.split()]
        options = {"cwd": self.folder, "env": self.environment, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, text=True, **options) as process:
            drain = threading.Thread(target=process.stderr.read)
            try:
                first = process.stderr.readline()
                drain.start()
                assert '"listening"' in first, first
                yield json.loads(first)["address"]
            finally:
                process.terminate()
                drain.join(PATIENCE)
        assert process.returncode == 0


@contextmanager
def _unanswered():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"
