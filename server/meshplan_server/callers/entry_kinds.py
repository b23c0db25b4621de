"""The kinds of Consul's config entries that bear on a plan."""

KINDS = (
    "proxy-defaults",
    "service-defaults",
    "service-intentions",
    "service-resolver",
    "service-router",
    "service-splitter",
    "terminating-gateway",
)
