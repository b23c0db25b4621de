"""Tells which version of its job an allocation, and each of its tasks, started from."""

from collections.abc import Mapping
from typing import NamedTuple

from meshplan.v1.job_pb2 import Job
from meshplan_server.cluster import Allocation, ClusterState
from meshplan_server.cluster.timing import instant

# This stands for a version that Nomad has garbage-collected. It is below every real version.
COLLECTED = -1


class Start(NamedTuple):
    """The versions of the job that an allocation runs now, and that it and its tasks started on."""

    runs: int  # only this one moves at an update in place
    allocation: int
    tasks: tuple[tuple[str, int], ...] = ()  # by name, for running tasks whose start is given


class Submissions:
    """When the given versions of one job were submitted. There can be gaps between them."""

    def __init__(self, job: Job, cluster: ClusterState) -> None:
        headers = [header for header, _ in cluster.history_of(job)]
        self._versions = {header.version for header in headers}
        self._indexes = {
            header.version: at for header in headers if (at := header.job_modify_index)
        }
        self._times = {header.version: at for header in headers if (at := header.submit_time)}

    def start_of(self, allocation: Allocation, runs: int) -> Start:
        """Finds the versions on which an allocation and its running tasks started.

        The servers' indexes tell that exactly for the allocation. For a task there is only the time
        on its client's clock.
        """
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
    """The version that was current at `moment`, given when each version came.

    It is COLLECTED if the next version is not known, since that may have come earlier.
    """
    version = COLLECTED
    for number, at in since.items():
        if at <= moment and version < number <= newest:
            version = number
    return version if version == newest or version + 1 in since else COLLECTED
