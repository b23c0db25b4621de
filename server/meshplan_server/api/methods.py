"""The service's methods as pure functions, for the gRPC server and for in-process use alike.

They read no cluster, and raise ServiceError for a request that sets `live`; see `live.py`. Bad
input raises InvalidInputError. What only one method needs is imported when it is called.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from meshplan.v1 import plan_service_pb2 as api
from meshplan.v1.audit_pb2 import AuditRegistrationsRequest, AuditRegistrationsResponse
from meshplan.v1.nodes_pb2 import PlanNodesRequest, PlanNodesResponse
from meshplan_server import render
from meshplan_server.api.one_job import (
    diff_registrations,
    list_registrations,
    parse_job,
    plan_update,
)
from meshplan_server.cluster.inventory import Inventory
from meshplan_server.findings import catalog
from meshplan_server.intake.others import Decoded, refuse_live
from meshplan_server.nomad import versions


def audit_registrations(
    request: AuditRegistrationsRequest, inventory: Inventory | None = None
) -> AuditRegistrationsResponse:
    from meshplan_server import audit

    refuse_live(request)
    render.check_options(request.render)
    reply = audit.audit_registrations(request, inventory)
    reply.cluster_index = request.cluster.index
    reply.rendered = render.render_audit(reply, request.render)
    return reply


def plan_fleet(
    requests: Iterable[api.PlanFleetRequest],
    *,
    read_ahead: bool = False,
    decoded: Decoded | None = None,
) -> Iterator[api.PlanFleetResponse]:
    from meshplan_server import fleet

    return fleet.plan_fleet(requests, read_ahead=read_ahead, decoded=decoded)


def plan_nodes(
    request: PlanNodesRequest,
    decoded: Decoded | None = None,
    show_progress: Callable[[str], None] = lambda _: None,
) -> PlanNodesResponse:
    from meshplan_server import drains

    refuse_live(request)
    render.check_options(request.render)
    reply = drains.plan_nodes(request, decoded, show_progress)
    reply.rendered = render.render_nodes(reply, request.render)
    return reply


def explain_finding(request: api.ExplainFindingRequest) -> api.ExplainFindingResponse:
    known = catalog.explanations()
    if request.code:
        catalog.require_known(request.code, known, "code")
    chosen = [known[request.code]] if request.code else known.values()
    return api.ExplainFindingResponse(explanations=chosen)


def get_version(request: api.GetVersionRequest) -> api.GetVersionResponse:
    from importlib.metadata import version

    return api.GetVersionResponse(
        version=version("meshplan"),
        default_nomad_version=str(versions.DEFAULT),
        oldest_nomad_version=str(versions.OLDEST),
        newest_nomad_version=str(versions.NEWEST),
        measured_nomad_versions=map(str, versions.MEASURED),
    )


# By the RPC's name. A streaming method takes an iterator and returns one.
METHODS: dict[str, Callable[[Any], Any]] = {
    "ParseJob": parse_job,
    "PlanUpdate": plan_update,
    "ListRegistrations": list_registrations,
    "DiffRegistrations": diff_registrations,
    "AuditRegistrations": audit_registrations,
    "PlanFleet": plan_fleet,
    "PlanNodes": plan_nodes,
    "ExplainFinding": explain_finding,
    "GetVersion": get_version,
}
