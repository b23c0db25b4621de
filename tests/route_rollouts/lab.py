"""Takes jobs through a change on real Nomad and Consul, and watches what Traefik answers."""

import time
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from typing import NamedTuple

from tests.lab import route_lab, tools
from tests.lab.consul_stand_in import REAL_CONSUL_URL
from tests.lab.mesh_lab import NOMAD_URL, MeshLab
from tests.lab.polling import fetch, wait_for
from tests.route_rollouts.cases import NODES, Seen

# A shorter gap is Traefik catching up with the catalog. Each step of a rollout takes 3 seconds.
_SHORTEST_OUTAGE = 1.5
# Two clients of one Consul agent remove each other's services, so this one has no Consul.
_SECOND_NODE = """
name = "second-node"
ports { http = 4656 }
consul { address = "127.0.0.1:1" }
"""


class Answer(NamedTuple):
    time: float
    is_down: bool
    release: str


class RolloutLab(MeshLab):
    """Safe to drive from several threads, if their jobs, routers and hosts have other names."""

    def __init__(self):
        super().__init__(tools.NOMAD, tools.CNI_PLUGINS, tools.CONSUL)

    def _start_agents(self, config):
        super()._start_agents(config)
        text = config.read_text().replace("server {\n  enabled = true", "server {")
        (folder := self.root / "second").mkdir()
        (folder / "1.hcl").write_text(text.replace(f"{self.root}/data", f"{folder}/data"))
        (folder / "2.hcl").write_text(_SECOND_NODE)
        self._spawn("second", self.nomad, "agent", f"-config={folder}")
        wait_for(
            "the second node",
            lambda: [one["Status"] for one in self.api("GET", "/v1/nodes")] == ["ready"] * NODES,
        )

    def submit(self, before, after):
        """One job after another, and then the stops. Canaries are left to wait."""
        for name, text in after.items():
            if text != before.get(name):
                self.run(self.parse(text))
        for name in before.keys() - after.keys():
            self.stop(name)

    def watch(self, before, after, host):
        """Makes the change, promotes its canaries, and says what became of the host's requests."""
        submitted = _answers_during(lambda: self.submit(before, after), host)
        deployments = [self.api("GET", f"/v1/job/{name}/deployment") for name in after]
        waiting = [one for one in deployments if one and one["Status"] == "running"]
        promoted = _answers_during(lambda: [self._promote(one) for one in waiting], host)
        if promoted[-1].is_down:
            return Seen.DOWN_FOR_GOOD
        if _has_outage(promoted):
            return Seen.DOWN_FOR_A_WHILE
        if _has_outage(submitted):
            return Seen.DOWN_UNTIL_PROMOTION if waiting else Seen.DOWN_FOR_A_WHILE
        has_canary_tags = any('canary_tags = ["' in text for text in after.values())
        if (
            waiting
            and has_canary_tags
            and len({one.release for one in submitted if one.release}) > 1
        ):
            return Seen.SERVED_BY_THE_CANARY_TOO
        return Seen.SERVED

    def _promote(self, deployment):
        body = {"DeploymentID": deployment["ID"], "All": True}
        reply = self.api("POST", f"/v1/deployment/promote/{deployment['ID']}", body)
        self.settle(deployment["JobID"], reply["EvalID"])


def _answer(host):
    """A group that has stopped all its allocations is down too, but not for its tags."""
    status, body = route_lab.get(host)
    catalogs = (f"{REAL_CONSUL_URL}/v1/catalog/services", f"{NOMAD_URL}/v1/services")
    is_down = status == 404 and any(
        f"`{host}`".encode() in fetch("GET", url)[1] for url in catalogs
    )
    return Answer(time.monotonic(), is_down, body if status == 200 else "")


def _answers_during(work, host):
    with ThreadPoolExecutor(1) as pool:
        working, answers = pool.submit(work), [_answer(host)]
        while not working.done():
            time.sleep(0.2)
            answers.append(_answer(host))
        working.result()
    return answers


def _has_outage(answers):
    runs = (list(run) for is_down, run in groupby(answers, lambda one: one.is_down) if is_down)
    return any(run[-1].time - run[0].time >= _SHORTEST_OUTAGE for run in runs)
