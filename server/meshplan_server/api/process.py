"""Sets the garbage collector for a process that does nothing but plan."""

import atexit
import gc


def collect_rarely() -> None:
    """Makes the collector run seldom, because a plan frees nearly all by reference counting.

    The threshold is above the number of objects that imports create, so a small plan has no pass.
    """
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # which spares the pass at the exit, when all memory goes anyway
