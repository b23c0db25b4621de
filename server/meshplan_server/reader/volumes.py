"""Reads the CSI volumes and the dynamic host volumes that jobs name."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from meshplan.v1.input_pb2 import Cluster
from meshplan.v1.unread_pb2 import FACT_VOLUMES, UNREAD_CAUSE_NOT_SAVED
from meshplan_server.cluster import requests
from meshplan_server.cluster.records import Node, Volume
from meshplan_server.cluster.volumes import ABSENT, MANY_WRITERS_PER_NODE, ONE_WRITER_PER_NODE
from meshplan_server.reader.api import as_json
from meshplan_server.reader.directory import Directory
from meshplan_server.reader.errors import UnreadError
from meshplan_server.reader.jobs import FoundJob, JobName, StoredJob
from meshplan_server.reader.nomad import Nomad

# A count that no server accepts must not become as many requests.
_MOST_PER_ALLOC = 50_000


class VolumeName(NamedTuple):
    is_csi: bool
    namespace: str
    id: str


def named_by(jobs: Iterable[FoundJob], nodes: Collection[Node]) -> list[VolumeName]:
    """A job names a host volume by its name, which on each node stands for one of its own."""
    sources = {name for job in jobs for name in _sources(job)}
    found = {source for source in sources if source.is_csi}
    for source in sources - found:
        on_nodes = ((node.host_volumes or {}).get(source.id) for node in nodes)
        found |= {source._replace(id=volume.id) for volume in on_nodes if volume and volume.id}
    return sorted(found)


def listed(nomad: Nomad, *, is_csi: bool) -> list[VolumeName]:
    """Every volume of one kind that the token may list."""
    with nomad.unread.noting(FACT_VOLUMES):
        if reply := nomad.find(requests.CSI_VOLUMES if is_csi else requests.HOST_VOLUMES):
            return [VolumeName(is_csi, stub.namespace, stub.id) for stub in reply.value or ()]
    return []


def read_volumes(
    directory: Directory,
    names: Sequence[VolumeName],
    cluster: Cluster,
    stored: Mapping[JobName, StoredJob],
) -> None:
    """`stored` has the jobs that have been read, which tell how a host volume is in use."""

    def read(name: VolumeName) -> Volume | None:
        request = requests.CSI_VOLUME if name.is_csi else requests.HOST_VOLUME
        try:
            reply = directory.nomad.find(request, name.id, namespace=name.namespace)
        except UnreadError as error:
            is_unsaved = error.cause == UNREAD_CAUSE_NOT_SAVED
            if is_unsaved and directory.lacks_volume(name.namespace, name.id, is_csi=name.is_csi):
                return None
            raise
        return reply.value if reply else None

    csi: list[Volume] = []
    host: list[Volume] = []
    results = directory.nomad.read_each(FACT_VOLUMES, names, read, lambda name: name.id)
    for name, result in zip(names, results, strict=True):
        if isinstance(result, Volume):
            (csi if name.is_csi else host).append(result)
            if not name.is_csi:
                _note_use(result, stored)
        elif not (result or name.is_csi):
            host.append(Volume(id=name.id, namespace=name.namespace, state=ABSENT))
        elif result and name.is_csi:
            # A CSI volume that is left out does not exist. One with only its name is unknown.
            csi.append(Volume(id=name.id, namespace=name.namespace))
    if any(name.is_csi for name in names):
        cluster.volumes_json = as_json(csi)
    if host:
        cluster.host_volumes_json = as_json(host)


def _note_use(volume: Volume, stored: Mapping[JobName, StoredJob]) -> None:
    """Adds how a host volume is used, which only the jobs of its users tell."""
    users = [stored.get((one.namespace, one.job_id)) for one in volume.allocations or ()]
    if users and all(job and ONE_WRITER_PER_NODE.encode() not in job.json for job in users):
        volume.access_mode = MANY_WRITERS_PER_NODE
    volume.has_reader = any(
        asked.get("ReadOnly") and asked.get("Source") == volume.name
        for job in filter(None, users)
        for group in json.loads(job.json).get("TaskGroups") or ()
        for asked in (group.get("Volumes") or {}).values()
    )


def _sources(job: FoundJob) -> Iterator[VolumeName]:
    for group in job.written.groups:
        for volume in group.volumes.values():
            count = _most_allocations(job, group.name) if volume.per_alloc else 0
            for name in [f"{volume.source}[{index}]" for index in range(count)] or [volume.source]:
                yield VolumeName(volume.type == "csi", job.namespace, name)


def _most_allocations(job: FoundJob, name: str) -> int:
    """The larger of a group's written and stored counts, since the stored one may be preserved."""
    counts = [max(one.count, one.scaling.min) for one in job.written.groups if one.name == name]
    if job.stored:
        counts += [group.count for group in job.stored.counts if group.name == name]
    return max(counts) if 0 < max(counts) <= _MOST_PER_ALLOC else 1
