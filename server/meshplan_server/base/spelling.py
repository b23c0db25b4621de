"""Finds the word that a misspelt one was meant to be."""

import difflib
from collections.abc import Collection, Iterable
from itertools import islice, takewhile

from meshplan_server.base.text import quote

_LONGEST_NAME = 80
_MOST_CHOICES = 500
_MOST_GUESSES = 20


class Guesses:
    """Limits how many mistakes get a suggestion, because each compares hundreds of choices."""

    def __init__(self) -> None:
        self._allowed: set[object] = set()

    def allow(self, mistake: object) -> bool:
        """Whether this mistake may get a suggestion. Asking again gives the same answer."""
        if len(self._allowed) < _MOST_GUESSES:
            self._allowed.add(mistake)
        return mistake in self._allowed


def suggest(word: str, choices: Iterable[str]) -> str | None:
    """The choice that `word` is most likely a misspelling of, if any is close."""
    if len(word) > _LONGEST_NAME:
        return None
    short = (choice for choice in islice(choices, _MOST_CHOICES) if len(choice) <= _LONGEST_NAME)
    by_lower_case = {choice.lower(): choice for choice in short}
    close = difflib.get_close_matches(word.lower(), by_lower_case, n=1, cutoff=0.7)
    return by_lower_case[close[0]] if close else None


def is_one_slip_from(word: str, other: str) -> bool:
    """Whether they differ by case alone, or by one character added, dropped, changed or swapped."""
    if word.lower() == other.lower():
        return word != other
    same = len(list(takewhile(bool, map(str.__eq__, word, other))))
    rest, others = word[same:], other[same:]
    is_swap = rest[2:] == others[2:] and rest[:2] == others[1::-1]
    return is_swap or rest[1:] in (others, others[1:]) or rest == others[1:]


def nearest(word: str, choices: Collection[str]) -> str:
    """The choice that is one slip away, or else the one that `suggest` gives. It may be empty."""
    slips = (choice for choice in choices if is_one_slip_from(word, choice))
    return next(slips, "") or suggest(word, choices) or ""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A fix that names the closest choice, or the empty string."""
    choice = suggest(word, choices)
    return f"did you mean {quote(choice)}?" if choice else ""
