"""Tells which faults of the desired job the current job had too.

A fault is known by its code and its message, never by its place, so moving a block or a file
changes nothing. It also stays the same fault when a block that its message names is renamed, when a
list of values in it gets shorter, and, if it is a warning, when a number in it changes.
"""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from copy import copy
from typing import NamedTuple

from meshplan.v1.diagnostic_pb2 import SEVERITY_INFO, SEVERITY_WARNING, Diagnostic
from meshplan.v1.job_pb2 import Job
from meshplan.v1.plan_pb2 import Finding
from meshplan_server.base.text import QUOTATION, quote

_NUMBER = r"\b\d+\b"
# The words before a quoted name of a block. `_blocks_of` lists the same kinds.
_KIND_OF_BLOCK = r"\b(group|task|service|gateway|check|template|port) \Z"
_BETWEEN_ITEMS = (", ", " and ", " or ")
# Diagnostics that say that a submission will not go through, and so bear on every update.
_MET_BY_EVERY_UPDATE = ("crashes-scheduler", "nomad-refuses-encoding")

_Block = tuple[str, str, str]  # the name of its group, its kind, and its own name in quotes


class Fault(NamedTuple):
    """Something that is wrong with how one version of a job is written."""

    code: str
    severity: int
    group: str  # empty for a field of the job itself
    message: str


class _Blocks:
    """The named blocks that two versions of a job both have."""

    def __init__(self, current: Job, desired: Job) -> None:
        self._shared = set(_blocks_of(current)) & set(_blocks_of(desired))

    def likeness(self, fault: Fault) -> list[Hashable]:
        """One key for each value that the message quotes, without what a fault may outlive."""
        pieces = QUOTATION.split(fault.message)
        wording, values = [pieces[-1]], []
        owners = [(fault.group, "group", quote(fault.group))] if fault.group else []
        for before, quoted in zip(pieces[:-1:2], pieces[1::2], strict=True):
            if before not in _BETWEEN_ITEMS:
                wording.append(before)
            if kind := re.search(_KIND_OF_BLOCK, before):
                owners.append((fault.group, kind[1], quoted))
            else:
                values.append((len(wording), quoted))
        if fault.severity == SEVERITY_WARNING:
            wording = [re.sub(_NUMBER, "0", words) for words in wording]
        # A block that only one version has may be any such block of the other, renamed or moved.
        place = tuple(owners) if self._shared.issuperset(owners) else None
        kind_of_fault = (fault.code, fault.severity, place, *wording)
        return [(kind_of_fault, value) for value in values] or [kind_of_fault]


def held_before(
    earlier: Iterable[Fault], found: Iterable[Fault], current: Job, desired: Job
) -> set[Fault]:
    """Those of `found` that the current job had. Each earlier fault accounts for one at most."""
    olds, news = list(earlier), list(found)
    held = set(olds).intersection(news)
    # A server stores the job's settings in each group, so there the fault was a group's.
    held |= {old._replace(group="") for old in olds}.intersection(news)
    gone = [old for old in olds if old not in held]
    if not gone or len(held) == len(news):
        return held
    blocks = _Blocks(current, desired)
    unclaimed = Counter(key for old in gone for key in blocks.likeness(old))
    for fault in (new for new in news if new not in held):
        keys = blocks.likeness(fault)
        if all(unclaimed[key] > 0 for key in keys):
            unclaimed.subtract(keys)
            held.add(fault)
    return held


def among_diagnostics(diagnostics: Sequence[Diagnostic]) -> tuple[list[Diagnostic], list[Finding]]:
    """Splits an update's diagnostics into those that stand and those that both jobs have.

    None is an error, since a job with one is not planned. One that only the current job has becomes
    information, since nothing is left to mend. Many messages name nothing, so the diagnostics about
    a line that is not edited are paired first.
    """
    paired: dict[int, Diagnostic] = {}
    for by_line in (True, False):
        waiting: dict[Hashable, list[int]] = {}
        for side in ("current", "desired"):
            for index, one in enumerate(diagnostics):
                if one.input != side or index in paired or one.code in _MET_BY_EVERY_UPDATE:
                    continue
                key = one.code, one.message, one.source_line.strip() if by_line else ""
                if side == "current":
                    waiting.setdefault(key, []).append(index)
                elif waiting.get(key):
                    paired[index] = paired[waiting[key].pop()] = one
    standing = [copy(one) for index, one in enumerate(diagnostics) if index not in paired]
    for one in standing:
        if one.input == "current":
            one.severity = SEVERITY_INFO
    olds = (one for index, one in enumerate(diagnostics) if paired.get(index) is one)
    return standing, [_as_finding(one) for one in olds]


def _as_finding(diagnostic: Diagnostic) -> Finding:
    return Finding(
        code=diagnostic.code,
        severity=diagnostic.severity,
        message=diagnostic.message,
        fix=diagnostic.fix,
        path=diagnostic.path if diagnostic.HasField("path") else None,
        range=diagnostic.range if diagnostic.HasField("range") else None,
    )


def _blocks_of(job: Job) -> Iterator[_Block]:
    for group in job.groups:
        tasks = group.tasks
        services = [*group.services, *(service for task in tasks for service in task.services)]
        networks = [*group.networks, *(one for task in tasks for one in task.resources.networks)]
        names = {
            "group": [group.name],
            "task": [task.name for task in tasks],
            "service": [service.name for service in services],
            "gateway": [one.name for one in services if one.connect.HasField("gateway")],
            "check": [check.name for service in services for check in service.checks],
            "template": [template.destination for task in tasks for template in task.templates],
            "port": [port.label for network in networks for port in network.ports],
        }
        yield from ((group.name, kind, quote(name)) for kind in names for name in names[kind])
