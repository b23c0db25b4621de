"""Reads `config` as a client does.

The client writes it out as JSON, reads that as HCL's JSON syntax against the driver's schema, and
hands the result to the driver, whose numbers are all 64-bit integers.
"""

from collections.abc import Iterator
from typing import TypeAlias

from meshplan_server.base.problems import Problem
from meshplan_server.base.text import quote
from meshplan_server.hcl import HclError, numbers
from meshplan_server.nomad.versions import HOW_FAR_KNOWN, NEWEST, Version, holds
from meshplan_server.schema.paths import Path, Steps
from meshplan_server.schema.values import Plain
from meshplan_server.task_start.drivers import hints
from meshplan_server.task_start.drivers.schemas import PLUGINS, Key, Kind, Schema
from meshplan_server.task_start.drivers.subject import INVALID_CONFIG, Setting, Settings, Subject

_MOST_PROBLEMS = 50
_COMMENT = "//"
_BOOLS = {"true": True, "1": True, "false": False, "0": False}
_RANGES = {Kind.INTEGER: range(-(2**63), 2**63), Kind.COUNT: range(2**63)}
_MAP_VALUES = {Kind.STRING_MAP: Kind.STRING, Kind.INTEGER_MAP: Kind.INTEGER}
_BLOCKS = (Kind.BLOCK, Kind.BLOCKS, Kind.FREE_BLOCK)

_Entry: TypeAlias = tuple[Steps, str, Plain]


class Decoder:
    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self.problems: list[Problem[Path]] = []

    def decode(self, config: dict[str, Plain], schema: Schema) -> Settings:
        at = ("config",)
        settings = self._body(at, config, schema) or {}
        for name, key in schema.items():
            if key.required and config.get(name) is None:
                cause = f"the {self._subject.task.driver} driver needs {quote(name)} in its config"
                self._report(at, cause, f"add {quote(name)} to the config block")
        return settings

    def _body(self, at: Steps, body: Plain, schema: Schema) -> Settings | None:
        # JSON may spread one block's keys over a list of objects, and null is an empty block.
        parts = [(at, body or {})] if body is None or type(body) is dict else _items(at, body)
        if type(body) not in (dict, list, type(None)) or any(type(p) is not dict for _, p in parts):
            self._mismatch(at, body, Kind.BLOCK, schema)
            return None
        settings: dict[str, Setting] = {}
        seen: set[str] = set()
        for here, name, value in _entries(parts):
            key = schema.get(name)
            if key is None or not holds(key.releases, self._subject.version):
                if name != _COMMENT:
                    self._unknown_key(here, name, schema)
            elif name in seen and key.kind not in _BLOCKS:
                self._report(here, f"{_title(here)} is set twice", "remove one of the two")
            elif value is not None:
                settings[name] = Setting(here, self._value(here, value, key))
            seen.add(name)
        return settings

    def _value(self, at: Steps, value: Plain, key: Key) -> object:
        if key.kind in _BLOCKS:
            return self._blocks(at, value, key)
        if key.kind is Kind.ANYTHING:
            return None
        if key.kind is not Kind.STRINGS and key.kind not in _MAP_VALUES:
            return self._scalar(at, value, key.kind)
        if type(value) is not list:
            self._not_a_collection(at, value, key.kind)
            return None
        items = _items(at, value)
        if key.kind is Kind.STRINGS:
            return [Setting(here, self._scalar(here, item, Kind.STRING)) for here, item in items]
        strays = [(here, item) for here, item in items if type(item) not in (dict, type(None))]
        for here, item in strays:
            self._not_a_collection(here, item, key.kind)
        if strays:
            return None
        return self._map(_entries(items), _MAP_VALUES[key.kind])

    def _blocks(self, at: Steps, value: Plain, key: Key) -> object:
        if type(value) not in (dict, list):
            self._mismatch(at, value, key.kind, key.inside)
            return None
        blocks = _items(at, value) if type(value) is list else [(at, value)]
        if len(blocks) > 1 and key.kind is not Kind.BLOCKS:
            cause = f"its config has {len(blocks)} {_title(at)} blocks, and only one is allowed"
            self._report(blocks[1][0], cause, "keep one block, with all the keys that it needs")
        decoded = [Setting(here, self._block(here, body, key)) for here, body in blocks]
        if key.kind is Kind.BLOCKS:
            return [block for block in decoded if block.value is not None]
        return decoded[0].value if decoded else {}

    def _block(self, at: Steps, body: Plain, key: Key) -> Settings | None:
        if key.kind is not Kind.FREE_BLOCK:
            return self._body(at, body, key.inside)
        if type(body) is not dict:
            self._mismatch(at, body, key.kind)
            return None
        entries = (entry for entry in _entries([(at, body)]) if entry[1] != _COMMENT)
        return self._map(entries, Kind.STRING)

    def _map(self, entries: Iterator[_Entry], kind: Kind) -> Settings:
        return {name: Setting(at, self._scalar(at, value, kind)) for at, name, value in entries}

    def _scalar(self, at: Steps, value: Plain, kind: Kind) -> str | int | None:
        if value is None:  # inside a list or a map, null becomes the zero value
            return "" if kind is Kind.STRING else 0
        converted: str | int | None = None
        if kind is Kind.STRING:
            converted = _to_string(value)
        elif type(value) is str and (value := self._subject.filled(value)) is None:
            return None
        elif kind is Kind.BOOL:
            converted = _to_bool(value)
        elif (number := _to_integer(value)) is not None and number in _RANGES[kind]:
            converted = number
        if converted is None:
            self._mismatch(at, value, kind)
        return converted

    def _not_a_collection(self, at: Steps, value: Plain, kind: Kind) -> None:
        # A lone ${...} keeps the type of its expression, which may be a list or a map.
        text = value.strip() if type(value) is str else ""
        is_lone = text.startswith("${") and text.endswith("}")
        if not is_lone or self._subject.filled(value) is not None:
            self._mismatch(at, value, kind)

    def _mismatch(self, at: Steps, value: Plain, kind: Kind, inside: Schema | None = None) -> None:
        """Names the type and never the value, which may be a secret."""
        title, wanted = _title(at), kind.value
        if kind is Kind.STRING and type(at[-1]) is int:
            title = f"each item of {title}"
        elif kind in _MAP_VALUES and type(value) is dict:
            wanted = "a list of maps in this place"
        cause = f"{title} in its config must be {wanted}, not {_describe(value, kind)}"
        self._report(at, cause, hints.for_value(at, value, kind, inside or {}))

    def _unknown_key(self, at: Steps, name: str, schema: Schema) -> None:
        if len(self.problems) >= _MOST_PROBLEMS:  # looking for a near spelling is slow
            return
        driver, version = self._subject.task.driver, self._subject.version
        place = f"in {_title(at[:-1])}" if len(at) > 2 else "in its config"
        if key := schema.get(name):
            cause = f"the {driver} driver of Nomad {version} has no key {quote(name)} {place}"
            first = key.releases.partition("-")[0]
            fix = f"remove it, or run the job on Nomad {first} or later"
            # Enterprise goes on patching old lines, and we cannot read what it adds to them.
            certain = version <= Version.parse(f"{version.major}.{version.minor}")
        else:
            cause = f"the {driver} driver has no key {quote(name)} {place}"
            if driver in PLUGINS:
                cause += ", in the plugin's newest release that meshplan knows"
            usable = {other: key for other, key in schema.items() if holds(key.releases, version)}
            fix, certain = hints.for_key(driver, at, usable), version <= NEWEST
            if not certain and driver not in PLUGINS:
                cause += f"; {HOW_FAR_KNOWN}"
        self._report(at, cause, fix, certain)

    def _report(self, at: Steps, cause: str, fix: str, certain: bool = True) -> None:
        if len(self.problems) < _MOST_PROBLEMS:
            self.problems.append(self._subject.failure(INVALID_CONFIG, at, cause, fix, certain))


def _items(at: Steps, value: Plain) -> list[tuple[Steps, Plain]]:
    return [((*at, i), item) for i, item in enumerate(value)] if type(value) is list else []


def _entries(objects: list[tuple[Steps, Plain]]) -> Iterator[_Entry]:
    for at, entries in objects:
        for name, value in (entries or {}).items():
            yield (*at, name), name, value


def _title(at: Steps) -> str:
    return quote(".".join(step for step in at[1:] if isinstance(step, str)))


def _to_string(value: Plain) -> str | None:
    if type(value) is str:
        return value
    if type(value) is bool:
        return "true" if value else "false"
    if type(value) is float and value.is_integer():
        return str(int(value))
    return str(value) if type(value) in (int, float) else None


def _to_bool(value: Plain) -> bool | None:
    if type(value) is str:
        return _BOOLS.get(value)
    return value if type(value) is bool else None


def _to_integer(value: Plain) -> int | None:
    if type(value) is str:
        try:
            number = numbers.parse(value)
        except HclError:  # thousands of digits
            return None
        return None if number is None else numbers.whole(number)
    if type(value) is float:
        return int(value) if value.is_integer() else None
    return value if type(value) is int else None


def _describe(value: Plain, wanted: Kind) -> str:
    if type(value) is list:
        return "a block" if value and all(type(item) is dict for item in value) else "a list"
    if wanted in _RANGES and (number := _to_integer(value)) is not None:
        return "a negative one" if number in _RANGES[Kind.INTEGER] else "one beyond 64 bits"
    if wanted in _RANGES and type(value) is float:
        return "a fraction"
    if type(value) is str:
        return "other text" if wanted is Kind.BOOL or wanted in _RANGES else "a string"
    return {dict: "a map", bool: "a bool", type(None): "null"}.get(type(value), "a number")
