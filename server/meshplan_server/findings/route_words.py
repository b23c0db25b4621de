"""How the rules about routes speak of harms, several of which may make one finding."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field

from meshplan.v1.diagnostic_pb2 import SEVERITY_INFO, SEVERITY_WARNING
from meshplan_server.balancers.model import Part
from meshplan_server.balancers.unknowns import quoted
from meshplan_server.base.text import first_few
from meshplan_server.callers.model import Likelihood
from meshplan_server.findings.mesh_words import capped, distinct, name_group, position
from meshplan_server.findings.rules import Concern, Fix
from meshplan_server.routes.harms import Harm, When
from meshplan_server.routes.traffic import RouteFate, Traffic
from meshplan_server.schema import durations

_MOST_NAMED = 5


@dataclass
class Told:
    """Harms to one list of tags that are told in one finding, with the routes that they stop."""

    harms: dict[str, Harm] = field(default_factory=dict)  # by the messages of their faults
    stopped: list[RouteFate] = field(default_factory=list)

    @property
    def first(self) -> Harm:
        return next(iter(self.harms.values()))

    @property
    def parts(self) -> list[Part]:
        subjects = (harm.fault.subject for harm in self.harms.values())
        return [subject for subject in subjects if isinstance(subject, Part)]

    @property
    def subjects(self) -> str:
        return named(self.parts)

    def causes(self) -> list[str]:
        """What a finding adds to the message of its first fault."""
        return [
            *self.first.fault.details,
            *capped([f"likewise, {one}" for one in list(self.harms)[1:]]),
        ]

    def concern(self, message: str, fix: Fix, causes: Iterable[str]) -> Concern:
        first = self.first
        others = [one for harm in self.harms.values() for one in harm.others]
        elsewhere = (one.site for one in others if one.site.workload != first.site.workload)
        sites = list(dict.fromkeys(elsewhere))
        details = [*self._effects(), *causes]
        details += capped([f"it also concerns {name_group(one)}{position(one)}" for one in sites])
        if not first.is_certain and any(one.tags.is_in_doubt for one in (first.blamed, *others)):
            details.append("the tags rest on a value that is not known, which may make them right")
        return Concern(
            first.site,
            message,
            fix,
            details,
            SEVERITY_WARNING if first.is_certain else SEVERITY_INFO,
            related_jobs=distinct(site.job for site in sites if site.job != first.site.job),
            related_sites=sites,
        )

    def _effects(self) -> Iterator[str]:
        routes = (route for fate in self.stopped for route in (fate.before, fate.after) if route)
        addresses = dict.fromkeys(quoted(one) for route in routes for one in route.addresses)
        if addresses and self.first.is_certain:
            yield f"requests for {first_few(list(addresses), _MOST_NAMED)} will fail"


def gathered(
    traffic: Traffic, times: Collection[When], likeness: Callable[[Harm], object]
) -> Iterable[Told]:
    found: dict[object, Told] = defaultdict(Told)
    for fate in traffic.fates:
        for harm in (one for one in fate.harms if one.when in times):
            told = found[harm.when, harm.is_certain, harm.blamed.site, likeness(harm)]
            told.harms.setdefault(harm.fault.message, harm)
            if harm.stops_the_route:
                told.stopped.append(fate)
    return found.values()


def named(parts: Iterable[Part]) -> str:
    """Such as `routers "a", "b" and middleware "c"`."""
    names: dict[str, dict[str, None]] = defaultdict(dict)
    for part in parts:
        names[part.kind][quoted(part.name)] = None
    return " and ".join(
        f"{kind}{'s' * (len(of_kind) > 1)} {first_few(list(of_kind), _MOST_NAMED)}"
        for kind, of_kind in names.items()
    )


def duration(harm: Harm) -> str:
    """For how long a conflict between an old and a new definition lasts."""
    pace = harm.others[0].group.pace
    if harm.when is When.BETWEEN_JOBS:
        return "there is a gap in whichever order the jobs are rolled out"
    if pace.versions_overlap is Likelihood.MAYBE and not pace.has_canaries:
        return "that happens if the group has more allocations than are replaced at once"
    end = "the canaries are promoted" if harm.ends_at_promotion else "the last old one has gone"
    words = f"that lasts from the first new allocation until {end}"
    if (least := pace.rounds * pace.least_round) and not harm.ends_at_promotion:
        words += f", which takes at least {durations.text(durations.message(least))}"
    return f"{words}, and waits for a promotion by hand" if pace.is_promoted_by_hand else words
