"""What a live plan says of the variables, keys and secrets that a job reads."""

import json
from pathlib import Path

import pytest

from meshplan import Planner
from meshplan_server.reader.lookups import asking
from tests.live.changing import MANAGER, NARROW, Served
from tests.live.cluster import refusal, status
from tests.live.site import ageless, codes
from tests.live.stores import ROLE, VARIABLES, VAULT_TOKEN, Stores, granting, reading
from tests.support import job_input

FINE, FAILS, WRONG, LOGIN = "", "lookup-fails", "lookup-gives-nothing", "vault-login-fails"
NOT_KNOWN, FIELDS = "lookup-not-known", "fields-not-known"
STRICT = {"template": "error_on_missing_key = true"}


def secret(action, path="secret/data/default/web/db"):
    return f'{{{{ with secret "{path}" }}}}{action}{{{{ end }}}}'


def block(path, name, config='config { engine = "kv_v2" }', provider="vault"):
    text = f'secret "s" {{\nprovider = "{provider}"\npath = "{path}"\n{config}\n}}\n'
    return {"task": text + f'env {{ A = "${{secret.s.{name}}}" }}'}


def set_again(opening):
    return '{{ $k := "app/port" }}{{ ' + opening + ' }}{{ $k = "absent" }}{{ end }}{{ key $k }}'


def prestart(*args):
    config = f'config {{\nimage = "init:1"\nargs = {json.dumps(args)}\n}}'
    task = f'driver = "docker"\nlifecycle {{ hook = "prestart" }}\n{config}'
    return {"group": f'task "init" {{\n{task}\n}}'}


# The template, the other parts of the job, the code that the plan gives, and words that it has.
CASES = [
    ('{{ key "/app/port" }}{{ keyOrDefault "absent" "1" }}{{ ls "absent" }}', {}, FINE, ""),
    ('{{ key "app/db/host" }}', {}, FAILS, 'did you mean "app/db/hostname"'),
    ('{{ key "ap/port" }}', {}, FAILS, 'did you mean "app/port"'),
    ('{{ key "app/db" }}', {}, FAILS, "does not exist"),
    ('{{ safeLs "absent" }}', {}, FAILS, "there are none"),
    ('{{ safeLs "app" }}{{ safeLs "app/po" }}{{ safeLs "app/db/" }}', {}, FINE, ""),
    ('{{ safeLs "deep" }}', {}, FAILS, "there are none"),
    ('{{ safeTree "deep" }}', {}, FINE, ""),
    ('{{ keyOrDefault "app/port@dc2" "1" }}', {}, FAILS, 'datacenter "dc2"'),
    ('{{ range service "db@east" }}{{ end }}', {}, FAILS, 'datacenter "east"'),
    ('{{ if keyExists "absent" }}{{ key "other" }}{{ end }}', {}, FINE, ""),
    ('{{ if keyExists "flags/tls" }}{{ key "other" }}{{ end }}', {}, FAILS, '"other"'),
    ('{{ if eq (keyOrDefault "absent" "a") "b" }}{{ key "other" }}{{ end }}', {}, FINE, ""),
    ('{{ if eq (key "flags/tls") "on" }}{{ key "other" }}{{ end }}', {}, NOT_KNOWN, '"other"'),
    ('{{ if eq (key "flags/tls") "on" }}{{ key "app/port" }}{{ end }}', {}, FINE, ""),
    ('{{ if and (env "NOMAD_META_a") (key "other") }}{{ end }}', {}, FINE, ""),
    ('{{ key (printf "%s/port" (env "NOMAD_TASK_NAME")) }}', {}, FINE, ""),
    ('{{ $k := env "NOMAD_NAMESPACE" }}{{ key $k }}', {}, FAILS, '"default"'),
    ('{{ key (env "K") }}', {"task": 'env { K = "${NOMAD_JOB_NAME}/a" }'}, FAILS, '"web/a"'),
    ('{{ key (env "K") }}', {"task": 'env { K = "${NOMAD_ALLOC_ID}/a" }'}, NOT_KNOWN, ""),
    (set_again('if env "RELEASE"'), {"task": 'env { RELEASE = "a" }'}, FAILS, '"absent"'),
    (set_again('if env "NOMAD_META_a"'), {}, FINE, ""),
    (set_again('if key "flags/tls"'), {}, NOT_KNOWN, ""),
    (set_again('range ls "flags"'), {}, NOT_KNOWN, ""),
    ('{{ key (env "node.unique.name") }}', {}, NOT_KNOWN, "worked out only when"),
    ('{{ key "app/../../snapshot" }}', {}, NOT_KNOWN, "a URL would change"),
    ('{{ key "app/port?ns=other" }}', {}, NOT_KNOWN, "other than the default"),
    ('{{ key "app/port" }}', {}, FINE, "assumed: the tasks' own Consul tokens may read"),
    ("", {"task": 'template {\nsource = "/a"\ndestination = "b"\n}'}, NOT_KNOWN, "not in the job"),
    ('{{ key "absent" }}', {"group": "count = 0"}, FAILS, "warning[lookup-fails]"),
    ('{{ key "app/new" }}', prestart("migrate"), FAILS, "warning[lookup-fails]"),
    ('{{ key "app/new" }}', prestart("kv", "put", "app/new"), NOT_KNOWN, 'task "init" names it'),
    ('{{ with nomadVar "nomad/jobs/web" }}{{ .Tuples }}{{ end }}', {}, FINE, ""),
    ('{{ with nomadVar "nomad/jobs/web" }}{{ .user }}{{ end }}', {}, FIELDS, '"user"'),
    ('{{ with nomadVar "nomad/jobs/web" }}{{ or .user "a" }}{{ end }}', {}, FINE, ""),
    ('{{ nomadVar "nomad/jobs/wbe" }}', {}, FAILS, "does not exist"),
    ('{{ nomadVar "common/smpt" }}', {}, FAILS, 'did you mean "common/smtp"'),
    ('{{ nomadVar "nomad/jobs/web/main" }}', {}, FAILS, '"nomad/jobs/web/main@staging"'),
    ('{{ nomadVar "common/smtp" }}', {}, FAILS, "no policy lets the task read"),
    ('{{ nomadVarExists "absent" }}', {}, FAILS, "no policy lets the task read"),
    ('{{ nomadVarList "common" }}', {}, WRONG, "the list is empty"),
    ('{{ nomadVarList "nomad/jobs" }}', {}, FINE, ""),
    ("", block("nomad/jobs/web/main", "a", "", "nomad"), FAILS, 'secret "s" of task "app"'),
    (
        secret("{{ .Data.data.user }}{{ .Data.data.tls.key }}{{ .Data.metadata.version }}"),
        {},
        FINE,
        "",
    ),
    (secret("{{ .Data.data.user }}", "secret/default/web/db"), {}, FINE, ""),
    (secret("", "secret/default/web/dbs"), {}, FAILS, 'did you mean "secret/default/web/db"'),
    (secret("", "secret/data/default/web/gone"), {}, FAILS, "has been deleted"),
    (secret("{{ .Data.data.user }}", "secret/default/web/destroyed"), {}, FAILS, "destroyed"),
    (secret("{{ range .Data.data }}{{ end }}", "secret/default/web/destroyed"), {}, WRONG, ""),
    ("", block("secret/default/web/destroyed", "user"), WRONG, "destroyed"),
    (secret("", "secrets/data/default/web/db"), {}, FAILS, 'mean "secret/data/default/web/db"'),
    (secret("", "secret/default/billing/db"), {}, FAILS, 'on "secret/data/default/billing/db"'),
    (secret("{{ .Data.data.usr }}"), {}, WRONG, 'did you mean "user"'),
    (secret("{{ with .Data.data }}{{ .usr }}{{ end }}"), {}, WRONG, '"usr"'),
    (secret('{{ $d := .Data.data }}{{ index $d "usr" }}'), STRICT, WRONG, '"usr"'),
    (secret("{{ .Data.data.usr }}"), STRICT, FAILS, '"usr"'),
    (secret("{{ .Data.data.usr | toUpper }}"), {}, FAILS, '"usr"'),
    (secret("{{ .Data.data.tsl.key }}"), {}, FAILS, 'did you mean "tls"'),
    (secret("{{ if .Data.data.usr }}{{ .Data.data.usr | toUpper }}{{ end }}"), {}, FINE, ""),
    (secret('{{ .Data.data.usr | sprig_default "a" }}'), {}, FINE, ""),
    (secret("{{ .Data.user }}"), {}, WRONG, "as if its engine were KV v1"),
    (secret("{{ range $k, $v := .Data }}{{ end }}"), {}, WRONG, "as if its engine were KV v1"),
    (secret("{{ range $k, $v := .Data.data }}{{ end }}"), {}, FINE, ""),
    (secret("{{ .Data.data.user.name }}"), {}, FAILS, "holds no fields"),
    (secret("{{ .Data.user }}", "team/old/bank/login"), {}, FIELDS, '"user"'),
    (secret("{{ .Data.data.user }}", "team/old/bank/login"), {}, FIELDS, "write .Data in place"),
    (secret("", "team/old/data/bank/login"), {}, FAILS, 'did you mean "team/old/bank/login"'),
    (secret("", "database/creds/web"), {}, NOT_KNOWN, "could make a secret"),
    (secret("", "database/creds/other"), {}, FAILS, "do not let the task read"),
    (secret("", "pki/cert/ca"), {}, NOT_KNOWN, "could make a secret"),
    ('{{ pkiCert "pki/issue/web" "common_name=a" }}', {}, FAILS, "do not let the task update"),
    ('{{ secrets "secret/default" }}', {}, FAILS, 'list on "secret/metadata/default"'),
    (secret("", "secret/data/../../database/creds/web"), {}, NOT_KNOWN, "a URL would change"),
    (secret(""), {"vault": 'vault { role = "task" }'}, LOGIN, 'did you mean "tasks"'),
    (secret(""), {"vault": 'vault { role = "../../database/creds/web" }'}, LOGIN, "not exist"),
    (secret(""), {"vault": "", "group": 'vault { role = "Pics0023-Role" }'}, LOGIN, "Pics0023"),
    (secret(""), {"vault": 'vault { role = "payments" }'}, LOGIN, '"nomad_job_id"'),
    ("", block("secret/default/web/db", "user"), FINE, ""),
    ("", block("secret/default/web/db", "usr"), WRONG, "stays in the text"),
    ("", block("secret/default/web/db", "user", ""), WRONG, 'set engine = "kv_v2"'),
    ("", block("secret/default/web/odd", "db-user"), FAILS, 'the field is "db-user"'),
]


@pytest.fixture
def stores(site, monkeypatch):
    for name, value in VARIABLES.items():
        monkeypatch.setenv(name, value)
    site.nomad["/v1/acl/token/self"] = {"Type": "management"}
    return Stores(site)


def said(reply):
    """The codes of the warnings, the errors and the entries of `not_checked`."""
    alarms = [one for one in reply.get("findings", ()) if one["severity"] != "SEVERITY_INFO"]
    return {one["code"] for one in alarms} | codes(reply, "not_checked")


def planned(shell, text, flags=""):
    shell.write({"web.nomad.hcl": text})
    return shell.run(f"plan web.nomad.hcl --format json {flags}").json


def hosts(site):
    return {request.url.host for request in site.requests}


@pytest.mark.parametrize(("data", "parts", "code", "words"), CASES)
def test_one_lookup(stores, shell, data, parts, code, words):
    assert said(planned(shell, reading(data, **parts))) == {code} - {FINE}
    assert words in shell.run("plan web.nomad.hcl").out


def test_a_snapshot_and_a_folder_give_the_same_findings(stores, site, shell):
    assert shell.run("snapshot saved").err == ""
    for data, parts, _, _ in CASES:
        live = ageless(planned(shell, reading(data, **parts)))
        folder = shell.run("plan --live web.nomad.hcl --format json").json
        assert folder["jobs"][0]["plan"].get("findings") == live.get("findings")
        site.requests.clear()
        assert ageless(shell.run("plan web.nomad.hcl --format json --replies saved").json) == live
        assert site.requests == []
    saved = "".join(file.read_text() for file in Path("saved/vault").iterdir())
    assert "default_role" in saved
    assert "not-saved" not in saved


def test_what_a_snapshot_had_no_room_for_is_not_called_missing(stores, shell, monkeypatch):
    monkeypatch.setattr(asking, "MOST_SAVED", 1)
    assert "more than 1 folders" in shell.run("snapshot saved").err
    reply = planned(shell, reading('{{ key "app/db/host" }}' + secret("")), "--replies saved")
    assert said(reply) == {"keys-not-read", "vault-not-read"}


def test_a_path_too_long_for_a_file_name_is_saved(stores, shell):
    stores.keys.append(f"{'k' * 300}/port")
    text = reading(f'{{{{ key "{stores.keys[-1]}" }}}}')
    assert said(planned(shell, text, "--save-replies saved")) == set()
    assert said(planned(shell, text, "--replies saved")) == set()


def test_a_policy_of_the_job_lets_its_task_read(stores, site, shell):
    paths = [{"PathSpec": "common/*", "Capabilities": ["read"]}]
    rules = {"Namespaces": [{"Name": "default", "Variables": {"Paths": paths}}]}
    others = [{"Name": "a", "JobACL": None}, {"Name": "b", "JobACL": {"Namespace": "other"}}]
    site.nomad["/v1/acl/policies"] = [*others, {"Name": "p"}]  # only the last needs to be read
    for to, codes_given in (
        ({}, set()),
        ({"JobID": "web", "Group": "main"}, set()),
        ({"JobID": "web", "Group": "main", "Task": "other"}, {FAILS}),
        ({"JobID": "web", "Namespace": "staging"}, {FAILS}),
    ):
        site.nomad["/v1/acl/policy/p"] = {
            "RulesJSON": rules,
            "JobACL": {"Namespace": "default"} | to,
        }
        assert said(planned(shell, reading('{{ nomadVar "common/smtp" }}'))) == codes_given


def test_the_policies_of_the_jobs_entity_and_of_its_groups_count(stores, site, shell):
    alias = {"name": "web", "mount_accessor": "jwt_1", "canonical_id": "e"}
    site.vault["/v1/identity/entity-alias/id"] = {"data": {"key_info": {"a": alias}}}
    site.vault["/v1/identity/entity/id/e"] = entity = {"data": {"group_ids": ["g"]}}
    site.vault["/v1/identity/group/id/g"] = {"data": {"policies": ["billing"]}}
    stores.policies["billing"] = granting("secret/data/default/billing/*")
    text = reading(secret("", "secret/default/billing/db"))
    assert said(planned(shell, text)) == set()
    entity["data"]["disabled"] = True
    assert said(planned(shell, text)) == {LOGIN}


@pytest.mark.parametrize(
    ("settings", "code"),
    [
        ({"bound_claims": {"/nomad_task": ["a", "app"]}}, FINE),
        ({"bound_claims": {"nomad_job_id": "w*"}}, LOGIN),
        ({"bound_claims": {"nomad_job_id": "w*"}, "bound_claims_type": "glob"}, FINE),
        ({"bound_claims": {"nomad_job": "web"}}, LOGIN),
        ({"bound_claims": {"/extra_claims/team": "a"}}, NOT_KNOWN),
        ({"bound_subject": "global:default:web:main:app:vault_default"}, FINE),
        ({"bound_audiences": ["other"]}, NOT_KNOWN),  # the servers' own audience was not read
        ({"token_no_default_policy": True}, NOT_KNOWN),
    ],
)
def test_a_role_admits_a_task_by_its_claims(stores, shell, settings, code):
    stores.roles["tasks"] = ROLE | settings
    assert said(planned(shell, reading("a"))) == {code} - {FINE}


@pytest.mark.parametrize(
    ("refused", "path", "code", "right"),
    [
        ("secret/", "secret/default/web/absent", "vault-not-read", "MOUNT/subkeys/*"),
        ("secret/subkeys", "secret/default/web/db", "vault-not-read", "MOUNT/subkeys/*"),
        ("secret/subkeys", "secret/default/web/gone", FAILS, "deleted"),
        ("secret/metadata", "secret/default/web/absent", FAILS, "does not exist"),
        ("secret/metadata", "secret/default/web/destroyed", "vault-not-read", "MOUNT/metadata/*"),
        ("sys/mounts", "other/data/a", FAILS, "do not let the task read"),
        ("auth/", "secret/default/billing/db", "vault-roles-not-read", "auth/METHOD/config"),
        ("identity/", "secret/default/billing/db", "vault-policies-not-read", "identity/"),
        ("sys/policies", "secret/default/billing/db", "vault-policies-not-read", "sys/policies"),
    ],
)
def test_a_vault_token_that_lacks_a_right(stores, shell, refused, path, code, right):
    stores.refused = (refused,)
    assert said(planned(shell, reading(secret("", path)))) == {code}
    assert right in shell.run("plan web.nomad.hcl").out


def test_a_rule_for_the_metadata_of_an_entity_that_does_not_exist_is_dropped(stores, shell):
    stores.policies["tasks"] = granting("secret/data/default/{{identity.entity.metadata.app}}/db")
    assert said(planned(shell, reading(secret("")))) == {FAILS}


def test_a_rule_for_the_very_folder_decides_a_list(stores, shell):
    stores.policies["tasks"] = granting("team/old/*", capability="list")
    text = reading('{{ secrets "team/old/bank/" }}')
    assert said(planned(shell, text)) == set()
    stores.policies["default"] = granting("team/old/bank", capability="deny")
    assert said(planned(shell, text)) == {FAILS}


def test_a_vault_with_no_endpoint_for_fields_calls_no_secret_missing(stores, site, shell):
    site.vault["/v1/secret/subkeys/default/web/db"] = status(404, '{"errors":["unsupported path"]}')
    assert said(planned(shell, reading(secret("{{ .Data.data.user }}")))) == {"vault-not-read"}


def test_an_empty_list_from_a_blind_nomad_token_proves_nothing(stores, site, shell):
    site.grant(**{"*": ["read-job", "list-jobs"]})
    text = reading('{{ nomadVar "nomad/jobs/web/main/app" }}')
    assert said(planned(shell, text)) == {"variables-not-read"}
    [rule] = site.nomad["/v1/acl/policy/p"]["RulesJSON"]["Namespaces"]
    rule["Variables"] = {"Paths": [{"PathSpec": "*", "Capabilities": ["list"]}]}
    assert said(planned(shell, text)) == {FAILS}
    assert said(planned(shell, reading('{{ nomadVar "common/smtp" }}'))) == {
        "job-policies-not-read"
    }


@pytest.mark.parametrize(
    ("rules", "code"),
    [
        ('key_prefix "" { policy = "read" }', FAILS),
        ('{"key_prefix": {"app/": {"policy": "list"}}}', FAILS),
        ('key_prefix "" { policy = "deny" }\nkey "app/absent" { policy = "read" }', FAILS),
        (
            'key_prefix "" { policy = "read" }\nkey_prefix "app" { policy = "deny" }',
            "keys-not-read",
        ),
        ('key_prefix "other/" { policy = "read" }', "keys-not-read"),
        (None, "keys-not-read"),
    ],
)
def test_a_key_is_missing_only_if_consul_would_show_it(stores, site, shell, rules, code):
    site.consul["/v1/acl/token/self"] = {"Roles": [{"ID": "r"}]}
    site.consul["/v1/acl/role/r"] = {"Policies": [{"ID": "p"}]}
    site.consul["/v1/acl/policy/p"] = {"Rules": rules} if rules else refusal
    assert said(planned(shell, reading('{{ key "app/absent" }}'))) == {code}


def test_a_key_that_only_one_datacenter_has_is_no_error(stores, site, shell):
    site.consul["/v1/catalog/datacenters"] = ["dc1", "dc2"]
    site.consul["/v1/kv/app/"] = lambda asked: ["app/port"] * (asked.url.params["dc"] == "dc2")
    text = reading('{{ key "app/port" }}')
    assert said(planned(shell, text)) == {NOT_KNOWN}
    for node in site.nodes:
        node["Attributes"]["consul.datacenter"] = "dc1"
    assert said(planned(shell, text)) == {FAILS}


def test_a_read_that_the_running_job_makes_counts_only_if_it_will_fail(stores, site, shell):
    old = '{{ with nomadVar "nomad/jobs/web" }}{{ .user }}{{ end }}{{ key "app/port" }}'
    site.run(reading(old))
    assert said(planned(shell, reading(old, version=2))) == set()
    assert said(planned(shell, reading(old.replace("user", "name")))) == {FIELDS}

    stores.keys.remove("app/port")
    assert said(planned(shell, reading(old, version=2))) == {FAILS}
    in_place = planned(shell, reading(old, group="restart { attempts = 5 }"))
    assert (FAILS in said(in_place), codes(in_place, "preexisting")) == (False, {FAILS})


def test_a_group_that_runs_nothing_proves_no_read(stores, site, shell):
    text = '{{ with nomadVar "nomad/jobs/web" }}{{ .user }}{{ end }}'
    site.run(reading(text, group="count = 0"))
    assert said(planned(shell, reading(text, group="count = 1"))) == {FIELDS}


def test_consul_and_vault_are_asked_only_where_they_are_named(stores, site, shell, monkeypatch):
    planned(shell, reading("a", vault=""))
    shell.run("plan --stop web.nomad.hcl")
    assert "vault" not in hosts(site)
    monkeypatch.delenv("VAULT_ADDR")
    monkeypatch.delenv("CONSUL_HTTP_ADDR")
    site.requests.clear()
    reply = planned(shell, reading('{{ key "app/port" }}' + secret("")))
    assert (said(reply), hosts(site)) == ({"keys-not-read", "vault-not-read"}, {"nomad"})


def test_vault_is_read_with_the_settings_of_its_command(stores, site, shell, monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    monkeypatch.setenv("VAULT_NAMESPACE", "team")
    Path(".vault-token").write_text("from-the-file\n")
    for token in (VAULT_TOKEN, "from-the-file"):
        site.requests.clear()
        planned(shell, reading(secret("")))
        monkeypatch.delenv("VAULT_TOKEN", raising=False)
        sent = {
            (one.url.host, one.headers.get("X-Vault-Token"), one.headers.get("X-Vault-Namespace"))
            for one in site.requests
        }
        assert sent == {("nomad", None, None), ("consul", None, None), ("vault", token, "team")}


def test_a_vault_token_is_not_sent_without_tls(stores, site, shell, monkeypatch):
    for name in ("MESHPLAN_ALLOW_PLAINTEXT_TOKEN", "NOMAD_TOKEN"):
        monkeypatch.delenv(name)
    shell.write({"web.nomad.hcl": reading(secret(""))})
    done = shell.run("plan web.nomad.hcl")
    assert (done.code, "VAULT_ADDR" in done.err, "vault" in hosts(site)) == (2, True, False)


def test_a_value_from_a_flag_is_withheld_in_a_path(stores, shell):
    data = '{{ key (printf "app/%s" (env "PART")) }}'
    shell.write({"a.hcl": 'variable "v" {}\n' + reading(data, task="env { PART = var.v }")})
    stores.keys.append("app/plum-anchor-vellum2")
    for output in ("text", "json", "markdown", "sarif"):
        done = shell.run(f"plan a.hcl -var v=plum-anchor-vellum --format {output}")
        assert (done.code, "vellum" in done.out) == (1, False)


def test_a_program_in_process_gets_the_same_error(stores):
    reply = Planner(live=True).plan_update(desired=job_input(reading('{{ key "a" }}')), live=True)
    assert [one.code for one in reply.findings] == [FAILS]


@pytest.mark.parametrize("token", [None, MANAGER, NARROW])
def test_a_server_gives_other_names_only_to_a_wide_token(nomad, monkeypatch, token):
    for name, value in VARIABLES.items():
        monkeypatch.setenv(name, value)
    Stores(nomad)
    nomad.secure()
    job = job_input(reading('{{ key "app/db/host" }}' + secret("{{ .Data.data.usr }}")))
    with Served() as served:
        reply = served.with_nomad_token(token).plan_update(desired=job, live=True)
    found = {one.code for one in reply.findings} & {FAILS, WRONG}
    assert found == (set() if token == NARROW else {FAILS, WRONG})
    assert ("vault" in hosts(nomad)) == (token != NARROW)
    for name in ("hostname", r"\"user\""):
        assert (name in str(reply)) == (token == MANAGER)
    assert "app/db/host" in str(reply)
