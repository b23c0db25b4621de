import json
import re
from pathlib import Path

import pytest

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR
from meshplan.v1.input_pb2 import Masking, Target
from meshplan.v1.report_pb2 import Suppression
from meshplan_cli import config
from tests.fleet.jobs import API, job
from tests.support import EXAMPLES, example

FORMAT_1 = Path(__file__).with_name("format-1.toml")


def test_a_file_of_the_first_format_keeps_its_meaning():
    read = config.parse(FORMAT_1.read_bytes(), "top/meshplan.toml")
    assert (read.paths, read.fail_on, read.preserve_counts) == (["jobs"], "replace", True)
    assert read.target == Target(
        nomad_version="1.9.7",
        enterprise=True,
        region="eu",
        namespace="shop",
        default_priority=60,
        max_priority=200,
        identities={
            "vault": {
                "aud": ["vault.example"],
                "ttl": {"seconds": 1800},
                "env": False,
                "file": True,
            },
            "consul_service": {"aud": ["consul.io"], "ttl": {"seconds": 3600}},
            "consul_task": {"aud": ["consul.io"]},
        },
    )
    assert read.consul_datacenters == {"eu-1a": "eu", "eu-1b": "eu"}
    assert read.masking == Masking(all_env_and_templates=True, key_patterns=["^LICENCE_"])
    reason = "it moves to a managed service"
    assert read.suppressions == [
        Suppression(code="upstream-cut", reason=reason, namespace="shop", job="db-*", group="main")
    ]
    assert read.for_job("top/jobs/a/web.nomad.hcl") == config.JobSettings(
        ["top/vars/web.hcl"], {"stage": "live"}, "top/jobs/a", 12
    )
    assert read.for_job("top/web.hcl") == config.JobSettings()
    assert [read.excludes(f"top/jobs/{name}/a.hcl") for name in ("drafts", "a")] == [True, False]


def test_strict_and_severities_are_read():
    read = config.parse(b'strict = true\n[severity]\nupstream-cut = "error"', "meshplan.toml")
    assert (read.strict, read.severities) == (True, {"upstream-cut": SEVERITY_ERROR})


@pytest.mark.parametrize(
    ("patterns", "path", "expected"),
    [
        (["job[12].hcl"], "a/job2.hcl", False),
        (["jobs/*.hcl"], "jobs/a/b.hcl", False),
        (["jobs/**.hcl"], "jobs/a/b.hcl", True),
        (["jobs/*"], "jobs/a/b.hcl", True),
        (["#old"], "#old", True),
        (["./jobs"], "jobs/a/b.hcl", True),
        (["./jobs"], "a/jobs/b.hcl", False),
        (["jobs/"], "jobs/b.hcl", True),
        (["é?.hcl"], "éé.hcl", True),
        (["*.hcl"], "\udcff.hcl", True),
        (["**/a*/" * 30 + "b"], "aaa/" * 60 + "c", False),
    ],
)
def test_what_a_pattern_matches(patterns, path, expected):
    read = config.parse(f"exclude = {json.dumps(patterns)}".encode(), "meshplan.toml")
    assert read.excludes(path) is expected


@pytest.mark.parametrize(
    ("pattern", "path", "expected"),
    [
        ("job[1].hcl", "a/job[1].hcl", True),
        ("/job[1].hcl", "a/job[1].hcl", False),
        ("jobs[eu]/*.hcl", "jobs[eu]/web.hcl", True),
        ("[z-a]", "[z-a]/web.hcl", True),
        ("[z-a]", "b/web.hcl", False),
        ("job[1.hcl", "job[1.hcl", True),
        ("jobs\\", "jobs\\/web.hcl", True),
        ("a\\b c.hcl", "a\\b c.hcl", True),
        ("!web.hcl", "!web.hcl", True),
        ("!web.hcl", "web.hcl", False),
        ("a**/x", "ax", True),
        ("a**/x", "ab/x", True),
        ("a**/x", "a/b/c/x/web.hcl", True),
        ("a**/x", "b/a/x", False),
        ("a**b", "c/a/d/b", True),
        ("web.hcl/", "web.hcl", True),
    ],
)
def test_a_pattern_of_a_stored_file_keeps_its_meaning(pattern, path, expected):
    read = config.parse(f"exclude = {json.dumps([pattern])}".encode(), "meshplan.toml")
    assert read.excludes(path) is expected


def test_the_manuals_example_is_valid():
    page = (EXAMPLES.parent / "docs/configuration.md").read_text()
    blocks = re.findall(r"```toml\n(.*?)```", page, re.DOTALL)
    assert [config.parse(block.encode(), "meshplan.toml") for block in blocks]


@pytest.mark.parametrize(
    ("text", "line", "says"),
    [
        ('version = 1\nfail_no = "never"', 2, 'did you mean "fail_on"'),
        ('[target]\n\nnomad_versoin = "1"', 3, 'did you mean "nomad_version"'),
        ("[target.identities.vault]\naudience = []", 2, "no key target.identities.vault.audience"),
        ('[target.identities.vault]\nttl = "soon"', 2, "must be a duration"),
        ('[[jobs]]\nfiles = ["a"]\n[[jobs]]\nfiles = "b"', 4, "jobs[1].files must be a list"),
        ('fail_on = "always"', 1, "fail_on must be 'change'"),
        ('[[jobs]]\nfiles = ["a"]\nworking_directory = []', 3, "a folder, or a list of folders"),
        ("target = 1", 1, "target must be a table"),
        ('\n[[suppress]]\ncode = "upstream-cut"', 2, "suppress[0].reason is required"),
        ('[[suppress]]\ncode = "upstream-cut"\nreason = " "', 3, "reason is required"),
        ('[[suppress]]\ncode = "upstream-cat"\nreason = "x"', 2, 'did you mean "upstream-cut"'),
        ("[[jobs]]\nfiles = []", 2, "jobs[0].files is required"),
        ('[[jobs]]\nfiles = ["a"]\nnodes = true', 3, "nodes must be a number"),
        ('[[jobs]]\nfiles = ["a"]\nvars = { tag = 7 }', 3, "vars.tag must be a string"),
        ("[environments.a]\n[environments.b]\nfile = 1", 3, "no key environments.b.file"),
        ('[traefik]\nversion = "latest"', 2, "traefik.version must be a release of Traefik"),
        ("[traefik]\nversion = 1.7", 2, "from 2.0 on"),
        ("[traefik]\nversion = true", 2, 'traefik.version must be a version such as "3.7"'),
        ('[traefik]\nprefix = "traefik.enable=true"', 2, "traefik.prefix must be"),
        ('[traefik]\nentrypoints = ["web"]', 2, 'did you mean "entry_points"'),
        ('[traefik]\nentry_points = ["web,websecure"]', 2, "one name in each string"),
        ("[traefik]\nversion = 3\n[environments.a.traefik]\nversion = nan", 4, "must be a release"),
        ("[target]\nregion = 1.5", 2, "target.region must be a string"),
        ("strict = 1", 1, "strict must be true or false"),
        ('[severity]\nupstream-cut = "info"', 2, "must be 'warning' or 'error'"),
        ('[severity]\nupstream-cat = "error"', 2, 'did you mean "upstream-cut"'),
        ('strict = true\npaths = ["døgn"]'.encode("cp1252"), 2, "this is not UTF-8"),
        ("strict = true".encode("utf-16-le"), 1, "no byte order mark"),
        ("version = 2\nfuture = true", 1, "upgrade meshplan"),
        ("version = 1\npaths = [}", 2, "this is not TOML"),
    ],
)
def test_a_mistake_is_an_error_with_its_line(shell, text, line, says):
    shell.write({"meshplan.toml": text, "a": API})
    done = shell.run("plan a a")
    assert done.code == 2
    assert done.err.startswith(f"meshplan.toml:{line}:")
    assert says in done.err


@pytest.mark.parametrize("version", ["3", "3.1", "2.10", '"2.11.2"', '"v3.1"'])
def test_traefiks_version_is_read_as_it_is_written(version):
    read = config.parse(f"[traefik]\nversion = {version}".encode(), "meshplan.toml")
    assert read.traefik.version == version.strip('"')


def test_an_environment_replaces_single_keys_of_traefik():
    text = '[traefik]\nversion = 3\nentry_points = ["web"]\n[environments.old.traefik]\nversion = 2'
    old = config.parse(text.encode(), "meshplan.toml").in_environment("old").traefik
    assert (old.version, old.entry_points) == ("2", ["web"])


def test_every_mistake_is_reported_at_once(shell):
    shell.write({"meshplan.toml": 'paths = "a"\nfial_on = 1\n[target]\nregion = 1', "a": API})
    lines = re.findall(r"(?m)^meshplan.toml:(\d+)", shell.run("plan a a").err)
    assert lines == ["1", "2", "4"]


def test_it_is_found_from_a_subfolder_and_flags_win(shell, monkeypatch):
    settings = 'fail_on = "change"\n[target]\nnomad_version = "1.9.7"'
    shell.write({"meshplan.toml": settings, ".git/HEAD": "", "jobs/a": API})
    monkeypatch.chdir("jobs")
    done = shell.run("plan --new a")
    assert (done.code, "Nomad 1.9.7" in done.out) == (1, True)
    done = shell.run("plan --new a --fail-on error --nomad-version 1.10.0")
    assert (done.code, "Nomad 1.10.0" in done.out) == (0, True)


def test_a_copy_of_the_old_file_gets_the_new_ones_values(shell):
    old = 'variable "tag" {}\n' + API.replace("app:1", "app:${var.tag}")
    shell.write({"meshplan.toml": '[[jobs]]\nfiles = ["api.hcl"]\nvars = { tag = "7" }'})
    shell.write({"api.hcl": old.replace("app:", "next:")})
    assert '"app:7" → "next:7"' in shell.run("plan - api.hcl", stdin=old).out


def test_a_suppressed_finding_trips_no_gate_and_stays_in_sight(shell):
    shell.write({side: example("upstream-port", side) for side in ("before", "after")})
    settings = '[[suppress]]\ncode = "stale-upstream-address"\nreason = "restarted by hand"\n'
    shell.write({"meshplan.toml": settings + 'group = "store*"'})
    for form in ("text", "markdown", "json"):
        done = shell.run(f"plan before after --format {form}")
        assert (done.code, "restarted by hand" in done.out) == (0, True)
    # GitHub would show it on its line, whatever it were marked as.
    assert "stale-upstream-address" not in shell.run("plan before after --format sarif").out
    shell.write({"meshplan.toml": settings + 'group = "catalog"'})
    assert shell.run("plan before after").code == 1


def test_extra_secret_patterns_hold_in_plans_and_errors(shell):
    shell.write({"meshplan.toml": '[secrets]\nkey_patterns = ["^pin$"]', "old": job("a")})
    shell.write({"new": job("a", top='meta {\n pin = "40411"\n}')})
    shell.write({"bad": job("a", top='meta {\n pin = "40411" +\n}')})
    assert "40411" in shell.run("plan old new --show-secrets").out
    for line in ("plan old new", "plan old bad", "validate bad", "parse bad"):
        assert "40411" not in "".join(shell.run(line)[1:])
