"""Cases for a group, its policies, its networks and its volumes."""

from tests.validation.building import BARE_GROUP, GROUP, JOB, TASK

_SYSTEM, _BATCH, _SYSBATCH = (GROUP.of_type(kind) for kind in ("system", "batch", "sysbatch"))
_UPDATE = GROUP.inner("update", "^update { @@ }")
_MIGRATE = GROUP.inner("migrate", "^migrate { @@ }")
_RESTART = GROUP.inner("restart", "^restart { @@ }")
_RESCHEDULE = GROUP.inner("reschedule", "^reschedule { @@ }")
_LIMITED = _RESCHEDULE.inner("limited", 'unlimited = false; delay = "10s"; max_delay = "1m"; @@')
_DISCONNECT = GROUP.inner("disconnect", "^disconnect { @@ }")
_NETWORK = GROUP.inner("network", "^network { @@ }")
_HOSTNAME = _NETWORK.inner("hostname", 'mode = "bridge"; ^hostname = "@@"')
_HOST = GROUP.inner("host volume", '^volume "v" { type = "host"; source = "s"; @@ }')
_CSI_VOLUME = '^volume "v" { type = "csi"; source = "s"; @@ }'
_CSI = GROUP.inner("csi volume", _CSI_VOLUME)
_SHARED = GROUP.inner("shared volume", f"count = 2; {_CSI_VOLUME}").inner(
    "shared volume", 'attachment_mode = "file-system"; @@'
)
_PER_ALLOC = (
    'volume "v" { type = "csi"; source = "s"; attachment_mode = "file-system";'
    ' access_mode = "single-node-writer"; ^per_alloc = true }'
)


def _task_network(name: str, ports: str) -> str:
    return f'task "{name}" {{ driver = "exec"; resources {{ network {{ {ports} }} }} }}'


def _fit(function: str, attempts: int, interval: str) -> str:
    return f'delay_function = "{function}"; attempts = {attempts}; ^interval = "{interval}"'


CASES = [
    *BARE_GROUP.refuses("missing-field", ""),
    *GROUP.refuses("invalid-value", "^count = -1", '^shutdown_delay = "-1s"'),
    *GROUP.accepts("count = 0", 'shutdown_delay = "0s"', "ephemeral_disk { size = 101 }"),
    *GROUP.refuses("conflicting-fields", "ephemeral_disk { ^size = 100 }"),
    *BARE_GROUP.inner(
        "small logs", '@@; task "a" { driver = "exec"; logs { max_files = 1; max_file_size = 1 } }'
    ).refuses("invalid-value", "ephemeral_disk { ^size = 9 }"),
    *BARE_GROUP.refuses("duplicate-name", f"{TASK}; ^{TASK}"),
    *BARE_GROUP.refuses(
        "conflicting-fields",
        'task "a" { driver = "exec"; leader = true }; task "b" { driver = "exec"; ^leader = true }',
    ),
    *_SYSTEM.refuses("not-allowed-here", "^count = 2", "^scaling { max = 1 }"),
    *_SYSBATCH.accepts("count = 2", "scaling { max = 1 }"),
    *GROUP.refuses("needs-enterprise", 'consul { ^cluster = "other" }'),
    *GROUP.accepts('consul { namespace = "team" }', 'consul { partition = "team" }'),
    *GROUP.accepts("scaling { min = 2; max = 2 }", "count = 0; scaling { max = 0 }"),
    *GROUP.refuses("invalid-value", "count = 1; scaling { ^min = -1; max = 1 }"),
    *GROUP.refuses(
        "conflicting-fields",
        *("scaling { min = 2; ^max = 1 }", "count = 3; scaling { ^max = 2 }"),
        *("^count = 3; scaling { min = 1; max = 2 }", "^count = 0; scaling { min = 1; max = 2 }"),
    ),
    # Update and migrate
    *_BATCH.refuses("not-allowed-here", "^update { max_parallel = 1 }", "^migrate {}"),
    *_BATCH.refuses("not-allowed-here", "^update {}"),
    *_SYSBATCH.refuses("not-allowed-here", "^update { max_parallel = 1 }"),
    *_SYSTEM.refuses("not-allowed-here", "^migrate { max_parallel = 1 }"),
    *JOB.of_type("batch").refuses(
        "not-allowed-here", "^update { max_parallel = 1 }", "^migrate { max_parallel = 1 }"
    ),
    *JOB.refuses("invalid-value", "update { ^canary = -1 }"),
    *_SYSTEM.refuses("invalid-value", 'update { ^stagger = "0s" }'),
    *_UPDATE.refuses(
        "invalid-value",
        *('^health_check = "check"', "^max_parallel = -1", "^canary = -1", '^stagger = "0s"'),
        *('^min_healthy_time = "-1s"', '^healthy_deadline = "0s"', '^progress_deadline = "-1s"'),
    ),
    *_UPDATE.refuses("missing-field", '^health_check = ""'),
    *_UPDATE.refuses(
        "conflicting-fields",
        *("^auto_promote = true", '^min_healthy_time = "5m"', '^healthy_deadline = "10s"'),
        *('^healthy_deadline = "10m"', '^progress_deadline = "5m"'),
    ),
    *_UPDATE.accepts(
        *("max_parallel = 0", "canary = 1; auto_promote = true", 'min_healthy_time = "0s"'),
        'health_check = "manual"',
    ),
    *BARE_GROUP.refuses(
        "conflicting-fields",
        f'update {{ healthy_deadline = "1h"; progress_deadline = "0" }}; ^{TASK}',
        releases="1.4.10-1.4.11 1.5.6-1.5.7",
    ),
    *_MIGRATE.refuses(
        "invalid-value",
        "^max_parallel = -1",
        '^health_check = "manual"',
        '^min_healthy_time = "-1s"',
    ),
    *_MIGRATE.refuses("invalid-value", '^healthy_deadline = "-1s"'),
    *_MIGRATE.refuses("missing-field", '^health_check = ""'),
    *_MIGRATE.refuses("conflicting-fields", '^min_healthy_time = "301s"'),
    *_MIGRATE.accepts('min_healthy_time = "5m"', 'max_parallel = 0; health_check = ""'),
    # Restart and reschedule
    *_RESTART.refuses("invalid-value", '^mode = "retry"', 'attempts = 0; ^interval = "4s"'),
    *_RESTART.refuses("invalid-value", "^interval = 30"),
    *_RESTART.refuses(
        "conflicting-fields", '^attempts = 0; mode = "delay"', "^attempts = 121", '^delay = "16m"'
    ),
    *_RESTART.accepts("attempts = 120", "attempts = -1", "attempts = 0", "attempts = 1000000000"),
    *_SYSTEM.refuses("not-allowed-here", "^reschedule { attempts = 0 }", "^reschedule {}"),
    *JOB.of_type("system").refuses("not-allowed-here", "^reschedule { attempts = 0 }"),
    *_SYSBATCH.refuses("not-allowed-here", "^reschedule { attempts = 0 }", releases="1.11.0-"),
    *_RESCHEDULE.accepts('unlimited = false; delay = "0s"; delay_function = "none"'),
    *_RESCHEDULE.accepts('delay_function = "constant"; max_delay = "0s"', 'delay = "1h"'),
    *_RESCHEDULE.refuses("conflicting-fields", '^attempts = 3; interval = "1h"', '^delay = "2h"'),
    *_RESCHEDULE.refuses(
        "invalid-value", '^delay = "4s"', '^delay_function = "linear"', '^max_delay = "4s"'
    ),
    *_LIMITED.refuses("invalid-value", "attempts = 1", 'attempts = 1; ^interval = "14s"'),
    *_LIMITED.accepts(
        *(
            _fit("constant", 6, "60s"),
            _fit("exponential", 3, "41s"),
            _fit("exponential", 5, "161s"),
        ),
        *(_fit("fibonacci", 5, "50s"), _fit("fibonacci", 6, "60s"), _fit("fibonacci", 8, "180s")),
        _fit("exponential", 1000, "1h"),
    ),
    *_LIMITED.refuses(
        "conflicting-fields",
        *(
            _fit("constant", 6, "59s"),
            _fit("exponential", 3, "40s"),
            _fit("exponential", 5, "160s"),
        ),
        *(_fit("fibonacci", 5, "49s"), _fit("fibonacci", 6, "59s"), _fit("fibonacci", 8, "179s")),
    ),
    # Disconnect
    *_DISCONNECT.accepts("", 'lost_after = "1h"; replace = false', 'stop_on_client_after = "1h"'),
    *_DISCONNECT.refuses(
        "invalid-value",
        '^lost_after = "-1s"',
        '^stop_on_client_after = "-1s"',
        '^reconcile = "best"',
    ),
    *_DISCONNECT.refuses("conflicting-fields", 'lost_after = "1h"; ^stop_on_client_after = "0s"'),
    *_SYSTEM.refuses("not-allowed-here", 'disconnect { ^stop_on_client_after = "1h" }'),
    *_SYSTEM.refuses(
        "not-allowed-here", '^stop_after_client_disconnect = "1h"', releases="-1.10.0"
    ),
    *_SYSTEM.accepts('stop_after_client_disconnect = "0s"', 'max_client_disconnect = "1h"'),
    *GROUP.accepts('max_client_disconnect = "1h"; prevent_reschedule_on_lost = true'),
    *GROUP.accepts('max_client_disconnect = "0s"; disconnect {}'),
    *GROUP.refuses(
        "invalid-value",
        *('^max_client_disconnect = "-1s"', '^stop_after_client_disconnect = "-1s"'),
        releases="-1.10.0",
    ),
    *GROUP.refuses(
        "conflicting-fields",
        'max_client_disconnect = "1h"; ^stop_after_client_disconnect = "1h"',
        '^max_client_disconnect = "1h"; disconnect { lost_after = "1h" }',
        '^max_client_disconnect = "1h"; disconnect {}',
        '^stop_after_client_disconnect = "1h"; disconnect {}',
        "^prevent_reschedule_on_lost = true; disconnect {}",
        releases="-1.10.0",
    ),
    *_BATCH.refuses(
        "conflicting-fields",
        'max_client_disconnect = "1h"; ^prevent_reschedule_on_lost = true',
        releases="-1.10.0",
    ),
    # Networks
    *_NETWORK.refuses("duplicate-name", 'port "a" {}; ^port "a" {}'),
    *GROUP.refuses("duplicate-name", 'network { port "a" {} }; network { ^port "a" {} }'),
    *_NETWORK.refuses("port-collision", 'port "a" { static = 80 }; port "b" { ^static = 80 }'),
    *_NETWORK.refuses(
        "invalid-value",
        *('port "a" { ^static = 65536 }', 'port "a" { ^to = 65536 }', 'port "a" { ^to = -2 }'),
        *('cni { ^args = { a = "b;c" } }', 'cni { ^args = { "a;" = "b" } }'),
    ),
    *GROUP.refuses(
        "duplicate-name",
        "network { cni { args = { a = 1 } } }; network { cni { ^args = { a = 2 } } }",
    ),
    *_NETWORK.refuses(
        "conflicting-fields", 'mode = "bridge"; port "a" { ^ignore_collision = true }'
    ),
    *_NETWORK.accepts(
        *('mode = "anything"', 'port "a" { static = 65535; to = -1 }', 'port "a" { static = -5 }'),
        'port "a" { static = 80 }; port "b" { static = 80; host_network = "public" }',
        'port "a" { static = 80 }; port "b" { static = 80; ignore_collision = true }',
        'port "a" { to = 80 }; port "b" { to = 80 }',
    ),
    *GROUP.accepts(_task_network("a", 'port "p" {}') + ";" + _task_network("b", 'port "p" {}')),
    *GROUP.accepts(_task_network("a", 'port "p" { to = 70000 }')),
    *GROUP.refuses(
        "duplicate-name", 'network { port "p" {} };' + _task_network("a", '^port "p" {}')
    ),
    *GROUP.refuses(
        "port-collision",
        'network { port "p" { static = 80 } };' + _task_network("a", 'port "q" { ^static = 80 }'),
    ),
    *_HOSTNAME.accepts(
        *("a b_c!", "web.", ".", "${NOMAD_ALLOC_ID}..", "x" * 63, r"a\\..b"),
        ".".join(["x" * 63] * 4),
    ),
    *_HOSTNAME.refuses(
        "invalid-value", "a..b", ".a", "x" * 64, ".".join(["x" * 63] * 3 + ["x" * 62, "y"])
    ),
    # Volumes
    *GROUP.refuses("missing-field", '^volume "v" { type = "host" }'),
    *GROUP.accepts('volume "v" { type = "nfs" }'),
    *_HOST.refuses("not-allowed-here", "^mount_options {}"),
    *_HOST.refuses("not-allowed-here", "^per_alloc = true", releases="-1.5.0"),
    *_HOST.refuses(
        "not-allowed-here",
        *('^attachment_mode = "file-system"', '^access_mode = "single-node-multi-writer"'),
        'read_only = true; ^access_mode = "single-node-reader-only"',
        releases="-1.10.0",
    ),
    *_HOST.refuses("conflicting-fields", "^per_alloc = true; sticky = true"),
    *_HOST.refuses("invalid-value", '^access_mode = "multi-node-multi-writer"'),
    *_HOST.refuses("conflicting-fields", '^access_mode = "single-node-reader-only"'),
    *_CSI.refuses("missing-field", 'access_mode = "single-node-writer"', 'attachment_mode = "x"'),
    *_CSI.accepts('access_mode = "any"; attachment_mode = "any"; mount_options {}'),
    *_CSI.refuses(
        "conflicting-fields",
        'access_mode = "single-node-writer"; attachment_mode = "block-device"; ^mount_options {}',
        '^access_mode = "multi-node-reader-only"; attachment_mode = "file-system"',
    ),
    *_SHARED.refuses(
        "conflicting-fields",
        *('^access_mode = "single-node-writer"', '^access_mode = "multi-node-single-writer"'),
        '^access_mode = "single-node-reader-only"; read_only = true',
    ),
    *_SHARED.accepts(
        'access_mode = "single-node-writer"; per_alloc = true',
        'access_mode = "multi-node-single-writer"; read_only = true',
        'access_mode = "multi-node-multi-writer"',
    ),
    *GROUP.refuses("conflicting-fields", f"update {{ canary = 1 }}; {_PER_ALLOC}"),
    *_SYSBATCH.refuses("not-allowed-here", _PER_ALLOC, releases="1.4.5-"),
]
