"""Acts out a case's situation on a cluster that is at rest. `pick` chooses among what is there."""

from tests.lab.nodes import node_id
from tests.lab.playing import holding_room, is_of, play
from tests.placements.neighbours import LEAST, neighbour

_MOST_WAITING = 12


class Events:
    def __init__(self, lab, case, job, holders):
        self._lab, self._case, self._job, self._holders = lab, case, job, holders

    def act(self):
        for event, arguments in self._case["events"]:
            getattr(self, event)(**arguments)
            self.wait()

    def wait(self, ends=False):
        play(self._lab, self._job, ends=ends, starts=False, promotes=False)

    def fail_allocation(self, pick):
        own = [one for one in holding_room(self._lab) if is_of(self._job, one)]
        own.sort(key=lambda one: (one["Name"], one["NodeName"]))
        if own:
            self._lab.mark([own[pick % len(own)]], "failed")

    def start_deployment(self, text, how_far):
        self._lab.register(self._lab.parse(text))
        if how_far == "to the promotion":
            play(self._lab, self._job, promotes=False)
        elif how_far != "one pass":
            self.wait(ends=True)

    def hold_deployment(self, verb):
        deployment = self._lab.deployment(self._job)
        if deployment and deployment["Status"] == "running":
            request = {"DeploymentID": deployment["ID"], "Pause": True}
            self._lab.http("POST", f"/v1/deployment/{verb}/{deployment['ID']}", request)

    def drain(self, node, ignore_system, at_rest):
        self._lab.drain(node_id(node), ignore_system)
        play(self._lab, self._job, starts=at_rest, promotes=False)

    def add_waiting_job(self, size, priority):
        """It asks for one allocation more than there is room for, or for its most."""
        job = neighbour("waiting", priority, LEAST | {self._case["scarce"]: size})
        [group] = job["TaskGroups"]
        group["Count"] = _MOST_WAITING
        if failures := self._lab.plan(job)["FailedTGAllocs"]:
            group["Count"] -= failures[group["Name"]]["CoalescedFailures"]
        self._lab.register(job)
        self._lab.mark(self._lab.allocations(job))

    def roll_neighbour(self, pick):
        """Its old allocation has not yet ended, so the node holds both."""
        if self._holders:
            holder = self._holders[pick % len(self._holders)]
            holder["TaskGroups"][0]["Tasks"][0]["Env"] = {"VERSION": "2"}
            self._lab.register(holder)

    def stop_neighbour(self, pick):
        if self._holders:
            self._lab.tell_to_stop(self._holders[pick % len(self._holders)])

    def limit_namespace(self, capabilities):
        self._lab.add_namespace(self._case["namespace"], Capabilities=capabilities)

    def pause_scheduling(self):
        self._lab.configure_scheduler(PauseEvalBroker=True)
