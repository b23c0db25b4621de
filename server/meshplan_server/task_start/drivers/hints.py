"""What to do about a key that a driver lacks, or a value of the wrong type."""

from meshplan_server.base.spelling import did_you_mean
from meshplan_server.base.text import quote
from meshplan_server.schema.paths import Steps
from meshplan_server.schema.values import Plain
from meshplan_server.task_start.drivers.schemas import SCHEMAS, Kind, Schema

# What docker-compose, Docker's command line or another driver calls a key, if it is spelt too
# differently to be found as a slip. A row holds wherever its key exists.
_OTHER_NAMES = {
    "args": "arguments",
    "cap_add": "capabilities caps",
    "cgroup_permissions": "permissions",
    "class": "main_class",
    "command": "cmd",
    "config": "options opts",
    "container_path": "target destination",
    "dns_options": "dns_opt",
    "dns_search_domains": "dns_search",
    "dns_servers": "dns",
    "extra_hosts": "add_host hosts",
    "force_pull": "pull_policy pull image_pull_policy",
    "host_path": "source",
    "image_path": "image",
    "interactive": "stdin_open",
    "ipc_mode": "ipc",
    "jar_path": "jar",
    "jvm_options": "java_opts jvm_args",
    "network_mode": "network networks net",
    "options": "config",
    "pid_mode": "pid",
    "ports": "expose publish",
    "readonly": "ro",
    "readonly_rootfs": "read_only readonly",
    "server_address": "server registry",
    "source": "src host_path",
    "target": "destination dest dst container_path",
    "username": "user",
    "work_dir": "working_dir cwd",
    "working_dir": "work_dir cwd",
}

# Settings that a job makes outside `config`.
_ELSEWHERE = {
    "env environment": "move the variables to an env block of the task, beside config",
    "env_file": "read the file with a template block that has env = true",
    "user": "set user on the task, beside config",
    "memory mem_limit mem_reservation": "set memory, in MB, in the task's resources block",
    "memory_max": "move it to the task's resources block",
    "cpu cpus cpu_shares cores": "set cpu, in MHz, or cores in the task's resources block",
    "restart restart_policy": "remove it: Nomad restarts tasks, as the restart block says",
    "container_name name": "remove it: Nomad names what it runs after the task and allocation",
    "depends_on": "remove it, and order the group's tasks with lifecycle blocks",
    "stop_signal": "set kill_signal on the task, beside config",
    "stop_grace_period stop_timeout": "set kill_timeout on the task, beside config",
    "build": "remove it: Nomad runs an image that is already built",
    """artifact constraint driver kill_signal kill_timeout leader lifecycle logs meta resources
        service shutdown_delay template vault volume_mount""": "move it out of config, to the task",
}

_PORTS = "remove it: the task finds its group's ports in NOMAD_PORT_<label>"
_FOR_DRIVER = {
    ("docker", "tmpfs"): 'write a mount block with type = "tmpfs" and a target',
    ("docker", "healthcheck"): (
        'use a check block in a service; "healthchecks" here can only turn off the image\'s own'
    ),
    ("exec", "volumes"): "use a volume block in the group and a volume_mount block in the task",
    **{(driver, "ports"): _PORTS for driver in ("exec", "exec2", "java", "raw_exec")},
}

_UNITS = {"memory_hard_limit": "MB", "shm_size": "bytes", "size": "bytes"}


def for_key(driver: str, at: Steps, schema: Schema) -> str:
    """`at` ends in the unknown key, and `schema` is that of the block around it."""
    name = str(at[-1])
    if len(at) == 2:
        places = (fix for names, fix in _ELSEWHERE.items() if name in names.split())
        if fix := _FOR_DRIVER.get((driver, name)) or next(places, ""):
            return fix
    for key, others in _OTHER_NAMES.items():
        if key in schema and name in others.split():
            return f"this driver's key for that is {quote(key)}"
    if guess := did_you_mean(name, schema):
        return guess
    for block, key_of_block in schema.items():
        if name in key_of_block.inside:
            return f"if it is meant for {quote(block)}, move it into that block; if not, remove it"
    owners = [other for other, keys in SCHEMAS.items() if other != driver and name in keys]
    if owners and len(at) == 2:
        return f"remove it, or check the task's driver: it is a key of the {owners[0]} driver"
    return "remove it" if len(at) == 2 else f"remove it; the keys here are {', '.join(schema)}"


def for_value(at: Steps, value: Plain, kind: Kind, inside: Schema) -> str:
    name = next(step for step in reversed(at) if isinstance(step, str))
    if kind is Kind.STRING:
        if at[1:] == ("command",):
            return 'give the program alone in "command", and its arguments in "args"'
        if isinstance(at[-1], int):
            return 'write one flat list, such as ["a", "b"]'
        if type(value) is list and value and type(value[0]) is dict:
            return 'write one string; a key with dots needs quotes, as in { "a.b" = "c" }'
        return "write one string"
    if kind is Kind.BOOL:
        return "write true or false, without quotes"
    if kind is Kind.STRINGS:
        return 'write a list, such as ["a", "b"], even for one item'
    if kind in (Kind.INTEGER, Kind.COUNT):
        unit = _UNITS.get(name)
        return f"write a number of {unit}, without a unit" if unit else "write a whole number"
    if inside:
        return f"write it as {name} {{ ... }}, whose keys are {', '.join(inside)}"
    if type(value) is dict:
        return "put the map in square brackets: [{ ... }]"
    return f"write it as {name} = {{ key = value }}"
