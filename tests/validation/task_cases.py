"""Cases for a task."""

from tests.validation.building import BARE_GROUP, GROUP, IN_TASK, JOB

_RESOURCES = IN_TASK.inner("resources", "^resources { @@ }")
_TEMPLATE = IN_TASK.inner("template", '^template { data = "x"; destination = "local/x"; @@ }')
_DESTINATION = IN_TASK.inner("destination", 'template { data = "x"; ^destination = "@@" }')
_ARTIFACT = IN_TASK.inner("artifact", '^artifact { source = "https://example.com/x"; @@ }')
_CHECKSUM = _ARTIFACT.inner("checksum", 'options { ^checksum = "@@" }')
_VAULT = IN_TASK.inner("vault", '^vault { policies = ["app"]; @@ }')
_IDENTITY = IN_TASK.inner("identity", '^identity { name = "app"; @@ }')
_SECRET = IN_TASK.inner("secret", '^secret "s" { path = "p"; @@ }')
_PLUGIN = IN_TASK.inner("plugin", "^csi_plugin { @@ }")
_MOUNT = BARE_GROUP.inner(
    "mount",
    'volume "data" { type = "host"; source = "s" }; volume "odd" { type = "nfs" };'
    ' task "app" { driver = "exec"; ^volume_mount { destination = "/d"; @@ } }',
)
_A_SECRET = 'secret "s" { provider = "nomad"; path = "p" }'
_A_TEMPLATE = 'template { data = "x"; destination = "local/x" }'

CASES = [
    *BARE_GROUP.refuses("missing-field", '^task "a" {}', '^task "" { driver = "exec" }'),
    *BARE_GROUP.refuses(
        "invalid-name", '^task "a/b" { driver = "exec" }', r'^task "a\\b" { driver = "exec" }'
    ),
    *BARE_GROUP.refuses("invalid-name", '^task "alloc" { driver = "exec" }', releases="1.11.0-"),
    *BARE_GROUP.accepts('task "a b" { driver = "unheard-of"; config { anything = 1 } }'),
    *IN_TASK.refuses("invalid-value", '^kill_timeout = "-1s"', '^shutdown_delay = "-1s"'),
    *IN_TASK.refuses(
        "conflicting-fields", '^kill_timeout = "601s"', releases="1.4.10-1.5.0 1.5.6-"
    ),
    *IN_TASK.accepts('kill_timeout = "10m"', 'kill_signal = "nope"', 'restart { mode = "nope" }'),
    *IN_TASK.of_type("system").accepts('kill_timeout = "1h"'),
    *IN_TASK.accepts(
        'lifecycle { hook = "poststop"; sidecar = true }', 'scaling "cpu" { max = -1 }'
    ),
    *IN_TASK.refuses("invalid-value", 'lifecycle { ^hook = "pre-start" }'),
    *IN_TASK.refuses("missing-field", 'lifecycle { ^hook = "" }', releases="1.10.4-"),
    *IN_TASK.refuses(
        "needs-enterprise", '^schedule { cron { start = "0 0 9 * * *"; end = "0 17" } }'
    ),
    *IN_TASK.refuses("missing-field", 'action "a" { ^command = "" }'),
    *IN_TASK.refuses("invalid-name", '^action "a b" { command = "x" }'),
    *IN_TASK.refuses("invalid-name", '^action "a_b" { command = "x" }', releases="-1.9.4"),
    *IN_TASK.refuses(
        "duplicate-name", 'action "a" { command = "x" }; ^action "a" { command = "y" }'
    ),
    # Resources and logs
    *_RESOURCES.refuses("invalid-value", "^cpu = 0"),
    *_RESOURCES.refuses("invalid-value", "cores = 0", "^memory = 9", "^secrets = -1"),
    *_RESOURCES.refuses("invalid-value", "^cores = -1", releases="2.0.5-"),
    *_RESOURCES.refuses(
        "conflicting-fields",
        *("cpu = 100; ^cores = 1", "^memory_max = 299", "^memory_max = -2", "^secrets = 301"),
    ),
    *_RESOURCES.refuses("conflicting-fields", "^memory_max = -1", releases="-1.7.3"),
    *_RESOURCES.accepts("cpu = 1; memory = 10", "cores = 2", "memory_max = 300", "disk = 500"),
    *_RESOURCES.accepts('device "gpu" { count = 0 }', 'numa { affinity = "none" }'),
    *_RESOURCES.refuses(
        "missing-field", '^device "" {}', 'device "gpu" { ^affinity { value = 1 } }'
    ),
    *_RESOURCES.refuses(
        "not-allowed-here", 'device "gpu" { constraint { ^distinct_hosts = true } }'
    ),
    *_RESOURCES.refuses("needs-enterprise", 'numa { ^affinity = "prefer" }'),
    *_RESOURCES.refuses("invalid-value", 'numa { ^affinity = "required" }'),
    *_RESOURCES.refuses(
        "unknown-reference", 'device "gpu" {}; numa { ^devices = ["gpus"] }', releases="1.11.1-"
    ),
    *_RESOURCES.of_type("system").accepts(
        'device "gpu" { affinity { attribute = "a"; value = 1 } }'
    ),
    *IN_TASK.refuses("invalid-value", "logs { ^max_files = 0 }", "logs { ^max_file_size = 0 }"),
    *IN_TASK.refuses("conflicting-fields", "logs { ^max_files = 30 }"),
    *IN_TASK.refuses("conflicting-fields", "logs { disabled = true; ^max_file_size = 30 }"),
    *IN_TASK.accepts("logs { max_files = 29 }"),
    # Templates, artifacts and payloads
    *IN_TASK.refuses(
        "missing-field", '^template { destination = "x" }', '^template { data = "x" }'
    ),
    *IN_TASK.refuses(
        "duplicate-name", f'{_A_TEMPLATE}; template {{ data = 1; ^destination = "local/x" }}'
    ),
    *_DESTINATION.accepts("../alloc/x", "/etc/x", "..", "a/../../x", "../../alloc-id/x", "..x"),
    *_DESTINATION.refuses("invalid-value", "../../x", "/../../x", "../..x", "../../alloc-idx"),
    *_TEMPLATE.refuses(
        "invalid-value",
        *('^change_mode = "reload"', '^splay = "-1s"', '^perms = "rw"', '^perms = "0888"'),
        '^perms = "10000"',
    ),
    *_TEMPLATE.refuses(
        "missing-field",
        *('change_mode = "signal"; ^change_signal = ""', '^change_mode = "script"'),
        *('change_mode = "script"; ^change_script {}', '^change_mode = ""'),
    ),
    *_TEMPLATE.refuses(
        "conflicting-fields",
        *('^change_mode = "signal"; env = true', 'wait { ^min = "2s"; max = "1s" }'),
    ),
    *_TEMPLATE.accepts(
        *('perms = "007777"', 'perms = ""', 'change_mode = "signal"', "change_script {}"),
        *('wait { min = "1s"; max = "1s" }', 'source = "x"; uid = -1'),
        'change_mode = "script"; change_script { command = "x" }',
    ),
    *IN_TASK.refuses("missing-field", "^artifact {}"),
    *_ARTIFACT.refuses("invalid-value", '^mode = "directory"', '^destination = "../../x"'),
    *_ARTIFACT.accepts('mode = ""', 'mode = "file"', 'destination = "../alloc"'),
    *_CHECKSUM.accepts("md5:" + "A" * 32, f" sha1:{'0' * 40} ", "sha256:${meta.sum}"),
    *_CHECKSUM.accepts("sha256:" + "f" * 64, "sha512:" + "f" * 128),
    *_CHECKSUM.refuses(
        "invalid-value",
        *("", "f" * 64, "sha256:abcd", "md5:" + "g" * 32, "SHA1:" + "0" * 40, "file:./sums"),
    ),
    *IN_TASK.refuses("invalid-value", 'dispatch_payload { ^file = "../../../x" }'),
    *IN_TASK.accepts('dispatch_payload { file = "../../x" }', "dispatch_payload {}"),
    # Vault, Consul, identities and secrets
    *_VAULT.refuses("invalid-value", '^change_mode = "script"'),
    *_VAULT.refuses("missing-field", 'change_mode = "signal"; ^change_signal = ""'),
    *_VAULT.refuses("needs-enterprise", '^cluster = "other"'),
    *_VAULT.refuses("needs-enterprise", '^namespace = "team"', releases="1.10.0-"),
    *_VAULT.accepts('change_mode = "signal"', 'change_mode = ""'),
    *JOB.refuses("invalid-value", 'vault { policies = ["app"]; ^change_mode = "reload" }'),
    *IN_TASK.refuses("invalid-value", 'vault { ^policies = ["root"] }', releases="-1.10.0"),
    *IN_TASK.refuses("missing-field", "^vault {}", releases="-1.7.0"),
    *IN_TASK.refuses("needs-enterprise", 'consul { ^cluster = "other" }'),
    *BARE_GROUP.refuses(
        "conflicting-fields",
        'consul { partition = "a" }; task "t" { driver = "exec"; consul { ^partition = "b" } }',
    ),
    *IN_TASK.refuses("invalid-name", 'identity { ^name = "a.b" }'),
    *IN_TASK.refuses("not-allowed-here", 'identity { ^ttl = "1h" }', releases="1.9.0-"),
    *IN_TASK.refuses("duplicate-name", "identity {}; ^identity {}; identity {}"),
    *IN_TASK.accepts("identity {}; identity { env = true }", 'identity { aud = [""] }'),
    *IN_TASK.accepts('identity { name = "a" }; identity { name = "a" }'),
    *_IDENTITY.refuses("invalid-value", '^aud = [""]', '^ttl = "-1s"', '^change_mode = "script"'),
    *_IDENTITY.refuses("missing-field", 'change_mode = "signal"'),
    *_IDENTITY.refuses("conflicting-fields", '^change_signal = "SIGHUP"', '^filepath = "local/x"'),
    *_IDENTITY.accepts("", 'ttl = "1h"; change_mode = "signal"; change_signal = "sighup"'),
    *IN_TASK.refuses("invalid-name", '^secret "a-b" { provider = "nomad"; path = "p" }'),
    *IN_TASK.refuses("duplicate-name", f"{_A_SECRET}; ^{_A_SECRET}"),
    *IN_TASK.refuses("missing-field", 'secret "s" { provider = "nomad"; ^path = "" }'),
    *GROUP.refuses(
        "duplicate-name",
        'secret "g" { provider = "nomad"; path = "p" }; task "t" { driver = "exec";'
        f" ^{_A_SECRET} }}",
    ),
    *_SECRET.refuses("missing-field", '^provider = ""', '^provider = "vault"'),
    *_SECRET.refuses(
        "not-allowed-here",
        'provider = "nomad"; ^env { a = 1 }',
        'provider = "x"; ^config { a = 1 }',
    ),
    *_SECRET.accepts('provider = "nomad"; config { a = 1 }', 'provider = "x"; env { a = 1 }'),
    # Mounts and plugins
    *_MOUNT.refuses("unknown-reference", '^volume = "dat"', '^volume = "odd"'),
    *_MOUNT.refuses("missing-field", '^volume = ""'),
    *_MOUNT.refuses(
        "invalid-value",
        *('volume = "data"; ^propagation_mode = "shared"', 'volume = "data"; ^selinux_label = "x"'),
    ),
    *BARE_GROUP.refuses(
        "missing-field",
        'volume "v" { type = "host"; source = "s" }; task "t" { driver = "exec";'
        ' ^volume_mount { volume = "v" } }',
    ),
    *IN_TASK.accepts("schedule {}"),
    *_MOUNT.accepts("", 'volume = "data"; propagation_mode = "bidirectional"'),
    *_PLUGIN.refuses("missing-field", 'type = "node"', 'id = "p"'),
    *_PLUGIN.refuses("invalid-value", 'id = "p"; ^type = "nodes"'),
    *_PLUGIN.accepts('id = "p"; type = "monolith"'),
    *_PLUGIN.refuses(
        "conflicting-fields",
        'id = "p"; type = "node"; ^mount_dir = "/local"',
        releases="1.5.12-1.6.0 1.6.5-1.7.0 1.7.2-",
    ),
    *_PLUGIN.refuses(
        "conflicting-fields",
        'id = "p"; type = "node"; ^stage_publish_base_dir = "/csi-staging"',
        releases="1.5.12-1.6.0 1.6.5-1.7.0 1.7.2-2.0.1",
    ),
]
