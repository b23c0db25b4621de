"""A worker that is frozen is replaced, and one that is only busy is not."""

import os
import signal
import threading

import pytest

from meshplan_server.rpc.pulse import Pulse
from meshplan_server.rpc.turns import CALLS_COMPUTING
from tests.rpc.posting import post
from tests.rpc.running import PATIENCE, LocalServer, ServerProcess, eventually
from tests.rpc.test_cancelling import UPDATE, Spinner
from tests.rpc.test_process import METRICS, on_linux, worker_pids


@pytest.mark.parametrize(
    ("beats", "cpu_seconds", "frozen_after"),
    [
        pytest.param(lambda t: t, lambda t: 1, None, id="idle"),
        pytest.param(lambda t: t, lambda t: t, None, id="a long plan"),
        pytest.param(
            lambda t: 1 + t // 50, lambda t: t, None, id="steps of 50 s that keep the lock"
        ),
        pytest.param(lambda t: 1, lambda t: 1, 10, id="stopped"),
        pytest.param(lambda t: 1, lambda t: t, 60, id="one step for ever"),
        pytest.param(lambda t: 0, lambda t: 0, 60, id="never starts"),
    ],
)
def test_when_the_default_ten_seconds_are_over(beats, cpu_seconds, frozen_after):
    pulse = Pulse()

    def is_over(second):
        pulse.look(1, beats(second), cpu_seconds(second))
        return pulse.silence > 10

    assert next(filter(is_over, range(1, 600)), None) == pytest.approx(frozen_after, abs=2)


def assert_beats(server):
    earlier = server.counters.get("beats")
    eventually(lambda: server.counters.get("beats") > earlier + 2)


def test_a_worker_beats_while_all_its_turns_compute():
    with LocalServer(PlanUpdate=(spinner := Spinner())) as server:
        calls = [server.stub.PlanUpdate.future(UPDATE) for _ in range(CALLS_COMPUTING)]
        eventually(lambda: spinner.running == len(calls))
        assert_beats(server)


def test_a_worker_does_not_beat_while_all_its_turns_are_held_by_work_that_will_not_stop():
    started, released = [], threading.Event()

    def stuck(request):
        started.append(request)
        released.wait(PATIENCE)

    def misses_beats():
        earlier = server.counters.get("beats")
        return not released.wait(0.3) and server.counters.get("beats") == earlier

    with LocalServer(PlanUpdate=stuck) as server:
        calls = [server.stub.PlanUpdate.future(UPDATE) for _ in range(CALLS_COMPUTING)]
        eventually(lambda: len(started) == len(calls))
        for call in calls:
            call.cancel()
        eventually(misses_beats)
        released.set()
        assert_beats(server)


@on_linux
def test_a_stopped_worker_is_replaced_on_both_ports():
    flags = ["--workers", 2, "--frozen-timeout", 2, "--http-listen", "127.0.0.1:0"]
    with ServerProcess(*METRICS, *flags) as server:
        stopped, survivor = worker_pids(server)
        os.kill(stopped, signal.SIGSTOP)
        [lost] = eventually(lambda: server.events("worker-lost"))
        assert lost["cause"].startswith(f"worker {stopped} was frozen")
        with pytest.raises(ProcessLookupError):
            os.kill(stopped, 0)

        def two_answer():
            assert post(server, "GetVersion", {}).status == 200
            pids = {one["pid"] for one in server.events("call") if one["protocol"] == "http"}
            return len(pids) == 2 and pids

        assert survivor in eventually(two_answer)
        assert server.metric("meshplan_worker_restarts_total") == 1
