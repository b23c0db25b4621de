"""A job under construction: one group, seen from one of its tasks."""

from dataclasses import dataclass
from random import Random

from tests.starts.tree import Body


@dataclass
class Draft:
    rng: Random
    job: Body
    group: Body
    task: Body
    for_real_docker: bool = False

    def chance(self, odds):
        return self.rng.random() < odds

    def pick(self, *choices):
        return self.rng.choice(choices)

    @property
    def is_docker(self):
        return self.task.get("driver") == "docker"

    @property
    def is_bridged(self):
        return any(network.get("mode") == "bridge" for network in self.group.bodies("network"))

    @property
    def ports(self):
        return [port for network in self.group.bodies("network") for port in network.all("port")]

    @property
    def labels(self):
        return [port.label for port in self.ports]

    @property
    def services(self):
        return self.group.bodies("service") + self.task.bodies("service")

    @property
    def connects(self):
        return [connect for service in self.services for connect in service.bodies("connect")]

    @property
    def upstreams(self):
        return [
            upstream
            for connect in self.connects
            for sidecar in connect.bodies("sidecar_service")
            for proxy in sidecar.bodies("proxy")
            for upstream in proxy.bodies("upstreams")
        ]

    @property
    def metas(self):
        return [
            meta for level in (self.job, self.group, self.task) for meta in level.bodies("meta")
        ]
