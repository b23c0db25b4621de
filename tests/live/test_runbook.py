"""What a live plan says to run."""

import json
import subprocess

import pytest

from meshplan.v1 import runbook_pb2 as pb
from meshplan.v1.input_pb2 import JobFile, JobInput, Masking, Target
from meshplan.v1.report_pb2 import RENDER_FORMAT_MARKDOWN, RENDER_FORMAT_TEXT, RenderOptions
from tests.fit import clusters
from tests.live.history import AFTER, BEFORE, JOB, Edited, edits, upstream_edit
from tests.support import parse, plan, replace_once

GIVEN = pb.Submission(check_index=7, file="web.hcl")
CANARY = replace_once(JOB, "count = 1", "count = 1\n update { canary = 1 }")
VARIABLES = """
variable "tag" {}
variable "db_password" {}
variable "plain" {}
variable "encoded" {}
variable "inside" {}
variable "zones" { type = list(string) }
job "web" {
  datacenters = var.zones
  group "web" {
    task "app" {
      driver = "containerd"
      config { image = "web:${var.tag}" }
      env {
        DB        = var.db_password
        API_TOKEN = var.plain
        SECRET    = base64encode(var.encoded)
        URL       = "postgres://me:${var.inside}@db/x"
      }
    }
  }
}
"""
SECRETS = {"db_password": "hunter2", "plain": "tiger", "encoded": "walrus", "inside": "ok7"}
VALUES = SECRETS | {"tag": "it's 2", "zones": '["dc1", "dc2"]'}


def kinds(reply):
    return [pb.RunbookStepKind.Name(one.kind).partition("KIND_")[2] for one in reply.runbook]


def test_the_submission_the_wait_and_then_the_restart():
    job = Edited(BEFORE).running(0, "catalog").running(0, "storefront").running(0, "storefront")
    reply = job.plan(AFTER, submission=GIVEN)
    assert kinds(reply) == ["SUBMIT", "WAIT", "RESTART"]
    assert reply.runbook[0].command == "nomad job run -check-index 7 -namespace=default web.hcl"
    assert reply.runbook[2].command == reply.findings[0].command
    assert not job.plan(AFTER).runbook


def test_a_preview_of_an_upgrade_is_not_to_be_run_before_it():
    target = Target(nomad_version="1.11.3", upgrade_from="1.9.7")
    reply = plan(BEFORE, AFTER, submission=GIVEN, target=target)
    assert kinds(reply)[:2] == ["PREPARE", "SUBMIT"]
    assert "they run Nomad 1.9.7, and this plan is for 1.11.3" in str(reply.runbook[0])


def test_an_unchanged_file_is_not_submitted():
    assert kinds(upstream_edit().plan(submission=GIVEN)) == ["RESTART"]
    assert kinds(Edited(JOB).running(0).plan(submission=GIVEN)) == []


def test_a_job_that_stays_stopped_is_still_submitted():
    stopped = json.loads(parse(JOB).nomad_json) | {"Stop": True}
    edited = json.dumps(stopped | {"Priority": 60})
    assert kinds(plan(json.dumps(stopped), edited, submission=GIVEN)) == ["SUBMIT"]


def test_canaries_are_promoted_by_hand_only_if_they_must_be():
    edited = replace_once(CANARY, "web:1", "web:2")
    reply = Edited(CANARY).running(0).plan(edited, submission=GIVEN)
    assert kinds(reply) == ["SUBMIT", "WAIT", "PROMOTE"]
    assert " -detach " in reply.runbook[0].command
    automatic = replace_once(edited, "canary = 1", "\ncanary = 1\n auto_promote = true\n")
    assert kinds(Edited(CANARY).running(0).plan(automatic, submission=GIVEN)) == ["SUBMIT", "WAIT"]


@pytest.mark.parametrize(("status", "first"), [("running", []), ("paused", ["RESUME"])])
def test_a_deployment_under_way_comes_before_a_restart(status, first):
    deployment = {"ID": "d1", "JobVersion": 1, "Status": status}
    reply = upstream_edit().plan(deployment=deployment, submission=GIVEN)
    assert kinds(reply) == [*first, "WAIT", "RESTART"]
    assert reply.runbook[-2].command == "nomad deployment status -monitor -namespace=default d1"


def test_a_paused_deployment_still_needs_its_promotion():
    job = Edited(*edits(CANARY, ("web:1", "web:2"))).running(0)
    job.allocations[0]["JobVersion"] = 0
    groups = {"web": {"DesiredCanaries": 1}}
    deployment = {"ID": "d1", "JobVersion": 1, "Status": "paused", "TaskGroups": groups}
    assert kinds(job.plan(deployment=deployment, submission=GIVEN)) == ["RESUME", "WAIT", "PROMOTE"]


def test_a_group_that_must_not_be_stopped_gets_an_edit():
    sticky = replace_once(JOB, "count = 1", "count = 1\n ephemeral_disk { sticky = true }")
    job = Edited(*edits(sticky, ("count = 1", "count = 1\n restart { attempts = 7 }"))).running(0)
    assert kinds(job.plan(submission=GIVEN)) == ["EDIT"]


def with_variables(**fields):
    desired = JobInput(file=JobFile(name="web.hcl", text=VARIABLES, variables=VALUES))
    desired.file.public_variables.append("tag")
    return plan(None, desired, submission=GIVEN, **fields)


@pytest.mark.parametrize("show_secrets", [False, True])
def test_a_shell_gives_nomad_every_value_and_the_runbook_shows_no_secret(show_secrets):
    [step] = [one for one in with_variables(show_secrets=show_secrets).runbook if one.command]
    assert not [value for value in SECRETS.values() if value in str(step)]
    variables = {f"VAR_{name}": value for name, value in SECRETS.items()}
    assert set(step.shell_variables) == set(variables)
    script = ["/bin/sh", "-c", f'nomad() {{ printf "%s\\n" "$@"; }}; {step.command}']
    words = subprocess.run(script, env=variables, capture_output=True, text=True).stdout
    assert {f"{name}={value}" for name, value in VALUES.items()} <= set(words.splitlines())
    assert subprocess.run(script, env={}, capture_output=True).returncode


def test_the_users_own_patterns_withhold_a_value_too():
    reply = with_variables(masking=Masking(key_patterns=["^image$"]))
    assert "it'" not in str(list(reply.runbook))


def test_the_flags_follow_the_request():
    given = pb.Submission(file="-", nomad_address="https://n:4646", working_directory="a b")
    text = json.dumps({"Job": json.loads(parse(JOB).nomad_json) | {"Region": "eu", "Status": ""}})
    steps = plan(None, text, submission=given, preserve_counts=True).runbook
    assert [step.command for step in steps[:2]] == [
        "export NOMAD_ADDR=https://n:4646",
        "(cd -- 'a b' && nomad job run -namespace=default -region=eu -preserve-counts -json -)",
    ]


@pytest.mark.parametrize("planned", ["jobs/web.hcl", "jobs"])
def test_paths_start_from_the_jobs_working_directory(site, shell, tmp_path, planned):
    rule = '[[jobs]]\nfiles = ["jobs"]\nvar_files = ["prod.vars"]\nworking_directory = "jobs"'
    shell.write({"meshplan.toml": rule, "prod.vars": "", "more.vars": ""})
    shell.write({"jobs/web.hcl": clusters.job(clusters.group(), name="web")})
    reply = shell.run(f"plan {planned} -var-file {tmp_path}/more.vars --format json").json
    [plan] = [one["plan"] for one in reply["jobs"]] if "jobs" in reply else [reply]
    assert plan["runbook"][0]["command"] == (
        "(cd -- jobs && nomad job run -check-index 0 -namespace=default"
        f" -var-file ../prod.vars -var-file {tmp_path}/more.vars web.hcl)"
    )


@pytest.mark.parametrize("format_", [RENDER_FORMAT_TEXT, RENDER_FORMAT_MARKDOWN])
def test_a_plan_ends_with_it(format_):
    reply = upstream_edit().plan(submission=GIVEN, render=RenderOptions(format=format_))
    assert reply.rendered.rstrip("`\n").endswith(reply.runbook[-1].command)
