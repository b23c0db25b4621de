import os
import shutil

import pytest

from tests.cli.shell import needs_git
from tests.fleet.jobs import API, job

NEWER = API.replace("app:1", "app:2")
needs_make = pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
OWN = {"own.hcl": job("own")}


def passed_over(done):
    return {os.path.basename(one["name"]): one["code"] for one in done.json.get("passed_over", ())}


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ({"api.job": API}, {"api.job": "looks-like-a-job"}),
        ({"README.md": API, "notes": f"Try this:\n{API}", ".github/ci.yml": "nomad"}, {}),
    ],
)
def test_what_is_named(compare, edits, expected):
    done = compare(OWN | {"old.nix": "{ }"}, edits, "--format json")
    assert (done.code, passed_over(done)) == (0, expected)


@pytest.mark.parametrize("name", ["api.job", "api.nomad.tpl", "api.hcl.j2", "api.tftpl"])
def test_a_new_job_that_no_pattern_matches_is_not_checked(compare, name):
    done = compare(OWN, {name: API}, "--strict --format json")
    assert (done.code, [one["code"] for one in done.json["not_checked"]]) == (
        2,
        ["looks-like-a-job"],
    )


def test_an_untouched_job_that_no_pattern_matches_is_only_named(compare):
    done = compare(OWN | {"api.job": API}, {}, "--strict --format json")
    assert (done.code, passed_over(done)) == (0, {"api.job": "looks-like-a-job"})


def test_a_file_that_a_job_reads_is_not_passed_over(compare):
    files = {"a.hcl": job("a", top='meta {\n x = file("x.tpl")\n}'), "x.tpl": "1"}
    assert passed_over(compare(files, {"x.tpl": "2"}, "--format json")) == {}


def test_a_changed_job_outside_the_paths(compare):
    files = {"meshplan.toml": 'paths = ["jobs"]\nexclude = ["x"]', "jobs/own.hcl": job("own")}
    done = compare(files, {"api.hcl": API, "x/api.hcl": API})
    assert "api.hcl: a job that changed, outside the `paths`" in done.out
    assert "x/api.hcl" not in done.out


def test_linked_folders_are_followed_once(shell):
    for side, text in (("old", API), ("new", NEWER)):
        shell.write({f"{side}/jobs/own.hcl": job("own"), f"{side}-shared/api.hcl": text})
        for link, target in (("shared", f"../{side}-shared"), ("again", "jobs"), ("up", "..")):
            os.symlink(target, f"{side}/{link}")
    assert shell.run("plan old new --may-read .").headline == "2 jobs: 1 changed"


@needs_git
class TestGit:
    @pytest.fixture
    def bumped(self, shell):
        shell.commit({"api.hcl": API, "broken.nomad": "}"}, "lib")
        shell.commit(OWN)
        shell.commit({"api.hcl": NEWER}, "lib")
        shell.commit({})

    @pytest.mark.usefixtures("bumped")
    def test_a_submodule_is_planned(self, shell):
        done = shell.run("plan --against HEAD^")
        assert (done.code, done.headline) == (0, "3 jobs: 1 changed, 1 already broken")

    @pytest.mark.usefixtures("bumped")
    def test_a_submodule_that_is_not_there_is_never_no_change(self, shell):
        shutil.rmtree("lib")
        os.mkdir("lib")
        done = shell.run("plan --against HEAD^ --fail-on change")
        assert (done.code, done.headline) == (1, "1 job: changes that were not read")
        done = shell.run("plan --against HEAD --fail-on change")
        assert (done.code, "lib: a submodule that is not checked out" in done.out) == (0, True)

    def test_a_link_into_the_repository_is_followed_as_it_was(self, shell):
        shell.write({"prod/own.hcl": job("own"), "v1/api.hcl": API, "v2/api.hcl": NEWER})
        os.symlink("../v1", "prod/shared")
        shell.commit({})
        os.unlink("prod/shared")
        os.symlink("../v2", "prod/shared")
        assert shell.run("plan --against HEAD prod").headline == "2 jobs: 1 changed"

    def test_a_link_that_leads_outside_is_named(self, shell, monkeypatch):
        shell.write({"outside/api.hcl": API})
        shell.commit(OWN, "repository")
        monkeypatch.chdir("repository")
        os.symlink("../outside", "shared")
        done = shell.run("plan --against HEAD --fail-on change --format json")
        assert (done.code, passed_over(done)) == (1, {"shared": "linked-folder"})


class TestRenderWith:
    SOURCES = (("api.in", API.replace("app:1", "app:@TAG@")), ("tag", "1"), (".gitignore", "out"))
    FILL = "sed s/@TAG@/$(cat tag)/ api.in"

    @pytest.mark.parametrize("rest", ["> api.job", "| (mkdir -p out; cat > out/api.hcl)", ""])
    def test_the_jobs_that_it_writes_or_prints_are_planned(self, compare, rest):
        done = compare(dict(self.SOURCES), {"tag": "2"}, f"--render-with '{self.FILL} {rest}'")
        assert (done.code, done.headline) == (0, "1 job: 1 changed")
        assert '"app:1" → "app:2"' in done.out
        written = {name for _, _, names in os.walk(".") for name in names}
        assert written.isdisjoint(("api.job", "api.hcl"))

    @pytest.mark.parametrize(
        "command",
        [
            pytest.param("make jobs/api.hcl", marks=needs_make),
            "if [ tag -nt jobs/api.hcl ]; then sed s/@TAG@/$(cat tag)/ api.hcl > jobs/api.hcl; fi",
        ],
    )
    def test_a_job_that_is_committed_is_written_anew(self, compare, command):
        rules = "jobs/api.hcl: copy\n\tsed s/@TAG@/`cat $<`/ api.hcl >$@\ncopy: tag\n\tcp $< $@"
        files = {"api.hcl": dict(self.SOURCES)["api.in"], "jobs/api.hcl": API, "Makefile": rules}
        files |= {"tag": "1", "copy": "1"}
        done = compare(files, {"tag": "2"}, f"--render-with '{command}'")
        assert (done.code, '"app:1" → "app:2"' in done.out) == (0, True)

    def test_what_an_earlier_run_left_is_no_job(self, compare):
        command = "'mkdir -p out; for f in *.in; do cp $f out/$f.hcl; done'"
        edits = {"db.in": job("db"), "out/db.in.hcl": job("db")}
        done = compare({"api.in": API, ".gitignore": "out"}, edits, f"--render-with {command}")
        assert done.headline == "2 jobs: 1 added"

    def test_a_changed_job_that_it_does_not_write_is_named(self, compare):
        done = compare(dict(self.SOURCES), OWN, f"--render-with '{self.FILL}' --format json")
        assert passed_over(done) == {"own.hcl": "looks-like-a-job"}
        assert [one["code"] for one in done.json["not_checked"]] == ["looks-like-a-job"]

    @pytest.mark.parametrize("command", ["cat api.in", "cat *.in > api.nomad"])
    def test_the_source_of_a_job_is_not_named(self, compare, command):
        done = compare(
            {"api.in": API}, {"api.in": NEWER}, f"--render-with '{command}' --format json"
        )
        assert (done.code, passed_over(done)) == (0, {})

    @pytest.mark.parametrize(
        ("command", "says"),
        [
            ("echo no >&2; exit 3", "no\nmeshplan: the command of --render-with failed"),
            ("true", "wrote no job"),
        ],
    )
    def test_a_command_that_gives_no_job_is_no_pass(self, compare, command, says):
        done = compare(OWN, {}, f"--render-with '{command}'")
        assert (done.code, says in done.err) == (2, True)

    def test_it_is_never_read_from_the_repository(self, compare):
        done = compare(OWN | {"meshplan.toml": 'render_with = "true"'}, {})
        assert (done.code, "there is no key render_with" in done.err) == (2, True)
