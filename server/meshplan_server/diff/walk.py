"""Walks two messages side by side, skipping whatever is equal."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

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
    return list(_in_block(old, new, old_at, new_at, Declared()))


class _Site(NamedTuple):
    """A field or one of its values, with its path in the old job and in the new one."""

    field: Field
    at: Path
    to: Path
    declared: Declared

    def child(self, old: str | int, new: str | int) -> "_Site":
        return _Site(self.field, self.at.child(old), self.to.child(new), self.declared)

    def difference(self, before: Any, after: Any, **facts: Any) -> Difference:
        field, at, to, declared = self
        if before is _ABSENT:
            return Difference(field, CHANGE_KIND_ADDED, declared, None, to, None, after, **facts)
        if after is _ABSENT:
            return Difference(field, CHANGE_KIND_REMOVED, declared, at, None, before, None, **facts)
        return Difference(field, CHANGE_KIND_MODIFIED, declared, at, to, before, after, **facts)


def _in_block(old: Any, new: Any, at: Path, to: Path, outer: Declared) -> Iterator[Difference]:
    block, olds, news = block_of(old), _set_fields(old), _set_fields(new)
    for name, field in block.by_name.items():
        before, after = olds.get(name, _ABSENT), news.get(name, _ABSENT)
        if before == after or field.update == UPDATE_NONE:
            continue
        site = _Site(field, at.child(name), to.child(name), outer.entering(field))
        if field.is_list_of_blocks:
            yield from _in_blocks(olds.get(name, ()), news.get(name, ()), site)
        elif field.is_map:
            yield from _in_map(getattr(old, name), getattr(new, name), site)
        elif name == EMPTY_FIELDS:
            yield from _empty_or_unset(block, olds, news, at, to, outer)
        elif field.is_list:
            found = site.difference(before, after, whole=True)
            if found.kind == CHANGE_KIND_MODIFIED and sorted(before) == sorted(after):
                found.kind = CHANGE_KIND_REORDERED
            yield found
        elif field.is_block:
            yield from _in_one_block(before, after, site)
        elif field.full_name == "Port.reserved":  # set only where `static` would mislead
            if is_reserved(old) != is_reserved(new):
                yield site.difference(is_reserved(old), is_reserved(new))
        elif field.nullable or getattr(old, name) != getattr(new, name):
            yield site.difference(before, after)


def _set_fields(message: Any) -> dict[str, Any]:
    """The values by name. Lists are Python's, which compare far faster than protobuf's."""
    fields = block_of(message).by_name
    present = ((descriptor.name, value) for descriptor, value in message.ListFields())
    return {name: list(value) if fields[name].is_list else value for name, value in present}


def _empty_or_unset(
    block: Block, olds: Any, news: Any, at: Path, to: Path, outer: Declared
) -> Iterator[Difference]:
    was_empty, is_empty = (set(side.get(EMPTY_FIELDS, ())) for side in (olds, news))
    note = "Nomad tells an empty value from none here, and stores a new version"
    for field in block.fields:
        name = field.name
        if name in was_empty ^ is_empty and name not in olds and name not in news:
            empty: Any = [] if field.is_list else {}
            sides = (empty, _ABSENT) if name in was_empty else (_ABSENT, empty)
            declared = outer.entering(field)._replace(read=READ_NEVER)
            site = _Site(field, at.child(name), to.child(name), declared)
            yield site.difference(*sides, plain=True, reason=EMPTY_OR_UNSET, note=note)


def _in_one_block(before: Any, after: Any, site: _Site) -> Iterator[Difference]:
    if before is _ABSENT or after is _ABSENT:
        yield site.difference(before, after)
    elif before != after:
        yield from _in_block(before, after, site.at, site.to, site.declared)


def _in_blocks(olds: Any, news: Any, site: _Site) -> Iterator[Difference]:
    block = site.field.block
    paired = pair(block, olds, news)
    for index, after in enumerate(news):
        was = paired.get(index)
        before = _ABSENT if was is None else olds[was]
        yield from _in_one_block(before, after, site.child(was or 0, index))
    for was in sorted(set(range(len(olds))) - set(paired.values())):
        yield site.child(was, was).difference(olds[was], _ABSENT)
    order = list(paired.values())
    stable = sorted(order)
    if site.field.full_name == "Network.ports":
        # Static and dynamic ports are two lists in Nomad, so only the order in each counts.
        order, stable = (sorted(o, key=lambda i: not is_reserved(olds[i])) for o in (order, stable))
    if order != stable:
        names = ([name_of(block, olds[i]) or i for i in o] for o in (stable, order))
        yield replace(site.difference(*names, plain=True), kind=CHANGE_KIND_REORDERED)


def _in_map(olds: Any, news: Any, site: _Site) -> Iterator[Difference]:
    for key in sorted({*olds, *news}):
        # Reading a missing key of a message map would create it.
        before = olds[key] if key in olds else _ABSENT  # noqa: SIM401
        after = news[key] if key in news else _ABSENT  # noqa: SIM401
        if before == after:
            continue
        if site.field.is_block:
            yield from _in_one_block(before, after, site.child(key, key))
        elif site.field.kind is Kind.FREE_FORM:
            before, after = (v if v is _ABSENT else values.load(v) for v in (before, after))
            # A newer server prints zeros for the fields that a job does not use.
            unused = all(value is _ABSENT or not value for value in (before, after))
            if not (unused and site.field.name == "unrecognized"):
                yield from _in_free_form(before, after, (key,), site.child(key, key))
        else:
            yield site.child(key, key).difference(before, after, keys=(key,))


def _in_free_form(before: Any, after: Any, keys: Steps, site: _Site) -> Iterator[Difference]:
    if isinstance(before, dict) and isinstance(after, dict):
        for key in sorted({*before, *after}):
            old, new = before.get(key, _ABSENT), after.get(key, _ABSENT)
            yield from _in_free_form(old, new, (*keys, key), site.child(key, key))
    elif _is_one_block(before) and _is_one_block(after):
        yield from _in_free_form(before[0], after[0], (*keys, 0), site.child(0, 0))
    elif not values.same(before, after):
        yield site.difference(before, after, keys=keys, plain=True)


def _is_one_block(value: Any) -> bool:
    """A block that pairs a name with a value stays whole, so that its name can mark it secret."""
    is_block = isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict)
    return is_block and not {"name", "value"} <= value[0].keys()
