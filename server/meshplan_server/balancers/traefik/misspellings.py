"""Finds what was meant by a key in which Traefik meets an option that it does not have."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from meshplan_server.balancers.traefik.options import Option
from meshplan_server.base.spelling import is_one_slip_from

_LONGEST_KEY = 20  # in steps
_LONGEST_NAME = 80


class Diagnosis(NamedTuple):
    """A reason to think that no later release has the option either."""

    meant: tuple[str, ...] = ()  # the steps of the key that was meant; empty if it is not known
    replacement: str = ""  # what to write in place of the unknown option
    missing: str = ""  # the steps that must come before it
    swaps: tuple[str, ...] = ()  # two steps that are in the wrong order
    dotted_name: str = ""  # a name whose dots were taken for the end of it
    is_elsewhere: bool = False  # another section has the option


def diagnose(trail: Sequence[Option], steps: Sequence[str]) -> Diagnosis | None:
    """`trail` has the root, and then the option for each step before the unknown one."""
    at = len(trail) - 1
    section, before, word, after = trail[-1], tuple(steps[:at]), steps[at], tuple(steps[at + 1 :])
    if len(steps) > _LONGEST_KEY or len(word) > _LONGEST_NAME:
        return Diagnosis()
    near = [one for one in section.fields.values() if _is_near(word, one.name)]
    for option in near:
        if _leads_to_value(option, after):
            return Diagnosis((*before, option.name, *after), option.name)
    # The word may have changed places with the one before it, or with the one after it.
    for first in (at - 1, at):
        if first >= 0 and first + 1 < len(steps):
            swapped = (*steps[:first], steps[first + 1], steps[first], *steps[first + 2 :])
            if _leads_to_value(trail[0], swapped):
                return Diagnosis(swapped, swaps=(steps[first], steps[first + 1]))
    for path, inner in _sections_within(section):
        if _leads_to_value(inner, (word, *after)):
            return Diagnosis((*before, *path, word, *after), missing=".".join(path))
    if at and not section.name:
        for end in range(at + 1, len(steps)):
            if _leads_to_value(section, steps[end:]):
                name = ".".join(steps[at - 1 : end])
                return Diagnosis((*before[:-1], name, *steps[end:]), dotted_name=name)
    if near:
        return Diagnosis((*before, near[0].name, *after), near[0].name)
    for depth in reversed(range(at)):
        if trail[depth].fields and _leads_to_value(trail[depth], (word, *after)):
            return Diagnosis((*before[:depth], word, *after), is_elsewhere=True)
    if _is_option(word, trail[0]) and after and _leads_to_value(section, after):
        return Diagnosis((*before, *after), is_elsewhere=True)
    if any(_leads_to_value(other, (word, *after)) for other in _counterparts(trail, steps)):
        return Diagnosis(is_elsewhere=True)
    if word.lower() in section.never:
        return Diagnosis()
    # The name of an option is that of a field in Go, so it has only letters and digits.
    return None if re.fullmatch("[A-Za-z][A-Za-z0-9]*", word) else Diagnosis()


def _leads_to_value(section: Option, steps: Sequence[str]) -> bool:
    """Whether these steps, taken from the section, make a whole key."""
    option = section
    for step in steps:
        if option.takes_anything:
            return True
        if not (child := option.child(step)):
            return False
        option = child
    return bool(option.types) or option.may_stand_alone


def _is_option(word: str, section: Option) -> bool:
    """Whether any section below this one has such an option."""
    within = (section.each,) if section.each else section.fields.values()
    return word.lower() in section.fields or any(_is_option(word, one) for one in within)


def _is_near(word: str, name: str) -> bool:
    """Stricter than a suggestion, since a new option often resembles an old one."""
    word, name = re.sub(r"[\s_-]", "", word.lower()), name.lower()
    is_cut_short = name.startswith(word) and len(word) >= max(4, len(name) - 2)
    return word == name or is_cut_short or is_one_slip_from(word, name)


def _sections_within(section: Option) -> Iterator[tuple[tuple[str, ...], Option]]:
    """The sections with fixed options below this one, each with the steps that lead to it."""
    for option in section.fields.values():
        if option.is_ignored:
            continue
        if option.fields:
            yield (option.name,), option
            yield from (((option.name, *path), one) for path, one in _sections_within(option))
        elif option.each and option.each.fields and not option.is_indexed:
            yield (option.name,), option


def _counterparts(trail: Sequence[Option], steps: Sequence[str]) -> Iterator[Option]:
    """The sections of other parts, whose options this one is not going to get."""
    if len(trail) > 2 and steps[1].lower() != "routers":
        # A service has often gained an option that those of another protocol had.
        others = ("routers",) if steps[1].lower() == "services" else ("routers", "services")
        kinds: tuple[str, ...] = others if len(trail) == 4 else ()
    else:
        kinds = ("routers", "services", "middlewares")
    for protocol in trail[0].fields.values():
        for kind in kinds:
            if (parts := protocol.fields.get(kind)) and parts.each:
                yield parts.each
                within = _sections_within(parts.each) if kind != "middlewares" else ()
                yield from (section for _, section in within)
