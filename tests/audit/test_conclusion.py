"""The gate of an audit, and what it lists as not checked."""

import json

import pytest

from meshplan.v1 import audit_pb2 as pb
from meshplan.v1 import unread_pb2 as unread
from meshplan.v1.conclusion_pb2 import CONCLUSION_FAIL as FAIL
from meshplan.v1.conclusion_pb2 import CONCLUSION_INCOMPLETE as INCOMPLETE
from meshplan.v1.conclusion_pb2 import CONCLUSION_PASS as PASS
from meshplan.v1.report_pb2 import RENDER_FORMAT_MARKDOWN, RENDER_FORMAT_TEXT, RenderOptions
from meshplan_server.audit import audit_registrations
from meshplan_server.render import render_audit
from tests.audit.test_beyond_consul import OWN, text_of, without_consul
from tests.audit.world import UNKNOWN_SERVICE, WEB, World, codes, found
from tests.live.history import JOB, Edited, edits, upstream_edit
from tests.support import job_input, replace_once

STRICT = {"strict": True}


def request_of(world, **fields):
    """A request that has every part."""
    request = world.request(nomad_services_json="[]", **fields)
    request.cluster.versions_json = "[]"
    return request


@pytest.fixture
def world():
    world = World("n1", "n2")
    world.run(WEB)
    return world


@pytest.mark.parametrize(
    ("gate", "conclusion"), [({}, FAIL), ({"fail_on": ["FAIL_ON_NEVER"]}, PASS)]
)
def test_drift_trips_the_gate_and_the_verdict_does_not_depend_on_it(world, gate, conclusion):
    world.plant(UNKNOWN_SERVICE)
    reply = world.audit(gate=gate)
    assert (reply.conclusion, reply.verdict) == (conclusion, pb.AUDIT_VERDICT_DRIFTED)


def test_a_gap_is_incomplete_and_cannot_be_suppressed(world):
    world.jobs.clear()
    reply = world.audit(suppressions=[{"code": "job-not-given", "reason": "no matter"}])
    required = [entry for entry in reply.not_checked if entry.required]
    assert codes(required) == codes(reply.gaps) == {"job-not-given"}
    assert (reply.conclusion, reply.verdict) == (INCOMPLETE, pb.AUDIT_VERDICT_INCOMPLETE)
    assert f"1 allocation ({world.allocations[0]['ID']})" in text_of(reply)


def test_what_is_passed_over_by_design_or_by_choice_passes_a_strict_gate(world):
    world.run(WEB, on="n2")
    world.plant("database")
    reply = audit_registrations(request_of(world, gate=STRICT))
    assert codes(reply.passed_over) == {"not-nomads", "other-agent"}
    assert (reply.conclusion, list(reply.not_checked)) == (PASS, [])


def test_what_could_hide_drift_is_not_checked_until_it_is_suppressed():
    job, accepted = upstream_edit().collected(0), [{"code": "start-not-known", "reason": "old"}]
    accepted.append({"code": "consul-not-given", "reason": "we have none"})
    reply = without_consul(job)
    assert (reply.conclusion, codes(reply.not_checked)) == (PASS, codes(reply.passed_over))
    reply = without_consul(job, gate=STRICT)
    assert (reply.conclusion, reply.verdict) == (INCOMPLETE, pb.AUDIT_VERDICT_CLEAN)
    reply = without_consul(job, gate=STRICT, suppressions=accepted)
    assert (reply.conclusion, len(reply.suppressed_not_checked)) == (PASS, 2)
    assert "suppressed [start-not-known]" in text_of(reply)


def test_the_gate_weighs_stale_edits_and_warnings(world):
    job = Edited(*edits(JOB, ('"5s"', '"9s"'))).running(0)
    [edit] = without_consul(job).stale_edits
    world.nodes[1]["Attributes"]["unique.consul.name"] = "n1"
    for audit, code in (
        (lambda **fields: without_consul(job, **fields), edit.finding.code),
        (world.audit, "shared-consul-agent"),
    ):
        raised = {"severities": {code: "SEVERITY_ERROR"}}
        gates = ({}, {"fail_on": ["FAIL_ON_WARNING"]}, raised)
        assert [audit(gate=gate).conclusion for gate in gates] == [PASS, FAIL, FAIL]
        assert f"error[{code}]" in text_of(audit(gate=raised))
        assert audit(gate=raised, suppressions=[{"code": code, "reason": "x"}]).conclusion == PASS


@pytest.mark.parametrize(
    ("cause", "uses_consul", "conclusion", "listed"),
    [
        (None, True, PASS, {"consul-not-given"}),
        ("NOT_ASKED", True, PASS, set()),
        ("NO_SOURCE", True, INCOMPLETE, {"consul-not-read"}),
        ("NO_SOURCE", False, PASS, {"consul-not-read"}),
        ("NOT_SAVED", True, INCOMPLETE, {"consul-not-read"}),
        ("NOT_SAVED", False, PASS, {"consul-not-read"}),
        ("REFUSED", False, INCOMPLETE, {"consul-not-read"}),
        ("FAILED", False, INCOMPLETE, {"consul-not-read"}),
    ],
)
def test_an_audit_without_consul(cause, uses_consul, conclusion, listed):
    world = World()
    world.run(WEB)
    if not uses_consul:
        world.allocations.clear()
        world.jobs[0]["Stop"] = True
    request = request_of(world)
    request.ClearField("consul")
    if cause:
        request.cluster.unread.add(fact=unread.FACT_CONSUL_SERVICES, cause=f"UNREAD_CAUSE_{cause}")
    reply = audit_registrations(request)
    assert (reply.conclusion, codes(reply.not_checked)) == (conclusion, listed)
    assert (reply.verdict == pb.AUDIT_VERDICT_CLEAN) == (conclusion == PASS)
    assert ("clean" in text_of(reply)) == (conclusion == PASS)


@pytest.mark.parametrize(("provider", "conclusion"), [("nomad", INCOMPLETE), ("consul", PASS)])
def test_nomads_catalog_is_needed_only_if_a_job_uses_it(provider, conclusion):
    job = Edited(replace_once(OWN, '"nomad"', f'"{provider}"')).running(0)
    request = pb.AuditRegistrationsRequest(jobs=[job_input(json.dumps(job.current))])
    request.cluster.CopyFrom(job.cluster())
    request.cluster.unread.add(fact=unread.FACT_NOMAD_SERVICES, cause=unread.UNREAD_CAUSE_REFUSED)
    reply = audit_registrations(request)
    assert reply.conclusion == conclusion
    assert "nomad-services-not-read" in codes(reply.not_checked)


def test_only_drift_that_the_first_look_found_too_is_reported(world):
    world.plant(UNKNOWN_SERVICE)
    first = world.audit(masking={"all_env_and_templates": True}).drifts
    late = world.plant(f"{UNKNOWN_SERVICE}-2")
    assert found(world.audit(first_look_drifts=first)) == [("allocation-gone", UNKNOWN_SERVICE)]
    del world.services[UNKNOWN_SERVICE]
    reply = audit_registrations(request_of(world, first_look_drifts=first))
    [entry] = reply.not_checked
    assert (reply.conclusion, entry.code, late in entry.what) == (PASS, "not-confirmed", True)


@pytest.mark.parametrize("format_", [RENDER_FORMAT_TEXT, RENDER_FORMAT_MARKDOWN])
def test_each_format_shows_the_conclusion_the_age_and_what_was_not_checked(world, format_):
    request = request_of(world)
    request.cluster.age.FromSeconds(7200)
    request.cluster.unread.add(fact=unread.FACT_NODES, cause=unread.UNREAD_CAUSE_REFUSED)
    text = render_audit(audit_registrations(request), RenderOptions(format=format_))
    for words in ("no drift in the rest · 1 thing not checked", "INCOMPLETE"):
        assert words in text.splitlines()[0]
    for words in ("saved 2 hours ago", "nodes-not-read", "whether each service is on its"):
        assert words in text
