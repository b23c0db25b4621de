"""Keeps several workers running on one port."""

import mmap
import os
import pickle
import select
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress

from meshplan_server.rpc import worker
from meshplan_server.rpc.access import reread_access
from meshplan_server.rpc.counters import ROW_BYTES, Counters
from meshplan_server.rpc.logs import Log
from meshplan_server.rpc.processes import cpu_seconds
from meshplan_server.rpc.pulse import Pulse
from meshplan_server.rpc.settings import StartError

_START_INTERVAL_SECONDS = 1  # so that a worker that cannot start is not retried in a tight loop
_EXIT_SECONDS = 3
_LOOK_SECONDS = 0.25  # between two looks at the workers' pulses


class _Place:
    """The place of one worker, and of those that replace it.

    A worker writes READY to its standard output once it serves, or else why it could not start.
    """

    def __init__(self, shared_memory: int, row: int) -> None:
        self._shared_memory, self._row = shared_memory, row
        # Bytes for the worker's input. They wait here, so that a frozen worker blocks nothing.
        self.unsent = b""
        self.counters = Counters(mmap.mmap(shared_memory, 0), row)
        self.process: subprocess.Popen[bytes] | None = None
        self.serving_pid = 0
        self.next_start = 0.0

    def start(self, orders: worker.Orders) -> None:
        self.next_start = time.monotonic() + _START_INTERVAL_SECONDS
        self.pulse = Pulse()
        # A new interpreter, since neither gRPC nor our own threads survive a fork.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", worker.__name__],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=[self._shared_memory],
        )
        assert self.process.stdin
        assert self.process.stdout
        self.input, self.output = self.process.stdin.fileno(), self.process.stdout.fileno()
        os.set_blocking(self.input, False)
        self.unsent = pickle.dumps((orders, self._shared_memory, self._row))

    def send_some(self) -> None:
        try:
            self.unsent = self.unsent[os.write(self.input, self.unsent) :]
        except BrokenPipeError:
            self.unsent = b""

    def reap(self, deadline: float) -> int:
        """Waits for the worker to end, kills it at `deadline`, and returns its exit status."""
        assert self.process
        with self.process as process:
            with suppress(subprocess.TimeoutExpired):
                process.wait(max(deadline - time.monotonic(), 0))
            process.kill()
        self.process, self.serving_pid = None, 0
        self.counters.clear_gauges()
        return process.returncode


def _memory_file() -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create("meshplan-counters")
    # A Python built for an old glibc, such as conda-forge's, has no memfd_create.
    with tempfile.TemporaryFile(dir="/dev/shm") as file:
        return os.dup(file.fileno())


class Supervisor:
    def __init__(self, orders: worker.Orders, log: Log) -> None:
        if sys.platform != "linux":
            raise StartError("more than one worker needs Linux, to spread connections among them")
        self._orders, self._settings, self._log = orders, orders.settings, log
        shared_memory = _memory_file()
        os.ftruncate(shared_memory, ROW_BYTES * self._settings.workers)
        self._places = [_Place(shared_memory, i) for i in range(self._settings.workers)]
        self.rows = [place.counters for place in self._places]
        self._restarts = 0
        self._next_look = 0.0
        self._has_served = False

    def worker_status(self) -> tuple[list[int], int]:
        return [pid for place in self._places if (pid := place.serving_pid)], self._restarts

    def run(self, signals: worker.Signals, on_ready: Callable[[], object]) -> None:
        try:
            while self._watch(signals):
                if not self._has_served and all(place.serving_pid for place in self._places):
                    self._has_served = True
                    on_ready()
        finally:
            self._end_workers()

    def _watch(self, signals: worker.Signals) -> bool:
        """Starts any missing worker and handles the next event. Returns False if asked to stop."""
        for place in self._places:
            if not place.process and time.monotonic() >= place.next_start:
                try:
                    place.start(self._orders)
                except OSError as error:
                    self._failed(error.strerror or "")
        running = [place for place in self._places if place.process]
        outputs = [one.output for one in running] + [signals.fileno()]
        inputs = [one.input for one in running if one.unsent]
        news, ready, _ = select.select(outputs, inputs, [], _LOOK_SECONDS)
        if signals.fileno() in news:
            if not signals.next_is_reload():
                return False
            self._reload()
        for place in running:
            if place.input in ready:
                place.send_some()
            if place.output in news:
                self._hear(place)
        if time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + _LOOK_SECONDS
            for place in self._places:
                self._kill_if_frozen(place)
        return True

    def _kill_if_frozen(self, place: _Place) -> None:
        if place.process:
            pid = place.process.pid
            place.pulse.look(_LOOK_SECONDS, place.counters.get("beats"), cpu_seconds(pid))
            if place.pulse.silence > self._settings.frozen_timeout:
                place.reap(deadline=0)
                self._restarts += 1
                self._failed(f"worker {pid} was frozen for longer than --frozen-timeout allows")

    def _reload(self) -> None:
        if access := reread_access(self._settings, self._log):
            self._orders = self._orders._replace(access=access)
            for place in self._places:
                place.unsent += pickle.dumps(access)

    def _hear(self, place: _Place) -> None:
        assert place.process
        pid, said = place.process.pid, os.read(place.output, 4096)
        if said == worker.READY:
            place.serving_pid = pid
            return
        status = place.reap(time.monotonic() + _EXIT_SECONDS)
        self._restarts += 1
        self._failed(said.decode(errors="replace") or f"worker {pid} ended with status {status}")

    def _failed(self, cause: str) -> None:
        if not self._has_served:
            raise StartError(cause)
        self._log.write("error", "worker-lost", cause=cause)

    def _end_workers(self) -> None:
        allowed = self._settings.drain_delay + self._settings.grace + _EXIT_SECONDS
        deadline = time.monotonic() + allowed
        for place in self._places:
            if place.process:
                place.process.terminate()
                if place.unsent and not place.serving_pid:
                    place.process.kill()  # it would wait for the rest of its orders
        for place in self._places:
            if place.process:
                place.reap(deadline)
