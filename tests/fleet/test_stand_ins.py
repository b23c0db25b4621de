import json
import re

import pytest

from meshplan import InvalidInputError
from meshplan.v1 import plan_pb2 as pb
from meshplan.v1.conclusion_pb2 import CONCLUSION_PASS
from meshplan.v1.diagnostic_pb2 import SEVERITY_WARNING
from meshplan.v1.fleet_pb2 import FleetFile
from meshplan.v1.input_pb2 import File, JobFile, JobInput, StandIns
from meshplan.v1.plan_service_pb2 import ParseJobRequest, PlanFleetRequest, PlanUpdateRequest
from meshplan_server.api.methods import parse_job, plan_fleet, plan_update
from tests.fleet.jobs import API, TASK, WEB, job, merged, meshed
from tests.support import EXAMPLES, parse

ANYTHING = StandIns(variables=["*"], files=["*"])
X = 'variable "x" {}\n'


def given(text, stand_ins=ANYTHING, **more):
    return JobInput(file=JobFile(name="job.hcl", text=text, stand_ins=stand_ins, **more))


def plan(old, new, stand_ins=ANYTHING):
    current = old and given(old, stand_ins)
    return plan_update(PlanUpdateRequest(current=current, desired=given(new, stand_ins)))


def said(text):
    reply = plan(None, text)
    return {(one.code, one.message) for one in (*reply.findings, *reply.diagnostics)}


def with_task(inside, image='"app:1"'):
    return TASK.replace('"app:1"', image).replace("config {", f"{inside}\nconfig {{")


@pytest.mark.parametrize(
    "path", sorted(EXAMPLES.glob("*/before.nomad.hcl")), ids=lambda p: p.parent.name
)
def test_no_attribute_sets_anything_off_by_being_unknown(path):
    text = path.read_text()
    known = said(text)
    attributes = list(re.finditer(r'(?m)^ +\w+ += ("[^"\n]*"|\d+|true|false|\[.*\])$', text))
    assert attributes
    for found in attributes:
        kind = {'"': "string", "[": "list(string)", "t": "bool", "f": "bool"}.get(
            found[1][0], "number"
        )
        unknown = f"{text[: found.start(1)]}var.x{text[found.end(1) :]}"
        for declaration in (X, f'variable "x" {{ type = {kind} }}'):
            assert said(f"{unknown}\n{declaration}") <= known, found[0]


@pytest.mark.parametrize(
    ("declaration", "group", "task"),
    [
        ("", "count = var.x", TASK),
        ("type = number", "ephemeral_disk {\n size = var.x\n}", TASK),
        ("type = object({ cpu = number })", "", with_task("resources {\n cpu = var.x.cpu\n}")),
        ("", "", with_task("resources {\n cpu = var.x.a[3]\n memory = var.x * 2\n}")),
        ("type = map(string)", "", with_task("", 'var.x["app"]')),
        ("type = list(string)", "", with_task("", "var.x[2]")),
        ("", "", with_task("env {\n IMAGE = var.x\n}", '"${IMAGE}"')),
        ("", "", with_task("env = var.x", '"${IMAGE}"')),
        ("", "", with_task("", "jsondecode(file(var.x)).image")),
        (
            "",
            "",
            with_task(
                'template {\n data = file("a.env")\n destination = "secrets/a"\n env = true\n}',
                '"${IMAGE}"',
            ),
        ),
        (
            'validation {\n condition = var.x == "a"\n error_message = "It must be a."\n}',
            "",
            with_task("", '"app:${var.x}"'),
        ),
        (
            "type = set(string)",
            'dynamic "volume" {\n for_each = var.x\n labels = [volume.key]\n content {\n'
            ' type = "host"\n source = volume.value\n}\n}',
            with_task('volume_mount {\n volume = "data"\n destination = "/data"\n}'),
        ),
    ],
)
def test_a_stand_in_is_listed_and_sets_nothing_off(declaration, group, task):
    text = f'variable "x" {{\n{declaration}\n}}\n' + job("a", group=group, task=task)
    reply = plan(None, text)
    assert (list(reply.findings), list(reply.diagnostics)) == ([], [])
    assert "var.x" in next(one.message for one in reply.assumptions if one.code == "stand-ins")
    assert not plan(text, f"# a comment\n{text}").job_changes


def test_what_is_wrong_anyway_is_still_said():
    misspelt = job("a", task=with_task("", '"app:${var.x}"\n comand = "run"'))
    assert {code for code, _ in said(X + misspelt)} == {"invalid-driver-config"}
    with pytest.raises(InvalidInputError, match='no variable "y"'):
        said(X + job("a", task=with_task("", '"${var.x}:${var.y}"')))


def test_an_edit_beside_a_stand_in_is_planned():
    old = X + job("a", task=with_task("", '"${var.x}/app:1"'))
    [change] = plan(old, old.replace("app:1", "app:2")).changes
    assert (change.after.string_value, change.effect) == ("<var.x>/app:2", pb.ACTION_REPLACE)


@pytest.mark.parametrize(
    ("group", "image", "edit"),
    [
        ("", 'var.x == "prod" ? "app:1" : "app:edge"', ("app:1", "app:2")),
        ("", 'var.x == "prod" ? local.y : "app:edge"', ('y = "1"', 'y = "2"')),
        ("", 'lookup({ prod = "app:1" }, var.x, "app:edge")', ("app:1", "app:2")),
        ("count = var.x * 2", '"app:1"', ("* 2", "* 3")),
        ("count = 1", '"app:1"', ("count = 1", "count = var.x")),
    ],
)
def test_an_edit_that_a_stand_in_hides_is_never_no_change(group, image, edit):
    old = X + 'locals {\n y = "1"\n}\n' + job("a", group=group, task=with_task("", image))
    reply = plan(old, old.replace(*edit))
    assert [group.action for group in reply.groups] == [pb.ACTION_UNKNOWN]
    assert [(one.unknown, one.reason) for one in reply.changes] == [(True, "stand-in")]


@pytest.mark.parametrize(
    ("old", "new", "action"),
    [
        (with_task("", '"app:1"'), with_task("", '"app:${var.x}"'), pb.ACTION_UNKNOWN),
        (with_task("", "var.x"), with_task("", '"app:1"'), pb.ACTION_UNKNOWN),
        (with_task("", '"app:1"'), with_task("", '"other:${var.x}"'), pb.ACTION_REPLACE),
        (
            with_task("", '"${var.x}a${var.x}"'),
            with_task("", '"${var.x}b${var.x}"'),
            pb.ACTION_REPLACE,
        ),
        (with_task("", '"app:1"'), with_task('user = "a"', "var.x"), pb.ACTION_REPLACE),
        (TASK, with_task("env {\n A = var.x\n}"), pb.ACTION_REPLACE),
        (
            with_task("resources { cpu = 50 }"),
            with_task("resources { cpu = var.x }"),
            pb.ACTION_UNKNOWN,
        ),
    ],
)
def test_a_replacement_is_certain_only_if_the_true_values_must_differ(old, new, action):
    reply = plan(X + job("a", task=old), X + job("a", task=new))
    assert reply.groups[0].action == action
    assert (pb.ACTION_REPLACE in {one.effect for one in reply.changes}) == (
        action == pb.ACTION_REPLACE
    )


def test_a_number_that_stands_in_is_not_shown():
    old = 'variable "x" { type = number }\n' + job("a", group="count = 3")
    [change] = plan(old, old.replace("count = 3", "count = var.x")).changes
    assert (change.unknown, change.HasField("after")) == (True, False)


@pytest.mark.parametrize(
    ("names", "values", "image"),
    [(["*"], {}, "1"), (["x"], {}, "<var.x>"), (["x"], {"x": "2"}, "2")],
)
def test_only_a_name_sets_a_default_aside_and_a_value_wins(names, values, image):
    text = 'variable "x" { default = "1" }\n' + job("a", task=with_task("", "var.x"))
    reply = parse_job(ParseJobRequest(job=given(text, StandIns(variables=names), variables=values)))
    assert reply.job.groups[0].tasks[0].config["image"].string_value == image
    assert bool(reply.nomad_json) != reply.HasField("stand_ins")


@pytest.mark.parametrize(
    "new", [job("api", meshed("${var.x}")), job("api", meshed("api"), top="namespace = var.x")]
)
def test_a_name_that_becomes_unknown_cuts_and_stops_nothing(new):
    files = [FleetFile(current=given(a), desired=given(b)) for a, b in ((API, X + new), (WEB, WEB))]
    reply = merged(plan_fleet(PlanFleetRequest(file=file) for file in files))
    assert (reply.summary.changed, reply.summary.removed, list(reply.findings)) == (1, 0, [])


@pytest.mark.parametrize(
    ("status", "action"), [("running", pb.ACTION_NONE), ("", pb.ACTION_REPLACE)]
)
def test_nomad_pack_adds_its_meta_again(status, action):
    packed = json.loads(parse(job("a")).nomad_json)
    packed |= {"Status": status, "Meta": {"pack.name": "a", "pack.path": "/packs/a"}}
    reply = plan(json.dumps(packed), job("a"))
    assert reply.groups[0].action == action
    assert any("nomad-pack" in one.message for one in reply.assumptions) == bool(status)


def of_unknown_count(group, image='"app:1"'):
    number = 'variable "x" { type = number }\n'
    return number + job("a", group=f"count = var.x\n{group}", task=with_task("", image))


def alarms(reply):
    return [one.code for one in reply.findings if one.severity >= SEVERITY_WARNING]


def test_an_unknown_count_hides_no_warning_that_holds_at_any_count():
    sticky = "ephemeral_disk { sticky = true }\nupdate { canary = 1 }"
    reply = plan(of_unknown_count(sticky), of_unknown_count(sticky, '"app:2"'))
    assert alarms(reply) == ["sticky-data-lost"]
    assert reply.groups[0].count_unknown
    assert [one.code for one in reply.not_checked] == ["stand-ins"]


def test_an_unknown_count_hides_no_fault_in_how_the_job_is_written():
    text = of_unknown_count("").replace('mode = "bridge"', 'hostname = "a"')
    assert alarms(parse_job(ParseJobRequest(job=given(text)))) == ["network-setup-fails"]


def test_a_finding_that_holds_only_at_the_count_that_was_made_up_is_left_out():
    sticky = "ephemeral_disk { sticky = true }"
    three = job("a", group=f"count = 3\n{sticky}")
    assert alarms(plan(three, three.replace("count = 3", "count = 1"))) == ["sticky-data-lost"]
    assert alarms(plan(three, of_unknown_count(sticky))) == ["input-missing"]


EMPTY = 'variable "x" {{\n default = ""\n{}\n}}\n'
NON_EMPTY = 'validation {\n condition = var.x != ""\n error_message = "Set it."\n}'


@pytest.mark.parametrize(
    ("rule", "group", "task"),
    [
        pytest.param("", "", with_task("", "var.x"), id="image"),
        pytest.param("", "", with_task("", '"app:${var.x}"'), id="tag"),
        pytest.param("", "count = var.x", TASK, id="number"),
        pytest.param("", "", with_task("kill_timeout = var.x"), id="duration"),
        pytest.param("", "", with_task("", 'split(",", var.x)[1]'), id="index"),
        pytest.param("", "", with_task("artifact {\n source = var.x\n}"), id="validation"),
        pytest.param("", "", with_task("", 'file("${var.x}/image")'), id="path"),
        pytest.param(NON_EMPTY, "", TASK, id="own rule"),
    ],
)
def test_no_error_rests_on_an_empty_default(rule, group, task):
    text = EMPTY.format(rule) + job("a", group=group, task=task)
    reply = plan(None, text, StandIns())
    assert (list(reply.findings), list(reply.diagnostics)) == ([], [])
    assert "var.x" in next(one.why for one in reply.not_checked if one.code == "stand-ins")
    exact = parse_job(ParseJobRequest(job=given(text, None)))
    assert exact.conclusion != CONCLUSION_PASS


def test_an_empty_default_that_breaks_nothing_is_a_value_like_any_other():
    old = EMPTY.format("") + job("a", task=with_task("env {\n A = var.x\n}"))
    reply = plan(old, old.replace("A = var.x", 'A = "${var.x}b"'), StandIns())
    assert [one.after.string_value for one in reply.changes] == ["b"]
    assert not reply.not_checked
    assert parse_job(ParseJobRequest(job=given(old, StandIns()))).nomad_json


def test_an_empty_default_hides_no_other_fault():
    template = 'template {\n destination = "a"\n data = "${var.x} {{ end }}"\n}'
    text = EMPTY.format("") + job("a", task=with_task(template, 'var.x\n comand = "run"'))
    assert len(alarms(plan(None, text, StandIns()))) == 2


def test_an_empty_value_that_is_given_is_judged():
    text = EMPTY.format("") + job("a", task=with_task("", "var.x"))
    reply = parse_job(ParseJobRequest(job=given(text, StandIns(), variables={"x": ""})))
    assert reply.conclusion != CONCLUSION_PASS


@pytest.mark.parametrize(
    ("had", "image", "stand_ins", "codes"),
    [
        ({"variables": {"x": "1"}}, '"app:${var.x}"', ANYTHING, ["input-missing"]),
        ({"variables": {"x": "1"}}, '"app:1"', ANYTHING, ["input-missing"]),
        ({"variables": {"x": "1"}}, '"app:${var.x}"', StandIns(variables=["*", "x"]), []),
        ({"files": [File(name="tag", text="1")]}, 'file("tag")', ANYTHING, ["input-missing"]),
        ({}, '"app:${var.x}"', ANYTHING, []),
    ],
)
def test_a_pattern_does_not_cover_an_input_that_the_change_takes_away(had, image, stand_ins, codes):
    text = X + job("a", task=with_task("", image))
    file = FleetFile(current=given(text, stand_ins, **had), desired=given(text, stand_ins))
    [planned] = merged(plan_fleet([PlanFleetRequest(file=file)])).jobs
    assert alarms(planned.plan) == codes


@pytest.mark.parametrize("sites", [('"east"', "var.x"), ("var.x", '"east"')])
@pytest.mark.parametrize(("name", "codes"), [("api", []), ("other", ["upstream-cut"])])
def test_a_datacenter_that_stands_in_is_no_move_and_hides_no_cut(sites, name, codes):
    def placed(text, site):
        return given(X + text.replace("{", f"{{\ndatacenters = [{site}]", 1))

    caller, after = placed(WEB, sites[0]), API.replace('name = "api"', f'name = "{name}"')
    files = [
        FleetFile(current=caller, desired=caller),
        FleetFile(current=placed(API, sites[0]), desired=placed(after, sites[1])),
    ]
    reply = merged(plan_fleet(PlanFleetRequest(file=file) for file in files))
    assert [one.finding.code for one in reply.findings if one.finding.code.endswith("cut")] == codes


def test_an_unknown_variable_of_a_task_hides_no_other_that_is_missing():
    def reading(*names):
        reads = " ".join(f"{{{{ env `NOMAD_META_{name}` }}}}" for name in names)
        template = (
            f'meta {{\n a = var.x\n}}\ntemplate {{\n destination = "a"\n data = "{reads}"\n}}'
        )
        return alarms(plan(None, X + job("a", task=with_task(template))))

    assert (reading("a"), reading("a", "ab")) == ([], ["unknown-variable-reference"])
