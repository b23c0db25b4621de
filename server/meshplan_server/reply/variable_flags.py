"""Repeats a job's variables as the flags of a printed command."""

import re
from collections.abc import Iterable, Iterator

from meshplan.v1.input_pb2 import JobFile, Masking
from meshplan.v1.runbook_pb2 import RunbookStep
from meshplan_server.base.shell import word
from meshplan_server.jobspec import WrittenJob
from meshplan_server.masking import Masker


def variable_flags(
    file: JobFile,
    variable_files: Iterable[str],
    written: WrittenJob,
    masking: Masking,
    step: RunbookStep,
) -> Iterator[str]:
    """A withheld value is read from a shell variable, which is added to `step`."""
    yield from (f"-var-file {word(name)}" for name in variable_files)
    masker = Masker(options=masking).of_desired  # a command is masked even if secrets are shown
    masker.learn(written)
    for name, value in sorted(file.variables.items()):
        if not masker.may_repeat(name, value):
            # Not NOMAD_VAR_, which may be set to the value that the flag overrides.
            holder = "VAR_" + re.sub(r"\W", "_", name, flags=re.ASCII)
            while holder in step.shell_variables:
                holder += "_"
            step.shell_variables.append(holder)
            yield f'-var {word(name + "=")}"${{{holder}:?}}"'
        else:
            yield f"-var {word(f'{name}={value}')}"
    if step.shell_variables:
        step.description += f"; first set {', '.join(step.shell_variables)}, not shown here"
    if file.environment_variables:
        step.description += "; keep the NOMAD_VAR_ variables as they are now"
