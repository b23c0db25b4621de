"""The judge of lookups notices each kind of wrong answer."""

import json

import pytest

from tests.lookups import comparison
from tests.lookups.comparison import compare, share_foreseen
from tests.lookups.draft import ADMIN, BLIND, VALUE
from tests.lookups.generator import generate
from tests.lookups.planning import Answer

RECORD = {
    "id": "one",
    "words": "",
    "names": ["shop/db"],
    "traits": [],
    "absence_known_to": [ADMIN],
    "content_known_to": [],
}


def answer(severity=None, message="shop/db", not_checked=None, conclusion="PASS", **fields):
    reply = {"conclusion": f"CONCLUSION_{conclusion}"}
    if severity:
        reply["findings"] = [{"code": "a", "severity": f"SEVERITY_{severity}", "message": message}]
    if not_checked:
        reply["not_checked"] = [{"code": "b", "what": not_checked}]
    return Answer(json.dumps(reply), **fields)


def score_of(outcome, **answers):
    return compare([RECORD | {"outcome": outcome}], {"one": answers})


@pytest.mark.parametrize(
    ("outcome", "given", "kind"),
    [
        ("starts", answer(), None),
        ("starts", answer("INFO", not_checked="shop/db"), None),
        ("starts", answer("ERROR"), comparison.WRONG_ERROR),
        ("starts", answer("WARNING"), comparison.WRONG_WARNING),
        ("starts", answer(refused=["GET /v1/var/a"]), comparison.VALUE_ASKED_FOR),
        ("starts", answer("INFO", VALUE), comparison.VALUE_SHOWN),
        ("starts", answer(error_output="a key", tokens=["key"]), comparison.VALUE_SHOWN),
        ("starts", answer(conclusion="INCOMPLETE"), comparison.NO_ANSWER),
        ("starts", Answer("", "Traceback"), comparison.NO_ANSWER),
        ("starts-wrong", answer("WARNING"), None),
        ("starts-wrong", answer("ERROR", not_checked="shop/db"), comparison.WRONG_ERROR),
        ("starts-wrong", answer(), comparison.PASSED_OVER),
        ("waits", answer("ERROR"), None),
        ("waits", answer(not_checked="shop/db"), None),
        ("waits", answer("ERROR", "another read"), comparison.PASSED_OVER),
        ("waits", answer(not_checked="another read"), comparison.PASSED_OVER),
    ],
)
def test_one_answer(outcome, given, kind):
    assert list(score_of(outcome, admin=given).disagreements) == ([kind] if kind else [])


def test_only_an_error_foresees_a_failure_and_only_where_the_tokens_can_tell():
    blind = {BLIND: answer(not_checked="shop/db")}

    assert share_foreseen(score_of("waits", admin=answer("ERROR"), **blind)) == 1
    assert share_foreseen(score_of("waits", admin=answer("WARNING"), **blind)) == 0


def test_a_seed_fixes_the_cases():
    assert generate("1", 7) == generate("1", 7)
    assert generate("1", 7)["job"] != generate("2", 7)["job"]


def test_no_job_has_a_stored_value_in_its_text():
    """So a value in a plan can only have come from the cluster."""
    cases = [generate("1", number) for number in range(300)]

    assert any(VALUE in str(case["data"]) for case in cases)
    assert not any(VALUE in case["job"] for case in cases)
