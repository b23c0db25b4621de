"""Runs a job on real Nomad, Consul and Docker, and calls each address that it hands out.

Consul and Nomad run their own checks. Sidecars run envoy_stand_in.py, which passes calls on.
"""

import itertools
import json
import re
import socket
import time
from contextlib import suppress

import httpx

from tests.lab import tools
from tests.lab.consul_stand_in import REAL_CONSUL_URL
from tests.lab.docker_daemon import DockerDaemon
from tests.lab.polling import fetch, wait_for
from tests.lab.start_lab import RealDockerLab
from tests.ports.jobs import IMAGE

_NODE_ADDRESS = "192.0.2.10"
_PATIENCE = 5  # seconds that a check or a registration gets, once the web server listens
_WEB = """#!/bin/sh
cd "$NOMAD_TASK_DIR" && echo up >index.html && echo up >up
busybox httpd -p "${PORT:-$DEFAULT_PORT}" && echo >"$NOMAD_ALLOC_DIR/listening"
exec idle
"""
_IDLE = "#!/bin/sh\ntrap exit TERM\nbusybox sleep 600 & wait\n"
_SUPPLIES = f"""
ln -s "$BUSYBOX" busybox && chmod +x web idle
mkdir -p /run/lab/web/bin && cp -L busybox web idle /run/lab/web/bin && cd /run/lab/web
for name in sh sleep true; do ln -s busybox bin/$name; done
tar -c . | docker import --change 'CMD ["web"]' - {IMAGE}
"""
_CNI_NETWORK = {
    "cniVersion": "0.4.0",
    "name": "lab",
    "plugins": [
        {"type": "loopback"},
        {
            "type": "bridge",
            "bridge": "cni-lab",
            "isGateway": True,
            "ipam": {
                "type": "host-local",
                "subnet": "198.18.0.0/24",
                "routes": [{"dst": "0.0.0.0/0"}],
                "dataDir": "/run/lab/cni",
            },
        },
        {"type": "portmap", "capabilities": {"portMappings": True}, "snat": True},
    ],
}


class PortLab(RealDockerLab):
    """The client also has the network "cni/lab". Safe to drive from several threads."""

    def __init__(self):
        super().__init__()
        self.real_consul, self._slots = tools.CONSUL, itertools.count(1000)

    def _config(self):
        config, programs = super()._config(), self.root / "bin"
        (programs / "web").write_text(_WEB)
        (programs / "idle").write_text(_IDLE)
        shell = DockerDaemon().shell.having(BUSYBOX=f"{tools.DOCKER}/bin/busybox")
        shell.run("sh", "-ec", f"cd {programs}{_SUPPLIES}")
        (self.root / "lab.conflist").write_text(json.dumps(_CNI_NETWORK))
        return config.replace("client {\n", f'client {{\ncni_config_dir = "{self.root}"\n', 1)

    def unanswered(self, text):
        """Who gets no answer: any of "service", "check", "sidecar" and "path"."""
        slot = next(self._slots)
        job = self.parse(re.sub(r"\b808(\d)\b", rf"{slot}\1", text))
        job["ID"] = job["Name"] = f"shop-{slot}"
        for task in job["TaskGroups"][0]["Tasks"]:
            task["Env"] = (task["Env"] or {}) | {"DEFAULT_PORT": f"{slot}0"}
            task["KillTimeout"] = 10**9
        self.api("POST", "/v1/jobs", {"Job": job})
        path = f"/v1/job/{job['ID']}"
        try:
            wait_for(f"a web server in {text}", lambda: self._listening(path), 90)
            allocation, deadline = self._listening(path), time.monotonic() + _PATIENCE
            while True:
                is_last = time.monotonic() > deadline
                answers = self._answers(path, allocation)
                if is_last or all(answers.values()):
                    return {who for who, is_answered in answers.items() if not is_answered}
                time.sleep(1)
        finally:
            self._purge(path)

    def _listening(self, path):
        """The allocation's ID, once its server and any sidecar listen and its service is there."""
        for allocation in self.api("GET", f"{path}/allocations"):
            id_ = allocation["ID"]
            if (self._data / "alloc" / id_ / "alloc" / "listening").exists():
                services = self._services(path, id_)
                for proxy in (one for one in services if one.get("Kind")):
                    socket.create_connection((proxy["Address"], proxy["Port"]), 1).close()
                return id_ if services else None
        return None

    def _services(self, path, allocation):
        in_consul = [one for one in _of_consul("services") if allocation in one["ID"]]
        return in_consul or self.api("GET", f"{path}/services") or []

    def _answers(self, path, allocation):
        services = self._services(path, allocation)
        if proxy := next((one for one in services if one.get("Kind")), None):
            answers = {"sidecar": _is_answered(proxy["Address"], proxy["Port"])}
            for exposed in proxy["Proxy"]["Expose"].get("Paths", ()):
                answers["path"] = _is_answered(proxy["Address"], exposed["ListenerPort"])
        else:
            # Consul's catalog gives the node's address for a service that has none.
            answers = {
                "service": _is_answered(
                    services[0]["Address"] or _NODE_ADDRESS, services[0]["Port"]
                )
            }
        for check in _of_consul("checks"):
            if allocation in check["ServiceID"] and check["Type"] == "http":
                answers["check"] = check["Status"] == "passing"
        for check in (self.api("GET", f"/v1/client/allocation/{allocation}/checks") or {}).values():
            answers["check"] = check["Status"] == "success"
        return answers


def _of_consul(kind):
    return json.loads(fetch("GET", f"{REAL_CONSUL_URL}/v1/agent/{kind}")[1]).values()


def _is_answered(address, port):
    """By HTTP, since Docker's proxy and the sidecar take a connection with nothing behind them."""
    with suppress(httpx.HTTPError):
        return httpx.get(
            f"http://{address}:{port}/", timeout=2, trust_env=False, verify=False
        ).is_success
    return False
