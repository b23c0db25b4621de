"""What a reviewer sees first: the conclusion, the edits and the harm."""

import re

import pytest

from meshplan.v1 import RENDER_FORMAT_MARKDOWN, RENDER_FORMAT_TEXT, RenderOptions
from meshplan_server.render import render_fleet
from tests.fleet.jobs import TASK, fleet, job, meshed
from tests.support import plan, replace_once


def shown(before, after, form=RENDER_FORMAT_MARKDOWN, verbose=False, **options):
    return render_fleet(
        fleet(before, after, **options), RenderOptions(format=form, verbose=verbose)
    )


def first_screen(before, after, **options):
    return shown(before, after, **options).partition("<details")[0]


def app(name, *calls, count=2, inside="", image="app:2.4.0", **blocks):
    task = TASK.replace("config {", f"{inside}\nconfig {{").replace("app:1", image)
    return job(name, meshed(name, *calls), group=f"count = {count}", task=task, **blocks)


def template(*lines):
    data = "".join(f"{line}\n" for line in lines)
    return f'template {{\ndestination = "local/t"\ndata = <<EOF\n{data}EOF\n}}'


def env(**values):
    return "env {\n" + "".join(f'{key} = "{value}"\n' for key, value in values.items()) + "}"


BEFORE = {
    "web": app("web", "api"),
    "api": app("api", "db", inside=env(LEVEL="info")),
    "billing": app("billing", "db", inside=template("retries: 3")),
    "worker": app("worker", "db"),
    "db": app("db", count=1, inside="resources {\nmemory = 256\n}"),
}
AFTER = {
    name: replace_once(BEFORE[name], old, new)
    for name, old, new in (
        ("web", "2.4.0", "2.5.0"),
        ("api", "info", "debug"),
        ("billing", "retries: 3", "retries: 5"),
        ("worker", "count = 2", "count = 4"),
        ("db", "256", "1024"),
    )
}
BUMPED = BEFORE | {"web": AFTER["web"]}
ROUTINE = ("Also restarts", "Consul  ±", "Rollout  replace 1 ×2", "all run at their count")


def test_the_comment_for_five_jobs_leads_with_the_conclusion_the_harm_and_the_edits():
    assert list(filter(None, first_screen(BEFORE, AFTER).splitlines())) == [
        "### ⚠️ meshplan: PASS · 5 jobs: 5 changed · 1 outage · Nomad 1.11.3",
        "> no error or warning was found; this gate lets an outage pass",
        "⚠️ **Outage:** job `db` is down while it is replaced, and is called by `api`, `billing`,"
        " `worker`.",
        "| Job | Edits | What Nomad does | Findings |",
        "|---|---|---|---|",
        "| `db` | `resources › memory: 256 → 1024` | replace 1, with a gap in service |"
        " ⚠️ **outage** for 3 callers |",
        '| `api` | `env › LEVEL: "info" → "debug"` | replace 2 (1 at a time) |  |',
        '| `billing` | `template "local/t": retries: 3 → retries: 5` |'
        " replace 2 (1 at a time) |  |",
        "| `web` | `image: 2.4.0 → 2.5.0` | replace 2 (1 at a time) |  |",
        "| `worker` | `count: 2 → 4` | update 2 in place, place 2 |  |",
    ]


def test_the_text_for_five_jobs_leads_with_the_outage():
    assert shown(BEFORE, AFTER, RENDER_FORMAT_TEXT).splitlines()[:2] == [
        "5 jobs: 5 changed · 1 outage · Nomad 1.11.3 · PASS",
        "  ~ db        replace 1, with a gap in service   OUTAGE for api, billing, worker",
    ]


@pytest.mark.parametrize("verbose", [False, True])
def test_notes_follow_every_diff(verbose):
    after = AFTER | {"web": app("web", "api", "new"), "new": app("new")}
    text = shown(BEFORE, after, RENDER_FORMAT_TEXT, verbose)
    assert text.index("info[") > text.rindex('\ngroup "main"')
    assert ("replaced-service-has-callers" in text, "Called by  web" in text) == (verbose, True)


def test_an_image_bump_takes_five_lines():
    lines = shown(BEFORE, BUMPED, RENDER_FORMAT_TEXT).splitlines()
    assert [re.sub(r" +web:\d+", "", line) for line in lines] == [
        "5 jobs: 1 changed · Nomad 1.11.3 · PASS",
        "",
        'job "web" · changed · web',
        'group "main"   replace 2 (1 at a time)',
        '  ~ task "app" › config › image: "app:2.4.0" → "app:2.5.0"   forces replacement',
    ]


@pytest.mark.parametrize("verbose", [False, True])
@pytest.mark.parametrize("form", [RENDER_FORMAT_TEXT, RENDER_FORMAT_MARKDOWN])
def test_what_is_routine_is_shown_on_request(form, verbose):
    render = {"format": form, "verbose": verbose}
    one = plan(BEFORE["web"], AFTER["web"], version="1.10.2", render=render).rendered
    many = fleet(BEFORE, BUMPED, target={"nomad_version": "1.10.2"}, render=render).rendered
    for text in (one, "".join(many)):
        assert {part in text for part in (*ROUTINE, "has not been measured")} == {verbose}


@pytest.mark.parametrize("form", [RENDER_FORMAT_TEXT, RENDER_FORMAT_MARKDOWN])
def test_an_assumption_that_is_not_known_to_be_routine_is_in_the_open(form):
    request = {"assumptions": [{"code": "new", "message": "the sky stays up"}], "version": "9.0.0"}
    text = plan(BEFORE["web"], AFTER["web"], render={"format": form}, **request).rendered
    for part in ("the sky stays up", "the newest known, are used"):
        assert part in text.partition("<details")[0]


def test_idle_groups_share_a_line():
    idle = "".join(f'group "{name}" {{\n{TASK}\n}}\n' for name in "ab")
    old, new = (app("web", top=idle, image=image) for image in ("x:1", "x:2"))
    text = plan(old, new, render={"format": RENDER_FORMAT_TEXT}).rendered
    assert text.splitlines()[-1] == 'groups "a", "b"   nothing changes'


@pytest.mark.parametrize(
    ("update", "said"),
    [
        ("max_parallel = 2", "replace 5 (2 at a time)\n"),
        ("max_parallel = 5", "replace 5, with a gap in service\n"),
        ("canary = 1", "Rollout  start 1 canary → wait for promotion"),
    ],
)
def test_only_a_plain_rollout_is_folded_into_the_verdict(update, said):
    top = f"update {{\n{update}\n}}"
    old, new = (app("web", count=5, top=top, image=image) for image in ("x:1", "x:2"))
    assert said in plan(old, new, render={"format": RENDER_FORMAT_TEXT}).rendered


DIGESTS = [f"x:1@sha256:{digit * 64}" for digit in "ab"]
PASSWORDS = ["ember-walrus-7", "tundra-comet-9"]


@pytest.mark.parametrize(
    ("field", "old", "new", "cell"),
    [
        ("image", "host:5000/x:1", "host:5000/x:2", "`image: 1 → 2`"),
        ("image", "host:5000/x", "host:6000/x", '`image: "host:5000/x" → "host:6000/x"`'),
        ("image", "redis:7", "valkey:7", '`image: "redis:7" → "valkey:7"`'),
        ("image", *DIGESTS, f"`image: 1@sha256:{'a' * 12}… → 1@sha256:{'b' * 12}…`"),
        ("inside", env(A="1"), env(A="1", B="2"), '`+ env › B: "2"`'),
        ("inside", "", template("a", "b"), '`+ template "local/t"`'),
        ("inside", template("a"), template("a", "b"), '`template "local/t": + b`'),
        (
            "inside",
            template("a"),
            template("  a"),
            '`template "local/t": the white space around a`',
        ),
        (
            "inside",
            template("a", "b", "c"),
            template("x", "b"),
            '`template "local/t": a → x (and 1 more changed line)`',
        ),
        (
            "inside",
            *(env(PASSWORD=one) for one in PASSWORDS),
            "`env › PASSWORD: a masked part changes`",
        ),
        (
            "inside",
            *(template(f"password = {one}", f"n = {one[-1]}") for one in PASSWORDS),
            '`template "local/t": n = 7 → n = 9 (and 1 more changed line)`',
        ),
        (
            "inside",
            *(env(**dict.fromkeys("ABCDE", value)) for value in "12"),
            "<br>".join([*(f'`env › {key}: "1" → "2"`' for key in "ABC"), "and 2 more edits"]),
        ),
        ("top", "priority = 50", "priority = 60", "`priority: 50 → 60`"),
    ],
)
def test_an_edit_in_the_table(field, old, new, cell):
    text = shown({"a": app("a", **{field: old})}, {"a": app("a", **{field: new})})
    [row] = [line for line in text.splitlines() if line.startswith("| `a`")]
    assert row.split(" | ")[1] == cell
    assert not [password for password in PASSWORDS if password in text]


@pytest.mark.parametrize("same", range(20, 100, 7))
def test_two_long_values_are_never_cut_to_look_alike(same):
    old, new = ({"a": app("a", inside=env(A="x" * same + end))} for end in "12")
    assert re.search(r'1" → [^`]*2"`', first_screen(old, new))


@pytest.mark.parametrize(
    ("old", "new", "callers"),
    [
        pytest.param(app("db", count=1), app("db", count=1, image="x"), "`web`", id="one instance"),
        pytest.param(app("db"), app("db", image="x"), None, id="rolled"),
        pytest.param(
            app("db"),
            app("db", image="x", top="update {\nmax_parallel = 2\n}"),
            "`web`",
            id="all at once",
        ),
        pytest.param(app("db"), app("db").replace('"main"', '"other"'), "`web`", id="renamed"),
    ],
)
def test_an_outage_names_the_callers_that_remain(old, new, callers):
    before = {"db": old, "web": app("web", "db"), "former": app("former", "db")}
    text = first_screen(before, before | {"db": new, "former": app("former")})
    assert re.findall(r"Outage:.* is called by (.*)\.", text) == ([callers] if callers else [])


def test_a_suppressed_gap_is_no_outage_and_the_pass_says_so():
    text = first_screen(BEFORE, AFTER, suppressions=[{"code": "service-gap", "reason": "fine"}])
    assert ("outage" in text.lower(), "apart from 1 suppressed finding" in text) == (False, True)


def test_many_findings_do_not_push_the_table_away():
    services = {f"s{n}": app(f"s{n}") for n in range(8)}
    caller = {"web": app("web", *services)}
    above, below = first_screen(services | caller, caller).split("| Job |")
    assert [part.count("**upstream-cut**") for part in (above, below)] == [3, 5]


def test_a_new_periodic_job_shows_what_it_will_run():
    cron = {"a": job("cron", top='type = "batch"\nperiodic {\ncrons = ["@daily"]\n}')}
    assert '| `+ docker "app:1"` | is new, and runs at each launch' in first_screen({}, cron)
    assert "is new, and runs at each launch" in shown({}, cron, RENDER_FORMAT_TEXT)
