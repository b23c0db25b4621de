"""Rules about whether the launches of a periodic or parameterized job find room."""

from collections.abc import Iterator

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_INFO, SEVERITY_WARNING
from meshplan.v1.fit_pb2 import FIT_VERDICT_BLOCKS, FIT_VERDICT_DEPENDS
from meshplan_server.base.text import quote
from meshplan_server.findings import inputs
from meshplan_server.findings.placement import Replayed
from meshplan_server.findings.rules import At, Concern, Fix, rule
from meshplan_server.fit import wording
from meshplan_server.nomad.job_types import runs_on_every_node
from meshplan_server.plan import JobUpdate

_REMOVE_AN_OBSTACLE = "remove one of these obstacles, in the job or on the nodes"


@rule("launch-never-placed", SEVERITY_ERROR, SEVERITY_WARNING, inputs=[inputs.room])
def launch_never_placed(job: Replayed) -> Iterator[Concern]:
    """No node can take a group of a periodic or parameterized job, even if nothing else runs.

    Nomad accepts the job, and each launch then stays pending. With `prohibit_overlap` the first one
    also holds back all later ones. Nodes that are down, draining or ineligible count as if they
    were back. It is a warning if the job does not change, or if its `periodic` block is not
    enabled.
    """
    for side, outcome in job.launches():
        if outcome.verdict == FIT_VERDICT_BLOCKS:
            name = quote(side.group.name)
            fix = "; or ".join(edit.message for edit in outcome.edits) or _REMOVE_AN_OBSTACLE
            yield Concern(
                At(side.at),
                f"no launch of group {name} is ever placed: no node could take it, even when empty",
                Fix(f"{fix}; if an autoscaler adds such nodes on demand, suppress this finding"),
                wording.reasons(side, outcome),
                SEVERITY_ERROR if _brings_launches(job.update) else SEVERITY_WARNING,
            )


@rule("launch-may-wait", SEVERITY_WARNING, SEVERITY_INFO, inputs=[inputs.room, inputs.preemption])
def launch_may_wait(job: Replayed) -> Iterator[Concern]:
    """A launch of a periodic or parameterized job would have to wait, if it came now.

    Its allocations start when other work ends or a node returns, which may be before the launch is
    due. It is a warning if the job changes and none of a group's allocations would start, or if a
    sysbatch job would lack room on some node. It is information if they would take turns, or if an
    earlier launch of the job is still running.
    """
    update = job.update
    for side, outcome in job.launches():
        if outcome.verdict == FIT_VERDICT_DEPENDS:
            is_stuck = outcome.step and (not outcome.reached or runs_on_every_node(side.job))
            is_alarming = is_stuck and _brings_launches(update) and not _has_a_child(update)
            yield Concern(
                At(side.at),
                f"a launch of group {quote(side.group.name)} may have to wait for a node with room",
                Fix("unless the room will be free at the launch, ask for less, or add a node"),
                wording.reasons(side, outcome),
                SEVERITY_WARNING if is_alarming else SEVERITY_INFO,
            )


def _brings_launches(update: JobUpdate) -> bool:
    job = update.job
    return update.changes and (job.periodic.enabled or not job.HasField("periodic"))


def _has_a_child(update: JobUpdate) -> bool:
    """Nomad names a launch after its parent."""
    job = update.job
    prefixes = (f"{job.id}/periodic-", f"{job.id}/dispatch-")
    running = update.cluster.load.of_job
    return any(space == job.namespace and name.startswith(prefixes) for space, name in running)
