"""Finds what keeps one definition from being built, whatever other registrations define."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace

from meshplan_server.balancers.model import Registration
from meshplan_server.balancers.traefik import wording
from meshplan_server.balancers.traefik.decoding import Setting
from meshplan_server.balancers.traefik.definitions import SERVER, Definition
from meshplan_server.balancers.traefik.flaws import Flaw, foremost
from meshplan_server.balancers.traefik.options import Dialect
from meshplan_server.balancers.traefik.rules import read_rule
from meshplan_server.balancers.traefik.values import FORMATS, is_in_format, is_miswritten, items
from meshplan_server.balancers.unknowns import has_unknown
from meshplan_server.nomad.formats import unsigned

_OWN_ENTRY_POINT = "traefik"  # Traefik adds it for its API, its metrics or its ping
_PORT_IN_URL = re.compile(r"[0-9]*+([/?#].*)?")


def checked(
    definition: Definition, dialect: Dialect, entry_points: Collection[str], is_whole: bool
) -> Definition:
    """`is_whole` is false if a tag that is unknown or unreadable may supply what it lacks."""
    part = definition.part
    if part.kind == "router":
        definition = _with_rule(definition, dialect, is_whole)
        definition = _with_entry_points(definition, entry_points)
    found, remarks = [*definition.disabled_for, *_unusable_values(definition)], definition.remarks
    if is_whole and part.kind == "middleware":
        found += _missing_options(definition)
        remarks = (*remarks, *_missing_users(definition))
    types = _types(definition)
    if len(types) > 1 and part.protocol == "tcp":  # only one of them is built
        found, remarks = [], (*remarks, wording.one_type_wins(part, list(types)).at(definition.tag))
    if "@" in part.name:
        remarks = (*remarks, wording.provider_in_name(part).at(definition.tag))
    return replace(definition, disabled_for=foremost(found), remarks=remarks)


def with_server(service: Definition, registration: Registration) -> Definition:
    """Judges the port at which Traefik calls this instance."""
    part, text = service.part, service.value(*SERVER, "port")
    tag = service.tag_of(*SERVER, "port")
    if has_unknown(text) or service.value(*SERVER, "url"):
        return service
    if not text:
        lacks_port = () if registration.has_port else (wording.no_port(registration.name),)
        return replace(service, no_server=lacks_port)
    port = unsigned(text, 16)
    if port and port in registration.closed_ports:
        return replace(service, no_server=(wording.closed_port(part, text).at(tag),))
    if port or (part.protocol == "http" and re.match("[0-9]+[/?#]", text)):
        return service
    if part.protocol == "http" and not _PORT_IN_URL.fullmatch(text):
        flaw = wording.port_in_no_url(part, text).at(tag)
        return replace(service, disabled_for=(*service.disabled_for, flaw))
    # Outside a URL, Go also takes a name from the system's list of ports, such as "https".
    flaw = wording.not_a_port(part, text).at(tag).certain_if(not re.fullmatch("[A-Za-z-]+", text))
    return replace(service, no_server=(flaw,))


def with_scheme(service: Definition) -> Definition:
    """Judges the scheme with which Traefik calls an instance that is outside the mesh."""
    text = service.value(*SERVER, "scheme")
    if text.lower() in ("", *wording.SCHEMES) or has_unknown(text):
        return service
    is_in_a_url = re.fullmatch("[A-Za-z][^ ]*", text) is not None
    flaw = wording.unknown_scheme(service.part, text, is_in_a_url)
    flaw = flaw.at(service.tag_of(*SERVER, "scheme"))
    if is_in_a_url:
        return replace(service, remarks=(*service.remarks, flaw))
    return replace(service, disabled_for=(*service.disabled_for, flaw))


def _with_rule(router: Definition, dialect: Dialect, is_whole: bool) -> Definition:
    part, text = router.part, router.value("rule")
    if not text or part.protocol == "udp":
        flaw = wording.no_rule(part).at(router.tag).certain_if(is_whole)
        return replace(router, dropped_for=(flaw,)) if part.protocol == "tcp" else router
    rule = read_rule(text, part.protocol, router.value("ruleSyntax"), dialect)
    disabled_for, remarks = [], list(router.remarks)
    if rule.mistake:
        disabled_for.append(wording.bad_rule(part, text, *rule.mistake).at(router.tag))
    elif rule.dead_end:
        flaw = wording.dead_end(part, text, *rule.dead_end).at(router.tag)
        remarks.append(flaw.certain_if(rule.matches_nothing))
    if rule.names_a_server and not router.value("tls"):
        disabled_for.append(wording.name_without_tls(part).at(router.tag).certain_if(is_whole))
    return replace(router, rule=rule, disabled_for=tuple(disabled_for), remarks=tuple(remarks))


def _with_entry_points(router: Definition, known: Collection[str]) -> Definition:
    names = [name for name in items(router.value("entryPoints")) if name]
    if known:
        unknown = [name for name in names if not (name in known or _may_be_any_entry_point(name))]
    else:
        unknown = [name for name in names if is_miswritten(name)]
    if not unknown:
        return router
    is_all = len(unknown) == len(names)
    flaw = wording.unknown_entry_point(router.part, unknown[0], known, is_all)
    flaw = flaw.at(router.tag_of("entryPoints"))
    if is_all:
        return replace(router, disabled_for=(*router.disabled_for, flaw))
    return replace(router, remarks=(*router.remarks, flaw))


def _may_be_any_entry_point(name: str) -> bool:
    return name == _OWN_ENTRY_POINT or has_unknown(name)


def _unusable_values(definition: Definition) -> Iterator[Flaw]:
    part = definition.part
    for path, (value, tag, option) in definition.settings.items():
        section = path[:-1]
        if not (value and definition.is_set(*path)) or definition.is_set(*section, option.unless):
            continue
        for other in option.excludes:
            are_known = not has_unknown(value + definition.value(*section, other))
            if are_known and definition.is_set(*section, other):
                yield wording.excluded(part, path, other).at(tag)
        each = items(value) if "list" in option.types else [value]
        if not all(each) and (option.names or option.format not in ("", "expression")):
            yield wording.empty_item(part, path).at(tag)
        elif option.format and not all(is_in_format(option.format, item) for item in each):
            yield wording.unusable_value(part, path, FORMATS[option.format].description).at(tag)
        elif option.choices and not (has_unknown(value) or set(each) <= set(option.choices)):
            yield wording.unusable_value(part, path, f"one of {', '.join(option.choices)}").at(tag)


def _types(definition: Definition) -> dict[str, Setting]:
    """Those of a middleware, without plugins and what else the table does not describe."""
    if definition.part.kind != "middleware":
        return {}
    sections = {path[0]: one for path, one in definition.settings.items() if len(path) == 1}
    return {name: one for name, one in sections.items() if not one.option.takes_anything}


def _missing_options(definition: Definition) -> Iterator[Flaw]:
    part, known = definition.part, _types(definition)
    if len(definition.settings) == 1 or len(known) > 1:
        tags = [one.tag for one in reversed(known.values())] or [definition.tag]
        yield wording.not_one_type(part, list(known)).at(*tags)
    for name, (_, tag, section) in known.items():
        given = [
            path[1]
            for path, one in definition.settings.items()
            if len(path) == 2 and path[0] == name
            # Some releases tell a zero from no value, where others do not.
            if definition.is_set(*path) or (one.value == "0" and "unset" in one.option.defaults)
        ]
        if section.is_required and not given:
            yield wording.missing_option(part, name, "").at(tag)
        for option in section.fields.values():
            if option.is_required and option.name not in given:
                yield wording.missing_option(part, name, option.name).at(tag)


def _missing_users(middleware: Definition) -> Iterator[Flaw]:
    """Older releases build such a middleware, and refuse every request. Newer ones fail on it."""
    for path, (_, tag, option) in middleware.settings.items():
        if option.users and not any(middleware.is_set(*path, name) for name in option.users):
            yield wording.no_users(middleware.part, option).at(tag)
