"""Each need has a group ask for something that not every node has, or that only some can share.

A need returns how many allocations the cluster can then hold, if it sets a limit.
"""

from tests.lab.host_volumes import dynamic_volume
from tests.node_changes.site import UPDATES, resources


def constraint(site, job, group):
    name = site.rng.choice(("ssd", "edge"))
    if not any(name in node["meta"] for node in site.nodes_of(job)):
        for node in site.some(site.nodes_of(job), 0.6):
            node["meta"][name] = "yes"
    group.add("constraint", {"attribute": f"${{meta.{name}}}", "value": "yes"})


def pinned_to_a_node(site, job, group):
    number = site.number_of(site.rng.choice(site.nodes_of(job)))
    group.add("constraint", {"attribute": "${node.unique.name}", "value": f"node-{number}"})
    return 1


def distinct_hosts(site, job, group):
    owner = job.body if site.chance(0.2) else group
    owner.add("constraint", {"operator": "distinct_hosts", "value": "true"})
    return len(site.nodes_of(job))


def distinct_property(site, job, group):
    limit = site.rng.choice((1, 1, 2))
    rule = {"operator": "distinct_property", "attribute": "${meta.rack}", "value": str(limit)}
    group.add("constraint", rule)
    return limit * len({node["meta"]["rack"] for node in site.nodes_of(job)})


def static_port(site, job, group):
    """There are few numbers, so that groups now and then ask for the same."""
    port = site.rng.choice((80, 443, 5432, 8080))
    group.block("network").add("port", {"static": port}, "fixed")
    return len(site.nodes_of(job))


def host_volume(site, job, group):
    name = f"{job.name}-data"
    for node in site.some(site.nodes_of(job), site.rng.choice((0, 0.5, 0.8))):
        node["host_volumes"][name] = False
    group.add("volume", {"type": "host", "source": name}, "data")


def volume_per_allocation(site, job, group):
    """Nomad refuses canaries for such a group."""
    if job.past in UPDATES:
        return
    name = f"{job.name}-part"
    for index in range(group.get("count")):
        for node in site.some(site.nodes_of(job), site.rng.choice((0, 0.4))):
            node["host_volumes"][f"{name}[{index}]"] = False
    group.add("volume", {"type": "host", "source": name, "per_alloc": True}, "part")


def dynamic_host_volume(site, job, group):
    name = f"store-{sum(len(node['dynamic_volumes']) for node in site.nodes)}"
    mode = site.rng.choice(("single-node-single-writer", "single-node-multi-writer"))
    nodes = site.some(site.nodes_of(job), 0.7)
    for node in nodes:
        volume = dynamic_volume(site.number_of(node), name, [mode], job.namespace)
        node["dynamic_volumes"].append(volume)
    asked = {"type": "host", "source": name, "access_mode": mode, "attachment_mode": "file-system"}
    group.add("volume", asked | {"sticky": site.chance(0.35, "a sticky volume")}, "store")
    return len(nodes)


def csi_volume(site, job, group):
    if not site.csi_volumes:
        for node in site.some(site.nodes_of(job), 1) + site.some(site.nodes, 0.8):
            node["csi"] = {"max_volumes": site.rng.choice((1, 2, 100, 100, 100))}
        for node in site.some(site.nodes, 0.25)[1:]:
            node.pop("csi", None)
        site.nodes_of(job)[0].setdefault("csi", {})  # a volume needs its plugin on some node
    mode = site.rng.choice(("single-node-writer", "multi-node-multi-writer"))
    name = f"disk-{len(site.csi_volumes)}"
    site.csi_volumes.append({"id": name, "mode": mode, "namespace": job.namespace})
    volume = {"type": "csi", "source": name, "access_mode": mode, "attachment_mode": "file-system"}
    group.add("volume", volume, "disk")
    return 1 if mode == "single-node-writer" else None


def devices(site, job, group):
    if not any("devices" in node for node in site.nodes):
        for node in site.some(site.nodes_of(job), 0.5):
            node["devices"] = [{"name": "nvidia/gpu/t4", "count": site.rng.choice((1, 2, 4))}]
    resources(group).add("device", {"count": 1}, "nvidia/gpu")
    return sum(node["devices"][0]["count"] for node in site.nodes if "devices" in node)


def cores(site, job, group):
    resources(group).drop("cpu")
    resources(group).set("cores", site.rng.choice((1, 1, 2)))
    return len(site.nodes_of(job))


def spread(site, job, group):
    group.add("spread", {"attribute": site.rng.choice(("${meta.rack}", "${node.unique.id}"))})


def sticky_disk(site, job, group):
    group.add("ephemeral_disk", {"sticky": True, "migrate": site.chance(0.5)})


def connect(site, job, group):
    """A service with a sidecar, which calls the first job's."""
    upstream = {"destination_name": site.jobs[0].name, "local_bind_port": 9001}
    sidecar = {} if job is site.jobs[0] else {"proxy": {"upstreams": upstream}}
    group.block("network").set("mode", "bridge")
    group.add(
        "service", {"name": job.name, "port": "9000", "connect": {"sidecar_service": sidecar}}
    )


NEEDS = {
    constraint: 4,
    pinned_to_a_node: 1,
    distinct_hosts: 4,
    distinct_property: 2,
    static_port: 4,
    host_volume: 2.5,
    volume_per_allocation: 0.5,
    dynamic_host_volume: 1.5,
    csi_volume: 2,
    devices: 1.5,
    cores: 1.5,
    spread: 3,
    sticky_disk: 1.5,
    connect: 2,
}
NEEDS_OF_SYSTEM_JOBS = {constraint: 1, static_port: 1, host_volume: 1}
