"""The releases of Traefik."""

import re

from meshplan_server.base.text import quote

# A major number, and the minor one and the patch if they are known.
Release = tuple[int, ...]


def parse_release(text: str) -> Release:
    """Reads text such as "3.7" or "v2.11.2". Raises ValueError, with a message for the user."""
    if not re.fullmatch(r"v?[0-9]{1,4}(\.[0-9]{1,4}){0,2}", text):
        raise ValueError(
            f'{quote(text[:40])} is not a version of Traefik, such as "3.7" or "2.11.2"'
        )
    release = tuple(map(int, text.removeprefix("v").split(".")))
    if release < (2,):
        raise ValueError(f"the tags of Traefik {text} are not known; they changed with version 2")
    return release


def has_reached(release: Release, other: Release) -> bool:
    """A number that the release leaves out is taken to be the highest."""
    return release >= other[: len(release)]


def spelled(release: Release) -> str:
    return ".".join(map(str, release))
