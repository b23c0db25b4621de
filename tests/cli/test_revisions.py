"""What `--against` makes of its argument, and of Windows' paths."""

import ntpath
import os
from types import SimpleNamespace

import pytest

from meshplan._files import DiskFolder, read_file
from meshplan_cli import paths
from meshplan_cli.repository import filters, git, git_commands, listing, trees
from tests.cli.shell import needs_git
from tests.fleet.jobs import API

pytestmark = needs_git


@pytest.mark.parametrize(
    ("reference", "said"),
    [
        ("mian", 'git has no revision "mian"\n'),
        ("mian...", 'git has no revision "mian"\n'),
        ("main..HEAD", "is a range"),
        ("main...HEAD", "is a range"),
        ("apart...", '"apart" and HEAD have no commit in common\n'),
    ],
)
def test_a_bad_revision_is_not_blamed_on_a_shallow_clone(shell, reference, said):
    shell.commit({"api.hcl": API})
    for line in ("checkout -q --orphan apart", "commit -qm other", "checkout -q main"):
        shell.git(line)
    done = shell.run(f"plan --against {reference}")
    assert (done.code, said in done.err, "shallow" in done.err) == (2, True, False)


def test_a_shallow_clone_is_named(shell, tmp_path, monkeypatch):
    shell.commit({"api.hcl": API}, "whole")
    shell.commit({"api.hcl": API + "\n"}, "whole")
    shell.git(f"clone -q --depth 1 {(tmp_path / 'whole').as_uri()} part")
    monkeypatch.chdir("part")
    assert "this is a shallow clone" in shell.run("plan --against HEAD~1").err


@pytest.fixture
def on_windows(tmp_path, monkeypatch):
    """The repository code sees the test's folder as C:\\repo, and git answers as it does there."""
    real_run, top = git_commands.Git.run, os.path.realpath(tmp_path)

    def here(text):
        return text.replace("C:\\repo", top).replace("\\", "/")

    def run(self, *words, stdin=b""):
        there = git_commands.Git(here(self.top), self.settings, self.index)
        done = real_run(there, *words, stdin=here(stdin.decode()).encode())
        for name in stdin.split(b"\0")[:-1]:  # check-attr repeats each name as it was given
            done.stdout = done.stdout.replace(here(name.decode()).encode(), name)
        done.stdout = done.stdout.replace(top.encode(), b"C:/repo")
        return done

    path = SimpleNamespace(**vars(ntpath))
    path.exists = lambda name: os.path.exists(here(name))
    path.isfile = lambda name: os.path.isfile(here(name))
    path.isdir = lambda name: os.path.isdir(here(name))
    windows = SimpleNamespace(**vars(os) | {"path": path, "sep": "\\"})
    for module in (filters, git, git_commands, listing, paths, trees):
        monkeypatch.setattr(module, "os", windows)
    monkeypatch.setattr(git_commands.Git, "run", run)
    for module in (filters, trees):
        monkeypatch.setattr(module, "read_file", lambda name: read_file(here(name)))
    monkeypatch.setattr(git_commands, "_own_environment", lambda _: git_commands.environment())
    monkeypatch.setattr(git, "Blobs", lambda root: git_commands.Blobs(here(root)))


def test_on_windows_the_old_side_is_found(shell, on_windows):
    files = {"jobs/a.hcl": "old", "jobs/crlf.txt": "1\n", "jobs/deep/b.hcl": "b", "jobs/c.hcl": "c"}
    shell.commit(files | {".gitattributes": "*.txt eol=crlf\n"})
    shell.write({"jobs/a.hcl": "new", "jobs/crlf.txt": "2\r\n"})
    shell.git("mv jobs/c.hcl jobs/d.hcl")

    disk = SimpleNamespace(folder=DiskFolder, resolve=str)
    revision, found = git.Revision(r"C:\repo\jobs", "HEAD", disk), listing.Listing()
    found.add(revision.root, revision)

    assert revision.read(r"C:\repo\jobs\a.hcl") == b"old"
    assert revision.read(r"C:\repo\jobs\crlf.txt") == b"1\r\n"
    assert revision.folder(r"C:\repo\jobs").read("deep/b.hcl") == b"b"
    assert "deep/b.hcl" in revision.folder(r"C:\repo").walk("jobs", None)
    assert list(revision.moves()) == [(r"C:\repo\jobs\c.hcl", r"C:\repo\jobs\d.hcl")]
    assert r"C:\repo\jobs\a.hcl" in found.changed
    assert r"C:\repo\jobs\deep\b.hcl" in found.files - found.changed
    assert not any("/" in path for path in found.files)
