"""The releases of Traefik."""

import re

from meshplan_server.base.text import quote

# A major and a minor number, and the patch's if it is known.
Release = tuple[int, ...]

_FIRST = (2, 1)  # it brought the provider for Consul's catalog, with tags as they are today


def parse_release(text: str) -> Release:
    """Reads text such as "3.7" or "v2.11.2". Raises ValueError, with a message for the user."""
    if not re.fullmatch(r"v?[0-9]{1,4}(\.[0-9]{1,4}){1,2}", text):
        raise ValueError(
            f'{quote(text[:40])} is not a version of Traefik, such as "3.7" or "2.11.2"'
        )
    release = tuple(map(int, text.removeprefix("v").split(".")))
    if release < _FIRST:
        raise ValueError(f"the tags of Traefik {text} are not known; the oldest release is 2.1")
    return release


def has_reached(release: Release, other: Release) -> bool:
    """A release whose patch is not known is taken to have the last one."""
    return release >= other[: len(release)]


def spelled(release: Release) -> str:
    return ".".join(map(str, release))
