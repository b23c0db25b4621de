"""Tells which data stays on a node when a group's allocations leave it."""

from collections.abc import Iterator

from meshplan.v1.nodes_pb2 import DataLeftBehind
from meshplan_server.base.text import quote
from meshplan_server.displacement.group_forecast import GroupForecast
from meshplan_server.findings import hazards


def data_left_behind(forecast: GroupForecast) -> Iterator[DataLeftBehind]:
    """A group that runs on every node has no successor that could miss its data."""
    displaced, side = forecast.displaced, forecast.group.side
    if forecast.group.is_on_every_node or not displaced.gone:
        return
    disk, message = side.group.ephemeral_disk, ""
    if displaced.lost and hazards.keeps_disk(side):
        message = "nothing is copied from a lost node, so a successor's ephemeral_disk starts empty"
    elif disk.sticky and not disk.migrate:
        message = "its ephemeral_disk is sticky without `migrate`, so a successor's starts empty"
    if message:
        yield DataLeftBehind(kind="ephemeral_disk", message=message)
    for source in dict.fromkeys(volume.source for _, volume in hazards.written_host_volumes(side)):
        message = (
            f"host volume {quote(source)} stays on its node; unless the nodes share its storage,"
            " a volume of that name on another node has other data"
        )
        yield DataLeftBehind(kind="host_volume", volume=source, message=message)
    if hazards.writes_to_its_mounts(side):
        message = "what its containers write to the host's folders or named volumes stays there"
        yield DataLeftBehind(kind="mount", message=message)
