"""Asks Go's own text/template, and says where we disagree with it."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from meshplan_server import gotemplate
from meshplan_server.gotemplate import analyses, catalogue, rehearsal
from meshplan_server.gotemplate.functions import functions_of
from meshplan_server.gotemplate.kinds import SCALARS, Kind
from meshplan_server.nomad.versions import Version

GO = shutil.which(os.environ.get("MESHPLAN_GO", "go"))
BUILT_IN = {name for names in catalogue.BUILT_IN.values() for name in names.split()}
# By the minor version of Go, a Nomad that was built with it.
_NOMAD = {19: "1.4.3", 20: "1.5.8", 21: "1.7.5", 22: "1.8.4", 23: "1.9.6", 24: "1.10.5"}
_STRUCTURES = set(Kind) - {*SCALARS, Kind.ANY, Kind.NOTHING}
_ENDLESS = re.compile(r"range.*[0-9]{7}|[0-9]{7}.*range", re.DOTALL)


def matching_nomad():
    said = subprocess.run([GO, "env", "GOVERSION"], check=True, capture_output=True, text=True)
    minor = int(re.match(r"go1\.(\d+)", said.stdout)[1])
    return Version.parse(_NOMAD.get(minor, "2.0.5"))


def _stand_in_type(kind):
    """Every list, map and record is one type of map to the judge."""
    return "OBJECT" if kind in _STRUCTURES else kind.name.removesuffix("64")


def _rests_on_a_real_function(failure, template):
    """The judge's stand-ins take any value of their type. A real client judges these failures."""
    called = {call.offset: call.function for call in template.trace.calls}
    is_of_a_value = called.get(failure.offset, "not") not in BUILT_IN and not re.search(
        r"takes (at least )?\d|must be|JSON|is not defined", failure.message
    )
    return is_of_a_value or any(
        kind.value in failure.message for kind in (*_STRUCTURES, Kind.INT64)
    )


def ask_go(cases, version):
    signatures = {
        name: {
            "Required": [_stand_in_type(kind) for kind in signature.required],
            "Repeated": _stand_in_type(signature.repeated) if signature.repeated else "",
            "Result": _stand_in_type(signature.result),
            "Counts": catalogue.ARGUMENT_COUNTS.get(name, ()),
            "NeverEmpty": name in ("secret", "nomadVar"),
        }
        for name, signature in functions_of(version).items()
        if name not in BUILT_IN
    }
    questions = [
        {
            "Text": case.text,
            "Left": case.left,
            "Right": case.right,
            "MissingKey": "error" if case.error_on_missing_key else "zero",
            "Runs": 0 if _ENDLESS.search(case.text) else 4,
        }
        for case in cases
    ]
    lines = "\n".join(map(json.dumps, [signatures, *questions])).encode()
    with tempfile.TemporaryDirectory() as folder:
        judge, source = Path(folder, "judge"), Path(__file__).parent / "judge"
        subprocess.run([GO, "build", "-o", judge, "main.go"], cwd=source, check=True)
        answers = subprocess.check_output([judge], input=lines, timeout=60 + len(cases) / 500)
    return [json.loads(line) for line in answers.splitlines()]


def compare(case, verdict, version, tally):
    """Our disagreement with Go's verdict, if any. `tally` counts what was compared."""
    try:
        template = gotemplate.parse(case.text, version, case.left, case.right)
    except gotemplate.TemplateError as error:
        if not verdict["Error"]:
            return f"only we refuse it: {error}"
        tally["refused"] += 1
        line = case.text.count("\n", 0, error.offset) + 1
        if verdict["Error"].startswith(f"template: :{line}:"):
            tally["refused on the same line"] += 1
        elif re.search("unexpected EOF|unclosed action", verdict["Error"]):
            tally["refused where it opens, by Go at the end"] += 1
        return None
    if verdict["Error"]:
        return f"only Go refuses it: {verdict['Error']}"
    tally["accepted"] += 1
    if any(call.function == "secret" and not call.arguments for call in template.trace.calls):
        return None  # the real function then gives nothing, and its stand-in a map
    runs = verdict["Runs"] or []
    finished = [run for run in runs if not run["Error"]]
    failures = analyses.failures(template, error_on_missing_key=case.error_on_missing_key)
    if certain := [failure for failure in failures if failure.certain]:
        if all(_rests_on_a_real_function(failure, template) for failure in certain):
            return None
        tally["fails for certain"] += 1
        return f"Go runs it in spite of {certain[0]}" if finished else None
    tally["finished runs"] += len(finished)
    if finished and (problem := _compare_rehearsal(template, finished[0]["Output"], tally)):
        return problem
    return next(filter(None, (_compare_run(template, run) for run in finished)), None)


def _compare_rehearsal(template, output, tally):
    """Go's other functions here are stand-ins, so only the built-in ones can be compared."""
    if any(call.function not in BUILT_IN for call in template.trace.calls):
        return None
    run = rehearsal.Run(template, lambda _: None)
    if run.failure:
        return f"Go runs it in spite of {run.failure}"
    tally["rehearsed to the end"] += all(at != rehearsal.GAP for at, _ in run.pieces)
    ours = "".join(".*" if at == rehearsal.GAP else re.escape(text) for at, text in run.pieces)
    agrees = re.fullmatch(ours, output, re.DOTALL)
    return None if agrees or "\ufffd" in output else f"we write {ours!r}, and Go {output!r}"


def _compare_run(template, run):
    made = run["Calls"] or []
    calls = [call for call in template.trace.calls if call.function not in BUILT_IN]
    for call in calls:
        if call.certain and not any(_is_same(call, real) for real in made):
            return f"Go did not make {call}"
    for real in made:
        if not any(_is_same(call, real) for call in calls):
            return f"we missed {real}"
    for piece in template.trace.texts:
        if piece.certain and piece.text not in run["Output"]:
            return f"Go did not write {piece}"
    return None


def _is_same(call, real):
    if (call.function, len(call.arguments)) != (real["Name"], len(real["Strings"])):
        return False
    # JSON cannot carry a string that is not UTF-8.
    pairs = zip(call.arguments, real["Strings"], strict=True)
    return all(a == b or "\ufffd" in (b or "") for a, b in pairs if isinstance(a, str))
