"""The functions that read what the caller sent: files, and an RSA key."""

import base64

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from meshplan_server.hcl import Files
from tests.hcl.reading import errors_in, job_with, value_of

CONTENTS = {
    "./a.txt": b"${not_evaluated}\r\n",
    "conf/.hidden": b"",
    "conf/b.tpl": b"\xff",
    "conf/sub/c.txt": b"c",
    "../up.txt": b"up",
    "/etc/app.txt": b"absolute",
    "~/home.txt": b"home",
}


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ('file("conf/../a.txt")', "${not_evaluated}\r\n"),
        (
            '[file("../up.txt"), file("//etc/app.txt"), file("~/home.txt")]',
            ["up", "absolute", "home"],
        ),
        ('filebase64("conf/b.tpl")', "/w=="),
        ('[fileexists("conf/.hidden"), fileexists("b.txt")]', [True, False]),
        ('fileset(".", "**/*.txt")', ["a.txt", "conf/sub/c.txt"]),
        ('fileset("", "*/*")', ["conf/.hidden", "conf/b.tpl"]),
        ('fileset("conf/", "**")', [".hidden", "b.tpl", "sub/c.txt"]),
        ('fileset("conf", "{sub/?.txt,[a-c].*}")', ["b.tpl", "sub/c.txt"]),
        ('fileset("conf", "[^b]*")', [".hidden"]),
        ('fileset("conf", "../*.txt")', ["../a.txt"]),
        ('fileset("..", "u*")', ["up.txt"]),
        ('fileset("/", "etc/*")', ["etc/app.txt"]),
        ('[abspath("x/../y"), pathexpand("~/y")]', ["/srv/jobs/y", "/home/me/y"]),
    ],
)
def test_file_functions(expression, value):
    files = Files(CONTENTS, working_directory="/srv/jobs", home_directory="/home/me")
    assert value_of(expression, files=files) == value


@pytest.mark.parametrize(
    ("expression", "code"),
    [
        (f'file("{__file__}")', "missing-file"),
        ('file("conf/b.tpl")', "invalid-argument"),
        ('fileset(".", "[a")', "invalid-argument"),
        ('fileset(".", "{a")', "invalid-argument"),
    ],
    ids=["the disk is never read", "not UTF-8", "open bracket", "open brace"],
)
def test_refusals(expression, code):
    assert [p.code for p in errors_in(job_with(expression), files=Files(CONTENTS))] == [code]


def test_all_that_was_looked_for_is_recorded_once():
    files = Files(CONTENTS)
    expression = '[try(file("./x"), 0), fileexists("x"), file("a.txt"), fileset("conf/", "*.z")]'
    value_of(expression, files=files)
    assert list(files.paths_wanted) == ["x", "a.txt"]
    assert list(files.globs_wanted) == [("conf", "*.z")]


def test_rsadecrypt():
    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    text = key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
    secret = base64.b64encode(key.public_key().encrypt("é".encode(), padding.PKCS1v15())).decode()
    assert value_of(f'rsadecrypt("{secret}", file("key"))', files=Files({"key": text})) == "é"
