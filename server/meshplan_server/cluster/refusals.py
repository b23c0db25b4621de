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
    # Where an amount runs out, these are how much is asked for and how much the node has left.
    needed: int = 0
    free: int = 0
    port: int = 0  # the static port that is taken

    @property
    def is_certain(self) -> bool:
        return self.certainty is Certainty.CERTAIN


def not_given(kind: str, what: str, at: Path | None = None) -> Refusal:
    """A refusal that says only that the request lacks what would decide the question."""
    return Refusal(kind, f"the request does not give {what}", at, Certainty.UNKNOWN)


def strongest(*refusals: Refusal | None) -> Refusal | None:
    """The first of the refusals that is certain, or else the first of any kind."""
    doubt = None
    for refusal in refusals:
        if refusal and refusal.is_certain:
            return refusal
        doubt = doubt or refusal
    return doubt
