"""Answers the lookups of Nomad's variables."""

from collections.abc import Callable
from functools import cached_property, partial

from msgspec import UNSET

from meshplan.v1 import lookup_pb2 as pb
from meshplan.v1.unread_pb2 import FACT_JOB_POLICIES, FACT_VARIABLES, UNREAD_CAUSE_HIDDEN
from meshplan_server.cluster import requests
from meshplan_server.cluster.lookup_records import PolicyRules, Workload
from meshplan_server.nomad.variables import identity_of, own_paths
from meshplan_server.plan.group_version import GroupVersion
from meshplan_server.reader.directory import Directory
from meshplan_server.reader.errors import UnreadError, UnreadLog
from meshplan_server.reader.lookups.asking import Folders, Once, permission_of
from meshplan_server.reader.phrases import Phrase
from meshplan_server.reader.variable_rights import VariableRights

_UNCLEAR = "the task's policies both grant and deny it"


class Variables:
    def __init__(self, directory: Directory) -> None:
        self._access = directory.access
        self._nomad = Once(directory.nomad.api, region=directory.nomad.region)

    def answer(self, answer: pb.LookupAnswer, side: GroupVersion, log: UnreadLog) -> None:
        lookup, is_list = answer.lookup, answer.lookup.kind == pb.LOOKUP_KIND_LIST
        found: list[str] = []
        with log.noting(FACT_VARIABLES):
            paths = self._paths.get(lookup.namespace, set())
            if is_list:
                found = [path for path in paths if path.startswith(lookup.path)]
            if found or lookup.path in paths:
                answer.existence = pb.EXISTENCE_FOUND
            else:
                self._access.require_to_list_variables(lookup.namespace, lookup.path, is_list)
                answer.existence = pb.EXISTENCE_MISSING
                answer.nearest = "" if is_list else self._nearest(lookup)
        if not (is_list and answer.existence == pb.EXISTENCE_MISSING):
            with log.noting(FACT_JOB_POLICIES):
                answer.permission = permission_of(self._may_read(lookup, side, found))
                answer.doubt = "" if answer.permission or not answer.existence else _UNCLEAR

    def read_everything(self, log: UnreadLog) -> None:
        with log.noting(FACT_VARIABLES):
            self._nomad.read(requests.VARIABLES)
            self._access.require_to_list_variables("*", "", True)
        with log.noting(FACT_JOB_POLICIES):
            self._policies(lambda _: True)

    @cached_property
    def _paths(self) -> dict[str, set[str]]:
        """By namespace."""
        paths: dict[str, set[str]] = {}
        for stub in self._nomad.read(requests.VARIABLES) or ():
            paths.setdefault(stub.namespace, set()).add(stub.path)
        return paths

    def _nearest(self, lookup: pb.Lookup) -> str:
        for namespace in sorted(self._paths):
            if lookup.path in self._paths[namespace]:
                return f"{lookup.path}@{namespace}"
        paths = self._paths.get(lookup.namespace, set())
        below = (path for path in paths if path.startswith(f"{lookup.path}/"))
        return Folders(partial(_names_in, paths)).nearest(lookup.path) or min(below, default="")

    def _may_read(self, lookup: pb.Lookup, side: GroupVersion, found: list[str]) -> bool | None:
        """A list is allowed if the task may see one of the variables that are `found` under it."""
        job = side.job
        own = own_paths(job, lookup.group, lookup.task) if lookup.namespace == job.namespace else ()
        asked = found or [lookup.path]
        task = (job.namespace, identity_of(job), lookup.group, lookup.task)
        try:
            policies = self._policies(partial(_takes_in, task))
        except UnreadError as error:
            if error.is_outage or not any(path in own for path in asked):
                raise
            return True
        if policies is None:
            return True
        rights = VariableRights(policies)
        is_list = lookup.kind == pb.LOOKUP_KIND_LIST
        if is_list and not found:
            return None
        capability = "list" if is_list else "read"
        verdicts = {rights.allow(capability, lookup.namespace, path, own) for path in asked}
        return True in verdicts or (None if None in verdicts else False)

    def _policies(self, is_wanted: Callable[[Workload], bool]) -> list[PolicyRules] | None:
        """Those attached to a wanted workload, or None with no ACLs. Raises UnreadError."""
        if not self._access.sees_everything():
            raise UnreadError("", UNREAD_CAUSE_HIDDEN)
        try:
            stubs = self._nomad.read(requests.POLICIES)
        except UnreadError as error:
            if Phrase.ACLS_DISABLED in error.answer:
                return None
            raise
        policies = (
            self._nomad.read(requests.POLICY, stub.name)
            for stub in stubs
            if stub.attached_to is UNSET or (stub.attached_to and is_wanted(stub.attached_to))
        )
        return [
            one.rules
            for one in policies
            if one.rules and one.attached_to and is_wanted(one.attached_to)
        ]


def _takes_in(task: tuple[str, str, str, str], workload: Workload) -> bool:
    """Whether the task is in the workload, which is a whole namespace, job or group, or a task."""
    named = (workload.namespace, workload.job_id, workload.group, workload.task, "")
    length = named.index("")
    return length > 0 and named[:length] == task[:length]


def _names_in(paths: set[str], folder: str) -> list[str]:
    inside = (path.removeprefix(folder) for path in paths if path.startswith(folder))
    return sorted({"".join(path.partition("/")[:2]) for path in inside})
