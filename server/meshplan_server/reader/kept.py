"""Keeps a cluster's shared lists between plans, and has them up to date for each."""

import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple

from meshplan_server.base.cancellation import POLL_SECONDS, stop_if_cancelled
from meshplan_server.cluster import facts, requests
from meshplan_server.cluster.records import Node
from meshplan_server.reader.directory import Directory
from meshplan_server.reader.errors import ReadError, UnreadError
from meshplan_server.reader.following import Follower
from meshplan_server.reader.jobs import JobName
from meshplan_server.reader.settings import Settings
from meshplan_server.reader.shared import Shared, SharedReader, Source

# With no call, a check follows the last after a pause of this many times its length, within limits.
_PAUSE_FACTOR, _SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 50, 2.0, 30.0


@dataclass(frozen=True)
class Status:
    """How the kept cluster stands."""

    problem: str = "the cluster has not been read yet"  # empty while it can be read
    read_at: float = 0.0  # when it was last found up to date, in seconds since 1970
    index: int = 0
    nodes: int = 0
    allocations: int = 0
    jobs: int = 0


class _Checked(NamedTuple):
    region: str
    shared: Shared | None  # None if Nomad could not be read
    problem: str = ""


class KeptCluster(Source):
    """One thread checks Nomad with the server's own token. The calls that wait share a check."""

    def __init__(self, settings: Settings, on_change: Callable[[], None]) -> None:
        """`on_change` is called after each check."""
        self._follower, self._on_change = Follower(settings), on_change
        self._news = threading.Condition()
        # Checks are numbered from 1.
        self._last_asked, self._last_started, self._last_ended = 1, 0, 0
        self._checked = _Checked("", None)
        self._is_closed = False
        self._reading_apart = threading.Lock()
        self.status = Status()

    def start(self) -> None:
        threading.Thread(target=self._keep_checking, daemon=True).start()

    def close(self) -> None:
        with self._news:
            self._is_closed = True
            self._news.notify_all()

    def shared_for(self, directory: Directory, planned: Collection[JobName]) -> Shared:
        """Raises UnreadError if the server's own token is used and cannot read Nomad."""
        nomad, checked = directory.nomad, self._check()
        kept, is_own = checked.shared, nomad.api.settings.callers_token is None
        if is_own and not kept:
            raise UnreadError(checked.problem)
        reader = SharedReader(directory)
        if kept and nomad.region == checked.region:
            if nomad.api.settings.with_fit and (is_own or _sees_all(directory, kept)):
                return kept
            # Whoever may list a node may read it, so the kept nodes serve any token. A token may
            # list a job that it may not read, so the kept jobs serve only the server's own.
            reader = SharedReader(
                directory, dict(kept.nodes or {}), kept.running_jobs if is_own else {}
            )
        with self.reading_apart():
            return reader.read(planned)

    @contextmanager
    def reading_apart(self) -> Iterator[None]:
        """Lets one call at a time read all allocations for itself."""
        while not self._reading_apart.acquire(timeout=POLL_SECONDS):
            stop_if_cancelled()
        try:
            yield
        finally:
            self._reading_apart.release()

    def nodes_in(self, region: str) -> Mapping[str, Node]:
        checked = self._check()
        return (checked.shared and checked.region == region and checked.shared.nodes) or {}

    def why_unreadable(self) -> str:
        """Why the server's own token cannot read the cluster now. It is empty if it can."""
        return self._check().problem

    def ask_for_a_check(self) -> int:
        """Has a check start after this call, and gives its number without waiting for it."""
        with self._news:
            self._last_asked = self._last_started + 1
            self._news.notify_all()
            return self._last_asked

    def _check(self) -> _Checked:
        """Waits for a check that starts after this call, so that it sees every earlier write."""
        with self._news:
            number = self.ask_for_a_check()
            while self._last_ended < number:
                if self._is_closed:
                    return _Checked("", None, "the server is stopping")
                self._news.wait(POLL_SECONDS)
                stop_if_cancelled()
            return self._checked

    def _keep_checking(self) -> None:
        pause = 0.0
        while True:
            with self._news:
                self._news.wait_for(
                    lambda: self._is_closed or self._last_asked > self._last_started, pause
                )
                if self._is_closed:
                    return self._follower.forget()
                self._last_started += 1
            started, clock = time.time(), time.monotonic()
            checked = self._catch_up()
            self.status = _status(checked, started, self.status)
            with self._news:
                self._checked, self._last_ended = checked, self._last_started
                self._news.notify_all()
            self._on_change()
            pause = 0 if self.status.problem else _PAUSE_FACTOR * (time.monotonic() - clock)
            pause = min(max(pause, _SHORTEST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)

    def _catch_up(self) -> _Checked:
        try:
            shared = self._follower.catch_up()
        except ReadError as error:
            return _Checked("", None, str(error))
        except Exception as error:
            # The thread must go on. The exception's text may quote a job, so it is left out.
            return _Checked(
                "", None, f"meshplan failed to read the cluster ({type(error).__name__})"
            )
        return _Checked(self._follower.region, shared)


def _sees_all(directory: Directory, kept: Shared) -> bool:
    """Whether a caller's token is shown to read just what the server's own has read."""
    with suppress(UnreadError):
        directory.access.require_everywhere("read-job")
        directory.access.require_everywhere("list-jobs")
        directory.nomad.index_of_table(requests.NODES)
        return not kept.unread.entries()
    return False


def _status(checked: _Checked, read_at: float, earlier: Status) -> Status:
    if not (shared := checked.shared):
        return Status(checked.problem, earlier.read_at)
    outages = [
        facts.not_checked(one).why for one in shared.unread.entries() if facts.is_outage(one)
    ]
    return Status(
        problem=outages[0] if outages else "",
        read_at=earlier.read_at if outages else read_at,
        index=shared.index,
        nodes=len(shared.nodes or ()),
        allocations=sum(map(len, shared.load.of_job.values())) if shared.load else 0,
        jobs=len(shared.running_jobs),
    )
