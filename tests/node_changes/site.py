"""A cluster and its jobs, in a form that is easy to alter."""

from dataclasses import dataclass, field

from tests.histories.generator import PER_NODE, weighted
from tests.starts.tree import Body

# The pasts in which a job has a second version.
UPDATES = ("canary", "canary_starting", "rolling", "paused", "deployment_failed")
_NODE_COUNTS = {3: 4, 4: 4, 5: 4, 6: 3, 8: 2, 12: 1}
_COUNTS = {1: 6, 2: 6, 3: 5, 4: 2, 6: 1}
_MEMORY = {128: 2, 256: 4, 512: 4, 1024: 2, 2048: 1}
_CPU = {100: 3, 250: 4, 500: 3, 1000: 1}


@dataclass
class Job:
    name: str
    type: str
    namespace: str = "default"
    body: Body = field(default_factory=Body)
    is_parent: bool = False  # it is periodic or parameterized
    past: str = ""  # what befalls it before the change: a key of `generator.PASTS`
    update: Body | None = None  # the next version, for a past that has one

    @property
    def per_node(self):
        return self.type in PER_NODE

    @property
    def groups(self):
        return self.body.bodies("group")


def resources(group):
    return group.block("task").block("resources")


class Site:
    """Each node is the arguments for `custom_node`, and gets its size once the jobs are known."""

    def __init__(self, rng):
        self.rng, self.jobs, self.features = rng, [], set()
        self.csi_volumes = []
        self.nodes = [
            {"meta": {"rack": f"r{number % 3}"}, "host_volumes": {}, "dynamic_volumes": []}
            for number in range(weighted(rng, _NODE_COUNTS))
        ]

    def chance(self, share, feature=None):
        """Whether something comes about in this share of cases. If so, the feature is noted."""
        comes_about = self.rng.random() < share
        if comes_about and feature:
            self.features.add(feature)
        return comes_about

    def some(self, things, share):
        """At least one."""
        return [one for one in things if self.chance(share)] or [self.rng.choice(things)]

    def add_job(self, name, type_):
        job = Job(name, type_)
        job.body.add("type", type_)
        groups = 1 if job.per_node else weighted(self.rng, {1: 15, 2: 4, 3: 1})
        for group in ("main", "worker", "cache")[:groups]:
            self._add_group(job, group)
        self.jobs.append(job)
        return job

    def _add_group(self, job, name):
        rng, group = self.rng, job.body.add("group", {}, name).value
        if job.per_node:
            size = {"cpu": 100, "memory": rng.choice((64, 128, 256))}
        else:
            size = {"cpu": weighted(rng, _CPU), "memory": weighted(rng, _MEMORY)}
            group.add("count", weighted(rng, _COUNTS))
        group.add("task", {"driver": "docker", "config": {"image": "app:1"}}, "app")
        group.block("task").add("resources", size)

    def number_of(self, node):
        return next(number for number, one in enumerate(self.nodes) if one is node)

    def nodes_of(self, job):
        """The nodes in the job's datacenters and pool."""
        datacenters, pool = job.body.get("datacenters"), job.body.get("node_pool", "default")
        return [
            node
            for node in self.nodes
            if pool in ("all", node.get("pool", "default"))
            and (not datacenters or node["datacenter"] == datacenters[0].value)
        ]
