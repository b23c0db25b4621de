"""Plays every client of a cluster, and starts no allocation until Nomad has done all that it can.

So a successor is always slower than the drainer, and each low point lasts until it is counted.
"""

import json
import time

from tests.lab.playing import is_scheduling

_SHORT_SPELL = 0.3  # seconds in which a blocked evaluation is woken
_LONG_SPELL = 1.5  # the drainer and the deployment watcher act up to 1.25 s after their cause
_TIMEOUT = 600
_HAS_HEALTH = ("service", "system")


def is_live(allocation):
    return allocation["DesiredStatus"] == "run" and is_active(allocation)


def is_active(allocation):
    return allocation["ClientStatus"] in ("pending", "running")


def has_verdict(allocation):
    return (allocation["DeploymentStatus"] or {}).get("Healthy") is not None


class Clients:
    def __init__(self, lab):
        self.lab = lab
        # The IDs of the nodes that no longer answer.
        self.lost = {one["ID"] for one in lab.http("GET", "/v1/nodes") if one["Status"] != "ready"}
        self.allocations = []  # as last seen
        self._index, self._deadline = 0, time.monotonic() + _TIMEOUT

    def look(self, wait=0):
        """Says whether an allocation has changed, and waits that many seconds for one to do so."""
        if time.monotonic() > self._deadline:
            raise TimeoutError("the cluster never came to rest")
        blocking = f"&index={self._index}&wait={wait}s" if wait else ""
        path = f"/v1/allocations?namespace=*&task_states=false{blocking}"
        reply, index = self.lab.exchange("GET", path)
        has_changed, self._index = index != self._index, index
        self.allocations = json.loads(reply)
        return has_changed

    def lose(self, node, status):
        self.lost.add(node)
        self.lab.set_status(node, status)

    def in_touch(self):
        """The allocations that have not ended, on the nodes that still answer."""
        return [a for a in self.allocations if is_active(a) and a["NodeID"] not in self.lost]

    def _pending_evaluations(self):
        return self.lab.http("GET", "/v1/evaluations?namespace=*&status=pending")

    def _is_scheduling(self):
        due = [one for one in self._pending_evaluations() if not one.get("WaitUntil")]
        return bool(due) or is_scheduling(self.lab)

    def _has_timers(self):
        deployments = self.lab.http("GET", "/v1/deployments?namespace=*")
        return any(one["Status"] == "running" for one in deployments) or any(
            node["Drain"] for node in self.lab.http("GET", "/v1/nodes")
        )

    def _stays_still(self):
        # The last spell gives the timers their turn on a machine that is busy.
        spells = [_LONG_SPELL, _SHORT_SPELL] if self._has_timers() else [_SHORT_SPELL]
        return not any(self.look(spell) or self._is_scheduling() for spell in spells)

    def await_stillness(self):
        """Ends what is told to stop, until Nomad waits for a start, a delay or a deadline."""
        while True:
            self.look()
            if stopping := [one for one in self.in_touch() if not is_live(one)]:
                self.lab.mark(stopping, "complete")
            elif self._stays_still() and not self.look():
                return

    def start(self, allocations, healthy=True):
        """A client judges the health of a service or system allocation, and does so once."""

        def fields(one):
            judged = healthy is not None and one["JobType"] in _HAS_HEALTH
            return {"ClientStatus": "running"} | (
                {"DeploymentStatus": {"Healthy": healthy}} if judged else {}
            )

        self.lab.report(allocations, fields)

    def starting(self):
        return [
            one
            for one in filter(is_live, self.in_touch())
            if one["ClientStatus"] == "pending"
            or (one["JobType"] in _HAS_HEALTH and not has_verdict(one))
        ]

    def play(self, at_each_low_point=lambda: None):
        """Goes on until nothing is left to start, and every delay has run out."""
        while True:
            self.await_stillness()
            at_each_low_point()
            if starting := self.starting():
                self.start(starting)
            elif self._pending_evaluations():
                self.look(1)
            elif not (is_scheduling(self.lab) or self.look()):
                return
