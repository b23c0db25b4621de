"""Hostile files are refused, and large honest ones are not."""

import subprocess
import sys

import pytest

from meshplan_server.hcl import limits
from tests.hcl.reading import errors_in, job_with, read_job, value_of

MEGABYTE = 'format("%1000000s", "")'


def chain(first: str, step: str, length: int) -> str:
    """Locals `l0` to `l<length>`, last first. In `step`, `@` is the one before."""
    lines = [f"l{n + 1} = {step.replace('@', f'local.l{n}')}" for n in range(length)]
    return "locals {\n" + "\n".join(reversed([f"l0 = {first}", *lines])) + "\n}"


def nested(form: str, depth: int, core: str = "1") -> str:
    before, after = form.split("@")
    return before * depth + core + after * depth


def dynamic_groups(depth: int, count: int) -> str:
    form = f'dynamic "group" {{\nfor_each = range({count})\nlabels = [1]\ncontent {{\n@\n}}\n}}'
    return f'job "j" {{\n{nested(form, depth, "a = 1")}\n}}'


HOSTILE = {
    "file size": job_with("1", "#" + "é" * (limits.FILE_BYTES // 2)),
    "many terms": job_with("[" + "1," * limits.SYNTAX_ITEMS + "]"),
    "many lines": 'job "j" {\n' + "a {\n}\n" * limits.SYNTAX_ITEMS + "}",
    "nested blocks": nested('job "j" {\n@\n}', 5000, ""),
    "nested JSON": nested('{"a":@}', 5000),
    "many labels": 'job "j" {\nconfig {\na ' + "b " * 5000 + "{}\n}\n}",
    "nested splats": job_with("a" + "[*]" * 5000),
    "directives in directives": job_with(
        nested('"' + nested("%{if true}@%{endif}", 30, "${@}") + '"', 30)
    ),
    "stray directives": job_with('"' + "%{endif}" * 5000 + "${" + nested("(@)", 5000) + '}"'),
    "deep value": job_with("1", chain("1", "[@]", 100)),
    "deep decoded JSON": job_with(f'jsondecode("{nested("[@]", 5000)}")'),
    "deep decoded YAML": job_with(f'yamldecode("{nested("[@]", 500)}")'),
    "deep free-form value": f'job "j" {{\nconfig {{\na = {nested("[@]", 25)}\n}}\n}}',
    "doubling string": job_with("1", chain('"ab"', '"${@}${@}"', 40)),
    "doubling shared value": job_with("1", chain("1", "[@, @]", 40)),
    "doubling YAML anchors": job_with(
        'yamldecode("[&a0 x' + "".join(f", &a{n + 1} [*a{n}, *a{n}]" for n in range(40)) + ']")'
    ),
    "squaring": job_with("1", chain("3", "@ * @", 40)),
    "large exponent": job_with("1e999999999"),
    "long loop": job_with(nested("length([for x in range(1000) : @])", 3)),
    "many dynamic blocks": dynamic_groups(3, 1000),
    "wide format": job_with('format("%999999999999s", "")'),
    "wide indent": job_with('indent(999999999999, "\\n")'),
    "replace": job_with(f'replace({MEGABYTE}, "", {MEGABYTE})'),
    "join": job_with(f"join({MEGABYTE}, range(1000))"),
    "split": job_with(f'split("", {MEGABYTE})'),
    "product": job_with("setproduct(range(1000), range(1000), range(1000))"),
    "rereading pattern": job_with(f'regex_replace({MEGABYTE}, " .*x| ", "")'),
    "repeated braces": job_with('"${a}' + "}" * 10_000 + '"'),
    "combining marks": job_with('"' + "\u0301\u0323" * 10_000 + '"'),
    "hidden by try": job_with('try(format("%999999999999s", ""), 1)'),
}
FORMS = [
    "(@)",
    "-@",
    "[@]",
    "{a = @}",
    '"a${@}"',
    '"%{ for x in [1] }${@}%{ endfor }"',
    "true ? 1 : @",
    "try(@, 1)[*][0] == 1 ? 1 : 1",
    "[for x in @ : x if true][*] == [] ? [] : []",
]


@pytest.mark.parametrize("name", HOSTILE)
def test_refused(name):
    assert {problem.code for problem in errors_in(HOSTILE[name])} == {"limit-exceeded"}


@pytest.mark.parametrize("form", FORMS)
def test_nesting_at_any_depth_ends_in_a_value_or_a_refusal(form):
    # The core walks a value that is itself nearly as deep as one may be.
    core = "[length(distinct([local.l60, local.l60]))]" if "for x in @" in form else "1"
    outcomes = {
        tuple(p.code for p in errors_in(job_with(f"can({text})", chain("1", "[@]", 60))))
        for text in (nested(form, depth, core) for depth in [*range(1, 70), 5000])
    }
    assert outcomes == {(), ("limit-exceeded",)}


def test_a_long_chain_of_locals_in_the_worst_order():
    assert value_of("local.l10000", chain("0", "@ + 1", 10_000)) == 10_000


def test_a_long_sum():
    assert value_of("+".join("1" * 20_000)) == 20_000


def test_a_heredoc_as_large_as_a_file():
    lines = (limits.FILE_BYTES - 100) // 12
    assert value_of("<<-E\n" + "  some text\n" * lines + "E") == "some text\n" * lines


@pytest.mark.parametrize("is_dynamic", [False, True], ids=["written", "generated"])
def test_a_thousand_groups(is_dynamic):
    body = "".join(f'a{n} = "${{NOMAD_ALLOC_DIR}}/{n}"\nb{n} = {n}\n' for n in range(20))
    groups = f'group "g" {{\n{body}}}\n' * 1000
    if is_dynamic:
        groups = (
            f'dynamic "group" {{\nfor_each = range(1000)\nlabels = [1]\ncontent {{\n{body}}}\n}}\n'
        )
    content, problems = read_job(f'job "j" {{\n{groups}}}')
    assert (len(content["group"]), problems) == (1000, [])


def test_the_list_of_problems_is_capped():
    text = job_with("1", "".join(f"variable v{n} {{}}\n" for n in range(1000)))
    assert len(errors_in(text)) == limits.PROBLEMS


def test_importing_the_package_loads_no_function_library():
    heavy = "{'yaml', 're2', 'regex', 'cryptography', 'ipaddress'}"
    script = f"import sys, meshplan_server.hcl; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
