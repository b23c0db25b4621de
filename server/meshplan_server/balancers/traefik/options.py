"""The options and matchers that one release of Traefik has, or that any has."""

import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from meshplan_server.balancers.traefik import values
from meshplan_server.balancers.traefik.releases import Release, has_reached, parse_release
from meshplan_server.balancers.unknowns import has_unknown

_Entry = Mapping[str, Any]


@dataclass(frozen=True, eq=False, kw_only=True)
class Option:
    """One step of a tag's key. `options.toml` says what the fields mean."""

    name: str  # empty for a step that the tags name, such as a router
    types: tuple[str, ...] = ()  # those of its value, newest first; empty for a section
    fields: Mapping[str, "Option"] = field(default_factory=dict)  # by name in lower case
    # The names, in lower case, of the fields that only other releases have.
    other_releases: frozenset[str] = frozenset()
    never: frozenset[str] = frozenset()  # likewise those that no release will have
    each: "Option | None" = None
    is_indexed: bool = False
    takes_anything: bool = False
    may_stand_alone: bool = False
    is_ignored: bool = False
    needs_version_3: bool = False  # version 2 lacks it, or does not let it stand alone
    is_required: bool = False
    defaults: frozenset[str] = frozenset()  # the values that are as good as no tag
    format: str = ""
    unless: str = ""
    excludes: tuple[str, ...] = ()
    users: tuple[str, ...] = ()
    choices: tuple[str, ...] = ()
    names: str = ""

    def child(self, name: str) -> "Option | None":
        return self.each or self.fields.get(name.lower())


class Matcher(NamedTuple):
    name: str
    takes: tuple[str, ...]
    least: int
    repeats: bool
    address_part: str


class Dialect:
    """What a release understands. With no release, it is all that any release understands."""

    def __init__(self, release: Release | None) -> None:
        table = _table()
        self.release = release
        self.newest = newest = parse_release(table["newest"])
        # Whether an option that is not found is sure not to exist.
        self.is_complete = release is not None and release <= newest and release != newest[:1]
        self.providers: list[str] = table["providers"]
        self.tags = self._option("", [{"type": "Tags"}])
        self.consul_tags = self._option("", [{"type": "ConsulTags"}])
        # By syntax and protocol, and then by each spelling that Traefik accepts.
        self.matchers = {
            (syntax, protocol): dict(self._matchers(entries))
            for syntax, protocols in table["matchers"].items()
            for protocol, entries in protocols.items()
        }

    def syntaxes(self, rule_syntax: str) -> tuple[str, ...]:
        """Those in which the rule of a router with this `ruleSyntax` may be read."""
        if rule_syntax == "v2" or (self.release and self.release < (3,)):
            return ("v2",)
        is_open = not (self.release or rule_syntax) or has_unknown(rule_syntax)
        return ("v3", "v2") if is_open else ("v3",)

    def _variants(self, entry: str | _Entry | list[_Entry]) -> list[_Entry]:
        if isinstance(entry, str):
            return [{"type": entry}]
        variants = entry if isinstance(entry, list) else [entry]
        if self.release is None:
            return variants
        return [one for one in variants if _has(self.release, one)][:1]

    def _option(self, name: str, variants: list[_Entry]) -> Option:
        newest, sections = variants[0], _table()["sections"]
        if "each" in newest:
            item = self._option("", [{"type": newest["type"]}])
            return Option(
                name=name,
                each=replace(item, defaults=frozenset()),  # an empty header is not a missing one
                is_indexed=newest["each"] == "index",
                is_ignored=newest.get("ignored", False),
            )
        section = sections.get(newest["type"], {})
        fields = {key: self._variants(entry) for key, entry in section.items()}
        in_version_2 = [one for one in variants if _has((2,), one) or "until" in one]
        return Option(
            name=name,
            types=tuple(one["type"] for one in variants if one["type"] in values.TYPES),
            fields={key.lower(): self._option(key, has) for key, has in fields.items() if has},
            other_releases=frozenset(key.lower() for key, has in fields.items() if not has),
            never=frozenset(map(str.lower, _table()["never"].get(newest["type"], ()))),
            needs_version_3=not any(
                one.get("alone") == newest.get("alone") for one in in_version_2
            ),
            takes_anything=newest["type"] == "anything",
            may_stand_alone=newest.get("alone", False),
            is_ignored=newest.get("ignored", False),
            is_required=newest.get("required", False),
            defaults=frozenset(default for one in variants for default in _defaults(one)),
            format=variants[-1].get("format", ""),
            unless=newest.get("unless", ""),
            excludes=tuple(newest.get("excludes", ())),
            users=tuple(newest.get("users", ())),
            choices=tuple(newest.get("choices", ())),
            names=newest.get("names", ""),
        )

    def _matchers(self, entries: Mapping[str, Any]) -> Iterator[tuple[str, Matcher]]:
        for name, entry in entries.items():
            for one in self._variants(entry)[:1]:
                takes = tuple(one["takes"])
                least = one.get("least", len(takes))
                matcher = Matcher(name, takes, least, one.get("repeats", False), one.get("is", ""))
                for spelling in (name, name.lower(), name.upper(), name.capitalize()):
                    yield spelling, matcher


@lru_cache(maxsize=8)
def dialect_of(release: Release | None) -> Dialect:
    return Dialect(release)


@cache
def _table() -> Mapping[str, Any]:
    return tomllib.loads(Path(__file__).with_name("options.toml").read_text(encoding="utf-8"))


def _defaults(variant: _Entry) -> Iterator[str]:
    value_type = values.TYPES.get(variant["type"])
    text: str = variant.get("default", value_type.zero if value_type else "")
    yield (value_type.read(text) if value_type else None) or text
    if variant["type"] == "list":
        yield ""  # Traefik passes over an empty list, and keeps the default


def _has(release: Release, variant: _Entry) -> bool:
    if "until" in variant and has_reached(release, parse_release(variant["until"])):
        return False
    since = variant.get("since", [])
    firsts = [parse_release(one) for one in ([since] if isinstance(since, str) else since)]
    same_minor = [first for first in firsts if first[:2] == release[:2]]
    same_major = [first for first in firsts if first[0] == release[0]]
    closest = same_minor or same_major or firsts
    return not closest or any(has_reached(release, first) for first in closest)
