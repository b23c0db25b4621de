"""Brings a reading of the shared lists up to date, and reads again only what has changed.

Nomad gives each of its tables an index, which is that of the last write to it. Asking for a list's
first item tells that index. The leader answers, so it covers every write that has finished.
"""

from dataclasses import replace
from typing import Any

from meshplan.v1 import unread_pb2 as pb
from meshplan_server.cluster import requests
from meshplan_server.cluster.inventory import Load, Nodes
from meshplan_server.cluster.records import Node
from meshplan_server.cluster.requests import Request
from meshplan_server.reader import endpoints, servers
from meshplan_server.reader.api import Api
from meshplan_server.reader.directory import Directory
from meshplan_server.reader.errors import UnreadError
from meshplan_server.reader.following_load import LoadFollower
from meshplan_server.reader.nomad import Nomad
from meshplan_server.reader.settings import Settings
from meshplan_server.reader.shared import Shared, SharedReader

_FIRST_ANSWER_SECONDS = 5.0  # so that a Nomad that hangs is noticed soon
_TABLES: tuple[Request[Any], ...] = (requests.JOBS, requests.NODES, requests.LOAD)


class Follower:
    """All that is remembered of one region. One thread at a time may use it."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._load = settings, LoadFollower()
        self.region = ""
        self.shared: Shared | None = None
        self._grants: object = None
        # By a list's path, the index of its table when it was last asked.
        self._indexes: dict[str, int] = {}
        self._stubs: list[Node] = []

    def catch_up(self) -> Shared:
        """Raises ReadError if Nomad does not answer, or does not accept the token."""
        try:
            return self._catch_up()
        except BaseException:
            # The Nomad that answers next may have another past, with the same indexes.
            self.forget()
            raise

    def forget(self) -> None:
        self._load.forget()
        self.shared, self._indexes, self._stubs = None, {}, []

    def list_nodes(self, nomad: Nomad) -> list[Node]:
        self._stubs = self._stubs or nomad.whole_list(requests.NODES)
        return self._stubs

    def read_load(self, directory: Directory) -> Load:
        return self._load.read(directory, self.shared, self._indexes.get(requests.LOAD.path, 0))

    def _catch_up(self) -> Shared:
        settings = self._settings
        endpoint = endpoints.nomad(settings)  # this reads the token's file again
        brief = replace(settings, timeout=min(settings.timeout, _FIRST_ANSWER_SECONDS))
        first = Nomad(Api(endpoint, brief), self.region)
        namespaces = _namespaces(first)
        if not self.shared:
            named = settings.environ.get("NOMAD_REGION", "")
            self.region = named if named not in ("", "global") else servers.agents_region(first)
        directory = Directory(nomad := Nomad(Api(endpoint, settings), self.region))
        indexes = _indexes(nomad)
        if isinstance(grants := directory.access.grants, UnreadError):
            raise grants
        # After either of the last two, an index that is equal may be that of another past.
        if (
            grants != self._grants
            or self._has_gone_back(indexes)
            or self._load.may_be_another_nomad
        ):
            self.forget()
        self._grants = grants
        self._load.stay_subscribed(nomad.api, self.region, namespaces)

        earlier = self.shared
        unchanged = {path for path, was in self._indexes.items() if was == indexes.get(path)}
        if earlier and requests.JOBS.path in unchanged and isinstance(earlier.listed_jobs, list):
            directory.listed_jobs = earlier.listed_jobs
        if requests.NODES.path not in unchanged:
            self._stubs = []
        self._indexes = indexes
        self.shared = _Catching(directory, self).read()
        self.shared.index = max(self.shared.index, self._load.index)
        return self.shared

    def _has_gone_back(self, indexes: dict[str, int]) -> bool:
        seen = [*self._indexes.items(), (requests.LOAD.path, self._load.index)]
        return any(indexes.get(path, 0) < was for path, was in seen)


class _Catching(SharedReader):
    """Takes from the follower what a first reading takes from Nomad's lists."""

    def __init__(self, directory: Directory, follower: Follower) -> None:
        earlier = follower.shared
        self._follower, self._earlier_nodes = follower, earlier.nodes if earlier else None
        known_jobs = earlier.running_jobs if earlier else {}
        super().__init__(directory, self._earlier_nodes or {}, known_jobs)

    def _list_nodes(self) -> list[Node]:
        return self._follower.list_nodes(self._nomad)

    def _read_load(self) -> Load:
        return self._follower.read_load(self._directory)

    def _as_nodes(self, nodes: list[Node]) -> Nodes:
        earlier = self._earlier_nodes
        if earlier is not None and list(map(id, nodes)) == list(map(id, earlier.values())):
            return earlier
        return Nodes(nodes, earlier)


def _namespaces(nomad: Nomad) -> set[str]:
    try:
        return {namespace.name for namespace in nomad.read(requests.NAMESPACES) or ()}
    except UnreadError as error:
        if error.is_outage:
            raise
        return set()


def _indexes(nomad: Nomad) -> dict[str, int]:
    """The index of each table that the token may list and for which Nomad gives one."""
    indexes = {}
    for request in _TABLES:
        try:
            indexes[request.path] = nomad.index_of_table(request)
        except UnreadError as error:
            # Every plan needs this right. A server with no token of its own is meant to lack it.
            is_needed = request is requests.LOAD and nomad.api.endpoint.has_token
            if is_needed or error.cause != pb.UNREAD_CAUSE_REFUSED:
                raise
    return {path: index for path, index in indexes.items() if index}
