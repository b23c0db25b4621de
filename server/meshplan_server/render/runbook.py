"""A plan's runbook, as numbered steps whose commands can be copied."""

from collections.abc import Iterator, Sequence

from meshplan.v1.runbook_pb2 import RunbookStep
from meshplan_server.render.escapes import code, fenced
from meshplan_server.render.lines import Line, Tone
from meshplan_server.render.words import printable


def runbook_lines(steps: Sequence[RunbookStep]) -> Iterator[Line]:
    if steps:
        yield []
        yield [("to run", Tone.STRONG), ", and then plan again to see it in effect:"]
    for number, step in enumerate(steps, 1):
        yield [f"  {number}. {step.description}"]
        if step.command:
            yield [f"     {step.command}"]


def runbook_markdown(steps: Sequence[RunbookStep], job_name: str = "") -> str:
    """A runbook as one block, which is shown whole or not at all: a part of it could do harm."""
    lines = (
        printable(line)
        for number, step in enumerate(steps, 1)
        for line in (f"# {number}. {step.description}", step.command)
        if line
    )
    whose = f" for {code(job_name)}" if job_name else ""
    return f"**To run**{whose}, and then plan again to see it in effect\n\n{fenced(lines, 'sh')}"
