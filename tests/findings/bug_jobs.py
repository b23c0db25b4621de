"""The parts of the small jobs that set known bugs off, for the recorded and the real tests."""


def block(head, *lines):
    return "\n".join([f"{head} {{", *lines, "}"]) + "\n"


def task(*lines, name="app", driver="raw_exec", config='command = "sleep"\nargs = ["3600"]'):
    return block(f'task "{name}"', f'driver = "{driver}"', block("config", config), *lines)


def group(*lines, name="shop"):
    """It gets a task unless one of the lines is one."""
    has_task = any(line.startswith("task ") for line in lines)
    return block(f'group "{name}"', *lines, *([] if has_task else [task()]))


def job(*lines, name="shop", datacenter="dc1"):
    return block(f'job "{name}"', f'datacenters = ["{datacenter}"]', *lines)


def of_task(*lines, **options):
    """A job of one task."""
    return job(group(task(*lines, **options)))


def template(data, *lines, to="local/out"):
    return block("template", f"data = <<EOT\n{data}\nEOT", f'destination = "{to}"', *lines)


def network(*lines, port=""):
    return block("network", *lines, block('port "http"', port))


def check(*lines, path="/ready"):
    return block(
        "check", 'type = "http"', f'path = "{path}"', 'interval = "1s"', 'timeout = "1s"', *lines
    )


def service(*lines, name="shop", provider="nomad"):
    return block("service", f'name = "{name}"', f'provider = "{provider}"', 'port = "http"', *lines)


def secret(*lines, name="db", provider="nomad", path="nomad/jobs"):
    return block(f'secret "{name}"', f'provider = "{provider}"', f'path = "{path}"', *lines)


def constraint(attribute, value):
    return block("constraint", f'attribute = "${{{attribute}}}"', f'value = "{value}"')


def variable(path="nomad/jobs"):
    """The text of a template that reads the item "key" of a Nomad variable."""
    return f'{{{{ with nomadVar "{path}" }}}}{{{{ .key }}}}{{{{ end }}}}'


BRIDGE = 'mode = "bridge"'
SYSTEM = 'type = "system"'
STICKY = "ephemeral_disk { sticky = true }"
MIGRATES = "ephemeral_disk { migrate = true }"
POSTSTOP = 'lifecycle { hook = "poststop" }'
SCALING = block("scaling", "min = 1", "max = 3")
NOT_DISTINCT = block("constraint", 'operator = "distinct_hosts"', 'value = "false"')
