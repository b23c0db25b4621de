"""Finds the two versions of each job, whichever files they are in."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, Diagnostic
from meshplan.v1.fleet_pb2 import FleetFile
from meshplan.v1.input_pb2 import Cluster, JobInput
from meshplan_server.base.text import quote
from meshplan_server.callers.model import JobKey
from meshplan_server.fleet.reading import JobVersion, are_identical

_SIDES = ("current", "desired")
# A parsed job is many times its text. Past this many that wait, each is read again in its turn.
_MOST_KEPT_WHOLE = 100


class PairedVersions(NamedTuple):
    current: JobVersion | None
    desired: JobVersion | None
    cluster: Cluster
    is_tolerant: bool = False  # of errors that the change does not bring
    is_unmanaged: bool = False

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
        read: Callable[[JobInput, str], JobVersion],
        salvage: Callable[[JobVersion], JobVersion],
    ) -> None:
        self._read, self._salvage = read, salvage
        self._files: dict[tuple[str, JobKey], str] = {}
        self._waiting: dict[JobKey, PairedVersions] = {}
        self._waiting_apart: dict[JobKey, list[PairedVersions]] = {}

    def add(self, file: FleetFile) -> Iterator[PairedVersions]:
        old, new = self._versions(file)
        if new and file.HasField("submission"):
            new.submission = file.submission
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
        if old and new and old.key == new.key:
            if file.apart:
                yield whole
                return
            if self._is_taken_on_both_sides(new):
                yield self._refused("desired", new, whole)
                return
        halves = whole._replace(desired=None), whole._replace(current=None)
        for side, version, alone in zip(_SIDES, (old, new), halves, strict=True):
            if version and version.key and file.apart:
                self._waiting_apart.setdefault(version.key, []).append(alone)
                self._let_go(version)
            elif version and (pair := self._meet(side, version, alone)):
                yield pair

    def unpaired(self) -> Iterator[PairedVersions]:
        """Once every file is in: the jobs that are added or removed, and variants that moved."""
        for key in sorted(self._waiting.keys() | self._waiting_apart.keys()):
            halves = [*filter(None, [self._waiting.pop(key, None)])]
            halves += self._waiting_apart.pop(key, ())
            olds = [half for half in halves if half.current]
            news = [half for half in halves if half.desired]
            while olds and news:
                new = news.pop(0)
                same = (index for index, old in enumerate(olds) if _is_a_move(old, new))
                yield new.joined(olds.pop(next(same, 0)))
            yield from olds + news

    def _versions(self, file: FleetFile) -> tuple[JobVersion | None, JobVersion | None]:
        has_old, has_new = file.HasField("current"), file.HasField("desired")
        read = self._read
        if file.terraform.sensitive:
            file = _with_texts_withheld(file)
        is_resubmitted = list(file.terraform.actions) not in ([], ["no-op"])
        if has_old and has_new and not is_resubmitted and are_identical(file.current, file.desired):
            # It is not submitted again, so it is judged as a job that runs.
            new = read(file.desired, "current")
            return JobVersion(file.current, new.seen), new
        old = read(file.current, "current") if has_old else None
        if old and old.is_broken and file.tolerate_old_errors:
            old = self._salvage(old)
        return old, read(file.desired, "desired") if has_new or not has_old else None

    def _meet(self, side: str, version: JobVersion, alone: PairedVersions) -> PairedVersions | None:
        key = version.key
        assert key
        if (side, key) in self._files:
            return self._refused(side, version, alone)
        self._files[side, key] = version.given.file.name
        if partner := self._waiting.pop(key, None):
            return alone.joined(partner)
        self._waiting[key] = alone
        self._let_go(version)
        return None

    def _let_go(self, version: JobVersion) -> None:
        waiting = len(self._waiting) + len(self._waiting_apart)
        if waiting > _MOST_KEPT_WHOLE and not version.was_salvaged:
            version.admitted = None

    def _is_taken_on_both_sides(self, version: JobVersion) -> bool:
        return all((side, version.key) in self._files for side in _SIDES)

    def _refused(self, side: str, duplicate: JobVersion, pair: PairedVersions) -> PairedVersions:
        assert duplicate.key
        duplicate.diagnostics.append(_duplicate(duplicate, side, self._files[side, duplicate.key]))
        return pair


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
        fix="remove one; or in meshplan.toml give each cluster an environment, or set apart = true"
        " for files that are variants of one job",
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
