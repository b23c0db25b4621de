"""Plays out how Nomad's drainer stops the allocations of one service group."""

from typing import NamedTuple


class Pace(NamedTuple):
    fewest_running: int
    held: int  # how many allocations are still on the nodes at the deadline


def pace(
    *,
    least: int,
    running: int,
    healthy: int,
    staying: int,
    draining: int,
    placed_anyway: int,
    placed_in_the_end: int,
) -> Pace:
    """The drainer stops as many as it can while `least` allocations of the group stay healthy.

    `running` and `healthy` count the allocations as the drain begins. `placed_anyway` is how many
    placements do not wait for it. Each successor that is placed is taken to turn healthy.
    """
    stopped = max(min(healthy - least, draining), 0)
    fewest = max(running - stopped, 0)
    while stopped < draining:
        placed = min(placed_anyway + stopped, placed_in_the_end)
        if (more := staying + draining - stopped + placed - least) <= 0:
            return Pace(min(fewest, staying + placed), draining - stopped)
        stopped, fewest = stopped + more, min(fewest, max(least, staying))
    return Pace(fewest, 0)
