"""Sorts the messages that follow a fleet's options into its files and its notes."""

from collections.abc import Callable, Iterable, Iterator

from meshplan.v1.fleet_pb2 import FleetFile
from meshplan.v1.plan_service_pb2 import FleetNotes, PlanFleetRequest
from meshplan_server.base.cancellation import stop_if_cancelled
from meshplan_server.base.problems import bad_input


def files_in(
    requests: Iterable[PlanFleetRequest], add_notes: Callable[[FleetNotes], None]
) -> Iterator[FleetFile]:
    """Raises InvalidInputError for a message that holds neither."""
    for request in requests:
        stop_if_cancelled()
        if request.HasField("notes"):
            add_notes(request.notes)
        elif request.HasField("file"):
            yield request.file
        else:
            cause = "only the first message may hold options; each of the others holds a file"
            raise bad_input("options", "unexpected-message", cause)
