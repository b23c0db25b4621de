"""Cases for services, their checks, and the mesh."""

from tests.validation.building import BARE_GROUP, BARE_JOB, GROUP, IN_TASK, TASK

_PORTS = 'port "http" {}; port "admin" { static = 9000 }'
_GROUP = GROUP.inner("group with ports", f'network {{ mode = "bridge"; {_PORTS} }}; @@')
_SERVICE = _GROUP.inner("service", '^service { name = "web"; port = "http"; @@ }')
_NAME = _GROUP.inner("name", 'service { ^name = "@@" }')
_TIMES = 'interval = "10s"; timeout = "2s"'
_CHECK = _SERVICE.inner("check", f"^check {{ {_TIMES}; @@ }}")
_TCP = _CHECK.inner("tcp check", 'type = "tcp"; @@')
_PATH = _CHECK.inner("path", 'type = "http"; ^path = "@@"')
_NOMAD = _SERVICE.inner("nomad check", f'provider = "nomad"; ^check {{ {_TIMES}; @@ }}')
_NOMAD_HTTP = _NOMAD.inner("nomad http check", 'type = "http"; path = "/"; @@')
_TASK = BARE_GROUP.inner(
    "task with ports", f'network {{ {_PORTS} }}; task "app" {{ driver = "docker"; @@ }}'
)
_TASK_SERVICE = _TASK.inner("task service", '^service { name = "web"; @@ }')
_TASK_CHECK = _TASK_SERVICE.inner("task check", f'^check {{ type = "tcp"; {_TIMES}; @@ }}')
_TCP_CHECK = f'check {{ type = "tcp"; {_TIMES} }}'
_EXPOSED = f'check {{ type = "http"; path = "/"; {_TIMES}; ^expose = true }}'

_SIDECAR = "connect { sidecar_service {} }"
_MESHED = f'service {{ name = "web"; port = "8080"; {_SIDECAR} }}'
_PROXY = _SERVICE.inner("proxy", "connect { sidecar_service { proxy { @@ } } }")
_TRANSPARENT = _PROXY.inner("transparent", "^transparent_proxy { @@ }")
_TRANSPARENT_SERVICE = (
    'service { name = "api"; connect { sidecar_service { proxy { ^transparent_proxy {} } } } }'
)
_SIDECAR_TASK = _SERVICE.inner(
    "sidecar task", "connect { sidecar_service {}; sidecar_task { @@ } }"
)
_GATEWAY = _SERVICE.inner("gateway", "connect { ^gateway { @@ } }")
_LISTENER = _GATEWAY.inner("listener", "ingress { ^listener { @@ } }")
_LINKED = _GATEWAY.inner("linked", 'terminating { ^service { name = "db"; @@ } }')
_BIND = _GATEWAY.inner("bind", 'mesh {}; proxy { ^envoy_gateway_bind_addresses "a" { @@ } }')
_MESH_GATEWAY = 'service { name = "gw"; port = "wan"; connect { gateway { mesh {} } } }'


def _upstream(settings: str) -> str:
    return f'upstreams {{ destination_name = "db"; {settings} }}'


CASES = [
    *_NAME.accepts("a", "Web-1", "x" * 63, "${NOMAD_JOB_NAME}-a", "${a}" + "x" * 56),
    *_NAME.refuses("invalid-name", "a_b", "a.b", "-a", "a-", "x" * 64, "${a}" + "x" * 57, "é"),
    *BARE_JOB.refuses("invalid-name", f'group "a_b" {{ ^service {{}}; {TASK} }}'),
    *_SERVICE.refuses(
        "invalid-value",
        *('^provider = "consol"', '^address_mode = "bridge"', '^on_update = "ignored"'),
        '^kind = "connect-proxy"',
    ),
    *_SERVICE.refuses("invalid-value", '^address_mode = "alloc_ipv6"', releases="-1.10.4"),
    *_SERVICE.refuses("conflicting-fields", 'address = "db.example.com"; ^address_mode = "host"'),
    *_SERVICE.refuses("not-allowed-here", '^address_mode = "driver"'),
    *_SERVICE.refuses("needs-enterprise", '^cluster = "other"'),
    *_SERVICE.refuses(
        "missing-field", "^identity {}", 'provider = "nomad"; ^identity { aud = ["a"] }'
    ),
    *_SERVICE.accepts(
        *('address = "db.example.com"', 'task = "nobody"', 'kind = "api-gateway"'),
        *('identity { aud = [""]; ttl = "-1s" }', f"{_TCP_CHECK}; {_TCP_CHECK}"),
        'provider = "nomad"; cluster = "other"; kind = "any"',
        'provider = "nomad"; identity { name = "n"; aud = ["a"] }',
    ),
    *_SERVICE.refuses("unknown-reference", f'^task = "ap"; {_TCP_CHECK}'),
    *_GROUP.accepts(
        'service { name = "a"; port = "nowhere" }',
        'service { name = "a"; port = "http" }; service { name = "a"; port = "admin" }',
        'service { name = "a" }; task "t" { driver = "exec"; service { name = "a" } }',
    ),
    *_GROUP.refuses(
        "duplicate-name",
        'service { name = "a" }; service { ^name = "a" }',
        'service { name = "a" }; task "group" { driver = "exec"; service { ^name = "a" } }',
    ),
    *_GROUP.refuses(
        "conflicting-fields",
        'service { name = "a" }; service { name = "b"; ^provider = "nomad" }',
        'service { provider = "nomad" }; task "t" { driver = "exec"; ^service {} }',
    ),
    # Checks
    *_GROUP.refuses("missing-field", f"service {{ ^{_TCP_CHECK} }}"),
    *_GROUP.accepts(f'service {{ check {{ type = "TCP"; {_TIMES} }} }}'),
    *_SERVICE.refuses(
        "missing-field",
        *('^check { type = "tcp"; timeout = "1s" }', '^check { type = "tcp"; interval = "1s" }'),
    ),
    *_SERVICE.refuses(
        "invalid-value",
        'check { type = "tcp"; ^interval = 10; timeout = "1s" }',
        'check { type = "tcp"; interval = "1s"; ^timeout = "999ms" }',
    ),
    *_SERVICE.accepts('check { type = "tcp"; interval = "1s"; timeout = "1h" }'),
    *_CHECK.refuses("missing-field", "", 'type = "http"', 'type = "script"; task = "app"'),
    *_CHECK.refuses("missing-field", 'type = "script"; command = "x"'),
    *_CHECK.refuses("invalid-value", '^type = "https"'),
    *_CHECK.refuses(
        "conflicting-fields",
        'type = "script"; task = "app"; command = "x"; ^success_before_passing = 1',
        'type = "TCP"; ^failures_before_critical = 1',
    ),
    *_CHECK.accepts('type = "grpc"', 'type = "HTTP"; path = "/"; method = "any"'),
    *_CHECK.accepts(
        'type = "script"; command = "x"; task = "app"', 'type = "Script"; command = "x"'
    ),
    *_PATH.accepts(
        *("health", "/a b", "/a:b?c=%", "?a:b", "/%2F#x", "//host:80/x", "//u:p@[::1]/", "*"),
        *("${NOMAD_META_path}", "///a:b"),
    ),
    *_PATH.refuses(
        "invalid-value",
        *("http://localhost/", "localhost:80/x", ":80/x", "1:2", "/100%", "/#%zz", r"/\n"),
        *("//host:x/", "//a b/", "//[::1/"),
    ),
    *_TCP.refuses(
        "invalid-value",
        *('^initial_status = "healthy"', '^address_mode = "auto"', '^on_update = "never"'),
        *('check_restart { ^grace = "-1s" }', "check_restart { ^limit = -1 }"),
        f'^notes = "{"x" * 256}"',
    ),
    *_TCP.refuses(
        "conflicting-fields",
        'on_update = "ignore"; ^check_restart {}',
        'on_update = "ignore_warnings"; ^check_restart { limit = 1 }',
    ),
    *_TCP.refuses("unknown-reference", '^task = "ap"'),
    *_TCP.refuses("not-allowed-here", 'task = "app"; ^address_mode = "driver"'),
    *_TCP.refuses("not-allowed-here", '^task = "app"', releases="-1.4.2"),
    *_TCP.accepts(
        *('address_mode = "driver"', "success_before_passing = -1", 'port = "8080"'),
        *(f'notes = "{"x" * 255}"', "failures_before_critical = 3"),
        'on_update = "ignore_warnings"; check_restart { ignore_warnings = true }',
    ),
    *_NOMAD.refuses("not-allowed-here", '^type = "grpc"'),
    *_NOMAD_HTTP.refuses(
        "not-allowed-here",
        *("^expose = true", '^on_update = "ignore_warnings"', '^address_mode = "driver"'),
        *("^success_before_passing = 1", "^failures_before_critical = 1", '^tls_server_name = "a"'),
        *("^failures_before_warning = 1", "check_restart { ^ignore_warnings = true }"),
    ),
    *_NOMAD_HTTP.refuses(
        "not-allowed-here",
        "^tls_skip_verify = true",
        releases="1.4.13-1.5.0 1.5.9-1.6.0 1.6.2-1.9.6",
    ),
    *_NOMAD_HTTP.refuses("invalid-value", '^method = "PURGE"'),
    *_NOMAD_HTTP.accepts('method = "post"', f'notes = "{"x" * 256}"'),
    # A task's services
    *_TASK_SERVICE.refuses("unknown-port-label", '^port = "htp"', '^port = "8080"'),
    *_TASK_SERVICE.refuses("unknown-port-label", '^port = "htp"; address_mode = "driver"'),
    *_TASK_SERVICE.refuses(
        "not-allowed-here",
        *(
            '^address_mode = "alloc"',
            '^task = "other"',
            f"^{_SIDECAR}",
            f'port = "http"; {_EXPOSED}',
        ),
    ),
    *_TASK_SERVICE.refuses("duplicate-name", f'port = "http"; {_TCP_CHECK}; ^{_TCP_CHECK}'),
    *_TASK_SERVICE.refuses(
        "unknown-port-label", f'port = "8080"; address_mode = "driver"; ^{_TCP_CHECK}'
    ),
    *_TASK_SERVICE.accepts(
        'port = "8080"; address_mode = "driver"', 'task = "app"', 'port = "admin"'
    ),
    *_TASK_CHECK.refuses("unknown-port-label", '^port = "htp"', '^port = "80"'),
    *_TASK_CHECK.refuses("invalid-value", '^port = "0"; address_mode = "driver"'),
    *_TASK_CHECK.refuses("not-allowed-here", 'port = "http"; ^address_mode = "alloc"'),
    *_TASK_CHECK.accepts('port = "80"; address_mode = "driver"', 'port = "http"; task = "other"'),
    *_TASK.refuses(
        "duplicate-name", 'service { name = "a"; port = "http" }; service { ^name = "ahttp" }'
    ),
    *IN_TASK.accepts('resources { network { port "p" {} } }; service { port = "p" }'),
    *GROUP.refuses(
        "unknown-port-label",
        'network {}; network { port "p" {} }; task "t" { driver = "exec";'
        ' service { ^port = "p" } }',
    ),
    # Sidecars
    *_SERVICE.refuses("missing-field", "^connect {}", "^connect { sidecar_task {} }"),
    *_SERVICE.refuses("conflicting-fields", "^connect { native = true; sidecar_service {} }"),
    *_SERVICE.refuses("not-allowed-here", f'provider = "nomad"; ^{_SIDECAR}', _EXPOSED),
    *_SERVICE.refuses("not-allowed-here", f'{_SIDECAR}; check {{ ^type = "tcp"; {_TIMES} }}'),
    *_SERVICE.refuses(
        "conflicting-fields", f'{_SIDECAR}; check {{ type = "TCP"; {_TIMES}; ^expose = true }}'
    ),
    *_SERVICE.refuses("expose-needs-port-number", f"{_SIDECAR}; {_EXPOSED}"),
    *_SERVICE.refuses("duplicate-name", 'connect { ^sidecar_service { port = "admin" } }'),
    *_SERVICE.accepts('connect { sidecar_service { port = "http" } }'),
    *_GROUP.accepts(
        f'service {{ port = "admin"; {_SIDECAR}; {_EXPOSED} }}', f"service {{ {_SIDECAR} }}"
    ),
    *GROUP.refuses(
        "unsuitable-network",
        "service { connect { ^sidecar_service {} } }",
        *(f"^network {{}}; {_MESHED}", f'network {{ ^mode = "host" }}; {_MESHED}'),
        f'network {{ mode = "bridge" }}; ^network {{}}; {_MESHED}',
        *(f"^network {{}}; {_MESH_GATEWAY}", f'network {{ ^mode = "none" }}; {_MESH_GATEWAY}'),
    ),
    *GROUP.refuses(
        "unsuitable-network",
        *(f'network {{ ^mode = "cni/a" }}; {service}' for service in (_MESHED, _MESH_GATEWAY)),
        releases="-1.11.0",
    ),
    *BARE_GROUP.accepts(f'network {{ mode = "host" }}; {_MESH_GATEWAY}'),
    *BARE_GROUP.accepts(f'network {{ mode = "bridge" }}; {_MESHED}'),
    *_GROUP.refuses("invalid-name", f'service {{ ^name = "Web"; {_SIDECAR} }}'),
    *_GROUP.refuses("invalid-name", f'service {{ ^name = "${{NOMAD_DC}}"; {_SIDECAR} }}'),
    *_GROUP.accepts(f'service {{ name = "${{NOMAD_GROUP_NAME}}"; {_SIDECAR} }}'),
    *BARE_JOB.refuses(
        "invalid-name", f'^group "Web" {{ network {{ mode = "bridge" }}; {_MESHED} }}'
    ),
    *_PROXY.refuses(
        "port-collision", f"{_upstream('local_bind_port = 1')}; {_upstream('^local_bind_port = 1')}"
    ),
    *_PROXY.refuses(
        "port-collision",
        _upstream('local_bind_socket_path = "/a"')
        + "; ^"
        + _upstream('local_bind_socket_path = "/b"'),
        releases="-1.8.1",
    ),
    *_PROXY.accepts(
        _upstream("local_bind_port = 1")
        + ";"
        + _upstream('local_bind_port = 1; local_bind_address = "127.0.0.1"'),
        *("upstreams {}", _upstream('local_bind_port = 70000; mesh_gateway { mode = "odd" }')),
        'expose { path { path = "x"; listener_port = "nowhere" } }',
    ),
    *_TRANSPARENT.accepts(
        'uid = "101"; exclude_uids = ["0"]; exclude_inbound_ports = ["admin", "80"]',
        'exclude_outbound_cidrs = ["10.0.0.1/8", "::/0", "::ffff:1.2.3.4/128"]',
    ),
    *_TRANSPARENT.refuses(
        "invalid-value",
        *('^uid = "envoy"', '^exclude_uids = ["65536"]', '^exclude_uids = [""]'),
        *(f'^exclude_outbound_cidrs = ["{text}"]' for text in ("10.0.0.1", "::/129", "01.0.0.0/8")),
        *(f'^exclude_outbound_cidrs = ["10.0.0.0/{length}"]' for length in ("08", "255.0.0.0")),
    ),
    *_TRANSPARENT.refuses("unknown-port-label", '^exclude_inbound_ports = ["http"]'),
    *_GROUP.refuses("conflicting-fields", f"{_MESHED}; {_TRANSPARENT_SERVICE}"),
    *GROUP.refuses(
        "conflicting-fields",
        'network { mode = "bridge"; ^dns { servers = ["192.0.2.1"] } };'
        f" {_TRANSPARENT_SERVICE}",
    ),
    *GROUP.accepts(f'network {{ mode = "bridge"; dns {{}} }}; {_TRANSPARENT_SERVICE}'),
    *_SIDECAR_TASK.refuses("invalid-value", "resources { ^memory = 5 }", '^kill_timeout = "-1s"'),
    *_SIDECAR_TASK.refuses(
        "conflicting-fields", "logs { ^max_files = 100 }", "resources { ^cores = 1 }"
    ),
    *_SIDECAR_TASK.refuses("duplicate-name", '^name = "app"'),
    *_SIDECAR_TASK.refuses("invalid-name", '^name = "a/b"', 'identity { ^name = "a b" }'),
    *_SIDECAR_TASK.refuses(
        "unknown-reference", 'volume_mount { ^volume = "v"; destination = "/d" }'
    ),
    *_GROUP.inner("own proxy", f'{_MESHED}; task "proxy" {{ driver = "docker"; @@ }}').refuses(
        "not-allowed-here",
        *('kind = "connect-proxy:web"; ^leader = true', 'kind = "connect-proxy:web"; ^service {}'),
    ),
    *IN_TASK.refuses("unknown-reference", '^kind = "connect-proxy:web"'),
    *IN_TASK.accepts('kind = "connect-proxy:"', 'kind = "connect-ingress:web"'),
    # Native services
    *_SERVICE.accepts("connect { native = true }"),
    *_SERVICE.accepts(
        f'connect {{ native = true }}; check {{ type = "tcp"; {_TIMES}; address_mode = "driver" }}'
    ),
    *_SERVICE.refuses("unknown-reference", '^task = "ap"; connect { native = true }'),
    *GROUP.refuses("missing-field", '^service { port = "80"; connect { native = true } }'),
    *GROUP.accepts('service { port = "80"; task = "app"; connect { native = true } }'),
    *_GROUP.refuses(
        "missing-field",
        '^service { port = "80"; connect { native = true } }; task "t" { driver = "exec" }',
        f'{_MESHED}; ^service {{ port = "80"; connect {{ native = true }} }}',
    ),
    *_GROUP.refuses("missing-field", "^service { connect { native = true } }", releases="1.9.2-"),
    # Gateways
    *_GATEWAY.refuses("missing-field", "", "^ingress {}", "^terminating {}"),
    *_GATEWAY.refuses("conflicting-fields", 'mesh {}; terminating { service { name = "db" } }'),
    *_GATEWAY.refuses(
        "invalid-value", 'mesh {}; proxy { ^envoy_dns_discovery_type = "strict_dns" }'
    ),
    *_GROUP.refuses("missing-field", "^service { connect { gateway { mesh {} } } }"),
    *_GROUP.accepts(_MESH_GATEWAY.replace("gw", "GW")),
    *_BIND.refuses("missing-field", "port = 1", 'address = "0.0.0.0"'),
    *_BIND.refuses("invalid-value", 'address = "0.0.0.0"; ^port = -2'),
    *_BIND.accepts('address = "0.0.0.0"; port = -1'),
    *_LISTENER.refuses(
        "missing-field", 'service { name = "a" }', "port = 80", "port = 80; ^service {}"
    ),
    *_LISTENER.refuses(
        "invalid-value",
        *(
            '^port = -1; service { name = "a" }',
            'port = 80; ^protocol = "https"; service { name = "*" }',
        ),
    ),
    *_LISTENER.refuses(
        "conflicting-fields",
        *(
            'port = 80; service { ^name = "*" }',
            'port = 80; service { name = "a"; ^hosts = ["h"] }',
        ),
    ),
    *_LISTENER.refuses(
        "conflicting-fields",
        'port = 80; protocol = "http"; service { name = "*"; ^hosts = ["h"] }',
        releases="1.4.5-",
    ),
    *_LISTENER.refuses(
        "missing-field", 'port = 80; protocol = "grpc"; ^service { name = "a" }', releases="-1.4.5"
    ),
    *_LISTENER.accepts('port = 70000; service { name = "a" }; service { name = "b" }'),
    *_GATEWAY.refuses("missing-field", "terminating { ^service {} }"),
    *_LINKED.refuses(
        "missing-field",
        *('^sni = "db"', 'ca_file = "a"; ^cert_file = "c"', 'ca_file = "a"; ^key_file = "k"'),
        'cert_file = "c"; ^key_file = "k"',
    ),
    *_LINKED.accepts("", 'ca_file = "a"; cert_file = "c"; key_file = "k"; sni = "db"'),
]
