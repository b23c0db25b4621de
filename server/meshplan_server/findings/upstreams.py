"""Rules about the NOMAD_UPSTREAM_* variables, which are fixed when an allocation starts."""

from collections.abc import Iterator

from meshplan.v1.connect_pb2 import Upstream
from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_INFO, SEVERITY_WARNING
from meshplan.v1.plan_pb2 import ACTION_REPLACE
from meshplan_server.base.remembered import remembered
from meshplan_server.base.text import quote
from meshplan_server.findings import inputs
from meshplan_server.findings.not_in_effect import unmet
from meshplan_server.findings.remedies import refreshing
from meshplan_server.findings.rules import At, Concern, rule
from meshplan_server.nomad import environment
from meshplan_server.plan.analysis import GroupAnalysis
from meshplan_server.plan.group_version import GroupVersion
from meshplan_server.plan.needs import Consumer
from meshplan_server.schema.paths import Path
from meshplan_server.task_start.mentions import Mention, mentions

_FIXED = "is fixed when the allocation starts"
_OPEN_ISSUE = "this is Nomad issue 6459, which no release fixes"


def upstreams_of(side: GroupVersion | None) -> dict[str, tuple[Upstream, Path]]:
    """By destination. Of several with one destination, the variables speak of the last."""
    found = {}
    for index, service in enumerate(side.group.services if side else ()):
        for position, upstream in enumerate(service.connect.sidecar_service.proxy.upstreams):
            assert side
            at = side.at.child("services", index, "connect", "sidecar_service", "proxy")
            found[upstream.destination_name] = upstream, at.child("upstreams", position)
    return found


@remembered
def _mentioned(side: GroupVersion) -> dict[str, list[tuple[int, str, str, Mention]]]:
    """By variable: each mention's place among all, its task, the variable, and the mention."""
    found: dict[str, list[tuple[int, str, str, Mention]]] = {}
    every = ((name, one) for name, task in side.tasks.items() for one in mentions(side, task))
    for place, (task, mention) in enumerate(every):
        if hit := mention.among(side.anywhere.job_variables):
            found.setdefault(hit, []).append((place, task, hit, mention))
    return found


def _readers(side: GroupVersion, names: set[str]) -> dict[str, list[tuple[str, Mention]]]:
    """For each task that speaks of any of the variables, which and where."""
    found: dict[str, list[tuple[str, Mention]]] = {}
    hits = (hit for name in names for hit in _mentioned(side).get(name, ()))
    for _, task, name, mention in sorted(hits):
        found.setdefault(task, []).append((name, mention))
    return found


def _read_by(readers: dict[str, list[tuple[str, Mention]]], state: str) -> list[str]:
    lines = []
    for task, hits in readers.items():
        owner = f"task {quote(task)}: " if len(readers) > 1 else ""
        lines += [
            f"{owner}{mention.where} reads ${{{name}}}, which {state}" for name, mention in hits
        ]
    return list(dict.fromkeys(lines))


def _tasks(names: list[str]) -> str:
    return f"{'tasks' if len(names) > 1 else 'task'} {', '.join(map(quote, names))}"


@rule("stale-upstream-address", SEVERITY_WARNING, SEVERITY_ERROR, inputs=[inputs.versions])
def stale_upstream_address(group: GroupAnalysis) -> Iterator[Concern]:
    """An upstream moves to another port, and running tasks keep its old address.

    Nomad updates the proxy in place, but a task's `NOMAD_UPSTREAM_*` variables, and whatever is
    built from them, are fixed when its allocation starts. Restarting the task does not help. It is
    an error if the job mentions a variable that goes stale, and a warning otherwise, since the
    program may still read one. An edit of the group's `meta` in the same update ends it.
    """
    if not unmet(group, Consumer.ENVIRONMENT) or not (side := group.update.new):
        return
    olds, news = upstreams_of(group.update.old), upstreams_of(side)
    by_port = {one.local_bind_port: name for name, (one, _) in reversed(news.items())}
    for name, (new, at) in news.items():
        if name not in olds or olds[name][0].local_bind_port == new.local_bind_port:
            continue
        was, now = (environment.upstream_variables(one) for one in (olds[name][0], new))
        readers = _readers(side, {variable for variable in now if was[variable] != now[variable]})
        port = olds[name][0].local_bind_port
        heir = by_port.get(port)
        there = f"which now leads to {quote(heir)}" if heir else "where nothing listens any more"
        fix = refreshing.refresh(group, ACTION_REPLACE)
        place = At(at.child("local_bind_port"))
        if readers:
            message = f"{_tasks(list(readers))} will keep calling 127.0.0.1:{port}, {there}"
            yield Concern(
                place, message, fix, [*_read_by(readers, _FIXED), _OPEN_ISSUE], SEVERITY_ERROR
            )
        else:
            message = (
                f"running tasks keep 127.0.0.1:{port} as the address of {quote(name)}, {there}"
            )
            stale = (
                f"{next(iter(now))} {_FIXED}; the job does not mention it, but a program may"
                " read it"
            )
            yield Concern(place, message, fix, [stale, _OPEN_ISSUE])


@rule("missing-upstream-variable", SEVERITY_INFO, SEVERITY_WARNING, inputs=[inputs.versions])
def missing_upstream_variable(group: GroupAnalysis) -> Iterator[Concern]:
    """A new upstream works at once, but running tasks do not get its variables.

    The proxy listens on the new port after the update. `NOMAD_UPSTREAM_*` for it appear only in a
    new allocation, which matters only to a task that reads them. It is a warning if the job
    mentions one.
    """
    if not unmet(group, Consumer.ENVIRONMENT) or not (side := group.update.new):
        return
    olds = upstreams_of(group.update.old)
    for name, (upstream, at) in upstreams_of(side).items():
        if name not in olds:
            variables = environment.upstream_variables(upstream)
            readers = _readers(side, set(variables))
            message = (
                f"the proxy gains upstream {quote(name)}, but running tasks will not have"
                f" {next(iter(variables))}"
            )
            fix = refreshing.refresh(group, ACTION_REPLACE)
            if readers:
                yield Concern(
                    At(at), message, fix, _read_by(readers, "stays unset"), SEVERITY_WARNING
                )
            else:
                yield Concern(At(at), message, fix.after(refreshing.IF_A_TASK_NEEDS_IT))


@rule("leftover-upstream-variable", SEVERITY_INFO, inputs=[inputs.versions])
def leftover_upstream_variable(group: GroupAnalysis) -> Iterator[Concern]:
    """An upstream is removed, and running tasks keep its variables.

    They go on naming a port on which nothing listens, which matters only to a task that uses them.
    """
    if not unmet(group, Consumer.ENVIRONMENT):
        return
    news = upstreams_of(group.update.new)
    for name, (upstream, at) in upstreams_of(group.update.old).items():
        if name not in news:
            variable = next(iter(environment.upstream_variables(upstream)))
            message = f"the proxy loses upstream {quote(name)}, but running tasks keep {variable}"
            fix = refreshing.refresh(group, ACTION_REPLACE)
            yield Concern(At(at, True), message, fix.after(refreshing.IF_A_TASK_ACTS_ON_IT))
