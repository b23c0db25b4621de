from contextlib import nullcontext, suppress

import pytest

from meshplan import InvalidInputError
from meshplan.v1.diagnostic_pb2 import SEVERITY_INFO, SEVERITY_WARNING
from meshplan.v1.input_pb2 import Target
from meshplan.v1.plan_pb2 import REMEDY_EDIT_FIRST
from meshplan_server.findings.known_bugs import BUGS
from meshplan_server.nomad import versions
from meshplan_server.nomad.versions import Trait
from tests.findings.bug_cases import CASES
from tests.findings.bug_jobs import block, group, job, of_task, task
from tests.support import named_bugs, parse, plan, replace_once


def planned(case, version, jobs=None):
    options = dict(case.options)
    target = Target(nomad_version=version, **options.pop("target", {}))
    return plan(*(jobs or case.jobs), target=target, **options)


def finding(issue, version):
    return named_bugs(planned(CASES[issue], version)).get(issue)


def test_every_bug_has_one_case():
    assert sorted(CASES) == sorted(bug.issue for bug in BUGS)


@pytest.mark.parametrize("bug", BUGS, ids=lambda bug: str(bug.issue))
def test_a_bug_is_named_until_the_release_that_fixes_it(bug):
    case = CASES[bug.issue]
    said = finding(bug.issue, case.affected).details[0]
    assert said.startswith(f"this is Nomad issue {bug.issue}, first fixed in {case.fixed}")
    with suppress(InvalidInputError) if bug.is_refused_later else nullcontext():
        assert not finding(bug.issue, case.fixed)


@pytest.mark.parametrize("issue", CASES)
def test_a_near_miss_hears_nothing(issue):
    case = CASES[issue]
    assert case.near_misses
    for jobs in case.near_misses:
        assert issue not in named_bugs(planned(case, case.affected, jobs))


@pytest.mark.parametrize("version", ["0.12.5", "1.0.2", "1.4.5", "1.5.2", "1.9.7", "1.11.3"])
def test_a_job_that_sets_nothing_off_hears_of_no_bug(version):
    assert not plan(of_task(driver="exec"), of_task(), version=version).findings


def test_an_enterprise_backport_ends_a_bug_in_its_own_line():
    assert finding(28212, "1.11.8+ent").details[0].endswith("first fixed in 1.11.9+ent")
    assert not finding(28212, "1.11.9+ent")
    assert finding(28212, "2.0.4+ent")


@pytest.mark.parametrize(
    ("issue", "version", "nearest", "others"),
    [
        (17936, "1.4.9", "1.4.12", "1.5.8, 1.6.1"),
        (26662, "1.7.7", "1.11.0", "1.8.18+ent, 1.10.6+ent"),
        (25373, "1.5.10", "1.6.0", "1.8.12+ent, 1.9.8+ent"),
    ],
)
def test_the_fixes_of_later_lines_are_named_too(issue, version, nearest, others):
    assert list(finding(issue, version).details) == [
        f"this is Nomad issue {issue}, first fixed in {nearest}",
        f"other lines of Nomad have the fix from {others}",
    ]


@pytest.mark.parametrize(
    ("issue", "without_a_version", "with_one"),
    [
        pytest.param(28212, SEVERITY_WARNING, SEVERITY_WARNING, id="wrong text"),
        pytest.param(28330, SEVERITY_INFO, SEVERITY_WARNING, id="a dropped setting"),
        pytest.param(28237, None, SEVERITY_INFO, id="a restart of the client"),
    ],
)
def test_the_severity_with_and_without_a_version(issue, without_a_version, with_one):
    assumed = finding(issue, "")
    assert (assumed and assumed.severity) == without_a_version
    assert not assumed or "1.11.3 is assumed" in assumed.details[-1]
    assert finding(issue, "1.11.3").severity == with_one


def test_a_bug_in_how_a_job_is_written_is_validated_and_may_be_preexisting():
    _, text = CASES[24547].jobs
    assert named_bugs(parse(text, "1.9.4"))[24547].remedy == REMEDY_EDIT_FIRST
    reply = plan(text, replace_once(text, "dc1", "dc2"), version="1.9.4")
    assert not named_bugs(reply)
    assert [one.code for one in reply.preexisting] == ["known-nomad-bug"]


def test_the_same_bug_in_a_further_task_is_new():
    one, other = (task(name=n, driver="docker", config='image = "hub:5000/app"') for n in "ab")
    reply = plan(job(group(one)), job(group(one, other)), version="1.9.4")
    assert named_bugs(reply)[24547].message.startswith('in task "b", ')


@pytest.mark.parametrize("trait", Trait)
def test_the_other_releases_of_a_trait_are_those_that_lack_it(trait):
    for release in versions.every_release(enterprise=True):
        assert release.within(trait.releases) != release.within(trait.other_releases)


def reads_attribute(name, *, of_the_job=False):
    limit = block("constraint", f'attribute = "${{attr.{name}}}"', 'operator = "is_set"')
    return job(limit, group()) if of_the_job else job(group(limit))


@pytest.mark.parametrize(
    ("text", "version", "fix"),
    [
        (reads_attribute("consul.dns.addr"), "1.9.7", 'did you mean "unique.consul.dns.addr"?'),
        (reads_attribute("consul.dns.addr"), "1.9.6", None),
        (reads_attribute("unique.consul.dns.addr"), "1.9.7", None),
        (reads_attribute("consul.dns.address"), "1.9.7", None),
        (reads_attribute("unique.cgroup.mountpoint", of_the_job=True), "1.7.0", "remove the"),
        (of_task('env { A = "${attr.nomad.advertise.address}" }'), "1.10.0", "did you mean"),
        (
            of_task('env { A = "${attr.unique.cgroup.version}${attr.os.cgroups.version}" }'),
            "",
            None,
        ),
    ],
)
def test_a_retired_node_attribute(text, version, fix):
    fixes = [one.fix for one in parse(text, version).findings if one.code.startswith("retired")]
    assert [one[: len(fix or "")] for one in fixes] == ([fix] if fix else [])
