"""The consumers of a job, and what one of them needs in order to see an edit."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from meshplan.v1.plan_pb2 import (
    Action,
)
from meshplan_server.diff import Difference
from meshplan_server.registrations.delta import Delta
from meshplan_server.registrations.entry import Entry
from meshplan_server.schema import values


class Consumer(enum.Enum):
    FIELD = "whatever reads one plain field"
    NETWORK = "the allocation's network"
    ENVIRONMENT = "a task's environment"
    TEMPLATES = "a task's rendered files"
    NATIVE = "a Connect-native task's Consul settings"
    REGISTRATION = "Consul's catalog"
    NOMAD_CATALOG = "Nomad's own catalog"
    CHECK_RUNNER = "the Nomad client's own checks"
    CHECK_WATCHER = "the watcher that restarts a task for a failing check"
    DISARMED_WATCHER = "the same watcher, once it has let go of a check that it should watch"
    BOOTSTRAP = "Envoy's bootstrap settings"
    PROXY_IDENTITY = "the proxy registration from which a running Envoy gets its configuration"


@dataclass
class Need:
    """One view that differs, and what refreshes it."""

    level: Action.ValueType
    consumer: Consumer
    task: str = ""
    difference: Difference | None = None
    delta: Delta | None = None
    entry: Entry | None = None
    # Variables or settings that differ, each with its old and new value.
    values: Mapping[str, tuple[Any, Any]] = field(default_factory=dict)
    # What the request cannot show, and would meet the need with no action.
    caveats: tuple[str, ...] = ()


def changed_values(old: dict[str, Any], new: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
    pairs = {name: (old.get(name), new.get(name)) for name in old | new}
    return {name: pair for name, pair in pairs.items() if not values.same(*pair)}
