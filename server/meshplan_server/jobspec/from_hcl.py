"""Reads a job from HCL: the blocks that Nomad does not read by the common rule."""

import math
from typing import Any

from meshplan.v1.diagnostic_pb2 import SEVERITY_WARNING
from meshplan.v1.job_pb2 import Job
from meshplan_server import hcl
from meshplan_server.base.problems import FileProblem
from meshplan_server.base.text import quote
from meshplan_server.hcl.conversion import to_bool, to_string
from meshplan_server.jobspec.hcl_decoder import Decoder, Dialect, Reader
from meshplan_server.jobspec.positions import Place
from meshplan_server.schema import JOB, block_of

_GROUP = JOB.by_name["groups"].block
_TASK = _GROUP.by_name["tasks"].block
_PORTS = _GROUP.by_name["networks"].block.by_name["ports"]

# Keys under which a place holds what its block's `finish` still has to settle.
_LONE_TASKS, _RESERVED_PORTS = "#tasks", "#reserved_ports"


def decode(block: hcl.Block, problems: list[FileProblem]) -> tuple[Job, Place]:
    """The job, and where its fields are written."""
    decoder, job = Decoder(_DIALECTS, problems), Job()
    place = decoder.block(JOB, block, job)
    for name in ("id", "name"):
        if not job.HasField(name):
            setattr(job, name, block.labels[0])
    return job, place


def _renumber(place: Place, name: str, members: list[Any]) -> None:
    place.inside[name].inside = dict(enumerate(members))


def _lone_task(decoder: Decoder, block: hcl.Block, job: Job, place: Place) -> None:
    place.inside.setdefault(_LONE_TASKS, []).append(block)


def _group_lone_tasks(decoder: Decoder, job: Job, place: Place) -> None:
    """A task directly in the job gets a group of its own name, ahead of the other groups."""
    if not (blocks := place.inside.pop(_LONE_TASKS, None)):
        return
    written = list(place.inside.setdefault("groups", Place(blocks[0])).inside.values())
    places = [Place(block) for block in blocks]
    for index, (block, group_place) in enumerate(zip(blocks, places, strict=True)):
        group = Job().groups.add(name=block.labels[0])
        decoder.nested(_GROUP.by_name["tasks"], block, group, group_place)
        job.groups.insert(index, group)
    _renumber(place, "groups", places + written)


def _carelessly(name: str) -> Reader:
    """Nomad loses the errors in a group's `vault` and `secret`, and keeps the last `vault`."""

    def read(decoder: Decoder, block: hcl.Block, group: Any, place: Place) -> None:
        if name == "vault":
            group.ClearField(name)
            place.inside.pop(name, None)
        known = len(decoder.problems)
        decoder.nested(_GROUP.by_name[name], block, group, place)
        for index, problem in enumerate(decoder.problems[known:], known):
            if problem.is_error and problem.code != "limit-exceeded":
                message = f"{problem.message}; in a group's {block.type} Nomad ignores this"
                decoder.problems[index] = problem._replace(
                    message=message, severity=SEVERITY_WARNING
                )

    return read


def _check_group_scaling(decoder: Decoder, group: Any, place: Place) -> None:
    if scaling := place.inside.get("scaling"):
        decoder.require("max", scaling)
        if group.scaling.type not in ("", "horizontal"):
            cause = 'the type of a group\'s scaling policy can only be "horizontal"'
            decoder.report("invalid-value", cause, scaling.span(("type",)), "leave the type out")


def _task_scaling(decoder: Decoder, block: hcl.Block, task: Any, place: Place) -> None:
    label = block.labels[0].lower()
    kind = f"vertical_{label}"
    if label not in ("cpu", "mem"):
        cause = f"a task cannot be scaled by {quote(label)}"
        decoder.report("invalid-value", cause, block.span, 'name the block "cpu" or "mem"')
    elif any(policy.type == kind for policy in task.scaling_policies):
        cause = f"there can be only one scaling {quote(label)} block in a task"
        decoder.report("duplicate-block", cause, block.span, "merge the two")
    else:
        policy = decoder.nested(_TASK.by_name["scaling_policies"], block, task, place)
        if policy.type not in ("", kind):
            cause = f"the type of this scaling policy can only be {quote(kind)}"
            decoder.report("invalid-value", cause, block.span, "leave the type out")
        policy.type = kind


def _single_out_default_identity(decoder: Decoder, task: Any, place: Place) -> None:
    for index, identity in enumerate(task.identities):
        if identity.name in ("", "default"):
            task.identity.CopyFrom(identity)
            del task.identities[index]
            places = list(place.inside["identities"].inside.values())
            place.inside["identity"] = places.pop(index)
            _renumber(place, "identities", places)
            if not places:
                del place.inside["identities"]  # a release may have the one and not the other
            return


def _reserved_port(decoder: Decoder, block: hcl.Block, network: Any, place: Place) -> None:
    place.inside.setdefault(_RESERVED_PORTS, []).append(block)


def _settle_reserved_ports(decoder: Decoder, network: Any, place: Place) -> None:
    """The old `reserved_ports` block counts only in a network that has no `port` block."""
    blocks = place.inside.pop(_RESERVED_PORTS, ())
    overwritten = bool(network.ports)
    for block in blocks:
        if overwritten:
            decoder.nested(_PORTS, block, type(network)(), Place(block))
            cause = "Nomad drops a reserved_ports block when the network also has a port block"
            decoder.report(
                "ignored-field", cause, block.span, "write it as a port block", SEVERITY_WARNING
            )
        elif (port := decoder.nested(_PORTS, block, network, place)).static <= 0:
            port.reserved = True


def _leave_ports_unsorted(decoder: Decoder, overlay: Any, place: Place) -> None:
    """In a `sidecar_task`, Nomad does not move static ports to the reserved list."""
    for network in overlay.resources.networks:
        for port in network.ports:
            if port.static > 0:
                port.reserved = False
    for identity in overlay.identities:
        if not identity.name:
            identity.ClearField("name")  # or it would read as NULL_IDENTITY


def _keep_shorthand(decoder: Decoder, attribute: hcl.Attribute, message: Any, place: Place) -> None:
    if (value := attribute.value()) is not None:
        is_flag = attribute.name == "distinct_hosts"
        if is_flag:
            place.inside.setdefault("value", attribute)  # also if it is not known
        text = str(to_bool(value)).lower() if is_flag else to_string(value)
        if text:
            place.inside[f"#{attribute.name}"] = (attribute, text)


def _drop_shorthand(decoder: Decoder, attribute: hcl.Attribute, message: Any, place: Place) -> None:
    if (value := attribute.value()) is not None:
        to_string(value)
        cause = f"Nomad accepts {attribute.name} in a constraint, and then ignores it"
        fix = f"write operator = {quote(attribute.name)}"
        decoder.report("ignored-field", cause, attribute.name_span, fix, SEVERITY_WARNING)


def _shorthands(names: list[str], others: dict[str, Reader]) -> Dialect:
    """`regexp = "x"` stands for an operator and a value. Of several, the last in `names` wins."""

    def spell_out(decoder: Decoder, rule: Any, place: Place) -> None:
        for name in names:
            if found := place.inside.pop(f"#{name}", None):
                operand = "attribute" if name == "distinct_property" else "value"
                rule.operator = name
                setattr(rule, operand, found[1])
                place.inside["operator"] = place.inside[operand] = found[0]
        rule.operator = rule.operator or "="

    return Dialect(dict.fromkeys(names, _keep_shorthand) | others, finish=spell_out)


def _affinity_weight(decoder: Decoder, attribute: hcl.Attribute, rule: Any, place: Place) -> None:
    """Nomad cuts this weight to a whole number, and then to eight bits."""
    value: Any = attribute.value()
    try:
        decoder.attribute(block_of(rule).by_name["weight"], attribute, rule, place)
    except hcl.HclError as error:
        try:
            number = float(to_string(value))
        except ValueError:
            raise error from None
        if not math.isfinite(number):
            raise
        rule.weight = (max(-(2**63), min(int(number), 2**63 - 1)) + 128) % 256 - 128
        cause = f"Nomad reads this weight as {rule.weight}"
        fix = "write a whole number from -100 to 100"
        decoder.report("surprising-value", cause, attribute.value_span, fix, SEVERITY_WARNING)


_MATCHERS = ["version", "semver", "regexp"]
_DEAD_SHORTHANDS = ["set_contains_all", "set_contains_any", "is_set", "is_not_set"]
_DIALECTS = {
    "Job": Dialect(blocks={"task": (1, _lone_task)}, finish=_group_lone_tasks),
    "Group": Dialect(
        blocks={"vault": (0, _carelessly("vault")), "secret": (1, _carelessly("secrets"))},
        finish=_check_group_scaling,
    ),
    "Task": Dialect(blocks={"scaling": (1, _task_scaling)}, finish=_single_out_default_identity),
    "Network": Dialect(
        blocks={"reserved_ports": (1, _reserved_port)}, finish=_settle_reserved_ports
    ),
    "SidecarTask": Dialect(finish=_leave_ports_unsorted),
    "Constraint": _shorthands(
        [*_MATCHERS, "set_contains", "distinct_hosts", "distinct_property"],
        dict.fromkeys(_DEAD_SHORTHANDS, _drop_shorthand),
    ),
    "Affinity": _shorthands(
        [*_MATCHERS, "set_contains_any", "set_contains_all", "set_contains"],
        {"weight": _affinity_weight},
    ),
}
