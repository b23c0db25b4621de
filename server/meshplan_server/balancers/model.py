"""The one interface of a load balancer: registrations go in, and routes come out."""

import enum
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol


class Provider(enum.StrEnum):
    """Whose catalog holds a registration."""

    CONSUL = "consul"
    NOMAD = "nomad"


@dataclass(frozen=True, eq=False, kw_only=True)
class Registration:
    """One instance of a service in a catalog. Its texts may hold the values of `unknowns.py`."""

    name: str
    tags: tuple[str, ...]  # a sidecar with no tags of its own has its service's
    sidecar_of: "Registration | None" = None
    is_native: bool = False  # it speaks Connect itself, and so needs no sidecar
    has_port: bool = True
    has_check: bool = True
    closed_ports: frozenset[int] = frozenset()  # where nothing can answer at its address


class Trouble(enum.Enum):
    """The kinds of fault. The first ones keep a route from working."""

    UNREADABLE = enum.auto()  # an option or a value drops all that the registration defines
    CONFLICT = enum.auto()  # registrations define one router, middleware or service differently
    INVALID = enum.auto()  # the rule, or something that the router uses, cannot be built
    MISSING = enum.auto()  # it uses a middleware or a service that no registration defines
    NO_SERVER = enum.auto()  # its requests go to a port at which nothing answers
    SIDECAR = enum.auto()  # its tags are not on the service or the sidecar that is read
    NO_CHECK = enum.auto()  # the balancer finds services by their checks, and this has none
    HIDDEN = enum.auto()  # another registration of its service turns it off, at least at times

    IGNORED = enum.auto()  # a tag that was meant for it has no effect, or lands on another router
    TIE = enum.auto()  # another route, with other servers, has an equal claim to its requests


class Part(NamedTuple):
    """Something that tags define, or refer to, by name."""

    protocol: str  # "http", "tcp" or "udp"
    kind: str  # "router", "middleware" or "service"; "route" for one that tags give no name
    name: str


class Place(NamedTuple):
    registration: Registration
    tag: int | None = None  # the tag's position; unset for the registration as a whole


class Fault(NamedTuple):
    trouble: Trouble
    # With `trouble`, it tells one fault from another, and is the same before and after a change
    # that leaves the fault as it is. It is a Part for CONFLICT, MISSING and TIE.
    subject: Part | tuple[str, ...]
    places: tuple[Place, ...]  # the tags that cause it, the likeliest to be wrong first
    message: str  # the cause and what the balancer does about it, in one line
    fix: str
    details: tuple[str, ...] = ()
    # False if a job out of sight, a later release or a value that is not known may make it right.
    is_certain: bool = True
    # For a conflict, the places that agree with each other, for each of the definitions.
    sides: tuple[tuple[Place, ...], ...] = ()

    @property
    def identity(self) -> object:
        return self.trouble, self.subject


@dataclass(frozen=True, kw_only=True)
class Route:
    """A route that tags ask for, whether or not it works. Texts are as the tags spell them."""

    rule: str  # empty if the balancer's settings supply it, or the protocol has none
    addresses: tuple[str, ...]  # for people, such as "shop.example.com/api"; empty if none is named
    entry_points: tuple[str, ...] = ()
    middlewares: tuple[str, ...] = ()
    has_tls: bool = False
    # Equal for two routes that treat requests alike: it holds the options of the router, and of
    # the middlewares and the service that it uses, but no server. It is never shown.
    options: object = None
    uses: tuple[Part, ...] = ()  # what it looks up among the registrations
    places: tuple[Place, ...]  # one for each registration that defines it
    servers: tuple[Registration, ...] = ()  # those that get its requests, if it works
    # Every fault that bears on it, and not only the first at which the balancer gives up.
    faults: tuple[Fault, ...] = ()
    stopped_by: tuple[Fault, ...] = ()  # those of `faults` that keep it from working

    @property
    def is_broken(self) -> bool:
        return any(fault.is_certain for fault in self.stopped_by)


class Table(NamedTuple):
    routes: Mapping[Part, Route]
    # The middlewares and services that tags define, each with a place for every registration.
    defined: Mapping[Part, Collection[Place]]


class Balancer(Protocol):
    """One load balancer that reads one catalog, with every setting that bears on routes chosen."""

    @property
    def name(self) -> str:
        """Such as "Traefik"."""

    @property
    def prefix(self) -> str:
        """What its tags start with."""

    def build(self, registrations: Sequence[Registration]) -> Table:
        """Its work grows in step with the registrations, and it reads equal tags only once."""


# One load balancer under each choice of the settings that are not known, the likeliest first.
Setups = Sequence[Balancer]
