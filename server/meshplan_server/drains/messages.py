"""Writes the groups and the nodes of a forecast as the reply's messages."""

from collections.abc import Sequence

from meshplan.v1 import nodes_pb2 as pb
from meshplan.v1.fit_pb2 import FIT_VERDICT_FITS
from meshplan_server.cluster.inventory import Nodes
from meshplan_server.cluster.records import Node
from meshplan_server.displacement.group_forecast import GroupForecast
from meshplan_server.displacement.outages import Outages
from meshplan_server.findings.displaced import AnyNodeLost, NodesLeave
from meshplan_server.findings.left_behind import data_left_behind
from meshplan_server.fit.wording import MOST_KINDS
from meshplan_server.pipeline.plan import summary_of
from meshplan_server.reply.fit import eviction_of, ruled_out_of


def write_change(plan: NodesLeave, nodes: Nodes, reply: pb.PlanNodesResponse) -> None:
    change = plan.forecast.change
    named = sorted((nodes[one] for one in change.named), key=lambda node: (node.label, node.id))
    reply.nodes.extend(_leaving(node, lost=node.id in change.lost) for node in named)
    for forecast, group in zip(plan.groups, _groups(plan.groups, plan.outages), strict=True):
        group.ways_to_fit.extend(plan.ways_to_fit.get(forecast, ()))
        reply.groups.append(group)
    reply.waits_for_deadline = any(one.waits_because for one in plan.groups)


def write_losses(plan: AnyNodeLost, nodes_tried: int, reply: pb.PlanNodesResponse) -> None:
    reply.nodes_tried = nodes_tried
    for loss in plan.losses:
        node, groups = _leaving(loss.node, lost=True), _groups(loss.groups, plan.outages)
        reply.losses.add(node=node, verdict=loss.verdict, groups=groups)


def _leaving(node: Node, *, lost: bool) -> pb.LeavingNode:
    return pb.LeavingNode(id=node.id, name=node.name or "", lost=lost)


def _groups(forecasts: Sequence[GroupForecast], outages: Outages) -> list[pb.DisplacedGroup]:
    written, down = [], outages.of(forecasts)
    for one in forecasts:
        group = pb.DisplacedGroup(
            job=summary_of(one.group.job.job),
            name=one.group.name,
            verdict=one.verdict,
            running_before=one.running_before,
            running_after=one.running_after,
            fewest_running=one.fewest_running,
            allocation_ids=sorted(allocation.id for allocation in one.on_the_nodes),
            reasons=dict.fromkeys(one.notes),
            evictions=map(eviction_of, one.evictions),
            waits_because=one.waits_because,
            data_left_behind=data_left_behind(one),
        )
        for demand, fit in one.outcomes[:1] if one.verdict != FIT_VERDICT_FITS else ():
            kinds = fit.ruled_out[:MOST_KINDS]
            group.ruled_out.extend(ruled_out_of(demand.side, kind) for kind in kinds)
        for outage in down.get(one, ()):
            callers = group.outages.add(service=outage.service, lasts=outage.lasts).callers
            for call in outage.calls:
                job = outages.mesh.members[call.site.job].summary
                callers.add(service=call.caller, job=job, group=call.site.group)
        written.append(group)
    return written
