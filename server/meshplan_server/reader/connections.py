"""The connections to Nomad, Consul and Vault. A server keeps them from one call to the next."""

import urllib.request

import httpx

from meshplan_server.reader.endpoints import Endpoint

# By default Nomad and Consul allow one client address 100 and 200 connections.
_LIMITS = httpx.Limits(max_connections=32, max_keepalive_connections=16)


class Connections:
    """A pool for each address. It knows no token and no cookie, so any callers may share it."""

    def __init__(self) -> None:
        self._pools: dict[str, httpx.BaseTransport] = {}

    def to(self, endpoint: Endpoint) -> httpx.BaseTransport:
        """Raises ReadError if the endpoint's certificates cannot be used."""
        if pool := self._pools.get(endpoint.url):
            return pool
        pool = httpx.HTTPTransport(
            verify=endpoint.load_tls(), uds=endpoint.socket, proxy=_proxy(endpoint), limits=_LIMITS
        )
        return self._pools.setdefault(endpoint.url, pool)

    def forget(self, endpoint: Endpoint) -> None:
        """Makes the next reading load the certificates again, since they may have been renewed."""
        self._pools.pop(endpoint.url, None)

    def close(self) -> None:
        while self._pools:
            self._pools.popitem()[1].close()


def _proxy(endpoint: Endpoint) -> str | None:
    """HTTP_PROXY and its relatives apply, but as in Go never to this machine."""
    if endpoint.is_local:
        return None
    url, proxy = httpx.URL(endpoint.url), endpoint.proxy
    if not (proxy or urllib.request.proxy_bypass(url.host)):
        proxy = urllib.request.getproxies().get(url.scheme, "")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy or None
