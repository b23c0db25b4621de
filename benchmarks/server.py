"""Measures `meshplan serve` on loopback: the cost of its guards, its memory and its throughput.

Needs Linux. The load comes from this process, so it takes cores from the server; its CPU time is
printed too.
"""

import argparse
import contextvars
import itertools
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import grpc

from meshplan.v1 import plan_service_pb2 as api
from meshplan.v1.audit_pb2 import AuditRegistrationsRequest
from meshplan_server.api import methods
from meshplan_server.api.methods import METHODS
from meshplan_server.rpc import grpc_calls
from meshplan_server.rpc.access import read_access
from meshplan_server.rpc.counters import Counters
from meshplan_server.rpc.logs import Log
from meshplan_server.rpc.service import Service
from meshplan_server.rpc.settings import Settings

EXAMPLES = Path(__file__).parents[1] / "examples"
PAIRS = [
    [next((EXAMPLES / name).glob(f"{side}.*")).read_text() for side in ("before", "after")]
    for name in ("upstream-port", "untouched-gateway", "system-upstream")
]
TOKEN = "benchmark"
HEADERS = (("authorization", f"Bearer {TOKEN}"),)


class Serving:
    """A server with every guard on: a token, metrics, and a log line for each call."""

    def __init__(self, log: Path, process: subprocess.Popen[bytes]) -> None:
        while not (text := log.read_text()).endswith("\n"):
            assert process.poll() is None, text
            time.sleep(0.05)
        self.address = json.loads(text)["address"]
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        self.workers = children or [str(process.pid)]

    def channel(self) -> grpc.Channel:
        return grpc.insecure_channel(self.address, [("grpc.use_local_subchannel_pool", 1)])

    def mib(self, field: str) -> float:
        """Of the largest worker."""
        texts = "".join(Path(f"/proc/{pid}/status").read_text() for pid in self.workers)
        return max(map(int, re.findall(rf"{field}:\s*(\d+)", texts))) / 1024

    def cpu_seconds(self) -> float:
        rows = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2] for pid in self.workers)
        return sum(int(n) for row in rows for n in row.split()[11:13]) / os.sysconf("SC_CLK_TCK")


@contextmanager
def serving(workers: int, folder: Path) -> Iterator[Serving]:
    command = [sys.executable, "-m", "meshplan_cli", "serve", f"--workers={workers}"]
    command += ["--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0"]
    command += [f"--token-file={folder / 'token'}"]
    with (folder / "log").open("w") as log, subprocess.Popen(command, stderr=log) as process:
        try:
            yield Serving(folder / "log", process)
        finally:
            process.terminate()


def call(channel: grpc.Channel, method: str, data: bytes, **options: Any) -> str:
    options = {"metadata": HEADERS, "timeout": 60, **options}
    path = f"/meshplan.v1.PlanService/{method}"
    try:
        if method == "PlanFleet":
            list(channel.stream_stream(path)(iter([data]), **options))
        else:
            channel.unary_unary(path)(data, **options)
    except grpc.RpcError as error:
        return error.code().name
    return "OK"


def mixed_call(channel: grpc.Channel, number: int) -> str:
    """No two jobs are alike, so that anything that remembers them shows as growth."""
    old, new = (
        {"file": {"name": f"{number}.hcl", "text": text.replace('group "', f'group "n{number}-')}}
        for text in PAIRS[number % len(PAIRS)]
    )
    broken = {"file": {"text": new["file"]["text"].replace("driver", f"d{number}")}}
    cut_short = {"file": {"text": new["file"]["text"][: number % 400]}}
    update = api.PlanUpdateRequest(current=old, desired=new)
    nothing = {"cluster": {"allocations_json": "[]"}, "consul": {"services_json": "{}"}}
    method, request, options = [
        ("PlanUpdate", update, {}),
        ("PlanUpdate", api.PlanUpdateRequest(current=old, desired=broken), {}),
        ("ParseJob", api.ParseJobRequest(job=new), {}),
        ("PlanUpdate", api.PlanUpdateRequest(desired=cut_short), {}),
        ("DiffRegistrations", api.DiffRegistrationsRequest(current=old, desired=new), {}),
        ("PlanUpdate", update, {"metadata": ()}),
        ("ListRegistrations", api.ListRegistrationsRequest(job=new), {}),
        ("PlanUpdate", update, {"timeout": 0.003}),
        ("PlanFleet", api.PlanFleetRequest(file={"current": old, "desired": new}), {}),
        ("PlanUpdate", None, {}),
        ("AuditRegistrations", AuditRegistrationsRequest(jobs=[new], **nothing), {}),
    ][number % 11]
    return call(channel, method, request.SerializeToString() if request else b"\xff", **options)


def memory(calls: int, folder: Path) -> None:
    print(f"Memory of one worker over {calls:,} mixed calls, 4 at a time")
    codes = Counter[str]()
    with serving(1, folder) as server, server.channel() as channel, ThreadPoolExecutor(4) as pool:
        for start, end in itertools.pairwise(calls * tenth // 10 for tenth in range(11)):
            codes.update(pool.map(lambda number: mixed_call(channel, number), range(start, end)))
            print(f"  after {end:>7,}: {server.mib('VmRSS'):.1f} MiB", flush=True)
        print(f"  peak {server.mib('VmHWM'):.1f} MiB, CPU {server.cpu_seconds():.1f} s")
    print("  " + ", ".join(f"{count:,} {code}" for code, count in codes.most_common()))
    if codes.keys() - {"OK", "INVALID_ARGUMENT", "UNAUTHENTICATED", "DEADLINE_EXCEEDED"}:
        raise SystemExit("some calls failed that should not have")


def throughput(workers: int, connections: int, seconds: float, folder: Path) -> float:
    old, new = (
        methods.parse_job(api.ParseJobRequest(job={"file": {"text": text}})).job
        for text in PAIRS[0]
    )
    data = api.PlanUpdateRequest(current={"job": old}, desired={"job": new}).SerializeToString()

    def keep_calling(channel: grpc.Channel, until: float) -> list[float]:
        times = []
        while (start := time.perf_counter()) < until:
            assert call(channel, "PlanUpdate", data) == "OK"
            times.append(1000 * (time.perf_counter() - start))
        return times

    with serving(workers, folder) as server, ExitStack() as held:
        channels = [held.enter_context(server.channel()) for _ in range(connections)]
        pool = held.enter_context(ThreadPoolExecutor(connections))
        for length in (0.5, seconds):  # the first round warms up
            cpu, own_cpu, start = server.cpu_seconds(), time.process_time(), time.perf_counter()
            each = pool.map(keep_calling, channels, itertools.repeat(start + length))
            times = list(itertools.chain.from_iterable(each))
        rate = len(times) / (time.perf_counter() - start)
        cuts = statistics.quantiles(times, n=100, method="inclusive")
        print(
            f"  workers {workers}, connections {connections}: {rate:.0f} plans/s,"
            f" median {cuts[49]:.1f} ms, 99th percentile {cuts[98]:.1f} ms;"
            f" CPU a call {1000 * (server.cpu_seconds() - cpu) / len(times):.2f} ms"
            f" (load {1000 * (time.process_time() - own_cpu) / len(times):.2f} ms),"
            f" peak {server.mib('VmHWM'):.0f} MiB a worker"
        )
    return rate


class Context:
    """Stands in for gRPC, so that only the guards are timed."""

    def invocation_metadata(self) -> object:
        return HEADERS

    def auth_context(self) -> dict[str, list[bytes]]:
        return {}

    def peer(self) -> str:
        return "ipv4:127.0.0.1:1"

    def add_callback(self, callback: Any) -> bool:
        self.end = callback
        return True

    def set_trailing_metadata(self, trailers: object) -> None:
        pass


def guards(folder: Path, calls: int = 10_000) -> None:
    methods = dict.fromkeys(METHODS, lambda _: api.PlanUpdateResponse())
    with (folder / "log").open("w") as file:
        log, context = Log("info", file.fileno()), Context()
        access = read_access(Settings(token_file=folder / "token"))
        service = Service(methods, Settings(), access, Counters(), log)
        handler = grpc_calls.handlers(service)["PlanUpdate"].stream_unary
        whole, own = time.process_time(), time.thread_time()
        for _ in range(calls):
            handler(iter([b""]), context)
            context.end()
        own = time.thread_time() - own
        log.close()
        whole = time.process_time() - whole
    print(
        f"Token, limit, cancellation, metrics and log: {1e6 * own / calls:.0f} µs of CPU in a call,"
        f" and {1e6 * (whole - own) / calls:.0f} µs later to write its log line"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=100_000, help="for memory; 0 leaves it out")
    parser.add_argument("--seconds", type=float, default=10, help="for each throughput run")
    parser.add_argument("--connections", type=int, default=8, help="each has one call in flight")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "token").write_text(TOKEN)
        contextvars.copy_context().run(guards, folder)  # as gRPC runs each call
        print("PlanUpdate of examples/upstream-port, from typed jobs")
        throughput(1, 1, args.seconds, folder)
        one, two = (throughput(n, args.connections, args.seconds, folder) for n in (1, 2))
        print(f"  two workers: {two / one:.2f} times the throughput of one")
        if args.calls:
            memory(args.calls, folder)


if __name__ == "__main__":
    main()
