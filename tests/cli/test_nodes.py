"""The flags of a plan for nodes, its gate and its formats. tests/live has what it reads."""

import re

import pytest

from meshplan_cli import progress
from tests.live.conftest import site
from tests.live.test_room import shop

__all__ = ["site"]


@pytest.fixture
def full(site):
    """Neither node has room for the other's allocation."""
    site.run(shop(600), 600)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--ignore-system", "--ignore-system needs --drain NODE"),
        ("--lose a --ignore-system", "--ignore-system needs --drain NODE"),
        ("--lose any --lose a", "--lose any tries each node alone"),
        ("--lose any --drain a", "--lose any tries each node alone"),
        ("--drain a b", "takes no path; repeat --drain for each node"),
        ("--drain a --against HEAD", "--against cannot go with --drain"),
        ("--lose a --terraform plan.json", "--terraform cannot go with --lose"),
        ("--drain a --stop-job web", "--stop-job cannot go with --drain"),
        ("--drain a --no-fit", "--no-fit cannot go with --drain"),
        ("--drain a --namespace team", "--namespace cannot go with --drain"),
        ("--drain a -var key=hunter2", "--var cannot go with --drain"),
        ("--drain a --environment prod", "has no environment prod"),
    ],
)
def test_a_flag_that_would_be_passed_over_is_refused_before_any_read(site, shell, flags, message):
    done = shell.run(f"plan {flags}")
    assert (done.code, done.out, site.requests) == (2, "", [])
    assert message in done.err


def test_a_misspelt_node_gets_the_nearest_name(site, shell):
    done = shell.run("plan --drain noed-1")
    assert (done.code, 'did you mean "node-1"?' in done.err) == (2, True)


def test_a_drain_that_fits_passes_and_ends_with_its_commands(site, shell):
    site.run(shop())
    done = shell.run("plan --drain node-0 --ignore-system --address http://nomad:4646")
    assert (done.code, done.err, done.headline) == (0, "", 'drain node "node-0"')
    commands = done.out.split("\nto run")[1]
    assert re.search(r"(?s)NOMAD_ADDR=http://nomad:4646\n.* -ignore-system id-0\n", commands)


@pytest.mark.usefixtures("full")
@pytest.mark.parametrize("nodes", ["--drain node-0", "--lose node-0", "--lose any"])
def test_the_gate_of_the_flags_and_of_the_settings_decides(shell, nodes):
    failed = shell.run(f"plan {nodes} --format json")
    assert (failed.code, "failing on error" in failed.err) == (1, True)
    assert shell.run(f"plan {nodes} --fail-on never").code == 0
    shell.write({"meshplan.toml": 'fail_on = "never"'})
    assert shell.run(f"plan {nodes}").code == 0
    code = failed.json["findings"][0]["finding"]["code"]
    shell.write({"meshplan.toml": f'[[suppress]]\ncode = "{code}"\nreason = "one is spare"'})
    passed = shell.run(f"plan {nodes}")
    assert (passed.code, "one is spare" in passed.out) == (0, True)


@pytest.mark.usefixtures("full")
def test_each_format_has_the_finding(shell):
    [found] = shell.run("plan --lose node-0 --format json").json["findings"][:1]
    code = found["finding"]["code"]
    assert f"error[{code}]" in shell.run("plan --lose node-0").out
    assert f"❌ **{code}**" in shell.run("plan --lose node-0 --format markdown").out
    [run] = shell.run("plan --lose node-0 --format sarif").json["runs"]
    assert run["properties"]["conclusion"] == "CONCLUSION_FAIL"
    assert (run["results"][0]["ruleId"], len(run["results"][0]["locations"])) == (code, 1)


@pytest.mark.parametrize(("nodes", "is_logged"), [("--lose any", True), ("--lose node-0", False)])
def test_only_trying_every_node_logs_its_progress(site, shell, monkeypatch, nodes, is_logged):
    site.run(shop())
    monkeypatch.setattr(progress, "_LOG_SECONDS", 0)
    done = shell.run(f"plan {nodes} --format json")
    assert (done.code, done.json["conclusion"]) == (0, "CONCLUSION_PASS")
    assert (bool(done.err), "losing each node: 1 of 2" in done.err) == (is_logged, is_logged)
