import pytest

from meshplan.v1.diagnostic_pb2 import SEVERITY_INFO, SEVERITY_WARNING, Severity
from tests.findings.stateful import (
    CANARY,
    IMAGE,
    RENAMED,
    STICKY,
    SYSTEM,
    csi,
    host,
    job,
    two_groups,
)
from tests.fleet.jobs import fleet
from tests.support import plan

LOST, ONE_WRITER = "warning sticky-data-lost", "single-writer-volume"
NOTED = "info sticky-data-lost"
MIGRATE = "ephemeral_disk { migrate = true }"
ELSEWHERE = ('["dc1"]', '["dc2"]')
TASK_RENAMED = ('task "app"', 'task "main"')
EXCLUSIVE = host('access_mode = "single-node-single-writer"')
READ_ONLY = "read_only = true"
RENDERED = 'template {\ndestination = "local/app.conf"\ndata = "%s"\n}\n'
PINNED = 'constraint {\nattribute = "${node.unique.name}"\nvalue = "n1"\n}'


def update(*blocks, edit=IMAGE, **shape):
    return job(*blocks, **shape), job(*blocks, edit=edit, **shape)


CASES = {
    "disk, replaced": (*update(STICKY), []),
    "disk, canary": (*update(STICKY, CANARY), [LOST]),
    "migrating disk, canary": (*update(MIGRATE, CANARY, count=3), [LOST]),
    "disk, canary, in place": (*update(STICKY, CANARY, edit=('"blue"', '"red"')), []),
    "disk, canary fills a new place": (
        job(STICKY, CANARY),
        job(STICKY, CANARY, count=2, edit=IMAGE),
        [],
    ),
    "disk, system canary": (*update(STICKY, CANARY, top=SYSTEM), []),
    "plain disk, canary": (*update(CANARY), []),
    "disk, new job": (None, job(STICKY, CANARY), []),
    "disk, stop": (job(STICKY), None, [LOST]),
    "disk, batch stop": (job(STICKY, top='type = "batch"'), None, [NOTED]),
    "disk, periodic stop": (job(STICKY, top='type="batch"\nperiodic { cron="@daily" }'), None, []),
    "plain disk, stop": (job(), None, []),
    "disk, fewer": (job(STICKY, count=3), job(STICKY, count=2), [LOST]),
    "disk, more": (job(STICKY), job(STICKY, count=2), []),
    "disk, group renamed": (*update(STICKY, edit=RENAMED), [LOST]),
    "disk, group removed": (two_groups("", STICKY), job(), [NOTED]),
    "disk, group rewritten": (
        job(STICKY),
        job(STICKY).replace('"web"', '"www"').replace('"app"', '"main"'),
        [LOST],
    ),
    "disk beside a volume, canary": (*update(STICKY, CANARY, host()), [NOTED]),
    "disk beside a read-only volume, canary": (*update(STICKY, CANARY, host(READ_ONLY)), [LOST]),
    "disk, task renamed": (*update(STICKY, edit=TASK_RENAMED), [LOST]),
    "plain disk, task renamed": (*update(edit=TASK_RENAMED), []),
    "disk no longer sticky": (job(STICKY), job(), [LOST]),
    "disk made sticky": (job(), job(STICKY), []),
    "disk, other datacenter": (*update(STICKY, edit=ELSEWHERE), [LOST]),
    "migrating disk, other datacenter": (*update(MIGRATE, edit=ELSEWHERE), []),
    "disk, system job's name": (
        job(STICKY, top=SYSTEM),
        job(STICKY, top=f'{SYSTEM}\nname="x"'),
        [LOST],
    ),
    "sticky volume, canary": (*update(host("sticky = true"), CANARY), [LOST]),
    "sticky volume, group renamed": (*update(host("sticky = true"), edit=RENAMED), [LOST]),
    "CSI, replaced": (*update(csi()), []),
    "CSI, canary": (*update(csi(), CANARY), [f"error {ONE_WRITER}"]),
    "CSI, reading canary": (*update(csi(more=READ_ONLY), CANARY), [f"error {ONE_WRITER}"]),
    "CSI, many readers": (*update(csi("multi-node-single-writer", READ_ONLY), CANARY), []),
    "CSI, many writers": (*update(csi("multi-node-multi-writer"), CANARY), []),
    "CSI, mode widened": (
        job(csi(), CANARY),
        job(csi("multi-node-multi-writer"), CANARY),
        [f"warning {ONE_WRITER}"],
    ),
    "CSI, canary with another volume": (*update(csi(), CANARY, edit=('"vol"', '"other"')), []),
    "CSI, canary, new job": (None, job(csi(), CANARY), []),
    "CSI, canary, in place": (*update(csi(), CANARY, edit=('"blue"', '"red"')), []),
    "CSI, group renamed": (*update(csi(), edit=RENAMED), []),
    "CSI, per_alloc": (None, job(csi(more="per_alloc = true"), count=3), []),
    "CSI, two groups": (None, two_groups(csi(), csi()), [f"error {ONE_WRITER}"]),
    "CSI, second group": (job(csi()), two_groups(csi(), csi()), [f"error {ONE_WRITER}"]),
    "CSI, first group joins": (
        two_groups("", csi()),
        two_groups(csi(), csi()),
        [f"error {ONE_WRITER}"],
    ),
    "CSI, handed to another group": (two_groups(csi(), ""), two_groups("", csi()), []),
    "CSI, a reader and a writer": (
        None,
        two_groups(csi(), csi(more=READ_ONLY)),
        [f"warning {ONE_WRITER}"],
    ),
    "CSI, one group per_alloc": (None, two_groups(csi(), csi(more="per_alloc = true")), []),
    "CSI, batch groups take turns": (None, two_groups(csi(), csi(), top='type = "batch"'), []),
    "CSI, system": (None, job(csi(), top=SYSTEM), [f"warning {ONE_WRITER}"]),
    "CSI, system on one node": (None, job(csi(), PINNED, top=SYSTEM), []),
    "host volume, canary": (*update(host(), CANARY), []),
    "exclusive host volume, canary": (*update(EXCLUSIVE, CANARY), [f"warning {ONE_WRITER}"]),
    "exclusive host volume, more": (
        job(EXCLUSIVE),
        job(EXCLUSIVE, count=2),
        [f"info {ONE_WRITER}"],
    ),
    "exclusive host volume, as many": (*update(EXCLUSIVE, count=2), []),
}


def found(before, after, **options):
    return [
        f"{Severity.Name(one.severity).removeprefix('SEVERITY_').lower()} {one.code}"
        for one in plan(before, after, **options).findings
        if one.code in ("sticky-data-lost", ONE_WRITER) and one.fix and one.range.line
    ]


@pytest.mark.parametrize(("before", "after", "want"), CASES.values(), ids=CASES)
def test_an_update_puts_this_data_at_risk(before, after, want):
    assert found(before, after) == want


@pytest.mark.parametrize(
    ("old", "new", "want"),
    [
        ("config {", 'config {\nargs = ["--data=/alloc/data"]', LOST),
        ("config {", 'config {\nvolumes = ["local/db:/var/lib/db"]', LOST),
        ("config {", 'env { HOME = "${NOMAD_TASK_DIR}" }\nconfig {', LOST),
        ("config {", RENDERED % "dir = /local/db" + "config {", LOST),
        ("config {", RENDERED % "a" + 'config {\nargs = ["/local/app.conf"]', NOTED),
        ("config {", 'config {\ncommand = "/usr/local/bin/app"', NOTED),
        ('"docker"', '"lxc"', LOST),
    ],
)
def test_a_disk_beside_a_volume_matters_if_a_task_may_write_to_it(old, new, want):
    before, after = (text.replace(old, new) for text in update(STICKY, CANARY, host()))
    assert found(before, after) == [want]


@pytest.mark.parametrize(
    ("after", "severity"),
    [({}, SEVERITY_INFO), ({"a": job(STICKY, edit=('"shop"', '"store"'))}, SEVERITY_WARNING)],
    ids=["file deleted", "job renamed"],
)
def test_the_data_of_a_deleted_job_is_meant_to_go(after, severity):
    [removed] = [one for one in fleet({"a": job(STICKY)}, after).jobs if one.job.id == "shop"]
    found = [(one.code, one.severity) for one in removed.plan.findings]
    assert found == [("sticky-data-lost", severity)]


def test_an_older_nomad_keeps_a_sticky_group_on_its_node():
    assert found(*update(STICKY, edit=ELSEWHERE), version="1.9.7") == []
