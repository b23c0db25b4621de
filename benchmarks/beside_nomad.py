"""Times a plan from a real Nomad server and from `meshplan serve`, in turn, on the same edits.

    tests/lab/isolated .venv/bin/python -m benchmarks.beside_nomad [--large | --three-versions]

Needs the Nomad that the real tests use.
Nomad's plan also checks placement. No room is sent here, so meshplan's does not: see fit.py.
"""

import argparse
import json
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from benchmarks.plan import job_text
from benchmarks.server import TOKEN, serving
from meshplan import Client
from meshplan.v1.input_pb2 import Cluster, JobFile, JobInput
from tests.lab import tools
from tests.lab.nomad_lab import Lab, group_updates

# The first call is cold, and Nomad may keep a core busy after its reply. Either would move a
# median of three.
LARGE_TURNS = 9


def as_file(text: str, name: str = "shop.nomad.hcl") -> JobInput:
    return JobInput(file=JobFile(name=name, text=text))


class Race:
    """Both sides hold the running job before the clock starts."""

    def __init__(self, lab: Lab, client: Client, groups: int, count: int) -> None:
        self.lab, self.client, self.groups, self.count = lab, client, groups, count
        lab.run(lab.parse(self.text(0)))
        stored = json.dumps(lab.http("GET", "/v1/job/shop"))
        self.current = client.parse_job(as_file(stored, "shop.json")).job
        self.cluster: Cluster | None = None

    def text(self, build: int) -> str:
        # Without max_parallel, a first pass would not reach every allocation.
        scaled = f"count = {self.count}\nupdate {{ max_parallel = {self.count} }}"
        return job_text(self.groups, 0, build).replace("count = 2", scaled)

    def send_allocations(self) -> None:
        listed = self.lab.http("GET", "/v1/allocations?resources=true&task_states=false")
        self.cluster = Cluster(allocations_json=json.dumps(listed))

    def in_place(self) -> int:
        return self.groups * self.count

    def milliseconds(self, plan: Callable[[], int]) -> float:
        start = time.perf_counter()
        updated = plan()
        taken = time.perf_counter() - start
        assert updated == self.in_place(), f"{updated} in place, not {self.in_place()}"
        return taken * 1000

    def turn(self, build: int, typed: bool) -> tuple[float, float]:
        text = self.text(build)
        parsed = self.lab.parse(text) if typed else None
        desired = self.client.parse_job(as_file(text)).job if typed else as_file(text)

        def nomad() -> int:
            plan = self.lab.plan(parsed or self.lab.parse(text))
            return sum(counts["in_place"] for counts in group_updates(plan).values())

        def meshplan() -> int:
            plan = self.client.plan_update(self.current, desired, cluster=self.cluster)
            return sum(group.first_pass.in_place for group in plan.groups)

        return self.milliseconds(nomad), self.milliseconds(meshplan)

    def report(self, name: str, turns: int, typed: bool) -> None:
        times = [self.turn(build, typed) for build in range(1, turns + 1)]
        nomad, meshplan = map(statistics.median, zip(*times, strict=True))
        print(f"{name}: Nomad {nomad:.1f} ms, meshplan {meshplan:.1f} ms, {nomad / meshplan:.2f}x")


class UnsettledRace(Race):
    """Two rollouts were left half done. The edit is in place for the oldest version."""

    def __init__(self, lab: Lab, client: Client, groups: int, count: int) -> None:
        super().__init__(lab, client, groups, count)
        for version, share in ((1, 5), (2, 10)):
            limit = f"max_parallel = {count // share}"
            text = self.text(0).replace(f"max_parallel = {count}", limit)
            job = lab.parse(text.replace("update {", f'meta {{ step = "{version}" }}\nupdate {{'))
            lab.register(job)
            # On a full node, room that a stopped allocation still holds would cost a replacement.
            stopped = [one for one in lab.allocations(job) if one["DesiredStatus"] != "run"]
            lab.mark([one for one in stopped if one["ClientStatus"] != "complete"], "complete")
        stored = json.dumps(lab.job(job))
        self.current = client.parse_job(as_file(stored, "shop.json")).job
        allocations = lab.http("GET", "/v1/job/shop/allocations")
        running = Counter(a["JobVersion"] for a in allocations if a["DesiredStatus"] == "run")
        assert (len(running), running.total()) == (3, groups * count), running
        self._oldest = running[0]
        self.cluster = Cluster(
            allocations_json=json.dumps(allocations),
            versions_json=json.dumps(lab.http("GET", "/v1/job/shop/versions")["Versions"]),
            deployment_json=json.dumps(lab.deployment(job)),
        )
        self.cluster.now.GetCurrentTime()

    def send_nodes(self) -> None:
        """The rollout is then replayed on them too."""
        self.cluster.nodes_json = json.dumps(self.lab.http("GET", "/v1/nodes"))

    def in_place(self) -> int:
        return self._oldest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", action="store_true", help="10,000 allocations; takes minutes")
    parser.add_argument("--three-versions", action="store_true", help="the same, in mid-rollout")
    args = parser.parse_args()
    large = args.large or args.three_versions
    tools.require_isolated_network()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "token").write_text(TOKEN)
        with (
            Lab(tools.NOMAD, nodes=1000 if large else 3) as lab,
            serving(1, Path(folder)) as server,
            Client(server.address, token=TOKEN) as client,
        ):
            if args.three_versions:
                unsettled = UnsettledRace(lab, client, groups=10, count=1000)
                unsettled.report("10,000 allocations on three versions", LARGE_TURNS, typed=True)
                unsettled.send_nodes()
                unsettled.report("the same with the list of nodes", LARGE_TURNS, typed=True)
            elif large:
                race = Race(lab, client, groups=10, count=1000)
                race.send_allocations()
                race.report("10,000 allocations", LARGE_TURNS, typed=True)
            else:
                race = Race(lab, client, groups=3, count=2)
                race.report("3 groups, from typed jobs", 300, typed=True)
                race.report("3 groups, from HCL", 300, typed=False)


if __name__ == "__main__":
    main()
