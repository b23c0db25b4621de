"""Which of a reply's assumptions are shown, and in which words."""

from collections.abc import Iterable, Sequence

from meshplan.v1.diagnostic_pb2 import Assumption
from meshplan_server.base.text import quote
from meshplan_server.nomad.target import RULES_FROM_ITS_SOURCE

SNAPSHOT_AGE = "snapshot-age"
# Most plans have these, so together they get one line.
_USUAL = {
    "running-at-count": "all run at their count",
    "placements-succeed": "new allocations fit and become healthy",
    "placements-healthy": "new allocations become healthy",
    "successors-turn-healthy": "successors become healthy, no batch work ends, and nobody steps in",
    "counts-per-node": "counts are per node",
    "same-token": "the same ACL token submits",
    "consul-echo": "Consul behaves as 1.7.3 does",
    "only-these-jobs": "no other jobs offer or call",
}
# Nobody can act on these, or the plan says the same elsewhere. A code that is not listed is shown.
_ROUTINE = {*_USUAL, "launches-children", "only-these-entries", "shared-limit"}


def worth_showing(assumptions: Iterable[Assumption], verbose: bool) -> list[Assumption]:
    return [one for one in assumptions if verbose or not _is_routine(one)]


def _is_routine(assumption: Assumption) -> bool:
    return assumption.code in _ROUTINE or assumption.message.endswith(RULES_FROM_ITS_SOURCE)


def snapshot_ages(assumptions: Iterable[Assumption]) -> list[str]:
    """What a plan from saved replies says of their age. It is shown below the headline."""
    return list(dict.fromkeys(one.message for one in assumptions if one.code == SNAPSHOT_AGE))


def is_general(assumption: Assumption) -> bool:
    """Whether a plan of many jobs gives the assumption once, without naming the jobs."""
    return assumption.code in _USUAL or assumption.code == SNAPSHOT_AGE


def sentence(assumption: Assumption) -> str:
    if assumption.group:
        return f"group {quote(assumption.group)}: {assumption.message}"
    return assumption.message


def sentences(assumptions: Sequence[Assumption], verbose: bool) -> list[str]:
    shown = worth_showing(assumptions, verbose)
    usual = dict.fromkeys(filter(None, (_USUAL.get(one.code) for one in shown)))
    others = [sentence(one) for one in shown if not is_general(one)]
    return [*others, "; ".join(usual)] if usual else others
