"""One registration, as the planner holds it."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

from meshplan.v1.registration_pb2 import RegistrationKind
from meshplan_server.schema.paths import Path

# The fields of ServiceBody, CheckBody or ConfigEntryBody, by name, with the unset ones left out.
Body = dict[str, Any]
# What is left unescaped in the path of a check's URL.
URL_PATH_CHARACTERS = "/%!$&'()*+,;=:@[]"


def body_of(**fields: Any) -> Body:
    return {name: value for name, value in fields.items() if value}


@dataclass
class Entry:
    kind: RegistrationKind.ValueType
    # The same for the same registration in two versions of a job, even where the ID is unknown.
    key: Hashable
    id: str
    name: str
    body: Body
    group: str
    path: Path  # the service, check or gateway in its job
    task: str = ""
    namespace: str = ""
    partition: str = ""
    service: Entry | None = None  # for a sidecar or a check
    # What the Nomad client acts on beside the body: a script's command, a check's restart rule.
    client_side: Body = field(default_factory=dict)
    # The job's and the node's values that may have been filled into the body, by variable.
    filled_from: Mapping[str, str] = field(default_factory=dict, compare=False)
    # The job's values among them are those of the version before an update in place.
    is_filled_as_started: bool = field(default=False, compare=False)
