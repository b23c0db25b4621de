"""What a known bug is, and the two ways to declare one."""

import enum
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias

from meshplan.v1.plan_pb2 import ACTION_IN_PLACE, ACTION_NONE, ACTION_REPLACE
from meshplan.v1.service_pb2 import Service
from meshplan_server.findings.remedies import refreshing
from meshplan_server.findings.rules import At, Fix
from meshplan_server.plan.analysis import GroupAnalysis
from meshplan_server.plan.group_version import GroupVersion
from meshplan_server.schema.paths import Path
from meshplan_server.task_start.group import GroupStart

# What to do on a release that has the bug. A function words it for the group.
Workaround: TypeAlias = str | Callable[[GroupAnalysis], Fix]


class Harm(enum.Enum):
    """What a bug does, which decides how it is reported."""

    # A task cannot start, a service never registers, an agent panics, or data is lost.
    BREAKS = enum.auto()
    MISBEHAVES = enum.auto()
    DROPS_A_SETTING = enum.auto()
    # It takes an event or a setting that no plan can see, so it is information.
    MAY_NEVER_SHOW = enum.auto()


class Bug(NamedTuple):
    issue: int  # an issue or a pull request of hashicorp/nomad
    releases: str  # those that have the bug, written as in `nomad/versions.py`
    outcome: str
    workaround: Workaround
    harm: Harm
    subject: type[GroupStart] | type[GroupAnalysis]
    trigger: Callable[[Any], Iterable[At]]  # yields the fields that set the bug off
    # Whether Nomad's fix is to refuse the job or its placement, so an upgrade is no way out.
    is_refused_later: bool = False


def as_written(
    issue: int,
    releases: str,
    outcome: str,
    workaround: str,
    harm: Harm = Harm.MISBEHAVES,
    *,
    is_refused_later: bool = False,
) -> Callable[[Callable[[GroupStart], Iterable[Path]]], Bug]:
    """Declares a bug that a job's shape sets off. The function yields each field that does."""

    def declare(fields: Callable[[GroupStart], Iterable[Path]]) -> Bug:
        def trigger(group: GroupStart) -> Iterable[At]:
            return map(At, fields(group))

        return Bug(
            issue, releases, outcome, workaround, harm, GroupStart, trigger, is_refused_later
        )

    return declare


def on_update(
    issue: int,
    releases: str,
    outcome: str,
    workaround: Workaround,
    harm: Harm = Harm.MISBEHAVES,
    *,
    is_refused_later: bool = False,
) -> Callable[[Callable[[GroupAnalysis], At | None]], Bug]:
    """Declares a bug that an update sets off. The function gives the field to point at, or None."""

    def declare(field: Callable[[GroupAnalysis], At | None]) -> Bug:
        def trigger(group: GroupAnalysis) -> Iterable[At]:
            return filter(None, [field(group)])

        return Bug(
            issue, releases, outcome, workaround, harm, GroupAnalysis, trigger, is_refused_later
        )

    return declare


def replace_them(group: GroupAnalysis) -> Fix:
    """The workaround for a bug that new allocations do not have."""
    return refreshing.refresh(group, ACTION_REPLACE)


def first(paths: Iterable[Path], *, in_current: bool = False) -> At | None:
    return next((At(path, in_current) for path in paths), None)


def in_place(group: GroupAnalysis) -> GroupVersion | None:
    """The group's new version, if its allocations are updated in place."""
    return group.update.new if group.update.action == ACTION_IN_PLACE else None


def submitted(group: GroupAnalysis) -> GroupVersion | None:
    """The group's new version, if Nomad acts on it and it is to run."""
    update = group.update
    return update.new if update.action != ACTION_NONE and update.allocs.wanted else None


def service_where(side: GroupVersion | None, test: Callable[[Service], object]) -> At | None:
    return first(at for service, at in side.all_services() if test(service)) if side else None
