"""Reads the CSI volumes and the dynamic host volumes that jobs name."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

import msgspec
from msgspec import Raw

from meshplan.v1.job_pb2 import Job
from meshplan_cli.live.api import NotFoundError, UnavailableError, UnsavedError, segment
from meshplan_cli.live.directory import Directory
from meshplan_cli.live.nomad import StoredJob
from meshplan_cli.live.phrases import Phrase
from meshplan_server.api.nomad_replies import Shape, records

_T = TypeVar("_T")
Record = dict[str, Raw]
_VOLUME = Shape(Record, records.Volume, is_long=True)
# A count that no server accepts must not become as many requests.
_MOST_PER_ALLOC = 50_000


class Submitted(NamedTuple):
    job: Job  # as written
    namespace: str
    stored: StoredJob | None


class VolumeName(NamedTuple):
    kind: str  # "csi" or "host"
    namespace: str
    id: str


class _Group(msgspec.Struct):
    Name: str = ""
    Count: int = 0


class _Counts(msgspec.Struct):
    TaskGroups: list[_Group] | None = None


class _HostVolume(msgspec.Struct):
    ID: str = ""  # only a dynamic one has it


def named_by(jobs: Iterable[Submitted], nodes: Sequence[Record]) -> list[VolumeName]:
    """A job names a host volume by its name, which on each node stands for one of its own."""
    sources = {name for one in jobs for name in _sources(one)}
    found = {one for one in sources if one.kind == "csi"}
    if wanted := sources - found:
        dynamic: dict[str, list[str]] = {}
        for text in filter(None, (node.get("HostVolumes") for node in nodes)):
            for name, one in _decoded(text, dict[str, _HostVolume], {}).items():
                dynamic.setdefault(name, []).extend([one.ID] * bool(one.ID))
        found |= {one._replace(id=id_) for one in wanted for id_ in dynamic.get(one.id, ())}
    return sorted(found)


def _sources(submitted: Submitted) -> Iterable[VolumeName]:
    for group in submitted.job.groups:
        for volume in group.volumes.values():
            kind = "csi" if volume.type == "csi" else "host"
            count = _most_allocations(submitted, group.name) if volume.per_alloc else 0
            for name in [f"{volume.source}[{index}]" for index in range(count)] or [volume.source]:
                yield VolumeName(kind, submitted.namespace, name)


def _most_allocations(submitted: Submitted, name: str) -> int:
    """The stored count holds if counts are preserved."""
    counts = [max(one.count, one.scaling.min) for one in submitted.job.groups if one.name == name]
    if submitted.stored:
        groups = _decoded(submitted.stored.json, _Counts, _Counts()).TaskGroups or ()
        counts += [one.Count for one in groups if one.Name == name]
    return max(counts) if 0 < max(counts) <= _MOST_PER_ALLOC else 1


def _decoded(text: bytes | Raw, shape: type[_T], otherwise: _T) -> _T:
    """The planner is the one to say what is wrong with a record."""
    try:
        return msgspec.json.decode(text, type=shape)
    except msgspec.DecodeError:
        return otherwise


def read_volumes(
    directory: Directory, names: Sequence[VolumeName]
) -> tuple[dict[VolumeName, Record], list[VolumeName]]:
    """Those that were read, and those that could not be. The rest do not exist."""
    nomad = directory.nomad
    unread: list[VolumeName] = []

    def read(name: VolumeName) -> Record | None:
        path = f"/v1/volume/{name.kind}/{segment(name.id)}"
        try:
            record = nomad.read(path, _VOLUME, "", namespace=name.namespace)
        except UnavailableError as error:
            is_absent = isinstance(error, NotFoundError) and Phrase.NO_VOLUME in error.answer
            if isinstance(error, UnsavedError) and name.kind == "csi":
                is_absent = directory.lacks_csi_volume(name.namespace, name.id)
            unread.extend([name] * (not is_absent))
            return None
        return {key: value for key, value in record.items() if key in _VOLUME.allowed.fields}

    found = nomad.api.each("volumes", read, names)
    return {name: one for name, one in zip(names, found, strict=True) if one}, sorted(unread)
