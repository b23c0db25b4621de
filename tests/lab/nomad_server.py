"""Starts a throwaway Nomad server on loopback, and speaks HTTP and RPC to it."""

from __future__ import annotations

import http.client
import http.server
import itertools
import json
import os
import re
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

import msgpack

from tests.lab.nodes import Json

SERVER_CONFIG = """
bind_addr            = "127.0.0.1"
data_dir             = "%(data_dir)s"
log_level            = "WARN"
disable_update_check = true
ports {
  http = %(http)d
  rpc  = %(rpc)d
  serf = %(serf)d
}
advertise {
  http = "127.0.0.1"
  rpc  = "127.0.0.1"
  serf = "127.0.0.1"
}
limits {
  http_max_conns_per_client = 0
  rpc_max_conns_per_client  = 0
}
server {
  enabled          = true
  bootstrap_expect = 1
  # Simulated nodes never send a heartbeat.
  heartbeat_grace        = "24h"
  failover_heartbeat_ttl = "24h"
}
consul {
  address          = "127.0.0.1:%(stub)d"
  auto_advertise   = false
  server_auto_join = false
  client_auto_join = false
}
vault {
  enabled = true
  address = "http://127.0.0.1:%(stub)d"
  %(vault)s
}
"""
_PORTS = itertools.count(10000)


class NomadError(Exception):
    """Nomad refused a request; the message is Nomad's own text."""


class _ConsulStub(http.server.BaseHTTPRequestHandler):
    """Registering an ingress or terminating gateway makes the server write a
    Consul config entry, and fails if it cannot. Accept writes, hold nothing."""

    def handle(self) -> None:
        with suppress(ConnectionError):  # the server is killed in mid-request
            super().handle()

    def do_PUT(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"true")

    def do_GET(self) -> None:
        self.send_error(404)

    def log_message(self, format: str, *args: Any) -> None:
        pass


def _free_ports(count: int) -> list[int]:
    """From below the range that the kernel hands out, and never twice, so that servers which
    start side by side cannot lose a port to each other or to a connection."""
    ports: list[int] = []
    while len(ports) < count:
        with suppress(OSError), socket.create_server(("127.0.0.1", port := next(_PORTS))):
            ports.append(port)
    return ports


class Server:
    """One throwaway server. `config` is HCL that is laid over its settings when it starts."""

    def __init__(self, binary: str | None = None, config: str = "") -> None:
        self.binary = binary or os.environ["NOMAD_BIN"]
        banner = subprocess.check_output([self.binary, "version"], text=True)
        self.version: str = re.findall(r"\d+\.\d+\.\d+", banner)[0]
        self.version_info = tuple(map(int, self.version.split(".")))
        self.config = config
        self.headers: dict[str, str] = {}  # of every HTTP request
        self.index_seen = 0  # the highest index that a reply has told
        self._http_port, self._rpc_port, self._serf_port = _free_ports(3)
        self.address = f"http://127.0.0.1:{self._http_port}"  # for NOMAD_ADDR
        self._local = threading.local()  # one HTTP and one RPC connection a thread
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        try:
            self._start()
        except BaseException:
            self._cleanup.close()
            raise
        return self

    def __exit__(self, *exc: object) -> None:
        self._cleanup.close()

    def _start(self) -> None:
        home = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="nomad-lab-")))
        stub = http.server.ThreadingHTTPServer(("127.0.0.1", 0), _ConsulStub)
        threading.Thread(target=stub.serve_forever, daemon=True).start()
        self._cleanup.callback(stub.server_close)
        self._cleanup.callback(stub.shutdown)
        self._home, self.log = home, home / "log"
        identity = 'default_identity {\n aud = ["vault.io"]\n ttl = "1h"\n }'
        (home / "server.hcl").write_text(
            SERVER_CONFIG
            % {
                "data_dir": home / "data",
                "http": self._http_port,
                "rpc": self._rpc_port,
                "serf": self._serf_port,
                "stub": stub.server_port,
                "vault": identity if self.version_info >= (1, 7) else 'token = "unused"',
            }
        )
        self.launch()

    def kill(self, *, and_erase: bool = False) -> None:
        """End the server as a crash would. Erased, it is launched next with no past."""
        self.process.kill()
        self.process.wait()
        self._local, self.index_seen = threading.local(), 0
        if and_erase:
            # The keystore stays, since before 1.9 a snapshot is of no use without it.
            shutil.rmtree(self._home / "data" / "server" / "raft")

    def launch(self) -> None:
        """Start the server's process, always on the same ports, and wait until it answers."""
        (self._home / "more.hcl").write_text(self.config)
        files = [f"-config={self._home / name}" for name in ("server.hcl", "more.hcl")]
        self.process = subprocess.Popen(
            [self.binary, "agent", *files],
            stdout=self._cleanup.enter_context(self.log.open("a")),
            stderr=subprocess.STDOUT,
            # Keep the caller's CONSUL_*, VAULT_* and NOMAD_* settings away from it.
            env={k: v for k, v in os.environ.items() if k == "PATH" or k.startswith("GO")},
        )
        self._cleanup.callback(self.process.wait)
        self._cleanup.callback(self.process.kill)

        def ready() -> bool:
            if self.process.poll() is not None:
                raise RuntimeError("nomad exited:\n" + self.log.read_text())
            try:
                self.http("GET", "/v1/jobs")  # answers once there is a leader
                # The keyring signs node and workload identities, and comes up later.
                return self.version_info < (1, 7) or bool(
                    self.http("GET", "/.well-known/jwks.json")["keys"]
                )
            except (OSError, NomadError):
                return False

        wait_until(ready, 90, "the server to start")

    # Transport

    def http(self, method: str, path: str, body: Any = None) -> Any:
        """Call the HTTP API and return the decoded reply."""
        data, _ = self.exchange(method, path, body and json.dumps(body).encode())
        return json.loads(data) if data else None

    def exchange(self, method: str, path: str, body: bytes | None = None) -> tuple[bytes, int]:
        """The reply's bytes, and its index for a later blocking query."""
        if not hasattr(self._local, "http"):
            self._local.http = http.client.HTTPConnection("127.0.0.1", self._http_port)
            self._cleanup.callback(self._local.http.close)
        try:
            self._local.http.request(method, path, body, self.headers)
            response = self._local.http.getresponse()
            data = response.read()
        except OSError:
            self._local.http.close()  # the next call reconnects
            raise
        if response.status != 200:
            raise NomadError(data.decode().strip())
        index = int(response.getheader("X-Nomad-Index") or 0)
        self.index_seen = max(self.index_seen, index)
        return data, index

    def rpc(self, method: str, body: Json) -> Any:
        """Call a server RPC: a header and a body each way, both msgpack."""
        if not hasattr(self._local, "rpc"):
            sock = socket.create_connection(("127.0.0.1", self._rpc_port))
            self._cleanup.callback(sock.close)
            sock.sendall(b"\x01")  # selects plain, unmultiplexed Nomad RPC
            self._local.rpc = sock, msgpack.Unpacker(sock.makefile("rb", 0), raw=True)
        sock, replies = self._local.rpc
        header = {"ServiceMethod": method, "Seq": 0}
        sock.sendall(msgpack.packb(header) + msgpack.packb({"Region": "global", **body}))
        error, reply = next(replies)[b"Error"], next(replies)
        if error:
            raise NomadError(error.decode())
        self.index_seen = max(self.index_seen, (reply or {}).get(b"Index", 0))
        return reply

    def hang_up(self) -> None:
        """End this thread's RPC connection. A server keeps the one that a node last spoke on, and
        crashes if it uses that to call the node, as it does to release a CSI volume."""
        sock, _ = self._local.rpc
        del self._local.rpc
        sock.close()

    # The whole cluster

    def last_index(self) -> int:
        """The index of the last write of any kind. While it stays, the cluster is still."""
        return int(self.http("GET", "/v1/agent/self")["stats"]["raft"]["last_log_index"])

    def write_until(self, index: int) -> None:
        """Raise the cluster's index by writes that change no job, node or allocation."""
        while self.last_index() < index:
            self.http("POST", "/v1/namespace/filler", {"Name": "filler"})

    def save(self) -> bytes:
        """Everything the server knows, for restore()."""
        return self.exchange("GET", "/v1/operator/snapshot")[0]

    def restore(self, state: bytes) -> None:
        """Go back to a saved state: same nodes, same allocations, same IDs."""
        self.exchange("PUT", "/v1/operator/snapshot", state)

    def configure_scheduler(self, preemption: Json | None = None, **fields: Any) -> None:
        """Change the scheduler configuration, as in SchedulerAlgorithm="spread"."""
        path = "/v1/operator/scheduler/configuration"
        config = self.http("GET", path)["SchedulerConfig"] | fields
        config["PreemptionConfig"] |= preemption or {}
        self.http("PUT", path, config)


def wait_until(done: Callable[[], bool], timeout: float, what: str, pause: float = 0.02) -> None:
    deadline = time.monotonic() + timeout
    while not done():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(pause)
