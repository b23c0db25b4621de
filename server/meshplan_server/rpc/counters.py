"""The numbers behind the metrics, in memory that the workers share with their supervisor.

Each worker writes only its own row, and its replacement carries on from there. No file is needed,
so this works on a read-only file system.
"""

import mmap
import threading
from bisect import bisect_left

from meshplan.v1 import plan_service_pb2

METHODS = tuple(plan_service_pb2.DESCRIPTOR.services_by_name["PlanService"].methods_by_name)
CODES = (
    "OK",
    "INVALID_ARGUMENT",
    "UNAUTHENTICATED",
    "RESOURCE_EXHAUSTED",
    "CANCELLED",
    "DEADLINE_EXCEEDED",
    "INTERNAL",
)
BUCKET_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)

# A row starts with the number of calls in flight. Then, for each method, come the number of calls
# with each status code, the number in each bucket of duration, and the total seconds.
_BUCKETS_AT = len(CODES)
_SECONDS_AT = _BUCKETS_AT + len(BUCKET_SECONDS) + 1
_METHOD_AT = {name: 1 + i * (_SECONDS_AT + 1) for i, name in enumerate(METHODS)}
_ROW_CELLS = 1 + len(METHODS) * (_SECONDS_AT + 1)
ROW_BYTES = 8 * _ROW_CELLS


class Counters:
    """One worker's row of counters."""

    def __init__(self, memory: mmap.mmap | None = None, row: int = 0) -> None:
        whole = memoryview(bytearray(ROW_BYTES) if memory is None else memory)
        self._cells = whole[row * ROW_BYTES : (row + 1) * ROW_BYTES].cast("d")
        self._lock = threading.Lock()

    @property
    def in_flight(self) -> float:
        return self._cells[0]

    def clear_in_flight(self) -> None:
        self._cells[0] = 0

    def admit(self) -> None:
        with self._lock:
            self._cells[0] += 1

    def record(self, method: str, code: str, seconds: float, *, admitted: bool) -> None:
        at, cells = _METHOD_AT[method], self._cells
        with self._lock:
            cells[0] -= admitted
            cells[at + CODES.index(code)] += 1
            cells[at + _BUCKETS_AT + bisect_left(BUCKET_SECONDS, seconds)] += 1
            cells[at + _SECONDS_AT] += seconds

    def calls(self, method: str, code: str) -> float:
        return self._cells[_METHOD_AT[method] + CODES.index(code)]

    def bucket(self, method: str, index: int) -> float:
        """The number of calls in one bucket of duration, without those of the earlier buckets.

        The bucket after the last of BUCKET_SECONDS holds all slower calls.
        """
        return self._cells[_METHOD_AT[method] + _BUCKETS_AT + index]

    def seconds(self, method: str) -> float:
        return self._cells[_METHOD_AT[method] + _SECONDS_AT]
