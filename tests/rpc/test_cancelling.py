"""Work stops when nobody waits for it. The stand-ins never end, and never look at a clock."""

import contextlib
import contextvars
import itertools
import time

import grpc
import pytest

from meshplan.v1 import plan_service_pb2 as api
from meshplan_server.api import methods
from meshplan_server.base.cancellation import Cancelled, is_cancelled
from tests.jobspec.jobs import api_json, hcl
from tests.rpc.running import AFTER, BEFORE, PATIENCE, LocalServer, eventually
from tests.support import plan

UPDATE = api.PlanUpdateRequest(current=BEFORE, desired=AFTER)
TEMPLATES = [{"DestPath": f"local/{n}", "EmbeddedTmpl": f"{{{{ {n} }}}}"} for n in range(300)]


class Spinner:
    """Runs the real planner again and again."""

    def __init__(self):
        self.rounds = self.running = 0

    def __call__(self, _):
        self.running += 1
        try:
            while True:
                with contextlib.suppress(Exception):
                    methods.plan_update(UPDATE)
                self.rounds += 1
        finally:
            self.running -= 1

    def stream(self, requests):
        next(requests)
        yield api.PlanFleetResponse()
        self(None)

    def assert_stops(self, server, calls=1):
        eventually(lambda: len(server.records) == calls)
        assert (self.running, server.counters.in_flight) == (0, 0)


def test_work_stops_at_the_deadline():
    with LocalServer(PlanUpdate=(spinner := Spinner())) as server:
        server.stub.ParseJob(api.ParseJobRequest(job=AFTER))
        error = server.stub.PlanUpdate.future(UPDATE, timeout=1).exception()
        assert error.code() == grpc.StatusCode.DEADLINE_EXCEEDED
        spinner.assert_stops(server, calls=2)
    assert server.records[-1]["code"] == "DEADLINE_EXCEEDED"


def test_cancelled_calls_stop_whether_they_compute_or_wait_for_their_turn():
    with LocalServer(PlanUpdate=(spinner := Spinner())) as server:
        calls = [server.stub.PlanUpdate.future(UPDATE) for _ in range(10)]
        eventually(lambda: spinner.rounds and server.counters.in_flight == 10)
        for call in calls:
            call.cancel()
        spinner.assert_stops(server, calls=10)
        assert {record["code"] for record in server.records} == {"CANCELLED"}
        assert server.stub.ParseJob(api.ParseJobRequest(job=AFTER)).nomad_json


def test_a_cancelled_stream_stops():
    spinner = Spinner()
    with LocalServer(PlanFleet=spinner.stream) as server:
        call = server.stub.PlanFleet(iter([api.PlanFleetRequest()]))
        next(call)
        eventually(lambda: spinner.rounds)
        call.cancel()
        spinner.assert_stops(server)


def test_a_drain_ends_work_that_outlasts_the_grace():
    with LocalServer(PlanUpdate=(spinner := Spinner()), grace=0.1) as server:
        call = server.stub.PlanUpdate.future(UPDATE)
        eventually(lambda: spinner.rounds)
        server.drain()
        assert call.exception().code() == grpc.StatusCode.UNAVAILABLE
        spinner.assert_stops(server)


def test_cancelling_at_any_moment_harms_no_other_call():
    expected = plan(BEFORE, AFTER)
    with LocalServer() as server:
        for step in range(60):
            doomed, wanted = (server.stub.PlanUpdate.future(UPDATE) for _ in range(2))
            time.sleep(step / 10_000)
            doomed.cancel()
            assert wanted.result(PATIENCE) == expected
        eventually(lambda: server.counters.in_flight == 0)
    assert {record["code"] for record in server.records} <= {"OK", "CANCELLED"}


@pytest.mark.parametrize(
    "job",
    [
        pytest.param(hcl(task='env { A = join("", [for n in range(500) : "${n}"]) }'), id="HCL"),
        pytest.param(api_json(task={"Templates": TEMPLATES}), id="templates"),
    ],
)
def test_a_long_stage_checks_for_cancellation_as_it_goes(job):
    checks = itertools.count()
    context = contextvars.copy_context()
    context.run(is_cancelled.set, lambda: next(checks) == 200)
    with pytest.raises(Cancelled):
        context.run(plan, job, job)
