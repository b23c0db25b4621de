"""Serves the sum of all workers' counters to Prometheus."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from itertools import accumulate

from prometheus_client import CollectorRegistry, start_http_server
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
from meshplan_server.rpc.processes import resident_bytes
from meshplan_server.rpc.settings import Settings, StartError

# The process IDs of the live workers, and how many workers have been replaced.
WorkerStatus = Callable[[], tuple[Sequence[int], int]]


def serve_metrics(
    settings: Settings, rows: Sequence[Counters], worker_status: WorkerStatus, held: ExitStack
) -> str:
    """Serves the metrics until `held` closes. Returns the address, with port 0 filled in."""
    registry = CollectorRegistry()
    registry.register(_Totals(rows, worker_status))
    if settings.live:
        registry.register(_KeptCluster(rows))
    endpoint = resolve(address := settings.metrics_listen or "")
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
            sum(map(resident_bytes, pids)),
        )


class _KeptCluster(Collector):
    """Each worker keeps its own copy of the cluster. These are the figures of the worst."""

    def __init__(self, rows: Sequence[Counters]) -> None:
        self._rows = rows

    def collect(self) -> Iterator[Metric]:
        worst = min(self._rows, key=lambda row: (row.get("readable"), row.get("read_at")))
        read_at = min(row.get("read_at") for row in self._rows)
        yield GaugeMetricFamily(
            "meshplan_cluster_age_seconds",
            "How long ago the kept cluster was last found up to date.",
            max(time.time() - read_at, 0) if read_at else math.inf,
        )
        for gauge, meaning in (
            ("readable", "1 if every worker can read the cluster."),
            ("index", "Nomad's index, on which the kept cluster rests."),
            ("nodes", "Nodes that are kept."),
            ("allocations", "Allocations that are kept."),
            ("jobs", "Jobs that are kept."),
        ):
            yield GaugeMetricFamily(f"meshplan_cluster_{gauge}", meaning, worst.get(gauge))
