"""Stands between meshplan and an agent, keeps every request, and refuses what may not be asked.

That is any write, and any read that would return a stored value or make a secret.
"""

import contextlib
import http.client
import posixpath
import re
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

_DROPPED = (ConnectionError, http.client.IncompleteRead)


class Request(NamedTuple):
    line: str
    is_refused: bool


def is_nomad_value(path, query):
    return path.startswith(("var/", "client/fs/", "operator/snapshot"))


def is_consul_value(path, query):
    return path == "snapshot" or (path.partition("/")[0] == "kv" and "keys" not in query)


def is_vault_value(mounts, path, query):
    """Only settings, lists of names, and the metadata and subkeys of KV v2 are no value."""
    if path.startswith(("sys/", "auth/", "identity/")):
        return bool(re.match(r"sys/(raw|policies/password/.+/generate)|identity/oidc/token", path))
    mount = next((name for name in mounts if f"{path}/".startswith(name)), None)
    if mount is None:
        return False
    if mounts[mount]["type"] != "kv":
        return True
    if query.get("list") in (["true"], ["1"]):
        return False
    is_second_version = (mounts[mount]["options"] or {}).get("version") == "2"
    first = path.removeprefix(mount).partition("/")[0]
    return not (is_second_version and first in ("subkeys", "metadata", "config"))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        """Each connection has one of its own to the agent, and either side may drop it."""
        self.agent = http.client.HTTPConnection(self.server.agent)
        with contextlib.closing(self.agent), contextlib.suppress(*_DROPPED):
            super().handle()

    def answer(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        target, _, query = self.path.partition("?")
        path = posixpath.normpath(unquote(target)).lstrip("/").removeprefix("v1/")
        fields = parse_qs(query, keep_blank_values=True)
        if self.command == "LIST":
            fields["list"] = ["true"]
        is_refused = self.command not in ("GET", "LIST") or self.server.is_value(path, fields)
        self.server.requests.append(Request(f"{self.command} {self.path}", is_refused))
        if is_refused:
            self.send_error(403)
        else:
            self._pass_on()

    def _pass_on(self):
        self.agent.request(self.command, self.path, headers=dict(self.headers))
        with self.agent.getresponse() as reply:
            self.send_response_only(reply.status)
            for name, text in reply.getheaders():
                self.send_header(name, text)
            self.end_headers()
            if not reply.chunked:
                self.wfile.write(reply.read())
                return
            while piece := reply.read1():  # piece by piece, since an event stream has no end
                self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
            self.wfile.write(b"0\r\n\r\n")

    do_GET = do_LIST = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, format, *args):
        pass


class Relay(ThreadingHTTPServer):
    """Listens at `url` inside a `with`. `is_value(path, query)` tells which reads it refuses."""

    request_queue_size = 256

    def __init__(self, agent_url, is_value, requests):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.agent, self.is_value = urlsplit(agent_url).netloc, is_value
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = requests  # the list to which it adds each one

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Relays(contextlib.ExitStack):
    """A relay before each agent of a data lab, for the mounts that its Vault has now."""

    def __init__(self, lab):
        super().__init__()
        mounts = lab.vault_api("GET", "/v1/sys/mounts")["data"]
        agents = {
            "NOMAD": (lab.nomad_api.url, is_nomad_value),
            "CONSUL_HTTP": (lab.consul_api.url, is_consul_value),
            "VAULT": (lab.vault_api.url, partial(is_vault_value, mounts)),
        }
        self.requests = []
        self._relays = {
            name: self.enter_context(Relay(*one, self.requests)) for name, one in agents.items()
        }

    def variables(self, tokens):
        """The environment for these tokens, which are named as in NOMAD_TOKEN, with addresses."""
        names = (name.removesuffix("_TOKEN") for name in tokens)
        return tokens | {f"{name}_ADDR": self._relays[name].url for name in names}

    def take_refused(self):
        """The requests that were refused since this was last called."""
        refused = [one.line for one in self.requests if one.is_refused]
        self.requests.clear()
        return refused
