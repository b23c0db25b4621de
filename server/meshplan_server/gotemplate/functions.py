"""The functions of one Nomad release."""

import functools
from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from ..nomad.versions import Version, holds
from . import catalogue
from .kinds import Kind


class Signature(NamedTuple):
    required: tuple[Kind, ...]
    repeated: Kind | None  # of any further arguments
    result: Kind

    def wanted(self, index: int) -> Kind | None:
        return self.required[index] if index < len(self.required) else self.repeated


@functools.lru_cache(maxsize=64)
def functions_of(version: Version) -> Mapping[str, Signature]:
    tables = (
        ("", catalogue.BUILT_IN),
        ("", catalogue.CONSUL_TEMPLATE),
        (catalogue.SPRIG_PREFIX, catalogue.SPRIG),
    )
    functions: dict[str, Signature] = {}
    for prefix, table in tables:
        for signature, names in table.items():
            functions |= dict.fromkeys((prefix + name for name in names.split()), _read(signature))
    for releases, names in catalogue.RELEASES.items():
        if not holds(releases, version):
            for name in names.split():
                del functions[name]
    return MappingProxyType(functions)


def disabled_by_default(version: Version) -> frozenset[str]:
    """The functions that fail when called, on a client with the default settings."""
    rows = catalogue.DISABLED_BY_DEFAULT.items()
    return frozenset(name for when, row in rows if holds(when, version) for name in row.split())


def releases_with(function: str) -> str | None:
    """The releases that have a function, if only some do."""
    return next((when for when, row in catalogue.RELEASES.items() if function in row.split()), None)


def _read(signature: str) -> Signature:
    *parameters, _, result = signature.upper().split()
    repeats = bool(parameters) and parameters[-1].endswith("...")
    repeated = Kind[parameters.pop().rstrip(".")] if repeats else None
    return Signature(tuple(Kind[word] for word in parameters), repeated, Kind[result])
