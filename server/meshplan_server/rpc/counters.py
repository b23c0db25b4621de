"""The numbers behind the metrics, in memory that the workers share with their supervisor.

Each worker writes only its own row, and its replacement carries on from there. No file is needed,
so this works on a read-only file system.
"""

import math
import mmap
import threading
from bisect import bisect_left
from itertools import product

from meshplan.v1 import plan_service_pb2

METHODS = tuple(plan_service_pb2.DESCRIPTOR.services_by_name["PlanService"].methods_by_name)
CODES = (
    "OK",
    "INVALID_ARGUMENT",
    "FAILED_PRECONDITION",
    "UNAUTHENTICATED",
    "PERMISSION_DENIED",
    "RESOURCE_EXHAUSTED",
    "CANCELLED",
    "DEADLINE_EXCEEDED",
    "UNAVAILABLE",
    "INTERNAL",
)
# The upper bounds of the buckets of duration, in seconds. A call is counted in only one.
BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, math.inf)

# How the worker stands now, and with --live the cluster that it keeps. They end with the worker.
_GAUGES = (
    *("in_flight", "beats", "serving"),
    *("readable", "read_at", "index", "nodes", "allocations", "jobs"),
)

# A row starts with the gauges. Then, for each method, come the number of calls with each status
# code, the number in each bucket of duration, and the total seconds.
_KEYS = (*_GAUGES, *product(METHODS, (*CODES, *BUCKETS, "seconds")))
_CELLS = {key: at for at, key in enumerate(_KEYS)}
ROW_BYTES = 8 * len(_CELLS)


class Counters:
    """One worker's row of counters."""

    def __init__(self, memory: mmap.mmap | None = None, row: int = 0) -> None:
        whole = memoryview(bytearray(ROW_BYTES) if memory is None else memory)
        self._cells = whole[row * ROW_BYTES : (row + 1) * ROW_BYTES].cast("d")
        self._lock = threading.Lock()

    @property
    def in_flight(self) -> float:
        return self.get("in_flight")

    def get(self, gauge: str) -> float:
        return self._cells[_CELLS[gauge]]

    def set(self, **gauges: float) -> None:
        for gauge, value in gauges.items():
            self._cells[_CELLS[gauge]] = value

    def clear_gauges(self) -> None:
        self.set(**dict.fromkeys(_GAUGES, 0))

    def admit(self) -> None:
        with self._lock:
            self._cells[_CELLS["in_flight"]] += 1

    def record(self, method: str, code: str, seconds: float, *, admitted: bool) -> None:
        with self._lock:
            self._cells[_CELLS["in_flight"]] -= admitted
            self._cells[_CELLS[method, code]] += 1
            self._cells[_CELLS[method, BUCKETS[bisect_left(BUCKETS, seconds)]]] += 1
            self._cells[_CELLS[method, "seconds"]] += seconds

    def read(self, method: str, counter: str | float) -> float:
        """The value of a counter, which is one of CODES, one of BUCKETS, or "seconds"."""
        return self._cells[_CELLS[method, counter]]
