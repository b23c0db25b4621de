"""Builds jobs around one web server, which listens on $PORT, or on 8080 if that is not set.

The job does not show that default, just as it does not show an image's. Every number is between
8080 and 8089, so that the lab can give each job numbers of its own. In each part a semicolon stands
for a new line.
"""

import sys
from pathlib import Path

IMAGE = "lab/web:1"
_ENVOY = Path(__file__).parents[1] / "lab" / "envoy_stand_in.py"
_SMALL = "cpu = 20; memory = 32"

FOLLOWS = 'env { PORT = "${NOMAD_PORT_http}" }'
FOLLOWS_THE_HOST = 'env { PORT = "${NOMAD_HOST_PORT_http}" }'
PUBLISHED = 'ports = ["http"]'
ON_THE_HOST = 'network_mode = "host"'
ON_A_USER_NETWORK = 'network_mode = "backend"'
IN_NOMAD = 'provider = "nomad"'
BY_ALLOC, BY_DRIVER = 'address_mode = "alloc"', 'address_mode = "driver"'
TAGGED = 'tags = ["traefik.enable=true"]'


def job(ports, *parts, mode="host"):
    """`ports` is the body of the port "http", or the bodies of ports by their labels."""
    bodies = {"http": ports} if isinstance(ports, str) else ports
    blocks = "".join(f'port "{label}" {{; {body}; }};' for label, body in bodies.items())
    network = f'network {{; mode = "{mode}"; {blocks} }}'
    return f'job "shop" {{; group "web" {{; {network}; {";".join(parts)}; }}; }}'.replace(";", "\n")


def bridged(ports, *parts):
    return job(ports, *parts, mode="bridge")


def container(config="", *lines, name="app", driver="docker", resources=""):
    return _task(name, driver, f'image = "{IMAGE}"; {config}', lines, resources)


def process(*lines, name="app", driver="raw_exec", command="web"):
    return _task(name, driver, f'command = "{command}"', lines, "")


def _task(name, driver, config, lines, resources):
    return (
        f'task "{name}" {{; driver = "{driver}"; config {{; {config}; }};'
        f"resources {{; {_SMALL}; {resources}; }}; {';'.join(lines)}; }}"
    )


def listens_on(number):
    return f'env {{ PORT = "{number}" }}'


def lifecycle(hook, sidecar=False):
    return f'lifecycle {{; hook = "{hook}"; sidecar = {str(sidecar).lower()}; }}'


def service(*lines, port="http"):
    return f'service {{; name = "web"; port = "{port}"; {";".join(lines)}; }}'


def check(*lines, path="/"):
    timing = 'interval = "1s"; timeout = "1s"'
    return f'check {{; type = "http"; path = "{path}"; {timing}; {";".join(lines)}; }}'


def sidecar(*proxy):
    arguments = f'["-S", "{_ENVOY}", "-c", "${{NOMAD_SECRETS_DIR}}/envoy_bootstrap.json"]'
    config = f'config {{; command = "{sys.executable}"; args = {arguments}; }}'
    return (
        f"connect {{; sidecar_service {{; proxy {{; {';'.join(proxy)}; }}; }};"
        f'sidecar_task {{; driver = "raw_exec"; {config}; resources {{; {_SMALL}; }}; }}; }}'
    )


def exposed(local_port, listener="admin"):
    ports = f'local_path_port = {local_port}; listener_port = "{listener}"'
    return f'expose {{; path {{; path = "/metrics"; protocol = "http"; {ports}; }}; }}'
