"""Puts into words why a displaced group is not replaced at once, or holds a drain."""

from collections.abc import Iterator

from meshplan.v1.fit_pb2 import FIT_VERDICT_BLOCKS, FIT_VERDICT_DEPENDS
from meshplan_server.base.text import plural
from meshplan_server.cluster import timing
from meshplan_server.displacement.demands import Demand, Displaced
from meshplan_server.fit.outcome import GroupFit
from meshplan_server.fit.wording import MOST_KINDS
from meshplan_server.nomad.versions import Trait
from meshplan_server.schema import durations

BATCH_WORK_WAITS = "a drain lets batch work run until it ends by itself, or until the deadline"
SYSTEM_JOB_ROLLS_ON = (
    "its rollout is under way and asks for more, and Nomad stops a system job's old allocation"
    " even if the new one does not fit"
)
MAY_BE_EVICTED = "the successors of a group of higher priority may evict some of its allocations"
BESIDE_EVICTIONS = "another group evicts allocations, which changes the room that is left for it"


def of_outcome(demand: Demand, outcome: GroupFit) -> Iterator[str]:
    needed = len(demand.work.missing) - demand.work.spare
    if outcome.verdict in (FIT_VERDICT_BLOCKS, FIT_VERDICT_DEPENDS) and outcome.reached < needed:
        is_canary = demand.group.has_canaries and demand.side is demand.group.side
        one, many = ("canary", "canaries") if is_canary else ("successor", "successors")
        lack = "no node can take " + (f"any of its {needed} {many}" if needed > 1 else f"its {one}")
        if outcome.reached:
            lack = f"there is room for only {outcome.reached} of its {needed} {many}"
        yield lack if outcome.verdict == FIT_VERDICT_BLOCKS else f"in one replay {lack}"
    yield from outcome.notes[:MOST_KINDS]


def about_successors(displaced: Displaced) -> Iterator[str]:
    group = displaced.group
    given_up = {one.id for one in displaced.not_replaced}
    if group.is_on_every_node:
        return
    if not given_up.isdisjoint(group.canaries):
        yield "its canary is not placed again while the deployment is paused"
    if group.job.job.type == "batch" and any(one.id in given_up for one in displaced.drained):
        yield "batch work that the deadline stops is not replaced until the job is evaluated again"
    if displaced.lost and not group.replaces_the_silent:
        yield "its `disconnect` block keeps Nomad from replacing what runs on a lost node"
    elif group.misses_its_turn and any(one.id not in group.canaries for one in displaced.lost):
        yield (
            "with stop_on_client_after, what is lost is not replaced while a deployment awaits"
            " promotion, is paused or has failed"
        )
    elif displaced.lost and (delay := _delay(displaced)):
        yield f"what is lost is replaced only {delay}"


def _delay(displaced: Displaced) -> str:
    """How long after Nomad has missed the node the successors are placed. Empty: at once."""
    group, target = displaced.group.side.group, displaced.group.job.target
    if patience := timing.lost_after(group):
        policy = group.reschedule
        if not (timing.is_replaced_when_silent(group) and (policy.attempts or policy.unlimited)):
            return f"once its lost_after of {durations.text(durations.message(patience))} is over"
        if target.has(Trait.EXPIRY_OVERRULES_REPLACE):
            return f"after its reschedule delay of {durations.text(policy.delay)}"
    if (wait := displaced.group.stop_on_client_after) is not None:
        return f"after its stop_on_client_after of {durations.text(wait)} and its kill_timeout"
    return ""


def why_it_waits(displaced: Displaced, held: int, *, is_sure: bool) -> str:
    group, limit = displaced.group, displaced.group.side.group.migrate.max_parallel
    if limit <= 0:
        return "its migrate block has max_parallel = 0, so nothing moves before the deadline"
    rule = f"a drain stops no more once a group is {limit} short, which is its migrate.max_parallel"
    stay = f"{plural(held, 'allocation')} will stay until the deadline"
    if (short := group.count - len(group.kept)) >= limit:
        return f"it is {short} short of its count already, and {rule}; {stay}"
    if is_sure:
        return f"its successors find no room, and {rule}; {stay}"
    return f"its successors may find no room, and {rule}"
