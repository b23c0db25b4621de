"""The values that a plan marks as sensitive."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from meshplan_cli.terraform.plan_file import Change, Plan, has_a_mark, member

# A string in a map or a list, with the sign that follows it if it is a key.
_STRING = re.compile(r'("(?:[^"\\]|\\.)*")(\s*[:=])?')


def is_sensitive(change: Change, variable: str) -> bool:
    """A mark on the resource, on its `hcl2` block or on `vars` covers every variable.

    A mark on one side counts for both, since a secret that is marked today was one before.
    """
    sides = (change.before_sensitive, change.after_sensitive)
    return any(has_a_mark(member(marks, "hcl2", 0, "vars", variable)) for marks in sides)


def sensitive_values(plan: Plan, changes: Iterable[Change]) -> list[str]:
    found: list[str] = []
    for name, given in (plan.variables or {}).items():
        if member(plan.configuration, "root_module", "variables", name, "sensitive"):
            found += _texts(given.get("value"))
    for change in changes:
        for side in (change.before, change.after):
            values = (side.parsing.vars if side else None) or {}
            for name, text in values.items():
                if text and is_sensitive(change, name):
                    found += [text, *_members(text)]
    return list(dict.fromkeys(found))


def _members(text: str) -> Iterator[str]:
    """The strings of a map or a list, which reaches the job as one text in JSON or HCL."""
    strings = _STRING.findall(text) if text.lstrip().startswith(("{", "[")) else []
    for quoted, sign_of_a_key in strings:
        with suppress(ValueError):
            yield from _texts("" if sign_of_a_key else json.loads(quoted, strict=False))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif value and not isinstance(value, bool):
        yield str(value)
