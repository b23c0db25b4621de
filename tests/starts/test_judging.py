"""The judge itself: it must notice each kind of disagreement, and excuse only what it should."""

import pytest

from meshplan import InvalidInputError
from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_WARNING
from meshplan.v1.plan_service_pb2 import PlanUpdateResponse
from tests.starts import comparison, exemptions
from tests.starts.tree import Body, spell

IN_CONFIG = "2 errors occurred: * failed to parse config: * "
UNKNOWN = 'Unknown variable: There is no variable named "%s".'
NO_ATTRIBUTE = 'Unsupported attribute: This object does not have an attribute named "%s".'
NO_INDEX = "Invalid index: The given key does not identify an element in this collection value."
AT_COLUMN = 'Template failed: (dynamic): execute: template: :1:%d: executing "" at <env>: wrong'
GUARDED = '{{ if keyExists "a" }}{{ else }}{{ env }}{{ end }}{{ env }}'
NO_EQUALS = 'error parsing env template "file": error on line 1: missing ='
NO_RIGHT = "error setting rlimit type 7: operation not permitted"
LISTED = '{{ range service "a" }}%s{{ else }}none{{ end }}'


def failure(words, argument="", driver="docker", config=None, **template):
    task = {"driver": driver, "config": config or {"args": [argument]}}
    job = Body()
    job.add("job", {}, "a").value.add("task", task | {"template": template}, "app")
    return {"outcome": "fails", "task": "app", "nomad_says": words, "job": spell(job)}


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (failure(IN_CONFIG + NO_ATTRIBUTE % "zone", "${meta.zone}"), exemptions.NODE),
        (failure(IN_CONFIG + NO_ATTRIBUTE % "zone", "${node.zone} ${meta.rack}"), None),
        (failure(f"{IN_CONFIG}{NO_ATTRIBUTE % 'a'} * {UNKNOWN % 'B'}", "${meta.a}${B}"), None),
        (failure(IN_CONFIG + NO_INDEX, '${env["meta.rack"]}'), None),
        (failure(IN_CONFIG + UNKNOWN % "HOME", driver="raw_exec"), exemptions.CLIENT_ENVIRONMENT),
        (failure(IN_CONFIG + UNKNOWN % "NOMAD_X", driver="raw_exec"), None),
        (failure(IN_CONFIG + UNKNOWN % "HOME"), None),
        (
            failure(IN_CONFIG + UNKNOWN % "A", env=True, data='{{ range ls "a" }}'),
            exemptions.LOOKUP,
        ),
        (failure(IN_CONFIG + UNKNOWN % "A", env=True, data='B={{ key "a" }}'), None),
        (failure(IN_CONFIG + UNKNOWN % "A", data='{{ range ls "a" }}'), None),
        (failure(AT_COLUMN % GUARDED.index("env"), data=GUARDED), exemptions.LOOKUP),
        (failure(AT_COLUMN % GUARDED.rindex("env"), data=GUARDED), None),
        (failure(AT_COLUMN % GUARDED.index("keyExists"), data=GUARDED), None),
        (failure(NO_EQUALS, env=True, data=LISTED % "A=b"), exemptions.LOOKUP),
        (failure(NO_EQUALS, env=True, data=LISTED % "{{ .Address }}"), exemptions.LOOKUP),
        (failure(NO_EQUALS, env=True, data=LISTED % "{{ .Port }}"), None),
        (failure(NO_EQUALS, env=True, data=LISTED % "some"), None),
        (failure("template source path escapes", source="/a.tpl"), "the template sandbox"),
        (failure("failed to open source file", source="local/a.tpl"), None),
        (failure('volumes are not enabled; cannot mount volume: "v"'), "host volumes"),
        (failure('invalid docker volume "v"'), None),
    ],
)
def test_exemptions(record, reason):
    assert exemptions.exemption(record) == reason


@pytest.mark.parametrize(
    ("words", "config", "reason"),
    [
        ('exec: "nginx": executable file not found', {"entrypoint": ["nginx"]}, exemptions.IMAGE),
        ('exec: "/local/a": permission denied', {"command": "/local/a"}, exemptions.IMAGE),
        ('exec: "/local/a": permission denied', {"entrypoint": ["/local/a"]}, None),
        (NO_RIGHT, {"ulimit": {"nofile": "1048576"}}, exemptions.DOCKERS_NODE),
        (NO_RIGHT, {"ulimit": {"nofile": "1024:-1"}}, None),
        ("network overlay not found", {}, exemptions.DOCKERS_NODE),
        ("conflicting options: mac-address and the network mode", {}, exemptions.DOCKERS_RELEASE),
        ("conflicting options: hostname and the network mode", {}, None),
        ("Duplicate mount point: /local", {}, None),
    ],
)
def test_exemptions_with_real_docker(words, config, reason):
    assert exemptions.exemption(failure(words, config=config) | {"docker": "20.10.24"}) == reason


@pytest.mark.parametrize(("docker", "kinds"), [(None, []), ("20.10.24", [comparison.FALSE_ERROR])])
def test_only_real_docker_judges_what_docker_refuses(docker, kinds):
    reply = PlanUpdateResponse(findings=[{"code": "docker-conflict", "severity": SEVERITY_ERROR}])
    record = {"id": "1/0", "job": "", "nomad": "1.11.3", "docker": docker, "outcome": "starts"}

    assert list(comparison.compare([record], lambda *_: reply).disagreements) == kinds


@pytest.mark.parametrize(
    ("outcome", "answer", "kinds"),
    [
        ("starts", SEVERITY_WARNING, []),
        ("starts", SEVERITY_ERROR, [comparison.FALSE_ERROR]),
        ("starts", KeyError(), [comparison.CRASH]),
        ("fails", SEVERITY_ERROR, []),
        ("fails", SEVERITY_WARNING, [comparison.MISSED]),
        ("fails", InvalidInputError([]), [comparison.ONLY_MESHPLAN_REFUSES]),
        ("waits", SEVERITY_WARNING, []),
        ("refused", InvalidInputError([]), []),
        ("refused", SEVERITY_ERROR, [comparison.ONLY_NOMAD_REFUSES]),
        ("undecided", SEVERITY_ERROR, [comparison.UNDECIDED]),
    ],
)
def test_disagreements(outcome, answer, kinds):
    def plan(text, version):
        if isinstance(answer, Exception):
            raise answer
        return PlanUpdateResponse(findings=[{"code": "some-code", "severity": answer}])

    record = failure("no good") | {"id": "1/0", "nomad": "1.11.3", "outcome": outcome}

    assert list(comparison.compare([record], plan).disagreements) == kinds
