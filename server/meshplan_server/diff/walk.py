"""Walks two messages side by side, skipping whatever is equal."""

from typing import Any

from meshplan.options.v1.options_pb2 import READ_NEVER, UPDATE_NONE
from meshplan.v1.job_pb2 import Job
from meshplan.v1.plan_pb2 import (
    CHANGE_KIND_ADDED,
    CHANGE_KIND_MODIFIED,
    CHANGE_KIND_REMOVED,
    CHANGE_KIND_REORDERED,
)
from meshplan_server.diff.difference import EMPTY_OR_UNSET, Declared, Difference
from meshplan_server.diff.pairing import pair
from meshplan_server.jobspec.empties import EMPTY_FIELDS
from meshplan_server.nomad.ports import is_reserved
from meshplan_server.schema import Block, Field, Kind, block_of, values
from meshplan_server.schema.paths import ROOT, Path, Steps, name_of

_ABSENT: Any = object()


def compare_jobs(old: Job, new: Job) -> list[Difference]:
    return compare_blocks(old, new, ROOT, ROOT)


def compare_blocks(old: Any, new: Any, old_at: Path, new_at: Path) -> list[Difference]:
    """The differences of two blocks, which need not be counterparts in their jobs."""
    walk = _Walk()
    walk.block(block_of(old), old, new, old_at, new_at, Declared())
    return walk.found


class _Walk:
    def __init__(self) -> None:
        self.found: list[Difference] = []

    def block(self, block: Block, old: Any, new: Any, at: Path, to: Path, outer: Declared) -> None:
        """`at` is the block's path in the old job, and `to` in the new one."""
        olds = {descriptor.name: value for descriptor, value in old.ListFields()}
        news = {descriptor.name: value for descriptor, value in new.ListFields()}
        for name, field in block.by_name.items():
            if name not in olds and name not in news:
                continue
            before, after = olds.get(name, _ABSENT), news.get(name, _ABSENT)
            if field.is_list:  # as lists, which compare far faster than containers
                before = before if before is _ABSENT else list(before)
                after = after if after is _ABSENT else list(after)
            if before == after or field.update == UPDATE_NONE:
                continue
            place = (field, at.child(name), to.child(name), outer.entering(field))
            if field.is_list_of_blocks:
                self._blocks(olds.get(name, ()) and before, news.get(name, ()) and after, *place)
            elif field.is_map:
                self._map(getattr(old, name), getattr(new, name), *place)
            elif name == EMPTY_FIELDS:
                self._empty_or_unset(block, olds, news, at, to, outer)
            elif field.is_list:
                self._scalars(before, after, *place)
            elif field.is_block:
                self._one_block(before, after, *place)
            elif field.full_name == "Port.reserved":  # set only where `static` would mislead
                if is_reserved(old) != is_reserved(new):
                    self._add(is_reserved(old), is_reserved(new), *place)
            elif field.nullable or getattr(old, name) != getattr(new, name):
                self._add(before, after, *place)

    def _empty_or_unset(
        self, block: Block, olds: Any, news: Any, at: Path, to: Path, outer: Declared
    ) -> None:
        was_empty, is_empty = (set(side.get(EMPTY_FIELDS, ())) for side in (olds, news))
        for field in block.fields:
            name = field.name
            if name in was_empty ^ is_empty and name not in olds and name not in news:
                empty: Any = [] if field.is_list else {}
                sides = (empty, _ABSENT) if name in was_empty else (_ABSENT, empty)
                declared = outer.entering(field)._replace(read=READ_NEVER)
                found = self._add(*sides, field, at.child(name), to.child(name), declared)
                found.plain, found.reason = True, EMPTY_OR_UNSET
                found.note = "Nomad tells an empty value from none here, and stores a new version"

    def _add(
        self, before: Any, after: Any, field: Field, at: Path, to: Path, declared: Declared
    ) -> Difference:
        if before is _ABSENT:
            found = Difference(field, CHANGE_KIND_ADDED, declared, None, to, None, after)
        elif after is _ABSENT:
            found = Difference(field, CHANGE_KIND_REMOVED, declared, at, None, before, None)
        else:
            found = Difference(field, CHANGE_KIND_MODIFIED, declared, at, to, before, after)
        self.found.append(found)
        return found

    def _one_block(
        self, before: Any, after: Any, field: Field, at: Path, to: Path, declared: Declared
    ) -> None:
        if before is _ABSENT or after is _ABSENT:
            self._add(before, after, field, at, to, declared)
        elif before != after:
            self.block(field.block, before, after, at, to, declared)

    def _scalars(
        self, before: Any, after: Any, field: Field, at: Path, to: Path, declared: Declared
    ) -> None:
        found = self._add(before, after, field, at, to, declared)
        found.whole = True
        if found.kind == CHANGE_KIND_MODIFIED and sorted(before) == sorted(after):
            found.kind = CHANGE_KIND_REORDERED

    def _blocks(
        self, olds: Any, news: Any, field: Field, at: Path, to: Path, declared: Declared
    ) -> None:
        paired = pair(field.block, olds, news)
        for index, after in enumerate(news):
            was = paired.get(index)
            before = _ABSENT if was is None else olds[was]
            self._one_block(before, after, field, at.child(was or 0), to.child(index), declared)
        for was in sorted(set(range(len(olds))) - set(paired.values())):
            self._add(olds[was], _ABSENT, field, at.child(was), to, declared)

        order = list(paired.values())
        stable = sorted(order)
        if field.full_name == "Network.ports":
            # Static and dynamic ports are two lists in Nomad, so only the order in each counts.
            order, stable = (
                sorted(o, key=lambda i: not is_reserved(olds[i])) for o in (order, stable)
            )
        if order != stable:
            names = ([name_of(field.block, olds[i]) or i for i in o] for o in (stable, order))
            found = self._add(next(names), next(names), field, at, to, declared)
            found.kind, found.plain = CHANGE_KIND_REORDERED, True

    def _map(
        self, olds: Any, news: Any, field: Field, at: Path, to: Path, declared: Declared
    ) -> None:
        for key in sorted({*olds, *news}):
            # Reading a missing key of a message map would create it.
            before = olds[key] if key in olds else _ABSENT  # noqa: SIM401
            after = news[key] if key in news else _ABSENT  # noqa: SIM401
            if before == after:
                continue
            place = (field, at.child(key), to.child(key), declared)
            if field.is_block:
                self._one_block(before, after, *place)
            elif field.kind is Kind.FREE_FORM:
                before, after = (v if v is _ABSENT else values.load(v) for v in (before, after))
                # A newer server prints zeros for the fields that a job does not use.
                unused = all(value is _ABSENT or not value for value in (before, after))
                if not (unused and field.name == "unrecognized"):
                    self._free_form(before, after, (key,), *place)
            else:
                self._add(before, after, *place).keys = (key,)

    def _free_form(
        self,
        before: Any,
        after: Any,
        keys: Steps,
        field: Field,
        at: Path,
        to: Path,
        declared: Declared,
    ) -> None:
        if isinstance(before, dict) and isinstance(after, dict):
            steps: Any = sorted({*before, *after})
            pairs = [(key, before.get(key, _ABSENT), after.get(key, _ABSENT)) for key in steps]
        elif _is_one_block(before) and _is_one_block(after):
            pairs = [(0, before[0], after[0])]
        else:
            if not values.same(before, after):
                found = self._add(before, after, field, at, to, declared)
                found.keys, found.plain = keys, True
            return
        for step, old, new in pairs:
            self._free_form(
                old, new, (*keys, step), field, at.child(step), to.child(step), declared
            )


def _is_one_block(value: Any) -> bool:
    """A block that pairs a name with a value stays whole, so that its name can mark it secret."""
    is_block = isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict)
    return is_block and not {"name", "value"} <= value[0].keys()
