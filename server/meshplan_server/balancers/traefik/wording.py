"""The words for each flaw: its cause, what Traefik does about it, and what to write instead.

All text from tags is quoted as it is written, so that masking finds it. No value of a middleware's
option is shown, since many are secrets.
"""

import re
from collections.abc import Collection, Sequence

from meshplan_server.balancers.model import Part, Trouble
from meshplan_server.balancers.traefik.flaws import Flaw
from meshplan_server.balancers.traefik.labels import PROVIDER_NAMES, part_of
from meshplan_server.balancers.traefik.misspellings import Diagnosis
from meshplan_server.balancers.traefik.options import Option
from meshplan_server.balancers.traefik.releases import Release, spelled
from meshplan_server.balancers.traefik.values import TYPES
from meshplan_server.balancers.unknowns import quoted, readable
from meshplan_server.base.spelling import nearest
from meshplan_server.base.text import first_few

_DROPS_ALL = "Traefik drops all that the service's tags define, including {routers}"
_DROPS_ROUTER = "Traefik drops the router"
_DISABLES_ROUTER = "Traefik disables the router"
_DISABLES_USERS = "Traefik disables {routers}"
_DOES_NOTHING = "the tag does nothing for {routers}"
_OWN_SUFFIXES = tuple(f"@{name}" for name in PROVIDER_NAMES.values())
_BARE_NAMES = "write the bare names, with only commas between them"
_OWN_TAGS = 'give sidecar_service tags of its own, such as tags = ["sidecar"]'


# Tags that Traefik cannot read


def malformed_key(key: str, step: str) -> Flaw:
    what = "a misplaced square bracket" if step else "an empty name"
    cause = f"the key {_shown(key)} has {what}"
    fix = "write an index as in domains[0]" if step else "fill in the name, or take out the dot"
    return Flaw(Trouble.UNREADABLE, _subject("malformed", step), cause, _DROPS_ALL, fix)


def unknown_option(
    steps: Sequence[str], section: Option, diagnosis: Diagnosis | None, release: Release | None
) -> Flaw:
    word = steps[-1]
    if diagnosis and diagnosis.dotted_name:
        cause = f"the name {quoted(diagnosis.dotted_name)} has a dot, which ends a name in a tag"
        return _of_key("unknown", steps, cause, "write hyphens for the dots")
    cause = f"{_shown(word)} is not an option of {_place(steps[:-1])}"
    if len(steps) == 1:
        cause = f"{_shown(word)} cannot follow the prefix"
    if release:
        cause += f" in Traefik {spelled(release)}"
    names = [option.name for option in section.fields.values() if not option.is_ignored]
    if word.lower() in section.other_releases:
        fix = "take the tag out, or state the version of Traefik that has this option"
    elif diagnosis and diagnosis.replacement:
        fix = f"write {diagnosis.replacement} in its place"
    elif diagnosis and diagnosis.swaps:
        fix = f"write {_shown(diagnosis.swaps[1])} before {_shown(diagnosis.swaps[0])}"
    elif diagnosis and diagnosis.missing:
        fix = f"put it under {diagnosis.missing}"
    elif diagnosis and diagnosis.is_elsewhere:
        fix = f"move it to where it belongs, or take it out; here Traefik has {first_few(names, 9)}"
    elif meant := nearest(word, names):
        fix = f"did you mean {meant}?"
    else:
        fix = f"take the tag out; here Traefik has {first_few(names, 9)}"
    return _of_key("unknown", steps, cause, fix)


def may_be_newer(flaw: Flaw, newest: Release) -> Flaw:
    detail = f"a release of Traefik after {spelled(newest)} may have this option"
    return flaw._replace(is_certain=False, details=(detail,))


def wrong_type(steps: Sequence[str], option: Option) -> Flaw:
    wanted = TYPES[option.types[0]].description
    cause = f"the value of {_place(steps)} is not {wanted}"
    return _of_key("type", steps, cause, f"write {wanted}")


def key_too_long(steps: Sequence[str], option: Option, is_accepted: bool) -> Flaw:
    cause = f"a key goes on after {_place(steps)}, where it needs an equals sign"
    if "list" in option.types:
        fix = "write the whole list in one tag, with commas between its items"
    else:
        fix = "end the key there; a name in a key cannot have a dot"
    return _of_key("long", steps, cause, fix, is_accepted)


def key_too_short(steps: Sequence[str], option: Option, is_accepted: bool) -> Flaw:
    cause = f"{_place(steps)} takes options, and not a value"
    names = [one.name for one in (option.each or option).fields.values() if not one.is_ignored]
    more = ("an index such as [0]" if option.is_indexed else "a name") if option.each else ""
    options = f"one of {first_few(names, 5)}" if names else ""
    fix = f"go on with {' and '.join(filter(None, (more, options)))} before the equals sign"
    return _of_key("short", steps, cause, fix, is_accepted)


def enable_is_not_true() -> Flaw:
    cause = "the value of the tag enable is neither true nor false"
    return Flaw(Trouble.UNREADABLE, _subject("type", "enable"), cause, _DROPS_ALL, "write true")


def no_load_balancer(service: Part) -> Flaw:
    cause = f"{_named(service)} is not a loadBalancer, which is the one kind that tags can define"
    fix = "define it in a file of Traefik's, and refer to it as NAME@file"
    return Flaw(Trouble.UNREADABLE, _subject("kind", *service), cause, _DROPS_ALL, fix)


def url_beside_port(service: Part) -> Flaw:
    cause = f"{_named(service)} has a server.url beside a server.port or a server.scheme"
    fix = "keep only the URL, or only the port and the scheme"
    return Flaw(Trouble.UNREADABLE, _subject("url", *service), cause, _DROPS_ALL, fix)


# Tags that do nothing


def given_twice(steps: Sequence[str], option: Option) -> Flaw:
    if option.name == "rule":
        fix = 'join the rules with "||" in one tag, or give each a router of its own'
    elif "list" in option.types:
        fix = "write the whole list in one tag, with commas between its items"
    else:
        fix = "take one of the tags out"
    cause = f"tags give {_place(steps)} different values"
    subject = _subject("twice", *steps)
    return Flaw(Trouble.IGNORED, subject, cause, "only the last counts", fix, part=part_of(steps))


def turned_off(steps: Sequence[str]) -> Flaw:
    cause = f"{_place(steps)} has a value other than true"
    effect = "it is off, with all its options"
    subject = _subject("off", *steps)
    return Flaw(Trouble.IGNORED, subject, cause, effect, "write true", part=part_of(steps))


def wrong_prefix(written: str, key: str, prefix: str) -> Flaw:
    cause = f"the tag for {quoted(key)} starts with {quoted(written)} and not {quoted(prefix)}"
    return _stray(key, cause, f"start it with {quoted(prefix)}")


def no_equals_sign(key: str) -> Flaw:
    cause = f"the tag for {quoted(key)} has no equals sign"
    return _stray(key, cause, 'write "=" and the value straight after the key')


def key_not_read(key: str, meant: str) -> Flaw:
    start = meant if part_of(meant.split(".")) is None else ".".join(meant.lower().split(".")[:2])
    cause = f"Traefik does not look at the tag for {_shown(key)}"
    return _stray(meant, cause, f"write {start} after the prefix")


def split_router(stray: Part, real: Part, options: Sequence[str]) -> Flaw:
    cause = f"tags set {first_few(options, 4)} on {_named(stray)}, which has no rule"
    effect = "{routers}, which has the rule, goes without that"
    fix = f"write {quoted(real.name)} for {quoted(stray.name)}, or give that router a rule too"
    return Flaw(Trouble.IGNORED, _subject("split", *stray), cause, effect, fix, part=real)


def one_type_wins(middleware: Part, types: Sequence[str]) -> Flaw:
    flaw = not_one_type(middleware, types)
    return flaw._replace(trouble=Trouble.IGNORED, effect="only one of them acts on {routers}")


def provider_in_name(part: Part) -> Flaw:
    cause = f"tags define {_named(part)} with an @ in its name, which Traefik takes for a provider"
    effect = "it looks elsewhere for what the router uses"
    if part.kind != "router":
        effect = "no router can refer to it"
    flaw = Flaw(Trouble.IGNORED, _subject("@", *part), cause, effect, "take the @ out of the name")
    # What a router uses is still found if the name ends in that of the real provider.
    return flaw.certain_if(part.kind != "router" or not part.name.endswith(_OWN_SUFFIXES))


def own_is_passed_over(part: Part, name: str) -> Flaw:
    cause = f"tags define {_named(part)}, but refer to another provider's {quoted(name)}"
    effect = "their own does nothing for {routers}"
    fix = f"write {quoted(part.name)}, without the provider"
    return Flaw(Trouble.IGNORED, _subject("provider", *part), cause, effect, fix)


def joined_names(part: Part) -> Flaw:
    cause = f"Traefik takes {_without_value(part.name)} for the name of one {part.kind}"
    effect = "it disables {routers} unless another provider has that very name"
    return Flaw(Trouble.IGNORED, _subject("joined", *part), cause, effect, _BARE_NAMES)


def dead_end(router: Part, rule: str, reason: str, fix: str) -> Flaw:
    cause, subject = f"the rule of {_named(router)} {reason}", _subject("dead end", *router, rule)
    return Flaw(Trouble.IGNORED, subject, cause, "that matcher never matches", fix)


# What cannot be built


def bad_rule(router: Part, rule: str, reason: str, fix: str) -> Flaw:
    cause, subject = f"the rule of {_named(router)} {reason}", _subject("rule", *router, rule)
    return Flaw(Trouble.INVALID, subject, cause, _DISABLES_ROUTER, fix)


def no_rule(router: Part) -> Flaw:
    cause = f"{_named(router)} has no rule, and TCP has no default one"
    fix = "give it a rule, such as HostSNI(`*`)"
    return Flaw(Trouble.INVALID, _subject("no rule", *router), cause, _DROPS_ROUTER, fix)


def name_without_tls(router: Part) -> Flaw:
    cause = f"{_named(router)} matches a name with HostSNI, which only TLS can tell it"
    fix = "set tls=true or tls.passthrough=true on the router, or match HostSNI(`*`)"
    return Flaw(Trouble.INVALID, _subject("no TLS", *router), cause, _DISABLES_ROUTER, fix)


def no_service(router: Part, first: str, count: int) -> Flaw:
    cause = f"the tags define {count} services, and {_named(router)} names none of them"
    fix = f"set the router's service to one of them, such as {quoted(first)}"
    return Flaw(Trouble.INVALID, _subject("no service", *router), cause, _DROPS_ROUTER, fix)


def unknown_entry_point(router: Part, name: str, known: Collection[str], is_all: bool) -> Flaw:
    cause = f"{_named(router)} listens at {_without_value(name)}, which is no entry point"
    meant = nearest(name, known)
    names = first_few([quoted(one) for one in known], 5)
    fix = f"did you mean {quoted(meant)}?" if meant else f"name one of {names}"
    fix = fix if known else _BARE_NAMES
    subject = _subject("entry point", *router, name)
    if is_all:
        return Flaw(Trouble.INVALID, subject, cause, _DISABLES_ROUTER, fix)
    return Flaw(Trouble.IGNORED, subject, cause, "it listens only at its other ones", fix)


def empty_item(part: Part, path: Sequence[str]) -> Flaw:
    cause = f"the list in {'.'.join(path)} of {_named(part)} has an empty item"
    return _invalid(part, path, cause, "take out the comma that has nothing after it")


def unusable_value(part: Part, path: Sequence[str], wanted: str) -> Flaw:
    cause = f"{'.'.join(path)} of {_named(part)} has a value that is not {wanted}"
    return _invalid(part, path, cause, f"write {wanted}")


def excluded(part: Part, path: Sequence[str], other: str) -> Flaw:
    cause = f"{_named(part)} sets both {'.'.join(path)} and {other}, which exclude each other"
    return _invalid(part, (*path, other), cause, "take one of the two out")


def no_users(middleware: Part, section: Option) -> Flaw:
    cause = f"the {section.name} of {_named(middleware)} has no users"
    flaw = _invalid(middleware, section.users, cause, f"set {' or '.join(section.users)}")
    detail = "Traefik 3.7.1 even stops building the routes of all jobs"
    details = (detail,) if section.name == "basicAuth" else ()
    return flaw._replace(effect="no request of {routers} gets through", details=details)


def not_one_type(middleware: Part, types: Sequence[str]) -> Flaw:
    if types:
        cause = f"{_named(middleware)} has more than one type ({first_few(types, 3)})"
        fix = "make a middleware of each, and list them all on the router"
    else:
        cause = f"{_named(middleware)} has no type that is turned on"
        fix = "give it one, as in compress=true, or take it off the router"
    return _invalid(middleware, ("type",), cause, fix)


def missing_option(middleware: Part, section: str, option: str) -> Flaw:
    if option:
        cause, fix = f"{_named(middleware)} has no {section}.{option}", f"set {section}.{option}"
    else:
        cause = f"{_named(middleware)} leaves every option of {section} as it is by default"
        fix = "set one of them, or take the middleware off the router"
    return _invalid(middleware, (section, option, "unset"), cause, fix)


def circle(part: Part) -> Flaw:
    cause = f"{_named(part)} leads back to itself"
    return _invalid(part, ("circle",), cause, "take it out of the list that leads back")


def missing(part: Part, meant: str, is_certain: bool) -> Flaw:
    cause = f"no registration in sight defines {_named(part)}"
    effect = _DISABLES_USERS if is_certain else f"{_DISABLES_USERS} unless another job defines it"
    fix = "if no job does, define it in tags, or add @file to its name if Traefik's files have it"
    fix = f"did you mean {quoted(meant)}?" if meant else fix
    return Flaw(Trouble.MISSING, part, cause, effect, fix, is_certain=is_certain)


def impossible_name(part: Part, is_miswritten: bool) -> Flaw:
    cause = f"no {part.kind} can be called {_without_value(part.name)}"
    fix = _BARE_NAMES if is_miswritten else "write hyphens for the dots, or add @file to the name"
    return Flaw(Trouble.MISSING, part, cause, _DISABLES_USERS, fix)


def unknown_provider(part: Part, meant: str) -> Flaw:
    cause = f"{_named(part)} is looked up in a provider that Traefik does not have"
    return Flaw(Trouble.MISSING, part, cause, _DISABLES_USERS, f"write @{meant} after the name")


def only_in_a_file(part: Part) -> Flaw:
    cause = f"{part.kind} {quoted(part.name)} is looked up among tags, which cannot define one"
    fix = "define it in a file of Traefik's, and add @file to its name here"
    return Flaw(Trouble.MISSING, part, cause, _DISABLES_USERS, fix)


# Servers

SCHEMES = ("http", "https", "h2c")
_PORT_FIX = (
    "write the port that is registered; on the host's address it is ${NOMAD_HOST_PORT_label}"
)
_NO_ANSWER = "the requests of {routers} get no answer there"


def no_port(service: str, drops_all: bool = False) -> Flaw:
    cause = f"service {quoted(service)} is registered without a port"
    effect = _DROPS_ALL if drops_all else "Traefik sends the requests of {routers} to port 0"
    return Flaw(Trouble.NO_SERVER, _subject("no port"), cause, effect, "give the service a port")


def closed_port(service: Part, port: str) -> Flaw:
    cause = f"{_named(service)} has the server.port {quoted(port)}, "
    cause += "which is not open at the address that is registered"
    return Flaw(Trouble.NO_SERVER, _subject(*service, port), cause, _NO_ANSWER, _PORT_FIX)


def not_a_port(service: Part, port: str) -> Flaw:
    cause = f"the server.port of {_named(service)} is {quoted(port)} and not the number of a port"
    return Flaw(Trouble.NO_SERVER, _subject(*service, port), cause, _NO_ANSWER, _PORT_FIX)


def unknown_scheme(service: Part, scheme: str, is_in_a_url: bool) -> Flaw:
    cause = f"the server.scheme of {_named(service)} is {quoted(scheme)}, "
    cause += "which is not a scheme that Traefik speaks"
    subject, fix = _subject(*service, scheme), f"write one of {', '.join(SCHEMES)}"
    if is_in_a_url:
        return Flaw(Trouble.NO_SERVER, subject, cause, "it answers 500 for {routers}", fix)
    return Flaw(Trouble.INVALID, subject, cause, _DISABLES_USERS, fix)


def port_in_no_url(service: Part, port: str) -> Flaw:
    return not_a_port(service, port)._replace(trouble=Trouble.INVALID, effect=_DISABLES_USERS)


# Registrations against each other


def hidden(service: str) -> Flaw:
    cause = f"an instance of service {quoted(service)} has the tag enable=false, "
    cause += "and Traefik reads the tags of all instances as one list, in no fixed order"
    fix = "take that tag out; without any tag for Traefik, the instance stays out of the route"
    return Flaw(Trouble.HIDDEN, _subject(service), cause, "{routers} may vanish at any poll", fix)


def sidecar_is_read(service: str, has_sidecar: bool) -> Flaw:
    cause = (
        f"consulcatalog.connect=true makes Traefik read the sidecar of service {quoted(service)}"
    )
    if has_sidecar:
        cause += ", whose own tags take the place of the service's"
        fix = "take the tags out of sidecar_service, or repeat all those for Traefik there"
    else:
        cause += ", and there is none"
        fix = "add connect { sidecar_service {} } to the service, or take that tag out"
    subject = _subject("unread", service)
    return Flaw(Trouble.SIDECAR, subject, cause, "Traefik does not find {routers}", fix)


def sidecar_in_pool(service: str) -> Flaw:
    cause = f"the sidecar of service {quoted(service)} inherits its tags"
    effect = "a share of the requests of {routers} goes to the proxy, which refuses them"
    return Flaw(Trouble.SIDECAR, _subject("pool", service), cause, effect, _OWN_TAGS)


def conflict_with_sidecar(part: Part, service: str) -> Flaw:
    cause = f"the sidecar of service {quoted(service)} inherits its tags, "
    cause += f"and defines {_named(part)} a second time under its own name"
    return _conflict(part, cause, _OWN_TAGS)


def conflict_of_services(router: Part, one: str, other: str, link: str, others_link: str) -> Flaw:
    cause = f"{_definers(one, other)} link {_named(router)} to different services"
    fix = "give each a router of its own name; or, to share the requests, define one service "
    fix += "of the same name in the tags of both"
    detail = f"the router leads to {quoted(link)} in one, and to {quoted(others_link)} in the other"
    implied = "a router that names no service leads to the one that it is registered with"
    return _conflict(router, cause, fix, [detail, implied])


def conflict(part: Part, one: str, other: str, options: Sequence[str], varies: bool) -> Flaw:
    cause = f"{_definers(one, other)} define {_named(part)} differently"
    detail = f"the definitions differ in {first_few(options, 5)}"
    if varies:
        detail += ", where each has a value of its own"
        fix = f"put the value that differs into the name of the {part.kind} too, or leave it out"
    else:
        fix = f"define the {part.kind} alike in both, or give each a name of its own"
    return _conflict(part, cause, fix, [detail])


def tie(first: Part) -> Flaw:
    if first.protocol == "udp":
        cause = "UDP routers with different servers share an entry point"
        fix = "give each an entry point of its own"
    else:
        cause = "routers with different servers share a rule, and no priority decides between them"
        fix = "change one of the rules, or give one router a higher priority"
    return Flaw(Trouble.TIE, first, cause, "one of {routers} gets all the requests", fix)


def _conflict(part: Part, cause: str, fix: str, details: Sequence[str] = ()) -> Flaw:
    effect = _DROPS_ROUTER if part.kind == "router" else "Traefik drops it, and disables {routers}"
    return Flaw(Trouble.CONFLICT, part, cause, effect, fix, details=tuple(details))


def _definers(one: str, other: str) -> str:
    if readable(one) == readable(other):
        return f"instances of service {quoted(one)}"
    return f"services {quoted(one)} and {quoted(other)}"


def _invalid(part: Part, path: Sequence[str], cause: str, fix: str) -> Flaw:
    effect = _DISABLES_ROUTER if part.kind == "router" else _DISABLES_USERS
    return Flaw(Trouble.INVALID, _subject(*part, *path), cause, effect, fix)


def _of_key(
    kind: str, steps: Sequence[str], cause: str, fix: str, is_accepted: bool = False
) -> Flaw:
    subject, part = _subject(kind, *steps), part_of(steps)
    if is_accepted:
        return Flaw(Trouble.IGNORED, subject, cause, _DOES_NOTHING, fix, part=part)
    return Flaw(Trouble.UNREADABLE, subject, cause, _DROPS_ALL, fix, part=part)


def _stray(key: str, cause: str, fix: str) -> Flaw:
    part = part_of(key.split("."))
    flaw = Flaw(Trouble.IGNORED, _subject("stray", key), cause, _DOES_NOTHING, fix, part=part)
    # A route may do well without an option that only tunes its service.
    return flaw.certain_if(not part or part.kind != "service" or ".server." in key.lower())


def _named(part: Part) -> str:
    protocol = "" if part.protocol == "http" else f"{part.protocol.upper()} "
    return f"{protocol}{part.kind} {quoted(part.name)}"


def _place(steps: Sequence[str]) -> str:
    """Names what the steps of a key lead to, such as `"tls" of router "shop"`."""
    part = part_of(steps)
    rest = ".".join(steps[3:] if part else steps).replace(".[", "[")
    if part:
        return f"{_shown(rest)} of {_named(part)}" if rest else _named(part)
    return quoted(rest)


def _without_value(name: str) -> str:
    """Quotes a name up to the value of a second tag that has been joined to it."""
    return quoted("".join(name.partition("=")[:2]))


def _shown(key: str) -> str:
    """Quotes a key up to where a value may begin, in a tag that has a colon for its equals sign."""
    return quoted(re.split(r":|(?<=\S)\s+(?=\S)", key, maxsplit=1)[0])


def _subject(*texts: str) -> tuple[str, ...]:
    """Equal for the instances of a service, whose unknown values have different owners."""
    return tuple(readable(text).lower() for text in texts)
