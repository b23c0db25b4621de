"""Changes that only a real Docker can judge: values for every key, as people write them.

The values are right and wrong alike, and are not chosen by what meshplan checks. Logging drivers
that look for a socket or a cloud of their own are left out.
"""

from tests.lab.start_lab import IMAGE, PROXY_IMAGE
from tests.starts.config import some_config
from tests.starts.slips import mistyped, words
from tests.starts.tree import strings

_SWITCHES = words("""advertise_ipv6_address auth_soft_fail cpu_hard_limit init
    interactive privileged readonly_rootfs tty""")
_NAMESPACES = words("host host private private shareable none shared Host container: container:db")
_PROGRAMS = (
    *words("serve serve /bin/serve sh /bin/sh nginx /local/run.sh local/run.sh ./run.sh /local"),
    *words("${NOMAD_TASK_DIR}/run.sh /secrets/run.sh /alloc/run.sh /app/run.sh"),
    *("sleep 300", "/bin/sh -c", ""),
)
_FILES = words("""local/app.conf local/app.conf local/run.sh local/conf/a.yml secrets/key.pem
    secrets/run.sh app.conf ../alloc/data/seed.sql ${NOMAD_TASK_DIR}/app.conf /etc/app.conf""")
_FOLDERS = words(
    "local local local/conf local/data secrets ../alloc ../alloc/data alloc data tmp ."
)
_TARGETS = words("""/data /data /data/ /app /app /app/app.conf /app/conf /etc/app.conf /etc/app.conf
    /etc/app /etc/hosts /etc/resolv.conf /etc/passwd /tmp /run /local /local/app.conf /secrets
    /alloc /alloc/logs /alloc/data ${NOMAD_TASK_DIR}/data /dev/shm /proc/meminfo /proc/sys / data
    ./data ~/data""")
_MODES = words("""ro ro ro rw z Z ro,z rw,Z ro,rw readonly RO r cached delegated nocopy rprivate
    shared rslave ro,noexec bind U""")
_SIZES = [*words("10m 10m 1g 512k 10MB 10MiB 1.5m 1048576 0 -1 ten 10mm"), "10 m", ""]
_BOOLS = [True, False, "true", "yes", "1"]
_LOG_OPTIONS = {
    "max-size": _SIZES,
    "max-file": [1, 3, 3, "5", 0, -1, "3.0", "many"],
    "compress": _BOOLS,
    "mode": words("blocking non-blocking non-blocking nonblocking async"),
    "max-buffer-size": _SIZES,
    "tag": ["web", "{{.Name}}", "{{.ImageName}}/{{.ID}}", "${NOMAD_TASK_NAME}", "{{.Task}}"],
    "labels": ["team", "team,tier"],
    "env": ["MODE"],
    "env-regex": ["^APP_", "NOMAD_.*", "*"],
    "cache-disabled": _BOOLS,
    "max_size": _SIZES,
    "path": ["/var/log/app.log"],
}
_LOG_DRIVERS = {
    "gelf": {"gelf-address": "udp://127.0.0.1:12201"},
    "fluentd": {"fluentd-address": "127.0.0.1:24224", "fluentd-async": True},
}
_SYSCTLS = {
    **dict.fromkeys(words("net.core.somaxconn net/core/somaxconn net.core.rmem_max"), "1024"),
    **dict.fromkeys(words("net.ipv4.ip_forward net.ipv6.conf.all.disable_ipv6"), "1"),
    **dict.fromkeys(words("vm.max_map_count fs.file-max fs.inotify.max_user_watches"), "262144"),
    **dict.fromkeys(words("kernel.shmmax kernel.msgmax kernel.pid_max"), "65536"),
    **dict.fromkeys(words("kernel.domainname kernel.hostname"), "example.test"),
    **dict.fromkeys(words("vm.overcommit_memory vm.swappiness somaxconn"), "1"),
    "net.ipv4.ip_local_port_range": "1024 65000",
    "kernel.sem": "250 32000 100 128",
    "fs.mqueue.msg_max": "100",
}
_ULIMITS = words("nofile nofile nofile nproc memlock core stack as NOFILE nofiles files rtprio")
_LIMITS = words("1024 1024 4096 8192 65536 -1 -1 0 1048576")
_CAPABILITIES = words("ALL all net_raw NET_RAW CAP_CHOWN mknod setuid sys_admin net-raw none")
_SCALARS = {
    "cgroupns": _NAMESPACES,
    "command": _PROGRAMS,
    "container_exists_attempts": [0, 3, 100],
    "cpu_cfs_period": [0, 100, 999, 1000, 50000, 1000000, 2000000],
    "cpuset_cpus": ["0", "0-3", "all"],
    "hostname": [
        *words("web web.example.test Web_1 ${NOMAD_ALLOC_ID} ${attr.unique.hostname}"),
        *("my host", "w" * 64, "w" * 65, "${NOMAD_ALLOC_ID}.web.service.eu-west-1.consul.test"),
    ],
    "image_pull_timeout": ["10m", "600"],
    "ipc_mode": _NAMESPACES,
    "ipv4_address": words("203.0.113.N 203.0.113.N 172.17.0.N 203.0.113.N/24 203.0.113 auto ::1"),
    "ipv6_address": words("2001:db8::N 2001:db8::N/64 203.0.113.N"),
    "isolation": ["process", "default"],
    "load": ["image.tar"],
    "mac_address": words("02:42:ac:11:00:09 02-42-AC-11-00-0A 0242.ac11.000b 11:22:33:44:55:66 02"),
    "memory_hard_limit": [0, 64, 256, 300, 1024, 536870912, -1],
    "network_mode": words("""host host bridge bridge default none backend backend Host overlay
        container:db container service:db"""),
    "oom_score_adj": [0, 500, 1000, 1001, 5000, -500, -1001],
    "pid_mode": _NAMESPACES,
    "pids_limit": [0, -1, 100, 100000],
    "runtime": ["runc", "nvidia"],
    "shm_size": [0, 64, 67108864, -1],
    "userns_mode": [*_NAMESPACES, "keep-id"],
    "uts_mode": _NAMESPACES,
    "volume_driver": ["local"],
    "work_dir": words("/ /srv /local ${NOMAD_TASK_DIR} local ./app ~ /local/app.conf /srv/../tmp"),
}
_LISTS = {
    "args": _PROGRAMS,
    "cap_add": _CAPABILITIES,
    "cap_drop": _CAPABILITIES,
    "dns_options": ["ndots:2", "use-vc", "timeout=1"],
    "dns_search_domains": ["example.test", ".", "a b"],
    "dns_servers": words("192.0.2.53 192.0.2.53:53 2001:db8::53 dns.example.test"),
    "entrypoint": _PROGRAMS,
    "extra_hosts": [
        *words("db:192.0.2.20 db:2001:db8::1 host.docker.internal:host-gateway db=192.0.2.20"),
        *words("db:${attr.unique.network.ip-address} db db:db.example.test db:192.0.2.20:5432"),
        *("192.0.2.20:db", "192.0.2.20 db", "db: 192.0.2.20", "db:[::1]"),
    ],
    "group_add": words("audio 29 999 docker -1"),
    "network_aliases": ["web", "${NOMAD_TASK_NAME}"],
    "security_opt": words("""no-new-privileges no-new-privileges:true no-new-privileges=on
        seccomp=unconfined seccomp:unconfined seccomp=local/profile.json apparmor=unconfined
        label=disable label:type:spc_t systempaths=unconfined selinux=disable unmask=ALL"""),
}


def _switch(draft):
    return {draft.pick(*_SWITCHES): draft.chance(0.7)}


def _scalar(draft):
    key = draft.pick(*_SCALARS)
    value = draft.pick(*_SCALARS[key])
    if key.startswith("ipv"):  # jobs that run at the same time should not share an address
        value = value.replace("N", str(draft.rng.randrange(2, 250)))
    # These keys have an effect only beside another.
    if key == "cpu_cfs_period":
        return {key: value, "cpu_hard_limit": draft.chance(0.8)}
    if key.startswith("ipv") and draft.chance(0.5):
        return {key: value, "network_mode": "backend"}
    return {key: value}


def _list(draft):
    key = draft.pick(*_LISTS)
    return {key: [draft.pick(*_LISTS[key]) for _ in range(draft.pick(1, 1, 2))]}


def _program(draft):
    _write_file(draft, draft.pick("local/run.sh", "local/run.sh", "secrets/run.sh", "run.sh"))
    program = draft.pick(*_PROGRAMS, *["/local/run.sh"] * 6)
    return draft.pick({"command": program}, {"entrypoint": [program]})


def _ports(draft):
    return {"ports": [draft.pick(*draft.labels or ["http"]) for _ in range(draft.pick(1, 2))]}


def _write_file(draft, path):
    if all(one.get("destination") != path for one in draft.task.bodies("template")):
        template = {"data": "#!/bin/sh\nexec serve\n", "destination": path}
        perms = draft.pick(None, None, "755", "0755", "644", "500")
        draft.task.add("template", template | ({"perms": perms} if perms else {}))


def _source(draft):
    if draft.chance(0.5):
        return draft.pick(*_FOLDERS)
    path = draft.pick(*_FILES)
    if draft.chance(0.8):
        _write_file(draft, path if draft.chance(0.85) else draft.pick(*_FILES))
    return path


def _volumes(draft):
    def one():
        mode = [draft.pick(*_MODES)] if draft.chance(0.4) else []
        return ":".join([_source(draft), draft.pick(*_TARGETS), *mode])

    return {"volumes": [one() for _ in range(draft.pick(1, 1, 2))]}


def _mount(draft):
    kind = draft.pick("bind", "bind", "bind", "bind", "tmpfs", "tmpfs", "volume")
    mount = {"type": kind, "target": draft.pick(*_TARGETS), "readonly": draft.chance(0.4)}
    if kind == "tmpfs":
        sizes, modes = (0, 4096, 10**8, -1), (448, 1777, 511)
        mount["tmpfs_options"] = {"size": draft.pick(*sizes), "mode": draft.pick(*modes)}
    else:
        mount["source"] = _source(draft)
    if draft.chance(0.2):
        choices = words("private rprivate rprivate rshared slave both host-to-task")
        mount["bind_options"] = {"propagation": draft.pick(*choices)}
    mount = {key: value for key, value in mount.items() if draft.chance(0.94)}
    return draft.pick({"mount": mount}, {"mounts": [mount]})


def _device(draft):
    paths = words("/dev/null /dev/null /dev/zero /dev/ttyUSB0 dev/null /dev/null:/dev/x null")
    more = {"container_path": draft.pick(*paths), "cgroup_permissions": draft.pick("r", "rwm")}
    device = {key: value for key, value in more.items() if draft.chance(0.5)}
    return {"devices": [{"host_path": draft.pick(*paths)} | device]}


def _logging(draft):
    driver = draft.pick(*words("json-file json-file json-file local none gelf fluentd json loki"))
    names = draft.rng.sample([*_LOG_OPTIONS, *["max-size", "max-file"] * 3], draft.pick(0, 1, 2, 3))
    options = _LOG_DRIVERS.get(driver, {}) | {one: draft.pick(*_LOG_OPTIONS[one]) for one in names}
    return {"logging": {draft.pick("type", "type", "driver"): driver, "config": options}}


def _sysctl(draft):
    name = draft.pick(*_SYSCTLS)
    return {"sysctl": {name: _SYSCTLS[name]}}


def _ulimit(draft):
    limits = (draft.pick(*_LIMITS) for _ in range(draft.pick(1, 2)))
    return {"ulimit": {draft.pick(*_ULIMITS): ":".join(limits)}}


def _rare(draft):
    return draft.pick(
        {"auth": {"username": "deploy"}},
        {"healthchecks": {"disable": True}},
        {"labels": {draft.pick("team", "a b", "com.docker.x"): draft.pick("", "web")}},
        {"port_map": {"http": draft.pick(80, 0, 80000)}},
        {"storage_opt": {"size": "10G"}},
    )


_SETTINGS = {
    _switch: 2,
    _scalar: 14,
    _list: 7,
    _program: 2,
    _ports: 1,
    _volumes: 5,
    _mount: 5,
    _device: 1,
    _logging: 4,
    _sysctl: 2,
    _ulimit: 2,
    _rare: 1,
}


def set_docker_value(draft):
    config = some_config(draft)
    [compose] = draft.rng.choices(list(_SETTINGS), list(_SETTINGS.values()))
    for key, value in compose(draft).items():
        entry = config.add(key, value) if key == "mount" else config.set(key, value)
        if (found := strings([entry])) and draft.chance(0.12):
            slipped = draft.pick(*found)
            slipped.value = mistyped(draft.rng, slipped.value)


def rename_task(draft):
    [entry] = [one for one in draft.group.all("task") if one.value is draft.task]
    names = ("Web", "web.1", "web_1", "1", "my app", "_app", "-app", "web:1", "café", "app(1)")
    entry.label = draft.pick(*names)


def set_user(draft):
    users = words("root nobody 1000 1000:1000 1000: nobody:audio postgres 0 -1 4294967294")
    draft.task.set("user", draft.pick(*users))


def mount_volume(draft):
    if not draft.group.all("volume"):
        draft.group.add("volume", {"type": "host", "source": "data"}, "data")
    draft.task.add("volume_mount", {"volume": "data", "destination": draft.pick(*_TARGETS)})


def set_dns(draft):
    draft.group.block("network").set("dns", {"servers": ["192.0.2.53"]})


def pull_nothing(config):
    """Undoes what would send the daemon to a registry. The stand-in judges the names of images."""
    config.drop("force_pull")
    for entry in config.all("image"):
        if entry.value not in (IMAGE, PROXY_IMAGE, "", None) and not isinstance(entry.value, list):
            entry.value = IMAGE


MUTATIONS = {set_docker_value: 200, rename_task: 6, set_user: 5, mount_volume: 6, set_dns: 6}
