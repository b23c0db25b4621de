"""The rules for a job as a whole."""

import re
from collections.abc import Iterator

from meshplan_server.admission import AdmittedJob
from meshplan_server.base.problems import Problem
from meshplan_server.jobspec.positions import NOWHERE
from meshplan_server.nomad.versions import Trait
from meshplan_server.schema.paths import ROOT, Path
from meshplan_server.validation import launches, placement
from meshplan_server.validation.group import check_group
from meshplan_server.validation.message import validate_message
from meshplan_server.validation.report import (
    IGNORED,
    INVALID,
    INVALID_NAME,
    JOB_TYPES,
    MISSING,
    NOT_ALLOWED,
    NameRule,
    Report,
    named,
)
from meshplan_server.validation.scope import GroupScope

_NAMESPACE = NameRule(re.compile(r"[A-Za-z0-9-]{1,128}"), "1 to 128 letters, digits and -")
_FIXED_MAX_PRIORITY = 100
_LONGEST_DESCRIPTION = 1000


def validate(admitted: AdmittedJob) -> Iterator[Problem[Path]]:
    """Every reason for which the target would refuse the job, and a few warnings."""
    if admitted.written.positions is NOWHERE:
        yield from validate_message(admitted.written.job)
    report = Report(admitted)
    job = report.job
    _check_names(report)
    report.one_of(ROOT, "type", job.type, JOB_TYPES)
    _check_priority(report)
    _check_datacenters(report)
    _check_annotations(report)
    placement.check_constraints(report, job.constraints, ROOT)
    placement.check_preferences(report, job, ROOT)
    launches.check_launches(report)
    _check_groups(report)
    yield from report.problems


def _check_names(report: Report) -> None:
    job = report.job
    if not job.id:
        report.error(
            MISSING, ROOT.child("id"), "the job has no ID", "give the job a label or an ID"
        )
    elif " " in job.id or "\0" in job.id:
        cause = f"the job's ID, {named(job.id)}, has a space or a null character in it"
        report.error(INVALID_NAME, ROOT.child("id"), cause, "use - or _ between words")
    if job.id and not job.name:
        report.missing(ROOT, "name", "the job", "remove the empty name, and the ID stands in")
    elif "\0" in job.name:
        report.error(
            INVALID_NAME, ROOT.child("name"), "the job's name has a null character", "remove it"
        )
    # Whether these exist is unknown, but none can exist under a name that Nomad would refuse.
    report.name(ROOT.child("namespace"), "a namespace", job.namespace, _NAMESPACE)
    if job.node_pool:
        report.name(ROOT.child("node_pool"), "a node pool", job.node_pool)


def _check_priority(report: Report) -> None:
    if report.has(Trait.PRIORITY_IS_CONFIGURABLE):
        report.within(ROOT, "priority", report.job.priority, 1, report.target.max_priority)
    elif report.written.HasField("priority"):
        report.within(ROOT, "priority", report.written.priority, 1, _FIXED_MAX_PRIORITY)


def _check_datacenters(report: Report) -> None:
    job = report.job
    if job.multiregion.regions:
        report.needs_enterprise(ROOT.child("multiregion"), "a multiregion job")
    elif not job.datacenters:
        fix = f"list them: Nomad {report.target.version} has no default"
        report.missing(ROOT, "datacenters", "the job", fix)
    for index, datacenter in enumerate(job.datacenters):
        if not datacenter:
            cause = "the name of a datacenter is empty"
            report.error(INVALID, ROOT.child("datacenters", index), cause, "name it, or remove it")


def _check_annotations(report: Report) -> None:
    job = report.job
    for block in ("ui", "version_tag"):
        if (size := len(getattr(job, block).description.encode())) > _LONGEST_DESCRIPTION:
            fix = f"shorten it to {_LONGEST_DESCRIPTION} bytes"
            cause = f"the description is too long, at {size} bytes"
            report.error(INVALID, ROOT.child(block, "description"), cause, fix)
    if job.payload:
        cause = "only a dispatch can give a job a payload"
        report.error(
            NOT_ALLOWED, ROOT.child("payload"), cause, "remove it, and dispatch the parent job"
        )


def _check_groups(report: Report) -> None:
    groups = report.job.groups
    if not groups:
        report.error(
            MISSING, ROOT.child("groups"), "the job has no group", "add a group with a task"
        )
    report.unique(ROOT, "groups", groups, "a group")
    for index, (group, written) in enumerate(zip(groups, report.written.groups, strict=True)):
        check_group(report, GroupScope(group, written, ROOT.child("groups", index)))

    counts = [group.count for group in groups]
    if sum(counts) > report.target.max_count and report.has(Trait.LIMITS_TOTAL_COUNT):
        cause = f"the counts of the groups add up to {sum(counts)}"
        fix = f"keep the total within {report.target.max_count}, the target's job_max_count"
        report.error(INVALID, ROOT.child("groups", counts.index(max(counts)), "count"), cause, fix)

    with_canaries = {i: group.update for i, group in enumerate(groups) if group.update.canary > 0}
    automatic = [index for index, update in with_canaries.items() if update.auto_promote]
    if 0 < len(automatic) < len(with_canaries):
        cause = "auto_promote does nothing, because another group with canaries does not set it"
        fix = "set it in every group with canaries, or promote the deployment by hand"
        report.warn(
            IGNORED, ROOT.child("groups", automatic[0], "update", "auto_promote"), cause, fix
        )
