"""Advice about how a job is submitted or rolled out, which touches every one of its groups."""

from meshplan.v1.plan_pb2 import REMEDY_AFTERWARDS, REMEDY_EDIT_FIRST, REMEDY_PRESERVE_COUNTS
from meshplan_server.base.remembered import remembered
from meshplan_server.base.shell import word
from meshplan_server.base.text import quote
from meshplan_server.findings import hazards, trials
from meshplan_server.findings.remedies import commands, edits
from meshplan_server.findings.rules import Fix
from meshplan_server.plan import GroupUpdate, JobUpdate
from meshplan_server.plan.analysis import GroupAnalysis
from meshplan_server.plan.job_update import Submitter
from meshplan_server.plan.reasons import Reason

_PLAN_LIKEWISE = "and plan with --preserve-counts"
_PRESERVING = {
    Submitter.NOMAD: f"submit with `nomad job run -preserve-counts`, {_PLAN_LIKEWISE}",
    Submitter.PACK: f"submit with `nomad-pack run --preserve-counts`, {_PLAN_LIKEWISE}",
    Submitter.TERRAFORM: "set preserve_counts = true in the job's nomad_job resource",
}


def keep_count(group: GroupAnalysis, running: int | None) -> Fix:
    """How to leave an autoscaled group at its count. `running` is None if that is not known."""
    edit = "set count to the number that runs" if running is None else f"set count = {running}"
    scaling = group.update.side.group.scaling
    is_allowed = running is None or scaling.min <= running <= scaling.max
    if not is_allowed:
        edit += ", and widen its scaling block to allow that"
    if group.job.submitter is Submitter.REVERT:
        text = f"a revert cannot keep the count, so put the version in a file and {edit}"
        scale = f"{commands.on_job('scale', group.job.job)} {word(group.update.name)} {running}"
        return (
            Fix(f"{text}; or after the rollout run `{scale}`", scale) if is_allowed else Fix(text)
        )
    if obstacle := _against_preserving(group.job):
        return Fix(
            f"{edit}; preserving the counts will not do, as {obstacle}", "", REMEDY_EDIT_FIRST
        )
    return Fix(f"{_PRESERVING[group.job.submitter]}; or {edit}", remedy=REMEDY_PRESERVE_COUNTS)


@remembered
def _against_preserving(job: JobUpdate) -> str:
    """Why the counts should not be preserved, which Nomad does for all groups or for none."""
    for group in job.groups:
        old, new = group.old, group.new
        if not (old and new and old.group.count != new.group.count):
            continue
        if not new.group.scaling.enabled:
            return f"group {quote(group.name)} would not get its new count"
        # A canary that was to fill a new place would then take that of an old allocation.
        if group.counts.destructive and group.counts.place and hazards.canary_does_harm(new):
            return f"a canary of group {quote(group.name)} would then do harm"
    return "the rollout would then block" if trials.blocks_with_counts_preserved(job) else ""


def against_two_jobs(group: GroupAnalysis) -> str:
    """Why the new version should not run under another ID beside the old one. Empty if it may."""
    anywhere, on_one_node = _obstacles_to_two_jobs(group.job)
    # A job that leaves its nodes has no neighbour to collide with.
    return anywhere or ("" if group.update.allocs.excluded_by else on_one_node)


@remembered
def _obstacles_to_two_jobs(job: JobUpdate) -> list[str]:
    """The first reason against a second allocation anywhere, and the first against a neighbour."""
    found = []
    for against in (hazards.against_a_second, hazards.against_a_neighbour):
        reasons = ((group.name, against(group.side)) for group in job.groups)
        found.append(next((f"in group {quote(name)} {why}" for name, why in reasons if why), ""))
    return found


def resume(job: JobUpdate) -> Fix:
    """How to go on with a paused deployment, which sets the rollout of every group going."""
    assert job.controlling_deployment
    if obstacle := against_going_on(job) or _against_promoting(job):
        return Fix(f"do not resume it, but {obstacle}", remedy=REMEDY_EDIT_FIRST)
    command = commands.resume(job.job, job.controlling_deployment.id)
    return Fix(f"if it is to go on, run `{command}`", command, REMEDY_AFTERWARDS)


@remembered
def against_going_on(job: JobUpdate) -> str:
    """What to mend before a paused deployment may go on. Empty if all that it starts can start."""
    for group in filter(_is_held_up, job.groups):
        if failure := hazards.against_starting(group.side):
            return (
                f"first mend {failure.code} in group {quote(group.name)}, which `meshplan validate`"
                " shows and its new allocations would meet"
            )
    return ""


@remembered
def _against_promoting(job: JobUpdate) -> str:
    for group in filter(_is_held_up, job.groups):
        if hazards.canaries_under_way(job, group) and hazards.canary_does_harm(group.side):
            return f"first, for group {quote(group.name)}, {edits.canary_off(group.side)}"
    return ""


def _is_held_up(group: GroupUpdate) -> bool:
    allocs = group.allocs
    is_short = allocs.kept + allocs.place < allocs.wanted
    return bool(group.new and (is_short or allocs.because(Reason.DEPLOYMENT_PAUSED)))
