"""Tries a piece of advice on the cluster's nodes before it is given."""

from typing import Literal

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR
from meshplan_server.base.remembered import remembered
from meshplan_server.findings.hazards import StartFailure
from meshplan_server.plan import JobUpdate
from meshplan_server.plan.analysis import GroupAnalysis

# One canary; one more allocation; all replaced by this update, or rescheduled after it; or all
# placed while the old ones still run.
Advice = Literal["canary", "count", "replace", "reschedule", "overlap"]


def against(group: GroupAnalysis, advice: Advice, name: str = "") -> str:
    """Why the rollout would surely block if the advice were taken. Empty if it would not.

    The advice is for the group called `name`, if that is given.
    """
    if not group.job.cluster.nodes:
        return ""
    from meshplan_server.fit import advice as replays

    tried, name = _tried(group.job), name or group.update.name
    if (name, advice) not in tried:
        tried[name, advice] = replays.against(group.job, name, advice)
    return tried[name, advice]


@remembered
def _tried(update: JobUpdate) -> dict[tuple[str, Advice], str]:
    """What blocks each advice that has been replayed for a group."""
    return {}


def against_the_nodes(group: GroupAnalysis) -> StartFailure | None:
    """Why a new allocation would fail on every node that can be chosen. None if it would not."""
    if not group.job.cluster.nodes:
        return None
    from meshplan_server.findings import placement

    for concern in placement.unmet_demands(group.job, group.update.side):
        if concern.severity == SEVERITY_ERROR:
            code = placement.node_cannot_start_task.code
            return StartFailure(code, concern.message, concern.fix.text)
    return None


def blocks_with_counts_preserved(update: JobUpdate) -> bool:
    if not update.cluster.nodes:
        return False
    from meshplan_server.fit import advice as replays

    return replays.blocks_with_counts_preserved(update)
