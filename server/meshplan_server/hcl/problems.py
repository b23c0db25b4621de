"""Errors and warnings."""

from meshplan_server.base.problems import FileProblem, Problem
from meshplan_server.base.source import Span

_LONGEST_NAME = 80


class HclError(Exception):
    """The only exception that any input may cause."""

    def __init__(self, problem: FileProblem) -> None:
        super().__init__(problem.message)
        self.problem = problem

    def at(self, span: Span | None) -> "HclError":
        """This error, placed at `span` unless it already has a place."""
        if self.problem.at is None:
            self.problem = self.problem._replace(at=span)
        return self


class LimitError(HclError):
    """A limit was passed. Nomad has no such error, so `try` and `can` must not hide it."""


def error(code: str, message: str, span: Span | None = None, fix: str = "") -> HclError:
    return HclError(Problem(code, span, message, fix))


def limit_exceeded(message: str, span: Span | None = None) -> LimitError:
    return LimitError(Problem("limit-exceeded", span, message))


def quoted(name: str) -> str:
    """A name from the source, fit for a message."""
    return f'"{name}"' if len(name) <= _LONGEST_NAME else f'"{name[:_LONGEST_NAME]}..."'
