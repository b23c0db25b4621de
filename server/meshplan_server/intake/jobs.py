"""Takes the jobs of a request through reading, admission and validation, and reports problems."""

from collections.abc import Iterable
from typing import Any, NamedTuple, TypeVar

from meshplan import InvalidInputError
from meshplan.v1 import input_pb2
from meshplan.v1.diagnostic_pb2 import Diagnostic
from meshplan.v1.runbook_pb2 import Revert
from meshplan_server import jobspec
from meshplan_server.admission import AdmittedJob, admit, admit_again, as_kept
from meshplan_server.base.problems import Problem, bad_input, has_errors
from meshplan_server.base.source import Span, export_span
from meshplan_server.findings.remedies.costs import weighed_problem
from meshplan_server.hcl.unrendered.conditions import Conditions
from meshplan_server.intake.packs import keep_pack_meta
from meshplan_server.intake.reverts import check_versions
from meshplan_server.jobspec import WrittenJob
from meshplan_server.jobspec.templates import conditions_for
from meshplan_server.masking import Masker
from meshplan_server.nomad.target import Target
from meshplan_server.nomad.versions import HOW_FAR_KNOWN, NEWEST, Trait
from meshplan_server.schema import paths
from meshplan_server.schema.paths import Path
from meshplan_server.validation import validate, validate_update

MAX_DIAGNOSTICS = 200
_LONGEST_QUOTED_LINE = 240
_UNKNOWN_NAMES = ("unknown-field", "unknown-argument", "unknown-block", "unknown-function")
_WITHHELD = (
    "the job in Nomad has a problem, whose details are shown only to a caller who may read it"
)
_Place = TypeVar("_Place", Span | None, Path)


class JobPair(NamedTuple):
    """The two sides of an update. At least one is there."""

    current: AdmittedJob | None
    desired: AdmittedJob | None


class Intake:
    """Collects the diagnostics of one request. `name` is always the request's field."""

    def __init__(
        self, masker: Masker, conditions: Conditions | None = None, *, revert: Revert | None = None
    ) -> None:
        """With `revert`, the desired job is a stored version, and so is not the caller's own."""
        self.masker, self._revert = masker, revert
        self.conditions = conditions  # under which a template is read
        self.diagnostics: list[Diagnostic] = []

    def raise_errors(self) -> None:
        if has_errors(self.diagnostics):
            raise InvalidInputError(self.diagnostics)

    def read(self, given: input_pb2.JobInput, name: str, submission: int = 0) -> WrittenJob:
        written = jobspec.read(given, submission, self.conditions)
        written.is_reverted_to = name == "desired" and self._revert is not None
        written.is_desired = name == "desired" and not written.is_reverted_to
        self.masker.learn(written)
        # A variable file holds nothing but values, any of which may be a secret.
        unquotable = {file.name for file in given.file.variable_files}
        for problem in _errors_first(written.problems)[:MAX_DIAGNOSTICS]:
            diagnostic = self._add(problem, problem.at, name)
            if diagnostic.range.file in unquotable:
                diagnostic.source_line = ""
        return written

    def submitted(
        self, written: WrittenJob, target: Target, name: str, submission: int = 0
    ) -> AdmittedJob | None:
        """The job as the target would store it, if it can be read; see `diagnostics` for errors."""
        if target.version > NEWEST:
            self._say_how_far_is_known(name)
        if written.inputs and target.has(Trait.ERROR_MESSAGE_IS_A_SENTENCE):
            for problem in written.inputs.unfinished_sentences[:MAX_DIAGNOSTICS]:
                self._add(problem, problem.at, name)
        if not written.is_readable:
            return None
        admitted = (admit_again if written.is_reverted_to else admit)(written, target, submission)
        problems = [*admitted.problems, *validate(admitted)]
        self._add_problems((weighed_problem(one, admitted) for one in problems), admitted, name)
        return admitted

    def running(self, written: WrittenJob, target: Target, name: str) -> AdmittedJob | None:
        """The same for a job that runs now, which is taken as it is if it came from a server."""
        if written.is_stored and written.is_readable:
            return as_kept(written, target)
        return self.submitted(written, target, name)

    def read_running(
        self, given: input_pb2.JobInput, target: input_pb2.Target, name: str
    ) -> AdmittedJob | None:
        """Reads a job that runs now, on its own. See `diagnostics` for errors."""
        written = self.read(given, name)
        return self.running(written, target_of(target, written, None), name)

    def one_running(
        self, given: input_pb2.JobInput, target: input_pb2.Target, name: str
    ) -> AdmittedJob:
        admitted = self.read_running(given, target, name)
        self.raise_errors()
        assert admitted
        return admitted

    def pair(
        self,
        current: input_pb2.JobInput | None,
        desired: input_pb2.JobInput | None,
        given_target: input_pb2.Target,
    ) -> JobPair:
        if current is None and desired is None:
            cause = "the request has neither a current nor a desired job"
            raise bad_input("desired", "missing-job", cause)
        if current is not None and desired is not None:
            self.conditions = conditions_for(current, desired)
        old = None if current is None else self._within_limits(current, "current")
        new = None if desired is None else self._within_limits(desired, "desired", submission=1)
        if self._revert is not None:
            self.raise_errors()
            check_versions(self._revert, old, new)
        if old and new:
            keep_pack_meta(old, new)
        target = target_of(given_target, old, new)
        before = self.running(old, target, "current") if old else None
        after = self.submitted(new, target, "desired", submission=1) if new else None
        return self.checked(before, after)

    def checked(self, before: AdmittedJob | None, after: AdmittedJob | None) -> JobPair:
        """Raises InvalidInputError unless Nomad would take the one as an update of the other."""
        if before and after:
            after.share_templates(before)
            refusals = validate_update(before.job, after.job)
            certain = (one for one in refusals if not before.rests_on_a_stand_in(one.at))
            self._add_problems((weighed_problem(one, before) for one in certain), after, "desired")
        self.raise_errors()
        return JobPair(before, after)

    def _say_how_far_is_known(self, name: str) -> None:
        for diagnostic in self.diagnostics:
            is_about_a_name = diagnostic.input == name and diagnostic.code in _UNKNOWN_NAMES
            if is_about_a_name and not diagnostic.message.endswith(HOW_FAR_KNOWN):
                diagnostic.message += f"; {HOW_FAR_KNOWN}"

    def _within_limits(
        self, given: input_pb2.JobInput, name: str, submission: int = 0
    ) -> WrittenJob:
        """The other side is most likely as large, so the refusal does not wait for it."""
        written = self.read(given, name, submission)
        if written.is_past_a_limit:
            self.raise_errors()
        return written

    def _add_problems(
        self, problems: Iterable[Problem[Path]], admitted: AdmittedJob, name: str
    ) -> None:
        # One written field can give rise to several, as a group's restart does in every task.
        reported: set[tuple[str, Path]] = set()
        for problem in _errors_first(problems):
            if admitted.rests_on_a_stand_in(problem.at, problem.message):
                continue
            written_at = admitted.provenance(problem.at).written_at
            if (problem.message, written_at) in reported:
                continue
            reported.add((problem.message, written_at))
            diagnostic = self._add(problem, admitted.written.positions.span(written_at), name)
            found = paths.is_set(admitted.written.job, written_at)
            if found or paths.is_set(admitted.job, written_at.parent):
                job = admitted.written.job if found else admitted.job
                paths.export(job, written_at, diagnostic.path)
                self._masker_of(name).scrub(diagnostic.path)
            if len(reported) == MAX_DIAGNOSTICS:
                return

    def _add(self, problem: Problem[Any], span: Span | None, name: str) -> Diagnostic:
        diagnostic = Diagnostic(severity=problem.severity, code=problem.code, input=name)
        self.diagnostics.append(diagnostic)
        if (masker := self._masker_of(name)).private:
            diagnostic.message = _WITHHELD
            return diagnostic
        if span:
            export_span(span, diagnostic.range)
            diagnostic.source_line = _quotable_line(span, diagnostic.range.line, masker)
        # After the line, which may tell that a word of the message is a secret.
        diagnostic.message = masker.sentence(problem.message)
        diagnostic.fix = masker.sentence(problem.fix)
        return diagnostic

    def _masker_of(self, name: str) -> Masker:
        is_the_callers = name == "desired" and self._revert is None
        return self.masker.of_desired if is_the_callers else self.masker


def target_of(given: input_pb2.Target, old: WrittenJob | None, new: WrittenJob | None) -> Target:
    """A current job that came from the server tells what the request leaves unsaid."""
    stored = old.job if old and old.is_stored else None
    return Target(given, stored, new.job if new and not new.is_stored else None)


def _quotable_line(span: Span, number: int, masker: Masker) -> str:
    line = span.source.line(number)
    if len(line) > _LONGEST_QUOTED_LINE:
        return ""
    # What makes a line secret may be the flag before it or a block around it.
    context, indent, depth = [], _indent(line), 0
    for above in range(number - 1, max(number - 200, 0), -1):
        text = span.source.line(above)[:_LONGEST_QUOTED_LINE]
        depth += sum(map(text.count, "}]")) - sum(map(text.count, "{["))
        opens, depth = depth < 0, max(depth, 0)
        if opens or above == number - 1 or (text.strip() and _indent(text) < indent):
            context.append(text)
            indent = min(indent, _indent(text)) if text.strip() else indent
    return line if masker.may_quote(line, context) else ""


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _errors_first(problems: Iterable[Problem[_Place]]) -> list[Problem[_Place]]:
    """So that no number of warnings can crowd them out."""
    return sorted(problems, key=lambda problem: not problem.is_error)
