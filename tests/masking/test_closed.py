"""Masking that fails closed shows only the fields that are declared harmless."""

import pytest

from meshplan import InvalidInputError
from meshplan.options.v1 import options_pb2 as options
from meshplan.v1.input_pb2 import Masking
from meshplan.v1.job_pb2 import Job
from meshplan.v1.registration_pb2 import Registration
from meshplan_server import jobspec
from tests.fleet.jobs import fleet
from tests.masking.planting import (
    CLOSED,
    IMAGE,
    everything,
    job,
    planned,
    plant,
    template,
    text_paths,
)
from tests.support import job_input, parse


def test_every_path_to_a_text_is_classified():
    paths = list(text_paths())
    assert len(paths) > 400
    # What the schema lacks can never be declared harmless.
    assert {path[-1].name for path in paths if not path[-1].sensitivity} == {"unrecognized"}


def test_every_text_of_a_registration_is_classified():
    pending, missing = (
        [field.message_type for field in Registration.DESCRIPTOR.oneofs[0].fields],
        [],
    )
    while pending:
        for field in pending.pop().fields:
            inner = field.message_type
            if field.type == field.TYPE_STRING or (inner and inner.GetOptions().map_entry):
                if not field.GetOptions().Extensions[options.field].sensitivity:
                    missing.append(field.name)
            elif inner:
                pending.append(inner)
    assert set(missing) == {"tagged_addresses", "unrecognized"}  # the first holds blocks


STORED = jobspec.read(job_input(parse(job()).nomad_json)).job


def planted(path, text):
    """A job as a server holds it, which is taken as it is."""
    stored = Job(status="running")
    stored.MergeFrom(STORED)
    plant(stored, path, text)
    return stored


def said(old, new, **fields):
    try:
        return everything(planned(old, new, **fields)).lower()
    except InvalidInputError as error:
        return str(error.diagnostics).lower()


def test_no_other_field_is_shown():
    shown_if_asked = 0
    for path in text_paths():
        if path[-1].sensitivity not in (options.SENSITIVITY_HARMLESS, options.SENSITIVITY_NAME):
            old = planted(path, "quincewood")
            assert "quincewood" not in said(old, job(), masking=CLOSED), path
            shown_if_asked += "quincewood" in said(old, job(), show_secrets=True)
    assert shown_if_asked > 100


@pytest.mark.parametrize(
    "text",
    [
        job(config='image = "Quincewood:1:2"'),
        job(config=IMAGE + 'image_pull_timeout = "a/quincewood"'),
        job(config=IMAGE + 'cap_add = ["quincewood"]'),
        job(config=IMAGE + 'mount {\ntype = "bind"\nsource = "/a"\ntarget = "quincewood"\n}'),
        job('template {\ndestination = "a"\nsource = "/etc/quincewood"\n}'),
        job('template {\ndestination = "a"\ndata = "{{ quincewood }}"\n}'),
        job('template {\ndestination = "a"\ndata = "{{ nomadVar \\"a/quincewood!\\" }}"\n}'),
        job('env {\nA = "${NOMAD_PORT_quincewood}"\n}'),
        job("env {\nA = quincewood()\n}"),
    ],
)
def test_no_finding_or_diagnostic_quotes_another_field(text):
    assert "quincewood" in said(None, text, show_secrets=True)
    assert "quincewood" not in said(None, text, masking=CLOSED)


def test_names_and_numbers_are_shown_and_the_verdict_is_the_same():
    old, new = (
        job(f'resources {{\ncpu = {n}\n}}\nrestart {{\nmode = "{mode}"\n}}')
        for n, mode in ((100, "fail"), (200, "delay"))
    )
    assert planned(old, new, masking=CLOSED) == planned(old, new, show_secrets=True)


@pytest.mark.parametrize("masking", [CLOSED, Masking(secret_values=["quincewood"])])
def test_what_is_said_across_jobs_is_masked_too(masking):
    reading = template('{{ range service "quincewood.db" }}{{ end }}')
    offering = job('service {\nname = "db"\ntags = ["a"]\n}').replace('"shop"', '"store"')
    jobs = {"a": offering}, {"a": offering, "b": reading}
    assert "quincewood" in str(fleet(*jobs).findings)
    reply = fleet(*jobs, masking=masking)
    assert '"shop" calls "db"' in reply.findings[0].finding.message
    assert "quincewood" not in everything(reply)
