"""The entries of `not_checked` that come from how a job was read, and not from a rule's inputs.

`findings/inputs.py` has the others.
"""

from collections.abc import Iterator, Sequence

from meshplan.v1.conclusion_pb2 import NotChecked
from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, Diagnostic
from meshplan.v1.fleet_pb2 import PassedOver
from meshplan.v1.plan_service_pb2 import FleetJob
from meshplan_server.admission import AdmittedJob
from meshplan_server.base.text import plural
from meshplan_server.jobspec.templates import NOT_FOLLOWED

JOB_NOT_PLANNED = "job-not-planned"
OLD_VERSION_BROKEN = "old-version-broken"
START_NOT_KNOWN = "start-not-known"
# Every code that an entry can have, beside those of the cluster's facts. The rules' inputs give the
# second row, and the command line gives the others for what it did not send.
CODES = (
    *(JOB_NOT_PLANNED, OLD_VERSION_BROKEN, START_NOT_KNOWN, NOT_FOLLOWED, "stand-ins"),
    *(
        "driver-not-checked",
        "fit-not-known",
        "incomplete-mesh",
        "lookup-not-known",
        "fields-not-known",
    ),
    *("submodule", "nested-repository", "linked-folder", "looks-like-a-job", "generator-input"),
    *("own-copies", "other-region", "unknown-until-apply"),
)


def of_stand_ins(admitted: AdmittedJob) -> Iterator[NotChecked]:
    """Call it once the rules have run, since an empty default counts only if it hid a fault."""
    if (unknowns := admitted.written.unknowns) and (why := unknowns.in_words()):
        fix = "render the job with --render-with"
        if not unknowns.used.template:
            fix = f"give the values with -var or -var-file, or {fix}"
        yield NotChecked(
            code="stand-ins",
            what="whatever rests on a stand-in",
            why=why,
            fix=fix,
        )


def of_unfollowed_template(diagnostics: Sequence[Diagnostic]) -> NotChecked | None:
    """The entry for a job whose only errors are that its template cannot be followed."""
    errors = [one for one in diagnostics if one.severity == SEVERITY_ERROR]
    if not errors or any(one.code != NOT_FOLLOWED for one in errors):
        return None
    at = errors[0].range
    why = f"{errors[0].message} (line {at.line})"
    return NotChecked(code=NOT_FOLLOWED, what=at.file, why=why, fix=errors[0].fix)


def of_unknown_starts(group: str, count: int) -> NotChecked:
    return NotChecked(
        code=START_NOT_KNOWN,
        what=f"whether earlier edits have taken effect in {plural(count, 'allocation')}",
        why="Nomad no longer has the version from which they started",
        fix="replace the group once, or raise the servers' job_tracked_versions",
        group=group,
    )


def of_broken_old_version() -> NotChecked:
    return NotChecked(
        code=OLD_VERSION_BROKEN,
        what="what the change does to the job that runs",
        why="the old version cannot be read",
        fix="plan the job against the cluster",
    )


def of_invalid_job(job: FleetJob) -> NotChecked:
    """A job that is `tolerated` was broken before the change, so the plan can do without it."""
    return NotChecked(
        code=JOB_NOT_PLANNED,
        what=job.desired_file or job.current_file or "a job",
        why="it has errors",
        fix="mend the errors that are shown for it",
        required=not job.tolerated,
        job=job.job if job.job.id else None,
    )


def of_passed_over(passed_over: PassedOver) -> NotChecked:
    return NotChecked(
        code=passed_over.code,
        what=passed_over.name,
        why=passed_over.message,
        required=passed_over.required,
    )
