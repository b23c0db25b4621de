"""Builds a case's cluster on a real server, and reads it as a live reader would."""

import random
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime

from tests.histories.generator import PER_NODE
from tests.lab.host_volumes import with_volumes
from tests.lab.nodes import custom_node
from tests.lab.nomad_lab import NomadError, url_of
from tests.lab.playing import holding_room
from tests.node_changes.clients import Clients, is_live

AN_HOUR = 3600  # the default deadline of a drain, in seconds


class Cluster:
    def __init__(self, lab, case):
        self.lab, self.case, self.clients = lab, case, None
        self._rng, self._failing_last = random.Random(case["id"]), []

    def build(self, empty):
        """Takes the saved state `empty` up to the cluster's last moment, where it can be saved."""
        volumes = [one for node in self.case["nodes"] for one in node["dynamic_volumes"]]
        self.lab.restore(with_volumes(empty, volumes))
        self._add_nodes()
        self.clients = Clients(self.lab)
        for job in self.case["jobs"]:
            self._submit(job)
        self.clients.play()
        self._claim_volumes()
        self._trouble_nodes()
        self._act("canary", "paused", "deployment_failed", "failed_for_good", "partly_complete")
        self.clients.play()
        if self._act("canary_starting", "rolling", "pending"):
            self.clients.await_stillness()
            self.clients.start([a for a in self.clients.starting() if self._coin()], healthy=None)
        for job in self._jobs_with("just_failed"):
            self._failing_last += self._one_of(job)

    def act_last_moment(self):
        """Does what will have passed within seconds, and so cannot be saved."""
        self.clients = Clients(self.lab)
        self.lab.mark(self._failing_last, "failed")
        self.clients.await_stillness()
        for job in self._jobs_with("stopping"):
            self.lab.tell_to_stop(job)

    def _coin(self):
        return self._rng.random() < 0.5

    def _add_nodes(self):
        lab, case = self.lab, self.case
        lab.add_namespace("team")
        lab.configure_scheduler(**case["scheduler"])
        for number, fields in enumerate(case["nodes"]):
            lab.put_node(custom_node(number, lab.version, **fields))
        for volume in case["csi_volumes"]:
            lab.add_csi_volume(volume["id"], volume["mode"], volume["namespace"])

    def _submit(self, job):
        """Most jobs that do not find room are cut down to what does, as their owners would do."""
        parsed = self.lab.parse(job["text"])
        evaluation = self.lab.register(parsed)
        if parsed["Periodic"] or parsed["ParameterizedJob"]:
            self.lab.launch_child(parsed)
        is_cut_down = job["past"] != "waiting" and self._rng.random() < 0.85
        if evaluation.get("FailedTGAllocs") and is_cut_down and parsed["Type"] not in PER_NODE:
            placed = Counter(one["TaskGroup"] for one in self._live(job))
            self.lab.stop(job, purge=True)
            for group in parsed["TaskGroups"]:
                group["Count"] = placed[group["Name"]]
            self.lab.register(parsed)

    def _claim_volumes(self):
        for job in self.case["jobs"]:
            for group in self.lab.job(job)["TaskGroups"]:
                if volume := (group["Volumes"] or {}).get("disk"):
                    for one in self._live(job):
                        if one["TaskGroup"] == group["Name"]:
                            self.lab.claim_csi_volume(volume["Source"], one, volume["AccessMode"])

    def _trouble_nodes(self):
        nodes = self.lab.http("GET", "/v1/nodes")
        if self.case["has_ineligible_node"]:
            self.lab.set_eligible(self._rng.choice(nodes)["ID"], False)
        if self.case["has_draining_node"]:
            # The drain lasts only if something holds it, as a batch allocation does.
            batch = [a["NodeID"] for a in self.clients.in_touch() if "batch" in a["JobType"]]
            node = self._rng.choice(sorted(batch) or [node["ID"] for node in nodes])
            self.lab.drain(node, deadline=self._rng.choice((AN_HOUR, AN_HOUR, 0)))
        elif self.case["has_down_node"]:
            self.clients.lose(self._rng.choice(nodes)["ID"], "down")

    # What befalls the jobs. Each method is named for a past in `generator.PASTS`.

    def _jobs_with(self, *pasts):
        return [job for job in self.case["jobs"] if job["past"] in pasts]

    def _act(self, *pasts):
        jobs = self._jobs_with(*pasts)
        for job in jobs:
            getattr(self, f"_{job['past']}")(job)
        return bool(jobs)

    def _live(self, job):
        live = filter(is_live, self.lab.allocations(job))
        live = [one for one in live if one["NodeID"] not in self.clients.lost]
        return sorted(live, key=lambda one: (one["Name"], one["NodeName"]))

    def _one_of(self, job):
        live = self._live(job)
        return self._rng.sample(live, min(1, len(live)))

    def _update(self, job):
        self.lab.register(self.lab.parse(job["update"]), preserve_counts=True)

    _canary = _canary_starting = _rolling = _update

    def _tell_deployment(self, job, verb, **fields):
        if deployment := self.lab.deployment(job):
            request = {"DeploymentID": deployment["ID"], **fields}
            path = f"/v1/deployment/{verb}/{deployment['ID']}?namespace={job['Namespace']}"
            with suppress(NomadError):  # it has ended
                self.lab.http("POST", path, request)

    def _paused(self, job):
        self._update(job)
        self._tell_deployment(job, "pause", Pause=True)

    def _deployment_failed(self, job):
        self._update(job)
        new = [one for one in self._live(job) if one["ClientStatus"] == "pending"]
        self.clients.start(new[:1], healthy=False)
        self._tell_deployment(job, "fail")

    def _failed_for_good(self, job):
        self.lab.mark(self._one_of(job), "failed")

    def _partly_complete(self, job):
        self.lab.mark([one for one in self._live(job) if self._coin()], "complete")

    def _pending(self, job):
        for one in self._one_of(job):
            path = f"/v1/allocation/{one['ID']}/stop?namespace={job['Namespace']}"
            self.lab.evaluation_of(self.lab.http("POST", path, {"AllocID": one["ID"]}))

    # Reading

    def choose_nodes(self):
        """The names of the nodes to drain and to lose. Nodes that run nothing are seldom chosen."""
        self.clients.look()
        in_use = {a["NodeName"] for a in self.clients.in_touch() if a["JobType"] != "system"}
        nodes = self.lab.http("GET", "/v1/nodes")
        names = sorted(node["Name"] for node in nodes if node["Status"] == "ready")
        names.sort(key=lambda name: self._rng.random() * (1 if name in in_use else 5))
        drained, lost = self.case["drained"], self.case["lost"]
        return {"drain": names[:drained], "lose": names[drained : drained + lost]}

    def read_at_last_moment(self):
        self.act_last_moment()
        for _ in range(5):
            self.clients.look()
            replies = self._read()
            if not self.clients.look():
                return replies
        raise TimeoutError("the allocations changed while they were read")

    def _read(self):
        """The replies that make up the request's `cluster` and `jobs`."""

        def get(path):
            return self.lab.http("GET", path)

        def volumes(kind):
            return [
                get(f"/v1/volume/{kind}/{one['ID']}?namespace={one['Namespace']}")
                for one in get(f"/v1/volumes?type={kind}&namespace=*") or ()
            ]

        stubs = get("/v1/jobs?namespace=*")
        return {
            "now": datetime.now(UTC).isoformat(),
            "cluster": {
                "nodes": [get(f"/v1/node/{one['ID']}") for one in get("/v1/nodes")],
                "allocations": holding_room(self.lab),
                "scheduler": get("/v1/operator/scheduler/configuration")["SchedulerConfig"],
                "jobs": stubs,
                "volumes": volumes("csi"),
                "host_volumes": volumes("host"),
            },
            "jobs": [
                {
                    "job": self.lab.job(stub),
                    "allocations": self.lab.allocations(stub),
                    "versions": get(url_of(stub, "/versions"))["Versions"],
                    "deployment": self.lab.deployment(stub),
                }
                for stub in stubs
                if self.case["children_are_read"] or not stub["ParentID"]
            ],
        }
