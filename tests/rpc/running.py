"""Real servers for tests: in this process with stand-in methods, or as `meshplan serve`."""

import contextlib
import json
import os
import queue
import subprocess
import sys
import threading
import time
import urllib.request

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc
from prometheus_client.parser import text_string_to_metric_families

from meshplan.v1.plan_service_pb2 import PlanFleetRequest
from meshplan.v1.plan_service_pb2_grpc import PlanServiceStub
from meshplan_server.api.methods import METHODS
from meshplan_server.rpc.access import read_access
from meshplan_server.rpc.counters import Counters
from meshplan_server.rpc.listening import Endpoints, reserve, resolve
from meshplan_server.rpc.server import Server
from meshplan_server.rpc.settings import Settings
from tests.support import example, job_input

PATIENCE = 60  # seconds; only a failing test waits so long
SERVE = (sys.executable, "-m", "meshplan_cli", "serve")
BEFORE = job_input(example("upstream-port", "before"), "before.nomad.hcl")
AFTER = job_input(example("upstream-port", "after"), "after.nomad.hcl")
SERVING, NOT_SERVING = (
    health_pb2.HealthCheckResponse.SERVING,
    health_pb2.HealthCheckResponse.NOT_SERVING,
)


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value


def health(channel, service=""):
    request = health_pb2.HealthCheckRequest(service=service)
    return health_pb2_grpc.HealthStub(channel).Check(request, timeout=PATIENCE).status


def new_channel(address):
    """With a connection of its own, and gRPC's default limits."""
    return grpc.insecure_channel(address, [("grpc.use_local_subchannel_pool", 1)])


class OpenFleet:
    """A PlanFleet call that stays in flight until `finish`."""

    def __init__(self, channel):
        self._requests = queue.SimpleQueue()
        self.call = PlanServiceStub(channel).PlanFleet(iter(self._requests.get, None))
        self.call.add_callback(lambda: self._requests.put(None))

    def finish(self):
        self._requests.put(PlanFleetRequest(file={"current": BEFORE, "desired": AFTER}))
        self._requests.put(None)
        return list(self.call)


class LocalServer:
    """Keyword arguments are settings, or stand-ins for methods. It is its own log."""

    def __init__(self, **given):
        methods = {name: given.pop(name, real) for name, real in METHODS.items()}
        settings = Settings(**{"listen": "127.0.0.1:0", "grace": 0, **given})
        self._held = contextlib.ExitStack()
        addresses = filter(None, (settings.listen, settings.http_listen))
        endpoints = Endpoints(*(reserve(resolve(one), self._held) for one in addresses))
        self.address, self.records, self.counters = endpoints.grpc.addresses[0], [], Counters()
        self.http = endpoints.http and endpoints.http.addresses[0]
        access = read_access(settings)
        self._server = Server(settings, endpoints, access, self.counters, self, methods)
        self.drain, self.replace_access = self._server.drain, self._server.replace_access
        self._server.follow_cluster()
        self.channel = self._held.enter_context(new_channel(self.address))
        self.stub = PlanServiceStub(self.channel)

    def write(self, level, event, **fields):
        self.records.append({"level": level, "event": event, **fields})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._held.close()
        self.drain()


class ServerProcess:
    def __init__(self, *flags, command=(*SERVE, "--listen", "127.0.0.1:0"), **variables):
        self.process = subprocess.Popen(
            [*command, *map(str, flags)], stderr=subprocess.PIPE, env=os.environ | variables
        )
        self.lines = []
        self.reader = threading.Thread(target=self._read, daemon=True)
        self.reader.start()
        # A worker may log before its supervisor does.
        eventually(lambda: b'"listening"' in b"".join(self.lines) or not self.reader.is_alive())
        assert b'"listening"' in b"".join(self.lines), self.lines
        [self.listening] = self.events("listening")
        self.address, self.http = self.listening["address"], self.listening["http"]

    def _read(self):
        with self.process.stderr as log:
            for line in log:
                self.lines.append(line)

    def events(self, event):
        return [one for one in map(json.loads, self.lines[:]) if one["event"] == event]

    def metric(self, name, **labels):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{self.listening['metrics']}/metrics") as reply:
            families = text_string_to_metric_families(reply.read().decode())
        samples = [one for family in families for one in family.samples]
        [value] = [one.value for one in samples if (one.name, one.labels) == (name, labels)]
        return value

    def stop(self):
        self.process.terminate()
        return self.wait()

    def wait(self):
        code = self.process.wait(PATIENCE)
        self.reader.join(PATIENCE)
        return code

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
