"""Nomad's functions. A family's module, with its libraries, is imported on first use.

`try`, `can` and `convert` take expressions, so they live with the call itself.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import NamedTuple

from ..problems import HclError, error
from ..types import Type
from ..values import Value

_FAMILIES = {
    "arithmetic": "abs ceil floor log max min parseint pow signum",
    "containers": (
        "chunklist coalesce coalescelist compact concat contains distinct element flatten index "
        "keys length lookup merge range setintersection setproduct setunion slice sort values "
        "zipmap"
    ),
    "crypto": "bcrypt md5 rsadecrypt sha1 sha256 sha512 uuidv4 uuidv5",
    "dates": "formatdate timeadd",
    "encoding": "base64decode base64encode csvdecode jsondecode jsonencode urlencode",
    "filesystem": "abspath basename dirname file filebase64 fileexists fileset pathexpand",
    "formatting": "format formatlist",
    "networks": "cidrhost cidrnetmask cidrsubnet cidrsubnets",
    "patterns": "regex_replace",
    "strings": (
        "chomp indent join lower replace reverse split strlen strrev substr title trim "
        "trimprefix trimspace trimsuffix upper"
    ),
    "yaml_reader": "yamldecode",
    "yaml_writer": "yamlencode",
}
NAMES = {name: family for family, names in _FAMILIES.items() for name in names.split()}


class Function(NamedTuple):
    run: Callable[..., Value]
    parameters: tuple[Type, ...]  # arguments are converted to these types before `run` sees them
    rest: Type | None = None  # the type of any further arguments
    takes_null: bool = False  # whether a parameter of type ANY may be null
    uses_context: bool = False  # whether `run` takes the context before the arguments
    cost: int = 1  # steps for each unit of the arguments' size
    selects: bool = False  # whether the result already exists, and so costs nothing to make
    inspects: int | None = None  # the argument that should not be a run-time reference


def find(name: str) -> Function | None:
    return _family(NAMES[name])[name] if name in NAMES else None


@cache
def _family(module: str) -> dict[str, Function]:
    table: dict[str, Function] = import_module(f"{__name__}.{module}").FUNCTIONS
    return table


def invalid(message: str, fix: str = "") -> HclError:
    """An error in a function's arguments. The message must not quote them."""
    return error("invalid-argument", message, fix=fix)
