"""Ask real Traefik which routes it builds from the tags of services.

`traefik()` runs it with its providers for Consul's catalog and for Nomad's, and with its version
check and usage statistics off. The registrations come from the jobs of a `MeshLab` that has a real
Consul, or from `catalogs()`, which needs no job. Both need a network namespace with only loopback.
"""

import contextlib
import http.client
import json
import re
import subprocess
import tempfile
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

from tests.lab import tools
from tests.lab.consul_agent import plain_consul
from tests.lab.consul_stand_in import REAL_CONSUL_URL
from tests.lab.mesh_lab import NOMAD_URL
from tests.lab.polling import Api, fetch, wait_for

# The protocol of each entry point. Requests are sent only to "web".
ENTRY_POINTS = {"web": "tcp", "websecure": "tcp", "db": "tcp", "dns": "udp"}
_PORTS = {"web": 8000, "traefik": 8081}
_MARK = "lab-mark"
_QUICKLY = 0.05  # seconds between two looks


def release_of(binary):
    said = subprocess.run([binary, "version"], capture_output=True, text=True, check=True).stdout
    return re.search(r"Version:\s+(\S+)", said)[1]


class Setup(NamedTuple):
    """A release of Traefik with its settings."""

    binary: str = tools.TRAEFIK
    entry_points: dict = ENTRY_POINTS
    exposed_by_default: bool = False
    connect_by_default: bool = False
    from_file: dict | None = None  # what its file provider defines
    refresh: str = "100ms"

    def settings(self, file):
        provider = {"exposedByDefault": self.exposed_by_default, "refreshInterval": self.refresh}
        connect = {"connectAware": True, "connectByDefault": self.connect_by_default}
        return {
            "global": {"checkNewVersion": False, "sendAnonymousUsage": False},
            "api": {"insecure": True},
            "log": {"level": "ERROR"},
            "entryPoints": {
                name: {"address": f"127.0.0.1:{_PORTS.get(name, 0)}/{protocol}"}
                for name, protocol in (self.entry_points | {"traefik": "tcp"}).items()
            },
            "providers": {
                "providersThrottleDuration": "10ms",
                "file": {"filename": str(file), "watch": False},
                "consulCatalog": provider | connect | {"endpoint": {"address": REAL_CONSUL_URL}},
                "nomad": provider | {"endpoint": {"address": NOMAD_URL}},
            },
        }


@contextlib.contextmanager
def traefik(setup):
    """Runs Traefik, and gives the path of its log."""
    with tempfile.TemporaryDirectory(prefix="traefik") as folder:
        # JSON is YAML too.
        settings, parts, log = (Path(folder, name) for name in ("traefik.yml", "file.yml", "log"))
        parts.write_text(json.dumps(setup.from_file or {}))
        settings.write_text(json.dumps(setup.settings(parts)))
        command = [setup.binary, f"--configFile={settings}"]
        with (
            log.open("wb") as out,
            subprocess.Popen(command, env={}, cwd=folder, stdout=out, stderr=out) as process,
        ):
            try:
                wait_for("Traefik", built, pause=_QUICKLY)
                yield log
            except TimeoutError as error:
                error.add_note(f"Traefik's log ends: {log.read_text()[-2000:]}")
                raise
            finally:
                process.kill()


def built():
    """What the running Traefik has built, by kind ("routers", "tcpServices", ...) and name."""
    status, body = fetch("GET", f"http://127.0.0.1:{_PORTS['traefik']}/api/rawdata")
    return json.loads(body) if status == 200 else {}


def get(host):
    """The status and body of a request. It is 404 without a route, and 502 without a listener."""
    connection = http.client.HTTPConnection("127.0.0.1", _PORTS["web"], timeout=30)
    with contextlib.closing(connection):
        connection.request("GET", "/", headers={"Host": host})
        reply = connection.getresponse()
        return reply.status, reply.read().decode()


class Instance(NamedTuple):
    """One registration, at whose address nothing listens."""

    name: str
    tags: tuple[str, ...]
    address: str
    port: int
    provider: str = "consul"
    sidecar: "Instance | None" = None  # Consul gives it its name, and tags if it has none


class Catalogs:
    """A real Consul's catalog and a stand-in for Nomad's, which hold what they are given."""

    def __init__(self):
        self.in_nomad = defaultdict(list)
        self._consul = Api(REAL_CONSUL_URL, "X-Consul-Token", "")
        self._in_consul = []

    def hold(self, instances):
        """Replaces all registrations."""
        self.in_nomad.clear()
        while self._in_consul:
            self._consul("PUT", f"/v1/agent/service/deregister/{self._in_consul.pop()}")
        tags = ("traefik.enable=true", "traefik.consulcatalog.connect=false")
        marks = [
            Instance(_MARK, tags, "127.0.0.1", 1, provider) for provider in ("consul", "nomad")
        ]
        for number, instance in enumerate([*instances, *marks]):
            self._register(f"instance-{number}", instance)

    def _register(self, id_, instance):
        def fields(one):
            return {"Tags": one.tags, "Address": one.address, "Port": one.port}

        body = fields(instance) | {"ID": id_}
        if instance.provider == "nomad":
            self.in_nomad[instance.name].append(body | {"ServiceName": instance.name})
            return
        if instance.sidecar:
            # Without a check of its own, it gets one from Consul that fails.
            check = {"Check": {"TTL": "1h", "Status": "passing"}}
            body["Connect"] = {"SidecarService": fields(instance.sidecar) | check}
        self._consul("PUT", "/v1/agent/service/register", body | {"Name": instance.name})
        self._in_consul.append(id_)

    def read(self, setup):
        """What a new Traefik builds, or None if some tag makes it panic and build nothing."""
        marks = {f"{_MARK}@consulcatalog", f"{_MARK}@nomad"}  # they show that it has read both
        with traefik(setup._replace(refresh="1h")) as log:

            def has_panicked():
                return b"Error in Go routine" in log.read_bytes()

            def is_done():
                return marks <= built()["routers"].keys() or has_panicked()

            wait_for("the routes", is_done, 60, _QUICKLY)
            return None if has_panicked() else built()


def _nomad_stand_in(services):
    """It answers the two calls that Traefik makes. Unlike Nomad, it lists tags in their order."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            if url.path == "/v1/services":
                stubs = [
                    {"ServiceName": name, "Tags": [tag for one in found for tag in one["Tags"]]}
                    for name, found in services.items()
                ]
                reply = [{"Services": stubs}]
            else:
                found = services[unquote(url.path.removeprefix("/v1/service/"))]
                wanted = re.findall('"(.*)"', parse_qs(url.query).get("filter", [""])[0])
                reply = [one for one in found if set(wanted) <= set(one["Tags"])]
            self.send_response(200)
            self.send_header("X-Nomad-Index", "1")
            self.send_header("X-Nomad-LastContact", "0")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *_):
            pass

    return HTTPServer(("127.0.0.1", urlsplit(NOMAD_URL).port), Handler)


@contextlib.contextmanager
def catalogs():
    tools.require_isolated_network()
    held = Catalogs()
    with plain_consul(), _nomad_stand_in(held.in_nomad) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield held
        finally:
            server.shutdown()
