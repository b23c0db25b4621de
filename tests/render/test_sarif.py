import pytest

from meshplan import Planner
from meshplan.v1 import JobInput, PlanFleetResponse, PlanUpdateResponse, SourceRange
from meshplan_cli.annotations import Locations
from meshplan_server.render import sarif
from meshplan_server.render.sarif import SarifLog
from tests.fleet.jobs import API, WEB, fleet
from tests.support import example, job_input


def run_of(reply):
    log = SarifLog(lambda at, _: at)
    log.add_fleet(reply)
    return log.as_json("1.0")["runs"][0]


def test_a_finding_is_a_result_with_its_rule():
    run = run_of(fleet({"my api": API, "w": WEB}, {"w": WEB}))
    [result], [rule] = run["results"], run["tool"]["driver"]["rules"]
    assert (result["ruleId"], result["level"], rule["id"]) == (
        "upstream-cut",
        "error",
        "upstream-cut",
    )
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "old/my%20api"
    assert result["relatedLocations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "w"
    assert run["invocations"][0]["executionSuccessful"]


def test_a_broken_file_is_a_result_of_a_run_that_succeeded():
    run = run_of(fleet({}, {"a": "job {{"}))
    assert [(one["ruleId"], one["level"]) for one in run["results"]] == [("syntax", "error")]
    assert run["invocations"][0]["executionSuccessful"]


@pytest.mark.parametrize(("old_line", "new_line"), [(1, 2), (2, 2), (3, 3)])
def test_a_line_of_the_old_file_is_found_in_the_new(tmp_path, monkeypatch, old_line, new_line):
    (tmp_path / ".git").mkdir()
    (tmp_path / "jobs").mkdir()
    monkeypatch.chdir(tmp_path / "jobs")
    locations = Locations()
    locations.note("HEAD:a", b"one\ngone\nthree\n", "a", b"new\none\nthree\n")
    found = locations.locate(SourceRange(file="HEAD:a", line=old_line))
    assert found == SourceRange(file="jobs/a", line=new_line)


def uris(run):
    places = (place for result in run["results"] for place in result["locations"] or [{}])
    return [place["physicalLocation"]["artifactLocation"]["uri"] for place in places]


@pytest.mark.parametrize("is_across_jobs", [False, True])
@pytest.mark.parametrize(
    ("desired_file", "current_file", "uri"),
    [("new.hcl", "old.hcl", "new.hcl"), ("", "old.hcl", "old.hcl"), ("", "", "api")],
)
def test_a_finding_with_no_place_is_put_on_its_job(is_across_jobs, desired_file, current_file, uri):
    reply, summary = PlanFleetResponse(), {"id": "api"}
    job = reply.jobs.add(job=summary, desired_file=desired_file, current_file=current_file)
    if is_across_jobs:
        reply.findings.add(job=summary, finding={"code": "a"}, related_ranges=[{}])
    else:
        job.plan.MergeFrom(PlanUpdateResponse(job=summary, findings=[{"code": "a"}]))
    assert uris(run_of(reply)) == [uri]


def test_the_findings_of_a_typed_job_have_a_location():
    texts = (job_input(example("upstream-port", side), "job.hcl") for side in ("before", "after"))
    planner = Planner()
    reply = planner.plan_update(*(JobInput(job=planner.parse_job(one).job) for one in texts))
    assert [one.range.file for one in reply.findings] == [""]
    log = SarifLog(Locations().locate)
    log.add_plan(reply)
    assert uris(log.as_json("1.0")["runs"][0]) == ["shop"]


def test_a_log_keeps_within_githubs_limits(monkeypatch):
    monkeypatch.setattr(sarif, "_MOST_RESULTS", 2)
    reply = PlanFleetResponse()
    callers = [{"file": "caller", "line": line} for line in range(1, 1_200)]
    for severity in ("INFO", "WARNING", "ERROR"):
        finding = {"code": "a", "severity": f"SEVERITY_{severity}"}
        reply.findings.add(finding=finding, related_ranges=callers)
    run = run_of(reply)
    assert [(one["level"], len(one["relatedLocations"])) for one in run["results"]] == [
        ("error", 99),
        ("warning", 99),
    ]
    [said] = run["invocations"][0]["toolExecutionNotifications"]
    assert said["message"]["text"] == "Left out to fit: 1 result, the least severe"
