"""Fails each read of an audit in turn. An audit that did not look must never pass in silence."""

import json

import pytest

from tests.audit.test_beyond_consul import OWN
from tests.audit.world import GATEWAY, UNKNOWN_SERVICE, WEB, World, stored
from tests.live.cluster import ENVIRONMENT, refusal, status
from tests.live.history import JOB, Edited, edits
from tests.live.test_failed_reads import BLAME, cut_off, half_of
from tests.support import replace_once


def leaked_service(world):
    world.plant(UNKNOWN_SERVICE)


def missing_check(world):
    del world.checks[next(id_ for id_ in world.checks if id_.startswith("_nomad-check-"))]


def stale_earlier_version(world):
    """The allocation's version is read from the allocation itself."""
    next(iter(world.services.values()))["Port"] = 1
    world.jobs.append(stored(replace_once(WEB, '"blue"', '"green"'), version=1))
    [allocation] = world.allocations
    return {f"/v1/allocation/{allocation['ID']}": allocation | {"Job": world.jobs[0]}}


def kept_config_entry(world):
    world.config_entries.append({"Kind": "ingress-gateway", "Name": "edge"})
    versions = [stored(replace_once(OWN, 'job "own"', 'job "edge"'), version=1), stored(GATEWAY)]
    world.jobs.append(versions[0])
    return {"/v1/job/edge/versions": {"Versions": versions}}


def leak_in_nomads_catalog(_):
    """No job uses that catalog any more."""
    leak = {"ID": "x", "ServiceName": "old", "Namespace": "default", "JobID": "a", "AllocID": "b"}
    return {"/v1/services": [leak | {"Services": [leak]}], "/v1/service/old": [leak]}


def stale_edit(world):
    """It is a warning, and the audit is asked to fail on that."""
    edited = Edited(*edits(JOB, ('"5s"', '"9s"'))).running(0)
    world.allocations.clear()
    world.services.clear()
    world.checks.clear()
    world.jobs = [edited.current]
    started = {key: edited.allocations[0][key] for key in ("CreateIndex", "TaskStates")}
    world.start(edited.current, ["n1"], **started)
    return {"/v1/job/web/versions": {"Versions": edited.versions}}


@pytest.mark.parametrize(
    ("fault", "flags"),
    [
        (leaked_service, ""),
        (leaked_service, "--agent"),
        (missing_check, ""),
        (stale_earlier_version, ""),
        (kept_config_entry, ""),
        (leak_in_nomads_catalog, ""),
        (stale_edit, "--fail-on warning"),
    ],
)
def test_no_failed_read_passes_in_silence(site, shell, monkeypatch, fault, flags):
    monkeypatch.setenv("CONSUL_HTTP_ADDR", ENVIRONMENT["CONSUL_HTTP_ADDR"])
    world = World()
    world.run(WEB)
    more = fault(world) or {}
    site.nomad, site.consul = world.replies()["nomad"] | more, world.replies()["consul"]
    site.grant(**{"*": ["read-job", "list-jobs"]})
    site.consul |= {"/v1/agent/services": world.services, "/v1/agent/checks": world.checks}
    site.consul["/v1/agent/self"] = {"Config": {"NodeName": "n1", "Datacenter": "dc1"}}
    line = f"audit {flags} --confirm-after 0 --format json"
    whole = shell.run(line)
    assert (whole.code, whole.json["conclusion"]) == (1, "CONCLUSION_FAIL")
    reads = {(request.url.host, request.url.path): request for request in site.requests}
    assert len(reads) > 12

    for number, ((host, path), request) in enumerate(reads.items()):
        outages = [status(429), status(500, "No cluster leader"), cut_off, half_of(site, request)]
        for answer in (refusal, *outages):
            with pytest.MonkeyPatch.context() as patch:
                patch.setitem(getattr(site, host), path, answer)
                done = shell.run(f"{line} --save-replies saved{number}")
            assert shell.run(f"{line} --replies saved{number}").code == done.code, path
            if answer is refusal:
                assert done.code or done.json.get("not_checked"), path
                continue
            assert done.code == 2, path
            if not done.out:
                assert path == "/v1/allocations"
                continue
            assert done.json["conclusion"] == "CONCLUSION_INCOMPLETE"
            assert done.json["verdict"] == "AUDIT_VERDICT_INCOMPLETE"
            said = json.dumps(done.json["not_checked"]) + done.err
            assert path in said
            assert not [words for words in BLAME if words in said], path
