"""Asks an agent of a lab over HTTP, once or until something holds."""

import json
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable
from typing import Any, NamedTuple

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))  # ignores proxy settings


def fetch(
    method: str, url: str, data: bytes | None = None, headers: dict[str, str] | None = None
) -> tuple[int, bytes]:
    """Send one request and return the status and body."""
    request = urllib.request.Request(url, data, headers or {}, method=method)
    try:
        with DIRECT.open(request, timeout=120) as reply:
            return reply.status, reply.read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()


class Api(NamedTuple):
    """The HTTP API of an agent that has ACLs on, as the holder of one token calls it."""

    url: str
    header: str
    token: str

    def __call__(self, method: str, path: str, body: Any = None) -> Any:
        """The reply's JSON. A body that is not bytes is sent as JSON, and a refusal is raised."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        status, reply = fetch(method, self.url + path, data, {self.header: self.token})
        if status >= 400:
            raise OSError(f"{method} {path}: {status} {reply.decode()}")
        return json.loads(reply or "null")


def wait_for(what: str, done: Callable[[], object], timeout: float = 180, pause: float = 1) -> None:
    """Poll until `done` is true; a refused connection counts as not yet."""
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        try:
            if done():
                return
        except OSError:
            pass
        time.sleep(pause)
    raise TimeoutError(what)
