"""Nomad's functions. A family's module, with its libraries, is imported on first use.

`try`, `can` and `convert` take expressions, so they live with the call itself.
"""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import NamedTuple

from ..problems import HclError, error
from ..types import Type
from ..values import Value

# A name is sought in this order, so the families that are slow to import come last.
_FAMILIES = """strings containers filesystem encoding formatting arithmetic patterns networks dates
    crypto yaml_writer yaml_reader"""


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
    return next((table[name] for table in map(_family, _FAMILIES.split()) if name in table), None)


def names() -> list[str]:
    return [name for family in _FAMILIES.split() for name in _family(family)]


@cache
def _family(module: str) -> dict[str, Function]:
    table: dict[str, Function] = import_module(f"{__name__}.{module}").FUNCTIONS
    return table


def invalid(message: str, fix: str = "") -> HclError:
    """An error in a function's arguments. The message must not quote them."""
    return error("invalid-argument", message, fix=fix)
