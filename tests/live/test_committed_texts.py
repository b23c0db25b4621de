"""A live plan tells the planner what HEAD has, so that it may show those old values."""

import pytest

from tests.cli.shell import needs_git
from tests.fit.clusters import group, job

pytestmark = needs_git

JOB = 'variable "a" {}\n' + job(group(), more='meta {\n x = file("text")\n y = file("same")\n}')
FILES = {"web.hcl": JOB, "v.vars": 'a = "old"', "text": "old", "same": "same"}
EDITS = {"web.hcl": JOB + "\n", "v.vars": 'a = "new"', "text": "new"}


@pytest.mark.usefixtures("site")
@pytest.mark.parametrize("path", ["web.hcl", "."])
@pytest.mark.parametrize("is_committed", [True, False])
def test_the_versions_of_head_that_differ_are_sent(shell, sent, path, is_committed):
    shell.write(FILES)
    for line in ("init -q", "add -A", "commit -qm old" if is_committed else "status"):
        shell.git(line)
    shell.write(EDITS)
    [file] = sent(f"plan {path} -var-file v.vars")
    assert file.public_texts == ([JOB, 'a = "old"', "old"] if is_committed else [])
