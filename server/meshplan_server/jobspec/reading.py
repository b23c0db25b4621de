"""From a request's JobInput to a job as it was written."""

import codecs
from dataclasses import dataclass, field

from meshplan.v1.diagnostic_pb2 import SEVERITY_WARNING, Assumption
from meshplan.v1.input_pb2 import File, FileQuery, JobFile, JobInput
from meshplan.v1.job_pb2 import Job
from meshplan_server import hcl
from meshplan_server.base.encoding import REPLACEMENT, DecodedFile, bytes_of
from meshplan_server.base.problems import FileProblem, Problem
from meshplan_server.base.source import Source, Span
from meshplan_server.hcl.context import Context
from meshplan_server.hcl.unrendered.conditions import Conditions
from meshplan_server.jobspec import from_hcl, limits, templates
from meshplan_server.jobspec.json_marks import Trace, looks_like_json
from meshplan_server.jobspec.positions import NOWHERE, Positions
from meshplan_server.jobspec.unknowns import Unknowns
from meshplan_server.nomad.services import restore_namespaces
from meshplan_server.schema.paths import ROOT, Path


@dataclass
class WrittenJob:
    """A job before admission. If any problem is an error, `job` is incomplete."""

    job: Job = field(default_factory=Job)
    positions: Positions = NOWHERE
    problems: list[FileProblem] = field(default_factory=list)
    file_queries: list[FileQuery] = field(default_factory=list)
    is_api_json: bool = False
    has_volatile_values: bool = False
    traces: set[Trace] = field(default_factory=set)
    unknowns: Unknowns | None = None  # set if it was read with stand-ins, or empty defaults
    inputs: Context | None = None  # the variables, locals and calls of an HCL file
    assumptions: list[Assumption] = field(default_factory=list)
    file: JobFile | None = None  # what it was read from, unless it was given as a typed job
    is_desired: bool = False  # the caller wants it submitted; any other job may be the cluster's
    is_reverted_to: bool = False  # it is a stored version, which Nomad is to submit again itself

    def span(self, path: Path, offset: int | None = None) -> Span | None:
        """Where a field is written, or the character at `offset` within its text."""
        exact = None if offset is None else self.positions.span_in_text(path, offset)
        return exact or self.positions.span(path)

    @property
    def has_stand_ins(self) -> bool:
        return bool(self.unknowns and self.unknowns.has_stand_ins)

    @property
    def is_stored(self) -> bool:
        return bool(self.job.status)

    @property
    def is_public(self) -> bool:
        """Whether the reader of a reply has the text that the job was read from."""
        return (
            self.file.public if self.file and self.file.HasField("public") else not self.is_stored
        )

    @property
    def is_past_a_limit(self) -> bool:
        return any(one.is_error and one.code == "limit-exceeded" for one in self.problems)

    @property
    def is_readable(self) -> bool:
        return not any(problem.is_error for problem in self.problems)


def read(given: JobInput, submission: int = 0, conditions: Conditions | None = None) -> WrittenJob:
    """Values that differ on every run get a stand-in, which differs with `submission` (0 or 1).

    `conditions` choose the branches of a template; see `templates.conditions_for`.
    """
    if given.HasField("job"):
        excess = limits.excess_of_message(given.job) or limits.excess_of_plan(given.job)
        return (
            WrittenJob(problems=[limits.refusal(excess, None)]) if excess else WrittenJob(given.job)
        )
    written = _read_text(given, submission, conditions, may_be_broken=False)
    is_plain = given.file.HasField("stand_ins") and not written.has_stand_ins
    if is_plain and any(one.code in ("syntax", templates.NOT_FOLLOWED) for one in written.problems):
        return _read_text(given, submission, conditions, may_be_broken=True)  # it may be a template
    return written


def _read_text(
    given: JobInput, submission: int, conditions: Conditions | None, *, may_be_broken: bool
) -> WrittenJob:
    written = WrittenJob()
    decoded: list[DecodedFile] = []
    try:
        if not given.HasField("file"):
            raise hcl.HclError(Problem("missing-job", None, "neither a file nor a job was given"))
        written.file = file = given.file
        decoded.append(_decode(file, written))
        source = decoded[0].source
        if file.HasField("stand_ins"):
            written.unknowns, wanted = Unknowns(file.stand_ins, conditions), file.stand_ins
            if filled := templates.filled_in(
                source, wanted, conditions, may_be_broken=may_be_broken
            ):
                written.unknowns.stand_ins.read_as(source := filled)
        _read_file(file, source, decoded, written, submission)
    except hcl.HclError as error:
        written.problems.append(error.problem)
    if written.unknowns:
        written.unknowns.settle(written)
    if damage := [problem for file in decoded if (problem := file.damage())]:
        spoiled = REPLACEMENT.encode() in written.job.SerializeToString()
        if spoiled or not written.is_readable:
            written.problems = damage
    if excess := limits.excess_of_plan(written.job):
        refusal = limits.refusal(excess, written.positions.span(ROOT))
        return WrittenJob(problems=[refusal], file=written.file)
    return written


def _read_file(
    file: JobFile, source: Source, decoded: list[DecodedFile], written: WrittenJob, submission: int
) -> None:
    """Fills in `written`, and adds to `decoded`, which has the job file, each var file it reads."""
    document = None
    if looks_like_json(source.text):
        from meshplan_server.jobspec import from_json

        document = from_json.load(source)
        if decoded[0].data.startswith(codecs.BOM_UTF8):
            cause = "the file starts with a byte order mark, which Nomad refuses in JSON"
            written.problems.append(_refused_by_nomad(source, cause))
    if document is None or from_json.is_hcl_syntax(document):
        decoded += [_decode(values, written) for values in file.variable_files]
        _read_hcl(file, source, [values.source for values in decoded[1:]], written, submission)
    else:
        decoder = from_json.JsonDecoder(source, document)
        written.job, written.positions, written.is_api_json = decoder.job, decoder.positions, True
        written.problems += decoder.problems
        if written.is_stored:
            written.traces = decoder.traces
            restore_namespaces(written.job)


def _read_hcl(
    file: JobFile,
    source: Source,
    variable_files: list[Source],
    written: WrittenJob,
    submission: int,
) -> None:
    files = hcl.Files(
        {sent.name: bytes_of(sent) for sent in file.files},
        working_directory=file.working_directory or None,
        home_directory=file.home_directory or None,
    )
    document = hcl.load(
        source,
        variables=dict(sorted(file.variables.items())),
        environment=dict(sorted(file.environment_variables.items())),
        variable_files=variable_files,
        files=files,
        later_submission=bool(submission),
        stand_ins=written.unknowns.stand_ins if written.unknowns else None,
    )
    written.inputs = document.context
    if document.job:
        if excess := limits.excess_of_text(document.job):
            raise hcl.HclError(limits.refusal(excess, document.job.span))
        written.job, written.positions = from_hcl.decode(document.job, document.context.problems)
    written.has_volatile_values = document.context.saw_volatile
    written.problems += document.context.problems
    written.file_queries = [FileQuery(path=path) for path in files.paths_wanted]
    written.file_queries += [
        FileQuery(path=path, pattern=glob) for path, glob in files.globs_wanted
    ]


def _decode(file: JobFile | File, written: WrittenJob) -> DecodedFile:
    name, content = file.name or "job", bytes_of(file)
    if len(content) > limits.MAX_FILE_BYTES:
        start = Span(Source(name, ""), 0, 0)
        message = f"the file is larger than {limits.MAX_FILE_BYTES // 2**20} MiB"
        raise hcl.HclError(Problem("limit-exceeded", start, message))
    decoded = DecodedFile(name, content)
    if decoded.encoding != "UTF-8":
        cause = "the file is saved as UTF-16, which Nomad refuses"
        written.problems.append(_refused_by_nomad(decoded.source, cause))
    return decoded


def _refused_by_nomad(source: Source, cause: str) -> FileProblem:
    fix = "save it as UTF-8 with no byte order mark"
    return Problem("nomad-refuses-encoding", Span(source, 0, 0), cause, fix, SEVERITY_WARNING)
