"""Tells which template language a job file is written in, if any."""

import enum
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice

from meshplan_server.base.file_names import JINJA_SUFFIXES, is_named_as_a_template
from meshplan_server.base.source import Source
from meshplan_server.hcl.body_parser import BodyParser
from meshplan_server.hcl.context import Context
from meshplan_server.hcl.files import Files
from meshplan_server.hcl.problems import HclError

from . import marks
from .branches import MOST_MARKS, parse
from .marks import Mark, Role
from .surroundings import COMMENTS, TEXT, Surroundings, Within


class Evidence(enum.IntEnum):
    NONE = enum.auto()
    FAINT = enum.auto()  # the text of a template block often has the same
    WEAK = enum.auto()  # a plain job may have the same text
    NOT_HCL = enum.auto()  # it is strong if the file is not HCL, and weak if it is
    SENSELESS = enum.auto()  # a plain job with this text may be HCL, but would make no sense


_Placed = tuple[Mark, Within]
_MOST_TEXT = 200_000  # a template shows what it is long before that
# The marks of these can leave a file valid HCL and still be unmistakable.
_MAY_LOOK_LIKE_HCL = (marks.JINJA, marks.LEVANT, marks.GO, marks.SEARCH_AND_REPLACE)
_NOMADS_OWN = re.compile(r"(?<![\w.])(?:NOMAD_|(?:attr|node|meta|var|local|secret)\.|env\[)")
_SHELL_DEFAULT = re.compile(r"\w++:[-=?+]")
_FREE_NAME = re.compile(r"(?<![\w.])[A-Za-z_][\w-]*+(?!\s*\()")
_GO_EXPRESSION = re.compile(
    r'\(?(?:\.[A-Za-z_]|\$\w*\.[A-Za-z_]|[a-z]\w*\s++(?:["`(]|\.[A-Za-z_]|\$\w*\.[A-Za-z_]))'
)
# How a line begins whose string is a name or a number, and so no text for another program.
_SETTING = re.compile(
    r"[ \t]*+(?:(?:image|count|cpu|memory|datacenters|region|namespace|name|static) *+= *+\[?"
    r'|(?:job|group|task) ++)"[^"]*+'
)
# A call of one of the functions with which a job's own template blocks look something up.
_LOOKUP = re.compile(r'(?<![\w.$])(?:env|key\w*|nomad[A-Z]\w*|secrets?|services?)\s++\\?["`(]')
_LABEL_BEFORE_A_SEQUENCE = re.compile(r'(?m)^[ \t]*+\w++[ \t]++"[^"$\n]*+(?=\$\{)')
_TEMPLATE_BLOCK_IN_BRACKETS = re.compile(r'left_delimiter\s*=\s*"\[\["')


def language_of(source: Source, possible: Collection[str]) -> str:
    """Empty for a plain job. Weak evidence counts only for the languages that are `possible`."""
    if source.name.endswith(JINJA_SUFFIXES) or marks.JINJA_HEADER.match(source.text):
        return marks.JINJA
    if is_named_as_a_template(source.name):
        possible = marks.LANGUAGES
    is_hcl = _is_hcl(source)
    tried = (*possible, *_MAY_LOOK_LIKE_HCL) if is_hcl else marks.LANGUAGES
    placed = {one: list(_placed(source, one)) for one in marks.LANGUAGES if one in tried}
    evidence = {one: _evidence(source, one, found) for one, found in placed.items()}
    shown = [one for one in evidence if evidence[one] is not Evidence.NONE]
    if marks.ENVSUBST in shown and _are_all_upper_case(placed.get(marks.TERRAFORM, [])):
        shown.sort(key=lambda one: one == marks.TERRAFORM)
    if marks.GO in shown and "{%" not in source.text:  # some of Go's actions look like Jinja's
        shown.sort(key=lambda one: one == marks.JINJA)
    strong = [one for one in shown if evidence[one] >= Evidence.NOT_HCL]
    weak = [one for one in shown if one in possible]
    weak.sort(key=lambda one: evidence[one] is Evidence.FAINT)
    if is_hcl:
        # A file that may be a plain job is never made an error by taking it for a template.
        strong = [one for one in strong if evidence[one] is Evidence.SENSELESS]
        return next((one for one in (*strong, *weak) if _is_well_formed(source, one)), "")
    return next(iter((*strong, *weak)), "")


def may_be_a_template(source: Source, possible: Collection[str]) -> bool:
    """If not, the file is a plain job or is not HCL at all. This is quicker than `language_of`."""
    return (
        is_named_as_a_template(source.name)
        or bool(marks.JINJA_HEADER.match(source.text))
        or any(
            _evidence(source, one, list(_placed(source, one))) is not Evidence.NONE
            for one in {*possible, *_MAY_LOOK_LIKE_HCL}
        )
    )


def _is_hcl(source: Source) -> bool:
    try:
        BodyParser(source, Context(Files())).file()
    except HclError:
        return False
    return True


def _is_well_formed(source: Source, language: str) -> bool:
    try:
        parse(source, language)
    except HclError:
        return False
    return True


def _are_all_upper_case(placed: list[_Placed]) -> bool:
    """Terraform's placeholders look like those of envsubst, but are seldom named so."""
    return all(mark.role is Role.VALUE and mark.words.isupper() for mark, _ in placed)


def _placed(source: Source, language: str) -> Iterator[_Placed]:
    """The marks that the file would have in this language, each with what it stands in."""
    surroundings, done = Surroundings(), 0
    with suppress(HclError):  # the marks before a mistake are evidence all the same
        for mark in islice(marks.LANGUAGES[language](source), MOST_MARKS):
            if mark.start > _MOST_TEXT:
                return
            surroundings.feed(source.text[done : mark.start])
            if (within := surroundings.innermost.within) not in COMMENTS:
                yield mark, Within.QUOTES if within is Within.SEQUENCE else within
            surroundings.feed({Role.VALUE: "x", Role.LITERAL: mark.words}.get(mark.role, ""))
            done = mark.end


def _evidence(source: Source, language: str, placed: list[_Placed]) -> Evidence:
    if language == marks.LEVANT:
        return _of_levant(source.text, placed)
    if language == marks.GO:
        return _of_go(source.text, placed)
    if language != marks.SEARCH_AND_REPLACE:  # whose "${{NAME}}" looks like the others' marks
        placed = [one for one in placed if not _is_in_dollar_braces(source.text, one[0])]
    if language in _MAY_LOOK_LIKE_HCL and any(_is_in_a_setting(source.text, one) for one in placed):
        return Evidence.SENSELESS
    others = (Role.VALUE, Role.LITERAL, Role.COMMENT)
    directives = [at for mark, at in placed if mark.role not in others or mark.words == "raw"]
    if any(language == marks.JINJA or within not in TEXT for within in directives):
        return Evidence.NOT_HCL
    values = [one for one in placed if one[0].role is Role.VALUE]
    if language == marks.TERRAFORM and any(map(_is_nomads_own, values)):
        return Evidence.NONE  # in Terraform's template, these would be written with "$${"
    if language == marks.TERRAFORM and any(_SHELL_DEFAULT.match(one.words) for one, _ in values):
        return Evidence.NONE
    values = [one for one in values if not _is_nomads_own(one)]
    values = [one for one in values if _FREE_NAME.search(marks.without_strings(one[0].words))]
    # HCL takes no "${" in a label, so that one is as good as outside a string.
    labels = {found.end() for found in _LABEL_BEFORE_A_SEQUENCE.finditer(source.text)}
    outside = [mark for mark, within in values if within not in TEXT or mark.start in labels]
    if outside and not _are_slips(source.text, outside):
        return Evidence.SENSELESS if language == marks.SEARCH_AND_REPLACE else Evidence.NOT_HCL
    if language == marks.JINJA and {within for _, within in values} == {Within.HEREDOC}:
        return Evidence.FAINT
    return Evidence.WEAK if values or directives else Evidence.NONE


def _of_levant(text: str, placed: list[_Placed]) -> Evidence:
    """Square brackets are also those of a shell's tests, of TOML and of lists in lists."""
    places = {
        within
        for mark, within in placed
        if _GO_EXPRESSION.match(mark.words) or mark.role in (Role.END, Role.COMMENT)
    }
    if _TEMPLATE_BLOCK_IN_BRACKETS.search(text):
        return Evidence.NONE
    if places - {Within.HEREDOC}:
        return Evidence.SENSELESS
    return Evidence.FAINT if places else Evidence.NONE


def _of_go(text: str, placed: list[_Placed]) -> Evidence:
    """The text of a job's own template blocks is in this language too, and so shows nothing."""
    for mark, within in placed:
        is_telling = within not in TEXT or _is_in_a_setting(text, (mark, within))
        if is_telling and marks.GO_ACTION.match(text, mark.start + len("{{")):
            # To look something up outside a template block is a common mistake in a plain job.
            return Evidence.WEAK if _LOOKUP.search(mark.words) else Evidence.SENSELESS
    return Evidence.NONE


def _is_in_a_setting(text: str, placed: _Placed) -> bool:
    mark, within = placed
    before = text[max(mark.start - 200, 0) : mark.start].rpartition("\n")[2]
    return mark.role is Role.VALUE and within is Within.QUOTES and bool(_SETTING.fullmatch(before))


def _is_in_dollar_braces(text: str, mark: Mark) -> bool:
    return "${{" in text[max(mark.start - 1, 0) : mark.start + len("${{")]


def _is_nomads_own(placed: _Placed) -> bool:
    return bool(_NOMADS_OWN.search(marks.without_strings(placed[0].words)))


def _are_slips(text: str, values: list[Mark]) -> bool:
    """Whether each names a variable of the job, as `count = ${n}` does in place of `var.n`."""
    declared = set(re.findall(r'(?m)^variable\s+"?([\w-]+)', text))
    defaults = {found.end() for found in re.finditer(r"\bdefault[ \t]*=[ \t]*", text)}
    return all(mark.words in declared and mark.start not in defaults for mark in values)
