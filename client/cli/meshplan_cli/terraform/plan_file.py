"""The parts of Terraform's JSON that say what becomes of its `nomad_job` resources."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from meshplan._text import decoded_text
from meshplan_cli.exits import UsageError

_HOW = "write it with `terraform show -json PLAN`, after `terraform plan -out PLAN`"


class Hcl2(msgspec.Struct):
    allow_fs: bool | None = None
    vars: dict[str, str | None] | None = None


class TaskGroup(msgspec.Struct):
    name: str = ""
    count: int | None = None


class Attributes(msgspec.Struct):
    jobspec: str | None = None
    hcl2: list[Hcl2] | None = None
    deregister_on_destroy: bool | None = None
    preserve_counts: bool | None = None
    stop: bool | None = None
    status: str | None = None
    type: str | None = None
    task_groups: list[TaskGroup] | None = None

    @property
    def parsing(self) -> Hcl2:
        return self.hcl2[0] if self.hcl2 else Hcl2()


class Change(msgspec.Struct):
    actions: list[str]
    before: Attributes | None = None
    after: Attributes | None = None
    # Each has the shape of the attributes, with `true` at the values that it marks.
    after_unknown: Any = None
    before_sensitive: Any = None
    after_sensitive: Any = None


class Resource(msgspec.Struct):
    address: str
    mode: str
    type: str
    name: str = ""
    module_address: str = ""
    deposed: str = ""
    previous_address: str = ""
    change: msgspec.Raw = msgspec.Raw(b"{}")  # read only for a job

    @property
    def is_a_job(self) -> bool:
        return (self.mode, self.type) == ("managed", "nomad_job")


class StoredResource(Resource):
    """A resource of the state from which the plan starts."""

    deposed_key: str = ""
    values: msgspec.Raw = msgspec.Raw(b"{}")  # read only for a job
    sensitive_values: Any = None


class Module(msgspec.Struct):
    address: str = ""
    resources: list[StoredResource] = []
    child_modules: "list[Module]" = []

    def every_resource(self) -> Iterator[StoredResource]:
        yield from (msgspec.structs.replace(r, module_address=self.address) for r in self.resources)
        for child in self.child_modules:
            yield from child.every_resource()


class StateValues(msgspec.Struct):
    root_module: Module = msgspec.field(default_factory=Module)


class State(msgspec.Struct):
    values: StateValues = msgspec.field(default_factory=StateValues)


class Plan(msgspec.Struct):
    format_version: str
    planned_values: msgspec.Raw
    resource_changes: list[Resource] | None = None
    prior_state: State | None = None
    variables: dict[str, dict[str, Any]] | None = None
    configuration: Any = None
    errored: bool = False


def read_plan(path: str) -> Plan:
    """Raises UsageError. No message quotes a value: a plan holds its secrets in clear text."""
    data = Path(path).read_bytes() if path != "-" else sys.stdin.buffer.read()
    if data.startswith(b"PK"):
        raise UsageError(f"{path} is a plan in Terraform's own format; {_HOW}")
    try:
        plan = msgspec.json.decode(decoded_text(data), type=Plan)
    except (msgspec.DecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not the JSON of a plan ({error}); {_HOW}") from None
    if plan.format_version.partition(".")[0] not in ("0", "1"):
        raise UsageError(f"{path} has a later format than 1.x; upgrade meshplan")
    if plan.errored:
        raise UsageError(f"Terraform could not finish the plan in {path}, so jobs may be missing")
    return plan


def jobs_of(plan: Plan) -> Iterator[tuple[Resource, Change]]:
    for resource in plan.resource_changes or ():
        if resource.is_a_job:
            try:
                yield resource, msgspec.json.decode(resource.change, type=Change)
            except msgspec.DecodeError as error:
                raise UsageError(f"the change of {resource.address} is damaged: {error}") from None


def jobs_left_out(plan: Plan) -> Iterator[tuple[Resource, Change]]:
    """The jobs that are in the state but not in the plan, as with `-target`. They run on."""
    changes = plan.resource_changes or ()
    planned = {address for one in changes for address in (one.address, one.previous_address)}
    for resource in (plan.prior_state or State()).values.root_module.every_resource():
        if resource.is_a_job and not resource.deposed_key and resource.address not in planned:
            try:
                job = msgspec.json.decode(resource.values, type=Attributes)
            except msgspec.DecodeError as error:
                raise UsageError(f"the state of {resource.address} is damaged: {error}") from None
            marks = resource.sensitive_values
            yield resource, Change(["no-op"], job, job, None, marks, marks)


def member(value: Any, *steps: str | int) -> Any:
    """None where there is none. A `true` on the way marks all that is below it."""
    for step in steps:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
        elif value is not True:
            return None
    return value


def has_a_mark(marks: Any) -> bool:
    inside = marks.values() if isinstance(marks, dict) else marks if type(marks) is list else ()
    return marks is True or any(map(has_a_mark, inside))
