"""Reads which of Vault's key-value secrets exist. No other engine is ever sent a request."""

from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from meshplan.v1 import lookup_pb2 as pb
from meshplan.v1.unread_pb2 import (
    FACT_VAULT_MOUNTS,
    FACT_VAULT_SECRETS,
    UNREAD_CAUSE_HIDDEN,
    UNREAD_CAUSE_NOT_SAVED,
)
from meshplan_server.base.spelling import suggest
from meshplan_server.cluster import requests
from meshplan_server.cluster.store_records import Mount, SecretMetadata
from meshplan_server.reader.errors import NotFoundError, UnreadError, UnreadLog
from meshplan_server.reader.lookups.asking import MOST_SAVED, Folders, Once, existence_of, too_many
from meshplan_server.reader.phrases import Phrase

_DEEPEST_FIELD = 20


class Engine(NamedTuple):
    mount: str  # it ends with a slash
    kind: pb.VaultEngine.ValueType
    type: str = ""  # as Vault calls it, such as "pki"

    def inside(self, path: str) -> str:
        return f"{path}/".removeprefix(self.mount).removesuffix("/")

    def requested_path(self, lookup: pb.Lookup) -> str:
        """In KV v2 the client puts in the step that the path leaves out."""
        rest = self.inside(lookup.path)
        if self.kind != pb.VAULT_ENGINE_KV_V2:
            return lookup.path
        if lookup.kind == pb.LOOKUP_KIND_LIST:
            has_step, step = rest.startswith("metadata"), "metadata"
        else:
            has_step, step = rest.startswith(("data/", "metadata/", "subkeys/")), "data"
        return lookup.path if has_step else f"{self.mount}{step}/{rest}".removesuffix("/")


class Secrets:
    def __init__(self, vault: Once) -> None:
        self._vault = vault

    def engine_at(self, path: str) -> Engine | None:
        """None if Vault has no engine there. Raises UnreadError if that cannot be told."""
        if path.startswith("auth/"):
            return Engine("auth/", pb.VAULT_ENGINE_OTHER)
        if engine := _engine_among(self._visible_mounts(), path):
            return engine
        if engine := _engine_among(self._vault.read(requests.VAULT_MOUNTS).data, path):
            return engine
        below = self._vault.find(requests.VAULT_NAMESPACES)
        if below and f"{path.partition('/')[0]}/" in (below.data.keys or ()):
            raise UnreadError("the path leads into a namespace of Vault", UNREAD_CAUSE_HIDDEN)
        return None

    def in_nearest_mount(self, path: str) -> str:
        first, _, rest = path.partition("/")
        mount = suggest(f"{first}/", self._vault.read(requests.VAULT_MOUNTS).data)
        return mount + rest if mount else ""

    def answer(self, answer: pb.LookupAnswer, engine: Engine) -> None:
        """Tells whether a KV secret exists, and in KV v2 its fields. Raises UnreadError."""
        name, folders = engine.inside(answer.requested_path), self._folders(engine)
        if engine.kind == pb.VAULT_ENGINE_KV_V2:
            name = name.partition("/")[2]
            self._of_v2(answer, engine, name)
        else:
            answer.existence = existence_of(bool(name) and folders.hold(name))
        if name and answer.existence == pb.EXISTENCE_MISSING:
            nearest = folders.nearest(name)
            if not nearest and name.startswith("data/"):
                plain = name.removeprefix("data/")
                with suppress(UnreadError):
                    nearest = plain if folders.hold(plain) else ""
            answer.nearest = nearest and answer.lookup.path.removesuffix(name) + nearest

    def read_everything(self, log: UnreadLog) -> None:
        with log.noting(FACT_VAULT_MOUNTS):
            for mount, settings in self._visible_mounts().items():
                if (engine := _engine_of(mount, settings)).kind != pb.VAULT_ENGINE_OTHER:
                    with log.noting(FACT_VAULT_SECRETS, mount):
                        self._read_all_of(engine)
            self._vault.read(requests.VAULT_MOUNTS)
            self._vault.find(requests.VAULT_NAMESPACES)

    def _read_all_of(self, engine: Engine) -> None:
        api = self._vault.api
        names = list(self._folders(engine).walk(api, "Vault's folders"))
        if engine.kind == pb.VAULT_ENGINE_KV_V2:
            first = list(islice(names, MOST_SAVED))
            api.each(
                "Vault's secrets", lambda one: self._of_v2(pb.LookupAnswer(), engine, one), first
            )
            if len(first) < len(names):
                raise too_many("secrets")

    def _visible_mounts(self) -> dict[str, Mount]:
        return self._vault.read(requests.VAULT_VISIBLE_MOUNTS).data.secret or {}

    def _folders(self, engine: Engine) -> Folders:
        return Folders(partial(self._names_in, engine))

    def _names_in(self, engine: Engine, folder: str) -> list[str]:
        is_v2 = engine.kind == pb.VAULT_ENGINE_KV_V2
        request = requests.VAULT_V2_FOLDER if is_v2 else requests.VAULT_V1_FOLDER
        found = self._vault.find(request.under(engine.mount), folder)
        return (found and found.data.keys) or []

    def _of_v2(self, answer: pb.LookupAnswer, engine: Engine, name: str) -> None:
        if not name:
            answer.existence = pb.EXISTENCE_MISSING
            return
        version, request = answer.lookup.version, requests.VAULT_SUBKEYS.under(engine.mount)
        try:
            reply = self._vault.read(request, name, version=str(version or ""))
        except UnreadError as error:
            # Vault has had the endpoint for the names of fields since 1.10.
            is_too_old = Phrase.UNSUPPORTED_PATH in error.answer
            is_absent = isinstance(error, NotFoundError) and not is_too_old
            if error.is_outage and not isinstance(error, NotFoundError):
                raise
            if is_absent and Phrase.WHOLE_REPLY not in error.answer:
                answer.existence = pb.EXISTENCE_MISSING
                return
            answer.existence = self._by_metadata(engine, name, version, is_absent)
            if answer.existence != pb.EXISTENCE_FOUND:
                return
            if is_too_old:
                raise UnreadError("this Vault cannot list fields", UNREAD_CAUSE_HIDDEN) from None
            raise
        answer.existence = pb.EXISTENCE_FOUND
        _write_names(reply.data.subkeys or {}, answer.fields)

    def _by_metadata(
        self, engine: Engine, name: str, version: int, is_absent: bool
    ) -> pb.Existence.ValueType:
        """`is_absent`: the version is known to have no fields, and only the cause is sought."""
        try:
            found = self._vault.find(requests.VAULT_METADATA.under(engine.mount), name)
        except UnreadError as error:
            if is_absent or error.cause != UNREAD_CAUSE_NOT_SAVED:
                raise
            if not self._folders(engine).hold(name):
                return pb.EXISTENCE_MISSING
            raise
        existence = _existence_of(found.data, version) if found else pb.EXISTENCE_MISSING
        return pb.EXISTENCE_DELETED if is_absent and existence == pb.EXISTENCE_FOUND else existence


def _existence_of(metadata: SecretMetadata, version: int) -> pb.Existence.ValueType:
    if not (state := (metadata.versions or {}).get(str(version or metadata.current_version))):
        return pb.EXISTENCE_MISSING
    # A version may be set to be deleted later. Vault writes the time in UTC, so it sorts as text.
    if "" < state.deletion_time <= datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S~"):
        return pb.EXISTENCE_DELETED
    return pb.EXISTENCE_DESTROYED if state.destroyed else pb.EXISTENCE_FOUND


def _engine_among(mounts: dict[str, Mount], path: str) -> Engine | None:
    """No mount lies inside another."""
    above = (mount for mount in mounts if f"{path}/".startswith(mount))
    return next((_engine_of(mount, mounts[mount]) for mount in above), None)


def _engine_of(mount: str, settings: Mount) -> Engine:
    if settings.type not in ("kv", "generic"):
        return Engine(mount, pb.VAULT_ENGINE_OTHER, settings.type)
    is_v2 = bool(settings.options and settings.options.version == "2")
    return Engine(mount, pb.VAULT_ENGINE_KV_V2 if is_v2 else pb.VAULT_ENGINE_KV_V1, settings.type)


def _write_names(names: dict[str, Any], out: pb.FieldNames, depth: int = 0) -> None:
    out.SetInParent()
    for name, inside in names.items():
        is_followed = isinstance(inside, dict) and depth < _DEEPEST_FIELD
        _write_names(inside if is_followed else {}, out.names[name], depth + 1)
