"""Why a node does not take an allocation, and how sure that is."""

import enum
from typing import NamedTuple

from meshplan_server.schema.paths import Path


class Certainty(enum.Enum):
    CERTAIN = enum.auto()
    CHANCE = enum.auto()  # Nomad answers one way or the other
    UNKNOWN = enum.auto()  # the request does not tell


class Refusal(NamedTuple):
    kind: str  # as in RuledOut.kind
    text: str  # the same for every node that is refused for this reason
    at: Path | None = None
    certainty: Certainty = Certainty.CERTAIN
    needed: int = 0
    free: int = 0

    @property
    def is_certain(self) -> bool:
        return self.certainty is Certainty.CERTAIN


def untold(kind: str, what: str, at: Path | None = None) -> Refusal:
    return Refusal(kind, f"the request does not give {what}", at, Certainty.UNKNOWN)


def strongest(*refusals: Refusal | None) -> Refusal | None:
    """The first that is certain, or else the first."""
    doubt = None
    for refusal in refusals:
        if refusal and refusal.is_certain:
            return refusal
        doubt = doubt or refusal
    return doubt
