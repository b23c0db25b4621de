"""Saves all that a later plan of any job may ask for. The folder appears whole or not at all."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from meshplan.v1 import unread_pb2 as pb
from meshplan.v1.input_pb2 import Target
from meshplan_server.cluster import facts
from meshplan_server.reader import manifest
from meshplan_server.reader.errors import ReadError, UnreadError, UnreadLog
from meshplan_server.reader.reading import Reading, read_cluster
from meshplan_server.reader.settings import Settings


class Taken(NamedTuple):
    jobs: int
    nodes: int
    unread: list[pb.Unread]  # what the token may not read; an outage fails the snapshot


def take_snapshot(settings: Settings, region: str, folder: Path) -> Taken:
    """Raises ReadError at an outage, or if the jobs cannot be listed, and then leaves nothing."""
    with _appearing_whole(folder) as scratch:
        started = datetime.now(UTC)
        reading = read_cluster(
            replace(settings, save_replies=str(scratch)), Target(region=region), None
        )
        unread = _all_unread(reading)
        for outage in filter(facts.is_outage, unread):
            raise ReadError(f"no snapshot was taken, since {facts.not_checked(outage).why}")
        manifest.write(scratch, started, unread)
    unread = [entry for entry in unread if entry.cause != pb.UNREAD_CAUSE_NOT_ASKED]
    return Taken(
        sum(bool(job.stored) for job in reading.jobs), len(reading.inventory.nodes), unread
    )


def _all_unread(reading: Reading) -> list[pb.Unread]:
    """The cluster's missing facts, and those of each job under the job's name."""
    log = UnreadLog()
    for job in reading.jobs:
        if isinstance(job.failure, UnreadError):
            log.note(pb.FACT_JOB, job.failure, job.written.id)
        for entry in job.state.unread:
            log.note(entry.fact, UnreadError(entry.detail, entry.cause), job.written.id)
    return [*log.entries(), *reading.cluster.unread]


@contextmanager
def _appearing_whole(folder: Path) -> Iterator[Path]:
    """Yields a scratch folder, whose content becomes that of `folder` if all goes well.

    An existing folder is not replaced, since it may be a mount point or the working directory. It
    holds the scratch folder itself, and gets the manifest last.
    """
    exists, prefix = folder.exists(), f".{folder.name}.unfinished-"
    home = folder if exists else folder.parent
    home.mkdir(parents=True, exist_ok=True)
    leftovers = [path for path in home.iterdir() if path.name.startswith(prefix)]
    # A reply left from an earlier snapshot would pass for a job or a volume that still exists.
    if exists and set(folder.iterdir()) != set(leftovers):
        raise ReadError(f"{folder} is not empty; remove it, or name a new folder")
    for leftover in leftovers:  # of a command that was killed
        shutil.rmtree(leftover)
    scratch = Path(tempfile.mkdtemp(prefix=prefix, dir=home))
    try:
        yield scratch
        if exists:
            for path in sorted(scratch.iterdir(), key=lambda path: path.name == manifest.NAME):
                path.rename(folder / path.name)
        else:
            scratch.rename(folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
