"""Applies what the schema declares: constant defaults, implied blocks and dropped fields."""

from __future__ import annotations

import functools
from typing import Any

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_WARNING
from meshplan.v1.network_pb2 import Port
from meshplan_server.admission.admitted import AdmittedJob
from meshplan_server.base.problems import Problem
from meshplan_server.jobspec import empties
from meshplan_server.jobspec.positions import Place
from meshplan_server.nomad.versions import Rules, Trait, releases_with
from meshplan_server.schema import JOB, Block, Field, Kind, Shape, block_of
from meshplan_server.schema.paths import ROOT, Path, Steps, is_set

_PORT = block_of(Port())


class _Recipe:
    """What there is to do in one kind of block, on one version."""

    def __init__(self, block: Block, rules: Rules) -> None:
        self.missing = {f.name: f for f in block.fields if f.full_name in rules.missing_fields}
        known = [field for field in block.fields if field.name not in self.missing]
        self.dropped = {
            f.name
            for f in known
            if (f.dropped and f.full_name not in rules.stored_fields)
            or f.full_name in rules.lost_fields
        }
        self.dropped_lists = [
            name
            for name in (*self.dropped, *self.missing)
            if block.by_name[name].nullable and block.by_name[name].shape is not Shape.SINGLE
        ]
        self.scalar_defaults, self.duration_defaults = (
            [
                (f.name, f.default, f.default_replaces_zero)
                for f in known
                if f.default is not None and (f.kind is Kind.DURATION) == is_duration
            ]
            for is_duration in (False, True)
        )
        self.implied = [field.name for field in known if field.implied]
        if block.name == "Task" and Trait.EVERY_TASK_HAS_IDENTITY not in rules.traits:
            self.implied = [name for name in self.implied if name != "identity"]
        self.inner = {field.name: field for field in known if field.is_block}

    def give_defaults(self, message: Any) -> None:
        has = message.HasField
        for name, default, replaces_zero in self.scalar_defaults:
            if not (getattr(message, name) if replaces_zero else has(name)):
                setattr(message, name, default)
        for name, default, replaces_zero in self.duration_defaults:
            if not has(name) or (replaces_zero and not getattr(message, name).ByteSize()):
                getattr(message, name).CopyFrom(default)


_recipe = functools.lru_cache(maxsize=1024)(_Recipe)


def apply(admitted: AdmittedJob) -> None:
    _Walk(admitted).visit(JOB, admitted.job, ROOT)


def apply_to(admitted: AdmittedJob, message: Any, at: Path) -> None:
    """For a block that the server adds."""
    _Walk(admitted).visit(block_of(message), message, at)


class _Walk:
    def __init__(self, admitted: AdmittedJob) -> None:
        self._admitted = admitted
        positions = admitted.written.positions
        self._place = positions if isinstance(positions, Place) else None

    def visit(self, block: Block, message: Any, at: Steps) -> None:
        recipe = _recipe(block, self._admitted.target.rules)
        for name in recipe.implied:
            getattr(message, name).SetInParent()
        if recipe.missing and self._place:
            self._written_as_nothing(recipe, self._place, Path(at))
        for descriptor, value in message.ListFields():
            name = descriptor.name
            if field := recipe.inner.get(name):
                if field.is_single:
                    self.visit(field.block, value, (*at, name))
                else:
                    for key, item in value.items() if field.is_map else enumerate(value):
                        self.visit(field.block, item, (*at, name, key))
            elif name in recipe.dropped:
                message.ClearField(name)
            elif name in recipe.missing:
                self._not_in_this_version(recipe.missing[name], value, Path((*at, name)))
                message.ClearField(name)
        for name in recipe.dropped_lists:
            empties.forget(name, message)
        # Nomad completes the ports of a `sidecar_task` only as part of the task that gets them.
        if block is not _PORT or "sidecar_task" not in at:
            recipe.give_defaults(message)

    def _written_as_nothing(self, recipe: _Recipe, place: Place, at: Path) -> None:
        """A null or an empty list leaves no trace in the message, and HCL still refuses it."""
        for name in place.names_in(at):
            field = recipe.missing.get(name)  # type: ignore[arg-type]
            if field and not is_set(self._admitted.written.job, at.child(name)):
                self._not_in_this_version(field, None, at.child(name))

    def _not_in_this_version(self, field: Field, value: Any, at: Path) -> None:
        written = self._admitted.written
        # Nomad's JSON reader passes over what it does not know; its HCL reader does not.
        lenient = written.is_api_json or written.is_stored
        if lenient and (not value or value == field.default):
            return
        cause = f"Nomad {self._admitted.target.version} has no {field.title} here"
        fix = f"remove it, or plan for {releases_with(field.full_name)}"
        message = f"{cause}, and drops it" if lenient else cause
        severity = SEVERITY_WARNING if lenient else SEVERITY_ERROR
        self._admitted.problems.append(Problem("field-not-in-version", at, message, fix, severity))
