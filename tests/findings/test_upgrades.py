import json

import pytest

from meshplan import InvalidInputError
from meshplan.v1.diagnostic_pb2 import SEVERITY_WARNING
from meshplan.v1.input_pb2 import Cluster, Target
from meshplan.v1.plan_pb2 import ACTION_IN_PLACE, ACTION_REPLACE
from meshplan.v1.plan_service_pb2 import ParseJobRequest
from meshplan.v1.report_pb2 import RENDER_FORMAT_TEXT, RenderOptions
from meshplan_server.api import methods
from tests.fit import clusters
from tests.support import job_input, plan

BRIDGE = 'network { mode = "bridge" }'
READS_CONSUL = 'template {\n destination = "local/a"\n data = "{{ key \\"a\\" }}"\n}'
PLAIN = 'template {\n destination = "local/a"\n data = "a"\n}'


def job(top="", group="", task="", config=""):
    return f"""job "shop" {{
      datacenters = ["dc1"]
      {top}
      group "web" {{
        {group}
        task "app" {{
          driver = "docker"
          config {{
            image = "app:1"
            {config}
          }}
          {task}
        }}
        task "side" {{
          driver = "docker"
          config {{ image = "side:1" }}
        }}
      }}
    }}"""


SHARES_PROCESSES = job(config='pid_mode = "host"')


def stored(text, version):
    """By servers that have a default Consul identity for tasks, where they can."""
    target = Target(nomad_version=version)
    if version != "1.4.9":
        target.identities.consul_task.aud.append("consul.io")
        target.identities.vault.aud.append("vault.io")
    reply = methods.parse_job(ParseJobRequest(job=job_input(text), target=target))
    document = json.loads(reply.nomad_json)
    return json.dumps(document.get("Job", document) | {"Status": "running"})


def upgrade(text, old, new="1.11.3", *, desired=None, told=True, **fields):
    target = Target(nomad_version=new, upgrade_from=old * told)
    return plan(stored(text, old), desired or text, target=target, **fields)


def codes(reply):
    return [finding.code for finding in reply.findings]


def test_the_restart_drops_vault_policies_so_nothing_is_replaced():
    reply = upgrade(job(task='vault { policies = ["web"] }'), "1.9.7", told=False)
    assert reply.groups[0].action == ACTION_IN_PLACE
    assert codes(reply) == ["ignored-setting"]


def test_what_the_restart_adds_is_no_cause():
    reply = upgrade(job(), "1.4.9", "1.7.7", render=RenderOptions(format=RENDER_FORMAT_TEXT))
    assert reply.groups[0].action == ACTION_REPLACE
    assert [cause.path.text for cause in reply.groups[0].causes] == ['group["web"].consul.cluster']
    assert "node_pool" not in reply.rendered
    assert "Nomad 1.4.9 → 1.7.7" in reply.rendered


def nodes(**attributes):
    node = {"ID": "n1", "Datacenter": "dc1", "Status": "ready", "Attributes": attributes}
    return Cluster(nodes_json=json.dumps([node]))


@pytest.mark.parametrize(
    ("old", "cluster", "warns"),
    [
        ("1.7.7", Cluster(), True),
        ("1.7.7", nodes(), True),
        ("1.7.7", nodes(**{"plugins.cni.version.bridge": "v1.5.0"}), False),
        ("1.9.7", Cluster(), False),
    ],
)
def test_a_bridge_needs_clients_that_report_cni(old, cluster, warns):
    reply = upgrade(job(group=BRIDGE), old, told=False, cluster=cluster)
    assert ("clients-must-report-cni" in codes(reply)) == warns


def test_a_new_bridge_is_no_matter_of_the_upgrade():
    assert "clients-must-report-cni" not in codes(
        upgrade(job(), "1.7.7", desired=job(group=BRIDGE))
    )


@pytest.mark.parametrize("told", [False, True])
@pytest.mark.parametrize(("task", "warns"), [(READS_CONSUL, True), (PLAIN, False)])
def test_a_template_loses_its_consul_identity(task, warns, told):
    reply = upgrade(job(task=task), "1.9.7", told=told)
    assert reply.groups[0].action == ACTION_REPLACE
    assert ("consul-identity-lost" in codes(reply)) == warns


def test_the_fix_keeps_the_identity_and_replaces_nothing():
    mended = job(task=READS_CONSUL + "\nconsul {}")
    reply = upgrade(job(task=READS_CONSUL), "1.9.7", desired=mended)
    assert "consul-identity-lost" not in codes(reply)
    assert reply.target.identities.HasField("consul_task")


@pytest.mark.parametrize(
    ("old", "new", "told", "word"),
    [
        ("1.4.9", "1.7.7", False, "starts"),
        ("1.7.7", "1.11.3", False, "stops"),
        ("1.7.7", "1.9.7", True, "stops"),
        ("1.9.7", "1.11.3", True, None),
    ],
)
def test_a_system_job_with_a_count_of_zero(old, new, told, word):
    reply = upgrade(job('type = "system"', "count = 0"), old, new, told=told)
    said = [one.message.split()[2] for one in reply.findings if one.code == "system-count-zero"]
    assert said == ([word] if word else [])


def test_an_edit_to_a_count_of_zero_is_meant():
    system = 'type = "system"'
    assert not codes(upgrade(job(system), "1.11.3", desired=job(system, "count = 0")))


def test_what_only_the_newer_release_fails_is_not_preexisting():
    text = job(group='network { mode = "none" }')
    assert codes(upgrade(text, "1.9.7")) == ["network-setup-fails"]
    assert codes(upgrade(text, "1.9.7", told=False)) == []


def test_upgrade_from_cannot_be_newer():
    with pytest.raises(InvalidInputError, match="upgrade_from is newer"):
        plan(None, job(), target=Target(nomad_version="1.9.7", upgrade_from="1.11.3"))


def test_a_function_that_the_newer_release_lacks_is_a_new_error():
    text = job(task=PLAIN.replace('data = "a"', 'data = "{{ sprig_now }}"'))
    assert codes(upgrade(text, "1.9.7", "1.11.3")).count("invalid-template") == 1


PRIVILEGED = {"driver.docker.privileged.enabled": "true"}


@pytest.mark.parametrize("key", ["ipc_mode", "pid_mode", "userns_mode", "uts_mode"])
@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        ("1.11.3", "2.0.4", ["clients-must-allow-mode"]),
        ("1.11.3", "1.11.8", ["clients-must-allow-mode"]),
        ("1.11.3", "2.0.3", []),
        ("2.0.4", "2.0.5", []),
    ],
)
def test_an_upgrade_makes_clients_refuse_a_namespace_mode(key, old, new, found):
    assert codes(upgrade(job(config=f'{key} = "host"'), old, new)) == found


def test_nodes_that_allow_privileged_containers_allow_every_mode():
    def found(*nodes):
        return codes(upgrade(SHARES_PROCESSES, "1.11.3", "2.0.4", cluster=clusters.cluster(nodes)))

    allowing = clusters.node(0, attributes=PRIVILEGED)
    assert "clients-must-allow-mode" not in found(allowing)
    assert found(allowing, clusters.node(1)) == ["clients-must-allow-mode"]


def test_after_the_upgrade_a_mode_is_a_warning_since_nodes_do_not_report_their_list():
    def found(version, **node):
        nodes = clusters.cluster([clusters.node(0, **node)])
        reply = plan(None, SHARES_PROCESSES, version=version, cluster=nodes)
        return [(one.code, one.severity) for one in reply.findings]

    assert found("2.0.4") == [("node-cannot-start-task", SEVERITY_WARNING)]
    assert found("2.0.4", attributes=PRIVILEGED) == found("2.0.3") == []


@pytest.mark.parametrize(
    ("config", "code"),
    [
        ('volumes = ["local/logs:/alloc/logs"]', "docker-conflict"),
        ('args = ["--log=/alloc/logs/app.log"]', "log-folder-is-read-only"),
    ],
)
def test_an_upgrade_takes_the_folder_of_logs_from_an_unchanged_job(config, code):
    assert codes(upgrade(job(config=config), "1.11.3", "2.0.0")) == []
    assert codes(upgrade(job(config=config), "1.11.3", "2.0.1")) == [code]
