"""Ends a plan for nodes with what to run. It reads the written reply."""

from collections.abc import Iterator

from meshplan.v1 import runbook_pb2 as pb
from meshplan.v1.nodes_pb2 import LeavingNode, PlanNodesRequest, PlanNodesResponse
from meshplan.v1.plan_pb2 import REMEDY_AFTERWARDS, REMEDY_EDIT_FIRST
from meshplan.v1.runbook_pb2 import RunbookStep
from meshplan_server.base.shell import word
from meshplan_server.reply.runbook import alarms_among, codes_of, decision_on, in_order
from meshplan_server.reply.submitting import naming_nomad, step


def runbook(request: PlanNodesRequest, reply: PlanNodesResponse) -> list[RunbookStep]:
    """Nobody runs anything to lose a node, so only a drain has steps."""
    if not (nodes := [node for node in reply.nodes if not node.lost]):
        return []
    alarms, edits = alarms_among(found.finding for found in reply.findings), []
    if blocking := [one for one in alarms if one.remedy == REMEDY_EDIT_FIRST]:
        words = (
            f"stop: first follow the fix for {codes_of(blocking)}, and plan again;"
            " to drain all the same, suppress the finding"
        )
        edits.append(step(pb.RUNBOOK_STEP_KIND_EDIT, words))
    before = [*([decision_on(alarms)] if alarms else []), *naming_nomad(request.nomad_address)]
    actions = list(_drain(nodes, reply.target.region, ignore_system=request.ignore_system))
    for command in dict.fromkeys(one.command for one in alarms if one.remedy == REMEDY_AFTERWARDS):
        words = "if the deadline stopped batch work that is to run again, evaluate its job"
        actions.append(step(pb.RUNBOOK_STEP_KIND_FOLLOW_UP, words, command))
    words = "a drained node stays ineligible until you run `nomad node eligibility -enable` on it"
    actions.append(step(pb.RUNBOOK_STEP_KIND_FOLLOW_UP, words))
    return in_order(edits, before, actions, reply.conclusion)


def _drain(nodes: list[LeavingNode], region: str, *, ignore_system: bool) -> Iterator[RunbookStep]:
    """The nodes drain in turn, since drains that run together can hang until their deadline."""
    scope = [] if region in ("", "global") else [f"-region={region}"]

    def command(verb: str, node: LeavingNode, *flags: str) -> str:
        return " ".join([f"nomad node {verb}", *map(word, [*scope, *flags, node.id])])

    names = {node.id: node.name or node.id[:8] for node in nodes}
    for node in nodes[1:]:
        words = f"keep successors off node {names[node.id]}"
        yield step(pb.RUNBOOK_STEP_KIND_PREPARE, words, command("eligibility", node, "-disable"))
    flags = ["-enable", "-yes", *(["-ignore-system"] if ignore_system else [])]
    for node in nodes:
        words = f"drain node {names[node.id]}, and wait until that has ended"
        yield step(pb.RUNBOOK_STEP_KIND_DRAIN, words, command("drain", node, *flags))
