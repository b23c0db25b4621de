"""One difference between two jobs, with what the schema declares about its place."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from meshplan.v1.plan_pb2 import CHANGE_KIND_MODIFIED, ChangeKind
from meshplan_server.schema import Field, values
from meshplan_server.schema.paths import ROOT, Path, Steps

# The reason of a difference between an empty list or map and none.
EMPTY_OR_UNSET = "empty-or-unset"


class Declared(NamedTuple):
    """The declarations that hold at one path: the field's own, and those handed down to it."""

    update: int = 0
    rule: str = ""
    read: int = 0

    def entering(self, field: Field) -> "Declared":
        """The outermost `update` rules all below it; the innermost `read` does."""
        return Declared(
            self.update or field.update,
            self.rule or ("" if self.update else field.rule),
            field.read or self.read,
        )


@dataclass
class Difference:
    field: Field
    kind: ChangeKind.ValueType
    declared: Declared
    # Where it is in each job; None in the job that lacks it.
    old_path: Path | None
    new_path: Path | None
    before: Any = None
    after: Any = None
    # Whether the two values are the field's whole list or map, rather than one value of it.
    whole: bool = False
    # The map key, and any keys inside a free-form value, under which the values sit.
    keys: Steps = ()
    # The two values are plain already, rather than as the message holds them.
    plain: bool = False
    reason: str = ""
    note: str = ""

    @property
    def path(self) -> Path:
        return self.new_path if self.new_path is not None else self.old_path or ROOT


def only_line_endings_differ(difference: Difference) -> bool:
    def unix(value: Any) -> Any:
        if isinstance(value, list):
            return [unix(item) for item in value]
        return value.replace("\r\n", "\n") if isinstance(value, str) else value

    modified = difference.kind == CHANGE_KIND_MODIFIED
    return modified and values.same(unix(difference.before), unix(difference.after))
