"""Reads files and values as the planner does, for a caller that must look before it asks."""

from collections.abc import Iterator

from meshplan import InvalidInputError
from meshplan.v1.input_pb2 import FileQuery, JobFile, JobInput, Masking
from meshplan.v1.route_pb2 import TraefikSettings
from meshplan_server import jobspec
from meshplan_server.findings import catalog
from meshplan_server.intake import traefik
from meshplan_server.jobspec import templates
from meshplan_server.masking import Masker
from meshplan_server.pipeline import not_checked


def finding_codes() -> Iterator[str]:
    return catalog.all_codes()


def suppressible_codes() -> Iterator[str]:
    """The codes of the findings, and then those of the entries of `not_checked`."""
    yield from finding_codes()
    yield from not_checked.CODES
    from meshplan_server.cluster import facts  # a search that has ended never loads the table

    for row in facts.FACTS.values():
        yield from (row.code, *(row.code_by_cause or {}).values())
    from meshplan_server.audit import omissions

    yield from omissions.SUPPRESSIBLE_CODES


def file_queries(given: JobInput) -> list[FileQuery]:
    """The files that the job looks for, found or not, as ParseJob would list them."""
    return list(jobspec.read(given).file_queries)


def template_expressions(file: JobFile) -> tuple[str, list[str]]:
    """The language in which the planner reads a template, and what its placeholders say."""
    return templates.expressions_in(file)


def traefik_mistakes(settings: TraefikSettings) -> Iterator[tuple[str, str]]:
    """Each key whose value the planner refuses, with the message that it would give."""
    return traefik.mistakes(settings)


def is_key_pattern(pattern: str) -> bool:
    """Whether the planner accepts it in `Masking.key_patterns`."""
    try:
        Masker(options=Masking(key_patterns=[pattern]))
    except InvalidInputError:
        return False
    return True
