"""From the text of a job file to its job block."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from meshplan_server.base.source import Source, Span

from .bodies import Attribute, Block, Body
from .body_parser import BodyParser
from .context import Context, Scope
from .files import Files
from .json_body import JsonBody
from .json_parser import JsonParser
from .local_values import settle_locals
from .native_body import NativeBody
from .problems import HclError
from .stand_ins import StandIns
from .text import check_text
from .variables import Variables

_NOTHING: Mapping[str, str] = MappingProxyType({})
_STEPS_PER_ITEM = 4  # so that parsing and evaluation cannot each take the whole time allowed
_TOP_LEVEL_BLOCKS = {"job": 1, "variable": 1, "variables": 0, "locals": 0}


class Document(NamedTuple):
    """A job file. Reading the job's bodies may append more problems to its context."""

    context: Context
    job: Block | None  # None if an error stopped the loading


def load(
    source: Source,
    *,
    variables: Mapping[str, str] = _NOTHING,
    environment: Mapping[str, str] = _NOTHING,
    variable_files: Sequence[Source] = (),
    files: Files | None = None,
    later_submission: bool = False,
    stand_ins: StandIns | None = None,
) -> Document:
    """Parses a job file, settles its variables and locals, and finds its job. Never raises.

    A variable takes the last of: its default, `environment` (the `NOMAD_VAR_*` values, by the
    variable's name), each of `variable_files` in turn, and `variables` (the `-var` values).
    With `later_submission`, functions such as `uuidv4` give other stand-ins than without.
    """
    context = Context(Files() if files is None else files)
    context.is_later_submission = later_submission
    context.stand_ins = stand_ins
    root = _parse(source, context)
    value_files = [_parse(file, context) for file in variable_files]
    if root is None or None in value_files:
        return Document(context, None)

    inputs = Variables(context)
    definitions: list[Attribute] = []
    jobs: list[Block] = []
    for block in root.known_content((), _TOP_LEVEL_BLOCKS)[1]:
        if block.type == "job":
            jobs.append(block)
        elif block.type == "locals":
            definitions += block.body.assignments()
        elif block.type == "variable":
            inputs.declare(block)
        else:
            inputs.declare_each(block)

    if stand_ins:
        stand_ins.note_job(jobs[0].span if jobs else None)
    inputs.assign_texts(environment, must_be_declared=False)
    for body in filter(None, value_files):
        inputs.assign_file(body)
    inputs.assign_texts(variables, must_be_declared=True)
    inputs.settle()
    # After an error, the locals would fail for want of the same values.
    if definitions and not context.has_errors:
        settle_locals(definitions, context)

    if not jobs and not context.has_errors:
        fix = 'write job "name" { ... }'
        context.error("missing-job", "the file has no job block", Span(source, 0, 0), fix)
    for extra in jobs[1:]:
        fix = "put each job in a file of its own"
        context.error("duplicate-block", "a file can hold only one job", extra.span, fix)
    return Document(context, None if context.has_errors else jobs[0])


def _parse(source: Source, context: Context) -> Body | None:
    scope, items_left = Scope(context, source), context.items_left
    body: Body
    try:
        check_text(source.text)
        # Nomad looks past spaces for the brace, but not past tabs, line breaks or a BOM.
        if source.text.lstrip(" ").startswith("{"):
            body = JsonBody(JsonParser(source, context).file(), scope)
        else:
            body = NativeBody(BodyParser(source, context).file(), scope)
        context.spend(_STEPS_PER_ITEM * (items_left - context.items_left))
    except HclError as failure:
        context.report(failure.at(Span(source, 0, 0)).problem)
        return None
    return body
