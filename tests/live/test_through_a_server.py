"""The command line has a live server read the cluster."""

import pytest

from tests.fleet import jobs as mesh
from tests.live.changing import MANAGER
from tests.live.cluster import NOMAD_TOKEN
from tests.live.site import codes
from tests.live.test_folder import sized
from tests.rpc.running import LocalServer

ONLY_STORED = "plum-anchor-vellum"


@pytest.fixture
def live(nomad, shell, monkeypatch):
    """The flag that names a live server. The command's own machine knows of no Nomad."""
    nomad.secure()
    for text in (mesh.API, mesh.WEB, sized("mail", more=f'meta {{ relay = "{ONLY_STORED}" }}')):
        nomad.run(text, 100)
    renamed = mesh.job("api", mesh.meshed("renamed"))
    shell.write({"jobs/api.nomad.hcl": renamed, "jobs/mail.nomad.hcl": sized("mail")})
    with LocalServer(live=True) as server:
        for name in ("NOMAD_ADDR", "NOMAD_TOKEN"):
            monkeypatch.delenv(name)
        yield f"--server {server.address}"


def as_nomads_user(monkeypatch, token=NOMAD_TOKEN):
    monkeypatch.setenv("NOMAD_ADDR", "http://nomad:4646")
    monkeypatch.setenv("NOMAD_TOKEN", token)


@pytest.mark.parametrize("command", ["plan jobs/api.nomad.hcl", "plan jobs", "audit --no-consul"])
def test_the_output_is_that_of_a_reading_here(live, shell, monkeypatch, command):
    monkeypatch.setenv("NOMAD_TOKEN", MANAGER)
    there = shell.run(f"{command} {live} --send-nomad-token")
    as_nomads_user(monkeypatch, MANAGER)
    here = shell.run(command)
    assert (there.code, there.out) == (here.code, here.out)
    assert ("upstream-cut" if "plan" in command else "compared") in here.out


@pytest.mark.parametrize("nodes", ["--drain node-0", "--lose any"])
def test_a_plan_for_nodes_is_that_of_a_reading_here(live, shell, monkeypatch, nodes):
    assert shell.run(f"plan {nodes} {live}").code == 1
    monkeypatch.setenv("NOMAD_TOKEN", MANAGER)
    there = shell.run(f"plan {nodes} {live} --send-nomad-token")
    as_nomads_user(monkeypatch, MANAGER)
    assert there.out == shell.run(f"plan {nodes}").out
    assert "api › main" in there.out


def test_only_the_job_file_is_sent(live, sent):
    files = sent(f"plan jobs/mail.nomad.hcl {live}")
    assert {file.name for file in files} == {"jobs/mail.nomad.hcl"}


def test_a_cluster_that_is_named_here_is_read_here(live, nomad, shell, monkeypatch):
    as_nomads_user(monkeypatch, MANAGER)

    def tokens_used(flags):
        nomad.requests.clear()
        assert shell.run(f"plan jobs/mail.nomad.hcl {live} {flags}").code == 0
        return {one.headers["X-Nomad-Token"] for one in nomad.asked("/v1/job/mail/allocations")}

    assert (tokens_used(""), tokens_used("--server-live")) == ({MANAGER}, {NOMAD_TOKEN})


def test_stored_values_are_shown_only_for_the_users_own_token(live, shell, monkeypatch):
    monkeypatch.setenv("NOMAD_TOKEN", MANAGER)
    borrowed = shell.run(f"plan jobs/mail.nomad.hcl {live} --show-secrets")
    assert (ONLY_STORED in borrowed.out, "--send-nomad-token" in borrowed.err) == (False, True)
    own = shell.run(f"plan jobs/mail.nomad.hcl {live} --show-secrets --send-nomad-token")
    assert ONLY_STORED in own.out


def test_the_commands_own_namespace_goes_with_the_request(live, shell, monkeypatch):
    monkeypatch.setenv("NOMAD_NAMESPACE", "nowhere")
    shell.write({"new.nomad.hcl": sized("new")})
    done = shell.run(f"plan new.nomad.hcl {live}")
    assert (done.code, 'no namespace "nowhere"' in done.err) == (2, True)


def test_an_outage_behind_the_server_is_named(live, nomad, shell):
    nomad.is_down = True
    done = shell.run(f"plan jobs {live}")
    assert (done.code, "no connection to Nomad" in done.err) == (2, True)


def test_a_forgotten_version_is_warned_of(live, shell):
    shell.write({"meshplan.toml": '[target]\nnomad_version = "1.9.7"\n'})
    done = shell.run(f"plan jobs/mail.nomad.hcl {live} --format json")
    assert "as configured, but the servers run 1.11.3" in done.err
    assert "other-nomad-version" in codes(done.json, "assumptions")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--server-live", "--server-live needs --server"),
        ("--send-nomad-token", "is for a server that reads the cluster"),
        ("{live} --send-nomad-token", "needs a token in NOMAD_TOKEN"),
        ("{live} --server-live --replies saved", "--replies cannot go with --server-live"),
        ("{live} --server-live --new", "Nomad is read only for"),
        ("--server {plain} --server-live", "reads no cluster: start it with --live"),
    ],
)
def test_flags_that_contradict_each_other_are_refused(live, server, shell, flags, message):
    done = shell.run(f"plan jobs/mail.nomad.hcl {flags.format(live=live, plain=server.address)}")
    assert (done.code, done.out) == (2, "")
    assert message in done.err
