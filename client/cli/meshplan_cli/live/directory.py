"""Looks things up by name, and tells one that does not exist from one that was not seen.

Saved replies lack whatever was not asked for. There only a list that hides nothing shows absence.
"""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

from typing_extensions import TypedDict

from meshplan_cli.exits import UsageError
from meshplan_cli.live.access import Access
from meshplan_cli.live.api import NotFoundError, UnavailableError, UnsavedError, segment
from meshplan_cli.live.nomad import JobStub, Nomad, StoredJob
from meshplan_cli.live.phrases import Phrase
from meshplan_server.api.nomad_replies import Shape
from meshplan_server.api.wording import quote


class _Named(TypedDict):
    Name: str


class _Unread(TypedDict):
    """An object that is asked for only to learn whether it exists."""


class VolumeStub(TypedDict):
    ID: str
    Namespace: str


_ONE, _NAMES = Shape(_Unread), Shape(list[_Named] | None)
_VOLUMES: Shape[list[VolumeStub] | None] = Shape(list[VolumeStub] | None)
_TAKE_A_SNAPSHOT = "`meshplan snapshot` saves what any job needs"


class NoNamespaceError(UsageError):
    pass


class Directory:
    """A list that cannot be read is None."""

    def __init__(self, nomad: Nomad) -> None:
        self.nomad, self.access = nomad, Access(nomad)

    def job(self, namespace: str, job_id: str) -> StoredJob | None:
        """None if it is new. Raises NoNamespaceError, lest a misspelt one make it look so."""
        try:
            stored = self.nomad.job(namespace, job_id)
        except UnsavedError as error:
            if not self._lacks(self._job_ids, namespace, job_id):
                raise UnsavedError(f"{error}; {_TAKE_A_SNAPSHOT}") from None
            stored = None
        if not stored and self._lacks_namespace(namespace):
            raise NoNamespaceError(f"Nomad has no namespace {quote(namespace)}")
        return stored

    def lacks_csi_volume(self, namespace: str, volume_id: str) -> bool:
        return self._lacks(self._csi_ids, namespace, volume_id)

    def lacks_pool(self, name: str) -> bool | None:
        """None if that cannot be told."""
        if name in (self.pools or ()):
            return False
        if self.pools and self.access.reads_every_pool():
            return True
        return self._is_absent(f"/v1/node/pool/{segment(name)}", Phrase.NO_NODE_POOL)

    @cached_property
    def jobs(self) -> list[JobStub] | None:
        with suppress(UnavailableError):
            return self.nomad.jobs("*")
        return None

    @cached_property
    def namespaces(self) -> list[str] | None:
        return self._names("/v1/namespaces")

    @cached_property
    def pools(self) -> list[str] | None:
        return self._names("/v1/node/pools")

    def volumes(self, kind: str) -> list[VolumeStub] | None:
        with suppress(UnavailableError):
            return self.nomad.read("/v1/volumes", _VOLUMES, "", namespace="*", type=kind) or []
        return None

    @cached_property
    def _job_ids(self) -> dict[str, set[str]] | None:
        return _by_namespace(self.jobs)

    @cached_property
    def _csi_ids(self) -> dict[str, set[str]] | None:
        return _by_namespace(self.volumes("csi"))

    def _lacks(self, listed: dict[str, set[str]] | None, namespace: str, name: str) -> bool:
        """A list has all of a namespace or none of it."""
        if listed and namespace in listed:
            return name not in listed[namespace]
        return listed is not None and self.access.in_every_namespace("list-jobs")

    def _lacks_namespace(self, name: str) -> bool:
        if name == "default":
            return False
        if (is_absent := self._is_absent(f"/v1/namespace/{segment(name)}")) is not None:
            return is_absent
        return name not in (self.namespaces or [name]) and self.access.in_every_namespace(
            "read-job"
        )

    def _is_absent(self, path: str, phrase: str = "") -> bool | None:
        try:
            self.nomad.read(path, _ONE, "")
        except UnavailableError as error:
            return True if isinstance(error, NotFoundError) and phrase in error.answer else None
        return False

    def _names(self, path: str) -> list[str] | None:
        with suppress(UnavailableError):
            return [one["Name"] for one in self.nomad.read(path, _NAMES, "") or ()]
        return None


def _by_namespace(stubs: Iterable[JobStub | VolumeStub] | None) -> dict[str, set[str]] | None:
    if stubs is None:
        return None
    found: dict[str, set[str]] = {}
    for stub in stubs:
        found.setdefault(stub["Namespace"], set()).add(stub["ID"])
    return found
