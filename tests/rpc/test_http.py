"""What a caller sees over HTTP, by the Connect protocol."""

import base64
import gzip
import json
import socket

import pytest
from google.protobuf import json_format

from meshplan.v1 import plan_service_pb2 as api
from meshplan.v1.diagnostic_pb2 import InvalidInput
from meshplan_server.api.methods import METHODS
from meshplan_server.rpc.http_connections import Connection
from tests.rpc.posting import WITH_HTTP, answer_on, as_json, begin, enveloped, opened, post
from tests.rpc.running import AFTER, BEFORE, LocalServer, eventually
from tests.rpc.test_cancelling import UPDATE, Spinner
from tests.rpc.test_service import TOO_LARGE, raising
from tests.support import job_input, plan

FLEET = [
    api.PlanFleetRequest(options={"render": {"format": "RENDER_FORMAT_TEXT"}}),
    api.PlanFleetRequest(file={"current": BEFORE, "desired": AFTER}),
    api.PlanFleetRequest(file={"desired": job_input('job "a" {', "bad.hcl")}),
]
STREAM = {"content_type": "application/connect+proto"}


@pytest.fixture(scope="module")
def server():
    with LocalServer(**WITH_HTTP, max_message_mib=1) as server:
        yield server


def test_a_reply_is_the_planners_in_json_and_in_binary(server):
    expected = plan(BEFORE, AFTER)
    assert post(server, "PlanUpdate", as_json(UPDATE)).json == as_json(expected)
    binary = post(
        server, "PlanUpdate", UPDATE.SerializeToString(), content_type="application/proto"
    )
    assert api.PlanUpdateResponse.FromString(binary.body) == expected
    record = server.records[-1]
    assert (record["protocol"], record["method"], record["code"]) == ("http", "PlanUpdate", "OK")
    assert record["request_id"] == binary.headers["x-request-id"]
    assert record["request_bytes"] == UPDATE.ByteSize()


@pytest.mark.parametrize("method", METHODS)
def test_every_method_is_served(server, method):
    answer = post(server, method, [] if method == "PlanFleet" else {})
    assert (server.records[-1]["method"], answer.status) in [(method, 200), (method, 400)]


def test_a_typed_job_and_the_other_spelling_of_fields_are_read(server):
    job = post(server, "ParseJob", {"job": as_json(AFTER)}).json["job"]
    typed = json_format.ParseDict({"desired": {"job": job}}, api.PlanUpdateRequest())
    answer = post(server, "PlanUpdate", json_format.MessageToDict(typed) | {"current": None})
    assert answer.json == as_json(METHODS["PlanUpdate"](typed))


def test_a_fleet_is_a_stream_or_one_array_with_one_reply(server):
    expected, whole = list(METHODS["PlanFleet"](iter(FLEET))), api.PlanFleetResponse()
    for reply in expected:
        whole.MergeFrom(reply)
    assert (len(expected) > 1, len(whole.jobs)) == (True, 2)
    assert post(server, "PlanFleet", list(map(as_json, FLEET))).json == as_json(whole)

    body = enveloped(*(one.SerializeToString() for one in FLEET))
    replies, end = opened(post(server, "PlanFleet", body, **STREAM).body)
    assert (list(map(api.PlanFleetResponse.FromString, replies)), end) == (expected, {})

    body = enveloped(*(json.dumps(as_json(one)).encode() for one in FLEET))
    replies, _ = opened(
        post(server, "PlanFleet", body, content_type="application/connect+json").body
    )
    assert list(map(json.loads, replies)) == list(map(as_json, expected))


def test_a_client_that_reads_only_after_it_has_sent_a_whole_fleet_is_answered():
    def echo(requests):
        return (api.PlanFleetResponse(rendered=[one.file.desired.file.text]) for one in requests)

    large = api.PlanFleetRequest(file={"desired": job_input("x" * 2**20)}).SerializeToString()
    with LocalServer(**WITH_HTTP, PlanFleet=echo) as server:
        replies, end = opened(post(server, "PlanFleet", enveloped(*[large] * 24), **STREAM).body)
    assert (len(replies), end) == (24, {})


def test_a_fleet_that_is_cut_short_is_not_planned(server):
    body = enveloped(*(one.SerializeToString() for one in FLEET))[:-1]
    replies, end = opened(post(server, "PlanFleet", body, **STREAM).body)
    assert (replies, end["error"]["code"]) == ([], "invalid_argument")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('{"lvie": {}}', 'request: a PlanUpdateRequest has no field "lvie"; did you mean "live"?'),
        ('{"live": {"wihout_fit": true}}', 'request.live: a Live has no field "wihout_fit"; did'),
        ('{"desired": {"file": {"files": [{}, {"z": 1}]}}}', "request.desired.file.files[1]: a"),
        ('{"live": {}, "live": null}', 'has the key "live" twice'),
        ('{"show_secrets": true, "showSecrets": false}', '"show_secrets" is given twice'),
        ('{"live": true}', "request.live: a Live must be a JSON object"),
        ('{"current": ""}', "request.current: a JobInput must be a JSON object"),
        (
            '{"desired": {"file": {"data": "job \\"a\\" {}"}}}',
            "data: it must be a string in base64",
        ),
        (
            '{"desired": {"file": {"variables": "a=hunter2"}}}',
            "variables: it must be a JSON object",
        ),
        ('{"desired": {"file": {"variables": {"a": 1}}}}', 'variables["a"]: it must be a string'),
        ('{"desired": {"file": {"files": {"text": "hunter2"}}}}', "files: it must be a JSON array"),
        ('{"show_secrets": "no"}', "show_secrets"),
        ('{"gate": {"fail_on": ["EROR"]}}', "EROR"),
        ('{"desired": {"file": {"text": "\\ud800"}}}', "text"),
        ('{"\\ud800": 1}', "has no field"),
        ("[]", "must be a JSON object"),
        ("", "the body is not JSON"),
        ('{"live": {},}', "line 1 column 1"),
        pytest.param("[" * 200_000, "nested too deeply", id="deep"),
    ],
)
def test_json_that_is_not_the_request_is_refused_with_its_place(server, body, message):
    status, code, said = post(server, "PlanUpdate", body.encode()).refusal
    assert (status, code) == (400, "invalid_argument")
    assert message in said
    assert "hunter2" not in said


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ([as_json(FLEET[1]), {"flie": {}}], 'request[1]: a PlanFleetRequest has no field "flie"'),
        (as_json(FLEET[1]), "the body must be a JSON array"),
    ],
)
def test_a_mistake_anywhere_in_a_fleets_array_refuses_the_call(server, body, message):
    status, _, said = post(server, "PlanFleet", body).refusal
    assert (status, message in said) == (400, True)


def test_a_bad_job_has_its_diagnostics_as_the_detail(server):
    bad = job_input('job "a" {\n  gruop "b" {}\n}\n', "bad.hcl")
    answer = post(server, "PlanUpdate", {"desired": as_json(bad)})
    [detail] = answer.json["details"]
    [diagnostic] = InvalidInput.FromString(base64.b64decode(detail["value"] + "==")).diagnostics
    assert detail["type"] == "meshplan.v1.InvalidInput"
    assert answer.refusal == (400, "invalid_argument", f"bad.hcl:2:3: {diagnostic.message}")


@pytest.mark.parametrize("fault", [KeyError("hunter2"), SystemExit(1), TimeoutError("hunter2")])
def test_a_fault_is_internal_and_the_server_lives_on(fault):
    with LocalServer(**WITH_HTTP, PlanUpdate=raising(fault), max_calls=1) as server:
        answer = post(server, "PlanUpdate", {}, x_request_id="mine")
        assert answer.refusal == (500, "internal", "meshplan failed on request mine; this is a bug")
        assert post(server, "GetVersion", {}).status == 200
    assert server.records[0]["fault"] == type(fault).__name__
    assert "hunter2" not in repr(server.records)


def test_a_reply_is_not_held_back_to_fill_a_packet(server, monkeypatch):
    sockets = []
    monkeypatch.setattr(
        Connection, "has_call", lambda one: sockets.append(one.transport.get_extra_info("socket"))
    )
    with begin(server, "GetVersion", b"{", length=2):
        [accepted] = eventually(lambda: sockets)
        assert accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
    eventually(lambda: server.counters.in_flight == 0)


def test_gzip_works_both_ways(server):
    body = gzip.compress(json.dumps(as_json(UPDATE)).encode())
    headers = {"content_encoding": "gzip", "accept_encoding": "gzip"}
    answer = post(server, "PlanUpdate", body, **headers)
    assert json.loads(gzip.decompress(answer.body)) == as_json(plan(BEFORE, AFTER))


def test_an_oversized_request_names_the_setting_however_it_comes(server):
    refusal, most = (429, "resource_exhausted", TOO_LARGE.format(1)), b"{}".ljust(2**20)
    assert post(server, "GetVersion", most).status == 200
    assert post(server, "GetVersion", most + b" ").refusal == refusal
    assert post(server, "GetVersion", most * 20, connection="close").refusal == refusal
    assert (
        post(server, "GetVersion", gzip.compress(most * 2), content_encoding="gzip").refusal
        == refusal
    )
    unsent = begin(server, "GetVersion", b"", "Expect: 100-continue", length=2**40)
    assert answer_on(unsent).refusal == refusal

    def chunked(method, body, **headers):
        chunks = b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body)
        return post(
            server, method, chunks, content_length=None, transfer_encoding="chunked", **headers
        )

    assert chunked("GetVersion", most + b" ").refusal == refusal
    _, end = opened(chunked("PlanFleet", enveloped(*[most[:400_000]] * 3), **STREAM).body)
    assert end["error"]["message"] == TOO_LARGE.format(1)


@pytest.mark.parametrize(
    ("settings", "headers", "message"),
    [
        ({}, {"connect_timeout_ms": "300"}, "Request timed out"),
        ({"call_timeout": 0.3}, {}, "the call outlasted the server's --call-timeout of 0.3 s"),
    ],
)
def test_work_stops_at_a_deadline(settings, headers, message):
    with LocalServer(**WITH_HTTP, **settings, PlanUpdate=(spinner := Spinner())) as server:
        answer = post(server, "PlanUpdate", {}, **headers)
        assert answer.refusal == (504, "deadline_exceeded", message)
        spinner.assert_stops(server)
    assert server.records[0]["code"] == "DEADLINE_EXCEEDED"


@pytest.mark.parametrize(
    "request_",
    [
        ("PlanUpdate", b"{}"),
        ("PlanFleet", enveloped(b""), "Content-Type: application/connect+proto"),
    ],
    ids=["one job", "fleet"],
)
def test_work_stops_when_the_caller_hangs_up(request_):
    spinner = Spinner()
    with LocalServer(**WITH_HTTP, PlanUpdate=spinner, PlanFleet=spinner.stream) as server:
        with begin(server, *request_):
            eventually(lambda: spinner.rounds)
        spinner.assert_stops(server)
    assert server.records[0]["code"] == "CANCELLED"


def test_a_drain_ends_work_that_outlasts_the_grace():
    with LocalServer(**WITH_HTTP, PlanUpdate=(spinner := Spinner()), grace=0.1) as server:
        call = begin(server, "PlanUpdate", b"{}")
        eventually(lambda: spinner.rounds)
        server.drain()
        assert answer_on(call).refusal[:2] == (503, "unavailable")
        spinner.assert_stops(server)
        with pytest.raises(ConnectionRefusedError):
            post(server, "GetVersion", {})
