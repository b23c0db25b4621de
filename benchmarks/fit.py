"""Times the replay of rollouts on a large cluster, in CPU time.

    python -m benchmarks.fit [--nodes 1000] [--fleet | --command | --beside-nomad]

Each node runs ten allocations. With no flag, one job is planned by PlanUpdate. `--fleet` plans an
edit of each of 500 jobs by PlanFleet. `--command` times the whole command line, for one job and for
the 500, on saved replies. `--beside-nomad` needs the Nomad that the real tests use, and is run
through tests/lab/isolated.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from meshplan.v1.fit_pb2 import FitVerdict
from meshplan.v1.fleet_pb2 import FleetFile, FleetOptions
from meshplan.v1.input_pb2 import Cluster
from meshplan.v1.plan_service_pb2 import PlanFleetRequest
from meshplan_server.api.methods import plan_fleet
from meshplan_server.api.process import collect_rarely
from tests.audit.world import stored
from tests.fit.clusters import allocation, cluster, group, job, node
from tests.support import job_input, plan

Json = dict[str, Any]

_PORT = 'network {\nport "http" {}\n}'
_ROUNDS, _JOBS, _PER_NODE = 3, 500, 10
_SCHEDULER = {"PreemptionConfig": {"SystemSchedulerEnabled": True}}


def least(work: Callable[[], object], clock: Callable[[], float] = time.process_time) -> float:
    times = []
    for _ in range(_ROUNDS):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def mebibytes(usage: resource.struct_rusage) -> int:
    return usage.ru_maxrss >> (20 if sys.platform == "darwin" else 10)


def node_records(nodes: int) -> Iterator[Json]:
    """They have 256 MB to spare, and as many attributes as a real client."""
    attributes = {f"plugins.example.setting-{n}": str(n) for n in range(60)}
    attributes["consul.version"] = "1.20.0"
    return (node(n, (_PER_NODE + 1) * 256, attributes, ComputedClass="v1:1") for n in range(nodes))


def snapshot(nodes: int, own: int, system: bool = False) -> Cluster:
    load = [
        allocation(n, 0 if system else n, port=20000, of="shop" if n < own else "other")
        for n in range(nodes)
    ]
    load += [
        allocation(n, n, of=f"job-{k}", port=20001 + k) for n in range(nodes) for k in range(9)
    ]
    return cluster(list(node_records(nodes)), load)


def offline(nodes: int) -> None:
    for name, own, memory, kind in (
        ("one replacement", 1, 300, "service"),
        ("a replacement on every node", nodes, 300, "service"),
        ("the same, blocked, with edits", nodes, 600, "service"),
        ("a system job", nodes, 300, "system"),
    ):
        given, count = snapshot(nodes, own, kind == "system"), 1 if kind == "system" else own
        old, new = (job(group(count=count, more=_PORT, memory=m), kind=kind) for m in (256, memory))
        work = partial(plan, old, new, cluster=given)
        verdict = FitVerdict.Name(work().groups[0].fit.verdict)
        print(
            f"{nodes} nodes, {given.ByteSize() >> 20} MiB, {name}: {least(work):.2f} s, {verdict}"
        )


class Member(NamedTuple):
    name: str
    current: Json
    desired: str
    allocations: list[Json]


def members(nodes: int) -> Iterator[Member]:
    """Each has a service with a check, and asks for 20 MB more."""
    count = nodes * _PER_NODE // _JOBS
    for number in range(_JOBS):
        name, check = f"job-{number}", 'check {\ntype = "tcp"\ninterval = "9s"\ntimeout = "1s"\n}'
        more = f'{_PORT}\nservice {{\nname = "{name}"\nport = "http"\n{check}\n}}'
        old, new = (job(group(count=count, more=more, memory=m), name=name) for m in (256, 276))
        places = (divmod(number * count + index, nodes) for index in range(count))
        placed = [
            allocation(on, index, of=name, port=20000 + layer)
            for index, (layer, on) in enumerate(places)
        ]
        yield Member(name, stored(old), new, placed)


def joined(records: Iterator[Json]) -> str:
    return f"[{','.join(map(json.dumps, records))}]"


def fleet(nodes: int) -> None:
    shared = Cluster(whole_cluster=True, scheduler_json=json.dumps(_SCHEDULER))
    shared.nodes_json = joined(node_records(nodes))
    shared.allocations_json = joined(a for one in members(nodes) for a in one.allocations)
    requests = [PlanFleetRequest(options=FleetOptions(cluster=shared))]
    for one in members(nodes):
        file = FleetFile(current=job_input(json.dumps(one.current)), desired=job_input(one.desired))
        file.cluster.allocations_json = json.dumps(one.allocations)
        file.cluster.versions_json, file.cluster.deployment_json = json.dumps([one.current]), "null"
        requests.append(PlanFleetRequest(file=file))
    start, seen = time.process_time(), Counter[str]()
    for reply in plan_fleet(requests):
        seen.update(FitVerdict.Name(one.plan.groups[0].fit.verdict) for one in reply.jobs)
        seen.update(one.finding.code for one in reply.findings)
    print(
        f"{nodes} nodes, {_JOBS} jobs: {time.process_time() - start:.1f} s,"
        f" {mebibytes(resource.getrusage(resource.RUSAGE_SELF))} MiB with the request, {dict(seen)}"
    )


def save(folder: Path, nodes: int) -> None:
    def write(name: str, text: str) -> None:
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def reply(name: str, body: object) -> None:
        write(f"saved/nomad/{name}.json", body if isinstance(body, str) else json.dumps(body))

    reply("acl.token.self", {"Type": "management"})
    reply("agent.self", {"config": {}})
    reply("operator.scheduler.configuration", _SCHEDULER)
    reply("nodes", joined(one | {"Attributes": None} for one in node_records(nodes)))
    reply("allocations~running", joined(a for one in members(nodes) for a in one.allocations))
    reply("jobs", joined(one.current | {"TaskGroups": None} for one in members(nodes)))
    for record in node_records(nodes):
        reply(f"node.{record['ID']}", record)
    for one in members(nodes):
        reply(f"job.{one.name}", one.current)
        reply(f"job.{one.name}.allocations", one.allocations)
        reply(f"job.{one.name}.deployment", None)
        write(f"jobs/{one.name}.nomad.hcl", one.desired)


def time_command(name: str, folder: str, *words: str) -> None:
    line = [sys.executable, "-m", "meshplan_cli", "plan", *words]
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(line, cwd=folder, stdout=output).pid, 0)
        elapsed = time.perf_counter() - start
        output.seek(0)
        if status or "   fits\n" not in output.read():
            sys.exit(f"{name}: the plan is not the expected one")
    cpu = usage.ru_utime + usage.ru_stime
    print(f"{name}: {cpu:.2f} s of CPU, {elapsed:.2f} s elapsed, {mebibytes(usage)} MiB")


def command(nodes: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        save(Path(folder), nodes)
        for path in ("jobs/job-0.nomad.hcl", "jobs"):
            flags = "--replies=saved", "--nomad-version=1.11.3"
            time_command(f"{nodes} nodes, plan {path}", folder, path, *flags)


def beside_nomad(nodes: int) -> None:
    """In elapsed time, on a real server's own replies. Nomad's plan is of one pass."""
    from tests.lab import tools
    from tests.lab.nomad_lab import Lab

    tools.require_isolated_network()
    at_once = f"update {{ max_parallel = {nodes} }}"
    with Lab(tools.NOMAD, nodes=nodes) as lab:
        lab.run(lab.parse(job(group(count=9 * nodes, memory=64), name="other")))
        for count in (1, nodes):
            old, new = (job(group(count=count, more=at_once, memory=m)) for m in (64, 65))
            lab.run(lab.parse(old))
            stubs = lab.http("GET", "/v1/nodes")
            given = cluster(
                [lab.http("GET", f"/v1/node/{one['ID']}") for one in stubs],
                lab.http("GET", "/v1/allocations?resources=true&task_states=false"),
            )
            work = partial(plan, json.dumps(lab.http("GET", "/v1/job/shop")), new, cluster=given)
            nomad = least(partial(lab.plan, lab.parse(new)), time.perf_counter)
            meshplan = least(work, time.perf_counter)
            print(
                f"{count} replaced, {given.ByteSize() >> 20} MiB: Nomad {nomad:.3f} s,"
                f" meshplan {meshplan:.2f} s, {nomad / meshplan:.2f}x,"
                f" {FitVerdict.Name(work().groups[0].fit.verdict)}"
            )
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "shop.hcl").write_text(new)
                name = "  the command, reading the cluster"
                time_command(name, folder, "shop.hcl", f"--address={lab.address}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1000)
    choose = parser.add_mutually_exclusive_group().add_argument
    for measure in (fleet, command, beside_nomad):
        flag = f"--{measure.__name__.replace('_', '-')}"
        choose(flag, dest="measure", action="store_const", const=measure, default=offline)
    arguments = parser.parse_args()
    collect_rarely()  # as the server and the command line do
    arguments.measure(arguments.nodes)


if __name__ == "__main__":
    main()
