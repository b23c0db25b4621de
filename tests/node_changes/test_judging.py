"""The judge itself: it must notice each kind of wrong answer, and excuse only what it should."""

import pytest

from tests.node_changes import comparison as judge
from tests.node_changes.comparison import BLOCKS, DEPENDS, FITS
from tests.node_changes.generator import FULLNESS, PASTS, generate
from tests.node_changes.needs import NEEDS
from tests.node_changes.outcomes import may_be_chance

WEB, DB = "web.main@default", "db.main@default"
ERROR = {"finding": {"code": "short", "severity": "SEVERITY_ERROR"}}
WARNING = {"finding": {"code": "may-be-short", "severity": "SEVERITY_WARNING"}}
FAILS = {"findings": [ERROR], "conclusion": "CONCLUSION_FAIL"}
HOLDS = {"waits": True, "holders": [WEB]}
EVICTS = {"evicted": {"db-b": DB}, "after": {WEB: 2}}


def allocation(job, node, type_="service", status="running", canary=False):
    return {
        "ID": f"{job}-{node}",
        "Namespace": "default",
        "JobID": job,
        "JobType": type_,
        "TaskGroup": "main",
        "NodeName": node,
        "DesiredStatus": "run",
        "ClientStatus": status,
        "DeploymentStatus": {"Canary": canary},
    }


def run(**changes):
    """By default "web" moves from node "a" to node "b", where it and "db" have one allocation."""
    end = {"fewest": {WEB: 1, DB: 1}, "after": {WEB: 2, DB: 1}, "at_end": [[WEB, "b", 0]]}
    return {"waits": False, "holders": [], "evicted": {}, "promoted": []} | end | changes


SHORT = run(after={WEB: 1, DB: 1})


def record(*runs, type_="service", more=(), **changes):
    allocations = [allocation("web", "a", type_), allocation("web", "b", type_)]
    cluster = {
        "allocations": [*allocations, allocation("db", "b"), *more],
        "nodes": [{"Name": name, "Status": "ready", "DrainStrategy": None} for name in "ab"],
    }
    case = {"id": "1/0", "kind": "tight", "drain": ["a"], "lose": [], "jobs": []}
    return case | {"cluster": cluster, "runs": list(runs) or [run()]} | changes


def group(job="web", type_="service", **changes):
    return {
        "job": {"namespace": "default", "id": job, "type": type_},
        "name": "main",
        "verdict": FITS,
        "running_before": 2,
        "fewest_running": 1,
        "running_after": 2,
        "allocation_ids": [f"{job}-a"],
        "reasons": [],
        "waits_because": "",
        "evictions": [],
    } | changes


def blocked(**changes):
    return group(**{"verdict": BLOCKS, "running_after": 1, "reasons": ["memory"]} | changes)


def evicting(certain):
    return group(evictions=[{"allocation_id": "db-b", "certain": certain}])


def reply(*groups, **changes):
    whole = {"findings": [], "conclusion": "CONCLUSION_PASS", "waits_for_deadline": False}
    return whole | {"groups": list(groups)} | changes


def kinds(case, **plans):
    return set(judge.compare([case], lambda _: plans, most_depends=1).disagreements)


WAITS = reply(group(waits_because="short"), waits_for_deadline=True)
ROLLING = [{"deployment": {"Namespace": "default", "JobID": "web", "Status": "running"}}]
CANARY = allocation("web", "b", canary=True)
CASES = {
    "fits": (record(), reply(group()), None),
    "blocks": (record(SHORT), reply(blocked(), **FAILS), None),
    "depends": (record(SHORT, run()), reply(group(verdict=DEPENDS), findings=[WARNING]), None),
    "not listed": (record(), reply(), judge.WRONG_LIST),
    "listed twice": (record(), reply(group(), group()), judge.WRONG_LIST),
    "listed, and elsewhere": (record(), reply(group(), group("db")), judge.WRONG_LIST),
    "another allocation": (record(), reply(group(allocation_ids=["web-b"])), judge.WRONG_LIST),
    "wrong FITS": (record(SHORT), reply(group(), findings=[WARNING]), judge.WRONG_FITS),
    "FITS in one run": (record(run(), SHORT), reply(group(), findings=[WARNING]), judge.WRONG_FITS),
    "wrong BLOCKS": (record(type_="batch"), reply(blocked(type_="batch")), judge.WRONG_BLOCKS),
    "no verdict": (record(), reply(group(verdict=judge.UNKNOWN)), judge.NO_VERDICT),
    "says why not": (record(), reply(group(verdict=judge.UNKNOWN, reasons=["claims"])), None),
    "no reason": (record(SHORT), reply(blocked(reasons=[]), **FAILS), judge.NO_REASON),
    "system stays elsewhere": (
        record(SHORT, type_="system"),
        reply(group(type_="system", running_after=1)),
        None,
    ),
    "system goes elsewhere too": (
        record(run(at_end=[]), type_="system"),
        reply(group(type_="system")),
        judge.WRONG_FITS,
    ),
    "a pending allocation is one that it had": (
        record(more=[allocation("web", "b", status="pending")]),
        reply(group(), findings=[WARNING]),
        judge.WRONG_FITS,
    ),
    "a canary is one that it had": (
        record(more=[CANARY]),
        reply(group(running_before=3), findings=[WARNING]),
        judge.WRONG_FITS,
    ),
    "unless it is promoted": (
        record(run(promoted=[WEB]), more=[CANARY]),
        reply(group(running_before=3)),
        None,
    ),
    "what is on a node that is down is gone": (
        record(more=[allocation("web", "down")]),
        reply(group()),
        None,
    ),
    "before": (record(), reply(group(verdict=DEPENDS, running_before=3)), judge.WRONG_COUNT),
    "after": (record(SHORT), reply(blocked(running_after=0), **FAILS), judge.WRONG_COUNT),
    "after too high": (record(run(after={})), reply(blocked(), **FAILS), judge.WRONG_COUNT),
    "after too high beside a rival": (
        record(run(after={DB: 2}), more=[allocation("db", "a")]),
        reply(blocked(), group("db"), **FAILS),
        None,
    ),
    "fewest too high": (record(), reply(group(fewest_running=2)), judge.WRONG_COUNT),
    "fewest too low": (record(), reply(group(fewest_running=0)), judge.WRONG_COUNT),
    "fewest low in a rollout": (record(jobs=ROLLING), reply(group(fewest_running=0)), None),
    "fewest high in a rollout": (
        record(jobs=ROLLING),
        reply(group(fewest_running=2)),
        judge.WRONG_COUNT,
    ),
    "fewest of the better run": (record(run(), run(fewest={})), reply(group()), judge.WRONG_COUNT),
    "waits": (record(run(**HOLDS)), WAITS, None),
    "a wait is missed": (record(run(**HOLDS)), reply(group()), judge.WRONG_WAIT),
    "a wait is made up": (record(), WAITS, judge.WRONG_WAIT),
    "a wait for nobody": (record(), reply(group(), waits_for_deadline=True), judge.WRONG_WAIT),
    "a wait for the wrong group": (record(run(waits=True, holders=[DB])), WAITS, judge.WRONG_WAIT),
    "Nomad overlooks an empty node": (record(run(waits=True)), reply(group()), None),
    "evicts": (record(run(**EVICTS)), reply(evicting(True), **FAILS), None),
    "may evict": (record(), reply(evicting(False)), None),
    "evicts in one run": (
        record(run(**EVICTS), run()),
        reply(evicting(True), findings=[WARNING]),
        judge.NOT_EVICTED,
    ),
    "unnamed": (record(run(**EVICTS)), reply(group(), findings=[WARNING]), judge.NOT_NAMED),
    "the evicted ends short": (record(run(**EVICTS)), reply(evicting(True)), judge.NO_WARNING),
    "silent": (record(SHORT), reply(group(verdict=DEPENDS)), judge.NO_WARNING),
    "an error for nothing": (record(), reply(group(), **FAILS), judge.FALSE_ERROR),
    "an error for one run": (
        record(SHORT, run()),
        reply(group(verdict=DEPENDS), **FAILS),
        judge.FALSE_ERROR,
    ),
    "an error for batch": (
        record(SHORT, type_="batch"),
        reply(blocked(type_="batch"), **FAILS),
        judge.FALSE_ERROR,
    ),
    "blocks and passes": (
        record(SHORT),
        reply(blocked(), findings=[WARNING]),
        judge.WRONG_CONCLUSION,
    ),
    "incomplete": (
        record(),
        reply(group(), conclusion="CONCLUSION_INCOMPLETE"),
        judge.WRONG_CONCLUSION,
    ),
}


@pytest.mark.parametrize(("case", "answer", "found"), CASES.values(), ids=list(CASES))
def test_one_reply(case, answer, found):
    assert kinds(case, change=answer) == ({found} if found else set())


def loss(node, verdict, *groups):
    return {"node": {"name": node}, "verdict": verdict, "groups": list(groups)}


@pytest.mark.parametrize(
    ("losses", "tried", "found"),
    [
        ([loss("a", BLOCKS, blocked())], 2, set()),
        ([loss("a", BLOCKS, blocked())], 1, {judge.UNLIKE_ALONE}),
        ([loss("a", BLOCKS, blocked(running_after=0))], 2, {judge.UNLIKE_ALONE}),
        ([loss("b", BLOCKS, blocked())], 2, {judge.WRONG_LOSS, judge.UNLIKE_ALONE}),
        ([loss("a", DEPENDS, group(verdict=DEPENDS))], 2, set()),
        ([loss("a", BLOCKS, blocked(), blocked(job="db"))], 2, {judge.UNLIKE_ALONE}),
        ([], 2, {judge.WRONG_LOSS, judge.UNLIKE_ALONE}),
    ],
)
def test_lose_any(losses, tried, found):
    lost, answer = record(SHORT, drain=[], lose=["a"]), reply(blocked(), **FAILS)
    any_ = {"losses": losses, "nodes_tried": tried}

    assert kinds(lost, change=answer, any=any_) == found


@pytest.mark.parametrize(("unsure", "found"), [(4, {judge.TOO_UNSURE}), (3, set())])
def test_depends_is_allowed_for_three_groups_in_twenty(unsure, found):
    answers = iter([reply(group(verdict=DEPENDS))] * unsure + [reply(group())] * 20)

    score = judge.compare([record()] * 20, lambda _: {"change": next(answers)})

    assert set(score.disagreements) == found


@pytest.mark.parametrize(
    ("case", "is_run_again"),
    [
        (record(), False),
        (record(SHORT), False),
        (record(more=[allocation("db", "a")]), True),  # "db" ends short beside "web"
        (record(run(**EVICTS)), True),
        (record(jobs=ROLLING), True),
    ],
)
def test_what_looks_like_chance(case, is_run_again):
    assert may_be_chance(case) is is_run_again


def test_a_seed_and_a_number_fix_the_case():
    assert generate("test", 7) == generate("test", 7)
    assert generate("other", 7)["jobs"] != generate("test", 7)["jobs"]


def test_every_need_and_past_gets_its_turn():
    cases = [generate("test", number) for number in range(300)]
    features = {name for case in cases for name in case["features"]}

    assert features >= {need.__name__ for need in NEEDS}
    assert features >= {past for pasts in PASTS.values() for past in pasts}
    assert {case["kind"] for case in cases} == set(FULLNESS)
