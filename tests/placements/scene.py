"""A cluster and two versions of a job, in a form that is easy to alter."""

from copy import deepcopy

from tests.histories.generator import PER_NODE, job_file, weighted
from tests.starts.tree import Body

JOB = "shop"
MAX_COUNT = 20  # the servers' job_max_count
TYPES = {"service": 14, "batch": 2, "system": 3.4, "sysbatch": 0.6}


class Scene:
    def __init__(self, rng, types=TYPES):
        self.rng, self.type = rng, weighted(rng, {name: TYPES[name] for name in types})
        # Each node's arguments for custom_node, and what becomes of it once the job runs.
        self.nodes = [
            {"cpu": 8000, "cores": 4, "memory": 8192, "meta": {}, "attributes": {}, "reserved": {}}
            for _ in range(rng.choice((1, 2, 3, 3, 4, 4, 5, 6)))
        ]
        self.later = [{} for _ in self.nodes]
        # What another job holds on each node, besides room.
        self.held = [{"priority": rng.choice((50, 50, 60))} for _ in self.nodes]
        self.volumes, self.preemption, self.namespace = [], {}, "default"
        # What befalls the cluster last of all: each a function of `events`, with its arguments.
        self.events = []
        self.is_full = False  # whether hardly any node has room to spare
        self.child_runs = False  # whether a periodic or parameterized job has been launched
        self.scarce = weighted(rng, {"memory": 5, "cpu": 3, "disk": 1})
        self.before = Body()
        self.before.add("type", self.type)
        for name in ("web", "worker", "cache")[: weighted(rng, {1: 16, 2: 3, 3: 1})]:
            self.add_group(self.before, name)
        self.after = deepcopy(self.before)

    @property
    def per_node(self):
        return self.type in PER_NODE

    def add_group(self, job, name):
        rng, group = self.rng, job.add("group", {}, name).value
        if not self.per_node:
            group.add("count", rng.randint(1, min(4, len(self.nodes) + 1)))
        if self.type in ("service", "system"):
            limits = (1, 2, 6, 6) if self.per_node else (0, 1, 1, 1, 2, 2, 3)
            update = {"max_parallel": rng.choice(limits)}
            if update["max_parallel"] and rng.random() < 0.25:
                update["canary"] = rng.choice((30, 50, 100) if self.per_node else (1, 1, 2))
            group.add("update", update)
        group.add("ephemeral_disk", {"size": rng.choice((300, 500))})
        self.add_task(group, "app", cpu=rng.choice((200, 500)), memory=rng.choice((256, 512)))

    def add_task(self, group, name, **resources):
        task = {"driver": "docker", "config": {"image": "app:1"}, "resources": resources}
        return group.add("task", task, name).value

    def _amount(self, group):
        """The block and the attribute that ask for what is scarce."""
        if self.scarce == "disk":
            return group.block("ephemeral_disk"), "size"
        return group.block("task").block("resources"), self.scarce

    def size(self, group):
        block, name = self._amount(group)
        return block.get(name, 0)

    def resize(self, group, by):
        block, name = self._amount(group)
        block.set(name, self.size(group) + by)

    def move_to(self, namespace):
        self.namespace = namespace
        for job in (self.before, self.after):
            job.set("namespace", namespace)

    def then(self, event, **arguments):
        self.events.append([event, arguments])

    def jobs(self):
        """The versions that get a feature: both, or only the new one."""
        return [self.after, self.before][: self.rng.choice((1, 2))]

    def groups(self, jobs=None):
        """One group, in each of those versions."""
        number = self.rng.randrange(len(self.before.all("group")))
        return [job.bodies("group")[number] for job in jobs or self.jobs()]

    def some(self, things, share=0.65):
        return [one for one in things if self.rng.random() < share]

    def set_apart(self, node):
        """Mostly gives an odd node a class of its own; Nomad is erratic about one that has none."""
        if self.rng.random() < 0.93:
            node["node_class"] = f"odd-{self.rng.randrange(10**6)}"

    def text(self, job):
        return job_file(JOB, job)
