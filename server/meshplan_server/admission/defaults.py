"""Applies what the schema declares: constant defaults, implied blocks and dropped fields."""

import functools
from typing import Any

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_WARNING
from meshplan_server.admission.admitted import AdmittedJob
from meshplan_server.base.problems import Problem
from meshplan_server.jobspec import empties
from meshplan_server.jobspec.positions import Place
from meshplan_server.nomad.versions import Rules, Trait, releases_with
from meshplan_server.schema import Block, Field, Kind, block_of
from meshplan_server.schema.paths import Path, Steps, is_set


class _Recipe:
    """What there is to do in one kind of block, on one version."""

    def __init__(self, block: Block, rules: Rules) -> None:
        self.missing = {f.name for f in block.fields if f.full_name in rules.missing_fields}
        known = [field for field in block.fields if field.name not in self.missing]
        self.dropped = {
            f.name
            for f in known
            if (f.dropped and f.full_name not in rules.stored_fields)
            or f.full_name in rules.lost_fields
        }
        self.with_defaults = [field for field in known if field.default is not None]
        self.implied = [field.name for field in known if field.implied]
        if block.name == "Task" and Trait.EVERY_TASK_HAS_IDENTITY not in rules.traits:
            self.implied = [name for name in self.implied if name != "identity"]


_recipe = functools.lru_cache(maxsize=1024)(_Recipe)


def apply(admitted: AdmittedJob, message: Any, at: Steps) -> None:
    """Completes the job, or a block that the server adds to it, and all the blocks inside."""
    block = block_of(message)
    recipe = _recipe(block, admitted.target.rules)
    for name in recipe.implied:
        getattr(message, name).SetInParent()
    if recipe.missing and isinstance(place := admitted.written.positions, Place):
        # A null or an empty list leaves no trace in the message, and HCL still refuses it.
        for name in map(str, place.names_in(at)):
            if name in recipe.missing and not is_set(admitted.written.job, Path((*at, name))):
                _not_in_this_version(admitted, block.by_name[name], None, Path((*at, name)))
    if not (written := message.ListFields()) and block.name != "Port":
        message.MergeFromString(_defaults_alone(recipe, message.__class__))
        return
    for descriptor, value in written:
        field = block.by_name[name := descriptor.name]
        if name in recipe.missing:
            _not_in_this_version(admitted, field, value, Path((*at, name)))
            message.ClearField(name)
        elif field.is_block and field.is_single:
            apply(admitted, value, (*at, name))
        elif field.is_block:
            for key, item in value.items() if field.is_map else enumerate(value):
                apply(admitted, item, (*at, name, key))
        elif name in recipe.dropped:
            message.ClearField(name)
    for name in recipe.dropped | recipe.missing:
        empties.forget(name, message)
    # Nomad completes the ports of a `sidecar_task` only as part of the task that gets them.
    if block.name != "Port" or "sidecar_task" not in at:
        for field in recipe.with_defaults:
            _give_default(message, field)


@functools.lru_cache(maxsize=1024)
def _defaults_alone(recipe: _Recipe, kind: Any) -> bytes:
    """Most blocks that have defaults are not written at all, and so come out alike."""
    message = kind()
    for field in recipe.with_defaults:
        _give_default(message, field)
    return bytes(message.SerializeToString())


def _give_default(message: Any, field: Field) -> None:
    value, is_unset = getattr(message, field.name), not message.HasField(field.name)
    if field.kind is Kind.DURATION:
        if is_unset or (field.default_replaces_zero and not value.ByteSize()):
            value.CopyFrom(field.default)
    elif is_unset or (field.default_replaces_zero and not value):
        setattr(message, field.name, field.default)


def _not_in_this_version(admitted: AdmittedJob, field: Field, value: Any, at: Path) -> None:
    # Nomad's JSON reader passes over what it does not know; its HCL reader does not.
    lenient = admitted.written.is_api_json or admitted.written.is_stored
    if lenient and (not value or value == field.default):
        return
    cause = f"Nomad {admitted.target.version} has no {field.title} here"
    fix = f"remove it, or plan for {releases_with(field.full_name)}"
    message = f"{cause}, and drops it" if lenient else cause
    severity = SEVERITY_WARNING if lenient else SEVERITY_ERROR
    admitted.problems.append(Problem("field-not-in-version", at, message, fix, severity))
