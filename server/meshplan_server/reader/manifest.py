"""A snapshot's list of its own files, by which a partly copied snapshot is known."""

import os
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
from google.protobuf.json_format import MessageToDict

from meshplan.v1.unread_pb2 import Unread

NAME, FOLDERS = "manifest.json", ("nomad", "consul", "vault")
# Each folder of replies has this file, so that a copy without the manifest is known too.
_MARK = "in-snapshot.json"


class _Manifest(msgspec.Struct):
    taken: Annotated[datetime, msgspec.Meta(tz=True)]
    unread: list[dict[str, Any]]  # for people; a plan meets each saved refusal itself
    files: list[str]


class Inspection(NamedTuple):
    taken: datetime | None  # None: the replies are no snapshot, or its manifest is lost
    missing: list[str]


def write(top: Path, taken: datetime, unread: Iterable[Unread]) -> None:
    """Makes a snapshot of the replies that have been saved in `top`."""
    for folder in filter(Path.is_dir, (top / name for name in FOLDERS)):
        write_privately(folder / _MARK, msgspec.json.encode({"manifest": f"../{NAME}"}))
    manifest = _Manifest(taken, list(map(MessageToDict, unread)), sorted(_files_in(top)))
    write_privately(top / NAME, msgspec.json.format(msgspec.json.encode(manifest)))


def inspect(top: Path) -> Inspection:
    """Finds the files that a snapshot has lost. Other saved replies have no list to go by."""
    present = _files_in(top)
    try:
        manifest = msgspec.json.decode((top / NAME).read_bytes(), type=_Manifest)
    except FileNotFoundError:
        is_marked = any(f"{folder}/{_MARK}" in present for folder in FOLDERS)
        return Inspection(None, [NAME] if is_marked else [])
    except (msgspec.DecodeError, UnicodeError):
        return Inspection(None, [NAME])
    return Inspection(manifest.taken, [name for name in manifest.files if name not in present])


def write_privately(path: Path, data: bytes) -> None:
    """Writes a file that only its owner can read, since jobs can hold secrets."""
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(data)


def _files_in(top: Path) -> set[str]:
    return {f"{folder}/{file.name}" for folder in FOLDERS for file in (top / folder).glob("*")}
