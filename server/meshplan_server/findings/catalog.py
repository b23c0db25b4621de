"""The list of finding codes, from which `meshplan explain` and the docs are generated."""

import inspect
from typing import NamedTuple

from meshplan.v1.diagnostic_pb2 import Severity


class Explanation(NamedTuple):
    code: str
    severities: tuple[Severity.ValueType, ...]  # the usual one first
    summary: str
    details: str


EXPLANATIONS: dict[str, Explanation] = {}


def explain(code: str, severities: tuple[Severity.ValueType, ...], docstring: str | None) -> None:
    """Declares a code. A rule's docstring is its explanation: one line, and then the details."""
    summary, _, details = inspect.cleandoc(docstring or "").partition("\n\n")
    EXPLANATIONS[code] = Explanation(code, severities, summary, details)
