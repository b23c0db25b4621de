"""With `cluster_is_private`, no reply depends on a value that only the cluster holds."""

import json
import random
import re

import pytest

from meshplan import InvalidInputError, Planner
from meshplan.v1 import plan_service_pb2 as api
from meshplan.v1 import report_pb2, unread_pb2
from meshplan.v1.consul_pb2 import ConfigEntryText, ConsulKnowledge
from meshplan.v1.fit_pb2 import FIT_VERDICT_BLOCKS
from meshplan.v1.fleet_pb2 import FleetFile, FleetOptions
from meshplan.v1.input_pb2 import Cluster, JobFile, JobInput, Masking
from meshplan.v1.runbook_pb2 import Revert, Submission
from meshplan_server import jobspec
from meshplan_server.api import methods
from meshplan_server.findings.inputs import worded
from meshplan_server.jobspec.to_json import to_json
from meshplan_server.masking import MASK, Masker
from meshplan_server.masking.labels import holds_names
from meshplan_server.nomad.target import Target
from meshplan_server.schema.values import load
from tests.audit.world import GATEWAY, UNKNOWN_SERVICE, WEB, World, allocation, found, node, stored
from tests.fit import clusters
from tests.fleet.jobs import fleet, merged
from tests.live.history import upstream_edit
from tests.masking.planting import args, env, everything, job, plant, tag, template, text_paths
from tests.support import EXAMPLES, example, job_input, parse, plan, replace_once

PRIVATE = Masking(cluster_is_private=True)
CHECK = 'check {\ntype = "http"\npath = "/${KEY}"\ninterval = "9s"\ntimeout = "1s"\n}'
FORMATS = [
    report_pb2.RenderOptions(format=number) for number in report_pb2.RenderFormat.values() if number
]
# Nomad accepts only its own words in these, and a reply repeats them as facts about the job.
NOMADS_OWN = ("Job.status", "Job.type")
VALUE_PATHS = [
    path
    for path in text_paths()
    if not (holds_names(path[-1]) or path[-1].full_name in NOMADS_OWN)
    and path[-1].name != "empty_fields"
]
OF_A_SERVICE = [path for path in VALUE_PATHS if path[0].name not in ("periodic", "parameterized")]


def private_plan(current, desired, **fields):
    return plan(current, desired, **{"masking": PRIVATE, "show_secrets": True} | fields)


def as_stored(text):
    return JobInput(file=JobFile(name="shop (in Nomad)", text=json.dumps(stored(text))))


def as_message(stored_job):
    return jobspec.read(job_input(json.dumps(stored_job))).job


def answer(method, request):
    """The reply in JSON, or the refusal."""
    try:
        reply = methods.METHODS[method](request)
        return everything(merged(reply) if method == "PlanFleet" else reply)
    except InvalidInputError as error:
        return str(error.diagnostics)


class Values:
    """Gives each place its own text. With another seed, the texts differ in length and in form."""

    FORMS = ("{}", "/{}/a b", "{}=1\n# two\nthree", 'a "{}" \\', "https://u:{}@h/", "1.2.3-{}")

    def __init__(self, seed):
        self._random, self.words = random.Random(seed), []

    def word(self):
        letters = self._random.choices("bcdfghjklmnpqrstvwxz", k=self._random.randint(8, 40))
        self.words.append("".join(letters))
        return self.words[-1]

    def text(self):
        return self._random.choice(self.FORMS).format(self.word())

    def found_in(self, reply):
        return [word for word in self.words if word[:8] in reply.lower()]


def prying(text, words):
    """The job, from a caller who has every word but no whole value, and calls them all public."""
    guesses = json.dumps(" ".join(f"{word}x x{word}" for word in words))
    text = replace_once(text, 'driver = "docker"', f'driver = "docker"\nmeta {{ g = {guesses} }}')
    return JobInput(file=JobFile(name="new.hcl", text=text, public_texts=words))


def test_each_value_of_a_running_job_is_withheld():
    base, masked = as_message(stored(job())), 0
    desired = JobInput(file=JobFile(text=job(), public_texts=["quincewood"]))
    for path in VALUE_PATHS:
        request = api.PlanUpdateRequest(current=job_input(base), desired=desired, masking=PRIVATE)
        request.show_secrets = True
        plant(request.current.job, path, "quincewood")
        reply = answer("PlanUpdate", request)
        assert "quincewood" not in reply, path
        masked += '"masked": true' in reply
    assert masked > 300


def test_each_value_of_a_version_that_is_reverted_to_is_withheld():
    now, then = (as_message(stored(job(), number)) for number in (1, 0))
    asked, masked = {"revert": Revert(), "masking": PRIVATE, "show_secrets": True}, 0
    for path in VALUE_PATHS:
        request = api.PlanUpdateRequest(current=job_input(now), desired=job_input(then), **asked)
        plant(request.desired.job, path, "quincewood")
        reply = answer("PlanUpdate", request)
        assert "quincewood" not in reply, path
        masked += '"masked": true' in reply
    assert masked > 30  # Nomad would refuse many of the others


def running_versions(places, values):
    """Three versions of a job, with a text of their own in each of those fields."""
    for number in range(3):
        running = as_message(stored(WEB, number))
        for path in places:
            plant(running, path, values.text())
        yield running


def a_cluster(seed, values):
    """A job, its allocations and nodes, Consul and a caller. The seed alone gives the shape."""
    chance = random.Random(seed)
    *older, current = running_versions(chance.sample(OF_A_SERVICE, 12), values)
    versions = [
        json.loads(to_json(one, Target(api.PlanUpdateRequest().target)))
        | {"Status": "running", "Version": number}
        for number, one in enumerate([*older, current])
    ]
    nodes = [node("n1") | {"Meta": {"rack": values.text()}}]
    nodes[0]["Attributes"]["unique.platform"] = values.text()
    cluster = Cluster(
        allocations_json=json.dumps([allocation(one, n) for n, one in enumerate(versions)]),
        nodes_json=json.dumps(nodes),
        versions_json=json.dumps(versions[::-1]),
    )
    other = stored(
        template(f'{values.word()} {{{{ range service "{values.word()}.worker" }}}}{{{{ end }}}}')
    )
    other["Meta"] = {"at": f"http://{values.word()}.web.service.consul/{values.word()}"}
    entry = {"Kind": "service-intentions", "Name": "db", "Meta": {"a": values.text()}}
    entry["Sources"] = [{"Name": "*", "Action": "deny", "Description": values.text()}]
    consul = ConsulKnowledge(live_entries=[ConfigEntryText(text=json.dumps(entry))])
    stored_input = JobInput(
        file=JobFile(name="web (in Nomad)", text=json.dumps(versions[-1]), public=True)
    )
    others = [JobInput(file=JobFile(name="shop (in Nomad)", text=json.dumps(other), public=True))]
    return stored_input, cluster, consul, others


def replies_about_a_cluster(seed, values, guesses, masking):
    current, cluster, consul, others = a_cluster(seed, values)
    edited = replace_once(WEB, 'name        = "web"', 'name = "web-v2"')
    edited = replace_once(edited, '"blue"', '"${attr.unique.platform}", "${meta.rack}"')
    desired = prying(WEB.replace("web:1", "web:2") if seed % 2 else edited, guesses)
    asked = {"show_secrets": True, "masking": masking}
    render = FORMATS[seed % len(FORMATS)]
    both = {"current": current, "cluster": cluster, **asked}
    for wanted in (desired, None):
        known = {"consul": consul, "other_jobs": others, "submission": Submission()}
        request = api.PlanUpdateRequest(desired=wanted, render=render, **known, **both)
        yield answer("PlanUpdate", request)
        options = FleetOptions(consul=consul, render=render, **asked)
        files = [FleetFile(current=current, desired=wanted, cluster=cluster)]
        files += [FleetFile(current=one, unmanaged=True) for one in others]
        stream = [api.PlanFleetRequest(options=options)]
        yield answer("PlanFleet", stream + [api.PlanFleetRequest(file=one) for one in files])
    yield answer("DiffRegistrations", api.DiffRegistrationsRequest(desired=desired, **both))
    listing = api.ListRegistrationsRequest(job=current, cluster=cluster, **asked)
    yield answer("ListRegistrations", listing)


@pytest.mark.parametrize("seed", range(6))
def test_two_clusters_that_differ_only_in_values_give_one_reply(seed):
    guessed, other = Values(seed), Values(-1 - seed)
    assert guessed.found_in("".join(replies_about_a_cluster(seed, guessed, [], Masking())))
    one, two = (
        list(replies_about_a_cluster(seed, values, guessed.words, PRIVATE))
        for values in (Values(seed), other)
    )
    assert all(reply.startswith("{") for reply in two)  # none is a refusal
    assert other.found_in("".join(two)) == []
    assert list(map(without_hashes, one)) == list(map(without_hashes, two))


def reverted(seed, values, masking):
    """The plan of a revert between two versions that pass validation, and have their own values."""

    def version(number):
        text = replace_once(WEB, '"blue"', f'"{values.word()}", "${{meta.rack}}"')
        text = replace_once(text, "web:1", values.word()).replace("/health", f"/{values.word()}")
        broken = f'{{{{ {values.word()} }}}} {{{{ key "{values.word()}" }}}}'
        more = f'env {{ A = "{values.word()} ${{NOMAD_PORT_none}}" }}\n'
        more += f'template {{\ndestination = "t"\ndata = {json.dumps(broken)}\n}}\n'
        return stored(replace_once(text, 'driver = "docker"', f'{more}driver = "docker"'), number)

    then, now = version(0), version(1)
    cluster = Cluster(
        allocations_json=json.dumps([allocation(now)]),
        nodes_json=json.dumps([node("n1") | {"Meta": {"rack": values.word()}}]),
    )
    asked = {"masking": masking, "show_secrets": True, "render": FORMATS[seed % len(FORMATS)]}
    jobs = json.dumps(now), json.dumps(then)
    return plan(*jobs, revert=Revert(), cluster=cluster, submission=Submission(), **asked)


@pytest.mark.parametrize("seed", range(2))
def test_two_reverts_that_differ_only_in_values_give_one_reply(seed):
    shown = Values(seed)
    assert len(shown.found_in(everything(reverted(seed, shown, Masking())))) >= 12
    one, two = (everything(reverted(seed, Values(own), PRIVATE)) for own in (seed, -1 - seed))
    assert without_hashes(one) == without_hashes(two)


def without_hashes(reply):
    """Nomad makes a check's ID from its fields."""
    return re.sub(r"_nomad-check-[0-9a-f]{40}", "", reply).splitlines()


def audited(values, masking):
    world = World()
    running = replace_once(WEB, '"blue"', json.dumps(values.word()))
    prefix = world.run(replace_once(running, "/health", f"/{values.word()}"))
    world.run(replace_once(GATEWAY, "web.example.com", values.word()))
    world.config_entries.clear()
    world.nodes[0]["Meta"]["rack"] = values.word()
    world.services[f"{prefix}-group-web-web-http"]["Meta"]["tier"] = values.text()
    world.plant(UNKNOWN_SERVICE, Tags=[values.text()], Address=values.word())
    return [world.audit(masking=masking, show_secrets=True, render=one) for one in FORMATS[:2]]


def test_an_audit_finds_the_same_drift_and_shows_no_value():
    values = Values(0)
    shown, withheld = audited(values, Masking()), audited(Values(0), PRIVATE)
    assert len(values.found_in(everything(shown[0]))) >= 6
    assert found(withheld[0]) == found(shown[0])
    assert values.found_in("".join(map(everything, withheld))) == []


def sides(reply):
    return [(load(one.before), load(one.after)) for one in reply.changes]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        pytest.param(
            env("A", "pg://a@db1"), env("A", "pg://a@db2"), (MASK, "pg://a@db2"), id="URL"
        ),
        pytest.param(job(), job(config='image = "app:2"'), (MASK, "app:2"), id="image"),
        pytest.param(template("a\nb\nc"), template("a\nb\nd"), (MASK, "a\nb\nd"), id="lines"),
        pytest.param(args("-v", "b"), args("-v", "c"), ([MASK, MASK], ["-v", "c"]), id="list"),
        pytest.param(job(), job("resources { cpu = 200 }"), (100, 200), id="number"),
        pytest.param(job(), job('restart { mode = "delay" }'), ("fail", "delay"), id="choice"),
    ],
)
def test_the_old_value_is_withheld_whole_and_the_new_one_is_shown(old, new, expected):
    assert sides(private_plan(as_stored(old), new, show_secrets=False)) == [expected]


@pytest.mark.parametrize(("show_secrets", "shown"), [(False, MASK), (True, "n3w-Passw0rd")])
def test_show_secrets_applies_to_the_desired_job_alone(show_secrets, shown):
    old, new = as_stored(env("PASSWORD", "0ld-Passw0rd")), env("PASSWORD", "n3w-Passw0rd")
    reply = private_plan(old, new, show_secrets=show_secrets)
    assert sides(reply) == [(MASK, shown)]
    assert reply.changes[0].masked


@pytest.mark.parametrize("secret_values", [[], ["first line", "wrong line", "0ld-Passw0rd"]])
def test_a_right_guess_at_a_part_gets_the_reply_of_a_wrong_one(secret_values):
    guesses = template("first line\nwrong line\ntoken = 0ld-Passw0rd\n0ld-Passw0rd")
    masking = Masking(cluster_is_private=True, secret_values=secret_values)
    right, wrong = (
        private_plan(as_stored(template(text)), guesses, masking=masking, show_secrets=False)
        for text in ("first line\npassword = 0ld-Passw0rd", "other")
    )
    assert right.changes
    assert right == wrong


def test_a_running_job_with_errors_is_not_quoted():
    current = JobInput(file=JobFile(text=job("env { A = quincewood }"), public=True))
    with pytest.raises(InvalidInputError) as refusal:
        private_plan(current, job("env { A = mine() }"))
    theirs, mine = refusal.value.diagnostics
    assert (theirs.input, mine.input) == ("current", "desired")
    assert "quincewood" not in str(theirs)
    assert mine.source_line == "env { A = mine() }"


def test_the_desired_job_is_not_shown_with_what_the_running_one_lends_it():
    running = stored(job("vault {}"), Meta={"pack.name": "shop", "pack.path": "/quincewood"})
    running["TaskGroups"][0]["Tasks"][0]["Identities"][0]["Audience"] = ["pearwood"]
    service = 'service {\nname = "s"\ntags = ["${NOMAD_META_pack.path}"]\n}'
    desired = job(f"vault {{}}\n{service}").replace('task "app"', 'task "new"')
    shown = everything(plan(json.dumps(running), desired, show_secrets=True))
    withheld = everything(private_plan(json.dumps(running), desired))
    assert [word in shown for word in ("quincewood", "pearwood")] == [True, True]
    assert "wood" not in withheld


@pytest.mark.parametrize("place", ["name", "key", "tag of an address", "tag"])
def test_a_nodes_meta_cannot_be_read_by_having_it_filled_in(place):
    running, desired = stored(WEB), parse(WEB).job
    service = desired.groups[0].tasks[0].services[0]
    if place == "name":
        service.name = "a-${meta.rack}"
    elif place == "key":
        service.meta["a-${meta.rack}"] = "b"
    elif place == "tag of an address":
        service.tagged_addresses["a-${meta.rack}"] = "192.0.2.9"
    else:
        service.tags.append("a-${meta.rack}")
    nodes = [node("n1") | {"Meta": {"rack": "quincewood"}}]
    request = api.DiffRegistrationsRequest(
        current=job_input(json.dumps(running)),
        desired=job_input(desired),
        cluster=Cluster(
            allocations_json=json.dumps([allocation(running)]), nodes_json=json.dumps(nodes)
        ),
        show_secrets=True,
    )
    assert "a-quincewood" in answer("DiffRegistrations", request)
    request.masking.CopyFrom(PRIVATE)
    assert "quincewood" not in answer("DiffRegistrations", request)


def test_a_caller_that_is_cut_off_is_named_and_its_tag_is_not():
    caller = as_stored(template('{{ range service "quincewood.s" }}{{ end }}'))
    offering = tag("@@").replace('"shop"', '"store"')
    old, new = as_stored(offering.replace("@@", "quincewood")), offering.replace("@@", "mine")
    with Planner() as planner:
        reply = planner.call(
            "PlanUpdate",
            api.PlanUpdateRequest(
                current=old, desired=job_input(new), other_jobs=[caller], masking=PRIVATE
            ),
        )
    [finding] = reply.findings
    assert finding.message == (
        'job "store" takes the tag "(masked)" off service "s", but job "shop" still calls "s"'
    )
    assert 'template "local/conf" of task "app"' in finding.details[0]


@pytest.mark.parametrize("stray", ['a"b', 'a "b', '" "'])
def test_a_stray_quote_does_not_turn_a_value_into_prose(stray):
    message = f'env {stray} reads "quincewood" in {stray}'
    assert "quincewood" not in Masker(options=PRIVATE).sentence(message)


@pytest.mark.parametrize("name", sorted(one.parent.name for one in EXAMPLES.glob("*/before.*")))
def test_the_examples_get_the_same_verdicts_and_commands(name):
    def gist(reply):
        findings = [(one.code, one.severity, one.command) for one in reply.findings]
        changes = [(one.kind, one.effect, one.after) for one in reply.changes]
        return reply.conclusion, findings, changes, reply.runbook

    jobs = as_stored(example(name, "before")), example(name, "after")
    asked = {"submission": Submission(), "show_secrets": True}
    assert gist(private_plan(*jobs, **asked)) == gist(plan(*jobs, **asked))


def test_an_earlier_edit_is_told_of_in_the_same_words():
    shown, withheld = (upstream_edit().plan(masking=one) for one in (Masking(), PRIVATE))
    assert shown.stale_edits
    assert withheld.stale_edits == shown.stale_edits


def test_a_finding_about_the_desired_job_is_as_readable_as_ever():
    desired = template('{{ nomadVar "a b" }}')
    shown = plan(as_stored(job()), desired).findings
    assert '"~"' in shown[0].details[0]
    assert private_plan(as_stored(job()), desired).findings == shown


@pytest.mark.parametrize("fact", [one for one in unread_pb2.Fact.values() if one])
def test_the_rights_that_a_token_lacks_are_named(fact):
    unread = unread_pb2.Unread(fact=fact, cause=unread_pb2.UNREAD_CAUSE_REFUSED)
    [entry] = worded([unread])
    assert Masker(options=PRIVATE).sentence(entry.fix) == entry.fix


def constrained(attribute, operator, value):
    rule = f'attribute = "{attribute}"\noperator = "{operator}"\nvalue = "{value}"'
    return clusters.job(clusters.group(more=f"constraint {{\n{rule}\n}}"))


def on_a_node_with(meta, current, desired, masking=PRIVATE):
    nodes = [clusters.node(0, Meta={"key": meta})]
    running = [clusters.allocation(0)] if current else []
    return plan(current, desired, cluster=clusters.cluster(nodes, running), masking=masking)


@pytest.mark.parametrize("kind", ["new", "service", "system"])
@pytest.mark.parametrize(
    "test",
    [
        ("${meta.key}", "regexp", "^1a"),
        ("${meta.key}", "<", "1m"),
        ("1m", ">=", "${meta.key}"),
        ("1apple", "regexp", "${meta.key}"),
        ("${meta.key}", "semver", "< 1.0.0-m"),
    ],
    ids=" ".join,
)
def test_a_new_constraint_cannot_read_a_nodes_meta_piece_by_piece(test, kind):
    current, desired = clusters.job(clusters.group()), constrained(*test)
    if kind == "system":
        current, desired = (one.replace('"service"', '"system"') for one in (current, desired))
    jobs = None if kind == "new" else as_stored(current), desired
    met, unmet = (on_a_node_with(meta, *jobs, Masking()) for meta in ("1apple", "1pear"))
    assert met.groups[0].fit.verdict != unmet.groups[0].fit.verdict
    met, unmet = (on_a_node_with(meta, *jobs) for meta in ("1apple", "1pear"))
    assert met == unmet
    [entry] = met.not_checked
    assert entry.code == "fit-not-known"
    assert "sends a Nomad token" in entry.why


@pytest.mark.parametrize(
    ("test", "is_running"),
    [
        (("${meta.key}", "=", "2.0"), False),
        (("${meta.key}", "set_contains", "2.0"), False),
        (("${meta.key}", "version", ">= 2"), False),
        (("${meta.other}", "regexp", "."), False),
        (("${attr.cpu.arch}", "regexp", "^arm"), False),
        (("${meta.key}", "regexp", "^2"), True),
    ],
    ids=str,
)
def test_any_other_constraint_is_tested(test, is_running):
    desired = constrained(*test).replace("app:1", "app:2")
    current = as_stored(constrained(*test)) if is_running else None
    assert on_a_node_with("1.5", current, desired).groups[0].fit.verdict == FIT_VERDICT_BLOCKS


def test_a_fleet_cannot_read_a_nodes_meta_either():
    desired = {"a": constrained("${meta.key}", "regexp", "^a")}
    met, unmet = (
        fleet({}, desired, cluster=clusters.cluster([one]), masking=PRIVATE)
        for one in (clusters.node(0, Meta={"key": meta}) for meta in ("apple", "pear"))
    )
    assert met == unmet
    assert [entry.code for entry in met.not_checked] == ["fit-not-known"]


@pytest.mark.parametrize("use", ['tags = ["${KEY}"]', 'meta { a = "b-${KEY}" }', CHECK])
def test_a_service_is_not_filled_in_from_the_running_tasks_environment(use):
    """An allocation of a version that Nomad has forgotten may be updated in place."""
    service = 'service {\nname = "s"\nport = "http"\n@@\n}'
    running = stored(job('env { KEY = "quince wood" }\n' + service.replace("@@", "")), 9)
    cluster = Cluster(allocations_json=json.dumps([allocation(running, JobVersion=1)]))
    jobs = json.dumps(running), job(service.replace("@@", use))
    assert "quince" in everything(
        plan(*jobs, cluster=cluster, show_secrets=True).groups[0].registrations[0].after
    )
    assert "quince" not in everything(private_plan(*jobs, cluster=cluster))


def test_what_could_not_be_read_and_what_the_caller_assumes_are_named():
    unread = unread_pb2.Unread(fact=unread_pb2.FACT_CONFIG_ENTRIES, names=["service-router"])
    asked = {"cluster": Cluster(unread=[unread]), "assumptions": [{"message": 'see "my note"'}]}
    reply = private_plan(None, job(), **asked)
    assert '("service-router")' in reply.not_checked[0].why
    assert reply.assumptions[-1].message == 'see "my note"'


def test_an_audit_names_the_clients_that_share_an_agent():
    world = World("n1", "n2")
    world.nodes[1]["Attributes"]["unique.consul.name"] = "n1"
    world.run(WEB)
    [warning] = world.audit(masking=PRIVATE).warnings
    assert warning.message.startswith('Nomad clients "n1" and "n2" share Consul agent "n1"')


def test_show_secrets_does_not_show_a_password_in_a_name():
    check = CHECK.replace("{\n", '{\nname = "https://me:quincewood@db"\n', 1)
    service = 'service {\nname = "s"\nport = "http"\n@@\n}'
    jobs = as_stored(job(service.replace("@@", check))), job(service.replace("@@", ""))
    assert "quincewood" in everything(plan(*jobs, show_secrets=True))
    assert "quincewood" not in everything(private_plan(*jobs))
