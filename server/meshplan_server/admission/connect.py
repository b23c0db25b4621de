"""What the server adds for Connect services: proxy tasks, their ports and gateway bindings."""

import functools

from meshplan.v1 import input_pb2
from meshplan.v1.connect_pb2 import SidecarTask
from meshplan.v1.diagnostic_pb2 import SEVERITY_WARNING
from meshplan.v1.gateway_pb2 import Gateway
from meshplan.v1.group_pb2 import Group
from meshplan.v1.service_pb2 import Service
from meshplan.v1.task_pb2 import Task
from meshplan_server.admission import completion, constraints, defaults
from meshplan_server.admission.admitted import AdmittedJob
from meshplan_server.admission.limits import LONGEST_NAME
from meshplan_server.base.advice import RENAME_THE_TASK
from meshplan_server.base.problems import Problem
from meshplan_server.base.text import quote
from meshplan_server.jobspec import WrittenJob
from meshplan_server.jobspec.empties import NULL_IDENTITY, note_if_empty
from meshplan_server.nomad import environment, mesh
from meshplan_server.nomad.meta import FilledMeta
from meshplan_server.nomad.ports import is_reserved
from meshplan_server.nomad.target import Target
from meshplan_server.nomad.versions import Trait, Version
from meshplan_server.schema import block_of, values
from meshplan_server.schema.paths import ROOT, Path

_ENVOY_ARGUMENTS = [
    *("-c", "${NOMAD_SECRETS_DIR}/envoy_bootstrap.json"),
    *("-l", "${meta.connect.log_level}"),
    *("--concurrency", "${meta.connect.proxy_concurrency}"),
    "--disable-hot-restart",
]
# Nomad picks six hex digits at random; these stand in for two submissions.
_RANDOM_SUFFIXES = ("-000000", "-ffffff")


@functools.lru_cache(maxsize=64)
def _envoy_task(role: str, version: Version) -> Task:
    """The model, with its defaults, of which each proxy is a copy."""
    task = Task()
    task.resources.cpu, task.resources.cores, task.resources.memory = 250, 0, 128
    task.logs.max_files = task.logs.max_file_size = 2
    task.shutdown_delay.seconds = 5
    image = f"${{meta.connect.{role}_image}}"
    values.store_all(task.config, {"image": image, "args": _ENVOY_ARGUMENTS})
    if role == "sidecar":
        task.lifecycle.hook, task.lifecycle.sidecar = "prestart", True
    target = Target(input_pb2.Target(nomad_version=str(version)))
    defaults.apply(AdmittedJob(WrittenJob(), target), task, ROOT)
    return task


def inject(admitted: AdmittedJob, group: Group, at: Path) -> None:
    if not group.networks:
        return  # validation refuses a sidecar or a gateway here, and a native service gets nothing
    roster = _Roster(admitted, group)
    for index, service in enumerate(group.services):
        injection = _Injection(admitted, roster, service, at.child("services", index))
        if service.connect.HasField("sidecar_service"):
            injection.sidecar()
        elif service.connect.native:
            injection.native()
        elif service.connect.HasField("gateway"):
            injection.gateway()


def refuse_null_identities(admitted: AdmittedJob) -> None:
    """For a stored job that a server admits again. Only the API's reader passes over the nulls."""
    cause = (
        "Nomad's server panics at a revert to a version whose sidecar_task had the default identity"
    )
    fix = "save the version with `nomad job inspect -version`, and plan and submit that file"
    for index, group in enumerate(admitted.job.groups):
        for position, service in enumerate(group.services):
            if NULL_IDENTITY in service.connect.sidecar_task.identities:
                at = ROOT.child("groups", index, "services", position, "connect", "sidecar_task")
                admitted.problems.append(Problem("invalid-revert", at, cause, fix))


def add_port(admitted: AdmittedJob, group: Group, label: str, cause: Path) -> None:
    ports = group.networks[0].ports
    admitted.injected(cause.group.child("networks", 0, "ports", len(ports)), cause)
    ports.add(label=label, to=-1, host_network="default")


class _Roster:
    """What a group has so far, so that no service has to search through it."""

    def __init__(self, admitted: AdmittedJob, group: Group) -> None:
        self.group = group
        self.positions: dict[str, int] = {}  # of tasks, by name
        self.by_kind: dict[str, Task] = {}
        self.drivers: set[str] = set()
        self.dynamic_ports = {p.label for p in group.networks[0].ports if not is_reserved(p)}
        self.names = _Names(admitted, group)
        for index, task in enumerate(group.tasks):
            self.enrol(task, index)

    def enrol(self, task: Task, position: int) -> None:
        self.positions.setdefault(task.name, position)
        self.by_kind.setdefault(task.kind, task)
        self.drivers.add(task.driver)


class _Names:
    """Fills in the names of a group's Connect services."""

    def __init__(self, admitted: AdmittedJob, group: Group) -> None:
        self._meta = FilledMeta(admitted.meta.under(group.meta))
        self._others = environment.job_variables(admitted.job, group) | {"NOMAD_ALLOC_INDEX": "0"}
        if not admitted.target.has(Trait.REGION_IN_CONNECT_NAMES):
            del self._others["NOMAD_REGION"], self._others["node.region"]

    def fill(self, text: str) -> str:
        return environment.interpolate(text, self._value, LONGEST_NAME)

    def _value(self, name: str) -> str | None:
        return self._others.get(name, self._meta.get(name, self.fill))


class _Injection:
    def __init__(self, admitted: AdmittedJob, roster: _Roster, service: Service, at: Path) -> None:
        self._admitted, self._target, self._roster = admitted, admitted.target, roster
        self._group, self._service, self._at = roster.group, service, at

    def sidecar(self) -> None:
        service, roster = self._service, self._roster
        service.name = roster.names.fill(service.name)
        cause = self._at.child("connect", "sidecar_service")
        if (task := roster.by_kind.get(f"{mesh.SIDECAR}:{service.name}")) is not None:
            self._admitted.stock_proxies.clear()  # it may be one that another service added
            self._overlay(task)
        else:
            task = self._add_task("sidecar", mesh.SIDECAR, Trait.PODMAN_SIDECARS, cause)
            if task.name in roster.positions and not service.connect.sidecar_task.name:
                self._give_random_name(task)
            self._overlay(task)
            roster.enrol(task, len(self._group.tasks) - 1)
        self._ensure_port(mesh.sidecar_port_label(service), cause)

    def native(self) -> None:
        service, tasks = self._service, self._group.tasks
        # Validation sees the mounts of a `sidecar_task` only in a task that it is laid over.
        for index, mount in enumerate(service.connect.sidecar_task.volume_mounts):
            if not mount.HasField("destination"):
                at = self._at.child("connect", "sidecar_task", "volume_mounts", index)
                cause, fix = "the mount has no destination", "set the path inside the task"
                self._admitted.problems.append(Problem("missing-field", at, cause, fix))
        only = 0 if len(tasks) == 1 else None
        position = self._roster.positions.get(service.task) if service.task else only
        if position is None:
            return  # validation says why
        task = tasks[position]
        self._roster.by_kind.pop(task.kind, None)
        task.kind, service.task = f"{mesh.NATIVE}:{service.name}", task.name
        for index, check in enumerate(service.checks):
            if not check.task:
                check.task = service.task
                self._admitted.completed_late.append(self._at.child("checks", index))
        kind_at = self._at.group.child("tasks", position, "kind")
        self._admitted.injected(kind_at, self._at.child("connect", "native"))

    def gateway(self) -> None:
        service, gateway = self._service, self._service.connect.gateway
        service.name = self._roster.names.fill(service.name)
        cause, mode = self._at.child("connect", "gateway"), self._group.networks[0].mode
        self._bind(gateway, mode)
        if gateway.HasField("terminating") and not service.port:
            service.port = mesh.terminating_port_label(service.name)
            self._admitted.injected(self._at.child("port"), cause)
            self._ensure_port(service.port, cause)
        if gateway.HasField("mesh"):
            if not service.port:
                message = f"mesh gateway {quote(service.name)} has no port for other datacenters"
                fix = "set the service's port to a port of the group's network"
                self._admitted.problems.append(Problem("missing-field", self._at, message, fix))
            self._ensure_port(mesh.mesh_lan_port_label(service.name), cause)

        kinds = {f"connect-{kind}:{service.name}" for kind in mesh.GATEWAY_KINDS}
        if any(kind in self._roster.by_kind for kind in kinds):
            return
        role = f"connect-{mesh.gateway_kind(service) or 'terminating'}"
        task = self._add_task("gateway", role, Trait.PODMAN_GATEWAYS, cause)
        if mode == "host":
            task.config["network_mode"].string_value = "host"
        tls = gateway.ingress.tls
        if tls.tls_min_version or tls.tls_max_version or tls.cipher_suites:
            task.constraints.append(constraints.consul_version(self._cluster(), "1.11.2"))
        self._overlay(task)
        self._roster.enrol(task, len(self._group.tasks) - 1)

    def _cluster(self) -> str:
        return self._service.cluster if self._target.enterprise else ""

    def _add_task(self, model: str, role: str, podman: Trait, cause: Path) -> Task:
        tasks, name = self._group.tasks, self._service.name
        drivers = self._roster.drivers
        group_at = self._at.group
        at = group_at.child("tasks", len(tasks))
        task = tasks.add()
        task.CopyFrom(_envoy_task(model, self._target.version))
        task.name, task.kind = f"{role}-{name}", f"{role}:{name}"
        only_podman = "podman" in drivers and "docker" not in drivers
        task.driver = "podman" if only_podman and self._target.has(podman) else "docker"
        task.constraints.extend(constraints.for_proxy(self._cluster()))
        task.restart.CopyFrom(self._group.restart)
        if model == "sidecar" and not self._service.connect.HasField("sidecar_task"):
            self._admitted.stock_proxies.add(at)
        self._admitted.injected(at, cause, overlay=self._at.child("connect", "sidecar_task"))
        self._admitted.inherited(at.child("restart"), group_at.child("restart"))
        return task

    def _give_random_name(self, task: Task) -> None:
        admitted = self._admitted
        cause = (
            f"a task is already named {quote(task.name)}, so Nomad gives the proxy a random name"
            " and replaces the group at every submission"
        )
        fix = f"name the proxy in sidecar_task, or {RENAME_THE_TASK}"
        admitted.problems.append(
            Problem("random-value", self._at.child("connect"), cause, fix, SEVERITY_WARNING)
        )
        task.name += _RANDOM_SUFFIXES[admitted.submission]
        admitted.random_task_names.add(self._at.group.child("tasks", len(self._group.tasks) - 1))

    def _overlay(self, task: Task) -> None:
        overlay = self._service.connect.sidecar_task
        if self._service.connect.HasField("sidecar_task"):
            # The task shares these lists with the block, so what is done to one shows in both.
            for identity in overlay.identities:
                completion.name_identity(identity)
            for network in overlay.resources.networks:
                for port in network.ports:
                    port.host_network = port.host_network or "default"
            _lay_over(overlay, task)
            if not overlay.identities and NULL_IDENTITY in self._written_overlay().identities:
                # Only nulls were there, and the empty list that is left still takes the task's.
                task.ClearField("identities")
                note_if_empty(block_of(task).by_name["identities"], task)
        completion.complete_identities(task, self._target)
        if len(task.identities) < len(overlay.identities):
            del overlay.identities[:]
            overlay.identities.extend([*task.identities, NULL_IDENTITY])

    def _written_overlay(self) -> SidecarTask:
        service: Service = self._at.service.read(self._admitted.written.job)
        return service.connect.sidecar_task

    def _ensure_port(self, label: str, cause: Path) -> None:
        if label not in self._roster.dynamic_ports:
            self._roster.dynamic_ports.add(label)
            add_port(self._admitted, self._group, label, cause)

    def _bind(self, gateway: Gateway, mode: str) -> None:
        """Envoy cannot bind the host's address from inside a network namespace."""
        proxy = gateway.proxy
        if not proxy.HasField("connect_timeout"):
            defaults.apply(self._admitted, proxy, self._at.child("connect", "gateway", "proxy"))
        on_cni = mode.startswith("cni/") and self._target.has(Trait.CONNECT_ON_CNI_NETWORKS)
        kind = mesh.gateway_kind(self._service)
        binds_itself = (
            proxy.envoy_gateway_no_default_bind
            or proxy.envoy_gateway_bind_tagged_addresses
            or proxy.envoy_gateway_bind_addresses
        )
        if binds_itself or not kind or not (mode == "bridge" or on_cni):
            return
        if kind == "ingress":
            listeners = gateway.ingress.listeners
            ports = {s.name: listener.port for listener in listeners for s in listener.services}
        else:
            ports = {"default": -1} if kind == "terminating" else {"wan": -1, "lan": -1}
        proxy.envoy_gateway_no_default_bind = True
        for name, port in ports.items():
            address = proxy.envoy_gateway_bind_addresses[name]
            address.address, address.port = "0.0.0.0", port
        at = self._at.child("connect", "gateway")
        for name in ("envoy_gateway_no_default_bind", "envoy_gateway_bind_addresses"):
            self._admitted.injected(at.child("proxy", name), at.child(kind))


def _lay_over(overlay: SidecarTask, task: Task) -> None:
    if overlay.driver and overlay.driver != task.driver:
        task.config.clear()
    for name in ("name", "driver", "user", "kill_signal"):
        if getattr(overlay, name):
            setattr(task, name, getattr(overlay, name))
    for key, value in overlay.config.items():
        task.config[key].CopyFrom(value)
    task.env.update(overlay.env)
    task.meta.update(overlay.meta)
    task.shutdown_delay.CopyFrom(overlay.shutdown_delay)
    task.kill_timeout.CopyFrom(overlay.kill_timeout)
    if not task.kill_timeout.ByteSize():
        task.kill_timeout.seconds = 5
    for name in ("max_files", "max_file_size"):
        if getattr(overlay.logs, name) > 0:
            setattr(task.logs, name, getattr(overlay.logs, name))
    for name in ("cpu", "cores", "memory", "memory_max", "secrets"):
        if getattr(overlay.resources, name):
            setattr(task.resources, name, getattr(overlay.resources, name))
    for theirs, ours in (
        (overlay.resources.networks, task.resources.networks),
        (overlay.resources.devices, task.resources.devices),
        (overlay.volume_mounts, task.volume_mounts),
        (overlay.identities, task.identities),
    ):
        if theirs:
            del ours[:]
            ours.extend(theirs)  # type: ignore[arg-type]
