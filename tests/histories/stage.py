"""Acts out one history: each step is a method, and does nothing where it makes no sense."""

import itertools
import random
import struct
import time
from contextlib import suppress

from tests.histories.generator import SHORT_DELAY
from tests.lab.nodes import custom_node
from tests.lab.nomad_server import NomadError, wait_until
from tests.lab.playing import is_due

_SHORT_DELAY_PASSED = 7
_LONG_AGO = 3.5 * 3600  # no reschedule delay is close to it
_YEAR_ONE_TO_1970 = 62135596800
_node_numbers = itertools.count()


def _go_time(ago=0):
    """As Go marshals a time in UTC."""
    return struct.pack(">Bqih", 1, int(time.time() - ago) + _YEAR_ONE_TO_1970, 0, -1)


class Stage:
    def __init__(self, lab, history):
        self.lab, self.job, self.nodes = lab, {"ID": history["name"]}, {}
        self.calm_at = 0  # by then every short delay has run out
        self._history, self._rng = history, random.Random(history["id"])
        self._files, self._away = iter(history["files"]), set()
        self._has_health = history["type"] in ("service", "system")

    def act(self):
        for datacenter in self._history["datacenters"]:
            self.add_node(datacenter)
        for step in self._history["steps"]:
            getattr(self, step)()
            with suppress(TimeoutError):  # only the last state needs to be at rest
                wait_until(self._idle, 60, "the scheduler", pause=0.15)

    def _idle(self):
        return not any(map(is_due, self.lab.evaluations(self.job)))

    # The operator

    def submit(self):
        self.lab.register(self.lab.parse(next(self._files)))

    def _ask(self, path, body):
        with suppress(NomadError):  # such as a promotion with no canaries
            self.lab.http("POST", path, body)

    def _ask_deployment(self, verb, **fields):
        if deployment := self.lab.deployment(self.job):
            request = {"DeploymentID": deployment["ID"], **fields}
            self._ask(f"/v1/deployment/{verb}/{deployment['ID']}", request)

    def promote(self):
        self._start_all(healthy=True)
        self._ask_deployment("promote", All=True)

    def promote_one_group(self):
        self._start_all(healthy=True)
        self._ask_deployment("promote", Groups=[self._rng.choice(("web", "api"))])

    def pause(self):
        self._ask_deployment("pause", Pause=True)

    def resume(self):
        self._ask_deployment("pause", Pause=False)

    def fail_deployment(self):
        self._ask_deployment("fail")

    def revert(self):
        if latest := self.lab.job(self.job)["Version"]:
            request = {"JobID": self.job["ID"], "JobVersion": self._rng.randrange(latest)}
            self._ask(f"/v1/job/{self.job['ID']}/revert", request)

    def scale(self):
        request = {"Target": {"Group": "web"}, "Count": self._rng.randint(0, 5)}
        self._ask(f"/v1/job/{self.job['ID']}/scale", request)

    def stop_job(self):
        self.lab.http("DELETE", f"/v1/job/{self.job['ID']}")

    def stop_one(self):
        for one in self._some(1):
            self._ask(f"/v1/allocation/{one['ID']}/stop", {"AllocID": one["ID"]})

    def mark_to_migrate(self):
        """The moment between the drainer's mark and the pass that follows it."""
        for one in self._some(1):
            self.lab.set_eligible(one["NodeID"], False)
            request = {"Allocs": {one["ID"]: {"Migrate": True}}}
            self.lab.rpc("Alloc.UpdateDesiredTransition", request)

    # The clients

    def _active(self):
        """In an order that the seed fixes, as far as Nomad allows."""
        active = [
            one
            for one in self.lab.allocations(self.job)
            if one["ClientStatus"] in ("pending", "running") and one["NodeID"] not in self._away
        ]
        return sorted(active, key=lambda one: (one["Name"], one["JobVersion"], one["NodeName"]))

    def _some(self, most):
        wanted = [one for one in self._active() if one["DesiredStatus"] == "run"]
        return self._rng.sample(wanted, min(len(wanted), most))

    def _report(self, allocations, status, healthy=None, ago=0):
        task = {"State": "running", "StartedAt": _go_time(ago)}
        if status != "running":
            task |= {"State": "dead", "Failed": status == "failed", "FinishedAt": _go_time(ago)}

        def fields(one):
            # A client gives its verdict on an allocation's health once.
            judged = healthy is not None and self._has_health and not _has_verdict(one)
            health = {"Healthy": healthy, "Timestamp": _go_time(ago)} if judged else None
            return {"ClientStatus": status, "TaskStates": {"app": task}, "DeploymentStatus": health}

        self.lab.report(allocations, fields)

    def _start_all(self, healthy):
        """Ends those that were told to stop, and starts the rest. Says whether there were any."""
        active = self._active()
        stopping = [one for one in active if one["DesiredStatus"] != "run"]
        starting = [
            one
            for one in active
            if one["DesiredStatus"] == "run"
            and (one["ClientStatus"] == "pending" or (self._has_health and not _has_verdict(one)))
        ]
        self._report(stopping, "complete")
        self._report(starting, "running", healthy)
        return bool(stopping or starting)

    def start(self):
        self._start_all(healthy=None)

    def advance(self):
        """One round of a rollout. The pass is forced, to spare the deployment watcher's pause."""
        moved = self._start_all(healthy=True)
        deployment = self.lab.deployment(self.job)
        if deployment and deployment["Status"] == "running":
            self.lab.evaluate(self.job)
        return moved

    def finish(self):
        for _ in range(12):
            if not self.advance():
                deployment = self.lab.deployment(self.job)
                if not (deployment and self.lab.promote(deployment)):
                    return
                self.lab.evaluate(self.job)

    def turn_unhealthy(self):
        unjudged = [one for one in self._some(99) if not _has_verdict(one)]
        self._report(unjudged[:1], "running", healthy=False)

    def fail_now(self, ago=0):
        self._report(self._some(self._rng.choice((1, 1, 2, 99))), "failed", False, ago)
        if not ago:
            self._start_short_delays()

    def fail_long_ago(self):
        self.fail_now(_LONG_AGO)

    def complete_some(self):
        self._report(self._some(self._rng.choice((1, 2))), "complete")

    def complete_all(self):
        self._report(self._active(), "complete")

    def _start_short_delays(self):
        if any(f'"{SHORT_DELAY}"' in file for file in self._history["files"]):
            self.calm_at = time.time() + _SHORT_DELAY_PASSED

    # The nodes

    def add_node(self, datacenter=None):
        node = custom_node(
            next(_node_numbers),
            self.lab.version,
            datacenter=datacenter or self._rng.choice(self._history["datacenters"]),
            meta={"rack": f"r{len(self.nodes) % 2}"},
            drivers={"docker": True},
            modes=(),
            cpu=40_000,
        )
        self.nodes[self.lab.put_node(node)] = node

    def _node(self):
        """One that is in touch; the busier, the likelier."""
        present = [node for node in self.nodes if node not in self._away]
        return self._rng.choice(present + [one["NodeID"] for one in self._active()])

    def drain(self):
        self.lab.drain(self._node(), ignore_system=self._rng.random() < 0.4)
        self.calm_at = max(self.calm_at, time.time() + 2)  # the drainer works in batches

    def make_ineligible(self):
        self._ask(f"/v1/node/{self._node()}/eligibility", {"Eligibility": "ineligible"})

    def make_eligible(self):
        for node in self.nodes:  # refused for one that is draining
            self._ask(f"/v1/node/{node}/eligibility", {"Eligibility": "eligible"})

    def relabel(self):
        node = self.nodes[self._node()]
        node["Meta"] = {"rack": "r1" if node["Meta"]["rack"] == "r0" else "r0"}
        self.lab.put_node(node)

    def lose_node(self, status="down"):
        if len(self._away) < len(self.nodes) - 1:
            self._away.add(node := self._node())
            self.lab.set_status(node, status)
            self._start_short_delays()

    def disconnect(self):
        """A server calls a silent node disconnected only if a job there allows for that."""
        allowed = any(group["Disconnect"] for group in self.lab.job(self.job)["TaskGroups"])
        self.lose_node("disconnected" if allowed else "down")

    def reconnect(self):
        for node in [node for node in self.nodes if node in self._away][:1]:
            self._away.remove(node)
            self.lab.set_status(node, "ready")  # it is initializing until it has reported
            here = [one for one in self.lab.allocations(self.job) if one["NodeID"] == node]
            self._report([one for one in here if one["ClientStatus"] == "unknown"], "running")
            self.lab.set_status(node, "ready")


def _has_verdict(allocation):
    return (allocation["DeploymentStatus"] or {}).get("Healthy") is not None
