"""What every format makes of a reply's conclusion, and of what was not checked."""

import json
import re

import pytest

from meshplan import v1
from meshplan_server.render import render_fleet, render_plan
from meshplan_server.render.sarif import SarifLog
from tests.fleet.jobs import API, WEB, fleet, job, meshed
from tests.render.hostile import TRAPS
from tests.render.test_markdown import without_code
from tests.support import plan

NEWER = API.replace("app:1", "app:2")
NODES = {"code": "nodes-not-read", "what": "the room", "why": "status 429", "fix": "try later"}


def shown(reply, wanted):
    is_fleet = isinstance(reply, v1.PlanFleetResponse)
    if wanted == "sarif":
        log = SarifLog(lambda at, _: at)
        (log.add_fleet if is_fleet else log.add_plan)(reply)
        return json.dumps(log.as_json("0"), ensure_ascii=False)
    options = v1.RenderOptions(format=f"RENDER_FORMAT_{wanted.upper()}")
    return (render_fleet if is_fleet else render_plan)(reply, options)


@pytest.fixture(params=["text", "markdown"])
def for_people(request):
    return lambda reply: shown(reply, request.param)


@pytest.fixture(params=["text", "markdown", "sarif"])
def in_any_format(request):
    return lambda reply: shown(reply, request.param)


@pytest.fixture(params=["one job", "many"])
def planned(request):
    return plan if request.param == "one job" else lambda old, new: fleet({"a": old}, {"a": new})


def own_plan(reply):
    return reply.jobs[0].plan if isinstance(reply, v1.PlanFleetResponse) else reply


def test_a_good_plan_says_that_it_passes(planned, for_people):
    text = for_people(planned(API, NEWER))
    assert ("PASS" in text.splitlines()[0], "checked" in text) == (True, False)


def test_a_pass_is_never_bare_if_something_was_not_checked(planned, for_people):
    reply = planned(API, NEWER.replace("network {", "count = 2\nnetwork {"))
    reply.not_checked.add(**NODES)
    text = for_people(reply)
    assert re.findall("✅|PASS.{0,18}", text) == ["PASS as far as checked"]
    assert NODES["why"] in text.partition("<details")[0]


def test_a_reply_with_no_conclusion_does_not_pass(planned, for_people):
    reply = planned(API, API)
    reply.ClearField("conclusion")
    assert not re.search("✅|PASS", for_people(reply))


def test_a_pass_in_spite_of_errors_says_so(planned, for_people):
    reply = planned(API, NEWER)
    own_plan(reply).findings.add(code="broken", severity=v1.SEVERITY_ERROR)
    headline, reason, *_ = filter(None, for_people(reply).splitlines())
    assert ("1 error" in headline, "✅" in headline) == (True, False)
    assert reason.endswith("the gate is set to pass in spite of 1 error")


@pytest.mark.parametrize("name", ["FAIL", "INCOMPLETE"])
def test_a_bad_conclusion_is_in_the_headline(planned, for_people, name):
    reply = planned(API, NEWER)
    reply.conclusion = v1.Conclusion.Value(f"CONCLUSION_{name}")
    reply.conclusion_reasons.append("for this reason")
    headline, *rest = filter(None, for_people(reply).splitlines())
    assert (name in headline, "PASS" in headline) == (True, False)
    assert rest[0].endswith("for this reason")


def test_an_entry_says_what_why_and_how_once(planned, in_any_format):
    reply = planned(API, NEWER)
    reply.not_checked.add(**NODES)
    own_plan(reply).assumptions.add(code=NODES["code"], message="the same again")
    text = in_any_format(reply)
    assert [text.count(part) for part in (*NODES.values(), "the same again")] == [1, 1, 1, 1, 0]


def test_no_change_is_never_bare_if_something_was_not_checked(planned, for_people):
    reply = planned(API, API)
    reply.not_checked.add(**NODES)
    text = for_people(reply)
    assert "1 thing not checked" in text.splitlines()[0]
    assert "no change as far as checked" in text.splitlines()[0]
    assert not re.search("(no change|nothing changes)(?! as far as checked)", text)


def test_fits_is_bare_only_in_a_job_that_was_checked(for_people):
    reply = fleet({"a": API, "w": WEB}, {"a": NEWER, "w": WEB.replace("app:1", "app:2")})
    for planned in reply.jobs:
        planned.plan.groups[0].fit.verdict = v1.FIT_VERDICT_FITS
    reply.not_checked.add(job=reply.jobs[0].job, **NODES)
    rows = [line for line in for_people(reply).splitlines() if ", fits" in line]
    assert [("api" in row, "fits as far as checked" in row) for row in rows] == [
        (True, True),
        (False, False),
    ]


def test_like_entries_of_many_jobs_are_one(in_any_format):
    reply = fleet({}, {name: job(name) for name in "abcde"})
    for planned in reply.jobs:
        reply.not_checked.add(job=planned.job, **NODES)
    text = in_any_format(reply)
    assert (text.count("status 429"), "the room (a, b, c and 2 more)" in text) == (1, True)


def test_a_suppressed_entry_has_its_reason_and_is_not_counted(planned, in_any_format):
    reply = planned(API, NEWER)
    reply.suppressed_not_checked.add(suppression_reason="we have room", **NODES)
    text = in_any_format(reply)
    assert all(part in text for part in ("nodes-not-read", "the room", "we have room"))
    assert "thing not checked" not in text


def test_an_outage_is_no_successful_run_in_sarif(planned):
    reply = planned(API, API)
    reply.not_checked.add(required=True, **NODES)
    [invocation] = json.loads(shown(reply, "sarif"))["runs"][0]["invocations"]
    assert not invocation["executionSuccessful"]
    assert [one["level"] for one in invocation["toolExecutionNotifications"]] == ["error"]


def test_the_text_of_an_entry_is_never_markup():
    reply = fleet({"a": API}, {"a": API})
    for trap in (*TRAPS, "\n# x\x1b[2J"):
        parts = dict.fromkeys(("code", "what", "why", "fix", "group"), trap)
        reply.not_checked.add(job={"id": trap}, **parts)
        reply.suppressed_not_checked.add(suppression_reason=trap, **parts)
        reply.conclusion_reasons.append(trap)
        reply.jobs.add(status="FLEET_JOB_STATUS_UNCHANGED", job={"id": trap})
        reply.jobs[-1].plan.standing.MergeFrom(v1.Standing(state="JOB_STATE_FAILED", summary=trap))
    rest = without_code(shown(reply, "markdown"))
    rest = re.sub(r"(?m)</?(details|summary|br)>|\*\*|^### |^>", "", rest)
    assert not re.findall(r"[<>\[\]@`*_~$#&\\]|example|smile", rest)
    assert "\x1b" not in shown(reply, "text")


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        (API, NEWER, "replace all"),
        (API, API.replace("port =", 'tags = ["a"]\nport ='), "update all in place"),
        (None, API, "place all"),
        (API, None, "stop all"),
    ],
)
def test_an_unknown_count_gives_no_numbers(planned, for_people, old, new, verdict):
    canaries = 'group "main" {\ncount = 7\nupdate {\ncanary = 7\n}'
    reply = planned(*(side and side.replace('group "main" {', canaries) for side in (old, new)))
    assert re.search(r"[ ×]7\b", for_people(reply))
    own_plan(reply).groups[0].count_unknown = True
    text = for_people(reply)
    assert f"{verdict} (the count is not known)" in text
    assert not re.search(r"[ ×]7\b", text)


@pytest.mark.parametrize(
    ("state", "said"),
    [
        ("FAILED", "failed"),
        ("PAUSED", "paused"),
        ("AWAITING_PROMOTION", "awaiting promotion"),
        ("DEPLOYING", "still running"),
    ],
)
def test_an_unchanged_job_with_an_open_deployment_is_named(state, said):
    jobs = {"a": API, "b": job("b", meshed("b"))}
    reply = fleet(jobs, jobs)
    reply.jobs[0].plan.CopyFrom(plan(API, API))
    reply.jobs[0].plan.standing.MergeFrom(v1.Standing(state=f"JOB_STATE_{state}", summary="stuck"))
    for wanted in ("text", "markdown"):
        assert f"2 jobs: no change, 1 deployment {said}" in shown(reply, wanted).splitlines()[0]
    for wanted in ("text", "markdown", "sarif"):
        assert re.search("api.*\n?stuck", shown(reply, wanted))


def test_a_fleet_shows_one_runbook_and_not_those_of_its_jobs(for_people):
    reply = fleet({"a": API}, {"a": NEWER})
    reply.jobs[0].plan.runbook.add(description="its own step")
    reply.runbook.add(job=reply.jobs[0].job, description="submit it", command="nomad job run a")
    assert re.search(r"1\. api: submit it\n *nomad job run a\n", for_people(reply))
    assert "its own step" not in for_people(reply)


def test_the_age_of_a_snapshot_follows_the_headline(planned, for_people):
    reply = planned(API, NEWER)
    own_plan(reply).assumptions.add(code="snapshot-age", message="it is 3 days old")
    lines = list(filter(None, for_people(reply).splitlines()))
    lines = [line for line in lines if not line.startswith(">")]
    assert [index for index, line in enumerate(lines) if "3 days old" in line] == [1]
