"""What any gRPC client sees, with gRPC's default limits."""

import grpc
import pytest
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from grpc_status import rpc_status

from meshplan import InvalidInputError
from meshplan.v1 import plan_service_pb2 as api
from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_WARNING, Diagnostic, InvalidInput
from meshplan_server.api import methods
from meshplan_server.rpc import slots
from tests.rpc.running import (
    AFTER,
    BEFORE,
    PATIENCE,
    SERVING,
    LocalServer,
    OpenFleet,
    eventually,
    health,
)
from tests.support import job_input, plan

Code = grpc.StatusCode
UPDATE = api.PlanUpdateRequest(current=BEFORE, desired=AFTER)
TOO_LARGE = "the request is larger than the server's --max-message-mib of {}"


@pytest.fixture(scope="module")
def server():
    with LocalServer() as server:
        yield server


def failure(method, *arguments, **options):
    with pytest.raises(grpc.RpcError) as caught:
        method(*arguments, **options)
    return caught.value


def invalid_input(error):
    assert error.code() == Code.INVALID_ARGUMENT
    [detail] = rpc_status.from_call(error).details
    invalid = InvalidInput()
    assert detail.Unpack(invalid)
    return invalid


def raising(error):
    def method(_):
        raise error

    return method


def test_a_reply_is_the_planners(server):
    assert server.stub.PlanUpdate(UPDATE) == plan(BEFORE, AFTER)
    requests = [api.PlanFleetRequest(file={"current": BEFORE, "desired": AFTER})]
    assert OpenFleet(server.channel).finish() == list(methods.METHODS["PlanFleet"](iter(requests)))


@pytest.mark.parametrize("service", ["", "meshplan.v1.PlanService"])
def test_health(server, service):
    assert health(server.channel, service) == SERVING


def test_reflection_describes_every_method(server):
    database = ProtoReflectionDescriptorDatabase(server.channel)
    assert {"meshplan.v1.PlanService", "grpc.health.v1.Health"} < set(database.get_services())
    [service] = database.FindFileContainingSymbol("meshplan.v1.PlanService").service
    assert {method.name for method in service.method} == set(methods.METHODS)


def test_a_bad_job_is_invalid_argument_with_its_place(server):
    bad = job_input('job "a" {\n  gruop "b" {}\n}\n', "bad.hcl")
    error = failure(server.stub.PlanUpdate, api.PlanUpdateRequest(desired=bad))
    [diagnostic] = invalid_input(error).diagnostics
    assert (diagnostic.input, diagnostic.range.file) == ("desired", "bad.hcl")
    assert error.details() == f"bad.hcl:2:3: {diagnostic.message}"


@pytest.mark.parametrize("length", [1, 30, 100, 180, 5000])
def test_any_number_of_diagnostics_fits_default_header_limits(length):
    text = "語" * length
    one = {"message": text, "fix": text, "source_line": text, "range": {"file": text, "line": 1}}
    diagnostics = [Diagnostic(severity=SEVERITY_WARNING, **one)] * 200
    diagnostics += [Diagnostic(severity=SEVERITY_ERROR, code="last", **one)]
    longest_id = [("x-request-id", "x" * 64)]
    with LocalServer(PlanUpdate=raising(InvalidInputError(diagnostics, omitted=7))) as server:
        error = failure(server.stub.PlanUpdate, UPDATE, metadata=longest_id)
    invalid = invalid_input(error)
    assert invalid.diagnostics[0].code == "last"
    assert len(invalid.diagnostics) + invalid.omitted == 208
    # gRPC refuses only at random just over its limit, so count as HTTP/2 does.
    details = dict(error.trailing_metadata())["grpc-status-details-bin"]
    assert len(details) * 4 / 3 + len(error.details().encode()) * 3 + 64 + 6 * 56 < 8192


def test_bytes_that_are_no_request_are_invalid_argument(server):
    method = server.channel.unary_unary("/meshplan.v1.PlanService/PlanUpdate")
    assert invalid_input(failure(method, b"\xff\xff")).diagnostics[0].code == "malformed-request"


def test_bad_input_in_a_stream_is_invalid_argument(server):
    request = api.PlanFleetRequest(options={"target": {"nomad_version": "latest"}})
    assert invalid_input(failure(list, server.stub.PlanFleet(iter([request])))).diagnostics


@pytest.mark.parametrize("fault", [KeyError("hunter2"), MemoryError("hunter2"), SystemExit(1)])
def test_a_fault_is_internal_and_the_server_lives_on(fault):
    with LocalServer(PlanUpdate=raising(fault), PlanFleet=raising(fault), max_calls=1) as server:
        errors = [
            failure(server.stub.PlanUpdate, UPDATE),
            failure(OpenFleet(server.channel).finish),
        ]
        assert server.stub.ParseJob(api.ParseJobRequest(job=AFTER)).nomad_json
    for error, record in zip(errors, server.records[:2], strict=True):
        assert error.code() == Code.INTERNAL
        assert (
            error.details() == f"meshplan failed on request {record['request_id']}; this is a bug"
        )
        assert (record["level"], record["fault"]) == ("error", type(fault).__name__)
    assert "hunter2" not in repr(server.records)


@pytest.mark.parametrize(("sent", "kept"), [("a-1.b", True), ('a"b', False), ("a" * 65, False)])
def test_a_plain_request_id_is_kept_and_any_other_replaced(server, sent, kept):
    _, call = server.stub.PlanUpdate.with_call(UPDATE, metadata=[("x-request-id", sent)])
    returned = dict(call.trailing_metadata())["x-request-id"]
    assert server.records[-1]["request_id"] == returned
    assert (returned == sent) is kept


def test_messages_up_to_64_mib_are_read_and_larger_ones_refused():
    def of_size(size):
        return api.PlanUpdateRequest(cluster={"nodes_json": " " * (size - 10)})

    with LocalServer(PlanUpdate=lambda _: api.PlanUpdateResponse()) as server:
        server.stub.PlanUpdate(of_size(64 * 2**20))
        assert server.records[-1]["request_bytes"] == 64 * 2**20
        error = failure(server.stub.PlanUpdate, of_size(64 * 2**20 + 1))
        assert (error.code(), error.details()) == (Code.RESOURCE_EXHAUSTED, TOO_LARGE.format(64))
        server.stub.PlanUpdate(UPDATE)


def test_a_message_of_over_twice_the_limit_is_not_even_read():
    with LocalServer(max_message_mib=1) as server:
        request = api.PlanUpdateRequest(cluster={"nodes_json": " " * 2**21})
        assert failure(server.stub.PlanUpdate, request).code() == Code.RESOURCE_EXHAUSTED
    assert sum(record["request_bytes"] for record in server.records) == 0


def test_the_65th_call_is_refused_while_health_still_answers(monkeypatch):
    monkeypatch.setattr(slots, "_DISPLACEABLE_SECONDS", PATIENCE)
    with LocalServer() as server:
        held = [OpenFleet(server.channel) for _ in range(64)]
        eventually(lambda: server.counters.in_flight == 64)
        assert failure(server.stub.PlanUpdate, UPDATE).code() == Code.RESOURCE_EXHAUSTED
        assert health(server.channel) == SERVING
        assert held.pop().finish()[-1].summary.changed == 1
        assert server.stub.PlanUpdate(UPDATE).groups
        for fleet in held:
            fleet.call.cancel()
        eventually(lambda: server.counters.in_flight == 0)
