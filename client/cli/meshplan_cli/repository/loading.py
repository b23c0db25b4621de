"""Turns the files of a comparison into PlanFleet's requests, one at a time."""

import errno
import os
from collections.abc import Iterator, Sequence

from meshplan._confinement import OutOfBoundsError
from meshplan.v1.fleet_pb2 import FLEET_JOB_STATUS_INVALID, FleetFile
from meshplan.v1.input_pb2 import File
from meshplan.v1.plan_service_pb2 import FleetJob, FleetNotes
from meshplan_cli.annotations import Locations
from meshplan_cli.config import JobSettings, stricter
from meshplan_cli.inputs import JobLoader, JobSource, add_committed_texts
from meshplan_cli.refusals import LoadedJob, is_untouched, refused_job, unreadable
from meshplan_cli.repository.comparison import Comparison, Side
from meshplan_cli.repository.leftovers import left_over
from meshplan_cli.repository.sniffing import NAMED_AS_A_JOB, SUFFIXES, is_job, looks_like_a_job
from meshplan_cli.repository.trees import read_if_allowed
from meshplan_cli.var_files import with_those_that_apply


class FleetLoader:
    def __init__(
        self,
        comparison: Comparison,
        loader: JobLoader,
        *,
        is_tolerant: bool = False,
        is_live: bool = False,
    ) -> None:
        self._compared, self._old, self._new = comparison, comparison.old, comparison.new
        if base := comparison.base:
            self._old = self._new._replace(tree=base.tree, config=base.config)
        self._loader, self._is_tolerant, self._is_live = loader, is_tolerant, is_live
        self.locations = Locations()
        self.unreadable: list[FleetJob] = []
        self._read: set[str] = set()  # the var files
        self._jobs: dict[str, JobSettings] = {}  # the settings of each job file, by its path
        self.held: set[str] = set()  # the jobs that are planned because of the former settings

    def files(self, environment: str, chosen: Sequence[str]) -> Iterator[FleetFile]:
        """The requests for one environment's jobs. `chosen` names all environments of this run."""
        dropped = set(self._compared.dropped)
        for path in sorted({*self._compared.paths, *dropped}):
            former = self._former_settings(path, environment, chosen, path in dropped)
            if loaded := former and self._attempt(path, former, former, is_left_out=True):
                self.held.add(path)
            elif path not in dropped:
                loaded = self._attempt(path, *self._settings(path, environment))
            if isinstance(loaded, FleetFile):
                yield loaded
            elif loaded:
                if environment:
                    loaded.job.environment = environment
                self.unreadable.append(loaded)

    def add_closing_notes(self, notes: FleetNotes, *, has_every_environment: bool) -> None:
        """Adds what is known only once all files are loaded, such as what no job has read."""
        notes.assumptions.extend(stricter.still_planned(self.held))
        others = [path for path in self._compared.others if path not in self.held]
        compared = self._compared._replace(others=others)
        read = self._read | self._loader.lookups.paths
        notes.passed_over.extend(left_over(compared, self._jobs, read, has_every_environment))

    def _attempt(
        self, path: str, old: JobSettings | None, new: JobSettings | None, is_left_out: bool = False
    ) -> FleetFile | FleetJob | None:
        """Loads a file as `_load` does, but gives an invalid job if a file cannot be read.

        A job that the new settings leave out is planned only if the change touches it.
        """
        # A submodule's jobs are another's to mend.
        is_tolerant = self._is_tolerant or path in self._compared.borrowed
        try:
            return self._load(path, old, new, is_tolerant, is_left_out) if old or new else None
        except OSError as error:
            name = self._new.tree.name(path)
            job = FleetJob(status=FLEET_JOB_STATUS_INVALID, desired_file=name)
            job.diagnostics.append(unreadable(error, name))
            is_old_error = old == new and self._failed_before(path, old)
            job.tolerated = is_tolerant and is_old_error
            return None if is_left_out and is_old_error else job

    def _former_settings(
        self, path: str, name: str, chosen: Sequence[str], is_dropped: bool
    ) -> JobSettings | None:
        """The old settings of a file that was in this environment, and is now planned in none."""
        former, new = self._compared.former, self._new.config
        now = [] if is_dropped else new.environments_of(path) or [""]
        if not former or any(one in chosen for one in now):
            return None
        was = former.environments_of(path)
        if name not in ([one for one in was if one in chosen] or [""]):
            return None
        reader = former if former.file else new
        own = reader.in_environment(name or next(iter(was), ""))
        return own.for_job(path, self._new.working_directory)

    def _settings(self, path: str, name: str) -> tuple[JobSettings | None, JobSettings | None]:
        """The file's old and new settings. None on a side that has it in another environment."""
        now = self._new.config.environments_of(path)
        new = self._for(self._new, path, name) if name in (now or [""]) else None
        if not self._old or self._compared.base:
            return None, new
        was = self._old.config.environments_of(path)
        if not name:
            old = self._for(self._old, path, was[0] if was else "") if new else None
        elif name in self._old.config.environments:
            # To give a job its first environment, or to take its last, does not deploy it.
            is_there = bool(now) if name in was else bool(new and not was)
            old = self._for(self._old, path, name) if is_there else None
        else:
            old = new
        if old and new:
            # What is not known now was not known before.
            for key in ("stand_in_vars", "stand_in_files", "possible_templates"):
                own = list(dict.fromkeys(getattr(new, key)))
                setattr(old, key, list(dict.fromkeys(own + getattr(old, key))))
                setattr(new, key, own)
            old.stand_in_undeclared |= new.stand_in_undeclared
        return old, new

    def _for(self, side: Side, path: str, environment: str) -> JobSettings:
        return side.config.in_environment(environment).for_job(path, side.working_directory)

    def _load(
        self,
        path: str,
        old: JobSettings | None,
        new: JobSettings | None,
        is_tolerant: bool,
        is_left_out: bool,
    ) -> FleetFile | FleetJob | None:
        """The request for a file, or the job as invalid, or None if the file holds no job."""
        before = read_if_allowed(self._old.tree, path) if self._old and old else None
        # A pattern may take in any file, where a suffix or a name speaks for it.
        by_pattern = not path.endswith(SUFFIXES) and (
            is_left_out or self._new.config.includes(path)
        )
        holds_a_job = looks_like_a_job if by_pattern else is_job
        was_job = before is not None and holds_a_job(path, before)
        try:
            after = self._new.tree.read(path) if new else None
        except OutOfBoundsError:
            if was_job or path.endswith(NAMED_AS_A_JOB):
                raise
            return None  # it may be any file, and is named among what is not read
        # A job that no longer looks like one is broken. It must not pass for a removal.
        if not (was_job or (after is not None and after != before and holds_a_job(path, after))):
            return None
        file = FleetFile(tolerate_old_errors=is_tolerant)
        name, newest = self._new.tree.name(path), new or old
        assert newest
        self._jobs[path] = newest
        file.cluster.node_count = self._loader.nodes(newest)
        file.apart = newest.apart or bool(old and old.apart and after is None)
        file.variant = (old if old and after is None else newest).variant
        current = desired = None
        if new and after is not None:
            desired = self._job(self._new, path, after, new, is_left_out)
            file.desired.CopyFrom(desired.job)
        if self._old and old and before is not None and was_job:
            if after == before and newest.template:
                old.template = newest.template
            current = self._job(self._old, path, before, old, is_left_out)
            file.current.CopyFrom(current.job)
            self.locations.note(file.current.file.name, before, name, after)
        if is_left_out and is_untouched(current, desired):
            return None
        if self._compared.base:  # its version was read only to learn whether the job is touched
            current = None
            file.ClearField("current")
        return refused_job(current, desired, is_tolerant) or file

    def _job(
        self, side: Side, path: str, data: bytes, settings: JobSettings, is_left_out: bool
    ) -> LoadedJob:
        settings = with_those_that_apply(settings, data, side.tree.read, stand_ins=True)
        self._read.update(settings.var_files, side.var_files)
        found = (self._values(side, one) for one in (*settings.var_files, *side.var_files))
        values = [one for one in found if one is not None]
        # A side with no meshplan.toml of its own is read with the new side's.
        owner = self._new if side.config is self._new.config else side
        source = JobSource(side.tree, path, side.tree.name(path), data, values)
        loaded = self._loader.from_source(
            source, settings, lambda: not is_left_out and owner.tree.is_public(owner.config.file)
        )
        if self._is_live:
            disk, used = self._compared.disk, self._loader.settings_used[source.name]
            add_committed_texts(loaded.job.file, disk, path, used, side.var_files)
        return loaded

    def _values(self, side: Side, path: str) -> File | None:
        """One side's version of a var file. None on the old side if the change adds the file."""
        disk, name = self._compared.disk, side.tree.name(path)
        if disk.allows(path) and os.path.exists(path) and not os.path.isfile(path):
            return self._loader.values(disk, [path])[0]  # a pipe, which both sides share
        if side is not self._new:
            content = read_if_allowed(side.tree, path)
        elif (content := side.tree.read(path)) is None:
            raise OSError(errno.ENOENT, "there is no such var file", name)
        if content is None:
            return None
        return File(name=name, data=content, public=side.tree.is_public(path))

    def _failed_before(self, path: str, settings: JobSettings | None) -> bool:
        """Whether the job and its var files are untouched, and one of those was missing before."""
        if not (self._old and settings):
            return False
        try:
            old, new = (
                [read_if_allowed(side.tree, one) for one in (path, *settings.var_files)]
                for side in (self._old, self._new)
            )
        except OSError:
            return False
        changed = self._compared.changed
        is_new_link = old[0] is None and (changed is None or path in changed)
        return old == new and None in old and not is_new_link
