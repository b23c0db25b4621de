import pytest

from tests.findings.stateful import CANARY, IMAGE, RENAMED, STATIC, STICKY, SYSTEM, csi, host, job
from tests.findings.test_rules import FIXED_PROXY, MOVED_DB
from tests.plan.jobs import DB, web
from tests.support import plan, replace_once

NEEDS_REPLACING = ('driver = "docker"', 'driver = "docker"\nrestart { attempts = 7 }')
NEEDS_RESTARTING = ('driver = "docker"', 'driver = "docker"\nkill_timeout = "9s"')
RESTART = "run `nomad job restart -namespace=default -on-error=fail -group web shop`"
RESCHEDULE = RESTART.replace("-on-error", "-reschedule -on-error")
ENDED = "once the deployment has ended, "
OR_AN_EDIT = "; or end this finding with an edit: "
META = 'add or change a value in the meta of group "web" too, so that Nomad replaces it'
NO_CANARY = "; first remove canary and auto_promote from the group's update block"
LIMIT = "; set max_parallel = 1 in %s update block, or all stop at once"
MAY_REPEAT = "if its work may start over, "
ROLLED = "update { max_parallel = 1 }"


def fix(code, *blocks, edit, version="", **shape):
    reply = plan(job(*blocks, **shape), job(*blocks, edit=edit, **shape), version=version)
    [finding] = [one for one in reply.findings if one.code == code]
    assert finding.command in finding.fix
    return finding.fix


REPLACEMENTS = {
    "service": ([], {}, ENDED + RESCHEDULE),
    "no deployment": (["update { max_parallel = 0 }"], {}, "after the update " + RESCHEDULE),
    "static port": ([STATIC], {}, ENDED + RESCHEDULE),
    "CSI and canary": ([csi(), CANARY], {}, ENDED + RESCHEDULE),
    "disk": ([STICKY], {}, META),
    "disk and canary": ([STICKY, CANARY], {}, META + NO_CANARY),
    "disk, no limit": ([STICKY, "update { max_parallel = 3 }"], {"count": 3}, META + LIMIT % "its"),
    "system": ([ROLLED], {"top": SYSTEM}, ENDED + RESCHEDULE),
    "system on 1.9": ([], {"top": SYSTEM, "version": "1.9.7"}, "after the update " + RESCHEDULE),
    "system on 1.6.3": ([], {"top": SYSTEM, "version": "1.6.3"}, META + LIMIT % "the job's own"),
    "system, static port": ([STATIC, ROLLED], {"top": SYSTEM}, META),
    "several on 1.4": ([], {"count": 2, "version": "1.4.9"}, META),
    "batch": (
        [],
        {"top": 'type = "batch"'},
        f"let the group finish or, {MAY_REPEAT}after the update {RESCHEDULE}",
    ),
    "sysbatch": ([], {"top": 'type = "sysbatch"'}, MAY_REPEAT + META),
}


@pytest.mark.parametrize(("blocks", "shape", "want"), REPLACEMENTS.values(), ids=REPLACEMENTS)
def test_how_a_group_is_replaced(blocks, shape, want):
    text = fix("stale-task-setting", *blocks, edit=NEEDS_REPLACING, **shape)
    first, _, edit = text.partition(OR_AN_EDIT)
    assert first == want
    assert META in (edit if "run `" in first else first)


def test_a_restart_harms_no_disk_or_port():
    text = fix("stale-task-setting", STICKY, STATIC, edit=NEEDS_RESTARTING)
    assert text == ENDED + RESTART + OR_AN_EDIT + META


@pytest.mark.parametrize(
    "block",
    [STICKY, STATIC, csi(), host(), "constraint { distinct_hosts = true }"],
    ids=["disk", "static port", "CSI", "host volume", "distinct hosts"],
)
def test_no_overlap_is_advised_where_it_cannot_work(block):
    assert "canary" not in fix("service-gap", block, edit=IMAGE)
    at_once = "update { max_parallel = 2 }"
    if block != csi():  # the server refuses it for two
        assert "canary" not in fix("service-gap", block, at_once, count=2, edit=IMAGE)
    assert fix("group-renamed", block, edit=RENAMED).startswith("keep the group's name")
    stalled = "update {\ncanary = 1\nmax_parallel = 0\n}"
    assert "remove canary" in fix("rollout-stalls", block, stalled, edit=IMAGE)


@pytest.mark.parametrize("block", ["", host("read_only = true"), csi("multi-node-multi-writer")])
def test_an_overlap_is_advised_where_it_is_harmless(block):
    assert "canary = 1" in fix("service-gap", block, edit=IMAGE)
    assert fix("group-renamed", block, edit=RENAMED).startswith('add "www" first')


@pytest.mark.parametrize(
    ("mount", "is_shared"),
    [
        ('volumes = ["/srv/db:/data"]', True),
        ('mount {\ntype = "volume"\nsource = "db"\ntarget = "/data"\n}', True),
        ('volumes = ["/srv/db:/data:ro", "local/a:/a", "/run/a.sock:/a.sock"]', False),
        ('mount {\ntype = "bind"\nsource = "/a"\ntarget = "/a"\nreadonly = true\n}', False),
    ],
)
def test_a_container_that_writes_to_its_host_is_not_doubled(mount, is_shared):
    before = job(edit=('"web:1"', f'"web:1"\n{mount}'))
    [finding] = plan(before, replace_once(before, *IMAGE)).findings
    assert ("canary" not in finding.fix) == is_shared


def test_a_group_gets_the_strongest_remedy_for_all_its_findings():
    after = web(proxy=f"{MOVED_DB}\nlocal_service_port = 81", task='kill_timeout = "9s"')
    findings = plan(web(proxy=DB), after).findings
    assert len(findings) > 1
    assert {one.fix for one in findings} == {ENDED + RESCHEDULE + OR_AN_EDIT + META}
    assert len({one.command for one in findings}) == 1


def test_an_edit_that_must_replace_leaves_no_command_to_run():
    after = web(*FIXED_PROXY, ('name = "web"', 'name = "www"'), task='kill_timeout = "9s"')
    findings = plan(web(*FIXED_PROXY), after).findings
    assert [(one.fix, one.command) for one in findings] == [(META, "")] * 2


def test_a_remedy_that_no_finding_insists_on_keeps_its_condition():
    findings = plan(web(proxy=DB), web(proxy=DB.replace('"db"', '"cache"'))).findings
    assert [one.fix.startswith("if a task") for one in findings] == [True, True]
