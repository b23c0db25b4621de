"""Rules about what a template does when the client renders it."""

from collections.abc import Callable, Iterable, Iterator

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_INFO, SEVERITY_WARNING
from meshplan_server.base.spelling import did_you_mean
from meshplan_server.base.text import quote
from meshplan_server.findings.rules import At, Concern, Fix, rule
from meshplan_server.nomad.job_types import is_batch
from meshplan_server.plan.analysis import GroupAnalysis
from meshplan_server.plan.group_version import shared_tasks
from meshplan_server.task_start import (
    lookup_slips,
    template_files,
    template_output,
    template_reads,
    template_text,
)
from meshplan_server.task_start.group import GroupStart
from meshplan_server.task_start.templates import TaskTemplate, TemplateFault, templates_of

# Those that a client of any release and system reports in `os.signals`.
_SIGNALS = """ABRT ALRM BUS CHLD CONT FPE HUP ILL INT IO IOT KILL NULL PIPE PROF QUIT SEGV STOP SYS
    TERM TRAP TSTP TTIN TTOU URG USR1 USR2 WINCH XCPU XFSZ"""
_SIGNAL_NAMES = tuple(f"SIG{name}" for name in _SIGNALS.split())
_SPREAD_ENOUGH = 60  # seconds of splay, which an author sets only to keep restarts apart


def _with_text(group: GroupStart) -> list[TaskTemplate]:
    return [template for template in group.templates if template.parsed]


def _each(
    templates: Iterable[TaskTemplate], check: Callable[[TaskTemplate], Iterator[TemplateFault]]
) -> Iterator[Concern]:
    """A fault that a template repeats is given once, so that it crowds out no other."""
    for template in templates:
        seen = set()
        for fault in check(template):
            if fault.message not in seen:
                seen.add(fault.message)
                yield Concern.of(fault)


@rule("invalid-template", SEVERITY_ERROR, SEVERITY_WARNING, does_harm=True)
def invalid_template(group: GroupStart) -> Iterator[Concern]:
    """A template cannot be parsed or rendered, so its task fails.

    The usual cause is another language's braces, such as Prometheus's `{{ $labels.job }}`. An
    unknown function or variable fails even in a branch that never runs. A wrong argument, such as a
    malformed query or a value of the wrong type, fails only when it is reached, and is a warning if
    that depends on data.
    """
    return _each(_with_text(group), template_text.failures)


@rule("invalid-env-template", SEVERITY_ERROR, SEVERITY_WARNING, does_harm=True)
def invalid_env_template(group: GroupStart) -> Iterator[Concern]:
    """A template with `env = true` writes a line that Nomad cannot read, so its task fails.

    Each line must be `NAME=value`, a comment or blank. A dash in a name and an unmatched quote
    fail. It is a warning if only some renderings write the line, or if an action in the line could
    write the quote that is missing.
    """
    return _each(_with_text(group), template_text.env_refusals)


@rule("unusable-template-path", SEVERITY_ERROR)
def unusable_template_path(group: GroupStart) -> Iterator[Concern]:
    """A template's `source` cannot be read or its `destination` written, so its task fails.

    A source is a file on the client, not one beside the job. It is reported if no artifact,
    payload, other task or sticky disk can have put it there, and if `data` is set as well.
    """
    return map(Concern.of, template_files.unusable_paths(group.side))


@rule("template-read-fails", SEVERITY_WARNING, SEVERITY_ERROR, does_harm=True)
def template_read_fails(group: GroupStart) -> Iterator[Concern]:
    """A template asks for something that it will not get, so its task may never start.

    - It reads Vault, and the task has no `vault` block. A PKI engine's certificates, as in `secret
      "pki/cert/ca"`, need none.
    - The name that it looks up has `${NOMAD_...}` in it, which Nomad does not fill in there.
    - It reads a Nomad variable at a path that is not valid. This is an error if every rendering
      reads it.
    - It calls `file` with a relative path, a path inside the container, or the path of a file that
      nothing writes. The client reads on the host. This too is an error if it is certain.
    """
    yield from _each(_with_text(group), template_reads.never_answered)
    yield from _each(_with_text(group), template_files.unreadable_files)


@rule("template-renders-wrongly", SEVERITY_WARNING)
def template_renders_wrongly(group: GroupStart) -> Iterator[Concern]:
    """A template renders without an error, but not to what its author meant.

    - A field such as `{{ .Name }}` outside `with` and `range` is written as `<no value>`, and
      `{{ range .Alerts }}` writes nothing. Nor does a `define` that is meant for another program.
    - `sprig_regexMatch` is false for every text if its pattern is malformed.
    - An action between the wrong delimiters is written as plain text, and so is `${NOMAD_...}`.
      These two are not reported in scripts, or for programs that are known to fill them in.
    """
    return _each(_with_text(group), template_output.misrenderings)


@rule("vault-token-expires", SEVERITY_WARNING)
def vault_token_expires(group: GroupStart) -> Iterator[Concern]:
    """A template keeps reading Vault with a token that Nomad does not renew.

    `allow_token_expiration` suits a task that needs Vault only at its start. A template reads again
    for as long as the task runs, unless it has `once = true`.
    """
    return _each(_with_text(group), template_reads.expiring_token)


@rule("template-needs-permission", SEVERITY_INFO, SEVERITY_WARNING)
def template_needs_permission(group: GroupStart) -> Iterator[Concern]:
    """A template works only if the cluster has been set up to allow it.

    With ACLs on, a task needs a policy to read the Nomad variables of another job, group or task.
    By default a client also refuses some template functions, and any path outside the task's folder
    and `alloc`. It is a warning if such a path looks like a mistake, as a variable's does that is
    one character away from the task's own.
    """
    yield from _each(group.templates, template_files.outside_sandbox)
    yield from _each(_with_text(group), template_files.files_outside_sandbox)
    yield from _each(_with_text(group), template_text.disabled_functions)
    yield from map(
        Concern.of, lookup_slips.variables_of_others(group.side, group.answers_to_lookups)
    )


@rule("template-not-checked", SEVERITY_INFO)
def template_not_checked(group: GroupStart) -> Iterator[Concern]:
    """A template is too large or too deeply nested for meshplan to check.

    Nomad has no such limit, so the template may be fine. No other finding is given for it.
    """
    return _each(_with_text(group), template_text.unchecked)


@rule("unknown-signal", SEVERITY_WARNING, does_harm=True)
def unknown_signal(group: GroupStart) -> Iterator[Concern]:
    """A `change_signal` or `kill_signal` names no real signal, so the group cannot be placed.

    The server turns each signal of a group into a constraint on the node's `os.signals`, and no
    node meets this one.
    """
    for one in group.tasks:
        task = one.task
        signals = [(task.kill_signal, one.at.child("kill_signal"))] if task.kill_signal else []
        if task.vault.change_mode == "signal":
            signals.append((task.vault.change_signal, one.at.child("vault", "change_signal")))
        for index, block in enumerate(task.templates):
            if block.change_mode == "signal":
                at = one.at.child("templates", index, "change_signal")
                signals.append((block.change_signal, at))
        for name, at in signals:
            if name.strip() not in _SIGNAL_NAMES:
                message = (
                    f"task {quote(task.name)} needs the signal {quote(name)}, which no node has, "
                    "so it cannot be placed"
                )
                fix = did_you_mean("SIG" + name.upper().removeprefix("SIG"), _SIGNAL_NAMES)
                yield Concern(At(at), message, Fix(fix or 'name a signal, such as "SIGHUP"'))


@rule("template-restarts-all", SEVERITY_INFO)
def template_restarts_all(group: GroupAnalysis) -> Iterator[Concern]:
    """From this update on, a change in the cluster's data restarts all of a group's instances.

    With `change_mode = "restart"`, which is the default, each client restarts its task within
    `splay` of the change. The `update` block has no say, and nothing waits for health. It is said
    once, when an edit gives a running task its first such template.
    """
    old, new = group.update.old, group.update.new
    if not (old and new and group.update.own) or is_batch(new.job):
        return
    if new.group.count < 2 and new.job.type != "system":
        return
    names = {now.name for was, now in shared_tasks(old, new) if was.templates != now.templates}

    names -= {one.task.name for one in templates_of(old) if template_reads.restarting_read(one)}
    for template in templates_of(new):
        is_sudden = template.block.splay.seconds < _SPREAD_ENOUGH
        if (
            template.task.name in names
            and is_sudden
            and (read := template_reads.restarting_read(template))
        ):
            names.remove(template.task.name)
            what = (
                f"restarts all instances together when what {quote(read.call.function)} reads "
                'changes, since its change_mode is "restart"'
            )
            fix = f'set splay = "{_SPREAD_ENOUGH}s" or more to spread the restarts'
            if not template.block.env:
                fix += (
                    ', or set change_mode = "signal" and a change_signal if the program can reload'
                    " the file"
                )
            yield Concern.of(template.fault(read.call.offset, what, fix))
