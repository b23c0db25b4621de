"""Small readers over the public API, shared by these tests."""

from typing import Any

from meshplan_server.base.problems import Problem
from meshplan_server.base.source import Source
from meshplan_server.hcl import Attribute, HclError, load
from meshplan_server.hcl.bodies import Body
from meshplan_server.hcl.conversion import to_string
from meshplan_server.hcl.document import Document
from meshplan_server.hcl.plain import to_plain

BLOCK_LABELS = {"group": 1, "task": 1, "config": 0, "env": 0, "meta": 0}


def load_text(text: str, **options: Any) -> Document:
    return load(Source("job.nomad.hcl", text), **options)


def job_with(expression: str, prelude: str = "") -> str:
    return f'{prelude}\njob "j" {{\n  a = {expression}\n}}\n'


def first_attribute(document: Document) -> Attribute:
    if document.job is None:
        raise HclError(next(problem for problem in document.context.problems if problem.is_error))
    return document.job.body.content({})[0][0]


def value_of(expression: str, prelude: str = "", **options: Any) -> Any:
    return to_plain(first_attribute(load_text(job_with(expression, prelude), **options)).value())


def read_job(text: str, **options: Any) -> tuple[dict[str, Any], list[Problem]]:
    """Evaluates a whole job. Blocks are listed under their type, with `label` as a key."""
    document = load_text(text, **options)
    content = _read_body(document.job.body, document.context.problems) if document.job else {}
    return content, document.context.problems


def errors_in(text: str, **options: Any) -> list[Problem]:
    return [problem for problem in read_job(text, **options)[1] if problem.is_error]


def marked(problem: Problem) -> str:
    """The text that a problem points at."""
    assert problem.at is not None
    return problem.at.source.text[problem.at.start : problem.at.end]


def _read_body(body: Body, problems: list[Problem]) -> dict[str, Any]:
    attributes, blocks = body.content(BLOCK_LABELS)
    content = _values(attributes, to_plain, problems)
    for block in blocks:
        if block.type == "config":
            inner = {key: value for key, value, _, _ in block.body.free_form()}
        elif block.type in ("env", "meta"):
            inner = _values(block.body.attributes(), to_string, problems)
        else:
            inner = {"label": "/".join(block.labels), **_read_body(block.body, problems)}
        if not isinstance(content.get(block.type), list):
            content[block.type] = []
        content[block.type].append(inner)
    return content


def _values(attributes: Any, convert: Any, problems: list[Problem]) -> dict[str, Any]:
    values = {}
    for attribute in attributes:
        try:
            values[attribute.name] = convert(attribute.value())
        except HclError as failure:
            problems.append(failure.at(attribute.value_span).problem)
    return values
