"""Finds the prefixes in a list of tags, and tells another Traefik's from a slip."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from meshplan_server.balancers.unknowns import has_unknown
from meshplan_server.base.spelling import is_one_slip_from

DEFAULT_PREFIX = "traefik"
MOST_PREFIXES = 10  # each costs a build of all routes
_PREFIXED = re.compile(
    r"([^=]{1,400}?)\.(?i:(?:http|tcp|udp)\.(?:routers|services|middlewares)\.|(enable)\s*=)"
)


class Prefixes(NamedTuple):
    in_use: tuple[str, ...]
    slips: Mapping[str, str]  # for each, the prefix that was meant


def prefixes_of(tags: Sequence[str], stated: str) -> Prefixes:
    routing: Counter[str] = Counter()
    enabling: Counter[str] = Counter()
    for tag in tags:
        # A tag that starts with a mark, such as "#", has been put out of use on purpose.
        first = tag.lstrip()[:1]
        if (first.isalnum() or has_unknown(first)) and (found := _PREFIXED.match(tag)):
            (enabling if found[2] else routing)[found[1]] += 1
    seen = list(routing + enabling)[: 2 * MOST_PREFIXES]
    if stated not in seen and any(tag.startswith(f"{stated}.") for tag in tags):
        seen.append(stated)

    def weight(prefix: str) -> tuple[bool, bool, int]:
        return prefix == stated, prefix in enabling, routing[prefix]

    def is_slip(prefix: str, meant: str) -> bool:
        is_whole = prefix in routing and prefix in enabling and prefix.lower() != meant.lower()
        is_likelier = weight(meant) > weight(prefix) and (meant == stated or meant in enabling)
        return is_likelier and not is_whole and is_one_slip_from(prefix, meant)

    slips = {one: meant for one in seen for meant in seen if is_slip(one, meant)}
    slips |= {one: one.strip() for one in seen if one != one.strip()}
    in_use = (
        slips.get(one, one) for one in seen if one in routing or one in (stated, DEFAULT_PREFIX)
    )
    return Prefixes(tuple(dict.fromkeys(in_use)), slips)
