"""A fault as one list of tags shows it, before it is known which routers it bears on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from meshplan_server.balancers.model import Fault, Part, Place, Registration, Trouble
from meshplan_server.balancers.unknowns import quoted, readable
from meshplan_server.base.text import first_few

MOST_FLAWS = 30  # of one thing, since each is attached to all the routers that it bears on


class Flaw(NamedTuple):
    trouble: Trouble
    subject: Part | tuple[str, ...]
    cause: str
    effect: str  # it follows the cause; "{routers}" stands for the routers that it bears on
    fix: str
    tags: tuple[int, ...] = ()  # the positions of the tags, the likeliest to be wrong first
    is_certain: bool = True
    details: tuple[str, ...] = ()
    part: Part | None = None  # what it is about, if it was found in the key of a tag

    def at(self, *tags: int | None) -> "Flaw":
        return self._replace(tags=tuple(tag for tag in tags if tag is not None))

    def certain_if(self, condition: object) -> "Flaw":
        return self._replace(is_certain=self.is_certain and bool(condition))


def foremost(flaws: Iterable[Flaw]) -> tuple[Flaw, ...]:
    """The first flaws that differ from each other, the certain ones ahead."""
    distinct: dict[object, Flaw] = {}
    for flaw in sorted(flaws, key=lambda flaw: not flaw.is_certain):
        distinct.setdefault((flaw.trouble, flaw.subject), flaw)
    return tuple(islice(distinct.values(), MOST_FLAWS))


@dataclass(eq=False)
class Case:
    """One flaw in all the instances of a service, with the routers that it bears on."""

    flaw: Flaw
    places: dict[Place, None] = field(default_factory=dict)
    sides: tuple[tuple[Place, ...], ...] = ()
    routers: dict[Part, None] = field(default_factory=dict)
    is_used: bool = True  # False if the routers are only those that are defined beside its subject

    def fault(self) -> Fault:
        flaw = self.flaw
        names = list(dict.fromkeys(quoted(router.name) for router in self.routers))
        routers = f"{'router' if len(names) == 1 else 'routers'} {first_few(names, 3)}"
        if not self.is_used:
            routers = "any router that uses it"
        message = f"{flaw.cause}, so {flaw.effect.format(routers=routers)}"
        places = tuple(self.places)
        fault = Fault(flaw.trouble, flaw.subject, places, message, flaw.fix, flaw.details)
        return fault._replace(is_certain=flaw.is_certain, sides=self.sides)


def any_certain(cases: Iterable[Case]) -> bool:
    return any(case.flaw.is_certain for case in cases)


class Cases:
    """Makes one case of the equal flaws of a service's instances, whose tags may differ."""

    def __init__(self) -> None:
        self._cases: dict[object, Case] = {}

    def of(self, flaw: Flaw, registrations: Sequence[Registration]) -> Case:
        first = registrations[0]
        service = readable((first.sidecar_of or first).name)
        key = (flaw.trouble, flaw.subject, flaw.is_certain, service)
        case = self._cases.setdefault(key, Case(flaw))
        tags = flaw.tags or (None,)
        if Place(first, tags[0]) not in case.places:
            case.places.update((Place(one, tag), None) for tag in tags for one in registrations)
        return case
