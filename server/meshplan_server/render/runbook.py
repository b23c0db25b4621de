"""A plan's runbook, as numbered steps whose commands can be copied."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from meshplan.v1.runbook_pb2 import RunbookStep
from meshplan_server.base.text import plural
from meshplan_server.render import words
from meshplan_server.render.escapes import fenced
from meshplan_server.render.lines import Line, Tone

_THEN_PLAN = ", and then plan again to see it in effect"
_HOW_TO_GO_ON = (
    "Go on only if a step has succeeded. `nomad job run` returns when the job's deployment has"
    " ended, unless it has -detach."
)
_MOST_UNFOLDED_STEPS = 20


class _Entry(NamedTuple):
    stage: str  # the heading of the stage that the step opens, if there are several
    label: str
    command: str


def _entries(steps: Sequence[RunbookStep]) -> Iterator[_Entry]:
    last, stage = steps[-1].stage, 0
    for number, step in enumerate(steps, 1):
        heading = f"stage {step.stage} of {last}" if step.stage > stage and last > 1 else ""
        stage = step.stage
        whose = f"{words.job(step.job)}: " if step.HasField("job") else ""
        yield _Entry(heading, f"{number}. {whose}{step.description}", step.command)


def runbook_lines(steps: Sequence[RunbookStep], afterwards: str = _THEN_PLAN) -> Iterator[Line]:
    if not steps:
        return
    yield []
    yield [("to run", Tone.STRONG), f"{afterwards}:"]
    if steps[-1].stage:
        yield [(f"  {_HOW_TO_GO_ON}", Tone.QUIET)]
    for stage, label, command in _entries(steps):
        if stage:
            yield [(f"  {stage}", Tone.INFO)]
        yield [f"  {label}"]
        if command:
            yield [f"     {command}"]


def runbook_markdown(steps: Sequence[RunbookStep], afterwards: str = _THEN_PLAN) -> str:
    """A runbook as one block, which is shown whole or not at all: a part of it could do harm."""
    lines: list[str] = []
    for stage, label, command in _entries(steps):
        lines += filter(None, (f"# {stage}" if stage else "", f"# {label}", command))
    block = fenced(map(words.printable, lines), "sh")
    if len(steps) > _MOST_UNFOLDED_STEPS:
        count = plural(len(steps), "step")
        block = f"<details><summary>{count}</summary>\n\n{block}\n\n</details>"
    how = f". {_HOW_TO_GO_ON}" if steps[-1].stage else ""
    return f"**To run**{afterwards}{how}\n\n{block}"
