"""Chooses which branches of a template are followed, since the true conditions are not known.

The choice is one that could happen: a condition has the same truth wherever it stands, its negation
has the other, and a value equals at most one constant.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from .branches import Directive, Part, Text
from .marks import Mark, Role, without_strings

_CONSTANT = r""""[^"]*"|'[^']*'|-?[0-9][0-9.]*"""
_COMPOUND = re.compile(r"&&|\|\||\s(?:and|or)\s")
_NEGATION = re.compile(r"(?:!|not\b)\s*(.*)")
_COMPARISONS = (
    re.compile(rf"(?P<subject>.+?) ?(?P<operator>[=!]=) ?(?P<constant>{_CONSTANT})"),
    re.compile(rf"(?P<operator>eq|ne) (?P<subject>.+) (?P<constant>{_CONSTANT})"),
    re.compile(rf"(?P<operator>eq|ne) (?P<constant>{_CONSTANT}) (?P<subject>.+)"),
)
_LONGEST_UNDERSTOOD = 300


class Claim(NamedTuple):
    """That `subject` holds, or that it equals `constant`. If not `truth`, the opposite."""

    subject: str
    constant: str = ""
    truth: bool = True

    def negated(self) -> Claim:
        return self._replace(truth=not self.truth)


def _claim(condition: str) -> Claim:
    words = " ".join(condition.split())
    bare = without_strings(words)
    if len(words) > _LONGEST_UNDERSTOOD or _COMPOUND.search(bare):
        return Claim(words)
    if inner := re.fullmatch(r'\(([^()]*(?:\([^()]*\)[^()]*)*)\)|"\$\{([^{}]*)\}"', words):
        return _claim(inner[1] or inner[2] or "")
    if negation := _NEGATION.fullmatch(words):
        return _claim(negation[1]).negated()
    if " is not " in bare:
        return _claim(words.replace(" is not ", " is ")).negated()
    for pattern in _COMPARISONS:
        if found := pattern.fullmatch(words):
            subject, constant = _claim(found["subject"]), found["constant"].replace("'", '"')
            if subject.truth and not subject.constant:
                return Claim(subject.subject, constant, found["operator"] in ("==", "eq"))
    return Claim(words)


class Conditions:
    """The claims that are taken to be true. One that is new is taken so if it can be."""

    def __init__(self) -> None:
        self._truths = {("true", ""): True, ("false", ""): False}
        self._constants: dict[str, str] = {}
        self.of_edits: list[Claim] = []  # those under which a change is made

    def copy(self) -> Conditions:
        twin = Conditions()
        twin._truths, twin._constants = dict(self._truths), dict(self._constants)
        twin.of_edits = list(self.of_edits)
        return twin

    def lead_to(self, opening: Mark) -> bool:
        """Whether this branch is followed, if none before it in its directive is."""
        if opening.role in (Role.IF, Role.ELSE_IF):
            return self.assume(_claim(opening.words))
        return opening.role is not Role.DEFINITION

    def assume(self, claim: Claim) -> bool:
        """False if the opposite is taken to be true already."""
        subject, constant, truth = claim
        if constant and subject in self._constants:
            return (self._constants[subject] == constant) == truth
        if self._truths.setdefault((subject, constant), truth) != truth:
            return False
        if constant and truth:
            self._constants[subject] = constant
        return True

    def allow(self, claims: Iterable[Claim]) -> bool:
        """Whether all of them could be assumed. This assumes none."""
        trial = self.copy()
        return all(map(trial.assume, claims))

    def follow(self, parts: list[Part]) -> None:
        """Settles every condition that reading this template meets."""
        for part in parts:
            if isinstance(part, Directive):
                taken = (one for one in part.branches if self.lead_to(one.opening))
                if branch := next(taken, None):
                    self.follow(branch.parts)


class Version(NamedTuple):
    """One side of a change to a template."""

    text: str
    parts: list[Part]


_Guard = tuple[Claim, ...]  # all that must be true for a branch to be written
_MOST_EDITED_BRANCHES = 100


def showing_the_edits(old: Version, new: Version) -> Conditions:
    """Conditions for both versions, under which the branches that differ are followed.

    Where those exclude each other, the ones that a reading of the new version alone follows win.
    """
    before, after = _lines_by_guard(old), _lines_by_guard(new)
    edited = [guard for guard in after | before if before[guard] != after[guard]]
    usual, chosen = Conditions(), Conditions()
    usual.follow(new.parts)
    for guard in sorted(edited[:_MOST_EDITED_BRANCHES], key=lambda one: not usual.allow(one)):
        if chosen.allow(guard):
            chosen.of_edits += [one for one in guard if chosen.assume(one)]
    chosen.of_edits = list(dict.fromkeys(chosen.of_edits))
    chosen.follow(new.parts)
    chosen.follow(old.parts)
    return chosen


def _lines_by_guard(version: Version) -> dict[_Guard, Counter[str]]:
    """The lines and placeholders of each branch, but for those of the branches within it."""
    found: dict[_Guard, Counter[str]] = defaultdict(Counter)

    def add(parts: list[Part], guard: _Guard) -> None:
        lines = found[guard]
        for part in parts:
            if isinstance(part, Text):
                text = version.text[part.start : part.end]
                lines.update(filter(None, map(str.strip, text.splitlines())))
            elif isinstance(part, Mark):
                lines[part.words] += part.role is not Role.COMMENT
            elif part.opening.role is not Role.DEFINITION:
                passed = guard
                for branch in part.branches[:_MOST_EDITED_BRANCHES]:
                    is_conditional = branch.opening.role in (Role.IF, Role.ELSE_IF)
                    own = (_claim(branch.opening.words),) if is_conditional else ()
                    add(branch.parts, passed + own)
                    passed += tuple(claim.negated() for claim in own)

    add(version.parts, ())
    return found
