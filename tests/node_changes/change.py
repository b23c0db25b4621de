"""Drains and loses nodes on a real server, and notes what becomes of each group."""

from collections import Counter

from tests.lab.nomad_server import wait_until
from tests.node_changes.clients import Clients, is_live
from tests.node_changes.cluster import AN_HOUR


def group_name(namespace, job, group):
    return f"{job}.{group}@{namespace}"


def group_of(allocation):
    return group_name(allocation["Namespace"], allocation["JobID"], allocation["TaskGroup"])


class Change:
    """`nodes` has the names of the nodes to "drain" and to "lose"."""

    def __init__(self, lab, nodes, ignore_system):
        self._lab, self._clients, self._ignore_system = lab, Clients(lab), ignore_system
        ids = {node["Name"]: node["ID"] for node in lab.http("GET", "/v1/nodes")}
        self._drained, self._lost = ([ids[name] for name in nodes[how]] for how in nodes)
        self._clients.look()
        self._fewest = self._running()

    def run(self):
        lab, before, promoted = self._lab, self._clients.allocations, self._promoted()
        earlier_drains = [node for node in self._draining() if node["ID"] not in self._drained]
        # The nodes leave together, so that none of them takes a successor from another.
        for node in self._drained + self._lost:
            if node not in [one["ID"] for one in self._draining()]:
                lab.set_eligible(node, False)
        statuses = {node: self._status_when_silent(node) for node in self._lost}
        for node in self._drained:
            lab.drain(node, self._ignore_system, AN_HOUR)
        for node, status in statuses.items():
            self._clients.lose(node, status)
        self._play()
        if disconnected := [node for node in statuses if statuses[node] == "disconnected"]:
            for node in disconnected:  # every `lost_after` has passed
                lab.set_status(node, "down")
            self._play()
        earlier = [one["ID"] for one in earlier_drains if one["DrainStrategy"]["Deadline"]]
        self._pass_deadline(earlier)
        held = [node["ID"] for node in self._draining() if node["ID"] in self._drained]
        holders = {group_of(one) for one in self._live() if _holds_a_drain(one, held)}
        self._pass_deadline(held)
        was_evicted = {one["ID"] for one in before if one["DesiredStatus"] == "evict"}
        return {
            "waits": bool(held),
            "holders": sorted(holders),
            "fewest": dict(self._fewest),
            "after": dict(self._running()),
            "evicted": {
                one["ID"]: group_of(one)
                for one in self._clients.allocations
                if one["DesiredStatus"] == "evict" and one["ID"] not in was_evicted
            },
            "promoted": sorted(self._promoted() - promoted),
            "at_end": [[group_of(one), one["NodeName"], one["JobVersion"]] for one in self._live()],
        }

    def _live(self):
        return list(filter(is_live, self._clients.in_touch()))

    def _running(self):
        return Counter(group_of(one) for one in self._live() if one["ClientStatus"] == "running")

    def _play(self):
        def count():
            self._fewest &= self._running()

        self._clients.play(count)

    def _promoted(self):
        return {
            group_name(deployment["Namespace"], deployment["JobID"], name)
            for deployment in self._lab.http("GET", "/v1/deployments?namespace=*")
            for name, state in deployment["TaskGroups"].items()
            if state and state["Promoted"]
        }

    def _draining(self):
        stubs = [one for one in self._lab.http("GET", "/v1/nodes") if one["Drain"]]
        nodes = [self._lab.http("GET", f"/v1/node/{one['ID']}") for one in stubs]
        return [node for node in nodes if node["DrainStrategy"]]

    def _status_when_silent(self, node):
        """A server calls a silent node disconnected if an allocation there has a `lost_after`."""
        for one in self._lab.http("GET", f"/v1/node/{node}/allocations"):
            (group,) = (g for g in one["Job"]["TaskGroups"] if g["Name"] == one["TaskGroup"])
            if one["DesiredStatus"] == "run" and (group["Disconnect"] or {}).get("LostAfter"):
                return "disconnected"
        return "down"

    def _pass_deadline(self, ids):
        """Brings the deadline forward. Nomad takes deadlines that are close together as one."""
        nodes = [node for node in self._draining() if node["ID"] in ids]
        for node in nodes:
            self._lab.drain(node["ID"], node["DrainStrategy"]["IgnoreSystemJobs"], len(nodes) - 0.9)

        def has_passed():
            return not any(node["ID"] in ids for node in self._draining())

        if nodes:
            wait_until(has_passed, 60, "a drain's deadline", pause=0.5)
            self._play()


def _holds_a_drain(allocation, nodes):
    return allocation["NodeID"] in nodes and allocation["JobType"] != "system"
