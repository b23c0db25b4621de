"""Finds the tags that were clearly meant for a route, and that do nothing for it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from meshplan_server.balancers.model import Part, Provider
from meshplan_server.balancers.traefik import wording
from meshplan_server.balancers.traefik.decoding import Path, Setting
from meshplan_server.balancers.traefik.flaws import Flaw
from meshplan_server.balancers.traefik.labels import PROVIDER_NAMES, Label, part_of
from meshplan_server.balancers.unknowns import differ, has_unknown
from meshplan_server.base.spelling import is_one_slip_from

_MOST_ROUTERS = 30  # that are compared with each other
_KEY = re.compile(r"[^=:\s]*")
# A key in which the protocol is misspelt or left out, or follows a stray dot or space.
_WITHOUT_PROTOCOL = re.compile(
    r"(?i)[. ]*+(?:([^.]{1,6})\.)?((?:routers|services|middlewares)\..+)"
)


def stray_tags(
    tags: Sequence[str],
    labels: Sequence[Label],
    prefix: str,
    slipped_prefixes: Sequence[str],
    provider: Provider,
) -> Iterator[Flaw]:
    """The tags that Traefik passes over in silence."""
    keys = {label.key.lower() for label in labels}
    for position, tag in enumerate(tags):
        for start in (prefix, *slipped_prefixes):
            if not tag.startswith(f"{start}."):
                continue
            key = _KEY.findall(tag[len(start) + 1 :][:2000])[0]
            is_meant = key == "enable" or part_of(key.split("."))
            if start != prefix and is_meant:
                flaw = wording.wrong_prefix(start, key, prefix)
                yield flaw.at(position).certain_if(key.lower() not in keys)
            elif is_meant and "=" not in tag and not has_unknown(tag.rpartition(".")[2][:1]):
                yield wording.no_equals_sign(key).at(position).certain_if(key.lower() not in keys)
    for label in labels:
        if meant := _key_meant(label, provider):
            flaw = wording.key_not_read(label.key, meant).at(label.tag)
            yield flaw.certain_if(meant.lower() not in keys)


def _key_meant(label: Label, provider: Provider) -> str:
    key, own = label.key, PROVIDER_NAMES[provider]
    if label.is_for_routing or (provider is Provider.CONSUL and key.lower().startswith("enable")):
        return ""
    if is_one_slip_from(key, "enable"):
        return "enable"
    if key in (f"{name}.canary" for name in PROVIDER_NAMES.values() if name != own):
        return f"{own}.canary"
    found = _WITHOUT_PROTOCOL.fullmatch(key)
    if not found or has_unknown(found[1] or ""):
        return ""
    written = (found[1] or "").lower()
    near = (one for one in ("tcp", "udp") if one == written or is_one_slip_from(written, one))
    return f"{next(near, 'http')}.{found[2]}"


def split_routers(parts: Mapping[Part, Mapping[Path, Setting]]) -> Iterator[Flaw]:
    """Routers that have options and no rule, beside one that has a rule and lacks the options."""
    routers = (part for part in parts if part.kind == "router")
    options = {part: _options(parts[part]) for part in islice(routers, _MOST_ROUTERS)}
    with_rule = [part for part, paths in options.items() if ("rule",) in paths]
    for stray, paths in options.items():
        if stray in with_rule or not paths:
            continue
        # A second router that relies on the default rule repeats options, such as entry points.
        candidates = [
            one for one in with_rule if one.protocol == stray.protocol and not paths & options[one]
        ]
        near = [one for one in candidates if _is_slip(stray.name, one.name)]
        names = sorted({path[0] for path in paths})
        is_suspect = len(with_rule) == 1 and set(names) <= {"tls", "middlewares"}
        for real in (near or (candidates if is_suspect else []))[:1]:
            tags = parts[stray][()].tag, parts[real]["rule",].tag
            yield wording.split_router(stray, real, names).at(*tags).certain_if(near)


def _options(settings: Mapping[Path, Setting]) -> set[Path]:
    """The known options that tags set, without the sections on the way to them."""
    known = (path for path in settings if path and settings[path[:1]].option.name)
    return set(known) - {path[:-1] for path in settings}


def _is_slip(name: str, other: str) -> bool:
    if not differ(name, other):
        return False
    name, other = (re.sub("[-_]", "", one).lower() for one in (name, other))
    return name == other or is_one_slip_from(name, other)
