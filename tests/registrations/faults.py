"""Jobs whose services are at fault, or nearly. tests/real/ holds them to Nomad and Consul."""

SLEEP = 'driver = "raw_exec"; config {; command = "/bin/sleep"; args = ["600"]; }'
DOCKER = 'driver = "docker"; config {; image = "web:1"; }'
PUBLISHING = 'driver = "docker"; config {; image = "web:1"; ports = ["http"]; }'
HOST = 'mode = "host"; port "http" {}'
BRIDGE = 'mode = "bridge"; port "http" { to = 8080 }'
IN_NOMAD = 'provider = "nomad"'
OLD_PORT = 'network {; port "old" {}; }'


def job(group="", task="", network=HOST, driver=SLEEP, resources="", top=""):
    """In each part a semicolon stands for a new line."""
    return (
        f'job "shop" {{; {top}; group "web" {{; network {{; {network}; }}; {group};'
        f'task "app" {{; {driver}; resources {{; cpu = 20; memory = 32; {resources}; }}; {task};'
        "}; }; }"
    ).replace(";", "\n")


def service(*lines, name="web", port="http"):
    return f'service {{; name = "{name}"; port = "{port}"; {";".join(lines)}; }};'


def check(*lines, kind="tcp"):
    return f'check {{; type = "{kind}"; interval = "30s"; timeout = "1s"; {";".join(lines)}; }};'


def sidecar(proxy="", own=""):
    return (
        f"connect {{; sidecar_service {{; {own}; proxy {{; {proxy}; }}; }};"
        f"sidecar_task {{; {SLEEP}; resources {{; cpu = 20; memory = 32; }}; }}; }}"
    )


def upstream(name, port, more=""):
    return f'upstreams {{; destination_name = "{name}"; local_bind_port = {port}; {more}; }};'


def exposed(*paths):
    """Each is a path, its listener's port and its protocol."""
    template = 'path {; path = "%s"; listener_port = "%s"; protocol = "%s"; local_path_port = 1; };'
    return f"expose {{; {''.join(template % one for one in paths)} }}"


def mode(name):
    return f'address_mode = "{name}"'


def tagged(address, tag="wan"):
    return job(service(f'tagged_addresses {{ {tag} = "{address}" }}'))


def meta(entries):
    return "meta {;" + "".join(f'{key} = "{value}";' for key, value in entries.items()) + "}"


def in_mesh(proxy="", own=""):
    return job(service(sidecar(proxy, own), port="8080"), network=BRIDGE)


# Each with words of the error, or with None if the client takes it.
ON_THE_CLIENT = {
    "no such label": (job(service(port="htp")), 'did you mean "http"'),
    "no such label, in Nomad": (job(service(IN_NOMAD, port="api")), 'add port "api"'),
    "a number": (job(service(port="8080")), None),
    "zero": (job(service(port="0")), "not above zero"),
    "zero, with an address": (job(service('address = "db.example"', port="0")), None),
    "zero as a label": (job(task=service(port="0"), resources='network {; port "0" {}; }'), None),
    "a port's variable": (job(service(port="${NOMAD_PORT_http}")), None),
    "a variable with a dash": (
        job(service(port="${NOMAD_ALLOC_PORT_a-b}"), network='port "a-b" {}'),
        None,
    ),
    "an unset variable": (job(service(port="${NOMAD_PORT_api}")), "write the label"),
    "an address for a port": (job(service(port="${NOMAD_ADDR_http}")), "more than a port"),
    "a label from meta": (job('meta { p = "http" };' + service(port="${NOMAD_META_p}")), None),
    "a task's port": (job(service(port="old"), resources=OLD_PORT), "first network block"),
    "a second network": (job(f"{OLD_PORT};" + service(port="old")), "first network block"),
    "its own task's port": (job(task=service(port="old"), resources=OLD_PORT), None),
    "no port_map": (
        job(task=service(mode("driver"), port="old"), driver=DOCKER, resources=OLD_PORT),
        "port_map",
    ),
    "alloc on the host": (job(service(mode("alloc"))), "needs a bridge"),
    "alloc on a bridge": (job(service(mode("alloc")), network=BRIDGE), None),
    "driver under raw_exec": (job(task=service(mode("driver"))), "gives a task no address"),
    "driver under docker": (job(task=service(mode("driver"), port="80"), driver=DOCKER), None),
    "check with no such label": (job(service(check('port = "admin"'))), 'port "admin" of the tcp'),
    "Nomad's check with no such label": (job(service(IN_NOMAD, check('port = "admin"'))), None),
    "group's check by driver": (job(service(check(mode("driver")))), "has no driver"),
    "check by driver with no to": (
        job(task=service(check(mode("driver"))), driver=PUBLISHING),
        'takes the "to"',
    ),
    "check's mode and an address": (
        job(service('address = "db.example"', check(mode("host")))),
        'sets "address"',
    ),
    "check's type in capitals": (job(service(check(kind="TCP"))), 'write "tcp"'),
    "tagged name": (tagged("db.example"), "neither an IPv4 address"),
    "tagged IPv6": (tagged("2001:db8::1"), "neither an IPv4 address"),
    "tagged IPv4": (tagged("192.0.2.1"), None),
    "tagged name and port": (tagged("db.example:80"), None),
    "exposed on a number": (in_mesh(exposed(("/m", "9000", "http"))), 'exposed on "9000"'),
    "name from a template": (
        job(
            task='template {; data = "X=a"; destination = "e"; env = true; };'
            + service(name="${X}")
        ),
        "before templates run",
    ),
    "name from env": (job(task='env { X = "a" };' + service(name="${X}")), None),
    "name from env, with a dot": (job(task='env { X = "a.b" };' + service(name="${X}")), "1 to 63"),
    "name from unset meta": (job(task=service(name="${NOMAD_META_x}")), "which is not set"),
    "name of the allocation": (job(task=service(name="${NOMAD_ALLOC_NAME}")), "1 to 63"),
    "name with the index": (job(task=service(name="web-${NOMAD_ALLOC_INDEX}")), None),
    "group's name with a dot": (job(service(name="${NOMAD_ALLOC_NAME}")), None),
    "no network": (job(network='mode = "none"'), 'mode "none"'),
    "hostname under docker": (job(network=f'{BRIDGE}; hostname = "a"', driver=DOCKER), None),
    "a number in ports": (
        job(driver=DOCKER.replace('"web:1"', '"web:1"; ports = ["${NOMAD_PORT_http}"]')),
        "takes labels",
    ),
}

# These fail before any task has an event, which is all that the start lab watches.
BEFORE_ANY_TASK = {
    "hostname on the host": (job(network='hostname = "a"', driver=DOCKER), "needs a bridge"),
    "hostname under raw_exec": (job(network=f'{BRIDGE}; hostname = "a"'), "does not support"),
}

# The same, for what Consul takes.
IN_CONSUL = {
    "reserved key": (job(service(meta({"consul-team": "a"}))), 'starts with "consul-"'),
    "key in capitals": (job(service(meta({"Consul-team": "a"}))), None),
    "key with an accent": (job(service(meta({"équipe": "a"}))), "not a word"),
    "longest key and value": (job(service(meta({"k" * 128: "v" * 512}))), None),
    "long key": (job(service(meta({"k" * 129: "a"}))), "over 128"),
    "long value": (job(service(meta({"k": "é" * 257}))), "over 512 bytes"),
    "most keys": (job(service(meta({f"k{n}": "" for n in range(63)}))), None),
    "too many keys": (job(service(meta({f"k{n}": "" for n in range(64)}))), "over 63 keys"),
    "sidecar's key": (in_mesh(own=meta({"consul-b": "c"})), "sidecar's meta"),
    "any address": (job(service('address = "0.0.0.0"')), "no one can call"),
    "heaviest": (job(service("weights { passing = 65535 }")), None),
    "too heavy": (job(service("weights { passing = 65536 }")), "over 65535"),
    "name for IPv4": (tagged("db.example:80", "wan_ipv4"), "not an IPv4 address"),
    "upstream twice": (in_mesh(upstream("db", 1) + upstream("db", 2)), "listed twice"),
    "upstream in two places": (
        in_mesh(upstream("db", 1) + upstream("db", 2, 'datacenter = "far"')),
        None,
    ),
    "upstream with no port": (in_mesh(upstream("db", 0)), "no port to listen on"),
    "upstream of no type": (in_mesh(upstream("db", 1, 'destination_type = "x"')), "prepared_query"),
    "exposed": (in_mesh(exposed(("/a", "http", "http2"))), None),
    "exposed as gRPC": (in_mesh(exposed(("/a", "http", "grpc"))), 'protocol "grpc"'),
    "exposed twice": (in_mesh(exposed(("/a", "http", ""), ("/b", "http", ""))), "two paths"),
}
