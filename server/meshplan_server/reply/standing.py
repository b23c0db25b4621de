"""Writes where a job stands into a reply, typed and as one line."""

from meshplan.v1 import plan_pb2 as pb
from meshplan_server.plan import JobUpdate, standing
from meshplan_server.plan.cohorts import total
from meshplan_server.plan.reasons import Reason

_STATES = {
    pb.JOB_STATE_SETTLED: "is settled",
    pb.JOB_STATE_DEPLOYING: "is being deployed",
    pb.JOB_STATE_AWAITING_PROMOTION: "waits for promotion",
    pb.JOB_STATE_PAUSED: "is paused in its deployment",
    pb.JOB_STATE_FAILED: "failed to deploy",
    pb.JOB_STATE_UNSETTLED: "is not settled",
    pb.JOB_STATE_STOPPED: "is stopped",
}
_EFFECTS = {
    pb.DEPLOYMENT_EFFECT_CONTINUES: "makes no new version, so the deployment still rules",
    pb.DEPLOYMENT_EFFECT_CANCELLED: "cancels the deployment",
    pb.DEPLOYMENT_EFFECT_SUPERSEDED: "leaves the deployment behind",
}


def write_standing(update: JobUpdate, out: pb.Standing) -> None:
    counts, history = standing.tally(update), update.history
    out.state, out.effect = standing.state_of(update, counts), standing.effect_of(update)
    if history.version is not None and history.version >= 0:
        out.version = history.version
    for version, kinds in counts.items():
        out.allocations.add(version=None if version is None or version < 0 else version, **kinds)
    if history.deployment and history.deployment.id:
        out.deployment_id, out.deployment_status = history.deployment.id, history.deployment.status

    subject = f"version {out.version}" if out.HasField("version") else "the job"
    parts = [part for one in out.allocations for part in _parts(one, out)]
    out.summary = f"{subject} {_STATES[out.state]}: {', '.join(parts) or 'nothing runs'}"
    if out.effect == pb.DEPLOYMENT_EFFECT_CONTINUES and update.changes:
        out.summary += (
            f"; this submission gets no deployment, as the last is {out.deployment_status}"
        )
    elif out.effect:
        out.summary += f"; this submission {_EFFECTS[out.effect]}"
    dropped = (group.allocs.because(Reason.UNPROMOTED_CANARY) for group in update.groups)
    canaries = total(one for cohorts in dropped for one in cohorts if one.condition.is_live)
    if canaries and out.effect != pb.DEPLOYMENT_EFFECT_CONTINUES:
        out.summary += (
            f"{' and' if out.effect else '; this submission'} stops {_canaries(canaries)}"
        )


def _parts(count: pb.VersionCount, whole: pb.Standing) -> list[str]:
    where = "" if count.version == whole.version else f" on version {count.version}"
    parts = (
        (count.canaries, _canaries(count.canaries) + where),
        (count.running, f"{count.running}{where or ' running'}"),
        (count.failed, f"{count.failed} failed{where}"),
        (count.out_of_touch, f"{count.out_of_touch} out of touch{where}"),
    )
    return [text for number, text in parts if number]


def _canaries(count: int) -> str:
    return "1 canary" if count == 1 else f"{count} canaries"
