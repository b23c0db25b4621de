"""Holds meshplan to real Traefik on which routers it builds from sets of tags.

MESHPLAN_SEED       picks the sets
MESHPLAN_TAG_SETS   how many
"""

import os

import pytest

from meshplan.v1.route_pb2 import TraefikSettings
from tests.fleet.jobs import fleet
from tests.lab import route_lab, tools
from tests.tag_sets.comparison import MISSED, Comparison, ask_meshplan, lost_routes, route_warnings
from tests.tag_sets.mutations import generate
from tests.tag_sets.services import job_files
from tests.tag_sets.trial import record

SEED = os.environ.get("MESHPLAN_SEED", "1")
SETS = int(os.environ.get("MESHPLAN_TAG_SETS", "200"))
RELEASES = [tools.TRAEFIK, *tools.OLDER_TRAEFIKS]


@pytest.fixture(scope="module")
def catalogs():
    with route_lab.catalogs() as running:
        yield running


@pytest.fixture(scope="module")
def cases():
    return [generate(SEED, number) for number in range(SETS)]


def hold_against(catalogs, cases, binaries, settings, capsys):
    sets = [case.after for case in cases]
    built = record(catalogs, sets, binaries, has_any_entry_point=not settings.entry_points)
    comparison = Comparison()
    for case, answers in zip(cases, built, strict=True):
        comparison.add(case, answers, ask_meshplan(case, settings))
    with capsys.disabled():
        print(f"\nseed {SEED}, {settings.version or 'nothing'} stated\n{comparison.report()}")

    assert comparison.disagreements.keys() <= {MISSED}
    # In a small sample, the share varies by a few points from seed to seed.
    assert comparison.share_foreseen >= (0.95 if SETS >= 2000 else 0.9)
    # Agreement means little unless many sets are broken, and many are not.
    assert 0.3 * SETS < comparison.counts["broken"] < 0.7 * SETS


def test_the_sets_work_and_get_no_warning_before_they_are_edited(catalogs, cases):
    sets = [case.before for case in cases]
    built = record(catalogs, sets, RELEASES, has_any_entry_point=False)

    pairs = zip(sets, built, strict=True)
    assert [one for one, answers in pairs if lost_routes(one, one, answers)] == []
    assert [found for one in sets if (found := route_warnings(fleet({}, job_files(one))))] == []


def test_with_no_settings_stated(catalogs, cases, capsys):
    hold_against(catalogs, cases, RELEASES, TraefikSettings(), capsys)


@pytest.mark.parametrize("binary", RELEASES, ids=route_lab.release_of)
def test_with_the_version_and_entry_points_stated(catalogs, cases, binary, capsys):
    version = route_lab.release_of(binary)
    settings = TraefikSettings(version=version, entry_points=route_lab.ENTRY_POINTS)
    hold_against(catalogs, cases, [binary], settings, capsys)
