"""Serves the sum of all workers' counters to Prometheus."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from itertools import accumulate

from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from meshplan_server.rpc.counters import BUCKETS, CODES, METHODS, Counters
from meshplan_server.rpc.listening import Endpoint, resolve
from meshplan_server.rpc.settings import StartError

# The process IDs of the live workers, and how many workers have been replaced.
WorkerStatus = Callable[[], tuple[Sequence[int], int]]


def serve_metrics(
    address: str, rows: Sequence[Counters], worker_status: WorkerStatus, held: ExitStack
) -> str:
    """Serves the metrics until `held` closes. Returns the address, with port 0 filled in."""
    registry = CollectorRegistry()
    registry.register(_Totals(rows, worker_status))
    endpoint = resolve(address)
    try:
        server, _ = start_http_server(endpoint.port, endpoint.ips[0], registry)
    except OSError as error:
        raise StartError(f"cannot serve metrics on {address}: {error.strerror}") from None
    held.callback(server.server_close)
    held.callback(server.shutdown)
    return Endpoint(endpoint.ips, server.server_port).addresses[0]


class _Totals(Collector):
    def __init__(self, rows: Sequence[Counters], worker_status: WorkerStatus) -> None:
        self._rows, self._worker_status = rows, worker_status

    def collect(self) -> Iterator[Metric]:
        rows = self._rows
        calls = CounterMetricFamily("meshplan_calls", "Calls ended.", labels=["method", "code"])
        durations = HistogramMetricFamily(
            "meshplan_call_duration_seconds", "How long calls took.", labels=["method"]
        )
        for method in METHODS:
            for code in CODES:
                calls.add_metric([method, code], sum(row.read(method, code) for row in rows))
            counts = (sum(row.read(method, bound) for row in rows) for bound in BUCKETS)
            buckets = list(zip(map(floatToGoString, BUCKETS), accumulate(counts), strict=True))
            seconds = sum(row.read(method, "seconds") for row in rows)
            durations.add_metric([method], buckets, seconds)
        yield from (calls, durations)

        in_flight, (pids, restarts) = sum(row.in_flight for row in rows), self._worker_status()
        yield GaugeMetricFamily("meshplan_calls_in_flight", "Calls being served.", in_flight)
        yield GaugeMetricFamily("meshplan_workers", "Workers that are serving.", len(pids))
        yield CounterMetricFamily("meshplan_worker_restarts", "Workers replaced.", restarts)
        yield GaugeMetricFamily(
            "meshplan_resident_memory_bytes",
            "Resident memory of all workers; 0 except on Linux.",
            sum(map(_resident_bytes, pids)),
        )


def _resident_bytes(pid: int) -> float:
    families = ProcessCollector(pid=lambda: pid, registry=None).collect()
    return sum(one.samples[0].value for one in families if "resident" in one.name)
