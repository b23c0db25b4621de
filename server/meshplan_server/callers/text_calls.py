"""The calls that no block declares: lookups in templates, and DNS names in any text."""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain

from meshplan.v1.task_pb2 import Task, Template
from meshplan_server import gotemplate
from meshplan_server.base.text import quote
from meshplan_server.callers import dns, lookups
from meshplan_server.callers.model import NOWHERE, Call, Kind
from meshplan_server.callers.sites import Workload
from meshplan_server.plan.group_version import GroupVersion
from meshplan_server.registrations.services import runs_to_completion
from meshplan_server.schema.paths import Path
from meshplan_server.task_start import texts
from meshplan_server.task_start.mentions import is_on_a_comment_line


class TextCalls:
    """Finds the calls in one group's texts. Of several that are alike, only the first is kept."""

    def __init__(self, side: GroupVersion, caller: str) -> None:
        self._side, self._caller = side, caller
        self._found: dict[object, Call] = {}

    def all(self) -> list[Call]:
        side = self._side
        for index, task in enumerate(side.group.tasks):
            if (at := side.at.child("tasks", index)) not in side.admitted.stock_proxies:
                self._in_task(task, at)
        self._in_services(Workload(side, None), side.at)
        return list(self._found.values())

    def of_task(self, task: Task, at: Path) -> list[Call]:
        self._in_task(task, at)
        return list(self._found.values())

    def _in_task(self, task: Task, at: Path) -> None:
        workload, of_task = Workload(self._side, task), quote(task.name)
        for index, template in enumerate(task.templates):
            where = f"template {quote(template.destination)} of task {of_task}"
            self._in_template(workload, template, at.child("templates", index, "data"), where)
        self._in_services(workload, at)
        found = texts.of_meta(self._side, task, at, _may_give_a_name)
        if dns.MARKER.search(task.SerializeToString().decode(errors="replace")):
            own = texts.of_env(task, at), texts.of_config(task, at), texts.of_artifacts(task, at)
            found = chain(*own, found)
        for where, path, text in found:
            for name in _dns_names(workload.filled(text) if "." in text else ""):
                self._add_name(workload, name, path, f"{where} of task {of_task}")

    def _in_services(self, workload: Workload, at: Path) -> None:
        owner = workload.task or workload.group
        if not owner.services:
            return
        # A service that gives its own address, as in a tag for a load balancer, calls nobody.
        plain, computed = self._own_names
        filled = {workload.filled(name).lower() for name in computed}
        for where, path, text in texts.of_services(owner, at, dns.MARKER):
            for name in _dns_names(workload.filled(text)):
                if name.service.lower() not in plain and name.service.lower() not in filled:
                    self._add_name(workload, name, path, where)

    @cached_property
    def _own_names(self) -> tuple[set[str], set[str]]:
        """The names of the group's services: plain ones in lower case, and those with variables."""
        names = {service.name for service, _ in self._side.all_services()}
        computed = {name for name in names if "${" in name}
        return {name.lower() for name in names - computed}, computed

    def _in_template(self, workload: Workload, template: Template, at: Path, where: str) -> None:
        data = template.data
        has_actions = (template.left_delimiter or "{{") in data
        names = self._in_tree(workload, template, at, where) if has_actions else dns.names_in(data)
        for name in names:
            if not is_on_a_comment_line(data, name.offset):
                self._add_name(workload, name, at, where, name.offset)

    def _in_tree(
        self, workload: Workload, template: Template, at: Path, where: str
    ) -> Iterator[dns.Name]:
        """Notes the lookups of a template, and yields its DNS names."""
        tree = self._side.parsed(template)
        if not isinstance(tree, gotemplate.Template):
            return
        assert workload.task
        restarts = template.change_mode == "restart" and not template.once
        restarts = restarts and not runs_to_completion(workload.task)
        for one in lookups.lookups_in(tree):
            if is_on_a_comment_line(template.data, one.offset):
                continue
            call = self._call(workload, one.service, one.kind, one.tag, where)
            if one.kind is Kind.NOMAD_LOOKUP:
                call = call._replace(tenancy=workload.in_nomad(one.place))
            else:
                partition, namespace = one.options.get("partition", ""), one.options.get("ns", "")
                tenancy = call.tenancy.within(partition, namespace)
                call = call._replace(tenancy=tenancy, consul_datacenter=one.place)
            call = call._replace(restarts_on=one.shows if restarts else None)
            self._add(workload, call, (where, call.restarts_on), at, one.offset)
        yield from lookups.dns_names_in(tree)

    def _add_name(
        self, workload: Workload, name: dns.Name, at: Path, where: str, offset: int | None = None
    ) -> None:
        call = self._call(workload, name.service, name.kind, name.tag, where)
        self._add(workload, call._replace(dns_suffix=name.suffix), name.suffix, at, offset)

    def _call(self, workload: Workload, name: str, kind: Kind, tag: str, where: str) -> Call:
        tag = "" if workload.is_unknown(tag) else tag
        place = workload.in_consul(), workload.datacenters
        return Call(self._caller, name, kind, *place, "", NOWHERE, tag, where)

    def _add(
        self, workload: Workload, call: Call, detail: object, at: Path, offset: int | None
    ) -> None:
        if (key := (call.question, detail)) not in self._found:
            self._found[key] = call._replace(site=workload.site(at, offset))


def _may_give_a_name(text: str) -> bool:
    return "." in text and ("${" in text or any(dns.names_in(text)))


def _dns_names(text: str) -> Iterator[dns.Name]:
    """The DNS names in a value, which may be a script, apart from those in its comments."""
    return (name for name in dns.names_in(text) if not is_on_a_comment_line(text, name.offset))
