"""An audit prints no command that would turn what runs into what does not."""

import json

from meshplan.v1 import audit_pb2 as pb
from meshplan_server.audit import audit_registrations
from tests.advice.test_runbook_stops import CACHE, READS_BOTH
from tests.audit.test_beyond_consul import FROZEN, OWN, without_consul
from tests.audit.world import World, stored
from tests.findings.test_rules import MOVED_DB
from tests.live.history import Edited
from tests.plan.jobs import DB, NEW_IMAGE, web
from tests.support import job_input, replace_once


def test_a_stale_edit_is_not_mended_by_starting_what_cannot_start():
    job = Edited(web(READS_BOTH, proxy=f"{DB}\n{CACHE}"), web(READS_BOTH, proxy=MOVED_DB))
    findings = [one.finding for one in without_consul(job.running(0)).stale_edits]
    assert "stale-upstream-address" in [one.code for one in findings]
    assert all(not one.command and "unknown-upstream-variable" in one.fix for one in findings)


def test_a_drift_is_not_mended_by_starting_what_cannot_start():
    broken = replace_once(
        OWN, '{ image = "own:1" }', '{\nimage = "own:1"\nargs = ["${NOMAD_A}"]\n}'
    )
    [drift] = without_consul(Edited(broken).running(0)).drifts
    assert (drift.cause, drift.command) == ("nomad-service-missing", "")
    assert "unknown-variable-reference" in drift.fix


def test_a_group_is_not_rescheduled_in_the_middle_of_a_rollout():
    job = Edited(web(NEW_IMAGE, proxy=DB), web(proxy=DB), web(proxy=MOVED_DB)).running(1)
    [settled] = without_consul(job).stale_edits
    assert "-reschedule" in settled.finding.command
    job.running(0).allocations[-1]["JobVersion"] = 0
    [edit] = without_consul(job).stale_edits
    assert not edit.finding.command
    assert "finish or undo its rollout" in edit.finding.fix


def test_an_allocation_is_not_stopped_if_its_successor_would_run_another_version():
    world = World()
    world.run(stored(FROZEN))
    [worker] = [one for one in world.services.values() if one["Service"] == "worker"]
    worker["Tags"] = ["1"]
    [settled] = world.audit().drifts
    assert settled.command.startswith("nomad alloc stop")
    request = world.request()
    request.jobs.append(job_input(json.dumps(stored(FROZEN, 1))))
    [drift] = audit_registrations(request).drifts
    assert (drift.kind, drift.command) == (pb.DRIFT_KIND_STALE, "")
