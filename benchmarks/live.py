"""Measures `meshplan serve --live` beside a real Nomad server that has ACLs and simulated nodes.

    tests/lab/isolated .venv/bin/python -m benchmarks.live [--nodes 1000] [--jobs 10] [--memory]

The jobs together run ten allocations for each node. With no flag, a call to the running server is
timed against the command, which reads the cluster first. `--memory` gives the worker's peak after
each kind of call. Needs the Nomad that the real tests use.
"""

import argparse
import itertools
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from tests.fit.clusters import group
from tests.lab import tools
from tests.lab.nodes import Json, custom_node
from tests.lab.random_writes import CALLED, UNIT, in_the_mesh, job_text
from tests.lab.secured_lab import POLICIES, SecuredLab
from tests.lab.served import Answer, LiveServer, Question, audit_of, fleet_of, plan_of

_PER_NODE = 10
_ROUNDS, _CALLS_A_ROUND = 5, 10
_PORT = 'network {\nport "http" {}\n}'
_NO_DEPLOYMENT = "update { max_parallel = 0 }"
_NARROW_POLICY = 'namespace "default" { policy = "read" }\nnode { policy = "read" }'
_builds = itertools.count(2)


def called_job(build: int) -> str:
    more = in_the_mesh(CALLED)
    return job_text(CALLED, group(count=3, memory=UNIT, more=more, image=f"app:{build}"))


def _is_caller(job_id: str) -> bool:
    return job_id.endswith("0")


def other_job(number: int, count: int, build: int = 1) -> str:
    """One in ten calls the planned job. The others have a port and a service in Nomad's catalog."""
    name = f"job-{number}"
    service = f'service {{\nname = "{name}"\nport = "http"\nprovider = "nomad"\n}}'
    more = in_the_mesh(name, CALLED) if _is_caller(name) else f"{_PORT}\n{service}"
    more += f"\n{_NO_DEPLOYMENT}"
    return job_text(name, group(count=count, memory=UNIT, more=more, image=f"app:{build}"))


def catalog_entry(allocation: Json) -> Json:
    [port] = allocation["AllocatedResources"]["Shared"]["Ports"]
    name = allocation["JobID"]
    return {
        "ID": f"_nomad-task-{allocation['ID']}-group-web-{name}-http",
        "ServiceName": name,
        "Namespace": "default",
        "Datacenter": "dc1",
        "NodeID": allocation["NodeID"],
        "JobID": name,
        "AllocID": allocation["ID"],
        "Address": port["HostIP"],
        "Port": port["Value"],
    }


def fill(lab: SecuredLab, nodes: int, jobs: int) -> None:
    """The nodes have as many attributes as a real client."""
    attributes = {f"plugins.example.setting-{n}": str(n) for n in range(60)}
    node = partial(custom_node, version=lab.version, attributes=attributes, cpu=8000, memory=2000)
    lab.configure_scheduler(SchedulerAlgorithm="spread")
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lab.put_node, map(node, range(nodes))))
    lab.run(lab.parse(called_job(1)))
    for number in range(jobs):
        job = lab.parse(other_job(number, nodes * _PER_NODE // jobs))
        assert not lab.register(job).get("FailedTGAllocs")
    allocations = lab.http("GET", "/v1/allocations?resources=true")
    lab.mark(allocations)
    others = (one for one in allocations if one["JobID"] != CALLED)
    lab.add_to_catalog(catalog_entry(one) for one in others if not _is_caller(one["JobID"]))


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def require_fit(plan: Json) -> None:
    [only] = plan["groups"]
    assert (only["action"], only["fit"]["verdict"]) == ("ACTION_REPLACE", "FIT_VERDICT_FITS"), plan


def speed(lab: SecuredLab, server: LiveServer, token: str) -> None:
    """Each call is of a new image. The kinds take turns, so a busy host slows them alike."""
    shell = lab.shell().having(NOMAD_TOKEN=token)
    allocation = lab.allocations({"ID": "job-1"})[0]
    narrow_token = lab.token("narrow", _NARROW_POLICY)

    def command() -> float:
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, "api.nomad.hcl")).write_text(called_job(next(_builds)))
            return seconds(lambda: require_fit(shell.meshplan("plan", str(file))[1]))

    def call(write: Callable[[], object] = lambda: None, token: str | None = None) -> float:
        question = plan_of(called_job(next(_builds)))
        write()
        return seconds(lambda: require_fit(server.ask(question, token).content))

    def register() -> None:
        lab.register(lab.parse(job_text("busy", group(memory=UNIT, image=f"app:{next(_builds)}"))))

    def change_a_node() -> None:
        lab.put_node(custom_node(0, lab.version, memory=4000 + next(_builds), cpu=8000))

    kinds: dict[str, tuple[int, Callable[[], float]]] = {
        "the command": (1, command),
        "a call": (_CALLS_A_ROUND, call),
        "after a report on an allocation": (
            _CALLS_A_ROUND,
            lambda: call(partial(lab.mark, [allocation])),
        ),
        "after a job is submitted": (_CALLS_A_ROUND, lambda: call(register)),
        "after a node changes": (_CALLS_A_ROUND, lambda: call(change_a_node)),
        "with a caller's token that sees all": (_CALLS_A_ROUND, lambda: call(token=token)),
        "with a caller's narrow token": (1, partial(narrow_call, server, narrow_token)),
    }
    call()  # the server has then read the cluster
    times: dict[str, list[float]] = {name: [] for name in kinds}
    for _ in range(_ROUNDS):
        for name, (count, measure) in kinds.items():
            times[name] += [measure() for _ in range(count)]
    slowest = statistics.median(times["the command"])
    for name, taken in times.items():
        median = statistics.median(taken)
        print(f"{name}: {1000 * median:.0f} ms, ratio {slowest / median:.1f}")


def narrow_call(server: LiveServer, token: str) -> float:
    """Such a token cannot show that the rollout fits."""
    return seconds(lambda: passed(server.ask(plan_of(called_job(next(_builds))), token)))


def passed(answer: Answer) -> Json:
    assert answer.conclusion == "PASS", answer.text[:2000]
    return answer.content


def memory(lab: SecuredLab, server: LiveServer, nodes: int, jobs: int) -> None:
    """One worker answers all the calls, so each peak includes the calls before it."""
    count = nodes * _PER_NODE // jobs
    narrow_token = lab.token("narrow", _NARROW_POLICY)

    def report(name: str, question: Question, token: str | None = None, at_once: int = 1) -> Json:
        with ThreadPoolExecutor(at_once) as pool:
            start = time.perf_counter()
            answers = list(pool.map(lambda _: passed(server.ask(question, token)), range(at_once)))
        taken, usage = time.perf_counter() - start, server.usage()
        print(
            f"{name}: {taken:.2f} s, then {usage.mebibytes:.0f} MiB,"
            f" peak {usage.peak_mebibytes:.0f} MiB",
            flush=True,
        )
        return answers[0]

    plan = plan_of(called_job(2))
    require_fit(report("the first plan", plan))
    require_fit(report("the next plan", plan))
    require_fit(report("eight plans at once", plan, at_once=8))
    report("a plan with a narrow token", plan, narrow_token)
    report("four of those at once", plan, narrow_token, at_once=4)
    lab.http("POST", "/v1/namespace/new", {"Name": "new"})
    require_fit(report("a plan after a new namespace, which has the load read again", plan))
    audited = report("an audit of Nomad's catalog", audit_of(without_consul=True))["audited"]
    assert audited["services"] == count * sum(not _is_caller(f"job-{n}") for n in range(jobs))
    for edited in (jobs // 5, jobs):
        fleet = fleet_of(*(other_job(number, count, build=2) for number in range(edited)))
        assert report(f"a fleet that edits {edited} jobs", fleet)["summary"]["changed"] == edited


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--jobs", type=int, default=10)
    parser.add_argument("--memory", action="store_true")
    arguments = parser.parse_args()
    nodes, jobs = arguments.nodes, arguments.jobs
    tools.require_isolated_network()
    with SecuredLab() as lab:
        taken = seconds(partial(fill, lab, nodes, jobs))
        print(f"{nodes} nodes and {jobs} other jobs, set up in {taken:.0f} s", flush=True)
        token = lab.token("reader", POLICIES["nomad-plan"])
        with LiveServer(token=token, NOMAD_ADDR=lab.address) as server:
            if arguments.memory:
                memory(lab, server, nodes, jobs)
            else:
                speed(lab, server, token)


if __name__ == "__main__":
    main()
