"""What every client does. A subclass gives the `drive` fixture."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import pytest

from meshplan.v1 import plan_service_pb2 as api
from meshplan_server.api.methods import METHODS
from meshplan_server.hcl.limits import STRING_LENGTH
from tests.clients.calls import BAD_CALLS, GOOD_CALLS, in_process
from tests.clients.drivers import Load, Rpc, Script
from tests.rpc.certificates import make_credentials
from tests.rpc.running import AFTER, PATIENCE, LocalServer
from tests.support import job_input, parse

PARSE = Rpc("ParseJob", [api.ParseJobRequest(job=AFTER)])
FLEET = Rpc("PlanFleet", [api.PlanFleetRequest(file={"desired": AFTER})])
JOB = """
variable "from_flag" {}
variable "from_file" {}
variable "from_environment" {}
job "files" {
  meta {
    values  = "${var.from_flag} ${var.from_file} ${var.from_environment}"
    chained = file(trimspace(file("./next.txt")))
    missing = fileexists("missing.txt")
    flat    = join(" ", fileset("conf", "*.{yml,json}"))
    deep    = join(" ", fileset(".", "conf/**/[a-c].y?l"))
  }
  group "g" {
    task "t" { driver = "exec" }
  }
}
"""


@contextmanager
def bare_server(answer):
    """Yields the address of a server that gives every method's bytes to `answer`."""
    methods = dict.fromkeys(METHODS, grpc.stream_stream_rpc_method_handler(answer))
    handler = grpc.method_handlers_generic_handler("meshplan.v1.PlanService", methods)
    server = grpc.server(ThreadPoolExecutor(2), [handler])
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    try:
        yield address
    finally:
        server.stop(0).wait()


@contextmanager
def flaky_server(failures, code=grpc.StatusCode.UNAVAILABLE, replies_first=0):
    """Fails so many calls, then answers each request with an empty reply."""
    tries = []

    def answer(requests, context):
        tries.append(list(requests))
        if len(tries) <= failures:
            yield from [b""] * replies_first
            context.abort(code, "not now")
        yield from [b""] * len(tries[-1])

    with bare_server(answer) as address:
        yield address, tries


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def load_when_asked(drive, folder, queries):
    """For each query of a server, the outcome of loading a job and the names of the files sent."""

    def ask(request):
        return api.ParseJobResponse(file_queries=[queries[int(request.job.file.variables["i"])]])

    write(folder, {"job.hcl": "a = file(var.i)"})
    calls = [
        Load(
            str(folder / "job.hcl"), {"working_directory": str(folder), "variables": {"i": str(i)}}
        )
        for i in range(len(queries))
    ]
    with LocalServer(ParseJob=ask) as server:
        outcomes = drive(Script(server.address, calls))
    return [
        (one.code, sorted(file.name for job in one.replies for file in job.file.files))
        for one in outcomes
    ]


def codes(outcomes):
    return [outcome.code for outcome in outcomes]


class ClientBehaviour:
    @pytest.fixture
    def server(self):
        with LocalServer() as server:
            yield server

    def test_answers_and_diagnostics_are_the_planners(self, drive, server):
        calls = GOOD_CALLS + BAD_CALLS
        outcomes = drive(Script(server.address, calls))
        assert {call.method for call in GOOD_CALLS} == set(METHODS)
        assert codes(outcomes) == ["OK"] * len(GOOD_CALLS) + ["INVALID_ARGUMENT"] * len(BAD_CALLS)
        assert outcomes == [in_process(call) for call in calls]

    def test_a_stream_larger_than_every_buffer_is_read_while_it_is_written(self, drive):
        def echo(requests):
            for request in requests:
                yield api.PlanFleetResponse(rendered=[request.file.desired.file.text])

        text = "x" * 5 * 2**20  # also more than gRPC's default limit on a reply
        call = Rpc("PlanFleet", [api.PlanFleetRequest(file={"desired": job_input(text)})] * 4)
        with LocalServer(PlanFleet=echo) as server:
            [outcome] = drive(Script(server.address, [call]))
        assert [len(reply.rendered[0]) for reply in outcome.replies] == [len(text)] * 4

    def test_a_request_that_is_too_large_names_the_setting_that_admits_it(self, drive):
        def calls(mib):
            job = job_input("#" * mib * 2**20)  # the request around it adds a few bytes
            stream = [*FLEET.requests, api.PlanFleetRequest(file={"desired": job}), *FLEET.requests]
            return [Rpc("ParseJob", [api.ParseJobRequest(job=job)]), Rpc("PlanFleet", stream)]

        methods = {
            "ParseJob": lambda _: api.ParseJobResponse(),
            "PlanFleet": lambda requests: (api.PlanFleetResponse() for _ in requests),
        }
        with LocalServer(max_message_mib=1, **methods) as server:
            outcomes = drive(Script(server.address, calls(1) + calls(2)))
        assert codes(outcomes) == ["RESOURCE_EXHAUSTED"] * 4
        assert all("--max-message-mib" in one.message for one in outcomes)
        assert all(one.message.endswith("-mib to 3 or more") for one in outcomes[2:])
        with LocalServer(max_message_mib=3, **methods) as server:
            assert codes(drive(Script(server.address, calls(2)))) == ["OK"] * 2

    def test_mutual_tls_and_token(self, drive, tmp_path):
        files = make_credentials(tmp_path)

        def codes_for(who, token):
            calls = [PARSE, FLEET]
            return codes(
                drive(Script(server.address, calls, 60, token, files.ca, who.cert, who.key))
            )

        with LocalServer(**files.mutual, token_file=files.tokens) as server:
            assert codes_for(files.client, "second-token") == ["OK"] * 2
            assert codes_for(files.client, "wrong-token") == ["UNAUTHENTICATED"] * 2

    def test_deadline(self, drive):
        released = threading.Event()
        with LocalServer(ParseJob=lambda _: released.wait(PATIENCE)) as server:
            assert codes(drive(Script(server.address, [PARSE], 0.2))) == ["DEADLINE_EXCEEDED"]
            released.set()

    @pytest.mark.parametrize("call", [PARSE, FLEET], ids=["unary", "stream"])
    def test_unavailable_is_tried_again_with_the_same_request(self, drive, call):
        with flaky_server(failures=2) as (address, tries):
            [outcome] = drive(Script(address, [call]))
        assert (outcome.code, len(outcome.replies)) == ("OK", 1)
        kind = type(call.requests[0])
        assert [list(map(kind.FromString, one)) for one in tries] == [call.requests] * 3

    def test_a_call_that_the_server_cancels_is_tried_again(self, drive):
        with flaky_server(failures=1, code=grpc.StatusCode.CANCELLED) as (address, tries):
            assert (codes(drive(Script(address, [PARSE]))), len(tries)) == (["OK"], 2)

    def test_retries_end(self, drive):
        with flaky_server(failures=99) as (address, tries):
            assert (codes(drive(Script(address, [PARSE]))), len(tries)) == (["UNAVAILABLE"], 5)

    def test_no_other_failure_is_tried_again(self, drive):
        with flaky_server(failures=1, code=grpc.StatusCode.RESOURCE_EXHAUSTED) as (address, _):
            assert codes(drive(Script(address, [PARSE]))) == ["RESOURCE_EXHAUSTED"]

    def test_a_stream_that_has_given_a_reply_is_not_tried_again(self, drive):
        with flaky_server(failures=1, replies_first=1) as (address, _):
            [outcome] = drive(Script(address, [FLEET]))
        assert (outcome.code, len(outcome.replies)) == ("UNAVAILABLE", 1)

    def test_a_job_is_loaded_with_its_variables_and_only_the_files_it_reads(
        self, drive, server, tmp_path
    ):
        needed = {"next.txt": "sub/last.txt\n", "sub/last.txt": "the end"}
        needed |= dict.fromkeys(["conf/a.yml", "conf/z.json", "conf/x/y/b.yml"], "")
        write(tmp_path, needed | {"job.hcl": JOB, "values.hcl": 'from_file = "2"', "conf/key": ""})
        options = {
            "variables": {"from_flag": "1"},
            "variable_files": [str(tmp_path / "values.hcl")],
            "environment": {
                "NOMAD_VAR_from_environment": "3",
                "NOMAD_VAR_from": "hunter2",
                "NOMAD_TOKEN": "hunter2",
            },
            "working_directory": str(tmp_path),
        }
        [outcome] = drive(Script(server.address, [Load(str(tmp_path / "job.hcl"), options)]))
        [job] = outcome.replies
        assert sorted(file.name for file in job.file.files) == sorted(needed)
        assert b"hunter2" not in job.SerializeToString()
        assert parse(job).job.meta == {
            "values": "1 2 3",
            "chained": "the end",
            "missing": "false",
            "flat": "a.yml z.json",
            "deep": "conf/a.yml conf/x/y/b.yml",
        }

    def test_a_server_gets_no_file_from_outside_unless_that_is_allowed(
        self, drive, tmp_path, monkeypatch
    ):
        write(tmp_path, {"work/job.hcl": "a = file(var.x)", "work-next-door/key": "hunter2"})
        work, outside = tmp_path / "work", tmp_path / "work-next-door"
        (work / "link").symlink_to(outside)
        (work / "linked-key").symlink_to(outside / "key")
        monkeypatch.setenv("HOME", str(outside))
        queries = [
            {"path": "../work-next-door/key"},
            {"path": str(outside / "key")},
            {"path": "~/key"},
            {"path": "link/key"},
            {"path": "linked-key"},
            {"path": "../work-next-door", "pattern": "*"},
            {"path": ".", "pattern": "../work-next-door/k*"},
            {"path": ".", "pattern": "*/key"},
            {"path": ".", "pattern": "**"},
        ]
        received = []

        def ask(request):
            received.append(request.SerializeToString())
            query = queries[int(request.job.file.variables["query"])]
            return api.ParseJobResponse(file_queries=[query])

        def load_each(**options):
            options["working_directory"] = str(work)
            loads = [
                Load(str(work / "job.hcl"), {"variables": {"query": str(i)}, **options})
                for i in range(len(queries))
            ]
            return drive(Script(server.address, loads))

        with LocalServer(ParseJob=ask) as server:
            assert codes(load_each()) == ["REFUSED"] * len(queries)
            assert b"hunter2" not in b"".join(received)
            for outcome in load_each(may_read=[str(outside)]):
                assert b"hunter2" in outcome.replies[0].SerializeToString()

    def test_a_server_gets_nothing_from_git(self, drive, tmp_path):
        secrets = dict.fromkeys([".git/config", "module/.git", "other/.git/config"], "hunter2")
        write(tmp_path, secrets | {"module/a.txt": ""})
        (tmp_path / "other" / "link").symlink_to(tmp_path / ".git" / "config")
        paths = (".git/config", ".GIT/absent", "module/.git", "other/link")
        refused = [*({"path": path} for path in paths), {"path": ".git", "pattern": "*"}]
        answered = [{"path": "module", "pattern": "**"}, {"path": ".", "pattern": "**/config"}]
        assert load_when_asked(drive, tmp_path, refused + answered) == [
            *[("REFUSED", [])] * len(refused),
            ("OK", ["module/a.txt"]),
            ("OK", []),
        ]

    @pytest.mark.parametrize("outside", ["a file", "a folder", "absent"])
    def test_a_server_does_not_learn_what_a_link_to_outside_leads_to(
        self, drive, tmp_path, outside
    ):
        there = {"a file": {"out": ""}, "a folder": {"out/key": ""}, "absent": {}}[outside]
        write(tmp_path, there | {"work/conf/a.yml": "", "work/conf/deep/b.yml": ""})
        work = tmp_path / "work"
        for link, target in {"conf/link": "../../out", "same": "conf/deep", "loop": "loop"}.items():
            (work / link).symlink_to(target)
        queries = {
            ("conf/link", ""): ("REFUSED", []),
            ("conf/link/key", ""): ("REFUSED", []),
            ("conf", "l*"): ("REFUSED", []),
            ("conf", "**"): ("REFUSED", []),
            ("conf", "*/other"): ("REFUSED", []),
            ("conf", "**/*.yml"): ("OK", ["conf/a.yml", "conf/deep/b.yml"]),
            (".", "s*/*.yml"): ("OK", ["same/b.yml"]),
            ("loop", ""): ("OK", []),
        }
        asked = [{"path": path, "pattern": pattern} for path, pattern in queries]
        assert dict(zip(queries, load_when_asked(drive, work, asked), strict=True)) == queries

    @pytest.mark.parametrize("links", [1, 255])
    def test_links_that_cannot_be_followed_are_no_way_out(self, drive, tmp_path, links):
        """As text, `loop/..` and `absent/..` cancel, and leave a link that was not followed."""
        write(tmp_path, {"key": "hunter2", "work/in/a.txt": ""})
        work = tmp_path / "work"
        chain = {f"hop{i}": f"absent/../hop{i + 1}" for i in range(1, links)}
        chain |= {f"hop{links}": "absent/../in", "in/out": "../../key"}
        for link, target in (chain | {"loop": "loop", "past-loop": "loop/../in/out"}).items():
            (work / link).symlink_to(target)
        paths = ("loop/../in/out", "past-loop", "hop1/out")
        outcomes = load_when_asked(drive, work, [{"path": path} for path in paths])
        assert [names for _, names in outcomes] == [[]] * len(paths)

    def test_a_file_is_cut_short_only_where_the_planner_refuses_it(self, drive, tmp_path):
        text = (
            'job "a" {\n meta {\n sum = sha256(file("large"))\n}\n task "t" { driver = "exec" }\n}'
        )
        write(tmp_path, {"job.hcl": text, "large": "a" * (STRING_LENGTH + 9)})
        asks = api.ParseJobResponse(file_queries=[{"path": "large"}])
        with LocalServer(ParseJob=lambda _: asks) as server:
            call = Load(str(tmp_path / "job.hcl"), {"working_directory": str(tmp_path)})
            [outcome] = drive(Script(server.address, [call]))
        assert [one.code for one in parse(*outcome.replies).diagnostics] == ["limit-exceeded"]
