"""Seeded writes of many kinds to a small cluster that is nearly full.

The seed picks the writes. Nomad picks the nodes, so no two runs are quite the same.
"""

import itertools
import random

from tests.fit.clusters import group, job
from tests.lab.nodes import custom_node
from tests.lab.nomad_lab import url_of
from tests.lab.nomad_server import NomadError

UNIT = 50  # MB; every task's memory is a multiple of it
CALLED = "api"  # the job that is never stopped, and its service
STATIC_PORT = 'network {\nport "http" { static = 8080 }\n}'
_HERE = 'datacenters = ["dc1"]\n'
_FEWEST_NODES, _MOST_NODES, _MOST_JOBS = 4, 10, 24


def in_the_mesh(service, calls=""):
    """The blocks of a group that has a service with a sidecar, which may call another."""
    upstream = f'upstreams {{\ndestination_name = "{calls}"\nlocal_bind_port = 9000\n}}'
    return f"""
    network {{ mode = "bridge" }}
    service {{
      name = "{service}"
      port = "8080"
      connect {{
        sidecar_service {{
          proxy {{
            {upstream if calls else ""}
          }}
        }}
        sidecar_task {{
          resources {{ memory = {UNIT} }}
        }}
      }}
    }}"""


def job_text(name, *groups, namespace="default", kind="service", more=""):
    return job(*groups, kind=kind, name=name, more=f'{_HERE}namespace = "{namespace}"\n{more}\n')


# This edit takes the called service away, so its plan names every caller. The new group never
# fits, and how far it gets tells all the memory that is free.
CUT_AND_FILL = job_text(CALLED, group("filler", count=500, memory=UNIT))


class NothingToWriteError(Exception):
    """The cluster has nothing that this kind of write could change."""


class Writer:
    """Each kind of write is a method, which returns Nomad's reply if that names an evaluation."""

    def __init__(self, lab, seed):
        self._lab, self._random = lab, random.Random(seed)
        self._numbers = itertools.count()
        self._deck = []
        self._nodes = {}  # each node's number, by its ID
        self._texts = {}  # the last text of each job, by its namespace and ID
        self._namespaces = ["default"]

    def populate(self):
        """Gives every kind of write something to work on."""
        for _ in range(6):
            self.add_node()
        called = group(count=2, memory=2 * UNIT, more=in_the_mesh(CALLED))
        self._lab.run(self._lab.parse(job_text(CALLED, called, more="priority = 80")))
        self.add_namespace()
        for register in (self.add_caller, self.add_service) * 4 + (self.add_batch_job,):
            self._lab.evaluation_of(register())
        self.start_allocations()
        for write in (self.add_periodic_job, self.add_parameterized_job, self.add_namespace):
            write()
        self._lab.evaluation_of(self.edit_job())

    def write(self):
        """Makes one write and returns its kind. Half the time it waits for the scheduler too.

        The kinds are dealt from a deck, so that a short run has most of them.
        """
        while True:
            self._deck = self._deck or self._random.sample(KINDS, len(KINDS))
            kind, is_patient = self._deck.pop(), self._random.random() < 0.5
            try:
                reply = kind(self)
            except NothingToWriteError:
                continue
            if is_patient and reply and reply.get("EvalID"):
                self._lab.evaluation_of(reply)
            return kind.__name__

    def texts(self, count):
        """Edits of some jobs that have been registered, which may since have been purged."""
        texts = self._random.sample(list(self._texts.values()), min(count, len(self._texts)))
        return [text.replace("app:1", "app:2") for text in texts]

    # Jobs

    def add_service(self):
        port = STATIC_PORT if self._one_in(3) else ""
        canary = "update { canary = 1 }" if self._one_in(2) else ""
        return self._add("service", self._group(f"{port}\n{canary}"))

    def add_caller(self):
        return self._add("service", self._caller())

    def add_batch_job(self):
        return self._add("batch", self._group())

    def add_system_job(self):
        return self._add(self._pick(["system", "sysbatch"]), group(memory=UNIT))

    def add_periodic_job(self):
        return self._add("batch", self._caller(), 'periodic { cron = "0 0 29 2 *" }')

    def add_parameterized_job(self):
        return self._add("batch", self._group(), "parameterized {}")

    def launch_periodic_job(self):
        return self._post(self._job(lambda job: job["Periodic"]), "/periodic/force")

    def dispatch_job(self):
        parent = self._job(lambda job: job["ParameterizedJob"] and not job["ParentID"])
        return self._post(parent, "/dispatch", {"JobID": parent["ID"]})

    def edit_job(self):
        """The job gets another size, and may begin or cease to be a caller."""
        edited = self._job(_is_service)
        text = self._caller() if self._one_in(2) else self._group("update { canary = 1 }")
        return self._register(edited["ID"], edited["Namespace"], "service", text)

    def edit_job_in_place(self):
        edited = self._lab.job(self._job(_is_service))
        edited["TaskGroups"][0]["RestartPolicy"]["Attempts"] += 1
        edited["Priority"] = self._pick([20, 50, 90])
        return self._post(edited, "", {"Job": edited})

    def scale_job(self):
        scaled = self._job(_is_service)
        request = {"Count": self._random.randrange(6), "Target": {"Group": "web"}}
        return self._post_if_allowed(url_of(scaled, "/scale"), request)

    def revert_job(self):
        reverted = self._job(_is_service)
        request = {"JobID": reverted["ID"], "JobVersion": 0}
        return self._post_if_allowed(url_of(reverted, "/revert"), request)

    def stop_job(self):
        return self._lab.http("DELETE", url_of(self._job()))

    def purge_job(self):
        return self._purge(self._pick(self._jobs()))

    def fail_deployment(self):
        running = self._list("deployments", lambda one: one["Status"] == "running")
        deployment = self._pick(running)
        path = f"/v1/deployment/fail/{deployment['ID']}?namespace={deployment['Namespace']}"
        return self._post_if_allowed(path)

    # Namespaces

    def add_namespace(self):
        name = f"space-{next(self._numbers)}"
        self._lab.http("POST", f"/v1/namespace/{name}", {"Name": name})
        self._namespaces.append(name)

    def delete_namespace(self):
        """Nomad deletes only one whose jobs have all ended, so they are purged first."""
        name = self._pick(self._namespaces[1:-1])
        for one in self._list("jobs", lambda job: job["Namespace"] == name):
            self._purge(one)
        self._lab.http("DELETE", f"/v1/namespace/{name}")
        self._namespaces.remove(name)
        self._texts = {key: text for key, text in self._texts.items() if key[0] != name}

    # Nodes

    def add_node(self):
        if len(self._listed_nodes()) >= _MOST_NODES:
            raise NothingToWriteError
        self._put_node(next(self._numbers))

    def resize_node(self):
        self._put_node(self._nodes[self._node()])

    def break_driver(self):
        self._put_node(self._nodes[self._node()], drivers={"docker": False})

    def drain_node(self):
        self._lab.drain(self._node(_is_usable))

    def make_node_ineligible(self):
        self._lab.set_eligible(self._node(_is_usable), False)

    def make_node_eligible(self):
        node_id = self._node(lambda node: node["SchedulingEligibility"] != "eligible")
        self._lab.http("POST", f"/v1/node/{node_id}/drain", {"MarkEligible": True})

    def lose_node(self):
        self._lab.set_status(self._node(_is_usable), "down")

    def revive_node(self):
        self._lab.set_status(self._node(lambda node: node["Status"] != "ready"), "ready")

    def purge_node(self):
        if len(self._listed_nodes()) <= _FEWEST_NODES:
            raise NothingToWriteError
        self._lab.http("POST", f"/v1/node/{self._node()}/purge")

    # Allocations

    def start_allocations(self):
        self._lab.mark(self._allocations("run", "pending"))

    def end_stopped_allocations(self):
        stopped = self._allocations("stop evict", "pending running")
        self._lab.mark(stopped, "complete")

    def end_allocation(self):
        ended = self._pick(self._allocations("run", "pending running"))
        self._lab.mark([ended], self._pick(["complete", "failed"]))

    def stop_allocation(self):
        stopped = self._pick(self._allocations("run", "pending running"))
        path = f"/v1/allocation/{stopped['ID']}/stop?namespace={stopped['Namespace']}"
        return self._lab.http("POST", path)

    # The whole cluster

    def collect_garbage(self):
        self._lab.http("PUT", "/v1/system/gc")

    def configure_scheduler(self):
        kinds = ("System", "Service", "Batch")
        preemption = {f"{kind}SchedulerEnabled": self._one_in(2) for kind in kinds}
        self._lab.configure_scheduler(
            preemption,
            SchedulerAlgorithm=self._pick(["binpack", "spread"]),
            MemoryOversubscriptionEnabled=self._one_in(2),
        )

    def _one_in(self, count):
        return self._random.randrange(count) == 0

    def _pick(self, choices):
        if not choices:
            raise NothingToWriteError
        return self._random.choice(choices)

    def _list(self, name, wanted):
        listed = filter(wanted, self._lab.http("GET", f"/v1/{name}?namespace=*"))
        return sorted(listed, key=lambda one: one["CreateIndex"])

    def _jobs(self):
        return self._list("jobs", lambda job: job["ID"] != CALLED)

    def _job(self, wanted=lambda job: True):
        return self._pick([job for job in self._jobs() if not job["Stop"] and wanted(job)])

    def _listed_nodes(self):
        return self._list("nodes", lambda node: True)

    def _node(self, wanted=lambda node: True):
        return self._pick(self._list("nodes", wanted))["ID"]

    def _allocations(self, desired, reported):
        """Those whose node can still report on them. Each status is one of the given words."""
        nodes = {node["ID"] for node in self._listed_nodes() if node["Status"] == "ready"}

        def wanted(one):
            has_status = one["DesiredStatus"] in desired and one["ClientStatus"] in reported
            return has_status and one["NodeID"] in nodes

        if not (allocations := self._list("allocations", wanted)):
            raise NothingToWriteError
        return allocations

    def _put_node(self, number, **fields):
        memory = self._random.randrange(25, 50) * UNIT
        node = custom_node(number, self._lab.version, cpu=40_000, memory=memory, **fields)
        self._nodes[self._lab.put_node(node)] = number

    def _group(self, more=""):
        count, memory = self._random.randint(1, 4), self._random.randint(1, 6) * UNIT
        return group(count=count, memory=memory, more=more)

    def _caller(self):
        return self._group(in_the_mesh(f"caller-{next(self._numbers)}", calls=CALLED))

    def _add(self, kind, group_text, more=""):
        if len(self._jobs()) >= _MOST_JOBS:
            raise NothingToWriteError
        name = f"{kind}-{next(self._numbers)}"
        return self._register(name, self._pick(self._namespaces), kind, group_text, more)

    def _register(self, name, namespace, kind, group_text, more=""):
        more += f"\npriority = {self._pick([20, 50, 70])}"
        text = job_text(name, group_text, namespace=namespace, kind=kind, more=more)
        self._texts[namespace, name] = text
        parsed = self._lab.parse(text)
        return self._post(parsed, "", {"Job": parsed})

    def _purge(self, job):
        return self._lab.http("DELETE", url_of(job) + "&purge=true")

    def _post(self, job, suffix, body=None):
        return self._lab.http("POST", url_of(job, suffix), body)

    def _post_if_allowed(self, path, body=None):
        """For a write that Nomad refuses in some states, such as scaling during a deployment."""
        try:
            return self._lab.http("POST", path, body)
        except NomadError as error:
            raise NothingToWriteError from error


def _is_service(job):
    return job["Type"] == "service"


def _is_usable(node):
    return (node["Status"], node["SchedulingEligibility"]) == ("ready", "eligible")


_NOT_WRITES = ("populate", "write", "texts")
# A kind that frees room comes twice. In a cluster that stays full, few writes change a plan.
KINDS = [
    *(one for name, one in vars(Writer).items() if name[0] != "_" and name not in _NOT_WRITES),
    Writer.add_node,
    Writer.resize_node,
    Writer.make_node_eligible,
    Writer.purge_job,
    Writer.start_allocations,
    Writer.end_stopped_allocations,
]
