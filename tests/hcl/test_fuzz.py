"""No input may raise anything but our own error, and the same input gives the same result.

The runs are seeded. For a long one, set MESHPLAN_FUZZ_CASES (and, to vary it, MESHPLAN_FUZZ_SEED).
"""

import json
import os
import random
import re
from collections.abc import Callable

import pytest

from meshplan_server.hcl import Files, functions
from tests.hcl.reading import job_with, read_job
from tests.hcl.recorded import ANSWERS

CASES = int(os.environ.get("MESHPLAN_FUZZ_CASES", "1500"))
SEED = int(os.environ.get("MESHPLAN_FUZZ_SEED", "1"))

NATIVE = """
variable "ports" {
  type    = map(object({ to = number, tags = list(string) }))
  default = { http = { to = 80, tags = ["a"] } }
  validation {
    condition     = length([for p in var.ports : p if p.to > 0]) > 0
    error_message = "One port is needed."
  }
}
variables { image = "app:1" }
locals {
  late  = "${local.early}-${uuidv4()}" # comment
  early = upper(var.image) /* comment */
}
job "j" {
  dynamic "group" {
    for_each = var.ports
    iterator = port
    labels   = [port.key]
    content {
      task t {
        config {
          mount "x" { at = port.value.tags[*] }
          text = <<-EOT
            %{ for t in port.value.tags ~}
              ${t} $${x} ${NOMAD_ALLOC_ID}
            %{~ endfor }
          EOT
        }
        env { ID = local.late }
      }
    }
  }
}
"""
JSON = json.dumps(
    {
        "variable": {"n": {"type": "list(number)", "default": [1, 2.5]}},
        "locals": [{"a": "${var.n[0]}\n%{ if true }é%{ endif }"}],
        "job": {
            "j": {
                "//": None,
                "group": [{"g": {"env": {"A": "${local.a}"}, "config": {"b": {"${x}": [True]}}}}],
                "dynamic": {"task": {"for_each": "${var.n}", "labels": ["t"], "content": {}}},
            }
        },
    }
)
TOKEN = re.compile(r"\w+|\s+|[$%]\{|.", re.DOTALL)
ODD_TOKENS = [
    *TOKEN.findall(r'"\\\u12{}[](),.:?=<>!&|*/+-~#${%{'),
    *("\n", "\r", "\0", "\ufeff", "\u0301", "²", "😀", "\ud800", "...", "=>", "<<E\n", "\nE\n"),
    *("null", "for", "in", "if", "dynamic", "local", "var", "1e999", "9" * 30, "[*]", ".*", "::"),
]
ATOMS = [
    *("0", "1", "-1", "2", "0.5", "-0", "33", "1e18", "1e300", "1e999", "1e-999", "(1/0)", "null"),
    *("true", "[]", "{}", "[null]", "{a = null}", '["a", 1]', "[[1], []]", '{a = 1, b = "x"}'),
    *(
        '""',
        '"a"',
        '"é😀"',
        '"1"',
        '"a,b\\n1,2"',
        '"%v"',
        '"%9.3g"',
        '"%[2]x"',
        '"(a*)|$1"',
        '"\\u0000"',
    ),
    *(
        '"10.0.0.0/8"',
        '"::/0"',
        '"0000-01-01T00:00:00Z"',
        '"-2562047h"',
        '"**/{a,[b-c]}"',
        '"~/../a"',
    ),
    *(
        "range(3)",
        "setunion([1], [2])",
        "convert({a = [1]}, map(list(number)))",
        "NOMAD_X",
        "local",
    ),
]
FORMS = [
    *(f"(@ {symbol} @)" for symbol in ["+", "-", "*", "/", "%", "==", "<", "&&"]),
    *("(true ? @ : @)", "(@ ? @ : @)", "[@, @]", "{a = @, (@) = @}", "(@)[@]", "(@)[*].a", "-(@)"),
    *("[for k, v in @ : [k, v, @]]", "{for k, v in @ : k => v... if @}", '"a${@}"', "try(@, @)"),
    *("convert(@, set(any))", "convert(@, map(list(any)))", "convert(@, object({a = any}))"),
]


def mutated(text: str, rng: random.Random) -> str:
    tokens = TOKEN.findall(text)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(tokens) + 1)
        new = rng.choice([tokens, ODD_TOKENS, ATOMS])
        tokens[at : at + rng.randrange(3)] = rng.choices(new or [""], k=rng.randrange(2))
    return "".join(tokens)


def random_expression(rng: random.Random, depth: int) -> str:
    if depth == 0 or rng.random() < 0.3:
        return rng.choice(ATOMS)
    form = rng.choice(FORMS)
    if rng.random() < 0.6:
        name = rng.choice(list(functions.names()))
        function = functions.find(name)
        assert function is not None
        count = len(function.parameters) + (rng.randrange(3) if function.rest else 0)
        form = f"{name}({', '.join('@' * count)})"
    return re.sub("@", lambda _: random_expression(rng, depth - 1), form)


GENERATORS: dict[str, Callable[[random.Random], str]] = {
    "native file": lambda rng: mutated(NATIVE, rng),
    "json file": lambda rng: mutated(JSON, rng),
    "recorded expression": lambda rng: job_with(mutated(rng.choice(ANSWERS)[0], rng)),
    "random expression": lambda rng: job_with(random_expression(rng, 3)),
}


@pytest.mark.parametrize("text", [NATIVE, JSON], ids=["native", "json"])
def test_the_files_to_be_mutated_are_valid(text):
    content, problems = read_job(text)
    assert content["group"]
    assert not [problem for problem in problems if problem.is_error]


@pytest.mark.parametrize("kind", GENERATORS)
def test_any_input_gives_values_or_located_problems(kind):
    rng = random.Random(SEED)
    accepted = 0
    for number in range(CASES):
        text = GENERATORS[kind](rng)
        try:
            content, problems = read_job(text, files=Files({"a": b"x", "d/b": b"\xff"}))
            json.dumps(content, ensure_ascii=False).encode()  # no half surrogate gets through
        except Exception as failure:
            failure.add_note(f"input: {text!r}")
            raise
        for problem in problems:
            assert problem.at is not None, text
            assert 0 <= problem.at.start <= problem.at.end <= len(text), text
        if number % 10 == 0:
            assert read_job(text, files=Files({"a": b"x", "d/b": b"\xff"}))[0] == content, text
        accepted += not any(problem.is_error for problem in problems)
    assert CASES // 20 < accepted < CASES  # both outcomes are being exercised
