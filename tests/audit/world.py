"""A small cluster to audit: jobs, their allocations and nodes, and a Consul that agrees with them.

Consul's side is the lab's stand-in, which fills in what a real agent does.
"""

import json
import uuid

from meshplan.v1 import audit_pb2 as pb
from meshplan.v1.input_pb2 import Cluster
from meshplan.v1.plan_service_pb2 import ListRegistrationsRequest
from meshplan.v1.registration_pb2 import REGISTRATION_KIND_SIDECAR
from meshplan_server.api import methods
from meshplan_server.audit import audit_registrations
from tests.lab.consul_stand_in import ConsulStandIn
from tests.support import job_input, parse

WEB = """
job "web" {
  group "web" {
    network {
      mode = "bridge"
      port "http" { to = 8080 }
    }
    service {
      name        = "web"
      port        = "http"
      tags        = ["blue", "rack-${meta.rack}"]
      canary_tags = ["canary"]
      meta { tier = "front" }
      check {
        name     = "alive"
        type     = "http"
        path     = "/health"
        interval = "10s"
        timeout  = "2s"
      }
      connect {
        sidecar_service {
          proxy {
            upstreams {
              destination_name = "db"
              local_bind_port  = 5432
            }
          }
        }
      }
    }
    task "app" {
      driver = "docker"
      config { image = "web:1" }
      service {
        name = "worker"
      }
    }
  }
}
"""
GATEWAY = """
job "edge" {
  group "edge" {
    network { mode = "bridge" }
    service {
      name = "edge"
      port = "8080"
      connect {
        gateway {
          ingress {
            listener {
              port     = 8080
              protocol = "http"
              service {
                name  = "web"
                hosts = ["web.example.com"]
              }
            }
          }
        }
      }
    }
  }
}
"""
UNKNOWN_SERVICE = "_nomad-task-ffffffff-0000-0000-0000-000000000000-group-old-old-http"


def stored(text, version=0, **fields):
    """The job as a server would give it back."""
    reply = parse(text)
    assert reply.nomad_json, reply.diagnostics
    return json.loads(reply.nomad_json) | {"Status": "running", "Version": version} | fields


def node(name):
    return {
        "ID": f"id-of-{name}",
        "Name": name,
        "Datacenter": "dc1",
        "Attributes": {"unique.consul.name": name, "consul.datacenter": "dc1"},
        "Meta": {"rack": "r1"},
    }


def allocation(job, number=0, on="n1", **fields):
    group = job["TaskGroups"][0]
    networks = group.get("Networks") or []
    ports = [
        {"Label": port["Label"], "Value": value, "To": to, "HostIP": "192.0.2.1"}
        for network in networks
        for value, port in enumerate(
            network.get("DynamicPorts") or (), 20000 + 10 * (number % 1000)
        )
        for to in [value if port.get("To", 0) < 0 else port.get("To", 0)]
    ]
    shared = {"Ports": ports, "Networks": [{"IP": "198.51.100.1"} for _ in networks]}
    return {
        "ID": str(uuid.UUID(int=(number + 1) << 96)),
        "Name": f"{job['ID']}.{group['Name']}[{number}]",
        "Namespace": job["Namespace"],
        "JobID": job["ID"],
        "JobVersion": job["Version"],
        "TaskGroup": group["Name"],
        "NodeID": f"id-of-{on}",
        "DesiredStatus": "run",
        "ClientStatus": "running",
        "AllocatedResources": {"Shared": shared},
        "TaskStates": {task["Name"]: {"State": "running"} for task in group["Tasks"]},
    } | fields


class World:
    def __init__(self, *node_names):
        self.nodes = [node(name) for name in node_names or ["n1"]]
        self.agents = {one["Name"]: ConsulStandIn() for one in self.nodes}
        self.dead_agents = set()
        self.jobs, self.allocations, self.config_entries = [], [], []

    @property
    def services(self):
        return self.agents["n1"].services

    @property
    def checks(self):
        return self.agents["n1"].checks

    def run(self, job, on="n1", **fields):
        """Starts one allocation, and returns the start of its services' IDs."""
        job = stored(job) if isinstance(job, str) else job
        if job not in self.jobs:
            self.jobs.append(job)
        self.start(job, [on], **fields)
        return f"_nomad-task-{self.allocations[-1]['ID']}"

    def start(self, job, node_names, **fields):
        first = len(self.allocations)
        started = [allocation(job, n, on, **fields) for n, on in enumerate(node_names, first)]
        self.allocations += started
        nodes = [node(name) for name in node_names]
        cluster = Cluster(allocations_json=json.dumps(started), nodes_json=json.dumps(nodes))
        request = ListRegistrationsRequest(
            job=job_input(json.dumps(job)), cluster=cluster, show_secrets=True
        )
        for one in methods.list_registrations(request).registrations:
            self._register(one)

    def plant(self, id_, on="n1", **fields):
        agent = self.agents.setdefault(on, ConsulStandIn())
        agent.services[id_] = {"ID": id_, "Service": "planted", "Port": 1} | fields
        return id_

    def catalog(self):
        return [
            {"Node": {"Node": name}, "Services": agent.services}
            for name, agent in self.agents.items()
        ]

    def catalog_checks(self):
        checks = []
        for name, agent in self.agents.items():
            status = "critical" if name in self.dead_agents else "passing"
            own = [{"CheckID": "serfHealth", "Status": status}, *agent.checks.values()]
            checks += [check | {"Node": name} for check in own]
        return checks

    def replies(self):
        """What Nomad and Consul answer, by path."""
        jobs = {job["ID"]: job for job in sorted(self.jobs, key=lambda job: job["Version"])}
        member = {"Status": "alive", "Tags": {"region": "global", "build": "1.11.3"}}
        nomad = {
            "/v1/acl/token/self": {"AccessorID": "acls-disabled"},
            "/v1/agent/members": {"ServerRegion": "global", "Members": [member]},
            "/v1/allocations": self.allocations,
            "/v1/jobs": [
                {key: job[key] for key in ("ID", "Namespace", "Status", "Type")}
                | {"JobSummary": None}
                for job in jobs.values()
            ],
            "/v1/nodes": self.nodes,
            "/v1/services": [],
            **{f"/v1/job/{id_}": job for id_, job in jobs.items()},
            **{f"/v1/node/{one['ID']}": one for one in self.nodes},
        }
        consul = {
            "/v1/catalog/nodes": [{"Node": name, "Datacenter": "dc1"} for name in self.agents],
            "/v1/health/state/any": self.catalog_checks(),
            "/v1/config/ingress-gateway": self.config_entries,
            "/v1/config/terminating-gateway": [],
            **{f"/v1/catalog/node-services/{one['Node']['Node']}": one for one in self.catalog()},
        }
        return {"nomad": nomad, "consul": consul}

    def request(self, *, catalog=False, consul=None, **fields):
        state = {"config_entries_json": json.dumps(self.config_entries), "datacenter": "dc1"}
        if catalog:
            state["catalog_json"] = json.dumps(self.catalog())
            state["checks_json"] = json.dumps(self.catalog_checks())
        else:
            state["services_json"], state["node_name"] = json.dumps(self.services), "n1"
            state["checks_json"] = json.dumps(self.checks)
        fields.setdefault("scope", pb.ALLOCATION_SCOPE_ALL)
        return pb.AuditRegistrationsRequest(
            jobs=[job_input(json.dumps(job)) for job in self.jobs],
            cluster=Cluster(
                allocations_json=json.dumps(self.allocations), nodes_json=json.dumps(self.nodes)
            ),
            consul=state | (consul or {}),
            **fields,
        )

    def audit(self, **options):
        return audit_registrations(self.request(**options))

    def _register(self, registration):
        body = json.loads(registration.body_json)
        if registration.HasField("config_entry"):
            self.config_entries.append(body)
            return
        agent = self.agents[registration.node_id.removeprefix("id-of-")]
        if registration.kind == REGISTRATION_KIND_SIDECAR:
            parent = agent.sent_services[registration.service_id]
            body = parent | {"Connect": {"SidecarService": body}}
        agent.handle("PUT", f"/v1/agent/{registration.WhichOneof('body')}/register", "", body)


def found(reply):
    return [(drift.cause, drift.id) for drift in reply.drifts]


def codes(omissions):
    return {omission.code for omission in omissions}


def assert_clean(reply):
    assert (found(reply), codes(reply.gaps)) == ([], set())
    assert reply.verdict == pb.AUDIT_VERDICT_CLEAN
