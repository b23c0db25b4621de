"""Looks things up by name, and tells one that does not exist from one that was not seen.

Saved replies lack whatever was not asked for. There only a list that hides nothing shows absence.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import TypeVar

from meshplan.v1 import unread_pb2 as pb
from meshplan_server.cluster import requests
from meshplan_server.cluster.lookup_records import ListedJob, VolumeStub
from meshplan_server.cluster.records import ListedNamespace, Namespace
from meshplan_server.cluster.requests import Request
from meshplan_server.reader.access import Access, Capability
from meshplan_server.reader.errors import UnreadError
from meshplan_server.reader.nomad import Nomad

_Item = TypeVar("_Item")


class Directory:
    """Each list is read at most once. A list of names that cannot be read is empty."""

    def __init__(self, nomad: Nomad) -> None:
        self.nomad, self.access = nomad, Access(nomad)
        self._asked_namespaces: dict[str, Namespace | UnreadError | None] = {}

    def jobs(self) -> list[ListedJob]:
        """The jobs of every namespace that the token may list. Raises UnreadError."""
        if isinstance(self.listed_jobs, UnreadError):
            raise self.listed_jobs
        return self.listed_jobs

    @cached_property
    def pools(self) -> list[str]:
        return [pool.name for pool in self._listed(pb.FACT_NODE_POOLS, requests.NODE_POOLS)]

    def lacks_job(self, namespace: str, job_id: str) -> bool:
        if isinstance(self.listed_jobs, UnreadError):
            return False
        return self._lacks(pb.FACT_OTHER_JOBS, self.listed_jobs, namespace, job_id)

    def lacks_volume(self, namespace: str, volume_id: str, *, is_csi: bool) -> bool:
        listed = self._csi_volumes if is_csi else self._host_volumes
        return listed is not None and self._lacks(pb.FACT_VOLUMES, listed, namespace, volume_id)

    def lacks_pool(self, name: str) -> bool:
        """Raises UnreadError if that cannot be told."""
        if name in self.pools:
            return False
        if self.pools and self._sees_all(pb.FACT_NODE_POOLS, "read"):
            return True
        return not self.nomad.find(requests.NODE_POOL, name)

    def lacks_namespace(self, name: str) -> bool:
        """If that cannot be told, it is noted, and the namespace is taken to exist."""
        with self.nomad.unread.noting(pb.FACT_NAMESPACES, name):
            return name != "default" and not self.namespace(name)
        return False

    def namespace(self, name: str) -> Namespace | None:
        """None if Nomad has no such namespace. Raises UnreadError if that cannot be told."""
        if name not in self._asked_namespaces:
            self._asked_namespaces[name] = self._read_namespace(name)
        if isinstance(found := self._asked_namespaces[name], UnreadError):
            raise found
        return found

    def _read_namespace(self, name: str) -> Namespace | UnreadError | None:
        try:
            reply = self.nomad.find(requests.NAMESPACE, name)
        except UnreadError as error:
            listed = {} if error.is_outage else self._listed_namespaces
            is_shown = name in listed or (listed and self._sees_all(pb.FACT_NAMESPACES))
            return listed.get(name) if is_shown else error
        return reply.value if reply else None

    @cached_property
    def _listed_namespaces(self) -> dict[str, ListedNamespace]:
        return {one.name: one for one in self._listed(pb.FACT_NAMESPACES, requests.NAMESPACES)}

    @cached_property
    def listed_jobs(self) -> list[ListedJob] | UnreadError:
        """Whoever has the list already, as it is now, sets this."""
        try:
            return self.nomad.whole_list(requests.JOBS)
        except UnreadError as error:
            return error

    @cached_property
    def _csi_volumes(self) -> list[VolumeStub] | None:
        return self._volumes(requests.CSI_VOLUMES)

    @cached_property
    def _host_volumes(self) -> list[VolumeStub] | None:
        return self._volumes(requests.HOST_VOLUMES)

    def _volumes(self, request: Request[list[VolumeStub] | None]) -> list[VolumeStub] | None:
        with self.nomad.unread.noting(pb.FACT_VOLUMES, only_outage=True):
            return self.nomad.read(request) or []
        return None

    def _lacks(
        self,
        fact: pb.Fact.ValueType,
        listed: Sequence[ListedJob | VolumeStub],
        namespace: str,
        name: str,
    ) -> bool:
        """A list has all of a namespace or none of it."""
        if names := [stub.id for stub in listed if stub.namespace == namespace]:
            return name not in names
        return self._sees_all(fact, "list-jobs")

    def _sees_all(self, fact: pb.Fact.ValueType, capability: Capability = "read-job") -> bool:
        with self.nomad.unread.noting(fact, only_outage=True):
            self.access.require_everywhere(capability)
            return True
        return False

    def _listed(self, fact: pb.Fact.ValueType, request: Request[list[_Item] | None]) -> list[_Item]:
        with self.nomad.unread.noting(fact, only_outage=True):
            return self.nomad.read(request) or []
        return []
