"""Writes how the replay of a group's rollout ends."""

from meshplan.v1 import fit_pb2
from meshplan.v1.fit_pb2 import FIT_VERDICT_UNSPECIFIED, Eviction, Fit
from meshplan_server.base.source import export_span
from meshplan_server.fit import wording
from meshplan_server.fit.outcome import Evicted, GroupFit, RuledOut
from meshplan_server.plan.group_version import GroupVersion


def write_fit(side: GroupVersion, outcome: GroupFit, out: Fit) -> None:
    out.verdict = outcome.verdict
    out.reasons.extend(wording.reasons(side, outcome))
    out.evictions.extend(map(eviction_of, outcome.evictions))
    if outcome.verdict == FIT_VERDICT_UNSPECIFIED:
        return
    out.reached, out.wanted, out.old_running = outcome.reached, outcome.wanted, outcome.old_running
    out.step = outcome.step
    out.ruled_out.extend(ruled_out_of(side, kind) for kind in outcome.ruled_out)
    out.edits.extend(outcome.edits)


def ruled_out_of(side: GroupVersion, kind: RuledOut) -> fit_pb2.RuledOut:
    refusal = kind.refusal
    written = fit_pb2.RuledOut(
        kind=refusal.kind,
        message=kind.text,
        nodes=kind.nodes,
        node=kind.example,
        needed=min(refusal.needed, 2**63 - 1),
        most_free=refusal.free,
    )
    if refusal.at:
        export_span(side.admitted.span(refusal.at), written.range)
    return written


def eviction_of(evicted: Evicted) -> Eviction:
    allocation = evicted.allocation
    return Eviction(
        namespace=allocation.namespace or "default",
        job=allocation.job_id,
        group=allocation.task_group,
        allocation_id=allocation.id,
        node=evicted.room.node.label,
        certain=evicted.is_certain,
    )
