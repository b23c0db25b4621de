"""Sends requests to one region of Nomad, and notes the facts that it cannot read."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from meshplan.v1.input_pb2 import Cluster
from meshplan.v1.unread_pb2 import Fact
from meshplan_server.cluster.facts import FACTS
from meshplan_server.cluster.lookup_records import ListedJob
from meshplan_server.cluster.records import Allocation, Node
from meshplan_server.cluster.requests import Request
from meshplan_server.reader.api import Api, Reply, as_json, index_of
from meshplan_server.reader.errors import NotFoundError, UnreadError, UnreadLog
from meshplan_server.reader.saved import NEXT_PAGE

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_Listed = TypeVar("_Listed", ListedJob, Allocation, Node)


class Nomad:
    def __init__(self, api: Api, region: str) -> None:
        """With no region, the agent's own is read."""
        self.api, self.region = api, region
        self.unread = UnreadLog()  # of the cluster; each planned job has a log of its own

    def get(self, request: Request[_Result], name: str = "", **query: str) -> Reply[_Result]:
        return self.api.get(request, name, region=self.region, **query)

    def read(self, request: Request[_Result], name: str = "", **query: str) -> _Result:
        return self.get(request, name, **query).value

    def find(
        self, request: Request[_Result], name: str = "", **query: str
    ) -> Reply[_Result] | None:
        """The reply, or None if Nomad says that there is no such thing."""
        try:
            return self.get(request, name, **query)
        except NotFoundError as error:
            # Any other 404 is not from Nomad, and must not make a running job look new.
            if request.absent in ("", error.answer):
                return None
            raise

    def whole_list(self, request: Request[list[_Listed]], **query: str) -> list[_Listed]:
        """Every item of a list, each once.

        The list is asked for in one piece, because Nomad can start a page too early: it compares
        the page's token as text, in another order than the list's. Saved replies can have pages.
        """
        items: dict[tuple[str, str], _Listed] = {}
        token, asked = "", set()
        while token not in asked:
            asked.add(token)
            self.api.settings.show_progress(f"reading {request.path}")
            page, response = self.get(request, next_token=token, **query)
            items |= {(getattr(item, "namespace", ""), item.id): item for item in page}
            if not (token := response.headers.get(NEXT_PAGE, "")):
                return list(items.values())
        raise UnreadError(f"Nomad's list {request.path} does not end: it gave the same page twice")

    def index_of_table(self, request: Request[list[_Listed]]) -> int:
        """The index of the last write to a list, which Nomad tells with the list's first item."""
        return index_of(self.get(request, per_page="1", filter="", resources="").response)

    def read_each(
        self,
        fact: Fact.ValueType,
        items: Sequence[_Item],
        read: Callable[[_Item], _Result],
        name_of: Callable[[_Item], str],
    ) -> list[_Result | UnreadError]:
        """Reads the items of a fact, and notes those that fail."""
        outages: list[UnreadError] = []

        def attempt(item: _Item) -> _Result | UnreadError:
            try:
                # After one outage the answer is incomplete anyway, and each item may take long.
                if not outages or self.api.is_replaying:
                    return read(item)
                failure = outages[0]
            except UnreadError as error:
                failure = error
                if error.is_outage:
                    outages.append(error)
            self.unread.note(fact, failure, name_of(item))
            return failure

        return self.api.each(FACTS[fact].subject, attempt, items)

    def fill(self, cluster: Cluster, log: UnreadLog, job_id: str = "", namespace: str = "") -> None:
        """Reads the facts whose rows name a field: those of one job, or else the cluster's."""
        for fact, row in FACTS.items():
            is_wanted = row.field and (self.api.settings.with_fit or not row.is_only_for_fit)
            if is_wanted and ("{}" in row.requests[0].path) == bool(job_id):
                with log.noting(fact):
                    query = {"namespace": namespace} if job_id else {}
                    setattr(
                        cluster, row.field, as_json(self.read(row.requests[0], job_id, **query))
                    )
