"""What a deployment that is under way, or can never end, changes in a replay and in its outcome."""

from collections.abc import Iterator

from meshplan.v1.fit_pb2 import (
    FIT_STEP_CANARY,
    FIT_STEP_PROMOTION,
    FIT_STEP_UNSPECIFIED,
    FIT_VERDICT_BLOCKS,
    FIT_VERDICT_DEPENDS,
    FIT_VERDICT_FITS,
    FIT_VERDICT_UNSPECIFIED,
)
from meshplan.v1.plan_pb2 import FATE_MIGRATED, FATE_RESCHEDULED, STEP_KIND_STALL
from meshplan_server.fit.outcome import GroupFit
from meshplan_server.fit.resources import ask_of
from meshplan_server.fit.work import GroupWork, JobWork
from meshplan_server.nomad.job_types import runs_on_every_node
from meshplan_server.plan import GroupUpdate, JobUpdate
from meshplan_server.plan.cohorts import Cohort, total
from meshplan_server.plan.reasons import Reason

_HELD_BACK = (
    Reason.DEPLOYMENT_PAUSED,
    Reason.DEPLOYMENT_FAILED,
    Reason.NO_NEW_DEPLOYMENT,
    Reason.ROLLOUT_STALLS,
)


def is_held_back(cohort: Cohort) -> bool:
    """Whether the allocations stay on their old version, however much room there is."""
    return cohort.reason in _HELD_BACK


def halt_of(update: JobUpdate, group: GroupUpdate) -> str:
    """Why the group's rollout does not finish even with room to spare. It is empty if it does."""
    fates, latest = group.allocs, update.controlling_deployment
    if group.steps and group.steps[-1].kind == STEP_KIND_STALL:
        return "the rollout stalls on any cluster"
    if fates.because(Reason.NO_NEW_DEPLOYMENT):
        return "Nomad updates one batch of nodes, of its own choice, and starts no deployment"
    has_canaries = group.counts.destructive and group.side.group.update.canary
    if has_canaries and any(one.condition.canary for one in fates.because(Reason.NODE_DRAINING)):
        return "Nomad counts an earlier canary on a draining node, and may refuse the promotion"
    is_stopped = latest and (latest.is_paused or latest.has_failed)
    is_unfinished = fates.because(*_HELD_BACK) or fates.kept + fates.place < fates.wanted
    if is_stopped and is_unfinished and not runs_on_every_node(update.job):
        return "its deployment is paused or has failed"
    return ""


def downgraded_in(update: JobUpdate, job: JobWork) -> Iterator[JobWork]:
    """The successors that Nomad places in their predecessors' version, as canaries are due.

    The replay also counts them among the missing ones, which the promotion makes up for.
    """
    for group in update.groups:
        for version in group.versions if not halt_of(update, group) else ():
            if version.old and (count := _downgraded(version)):
                old, missing = version.old, tuple(range(count))
                ask = ask_of(old.group, old.at, update.target)
                work = GroupWork(group.name, old.at, ask, missing=missing, spare=count)
                yield job._replace(job=old.job, groups=(work,))


def _downgraded(version: GroupUpdate) -> int:
    """How many of the allocations of one version get a successor of that version."""
    progress, side = version.allocs.progress, version.side
    needs_canaries = version.counts.destructive and side.group.update.canary
    if runs_on_every_node(side.job) or progress.promoted:
        return 0
    if not (needs_canaries or progress.awaits_promotion):
        return 0
    moving = (one for one in version.cohorts if one.fate in (FATE_MIGRATED, FATE_RESCHEDULED))
    return total(one for one in moving if not (one.condition.canary and progress.awaits_promotion))


def weigh_the_deployment(update: JobUpdate, group: GroupUpdate, outcome: GroupFit) -> None:
    """Takes back what the replay cannot tell, because the deployment has a say in it too."""
    halt = halt_of(update, group)
    if halt and outcome.verdict == FIT_VERDICT_FITS:
        outcome.verdict, outcome.step = FIT_VERDICT_UNSPECIFIED, FIT_STEP_UNSPECIFIED
        outcome.notes.append(f"what Nomad places finds room, but {halt}")
    elif halt and outcome.verdict != FIT_VERDICT_UNSPECIFIED and runs_on_every_node(update.job):
        outcome.verdict = FIT_VERDICT_DEPENDS
        outcome.notes.append(halt)
    elif halt and outcome.verdict != FIT_VERDICT_UNSPECIFIED:
        held = total(one for one in group.allocs.live if is_held_back(one))
        outcome.reached = max(outcome.reached - held, 0)
        outcome.old_running += held
        outcome.wanted = group.allocs.wanted
        outcome.notes.append(f"even with room, {halt}")
    elif (
        outcome.verdict == FIT_VERDICT_BLOCKS
        and outcome.step not in (FIT_STEP_CANARY, FIT_STEP_PROMOTION)
        and any(map(_downgraded, group.versions))
    ):
        outcome.verdict = FIT_VERDICT_DEPENDS
        outcome.notes.append("it is not known where the old version is placed beside the canaries")
    if halt and runs_on_every_node(update.job):
        outcome.evicts = False
        outcome.evictions = [one._replace(is_certain=False) for one in outcome.evictions]
