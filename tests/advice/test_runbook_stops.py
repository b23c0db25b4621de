"""A runbook stops before it does harm, and otherwise follows the plan's own fixes."""

import json

import pytest

from meshplan.v1.plan_pb2 import REMEDY_MEND
from meshplan.v1.report_pb2 import Suppression
from tests.findings.stateful import CANARY, IMAGE, RENAMED, STICKY, csi, job, two_groups
from tests.findings.test_rules import INGRESS, MOVED_DB, stored
from tests.fit import clusters as fit
from tests.live.history import Edited
from tests.live.test_runbook import GIVEN, kinds
from tests.plan import states
from tests.plan.jobs import DB, WEB, web
from tests.support import plan, replace_once

SCALING = "scaling {\nmin = 1\nmax = 9\n}"
PACK = {"Meta": {"pack.name": "shop", "pack.job": "shop"}}
CACHE = DB.replace('"db"', '"cache"').replace("5432", "6379")
READS_BOTH = (
    '"web:1"',
    '"web:1"\nargs = ["${NOMAD_UPSTREAM_ADDR_db}", "${NOMAD_UPSTREAM_ADDR_cache}"]',
)


def book(before, after, **fields):
    return plan(before, after, submission=GIVEN, **fields)


def finding(reply, code):
    return next(one for one in reply.findings if one.code == code)


HARM = {
    "a canary with an empty disk": (job(STICKY, CANARY), job(STICKY, CANARY, edit=IMAGE)),
    "fewer disks": (job(STICKY, count=3), job(STICKY, count=2)),
    "a renamed group with a disk": (job(STICKY), job(STICKY, edit=RENAMED)),
    "a canary that cannot claim": (job(csi(), CANARY), job(csi(), CANARY, edit=IMAGE)),
    "an error": (job(), job(edit=("web:1", "WEB"))),
    "a start that Docker refuses": (WEB, web(('"web:1"', '"web:1"\nhostname = "a"'))),
    "a stall": (WEB, web(IMAGE, group="update {\ncanary = 1\nmax_parallel = 0\n}")),
}


@pytest.mark.parametrize(("before", "after"), HARM.values(), ids=HARM)
def test_harm_leaves_only_an_edit(before, after):
    assert kinds(book(before, after)) == ["EDIT"]


def test_a_loss_that_is_suppressed_is_meant():
    meant = [Suppression(code="sticky-data-lost", reason="a cache")]
    assert kinds(book(*HARM["fewer disks"], suppressions=meant)) == ["SUBMIT", "WAIT"]


def test_another_warning_asks_for_a_decision_first():
    reply = book(job(count=2), job(count=2, edit=RENAMED))
    assert kinds(reply) == ["DECIDE", "SUBMIT", "WAIT"]
    assert "group-renamed" in reply.runbook[0].description


def test_a_fix_for_afterwards_comes_last_and_is_not_run_unasked():
    reply = book(web(end=INGRESS), WEB)
    assert kinds(reply) == ["SUBMIT", "WAIT", "FOLLOW_UP"]
    assert "consul config delete" in reply.runbook[-1].description
    assert not reply.runbook[-1].command


@pytest.mark.parametrize("version", ["1.11.3", "9.0.0"])
def test_what_runs_is_not_restarted_into_what_cannot_start(version):
    texts = web(READS_BOTH, proxy=f"{DB}\n{CACHE}"), web(READS_BOTH, proxy=MOVED_DB)
    reply = Edited(*texts).running(0).plan(submission=GIVEN, version=version)
    assert kinds(reply) == ["EDIT"]
    stale = finding(reply, "stale-upstream-address")
    assert (stale.remedy, stale.command) == (REMEDY_MEND, "")
    assert "NOMAD_UPSTREAM_ADDR_cache" in stale.fix


def under_way(inside, status, image=2):
    """Version 1 has one canary, beside one allocation of version 0."""
    texts = [states.shop(one, count=1, inside=f"{CANARY}\n{inside}") for one in (1, image)]
    canary = states.allocation(0, 1, DeploymentStatus={"Healthy": True, "Canary": True})
    latest = states.deployment(1, status, canaries=[canary["ID"]])
    allocations = [states.allocation(0), canary]
    return states.submit(texts[1], texts, allocations, latest=latest, submission=GIVEN)


@pytest.mark.parametrize(("status", "first"), [("running", []), ("paused", ["RESUME"])])
def test_a_canary_that_already_runs_is_not_promoted_over_a_disk(status, first):
    assert kinds(under_way("", status)) == [*first, "WAIT", "PROMOTE"]
    reply = under_way(STICKY, status)
    assert kinds(reply) == ["EDIT"]
    [lost] = [one for one in reply.findings if one.code == "sticky-data-lost"]
    assert "remove canary" in lost.fix
    assert not [one for one in reply.findings if "deployment resume" in one.fix]


@pytest.mark.parametrize("suppressed", [[], ["deployment-blocks-rollout"]])
def test_a_paused_deployment_is_not_resumed_into_what_cannot_start(suppressed):
    texts = [states.shop(1), states.shop("no good")]
    reply = states.submit(
        texts[1],
        texts,
        [states.allocation(0, 1), states.allocation(1), states.allocation(2)],
        latest=states.deployment(1, "paused"),
        submission=GIVEN,
        suppressions=[Suppression(code=code, reason="known") for code in suppressed],
    )
    assert kinds(reply) == ["EDIT"]
    assert "deployment resume" not in str(reply)


def test_a_failed_deployment_is_retried_by_an_edit_of_its_own_group():
    texts = [states.shop(1), states.shop(2)]
    allocations = [states.allocation(0, 1), states.allocation(1), states.allocation(2)]
    latest = states.deployment(1, "failed")
    reply = states.submit(texts[1], texts, allocations, latest=latest, submission=GIVEN)
    assert kinds(reply) == ["EDIT"]
    assert 'the meta of group "web"' in finding(reply, "deployment-blocks-rollout").fix


def test_an_autoscaled_count_is_preserved():
    reply = book(stored(job(SCALING, count=4)), job(SCALING, count=2, edit=IMAGE))
    assert " -preserve-counts " in reply.runbook[0].command


def test_counts_are_not_preserved_if_another_group_is_to_get_a_new_one():
    def version(web_count, db_count):
        first, _, rest = two_groups(SCALING, "").partition("count = 1")
        return f"{first}count = {web_count}" + replace_once(
            rest, "count = 1", f"count = {db_count}"
        )

    reply = book(stored(version(4, 1)), version(1, 2))
    assert kinds(reply) == ["EDIT"]
    assert finding(reply, "autoscaled-count-reset").fix.startswith("set count = 4; ")


@pytest.mark.parametrize(("memory", "first"), [(600, "EDIT"), (900, "SUBMIT")])
def test_counts_are_preserved_only_if_that_rollout_has_room(memory, first):
    before = stored(fit.job(fit.group(count=2, more=SCALING)))
    cluster = fit.cluster([fit.node(0, memory)], [fit.allocation(0, 0), fit.allocation(0, 1)])
    reply = book(before, fit.job(fit.group(memory=400, more=SCALING)), cluster=cluster)
    assert kinds(reply)[0] == first


def test_a_packs_job_is_submitted_with_nomad_pack():
    reply = book(stored(job(SCALING, count=4), **PACK), job(SCALING, edit=IMAGE))
    submit = next(step for step in reply.runbook if step.description.startswith("submit"))
    assert "`nomad-pack run --check-index=7 --preserve-counts`" in submit.description
    advice = [str(one) for one in (*reply.findings, *reply.runbook)]
    assert "nomad job run" not in json.dumps(advice)
