"""Replays the rollout as it would be if a finding's advice were taken."""

from meshplan.v1.fit_pb2 import FIT_VERDICT_BLOCKS
from meshplan_server.fit.search import BUDGET
from meshplan_server.fit.updates import replay, work_of
from meshplan_server.fit.verdicts import outcomes
from meshplan_server.fit.work import GroupWork, JobWork
from meshplan_server.plan import JobUpdate, reconcile


def against(update: JobUpdate, name: str, advice: str) -> str:
    """Why the rollout of a group would surely block if the advice were taken, or nothing.

    `advice` is one of those in findings/trials.py.
    """
    if not (job := work_of(update)):
        return ""
    work = next(one for one in job.groups if one.name == name)
    found = outcomes(_advised(job, work, advice), BUDGET // 20, name).get(name)
    if not found or found.verdict != FIT_VERDICT_BLOCKS:
        return ""
    return found.ruled_out[0].text if found.ruled_out else "another group's canary has no room"


def blocks_with_counts_preserved(update: JobUpdate) -> bool:
    """Whether some group's rollout would surely block if all kept their current counts."""
    preserving = reconcile(update.before, update.after, update.cluster, preserve_counts=True)
    return any(one.verdict == FIT_VERDICT_BLOCKS for one in replay(preserving).values())


def _advised(job: JobWork, work: GroupWork, advice: str) -> JobWork:
    if advice == "canary":
        return job.with_group(work._replace(canaries=1, max_parallel=work.max_parallel or 1))
    if advice == "count":
        return job.with_group(work._replace(missing=(*work.missing, work.wanted)))
    if advice == "overlap":  # the old allocations keep their room, as another job's would
        others = (one._replace(surplus=()) for one in job.groups)
        beside = work._replace(outdated=(), current=(), surplus=(), missing=(*range(work.wanted),))
        return job._replace(groups=tuple(others)).with_group(beside)
    canaries = work.canaries if advice == "replace" else 0
    return job.with_group(work.all_replaced()._replace(canaries=canaries))
