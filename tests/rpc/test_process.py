"""`meshplan serve` as an operator runs it."""

import json
import os
import signal
import subprocess
import sys

import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from meshplan import Client, InvalidInputError
from meshplan.v1.plan_service_pb2 import ParseJobRequest
from meshplan.v1.plan_service_pb2_grpc import PlanServiceStub
from meshplan_cli.main import main
from meshplan_server.rpc.logs import Log
from tests.rpc.running import (
    AFTER,
    NOT_SERVING,
    PATIENCE,
    SERVE,
    SERVING,
    OpenFleet,
    ServerProcess,
    eventually,
    health,
    new_channel,
)
from tests.support import job_input

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="several workers need Linux")
METRICS = ("--metrics-listen", "127.0.0.1:0")


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=on_linux)])
def test_sigterm_says_not_serving_and_lets_calls_in_flight_finish(workers):
    with (
        ServerProcess(*METRICS, "--workers", workers, "--grace", 2 * PATIENCE) as server,
        new_channel(server.address) as channel,
    ):
        watch = health_pb2_grpc.HealthStub(channel).Watch(health_pb2.HealthCheckRequest())
        assert next(watch).status == SERVING
        fleet = OpenFleet(channel)
        eventually(lambda: server.metric("meshplan_calls_in_flight") == 1)
        server.process.terminate()
        assert next(watch).status == health(channel) == NOT_SERVING
        assert fleet.finish()[-1].summary.changed == 1
        assert server.wait() == 0  # well within the grace, though the watch is still open
    assert sum(one["calls"] for one in server.events("draining")) == 1
    assert [one["code"] for one in server.events("call")] == ["OK"]


def test_logs_and_metrics_count_calls_and_hold_no_job_content():
    with ServerProcess(MESHPLAN_METRICS_LISTEN="127.0.0.1:0") as server:
        with Client(server.address) as client:
            client.plan_update(None, AFTER)
            with pytest.raises(InvalidInputError, match="hunter2"):
                client.plan_update(None, job_input('job "a" { hunter2 = 1 }', "hunter2.hcl"))
        for code in ("OK", "INVALID_ARGUMENT"):
            assert server.metric("meshplan_calls_total", method="PlanUpdate", code=code) == 1
        assert server.metric("meshplan_call_duration_seconds_count", method="PlanUpdate") == 2
        assert server.metric("meshplan_call_duration_seconds_sum", method="PlanUpdate") > 0
    events = [json.loads(line)["event"] for line in server.lines]
    assert events == ["listening", "call", "call", "draining", "stopped"]
    assert len({one["request_id"] for one in server.events("call")}) == 2
    assert not [line for line in server.lines if b"hunter2" in line or b"count" in line]


def worker_pids(server):
    """Connects again and again until both workers have answered."""
    earlier = len(server.events("call"))

    def both():
        with new_channel(server.address) as channel:
            PlanServiceStub(channel).ParseJob(ParseJobRequest(job=AFTER), timeout=PATIENCE)
        pids = {one["pid"] for one in server.events("call")[earlier:]}
        return len(pids) == 2 and pids

    pids = eventually(both)
    eventually(lambda: len(server.events("call")) == answered(server))
    return pids


def answered(server):
    methods = ("ParseJob", "PlanUpdate")
    return sum(server.metric("meshplan_calls_total", method=one, code="OK") for one in methods)


@on_linux
def test_workers_share_a_port_and_their_metrics_and_a_killed_one_is_replaced():
    with ServerProcess(*METRICS, "--workers", 2) as server:
        killed, survivor = worker_pids(server)
        os.kill(killed, signal.SIGKILL)
        eventually(lambda: server.events("worker-lost"))
        with Client(server.address) as client:
            assert client.plan_update(None, AFTER).groups
        eventually(lambda: server.metric("meshplan_workers") == 2)
        eventually(lambda: server.events("call")[-1]["method"] == "PlanUpdate")
        assert server.metric("meshplan_worker_restarts_total") == 1
        assert server.metric("meshplan_resident_memory_bytes") > 2**20
        assert worker_pids(server) & {killed, survivor} == {survivor}

        second = [*SERVE, "--listen", server.address, "--workers", "2"]
        refused = subprocess.run(second, capture_output=True, text=True, timeout=PATIENCE)
        assert refused.returncode == 2
        assert "already in use" in refused.stderr

        server.process.kill()
        server.wait()
        assert not server.reader.is_alive(), "a worker outlived its supervisor"


def test_check_says_whether_a_server_is_serving():
    with ServerProcess("--drain-delay", 2 * PATIENCE) as server:
        check = ["serve", "--check", "--listen", server.address]
        assert main(check) == 0
        server.process.terminate()
        eventually(lambda: main(check) == 1)
        with Client(server.address) as client:
            assert client.parse_job(AFTER).nomad_json, "it should serve through the delay"
        server.process.kill()
        server.wait()
    assert main(check) == 1


def test_a_stuck_log_reader_holds_nothing_up_and_the_loss_is_reported():
    reader, writer = os.pipe()
    log = Log("warning", writer)
    log.write("info", "below the level")
    for _ in range(60_000):
        log.write("warning", "noise")
    with open(reader) as lines:
        kept = lost = 0
        while kept + lost < 60_000:
            record = json.loads(next(lines))
            assert record["level"] == "warning"
            kept, lost = kept + (record["event"] == "noise"), lost + record.get("count", 0)
    log.close()
    os.close(writer)
    assert lost > 0
