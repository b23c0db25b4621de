"""Saves API replies in a folder, and answers from one.

What is kept of a reply's body is in a file named after its request, so that `curl` can write one
too. A status other than 200, and the headers that matter, are in a file beside it.
"""

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from email.utils import formatdate
from pathlib import Path
from typing import Literal
from urllib.parse import quote, unquote

import httpx
import msgspec

from meshplan.v1.unread_pb2 import UNREAD_CAUSE_NOT_SAVED
from meshplan_server.base.encoding import decoded_text
from meshplan_server.base.text import MASK
from meshplan_server.reader import manifest
from meshplan_server.reader.endpoints import Endpoint
from meshplan_server.reader.errors import ReadError, UnreachableError, UnreadError

NEXT_PAGE = "x-nomad-nexttoken"
_KEPT_HEADERS = (NEXT_PAGE, "x-consul-results-filtered-by-acls")
DEFAULT_POLICY = "x-consul-default-acl-policy"
_LONGEST_STEM = 250  # with ".json" that is the longest name that most file systems allow
# A reply's name has no region, and another region's nodes must not pass for these.
_REGION_FILE = "region"
# A shorter one, such as a test cluster's "root", is also an ordinary word in a job.
_SHORTEST_SECRET = 16


class _Head(msgspec.Struct, omit_defaults=True):
    status: int = 200
    headers: dict[str, str] = {}
    failure: Literal["no connection", "no answer"] | None = None


def _stem(path: str, query: Mapping[str, str]) -> str:
    """`/v1/job/web?namespace=prod` is `job.web@prod`."""
    steps = path.removeprefix("/v1/").split("/")
    name = ".".join(_escaped(unquote(step)) for step in steps)
    if (namespace := query.get("namespace", "*")) not in ("*", "default"):
        name += f"@{_escaped(namespace)}"
    # Lists of one path that hold different things.
    datacenter = query.get("dc") if "keys" in query else ""
    if (
        kind := "running"
        if "filter" in query
        else query.get("type", query.get("version", datacenter))
    ):
        name += f"~{_escaped(kind)}"
    if "destination" in query:  # a check of one call
        parts = (query.get(key, "") for key in ("source", "destination", "ns", "partition"))
        name += "".join(f"~{_escaped(part)}" for part in parts if part)
    if len(name) > _LONGEST_STEM:
        name = f"{name[:200]}={hashlib.sha256(name.encode()).hexdigest()[:16]}"
    if page := query.get("next_token"):
        name += f"+{_escaped(page)}"
    return name


def _escaped(text: str) -> str:
    return quote(text, safe="", errors="replace").replace(".", "%2E")


class Replies:
    """The saved replies of one product."""

    def __init__(self, top: Path, product: str) -> None:
        if not any((top / name).is_dir() for name in manifest.FOLDERS):
            raise ReadError(f"{top} is not a folder of saved replies")
        self._folder = top / product.lower()
        self._names = set(os.listdir(self._folder) if self._folder.is_dir() else ())
        self._lost = {top / name for name in manifest.inspect(top).missing}
        self._region = self._read(_REGION_FILE).decode().strip()
        # By the stem of each list that has several pages, the pages that no reply has led to yet.
        self._unreached: dict[str, set[str]] = {}
        for name in self._names:
            if "+" in name and name.endswith(".json"):
                self._unreached.setdefault(name.partition("+")[0], set()).add(name)

    def answer(self, path: str, query: Mapping[str, str]) -> httpx.Response:
        """Raises what the request raised when it was sent, or UnreadError if it never was."""
        if self._region and (asked := query.get("region", self._region)) != self._region:
            cause = f"the replies in {self._folder} are of region {self._region}, not of {asked}"
            raise ReadError(cause)
        stem = _stem(path, query)
        body, beside = f"{stem}.json", f"{stem}.head"
        later_pages = self._unreached.get(stem.partition("+")[0], set())
        later_pages.discard(body)
        for file in self._lost and (self._folder / body, self._folder / beside):
            if file in self._lost:
                raise UnreadError(f"the snapshot has lost its file {file}")
        if body not in self._names:
            detail = f"no reply to GET {path} is saved as {self._folder / body}"
            if later_pages or "next_token" in query:
                raise UnreadError(f"{detail}, although other pages of that list are")
            advice = "`meshplan snapshot` saves what any plan needs, but not what an audit needs"
            raise UnreadError(detail, UNREAD_CAUSE_NOT_SAVED, advice=advice)
        head = self._head(beside)
        if head.failure:
            kind = httpx.ConnectError if head.failure == "no connection" else httpx.ReadError
            raise kind("when the replies were saved")
        response = httpx.Response(head.status, headers=head.headers, content=self._read(body))
        if later_pages and NEXT_PAGE not in response.headers:
            lost = self._folder / beside
            raise UnreadError(f"the list has more saved pages, but {lost} does not name the next")
        return response

    def _head(self, name: str) -> _Head:
        try:
            return (
                msgspec.json.decode(self._read(name), type=_Head)
                if name in self._names
                else _Head()
            )
        except msgspec.DecodeError:
            cause = f"{self._folder / name} is not the status and headers of a reply"
            raise UnreadError(cause) from None

    def _read(self, name: str) -> bytes:
        """The file's text as UTF-8, whatever a shell's `>` made of it."""
        if name not in self._names:
            return b""
        return decoded_text((self._folder / name).read_bytes()).encode()


class Saver:
    """Saves the replies of one product."""

    def __init__(self, top: Path, endpoint: Endpoint, warn: Callable[[str], None]) -> None:
        self._folder, self._warn = top / endpoint.product.lower(), warn
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._old_pages = list(self._folder.glob("*+*"))
        self._has_token = endpoint.has_token
        self._secrets = [
            json.dumps(secret, ensure_ascii=False)[1:-1].encode(errors="replace")
            for secret in endpoint.secrets
            if len(secret) >= _SHORTEST_SECRET
        ]

    def save(
        self, path: str, query: Mapping[str, str], response: httpx.Response, body: bytes
    ) -> None:
        """`body` is what may be kept of the response's own."""
        if path == "/v1/nodes" and (region := query.get("region")):
            self._write(_REGION_FILE, region.encode(errors="replace"))
        given = response.headers
        headers = {name: given[name] for name in _KEPT_HEADERS if name in given}
        # A replay has no token, and would take "deny" to mean that the answer was filtered.
        if (policy := given.get(DEFAULT_POLICY)) and (policy == "allow" or not self._has_token):
            headers[DEFAULT_POLICY] = policy
        if path.endswith("/allocations") and "filter" not in query:
            # The date decides the fate of a failed allocation, and gives the age of an audit.
            headers["date"] = given.setdefault("date", formatdate(usegmt=True))
        self._save(_stem(path, query), body, _Head(response.status_code, headers))

    def save_failure(self, path: str, query: Mapping[str, str], error: UnreadError) -> None:
        """Records that a request got no answer, so that a replay does not pass over the outage."""
        head = _Head(
            failure="no connection" if isinstance(error, UnreachableError) else "no answer"
        )
        self._save(_stem(path, query), b"", head)

    def _save(self, stem: str, body: bytes, head: _Head) -> None:
        for page in self._old_pages:
            if page.name.startswith(f"{stem}+"):
                page.unlink(missing_ok=True)  # it is of the list that this one replaces
        self._write(f"{stem}.json", body)
        if head == _Head():
            (self._folder / f"{stem}.head").unlink(missing_ok=True)
        else:
            self._write(f"{stem}.head", msgspec.json.encode(head))

    def _write(self, name: str, data: bytes) -> None:
        """Even a field that is read, such as a job's `env`, may hold the user's own token."""
        masked = data
        for secret in self._secrets:
            masked = masked.replace(secret, MASK.encode())
        manifest.write_privately(self._folder / name, masked)
        if masked != data:
            self._warn(
                f"the reply for {name} holds a token or password that this command was given. It"
                f' is saved as "{MASK}", so a plan from the folder may show a change there.'
            )
