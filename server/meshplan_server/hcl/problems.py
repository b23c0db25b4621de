"""Errors and warnings."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

from .source import Span

_LONGEST_NAME = 80
_MOST_CHOICES = 500


@dataclass(frozen=True)
class Problem:
    """Something wrong or surprising in a file. The message never holds a computed value."""

    code: str
    message: str
    span: Span | None = None
    fix: str = ""
    is_error: bool = True


class HclError(Exception):
    """The only exception that any input may cause."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.message)
        self.problem = problem

    def at(self, span: Span | None) -> HclError:
        """This error, placed at `span` unless it already has a place."""
        old = self.problem
        if old.span is None:
            self.problem = Problem(old.code, old.message, span, old.fix)
        return self


class LimitError(HclError):
    """A limit was passed. Nomad has no such error, so `try` and `can` must not hide it."""


def error(code: str, message: str, span: Span | None = None, fix: str = "") -> HclError:
    return HclError(Problem(code, message, span, fix))


def limit_exceeded(message: str, span: Span | None = None) -> LimitError:
    return LimitError(Problem("limit-exceeded", message, span))


def quoted(name: str) -> str:
    """A name from the source, fit for a message."""
    return f'"{name}"' if len(name) <= _LONGEST_NAME else f'"{name[:_LONGEST_NAME]}..."'


def suggest(word: str, choices: Iterable[str]) -> str | None:
    """The choice that `word` is most likely a misspelling of, if any is close."""
    if len(word) > _LONGEST_NAME:
        return None
    import difflib

    short = (choice for choice in islice(choices, _MOST_CHOICES) if len(choice) <= _LONGEST_NAME)
    by_lower_case = {choice.lower(): choice for choice in short}
    close = difflib.get_close_matches(word.lower(), by_lower_case, n=1, cutoff=0.7)
    return by_lower_case[close[0]] if close else None


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A fix that names the closest choice, or the empty string."""
    choice = suggest(word, choices)
    return f'did you mean "{choice}"?' if choice else ""
