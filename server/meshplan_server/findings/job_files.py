"""Rules about the files that a job is kept in, and the values and files that it is given."""

from collections.abc import Iterator

from meshplan.v1.diagnostic_pb2 import SEVERITY_WARNING
from meshplan_server.base.text import quote
from meshplan_server.findings.rules import At, Concern, Fix, rule
from meshplan_server.plan import JobUpdate
from meshplan_server.schema.paths import ROOT

_SETTING_FOR = {"variable": "stand_in_vars", "file": "stand_in_files"}


@rule("input-missing", SEVERITY_WARNING)
def input_missing(update: JobUpdate) -> Iterator[Concern]:
    """The change leaves a job without a value or a file, and only a `*` stand-in covers the gap.

    The change removes a file or a variable's only value, or gives the job its first variable with
    no value. Nomad refuses such a job unless the deploy supplies what is missing. A pattern in
    `stand_in_vars` or `stand_in_files` does not show that the deploy supplies this one. Naming it
    there in full does, and ends the warning.
    """
    if not (update.before and update.after):
        return
    old, unknowns = update.before.written, update.after.written.unknowns
    if not (unknowns and old.file and old.inputs):
        return
    was_unknown = old.inputs.stand_ins.shown if old.inputs.stand_ins else ()
    needed_values = old.inputs.stand_ins and old.inputs.stand_ins.variables_used
    had = {"variable": old.inputs.variables.keys(), "file": {one.name for one in old.file.files}}
    for shown, (kind, name) in unknowns.stand_ins.covered_by_a_pattern.items():
        if name in had[kind] and shown not in was_unknown:
            lack = "has no value any more" if kind == "variable" else "is no longer there"
            remedy = "put it back"
        elif kind == "variable" and not needed_values:
            lack, remedy = "is new and has no value", "give it a default"
        else:
            continue
        readers = (path for path, first in unknowns.made_up.items() if first == shown)
        yield Concern(
            At(next(readers, ROOT)),
            f"the {kind} {quote(name)} {lack}, so Nomad refuses the job unless the deploy"
            " supplies it",
            Fix(f"{remedy}; or if the deploy supplies it, name it in full in {_SETTING_FOR[kind]}"),
        )


@rule("second-file-for-job", SEVERITY_WARNING)
def second_file_for_job(update: JobUpdate) -> Iterator[Concern]:
    """The change adds an alternative file for a job that another file holds too.

    The two files have the same name, or both have the job's ID in their names. The new one is
    planned as a new job. If both are submitted to one cluster, each replaces the other's job. This
    holds with `fail_on_broken = "touched"`. Without that, and for a file that is named after
    something else, two files with one job ID are the error `duplicate-job`.
    """
    if update.other_file:
        yield Concern(
            At(ROOT),
            f"job {quote(update.job.id)} is also in {update.other_file}, and whichever file is"
            " submitted last replaces the other's job",
            Fix(
                "give one of them another ID, or remove the one that is no longer used; if both are"
                " meant, set apart = true for one of the files in meshplan.toml"
            ),
        )
