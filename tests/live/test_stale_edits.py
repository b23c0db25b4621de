"""Edits that Nomad made in place, and that running allocations have still not taken up."""

import inspect

import pytest

from meshplan.v1 import plan_pb2 as pb
from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_WARNING
from meshplan.v1.report_pb2 import RENDER_FORMAT_TEXT, RenderOptions, Suppression
from meshplan_server.findings import catalog, old_ports
from tests.live.history import AFTER, BEFORE, JOB, Edited, edits, upstream_edit
from tests.support import group, replace_once

TIMEOUT, TAG, PORT = ('"5s"', '"9s"'), ('["a"]', '["b"]'), ("8081", "8082")


def codes(reply):
    return [edit.finding.code for edit in reply.stale_edits]


def alarms(reply):
    return [one.code for one in reply.findings if one.severity >= SEVERITY_WARNING]


def test_an_unchanged_file_shows_what_is_still_stale():
    job = upstream_edit()
    reply = job.plan(render=RenderOptions(format=RENDER_FORMAT_TEXT))
    [edit] = reply.stale_edits
    assert (edit.finding.code, edit.finding.severity) == ("stale-upstream-address", SEVERITY_ERROR)
    assert list(edit.allocation_ids) == [one["ID"] for one in job.allocations[1:]]
    assert (edit.started_version, edit.finding.range.file) == (0, "new.hcl")
    assert edit.finding in reply.findings
    assert "-reschedule" in edit.finding.command
    storefront = group(reply, "storefront")
    assert (storefront.action, storefront.needs) == (pb.ACTION_NONE, pb.ACTION_REPLACE)
    assert "NOT IN EFFECT until replaced" in reply.rendered


def test_only_allocations_from_before_the_edit_are_named():
    job = (
        Edited(BEFORE, AFTER)
        .running(0, "catalog")
        .running(1, "storefront")
        .running(0, "storefront")
    )
    [edit] = job.plan().stale_edits
    assert list(edit.allocation_ids) == [job.allocations[2]["ID"]]


def test_a_task_that_has_restarted_makes_it_uncertain():
    [edit] = upstream_edit(web=1).plan().stale_edits
    assert edit.finding.severity == SEVERITY_WARNING
    [edit] = upstream_edit(**{"connect-proxy-storefront": 1}).plan().stale_edits
    assert edit.finding.severity == SEVERITY_ERROR


def test_undoing_an_edit_that_never_took_effect_needs_nothing():
    reply = upstream_edit().plan(BEFORE)
    assert (alarms(reply), group(reply, "storefront").needs) == ([], pb.ACTION_IN_PLACE)


def test_a_further_edit_names_the_port_that_tasks_really_call():
    reply = upstream_edit().plan(AFTER.replace("8888", "9999"))
    [finding] = [one for one in reply.findings if one.code == "stale-upstream-address"]
    assert "127.0.0.1:8080" in finding.message


def test_an_update_that_replaces_the_allocations_mends_it():
    job = Edited(*edits(JOB, TIMEOUT)).running(0)
    assert codes(job.plan(replace_once(job.texts[-1], *TAG))) == ["stale-task-setting"]
    assert codes(job.plan(replace_once(job.texts[-1], "web:1", "web:2"))) == []


@pytest.mark.parametrize(
    ("pairs", "restarted", "expected"),
    [
        pytest.param([TIMEOUT], {}, ["stale-task-setting"], id="setting"),
        pytest.param([TIMEOUT], {"app": 1}, [], id="setting, restarted"),
        pytest.param([TAG, TIMEOUT], {"app": 1}, ["stale-task-setting"], id="restarted too early"),
        pytest.param([TIMEOUT, TIMEOUT[::-1]], {}, [], id="undone"),
        pytest.param(
            [TIMEOUT, TIMEOUT[::-1]], {"app": 1}, ["stale-task-setting"], id="undone late"
        ),
        pytest.param([PORT], {}, ["consul-not-updated"], id="unsent"),
        pytest.param([PORT], {"app": 1}, ["consul-not-updated"], id="unsent, one task restarted"),
        pytest.param([PORT], {"every_task": 1}, [], id="unsent, all restarted"),
        pytest.param([PORT, TAG], {}, [], id="taken along"),
        pytest.param([PORT, TAG, TAG[::-1]], {}, [], id="taken along by an edit since undone"),
        pytest.param([TAG, PORT], {}, ["consul-not-updated"], id="unsent after a sent one"),
    ],
)
def test_each_reader_holds_the_version_of_its_last_refresh(pairs, restarted, expected):
    assert codes(Edited(*edits(JOB, *pairs)).running(0, **restarted).plan()) == expected


def test_a_version_that_would_have_replaced_the_allocation_never_reached_it():
    unsent = replace_once(JOB, *PORT)
    failed = replace_once(replace_once(unsent, *TAG), "web:1", "web:2")
    assert codes(Edited(JOB, unsent, failed, unsent).running(0).plan()) == ["consul-not-updated"]


@pytest.mark.parametrize("gone", [0, 1], ids=["its own", "the next"])
def test_a_collected_version_is_never_guessed(gone):
    job = Edited(*edits(JOB, TAG, TAG[::-1], TIMEOUT)).running(0).collected(gone)
    reply = job.plan()
    assert codes(reply) == []
    assert "start-not-known" in [one.code for one in reply.assumptions]


def test_a_restart_is_placed_even_if_the_allocation_is_not():
    job = Edited(*edits(JOB, TAG, TIMEOUT)).running(0, app=1).collected(0)
    assert [edit.started_version for edit in job.plan().stale_edits] == [1]


def test_old_and_new_findings_share_one_remedy():
    texts = edits(JOB, ("count = 1", "count = 1\n restart { attempts = 7 }"), TIMEOUT)
    reply = Edited(*texts[:2]).running(0).plan(texts[2])
    assert (len(alarms(reply)), len(reply.stale_edits)) == (2, 1)
    [command] = {one.command for one in reply.findings}
    assert "-reschedule" in command


def test_it_can_be_suppressed():
    accepted = [Suppression(code="stale-upstream-address", reason="tomorrow")]
    reply = upstream_edit().plan(suppressions=accepted)
    assert (alarms(reply), codes(reply), len(reply.suppressed)) == ([], [], 1)


def test_every_rule_about_an_unmet_need_is_run_over_the_past():
    sources = {rule: inspect.getsource(rule.check) for rule in catalog.UPDATE_RULES}
    about_needs = {r for r, text in sources.items() if "unmet(" in text or "_unmet_fields(" in text}
    assert about_needs | {old_ports.old_upstream_port} == set(catalog.STALE_RULES)
