"""Checks what a request says of Traefik's own settings."""

import re
from collections.abc import Iterator

from meshplan.v1.route_pb2 import TraefikSettings
from meshplan_server.balancers.traefik.releases import parse_release
from meshplan_server.base.problems import bad_input

# What a key must be, by its name. No message repeats the value, as none about settings does.
_EXPECTED = {
    "version": 'a release of Traefik from 2.0 on, such as "3.7" or "2.11.2"',
    "prefix": 'what the tags have before ".http.routers", such as "traefik"',
    "entry_points": 'a list of names with one name in each string, such as ["web", "websecure"]',
}


def mistakes(given: TraefikSettings) -> Iterator[tuple[str, str]]:
    """Each key that has a bad value, with a message about it."""
    is_sound = {
        "version": not given.version or _is_a_release(given.version),
        "prefix": not given.prefix or re.fullmatch(r"[^\s=.][^\s=]*", given.prefix),
        "entry_points": all(re.fullmatch(r"[^\s,:]+", name) for name in given.entry_points),
    }
    for key, expected in _EXPECTED.items():
        if not is_sound[key]:
            yield key, f"traefik.{key} must be {expected}"


def stated_settings(given: TraefikSettings) -> TraefikSettings:
    """The settings as Traefik spells them. Raises InvalidInputError."""
    for _, message in mistakes(given):
        raise bad_input("traefik", "invalid-value", message)
    stated = TraefikSettings()
    stated.CopyFrom(given)
    stated.prefix = given.prefix.rstrip(".")
    return stated


def _is_a_release(text: str) -> bool:
    try:
        parse_release(text)
    except ValueError:
        return False
    return True
