"""Turns the keys and values of tags into settings, by the table of options."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from meshplan_server.balancers.traefik import wording
from meshplan_server.balancers.traefik.flaws import Flaw
from meshplan_server.balancers.traefik.labels import Label
from meshplan_server.balancers.traefik.misspellings import diagnose
from meshplan_server.balancers.traefik.options import Dialect, Option
from meshplan_server.balancers.traefik.values import TRUE, TYPES, means_off
from meshplan_server.balancers.unknowns import differ, has_unknown

# The steps of a key. Options are spelled as in the table, and names as in the tags.
Path = tuple[str, ...]

_MOST_DIAGNOSES = 100
_NOT_IN_TABLE = Option(name="", takes_anything=True)


class Setting(NamedTuple):
    value: str  # in one spelling for all that mean the same; "true" for a section
    tag: int | None  # unset if Traefik supplies the value
    option: Option

    @property
    def suits_one_version(self) -> bool:
        """Whether version 2 lacks the option, or takes a value for it that version 3 refuses."""
        types = self.option.types
        is_outdated = len(types) > 1 and TYPES[types[0]].read(self.value) is None
        return self.option.needs_version_3 or (is_outdated and not has_unknown(self.value))


class Decoded(NamedTuple):
    settings: dict[Path, Setting]  # each section comes before its options
    flaws: list[Flaw]


def decode(labels: Iterable[Label], root: Option, dialect: Dialect) -> Decoded:
    """Where Traefik gives up, this notes the flaw, and goes on with what was probably meant."""
    decoder = _Decoder(root, dialect)
    for label in labels:
        decoder.place(label, label.key.split("."))
    return Decoded(decoder.settings(), decoder.flaws)


class _Node:
    """One step that keys have in common."""

    def __init__(self, path: Path, steps: Path, option: Option, tag: int) -> None:
        self.path, self.option, self.tag = path, option, tag
        self.steps = steps  # as the first key that came here spells them
        self.children: dict[str, _Node] = {}
        self.labels: list[Label] = []  # those whose keys end here


class _Decoder:
    def __init__(self, root: Option, dialect: Dialect) -> None:
        self.flaws: list[Flaw] = []
        self._dialect = dialect
        self._root = _Node((), (), root, 0)
        self._unknown_options = 0

    def place(self, label: Label, written: Sequence[str], is_guess: bool = False) -> None:
        """Follows a key through the table, and leaves its label at the end."""
        if not is_guess and (malformed := [step for step in written if _is_malformed(step)]):
            self.flaws.append(wording.malformed_key(label.key, malformed[0]).at(label.tag))
        steps = [part for step in written for part in _without_index(step)]
        trail = [self._root.option]
        for step in steps:
            if trail[-1].takes_anything or not (child := trail[-1].child(step)):
                break
            trail.append(child)
        known, last = len(trail) - 1, trail[-1]
        rest = steps[known:]
        if rest and last.types:
            self._follow(trail, steps, label)
            self._past_the_end(label, trail, steps)
            return
        if rest and not (last.takes_anything or has_unknown(rest[0])):
            if is_guess:
                self._follow(trail, steps, label)
                return
            if meant := self._unknown_option(label, trail, steps):
                self.place(label, meant, is_guess=True)
                return
        if rest:
            trail.append(_NOT_IN_TABLE)
            steps[known:] = [".".join(rest)]
        self._follow(trail, steps, label).labels.append(label)

    def settings(self) -> dict[Path, Setting]:
        found: dict[Path, Setting] = {}
        pending = list(reversed(self._root.children.values()))
        while pending:
            node = pending.pop()
            if not node.option.is_ignored and (value := self._value(node)) is not None:
                tag = node.labels[-1].tag if node.labels else node.tag
                found[node.path] = Setting(value, tag, node.option)
                pending.extend(reversed(node.children.values()))
        return found

    def _follow(self, trail: Sequence[Option], steps: Sequence[str], label: Label) -> _Node:
        node = self._root
        for step, option in zip(steps, trail[1:], strict=False):
            if (key := step.lower()) not in node.children:
                name = f"[{len(node.children)}]" if node.option.is_indexed else option.name or step
                spelled = (*node.steps, step)
                node.children[key] = _Node((*node.path, name), spelled, option, label.tag)
            node = node.children[key]
            node.tag = min(node.tag, label.tag)
        return node

    def _unknown_option(self, label: Label, trail: Sequence[Option], steps: Sequence[str]) -> Path:
        """Notes the flaw, and gives the key that was meant, if there is one."""
        at, dialect = len(trail) - 1, self._dialect
        self._unknown_options += 1
        if self._unknown_options > _MOST_DIAGNOSES:
            return ()
        is_of_other_release = steps[at].lower() in trail[-1].other_releases
        diagnosis = None if is_of_other_release else diagnose(trail, steps)
        flaw = wording.unknown_option(steps[: at + 1], trail[-1], diagnosis, dialect.release)
        if diagnosis is None and not (is_of_other_release or dialect.is_complete):
            flaw = wording.may_be_newer(flaw, dialect.newest)
        self.flaws.append(flaw.at(label.tag))
        return diagnosis.meant if diagnosis else ()

    def _past_the_end(self, label: Label, trail: Sequence[Option], steps: Sequence[str]) -> None:
        """Notes a key that goes on after an option which takes a value."""
        known, option = len(trail) - 1, trail[-1]
        is_accepted = not option.name or ("list" in option.types and len(steps) == known + 1)
        self.flaws.append(wording.key_too_long(steps[:known], option, is_accepted).at(label.tag))

    def _value(self, node: _Node) -> str | None:
        """What a step is set to, or None if it is off or cannot be read."""
        option = node.option
        if not node.labels:
            return None if option.types else TRUE
        label = node.labels[-1]
        value = _read(option, label.value)
        if value is None:
            self.flaws.append(wording.wrong_type(node.steps, option).at(label.tag))
            return None
        overridden = (one for one in node.labels if _read(option, one.value) != value)
        if earlier := next((one for one in overridden if differ(one.value, label.value)), None):
            self.flaws.append(wording.given_twice(node.steps, option).at(earlier.tag, label.tag))
        if option.types or (option.takes_anything and not node.children):
            return value
        if option.may_stand_alone:
            is_meant = means_off(label.value)
            if not value and (node.children or not is_meant):
                flaw = wording.turned_off(node.steps).at(label.tag)
                self.flaws.append(flaw.certain_if(not is_meant))
            return value or None
        # Beside the section's options a value is passed over, which for "true" does no harm.
        if not node.children or (value.lower() not in ("", TRUE) and not has_unknown(value)):
            is_accepted = bool(node.children) or not option.name or option.is_indexed
            self.flaws.append(wording.key_too_short(node.steps, option, is_accepted).at(label.tag))
        return TRUE


def _read(option: Option, text: str) -> str | None:
    if option.may_stand_alone and not has_unknown(text):
        return TRUE if text.lower() in ("", TRUE) else ""
    if not option.types or (has_unknown(text) and "list" not in option.types):
        return text
    readings = (TYPES[name].read(text) for name in option.types)
    return next((value for value in readings if value is not None), None)


def _is_malformed(step: str) -> bool:
    return not step or step[0] == "[" or (step[-1] == "]" and "[" not in step)


def _without_index(step: str) -> list[str]:
    """Makes two steps of one such as "domains[0]"."""
    name, bracket, index = step.partition("[")
    return [name, bracket + index] if name and index.endswith("]") else [step]
