"""Where a real Nomad refuses a job, warns of it or holds it back, a live plan says so too."""

import time
from contextlib import contextmanager

import pytest

from tests.cli.shell import Shell
from tests.findings.test_nomad_warnings import NEAR_MISSES, WARNED_AND_MENDED, bursting
from tests.fit.clusters import group, job
from tests.fit.test_launches import cron
from tests.lab import tools
from tests.lab.nodes import custom_node
from tests.lab.nomad_lab import Lab
from tests.lab.nomad_server import NomadError, wait_until
from tests.lab.secured_lab import POLICIES, SecuredLab
from tests.live.site import SCHEDULER, codes, verdict
from tests.live.test_refusals import NAMESPACE_CASES, SHOP, WITH_VAULT


@pytest.fixture(scope="module")
def lab():
    with Lab(tools.NOMAD, nodes=0) as lab:
        lab.put_node(custom_node(0, lab.version, memory=1000))
        yield lab


@pytest.fixture
def plan(tmp_path, monkeypatch):
    def run(lab, text, token=""):
        monkeypatch.setenv("NOMAD_ADDR", lab.address)
        monkeypatch.setenv("NOMAD_TOKEN", token)
        (path := tmp_path / "shop.nomad.hcl").write_text(text)
        return Shell().run(f"plan {path} --format json")

    return run


def refusal(ask, *arguments):
    try:
        ask(*arguments)
    except NomadError as error:
        return str(error)
    return ""


@contextmanager
def scheduler_with(lab, **settings):
    before = lab.http("GET", SCHEDULER)["SchedulerConfig"]
    lab.http("PUT", SCHEDULER, before | settings)
    try:
        yield
    finally:
        lab.http("PUT", SCHEDULER, before)


@pytest.mark.parametrize("name", NAMESPACE_CASES)
def test_what_a_namespace_forbids(lab, plan, name):
    capabilities, text, forbidden = NAMESPACE_CASES[name]
    lab.http("POST", "/v1/namespace/default", {"Name": "default", "Capabilities": capabilities})
    try:
        said, reply = refusal(lab.plan, lab.parse(text)), plan(lab, text).json
    finally:
        lab.http("POST", "/v1/namespace/default", {"Name": "default"})
    assert ("is not allowed" in said) == ("namespace-forbids" in codes(reply)), said
    assert bool(said) == bool(forbidden) or lab.version_info < (1, 8, 4)


def test_what_nomad_warns_of(lab, plan):
    pairs = WARNED_AND_MENDED.values()
    for text in (*(one for pair in pairs for one in pair), *NEAR_MISSES, bursting()):
        said = codes(plan(lab, text).json) & {"nomad-warns", "memory-max-ignored"}
        assert bool(said) == bool(lab.plan(lab.parse(text))["Warnings"]), text


@pytest.mark.parametrize("limit", [5, 0])
def test_the_servers_limits(plan, limit):
    with Lab(tools.NOMAD, nodes=0, config=f"server {{ job_max_count = {limit} }}") as lab:
        for count in (5, 6, 50_001):
            text = job(group(count=count))
            is_refused = "job_max_count" in refusal(lab.plan, lab.parse(text))
            assert is_refused == (0 < limit < count) == (plan(lab, text).code == 2)


def test_servers_without_vault(plan):
    with Lab(tools.NOMAD, nodes=0, config="vault { enabled = false }") as lab:
        text = WITH_VAULT.replace("vault {}", 'vault { policies = ["app"] }')
        assert "not enabled" in refusal(lab.plan, lab.parse(text))
        assert "vault-not-enabled" in codes(plan(lab, text).json)


def test_a_paused_broker_places_nothing(lab, plan):
    parsed = lab.parse(SHOP)
    with scheduler_with(lab, PauseEvalBroker=True):
        assert codes(plan(lab, SHOP).json) == {"scheduling-paused"}
        submitted = lab.http("POST", "/v1/jobs", {"Job": parsed})
        time.sleep(0.5)
        assert not lab.allocations(parsed)
    lab.evaluation_of(submitted)
    assert lab.allocations(parsed)
    lab.stop(parsed, purge=True)


def test_whom_a_scheduler_without_acls_rejects(lab, plan):
    parsed = lab.parse(text := cron())
    with scheduler_with(lab, RejectJobRegistration=True):
        said = codes(plan(lab, text).json)
        assert ("jobs-rejected" in said) == bool(refusal(lab.register, parsed))


def test_with_acls_only_a_management_token_gets_past_a_rejecting_scheduler(plan):
    with SecuredLab() as lab, scheduler_with(lab, RejectJobRegistration=True):
        reply = plan(lab, SHOP, lab.token("reader", POLICIES["nomad-plan"])).json
        assert ("jobs-rejected" in codes(reply), codes(reply, "not_checked")) == (True, set())
        parsed, root = lab.parse(SHOP), lab.headers
        lab.headers = {"X-Nomad-Token": lab.token("writer", 'namespace "*" { policy = "write" }')}
        said = refusal(lab.register, parsed)
        lab.headers = root
        assert ("disabled" in said, refusal(lab.register, parsed)) == (True, "")


@pytest.mark.parametrize(
    ("count", "memory", "expected", "placed_in_the_end"),
    [(2, 500, "FITS", 2), (2, 600, "DEPENDS", 2), (1, 1001, "BLOCKS", 0)],
)
def test_a_launch_waits_its_turn(lab, plan, count, memory, expected, placed_in_the_end):
    text = cron(launcher="parameterized {}", count=count, memory=memory)
    parsed = lab.parse(text.replace('"shop"', f'"report-{memory}"'))
    assert verdict(plan(lab, text.replace('"shop"', '"report"')).json) == expected
    assert bool(lab.plan(parsed)["FailedTGAllocs"]) == (expected != "FITS")
    lab.register(parsed)
    launch = lab.http("POST", f"/v1/job/{parsed['ID']}/dispatch", {"JobID": parsed["ID"]})
    lab.evaluation_of(launch)

    def has_ended():
        allocations = lab.allocations({"ID": launch["DispatchedJobID"]})
        lab.mark(allocations, "complete")
        return len(allocations) == placed_in_the_end

    wait_until(has_ended, 20, "the launch to end")


def test_a_job_whose_id_ends_like_an_endpoint_is_found(lab, plan):
    text = job(group(memory=10), name="team/services")
    assert plan(lab, text).json["job_changes"]
    for image in ("app:0", "app:1"):
        submitted = {"Job": lab.parse(text.replace("app:1", image))}
        lab.evaluation_of(lab.http("POST", "/v1/jobs", submitted))
    reply, [listed] = plan(lab, text).json, lab.http("GET", "/v1/jobs?prefix=team")
    assert not reply.get("job_changes")
    edited = plan(lab, text.replace("app:1", "app:2")).json
    assert f"-check-index {listed['JobModifyIndex']} " in str(edited["runbook"])
