"""What the readers of the three stores share: each request is sent once, and lists are walked."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any, Protocol, TypeVar

from meshplan.v1 import lookup_pb2 as pb
from meshplan.v1.unread_pb2 import UNREAD_CAUSE_NOT_SAVED
from meshplan_server.base import spelling
from meshplan_server.cluster.requests import Request
from meshplan_server.plan.group_version import GroupVersion
from meshplan_server.reader.api import Api, Reply
from meshplan_server.reader.errors import NotFoundError, UnreadError, UnreadLog
from meshplan_server.task_start.lookups import is_plain

_Result = TypeVar("_Result")

# The most folders, and the most secrets, that a snapshot saves of one store or engine.
MOST_SAVED = 5_000


class StoreReader(Protocol):
    """Several threads use one reader. Each notes in its log what it could not read."""

    def answer(self, answer: pb.LookupAnswer, side: GroupVersion, log: UnreadLog) -> None:
        """Fills in the answer to its `lookup`, which a task of that group makes."""

    def read_everything(self, log: UnreadLog) -> None:
        """Sends the requests that any later lookup may need, so that a snapshot saves them."""


def permission_of(is_allowed: bool | None) -> pb.Permission.ValueType:
    if is_allowed is None:
        return pb.PERMISSION_UNSPECIFIED
    return pb.PERMISSION_GRANTED if is_allowed else pb.PERMISSION_DENIED


def existence_of(exists: bool) -> pb.Existence.ValueType:
    return pb.EXISTENCE_FOUND if exists else pb.EXISTENCE_MISSING


class Once:
    """Keeps the reply to each request, or its failure, for all the lookups of one reading."""

    def __init__(self, api: Api, **scope: str) -> None:
        self.api, self._scope = api, scope
        self._replies: dict[object, Future[Reply[Any]]] = {}

    def get(self, request: Request[_Result], name: str = "", **query: str) -> Reply[_Result]:
        mine: Future[Reply[Any]] = Future()
        first = self._replies.setdefault((request.path, name, *query.items()), mine)
        if first is mine:
            try:
                mine.set_result(self.api.get(request, name, **self._scope | query))
            except BaseException as error:  # whatever it is, the other threads must not wait on
                mine.set_exception(error)
        return first.result()

    def read(self, request: Request[_Result], name: str = "", **query: str) -> _Result:
        return self.get(request, name, **query).value

    def find(self, request: Request[_Result], name: str = "", **query: str) -> _Result | None:
        """The reply, or None if the answer is 404."""
        try:
            return self.read(request, name, **query)
        except NotFoundError:
            return None


class Folders:
    """Items whose paths have slashes. A folder's path, and its name in a list, end with one."""

    def __init__(self, names_in: Callable[[str], Sequence[str]]) -> None:
        """`names_in` gives nothing for a folder that does not exist, and raises UnreadError."""
        self._names_in = names_in

    def names_in(self, folder: str) -> Sequence[str]:
        try:
            return self._names_in(folder)
        except UnreadError as error:
            # A snapshot has a list for each folder that exists, and none for any other.
            if error.cause == UNREAD_CAUSE_NOT_SAVED and folder and not self.hold(folder):
                return []
            raise

    def hold(self, path: str) -> bool:
        folder = _folder_of(path)
        return path.removeprefix(folder) in self.names_in(folder)

    def nearest(self, path: str) -> str:
        """The item whose path is most like that of a missing one. It is empty if none is close."""
        try:
            folder = _folder_of(path)
            while folder and not self.names_in(folder):
                folder = _folder_of(folder)
            *inner, last = path.removeprefix(folder).split("/")
            for step in inner:
                if not (name := _closest(f"{step}/", self.names_in(folder))):
                    return ""
                folder += name
            name = _closest(last, self.names_in(folder))
            return folder + name if name and folder + name != path else ""
        except UnreadError as error:
            if error.is_outage:
                raise
            return ""

    def walk(self, api: Api, what: str) -> Iterator[str]:
        """Every item, the shallow ones first. Raises UnreadError after MOST_SAVED folders."""
        level, left = [""], MOST_SAVED
        while level:
            if (left := left - len(level)) < 0:
                raise too_many("folders")
            lists = zip(level, api.each(what, self.names_in, level), strict=True)
            paths = [folder + name for folder, names in lists for name in names if name]
            yield from (path for path in paths if is_plain(path) and not path.endswith("/"))
            level = [path for path in paths if is_plain(path) and path.endswith("/")]


def too_many(things: str) -> UnreadError:
    return UnreadError(f"there are more than {MOST_SAVED:,} {things}", UNREAD_CAUSE_NOT_SAVED)


def _folder_of(path: str) -> str:
    return path[: path.removesuffix("/").rfind("/") + 1]


def _closest(step: str, names: Sequence[str]) -> str:
    """A folder is matched with folders, and an item with items."""
    alike = [name for name in names if name and name.endswith("/") == step.endswith("/")]
    longer = (name for name in alike if name.startswith(step.removesuffix("/")))
    return step if step in alike else spelling.nearest(step, alike) or next(longer, "")
