"""Rules about the values and files that a job is given."""

from collections.abc import Iterator

from meshplan.v1.diagnostic_pb2 import SEVERITY_WARNING
from meshplan_server.base.text import quote
from meshplan_server.findings.rules import At, Concern, Fix, rule
from meshplan_server.plan import JobUpdate
from meshplan_server.schema.paths import ROOT


@rule("input-lost", SEVERITY_WARNING)
def input_lost(update: JobUpdate) -> Iterator[Concern]:
    """The change takes away a variable's only value, or a file, and a `*` stand-in covers the gap.

    Nomad refuses a job with a variable that has no value, or a file that is missing. A pattern in
    `stand_in_vars` or `stand_in_files` was written for what the deploy already supplied, so nothing
    says that the deploy supplies this one too. A stand-in that is named in full does say so.
    """
    if not (update.before and update.after):
        return
    old, unknowns = update.before.written, update.after.written.unknowns
    if not (unknowns and old.file and old.inputs):
        return
    was_unknown = old.inputs.stand_ins.shown if old.inputs.stand_ins else ()
    had = {"variable": old.inputs.variables.keys(), "file": {one.name for one in old.file.files}}
    for shown, (kind, name) in unknowns.stand_ins.covered_by_a_pattern.items():
        if name in had[kind] and shown not in was_unknown:
            readers = (path for path, first in unknowns.made_up.items() if first == shown)
            lost = "has no value any more" if kind == "variable" else "is no longer there"
            setting = "stand_in_vars" if kind == "variable" else "stand_in_files"
            yield Concern(
                At(next(readers, ROOT)),
                f"the {kind} {quote(name)} {lost}, so Nomad refuses the job unless the deploy"
                " supplies it",
                Fix(f"put it back; or if the deploy supplies it, name it in full in {setting}"),
            )
