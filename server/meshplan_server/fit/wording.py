"""Puts the outcome of a replay into words."""

from collections.abc import Iterable

from meshplan.v1 import fit_pb2 as pb
from meshplan.v1.job_pb2 import Job
from meshplan.v1.plan_pb2 import ORIGIN_INJECTED
from meshplan_server.admission import AdmittedJob
from meshplan_server.base.text import first_few, plural
from meshplan_server.fit.outcome import Evicted, GroupFit, RuledOut
from meshplan_server.nomad.job_types import launches_children, runs_on_every_node
from meshplan_server.plan.group_version import GroupVersion

MOST_KINDS = 12
_MOST_NAMES = 3


def stop(job: Job, outcome: GroupFit) -> str:
    """Names the step at which the rollout stops."""
    if runs_on_every_node(job):
        short = outcome.wanted - outcome.reached
        return f"no room for {short} of {outcome.wanted}" if outcome.wanted else "no node qualifies"
    return {
        pb.FIT_STEP_CANARY: "no node can take a canary beside the old allocations",
        pb.FIT_STEP_PROMOTION: "its canaries are never promoted",
        pb.FIT_STEP_REPLACE: f"no node can take the successor of allocation {outcome.number}",
        pb.FIT_STEP_PLACE: f"no node can take the new allocation {outcome.number}",
    }[outcome.step]


def reasons(side: GroupVersion, outcome: GroupFit) -> list[str]:
    """Says what runs when the rollout stops, why nodes are ruled out, and what is in doubt."""
    lines = []
    if outcome.step and outcome.verdict != pb.FIT_VERDICT_UNSPECIFIED:
        lines += _where_it_stops(side.job, outcome)
        lines += [ruled_out(one, side.admitted) for one in outcome.ruled_out[:MOST_KINDS]]
        if rest := sum(one.nodes for one in outcome.ruled_out[MOST_KINDS:]):
            lines.append(f"{plural(rest, 'node')}: other reasons")
    return lines + outcome.notes[:MOST_KINDS]


def _where_it_stops(job: Job, outcome: GroupFit) -> list[str]:
    is_in_doubt = outcome.verdict == pb.FIT_VERDICT_DEPENDS
    reached = f"{'at most ' if outcome.is_a_ceiling else ''}{outcome.reached} of {outcome.wanted}"
    if launches_children(job):
        return [f"in a replay of a launch now, {reached} start at once"] if is_in_doubt else []
    old = f"{outcome.old_running} the old one" if outcome.old_running else "none the old one"
    state = f"at that point {reached} run the new version, and {old}"
    return [f"in one replay {stop(job, outcome)}", state] if is_in_doubt else [state]


def ruled_out(kind: RuledOut, admitted: AdmittedJob) -> str:
    refusal, where = kind.refusal, ""
    if refusal.at and (span := admitted.span(refusal.at)):
        is_added = admitted.provenance(refusal.at).origin == ORIGIN_INJECTED
        line = span.source.position(span.start)[0]
        where = f" (Nomad adds it for line {line})" if is_added else f" (line {line})"
    nodes = plural(kind.nodes, "node")
    if not refusal.needed:
        nodes = f"{nodes}, such as {kind.example}" if kind.nodes > 1 else f"node {kind.example}"
    return f"{nodes}: {kind.text}{where}"


def evictions(evicted: Iterable[Evicted], namespace: str) -> list[str]:
    """A line for each job that certainly loses allocations, and then for each that may."""
    by_job: dict[tuple[bool, str], list[Evicted]] = {}
    for one in sorted(evicted, key=lambda one: not one.is_certain):
        by_job.setdefault((one.is_certain, one.allocation.job_label(namespace)), []).append(one)
    lines = []
    for (is_certain, job), found in by_job.items():
        places = [f"{one.allocation.id[:8]} on {one.room.node.label}" for one in found]
        count = plural(len(found), "allocation")
        loses = f"loses {count}" if is_certain else f"may lose any of {count}"
        if len(found) == 1 and not is_certain:
            loses = f"may lose {count}"
        lines.append(f"{job} {loses}: {first_few(places, _MOST_NAMES)}")
    if len(lines) > MOST_KINDS:
        lines[MOST_KINDS:] = [f"and {plural(len(lines) - MOST_KINDS, 'more job')}"]
    return lines
