"""Local values, which may refer to one another in any order."""

from collections.abc import Sequence
from heapq import heappop, heappush

from meshplan.v1.diagnostic_pb2 import SEVERITY_WARNING
from meshplan_server.base.problems import FileProblem, Problem

from .bodies import Attribute
from .context import Context, evaluate
from .operators import STEPS_PER_FAILURE
from .problems import HclError, LimitError, quoted


def settle_locals(definitions: Sequence[Attribute], context: Context) -> None:
    """Evaluates every definition into `context.locals`.

    Nomad tries them in turn and puts each that fails at the back of the queue. The order shows,
    through `try`, so it is kept here. But a definition that missed another local is queued again
    only once that local has a value, which keeps a long chain linear.
    """
    _note_names(definitions, context)
    queue = [(0, position) for position in range(len(definitions))]  # by attempts made
    waiting: dict[str, list[tuple[int, int]]] = {}
    failures: dict[int, tuple[int, FileProblem]] = {}
    while queue:
        attempts, position = heappop(queue)
        definition = definitions[position]
        context.missed_locals.clear()
        try:
            context.spend(STEPS_PER_FAILURE if attempts else 0)
            context.locals[definition.name] = evaluate(definition.expression, definition.scope)
            _warn_of_fallbacks(context)
        except LimitError as failure:
            context.report(failure.at(definition.value_span).problem)
            return
        except HclError as failure:
            failures[position] = (attempts + 1, failure.problem)
            for name, _ in context.missed_locals:
                waiting.setdefault(name, []).append((attempts + 1, position))
            continue
        context.unsettled_locals.discard(definition.name)
        for attempts, position in waiting.pop(definition.name, ()):
            if position in failures and failures[position][0] == attempts:
                del failures[position]
                heappush(queue, (attempts, position))

    # A local that only waits for a broken one is no news. If all are waiting, it is a cycle.
    problems = [problem for _, (_, problem) in sorted(failures.items())]
    causes = [problem for problem in problems if problem.code != "local-cycle"]
    for problem in causes or _cycle(definitions, failures, waiting):
        context.report(problem)


def _cycle(
    definitions: Sequence[Attribute],
    failures: dict[int, tuple[int, FileProblem]],
    waiting: dict[str, list[tuple[int, int]]],
) -> list[FileProblem]:
    """The failure of one definition that lies on a cycle, and does not just lead to one."""
    if not failures:
        return []
    failed = {definitions[position].name: position for position in failures}
    awaited = {
        position: failed[name]
        for name, waiters in waiting.items()
        for _, position in waiters
        if name in failed
    }
    position, seen = min(failures), set()
    while position not in seen and position in awaited:
        seen.add(position)
        position = awaited[position]
    return [failures[position][1]]


def _note_names(definitions: Sequence[Attribute], context: Context) -> None:
    for definition in definitions:
        if definition.name in context.unsettled_locals:
            message = f"the local {quoted(definition.name)} is defined again, and Nomad keeps one"
            fix = "remove or rename one of the two"
            context.report(
                Problem("local-redefined", definition.name_span, message, fix, SEVERITY_WARNING)
            )
        context.unsettled_locals.add(definition.name)


def _warn_of_fallbacks(context: Context) -> None:
    for name, span in context.missed_locals:
        if span:
            message = f"the local {quoted(name)} has no value yet, which counts as a failure here"
            fix = "define it in an earlier locals block; within one block Nomad's order is random"
            context.warn("local-not-ready", message, span, fix)
