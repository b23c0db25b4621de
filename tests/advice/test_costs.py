"""Advice that touches other groups and jobs, or that a check deep in one block gives."""

import json

import pytest

from meshplan import InvalidInputError
from meshplan.v1.report_pb2 import RENDER_FORMAT_TEXT, RenderOptions
from tests.findings.stateful import (
    CANARY,
    IMAGE,
    STATIC,
    STICKY,
    SYSTEM,
    csi,
    host,
    job,
    two_groups,
)
from tests.findings.test_rules import MOVED_DB
from tests.fit import clusters as fit
from tests.fleet import jobs as mesh
from tests.fleet.findings import found
from tests.plan.jobs import DB, WEB, web
from tests.support import plan, replace_once

STAYS_BEHIND = 'the data in the ephemeral_disk of group "%s" does not follow, so copy it out first'


def refusal(before, after):
    with pytest.raises(InvalidInputError) as error:
        plan(before, after)
    return " | ".join(one.fix for one in error.value.diagnostics)


def fix(reply, code):
    [finding] = [one for one in reply.findings if one.code == code]
    return finding.fix


@pytest.mark.parametrize("top", [SYSTEM, 'namespace = "other"'])
@pytest.mark.parametrize(
    ("block", "cost"),
    [
        (STICKY, STAYS_BEHIND % "db"),
        (host("sticky = true"), 'sticky volume "data" of group "db" does not follow'),
        (host(), 'host volume "data" of group "db" does not follow to another node'),
        (STATIC, 'stop the old job before the new one starts, as in group "db" static port 80'),
    ],
)
def test_starting_a_job_over_names_what_any_group_would_lose(top, block, cost):
    assert cost in refusal(two_groups("", block), two_groups("", block, top=top))
    assert ";" not in refusal(two_groups("", ""), two_groups("", "", top=top))


@pytest.mark.parametrize(("block", "is_offered"), [("", True), (STICKY, False), (csi(), False)])
def test_a_refusal_offers_a_canary_only_where_it_is_safe(block, is_offered):
    assert ("canary" in refusal(None, job(block, "update { auto_promote = true }"))) == is_offered


@pytest.mark.parametrize(
    ("provider", "driver", "network", "offers"),
    [
        ("consul", "docker", "", 2),
        ("nomad", "docker", "", 1),
        ("consul", "exec", "", 0),
        ("consul", "docker", 'network { mode = "bridge" }', 0),
    ],
)
def test_the_drivers_address_is_offered_only_where_there_is_one(provider, driver, network, offers):
    check = 'check {\ntype = "tcp"\ninterval = "5s"\ntimeout = "1s"\n}'
    service = f'service {{\nname = "a"\nport = "80"\nprovider = "{provider}"\n{check}\n}}'
    task = f'task "a" {{\ndriver = "{driver}"\n{service}\n}}'
    text = f'job "a" {{\ngroup "a" {{\n{network}\n{task}\n}}\n}}'
    assert refusal(None, text).count('address_mode = "driver"') == offers


@pytest.mark.parametrize(("block", "is_offered"), [("", True), (STICKY, False), (STATIC, False)])
def test_another_id_is_weighed_against_every_group(block, is_offered):
    def version(name):
        text = two_groups("", block, top=f'{SYSTEM}\nname = "{name}"')
        return plan(two_groups("", block, top=SYSTEM), text).findings

    [gap] = [one for one in version("x") if (one.code, one.group) == ("service-gap", "web")]
    assert ("another ID" in gap.fix) == is_offered


def test_a_canary_keeps_the_promotion_of_other_groups_automatic():
    before = two_groups("", "update {\ncanary = 1\nauto_promote = true\n}")
    after = before.replace(*IMAGE, 1)
    assert "canary = 1 and auto_promote = true" in fix(plan(before, after), "service-gap")


def test_an_edit_of_the_job_itself_is_weighed_against_each_group_that_it_replaces():
    before = two_groups("", f"{STICKY}\n{CANARY}", top="vault {}")
    after = replace_once(before, "vault {}", 'vault { policies = ["a"] }')
    said = fix(plan(before, after, version="1.11.3"), "ignored-setting")
    assert 'with an edit that replaces group "db", also remove canary' in said


def test_a_constraint_is_not_loosened_without_a_word_of_the_data():
    pinned = 'constraint {\nattribute = "${meta.disk}"\nvalue = "ssd"\n}'
    reply = plan(
        None, fit.job(fit.group(more=f"{STICKY}\n{pinned}")), cluster=fit.cluster([fit.node(0)])
    )
    assert "does not follow to another node" in fix(reply, "rollout-blocks")


def test_nothing_is_rescheduled_onto_nodes_that_cannot_start_it():
    before = fit.job(fit.group(config='args = ["${meta.zone}"]'))
    after = replace_once(before, "count = 1", "count = 1\nrestart { attempts = 9 }")
    cluster = fit.cluster([fit.node(0)], [fit.allocation(0)])
    assert "node-cannot-start-task" in fix(
        plan(before, after, cluster=cluster), "stale-task-setting"
    )


@pytest.mark.parametrize(("heir", "count"), [({}, 1), ({"z": "b"}, 0), ({"0": "b"}, 0)])
def test_an_entry_that_another_job_takes_over_is_not_to_be_deleted(heir, count):
    heirs = {name: mesh.job(id_, mesh.ingress("api")) for name, id_ in heir.items()}
    after = dict(sorted(({"a": mesh.job("a")} | heirs).items()))
    reply = mesh.fleet({"a": mesh.job("a", mesh.ingress("api"))}, after)
    assert len(found(reply, "config-entry-left-behind")) == count
    assert ("consul config delete" in str(reply)) == bool(count)


def test_stopping_a_job_that_has_moved_names_its_data():
    before, after = (mesh.job("a", group=STICKY, top=top) for top in ("", 'namespace = "b"'))
    [left] = found(mesh.fleet({"a": before}, {"a": after}), "job-left-running")
    assert left.finding.fix.endswith(
        f"`nomad job stop -namespace=default a`; {STAYS_BEHIND % 'main'}"
    )


def test_a_sidecar_is_weighed_against_the_job_that_would_get_it():
    api = mesh.job("api", mesh.service("api"), group=f"{STICKY}\n{CANARY}")
    [call] = found(mesh.fleet({"api": api}, {"api": api, "web": mesh.WEB}), "unanswered-call")
    assert 'replaces group "main", also remove canary' in call.finding.fix


def uses(text):
    return f"env {{ DB = {json.dumps(text)} }}"


LITERALS = {
    "an address": (uses("127.0.0.1:5432"), True),
    "a URL": (uses("postgres://me@localhost:5432/shop"), True),
    "the host's variable": (uses("${NOMAD_UPSTREAM_IP_db}:5432"), True),
    "a host and a port": ('env {\nHOST = "localhost"\nPORT = "5432"\n}', True),
    "a template": ('template {\ndestination = "a"\ndata = "host: 127.0.0.1\\nport: 5432"\n}', True),
    "a comment": ('template {\ndestination = "a"\ndata = "# 127.0.0.1:5432"\n}', False),
    "another host": (uses("db.example:5432"), False),
    "a longer port": (uses("localhost:54321"), False),
    "a port alone": (uses("5432"), False),
}


@pytest.mark.parametrize(("task", "is_found"), LITERALS.values(), ids=LITERALS)
def test_a_restart_is_not_offered_for_a_port_that_is_written_out(task, is_found):
    findings = plan(web(proxy=DB, task=task), web(proxy=MOVED_DB, task=task)).findings
    assert ("old-upstream-port" in [one.code for one in findings]) == is_found
    assert {one.fix.startswith("write 5433 in place of 5432") for one in findings} == {is_found}


@pytest.mark.parametrize(
    ("proxy", "is_found"), [("", True), (DB.replace('"db"', '"db2"'), False)], ids=["gone", "heir"]
)
def test_the_port_of_a_removed_upstream_matters_unless_another_takes_it(proxy, is_found):
    task = uses("localhost:5432")
    findings = plan(web(proxy=DB, task=task), web(proxy=proxy, task=task)).findings
    assert ("old-upstream-port" in [one.code for one in findings]) == is_found


def test_a_warning_that_no_replacement_ends_does_not_mark_the_group():
    after = web(proxy=DB, task='vault { policies = ["a"] }')
    text = RenderOptions(format=RENDER_FORMAT_TEXT)
    before = replace_once(WEB, "#task", "vault {}")
    rendered = plan(before, after, version="1.11.3", render=text).rendered
    assert "warning[ignored-setting]" in rendered
    assert "info[missing-upstream-variable]" in rendered
    assert "NOT IN EFFECT" not in rendered


@pytest.mark.parametrize(
    ("name", "words"), [("cache", "add the upstream"), ("dbb", "did you mean")]
)
def test_a_missing_upstream_is_not_taken_for_another_service(name, words):
    reply = plan(None, web(proxy=DB, task=uses(f"${{NOMAD_UPSTREAM_ADDR_{name}}}")))
    assert fix(reply, "unknown-upstream-variable").startswith(words)
