"""Saves API replies in a folder, and answers from one.

What is kept of a reply's body is in a file named after its request, so that `curl` can write one
too. A status other than 200, and the headers that matter, are in a file beside it.
"""

import json
import os
from collections.abc import Mapping
from email.utils import formatdate
from pathlib import Path
from urllib.parse import quote, unquote

import httpx
from pydantic import BaseModel, ValidationError

from meshplan_cli import output
from meshplan_cli.exits import UsageError
from meshplan_cli.live.settings import Endpoint
from meshplan_server.api.reading import decoded_text
from meshplan_server.api.wording import MASK

_KEPT_HEADERS = ("x-nomad-nexttoken", "x-consul-results-filtered-by-acls")
_KEPT_IF_ANONYMOUS = (*_KEPT_HEADERS, "x-consul-default-acl-policy")
# A reply's name has no region, and another region's nodes must not pass for these.
_REGION_FILE = "region"
# A shorter one, such as a test cluster's "root", is also an ordinary word in a job.
_SHORTEST_SECRET = 16


class NotSavedError(Exception):
    """Its text is the file that was looked for."""


class _Head(BaseModel):
    status: int = 200
    headers: dict[str, str] = {}


def _stem(path: str, query: Mapping[str, str]) -> str:
    """`/v1/job/web?namespace=prod` is `job.web@prod`."""
    steps = path.removeprefix("/v1/").split("/")
    name = ".".join(_escaped(unquote(step)) for step in steps)
    if (namespace := query.get("namespace", "*")) not in ("*", "default"):
        name += f"@{_escaped(namespace)}"
    # Lists of one path that hold different things.
    if kind := "running" if "filter" in query else query.get("type"):
        name += f"~{_escaped(kind)}"
    if page := query.get("next_token"):
        name += f"+{_escaped(page)}"
    return name


def _escaped(text: str) -> str:
    return quote(text, safe="", errors="replace").replace(".", "%2E")


class Replies:
    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise UsageError(f"{folder} is not a folder of saved replies")
        self._folder, self._names = folder, set(os.listdir(folder))
        self._region = self._read(_REGION_FILE).decode().strip()

    def answer(self, path: str, query: Mapping[str, str]) -> httpx.Response:
        if self._region and (asked := query.get("region", self._region)) != self._region:
            raise UsageError(
                f"the replies in {self._folder} are of region {self._region}, not of {asked}"
            )
        stem = _stem(path, query)
        body, beside = f"{stem}.json", f"{stem}.head"
        if body not in self._names:
            raise NotSavedError(self._folder / body)
        if beside not in self._names:
            return httpx.Response(httpx.codes.OK, content=self._read(body))
        try:
            head = _Head.model_validate_json(self._read(beside))
        except ValidationError:
            cause = "is not the status and headers of a reply"
            raise UsageError(f"{self._folder / beside} {cause}") from None
        return httpx.Response(head.status, headers=head.headers, content=self._read(body))

    def _read(self, name: str) -> bytes:
        """As UTF-8, whatever a shell's `>` made of it."""
        if name not in self._names:
            return b""
        with open(os.path.join(self._folder, name), "rb") as file:
            return decoded_text(file.read()).encode()


class Saver:
    def __init__(self, folder: Path, endpoint: Endpoint) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder = folder
        self._kept_headers = _KEPT_HEADERS if endpoint.has_token else _KEPT_IF_ANONYMOUS
        self._secrets = [
            json.dumps(secret, ensure_ascii=False)[1:-1].encode(errors="replace")
            for secret in endpoint.secrets
            if len(secret) >= _SHORTEST_SECRET
        ]

    def save(
        self, path: str, query: Mapping[str, str], response: httpx.Response, body: bytes
    ) -> None:
        """`body` is what may be kept of the response's own."""
        file = self._folder / f"{_stem(path, query)}.json"
        self._write(file, body)
        if path == "/v1/nodes" and (region := query.get("region")):
            self._write(self._folder / _REGION_FILE, region.encode(errors="replace"))
        given = response.headers
        headers = {name: given[name] for name in self._kept_headers if name in given}
        if path.startswith("/v1/job/") and path.endswith("/allocations"):
            # What becomes of a failed allocation depends on when it was looked at.
            headers["date"] = given.setdefault("date", formatdate(usegmt=True))
        beside = file.with_suffix(".head")
        if headers or response.status_code != httpx.codes.OK:
            head = {"status": response.status_code, "headers": headers}
            self._write(beside, json.dumps(head).encode())
        else:
            beside.unlink(missing_ok=True)

    def _write(self, file: Path, data: bytes) -> None:
        """Even a field that is read, such as a job's `env`, may hold the user's own token."""
        masked = data
        for secret in self._secrets:
            masked = masked.replace(secret, MASK.encode())
        _write_privately(file, masked)
        if masked != data:
            output.complain(
                f"warning: the reply for {file} holds a token or password that this command was"
                f' given. It is saved as "{MASK}", so a plan from the folder may show a change'
                " there."
            )


def _write_privately(path: Path, data: bytes) -> None:
    """Jobs can hold secrets."""
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(data)
