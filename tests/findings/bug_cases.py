"""For each known bug: a release that has it, the one that fixes it, and jobs that set it off."""

from typing import NamedTuple

from tests.findings import bug_jobs as write
from tests.findings.bug_jobs import (
    BRIDGE,
    POSTSTOP,
    STICKY,
    SYSTEM,
    block,
    check,
    group,
    job,
    network,
    of_task,
    secret,
    service,
    task,
    template,
    variable,
)
from tests.findings.test_rules import EXPOSE, INGRESS, MOVED_DB, ONE
from tests.fit import clusters as fit
from tests.plan.jobs import DB, NEW_IMAGE, WEB, web


class Case(NamedTuple):
    affected: str
    fixed: str
    jobs: tuple  # the current job and the desired one
    near_misses: list  # such pairs, which do not set the bug off
    options: dict


def edit(affected, fixed, before, after, *near_misses, **options):
    """A near miss is another desired job, or a pair of jobs."""
    pairs = [one if isinstance(one, tuple) else (before, one) for one in near_misses]
    return Case(affected, fixed, (before, after), pairs, options)


def shape(affected, fixed, text, *near_misses, **options):
    """A near miss is another job, or a pair of a part of this one and what replaces it."""
    texts = [text.replace(*one) if isinstance(one, tuple) else one for one in near_misses]
    assert text not in texts
    return edit(affected, fixed, None, text, *texts, **options)


def docker(*config, image="app:1", more=""):
    return of_task(more, driver="docker", config="\n".join([f'image = "{image}"', *config]))


def chrooted(*config, more="", driver="exec", command="/bin/app"):
    program = 'class = "App"' if driver == "java" else f'command = "{command}"'
    return of_task(more, driver=driver, config="\n".join([program, *config]))


def served(*lines, **options):
    return job(group(network(), service(*lines, **options)))


def volume(*lines, kind="host"):
    if kind == "csi":
        lines += ('access_mode = "single-node-writer"', 'attachment_mode = "file-system"')
    return block('volume "v"', f'type = "{kind}"', 'source = "v"', *lines)


def mounting(*lines, **options):
    mount = block("volume_mount", 'volume = "v"', 'destination = "/opt"', *lines)
    return job(group(volume(), task(mount, **options)))


def replaced(text):
    return text.replace("3600", "7200")


def retagged(text):
    return text.replace('job "shop" {', 'job "shop" {\npriority = 60')


def artifact(source, *lines):
    return of_task(block("artifact", f'source = "{source}"', *lines))


def resources(*lines):
    return block("resources", *lines)


TAG = ("blue", "green")
PLAIN = block("service", 'name = "plain"', 'port = "admin"')
SCRIPT = block(
    "check",
    'type = "script"',
    'task = "app"',
    'command = "%s"',
    'interval = "5s"',
    'timeout = "1s"',
)
CSI = block("csi_plugin", 'id = "%s"', 'type = "node"')
EXPOSED_CHECK = ('port     = "http"', "expose = true")
CNI = (BRIDGE, BRIDGE + '\ncni { args = { a = "1" } }')
WILDCARD = ('["dc1"]', '["dc*"]')
PARTITIONED = INGRESS.replace("network {", 'consul { partition = "p" }\nnetwork {')
TO_CONSUL = ('provider = "nomad"', 'provider = "consul"')
BATCH = ('job "shop" {', 'job "shop" {\ntype = "batch"')
PERIODIC = 'type = "batch"\nperiodic { cron = "@daily" }'
IDENTITY = 'identity { aud = ["consul.io"] }'
ON_CHANGE = ('change_mode = "script"', 'change_script { command = "reload" }')
ONE_AT_A_TIME = "update { max_parallel = 1 }"
GPU = resources(block('device "gpu"', write.constraint("device.ids", "a")))

_INDEXED = served(check(path="/${NOMAD_ALLOC_INDEX}"))
_READS = of_task(template(variable()))
_SCRIPTED = of_task(template(variable(), *ON_CHANGE))
_STICKY = job(group(STICKY))
_IN_GREEN = 'node_pool = "green"'
_MIGRATES = job(group(write.MIGRATES))
_CLAIMS = job(group("count = 1", volume("sticky = true")))
_TWO_GROUPS = job(group(), group(name="other"))
_TWO_ON_EVERY_NODE = job(SYSTEM, ONE_AT_A_TIME, group(), group(name="other"))
_ON_A_BRIDGE = job(group(network(BRIDGE), task(driver="docker", config='image = "app:1"')))
_NOWHERE = fit.job(
    fit.group(),
    fit.group(name="other", more=write.constraint("node.class", "none")),
    kind="system",
    more=ONE_AT_A_TIME,
)

CASES = {
    # Consul
    8754: edit("1.0.7", "1.0.8", web(proxy=DB), web(proxy=MOVED_DB), web(TAG, proxy=MOVED_DB)),
    9360: edit(
        "0.12.5",
        "1.0.2",
        web(ONE, job=SYSTEM, group=PLAIN),
        web(ONE, job=SYSTEM),
        (web(group=PLAIN), WEB),
    ),
    9735: edit("1.0.3", "1.0.4", WEB, web(TAG), web(NEW_IMAGE)),
    15871: edit("1.3.9", "1.3.10", web(proxy=EXPOSE), None, (WEB, None)),
    9707: edit("1.0.1", "1.0.2", WEB, web(task=PLAIN), web(group=PLAIN)),
    10403: edit(
        "1.0.5", "1.0.6", WEB, web(service=SCRIPT % "true"), web(NEW_IMAGE, service=SCRIPT % "true")
    ),
    16815: edit("1.4.8", "1.4.9", WEB, web(TAG), web(NEW_IMAGE)),
    10872: edit("1.1.2", "1.1.3", WEB, None, web(NEW_IMAGE)),
    16616: edit("1.5.5", "1.5.6", WEB, web(NEW_IMAGE), web(TAG)),
    16402: edit(
        "1.5.0", "1.5.1", WEB, web(check='name = "${NOMAD_ALLOC_INDEX}"'), web(check='name = "a"')
    ),
    22228: edit("1.8.0", "1.8.1", WEB, web(end=PARTITIONED), web(end=INGRESS)),
    10764: shape("1.1.1", "1.1.2", web(check="success_before_passing = 2"), WEB),
    27453: shape(
        "1.11.1", "1.11.2", web(service=SCRIPT % "${NOMAD_TASK_DIR}/ok"), ("TASK_DIR", "JOB_NAME")
    ),
    24329: shape(
        "1.9.1",
        "1.9.2",
        job(group(network(), block("service", 'name = "a"', "connect { native = true }"))),
        ('name = "a"', 'name = "a"\nport = "http"'),
    ),
    # Nomad's own checks
    15337: shape("1.4.4", "1.4.5", served(check('header { Host = ["a"] }')), ("Host", "Accept")),
    16240: shape(
        "1.4.4",
        "1.4.5",
        job(group(network(), task(service(check("check_restart { limit = 2 }"))))),
        served(check("check_restart { limit = 2 }")),
    ),
    17936: shape("1.5.6", "1.5.8", served(check(path="/a?b=1")), ("?", "/"), TO_CONSUL),
    18584: shape(
        "1.6.2", "1.6.3", _INDEXED, TO_CONSUL, served(check('name = "${NOMAD_ALLOC_INDEX}"'))
    ),
    24781: shape(
        "1.5.6",
        "1.9.6",
        served(check('protocol = "https"', "tls_skip_verify = true")),
        ("https", "http"),
    ),
    25373: edit("1.9.7", "1.10.0", _INDEXED, retagged(_INDEXED), replaced(_INDEXED)),
    # Scheduling
    6459: edit(
        "0.12.9",
        "1.0.0",
        WEB,
        web(('port = "8080"', 'port = "8081"')),
        web(NEW_IMAGE, ('port = "8080"', 'port = "8081"')),
    ),
    9937: edit("1.0.3", "1.0.4", WEB, web(("9090", "9091")), web(NEW_IMAGE, ("9090", "9091"))),
    10864: edit("1.1.2", "1.1.3", WEB, web(("dc1", "dc2")), web(('"dc1"', '"dc1", "dc2"'))),
    12774: edit(
        "1.2.6", "1.2.7", web(task=CSI % "a"), web(task=CSI % "b"), web(NEW_IMAGE, task=CSI % "b")
    ),
    13008: edit("1.3.1", "1.3.2", WEB, web(group=volume()), web(NEW_IMAGE, group=volume())),
    23764: edit("1.8.2", "1.8.3", WEB, web(CNI), web(CNI, NEW_IMAGE)),
    10077: edit("1.0.0", "1.0.4", web(end=INGRESS), web(NEW_IMAGE, end=INGRESS), (WEB, web(TAG))),
    10099: edit("1.0.4", "1.1.0", web(EXPOSED_CHECK), web(EXPOSED_CHECK), (WEB, WEB)),
    16362: edit(
        "1.5.0",
        "1.5.1",
        web(ONE, WILDCARD, job=SYSTEM),
        web(ONE, WILDCARD, TAG, job=SYSTEM),
        (web(WILDCARD), web(WILDCARD, TAG)),
    ),
    25070: edit(
        "1.9.7",
        "1.10.0",
        WEB,
        web(group='spread { attribute = "${node.datacenter}" }'),
        web(NEW_IMAGE, group='spread { attribute = "${node.datacenter}" }'),
    ),
    27175: edit("1.11.0", "1.11.1", _TWO_GROUPS, None, (of_task(), None), of_task()),
    27284: edit(
        "1.11.1",
        "1.11.2",
        _TWO_ON_EVERY_NODE,
        replaced(_TWO_ON_EVERY_NODE),
        _TWO_ON_EVERY_NODE.replace("3600", "7200", 1),
    ),
    27571: shape(
        "1.11.2",
        "1.11.3",
        _NOWHERE,
        ('value = "none"', 'operator = "!="\nvalue = "none"'),
        cluster=fit.cluster([fit.node(0)]),
    ),
    16907: shape("1.5.0", "1.5.4", job(group(write.NOT_DISTINCT)), ("false", "true")),
    18141: shape("1.6.1", "1.6.2", of_task(GPU), ("device.ids", "device.model")),
    19652: shape(
        "1.7.2", "1.7.3", job(SYSTEM, group('max_client_disconnect = "1h"')), (SYSTEM, "")
    ),
    24065: shape(
        "1.7.7",
        "1.9.0",
        job(group(write.SCALING)),
        job('namespace = "team"', group(write.SCALING)),
        target={"namespace": "team"},
    ),
    26285: shape(
        "1.10.3",
        "1.10.4",
        job(group(task(), task("lifecycle { sidecar = true }", name="helper"))),
        ("{ sidecar = true }", '{\nhook = "prestart"\nsidecar = true\n}'),
    ),
    17652: edit(
        "1.5.6",
        "1.5.7",
        of_task(),
        job(group("update { canary = 1 }"), datacenter="dc2"),
        job(group(), datacenter="dc2"),
    ),
    # Disks and volumes
    26662: edit(
        "1.10.5",
        "1.11.0",
        _STICKY,
        job(_IN_GREEN, group(STICKY)),
        job(_IN_GREEN, group(STICKY, write.constraint("node.pool", "green"))),
        job(_IN_GREEN, group(STICKY, "update { canary = 1 }")),
        job('node_pool = "all"', group(STICKY)),
        (of_task(), job(_IN_GREEN, group())),
    ),
    16826: edit(
        "1.5.3",
        "1.5.4",
        _MIGRATES,
        replaced(_MIGRATES),
        retagged(_MIGRATES),
        job(group(block("ephemeral_disk", "migrate = true", "sticky = true"))),
    ),
    27470: edit(
        "1.11.1", "1.11.2", _CLAIMS, _CLAIMS.replace("count = 1", "count = 2"), replaced(_CLAIMS)
    ),
    27613: edit("1.11.2", "1.11.3", _CLAIMS, replaced(_CLAIMS), retagged(_CLAIMS)),
    28097: shape(
        "1.11.3",
        "2.0.4",
        _CLAIMS,
        ("sticky = true", ""),
        ('source = "v"', 'source = "dynamic"'),
        cluster=fit.cluster([fit.node(0, HostVolumes={"v": {"ID": ""}, "dynamic": {"ID": "1"}})]),
    ),
    18108: edit("1.6.1", "1.6.2", _STICKY, replaced(_STICKY), retagged(_STICKY)),
    15372: shape(
        "1.4.4",
        "1.4.5",
        job(SYSTEM, 'namespace = "team"', group(volume(kind="csi"))),
        (SYSTEM, ""),
        ("team", "default"),
    ),
    15626: shape(
        "1.4.4", "1.4.5", mounting('propagation_mode = "host-to-task"'), ("host-to-task", "private")
    ),
    # Templates and artifacts
    16266: edit("1.4.4", "1.4.5", _READS, retagged(_READS), replaced(_READS)),
    15915: edit("1.4.4", "1.4.5", _SCRIPTED, retagged(_SCRIPTED), (_READS, retagged(_READS))),
    23663: shape("1.8.2", "1.8.3", _SCRIPTED, _READS),
    24057: shape("1.8.4", "1.9.0", _SCRIPTED, (variable(), "constant")),
    17018: shape(
        "1.5.6",
        "1.5.7",
        job(PERIODIC, group(task(template(variable("shared/db"))))),
        (PERIODIC, ""),
        ("shared/db", "nomad/jobs/shop"),
    ),
    19270: shape(
        "1.6.3",
        "1.6.4",
        job(group(task(), task(POSTSTOP, template(variable()), name="last"))),
        ("poststop", "prestart"),
        BATCH,
    ),
    19439: shape(
        "1.7.1",
        "1.7.2",
        of_task(template('{{ with secret "kv/a" }}{{ end }}')),
        ("template {", "vault {}\ntemplate {"),
    ),
    26880: shape(
        "1.9.7",
        "1.11.0",
        of_task(template(variable()), template(variable(), to="local/twin")),
        (variable(), '{{ env "NOMAD_DC" }}'),
        job(group(task(template(variable())), task(template(variable()), name="other"))),
    ),
    16495: shape("1.5.1", "1.5.2", artifact("git@example.com:a/b"), artifact("https://a.test/b")),
    16900: shape("1.5.3", "1.5.4", artifact("git::https://a.test/b"), ("git::", "")),
    27552: shape(
        "1.11.2", "1.11.3", artifact("https://a.test/b", 'mode = "file"'), ('"file"', '"any"')
    ),
    26892: shape(
        "1.11.1",
        "1.11.2",
        artifact("https://a.test/b").replace("raw_exec", "exec"),
        ('"exec', '"raw_exec'),
    ),
    16375: shape("1.5.0", "1.5.1", artifact("https://a.test/b"), of_task()),
    # Identities and secrets
    20344: shape(
        "1.7.5",
        "1.7.7",
        served(IDENTITY, name="${NOMAD_GROUP_NAME}", provider="consul"),
        (IDENTITY, ""),
        ("${NOMAD_GROUP_NAME}", "${JOB}"),
    ),
    19986: shape(
        "1.7.5",
        "1.7.6",
        job(
            group(network(), service()),
            group(network(), service(IDENTITY, provider="consul"), name="other"),
        ),
        job(
            group(network(), service(IDENTITY, provider="consul")),
            group(network(), service(), name="other"),
        ),
    ),
    22226: shape(
        "1.8.0",
        "1.8.1",
        job(group('consul { partition = "p" }', network(), service(IDENTITY, provider="consul"))),
        (IDENTITY, ""),
    ),
    19490: shape(
        "1.7.2",
        "1.7.3",
        of_task(
            block("identity", 'name = "consul_default"', 'aud = ["consul.io"]'),
            'env { TOKEN = "${CONSUL_TOKEN}" }',
        ),
        ('TOKEN = "${CONSUL_TOKEN}"', 'CONSUL_TOKEN = "own"'),
    ),
    23902: shape(
        "1.8.3",
        "1.8.4",
        job(PERIODIC, group(task(block("identity", 'name = "aws"', 'aud = ["sts"]')))),
        (PERIODIC, ""),
    ),
    19268: shape(
        "1.6.3",
        "1.6.4",
        job(group(task(), task(POSTSTOP, 'vault { policies = ["a"] }', name="last"))),
        ("poststop", "prestart"),
        BATCH,
    ),
    27569: shape(
        "1.11.2",
        "1.11.3",
        of_task(secret('env { A = "${node.datacenter}" }', provider="plugin")),
        ("${node.datacenter}", "dc1"),
    ),
    28212: shape(
        "1.11.3",
        "2.0.5",
        job(group(network(), task(secret(), service('tags = ["${secret.db.key}"]')))),
        ('tags = ["${secret.db.key}"]', 'address = "${secret.db.key}"'),
        job(group(network(), service('tags = ["${secret.db.key}"]'), task(secret()))),
        ('tags = ["${secret.db.key}"]', check('header { A = ["${secret.db.key}"] }')),
    ),
    28237: shape("2.0.4", "2.0.5", of_task(secret()), BATCH, of_task()),
    # Drivers and networks
    24547: shape(
        "1.9.4", "1.9.5", docker(image="hub:5000/app"), ("/app", "/app:1"), ("hub:5000", "hub")
    ),
    24926: shape(
        "1.9.6", "1.9.7", docker(image=f"hub:5000/app@sha256:{'0' * 64}"), ("app@", "app:1@")
    ),
    24215: shape(
        "1.9.0", "1.9.1", docker(block("auth", 'username = "a"', 'password = "b"')), docker()
    ),
    24991: shape("1.9.5", "1.9.6", docker('image_pull_timeout = "9m"'), docker()),
    16811: shape(
        "1.5.3",
        "1.5.4",
        docker('devices = [{ host_path = "/dev/dri" }]'),
        (" }]", ', container_path = "/dev/dri" }]'),
    ),
    16352: shape("1.5.0", "1.5.1", _ON_A_BRIDGE, (BRIDGE, ""), job(group(network(BRIDGE)))),
    20189: shape(
        "1.7.6", "1.7.7", _ON_A_BRIDGE, (BRIDGE, BRIDGE + '\ndns { servers = ["192.0.2.1"] }')
    ),
    16921: shape(
        "1.5.3",
        "1.5.4",
        of_task(resources(block("network", BRIDGE))),
        docker(more=resources(block("network", BRIDGE))),
        ("bridge", "host"),
    ),
    27305: shape(
        "1.11.1",
        "1.11.2",
        job(group(network(BRIDGE), task('env { A = "${NOMAD_ALLOC_ADDR_http}" }'))),
        ('port "http" {', 'port "http" {\nto = 80'),
        ("ALLOC_ADDR", "ALLOC_IP"),
    ),
    14851: shape(
        "1.4.2",
        "1.4.3",
        mounting(driver="exec", config='command = "/opt/app"'),
        ("/opt/app", "/optional/app"),
    ),
    16643: shape(
        "1.5.3",
        "1.5.4",
        chrooted('cap_add = ["net_raw"]'),
        chrooted('cap_add = ["net_raw"]', more='user = "root"'),
    ),
    22518: shape("1.8.0", "1.8.1", chrooted(more=GPU), docker(more=GPU)),
    19935: shape("1.7.4", "1.7.5", chrooted(more=resources("cpu = 262145")), ("262145", "262144")),
    25963: shape("1.10.1", "1.10.2", docker(more=resources("cpu = 262145")), ("262145", "262144")),
    27354: shape(
        "1.11.1",
        "1.11.2",
        docker(more=resources("memory_max = -1")),
        of_task(resources("memory_max = -1")),
    ),
    28330: shape(
        "2.0.4", "2.0.5", chrooted('work_dir = "/a"', driver="java"), chrooted('work_dir = "/a"')
    ),
    25859: shape(
        "1.10.4",
        "1.10.5",
        chrooted('args = ["-c", "cd $HOME"]', command="/bin/sh", more='user = "app"'),
        ('user = "app"', ""),
        ("$HOME", "$HOMEPAGE"),
    ),
    23466: shape("1.8.1", "1.8.2", of_task(driver="qemu", config='image_path = "a"'), of_task()),
    27246: shape(
        "1.11.1",
        "1.11.2",
        of_task(driver="qemu", config='image_path = "${NOMAD_TASK_DIR}/a"'),
        ("${NOMAD_TASK_DIR}", "local"),
    ),
}
