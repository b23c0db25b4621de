"""Checks a request to revert a job, as Nomad does before it submits the stored version."""

from meshplan.v1.plan_service_pb2 import PlanUpdateRequest
from meshplan.v1.runbook_pb2 import Revert
from meshplan_server.base.problems import bad_input
from meshplan_server.base.text import quote
from meshplan_server.jobspec import WrittenJob

INVALID_REVERT = "invalid-revert"


def revert_of(request: PlanUpdateRequest) -> Revert | None:
    if not request.HasField("revert"):
        return None
    if request.preserve_counts:
        cause = "a revert puts the counts back too, and Nomad cannot preserve them"
        raise bad_input("preserve_counts", INVALID_REVERT, cause, "leave it out")
    return request.revert


def check_versions(revert: Revert, current: WrittenJob | None, desired: WrittenJob | None) -> None:
    """Raises InvalidInputError unless Nomad would revert the one job to the other."""
    if not (current and desired and _is_a_version(current) and _is_a_version(desired)):
        cause = "without `live`, a revert needs `current` and `desired` as Nomad has stored them"
        raise bad_input("revert", INVALID_REVERT, cause)
    now, then = current.job, desired.job
    is_one_job = (now.id, now.namespace) == (then.id, then.namespace)
    is_named = revert.job_id in ("", then.id) and (
        not revert.HasField("version") or revert.version == then.version
    )
    if not (is_one_job and is_named):
        cause = "`current` and `desired` are not the job and the version that `revert` names"
        raise bad_input("revert", INVALID_REVERT, cause)
    if now.version == then.version:
        cause = (
            f"version {now.version} is the current one of job {quote(now.id)}, and Nomad refuses"
            " to revert to that"
        )
        fix = "choose an earlier one; `nomad job history` lists them"
        raise bad_input("revert", INVALID_REVERT, cause, fix)


def _is_a_version(written: WrittenJob) -> bool:
    return written.is_stored and written.job.HasField("version")
