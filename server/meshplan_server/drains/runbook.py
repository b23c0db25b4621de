"""Ends a plan for nodes with what to run. It reads the written reply."""

from collections.abc import Iterator

from meshplan.v1 import runbook_pb2 as pb
from meshplan.v1.conclusion_pb2 import CONCLUSION_INCOMPLETE
from meshplan.v1.diagnostic_pb2 import SEVERITY_WARNING
from meshplan.v1.nodes_pb2 import LeavingNode, PlanNodesRequest, PlanNodesResponse
from meshplan.v1.plan_pb2 import REMEDY_AFTERWARDS, REMEDY_EDIT_FIRST, Finding
from meshplan.v1.runbook_pb2 import RunbookStep
from meshplan_server.base.shell import word


def runbook(request: PlanNodesRequest, reply: PlanNodesResponse) -> Iterator[RunbookStep]:
    """Nobody runs anything to lose a node, so only a drain has steps."""
    if not (nodes := [node for node in reply.nodes if not node.lost]):
        return
    if reply.conclusion == CONCLUSION_INCOMPLETE:
        words = "stop: this plan is incomplete; get what it lacks checked, and plan again"
        yield RunbookStep(kind=pb.RUNBOOK_STEP_KIND_PLAN_AGAIN, description=words)
        return
    alarms = [one.finding for one in reply.findings if one.finding.severity >= SEVERITY_WARNING]
    if blocking := [one for one in alarms if one.remedy == REMEDY_EDIT_FIRST]:
        words = (
            f"stop: first follow the fix for {_codes(blocking)}, and plan again;"
            " to drain all the same, suppress the finding"
        )
        yield RunbookStep(kind=pb.RUNBOOK_STEP_KIND_EDIT, description=words)
        return
    if alarms:
        words = f"decide on {_codes(alarms)}: follow the fix and plan again, or accept it"
        yield RunbookStep(kind=pb.RUNBOOK_STEP_KIND_DECIDE, description=words)
    if request.nomad_address:
        command = f"export NOMAD_ADDR={word(request.nomad_address)}"
        yield _step(pb.RUNBOOK_STEP_KIND_PREPARE, "name the Nomad that was read", command)
    yield from _drain(nodes, reply.target.region, ignore_system=request.ignore_system)
    for command in dict.fromkeys(one.command for one in alarms if one.remedy == REMEDY_AFTERWARDS):
        words = "if the deadline stopped batch work that is to run again, evaluate its job"
        yield _step(pb.RUNBOOK_STEP_KIND_FOLLOW_UP, words, command)
    words = "a drained node stays ineligible until you run `nomad node eligibility -enable` on it"
    yield RunbookStep(kind=pb.RUNBOOK_STEP_KIND_FOLLOW_UP, description=words)


def _drain(nodes: list[LeavingNode], region: str, *, ignore_system: bool) -> Iterator[RunbookStep]:
    """The nodes drain in turn, since drains that run together can hang until their deadline."""
    scope = [] if region in ("", "global") else [f"-region={region}"]

    def command(verb: str, node: LeavingNode, *flags: str) -> str:
        return " ".join([f"nomad node {verb}", *map(word, [*scope, *flags, node.id])])

    names = {node.id: node.name or node.id[:8] for node in nodes}
    for node in nodes[1:]:
        words = f"keep successors off node {names[node.id]}"
        yield _step(pb.RUNBOOK_STEP_KIND_PREPARE, words, command("eligibility", node, "-disable"))
    flags = ["-enable", "-yes", *(["-ignore-system"] if ignore_system else [])]
    for node in nodes:
        words = f"drain node {names[node.id]}, and wait until that has ended"
        yield _step(pb.RUNBOOK_STEP_KIND_DRAIN, words, command("drain", node, *flags))


def _step(kind: pb.RunbookStepKind.ValueType, description: str, command: str) -> RunbookStep:
    return RunbookStep(kind=kind, description=description, command=command)


def _codes(findings: list[Finding]) -> str:
    return ", ".join(dict.fromkeys(one.code for one in findings))
