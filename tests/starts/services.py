"""Services and checks that register, and changes to their ports, addresses and network."""

from tests.lab.start_lab import PROXY_IMAGE
from tests.starts.slips import misremembered

_ADDRESS_MODES = ("host", "host", "alloc", "alloc", "driver", "driver", "auto", "alloc_ipv6")


def _add_check(draft, service):
    check = draft.pick({"type": "tcp"}, {"type": "http", "path": "/health"})
    return service.add("check", check | {"interval": "30s", "timeout": "2s"}).value


def add_service(draft):
    provider = next(
        (service.get("provider", "consul") for service in draft.services),
        draft.pick("consul", "nomad"),
    )
    name = f"{draft.pick('web', 'web-api')}{len(draft.services) or ''}"
    service = draft.pick(draft.group, draft.task).add("service", {"name": name}).value
    if provider == "nomad" or draft.chance(0.3):
        service.add("provider", provider)
    if draft.labels:
        service.add("port", draft.pick(*draft.labels))
        if draft.chance(0.5):
            _add_check(draft, service)
    return service


def add_connect_service(draft):
    upstreams = draft.rng.sample(["db", "user-api", "Cache"], draft.pick(0, 1, 2))
    service = draft.group.add("service", {"name": "front", "port": "8080"}).value
    sidecar = service.block("connect").block("sidecar_service")
    for port, name in enumerate(upstreams, 9001):
        sidecar.block("proxy").add("upstreams", {"destination_name": name, "local_bind_port": port})
    if draft.chance(0.4):
        task = {"resources": {"cpu": 20, "memory": 32}, "config": {"image": PROXY_IMAGE}}
        service.block("connect").add("sidecar_task", task)


def _service(draft):
    return draft.pick(*draft.services) if draft.services else add_service(draft)


def _service_or_check(draft):
    service = _service(draft)
    if draft.chance(0.6):
        return service
    return draft.pick(*service.bodies("check") or [_add_check(draft, service)])


def change_port(draft):
    holder, label = _service_or_check(draft), draft.pick(*draft.labels or ["http"])
    slipped = misremembered(draft.rng, label)
    port = draft.pick(label, slipped, slipped, "8080", 8080, f"${{NOMAD_PORT_{label}}}", None)
    if port is None:
        holder.drop("port")
    else:
        holder.set("port", port)
    if draft.chance(0.25):
        holder.set("address_mode", draft.pick(*_ADDRESS_MODES))


def change_address(draft):
    if draft.chance(0.8):
        _service_or_check(draft).set("address_mode", draft.pick(*_ADDRESS_MODES))
    else:
        address = draft.pick("192.0.2.10", "${attr.unique.network.ip-address}")
        _service(draft).set("address", address)


def move_service(draft):
    """From the group to the task, or back."""
    here, there = draft.rng.sample([draft.group, draft.task], 2)
    if found := here.all("service"):
        here.remove(service := draft.pick(*found))
        there.append(service)
    return bool(found)


def change_provider(draft):
    provider = "consul" if _service(draft).get("provider") == "nomad" else "nomad"
    for service in draft.services:
        service.set("provider", provider)


def change_network(draft):
    """Leaves alone whatever relied on the old one."""
    if not draft.ports:
        return False
    network, port = draft.group.block("network"), draft.pick(*draft.ports)
    how = draft.pick("rename", "rename", "rename", "drop", "mode", "mode", "to", "none", "task")
    if how == "rename":
        port.label = misremembered(draft.rng, port.label)
    elif how == "drop":
        network.remove(port)
    elif how == "mode":
        network.set("mode", "host" if draft.is_bridged else "bridge")
    elif how == "to":
        port.value.set("to", draft.pick(80, 9090, -1))
    else:
        draft.group.drop("network")
        if how == "task":  # as it was written before groups had networks
            network.drop("mode")
            draft.task.block("resources").add("network", network).is_block = True
    return True


MUTATIONS = {
    add_service: 1,
    change_port: 7,
    change_address: 6,
    move_service: 2,
    change_provider: 1,
    change_network: 5,
}
