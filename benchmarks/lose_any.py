"""Times `meshplan plan --lose any` on a tight cluster and on a roomy one, with the reading.

    tests/lab/isolated python -m benchmarks.lose_any [--nodes 1000] [--keep DIR]

A real Nomad server with ACLs places about ten allocations for each simulated node. At first the
nodes have just enough memory for them, and then they get half as much again. Each cluster is
planned live and from a snapshot, which `--keep` leaves in a new folder. Needs the Nomad that the
real tests use.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks.fit import mebibytes
from tests.fit.clusters import group, job
from tests.lab import tools
from tests.lab.nodes import Json, custom_node
from tests.lab.secured_lab import POLICIES, SecuredLab
from tests.lab.shell import Shell

_PER_NODE, _RACKS, _SYSTEM_JOBS, _SYSTEM_MEMORY = 10, 20, 2, 128
# Most jobs are small, and a few are large. The mean is about ten.
_COUNTS = (1, 1, 2, 2, 3, 3, 3, 3, 4, 5, 6, 6, 8, 10, 12, 20, 30, 60)
_MEMORIES = (128, 256, 256, 512, 512, 1024, 2048)
_MEMORY_IN_USE = {"tight": 0.97, "roomy": 0.65}
# What a group may ask for, and how often it does.
_DEMANDS = {
    "": 50,
    'constraint {\nattribute = "${node.class}"\nvalue = "web"\n}': 20,
    'constraint {\nattribute = "${attr.consul.version}"\nversion = ">= 1.15"\n}': 10,
    "constraint { distinct_hosts = true }": 15,
    'constraint {\ndistinct_property = "${meta.rack}"\nvalue = "4"\n}': 5,
}


class Workload(NamedTuple):
    text: str
    count: int
    memory: int
    is_pinned: bool = False


def node(number: int, version: str, memory: int) -> Json:
    """It has as many attributes as a real client. One in fifty holds a database's volume."""
    return custom_node(
        number,
        version,
        datacenter=f"dc{number % 3 + 1}",
        node_class="web" if number % 2 else "general",
        attributes={f"plugins.example.setting-{n}": str(n) for n in range(60)},
        meta={"rack": f"r{number % _RACKS}"},
        host_volumes={f"db-{number}": False} if number % 50 == 0 else {},
        cpu=32_000,
        memory=memory,
        disk=200_000,
    )


def service(name: str, static_port: int = 0) -> str:
    port = f"static = {static_port}" if static_port else ""
    network = f'network {{\nport "http" {{ {port} }}\n}}\n'
    return f'{network}service {{\nname = "{name}"\nport = "http"\n}}\n'


def workloads(nodes: int) -> Iterator[Workload]:
    """The service and batch jobs. One in ten has a static port, and one in three calls another."""
    names, left, chance = [], nodes * (_PER_NODE - _SYSTEM_JOBS), random.Random(1)
    for number in range(0, nodes, 50):
        names.append(name := f"db-{number}")
        more = service(name) + f'volume "data" {{\ntype = "host"\nsource = "{name}"\n}}'
        yield Workload(job(group(more=more, memory=1024), name=name), 1, 1024, is_pinned=True)
    left -= len(names)
    while left:
        count, memory = min(chance.choice(_COUNTS), left, nodes // 4), chance.choice(_MEMORIES)
        name, left = f"job-{len(names)}", left - count
        more = service(name, chance.choice((80, 443, 8080)) if chance.random() < 0.1 else 0)
        [demand] = chance.choices(list(_DEMANDS), list(_DEMANDS.values()))
        call = f'args = ["{chance.choice(names)}.service.consul"]' if chance.random() < 0.33 else ""
        only = group(count=count, more=more + demand, memory=memory, config=call)
        kind = "batch" if chance.random() < 0.03 else "service"
        names.append(name)
        yield Workload(job(only, name=name, kind=kind), count, memory)


def put_nodes(lab: SecuredLab, nodes: int, jobs: list[Workload], share_in_use: float) -> None:
    needed = sum(one.count * one.memory for one in jobs) / nodes + _SYSTEM_JOBS * _SYSTEM_MEMORY
    records = (node(number, lab.version, int(needed / share_in_use)) for number in range(nodes))
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lab.put_node, records))


def run_jobs(lab: SecuredLab, jobs: list[Workload]) -> None:
    """Those that are the hardest to place come first, so that nearly all find room."""
    for number in range(_SYSTEM_JOBS):
        only = group(more=service(f"agent-{number}", 9100 + number), memory=_SYSTEM_MEMORY)
        lab.register(lab.parse(job(only, name=f"agent-{number}", kind="system")))
    for one in sorted(jobs, key=lambda one: (not one.is_pinned, -one.memory)):
        lab.register(lab.parse(one.text))


def start_allocations(lab: SecuredLab) -> int:
    """Plays the clients' part until none is pending, and says how many run."""
    while True:
        listed = lab.http("GET", "/v1/allocations?task_states=false")
        if not (pending := [one for one in listed if one["ClientStatus"] == "pending"]):
            return len(listed)
        lab.mark(pending)


def time_command(name: str, shell: Shell, *flags: str) -> None:
    line = [sys.executable, "-m", "meshplan_cli", "plan", "--lose=any", "--format=json", *flags]
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        running = subprocess.Popen(line, env=shell.variables, stdout=output)
        _, _, usage = os.wait4(running.pid, 0)
        elapsed = time.perf_counter() - start
        output.seek(0)
        reply = json.load(output)
    if reply.get("conclusion") not in ("CONCLUSION_PASS", "CONCLUSION_FAIL"):
        sys.exit(f"{name}: the plan is not complete")
    verdicts = Counter(loss["verdict"] for loss in reply.get("losses", ()))
    print(
        f"  {name}: {elapsed:.1f} s elapsed, {usage.ru_utime + usage.ru_stime:.1f} s of CPU,"
        f" {mebibytes(usage)} MiB; of {reply['nodes_tried']} nodes, {dict(verdicts)}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--keep", type=Path, metavar="DIR")
    arguments = parser.parse_args()
    tools.require_isolated_network()
    jobs = list(workloads(arguments.nodes))
    with SecuredLab() as lab, tempfile.TemporaryDirectory() as scratch:
        shell = lab.shell(POLICIES["nomad-plan"])
        for name, share_in_use in _MEMORY_IN_USE.items():
            put_nodes(lab, arguments.nodes, jobs, share_in_use)
            if name == "tight":
                run_jobs(lab, jobs)
            running = start_allocations(lab)
            print(f"{name}: {len(jobs) + _SYSTEM_JOBS} jobs, {running} allocations", flush=True)
            saved = str(Path(arguments.keep or scratch, name))
            shell.run("meshplan", "snapshot", saved)
            time_command("live", shell)
            time_command("from a snapshot", shell, f"--replies={saved}")


if __name__ == "__main__":
    main()
