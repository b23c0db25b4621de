"""Rules about a port that moves, while its old number is still written somewhere in the job."""

from collections.abc import Iterator

from meshplan.v1.connect_pb2 import Upstream
from meshplan.v1.diagnostic_pb2 import SEVERITY_WARNING
from meshplan.v1.plan_pb2 import ACTION_REPLACE, REMEDY_MEND
from meshplan_server.base.text import quote
from meshplan_server.findings import inputs
from meshplan_server.findings.remedies import refreshing
from meshplan_server.findings.rules import At, Concern, Fix, rule
from meshplan_server.findings.upstreams import upstreams_of
from meshplan_server.plan.analysis import GroupAnalysis
from meshplan_server.plan.group_version import GroupVersion
from meshplan_server.task_start.group import GroupStart
from meshplan_server.task_start.local_ports import Spelt, spelt_ports
from meshplan_server.task_start.moved_ports import left_behind

_MOST_PLACES = 5


@rule("old-service-port", SEVERITY_WARNING)
def old_service_port(group: GroupStart) -> Iterator[Concern]:
    """A task's port moves, and a service, check, sidecar or exposed path keeps the old number.

    - A port's `to` or `static` changes, and `port`, `local_service_port` or `local_path_port` still
      has the old number.
    - A task's `PORT`, `HTTP_PORT` or `LISTEN_PORT` was the number on which it is called, and the
      change moves only one of the two.

    Unless a check goes there too, the deployment succeeds and calls fail. It is not reported if
    the number that is called is written in a task, or if the group gains a task, since something
    may then listen on it.
    """
    for fault in left_behind(group):
        yield Concern(At(fault.at), fault.cause, Fix(fault.fix))


@rule("old-upstream-port", SEVERITY_WARNING, inputs=[inputs.versions])
def old_upstream_port(group: GroupAnalysis) -> Iterator[Concern]:
    """An upstream is removed or changes its port, and a task still has the old port written out.

    The task's `env`, `config`, `meta` or a template has an address such as `127.0.0.1:9002`, or has
    that host and that port as two settings. New allocations get the same text, so no restart or
    replacement helps.
    """
    old, new = group.update.old, group.update.new
    if not (old and new and group.update.own):
        return
    news = {name: upstream for name, (upstream, _) in upstreams_of(new).items()}
    for name, (was, _) in upstreams_of(old).items():
        port, now = was.local_bind_port, news.get(name)
        if now and now.local_bind_port == port:
            continue
        if not now and _may_be_taken_over(port, old, new, list(news.values())):
            continue
        # Text that this update brings is taken to mean whatever has the port now.
        before = {one.place for one in spelt_ports(old).get(port, ())}
        if kept := [one for one in spelt_ports(new).get(port, ()) if one.place in before]:
            yield _concern(group, was, now, kept[:_MOST_PLACES])


def _may_be_taken_over(
    port: int, old: GroupVersion, new: GroupVersion, upstreams: list[Upstream]
) -> bool:
    """Whether another upstream, or a new task, may listen where a removed upstream did."""
    has_new_task = not new.tasks.keys() <= old.tasks.keys()
    return has_new_task or any(one.local_bind_port == port for one in upstreams)


def _concern(
    group: GroupAnalysis, was: Upstream, now: Upstream | None, kept: list[Spelt]
) -> Concern:
    port, name = was.local_bind_port, quote(was.destination_name)
    places = " and ".join(dict.fromkeys(one.place for one in kept))
    if now:
        message = f"upstream {name} moves to port {now.local_bind_port}"
        edit = f"write {now.local_bind_port} in place of {port} in {places}"
    else:
        message = f"upstream {name} is removed"
        edit = f"keep the upstream, or take that address out of {places}"
    if group.update.action != ACTION_REPLACE:
        edit = refreshing.replacing_edit(group, f"{edit}, which makes Nomad replace the group")
    return Concern(
        At(kept[0].at),
        f"{message}, but port {port} is still written in {places}",
        Fix(edit, remedy=REMEDY_MEND),
        ["a new allocation gets the same text, so a restart does not help"],
    )
