"""One set of requests for every client, and what the planner answers to them."""

import json

from meshplan.v1 import plan_service_pb2 as api
from meshplan.v1.audit_pb2 import AuditRegistrationsRequest
from meshplan.v1.nodes_pb2 import PlanNodesRequest
from meshplan.v1.report_pb2 import RENDER_FORMAT_MARKDOWN
from meshplan_server.api import methods
from tests.audit.world import stored
from tests.clients.drivers import Outcome, Rpc
from tests.fit.clusters import allocation, cluster, group, job, node
from tests.rpc.running import AFTER, BEFORE
from tests.support import EXAMPLES, example, job_input, parse

BAD = job_input('job "ü" {\n  gruop "b" {}\n}\n', "schön.hcl")
_REPORTS = ("expose-lost", "system-upstream", "system-service-removed", "untouched-gateway")
_PAIRS = [
    {"current": job_input(example(name, "before")), "desired": job_input(example(name, "after"))}
    for name in _REPORTS
]
_DEPLOYED = job_input((EXAMPLES.parent / "deploy" / "meshplan.nomad.hcl").read_text())
_DEPLOYED.file.variables["image"] = "meshplan:0.1.0"
AUDIT = {
    "jobs": [AFTER],
    "cluster": {"allocations_json": "[]"},
    "consul": {"services_json": '{"db": {"ID": "db", "Service": "db"}}'},
}
_MARKDOWN = {"format": RENDER_FORMAT_MARKDOWN}
_FLEET = [
    api.PlanFleetRequest(options={"render": _MARKDOWN}),
    *(api.PlanFleetRequest(file=pair) for pair in [*_PAIRS, {"desired": BAD}]),
]
_ON_A_CLUSTER = [
    api.PlanFleetRequest(options={"cluster": cluster([node(0)])}),
    api.PlanFleetRequest(file={"current": _DEPLOYED, "unmanaged": True}),
    *(
        api.PlanFleetRequest(file={"desired": job_input(job(group(memory=600), name=name))})
        for name in "ab"
    ),
]
_GATE = {"fail_on": ["FAIL_ON_CHANGE"], "strict": True}
_ENTRY = {"code": "no-access", "what": "the jobs of another team", "why": "they are elsewhere"}
_NOTES = api.PlanFleetRequest(notes={"not_checked": [_ENTRY]})
_ROUTED = {
    "current": job_input(example("route-in-rollout", "before")),
    "desired": job_input(example("route-in-rollout", "after")),
}
_TRAEFIK = {"version": "3.7", "prefix": "traefik.", "entry_points": ["web"]}
_TYPED = job_input(parse(_DEPLOYED).job)
NODES = {
    "jobs": [{"job": job_input(job(group(count=2, memory=600)))}],
    "cluster": cluster([node(0), node(1)], [allocation(on, on, 600) for on in range(2)]),
}
_STORED = [job_input(json.dumps(stored(job(group(count=n + 1)), n))) for n in range(2)]
_REVERT = {"current": _STORED[1], "desired": _STORED[0], "revert": {"version": 0}, "submission": {}}
_RELEASE = [{"current": _STORED[1]}, {"desired": job_input(job(group(), name="new"))}]

GOOD_CALLS = [
    Rpc("ParseJob", [api.ParseJobRequest(job=_DEPLOYED)]),
    Rpc("ParseJob", [api.ParseJobRequest(job=BAD)]),
    *(Rpc("PlanUpdate", [api.PlanUpdateRequest(**pair)]) for pair in _PAIRS),
    Rpc("PlanUpdate", [api.PlanUpdateRequest(desired=_TYPED)]),
    Rpc("PlanUpdate", [api.PlanUpdateRequest(**_REVERT)]),
    Rpc("PlanFleet", [api.PlanFleetRequest(file={**one, "submission": {}}) for one in _RELEASE]),
    Rpc("ListRegistrations", [api.ListRegistrationsRequest(job=_TYPED)]),
    Rpc("DiffRegistrations", [api.DiffRegistrationsRequest(current=BEFORE, desired=AFTER)]),
    Rpc("AuditRegistrations", [AuditRegistrationsRequest(**AUDIT)]),
    Rpc("AuditRegistrations", [AuditRegistrationsRequest(**AUDIT, render=_MARKDOWN)]),
    Rpc("PlanFleet", _FLEET),
    Rpc("PlanFleet", _ON_A_CLUSTER),
    Rpc("PlanFleet", [api.PlanFleetRequest(options={"gate": _GATE}), _NOTES]),
    Rpc("PlanUpdate", [api.PlanUpdateRequest(desired=AFTER, gate=_GATE, not_checked=[_ENTRY])]),
    Rpc("ParseJob", [api.ParseJobRequest(job=AFTER, gate=_GATE)]),
    Rpc("PlanUpdate", [api.PlanUpdateRequest(**_ROUTED, traefik=_TRAEFIK)]),
    Rpc(
        "PlanFleet",
        [api.PlanFleetRequest(options={"traefik": _TRAEFIK}), api.PlanFleetRequest(file=_ROUTED)],
    ),
    Rpc("PlanNodes", [PlanNodesRequest(**NODES, drain=["node-0"], render=_MARKDOWN)]),
    Rpc("PlanNodes", [PlanNodesRequest(**NODES, lose_any=True)]),
    Rpc("ExplainFinding", [api.ExplainFindingRequest(code="service-gap")]),
    Rpc("GetVersion", [api.GetVersionRequest()]),
]
BAD_CALLS = [
    Rpc("ExplainFinding", [api.ExplainFindingRequest(code="service-gab")]),
    Rpc("PlanUpdate", [api.PlanUpdateRequest(current=BEFORE, desired=BAD)]),
    Rpc("PlanUpdate", [api.PlanUpdateRequest()]),
    Rpc("PlanUpdate", [api.PlanUpdateRequest(desired=AFTER, traefik={"version": "latest"})]),
    Rpc("ParseJob", [api.ParseJobRequest(job=AFTER, traefik={"entry_points": [":80"]})]),
    Rpc("PlanFleet", [api.PlanFleetRequest(options={"traefik": {"prefix": "a b"}})]),
    Rpc("AuditRegistrations", [AuditRegistrationsRequest()]),
    Rpc("PlanNodes", [PlanNodesRequest(**NODES, lose=["node-2"])]),
    Rpc("PlanFleet", [api.PlanFleetRequest(options={"target": {"nomad_version": "latest"}})]),
]


def in_process(call):
    method = methods.METHODS[call.method]
    with Outcome() as outcome:
        streams = call.method == "PlanFleet"
        outcome.replies += method(iter(call.requests)) if streams else [method(*call.requests)]
    return outcome
