"""Follow each printed edit and plan again: the finding is gone, with no new warning or error."""

import functools
import random

import pytest

from meshplan import InvalidInputError
from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_WARNING
from meshplan_server.findings import catalog
from tests.advice import field_edits, rollout_edits  # noqa: F401 (they teach the reader)
from tests.advice.reader import followed
from tests.advice.scenes import Scene, plain_scenes, surrounded
from tests.support import plan

SEEDS = (0, 1, 2, 30)
# Every other code has a fix that is followed here, in at least one of its wordings.
NOT_FOLLOWED = {
    "its fix is no edit of a job": {
        "clients-must-report-cni",
        "config-entry-left-behind",
        "fewer-nodes",
        "finished-work-runs-again",
        "ingress-protocol-changes",
        "job-left-running",
        "jobs-rejected",
        "kill-timeout-capped",
        "leftover-upstream-variable",
        "lookup-fails",
        "no-room-together",
        "node-loses-system-allocation",
        "pack-stops-jobs",
        "preempts-other-jobs",
        "scheduling-paused",
        "terraform-keeps-job",
        "terraform-recreates-job",
        "terraform-stops-job",
        "unknown-until-apply",
        "unknown-verdict",
        "upstream-denied",
        "vault-login-fails",
        "vault-not-enabled",
    },
    "it is about nodes, and tests/drains follows its ways to make room": {
        "displaced-data-stays-behind",
        "displaced-group-ends-short",
        "displaced-group-evicts",
        "displaced-group-may-end-short",
        "displaced-groups-compete",
        "displaced-service-goes-down",
        "displaced-while-paused",
        "drain-waits-for-deadline",
        "group-cannot-spare-a-node",
    },
    "it has no fix": {"replaced-service-has-callers", "submission-order", "placement-waits"},
    "its edit spans several jobs": {
        "gateway-entry-conflict",
        "lookup-cut",
        "no-safe-order",
        "upstream-cut",
    },
    "its edit needs the author's judgement": {
        "command-in-secrets",
        "input-missing",
        "lookup-gives-nothing",
        "log-folder-is-read-only",
        "memory-max-ignored",
        "namespace-forbids",
        "nomad-warns",
        "replaced-at-every-submission",
        "second-file-for-job",
        "template-not-checked",
    },
    "its edits are those of rollout-blocks": {
        "launch-may-wait",
        "launch-never-placed",
        "rollout-may-block",
    },
}


def planned(scene):
    return plan(scene.before, scene.after, **scene.options)


def alarms(reply):
    found = (one for one in reply.findings if one.severity >= SEVERITY_WARNING)
    warnings = {(one.code, one.path.text) for one in reply.diagnostics if one.input != "current"}
    return {(one.code, one.group) for one in found} | warnings


def shortfalls(scene, reply, finding, desk):
    try:
        again = planned(Scene(scene.before, desk.job, desk.options))
    except InvalidInputError as error:
        yield f"the job is refused: {error}"
        return
    key = finding.code, finding.group, finding.message
    if key in {(one.code, one.group, one.message) for one in again.findings}:
        yield "the finding stays"
    for code, where in alarms(again) - alarms(reply):
        # A stagger that was ignored all along is reported once a rollout has rounds to pace.
        if code != "ignored-in-rollout" or "max_parallel = 1" not in finding.fix:
            yield f"there is a new {code} in {where}"


@functools.cache
def outcome(seed):
    """The codes whose edits were followed, and what went wrong. With no seed, in plain scenes."""
    rng, codes, failures = random.Random(seed), [], []
    for number, plain in enumerate(plain_scenes()):
        if not (scene := plain if seed is None else surrounded(plain, rng)):
            continue
        try:
            reply = planned(scene)
        except InvalidInputError:
            assert seed is not None  # some surroundings do not go together
            continue
        for finding in reply.findings:
            said = f"scene {number}, {finding.code}: {finding.fix}"
            if "nomad job restart" in finding.command and cannot_start(scene, finding.group):
                failures.append(f"{said}\n  restarts what cannot start")
            for words, desk in followed(scene, finding):
                codes.append(finding.code)
                wrong = shortfalls(scene, reply, finding, desk)
                failures += [f"{said}\n  after `{words}`, {one}" for one in wrong]
    return codes, failures


def cannot_start(scene, group):
    afresh = planned(scene._replace(before=None)).findings
    return any(one.severity == SEVERITY_ERROR and one.group == group for one in afresh)


@pytest.mark.parametrize("seed", [None, *SEEDS])
def test_a_printed_edit_ends_its_finding_and_brings_no_other(seed):
    codes, failures = outcome(seed)
    assert not failures, "\n".join(failures)
    assert len(codes) > 100


def test_every_code_is_followed_or_named_as_not():
    left_out = set(catalog.explanations()) - set(outcome(None)[0])
    assert left_out == set().union(*NOT_FOLLOWED.values())
