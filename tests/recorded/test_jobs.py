import json

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR
from meshplan.v1.input_pb2 import File, JobFile, JobInput
from tests.recorded.cases import each
from tests.support import parse, plan

USERS_OWN = {"Config", "Env", "Meta", "CanaryMeta", "Policy"}
MATTERS_WHEN_EMPTY = {"SidecarService", "SidecarTask", "Mesh", "TransparentProxy"}
SERVER_STATE = {"Status", "StatusDescription", "Stable", "Version"}


def without_zeros(value):
    if isinstance(value, list):
        return [without_zeros(item) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {key: item if key in USERS_OWN else without_zeros(item) for key, item in value.items()}
    return {k: v for k, v in kept.items() if v or (k in MATTERS_WHEN_EMPTY and v is not None)}


def as_input(case):
    def files(key):
        return [File(name=name, text=text) for name, text in case.get(key, {}).items()]

    file = JobFile(
        name="job",
        text=case.get("text", ""),
        variables=case.get("variables"),
        variable_files=files("variable_files"),
        files=files("files"),
    )
    return JobInput(file=file)


@each("jobs")
def test_a_job_is_stored_or_refused_as_by_nomad(case):
    reply = parse(as_input(case))
    errors = [one for one in reply.diagnostics if one.severity == SEVERITY_ERROR]
    if "stored" not in case:
        assert errors
        assert not reply.HasField("job")
        return
    assert not errors
    want = without_zeros({k: v for k, v in case["stored"].items() if k not in SERVER_STATE})
    for form in (as_input(case), reply.job, json.dumps(case["submitted"])):
        assert without_zeros(json.loads(parse(form).nomad_json)) == want
    assert not plan(json.dumps(case["stored"]), as_input(case)).changes
