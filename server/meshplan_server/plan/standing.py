"""Where a job stands before the submission, and what that does to its deployment."""

from collections import Counter, defaultdict

from meshplan.v1 import plan_pb2 as pb
from meshplan_server.cluster.history import Deployment
from meshplan_server.plan.cohorts import Condition
from meshplan_server.plan.job_update import JobUpdate


def tally(update: JobUpdate) -> dict[int | None, Counter[str]]:
    """Counts the allocations by version, the newest first, and by the fields of `VersionCount`."""
    counts: dict[int | None, Counter[str]] = defaultdict(Counter)
    latest = update.history.deployment
    for group in update.groups:
        state = latest.groups.get(group.name) if latest else None
        for cohort in group.allocs.cohorts:
            if kind := _kind(cohort.condition, bool(state and state.awaits_promotion)):
                counts[cohort.condition.version][kind] += cohort.size
    return dict(sorted(counts.items(), key=lambda pair: -(pair[0] or 0)))


def _kind(condition: Condition, awaits_promotion: bool) -> str:
    if not condition.is_live:
        return "failed" if condition.status == "failed" else ""
    if condition.status == "unknown" or condition.host.is_out_of_touch:
        return "out_of_touch"
    return "canaries" if condition.canary and awaits_promotion else "running"


def open_deployment(update: JobUpdate) -> Deployment | None:
    """The current version's deployment, if it is under way or has failed."""
    latest = update.history.deployment
    is_current = latest and latest.version == update.history.version
    return latest if latest and is_current and (latest.is_active or latest.has_failed) else None


def state_of(update: JobUpdate, counts: dict[int | None, Counter[str]]) -> pb.JobState.ValueType:
    if update.was_stopped:
        return pb.JOB_STATE_STOPPED
    if deployment := open_deployment(update):
        if deployment.has_failed or deployment.is_paused:
            return pb.JOB_STATE_FAILED if deployment.has_failed else pb.JOB_STATE_PAUSED
        waits = any(group.awaits_promotion for group in deployment.groups.values())
        return pb.JOB_STATE_AWAITING_PROMOTION if waits else pb.JOB_STATE_DEPLOYING
    is_settled = all(
        version == update.history.version and set(kinds) == {"running"}
        for version, kinds in counts.items()
    )
    return pb.JOB_STATE_SETTLED if is_settled else pb.JOB_STATE_UNSETTLED


def effect_of(update: JobUpdate) -> pb.DeploymentEffect.ValueType:
    if (
        (controlling := update.controlling_deployment)
        and not controlling.is_active
        and not update.will_stop
    ):
        has_say = controlling.has_failed or update.job.type == "system"
        return pb.DEPLOYMENT_EFFECT_CONTINUES if has_say else pb.DEPLOYMENT_EFFECT_UNSPECIFIED
    if not (deployment := open_deployment(update)):
        return pb.DEPLOYMENT_EFFECT_UNSPECIFIED
    if controlling and not update.will_stop:
        is_sure = not update.changes  # else it rests on a field that meshplan does not know
        return pb.DEPLOYMENT_EFFECT_CONTINUES if is_sure else pb.DEPLOYMENT_EFFECT_UNSPECIFIED
    is_over = deployment.has_failed
    return pb.DEPLOYMENT_EFFECT_SUPERSEDED if is_over else pb.DEPLOYMENT_EFFECT_CANCELLED
