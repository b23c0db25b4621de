"""Run real Nomad against a recording stand-in for the Consul agent.

The lab starts one Nomad server+client (raw_exec only, bridge networking) and keeps every
service, check and config entry that Nomad sends to Consul. It needs root, `ip`, `iptables`
and CNI plugins that report a version. It refuses to start unless loopback is the only
network interface, so run it in a fresh network namespace:

    export MESH_LAB_NOMAD=/path/to/nomad MESH_LAB_CNI=/path/to/cni/plugins
    tests/lab/isolated python3 -m tests.lab.mesh_lab before.hcl after.hcl

That prints what was registered before and after, as one line of JSON. Give "-" in
place of a file for "no job": first for a new job, second for a stop. With --consul BINARY
(or MESH_LAB_CONSUL) a real Consul dev agent answers, behind a relay that records the traffic
and rewrites only the version; it really runs the checks, so set health_check = "task_states".
As a library: `with MeshLab(nomad, cni) as lab: lab.record(...)`.

No Envoy runs. Give each sidecar or gateway a `sidecar_task` with driver = "raw_exec" and a
sleeping command. Its secrets/envoy_bootstrap.json holds the proxy's registration as it was
when Nomad asked for a bootstrap. The stand-in runs no checks: each one passes unless its name
contains "failing". Tasks run as root without isolation: run only job files you trust.
"""

from __future__ import annotations

import argparse
import copy
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tests.lab.consul_stand_in import REAL_CONSUL_URL, ConsulStandIn, Json, serve
from tests.lab.polling import fetch, wait_for

NOMAD_URL = "http://127.0.0.1:4646"

NOMAD_CONFIG = """
name = "lab-node"
data_dir = "{root}/data"
bind_addr = "127.0.0.1"
disable_update_check = true
advertise {{
  http = "127.0.0.1"
  rpc = "127.0.0.1"
  serf = "127.0.0.1"
}}
limits {{ http_max_conns_per_client = 0 }}
server {{
  enabled = true
  bootstrap_expect = 1
  heartbeat_grace = "24h"
}}
client {{
  enabled = true
  servers = ["127.0.0.1:4647"]
  node_class = "lab"
  network_interface = "lab0"
  cni_path = "{cni}:{root}/cni"
  cpu_total_compute = 200000
  memory_total_mb = 200000
  gc_max_allocs = 2000
  gc_disk_usage_threshold = 99
  host_network "private" {{ cidr = "198.51.100.0/24" }}
  meta {{ rack = "r1" }}
  options = {{
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean"
    "driver.allowlist" = "raw_exec"
  }}
}}
plugin "raw_exec" {{
  config {{ enabled = true }}
}}
plugin "docker" {{
  # Some versions dial Docker even when the driver is not allowed; send that nowhere.
  config {{ endpoint = "unix://{root}/no-docker" }}
}}
consul {{
  address = "127.0.0.1:8500"
  auto_advertise = false
  server_auto_join = false
  client_auto_join = false
}}
"""

# Answers `consul connect envoy -bootstrap` with the proxy's current registration.
CONSUL_SHIM = """
import http.client, sys, time
args = sys.argv
proxy = args[args.index("-proxy-id") + 1] if "-proxy-id" in args else (
    args[args.index("-sidecar-for") + 1] + "-sidecar-proxy")
for _ in range(100):
    conn = http.client.HTTPConnection("127.0.0.1", 8500)
    conn.request("GET", "/v1/agent/service/" + proxy)
    reply = conn.getresponse()
    if reply.status == 200:
        sys.exit(print(reply.read().decode()))
    time.sleep(0.2)
sys.exit(1)
"""

# Takes the place of the consul-cni plugin: logs its arguments and installs no rules.
CNI_SHIM = """
import json, os, sys
command = os.environ.get("CNI_COMMAND")
if command is None:
    print("consul-cni stand-in v1.5.0")
elif command == "ADD":
    with open(os.path.dirname(sys.argv[0]) + "/../consul-cni.log", "a") as log:
        print(os.environ["CNI_CONTAINERID"], os.environ.get("CNI_ARGS"), file=log)
    print(json.dumps(json.load(sys.stdin)["prevResult"]))
"""


class MeshLab:
    """One Nomad node wired to the stand-in. Safe to drive from several threads, one job each."""

    def __init__(self, nomad: str, cni: str, real_consul: str | None = None) -> None:
        self.nomad, self.cni, self.real_consul = nomad, cni, real_consul
        self.consul = ConsulStandIn()
        self._processes: list[subprocess.Popen[bytes]] = []

    def __enter__(self) -> MeshLab:
        if [name for _, name in socket.if_nameindex()] != ["lo"]:
            raise SystemExit("mesh_lab must run in a fresh network namespace (see --help)")
        for command in (
            "link set lo up",
            "link add lab0 type veth peer name lab1",
            "addr add 192.0.2.10/24 dev lab0",
            "addr add 198.51.100.10/24 dev lab1",
            "link set lab0 up",
            "link set lab1 up",
        ):
            subprocess.run(["ip", *command.split()], check=True)
        self.root = Path(tempfile.mkdtemp(prefix="mesh"))  # kept afterwards, for its logs
        for name, source in (("bin/consul", CONSUL_SHIM), ("cni/consul-cni", CNI_SHIM)):
            shim = self.root / name
            shim.parent.mkdir()
            shim.write_text(f"#!{sys.executable} -S{source}")
            shim.chmod(0o755)
        config = self.root / "nomad.hcl"
        config.write_text(self._config())
        self._server = serve(self.consul, relay=bool(self.real_consul))
        try:
            self._start_agents(config)
        except BaseException:
            self._shut_down()
            raise
        return self

    def _start_agents(self, config: Path) -> None:
        if self.real_consul:
            self._spawn(
                "consul",
                self.real_consul,
                "agent",
                "-dev",
                "-node=lab-node",
                "-bind=127.0.0.1",
                "-http-port=18500",
                "-hcl=disable_update_check = true",
            )
            wait_for("Consul", lambda: fetch("GET", REAL_CONSUL_URL + "/v1/agent/self"))
        self._spawn("nomad", self.nomad, "agent", f"-config={config}")
        wait_for("Nomad", lambda: b'"ready"' in fetch("GET", NOMAD_URL + "/v1/nodes")[1])

    def __exit__(self, *_: object) -> None:
        try:
            for job in self.api("GET", "/v1/jobs?namespace=*"):
                self.api("DELETE", f"/v1/job/{job['ID']}?namespace={job['Namespace']}")
            wait_for(
                "tasks to stop",
                lambda: (
                    not any(
                        a["ClientStatus"] in ("pending", "running")
                        for a in self.api("GET", "/v1/allocations?namespace=*")
                    )
                ),
            )
        finally:
            self._shut_down()

    def _config(self) -> str:
        return NOMAD_CONFIG.format(root=self.root, cni=self.cni)

    def _shut_down(self) -> None:
        for process in reversed(self._processes):
            process.terminate()
            try:
                process.wait(30)
            except subprocess.TimeoutExpired:  # a task that will not stop holds the agent up
                process.kill()
        self._server.shutdown()

    def _spawn(self, name: str, *command: str) -> None:
        env = {"PATH": f"{self.root}/bin:{os.environ['PATH']}"}
        with (self.root / f"{name}.log").open("wb") as log:
            self._processes.append(subprocess.Popen(command, env=env, stdout=log, stderr=log))

    def api(self, method: str, path: str, body: Json | None = None) -> Any:
        """Call Nomad's HTTP API."""
        status, data = fetch(
            method, NOMAD_URL + path, None if body is None else json.dumps(body).encode()
        )
        if status != 200:
            raise RuntimeError(f"{method} {path}: {status} {data.decode()}")
        return json.loads(data or "null")

    def parse(self, hcl: str) -> Json:
        job: Json = self.api("POST", "/v1/jobs/parse", {"JobHCL": hcl})
        return job

    def run(self, job: Json) -> None:
        self.settle(job["ID"], self.api("POST", "/v1/jobs", {"Job": job})["EvalID"])

    def stop(self, job_id: str) -> None:
        self.settle(job_id, self.api("DELETE", f"/v1/job/{job_id}")["EvalID"])

    def settle(self, job_id: str, eval_id: str) -> None:
        """Wait until the job has converged, or its canaries wait to be promoted."""

        def converged() -> bool:
            if eval_id and self.api("GET", f"/v1/evaluation/{eval_id}")["Status"] == "pending":
                return False
            for alloc in self.api("GET", f"/v1/job/{job_id}/allocations"):
                live = alloc["ClientStatus"] in ("pending", "running")
                if live and (alloc["DesiredStatus"], alloc["ClientStatus"]) != ("run", "running"):
                    return False
            deployment = self.api("GET", f"/v1/job/{job_id}/deployment")
            return (
                not deployment
                or deployment["Status"] != "running"
                or any(
                    0 < g["DesiredCanaries"] <= g["HealthyAllocs"] and not g["Promoted"]
                    for g in deployment["TaskGroups"].values()
                )
            )

        wait_for(f"job {job_id} to settle", converged)
        time.sleep(3)

    def allocations(self, job_id: str) -> list[Json]:
        stubs = self.api("GET", f"/v1/job/{job_id}/allocations")
        full = [self.api("GET", f"/v1/allocation/{stub['ID']}") for stub in stubs]
        dropped = ("Job", "Metrics", "TaskStates", "SignedIdentities", "SigningKeyID")
        return [
            {k: v for k, v in alloc.items() if k not in dropped}
            for alloc in sorted(full, key=lambda a: (a["CreateIndex"], a["Name"]))
        ]

    def node(self) -> Json:
        node = self.api("GET", f"/v1/node/{self.api('GET', '/v1/nodes')[0]['ID']}")
        prefixes = (
            "consul.",
            "unique.consul.",
            "plugins.cni.version.consul",
            "driver.",
            "nomad.version",
            "nomad.service",
            "kernel.name",
            "unique.network.",
        )
        kept = ("ID", "Name", "Datacenter", "NodeClass", "NodePool", "Meta", "HostNetworks")
        return {k: node[k] for k in kept if k in node} | {
            "Attributes": {k: v for k, v in node["Attributes"].items() if k.startswith(prefixes)}
        }

    def snapshot(self, job_id: str, gateways: set[str]) -> Json:
        """Consul's contents for one job; `gateways` names the config entries to include."""
        ids = [a["ID"] for a in self.api("GET", f"/v1/job/{job_id}/allocations")]
        with self.consul.lock:
            services = {k: v for k, v in self.consul.services.items() if any(i in k for i in ids)}
            checks = {
                k: v["ServiceID"]
                for k, v in self.consul.checks.items()
                if v["ServiceID"] in services
            }
            return copy.deepcopy(
                {
                    "services": {
                        k: v for k, v in self.consul.sent_services.items() if k in services
                    },
                    "checks": {k: v for k, v in self.consul.sent_checks.items() if k in checks},
                    "config_entries": [
                        v for k, v in sorted(self.consul.config_entries.items()) if k[1] in gateways
                    ],
                    "agent_services": services,
                    "agent_checks": checks,
                }
            )

    def record(
        self,
        case_id: str,
        before: str | None,
        after: str | None,
        linger: float = 0,
        then: Callable[[MeshLab, str], None] | None = None,
    ) -> Json:
        """Run `before`, then `after` (None stops the job) and `then`; describe both states.

        `linger` delays the second snapshot; over 30 seconds includes a periodic sync.
        """
        jobs = [self.parse(hcl) if hcl else None for hcl in (before, after)]
        job_id = next(job["ID"] for job in jobs if job)
        names: set[str] = set()
        case: Json = {"id": case_id, "before": before, "after": after, "node": self.node()}
        for side, job in zip(("before", "after"), jobs, strict=True):
            first_call = len(self.consul.calls)
            if job:
                self.run(job)
                groups = self.api("GET", f"/v1/job/{job_id}")["TaskGroups"]
                names |= {s["Name"] for group in groups for s in group["Services"] or []}
            elif side == "after":
                self.stop(job_id)
            if side == "after":
                if then:
                    then(self, job_id)
                time.sleep(linger)
            case[f"allocations_{side}"] = self.allocations(job_id)
            case[f"consul_{side}"] = self.snapshot(job_id, names)
            if '"Provider": "nomad"' in json.dumps(jobs):
                known = job or side == "after"
                found = self.api("GET", f"/v1/job/{job_id}/services") if known else []
                case[f"nomad_services_{side}"] = found or []
        ids = [alloc["ID"] for alloc in case["allocations_after"]]
        mine = [
            (call["op"], call["id"])
            for call in self.consul.calls[first_call:]
            if any(i in call["owner"] for i in ids) or call["owner"].split("/")[-1] in names
        ]
        case["consul_calls"] = [{"op": op, "id": target} for op, target in dict.fromkeys(mine)]
        return case


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("before", help='job file, or "-" for a new job')
    parser.add_argument("after", help='job file, or "-" to stop the job')
    parser.add_argument("--nomad", default=os.environ.get("MESH_LAB_NOMAD", "nomad"))
    parser.add_argument("--cni", default=os.environ.get("MESH_LAB_CNI", "/opt/cni/bin"))
    parser.add_argument("--consul", default=os.environ.get("MESH_LAB_CONSUL"))
    parser.add_argument("--linger", type=float, default=0, help="seconds before the last snapshot")
    args = parser.parse_args()
    before, after = (None if p == "-" else Path(p).read_text() for p in (args.before, args.after))
    if not (before or after):
        parser.error("give at least one job file")
    with MeshLab(args.nomad, args.cni, args.consul) as lab:
        print(json.dumps(lab.record("case", before, after, args.linger)))


if __name__ == "__main__":
    main()
