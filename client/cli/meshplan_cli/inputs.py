"""Turns flags and files into the parts of a request."""

import argparse
import os
import sys

from meshplan._files import (
    READ_LIMIT,
    DiskFolder,
    Folder,
    add_variables,
    display_name,
    gather_files,
    read_file,
)
from meshplan.v1.input_pb2 import File, JobInput, Masking, Target
from meshplan.v1.plan_service_pb2 import ParseJobRequest
from meshplan_cli.backend import Backend
from meshplan_cli.exits import UsageError


def target(args: argparse.Namespace) -> Target:
    return Target(nomad_version=display_name(args.nomad_version), enterprise=args.enterprise)


def masking(args: argparse.Namespace) -> Masking:
    return Masking(all_env_and_templates=args.mask_all)


class JobLoader:
    def __init__(self, args: argparse.Namespace, backend: Backend) -> None:
        self._backend = backend
        if not all("=" in assignment for assignment in args.var):
            raise UsageError("-var takes NAME=VALUE")
        self._variables = dict(assignment.split("=", 1) for assignment in args.var)
        self._variable_files = [
            File(name=display_name(p), data=read_file(p)) for p in args.var_file
        ]
        self._read_standard_input = False
        self.jobs_that_read_files = 0

    def load(self, path: str) -> JobInput:
        if path != "-":
            return self.from_bytes(display_name(path), read_file(path), DiskFolder())
        if self._read_standard_input:
            raise UsageError("standard input can be only one of the files")
        self._read_standard_input = True
        return self.from_bytes("<stdin>", sys.stdin.buffer.read(READ_LIMIT), DiskFolder())

    def from_bytes(self, name: str, data: bytes, folder: Folder) -> JobInput:
        job = JobInput()
        job.file.name, job.file.data = name, data
        job.file.variable_files.extend(self._variable_files)
        add_variables(job.file, self._variables, os.environ)
        self.jobs_that_read_files += gather_files(
            job,
            folder,
            lambda job: self._backend.call("ParseJob", ParseJobRequest(job=job)).file_queries,
        )
        return job
