"""Finds the fields in which two bodies of a registration differ."""

from collections.abc import Iterator
from typing import Any

from meshplan_server.base.text import quote
from meshplan_server.registrations.entry import Body
from meshplan_server.registrations.wire import FREE_FORM
from meshplan_server.schema import values
from meshplan_server.schema.paths import Steps, member

# The field that names each element of a list, so that a change can be pinned on one element.
_ELEMENT_NAMES = {
    "upstreams": "destination_name",
    "exposed_paths": "path",
    "listeners": "port",
    "services": "name",
}


def changed_fields(
    old: Body, new: Body, at: str = "", keys: Steps = (), free: bool = False
) -> Iterator[tuple[str, Steps, Any, Any]]:
    """Each field's printed name, the user's own keys on the way to it, and its two values."""
    for name in dict.fromkeys([*old, *new]):
        before, after = old.get(name), new.get(name)
        if values.same(before, after):
            continue
        here, inner = (at + member(name)).lstrip("."), (*keys, name) if free else keys
        if not free and isinstance(before or after, dict):
            yield from changed_fields(before or {}, after or {}, here, inner, name in FREE_FORM)
        elif not free and (named := _by_name(name, before or [], after or [])):
            for label in dict.fromkeys([*named[0], *named[1]]):
                was, now = named[0].get(label), named[1].get(label)
                place = f"{here}[{quote(label)}]"
                if was and now:
                    yield from changed_fields(was, now, place, inner)
                else:
                    yield place, inner, was, now
        else:
            yield here, inner, before, after


def _by_name(name: str, old: Any, new: Any) -> tuple[dict[str, Body], dict[str, Body]] | None:
    """None unless names tell the elements apart, and more than their order differs."""
    if name not in _ELEMENT_NAMES:
        return None
    was, now = ({str(one.get(_ELEMENT_NAMES[name])): one for one in side} for side in (old, new))
    distinct = len(was) == len(old) and len(now) == len(new)
    return (was, now) if distinct and not values.same(was, now) else None
