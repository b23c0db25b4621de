"""Masks what is said of routes. Its texts are cut out of tags, and so have lost their context."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from meshplan.v1.plan_pb2 import Finding
from meshplan.v1.route_pb2 import Route, RouteChange
from meshplan_server.base.text import MASK, QUOTATION, quote
from meshplan_server.masking import quotations

if TYPE_CHECKING:
    from meshplan_server.masking.masker import Masker

# How the codes start whose findings may quote a part of a tag.
CODES = ("route-", "submission-order", "no-safe-order")
_DEFAULT_PREFIXES = ("traefik", "urlprefix-")


def scrub_change(change: RouteChange, masker: Masker) -> None:
    if change.prefix not in _DEFAULT_PREFIXES:
        change.prefix = _name(change.prefix, masker)
    for side in ("before", "after"):
        if change.HasField(side):
            _scrub_route(getattr(change, side), masker)


def scrub_again(finding: Finding, masker: Masker) -> None:
    """Masks those parts of tags that were too short for the usual pass to recognise."""

    def shown(message: str) -> str:
        pieces = QUOTATION.split(message)
        for index in range(1, len(pieces), 2):
            text = quotations.text_of(pieces[index])
            if (left := masker.without_withheld_words(text)) != text:
                pieces[index] = quote(left)
        return "".join(pieces)

    finding.message, finding.fix = shown(finding.message), shown(finding.fix)
    finding.details[:] = map(shown, list(finding.details))


def _scrub_route(route: Route, masker: Masker) -> None:
    as_given = route.SerializeToString()
    route.router = _name(route.router, masker)
    for names in (route.entry_points, route.middlewares):
        names[:] = [_name(name, masker) for name in names]
    for backend in route.backends:
        backend.service = _name(backend.service, masker)
    route.rule = _value([route.rule], masker)
    # An address joins a host and a path, which stand apart in a job.
    route.addresses[:] = [
        _value(re.split("(?=/)", one, maxsplit=1), masker) for one in route.addresses
    ]
    route.masked |= route.SerializeToString() != as_given


def _name(text: str, masker: Masker) -> str:
    return masker.without_withheld_words(masker.quoted(text))


def _value(parts: list[str], masker: Masker) -> str:
    if masker.private and not all(map(masker.is_known, parts)):
        return MASK
    return masker.without_withheld_words(masker.of_desired.plain("".join(parts)))
