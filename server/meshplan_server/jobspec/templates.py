"""Reads a job file that is a template, and tells its own errors from those of not rendering it."""

import re
from functools import cache
from itertools import islice

from meshplan.v1.input_pb2 import JobFile, JobInput, StandIns
from meshplan_server.base.encoding import DecodedFile, bytes_of
from meshplan_server.base.file_names import is_named_as_a_template
from meshplan_server.base.problems import FileProblem, Problem
from meshplan_server.base.source import Source, Span
from meshplan_server.hcl import HclError
from meshplan_server.hcl.unrendered import branches, filling
from meshplan_server.hcl.unrendered.conditions import Conditions, Version, showing_the_edits
from meshplan_server.hcl.unrendered.detection import language_of, may_be_a_template
from meshplan_server.hcl.unrendered.filling import Filled, Spot
from meshplan_server.hcl.unrendered.marks import LANGUAGES, Role, without_strings
from meshplan_server.jobspec import limits
from meshplan_server.jobspec.json_marks import looks_like_a_json_object
from meshplan_server.schema.table import all_blocks

NOT_FOLLOWED = "template-not-followed"
_MARK_OF_ERB = "<%"
_WHITE_SPACE = re.compile(r"\s*+")
_WRITTEN_AS_THEY_ARE = (Role.LITERAL, Role.COMMENT)
_HOW_TO_CHECK_IT = "to check it, plan with --render-with and the command that renders it"


def filled_in(
    source: Source, wanted: StandIns, conditions: Conditions | None, *, may_be_broken: bool
) -> Filled | None:
    """The HCL that is made of a template, or None for a plain job. Raises HclError.

    With `may_be_broken`, the file is parsed to find templates that show only in not being HCL.
    Without it, a file with no other sign of a template is taken to be a plain job.
    """
    if not (language := _language(source, wanted, may_be_broken=may_be_broken)):
        return None
    parts, chosen = branches.parse(source, language), (conditions or Conditions()).copy()
    return filling.fill(source, language, parts, chosen, _single_blocks())


def conditions_for(current: JobInput, desired: JobInput) -> Conditions | None:
    """The conditions under which to read two versions of a template, so that their edits show."""
    try:
        old = _version(current.file)
        new = _version(desired.file) if old else None
    except HclError:
        return None  # reading that version reports it
    return showing_the_edits(old, new) if old and new else None


def expressions_in(file: JobFile) -> tuple[str, list[str]]:
    """The language of a template, and the words of its placeholders and directives.

    Both are empty for a plain job, and for a template that its own program would refuse.
    """
    source = DecodedFile(file.name, bytes_of(file)).source
    try:
        language = _language(source, file.stand_ins, may_be_broken=True)
        marks = islice(LANGUAGES[language](source), branches.MOST_MARKS) if language else ()
        return language, [one.words for one in marks if one.role not in _WRITTEN_AS_THEY_ARE]
    except HclError:
        return "", []


def in_another_language(problems: list[FileProblem]) -> list[FileProblem]:
    """The same problems, unless one shows a template in a language that meshplan does not read."""
    for error in problems:
        if error.code == "syntax" and (at := error.at):
            line = at.source.line(at.source.position(at.start)[0])
            code = without_strings(line).partition("#")[0]
            is_plain = not isinstance(at.source, Filled)
            is_named_so = is_plain and is_named_as_a_template(at.source.name) and "{{" in code
            if is_named_so or _MARK_OF_ERB in code:
                message = "this is a template in a language that meshplan does not read"
                return [Problem(NOT_FOLLOWED, at, message, _HOW_TO_CHECK_IT)]
    return problems


def own_problems(problems: list[FileProblem], filled: Filled) -> list[FileProblem]:
    """The problems that the rendered job would have too.

    If there are errors, but none of that kind, one of the code `NOT_FOLLOWED` takes their place.
    """
    causes = [_cause_in_the_template(one, filled) if one.is_error else None for one in problems]
    own = [one for one, cause in zip(problems, causes, strict=True) if not cause]
    if any(one.is_error for one in own):
        return own
    return next(([cause] for cause in causes if cause), own)


def _language(source: Source, wanted: StandIns, *, may_be_broken: bool) -> str:
    named = [wanted.template] if wanted.template else wanted.possible_templates
    if not set(named) <= LANGUAGES.keys():
        message = f"a template's language is one of {', '.join(LANGUAGES)}"
        raise HclError(Problem("invalid-value", None, message))
    if wanted.template or looks_like_a_json_object(source.text):
        return wanted.template
    return language_of(source, named) if may_be_broken or may_be_a_template(source, named) else ""


def _version(file: JobFile) -> Version | None:
    content = bytes_of(file)
    if not file.HasField("stand_ins") or len(content) > limits.MAX_FILE_BYTES:
        return None
    source = DecodedFile(file.name, content).source
    # Only directives have conditions, and only Terraform's need a parser to be told from HCL.
    language = _language(source, file.stand_ins, may_be_broken="%{" in source.text)
    return Version(source.text, branches.parse(source, language)) if language else None


@cache
def _single_blocks() -> frozenset[str]:
    """The names of the blocks that stand at most once, wherever they stand."""
    fields = [field for block in all_blocks() for field in block.fields if field.as_block]
    repeated = {field.hcl for field in fields if field.is_block and not field.is_single}
    return frozenset(field.hcl for field in fields) - repeated


def _cause_in_the_template(error: FileProblem, filled: Filled) -> FileProblem | None:
    """Says why the template cannot be followed, if that may be what the error comes from."""
    at = error.at
    if not at or at.source is not filled or error.code == "limit-exceeded":
        return None
    in_code = [spot for spot in filled.spots if not spot.is_in_text]
    if error.code == "missing-job":
        writer = next((spot for spot in in_code if spot.writers or "job" in spot.left_out), None)
        if writer or filled.statements:
            return _not_followed(filled, writer, "a directive or a helper writes its job block")
        return None
    if error.code == "syntax":
        return _cause_of_a_syntax_error(at, filled, in_code)
    within = (spot for spot in in_code if spot.word and at.start <= spot.start < at.end)
    if placeholder := next(within, None):
        cause = "a placeholder gives a name or a type that must be known to read the job"
        return _not_followed(filled, placeholder, cause)
    return None


def _cause_of_a_syntax_error(at: Span, filled: Filled, in_code: list[Spot]) -> FileProblem | None:
    is_an_open_block = filled.text[at.start : at.end] == "{" and not filled.is_balanced
    near = next((spot for spot in in_code if _may_cause(spot, at)), None)
    if near and not is_an_open_block:
        cause = "what a placeholder or directive writes decides how its line is read"
        return _not_followed(filled, near, cause)
    if filled.has_unbalanced_branches:
        directive = next((spot for spot in in_code if not spot.word), None)
        cause = "its branches open and close blocks, and the conditions decide which fit"
        return _not_followed(filled, directive, cause)
    return None


def _may_cause(spot: Spot, error: Span) -> bool:
    """Whether a mark is near enough to a syntax error to be its cause.

    That is the same line. For a mark within an expression, it is also the next that is not blank.
    """
    text = error.source.text
    if spot.word and spot.end > spot.start and not spot.is_between_items:
        # It is read as a value, so only an error right at it can come from what it writes.
        return spot.start <= error.start <= spot.end and not text.startswith(",", error.start)
    for offset in (spot.start, spot.end):
        start, end = sorted((offset, error.start))
        is_next = not spot.is_between_items and _WHITE_SPACE.fullmatch(text, start, end)
        if is_next or text.find("\n", start, end) < 0:
            return True
    return False


def _not_followed(filled: Filled, spot: Spot | None, cause: str) -> FileProblem:
    at = Span(filled, spot.start, spot.end if spot.word else spot.start) if spot else None
    message = f"this {filled.language} template cannot be followed without its values: {cause}"
    return Problem(NOT_FOLLOWED, at or Span(filled, 0, 0), message, _HOW_TO_CHECK_IT)
