"""The conclusion and `not_checked`, which one job and a fleet of that job must agree on."""

import json

import pytest

from meshplan import InvalidInputError
from meshplan.v1 import conclusion_pb2 as pb
from meshplan.v1 import unread_pb2 as unread
from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_INFO, SEVERITY_WARNING
from meshplan.v1.fleet_pb2 import FleetFile, FleetOptions, PassedOver
from meshplan.v1.input_pb2 import Cluster
from meshplan.v1.plan_pb2 import JOB_STATE_DEPLOYING, JOB_STATE_FAILED
from meshplan.v1.plan_service_pb2 import FleetJob, FleetNotes, ParseJobRequest, PlanFleetRequest
from meshplan.v1.runbook_pb2 import (
    RUNBOOK_STEP_KIND_EDIT,
    RUNBOOK_STEP_KIND_PLAN_AGAIN,
    RUNBOOK_STEP_KIND_SUBMIT,
    Submission,
)
from meshplan_server.api.methods import parse_job, plan_fleet
from meshplan_server.pipeline.not_checked import CODES
from tests.fleet.jobs import API, WEB, job, merged, meshed, requests
from tests.live.history import JOB, Edited
from tests.support import EXAMPLES, example, job_input, plan

PASS, FAIL, INCOMPLETE = pb.CONCLUSION_PASS, pb.CONCLUSION_FAIL, pb.CONCLUSION_INCOMPLETE
PLAIN = job("app")
NEW_IMAGE = PLAIN.replace("app:1", "app:2")
IN_PLACE = PLAIN.replace('driver = "docker"', 'driver = "docker"\nkill_timeout = "9s"')
BAD_KEY = PLAIN.replace('"app:1"', '"app:1"\nprots = []')
OTHER_DRIVER = PLAIN.replace('"docker"', '"firecracker"')
RENAMED_API = job("api", meshed("api2"))


def both(old, new, **fields):
    """The reply for the job alone, and for a fleet of it."""
    fleet = merged(plan_fleet(requests({"a": old}, {"a": new}, **fields)))
    return plan(old, new, **fields), fleet


def conclusions(old, new, **fields):
    return {reply.conclusion for reply in both(old, new, **fields)}


def not_checked(old, new, **fields):
    alone, fleet = ([one.code for one in r.not_checked] for r in both(old, new, **fields))
    assert alone == fleet
    return alone


def lacking(fact, cause=unread.UNREAD_CAUSE_REFUSED):
    return Cluster(unread=[unread.Unread(fact=fact, cause=cause, detail="it said no")])


@pytest.mark.parametrize(
    ("new", "fails_on"),
    [
        pytest.param(PLAIN, "", id="no change"),
        pytest.param(job("app", top="priority = 60"), "CHANGE", id="in place"),
        pytest.param(NEW_IMAGE, "CHANGE REPLACE", id="replacement"),
        pytest.param(IN_PLACE, "CHANGE WARNING", id="warning"),
        pytest.param(BAD_KEY, "CHANGE REPLACE WARNING ERROR UNSPECIFIED", id="error"),
    ],
)
def test_each_gate_trips_on_what_it_names(new, fails_on):
    for name, value in pb.FailOn.items():
        expected = FAIL if name.removeprefix("FAIL_ON_") in fails_on.split() else PASS
        assert conclusions(PLAIN, new, gate=pb.Gate(fail_on=[value])) == {expected}, name


def test_an_error_fails_by_default_and_the_reply_says_why():
    for reply in both(PLAIN, BAD_KEY):
        assert (reply.conclusion, reply.conclusion_reasons) == (FAIL, ["failing on error: 1 error"])


def test_of_several_gates_any_trips():
    gate = pb.Gate(fail_on=[pb.FAIL_ON_NEVER, pb.FAIL_ON_REPLACE])
    assert conclusions(PLAIN, NEW_IMAGE, gate=gate) == {FAIL}


def test_a_severity_is_raised_and_never_lowered():
    raised = pb.Gate(
        severities={
            "stale-task-setting": SEVERITY_ERROR,
            "upstream-cut": SEVERITY_ERROR,
            "fewer-nodes": SEVERITY_ERROR,
        }
    )
    assert conclusions(PLAIN, IN_PLACE, gate=raised) == {FAIL}
    lowered = pb.Gate(severities={"invalid-driver-config": SEVERITY_INFO})
    assert conclusions(PLAIN, BAD_KEY, gate=lowered) == {FAIL}


def test_a_raised_finding_across_jobs_fails_and_stops_the_runbook():
    gate = pb.Gate(severities={"lookup-cut": SEVERITY_ERROR})
    caller = job("web", top='meta { api = "api.service.consul" }')
    reply = plan(
        API, RENAMED_API, other_jobs=[job_input(caller)], gate=gate, submission=Submission()
    )
    assert reply.conclusion == FAIL
    assert [step.kind for step in reply.runbook] == [RUNBOOK_STEP_KIND_EDIT]


@pytest.mark.parametrize(
    "gate",
    [
        pb.Gate(severities={"stale-task-settings": SEVERITY_ERROR}),
        pb.Gate(severities={"stale-task-setting": 9}),
        pb.Gate(fail_on=[77]),
    ],
)
def test_a_gate_with_a_slip_is_refused(gate):
    with pytest.raises(InvalidInputError):
        plan(PLAIN, PLAIN, gate=gate)


def test_an_unknown_driver_is_not_checked_only_where_the_change_edits_its_config():
    assert not_checked(PLAIN, OTHER_DRIVER) == ["driver-not-checked"]
    assert not_checked(OTHER_DRIVER, OTHER_DRIVER.replace("app:1", "app:2")) != []
    assert not_checked(OTHER_DRIVER, OTHER_DRIVER.replace("{\n", "{\npriority = 60\n", 1)) == []


def test_a_strict_gate_passes_only_what_is_checked_or_suppressed():
    strict, accepted = pb.Gate(strict=True), [{"code": "driver-not-checked", "reason": "tried"}]
    assert conclusions(PLAIN, NEW_IMAGE, gate=strict) == {PASS}
    assert conclusions(PLAIN, OTHER_DRIVER) == {PASS}
    assert conclusions(PLAIN, OTHER_DRIVER, gate=strict) == {INCOMPLETE}
    for reply in both(PLAIN, OTHER_DRIVER, gate=strict, suppressions=accepted):
        assert (reply.conclusion, list(reply.not_checked)) == (PASS, [])
        assert [one.suppression_reason for one in reply.suppressed_not_checked] == ["tried"]


@pytest.mark.parametrize("fact", [*unread.Fact.values(), 999])
def test_an_outage_is_incomplete_whatever_the_change_the_gate_and_the_suppressions(fact):
    cluster = lacking(fact, unread.UNREAD_CAUSE_FAILED)
    [code] = not_checked(PLAIN, PLAIN, cluster=cluster)
    fields = {"gate": pb.Gate(fail_on=[pb.FAIL_ON_NEVER]), "cluster": cluster}
    for reply in both(PLAIN, PLAIN, suppressions=[{"code": code, "reason": "never"}], **fields):
        assert reply.conclusion == INCOMPLETE
        assert "it said no" in reply.conclusion_reasons[0]


@pytest.mark.parametrize(
    ("fact", "old", "new", "codes"),
    [
        (unread.FACT_NODES, PLAIN, NEW_IMAGE, ["nodes-not-read"]),
        (unread.FACT_NODES, PLAIN, PLAIN, []),
        (unread.FACT_VOLUMES, PLAIN, NEW_IMAGE, []),
        (unread.FACT_SCHEDULER, PLAIN, NEW_IMAGE, ["scheduler-not-read"]),
        (unread.FACT_SCHEDULER, PLAIN, PLAIN, []),
        (unread.FACT_PRIORITIES, PLAIN, NEW_IMAGE, []),
        (unread.FACT_VERSIONS, PLAIN, NEW_IMAGE, ["versions-not-read"]),
        (unread.FACT_OTHER_JOBS, API, RENAMED_API, ["other-jobs-hidden"]),
        (unread.FACT_OTHER_JOBS, API, API.replace("app:1", "app:2"), []),
        (unread.FACT_CONFIG_ENTRIES, job("web", meshed("web")), WEB, ["config-entries-not-read"]),
        (unread.FACT_CONFIG_ENTRIES, WEB, WEB.replace("app:1", "app:2"), []),
    ],
)
def test_a_refused_fact_is_listed_only_if_it_bears_on_the_change(fact, old, new, codes):
    assert not_checked(old, new, cluster=lacking(fact)) == codes
    assert conclusions(old, new, cluster=lacking(fact)) == {PASS}


def test_what_a_fleet_shares_is_listed_once_and_what_a_job_lacks_with_the_job():
    before = {name: job(name) for name in "abc"}
    after = {name: text.replace('"docker"', '"qemu2"') for name, text in before.items()}
    reply = merged(plan_fleet(requests(before, after, cluster=lacking(unread.FACT_NODES))))
    listed = sorted((one.code, one.job.id) for one in reply.not_checked)
    assert listed == [*(("driver-not-checked", name) for name in "abc"), ("nodes-not-read", "")]


def test_a_reply_says_how_old_saved_replies_are():
    alone, fleet = both(PLAIN, PLAIN, cluster=Cluster(age={"seconds": 3 * 86_400 + 5}))
    for assumptions in (alone.assumptions, fleet.summary.assumptions):
        [message] = [one.message for one in assumptions if one.code == "snapshot-age"]
        assert "3 days ago" in message


@pytest.mark.parametrize(
    ("notes", "by_default", "on_change"),
    [
        (FleetNotes(passed_over=[PassedOver(name="x", code="y")]), PASS, PASS),
        (FleetNotes(passed_over=[PassedOver(code="y", may_hide_changes=True)]), PASS, FAIL),
        (FleetNotes(passed_over=[PassedOver(code="y", required=True)]), INCOMPLETE, INCOMPLETE),
        (FleetNotes(invalid_jobs=[FleetJob(desired_file="x")]), INCOMPLETE, INCOMPLETE),
        (FleetNotes(invalid_jobs=[FleetJob(desired_file="x", tolerated=True)]), PASS, PASS),
        (FleetNotes(invalid_jobs=[FleetJob(current_file="x", tolerated=True)]), PASS, FAIL),
        (FleetNotes(not_checked=[pb.NotChecked(code="y", required=True)]), INCOMPLETE, INCOMPLETE),
    ],
)
def test_what_the_caller_could_not_send_counts(notes, by_default, on_change):
    for gate, expected in ((pb.FAIL_ON_ERROR, by_default), (pb.FAIL_ON_CHANGE, on_change)):
        sent = [*requests({}, {}, gate={"fail_on": [gate]}), PlanFleetRequest(notes=notes)]
        *earlier, last = plan_fleet(sent)
        assert last.conclusion == expected
        assert not any(reply.conclusion for reply in earlier)


@pytest.mark.parametrize(
    ("text", "expected"), [(PLAIN, PASS), (BAD_KEY, FAIL), ('job "x" {', INCOMPLETE)]
)
def test_a_validation_has_a_conclusion(text, expected):
    assert parse_job(ParseJobRequest(job=job_input(text))).conclusion == expected


def two_groups(offered, called):
    front = job("one", meshed("web", called)).replace('"main"', '"front"')
    back = job("one", meshed(offered))
    return front.removesuffix("}\n") + back[back.index("group") :]


PAIRS = {
    path.parent.name: (example(path.parent.name, "before"), example(path.parent.name, "after"))
    for path in sorted(EXAMPLES.glob("*/before.nomad.hcl"))
} | {
    "own upstream cut": (two_groups("api", "api"), two_groups("api2", "api")),
    "slip in an upstream": (two_groups("orders", "orders"), two_groups("orders", "ordres")),
    "called group replaced": (two_groups("a", "a"), two_groups("a", "a").replace(":1", ":2")),
}


@pytest.mark.parametrize("name", PAIRS)
def test_one_file_and_a_folder_of_one_file_give_the_same_findings(name):
    alone, fleet = both(*PAIRS[name])
    in_fleet = [*fleet.jobs[0].plan.findings, *(one.finding for one in fleet.findings)]
    said = [
        sorted((one.code, one.severity, one.group, one.message, one.fix) for one in findings)
        for findings in (alone.findings, in_fleet)
    ]
    assert said[0] == said[1]
    assert alone.conclusion == fleet.conclusion


def test_an_upstream_is_cut_by_a_move_to_another_consul_namespace():
    old = two_groups("api", "api")
    new = old.replace('group "main" {', 'group "main" {\nconsul { namespace = "team" }')
    reply = plan(old, new, target={"enterprise": True})
    assert ("upstream-cut", SEVERITY_WARNING) in [
        (one.code, one.severity) for one in reply.findings
    ]


def with_a_runbook(current, desired, *others, cluster=None):
    file = FleetFile(current=job_input(current), desired=job_input(desired), cluster=cluster)
    file.submission.check_index = 7
    unmanaged = [FleetFile(current=job_input(text), unmanaged=True) for text in others]
    sent = [PlanFleetRequest(options=FleetOptions(cluster=Cluster()))]
    fleet = merged(plan_fleet(sent + [PlanFleetRequest(file=one) for one in (file, *unmanaged)]))
    others, submission = map(job_input, others), file.submission
    alone = plan(current, desired, other_jobs=others, submission=submission, cluster=file.cluster)
    return alone, fleet


def test_a_cut_of_a_running_caller_fails_and_stops_the_runbook_in_both_views():
    alone, fleet = with_a_runbook(API, RENAMED_API, WEB)
    [planned] = [one.plan for one in fleet.jobs if one.HasField("plan")]
    assert (alone.conclusion, fleet.conclusion) == (FAIL, FAIL)
    assert alone.runbook == planned.runbook
    assert [step.kind for step in alone.runbook] == [RUNBOOK_STEP_KIND_EDIT]


def test_a_sound_change_has_the_same_runbook_in_both_views():
    alone, fleet = with_a_runbook(PLAIN, NEW_IMAGE)
    assert alone.runbook[0].kind == RUNBOOK_STEP_KIND_SUBMIT
    assert "-check-index 7" in fleet.jobs[0].plan.runbook[0].command


def test_an_incomplete_plan_gives_no_command():
    outage = lacking(unread.FACT_VERSIONS, unread.UNREAD_CAUSE_FAILED)
    alone, fleet = with_a_runbook(PLAIN, NEW_IMAGE, cluster=outage)
    assert alone.runbook == fleet.jobs[0].plan.runbook
    assert [(one.kind, one.command) for one in alone.runbook] == [
        (RUNBOOK_STEP_KIND_PLAN_AGAIN, "")
    ]


def test_the_manual_lists_each_code_of_not_checked_that_can_be_suppressed():
    manual = (EXAMPLES.parent / "docs/command-line.md").read_text(encoding="utf-8")
    assert [code for code in CODES if f"`{code}`" not in manual] == []


@pytest.mark.parametrize(
    ("status", "state"),
    [("running", JOB_STATE_DEPLOYING), ("failed", JOB_STATE_FAILED), ("successful", None)],
)
def test_an_unchanged_job_is_shown_unless_its_deployment_has_succeeded(status, state):
    running = Edited(JOB).running(0)
    cluster = running.cluster({"ID": "d1", "JobVersion": 0, "Status": status})
    _, fleet = with_a_runbook(json.dumps(running.current), JOB, cluster=cluster)
    [unchanged] = fleet.jobs
    assert (unchanged.plan.standing.state if unchanged.HasField("plan") else None) == state
