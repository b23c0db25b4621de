"""The judge itself: it must notice each kind of disagreement, and excuse only what it should."""

import pytest

from tests.placements import comparison as judge
from tests.placements import outcomes
from tests.placements.comparison import BLOCKS, DEPENDS, FITS
from tests.placements.generator import EDITS, generate
from tests.placements.situations import SITUATIONS
from tests.placements.themes import THEMES

WHOLE = {"verdict": FITS, "reached": 2}
SHORT = {"verdict": BLOCKS, "reached": 2, "reasons": ["memory"]}
EXHAUSTED = {
    "NodesEvaluated": 1,
    "NodesExhausted": 1,
    "CoalescedFailures": 0,
    "ConstraintFiltered": None,
    "DimensionExhausted": {"memory": 1},
}
CASE = {"id": "1/0", "title": "service, short of memory"}


def rollout(blocked=False, depends="no", **fields):
    ends = {"web": {"blocked": blocked, "placed": 2, "old_running": 0}}
    usual = {"depends": depends, "chance": [], "fates": {}, "evicted": [], "nomad_plan": {}}
    return CASE | usual | {"outcome": ends} | fields


def finding(code, severity="WARNING", **fields):
    return {"code": code, "severity": f"SEVERITY_{severity}", "message": "may evict"} | fields


def reply(fit=WHOLE, *findings, allocations=()):
    return {
        "groups": [{"name": "web", "fit": fit, "allocations": allocations}],
        "findings": findings,
        "job_changes": True,
    }


def kinds(record, answer):
    """Beside enough right answers that one DEPENDS is not too many."""
    answers = iter([answer, *[reply()] * 9])
    score = judge.compare([record, *[rollout()] * 9], lambda record: next(answers))
    return set(score.disagreements)


@pytest.mark.parametrize(
    ("record", "fit", "found"),
    [
        (rollout(False), WHOLE, set()),
        (rollout(True), SHORT, set()),
        (rollout(True), WHOLE, {judge.WRONG_FITS}),
        (rollout(True, "may"), {"verdict": FITS}, {judge.WRONG_FITS}),
        (rollout(False), SHORT, {judge.WRONG_BLOCKS}),
        (rollout(True), SHORT | {"reached": 1}, {judge.WRONG_REACH}),
        (rollout(True, "may"), SHORT | {"reached": 1}, set()),
        (rollout(True), SHORT | {"old_running": 1}, {judge.WRONG_OLD}),
        (rollout(True), SHORT | {"reasons": []}, {judge.NO_REASON}),
        (rollout(True, "must"), SHORT, {judge.TOO_SURE}),
        (rollout(True, "must"), {"verdict": DEPENDS}, set()),
    ],
)
def test_one_verdict(record, fit, found):
    assert kinds(record, reply(fit)) == found


@pytest.mark.parametrize("unsure", [{"verdict": DEPENDS}, {}], ids=["DEPENDS", "no verdict"])
@pytest.mark.parametrize(("sure", "found"), [(16, {judge.TOO_UNSURE}), (17, set())])
def test_at_most_15_in_100_groups_may_be_unsure(unsure, sure, found):
    answers = iter([reply(unsure)] * 3 + [reply()] * sure)

    score = judge.compare([rollout()] * (3 + sure), lambda record: next(answers))

    assert set(score.disagreements) == found


@pytest.mark.parametrize(
    ("blocked", "true", "told", "by_chance", "found"),
    [
        (False, "in_place replaced", "IN_PLACE REPLACED", False, set()),
        (False, "replaced", "IN_PLACE", False, {judge.WRONG_FATE}),
        (False, "in_place", "REPLACED", False, {judge.WRONG_FATE}),
        (False, "stopped", "REPLACED", False, {judge.WRONG_FATE}),
        (False, "untouched", "REPLACED", False, {judge.WRONG_FATE}),
        (False, "replaced", "UNKNOWN", False, {judge.WRONG_FATE}),
        (False, "replaced", "MIGRATED", False, set()),
        (False, "replaced", "", False, {judge.NO_FATE}),
        (False, "in_place replaced", "REPLACED IN_PLACE", False, {judge.WRONG_FATE}),
        (False, "in_place replaced", "REPLACED IN_PLACE", True, set()),
        (False, "in_place replaced", "REPLACED REPLACED", True, {judge.WRONG_FATE}),
        (True, "untouched", "REPLACED", False, set()),
        (True, "untouched", "IN_PLACE", False, {judge.WRONG_FATE}),
        (True, "in_place", "REPLACED", False, {judge.WRONG_FATE}),
    ],
)
def test_fates(blocked, true, told, by_chance, found):
    fates = {str(n): {"group": "web", "true": [word]} for n, word in enumerate(true.split())}
    entries = [
        {"ids": [str(n)], "fate": f"FATE_{word}", "by_chance": by_chance}
        for n, word in enumerate(told.split())
    ]
    answer = reply(SHORT if blocked else WHOLE, allocations=entries)

    assert kinds(rollout(blocked, fates=fates), answer) == found


@pytest.mark.parametrize("by_chance", [False, True])
@pytest.mark.parametrize(
    ("chance", "found"),
    [
        (outcomes.MISLEADING_CLASS, set()),
        (outcomes.LEAVES_NODES, set()),
        ("several groups", {judge.WRONG_FATE}),
    ],
)
def test_a_fate_may_be_unknown_only_for_cause(chance, by_chance, found):
    record = rollout(chance=[chance], fates={"a": {"group": "web", "true": ["in_place"]}})
    entry = {"ids": ["a"], "fate": "FATE_UNKNOWN", "by_chance": by_chance}

    assert kinds(record, reply(allocations=[entry])) == found


@pytest.mark.parametrize(
    ("chance", "by_chance", "found"),
    [
        ([outcomes.PICKS_NODES], True, set()),
        ([outcomes.PICKS_NODES], False, {judge.WRONG_FATE}),
        ([], True, {judge.WRONG_FATE}),
    ],
)
def test_a_successor_on_another_node(chance, by_chance, found):
    record = rollout(chance=chance, fates={"a": {"group": "web", "true": ["stopped"]}})
    entry = {"ids": ["a"], "fate": "FATE_REPLACED", "by_chance": by_chance}

    assert kinds(record, reply(allocations=[entry])) == found


@pytest.mark.parametrize(("blocked", "found"), [(True, set()), (False, {judge.WRONG_FATE})])
def test_an_update_in_place_may_be_left_undone_if_the_plan_says_that_it_may_block(blocked, found):
    record = rollout(blocked, fates={"a": {"group": "web", "true": ["untouched"]}})
    entry = {"ids": ["a"], "fate": "FATE_IN_PLACE"}

    assert kinds(record, reply({"verdict": DEPENDS}, allocations=[entry])) == found


def evicting(certain="", possible="", severity="WARNING", **fields):
    named = [{"allocation_id": one, "certain": one in certain} for one in certain + possible]
    return reply(WHOLE | {"evictions": named}, finding("preempts-other-jobs", severity, **fields))


@pytest.mark.parametrize(
    ("record", "answer", "found"),
    [
        (rollout(evicted=["a", "b"]), evicting("a", "bc"), set()),
        (rollout(evicted=["a"]), evicting("b", "a"), {judge.WRONG_EVICTION}),
        (rollout(evicted=["a", "b"]), evicting("a"), {judge.MISSED_EVICTION}),
        (rollout(evicted=["a"]), reply(), {judge.MISSED_EVICTION}),
        (rollout(nomad_plan={"evicts": ["a"]}), reply(), {judge.MISSED_EVICTION}),
        (rollout(evicted=["a"]), evicting("a", severity="INFO"), {judge.SILENT}),
        (rollout(chance=["preemption"]), evicting(possible="a"), {judge.NEEDLESS_EVICTION}),
        (rollout(chance=["several groups"]), evicting(possible="a"), set()),
        (
            rollout(chance=["several groups"]),
            evicting(possible="a", message="evicts"),
            {judge.WRONG_EVICTION},
        ),
    ],
)
def test_evictions(record, answer, found):
    assert kinds(record, answer) == found


UNPLACED = rollout(True, nomad_plan={"unplaced": ["web"]})
REFUSED = CASE | {"refused": "not allowed in namespace"}
PAUSED = CASE | {"never_scheduled": "scheduling is paused"}
REMARKED = rollout(nomad_plan={"warnings": "1 warning:\n\n* max parallel count is greater than 2"})
UNSURE = {"verdict": DEPENDS}


@pytest.mark.parametrize(
    ("record", "answer", "found"),
    [
        (UNPLACED, reply(SHORT, finding("rollout-blocks", "ERROR", group="web")), set()),
        (UNPLACED, reply(UNSURE, finding("rollout-may-block", group="web")), set()),
        (UNPLACED, reply(UNSURE, finding("rollout-may-block", "INFO")), {judge.SILENT}),
        (UNPLACED, reply(UNSURE, finding("rollout-may-block", group="db")), {judge.SILENT}),
        (UNPLACED, reply({}, finding("service-gap", group="web")), {judge.SILENT}),
        (UNPLACED, reply(UNSURE, finding("launch-may-wait", "INFO", group="web")), set()),
        (rollout(nomad_plan={"unplaced": ["web"]}), reply(), set()),  # a later pass cures it
        (rollout(nomad_plan={"error": "500"}), reply(), {judge.SILENT}),
        (REFUSED, {"refused": "the count is too high"}, set()),
        (REFUSED, reply({}, finding("namespace-forbids", "ERROR")), set()),
        (REFUSED, reply({}, finding("namespace-forbids")), {judge.SILENT}),
        (REFUSED, reply({}, finding("namespace-forbids")) | {"job_changes": False}, set()),
        (rollout(), {"refused": "the count is too high"}, {judge.WRONG_REFUSAL}),
        (rollout(), reply({}, finding("namespace-forbids", "ERROR")), {judge.WRONG_REFUSAL}),
        (PAUSED, reply({}, finding("scheduling-paused", "ERROR")), set()),
        (PAUSED, reply({}), {judge.SILENT}),
        (PAUSED, reply(WHOLE, finding("scheduling-paused", "ERROR")), {judge.WRONG_FITS}),
        (REMARKED, reply(WHOLE, finding("nomad-warns", "INFO")), set()),
        (REMARKED, reply(), {judge.SILENT}),
        (rollout(nomad_plan={"warnings": "* something new"}), reply(), {judge.SILENT}),
    ],
)
def test_what_nomad_says_must_be_said(record, answer, found):
    assert kinds(record, answer) == found


def allocation(name, version=0, **fields):
    usual = {"TaskGroup": "web", "Name": "web[0]", "NodeID": name, "NodeName": name}
    usual |= {"DesiredStatus": "run", "ClientStatus": "running", "NextAllocation": ""}
    usual |= {"DeploymentStatus": None}
    return {"ID": name, "JobVersion": version} | usual | fields


def job(kind):
    return {"ID": "shop", "Type": kind, "Version": 1, "TaskGroups": [{"Name": "web", "Count": 2}]}


NEW, OLD = allocation("new", 1), allocation("old")
FAILED, STOPPED = OLD | {"ClientStatus": "failed"}, OLD | {"DesiredStatus": "stop"}


@pytest.mark.parametrize(
    ("kind", "at_end", "failure", "blocked"),
    [
        ("service", [NEW, NEW], None, False),
        ("service", [NEW], EXHAUSTED, True),
        ("service", [NEW, NEW, OLD], None, True),  # canaries that wait for another group's
        ("service", [NEW, FAILED], None, False),  # it is not to be rescheduled
        ("service", [NEW, FAILED], EXHAUSTED, True),
        ("system", [NEW], None, False),
        ("system", [NEW], EXHAUSTED, True),
        ("system", [NEW, OLD], None, True),
        ("system", [NEW, allocation("draining")], None, False),
        ("system", [], None, True),  # with no node ready, Nomad reports no failure
        ("system", [], EXHAUSTED | {"NodesExhausted": 0}, True),
    ],
)
def test_how_a_rollout_ended(kind, at_end, failure, blocked):
    probe = {"FailedTGAllocs": {"web": failure}}

    ends = outcomes.outcome(job(kind), at_end, probe, at_end, draining=["draining"])

    assert (ends["web"]["blocked"], ends["web"]["placed"]) == (blocked, at_end.count(NEW))


@pytest.mark.parametrize(
    ("at_end", "true"),
    [
        ([OLD], "untouched"),
        ([OLD | {"JobVersion": 1}], "in_place"),
        ([STOPPED | {"NextAllocation": "new"}, NEW], "replaced"),
        ([STOPPED, NEW], "replaced"),  # by a canary
        ([STOPPED, NEW | {"Name": "web[1]"}], "stopped"),
        ([STOPPED | {"JobVersion": 1}, NEW], "in_place replaced"),
    ],
)
def test_what_became_of_an_allocation(at_end, true):
    assert outcomes.fates(job("service"), [OLD], at_end)["old"]["true"] == true.split()


@pytest.mark.parametrize(
    ("version", "status", "promoted", "waiting"),
    [
        (1, "running", False, {"web"}),
        (1, "running", True, set()),
        (1, "successful", False, set()),
        (0, "running", False, set()),
    ],
)
def test_a_deployment_that_waits_for_canaries_for_good(version, status, promoted, waiting):
    groups = {"web": {"DesiredCanaries": 2, "Promoted": promoted}}
    deployment = {"JobVersion": version, "Status": status, "TaskGroups": groups}

    assert outcomes.never_promoted(job("service"), deployment) == waiting


def test_only_the_jobs_own_evictions_count():
    evicted = [
        allocation(name, PreemptedByAllocation=by)
        for name, by in (("ours", "new"), ("theirs", "other"), ("placed later", "new"))
    ]

    assert outcomes.evictions(evicted[:2], evicted, own=[NEW]) == ["ours"]


def test_a_seed_and_a_number_fix_the_case():
    assert generate("test", 7) == generate("test", 7)
    assert generate("other", 7)["after"] != generate("test", 7)["after"]
    assert generate("test", 7, attempt=1)["features"] == generate("test", 7)["features"]


def test_every_theme_edit_and_situation_gets_its_turn():
    features = {name for number in range(800) for name in generate("test", number)["features"]}

    assert features == {change.__name__ for change in (*THEMES, *EDITS, *SITUATIONS)}
