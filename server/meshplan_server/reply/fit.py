"""Replays an update, and writes what that shows into PlanUpdate's reply."""

from meshplan.v1.fit_pb2 import FIT_VERDICT_UNSPECIFIED, Fit
from meshplan.v1.plan_service_pb2 import PlanUpdateResponse
from meshplan_server.base.source import export_span
from meshplan_server.fit import wording
from meshplan_server.fit.outcome import Outcome
from meshplan_server.fit.updates import replay
from meshplan_server.plan import JobUpdate
from meshplan_server.plan.group_version import GroupVersion

# What the replay settles, where it has a verdict for every group.
_SETTLED = ("same-nodes", "nodes-still-feasible")


def write_fits(update: JobUpdate, reply: PlanUpdateResponse) -> dict[str, Outcome]:
    outcomes = replay(update)
    for group, out in zip(update.groups, reply.groups, strict=True):
        if group.new and group.name in outcomes:
            _write(group.new, outcomes[group.name], out.fit)
    if outcomes and all(one.verdict != FIT_VERDICT_UNSPECIFIED for one in outcomes.values()):
        _drop_what_is_known(update, reply)
    return outcomes


def _drop_what_is_known(update: JobUpdate, reply: PlanUpdateResponse) -> None:
    for position, one in reversed(list(enumerate(reply.assumptions))):
        if one.code == "placements-succeed":
            one.code, one.message = "placements-healthy", "new allocations become healthy"
        elif one.code in _SETTLED and update.cluster.is_whole:
            del reply.assumptions[position]


def _write(side: GroupVersion, outcome: Outcome, out: Fit) -> None:
    out.verdict = outcome.verdict
    out.reasons.extend(wording.reasons(side, outcome))
    if outcome.verdict == FIT_VERDICT_UNSPECIFIED:
        return
    out.reached, out.wanted, out.old_running = outcome.reached, outcome.wanted, outcome.old_running
    out.step = outcome.step
    for kind in outcome.ruled_out:
        refusal = kind.refusal
        written = out.ruled_out.add(
            kind=refusal.kind,
            message=kind.text,
            nodes=kind.nodes,
            node=kind.example,
            needed=min(refusal.needed, 2**63 - 1),
            most_free=refusal.free,
        )
        if refusal.at and side.admitted:
            export_span(side.admitted.span(refusal.at), written.range)
    for edit in outcome.edits:
        out.edits.add(setting=edit.setting, value=edit.value, message=edit.text)
