"""Each theme has the job ask for something, and gives it to only some of the nodes."""

from tests.lab.host_volumes import dynamic_volume

_COMPARISONS = [  # an operator, what it is held against, and values that nodes may have
    ("=", "a", ["a", "a", "A", "b"]),
    ("=", "10", ["10", "10", "10.0"]),
    ("!=", "a", ["a", "b", ""]),
    ("is_set", None, ["a", ""]),
    ("is_not_set", None, ["a", None, None]),
    (">", "9", ["10", "9", "9.5", "a"]),
    ("<=", "1.10.0", ["1.2.3", "1.10.0", "1.1"]),
    (">=", "2.5", ["2.5", "10", "2"]),
    ("<", "m", ["a", "Z", "z"]),
    ("regexp", "^ssd|fast$", ["ssd-1", "very-fast", "hdd"]),
    ("set_contains", "a,b", ["a,b,c", "b, a", "a"]),
    ("set_contains_any", "a,b", ["b,c", "a", "c"]),
    ("version", ">= 5.10", ["5.15.0", "6.1.0-18-amd64", "5.10", "5.4"]),
    ("version", "~> 1.2", ["1.2.0", "1.9", "2.0"]),
    ("semver", ">= 1.2.0, < 2.0.0", ["v1.2.0", "1.3.0-beta", "1.2.0-rc1", "2.0.0"]),
]


def _task(group):
    return group.block("task")


def _resources(group):
    return _task(group).block("resources")


def _add_port(group, label, **fields):
    group.block("network").add("port", fields, label)


def constraint(scene):
    rng = scene.rng
    operator, value, values = rng.choice(_COMPARISONS)
    prefix, field = rng.choice((("meta", "meta"), ("attr", "attributes")))
    for node in scene.nodes:
        if (has := rng.choice([*values, values[0], None])) is not None:
            node[field]["kind"] = has
    rule = {"attribute": f"${{{prefix}.kind}}", "operator": operator}
    rule |= {} if value is None else {"value": value}
    jobs = scene.jobs()
    groups = scene.groups(jobs)
    for owner in rng.choice((jobs, groups, list(map(_task, groups)))):
        owner.add("constraint", rule)
    for later in scene.some(scene.later, 0.1):
        later[field] = {"kind": rng.choice(values)}


def node_identity(scene):
    for node in scene.some(scene.nodes):
        node["node_class"] = "large"
    attribute, operator, value = scene.rng.choice(
        (("${node.class}", "=", "large"), ("${node.unique.name}", "!=", "node-0"))
    )
    for group in scene.groups():
        group.add("constraint", {"attribute": attribute, "operator": operator, "value": value})


def datacenters(scene):
    for node in scene.nodes:
        node["datacenter"] = scene.rng.choice(("east-1", "east-2", "west"))
    names = scene.rng.choice((["east-*"], ["east-1", "west"], ["west"], ["*-2", "west"]))
    for job in scene.jobs():
        job.set("datacenters", names)


def pools(scene):
    for node in [scene.nodes[0], *scene.some(scene.nodes, 0.4)]:
        node["pool"] = "edge"
    scene.before.set("node_pool", scene.rng.choice(("default", "edge", "all")))
    scene.after.set("node_pool", scene.rng.choice(("default", "edge", "edge", "all")))


def drivers(scene):
    for node in scene.some(scene.nodes, 0.8):
        node["drivers"] = {"docker": True, "raw_exec": True, "podman": scene.rng.random() < 0.8}
        if not node["drivers"]["podman"]:
            scene.set_apart(node)
    for group in scene.groups():
        _task(group).set("driver", "podman")


def node_trouble(scene):
    later = scene.rng.choice(scene.later)
    if scene.rng.random() < 0.6:
        later["eligible"] = False
    else:
        later["drivers"] = {"docker": False, "raw_exec": True}
        scene.set_apart(later)
    if scene.rng.random() < 0.3:
        scene.nodes[-1]["status"] = "down"


def implied_constraint(scene):
    """What the server adds for Consul, Vault, signals and secrets."""
    name, has, lacks, block, value, label = scene.rng.choice(
        (
            ("consul.version", "1.20.0", "1.7.3", "service", {"name": "shop"}, None),
            ("vault.version", "1.18.0", None, "vault", {}, None),
            ("os.signals", "SIGHUP,SIGUSR1", "SIGHUP", "kill_signal", "SIGUSR1", None),
            ("plugins.secrets.aws.version", "1.0.0", None, "secret", _SECRET, "key"),
        )
    )
    for node in scene.nodes:
        node["attributes"][name] = has if scene.rng.random() < 0.65 else lacks
    for group in scene.groups():
        _task(group).add(block, value, label)


_SECRET = {"provider": "aws", "path": "shop"}


def network_mode(scene):
    mode = scene.rng.choice(("bridge", "bridge", "cni/lab"))
    for node in scene.nodes:
        node["modes"] = ("bridge", "cni/lab")
    for node in scene.some(scene.nodes, 0.3):
        node["modes"] = ()
    for group in scene.groups():
        group.block("network").set("mode", mode)


def connect(scene):
    for node in scene.some(scene.nodes, 0.25):
        node["attributes"]["consul.grpc"] = "-1"
    for group in scene.groups():
        group.block("network").set("mode", "bridge")
        group.add("service", {"name": "mesh", "port": "9000", "connect": {"sidecar_service": {}}})


def static_port(scene):
    rng, fields = scene.rng, {"static": 8080}
    if rng.random() < 0.05:
        fields["ignore_collision"] = True
    for group in scene.groups():
        _add_port(group, "http", **fields)
    for node, held in zip(scene.nodes, scene.held, strict=True):
        if rng.random() < 0.1:
            node["reserved"]["ports"] = "22,8000-8100"
        elif rng.random() < 0.25:
            held["port"] = 8080


def dynamic_ports(scene):
    for node in scene.nodes:
        node["dynamic_ports"] = (20000, 20000 + scene.rng.randint(1, 5))
    for node in scene.some(scene.nodes, 0.2):
        node["reserved"]["ports"] = "20000"
    for group in scene.groups():
        _add_port(group, "admin")
        _add_port(group, "metrics")


def host_network(scene):
    rng = scene.rng
    for number, node in enumerate(scene.nodes):
        if rng.random() < 0.7:
            addresses = [f"10.1.{number}.{n + 1}" for n in range(rng.choice((1, 1, 2)))]
            node["host_networks"], node["meta"]["outside"] = {"public": addresses}, "public"
            if rng.random() < 0.15:
                node["network_reserved_ports"] = {"public": "443"}
    name = rng.choice(("public", "public", "${meta.outside}"))
    fields = rng.choice(({"static": 443}, {}))
    for group in scene.groups():
        _add_port(group, "https", host_network=name, **fields)


def host_volume(scene):
    rng, volume = scene.rng, {"type": "host", "source": "data"}
    volume["read_only"] = rng.random() < 0.3
    has_canaries = any(g.block("update").get("canary") for g in _with_updates(scene))
    if rng.random() < 0.2 and not (scene.per_node or has_canaries):
        volume["per_alloc"] = True
        for index in range(7):
            rng.choice(scene.nodes).setdefault("host_volumes", {})[f"data[{index}]"] = False
    else:
        for node in scene.some(scene.nodes, 0.75):
            node["host_volumes"] = {"data": rng.random() < 0.25}
    for group in scene.groups():
        group.add("volume", volume, "data")


def sticky_static_volume(scene):
    """Only a dynamic volume can be sticky, so no earlier version can have run like this."""
    for node in scene.some(scene.nodes, 0.75):
        node.setdefault("host_volumes", {})["archive"] = False
    for group in scene.groups([scene.after]):
        group.add("volume", {"type": "host", "source": "archive", "sticky": True}, "archive")


_WRITER, _ONE_WRITER = "single-node-writer", "single-node-single-writer"
_ACCESS_MODES = (_WRITER, _ONE_WRITER, "single-node-multi-writer", "single-node-reader-only")


def dynamic_host_volume(scene):
    rng = scene.rng
    mode = rng.choice((*_ACCESS_MODES, _ONE_WRITER, _ONE_WRITER))
    for number in scene.some(range(len(scene.nodes)), 0.85):
        offered = _ACCESS_MODES if rng.random() < 0.85 else (_WRITER,)
        owner = scene.namespace if rng.random() < 0.95 else "other"
        scene.nodes[number]["dynamic_volumes"] = [dynamic_volume(number, "store", offered, owner)]
        if owner == scene.namespace and rng.random() < 0.2:
            scene.held[number]["store_read_only"] = rng.random() < 0.3
    volume = {"type": "host", "source": "store", "access_mode": mode}
    volume |= {"attachment_mode": "file-system", "read_only": mode.endswith("reader-only")}
    if not scene.per_node and rng.random() < 0.3:
        volume["sticky"] = True
    jobs = scene.jobs()
    every_group = [group for job in jobs for group in job.bodies("group")]
    for group in rng.choice((every_group, scene.groups(jobs))):
        group.add("volume", volume, "store")


def _with_updates(scene):
    return [group for group in scene.before.bodies("group") if group.all("update")]


def csi_volume(scene):
    rng = scene.rng
    for node in scene.some(scene.nodes, 0.8):
        node["csi"] = {"healthy": rng.random() < 0.85, "max_volumes": rng.choice((1, 2, 100, 100))}
    scene.nodes[0]["csi"] = {}  # a volume cannot be registered without its plugin
    mode = "multi-node-multi-writer"
    if rng.random() < 0.9:
        scene.volumes.append({"id": "disk", "mode": mode})
    if rng.random() < 0.3 and not scene.per_node:
        mode = "single-node-writer"
        scene.volumes[:] = [{"id": "disk", "mode": mode}]
        scene.held[0] |= {"volume": "disk"} if rng.random() < 0.5 else {}
    volume = {"type": "csi", "source": "disk", "access_mode": mode}
    for group in scene.groups():
        group.add("volume", volume | {"attachment_mode": "file-system"}, "disk")
        if mode == "single-node-writer":
            group.set("count", 1)


def devices(scene):
    rng = scene.rng
    for node, held in scene.some(list(zip(scene.nodes, scene.held, strict=True)), 0.8):
        node["devices"] = [
            {
                "name": f"nvidia/gpu/{model}",
                "count": rng.randint(1, 4),
                "unhealthy": int(rng.random() < 0.15),
                "attributes": {"memory": {"Int": size, "Unit": "GiB"}},
            }
            for model, size in rng.sample((("t4", 16), ("a100", 40)), rng.choice((1, 1, 1, 2)))
        ]
        if any(device["unhealthy"] for device in node["devices"]):
            scene.set_apart(node)
        elif rng.random() < 0.25:
            held["device"] = True
    request = {"count": rng.choice((1, 1, 2))}
    if rng.random() < 0.3:
        least = rng.choice(("16384 MiB", "20 GiB"))
        attribute = "${device.attr.memory}"
        request["constraint"] = {"attribute": attribute, "operator": ">=", "value": least}
    name = rng.choice(("gpu", "nvidia/gpu", "nvidia/gpu/t4"))
    for group in scene.groups():
        _resources(group).add("device", request, name)


def cores(scene):
    rng, scene.scarce = scene.rng, "memory"
    for node, held in zip(scene.nodes, scene.held, strict=True):
        if rng.random() < 0.3:
            node["reserved"]["cores"] = [0]
        if rng.random() < 0.3:
            held["cores"] = rng.choice((1, 2))
    for group in scene.groups():
        _resources(group).drop("cpu")
        _resources(group).set("cores", rng.choice((1, 1, 2, 3)))


def distinct_hosts(scene):
    jobs = scene.jobs()
    for owner in scene.rng.choice((jobs, scene.groups(jobs), scene.groups(jobs))):
        owner.add("constraint", {"operator": "distinct_hosts", "value": "true"})


def distinct_property(scene):
    rng = scene.rng
    for name in ("rack", "zone")[: 1 + (rng.random() < 0.1)]:
        for node in scene.some(scene.nodes, 0.9):
            node["meta"][name] = rng.choice("abc")
        rule = {"operator": "distinct_property", "attribute": f"${{meta.{name}}}"}
        rule["value"] = rng.choice(("1", "2", "2"))
        for group in scene.groups():
            group.add("constraint", rule)


def lifecycle(scene):
    rng = scene.rng
    for name in ("first", "second")[: rng.choice((1, 2))]:
        hook = rng.choice(("prestart", "prestart", "poststart", "poststop"))
        stage = {"hook": hook, "sidecar": hook != "poststop" and rng.random() < 0.4}
        size = rng.choice((100, 300, 700))
        for group in scene.groups():
            scene.add_task(group, name, cpu=size, memory=size).add("lifecycle", stage)


def memory_extras(scene):
    scene.scarce = "memory"
    name, size = scene.rng.choice((("memory_max", 4096), ("secrets", 64)))
    for group in scene.groups():
        _resources(group).set(name, size)


def reserved(scene):
    for node in scene.some(scene.nodes):
        node["reserved"] |= {"cpu": 500, "memory": 1024, "disk": 2000}


def max_allocs(scene):
    for node in scene.some(scene.nodes, 0.8):
        node["max_allocs"] = scene.rng.randint(2, 4)


def preferences(scene):
    """These never block."""
    for node in scene.nodes:
        node["meta"]["row"] = scene.rng.choice("ab")
    for group in scene.groups():
        group.block("ephemeral_disk").set("sticky", True)
        if not scene.per_node:
            group.add("affinity", {"attribute": "${meta.row}", "value": "a"})
            group.add("spread", {"attribute": "${meta.row}"})


def preemption(scene):
    scene.is_full = scene.rng.random() < 0.7
    for held in scene.held:
        held["priority"] = scene.rng.choice((20, 20, 40, 40, 41, 50))
    kind = "SysBatch" if scene.type == "sysbatch" else scene.type.title()
    scene.preemption[f"{kind}SchedulerEnabled"] = scene.rng.random() < 0.85
    for held in scene.some(scene.held, 0.4):  # smaller jobs beside it, for Nomad to choose from
        held["smaller"] = [
            {"priority": scene.rng.choice((10, 20, 40, 50)), "size": scene.rng.choice((100, 300))}
            for _ in range(scene.rng.randint(1, 3))
        ]


THEMES = {
    constraint: 5,
    node_identity: 1,
    datacenters: 1.5,
    pools: 1.5,
    drivers: 1.5,
    node_trouble: 2,
    implied_constraint: 1.5,
    network_mode: 1.5,
    connect: 1.5,
    static_port: 4,
    dynamic_ports: 1.5,
    host_network: 1.5,
    host_volume: 2,
    sticky_static_volume: 0.3,
    dynamic_host_volume: 4,
    csi_volume: 2,
    devices: 2,
    cores: 2,
    distinct_hosts: 2.5,
    distinct_property: 2,
    lifecycle: 2,
    memory_extras: 1,
    reserved: 1.5,
    max_allocs: 1,
    preferences: 1,
    preemption: 7,
}
