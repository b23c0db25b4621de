"""Brings the load up to date by the event stream, and lists it again only when that cannot do."""

import time
from collections.abc import Iterator
from itertools import chain

from meshplan_server.cluster import requests
from meshplan_server.cluster.inventory import Load
from meshplan_server.cluster.records import Allocation
from meshplan_server.reader.api import Api, index_of
from meshplan_server.reader.directory import Directory
from meshplan_server.reader.errors import UnreadError
from meshplan_server.reader.events import AllocationEvents
from meshplan_server.reader.jobs import JobName
from meshplan_server.reader.shared import Shared

# The stream is asked for again this often, and the load is then listed again too.
_SUBSCRIPTION_SECONDS = 3600.0


class LoadFollower:
    def __init__(self) -> None:
        self._events: AllocationEvents | None = None
        self._subscribed_as: object = None
        self._subscribed_at = 0.0
        self.index = 0  # the load has every write up to this one; 0 if it must be listed

    @property
    def may_be_another_nomad(self) -> bool:
        """Nomad ends the stream when it stops or is restored. With no stream, only age tells."""
        if self._events and self._events.was_accepted:
            return self._events.has_ended
        return self._is_old

    @property
    def _is_old(self) -> bool:
        return time.monotonic() - self._subscribed_at > _SUBSCRIPTION_SECONDS

    def forget(self) -> None:
        if self._events:
            self._events.abandon()
        self._events, self.index = None, 0

    def stay_subscribed(self, api: Api, region: str, namespaces: set[str]) -> None:
        """Nomad fixes a subscription's namespaces when it starts, and ends it with its token."""
        subscriber = api.endpoint.headers, namespaces
        if not self._events or self._is_old or subscriber != self._subscribed_as:
            self.forget()
            own = Api(api.endpoint, api.settings)
            self._events = AllocationEvents(own, region)
            self._subscribed_as, self._subscribed_at = subscriber, time.monotonic()

    def read(self, directory: Directory, earlier: Shared | None, wanted: int) -> Load:
        """The load with every write up to the `wanted` index. Raises UnreadError."""
        assert self._events
        load = earlier.load if earlier else None
        if not (load and self._has_events_up_to(wanted, self._events)):
            listed, response = directory.nomad.get(requests.LOAD)
            load, self.index = Load(listed), index_of(response)
        last_change, changed = self._events.take(after=self.index)
        if self.index:
            self.index = max(wanted, last_change)
        load = load.updated(changed)
        if earlier and load is earlier.load and directory.listed_jobs is earlier.listed_jobs:
            return load
        return load.without(_deleted_by_a_purge(directory, load))

    def _has_events_up_to(self, index: int, events: AllocationEvents) -> bool:
        """Whether the events have every write from the last reading of the load to this index."""
        if not (index and self.index):
            return False
        return index <= self.index or (events.was_accepted and events.reaches(index))


def _deleted_by_a_purge(directory: Directory, load: Load) -> Iterator[Allocation]:
    """Purging a job deletes its allocations, even those that run, and no event tells of that.

    So Nomad is asked about each job that its list lacks, or that is younger than its allocations.
    The garbage collector has no events either, but it deletes only what takes up no room.
    """
    listed = () if isinstance(directory.listed_jobs, UnreadError) else directory.listed_jobs
    created = {(job.namespace, job.id): job.create_index for job in listed}
    in_doubt: dict[JobName, list[Allocation]] = {}
    for name, placed in chain(load.of_job.items(), load.stopping.items()):
        if name not in created or any(one.create_index < created[name] for one in placed):
            in_doubt.setdefault(name, []).extend(placed)

    def read(name: JobName) -> set[str]:
        left = directory.nomad.read(
            requests.JOB_ALLOCATIONS, name[1], namespace=name[0], all="true"
        )
        return {allocation.id for allocation in left or ()}

    still_listed = directory.nomad.api.each("jobs", read, list(in_doubt))
    for placed, ids in zip(in_doubt.values(), still_listed, strict=True):
        yield from (allocation for allocation in placed if allocation.id not in ids)
