"""Where Nomad's result will surprise the author, and where a value is left to chance."""

import re

import pytest

from tests.hcl.reading import first_attribute, job_with, load_text, read_job, value_of

COMPUTED = "computed-runtime-reference"


@pytest.mark.parametrize(
    ("expression", "code"),
    [
        ('"{${NOMAD_A}}"', "garbled-runtime-reference"),
        ('upper("${attr.x}")', COMPUTED),
        ('base64encode("user:${NOMAD_META_x}")', COMPUTED),
        ('NOMAD_DC == "dc1"', COMPUTED),
        ('lookup({dc1 = 1}, "${node.datacenter}", 0)', COMPUTED),
        ('try(NOMAD_META_x, "default")', COMPUTED),
        ("docker", "undefined-name"),
        ('"${vars.image}"', "undefined-name"),
        ('abspath("data")', "machine-dependent-path"),
        ('[for x in range(9) : upper("${attr.x}")]', COMPUTED),
    ],
)
def test_warns_once(expression, code):
    [problem] = read_job(job_with(expression))[1]
    assert (problem.code, problem.is_error) == (code, False)
    assert problem.fix


@pytest.mark.parametrize(
    "expression",
    [
        '["${NOMAD_A}:${attr.x} ${ meta["a.b"] } ${HOME} ${my_env}", attr.x, NOMAD_PORT_http]',
        '"{\\"a\\": \\"${NOMAD_A}\\"}"',
        'format("%s/a", "${NOMAD_TASK_DIR}")',
        'jsonencode({a = join(",", ["${NOMAD_A}"])})',
        'replace(trimspace(" ${NOMAD_A} x"), "x", "y")',
        'split(" ", "run ${NOMAD_A}")',
        '"${NOMAD_A}" != ""',
        'upper("$${escaped}")',
        'true ? "a" : upper(NOMAD_A)',
    ],
)
def test_ordinary_uses_draw_no_warning(expression):
    assert read_job(job_with(expression))[1] == []


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ('job "j" {\nconfig {\ndynamic a { for_each = [] }\n}\n}', "dynamic-not-expanded"),
        ('job "j" {\nconfig {\na = 1\na {}\n}\n}', "attribute-overridden"),
        ('{"job": {"j": {"a": "x\\ny ${NOMAD_B}"}}}', "garbled-runtime-reference"),
    ],
)
def test_warnings_about_bodies(text, code):
    assert [(problem.code, problem.is_error) for problem in read_job(text)[1]] == [(code, False)]


@pytest.mark.parametrize(
    ("expression", "is_volatile"),
    [
        ("uuidv4()", True),
        ('bcrypt("a")', True),
        ("substr(uuidv4(), 3, 1)", True),
        ('"a-${md5(local.derived)}"', True),
        ("local.mixed", True),
        ("local.mixed.fixed", False),
        ("strlen(local.derived)", False),
        ('substr(bcrypt("a"), 0, 4)', False),
        ("uuidv4() == uuidv4()", False),
        ("local.id == local.id", False),
        ('true ? "a" : uuidv4()', False),
    ],
)
def test_volatility_is_that_of_the_final_value(expression, is_volatile):
    prelude = "locals {\nderived = upper(local.id)\nid = uuidv4()\n"
    prelude += "mixed = {fixed = 1, id = local.id}\n}"
    attribute = first_attribute(load_text(job_with(expression, prelude)))
    attribute.value()
    assert attribute.volatile is is_volatile


def test_volatility_passes_through_a_dynamic_block():
    job = load_text("""job "j" {
      dynamic "task" {
        for_each = [uuidv4()]
        labels   = [task.value]
        content {
          id    = task.value
          index = task.key
        }
      }
    }""").job
    [task] = job.body.content({"task": 1})[1]
    assert task.volatile
    assert [(key, varies) for key, _, _, varies in task.body.free_form()] == [
        ("id", True),
        ("index", False),
    ]


def test_stand_ins_are_well_formed_and_repeatable():
    uuid, hashed = value_of('[uuidv4(), bcrypt("a", 5)]')
    assert re.fullmatch(
        r"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}", uuid
    )
    assert re.fullmatch(r"\$2a\$05\$[./A-Za-z0-9]{53}", hashed)
    assert value_of('[uuidv4(), bcrypt("a", 5)]') == [uuid, hashed]
