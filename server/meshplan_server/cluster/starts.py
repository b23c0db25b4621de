"""Tells which version of its job an allocation, and each of its tasks, started from."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from meshplan.v1.job_pb2 import Job
from meshplan_server.cluster import Allocation, ClusterState
from meshplan_server.cluster.timing import instant

# Stands for a version that Nomad has collected, and is below every one that it has.
COLLECTED = -1


class Start(NamedTuple):
    """Versions of the job. An update in place moves only `runs`."""

    runs: int
    allocation: int
    tasks: tuple[tuple[str, int], ...] = ()  # the running ones whose start time is given


class Submissions:
    """When the given versions of one job were submitted. There can be gaps between them."""

    def __init__(self, job: Job, cluster: ClusterState) -> None:
        headers = cluster.version_headers(job)
        self._versions = {one.version for one in headers}
        self._indexes = {one.version: at for one in headers if (at := one.job_modify_index)}
        self._times = {one.version: at for one in headers if (at := one.submit_time)}

    def start_of(self, allocation: Allocation, runs: int) -> Start:
        """The servers' indexes place an allocation exactly. Only a clock places a task."""
        index = allocation.create_index
        first = _in_force(self._indexes, index, runs) if index else COLLECTED
        if first == runs or not runs:
            return Start(runs, runs)
        tasks = []
        for name, state in (allocation.task_states or {}).items():
            if state and state.state == "running" and (at := instant(state.started_at)):
                # A client's clock may be behind, but no task is older than its allocation.
                at = max(at, self._times.get(first, 0))
                tasks.append((name, _in_force(self._times, at, runs)))
        return Start(runs, first, tuple(tasks))

    def unbroken_to(self, version: int) -> list[int]:
        """The versions that lead up to this one with none left out, the oldest first."""
        first = version
        while first - 1 in self._versions:
            first -= 1
        return list(range(first, version + 1))


def _in_force(since: Mapping[int, int], moment: int, newest: int) -> int:
    """A version was in force only if the very next one is known to have come later."""
    version = COLLECTED
    for one, at in since.items():
        if at <= moment and version < one <= newest:
            version = one
    return version if version == newest or version + 1 in since else COLLECTED
