"""What a live plan takes from HEAD: old values that may be shown, and what must stay masked."""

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


@pytest.mark.parametrize("path", ["web.hcl", "."])
@pytest.mark.parametrize(("flags", "is_shown"), [("", False), ("--show-secrets", True)])
def test_what_head_masks_stays_masked(site, shell, path, flags, is_shown):
    old, new = (job(group(), more=f'meta {{\n x = "{word}"\n}}') for word in ("fjord", "walrus"))
    site.run(old)
    shell.commit({"web.hcl": old, "meshplan.toml": "[secrets]\nmask_all = true"})
    shell.write({"web.hcl": new, "meshplan.toml": None})
    said = shell.run(f"plan {path} {flags}").out
    assert ("walrus" in said, "edits mask_all" in said) == (is_shown, not is_shown)
