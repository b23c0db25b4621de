"""A random value, planted through each origin in each kind of free text, reaches no output.

No name or shape marks these values as secret, so only their origin can hide them.
"""

import base64
import json
import random
import string

import pytest

from tests.audit.world import UNKNOWN_SERVICE, WEB, World
from tests.cli.shell import needs_git
from tests.cli.test_terraform import resource
from tests.live.cluster import ENVIRONMENT

pytestmark = needs_git

# Where a line goes in the frame, and the line. `@@` is the expression that gives the value.
FREE_TEXTS = {
    "env": ("task", "env {\nSETTING = @@\n}"),
    "env, inside a URL": ("task", 'env {\nSETTING = "https://api.test/v1/${@@}?page=2"\n}'),
    "env, in JSON": ("task", "env {\nSETTING = jsonencode({ mode = @@ })\n}"),
    "env, encoded": ("task", "env {\nSETTING = base64encode(@@)\n}"),
    "env, in capitals": ("task", "env {\nSETTING = upper(@@)\n}"),
    "job meta": ("job", "meta {\nnote = @@\n}"),
    "meta, through a tag": (
        "group",
        'meta {\nnote = @@\n}\nservice {\nname = "b"\ntags = ["n${NOMAD_META_note}"]\n}',
    ),
    "constraint": ("group", 'constraint {\nattribute = "${meta.rack}"\nvalue = @@\n}'),
    "argument": ("config", 'args = ["serve", @@]'),
    "script": ("config", 'args = ["-c", "serve --mode=${@@} && true"]'),
    "command": ("config", "command = @@"),
    "label": ("config", "labels {\nnote = @@\n}"),
    "volume path": ("config", 'volumes = ["local/${@@}:/data"]'),
    "value that Docker refuses": ("config", "cap_add = [@@]"),
    "user": ("task", "user = @@"),
    "template": ("task", 'template {\ndestination = "local/a"\ndata = "a = 1\\nb = ${@@}\\n"\n}'),
    "broken template": ("task", 'template {\ndestination = "local/a"\ndata = "{{ ${@@} }}"\n}'),
    "artifact": ("task", 'artifact {\nsource = "https://files.test/${@@}/a.zip"\n}'),
    "tag": ("service", 'tags = ["route=${@@}"]'),
    "service meta": ("service", "meta {\nnote = @@\n}"),
    "check path": ("check", 'path = "/up/${@@}"'),
    "exposed check": ("check", 'path = "/up/${@@}"\nexpose = true\nname = "up"'),
    "check header": ("check", 'path = "/"\nheader {\nX-Note = [@@]\n}'),
    "proxy config": ("proxy", "config {\nnote = @@\n}"),
}
FRAME = """variable "given" { default = "" }
job "web" {
@job
group "web" {
@group
network {
mode = "bridge"
port "http" {}
}
service {
name = "web"
port = "8080"
@service
check {
type = "http"
port = "http"
interval = "9s"
timeout = "2s"
@check
}
connect {
sidecar_service {
proxy {
@proxy
}
}
}
}
task "app" {
driver = "docker"
config {
image = "app:1"
@config
}
@task
}
}
}
"""
FORMATS = ("text", "markdown", "sarif")
AGAINST = "plan --against HEAD"


def job(kind=None, expression=""):
    slot, text = FREE_TEXTS[kind] if kind else ("", "")
    slots = {"@check": 'path = "/"', f"@{slot}": text.replace("@@", expression)}
    return "\n".join(slots.get(one, "" if one[0] == "@" else one) for one in FRAME.splitlines())


def random_value(chance):
    def run(alphabet, length):
        return "".join(chance.choices(alphabet, k=length))

    return chance.choice(
        [
            run(string.ascii_lowercase, 10),
            "-".join(run(string.ascii_lowercase, 7) for _ in range(3)),
            run("abcdef", 8) + run("0123456789abcdef", 24),
            run("123456789", 9),
        ]
    )


class Origins:
    """Each method plants the value, and returns the commands that would show it."""

    def __init__(self, shell, site, monkeypatch, kind, value):
        self.shell, self.site, self.monkeypatch = shell, site, monkeypatch
        self.kind, self.value, self.literal = kind, value, job(kind, json.dumps(value))
        shell.commit({"web.hcl": job(), ".gitignore": "private*"}, "repository")
        monkeypatch.chdir("repository")

    def flag(self):
        return self._through("var.given", f"-var given={self.value}")

    def environment(self):
        self.monkeypatch.setenv("NOMAD_VAR_given", self.value)
        return self._through("var.given")

    def ignored_var_file(self):
        self.shell.write({"private.vars": f'given = "{self.value}"'})
        return self._through("var.given", "-var-file private.vars")

    def ignored_file(self):
        self.shell.write({"private.json": json.dumps({"a": self.value})})
        return self._through('jsondecode(file("private.json")).a')

    def untracked_file(self):
        self.shell.write({"new.txt": self.value})
        return self._through('file("new.txt")')

    def outside_file(self):
        self.shell.write({"../outside": self.value})
        return self._through('file("../outside")', "--may-read ..")

    def generator(self):
        self.shell.commit({"web.hcl": None, "web.in": job(self.kind, '"old"')})
        self.shell.write({"web.in": job(self.kind, '"HOLE"')})
        self.monkeypatch.setenv("FILLING", self.value)
        return [f"""{AGAINST} --render-with 'sed "s/HOLE/$FILLING/" web.in >web.hcl'"""]

    def terraform_variable(self):
        after = {"jobspec": job(self.kind, "var.given"), "hcl2": [{"vars": {"given": self.value}}]}
        return self._terraform(after, {"hcl2": [{"vars": True}]})

    def terraform_jobspec(self):
        return self._terraform(self.literal, {"jobspec": True})

    def cluster(self):
        self.site.run(self.literal)
        self.shell.write({"edited.hcl": job(self.kind, '"new"')})
        return ["plan edited.hcl", "plan --live web.hcl"]

    def _through(self, expression, flags=""):
        self.site.run(job())
        self.shell.write({"web.hcl": job(self.kind, expression)})
        commands = (AGAINST, "plan web.hcl", "validate web.hcl", "registrations web.hcl")
        return [f"{command} {flags}" for command in commands]

    def _terraform(self, after, mark):
        change = resource("update", job(), after, marks={"after_sensitive": mark})
        whole = {"format_version": "1.2", "planned_values": {}, "resource_changes": [change]}
        self.shell.write({"private.json": json.dumps(whole)})
        return ["plan --terraform private.json"]


ORIGINS = [name for name in vars(Origins) if not name.startswith("_")]


def traces(value):
    """The value's words, in each form that a job above gives them."""
    return [*value.split("-"), base64.b64encode(value.encode()).decode().lower()[:12]]


def shows(done, value):
    said = (done.out + done.err).lower()
    return any(trace in said for trace in traces(value))


@pytest.mark.parametrize("origin", ORIGINS)
@pytest.mark.parametrize("kind", FREE_TEXTS)
def test_no_output_shows_it(shell, site, monkeypatch, origin, kind):
    chance = random.Random(f"{origin} {kind}")
    value = random_value(chance)
    commands = getattr(Origins(shell, site, monkeypatch, kind, value), origin)()
    assert shows(shell.run(f"{commands[0]} --format json --show-secrets"), value)
    # Every format is made from the reply, which JSON shows whole. One more is tried by chance.
    lines = [f"{command} --format json" for command in commands]
    for line in (*lines, f"{commands[0]} --format {chance.choice(FORMATS)}"):
        done = shell.run(line)
        assert done.code < 2, done.err
        assert not shows(done, value), done.out + done.err


@pytest.mark.parametrize("kind", [kind for kind in FREE_TEXTS if kind != "env, encoded"])
def test_the_same_value_is_shown_if_the_job_has_it(shell, kind):
    value = random_value(random.Random(kind))
    shell.write({"old.hcl": job(), "new.hcl": job(kind, json.dumps(value))})
    assert shows(shell.run("plan old.hcl new.hcl --format json"), value)


@pytest.mark.parametrize("field", ["Tags", "Meta"])
@pytest.mark.parametrize("form", ["text", "json"])
def test_no_audit_shows_what_only_consul_holds(shell, site, monkeypatch, field, form):
    value, world = random_value(random.Random(field + form)), World("n1")
    world.run(WEB)
    planted = {"Tags": [f"route={value}"], "Meta": {"note": value}}[field]
    world.plant(UNKNOWN_SERVICE, **{field: planted})
    for service in world.services.values():
        service[field] = planted
    site.nomad, site.consul = world.replies()["nomad"], world.replies()["consul"]
    monkeypatch.setenv("CONSUL_HTTP_ADDR", ENVIRONMENT["CONSUL_HTTP_ADDR"])
    for more, is_shown in (("--show-secrets", True), ("", False)):
        done = shell.run(f"audit --format={form} --confirm-after=0.01 {more}")
        assert (done.code, value in done.out + done.err) == (1, is_shown)
