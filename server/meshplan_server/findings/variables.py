"""Rules about the variables that a job refers to."""

import posixpath
import re
from collections.abc import Iterator

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_WARNING
from meshplan.v1.plan_pb2 import REMEDY_EDIT_FIRST, REMEDY_UNSPECIFIED
from meshplan_server.admission import AdmittedJob
from meshplan_server.base.remembered import remembered
from meshplan_server.base.spelling import Guesses, did_you_mean, suggest
from meshplan_server.base.text import quote
from meshplan_server.findings.rules import At, Concern, Fix, rule
from meshplan_server.hcl import HclError
from meshplan_server.hcl.problems import LimitError
from meshplan_server.nomad import environment
from meshplan_server.nomad.versions import NEWEST, OLDEST_WITH_OWN_RULES
from meshplan_server.task_start import texts
from meshplan_server.task_start.group import GroupStart, TaskStart
from meshplan_server.task_start.references import CONFIG_FUNCTIONS, Outcome, Unknown
from meshplan_server.task_start.unfilled import Place
from meshplan_server.task_start.variables import Presence

_CONSEQUENCES = {
    Outcome.FAILS: "so the task cannot start",
    Outcome.MAY_FAIL: "so the task starts only if the Nomad client's own environment has it",
    Outcome.STAYS_TEXT: "so the reference stays as text",
    Outcome.IS_EMPTY: "so it gets an empty string",
}
# What a service manager or a login usually gives the Nomad client.
_USUAL_ON_A_CLIENT = re.compile(
    r"(?i)PATH|HOME|USER|LOGNAME|SHELL|PWD|LANG|TERM|HOSTNAME|TE?MP(?:DIR)?|\w+_HOME|\w*PROXY"
    r"|USERNAME|USERPROFILE|COMPUTERNAME|SYSTEMROOT|WINDIR|PROGRAM\w+|CONSUL_\w+|VAULT_\w+"
)
_INSTEAD = {
    Place.META: "move it to the task's env",
    Place.PATH: "write the value out",
    Place.TEMPLATE: 'give it a NAME in the env block, and read that with {{ env "NAME" }}',
    Place.GROUP_SERVICE: "move the service into the task that has the secret",
    Place.NOMAD_CHECK: "write the value out",
    Place.CHECK_BODY: "write the value out",
}
_MOST_LISTED = 6
_FOR_A_SHELL = 'for a shell, write $NAME with no braces, or "$$${" for each "${" that it needs'
_BARE_NAME = re.compile(r"(?<![$\\])\$([A-Za-z_][A-Za-z0-9_]*)")
_SHELLS = (
    "sh",
    "bash",
    "ash",
    "dash",
    "zsh",
    "ksh",
    "fish",
    "su",
    "pwsh",
    "powershell",
    "envsubst",
)


def _concern(unknown: Unknown, group: GroupStart, why: str, fix: str) -> Concern:
    task = unknown.at.task
    owner = f" of task {quote(task.read(group.job).name)}" if task else ""
    consequence = _CONSEQUENCES[unknown.outcome]
    message = f"{unknown.where}{owner} reads {quote(unknown.name)}, {why}, {consequence}"
    is_certain = unknown.outcome is Outcome.FAILS and _knows_the_client(group)
    severity = SEVERITY_ERROR if is_certain else SEVERITY_WARNING
    remedy = REMEDY_EDIT_FIRST if unknown.outcome is Outcome.FAILS else REMEDY_UNSPECIFIED
    at = At(unknown.at, offset=unknown.offset)
    return Concern(at, message, Fix(fix, remedy=remedy), severity=severity)


def _knows_the_client(group: GroupStart) -> bool:
    return OLDEST_WITH_OWN_RULES <= group.target.version <= NEWEST


@remembered
def _guesses(_: AdmittedJob) -> Guesses:
    return Guesses()


def _nearest(unknown: Unknown, group: GroupStart) -> str:
    """A name that shares a long prefix such as NOMAD_PORT_ is near only if the rest is."""
    if not _guesses(group.side.admitted).allow((unknown.at, unknown.name)):
        return ""
    names = unknown.variables.names(in_env=unknown.in_env)
    family = re.match(r"NOMAD_(?:[A-Z]+_)*(?:ADDR|IP|PORT|META)_", unknown.name)
    kin = [name for name in names if family and name.startswith(family[0])]
    # A task's only port is most likely the one meant. Another upstream is another service.
    is_upstream = unknown.name.startswith(environment.UPSTREAM_PREFIX)
    if len(kin) == 1 and not is_upstream:
        return f"did you mean {quote(kin[0])}?"
    if family and kin:
        rests = [name.removeprefix(family[0]) for name in kin]
        rest = suggest(unknown.name.removeprefix(family[0]), rests)
        if is_upstream and not rest:
            return ""
        listed = ", ".join(map(quote, rests[:_MOST_LISTED]))
        return f"did you mean {quote(family[0] + rest)}?" if rest else f"end it in one of {listed}"
    return did_you_mean(unknown.name, names)


def _remedy(unknown: Unknown, group: GroupStart) -> str:
    name = unknown.name
    if _is_set_later(unknown):
        return "env is filled in before templates are rendered: set this value in the template too"
    if not unknown.at.task and name in ("NOMAD_TASK_NAME", "NOMAD_TASK_DIR", "NOMAD_SECRETS_DIR"):
        return "a group's service has no task: write the value out"
    if name.startswith("secret."):
        return _other_secret_block(unknown)
    if name == "NOMAD_MEMORY_MAX_LIMIT":
        return "set memory_max in the task's resources, or use NOMAD_MEMORY_LIMIT"
    if name.startswith(("meta.", "attr.")):
        return "env[...] has no values of the node: write the name alone between ${ and }"
    if nearest := _nearest(unknown, group):
        return nearest
    if name.startswith(("NOMAD_", "node.")):
        return "declare the port or meta key that it stands for, or remove the reference"
    if "config" in unknown.at.in_task[:1]:
        return f"set it in the task's env; {_FOR_A_SHELL}"
    if unknown.at.task:
        return "set it in the task's env, or write the value out"
    return "write the value out"


def _other_secret_block(unknown: Unknown) -> str:
    block = unknown.name.split(".")[1]
    if nearest := suggest(block, sorted(unknown.variables.secret_blocks)):
        return f"did you mean {quote(unknown.name.replace(f'.{block}', f'.{nearest}', 1))}?"
    return f"add a secret block named {quote(block)} to the task"


@rule("unknown-variable-reference", SEVERITY_ERROR, SEVERITY_WARNING)
def unknown_variable_reference(group: GroupStart) -> Iterator[Concern]:
    """The job refers to a run-time variable that nothing sets.

    A task has Nomad's own variables, its `env`, its `secret` blocks, and what its templates with
    `env = true` set. What any other name does depends on where it stands:

    - In `config`, the task fails, even if the file writes it as `$${NAME}`. That is an error.
    - In `env`, a service or an artifact, the reference stays as text. That is a warning.
    - In a template, `env "NAME"` is empty. That is a warning.

    raw_exec, exec and java tasks also see the Nomad client's own environment, so for them only a
    missing `NOMAD_*` name is an error. `attr.*` and `meta.*` depend on the node, and are not
    reported here.
    """
    for unknown in group.unknown_variables:
        if unknown.name.startswith(environment.UPSTREAM_PREFIX):
            continue
        if unknown.outcome is not Outcome.MAY_FAIL or not _USUAL_ON_A_CLIENT.fullmatch(
            unknown.name
        ):
            why = "which is not set yet" if _is_set_later(unknown) else "which the job does not set"
            yield _concern(unknown, group, why, _remedy(unknown, group))


def _is_set_later(unknown: Unknown) -> bool:
    return unknown.in_env and unknown.name in unknown.variables.from_templates.names


@rule("variable-not-filled-in", SEVERITY_WARNING)
def variable_not_filled_in(group: GroupStart) -> Iterator[Concern]:
    """A variable is set, but is read in a place where Nomad does not fill it in.

    - `${secret...}` is filled into the task's `env`, `config` and services, and into an artifact's
      source, options and headers. It stays as text in `meta`, in a group's service, in a template,
      and in the destination of a template or an artifact. A template's `env` finds no secret.
    - With `provider = "nomad"`, a check's path, method and headers get only the group's variables,
      even if the service is a task's.
    - Nothing is filled into a check's `body`.
    """
    for name, text, place, offset, is_empty in group.unfilled_variables():
        owner = f" of task {quote(text.at.task.read(group.job).name)}" if text.at.task else ""
        consequence = _CONSEQUENCES[Outcome.IS_EMPTY if is_empty else Outcome.STAYS_TEXT]
        message = (
            f"{text.where}{owner} reads {quote(name)}, which is not filled into {place.value},"
            f" {consequence}"
        )
        yield Concern(At(text.at, offset=offset), message, Fix(_INSTEAD[place]))


@rule("unknown-upstream-variable", SEVERITY_WARNING, SEVERITY_ERROR)
def unknown_upstream_variable(group: GroupStart) -> Iterator[Concern]:
    """The job uses a `NOMAD_UPSTREAM_*` variable, and its group has no such upstream.

    In `config` that fails the task. Elsewhere Nomad leaves the reference as it is written, and a
    template gets an empty string; that is an error only if this update takes the upstream away.
    """
    for unknown in group.unknown_variables:
        if unknown.name.startswith(environment.UPSTREAM_PREFIX):
            was_set = group.previous and unknown.name in group.previous.anywhere.job_variables
            why = (
                "but this update takes that upstream away"
                if was_set
                else "but its group has no such upstream"
            )
            fix = _nearest(unknown, group) or "add the upstream, or remove the reference"
            concern = _concern(unknown, group, why, fix)
            yield concern._replace(severity=SEVERITY_ERROR) if was_set else concern


@rule("invalid-interpolation", SEVERITY_ERROR)
def invalid_interpolation(group: GroupStart) -> Iterator[Concern]:
    """A string in `config` has a `${...}` or `%{...}` that the client cannot read.

    The client takes every string there for an HCL template once more. So a shell's
    `${NAME:-default}`, or a format such as curl's `%{http_code}`, fails the task even when the job
    file has escaped it once.
    """
    for task in group.tasks:
        for (where, at, text), parsed in task.config_texts:
            subject = f"task {quote(task.task.name)} cannot start: {where}"
            if isinstance(parsed, LimitError):
                continue
            if isinstance(parsed, HclError):
                signs = [sign for sign in "$%" if f"{sign}{{" in text]
                marks = " or ".join(f"{sign}{{...}}" for sign in signs)
                escapes = " and ".join(f'"{sign * 3}{{" for a "{sign}{{"' for sign in signs)
                fix = f"write {escapes} that is meant for the program, since it is read twice"
                yield Concern(At(at), f"{subject} has a {marks} that is not HCL", Fix(fix))
                continue
            for name in (name for name in parsed.functions if name not in CONFIG_FUNCTIONS):
                fix = did_you_mean(name, CONFIG_FUNCTIONS) or "compute the value in a template"
                message = f"{subject} calls {quote(name)}, which a client does not have"
                yield Concern(At(at), message, Fix(fix))


@rule("unexpanded-variable", SEVERITY_WARNING)
def unexpanded_variable(group: GroupStart) -> Iterator[Concern]:
    """An argument has a `$NAME` with no braces, and no shell is there to expand it.

    Nomad fills in only `${NAME}`, and starts the command directly. It is reported for the names of
    the task's own variables, unless the command line has a shell in it.
    """
    for task in group.tasks:
        if "args" in task.task.config:
            yield from _unexpanded(task)


def _unexpanded(task: TaskStart) -> Iterator[Concern]:
    words = list(texts.of_config(task.task, task.at, ("entrypoint", "command", "args")))
    bare = [(word, name) for word in words for name in _BARE_NAME.findall(word.text)]
    if any(map(_may_be_a_shell, (word.text for word in words))):
        return
    for word, name in bare:
        variables = task.variables
        is_own = variables.presence(name) is Presence.SET or name in variables.from_templates.names
        if is_own or name.startswith("NOMAD_"):
            message = (
                f"{word.where} of task {quote(task.task.name)} passes {quote('$' + name)} as"
                " plain text, since no shell is there to expand it"
            )
            yield Concern(At(word.at), message, Fix(f"write ${{{name}}}, which Nomad fills in"))


def _may_be_a_shell(word: str) -> bool:
    program = posixpath.basename(word).removesuffix(".exe")
    return program in _SHELLS or program.endswith(".sh") or word in ("-c", "-ec", "-lc", "/c")
