"""Stand-ins for Nomad and Consul, from which the releases saved their replies."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.fit.clusters import node
from tests.released.history import FIRST, RECORDED

# Both are made up. Commit 947506d saved them with the replies that they are in.
TOKEN, CONSUL_PASSWORD = "00000000-aaaa-bbbb-cccc-000000000001", "made-up-password"


def first_replies(product):
    """The bodies that the first release saved, by their names. Refusals are left out."""
    files = (RECORDED / FIRST / "replies" / product).glob("*.json")
    return {
        file.stem: json.loads(file.read_bytes())
        for file in files
        if not file.with_suffix(".head").exists()
    }


def whole_nomad():
    """The same cluster with ACLs on, and with all that a snapshot asks for."""
    replies = first_replies("nomad")
    nodes = [node(number, memory=4000) for number in range(2)]
    plugins = ("bridge", "firewall", "host-local", "loopback", "portmap")
    mesh = {f"plugins.cni.version.{name}": "1.6.0" for name in plugins}
    mesh |= {"consul.version": "1.20.0", "consul.grpc": "8502"}
    for one, first in zip(nodes, replies["nodes"], strict=True):
        one |= first | {"Attributes": one["Attributes"] | first["Attributes"] | mesh}
        one["NodeResources"]["Networks"].append({"Mode": "bridge"})
        replies[f"node.{one['ID']}"] = one
    consul = {"Name": "default", "Auth": f"nomad:{CONSUL_PASSWORD}", "Token": "<redacted>"}
    settings = {"Region": "global", "Server": {"Enabled": True}, "Consuls": [consul]}
    return replies | {
        "acl.token.self": {"AccessorID": "an-accessor", "SecretID": TOKEN, "Type": "management"},
        "agent.self": {"config": settings},
        "job.web.deployment": None,
        "namespaces": [{"Name": "default"}],
        "node.pools": [{"Name": "default"}],
        "operator.scheduler.configuration": {"SchedulerConfig": {"PreemptionConfig": {}}},
        "services": [],
        "volumes": [],
    }


def whole_consul():
    kinds = ("defaults", "resolver", "router", "splitter")
    denial = {"Kind": "service-intentions", "Name": "db"}
    denial["Sources"] = [{"Name": "*", "Action": "deny"}]
    return first_replies("consul") | {
        "config.proxy-defaults": [],
        "config.service-intentions": [denial],
        **{f"config.service-{kind}": [] for kind in kinds},
    }


@contextmanager
def stand_in(replies):
    """Yields the address of a server that gives these replies and refuses all other requests."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = re.sub(r"^/v1/|\?.*", "", self.path).replace("/", ".")
            status, body = 403, "Permission denied"
            if name in replies:
                status, body = 200, json.dumps(replies[name], separators=(",", ":"))
            self.wfile.write(f"HTTP/1.0 {status} -\r\n\r\n{body}".encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()
