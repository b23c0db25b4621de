"""No caller, idle or slow, keeps the others out."""

import queue
import threading
import time
from contextlib import ExitStack, suppress

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from meshplan.v1 import plan_service_pb2 as api
from meshplan.v1.plan_service_pb2_grpc import PlanServiceStub
from meshplan_server.rpc import server as server_module
from meshplan_server.rpc import slots
from meshplan_server.rpc.turns import CALLS_COMPUTING
from tests.rpc.running import AFTER, PATIENCE, SERVING, LocalServer, OpenFleet, eventually, health
from tests.rpc.test_cancelling import UPDATE, Spinner

Code = grpc.StatusCode
PARSE = api.ParseJobRequest(job=AFTER)
PATHS = (
    "/meshplan.v1.PlanService/PlanUpdate",
    "/meshplan.v1.PlanService/PlanFleet",
    "/grpc.health.v1.Health/Check",
    "/grpc.health.v1.Health/Watch",
    "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
)


def silent_call(server, path):
    """It never sends a request."""
    requests = queue.SimpleQueue()
    call = server.channel.stream_stream(path)(iter(requests.get, None), timeout=PATIENCE)
    if not call.add_callback(lambda: requests.put(None)):
        requests.put(None)
    return call


def watch(server, service=""):
    request = health_pb2.HealthCheckRequest(service=service)
    return health_pb2_grpc.HealthStub(server.channel).Watch(request, timeout=PATIENCE)


def ending(call):
    return call.code(), call.details()


def test_a_call_that_sends_nothing_ends_at_the_idle_timeout():
    with LocalServer(idle_timeout=0.5) as server:
        watching = watch(server)
        assert next(watching).status == SERVING
        endings = set(map(ending, [silent_call(server, path) for path in PATHS]))
        cause = "the caller was silent for the server's --idle-timeout of 0.5 s"
        assert endings == {(Code.DEADLINE_EXCEEDED, cause)}
        assert watching.is_active(), "a watch waits for the server"
        eventually(lambda: len(server.records) == 2)
    assert [record["code"] for record in server.records] == ["DEADLINE_EXCEEDED"] * 2
    assert server.counters.in_flight == 0


def test_a_caller_that_reads_no_reply_is_idle_too():
    def endless(_):
        while True:
            yield api.PlanFleetResponse(rendered=["x" * 2**20])

    with LocalServer(PlanFleet=endless, idle_timeout=0.2) as server:
        unread = OpenFleet(server.channel)
        [record] = eventually(lambda: server.records)
        assert (record["code"], server.counters.in_flight) == ("DEADLINE_EXCEEDED", 0)
        unread.call.cancel()


def test_the_servers_own_deadline_stops_work_and_watches():
    spinner = Spinner()
    with LocalServer(PlanUpdate=spinner, call_timeout=1, idle_timeout=0.7) as server:
        calls = [server.stub.PlanUpdate.future(UPDATE), watching := watch(server)]
        next(watching)
        cause = "the call outlasted the server's --call-timeout of 1 s"
        assert set(map(ending, calls)) == {(Code.DEADLINE_EXCEEDED, cause)}
        spinner.assert_stops(server)


@pytest.mark.parametrize("path", [*PATHS, "watching"])
def test_idle_calls_give_way_when_every_slot_is_taken(path, monkeypatch):
    monkeypatch.setattr(slots, "_DISPLACEABLE_SECONDS", 0.2)
    monkeypatch.setattr(server_module, "_STANDARD_SLOTS", 4)
    with LocalServer(max_calls=4, idle_timeout=2 * PATIENCE) as server:
        # More than the server has threads.
        idle = [silent_call(server, path) if path in PATHS else watch(server) for _ in range(60)]
        if path not in PATHS:
            for call in idle:
                threading.Thread(target=_read_all, args=[call], daemon=True).start()
        eventually(lambda: sum(call.is_active() for call in idle) == 4)
        time.sleep(0.3)
        assert server.stub.ParseJob(PARSE).nomad_json
        assert health(server.channel) == next(watch(server)).status == SERVING
        assert ProtoReflectionDescriptorDatabase(server.channel).get_services()
        eventually(lambda: sum(call.is_active() for call in idle) == 3)
        ended = {ending(call) for call in idle if not call.is_active()}
    displaced = (Code.RESOURCE_EXHAUSTED, "the server is busy with 4 calls, and this one was idle")
    assert displaced in ended


def _read_all(call):
    with suppress(grpc.RpcError):
        list(call)


def test_a_call_that_computes_keeps_its_slot(monkeypatch):
    monkeypatch.setattr(slots, "_DISPLACEABLE_SECONDS", 0)
    with LocalServer(PlanUpdate=(spinner := Spinner()), max_calls=1) as server:
        slow = server.stub.PlanUpdate.future(UPDATE)
        eventually(lambda: spinner.rounds)
        assert server.stub.ParseJob.future(PARSE).code() == Code.RESOURCE_EXHAUSTED
        assert slow.cancel()


def test_health_knows_no_other_service_and_no_other_request():
    with LocalServer() as server:
        unknown = health_pb2.HealthCheckResponse.SERVICE_UNKNOWN
        assert next(watch(server, "other")).status == unknown
        check = server.channel.unary_unary(PATHS[2])
        assert check.future(b"\n\x05other").code() == Code.NOT_FOUND
        assert check.future(b"\xff").code() == Code.INVALID_ARGUMENT


def test_a_fifth_call_waits_for_a_turn_and_a_health_check_does_not():
    with LocalServer(PlanUpdate=(spinner := Spinner())) as server, ExitStack() as stack:
        slow = [server.stub.PlanUpdate.future(UPDATE) for _ in range(CALLS_COMPUTING)]
        for call in slow:
            stack.callback(call.cancel)
        eventually(lambda: spinner.running == CALLS_COMPUTING)
        fifth = server.stub.ParseJob.future(PARSE)
        eventually(lambda: server.counters.in_flight == CALLS_COMPUTING + 1)
        assert health(server.channel) == SERVING
        assert not fifth.done()
        slow[0].cancel()
        assert fifth.result(PATIENCE).nomad_json


def test_fleets_that_wait_for_their_callers_hold_no_turn():
    with LocalServer() as server:
        fleets = [OpenFleet(server.channel) for _ in range(CALLS_COMPUTING + 1)]
        eventually(lambda: server.counters.in_flight == len(fleets))
        assert server.stub.ParseJob(PARSE, timeout=PATIENCE).nomad_json
        assert all(fleet.finish() for fleet in fleets)


def test_a_client_may_ping_while_it_has_no_call():
    """Left to its defaults, gRPC hangs up at the fourth ping."""
    options = {
        "grpc.keepalive_time_ms": 1000,
        "grpc.keepalive_permit_without_calls": 1,
        "grpc.http2.max_pings_without_data": 0,
    }
    with LocalServer() as server, grpc.insecure_channel(server.address, [*options.items()]) as one:
        PlanServiceStub(one).ParseJob(PARSE)
        time.sleep(5)
        PlanServiceStub(one).ParseJob(PARSE)
    assert len({record["peer"] for record in server.records}) == 1
