"""The routes of a job whose allocations do not all run its current version."""

from tests.plan.states import allocation, deployment, submit
from tests.routes.jobs import ENABLE, job, router, routes, said, warned

PLAIN, RANKED = router(), router(priority=5)


def shop(tags, *blocks, **more):
    return job(tags, *blocks, **more).replace('group "main"', 'group "web"')


def test_going_back_after_a_failed_rollout_mends_the_route():
    versions = [shop(PLAIN), shop(RANKED, release=2)]
    running = [allocation(0, 1), allocation(1, 0)]
    reply = submit(versions[0], versions, running, latest=deployment(1, "failed"))
    assert not said(reply)
    assert [(one.before.broken, one.after.broken) for one in reply.routes] == [(True, False)]


def test_the_old_allocations_count_with_the_tags_that_they_run():
    """The current job's tags never reached an allocation, so an image alone brings them."""
    versions = [shop(PLAIN), shop(RANKED, release=2)]
    running = [allocation(0, 0), allocation(1, 0)]
    reply = submit(shop(RANKED, release=3), versions, running, latest=deployment(1, "failed"))
    assert warned(reply) == ["route-dropped-in-rollout"]


def test_the_route_of_a_canary_that_is_withdrawn_goes_with_it():
    preview = [ENABLE, *router("preview", "next.io"), "traefik.consulcatalog.canary=true"]
    versions = [
        shop(PLAIN, "update { canary = 1 }", canary_tags=preview, release=n) for n in (1, 2)
    ]
    canary = allocation(0, 1, DeploymentStatus={"Healthy": True, "Canary": True})
    running = [allocation(0), allocation(1), canary]
    reply = submit(versions[0], versions, running, latest=deployment(1, canaries=[canary["ID"]]))
    assert (said(reply), routes(reply)) == ([], [("preview", "REMOVED", "")])


def test_a_plan_that_changes_nothing_shows_the_outage_of_the_rollout_under_way():
    canary_first = "update { canary = 1 }"
    versions = [shop(PLAIN, canary_first), shop(RANKED, canary_first, release=2)]
    canary = allocation(0, 1, DeploymentStatus={"Healthy": True, "Canary": True})
    running = [allocation(0), allocation(1), canary]
    reply = submit(versions[1], versions, running, latest=deployment(1, canaries=[canary["ID"]]))
    assert not reply.job_changes
    assert (said(reply), routes(reply)) == ([], [("storefront", "MODIFIED", "UNTIL_REPLACED")])
