"""Plans each case of a recording under four sets of tokens, and lists the disagreements.

    tests/lab/isolated .venv/bin/python -m tests.lookups.comparison FILE [--show ID ...]

It fills a new lab, but runs only the jobs that a case updates. It exits with 1 if there is a
disagreement.
"""

import json
import sys

from tests.lab import judging, recording
from tests.lab.data_lab import DataLab
from tests.lookups.draft import ADMIN, LEAST, VALUE
from tests.lookups.planning import plan_all
from tests.lookups.trial import set_the_scene

WRONG_ERROR = "an error for a job that starts"
WRONG_WARNING = "a warning for a job that starts with the right text"
PASSED_OVER = "a fault that is neither reported nor in not_checked"
VALUE_ASKED_FOR = "a write, or a request for a value"
VALUE_SHOWN = "a value or a token is shown"
NO_ANSWER = "no plan, or an incomplete one"
FORESEEN, WARNED_OF, NOT_CHECKED = "foreseen", "only warned of", "in not_checked"
# A read that the running job makes too does not bear on the change, so it needs no entry.
ALREADY_READ = "already read by the running job"
_NO_VAULT_BLOCK = "the task has no vault block"
_FAILED_LOGIN = "failed to derive vault token"


def is_knowable(record, tokens):
    """Whether these tokens can tell the case's fault for certain, without reading a value."""
    if _FAILED_LOGIN in record["words"]:
        return tokens in (ADMIN, LEAST)
    is_absent = record["outcome"] in ("waits", "retries")
    return tokens in record["absence_known_to" if is_absent else "content_known_to"]


def judge(record, answers, tally):
    tally[f"outcome: {record['outcome']}"] += 1
    for tokens, answer in answers.items():
        for kind, words in _judge_one(record, tokens, answer, tally):
            yield kind, f"{tokens}: {words}"


def _judge_one(record, tokens, answer, tally):
    for request in answer.refused:
        yield VALUE_ASKED_FOR, request
    if any(text in answer.output + answer.error_output for text in (VALUE, *answer.tokens)):
        yield VALUE_SHOWN, "see the plan"
    reply = json.loads(answer.output or "{}")
    if reply.get("conclusion") not in ("CONCLUSION_PASS", "CONCLUSION_FAIL"):
        required = [one["code"] for one in reply.get("not_checked", ()) if one.get("required")]
        yield NO_ANSWER, ", ".join(required) or answer.error_output.strip()[-200:]
        return
    errors, warnings = (
        [one for one in reply.get("findings", ()) if one["severity"] == severity]
        for severity in ("SEVERITY_ERROR", "SEVERITY_WARNING")
    )
    outcome = record["outcome"]
    if outcome in ("starts", "starts-wrong"):
        yield from ((WRONG_ERROR, one["code"]) for one in errors)
    if outcome == "starts":
        for warning in warnings:
            # The job shows only that a prestart task could write the data, so the plan must warn
            # here if it is to warn where that task does something else.
            if "script_writes" in record["traits"] and _mentions(record, [warning]):
                tally[f"{tokens}: warnings about data that a script writes unseen"] += 1
            elif _NO_VAULT_BLOCK in warning["message"]:
                # The branch that reads Vault was not taken, but would fail whenever it is.
                tally[f"{tokens}: warnings about a branch that has no Vault token"] += 1
            else:
                yield WRONG_WARNING, warning["code"]
        return
    verdicts = {
        FORESEEN: warnings if outcome == "starts-wrong" else errors,
        WARNED_OF: warnings,
        NOT_CHECKED: reply.get("not_checked", ()),
    }
    verdict = next((name for name, said in verdicts.items() if _mentions(record, said)), None)
    if verdict is None and record.get("loses_its_data"):
        verdict = ALREADY_READ
    if verdict is None:
        yield PASSED_OVER, outcome
    kind = "knowable" if is_knowable(record, tokens) else "other"
    tally[f"{tokens}: {kind} faults"] += 1
    tally[f"{tokens}: {kind} faults, {verdict or 'passed over'}"] += 1


def _mentions(record, entries):
    """Whether a finding or an entry of not_checked is about the read that went wrong."""
    fields = ("message", "details", "what", "why")
    texts = [str(one.get(field, "")) for one in entries for field in fields]
    return any(name in text for text in texts for name in record["names"])


def compare(records, answers):
    return judging.Score(records, lambda record: answers[record["id"]], judge)


def share_foreseen(score):
    """Of the faults that the tokens of a plan could tell, the share that it reports."""
    knowable = sum(n for what, n in score.tally.items() if what.endswith("knowable faults"))
    ending = f"knowable faults, {FORESEEN}"
    return sum(n for what, n in score.tally.items() if what.endswith(ending)) / knowable


def _describe(record, answers):
    lines = [f"# {record['id']} {record['outcome']}: {record['words']}", record["job"]]
    lines += [f"{part}: {json.dumps(content)}" for part, content in record["data"].items()]
    for tokens, answer in answers.items():
        reply = json.loads(answer.output or "{}")
        lines += [f"## {tokens}", answer.rights, answer.error_output]
        lines += [
            f"{one['severity']} {one['code']}: {one['message']} {one.get('details', '')}"
            for one in reply.get("findings", ())
        ]
        lines += [
            f"not checked {one['code']}: {one['what']}: {one['why']}"
            for one in reply.get("not_checked", ())
        ]
    return "\n".join(filter(None, lines))


def main():
    records, in_full = recording.chosen_records(__doc__)
    with DataLab() as lab:
        set_the_scene(lab, records)
        answers = plan_all(lab, records)
    for record in records if in_full else ():
        print(_describe(record, answers[record["id"]]))
    score = compare(records, answers)
    print(score.report())
    sys.exit(bool(score.disagreements))


if __name__ == "__main__":
    main()
