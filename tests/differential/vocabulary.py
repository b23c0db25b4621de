"""What the generator writes: a small valid form of each block, and likely values of each field.

A field that is not listed gets values by its kind, so a new field is reached with no work here.
The values keep a job placeable on the lab's nodes: meshplan does not predict placement.
"""

from meshplan_server.schema import Kind

S = 10**9
M, H = 60 * S, 3600 * S

_TIMES = {"interval": 10 * S, "timeout": 2 * S}
_TASK = {"driver": "docker", "config": {"image": "app:1"}}
_HTTP_LISTENER = {"protocol": "http", "services": [{"name": "web", "hosts": ["a.example"]}]}
_RULES = [
    {"attribute": "${attr.kernel.name}", "value": "linux"},
    {"attribute": "${attr.cpu.arch}", "operator": "!=", "value": "arm64"},
    {"attribute": "${meta.rack}", "operator": "regexp", "value": "r.*"},
    {"attribute": "${attr.consul.version}", "operator": "semver", "value": ">= 1.0.0"},
    {"attribute": "${attr.vault.version}", "operator": "version", "value": ">= 1.0"},
    {"attribute": "${attr.os.signals}", "operator": "set_contains", "value": "SIGHUP"},
]
_DEVICE_RULES = [
    {"attribute": "${device.vendor}", "value": "nvidia"},
    {"attribute": "${device.model}", "operator": "!=", "value": "k80"},
]
_CSI = {"access_mode": "multi-node-multi-writer", "attachment_mode": "file-system"}

# By the full name of the field that holds the block, or else by the block's name.
BLOCKS = {
    "Group": [{"name": n, "tasks": [{"name": "app", **_TASK}]} for n in ("web", "api", "db")],
    "Task": [{"name": name, **_TASK} for name in ("app", "logger", "init")],
    "Constraint": [
        *_RULES,
        {"attribute": "${attr.nomad.version}", "operator": "is_set"},
        {"attribute": "${attr.kernel.name}", "operator": "distinct_property", "value": "99"},
    ],
    "Affinity": _RULES,
    "Device.constraints": _DEVICE_RULES,
    "Device.affinities": _DEVICE_RULES,
    "Spread": [{"attribute": "${meta.rack}"}, {"attribute": "${node.datacenter}"}],
    "SpreadTarget": [{"value": "r1", "percent": 30}, {"value": "r2", "percent": 20}],
    "Network": [{"ports": [{"label": "http"}]}, {"mode": "bridge", "ports": [{"label": "http"}]}],
    "Resources.networks": [{"mbits": 10}, {"ports": [{"label": "own"}]}],
    "Port": [{"label": "admin"}, {"label": "rpc", "to": 81}, {"label": "fixed", "static": 7001}],
    "Service": [{"name": name, "port": "http"} for name in ("web", "api", "metrics")],
    "Check": [
        {"type": "http", "path": "/health", **_TIMES},
        {"name": "ready", "type": "http", "path": "/ready", **_TIMES},
        {"name": "rpc", "type": "grpc", **_TIMES},
        {"name": "open", "type": "tcp", **_TIMES},
        {"name": "probe", "type": "script", "command": "/bin/probe", "task": "app", **_TIMES},
    ],
    "Connect": [{"sidecar_service": {}}, {"sidecar_service": {}}, {"native": True}],
    "Upstream": [
        {"destination_name": "db", "local_bind_port": 5432},
        {"destination_name": "cache", "local_bind_port": 6379},
    ],
    "ExposePath": [
        {"path": path, "protocol": "http", "local_path_port": 9000, "listener_port": "http"}
        for path in ("/metrics", "/health")
    ],
    "Gateway": [
        {"ingress": {"listeners": [{"port": 8080, "services": [{"name": "web"}]}]}},
        {"terminating": {"services": [{"name": "billing"}]}},
        {"mesh": {}},
    ],
    "IngressGateway": [{"listeners": [{"port": 8080, **_HTTP_LISTENER}]}],
    "IngressListener": [{"port": port, **_HTTP_LISTENER} for port in (8081, 8082)],
    "IngressService": [{"name": name, "hosts": [f"{name}.example"]} for name in ("api", "shop")],
    "TerminatingGateway": [{"services": [{"name": "billing"}]}],
    "LinkedService": [
        {"name": "mail"},
        {"name": "bank", "ca_file": "/ca", "cert_file": "/cert", "key_file": "/key"},
    ],
    "BindAddress": [{"address": "0.0.0.0", "port": 8443}],
    "Device": [{"name": "nvidia/gpu"}, {"name": "gpu"}],
    "Volume": [
        {"name": "data", "type": "host", "source": "data"},
        {"name": "shared", "type": "csi", "source": "shared", **_CSI},
    ],
    "VolumeMount": [{"volume": "data", "destination": path} for path in ("/data", "/srv")],
    "Identity": [{"name": n, "aud": ["a", "b"], "ttl": H} for n in ("aws", "gcp")] + [{}],
    "Task.identity": [{}, {"env": True}],
    "Service.identity": [{"aud": ["consul.io"], "ttl": H}],
    "Lifecycle": [{"hook": "prestart"}, {"hook": "poststop"}],
    "Artifact": [{"source": f"https://example.com/{name}.tgz"} for name in "ab"],
    "Template": [{"destination": f"local/{name}", "data": "x = 1\n"} for name in "ab"],
    "ChangeScript": [{"command": "/bin/reload"}],
    "Vault": [{}, {"policies": ["read"]}],
    "Secret": [
        {"name": "db", "provider": "nomad", "path": "db"},
        {"name": "api", "provider": "custom", "path": "api"},
    ],
    "CsiPlugin": [{"id": "disks", "type": "node"}],
    "DispatchPayload": [{"file": "input"}],
    "Group.scaling": [{"min": 0, "max": 9}, {"max": 9}],
    "Task.scaling_policies": [{"type": f"vertical_{k}", "max": 900} for k in ("cpu", "mem")],
    "TaskAction": [{"name": name, "command": "/bin/run"} for name in ("flush", "dump")],
    "ScheduleCron": [{"start": "0 0 9 * * *", "end": "0 17"}],
    # Far off, so that no child is launched during a run.
    "Periodic": [{"cron": "0 0 29 2 *"}, {"crons": ["0 1 29 2 *", "0 2 29 2 *"]}],
    "MultiregionRegion": [{"name": "west"}, {"name": "east"}],
    "JobUiLink": [{"label": name, "url": f"https://example.com/{name}"} for name in "ab"],
    "VersionTag": [{"name": "golden"}],
}

# These decide together where a job can run, so an edit of one redraws the block from BLOCKS.
DRAWN_TOGETHER = {"Constraint.attribute", "Constraint.operator", "Constraint.value"}

_SIGNALS = ["SIGHUP", "SIGUSR1", "sigterm"]
_PORTS = ["http", "admin", "9090"]
_SERVICE_NAMES = ["web", "api", "other", "${JOB}-svc", "${TASKGROUP}-${TASK}", "${NOMAD_META_a}"]

# By the field's full name, or else by its own name. A list field's entry gives its items.
VALUES = {
    "Job.name": ["shop", "store"],
    "Job.namespace": ["default"],  # another namespace or region is another job
    "Job.region": ["global"],
    "Job.type": ["service", "batch", "system", "sysbatch"],
    "Job.payload": ["aGk="],
    "priority": [50, 70, 101],
    "datacenters": ["dc1", "dc1", "dc2", "*", "dc*"],
    "node_pool": ["default", "all"],
    "consul_namespace": ["default", "team"],
    "Group.name": ["web", "api", "db", "Edge"],
    "Task.name": ["app", "logger", "worker", "connect-proxy-web"],
    "count": [1, 2, 3],
    "driver": ["docker", "podman", "exec", "raw_exec"],
    "Task.kind": ["connect-proxy:web", "connect-native:web", "other"],
    "Service.kind": ["api-gateway", "mesh-gateway", "other"],
    "Service.name": _SERVICE_NAMES,
    "Service.port": _PORTS,
    "Service.provider": ["consul", "nomad"],
    "Service.address": ["10.0.0.9", "example.com"],
    "Check.port": _PORTS,
    "Check.type": ["http", "tcp", "grpc", "script", "HTTP"],
    "Check.path": ["/health", "/live", "live"],
    "Check.method": ["GET", "POST"],
    "Check.interval": [10 * S, 30 * S],
    "SidecarService.port": _PORTS,
    "task": ["app", "logger"],
    "address_mode": ["auto", "host", "alloc", "driver", "alloc_ipv6"],
    "on_update": ["require_healthy", "ignore_warnings", "ignore"],
    "initial_status": ["passing", "critical"],
    "protocol": ["http", "tcp", "grpc", "http2"],
    "listener_port": _PORTS,
    "cluster": ["default", "default", "other"],
    "partition": ["default"],
    "Network.mode": ["host", "bridge", "bridge", "cni/lab"],
    "Network.cidr": ["10.0.0.0/8"],
    "Network.ip": ["10.0.0.1"],
    "Port.label": ["http", "admin", "other", "connect-proxy-web"],
    "Port.static": [7002, 7003, 7004, 7005],
    "Port.to": [80, 8080, -1],
    "host_network": ["default", "public", "private"],
    "servers": ["10.0.0.2", "10.0.0.3"],
    "UpstreamMeshGateway.mode": ["local", "remote", "none"],
    "local_bind_port": [5432, 6379, 9191],
    "TransparentProxy.uid": ["101", "102"],
    "exclude_uids": ["101", "102"],
    "exclude_inbound_ports": ["9000", "9001", "http"],
    "exclude_outbound_cidrs": ["10.0.0.0/8", "192.168.0.0/16"],
    "envoy_dns_discovery_type": ["STRICT_DNS", "LOGICAL_DNS"],
    "tls_min_version": ["TLSv1_2", "TLSv1_3"],
    "tls_max_version": ["TLSv1_2", "TLSv1_3"],
    "cpu": [100, 250, 500],
    "memory": [128, 300, 512],
    "memory_max": [600, 1024, -1],
    "Device.name": ["nvidia/gpu", "gpu", "nvidia/gpu/t4"],
    "Numa.affinity": ["none", "prefer", "require"],
    "Numa.devices": ["nvidia/gpu", "gpu"],
    "size": [300, 500, 5],
    "Volume.name": ["data", "shared", "more"],
    "Volume.type": ["host", "csi", "other"],
    "Volume.source": ["data", "logs", "shared"],
    "access_mode": ["multi-node-multi-writer", "single-node-writer"],
    "attachment_mode": ["file-system", "block-device"],
    "VolumeMount.volume": ["data", "shared"],
    "propagation_mode": ["private", "host-to-task", "bidirectional"],
    "selinux_label": ["z", "Z"],
    "weight": [50, 100, -20],
    "Affinity.operator": ["=", "!=", "regexp", "set_contains_any"],
    "RestartPolicy.mode": ["fail", "delay"],
    "interval": [30 * M, H, 24 * H],
    "delay": [5 * S, 15 * S, 30 * S],
    "max_delay": [H, 2 * H],
    "delay_function": ["constant", "exponential", "fibonacci"],
    "health_check": ["checks", "task_states", "manual"],
    "healthy_deadline": [5 * M, 8 * M],
    "progress_deadline": [10 * M, H],
    "stagger": [30 * S, M],
    "canary": [1, 2, 4, 50],
    "reconcile": ["best_score", "keep_original", "longest_running"],
    "ScalingPolicy.type": ["horizontal", "vertical_cpu"],
    "ScalingPolicy.max": [3, 9],
    "Identity.name": ["default", "aws", "vault_default", "consul_default"],
    "change_mode": ["restart", "noop", "signal", "script"],
    "change_signal": _SIGNALS,
    "kill_signal": _SIGNALS[:2],
    "hook": ["prestart", "poststart", "poststop"],
    "Artifact.mode": ["any", "file", "dir"],
    "perms": ["0644", "644", "0600"],
    "Secret.provider": ["nomad", "vault", "custom"],
    "CsiPlugin.type": ["node", "controller", "monolith"],
    "Periodic.cron": ["0 0 29 2 *", "0 5 29 2 *", "never"],
    "crons": ["0 1 29 2 *", "0 2 29 2 *"],
    "spec_type": ["cron"],
    "time_zone": ["UTC", "Europe/Oslo"],
    "Parameterized.payload": ["optional", "required", "forbidden"],
    "status": ["running"],
}

BY_KIND = {
    Kind.STRING: ["a", "b", "c"],
    Kind.INT: [1, 2, 3],
    Kind.BOOL: [True, True, False],
    Kind.DURATION: [5 * S, 20 * S, M],
    Kind.STRING_LIST: [["a"], ["a", "b"], ["b", "a"]],
    Kind.FREE_FORM: ["a", "100", 100, 1, 1.5, True, ["a", "b"], ["b", "a"], [{"k": "v"}], [{}], []],
}
ZEROS = {Kind.STRING: "", Kind.INT: 0, Kind.BOOL: False, Kind.DURATION: 0}
MAP_KEYS = ["a", "b", "c"]
