"""A stand-in Nomad with room to run out of, behind the whole command line."""

import httpx

from tests.audit.world import stored
from tests.fit.clusters import allocation, node
from tests.live.cluster import ENVIRONMENT, Cluster, json_reply, status

SCHEDULER = "/v1/operator/scheduler/configuration"
NOT_FOUND = {"job": "job not found", "volume": "volume not found", "node": "node pool not found"}


class Site(Cluster):
    """Two nodes of 1000 MB, with no ACLs. What it has no reply for does not exist."""

    def __init__(self, monkeypatch):
        self.nodes, self.load, self.jobs = [node(0), node(1)], [], []
        member = {"Status": "alive", "Tags": {"region": "global", "build": "1.11.3"}}
        replies = {
            "/v1/acl/token/self": {"AccessorID": "acls-disabled"},
            "/v1/acl/policies": [],
            "/v1/agent/members": {"ServerRegion": "global", "Members": [member]},
            "/v1/agent/self": {"config": {"Region": "global"}},
            "/v1/allocations": self.load,
            "/v1/jobs": lambda _: json_reply([{"JobSummary": None} | one for one in self.jobs]),
            "/v1/namespace/default": (default := {"Name": "default", "Capabilities": None}),
            "/v1/namespaces": [default],
            "/v1/node/pools": [{"Name": "default"}, {"Name": "gpu"}],
            "/v1/nodes": [{key: one[key] for key in ("ID", "Datacenter")} for one in self.nodes],
            "/v1/vars": [],
            "/v1/volumes": [],
            SCHEDULER: {"SchedulerConfig": {"PreemptionConfig": {}, "PauseEvalBroker": False}},
            **{f"/v1/node/{one['ID']}": one for one in self.nodes},
        }
        super().__init__({"nomad": replies})
        monkeypatch.setattr(httpx, "HTTPTransport", lambda **_: self.transport)
        for name in ("NOMAD_ADDR", "NOMAD_TOKEN", "MESHPLAN_ALLOW_PLAINTEXT_TOKEN"):
            monkeypatch.setenv(name, ENVIRONMENT[name])

    def run(self, text, memory=256, **fields):
        """Its first group, on the nodes in turn."""
        job = stored(text, **fields)
        name, group = job["ID"], job["TaskGroups"][0]
        placed = [
            allocation(index % 2, index, memory, group["Name"], name)
            | {"Namespace": job["Namespace"], "JobVersion": job["Version"]}
            for index in range(group["Count"])
        ]
        self.load += placed
        self.jobs.append(job)
        self.nomad[f"/v1/job/{name}"] = job
        self.nomad[f"/v1/job/{name}/deployment"] = status(200, "null")
        self.nomad[f"/v1/job/{name}/allocations"] = [
            one | {"AllocatedResources": None} for one in placed
        ]
        return job

    def run_versions(self, *texts):
        """Runs the last of these versions of one job, and gives them all, the oldest first."""
        versions = [stored(text, number) for number, text in enumerate(texts[:-1])]
        versions.append(self.run(texts[-1], version=len(versions)))
        versions[-1].setdefault("JobModifyIndex", 7)
        self.nomad[f"/v1/job/{versions[0]['ID']}/versions"] = {"Versions": versions[::-1]}
        return versions

    def run_edited(self, edited):
        """Runs the job "shop" with the versions and allocations of an `Edited`."""
        self.run(edited.texts[-1])
        self.load.clear()
        self.nomad |= {
            "/v1/job/shop": edited.current,
            "/v1/job/shop/versions": {"Versions": edited.versions[::-1]},
            "/v1/job/shop/allocations": edited.allocations,
        }

    def grant(self, **rules):
        """From now on the token has one policy, with these capabilities by namespace pattern."""
        namespaces = [{"Name": name, "Capabilities": given} for name, given in rules.items()]
        self.nomad["/v1/acl/token/self"] = {"Type": "client"}
        self.nomad["/v1/acl/policies"] = [{"Name": "p"}]
        self.nomad["/v1/acl/policy/p"] = {"RulesJSON": {"Namespaces": namespaces}}

    def _answer(self, request):
        if request.url.host == "nomad" and request.url.path not in self.nomad:
            self.requests.append(request)
            return httpx.Response(404, text=NOT_FOUND.get(request.url.path.split("/")[2], ""))
        return super()._answer(request)


def verdict(plan):
    return plan["groups"][0].get("fit", {}).get("verdict", "").removeprefix("FIT_VERDICT_")


def codes(reply, field="findings"):
    return {one["code"] for one in reply.get(field, ())}


def commands(reply):
    return [one["command"] for one in reply.get("runbook", ()) if "command" in one]


def steps(reply):
    """The kind of each step of the runbook, with its job if it names one."""
    return [
        f"{one['kind'].partition('KIND_')[2]} {one.get('job', {}).get('id', '')}".strip()
        for one in reply.get("runbook", ())
    ]


def ageless(reply):
    """A plan or an audit, without what it says of when the cluster was read."""
    whole = reply.get("summary", reply)
    whole.pop("cluster_index", None)
    if others := [one for one in whole.pop("assumptions", ()) if one["code"] != "snapshot-age"]:
        whole["assumptions"] = others  # JSON leaves out an empty list
    return reply
