"""Runs cases side by side, each on a server that does nothing else meanwhile.

Room that is freed anywhere wakes every blocked evaluation, so cases about room cannot share one.
"""

import threading
from contextlib import ExitStack
from http.client import HTTPException

from tests.lab import recording, tools
from tests.lab.nomad_lab import Lab, NomadError

_ATTEMPTS = 4


class MovedError(Exception):
    """The cluster was not at rest, as can happen on a busy machine, so the case is run again."""


def record_each(run, cases, at_a_time, config=""):
    """Yields the record that `run(lab, empty, case)` makes of each case, in order.

    `empty` is the saved state of a new server. A case that Nomad refuses, or that never comes to
    rest, is recorded as undecided.
    """
    tools.require_isolated_network()
    mine = threading.local()
    idle = [Lab(tools.NOMAD, nodes=0, config=config) for _ in range(min(at_a_time, len(cases)))]

    def run_on_own_server(case):
        if not hasattr(mine, "lab"):
            mine.lab = labs.enter_context(idle.pop())
            mine.empty = mine.lab.save()
        for _ in range(_ATTEMPTS):
            try:
                return run(mine.lab, mine.empty, case)
            except MovedError as error:
                cause = str(error)
            except (NomadError, TimeoutError) as error:
                return {"id": case["id"], "undecided": str(error)}
            except (OSError, HTTPException, StopIteration):
                # The server has crashed. Its log says why.
                print(case["id"], mine.lab.log.read_text()[-6000:], flush=True)
                mine.lab.kill(and_erase=True)
                mine.lab.launch()
                cause = "the server crashes"
        return {"id": case["id"], "undecided": cause}

    with ExitStack() as labs:
        yield from recording.in_threads(run_on_own_server, cases, at_a_time)
