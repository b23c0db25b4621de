"""A driver's `config`: settings that work, and changes to their keys, shapes and values."""

import copy

from tests.starts.slips import misremembered, mistyped
from tests.starts.tree import Body, Entry, Items, grown, strings, walk

# The only program that a raw_exec task runs. No argument can make it do harm.
COMMAND = "/bin/sleep"
_VOLUME_OPTIONS = {
    "no_copy": True,
    "labels": {"kind": "data"},
    "driver_config": {"name": "local", "options": {"type": "tmpfs"}},
}
_DOCKER = [
    ("command", "serve"),
    ("entrypoint", ["/bin/sh", "-c"]),
    ("work_dir", "/srv"),
    ("force_pull", True),
    ("init", True),
    ("tty", False),
    ("interactive", True),
    ("readonly_rootfs", True),
    ("privileged", False),
    ("auth_soft_fail", True),
    ("advertise_ipv6_address", False),
    ("cpu_hard_limit", True),
    ("cpu_cfs_period", 50000),
    ("shm_size", 67108864),
    ("pids_limit", 200),
    ("memory_hard_limit", 512),
    ("oom_score_adj", 100),
    ("container_exists_attempts", 3),
    ("image_pull_timeout", "10m"),
    ("cgroupns", "private"),
    ("cap_add", ["chown", "net_bind_service"]),
    ("cap_drop", ["all"]),
    ("group_add", ["audio"]),
    ("security_opt", ["no-new-privileges"]),
    ("extra_hosts", ["db:192.0.2.20"]),
    ("labels", {"team": "web", "tier": "front"}),
    ("labels", {"com.example.team": "web"}),
    ("sysctl", {"net.core.somaxconn": "1024"}),
    ("ulimit", {"nofile": "1024:4096", "nproc": "512"}),
    ("storage_opt", {"size": "10G"}),
    ("healthchecks", {"disable": True}),
    ("auth", {"username": "deploy", "password": "example", "server_address": "registry.example"}),
    ("logging", {"type": "json-file", "config": {"max-size": "10m", "max-file": 3}}),
    ("volumes", ["local/app.conf:/etc/app.conf:ro", "../alloc/data:/data"]),
    ("devices", [{"host_path": "/dev/fuse", "container_path": "/dev/fuse"}]),
    ("devices", {"host_path": "/dev/null", "cgroup_permissions": "rw"}),
    ("mount", {"type": "bind", "source": "local", "target": "/etc/app", "readonly": True}),
    ("mount", {"type": "tmpfs", "target": "/run", "tmpfs_options": {"size": 100000, "mode": 448}}),
    ("mounts", [{"type": "bind", "source": "local", "target": "/conf"}]),
    (
        "mount",
        {
            "type": "bind",
            "source": "local",
            "target": "/m",
            "bind_options": {"propagation": "slave"},
        },
    ),
]
# Docker refuses these beside a group's bridge, which the lab's stand-in for it would not show.
OWN_NETWORK = [
    ("dns_servers", ["192.0.2.53"]),
    ("dns_search_domains", ["example.test"]),
    ("dns_options", ["ndots:1"]),
    ("network_mode", "host"),
    ("hostname", "web"),
]
_RAW_EXEC = [("work_dir", "/"), ("oom_score_adj", 100), ("denied_envvars", ["SECRET_*"])]
_UP_TO_THE_CLIENT = [
    ("privileged", True),
    ("cap_add", ["net_admin"]),
    ("runtime", "runsc"),
    ("volume_driver", "local"),
    ("pid_mode", "host"),
    ("mount", {"type": "volume", "source": "v", "target": "/v", "volume_options": _VOLUME_OPTIONS}),
]
_FROM_ELSEWHERE = [
    ("environment", {"MODE": "live"}),
    ("env", {"MODE": "live"}),
    ("user", "nobody"),
    ("restart", "always"),
    ("container_name", "web"),
    ("expose", [8080]),
    ("port_map", {"http": 8080}),
    ("image", "example/app:1"),
    ("ports", ["http"]),
    ("tmpfs", ["/run"]),
    ("resources", {"memory": 64}),
]


def add_setting(draft, config=None):
    config = some_config(draft) if config is None else config
    is_docker = draft.is_docker or config is not draft.task.get("config")
    name, value = draft.pick(*(_DOCKER + OWN_NETWORK if is_docker else _RAW_EXEC))
    return config.add(name, value) if name == "mount" else config.set(name, value)


def some_config(draft):
    if draft.connects and draft.chance(0.35):
        return draft.pick(*draft.connects).block("sidecar_task").block("config")
    return draft.task.block("config")


def _some_entry(draft, fits=lambda entry: True):
    """Often in a setting added for the purpose, so that the rare ones get their turn."""
    config = some_config(draft)
    added = add_setting(draft, config) if draft.chance(0.6) or not config else None
    among = [entry for _, entry in walk([added] if added else config)]
    found = [(holder, entry) for holder, entry in walk(config) if entry in among and fits(entry)]
    return draft.pick(*found) if found else (None, None)


def add_foreign_setting(draft):
    name, value = draft.pick(*draft.pick(_FROM_ELSEWHERE, _FROM_ELSEWHERE, _UP_TO_THE_CLIENT))
    some_config(draft).set(name, value)


def misspell_key(draft):
    _, entry = _some_entry(draft, lambda entry: entry.name)
    if entry:
        entry.name = misremembered(draft.rng, entry.name)
    return bool(entry)


def _other_shapes(draft, value):
    if isinstance(value, bool):
        word = str(value).lower()
        return [word, word, word.capitalize(), int(value), str(int(value)), "yes", [value], None]
    if isinstance(value, int | float):
        unit = draft.pick("m", "MB", "s", " ", ".0", "e0")
        return [str(value), str(value), f"{value}{unit}", value + 0.5, -value, 0, [value], True]
    if isinstance(value, str):
        return [[value], value.split(":"), {"name": value}, 8080, True, "", None]
    if isinstance(value, Items):
        inner = [item.value for item in value]
        texts = [one for one in inner if isinstance(one, str)]
        pairs = dict(text.partition(":")[::2] for text in texts)
        return [*inner[:1], " ".join(texts), [value], [], [*inner, 1], [*inner, None], pairs, None]
    if isinstance(value, Body):
        pairs = [f"{entry.name}={entry.value}" for entry in value if isinstance(entry.value, str)]
        apart = [Body([entry]) for entry in value]
        return [[value], [value], apart, pairs, ",".join(pairs), {}, [], {"all": value}, None]
    return ["", 0]


def reshape_value(draft):
    _, entry = _some_entry(draft, lambda entry: entry.value != COMMAND)
    if entry:
        entry.value = grown(draft.pick(*_other_shapes(draft, entry.value)))
        entry.is_block = False
    return bool(entry)


def respell_block(draft):
    """A block, an object and a list of objects are often the same thing."""
    holder, entry = _some_entry(draft, lambda entry: entry.name and isinstance(entry.value, Body))
    if not entry:
        return False
    how = draft.pick("flip", "flip", "list", "split", "label")
    if how == "flip":
        entry.is_block = not entry.is_block
    elif how == "list":
        entry.value = grown([entry.value])
    elif how == "split" and entry.value:
        holder.append(Entry(entry.name, Body([entry.value.pop()]), entry.is_block))
    else:
        entry.label = "main"
    return True


def misplace_entry(draft):
    """Drops it, repeats it, or moves it into another block."""
    holder, entry = _some_entry(draft)
    how = draft.pick("drop", "drop", "repeat", "move")
    if how == "repeat":
        holder.append(copy.deepcopy(entry))
        return
    holder.remove(entry)
    if how == "move" and entry.name and entry.name != "command":
        config = draft.task.block("config")
        inner = [one.value for _, one in walk(config) if isinstance(one.value, Body)]
        draft.pick(config, *inner).append(entry)


def mistype_value(draft):
    _, entry = _some_entry(draft, lambda one: isinstance(one.value, str) and one.value != COMMAND)
    if entry:
        entry.value = mistyped(draft.rng, entry.value)
    return bool(entry)


def image(draft):
    registry = draft.pick("", "", "registry.example/", "registry.example:5000/", "localhost/")
    path = draft.pick("redis", "example/app", "team/web-ui", "a/b/c_d", "example/app.v2")
    digest = "@sha256:" + draft.rng.randbytes(32).hex()
    return registry + path + draft.pick("", ":1", ":latest", ":v1.2-RC_1", digest, ":1" + digest)


def _image_setting(draft):
    scheme = draft.pick(*[""] * 8, "https://", "http://", "docker://")
    return "image", scheme + image(draft) + draft.pick(*[""] * 8, ":", "+build", ":${NOMAD_DC}")


def _ports_setting(draft):
    label = draft.pick(*draft.labels or ["http"])
    others = [misremembered(draft.rng, label), "8080", "80:8080", f"${{NOMAD_PORT_{label}}}"]
    return "ports", [draft.pick(label, label, label, *others) for _ in range(draft.pick(1, 1, 2))]


def _source(draft):
    inside = ("local", "local/conf", "./local/a.yml", "secrets/key", "../alloc/data", "data")
    return draft.pick(*inside, *inside, "/srv/data", "${NOMAD_TASK_DIR}/conf", "../../up", "")


def _volumes_setting(draft):
    target = draft.pick(":/data", ":/data", ":/etc/app.yml", ":data", ":", "", " /data")
    return "volumes", [_source(draft) + target + draft.pick("", "", ":ro", ":rw,z", ":x", ":ro:z")]


def _mount_setting(draft):
    parts = {
        "type": draft.pick("bind", "bind", "bind", "tmpfs", "tmpfs", "volume", "host", ""),
        "source": _source(draft),
        "target": "/data",
    }
    options = {
        "readonly": True,
        "bind_options": {"propagation": "rshared"},
        "tmpfs_options": {"size": 4096},
        "volume_options": _VOLUME_OPTIONS,
    }
    mount = {name: value for name, value in parts.items() if draft.chance(0.8)}
    mount |= {name: value for name, value in options.items() if draft.chance(0.2)}
    return draft.pick(("mount", mount), ("mounts", [mount]))


def _devices_setting(draft):
    parts = {
        "host_path": "/dev/fuse",
        "container_path": "/dev/fuse",
        "cgroup_permissions": "".join(draft.rng.sample("rwmrwx", draft.pick(1, 2, 3))),
    }
    device = {name: value for name, value in parts.items() if draft.chance(0.75)}
    return "devices", draft.pick(device, [device])


def _ulimit_setting(draft):
    limits = [draft.pick("1024", "65536", "-1", "0", "unlimited", "64k") for _ in range(3)]
    value = draft.pick(":".join(limits[: draft.pick(1, 2, 2, 3)]), 4096, "", limits[0] + ":")
    return "ulimit", {draft.pick("nofile", "memlock", "nproc"): value}


def compose_setting(draft):
    """One of the settings that the driver reads closely, put together from likely parts."""
    if not draft.is_docker:
        name, value = draft.pick(
            ("command", [COMMAND]),
            ("work_dir", draft.pick("local", "/", "${NOMAD_TASK_DIR}", "./", "")),
            ("oom_score_adj", draft.pick(-1, 0, 500)),
        )
        draft.task.block("config").set(name, value)
        return
    name, value = draft.pick(
        *[_image_setting, _ports_setting, _volumes_setting, _mount_setting] * 2,
        _devices_setting,
        _ulimit_setting,
    )(draft)
    entry = some_config(draft).set(name, value)
    if (found := strings([entry])) and draft.chance(0.5 if name == "image" else 0.15):
        slipped = draft.pick(*found)
        slipped.value = mistyped(draft.rng, slipped.value)


MUTATIONS = {
    add_setting: 4,
    add_foreign_setting: 1.5,
    misspell_key: 3,
    reshape_value: 7,
    respell_block: 8,
    misplace_entry: 3,
    mistype_value: 5,
    compose_setting: 11,
}
