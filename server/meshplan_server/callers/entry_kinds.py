"""The kinds of Consul's config entries that bear on a plan, and where a text has them."""

from meshplan_server.hcl.hcl1 import Body, blocks_of, bodies_in

# These put services behind a gateway that takes calls from outside the mesh.
GATEWAY_KINDS = ("http-route", "ingress-gateway", "tcp-route")
KINDS = (
    "proxy-defaults",
    "service-defaults",
    "service-intentions",
    "service-resolver",
    "service-router",
    "service-splitter",
    "terminating-gateway",
    *GATEWAY_KINDS,
)


def entries_in(text: str) -> list[Body]:
    """Each body is one entry, unless it is an agent's settings that bootstrap some.

    Raises UnreadableError.
    """
    entries: list[Body] = []
    for body in bodies_in(text):
        holders = blocks_of(body, "config_entries")
        entries += [entry for one in holders for entry in blocks_of(one, "bootstrap")] or [body]
    return entries
