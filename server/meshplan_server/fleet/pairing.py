"""Finds the two versions of each job, whichever files they are in."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from copy import copy
from itertools import chain
from typing import NamedTuple

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, Diagnostic
from meshplan.v1.fleet_pb2 import FleetFile
from meshplan.v1.input_pb2 import Cluster, JobInput
from meshplan_server.base.encoding import bytes_of
from meshplan_server.base.file_names import job_named_by
from meshplan_server.base.text import quote
from meshplan_server.callers.model import JobKey
from meshplan_server.fleet.reading import JobVersion, are_identical
from meshplan_server.hcl.unrendered.conditions import Conditions
from meshplan_server.jobspec.templates import conditions_for

_SIDES = ("current", "desired")
# A parsed job is many times its text. Past this many that wait, each is read again in its turn.
_MOST_KEPT_WHOLE = 100


class _Place(NamedTuple):
    """Only one file may hold a job in each variant."""

    key: JobKey
    variant: str


class PairedVersions(NamedTuple):
    current: JobVersion | None
    desired: JobVersion | None
    cluster: Cluster
    is_tolerant: bool = False  # of errors that the change does not bring
    is_unmanaged: bool = False
    is_deleted: bool = False  # the job's file is gone, and no other file has taken the job over
    other_file: str = ""  # the job's file is new, and this one holds the job too

    def bytes_held(self) -> int:
        """Of the inputs and of the jobs, since dynamic blocks make much of little."""
        versions = [one for one in (self.current, self.desired) if one]
        jobs = sum(one.admitted.job.ByteSize() for one in versions if one.admitted)
        return jobs + sum(one.given.ByteSize() for one in versions) + self.cluster.ByteSize()

    def joined(self, other: "PairedVersions") -> "PairedVersions":
        return PairedVersions(
            self.current or other.current,
            self.desired or other.desired,
            self.cluster if self.cluster.ByteSize() else other.cluster,
            self.is_tolerant or other.is_tolerant,
        )


class Pairing:
    """A version is held only until its partner comes, so files that stay put cost no memory."""

    def __init__(
        self,
        read: Callable[[JobInput, str, Conditions | None], JobVersion],
        salvage: Callable[[JobVersion], JobVersion],
    ) -> None:
        self._read, self._salvage = read, salvage
        self._files: dict[tuple[str, _Place], str] = {}
        self._waiting: dict[_Place, PairedVersions] = {}
        self._waiting_apart: dict[JobKey, list[PairedVersions]] = {}
        self._duplicates: dict[_Place, list[PairedVersions]] = defaultdict(list)
        self._lone_and_broken: list[FleetFile] = []

    def add(self, file: FleetFile) -> Iterator[PairedVersions]:
        old, new = self._versions(file)
        lone = None if old and new else old or new
        if lone and (lone.is_broken or lone.was_salvaged) and _may_have_moved(file):
            self._lone_and_broken.append(file)
        else:
            yield from self._pairs(file, old, new)

    def _pairs(
        self, file: FleetFile, old: JobVersion | None, new: JobVersion | None
    ) -> Iterator[PairedVersions]:
        has_commands = file.HasField("submission") and not file.submission.without_commands
        if has_commands and (newest := new or old):
            newest.submission = file.submission
        for one in filter(None, (old, new)) if file.HasField("terraform") else ():
            one.terraform = file.terraform
        whole = PairedVersions(old, new, file.cluster, file.tolerate_old_errors, file.unmanaged)
        if file.unmanaged or _is_in_whichever_region(old, new):
            yield whole
            return
        if (old and not old.key) or (new and not new.key) or _may_be_one_job(old, new):
            # With no ID to go by, the best guess is that the file still holds the job that it did.
            yield whole
            return
        if old and new and new.key and old.key == new.key:
            if _is_apart(file, new):
                yield whole
                return
            place = _Place(new.key, file.variant)
            if all((side, place) in self._files for side in _SIDES):
                # The two files clashed before the change too, so an edit does not bring the clash.
                is_excused = whole.is_tolerant and (
                    self._is_an_alternative(place, new) or not are_identical(old.given, new.given)
                )
                yield whole if is_excused else self._refused("desired", place, new, whole)
                return
            if whole.is_tolerant and place in self._waiting:
                # This file keeps its job, so the one that came before it is the duplicate.
                self._duplicates[place].append(self._waiting.pop(place))
                self._files["current", place] = old.given.file.name
                self._files["desired", place] = new.given.file.name
                yield whole
                return
        # A job whose stop is asked for may be started again, unlike one whose file is gone.
        is_deleted = not (new or file.HasField("submission"))
        halves = whole._replace(desired=None, is_deleted=is_deleted), whole._replace(current=None)
        for side, version, alone in zip(_SIDES, (old, new), halves, strict=True):
            if not (version and version.key):
                continue
            if _is_apart(file, version):
                self._waiting_apart.setdefault(version.key, []).append(alone)
                self._let_go(version)
            elif pair := self._meet(side, _Place(version.key, file.variant), version, alone):
                yield pair

    def unpaired(self) -> Iterator[PairedVersions]:
        """Once every file is in: the jobs that are added or removed, and variants that moved."""
        for file in _with_moves_joined(self._lone_and_broken):
            yield from self._pairs(file, *self._versions(file))
        while self._waiting:
            place, half = self._waiting.popitem()
            self._waiting_apart.setdefault(place.key, []).insert(0, half)
        for key in sorted(self._waiting_apart):
            yield from _joined(self._waiting_apart.pop(key))
        for place, halves in self._duplicates.items():
            for pair in _joined(halves):  # one that is whole was a duplicate before it moved
                old, new = pair.current, pair.desired
                if old:
                    yield pair if new else self._refused("current", place, old, pair)
                elif new and self._is_an_alternative(place, new):
                    yield pair._replace(other_file=self._files["desired", place])
                elif new:
                    yield self._refused("desired", place, new, pair)

    def _versions(self, file: FleetFile) -> tuple[JobVersion | None, JobVersion | None]:
        has_old, has_new = file.HasField("current"), file.HasField("desired")
        read = self._read
        if file.terraform.sensitive:
            file = _with_texts_withheld(file)
        is_resubmitted = list(file.terraform.actions) not in ([], ["no-op"])
        if has_old and has_new and not is_resubmitted and are_identical(file.current, file.desired):
            # It is not submitted again, so it is judged as a job that runs.
            new = read(file.desired, "current", None)
            return JobVersion(file.current, new.seen), new
        conditions = conditions_for(file.current, file.desired)
        old = read(file.current, "current", conditions) if has_old else None
        if old and old.is_broken and file.tolerate_old_errors:
            old = self._salvage(old)
        return old, read(file.desired, "desired", conditions) if has_new or not has_old else None

    def _meet(
        self, side: str, place: _Place, version: JobVersion, alone: PairedVersions
    ) -> PairedVersions | None:
        if (side, place) in self._files and alone.is_tolerant:
            self._duplicates[place].append(alone)
            return None
        if (side, place) in self._files:
            return self._refused(side, place, version, alone)
        self._files[side, place] = version.given.file.name
        if partner := self._waiting.pop(place, None):
            return alone.joined(partner)
        self._waiting[place] = alone
        self._let_go(version)
        return None

    def _is_an_alternative(self, place: _Place, duplicate: JobVersion) -> bool:
        """Whether the two files have the same name, or both have the job's ID in their names.

        A copy that has kept its ID by mistake is usually named after another job.
        """
        first, own = map(job_named_by, (self._files["desired", place], duplicate.given.file.name))
        return bool(own) and (own == first or all(place.key.id in one for one in (first, own)))

    def _let_go(self, version: JobVersion) -> None:
        waiting = len(self._waiting) + len(self._waiting_apart)
        if waiting > _MOST_KEPT_WHOLE and not version.was_salvaged:
            version.admitted = None

    def _refused(
        self, side: str, place: _Place, duplicate: JobVersion, pair: PairedVersions
    ) -> PairedVersions:
        duplicate.diagnostics.append(_duplicate(duplicate, side, self._files[side, place]))
        return pair


def _joined(halves: list[PairedVersions]) -> Iterator[PairedVersions]:
    """Pairs the old and new versions of one ID as far as they go, with each move kept together."""
    olds = [half for half in halves if half.current]
    news = [half for half in halves if half.desired]
    while olds and news:
        new = news.pop(0)
        same = (index for index, old in enumerate(olds) if _is_a_move(old, new))
        yield new.joined(olds.pop(next(same, 0)))
    yield from olds + news


def _is_apart(file: FleetFile, version: JobVersion) -> bool:
    """An ID that rests on a stand-in may be any, so it is no duplicate of another."""
    assert version.seen
    return file.apart or version.seen.key.id in version.seen.unknown_names()


def _may_have_moved(file: FleetFile) -> bool:
    return file.tolerate_old_errors and not (file.unmanaged or file.HasField("terraform"))


def _with_moves_joined(files: list[FleetFile]) -> Iterator[FleetFile]:
    """A broken job may have no ID to be paired by, so its move shows only in its content."""
    removed: dict[bytes, list[FleetFile]] = defaultdict(list)
    for file in files:
        if file.HasField("current"):
            removed[bytes_of(file.current.file)].append(file)
    for added in (file for file in files if not file.HasField("current")):
        alike, joined = removed[bytes_of(added.desired.file)], copy(added)
        if gone := next((one for one in alike if are_identical(one.current, added.desired)), None):
            alike.remove(gone)
            joined.current.CopyFrom(gone.current)
        yield joined
    yield from chain.from_iterable(removed.values())


def _is_a_move(old: PairedVersions, new: PairedVersions) -> bool:
    assert old.current
    assert new.desired
    return are_identical(old.current.given, new.desired.given)


def _is_in_whichever_region(old: JobVersion | None, new: JobVersion | None) -> bool:
    """Whether the file leaves its region to the server that the old version came from."""
    if not (old and new and old.key and new.key and old.admitted) or old.key == new.key:
        return False
    return old.admitted.written.is_stored and old.key._replace(region="global") == new.key


def _may_be_one_job(old: JobVersion | None, new: JobVersion | None) -> bool:
    """Whether the two differ only in parts of their identity that rest on a stand-in."""
    if not (old and new and old.seen and new.seen) or old.key == new.key:
        return False
    stand_in_texts = (*old.seen.stand_in_texts, *new.seen.stand_in_texts)
    return all(
        was == now or any(text in was + now for text in stand_in_texts)
        for was, now in zip(old.seen.key, new.seen.key, strict=True)
    )


def _duplicate(version: JobVersion, side: str, first_file: str) -> Diagnostic:
    assert version.seen
    return Diagnostic(
        severity=SEVERITY_ERROR,
        code="duplicate-job",
        message=f"job {quote(version.seen.key.id)} is also defined in"
        f" {first_file or 'another input'}, with the same namespace and region",
        fix="give one of them another ID; if both are meant, set apart = true for one of the files"
        " in meshplan.toml, or give each cluster an environment",
        range=version.seen.at,
        input=side,
    )


def _with_texts_withheld(file: FleetFile) -> FleetFile:
    """A copy in which neither version is public, unless the caller has said that it is."""
    withheld = FleetFile()
    withheld.CopyFrom(file)
    for version in (withheld.current, withheld.desired):
        if version.HasField("file") and not version.file.HasField("public"):
            version.file.public = False
    return withheld
