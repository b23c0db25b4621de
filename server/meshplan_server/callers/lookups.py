"""The services that a template looks up, and how much of each it shows."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from meshplan_server import gotemplate
from meshplan_server.callers import dns
from meshplan_server.callers.model import Kind, Listing
from meshplan_server.gotemplate import nodes
from meshplan_server.gotemplate.lookups import LOOKUPS

_KINDS = {
    "service": Kind.SERVICE_LOOKUP,
    "connect": Kind.CONNECT_LOOKUP,
    "nomadService": Kind.NOMAD_LOOKUP,
}
_NAME = re.compile(r"[\w-]+", re.ASCII)
# By a field's or a function's name: the fields of Listing that come out through it.
_SHOWS = {
    **dict.fromkeys(("Tags", "byTag"), ("tags",)),
    **dict.fromkeys(("ServiceMeta", "byMeta"), ("meta",)),
    **dict.fromkeys(("Port", "ID", "byPort"), ("port",)),
    **dict.fromkeys(("Address", "ServiceTaggedAddresses"), ("address",)),
    **dict.fromkeys(("toJSON", "toJSONPretty", "toYAML", "toTOML", "spew_sdump"), Listing._fields),
}


class Lookup(NamedTuple):
    offset: int
    kind: Kind
    service: str
    tag: str
    place: str  # after "@": Consul's datacenter, or Nomad's region
    options: dict[str, str]  # after "?"
    shows: frozenset[str]


def lookups_in(template: gotemplate.Template) -> Iterator[Lookup]:
    """A template's lookups, each written `tag.name?options@place~near|filter` or just `name`."""
    shown: dict[int, frozenset[str]] = {}
    for read in gotemplate.reads(template):
        if not (read.name and (kind := _KINDS.get(read.call.function))):
            continue
        rest, _, place = read.name.partition("|")[0].partition("~")[0].partition("@")
        rest, _, query = rest.partition("?")
        tag, _, service = rest.rpartition(".")
        options = dict(pair.partition("=")[::2] for pair in query.split("&"))
        if _NAME.fullmatch(service) and not options.keys() & {"peer", "sameness-group"}:
            shown = shown or _shown_by_offset(template)
            shows = shown.get(read.call.offset, shown[-1])
            yield Lookup(read.call.offset, kind, service, tag, place, options, shows)


def dns_names_in(template: gotemplate.Template) -> Iterator[dns.Name]:
    """The DNS names in a template's literal text, and in the strings that it gives functions."""
    for piece in template.trace.texts:
        for name in dns.names_in(piece.text, follows_a_value=piece.offset > 0):
            yield name._replace(offset=piece.offset + name.offset)
    for call in template.trace.calls:
        for argument in call.arguments if call.function not in _KINDS else ():
            # The path of a key or a secret, or a certificate's `common_name=`, calls nobody.
            if isinstance(argument, str) and not _names_something_else(call, argument):
                yield from (name._replace(offset=call.offset) for name in dns.names_in(argument))


def _names_something_else(call: gotemplate.Call, argument: str) -> bool:
    if call.function in ("keyOrDefault", "envOrDefault"):
        return argument == call.arguments[0]
    return call.function in LOOKUPS


def _shown_by_offset(template: gotemplate.Template) -> dict[int, frozenset[str]]:
    """The fields of a service that a template shows, by the offset of the lookup.

    A lookup at the head of a `range` or `with` shows what that block does. The key -1 holds what
    the whole template shows.
    """
    shown: dict[int, frozenset[str]] = {}

    def walk(node: tuple[object, ...], functions: list[int]) -> set[str]:
        names = list(getattr(node, "fields", ()))
        if isinstance(node, nodes.Function):
            names.append(node.name)
            functions.append(node.offset)
        found = {field for name in names for field in _SHOWS.get(name, ())}
        is_block = isinstance(node, nodes.Range | nodes.Arm)
        at_the_head: list[int] = []
        for part in node:
            if isinstance(part, tuple) and part:
                is_head = is_block and isinstance(part, nodes.Pipeline)
                found |= walk(part, at_the_head if is_head else functions)
        shown.update(dict.fromkeys(at_the_head, frozenset(found)))
        return found

    shown[-1] = frozenset(walk(tuple(template.tree.bodies.values()), []))
    return shown
