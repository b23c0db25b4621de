"""Reads the tags by which Traefik chooses a service: `enable`, and its provider's own."""

from collections.abc import Sequence
from typing import NamedTuple

from meshplan_server.balancers.model import Provider, Trouble
from meshplan_server.balancers.traefik import wording
from meshplan_server.balancers.traefik.decoding import decode
from meshplan_server.balancers.traefik.flaws import Flaw, foremost
from meshplan_server.balancers.traefik.labels import PROVIDER_NAMES, Label
from meshplan_server.balancers.traefik.options import Dialect
from meshplan_server.balancers.traefik.values import TRUE, means_off
from meshplan_server.balancers.unknowns import has_unknown
from meshplan_server.nomad.formats import truth


class Switches(NamedTuple):
    is_tagged: bool  # it has any of these tags
    enable: bool | None  # unset if Traefik's settings decide
    passes_filter: bool  # the catalog lists it for a Traefik that exposes nothing by default
    off_tag: int | None  # a tag that turns it off, even if a later one turns it on
    is_canary: bool
    refused_for: tuple[Flaw, ...]  # why Traefik passes over every instance of the service
    connect: bool | None = None
    connect_tag: int | None = None


def switches_of(
    tags: Sequence[str], labels: Sequence[Label], prefix: str, provider: Provider, dialect: Dialect
) -> Switches:
    if provider is Provider.CONSUL:
        return _for_consul(labels, dialect)
    enables = [label for label in labels if label.key == "enable"]
    canaries = [label for label in labels if label.key == f"{PROVIDER_NAMES[provider]}.canary"]
    offs = [label for label in enables if not _may_be_true(label)]
    is_on = bool(enables) and enables[-1] not in offs
    is_mistyped = enables and not is_on and not means_off(enables[-1].value)
    return Switches(
        is_tagged=bool(enables or canaries),
        enable=is_on if enables and not is_mistyped else None,
        passes_filter=any(
            tags[label.tag] == f"{prefix}.enable=true" or has_unknown(label.value)
            for label in enables
        ),
        off_tag=offs[-1].tag if offs and not is_mistyped else None,
        is_canary=bool(canaries) and _may_be_true(canaries[-1]),
        refused_for=(wording.enable_is_not_true().at(enables[-1].tag),) if is_mistyped else (),
    )


def _for_consul(labels: Sequence[Label], dialect: Dialect) -> Switches:
    starts = ("enable", f"{PROVIDER_NAMES[Provider.CONSUL]}.")
    own = [label for label in labels if label.key.lower().startswith(starts)]
    settings, flaws = decode(own, dialect.consul_tags, dialect)
    enables = [label for label in own if label.key.lower() == "enable"]
    enable = settings.get(("enable",))
    connect = settings.get(("consulCatalog", "connect"))
    canary = settings.get(("consulCatalog", "canary"))
    return Switches(
        is_tagged=bool(own),
        enable=enable.value != "false" if enable else None,
        passes_filter=any(map(_may_be_true, enables)),
        off_tag=next((label.tag for label in enables if truth(label.value) is False), None),
        is_canary=bool(canary and canary.value != "false"),
        refused_for=foremost(flaw for flaw in flaws if flaw.trouble is Trouble.UNREADABLE),
        connect=truth(connect.value) if connect else None,
        connect_tag=connect.tag if connect else None,
    )


def _may_be_true(label: Label) -> bool:
    return label.value.lower() == TRUE or has_unknown(label.value)
