"""Each caller gets a share of a full worker, over gRPC and HTTP alike."""

import itertools
import threading
from contextlib import ExitStack, suppress

import grpc
import pytest

from meshplan import ServiceError
from meshplan.v1 import plan_service_pb2 as api
from meshplan.v1.plan_service_pb2_grpc import PlanServiceStub
from meshplan_server.rpc import http_connections, slots
from meshplan_server.rpc.access import Access
from meshplan_server.rpc.settings import Settings
from meshplan_server.rpc.shares import circles_of
from meshplan_server.rpc.turns import CALLS_COMPUTING, Turn, Turns
from meshplan_server.rpc.wire import Wire
from tests.rpc.posting import WITH_HTTP, answer_on, begin, connect, enveloped, post
from tests.rpc.running import PATIENCE, LocalServer, eventually, new_channel
from tests.rpc.test_cancelling import UPDATE, Spinner
from tests.rpc.test_crowding import PARSE, ending

BUSY = "the server is busy with {} calls"
OVER_SHARE = f"{BUSY}, and this caller had more than its share"
WITH_TOKENS = Access(token_digests=(b"any",))


@pytest.fixture
def nobody_lags(monkeypatch):
    monkeypatch.setattr(slots, "_DISPLACEABLE_SECONDS", 10 * PATIENCE)


def caller(host="127.0.0.1", port=1, certificate=b"", access=WITH_TOKENS, **headers):
    given = [(name.replace("_", "-"), value) for name, value in headers.items()]
    return circles_of(Wire("grpc", given, f"ipv4:{host}:{port}", certificate, None), access)


def through_sidecar(service, port, claimed="none"):
    entries = [
        f"By=spiffe://dc/svc/meshplan;URI=spiffe://dc/svc/{one}" for one in (claimed, service)
    ]
    return caller(port=port, x_forwarded_client_cert=",".join(entries))


def slots_won(holders, newcomer):
    """How many slots one caller gets, once the holders have taken all."""
    full = slots.Slots(len(holders), Settings())
    for circles in holders:
        full.take(slots.Hold(circles, lambda *_: None))
    for won in range(len(holders) + 1):
        try:
            full.take(slots.Hold(newcomer, lambda *_: None))
        except ServiceError:
            return won
    raise AssertionError("the newcomer displaces its own calls")


@pytest.mark.usefixtures("nobody_lags")
@pytest.mark.parametrize(
    ("holder", "newcomer", "won"),
    [
        pytest.param(lambda n: caller(), caller(), 0, id="the same connection"),
        pytest.param(lambda n: caller(), caller(port=2), 4, id="another connection"),
        pytest.param(lambda n: caller(port=n), caller(port=9), 0, id="eight like it"),
        pytest.param(lambda n: caller(port=n), caller("192.0.2.1"), 4, id="another host"),
        pytest.param(
            lambda n: caller(f"192.0.2.{n}"), caller(certificate=b"b"), 4, id="certificate"
        ),
        pytest.param(
            lambda n: caller(f"192.0.2.{n}", authorization="bearer" + " " * n + " a"),
            caller(authorization="Bearer b"),
            4,
            id="another token, however the first is spelt",
        ),
        pytest.param(
            lambda n: caller(access=Access(), authorization=f"Bearer {n}"),
            caller(access=Access(), port=2),
            4,
            id="tokens that nobody checks",
        ),
        pytest.param(
            lambda n: through_sidecar("a", port=n, claimed=n),
            through_sidecar("b", port=1),
            4,
            id="another service behind the sidecar",
        ),
        pytest.param(
            lambda n: caller(port=n, x_forwarded_for=f"192.0.2.{n}, 192.0.2.100"),
            caller(x_forwarded_for="192.0.2.200"),
            4,
            id="another client behind a proxy",
        ),
        pytest.param(
            lambda n: through_sidecar(n, port=n), caller("192.0.2.1"), 4, id="forged identities"
        ),
        pytest.param(lambda n: caller(port=n % 3), caller(port=9), 2, id="one of four"),
    ],
)
def test_who_counts_as_one_caller(holder, newcomer, won):
    assert slots_won([holder(n) for n in range(8)], newcomer) == won


def test_a_slow_call_never_gives_way_to_a_caller_that_has_more(monkeypatch):
    monkeypatch.setattr(slots, "_DISPLACEABLE_SECONDS", 0)
    full = slots.Slots(3, Settings())
    slow, *others = (slots.Hold(caller(port=port), lambda *_: None) for port in (1, 2, 2, 2, 3))
    slow.idle()
    for hold in (slow, *others[:2]):
        full.take(hold)
    with pytest.raises(ServiceError):
        full.take(others[2])
    full.take(others[3])
    assert [bool(hold.dismissal) for hold in (slow, *others[:2])] == [False, False, True]


def test_a_free_turn_goes_to_the_caller_that_has_the_fewest():
    turns = Turns()
    greedy = [Turn(turns, caller()) for _ in range(CALLS_COMPUTING + 2)]
    late = Turn(turns, caller(port=2))
    for turn in (*greedy, late):
        turns.ask(turn)
    waiting = (late, *greedy[-2:])
    for count, finished in enumerate(greedy[:3]):
        assert [turn.granted.is_set() for turn in waiting] == [n < count for n in range(3)]
        finished.give_back()


def dripping_fleet(channel):
    def requests():
        while not ended.wait(0.1):
            yield api.PlanFleetRequest(notes={})

    ended = threading.Event()
    call = PlanServiceStub(channel).PlanFleet(requests())
    call.add_callback(ended.set)
    return call


@pytest.mark.usefixtures("nobody_lags")
def test_one_connection_with_64_dripping_streams_keeps_nobody_out():
    with LocalServer(**WITH_HTTP) as server, new_channel(server.address) as other:
        fleets = []
        for is_answered in (
            lambda: PlanServiceStub(other).ParseJob(PARSE).nomad_json,
            lambda: post(server, "GetVersion", {}).status == 200,
        ):
            while server.counters.in_flight < 64:
                held = server.counters.in_flight
                fleets.append(dripping_fleet(server.channel))
                eventually(lambda: server.counters.in_flight > held)  # noqa: B023
            assert is_answered()
            eventually(lambda: server.counters.in_flight == 63)
        eventually(lambda: sum(not call.is_active() for call in fleets) == 2)
        ended = {ending(call) for call in fleets if not call.is_active()}
    assert ended == {(grpc.StatusCode.RESOURCE_EXHAUSTED, OVER_SHARE.format(64))}


@pytest.mark.usefixtures("nobody_lags")
def test_a_caller_whose_calls_all_compute_gives_way_too():
    with (
        LocalServer(PlanUpdate=(spinner := Spinner()), max_calls=2) as server,
        new_channel(server.address) as other,
    ):
        calls = [server.stub.PlanUpdate.future(UPDATE) for _ in range(2)]
        eventually(lambda: spinner.running == 2)
        assert PlanServiceStub(other).ParseJob(PARSE).nomad_json
        eventually(lambda: spinner.running == sum(not call.done() for call in calls) == 1)


def test_dripping_on_many_connections_counts_as_idle(monkeypatch):
    """No mark tells these callers apart, and none is ever silent for long."""
    monkeypatch.setattr(slots, "_DISPLACEABLE_SECONDS", 0.5)
    with LocalServer(max_calls=2) as server, ExitStack() as held:
        fleets = [dripping_fleet(held.enter_context(new_channel(server.address))) for _ in range(2)]
        eventually(lambda: server.counters.in_flight == 2)
        eventually(lambda: server.stub.ParseJob.future(PARSE).exception() is None)
        [displaced] = eventually(lambda: [call for call in fleets if not call.is_active()])
        assert displaced.details() == f"{BUSY.format(2)}, and this one was idle"


def test_a_slow_body_gives_way_to_a_call_over_grpc(monkeypatch):
    monkeypatch.setattr(slots, "_DISPLACEABLE_SECONDS", 0.2)
    with LocalServer(**WITH_HTTP, max_calls=1) as server:
        slow = begin(server, "PlanUpdate", b"{", length=100)
        eventually(lambda: server.counters.in_flight)
        eventually(lambda: server.stub.ParseJob.future(PARSE).exception() is None)
        cause = f"{BUSY.format(1)}, and this one was idle"
        assert answer_on(slow).refusal == (429, "resource_exhausted", cause)


def test_a_body_that_drips_ends_at_the_idle_timeout():
    with LocalServer(**WITH_HTTP, idle_timeout=0.3) as server:
        with begin(server, "PlanUpdate", length=10**6) as slow, suppress(ConnectionError):
            eventually(lambda: slow.send(b" ") and server.records)
        assert eventually(lambda: server.records)[0]["code"] == "DEADLINE_EXCEEDED"
        assert server.counters.in_flight == 0


def test_a_caller_that_reads_no_reply_over_http_is_cut_off():
    def endless(_):
        return itertools.repeat(api.PlanFleetResponse(rendered=["x" * 2**20]))

    with LocalServer(**WITH_HTTP, PlanFleet=endless, idle_timeout=0.2) as server:
        headers = ["Content-Type: application/connect+proto"]
        with begin(server, "PlanFleet", enveloped(b""), *headers):
            [record] = eventually(lambda: server.records)
        assert (record["code"], server.counters.in_flight) == ("DEADLINE_EXCEEDED", 0)


def is_closed(connection):
    with suppress(ConnectionResetError):
        return connection.recv(1) == b""
    return True


def test_a_connection_whose_headers_never_end_is_closed():
    with LocalServer(**WITH_HTTP, idle_timeout=0.2) as server, connect(server) as connection:
        connection.sendall(b"POST /meshplan.v1.PlanService/GetVersion HTTP/1.1\r\nHost: ")
        assert is_closed(connection)


def test_connections_without_a_call_are_limited_and_spare_those_with_one(monkeypatch):
    monkeypatch.setattr(http_connections, "_MOST_WITHOUT_CALL", 2)
    with LocalServer(**WITH_HTTP, idle_timeout=2 * PATIENCE) as server, ExitStack() as held:
        call = begin(server, "GetVersion", b"{", length=2)
        eventually(lambda: server.counters.in_flight)
        silent = [held.enter_context(connect(server)) for _ in range(5)]
        assert all(map(is_closed, silent[:3]))
        assert post(server, "GetVersion", {}).status == 200
        call.sendall(b"}")
        assert answer_on(call).status == 200
