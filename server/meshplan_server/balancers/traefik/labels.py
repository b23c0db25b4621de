"""Splits tags into the keys and values that one provider of Traefik looks at."""

from collections.abc import Sequence
from typing import NamedTuple

from meshplan_server.balancers.model import Part, Provider
from meshplan_server.base.text import WHITE_SPACE

# What each provider is called in a tag's key, and after the "@" of a reference.
PROVIDER_NAMES = {Provider.CONSUL: "consulcatalog", Provider.NOMAD: "nomad"}
# Traefik tests only how a key starts, so it also reads "https", and fails on it.
_ROUTING = ("http", "tcp", "udp", "tls.stores.default")
_KINDS = {"routers": "router", "services": "service", "middlewares": "middleware"}


class Label(NamedTuple):
    key: str  # without the prefix and its dot
    value: str
    tag: int

    @property
    def is_for_routing(self) -> bool:
        return self.key.lower().startswith(_ROUTING)


def labels_of(tags: Sequence[str], prefix: str, provider: Provider) -> list[Label]:
    """They are in the order in which Traefik applies them, so the last for an option counts."""
    labels = []
    for position, tag in enumerate(tags):
        key, has_value, value = tag.partition("=")
        if has_value and key.startswith(f"{prefix}."):
            if provider is Provider.NOMAD:
                key, value = key.rstrip(WHITE_SPACE), value.strip(WHITE_SPACE)
            labels.append(Label(key[len(prefix) + 1 :], value, position))
    return sorted(labels, key=lambda label: label.key)


def part_of(steps: Sequence[str]) -> Part | None:
    """The router, service or middleware that the steps of a key lead into."""
    if len(steps) < 3 or steps[1].lower() not in _KINDS:
        return None
    return Part(steps[0].lower(), _KINDS[steps[1].lower()], steps[2])
