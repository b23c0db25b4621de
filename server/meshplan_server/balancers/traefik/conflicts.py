"""Finds out whether registrations define one name differently, and in what."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from meshplan_server.balancers.traefik import wording
from meshplan_server.balancers.traefik.choosing import Entry
from meshplan_server.balancers.traefik.decoding import Path
from meshplan_server.balancers.traefik.flaws import Case, Flaw
from meshplan_server.balancers.unknowns import differ, has_unknown, may_be_anything, readable

_MOST_COMPARED = 8  # each definition is compared with this many others
_RULE, _SERVICE = ("rule",), ("service",)


class _Difference(NamedTuple):
    one: Entry
    other: Entry
    paths: Sequence[Path]  # empty if only their default rules may differ


def conflict_of(entries: Sequence[Entry], is_certain: bool) -> Case | None:
    sides = _sides(entries)
    if len(sides) < 2:
        return None
    # A sidecar is to blame only if the others agree.
    others = _sides(entry for entry in entries if not entry.source.inherits_from)
    difference = _difference(others) or _difference(sides)
    if not difference:
        return None
    # The default rule is a setting, which may be the same for all.
    flaw = _flaw(difference).certain_if(is_certain and difference.paths)
    path = difference.paths[0] if difference.paths else _RULE
    places = tuple(tuple(place for one in side for place in one.places(*path)) for side in sides)
    every = (*difference.other.places(*path), *(place for side in places for place in side))
    return Case(flaw, dict.fromkeys(every), places)


def _sides(entries: Iterable[Entry]) -> list[list[Entry]]:
    sides: dict[object, list[Entry]] = defaultdict(list)
    for entry in entries:
        sides[entry.definition.compared, _default_rule_of(entry)].append(entry)
    return list(sides.values())


def _default_rule_of(entry: Entry) -> str:
    """The name that Traefik makes the rule of an HTTP router from, if the tags give it none."""
    is_router = entry.definition.part[:2] == ("http", "router")
    return entry.source.name if is_router and not entry.definition.value(*_RULE) else ""


def _difference(sides: Sequence[Sequence[Entry]]) -> _Difference | None:
    by_default_rule = None
    for at, (one, *_) in enumerate(islice(sides, _MOST_COMPARED)):
        values = dict(one.definition.compared)
        for other in (side[0] for side in sides[at + 1 :]):
            others = dict(other.definition.compared)
            if paths := _differing_paths(values, others):
                return _Difference(one, other, paths)
            if values == others and differ(_default_rule_of(one), _default_rule_of(other)):
                by_default_rule = by_default_rule or _Difference(one, other, ())
    return by_default_rule


def _differing_paths(values: Mapping[Path, str], others: Mapping[Path, str]) -> list[Path]:
    """The options that are sure to differ. Of a section that only one has, it is the section."""
    paths = {path for path in values.keys() & others.keys() if differ(values[path], others[path])}
    for path, value in (*values.items(), *others.items()):
        is_one_sided = path not in values or path not in others
        # A value that is not known may turn out to be the default.
        if is_one_sided and not may_be_anything(value) and not has_unknown("".join(path)):
            paths.add(path)
    outermost = (path for path in paths if path[:-1] not in paths)
    return sorted(outermost, key=lambda path: (path == _SERVICE, path))


def _flaw(difference: _Difference) -> Flaw:
    one, other, paths = difference
    part, names = one.definition.part, (one.source.name, other.source.name)
    owners = [owner for entry in (one, other) if (owner := entry.source.inherits_from)]
    if len(owners) == 1:
        return wording.conflict_with_sidecar(part, owners[0].name)
    links = (entry.definition.settings.get(_SERVICE) for entry in (one, other))
    if list(paths) == [_SERVICE] and all(link and link.tag is None for link in links):
        services = (entry.definition.value(*_SERVICE) for entry in (one, other))
        return wording.conflict_of_services(part, *names, *services)
    options = dict.fromkeys(_option_name(path, one, other) for path in paths) or ["default rule"]
    # Texts that read the same have a value that each allocation or node fills in for itself.
    varies = bool(paths) and all(
        readable(one.definition.value(*path)) == readable(other.definition.value(*path)) != ""
        for path in paths
    )
    return wording.conflict(part, *names, list(options), varies)


def _option_name(path: Path, one: Entry, other: Entry) -> str:
    """The steps that tags name, such as a header, are left out."""
    settings = (one if path in one.definition.settings else other).definition.settings
    steps = (settings[path[: end + 1]].option.name for end in range(len(path)))
    return ".".join(filter(None, steps)) or "options"
