"""A secret that the job names as such is followed wherever it reaches, and no further."""

import base64
import hashlib

import pytest

from meshplan import InvalidInputError
from meshplan.v1.input_pb2 import File, JobFile, JobInput, Masking
from tests.masking.planting import IMAGE, args, env, everything, job, planned, template

OLD, NEW = "walnut-77", "quince-88"
VARIABLE = 'variable "db_password" {\ndefault = "@@"\n}\n'


def both(text, **fields):
    return planned(text.replace("@@", OLD), text.replace("@@", NEW), **fields)


def using(expression, top=VARIABLE):
    return job(config=f'{IMAGE}args = ["run", {expression}]', top=top)


@pytest.mark.parametrize(
    "text",
    [
        using('"x${var.db_password}y"'),
        using("local.b", VARIABLE + 'locals {\na = var.db_password\nb = "${local.a}!"\n}'),
        using("local.api_token", 'locals {\napi_token = "@@"\n}'),
        using("var.db.password", 'variable "db" {\ndefault = { password = "@@" }\n}'),
        using("var.secrets.a", 'variable "secrets" {\ndefault = { a = "@@" }\n}'),
        job(config='image = "app:${var.db_password}"', top=VARIABLE),
        job('template {\ndestination = "local/${var.db_password}"\ndata = "a"\n}', top=VARIABLE),
        job('env {\nTOKEN = "@@"\nCOPY = "a@@b"\n}'),
        job('env {\nURL = "redis://:@@@r"\nCOPY = "@@"\n}'),
        job('env {\nCOPY = "@@"\n}\ntemplate {\ndestination = "a"\ndata = "password: @@"\n}'),
        job('env {\nTOKEN = "@@"\n}\nservice {\nname = "s"\ntags = ["a-@@"]\n}'),
        job(
            'env {\nTOKEN = "@@"\n}', config=IMAGE + 'image_pull_timeout = "@@"'
        ),  # a finding quotes it
    ],
)
def test_it_is_withheld_wherever_it_reaches(text):
    assert NEW in everything(both(text, show_secrets=True))
    assert OLD not in everything(both(text))
    assert NEW not in everything(both(text))


@pytest.mark.parametrize(
    ("expression", "made"),
    [
        ('base64encode("u:${var.db_password}")', base64.b64encode(f"u:{NEW}".encode()).decode()),
        ("md5(upper(var.db_password))", hashlib.md5(NEW.upper().encode()).hexdigest()),
        ('split("-", var.db_password)[0]', "quince"),
    ],
)
def test_so_is_what_a_function_makes_of_it(expression, made):
    assert made in both(using(expression), show_secrets=True).rendered
    assert made not in everything(both(using(expression)))


def test_a_file_that_is_named_like_a_secret_holds_one():
    text, files = (
        using('file("db_password")', ""),
        [File(name="db_password", text=NEW + "\n", public=True)],
    )
    reply = planned(job(), JobInput(file=JobFile(text=text, files=files)))
    assert reply.changes[0].masked
    assert NEW not in everything(reply)


def test_a_password_that_is_a_common_word_hides_no_more_than_itself():
    task = 'env {\nDB_PASSWORD = "postgres"\nURL = "postgres://db/postgres-@@"\n}'
    rendered = both(job(task, config='image = "postgres:@@"')).rendered
    assert f"postgres:{NEW}" in rendered
    assert f"postgres://db/postgres-{NEW}" in rendered


def test_many_secrets_are_found_as_few_are():
    many = "\n".join(f'TOKEN_{n} = "pear-{n}-77"' for n in range(60))
    reply = planned(job(), job(f'env {{\n{many}\nCOPY = "a pear-41-77 b"\n}}'))
    assert '"a (masked) b"' in reply.rendered


@pytest.mark.parametrize(
    "text",
    [
        env("PLAIN"),
        args("a@@"),
        template("one\n@@\n"),
        job(config='image = "app:@@"'),
        job('service {\nname = "s"\nmeta {\na = "@@"\n}\n}'),
    ],
)
def test_values_that_the_caller_names_are_never_sent_back(text):
    reply = both(text, masking=Masking(secret_values=[OLD, NEW, ""]))
    assert reply.changes[0].masked
    assert OLD not in everything(reply)
    assert NEW not in everything(reply)


def test_a_named_value_changes_no_id_and_a_short_one_only_a_word():
    reply = planned(job(), env("A", "web cobweb"), masking=Masking(secret_values=["web", "shop"]))
    assert (reply.job.id, reply.groups[0].name, reply.changes[0].group) == ("shop", "web", "web")
    assert reply.changes[0].after.string_value == "(masked) cobweb"


@pytest.mark.parametrize(
    "text",
    [
        job("kill_signal = var.db_password", top=VARIABLE),
        job('env {\nTOKEN = "@@"\n}\nkill_timeout = "@@"'),
    ],
)
def test_no_diagnostic_quotes_it(text):
    try:
        said = everything(planned(None, text.replace("@@", NEW)))
    except InvalidInputError as error:
        said = str(error.diagnostics)
    assert NEW not in said
