"""A Nomad and a Consul behind an HTTP transport, so that the real readers run."""

import json

import httpx

from meshplan_server.callers.entry_kinds import KINDS
from meshplan_server.reader.settings import Settings

NOMAD_TOKEN, CONSUL_TOKEN = "nomad-secret-1234", "consul-secret-5678"
ENVIRONMENT = {
    "NOMAD_ADDR": "http://nomad:4646",
    "NOMAD_TOKEN": NOMAD_TOKEN,
    "CONSUL_HTTP_ADDR": "consul:8500",
    "CONSUL_HTTP_TOKEN": CONSUL_TOKEN,
    "MESHPLAN_ALLOW_PLAINTEXT_TOKEN": "true",  # no request leaves the transport below
}
INTENTION_CHECK = "/v1/connect/intentions/check"
# What a plan reads of a Consul that has no config entries, and allows every call.
EMPTY_CONSUL = {f"/v1/config/{kind}": [] for kind in KINDS} | {INTENTION_CHECK: {"Allowed": True}}


class Cluster:
    """An answer is a body, a Response, or a function of the request that gives either."""

    def __init__(self, replies):
        self.nomad, self.consul = replies.get("nomad", {}), replies.get("consul", {})
        self.vault, self.requests = {}, []
        self.transport = httpx.MockTransport(self._answer)

    def asked(self, path):
        return [request for request in self.requests if request.url.path == path]

    def _answer(self, request):
        self.requests.append(request)
        assert request.method == "GET"
        answer = getattr(self, request.url.host).get(request.url.path, refusal)
        if callable(answer):
            answer = answer(request)
        return answer if isinstance(answer, httpx.Response) else json_reply(answer)


def json_reply(value, headers=None):
    """Without spaces, as Nomad writes it. What httpx would write depends on its version."""
    return httpx.Response(200, text=json.dumps(value, separators=(",", ":")), headers=headers)


def refusal(_):
    return httpx.Response(403, text="Permission denied")


def status(code, text="", **options):
    return lambda _: httpx.Response(code, text=text, **options)


def settings(cluster=None, variables=(), **fields):
    """The reader's settings for a stand-in cluster, or with none for a server of the test's own."""
    if not cluster:
        return Settings(environ=dict(variables), **fields)
    environ, transport = ENVIRONMENT | dict(variables), cluster.transport
    return Settings(environ=environ, transport=transport, allow_plaintext_token=True, **fields)
