"""Tasks that Docker starts or refuses. tests/real/test_docker_starts.py runs the certain ones.

A row of STARTS is a job. Any other row has a job, and words of the one problem that it has.
"""

from tests.lab.start_lab import IMAGE
from tests.task_start.driver_support import BRIDGE, HOST_PORT, TASK_PORT, VOLUME, job, volume_mount

WITH_DNS = 'network {\n dns { servers = ["192.0.2.53"] }\n}'
MAC = 'mac_address = "02:42:ac:11:00:09"'


def docker(config, group="", task=""):
    return job("docker", f'image = "{IMAGE}"\n{config}', group, task)


def written(path, perms="644"):
    data = r"#!/bin/sh\nexec serve"
    return f'template {{\n data = "{data}"\n destination = "{path}"\n perms = "{perms}"\n}}\n'


def volumes(*entries, group="", more=""):
    """The task's one template writes local/a.yml."""
    quoted = ", ".join(f'"{one}"' for one in entries)
    return docker(f"volumes = [{quoted}]\n{more}", group, written("local/a.yml"))


def bind(source, target="/a", more="", **others):
    inside = f'type = "bind"\nsource = "{source}"\ntarget = "{target}"\n{more}'
    return docker(f"mount {{\n{inside}\n}}", **others)


def logging(driver, options):
    return docker(f'logging {{\n type = "{driver}"\n config {{\n{options}\n}}\n}}')


def sysctl(name, more="", group=""):
    return docker(f'sysctl = {{ "{name}" = "1024" }}\n{more}', group)


STARTS = [
    docker('entrypoint = [""]\ncommand = "serve"'),
    docker('entrypoint = ["/bin/sh", "-c"]\ncommand = "sleep 300"'),
    docker('entrypoint = ["${NOMAD_TASK_DIR}/run"]', task=written("local/run", "0750")),
    docker('entrypoint = ["/run.sh"]\nvolumes = ["run:/run.sh"]', task=written("run", "755")),
    docker('work_dir = "${NOMAD_TASK_DIR}/new"'),
    docker(f'hostname = "{"a" * 64}"\nnetwork_mode = "host"'),
    docker('ipc_mode = "shareable"\ncgroupns = "host"\nuserns_mode = "private"'),
    docker('network_mode = "backend"\nnetwork_aliases = ["a"]\nipv4_address = "203.0.113.9"'),
    docker(MAC),
    docker('dns_servers = ["nameserver"]\ndns_options = ["ndots:1"]', BRIDGE),
    docker('extra_hosts = ["a:host-gateway", "b:::1"]'),
    docker('ports = ["http", "http"]\nnetwork_mode = "host"', HOST_PORT),
    sysctl("net/core/somaxconn", group=BRIDGE),
    docker('sysctl = { "net.ipv4.ip_local_port_range" = " 1024 0xf000", "kernel.sem" = "" }'),
    sysctl("kernel.msgmax", 'network_mode = "host"'),
    docker('ulimit = { NOFILE = "1024:2048", core = "0:-1" }'),
    docker("memory_hard_limit = 300\noom_score_adj = 1000\ncpu_cfs_period = 5"),
    docker('cap_drop = ["ALL", "unknown"]'),
    docker('cap_drop = ["CAP_NET_RAW"]\ngroup_add = ["123"]', task='user = "1000:"'),
    docker('security_opt = ["no-new-privileges:true", "seccomp=unconfined", "label=disable"]'),
    volumes("local/a.yml:/etc/hosts", "local/a.yml:/etc/resolv.conf"),
    volumes(
        "local/a.yml:/etc/hosts", group='network { mode = "bridge" }', more='network_mode = "host"'
    ),
    volumes("local:/a:cached,Z,rprivate,rw", "local:/b:ro:ignored", "local:/alloc/logs"),
    volumes("local/data:/data", "local/conf.d:/etc/conf.d", "local/.cache:/.cache"),
    volumes("local:/a:ro", "local/a.yml:/a/a.yml", "local/made:/a/made"),
    bind(""),
    bind("../alloc/tmp"),
    bind("secrets/api.sock"),
    bind("local/conf", task=written("${NOMAD_TASK_DIR}/conf/a/b.yml")),
    docker('mount {\n type = "tmpfs"\n target = "/a"\n tmpfs_options { mode = 1777 }\n}'),
    docker("", VOLUME, volume_mount("${NOMAD_TASK_DIR}/data")),
    logging("json-file", 'max-size = "1.5 MiB"\nmax-file = 2\ncompress = true\ntag = "{{.Name}}"'),
    logging("json-file", 'mode = "non-blocking"\nmax-buffer-size = "4m"'),
    logging("local", "max-file = 1\ncompress = false"),
    logging("none", "anything = 1"),
]

# Every Docker refuses these.
ERRORS = [
    (docker("").replace('"app"', '"my app"'), "named after it"),
    (docker("").replace('"app"', '"_app"'), "named after it"),
    (docker('entrypoint = [""]'), "names no other"),
    (docker('entrypoint = ["", "a"]'), "is empty"),
    (docker('entrypoint = ["/local"]'), "is a folder"),
    (docker('entrypoint = ["/local/run"]'), "nothing writes"),
    (
        docker('entrypoint = ["./run"]\nwork_dir = "/local"', task=written("local/run")),
        "executable",
    ),
    (docker('work_dir = "local"'), "absolute"),
    (docker('work_dir = "/local/a"', task=written("local/a")), "is a file"),
    (docker('hostname = "${NOMAD_ALLOC_ID}-${NOMAD_ALLOC_ID}"'), "64 bytes"),
    (docker('hostname = "${attr.unique.hostname}"', BRIDGE), '"hostname"'),
    (docker('hostname = "a"\nuts_mode = "host"'), "uts_mode"),
    (docker('dns_servers = ["192.0.2.53"]', BRIDGE), '"dns_servers"'),
    (docker('extra_hosts = ["a:192.0.2.1"]\nnetwork_mode = "container:a"'), '"extra_hosts"'),
    (docker('extra_hosts = ["a=192.0.2.1"]'), "a colon"),
    (docker('ipc_mode = "Host"'), '"Host"'),
    (docker('pid_mode = "container:"'), "no container"),
    (docker('network_mode = "container"'), "no container"),
    (docker('cgroupns = "shared"'), '"shared"'),
    (docker('network_aliases = ["a"]\nnetwork_mode = "none"'), "none network"),
    (docker('ipv6_address = "2001:db8::1"'), "default network"),
    (docker('ipv4_address = "2001:db8::1"\nnetwork_mode = "backend"'), "not such an address"),
    (docker('mac_address = "11:22:33:44:55:66"'), "no interface"),
    (docker('ports = ["http", "http"]', HOST_PORT), "twice"),
    (docker("port_map { db = 70000 }", task=TASK_PORT), "no port has"),
    (docker("", BRIDGE, TASK_PORT), "cannot publish"),
    (sysctl("vm.max_map_count"), "for itself"),
    (docker('sysctl = { "kernel.shmmax" = "1g" }'), "only numbers"),
    (docker('sysctl = { "net.ipv4.ip_forward" = true }'), "only numbers"),
    (sysctl("net.core.somaxconn", 'network_mode = "host"'), "network_mode"),
    (sysctl("kernel.shmmax", 'ipc_mode = "host"'), "ipc_mode"),
    (docker("ulimit { nofiles = 1024 }"), '"nofiles"'),
    (docker('ulimit { nproc = "-1:100" }'), "soft limit"),
    (docker("ulimit { nofile = -1 }"), "unlimited"),
    (docker("memory_hard_limit = 64"), "300 MB"),
    (docker("oom_score_adj = -1001"), "-1000"),
    (docker("shm_size = -1"), "negative"),
    (docker("cpu_hard_limit = true\ncpu_cfs_period = 999"), "1,000"),
    (docker('cap_drop = ["net_rwa"]'), '"net_rwa"'),
    (docker('group_add = ["-1"]'), '"-1"'),
    (docker("", task='user = "4294967294:0"'), '"4294967294"'),
    (docker('security_opt = ["systempaths=unconfined"]'), '"systempaths"'),
    (docker('security_opt = ["no-new-privileges=yes"]'), "true or false"),
    (volumes("local:"), "no target"),
    (volumes("local:etc/a"), "not absolute"),
    (volumes("local:/a/.."), "root"),
    (volumes("local:/proc/sys"), "inside /proc"),
    (volumes("local:/proc"), "of processes"),
    (volumes("local://secrets/"), '"/secrets"'),
    (volumes("local:/a", "secrets:/a/"), "two mounts"),
    (volumes("local/a.yml:/etc/hosts", group=BRIDGE), '"/etc/hosts"'),
    (volumes("local/a.yml:/etc/resolv.conf", group=WITH_DNS), '"/etc/resolv.conf"'),
    (volumes("local:/a:readonly"), '"readonly"'),
    (volumes("local:/a:ro,rw"), '"ro,rw"'),
    (volumes("local:/a:nocopy"), '"nocopy"'),
    (volumes("local/hosts:/etc/hosts"), "which is a file"),
    (volumes("local:/proc/meminfo"), "which is a file"),
    (volumes("local/a.yml:/alloc/data"), "which is a folder"),
    (volumes("local/a.yml:/a", "local:/a/b"), "is inside"),
    (volumes("local/a.yml/b:/a"), "nothing puts"),
    (volumes("local:/a:ro", "secrets:/a/b"), "read-only"),
    (bind("local/a.yml"), "nothing puts"),
    (bind("alloc/data"), "nothing puts"),
    (bind("local", more='bind_options { propagation = "both" }'), '"both"'),
    (docker('mounts = [{ type = "tmpfs" }]'), "no target"),
    (docker('mounts = [{ type = "tmpfs", target = "/a", tmpfs_options = { size = -1 } }]'), "size"),
    (docker('mounts = [{ source = "local/a", target = "/a" }]'), "no name for one"),
    (docker("", VOLUME, volume_mount("${NOMAD_TASK_DIR}")), '"/local"'),
    (logging("json-file", 'max_size = "1m"'), '"max_size"'),
    (logging("json-file", 'max-size = "10x"'), '"max-size"'),
    (logging("json-file", "max-size = 0"), "above zero"),
    (logging("json-file", "max-file = 0"), "1 or more"),
    (logging("json-file", "max-file = 1\ncompress = true"), "rotated"),
    (logging("json-file", 'mode = "blocking"\nmax-buffer-size = "1m"'), "another mode"),
    (logging("json-file", 'tag = "{{.Task}}"'), '"tag"'),
    (logging("loki", 'mode = "async"\nloki-retries = 2'), '"mode"'),
    (logging("local", "max-file = 1\ncompress = true"), "2 or more"),
    (logging("gelf", 'gelf-address = "127.0.0.1:12201"'), '"gelf-address"'),
]

# These rest on the image, the node or Docker's release, or start without what was meant.
WARNINGS = [
    (docker('command = "sleep 300"'), "spaces"),
    (docker('entrypoint = ["/bin/sh -c"]'), "spaces"),
    (docker('command = "/local/run"', task=written("local/run")), "not executable"),
    (docker('entrypoint = ["/local/run"]\ninit = true'), "nothing writes"),
    (docker(MAC, BRIDGE), "older Docker"),
    (docker('network_mode = "Host"'), "name of a network"),
    (docker('network_mode = "container:app"'), "longer name"),
    (docker('extra_hosts = ["a: 192.0.2.1"]'), "a colon"),
    (docker('devices = [{ host_path = "dev/null" }]'), "no path of a device"),
    (docker('security_opt = ["seccomp=local/profile.json"]'), "seccomp profile"),
    (sysctl("vm.max_map_count", 'runtime = "runsc"'), "for itself"),
    (volumes("local/b.yml:/etc/b"), "empty folder"),
    (volumes("local/passwd:/etc/passwd"), "most images"),
    (volumes("${NOMAD_TASK_DIR}/a.yml:/a.yml"), "of the node"),
    (docker('mounts = [{ source = "pool/a", target = "/a" }]'), "no name for one"),
    (logging("json", ""), '"json"'),
    (logging("", 'max_size = "1m"'), '"max_size"'),
    (logging("json-file", "compress = true"), "rotated"),
    (logging("gelf", ""), '"gelf-address"'),
]

# Docker 20.10 starts these, and Docker 29 refuses them.
INFORMATION = [
    (docker('pid_mode = "private"'), '"pid_mode"'),
    (docker('uts_mode = "private"'), '"uts_mode"'),
    (docker('network_aliases = ["a"]', BRIDGE), '"network_aliases"'),
    (docker('ipv4_address = "192.0.2.1"', BRIDGE), '"ipv4_address"'),
]
