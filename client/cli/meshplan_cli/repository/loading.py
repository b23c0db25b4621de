"""Turns the files of a comparison into PlanFleet's requests, one at a time."""

import errno
import os
from collections.abc import Iterator

from meshplan.v1.fleet_pb2 import FLEET_JOB_STATUS_INVALID, FleetFile
from meshplan.v1.input_pb2 import File, JobInput
from meshplan.v1.plan_service_pb2 import FleetJob
from meshplan_cli.annotations import Locations
from meshplan_cli.inputs import JobLoader, unreadable
from meshplan_cli.repository.comparison import Comparison, Side
from meshplan_cli.repository.sniffing import is_job


class FleetLoader:
    def __init__(self, comparison: Comparison, loader: JobLoader, locations: Locations) -> None:
        self._old, self._new, self._paths = comparison
        self._loader, self._locations = loader, locations
        self.files_seen, self.file_count = 0, len(self._paths)
        self.unreadable: list[FleetJob] = []

    def files(self) -> Iterator[FleetFile]:
        for path in self._paths:
            self.files_seen += 1
            try:
                if file := self._file(path):
                    yield file
            except OSError as error:
                name = self._new.tree.name(path)
                job = FleetJob(status=FLEET_JOB_STATUS_INVALID, desired_file=name)
                job.diagnostics.append(unreadable(error, name))
                self.unreadable.append(job)

    def _file(self, path: str) -> FleetFile | None:
        before = self._old.tree.read(path) if self._old else None
        after = self._new.tree.read(path)
        was_job = before is not None and is_job(path, before)
        # A job that no longer looks like one is broken. It must not pass for a removal.
        if not (was_job or (after is not None and after != before and is_job(path, after))):
            return None
        file, name = FleetFile(), self._new.tree.name(path)
        file.cluster.node_count = self._loader.nodes(self._new.config.for_job(path))
        if after is not None:
            file.desired.CopyFrom(self._job(self._new, path, after))
        if self._old and before is not None and was_job:
            file.current.CopyFrom(self._job(self._old, path, before))
            self._locations.note(file.current.file.name, before, name, after)
        return file

    def _job(self, side: Side, path: str, data: bytes) -> JobInput:
        """A var file that the change adds is not there on the old side."""
        settings, values = side.config.for_job(path, side.working_directory), []
        for var_file in (*settings.var_files, *side.var_files):
            name = side.tree.name(var_file)
            if os.path.exists(var_file) and not os.path.isfile(var_file):
                values.append(self._loader.var_file(var_file))  # a pipe, which both sides share
            elif (content := side.tree.read(var_file)) is not None:
                values.append(File(name=name, data=content))
            elif side is self._new:
                raise OSError(errno.ENOENT, "there is no such var file", name)
        folder = side.tree.folder(settings.working_directory)
        return self._loader.from_bytes(side.tree.name(path), data, folder, settings, values)
