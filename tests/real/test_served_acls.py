"""What `meshplan serve --live` tells a caller whose token may not read one namespace.

The caller first asks while that namespace does not exist. Once it is full of jobs, and the server
has told wider tokens of them, every answer must still be the same.
"""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.fit.clusters import group
from tests.lab.nodes import custom_node
from tests.lab.polling import wait_for
from tests.lab.random_writes import (
    CALLED,
    CUT_AND_FILL,
    STATIC_PORT,
    UNIT,
    in_the_mesh,
    job_text,
)
from tests.lab.secured_lab import (
    CONSUL_URL,
    POLICIES,
    SecuredLab,
    consul,
    register_in_consul,
    secured_consul,
)
from tests.lab.served import LiveServer, audit_of, fleet_of, plan_of, stop_of

HIDDEN = "wombat"  # the namespace
HIDDEN_JOB, HIDDEN_GROUP, HIDDEN_SERVICE, HIDDEN_IMAGE = "quoll", "numbat", "bilby", "dunnart:7"
CALLER = job_text(
    HIDDEN_JOB,
    group(HIDDEN_GROUP, 2, in_the_mesh(HIDDEN_SERVICE, calls=CALLED), image=HIDDEN_IMAGE),
    group(more=STATIC_PORT + '\nservice {\nname = "potoroo"\nprovider = "nomad"\n}'),
    namespace=HIDDEN,
)
GUESS = job_text(HIDDEN_JOB, group(), namespace=HIDDEN)
WANTS_THE_PORT = job_text("port", group(count=2, more=STATIC_PORT))

QUESTIONS = {
    "plan": plan_of(CUT_AND_FILL).having(show_secrets=True),
    "stop": stop_of(CALLED),
    "fleet": fleet_of(CUT_AND_FILL, WANTS_THE_PORT, GUESS),
    "audit": audit_of().having(show_secrets=True),
    "plan of the hidden job": plan_of(GUESS).having(show_secrets=True),
    "stop of the hidden job": stop_of(HIDDEN_JOB, HIDDEN),
    "audit of the hidden namespace": audit_of(namespace=HIDDEN),
    "plan in a misspelt namespace": plan_of(job_text(CALLED, group(), namespace="wonbat")),
}
OWN_NAMESPACE = 'namespace "default" { policy = "read" }\n'
NARROW_POLICIES = {
    "one-namespace": OWN_NAMESPACE,
    "one-namespace-and-the-nodes": OWN_NAMESPACE + 'node { policy = "read" }',
    "all-but-one": POLICIES["nomad-plan"] + f'namespace "{HIDDEN[:3]}*" {{ policy = "deny" }}',
}
LISTS_ALL = (
    NARROW_POLICIES["one-namespace-and-the-nodes"]
    + '\nnamespace "*" { capabilities = ["list-jobs"] }'
)
UNKNOWN_TOKEN = "99999999-8888-7777-6666-555555555555"


class Site:
    """`server` reads Consul too, and `nomad_only` does not."""

    def __init__(self, lab, consul_token, server, nomad_only):
        self.lab, self.server, self.nomad_only = lab, server, nomad_only
        self.tokens = {name: lab.token(name, rules) for name, rules in NARROW_POLICIES.items()}
        self.tokens["unknown"] = UNKNOWN_TOKEN
        self.secrets = [consul_token, lab.root_token, server.token_file.read_text()]
        self.lister = lab.token("lister", LISTS_ALL)
        self.secrets += [*self.tokens.values(), self.lister]
        for number in range(2):
            attributes = {"unique.consul.name": "lab-node"}
            lab.put_node(custom_node(number, lab.version, cpu=40_000, attributes=attributes))
        self._run(job_text(CALLED, group(count=2, memory=UNIT, more=in_the_mesh(CALLED))))
        self.answers_before = {
            (holder, name): server.ask(question, token)
            for holder, token in self.tokens.items()
            for name, question in QUESTIONS.items()
        }

        lab.http("POST", f"/v1/namespace/{HIDDEN}", {"Name": HIDDEN})
        allocations = self._run(CALLER)
        intention = {"SourceName": HIDDEN_SERVICE, "DestinationName": CALLED, "Action": "allow"}
        consul("POST", "/v1/connect/intentions", intention)
        wait_for("the catalog", lambda: consul("GET", f"/v1/catalog/service/{HIDDEN_SERVICE}"))
        self.hidden_words = [HIDDEN, HIDDEN_JOB, HIDDEN_GROUP, HIDDEN_SERVICE, HIDDEN_IMAGE]
        self.hidden_words += ["potoroo", *(one["ID"][:8] for one in allocations)]

    def _run(self, text):
        allocations = self.lab.run(job := self.lab.parse(text))
        register_in_consul(self.lab, job)
        return allocations

    def told(self, question, answer):
        """The hidden words and the tokens that an answer has, and its question has not."""
        said, asked = answer.text + answer.remark, str(question.requests)
        return {one for one in self.hidden_words + self.secrets if one in said and one not in asked}

    def assert_learns_nothing(self, holder, name, ask, token=None):
        answer = ask(QUESTIONS[name], token or self.tokens[holder])
        assert self.told(QUESTIONS[name], answer) == set(), answer.text
        assert answer.text == self.answers_before[holder, name].text
        return answer


@pytest.fixture(scope="module")
def site():
    with SecuredLab() as lab, secured_consul() as consul_token:
        variables = {"CONSUL_HTTP_ADDR": CONSUL_URL, "CONSUL_HTTP_TOKEN": consul_token}
        token = lab.token("server", POLICIES["nomad-plan"])
        with (
            LiveServer(token=token, NOMAD_ADDR=lab.address, **variables) as server,
            LiveServer(token=token, NOMAD_ADDR=lab.address) as nomad_only,
        ):
            yield Site(lab, consul_token, server, nomad_only)


def test_a_management_token_is_told_each_hidden_word(site):
    """So the other tests look for words that an answer can have."""
    told = set()
    for question in QUESTIONS.values():
        told |= site.told(question, site.server.ask(question, site.lab.root_token))
    assert told == set(site.hidden_words)


@pytest.mark.parametrize("name", QUESTIONS)
def test_a_narrow_token_learns_nothing_after_wider_ones_have_asked(site, name):
    for wide in (None, site.lab.root_token):
        site.server.ask(QUESTIONS[name], wide)
    for holder in site.tokens:
        for ask in (site.server.post, site.server.ask):
            site.assert_learns_nothing(holder, name, ask)


@pytest.mark.parametrize("name", QUESTIONS)
def test_each_token_is_answered_as_by_a_fresh_read_with_it(site, name):
    """Without Consul, which a server keeps from narrow tokens and a fresh read does not."""
    server, question = site.nomad_only, QUESTIONS[name]
    if question.method == "AuditRegistrations":
        question = question.having(live={"without_consul": True})
    for token in (None, site.lab.root_token, *site.tokens.values(), site.lister):
        served = server.ask(question, token).text.replace("x-nomad-token", "NOMAD_TOKEN")
        assert served == server.read_afresh(question, token).text


def test_a_narrow_token_gets_plans_of_its_own_and_is_refused_the_rest(site):
    conclusions = {key: answer.conclusion for key, answer in site.answers_before.items()}
    for holder in NARROW_POLICIES:
        assert conclusions[holder, "stop"] == "PASS"
        assert "other-jobs-hidden" in site.answers_before[holder, "stop"].text
        assert conclusions[holder, "stop of the hidden job"] == "PERMISSION_DENIED"
    assert {conclusions["unknown", name] for name in QUESTIONS} == {"PERMISSION_DENIED"}


def test_a_narrow_token_learns_nothing_while_wider_ones_ask(site):
    with ThreadPoolExecutor(4) as pool:
        calls = []
        for name in ("plan", "fleet", "audit"):
            for holder, wide in zip(
                NARROW_POLICIES, (None, site.lab.root_token, None), strict=True
            ):
                calls.append(pool.submit(site.server.ask, QUESTIONS[name], wide))
                calls.append(pool.submit(site.assert_learns_nothing, holder, name, site.server.ask))
        assert {call.result().status for call in calls} == {"OK"}


def test_a_token_that_loses_its_rights_learns_nothing_more(site):
    site.secrets.append(token := site.lab.token("demoted", POLICIES["nomad-plan"]))
    assert HIDDEN_JOB in site.server.ask(QUESTIONS["plan"], token).text
    site.lab.set_policy("demoted", NARROW_POLICIES["all-but-one"])
    for name in ("plan", "audit"):
        site.assert_learns_nothing("all-but-one", name, site.server.ask, token)
    site.lab.delete_token(token)
    assert site.server.ask(QUESTIONS["plan"], token).status == "PERMISSION_DENIED"


def test_a_token_that_may_only_list_the_hidden_jobs_learns_only_their_names(site):
    for question in QUESTIONS.values():
        answer = site.server.ask(question, site.lister)
        assert site.told(question, answer) <= {HIDDEN, HIDDEN_JOB}, answer.text


def test_the_servers_own_token_gives_out_no_value_of_a_stored_job(site):
    question = plan_of(CALLER.replace(HIDDEN_IMAGE, "other:1")).having(show_secrets=True)
    assert HIDDEN_IMAGE in site.server.ask(question, site.lab.root_token).text
    answer = site.server.ask(question)
    assert (answer.status, HIDDEN_IMAGE in answer.text) == ("OK", False)


def test_the_log_has_every_call_and_no_token(site):
    site.server.stop()
    log = b"".join(site.server.lines).decode()
    assert len(site.server.events("call")) >= len(site.answers_before)
    assert [one for one in site.secrets + site.hidden_words if one in log] == []
