"""A workload identity on a Nomad before 1.11, which does not let it read its own policies.

tests/real/test_access.py holds the same conclusions to real servers.
"""

import httpx
import pytest

from meshplan_server.reader import endpoints
from meshplan_server.reader.access import Access
from meshplan_server.reader.api import Api
from meshplan_server.reader.errors import UnreadError
from meshplan_server.reader.nomad import Nomad
from tests.live.cluster import Cluster, refusal, settings, status

STREAM = "/v1/event/stream"
NO_TOKEN = status(500, "acl token lookup failed: index error: UUID must be 36 characters")
IDENTITY = {
    "/v1/acl/token/self": NO_TOKEN,
    "/v1/acl/policies": NO_TOKEN,
    STREAM: status(200, "{}\n"),
    "/v1/namespaces": [{"Name": "default"}, {"Name": "prod"}],
    "/v1/jobs": [],
    "/v1/allocations": [],
}


def but_in_prod(request):
    return refusal(request) if request.url.params["namespace"] == "prod" else []


def silence(_):
    raise httpx.ReadTimeout("timed out")


def access_to(cluster, **fields):
    given = settings(cluster, **fields)
    return Access(Nomad(Api(endpoints.nomad(given), given), "global"))


def conclusion(access, capability):
    try:
        access.require_everywhere(capability)
    except UnreadError as error:
        return "outage" if error.is_outage else "hidden"
    return "shown"


@pytest.mark.parametrize(
    ("answers", "reading", "listing"),
    [
        pytest.param({}, "shown", "shown", id="everything"),
        pytest.param({"/v1/jobs": but_in_prod}, "shown", "hidden", id="one list refused"),
        pytest.param({STREAM: refusal}, "hidden", "hidden", id="stream refused"),
        pytest.param({STREAM: status(200)}, "hidden", "hidden", id="stream with no message"),
        pytest.param({STREAM: silence}, "outage", "outage", id="stream silent"),
        pytest.param({"/v1/namespaces": refusal}, "hidden", "hidden", id="namespaces refused"),
        pytest.param({"/v1/namespaces": status(404)}, "outage", "outage", id="namespaces fail"),
        pytest.param({"/v1/jobs": status(404)}, "outage", "outage", id="a list fails"),
        # An older Nomad opens the stream to a token that is denied single namespaces.
        pytest.param({"/v1/acl/policies": refusal}, "hidden", "hidden", id="no identity"),
    ],
)
def test_an_identity_is_tried(answers, reading, listing):
    access = access_to(Cluster({"nomad": IDENTITY | answers}))
    assert [conclusion(access, one) for one in ("read-job", "list-jobs")] == [reading, listing]
    assert conclusion(access, "read") != "shown"


def test_it_is_tried_once_with_one_request_for_each_namespace():
    cluster = Cluster({"nomad": IDENTITY})
    access = access_to(cluster)
    assert [conclusion(access, one) for one in ("read-job", "list-jobs")] == ["shown"] * 2
    assert len(cluster.requests) == 4 + 2


@pytest.mark.parametrize("path", ["/v1/jobs", "/v1/allocations"])
def test_the_grants_follow_what_a_narrow_identity_sees(path):
    def grants(answers):
        return access_to(Cluster({"nomad": IDENTITY | {STREAM: refusal} | answers})).grants

    assert grants({}) == grants({}) != grants({path: but_in_prod})


def test_no_trial_takes_the_place_of_a_saved_list(tmp_path):
    cluster = Cluster({"nomad": IDENTITY})
    assert conclusion(access_to(cluster, save_replies=str(tmp_path)), "read-job") == "hidden"
    assert conclusion(access_to(cluster, replies=str(tmp_path)), "read-job") == "hidden"
    assert not list(tmp_path.glob("nomad/jobs*"))
