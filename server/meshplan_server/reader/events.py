"""Follows the changes of allocations by Nomad's event stream."""

import threading
from contextlib import suppress

from meshplan_server.cluster import requests
from meshplan_server.cluster.records import Allocation
from meshplan_server.reader.api import Api
from meshplan_server.reader.errors import ReadError

# Nomad sends an empty message at once, and then whenever the stream has been quiet for 30 s.
_OPENING_SECONDS, _LONGEST_SILENCE_SECONDS = 2.0, 75.0
# Events follow their writes within milliseconds. If none comes for this long, none is on its way.
_PATIENCE_SECONDS = 0.3


class AllocationEvents:
    """One subscription, which a thread of its own reads. It is never opened again once it ends."""

    def __init__(self, api: Api, region: str) -> None:
        """Returns once Nomad has accepted the subscription, or has refused it."""
        self._api, self._region = api, region
        self._news = threading.Condition()
        self._changed: dict[str, tuple[int, Allocation]] = {}  # each with its event's index
        self._reached = 0  # the index of the last event of any topic
        self._bytes_received = 0
        self._is_abandoned = self.has_ended = False
        threading.Thread(target=self._follow, daemon=True).start()
        with self._news:
            self._news.wait_for(lambda: self._bytes_received or self.has_ended, _OPENING_SECONDS)
            # Only then is it certain to have every event after a list that is read from now on.
            self.was_accepted = bool(self._bytes_received)
            self._is_abandoned = not self.was_accepted

    def reaches(self, index: int) -> bool:
        """Waits for the events up to an index. A write that has no event never reaches it."""
        with self._news:
            received = -1
            while self._reached < index and received != self._bytes_received:
                received = self._bytes_received
                self._news.wait_for(
                    lambda: self._reached >= index or self.has_ended, _PATIENCE_SECONDS
                )
            return self._reached >= index

    def take(self, after: int) -> tuple[int, list[Allocation]]:
        """The allocations that have changed after an index, and the index of the last change."""
        with self._news:
            changed, self._changed = self._changed.values(), {}
        newer = [allocation for index, allocation in changed if index > after]
        return max([after, *(index for index, _ in changed)]), newer

    def abandon(self) -> None:
        """Ends the subscription at Nomad's next message."""
        self._is_abandoned = True

    def _follow(self) -> None:
        unfinished = bytearray()
        try:
            with suppress(ReadError):
                for chunk in self._api.stream(
                    requests.EVENTS, self._region, _LONGEST_SILENCE_SECONDS
                ):
                    if self._is_abandoned:
                        return
                    unfinished += chunk
                    lines: list[bytearray] = []
                    if b"\n" in chunk:
                        *lines, unfinished = unfinished.split(b"\n")
                    self._note(lines, len(chunk))
        finally:
            with self._news:
                self.has_ended = True
                self._news.notify_all()

    def _note(self, lines: list[bytearray], size: int) -> None:
        with self._news:
            for line in lines:
                batch = self._api.decoded(requests.EVENTS, bytes(line))
                for event in batch.events or ():
                    if allocation := event.payload.allocation:
                        allocation.task_states = None  # the list of the load has none either
                        self._changed[allocation.id] = batch.index, allocation
                self._reached = max(self._reached, batch.index)
            self._bytes_received += size
            self._news.notify_all()
