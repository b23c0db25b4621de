"""Text that the reader does not have is withheld, and all the rest of a plan stays readable."""

import json

import pytest

from meshplan import InvalidInputError
from meshplan.v1.input_pb2 import File, JobFile, JobInput, StandIns
from meshplan.v1.runbook_pb2 import Submission
from tests.audit.world import stored
from tests.fleet.jobs import fleet
from tests.live.history import Edited
from tests.masking.planting import IMAGE, args, env, everything, job, planned, template, value
from tests.support import parse

USING = 'variable "given" {}\n'
MASK = "(masked)"


def given(text, word, top=USING, **fields):
    """The job, with `@@` filled in by a variable that has this value."""
    text = top + text.replace("@@", "${var.given}")
    return JobInput(file=JobFile(name="new.hcl", text=text, variables={"given": word}, **fields))


def running(text):
    return json.dumps(stored(text))


def old_and_new(reply):
    [change] = reply.changes
    return change.before.string_value, change.after.string_value


@pytest.mark.parametrize(
    ("text", "word", "shown"),
    [
        ("@@", "walnut", MASK),
        ("postgres://app@db/shop?mode=@@", "walnut", f"postgres://app@db/shop?mode={MASK}"),
        ("one @@ two", "(my docker! task, walnut)", f"one {MASK} two"),
        ("app-@@.tar", "walnut", MASK),
        ("@@", "4711", MASK),
        ("@@", "10.1.2.3", MASK),
        ("@@", "пароль", MASK),
        ("app_@@.zip", "1.4.2", "app_1.4.2.zip"),
        ("@@", "v2.0.0-rc1", "v2.0.0-rc1"),
        ("@@", "true", "true"),
        ("@@", "web", "web"),
        ("localhost:@@", "8080", "localhost:8080"),
    ],
)
def test_what_a_variable_gives(text, word, shown):
    assert old_and_new(planned(value("old"), given(value(text), word))) == ("old", shown)


@pytest.mark.parametrize(("number", "shown"), [("12", "12"), ("43738941", MASK)])
def test_a_typed_number_in_a_text_is_shown_if_it_is_small(number, shown):
    typed = given(value("@@"), number, top='variable "given" {\ntype = number\n}\n')
    assert old_and_new(planned(value("old"), typed))[1] == shown


@pytest.mark.parametrize(
    "text",
    [
        job(config='image = "registry.test/app:@@"'),
        job('service {\nname = "@@"\n}'),
        job('env = { "@@" = "true" }'),
        job('vault {\nrole = "@@"\n}'),
        job().replace('group "web" {', 'datacenters = ["@@"]\ngroup "web" {'),
        job().replace("task ", 'volume "v" {\ntype = "host"\nsource = "@@"\n}\ntask '),
        job('template {\ndestination = "a"\ndata = "{{ key \\"app/@@\\" }}"\n}'),
    ],
)
def test_images_and_what_things_are_called_are_shown(text):
    reply = planned(job(), given(text, "walnut"))
    assert "walnut" in reply.rendered
    assert MASK not in everything(reply)


def test_a_public_variable_is_shown():
    public = given(value("@@"), "walnut", public_variables=["given"])
    assert old_and_new(planned(value("old"), public)) == ("old", "walnut")


def test_a_public_variable_that_is_named_like_a_secret_is_still_masked():
    public = given(env("DB_PASSWORD"), "walnut", public_variables=["given"])
    assert "walnut" not in everything(planned(job(), public))


@pytest.mark.parametrize(("public", "shown"), [(True, "WALNUT"), (False, MASK)])
def test_what_is_computed_from_a_file_goes_by_that_file(public, shown):
    text = job('env = { SETTING = upper(file("a")) }')
    file = JobFile(text=text, files=[File(name="a", text="walnut", public=public)])
    assert old_and_new(planned(running(value("old")), JobInput(file=file)))[1] == shown


def test_a_running_job_shows_only_what_the_file_has_too():
    old, new = "level=loud user=walnut port=8080", "level=loud user=quince port=8080"
    reply = planned(running(value(old)), value(new))
    assert old_and_new(reply) == (f"level=loud user={MASK} port=8080", new)


def test_a_typed_job_is_withheld_only_if_it_came_from_a_server():
    typed = parse(value("walnut")).job
    assert old_and_new(planned(typed, value("new")))[0] == "walnut"
    assert old_and_new(planned(parse(running(value("walnut"))).job, value("new")))[0] == MASK


def test_the_caller_says_what_else_the_reader_has():
    old = running(value("walnut"))
    committed = JobInput(file=JobFile(text=value("new"), public_texts=['SETTING = "walnut"']))
    assert old_and_new(planned(old, committed))[0] == "walnut"
    named = JobInput(file=JobFile(text=old, public=True))
    assert old_and_new(planned(named, value("new")))[0] == "walnut"


def test_what_nomad_adds_to_a_running_job_is_shown():
    sidecar = 'service {\nname = "s"\nport = "1"\nconnect {\nsidecar_service {}\n}\n}\ntask '
    reply = planned(running(job().replace("task ", sidecar)), job())
    assert "envoy_bootstrap.json" in everything(reply)
    assert MASK not in everything(reply)


def test_an_earlier_version_is_withheld_too():
    history = Edited(args("walnut"), args("quince")).running(0)
    history.allocations[0]["JobVersion"] = 0
    assert "walnut" in everything(history.plan(show_secrets=True))
    assert "walnut" not in everything(history.plan())


def test_a_change_that_is_all_masked_is_still_a_change():
    reply = planned(running(template("a\nwalnut\nb")), given(template("a\n@@\nb"), "quince"))
    assert reply.changes[0].masked_edits == [1]
    assert "a masked part changes" in reply.rendered


def said(desired):
    try:
        return everything(planned(None, desired))
    except InvalidInputError as error:
        return str(error.diagnostics)


@pytest.mark.parametrize(
    "text",
    [
        job('kill_signal = "@@"'),
        job('service {\nname = "s"\naddress_mode = "@@"\n}'),
        job(config=IMAGE + 'image_pull_timeout = "x@@"'),
        job(config=IMAGE + "image_pull_timeout = upper(var.given)"),
        job(config=IMAGE + 'cap_add = ["@@"]'),
        job(config='image = "app:@@:1"'),
        job('template {\ndestination = "a"\ndata = "{{ @@ }}"\n}'),
        job('template {\ndestination = "a"\nsource = "/etc/@@"\n}'),
    ],
)
def test_no_error_or_finding_quotes_it(text):
    assert "quincewood" in said(given(text, "quincewood", public_variables=["given"])).lower()
    assert "quincewood" not in said(given(text, "quincewood")).lower()


def test_a_short_value_is_withheld_where_a_client_joins_it_to_other_text():
    text = job('meta {\na = "@@"\n}\nservice {\nname = "s"\ntags = ["n${NOMAD_META_a}"]\n}')
    assert "n4711" in everything(planned(job(), given(text, "4711"), show_secrets=True))
    assert "4711" not in everything(planned(job(), given(text, "4711")))


def test_the_files_that_a_job_looks_for_are_named_whole():
    reply = parse(given(job('env = { A = file("conf/@@.txt") }'), "walnut"))
    assert [query.path for query in reply.file_queries] == ["conf/walnut.txt"]


@pytest.mark.parametrize("is_edited", [False, True])
def test_a_stand_in_for_a_file_does_not_show_what_its_path_is_made_from(is_edited):
    text = job('env = { A = file("conf/@@.txt") }')
    new = given(text, "walnut", stand_ins=StandIns(files=["*"]))
    jobs = {"a": job() if is_edited else new}, {"a": new}
    assert "walnut" in everything(fleet(*jobs, show_secrets=True))
    assert "walnut" not in everything(fleet(*jobs))


def test_a_misspelt_name_in_a_private_variable_file_is_shown():
    values = File(name="values", text='givne = "walnut"\n')
    text = said(JobInput(file=JobFile(text=USING + job(), variable_files=[values])))
    assert ("givne" in text, "walnut" in text) == (True, False)


def test_no_line_of_a_private_job_file_is_shown():
    broken = job('env {\nA = "walnut" oops\n}')
    assert "walnut" in said(JobInput(file=JobFile(text=broken)))
    assert "walnut" not in said(JobInput(file=JobFile(text=broken, public=False)))


@pytest.mark.parametrize(
    ("text", "word", "flag"),
    [
        (job(config='image = "app:@@"'), "f00dfeed", "given=f00dfeed"),
        (value("@@"), "1.4.2", "given=1.4.2"),
        (value("@@"), "walnut", 'given="${VAR_given:?}"'),
        (job(), "walnut", 'given="${VAR_given:?}"'),
        (env("DB_PASSWORD"), "web", 'given="${VAR_given:?}"'),
    ],
)
def test_a_printed_command_takes_a_withheld_value_from_the_shell(text, word, flag):
    [submit, *_] = planned(None, given(text, word), submission=Submission(file="a")).runbook
    assert f" -var {flag} " in submit.command


def test_what_is_said_across_jobs_is_withheld_too():
    offering = job('service {\nname = "db"\ntags = ["a"]\n}').replace('"shop"', '"store"')
    reading = given(value("http://@@.db.service.consul"), "quincewood")
    jobs = {"a": offering}, {"a": offering, "b": reading}
    assert "quincewood" in str(fleet(*jobs, show_secrets=True).findings)
    assert "quincewood" not in everything(fleet(*jobs))
