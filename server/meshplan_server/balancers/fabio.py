"""Builds the routes that Fabio makes of `urlprefix-` tags.

Each tag adds its instance to the pool of one prefix, with options that hold for that instance
alone. So registrations never conflict, and a rollout interrupts nothing.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from meshplan_server.balancers.model import (
    Fault,
    Part,
    Place,
    Provider,
    Registration,
    Route,
    Setups,
    Table,
    Trouble,
)
from meshplan_server.balancers.unknowns import has_unknown, quoted
from meshplan_server.base.spelling import is_one_slip_from
from meshplan_server.base.text import quote

PREFIX = "urlprefix-"
# The options that act on a request before it is passed on, as Traefik's middlewares do.
_MIDDLEWARES = ("allow", "deny", "auth", "redirect", "strip", "prepend")
_OPTIONS = (
    *_MIDDLEWARES,
    *("proto", "weight", "host", "register", "pxyproto", "tlsskipverify", "grpcservername"),
)
_NUMBER = re.compile(
    r"[+-]?(0x.+|inf(inity)?|nan|([\d_]+(\.[\d_]*)?|\.[\d_]+)(e[+-]?[\d_]+)?)?", re.I
)
_ADD_A_CHECK = "add a check block to the service"
# What becomes of a request to a sidecar rests on the mesh too, and not on Fabio's rules alone.
_INFERRED = (Trouble.SIDECAR, Trouble.NO_SERVER)
_TABLE_IS_REFUSED = "so Fabio refuses its whole table, and follows no change of any service"


class _Mistake(NamedTuple):
    """A fault of one list of tags, before it is known which registrations have that list."""

    trouble: Trouble
    message: str
    fix: str
    tag: int


class _Target(NamedTuple):
    """What one tag asks for."""

    tag: int
    router: Part
    prefix: str  # as the tag spells it
    options: tuple[str, ...]
    redirects: bool
    mistakes: tuple[_Mistake, ...]


class Fabio:
    name = "Fabio"
    prefix = PREFIX

    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._targets = cache(_read)

    def build(self, registrations: Sequence[Registration]) -> Table:
        pools: dict[Part, list[tuple[Registration, _Target]]] = defaultdict(list)
        for registration in registrations:
            for target in self._targets(registration.tags):
                pools[target.router].append((registration, target))
        return Table({router: self._route(pool) for router, pool in pools.items()}, {})

    def _route(self, pool: Sequence[tuple[Registration, _Target]]) -> Route:
        places: dict[Registration, Place] = {}
        found: dict[tuple[Trouble, str, str, str], list[Place]] = defaultdict(list)
        working: list[tuple[Registration, _Target]] = []
        stoppers = set()
        inherited = {one.sidecar_of for one, _ in pool if _inherits_its_tags(one)}
        for registration, target in pool:
            places.setdefault(registration, Place(registration, target.tag))
            if registration in inherited and not registration.has_check:
                continue  # its sidecar's fault tells of both
            obstacle = self._obstacle(registration, target)
            for mistake in [obstacle] if obstacle else target.mistakes:
                key = (mistake.trouble, registration.name, mistake.message, mistake.fix)
                found[key].append(Place(registration, mistake.tag))
                if obstacle:
                    stoppers.add(key)
            if not obstacle:
                working.append((registration, target))
        faults = {
            key: Fault(key[0], key[1:3], tuple(where), *key[2:], is_certain=key[0] not in _INFERRED)
            for key, where in found.items()
        }
        first = pool[0][1]
        options = sorted({option for _, target in pool for option in target.options})
        return Route(
            rule=first.prefix,
            addresses=(first.prefix.removesuffix("/") or "/",),
            middlewares=tuple(one for one in options if one.partition("=")[0] in _MIDDLEWARES),
            options=tuple(options),
            places=tuple(places.values()),
            servers=tuple(dict.fromkeys(one for one, target in working if not target.redirects)),
            faults=tuple(faults.values()),
            stopped_by=() if working else tuple(faults[key] for key in faults if key in stoppers),
        )

    def _obstacle(self, registration: Registration, target: _Target) -> _Mistake | None:
        """Why the requests that a tag asks for do not reach this instance, if they do not."""
        service = f"service {quoted((registration.sidecar_of or registration).name)}"
        if self._provider is Provider.NOMAD:
            return _Mistake(
                Trouble.IGNORED,
                f"Fabio reads only Consul's catalog, and {service} is registered in Nomad's",
                'set provider = "consul" in the service',
                target.tag,
            )
        if not registration.has_check:
            return _Mistake(
                Trouble.NO_CHECK,
                f"Fabio finds services by their passing checks, and {service} has no check",
                _ADD_A_CHECK,
                target.tag,
            )
        for mistake in target.mistakes:
            if mistake.trouble is Trouble.UNREADABLE:
                return mistake
        parent = registration.sidecar_of
        if not (parent and _inherits_its_tags(registration)) or target.redirects:
            return None
        cause = f"the sidecar of {service} inherits its tags"
        refusal = "to the proxy, which refuses callers from outside the mesh"
        fix = 'give sidecar_service tags of its own, such as tags = ["sidecar"]'
        if parent.has_check:
            message = f"{cause}, so Fabio sends a share of the requests {refusal}"
            return _Mistake(Trouble.SIDECAR, message, fix, target.tag)
        message = f"{cause}, and the service has no check, so Fabio sends every request {refusal}"
        return _Mistake(Trouble.NO_SERVER, message, f"{_ADD_A_CHECK}, and {fix}", target.tag)


def setups(registrations: Sequence[Registration], provider: Provider) -> Iterator[Setups]:
    """One entry if any tag speaks to Fabio. Its prefix is taken to be the default."""
    if any(tag.startswith(PREFIX) for one in registrations for tag in one.tags):
        yield [Fabio(provider)]


def _inherits_its_tags(sidecar: Registration) -> bool:
    return sidecar.sidecar_of is not None and sidecar.sidecar_of.tags == sidecar.tags


def _read(tags: tuple[str, ...]) -> list[_Target]:
    # Fabio trims each tag, but only after it has chosen the services by their tags as they are.
    if not any(tag.startswith(PREFIX) for tag in tags):
        return []
    texts = {
        position: tag.strip().removeprefix(PREFIX).strip()
        for position, tag in enumerate(tags)
        if tag.strip().startswith(PREFIX)
    }
    # The service's other tags go into the command for each route, between double quotes.
    others = (at for at, tag in enumerate(tags) if '"' in tag and at not in texts)
    shared = [_double_quote(position) for position in others][:1]
    return [_target(position, text, shared) for position, text in texts.items()]


def _target(position: int, text: str, shared: Iterable[_Mistake]) -> _Target:
    prefix, _, rest = text.partition(" ")
    options = tuple(rest.split())
    host, _, path = prefix.partition("/")
    is_port = prefix.startswith(":")
    protocol = "tcp" if is_port or "proto=tcp" in options else "http"
    router = Part(protocol, "route", prefix if is_port else f"{host.lower()}/{path}")
    mistakes = [*shared, *filter(None, (_option_mistake(position, one) for one in options))]
    if not prefix:
        message = f"the tag {quote(PREFIX)} names no host, path or port, {_TABLE_IS_REFUSED}"
        fix = f"write what it routes after the hyphen, as in {quote(PREFIX + '/shop')}"
        mistakes.append(_Mistake(Trouble.UNREADABLE, message, fix, position))
    redirects = any(one.startswith("redirect=") and one.count(",") == 1 for one in options)
    return _Target(position, router, prefix, options, redirects, tuple(mistakes))


def _option_mistake(position: int, option: str) -> _Mistake | None:
    if has_unknown(option):
        return None
    name, has_value, value = option.partition("=")
    if name == "redirect" and has_value:
        if value.count(",") == 1:
            return None
        message = f"Fabio ignores {quoted(option)}, which is not a status and a URL"
        fix = "write the two with one comma between them, as in redirect=301,URL"
        return _Mistake(Trouble.IGNORED, message, fix, position)
    if '"' in option:
        return _double_quote(position)
    if name == "weight" and not _NUMBER.fullmatch(value):
        message = f"the weight {quoted(value)} is not a number, {_TABLE_IS_REFUSED}"
        fix = "write the share as a fraction of 1, as in weight=0.1"
        return _Mistake(Trouble.UNREADABLE, message, fix, position)
    if has_value and name not in _OPTIONS:
        for known in _OPTIONS:
            if is_one_slip_from(name, known):
                message = f"Fabio has no option {quoted(name)}, and ignores it"
                return _Mistake(Trouble.IGNORED, message, f"did you mean {quote(known)}?", position)
    return None


def _double_quote(position: int) -> _Mistake:
    message = f"a tag of a routed service has a double quote in it, {_TABLE_IS_REFUSED}"
    return _Mistake(Trouble.UNREADABLE, message, "take the double quotes out of the tag", position)
