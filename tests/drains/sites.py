"""Builds a small cluster with running jobs, and plans a drain or a loss on it."""

import json

from meshplan.v1.fit_pb2 import FitVerdict
from meshplan.v1.input_pb2 import Cluster
from meshplan.v1.nodes_pb2 import PlanNodesRequest
from meshplan_server.api.methods import plan_nodes
from tests.fit import clusters
from tests.plan.states import NOW, stored

_ATTRIBUTES = {"nomad.service_discovery": "true"}
_NO_PREEMPTION = {"SystemSchedulerEnabled": False}


def service(name):
    return f'service {{\nname = "{name}"\nprovider = "nomad"\n}}\n'


def job(name="shop", count=1, memory=256, more="", kind="service", of_the_job="", **of_the_task):
    group = clusters.group(count=count, more=more, memory=memory, **of_the_task)
    return clusters.job(group, kind=kind, name=name, more=of_the_job)


class Site:
    def __init__(self, *memories):
        """A node for each amount of memory."""
        self.nodes = [clusters.node(n, one, _ATTRIBUTES) for n, one in enumerate(memories)]
        self.allocations, self.volumes, self.versions, self.deployments = [], [], {}, {}
        self.scheduler = {"PreemptionConfig": _NO_PREEMPTION, "PauseEvalBroker": False}

    def run(self, text, on, first=0, **fields):
        """Stores the job as its next version, with an allocation of it on each of these nodes."""
        name = stored(text, 0)["ID"]
        versions = self.versions.setdefault(name, [])
        versions.append(stored(text, len(versions)))
        task = versions[-1]["TaskGroups"][0]["Tasks"][0]
        is_system = versions[-1]["Type"] in ("system", "sysbatch")
        for index, node in enumerate(on, first):
            memory = task["Resources"]["MemoryMB"]
            one = clusters.allocation(node, 0 if is_system else index, memory, of=name)
            one["ID"] += f"-v{len(versions) - 1}"
            state = {"JobVersion": len(versions) - 1, "DeploymentStatus": {"Healthy": True}}
            self.allocations.append(one | state | fields)
        return self

    def deploy(self, status="running", canaries=0, name="shop"):
        """Puts the job's last version in a deployment. Its last allocations are the canaries."""
        placed = [one["ID"] for one in self.allocations[len(self.allocations) - canaries :]]
        state = {"DesiredCanaries": canaries, "PlacedCanaries": placed}
        version = len(self.versions[name]) - 1
        self.deployments[name] = {"ID": "d", "JobVersion": version, "Status": status}
        self.deployments[name]["TaskGroups"] = {"web": state}
        return self

    def request(self, drain=(), lose=(), **fields):
        stubs = [versions[-1] for versions in self.versions.values()]
        cluster = clusters.cluster(
            self.nodes, self.allocations, scheduler=self.scheduler, jobs=stubs, volumes=self.volumes
        )
        names = {"drain": [f"node-{n}" for n in drain], "lose": [f"node-{n}" for n in lose]}
        request = PlanNodesRequest(cluster=cluster, **names, **fields)
        for name, versions in self.versions.items():
            own = Cluster(
                versions_json=json.dumps(versions),
                deployment_json=json.dumps(self.deployments.get(name)),
                now={"seconds": NOW},
            )
            request.jobs.add(job={"file": {"text": json.dumps(versions[-1])}}, cluster=own)
        return request

    def plan(self, **change):
        return plan_nodes(self.request(**change))


def group(reply, name="shop"):
    [found] = [one for one in reply.groups if one.job.id == name]
    return found


def ends(reply):
    """By job, words such as "FITS 2 1 2": how many run before, at the lowest point, and after."""
    return {
        one.job.id: f"{FitVerdict.Name(one.verdict).removeprefix('FIT_VERDICT_')}"
        f" {one.running_before} {one.fewest_running} {one.running_after}"
        for one in reply.groups
    }


def codes(reply):
    return [found.finding.code for found in reply.findings]
