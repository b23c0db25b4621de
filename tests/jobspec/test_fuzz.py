"""No job, however wrong, makes the planner raise anything but InvalidInputError.

MESHPLAN_FUZZ_JOBS sets the number of cases of each test, and MESHPLAN_FUZZ_SEED picks them.
"""

import contextlib
import copy
import functools
import json
import os

from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from meshplan import InvalidInputError
from meshplan.v1.input_pb2 import JobFile, JobInput
from meshplan.v1.job_pb2 import Job
from meshplan_server.schema import JOB, Kind, values
from meshplan_server.schema.table import all_blocks
from tests import support
from tests.differential.generator import THEMES, Generator

CASES = int(os.environ.get("MESHPLAN_FUZZ_JOBS", "60"))
SEED = int(os.environ.get("MESHPLAN_FUZZ_SEED", "1"))


def fuzzed(test):
    quiet = {"database": None, "deadline": None, "suppress_health_check": list(HealthCheck)}
    configured = settings(max_examples=CASES, phases=[Phase.generate], **quiet)
    return seed(SEED)(configured(given(data=st.data())(test)))


_WORDS = """web app http bridge system batch sysbatch service nomad consul default * ${ ${JOB}
    ${NOMAD_META_a} connect-proxy:web connect-proxy-web connect-ingress:web script grpc 9090 -1 /"""
TEXT = st.sampled_from(
    ["", "\0", "\n", "\N{SUPERSCRIPT TWO}", "9" * 30, *_WORDS.split()]
) | st.text(max_size=6)
INTEGERS = st.sampled_from([0, -1, 1, 2, 101, 2**31, 2**63 - 1, -(2**63)]) | st.integers(-5, 70000)
FIELDS = [field for block in all_blocks() for field in block.fields]
JSON_KEYS = st.sampled_from(
    sorted({f.json for f in FIELDS} | {"DynamicPorts", "Job", "job", "Path"})
)
HCL_NAMES = st.sampled_from(
    sorted({f.hcl for f in FIELDS if f.hcl} | {"reserved_ports", "regexp", "distinct_hosts"})
)
PLAIN = st.recursive(
    st.none() | st.booleans() | INTEGERS | st.floats() | st.just(10**30) | TEXT,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(JSON_KEYS | TEXT, inner, max_size=3)
    ),
    max_leaves=5,
)
VERSIONS = st.sampled_from(["", "", "", "0.12.0", "1.4.9", "1.7.7", "1.11.3+ent", "2.0.5"])


@functools.cache
def _sample(number):
    """A valid job as HCL, as submitted JSON and as stored JSON."""
    generator = Generator(f"fuzz/{number}")
    draft = generator.job("fuzzed", THEMES[number], growth=3)
    stored = json.loads(support.parse(generator.write(draft)).nomad_json) | {"Status": "running"}
    return generator.write(draft, "hcl"), generator.write(draft, "json"), json.dumps(stored)


# A short run takes every tenth theme, to spend its time on cases and not on making samples.
SAMPLES = st.sampled_from(range(0, len(THEMES), 1 if CASES > 500 else 10)).map(_sample)


def survive(data, wrong, right):
    version = data.draw(VERSIONS)
    support.parse(wrong, version)
    options = {"version": version, "nodes": 2, "preserve_counts": data.draw(st.booleans())}
    for current, desired in ((wrong, right), (right, wrong), (wrong, wrong), (wrong, None)):
        with contextlib.suppress(InvalidInputError):
            support.plan(current, desired, **options)


def _containers(value):
    if isinstance(value, dict | list):
        yield value
        for item in value.values() if isinstance(value, dict) else value:
            yield from _containers(item)


@fuzzed
def test_json_with_anything_anywhere(data):
    _, submitted, stored = data.draw(SAMPLES)
    document = json.loads(data.draw(st.sampled_from([submitted, stored])))
    for _ in range(data.draw(st.integers(1, 3))):
        target = data.draw(st.sampled_from(list(_containers(document))))
        if isinstance(target, list):
            target.append(data.draw(PLAIN | st.sampled_from(copy.deepcopy(target) or [{}])))
        else:
            key = data.draw(JSON_KEYS | st.sampled_from(sorted(target) or [""]))
            target[key] = data.draw(PLAIN)
    survive(data, json.dumps(document), stored)


@fuzzed
def test_damaged_files(data):
    sample = data.draw(SAMPLES)
    encoding = data.draw(st.sampled_from(["utf-8", "utf-8", "utf-8-sig", "utf-16", "utf-32"]))
    content = data.draw(st.sampled_from(sample)).encode(encoding)
    start = data.draw(st.integers(0, len(content)))
    end = start + data.draw(st.sampled_from([0, 1, 7, len(content)]))
    patch = data.draw(st.binary(max_size=3) | st.sampled_from([b"\\ud800", b"{", b'"', b"\x1c"]))
    damaged = JobFile(name="job", data=content[:start] + patch + content[end:])
    survive(data, JobInput(file=damaged), sample[2])


@fuzzed
def test_hcl_with_anything_anywhere(data):
    text, _, stored = data.draw(SAMPLES)
    lines = text.splitlines()
    for _ in range(data.draw(st.integers(1, 2))):
        position = data.draw(st.integers(1, len(lines) - 1))
        name, is_attribute, _ = lines[position].partition(" = ")
        value = json.dumps(data.draw(PLAIN), ensure_ascii=False)
        if is_attribute and data.draw(st.booleans()):
            lines[position] = f"{name} = {value}"
            continue
        labels = " ".join(map(json.dumps, data.draw(st.lists(TEXT, max_size=2))))
        attribute = f"{data.draw(HCL_NAMES)} = {value}"
        block = f"{data.draw(HCL_NAMES)} {labels} {{"
        added = st.sampled_from([attribute, f"{block}}}", f"{block}\n{attribute}\n}}"])
        lines.insert(position, data.draw(added))
    survive(data, "\n".join(lines), stored)


def _messages(block, message):
    yield block, message
    for descriptor, value in message.ListFields():
        field = block.by_name[descriptor.name]
        if field.kind is Kind.BLOCK:
            for item in [value] if field.is_single else value.values() if field.is_map else value:
                yield from _messages(field.block, item)


def _spoil(data, field, message):
    held = getattr(message, field.name)
    scalars = {Kind.STRING: TEXT, Kind.INT: INTEGERS, Kind.BOOL: st.booleans()}
    if data.draw(st.integers(0, 4)) == 0:
        message.ClearField(field.name)
    elif field.is_map:
        key = data.draw(TEXT)
        if field.kind is Kind.STRING:
            held[key] = data.draw(TEXT)
        elif field.kind is Kind.FREE_FORM and data.draw(st.booleans()):
            values.store(held[key], data.draw(PLAIN))
        else:
            held[key].SetInParent()
    elif field.is_list:
        if field.kind is not Kind.BLOCK:
            held.append(data.draw(scalars[field.kind]))
        elif held and data.draw(st.booleans()):
            held.append(copy.deepcopy(held[0]))
        else:
            held.add()
    elif field.kind is Kind.BLOCK:
        held.SetInParent()
    elif field.kind is Kind.DURATION:
        held.seconds, held.nanos = data.draw(INTEGERS), data.draw(st.sampled_from([0, -1, 2**30]))
    else:
        setattr(message, field.name, data.draw(scalars[field.kind]))


@fuzzed
def test_typed_jobs_with_anything_anywhere(data):
    """One that says it is stored is not validated, so it reaches every stage as it is."""
    _, submitted, stored = data.draw(SAMPLES)
    job = Job()
    job.CopyFrom(support.parse(data.draw(st.sampled_from([stored, stored, submitted]))).job)
    for _ in range(data.draw(st.integers(1, 8))):
        block, message = data.draw(st.sampled_from(list(_messages(JOB, job))))
        _spoil(data, data.draw(st.sampled_from(list(block.by_name.values()))), message)
    survive(data, job, stored)
