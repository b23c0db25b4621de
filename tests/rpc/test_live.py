"""`serve --live`: whose token reads, which status a failure has, and what health and metrics say.

What is read, and what a caller may learn, is tested in tests/live.
"""

import math
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
import httpx
import pytest
from google.protobuf.json_format import ParseDict

from meshplan import ServiceError
from meshplan.v1 import plan_service_pb2 as api
from meshplan.v1.nodes_pb2 import PlanNodesRequest, PlanNodesResponse
from meshplan_cli.main import main
from meshplan_server.reader import api as reader_api
from meshplan_server.rpc.turns import CALLS_COMPUTING
from tests.live.cluster import refusal, status
from tests.live.site import Site
from tests.rpc.certificates import issue
from tests.rpc.posting import WITH_HTTP, as_json, post
from tests.rpc.running import (
    AFTER,
    NOT_SERVING,
    PATIENCE,
    SERVING,
    LocalServer,
    ServerProcess,
    eventually,
    health,
)
from tests.rpc.test_crowding import watch
from tests.rpc.test_process import METRICS, on_linux
from tests.rpc.test_service import failure, raising
from tests.support import example

Code = grpc.StatusCode
LIVE = api.PlanUpdateRequest(desired=AFTER, live={})
OWN, CALLERS = "servers-own-secret", "callers-secret"
JOB = "/v1/job/shop"


@pytest.fixture
def site(monkeypatch):
    """A stand-in Nomad on a loopback port. `answer_all` replaces every answer of it."""
    with pytest.MonkeyPatch.context() as undone:
        site = Site(undone)
    site.run(example("upstream-port", "before"))
    site.answer_all = None

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            request = httpx.Request("GET", f"http://nomad{self.path}", headers=dict(self.headers))
            answer = (site.answer_all or site.transport.handle_request)(request)
            self.send_response_only(answer.status_code)
            self.end_headers()
            self.wfile.write(answer.read())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as nomad:
        threading.Thread(target=nomad.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("NOMAD_ADDR", f"http://127.0.0.1:{nomad.server_port}")
        monkeypatch.setenv("NOMAD_TOKEN", OWN)
        monkeypatch.delenv("CONSUL_HTTP_ADDR", raising=False)
        monkeypatch.setattr(reader_api, "PAUSES", (0, 0))
        yield site
        nomad.shutdown()


@pytest.fixture
def server(site):
    with LocalServer(**WITH_HTTP, live=True) as server:
        yield server
    assert "secret" not in repr(server.records)


def over_grpc(server, *tokens):
    metadata = [("x-nomad-token", token) for token in tokens]
    call = server.stub.PlanUpdate.future(LIVE, metadata=metadata)
    return call.code().name, call.details()


def over_http(server, *tokens):
    headers = [("X-Nomad-Token", token) for token in tokens]
    reply = post(server, "PlanUpdate", as_json(LIVE), *headers).json
    return reply.get("code", "ok").upper(), reply.get("message", "")


over_both = pytest.mark.parametrize("ask", [over_grpc, over_http])


def tokens_that_read_the_job(site):
    return [request.headers["x-nomad-token"] for request in site.asked(JOB)]


@over_both
def test_the_header_says_whose_token_reads(site, server, ask):
    for sent in ([], [CALLERS], []):
        site.requests.clear()
        assert ask(server, *sent) == ("OK", "")
        # The server's own token also reads the job, for the copy that is kept.
        assert set(tokens_that_read_the_job(site)) - {OWN} == set(sent)


@over_both
def test_a_header_that_is_not_one_token_is_never_taken_for_none(site, server, ask):
    for tokens in ([""], [" "], [CALLERS] * 2, [CALLERS, ""], ["a-secret,b"], ["a secret"]):
        code, message = ask(server, *tokens)
        assert (code, "x-nomad-token" in message) == ("INVALID_ARGUMENT", True), tokens
        assert "secret" not in message
    assert CALLERS not in tokens_that_read_the_job(site)
    assert {one["request_bytes"] for one in server.records if one["event"] == "call"} == {0}


@over_both
def test_a_refusal_and_an_outage_have_their_statuses(site, server, ask):
    def refuse_the_caller(request):
        is_own = request.headers["x-nomad-token"] == OWN
        return site.transport.handle_request(request) if is_own else refusal(request)

    def quote_the_token(request):
        return httpx.Response(500, text=f"no leader for {request.headers['x-nomad-token']}")

    for site.answer_all, tokens, expected in [
        (refuse_the_caller, [CALLERS], "PERMISSION_DENIED"),
        (quote_the_token, [CALLERS], "UNAVAILABLE"),
        (quote_the_token, [], "UNAVAILABLE"),
    ]:
        code, message = ask(server, *tokens)
        assert (code, "secret" in message) == (expected, False)
    assert server.counters.read("PlanUpdate", "UNAVAILABLE") == 2


def test_a_drain_is_planned_live_over_both(site, server):
    request = PlanNodesRequest(drain=["node-0"], live={})
    reply = server.stub.PlanNodes(request)
    assert [group.job.id for group in reply.groups] == ["shop"]
    assert ParseDict(post(server, "PlanNodes", as_json(request)).json, PlanNodesResponse()) == reply
    site.answer_all = status(500, "No cluster leader")
    assert post(server, "PlanNodes", as_json(request)).json["code"] == "unavailable"


def test_a_fleet_is_planned_live_over_http(server):
    reply = post(
        server, "PlanFleet", [{"options": {"live": {}}}, {"file": {"desired": as_json(AFTER)}}]
    )
    assert reply.json["summary"]["changed"] == 1


@over_both
def test_without_the_flag_nothing_is_read(site, ask):
    with LocalServer(**WITH_HTTP) as server:
        code, message = ask(server, CALLERS)
        assert (code, "--live" in message) == ("FAILED_PRECONDITION", True)
        assert health(server.channel) == health(server.channel, "liveness") == SERVING
    assert site.requests == []


def test_calls_that_wait_for_nomad_hold_no_turn(site, server):
    eventually(lambda: health(server.channel) == SERVING)
    stored, released = site.nomad[JOB], threading.Event()
    site.nomad[JOB] = lambda _: released.wait(PATIENCE) and stored
    earlier = len(site.asked(JOB))
    waiting = [server.stub.PlanUpdate.future(LIVE) for _ in range(CALLS_COMPUTING + 1)]
    eventually(lambda: len(site.asked(JOB)) >= earlier + len(waiting))
    assert server.stub.ParseJob(api.ParseJobRequest(job=AFTER), timeout=PATIENCE).nomad_json
    released.set()
    assert all(call.result(PATIENCE).groups for call in waiting)


def test_a_long_message_of_a_refusal_fits_default_header_limits():
    with LocalServer(PlanUpdate=raising(ServiceError("UNAVAILABLE", "語" * 10_000))) as server:
        assert failure(server.stub.PlanUpdate, LIVE).code() == Code.UNAVAILABLE


def test_health_and_the_log_follow_an_outage_and_liveness_does_not(site, server):
    eventually(lambda: health(server.channel) == SERVING)
    watching = watch(server, "meshplan.v1.PlanService")
    assert next(watching).status == SERVING
    site.answer_all = status(500, "no leader")
    for _ in range(2):
        assert over_grpc(server)[0] == "UNAVAILABLE"
    assert next(watching).status == health(server.channel) == NOT_SERVING
    assert health(server.channel, "liveness") == SERVING
    site.answer_all = None
    assert over_grpc(server)[0] == "OK"
    assert next(watching).status == SERVING

    def changes():
        return [one for one in server.records if one["event"].startswith("cluster-")]

    eventually(lambda: len(changes()) == 3)
    assert [one["level"] for one in changes()] == ["info", "error", "info"]
    assert "500" in changes()[1]["cause"]


@on_linux
def test_each_worker_keeps_the_cluster_and_metrics_and_check_say_how_that_goes(site, tmp_path):
    own, token_file = issue(tmp_path, "server"), tmp_path / "token"
    token_file.write_text("expired-secret\n")
    accepted = site.transport.handle_request
    site.answer_all = lambda one: (accepted if one.headers["x-nomad-token"] == OWN else refusal)(
        one
    )
    tls = ["--tls-cert", own.cert, "--tls-key", own.key]
    flags = ["--live", "--nomad-token-file", token_file, "--workers", 2, *METRICS, *tls]
    with ServerProcess(*flags) as server:
        check = ["serve", "--check", "--listen", server.address, *tls]
        eventually(lambda: len(server.events("cluster-unreadable")) == 2)
        assert main(check) == 1
        assert server.metric("meshplan_cluster_readable") == 0
        assert server.metric("meshplan_cluster_age_seconds") == math.inf

        token_file.write_text(OWN)
        eventually(lambda: len({one["pid"] for one in server.events("cluster-readable")}) == 2)
        assert main(check) == 0
        assert server.metric("meshplan_cluster_age_seconds") < PATIENCE
        names = ("readable", "nodes", "allocations", "jobs")
        figures = [server.metric(f"meshplan_cluster_{name}") for name in names]
        assert figures == [1, len(site.nodes), len(site.load), len(site.jobs)]
    assert not [line for line in server.lines if b"secret" in line]
