"""A drain is planned by the command line on a real server, and carried out by the printed commands.

Each of three nodes has 1000 MB. Each runs 100 MB of a system job, and the first two run 400 MB of a
job from another namespace.
"""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.fit.clusters import group, job
from tests.lab.nodes import custom_node
from tests.lab.polling import wait_for
from tests.lab.secured_lab import POLICIES, SecuredLab
from tests.lab.shell import Shell
from tests.live.site import ageless, codes

APART = "constraint { distinct_hosts = true }\n"
WEB = job(group(count=2, memory=400, more=APART), name="web", more='namespace = "team"')
AGENT = job(group(memory=100), name="agent", kind="system")


@pytest.fixture(scope="module")
def lab():
    with SecuredLab() as lab:
        lab.http("POST", "/v1/namespace/team", {"Name": "team"})
        for number in range(3):
            lab.put_node(custom_node(number, lab.version, memory=1000))
            if number == 1:
                lab.run(lab.parse(WEB))
        lab.run(lab.parse(AGENT))
        yield lab


def play_the_clients(lab):
    """Starts what is placed, and ends what is stopped. Gives the job and node of each that runs."""
    listed = lab.http("GET", "/v1/allocations?namespace=*")
    active = [one for one in listed if one["ClientStatus"] != "complete"]
    wanted = [one for one in active if one["DesiredStatus"] == "run"]
    lab.mark([one for one in active if one not in wanted], "complete")
    lab.mark([one for one in wanted if one["ClientStatus"] == "pending"])
    return sorted((one["JobID"], one["NodeName"]) for one in wanted)


def test_a_token_that_misses_the_namespace_gets_no_pass(lab):
    narrow = lab.shell(
        'node { policy = "read" }\nnamespace "default" { policy = "read" }', "narrow"
    )
    code, plan = narrow.meshplan("plan", "--drain=node-0")
    assert (code, "namespaces-hidden" in codes(plan, "not_checked")) == (2, True)
    assert [one["job"]["id"] for one in plan["groups"]] == ["agent"]


def test_the_printed_commands_end_as_planned(lab, tmp_path):
    reader, flags = lab.shell(POLICIES["nomad-plan"]), ("--drain=node-0", "--ignore-system")
    code, plan = reader.meshplan("plan", *flags)
    after = {one["job"]["id"]: one["running_after"] for one in plan["groups"]}
    assert (code, after, plan.get("not_checked")) == (0, {"web": 2, "agent": 3}, None)
    reader.run("meshplan", "snapshot", str(saved := tmp_path / "saved"))
    assert ageless(Shell().meshplan("plan", *flags, f"--replies={saved}")[1]) == ageless(plan)
    assert reader.meshplan("plan", "--lose=any")[0] == 0

    script = "\n".join(step.get("command", "") for step in plan["runbook"])
    with ThreadPoolExecutor() as pool:
        draining = pool.submit(lab.shell().run, "timeout", "60", "sh", "-ec", script)
        wait_for("the drain", lambda: play_the_clients(lab) and draining.done(), pause=0.2)
        draining.result()
    agents = [("agent", f"node-{number}") for number in range(3)]
    assert play_the_clients(lab) == [*agents, ("web", "node-1"), ("web", "node-2")]

    code, plan = reader.meshplan("plan", "--lose=any")
    assert (code, [one["node"]["name"] for one in plan["losses"]]) == (1, ["node-1", "node-2"])
