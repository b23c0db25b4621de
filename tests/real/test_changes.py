"""The printed commands of reverts, stops and releases, run against a real Nomad server."""

import subprocess
from collections import Counter

import pytest

from tests.differential.observing import live, work_between
from tests.fit.clusters import group, job
from tests.fleet import jobs as mesh
from tests.lab import tools
from tests.lab.nomad_lab import Lab
from tests.lab.playing import holding_room
from tests.lab.polling import wait_for
from tests.lab.shell import Shell
from tests.live.site import codes, commands, steps

AT_ONCE = "update { max_parallel = 0 }"


@pytest.fixture(scope="module")
def lab():
    with Lab(tools.NOMAD) as lab:
        yield lab


@pytest.fixture
def shell(lab):
    return Shell(NOMAD_ADDR=lab.address)


def act_as_the_clients(lab):
    active = holding_room(lab)
    lab.mark([one for one in active if one["DesiredStatus"] != "run"], "complete")
    lab.mark([one for one in live(active) if one["ClientStatus"] == "pending"])


def run(lab, shell, command, once_scheduled=None):
    """Runs a command to its end, which may be that of a deployment, and gives its exit code."""

    def has_ended():
        ended = process.poll() is not None
        act_as_the_clients(lab)
        return ended

    def is_scheduled():
        evaluations = lab.http("GET", "/v1/evaluations")
        return len(evaluations) > known and all(one["Status"] != "pending" for one in evaluations)

    known = len(lab.http("GET", "/v1/evaluations"))
    process = subprocess.Popen(command, shell=True, env=shell.variables, stdout=subprocess.DEVNULL)
    try:
        if once_scheduled:
            wait_for("the first pass", is_scheduled)
            once_scheduled()
        wait_for(command, has_ended)
    finally:
        process.kill()
    return process.wait()


def revert(lab, shell, name, version):
    """Follows the runbook, and holds the first pass and the end to the plan, which it returns."""
    code, plan = shell.meshplan("plan", "--revert", name, version)
    before, [planned], (first, *others) = (
        lab.allocations({"ID": name}),
        plan["groups"],
        commands(plan),
    )

    def compare():
        done = work_between(before, lab.allocations({"ID": name}), per_node=False)
        assert done == {"web": planned["first_pass"]}

    assert (code, run(lab, shell, first, compare)) == (0, 0)
    assert [run(lab, shell, command) for command in others] == [0] * len(others)
    versions = Counter(one["JobVersion"] for one in live(lab.allocations({"ID": name})))
    assert versions == Counter({lab.job({"ID": name})["Version"]: planned.get("wanted", 0)})
    return plan


def test_a_job_with_an_odd_name_is_stopped_during_its_deployment(lab, shell):
    name = "-it's$(odd)"
    lab.register(lab.parse(job(group(count=2), name=name)))
    _, stop = shell.meshplan("plan", f"--stop-job={name}")
    assert [run(lab, shell, command) for command in commands(stop)] == [0]
    wait_for("the stop", lambda: not live(lab.allocations({"ID": name})))


def test_a_revert_puts_the_count_back_and_a_stopped_version_stops_the_job(lab, shell):
    name = "scaled"
    lab.run(lab.parse(job(group(count=2, more=AT_ONCE + "\nscaling { max = 9 }"), name=name)))
    shell.run("nomad", "job", "scale", "-detach", name, "4")
    lab.settle({"ID": name})
    plan = revert(lab, shell, name, "0")
    assert plan["groups"][0]["first_pass"] == {"stop": 2, "in_place": 2}
    [reset] = plan["findings"]
    assert (run(lab, shell, reset["command"]), len(live(lab.allocations({"ID": name})))) == (0, 4)
    lab.stop({"ID": name})
    assert revert(lab, shell, name, "1")["groups"][0]["first_pass"] == {"place": 4}
    assert revert(lab, shell, name, "4")["groups"][0]["first_pass"] == {"stop": 4}
    assert lab.job({"ID": name})["Stop"]


def test_a_tagged_version_with_a_canary_is_promoted(lab, shell):
    lab.run(lab.parse(job(group(count=2, more="update { canary = 1 }"), name="tagged")))
    shell.run("nomad", "job", "tag", "apply", "-name=good", "tagged")
    lab.run(lab.parse(job(group(count=2, image="app:2", more=AT_ONCE), name="tagged")))
    assert steps(revert(lab, shell, "tagged", "good")) == ["REVERT", "WAIT", "PROMOTE"]
    assert lab.deployment({"ID": "tagged"})["Status"] == "successful"


@pytest.mark.parametrize("asked", [("--revert", "moved", "0"), ("--stop-job", "moved")])
def test_a_job_that_has_moved_on_is_left_as_it_is(lab, shell, asked):
    def submit(image):
        lab.run(moved := lab.parse(job(group(image=image, more=AT_ONCE), name="moved")))
        return lab.job(moved)["Version"]

    submit("app:1")
    submit("app:2")
    [command] = commands(shell.meshplan("plan", *asked)[1])
    version = submit("app:3")
    assert (run(lab, shell, command), lab.job({"ID": "moved"})["Version"]) == (1, version)


def test_a_release_never_leaves_a_call_unanswered_and_refuses_a_stale_index(lab, shell, tmp_path):
    def calling(name):
        return mesh.job("app", mesh.meshed("app", name), group=AT_ONCE)

    def is_answered():
        [service] = lab.job({"ID": "app"})["TaskGroups"][0]["Services"]
        [upstream] = service["Connect"]["SidecarService"]["Proxy"]["Upstreams"]
        serving = live(lab.allocations({"ID": upstream["DestinationName"]}))
        return any(one["ClientStatus"] == "running" for one in serving)

    def plan():
        return shell.meshplan("plan", str(tmp_path), "--stop-job=aged")[1]

    for text in (calling("aged"), mesh.job("aged", mesh.meshed("aged"), group=AT_ONCE)):
        lab.run(lab.parse(text))
    assert "upstream-cut" in codes(shell.meshplan("plan", "--stop-job=aged")[1])
    (tmp_path / "app.nomad.hcl").write_text(calling("store"))
    (tmp_path / "store.nomad.hcl").write_text(mesh.job("store", mesh.meshed("store")))

    stale = plan()
    assert steps(stale) == ["SUBMIT store", "SUBMIT app", "WAIT app", "STOP aged"]
    lab.run(lab.parse(calling("aged").replace("app:1", "app:2")))
    assert run(lab, shell, commands(stale)[1]) != 0
    assert is_answered()

    for command in commands(plan()):
        assert (run(lab, shell, command), is_answered()) == (0, True), command
    assert (lab.job({"ID": "aged"})["Stop"], steps(plan())) == (True, [])
