"""The affected part of the mesh as a Mermaid flowchart."""

import re
from collections.abc import Iterable

from meshplan.v1 import consul_pb2
from meshplan.v1 import fleet_pb2 as pb
from meshplan.v1.plan_pb2 import (
    ACTION_CREATE,
    ACTION_IN_PLACE,
    ACTION_REPLACE,
    ACTION_STOP,
    ACTION_UNKNOWN,
)
from meshplan_server.base.text import plural
from meshplan_server.render import words
from meshplan_server.render.escapes import fenced

_MOST_LINKS, _LONGEST_NAME = 40, 40
# What matters most first.
_ARROWS = {
    pb.MESH_LINK_STATE_CUT: ("cut", "== {} ==x"),
    pb.MESH_LINK_STATE_ADDED: ("new", "== {} ==>"),
    pb.MESH_LINK_STATE_REMOVED: ("dropped", "-. {} .->"),
    pb.MESH_LINK_STATE_KEPT: ("", "-- {} -->"),
}
# An arrow that names no kind is an upstream.
_KINDS = {
    consul_pb2.CALL_KIND_TRANSPARENT_PROXY: "transparent proxy",
    consul_pb2.CALL_KIND_INGRESS_LISTENER: "ingress listener",
    consul_pb2.CALL_KIND_TERMINATING_GATEWAY: "terminating gateway",
    consul_pb2.CALL_KIND_TEMPLATE_SERVICE: "service lookup",
    consul_pb2.CALL_KIND_TEMPLATE_CONNECT: "connect lookup",
    consul_pb2.CALL_KIND_TEMPLATE_NOMAD_SERVICE: "nomadService lookup",
    consul_pb2.CALL_KIND_DNS_SERVICE: "DNS name",
    consul_pb2.CALL_KIND_DNS_CONNECT: "connect DNS name",
    consul_pb2.CALL_KIND_DNS_INGRESS: "ingress DNS name",
}
_RED, _AMBER, _GREEN = "#cf222e", "#bf8700", "#1a7f37"
_FATES = {
    ACTION_IN_PLACE: ("updated", _AMBER),
    ACTION_REPLACE: ("replaced", _AMBER),
    ACTION_UNKNOWN: ("unknown", _AMBER),
    ACTION_CREATE: ("new", _GREEN),
    ACTION_STOP: ("stopped", _RED),
}


def graph(links: Iterable[pb.MeshLink]) -> str:
    """Markdown; empty if there are no links."""
    known = (link for link in links if link.state in _ARROWS)
    ranked = sorted(known, key=lambda link: list(_ARROWS).index(link.state))
    nodes: dict[tuple[bytes, str, str], str] = {}
    lines, arrows = ["flowchart LR"], []

    def node(end: pb.MeshEndpoint) -> str:
        key = end.job.SerializeToString(), end.group, end.service
        if key not in nodes:
            nodes[key] = f"n{len(nodes)}"
            lines.extend(_node(nodes[key], end))
        return nodes[key]

    for index, link in enumerate(ranked[:_MOST_LINKS]):
        arrows.append(f"  {node(link.caller)} {_arrow(link)} {node(link.destination)}")
        if link.state == pb.MESH_LINK_STATE_CUT:
            arrows.append(f"  linkStyle {index} stroke:{_RED}")
    if not arrows:
        return ""
    left = len(ranked) - _MOST_LINKS
    note = f"\n\n{plural(left, 'more link')} not drawn." if left > 0 else ""
    return fenced(lines + arrows, "mermaid") + note


def _arrow(link: pb.MeshLink) -> str:
    state, shape = _ARROWS[link.state]
    label = f"{state} {_KINDS.get(link.kind, '')}".strip()
    return shape.format(label) if label else "-->"


def _node(name: str, end: pb.MeshEndpoint) -> list[str]:
    fate, color = _FATES.get(end.action, ("", ""))
    owner = f"job {_label(words.job(end.job))}" if end.job.id else "elsewhere"
    label = "<br>".join(filter(None, (_label(end.service), owner, fate)))
    return [
        f'  {name}["{label}"]',
        *([f"  style {name} stroke:{color},stroke-width:2px"] if fate else []),
    ]


def _label(text: str) -> str:
    """A user's text, in which nothing reads as Mermaid's syntax or as HTML."""
    shown = words.printable(words.shortened(text, _LONGEST_NAME))
    return re.sub(r"[^A-Za-z0-9 -]", lambda found: f"#{ord(found[0])};", shown)
