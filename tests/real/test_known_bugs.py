"""On whichever Nomad is installed: meshplan names a known bug if, and only if, Nomad shows it.

The default release has few of these bugs. To see one, point MESHPLAN_TOOLS at a release that has
it; docs/versions.md lists those that were run.
"""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest

from meshplan.v1.input_pb2 import Target
from meshplan_server.nomad.versions import Version
from tests.findings import bug_jobs as write
from tests.findings.bug_jobs import block, check, group, job, network, service, task, template
from tests.fit import clusters as fit
from tests.lab import tools
from tests.lab.mesh_lab import MeshLab
from tests.lab.nodes import HOST_VOLUMES
from tests.lab.nomad_lab import Lab
from tests.lab.polling import wait_for
from tests.support import named_bugs, parse, plan

SECRET = "${secret.db.key}"
PLACES = """env config meta text template_env destination group_tag service_meta source header
    artifact_path nomad_path nomad_header consul_path consul_body through_env"""
# A secret plugin whose one item is what it was given as GIVEN.
PLUGIN = """#!/bin/sh
if [ "$1" = fingerprint ]; then echo '{"type": "secrets", "version": "1.0.0"}'
else echo "{\\"result\\": {\\"given\\": \\"$GIVEN\\"}}"; fi
"""


class Client(MeshLab):
    def __enter__(self):
        self.version = Lab(self.nomad).version
        super().__enter__()
        wait_for("the keyring", self._store_a_variable)
        return self

    def _config(self):
        plugin = self.root / "data" / "common_plugins" / "secrets" / "echo"
        plugin.parent.mkdir(parents=True)
        plugin.write_text(PLUGIN)
        plugin.chmod(0o755)
        # A template that is refused gives up soon, and downloads are as if without Landlock.
        settings = [block("template", "nomad_retry { attempts = 3 }")]
        if is_at_least(self, "1.5.0"):
            settings.append("artifact { disable_filesystem_isolation = true }")
        return super()._config() + block("client", *settings)

    def _store_a_variable(self):
        with contextlib.suppress(RuntimeError):
            return self.store("nomad/jobs", "VALUE")

    def store(self, path, value):
        return self.api("PUT", f"/v1/var/{path}", {"Items": {"key": value}})

    def start(self, text):
        """Submits a job, and gives its allocation once that has started or failed."""
        parsed = self.parse(text)
        self.api("POST", "/v1/jobs", {"Job": parsed})

        def latest():
            stubs = self.api("GET", f"/v1/job/{parsed['ID']}/allocations")
            live = (one for one in stubs if one["DesiredStatus"] == "run")
            version = self.api("GET", f"/v1/job/{parsed['ID']}")["Version"]
            started = (one for one in live if one["ClientStatus"] != "pending")
            return next((one for one in started if one["JobVersion"] == version), None)

        wait_for("an allocation", latest, 90)
        return latest()

    def file(self, allocation, path):
        return self.root / "data" / "alloc" / allocation["ID"] / path

    def text(self, allocation, path):
        file = self.file(allocation, path)
        wait_for(path, lambda: file.read_text().endswith("\n"), 30)
        return file.read_text().strip()


@contextlib.contextmanager
def listening(port):
    """Answers on the node's address, and gives the list of what each request held."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            requests.append({"path": self.path, "header": self.headers["X-Key"], "body": body})
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

        do_HEAD = do_GET

        def log_message(self, format, *args):
            pass

    with ThreadingHTTPServer(("192.0.2.10", port), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield requests
        server.shutdown()


def script(text, *lines, **options):
    config = f'command = "/bin/sh"\nargs = ["-c", "{text}; exec sleep 3600"]'
    return task(*lines, config=config, **options)


def checked(name, port, path, *lines):
    checks = service(check(path=path), *lines, name=name)
    return job(group(network(port=f"static = {port}"), checks), name=name)


def next_request(requests):
    requests.clear()
    wait_for("a request", lambda: requests, 30)
    return requests[-1]


def within(seconds, done):
    with contextlib.suppress(TimeoutError):
        wait_for("", done, seconds)
    return bool(done())


# Each probe gives the jobs that it ran, and whether it saw the bug.


def query_is_escaped(lab):
    text = checked("query", 9001, "/ready?full=1")
    with listening(9001) as requests:
        lab.start(text)
        return None, text, next_request(requests)["path"] != "/ready?full=1"


def check_is_not_filled_in(lab):
    text = checked("unfilled", 9002, "/${NOMAD_ALLOC_INDEX}")
    with listening(9002) as requests:
        lab.start(text)
        return None, text, next_request(requests)["path"] != "/0"


def check_is_no_longer_filled_in(lab):
    before, after = (checked("again", 9003, "/${NOMAD_ALLOC_INDEX}", t) for t in ("", 'tags=["a"]'))
    with listening(9003) as requests:
        lab.start(before)
        was_filled = next_request(requests)["path"] == "/0"
        lab.start(after)
        is_lost = within(8, lambda: requests[-1]["path"] != "/0")
        return before, after, was_filled and is_lost


def address_has_port_zero(lab):
    text = job(group(network(write.BRIDGE), script("echo $NOMAD_ALLOC_ADDR_http > out")), name="to")
    return None, text, lab.text(lab.start(text), "app/out").endswith(":0")


def twin_template_goes_stale(lab):
    twins = (template(write.variable("nomad/jobs/twins"), to=name) for name in "ab")
    text = job(group(task(*twins)), name="twins")
    lab.store("nomad/jobs/twins", "old")
    allocation = lab.start(text)
    lab.store("nomad/jobs/twins", "new")

    def rendered():
        return {lab.text(allocation, f"app/{name}") for name in "ab"}

    wait_for("the new text", lambda: "new" in rendered(), 60)
    return None, text, not within(10, lambda: rendered() == {"new"})


def poststop_task_is_refused(lab):
    reads = {"variable": write.variable(), "service": '{{ nomadService "none" }}'}
    lasts = (
        task(write.POSTSTOP, template(data), name=name, config='command = "true"')
        for name, data in reads.items()
    )
    text = job(group(task(), *lasts), name="poststop")
    allocation = lab.start(text)
    lab.api("DELETE", "/v1/job/poststop")
    [has_rendered] = {within(15, lab.file(allocation, f"{one}/local/out").exists) for one in reads}
    return None, text, not has_rendered


def migrating_disk_is_lost(lab):
    quick = "update { max_parallel = 0 }"
    before, after = (
        job(group(write.MIGRATES, quick, script(f"echo {word} >> local/log")), name="migrates")
        for word in ("first", "second")
    )
    lab.text(lab.start(before), "app/local/log")
    log = lab.file(lab.start(after), "app/local/log")
    wait_for("the second line", lambda: "second" in log.read_text(), 30)
    return before, after, "first" not in log.read_text()


def artifact_file_fails(lab):
    source = 'source = "http://192.0.2.10:9004/a"'
    artifact = block("artifact", source, 'destination = "local/a"', 'mode = "file"')
    text = job(group(task(artifact, "restart { attempts = 0 }")), name="artifact")
    with listening(9004):
        return None, text, lab.start(text)["ClientStatus"] == "failed"


def plugin_env_is_literal(lab):
    plugin = write.secret(f'env {{ GIVEN = "{SECRET}" }}', name="own", provider="echo")
    reads = script("echo $A > out", write.secret(), plugin, 'env { A = "${secret.own.given}" }')
    text = job(group(reads), name="plugin")
    return None, text, lab.text(lab.start(text), "app/out") != "VALUE"


def tag_is_literal(lab):
    tagged = service(f'tags = ["{SECRET}"]', name="tagged")
    text = job(group(network(), task(write.secret(), tagged)), name="tagged")
    lab.start(text)
    wait_for("the service", lambda: lab.api("GET", "/v1/service/tagged"), 30)
    return None, text, lab.api("GET", "/v1/service/tagged")[0]["Tags"] != ["VALUE"]


# By issue: the probe, and the first release on which it can run.
ON_A_CLIENT = {
    17936: (query_is_escaped, "1.4.0"),
    18584: (check_is_not_filled_in, "1.4.0"),
    25373: (check_is_no_longer_filled_in, "1.4.0"),
    27305: (address_has_port_zero, "1.8.0"),
    26880: (twin_template_goes_stale, "1.4.0"),
    19270: (poststop_task_is_refused, "1.4.0"),
    16826: (migrating_disk_is_lost, "1.4.0"),
    27552: (artifact_file_fails, "1.5.1"),
    27569: (plugin_env_is_literal, "1.11.0"),
    28212: (tag_is_literal, "1.11.0"),
}


def is_at_least(lab, release):
    return Version.parse(lab.version) >= Version.parse(release)


def require(lab, release):
    if not is_at_least(lab, release):
        pytest.skip(f"this needs Nomad {release}")


@pytest.fixture(scope="module")
def client():
    with Client(tools.NOMAD, tools.CNI_PLUGINS) as running:
        yield running


@pytest.fixture(scope="module")
def probes(client):
    """They mostly wait, so all run at once."""
    with ThreadPoolExecutor(len(ON_A_CLIENT)) as pool:
        yield {
            issue: pool.submit(probe, client)
            for issue, (probe, release) in ON_A_CLIENT.items()
            if is_at_least(client, release)
        }


def assert_named_if_seen(lab, issue, before, after, is_seen, **target):
    print(f"Nomad {lab.version} {'shows' if is_seen else 'does not show'} issue {issue}")
    reply = plan(before, after, target=Target(nomad_version=lab.version, **target))
    assert (issue in named_bugs(reply)) == is_seen


@pytest.mark.parametrize("issue", ON_A_CLIENT)
def test_a_bug_of_the_client_is_named_where_it_shows(client, probes, issue):
    require(client, ON_A_CLIENT[issue][1])
    assert_named_if_seen(client, issue, *probes[issue].result())


def test_a_secret_is_reported_wherever_it_is_not_filled_in(client):
    """Each place reads an item of its own, so that a finding names the place."""
    require(client, "1.11.0")
    places = PLACES.split()
    client.api("PUT", "/v1/var/nomad/jobs/places", {"Items": {one: f"<{one}>" for one in places}})
    at = {place: f"${{secret.db.{place}}}" for place in places}
    secret = write.secret(path="nomad/jobs/places")
    reader = script(
        f"(echo '{at['config']}' $A $NOMAD_META_m; cat local/out; ls local) > out",
        secret,
        block("env", f'A = "{at["env"]}"', f'B = "{at["through_env"]}"'),
        block("meta", f'm = "{at["meta"]}"'),
        template(f'{at["text"]} {{{{ env "secret.db.template_env" }}}}'),
        template("a", to=f"local/{at['destination']}"),
        block(
            "artifact",
            f'source = "http://192.0.2.10:9005/{at["source"]}"',
            f'destination = "local/{at["artifact_path"]}"',
            block("headers", f'X-Key = "{at["header"]}"'),
        ),
        service(
            'tags = ["${B}"]',
            block("meta", f'm = "{at["service_meta"]}"'),
            check(f'body = "{at["consul_body"]}"', path=f"/{at['consul_path']}"),
            name="places",
            provider="consul",
        ),
    )
    of_the_group = service(f'tags = ["{at["group_tag"]}"]', name="outer", provider="consul")
    header = block("header", f'X-Key = ["{at["nomad_header"]}"]')
    by_nomad = task(secret, service(check(header, path=f"/{at['nomad_path']}"), name="own"))
    text = job(
        group(network(), of_the_group, reader),
        group(network(port="static = 9006"), by_nomad, name="other"),
        name="places",
    )
    with listening(9005) as downloads, listening(9006) as checks:
        client.start(text)
        wait_for("the checks", lambda: checks and client.snapshot("places", set())["checks"], 60)
    [allocation] = [one for one in client.allocations("places") if one["TaskGroup"] == "shop"]
    registered = client.snapshot("places", set())
    seen = unquote(f"{client.text(allocation, 'app/out')} {downloads} {checks} {registered}")
    unfilled = {place for place in places if f"<{place}>" not in seen}
    messages = " ".join(one.message for one in parse(text, client.version).findings)
    assert {place for place in places if f'"secret.db.{place}"' in messages} == unfilled
    assert 0 < len(unfilled) < len(places)


def test_a_check_that_nomad_runs_has_no_variable_of_its_task(client):
    require(client, "1.6.3")
    own = service(check(path="/${NOMAD_GROUP_NAME}/${NOMAD_TASK_NAME}/${A}"), name="of-task")
    text = job(group(network(port="static = 9007"), task(own, 'env { A = "a" }')), name="of-task")
    with listening(9007) as requests:
        client.start(text)
        assert unquote(next_request(requests)["path"]) == "/shop/${NOMAD_TASK_NAME}/${A}"
    codes = [one.code for one in parse(text, client.version).findings]
    assert codes.count("variable-not-filled-in") == 2


def test_a_secret_block_that_the_task_lacks_fails_its_config(client):
    require(client, "1.11.0")
    text = job(group(script("echo ${secret.typo.key}", write.secret())), name="typo")
    assert client.start(text)["ClientStatus"] == "failed"
    assert [one.code for one in parse(text).findings] == ["unknown-variable-reference"]


@pytest.fixture(scope="module")
def server():
    with Lab(tools.NOMAD, nodes=2) as running:
        yield running


@pytest.mark.parametrize("disk", ["STICKY", "MIGRATES"])
@pytest.mark.parametrize("way", ["datacenter", "pool", "pool-with-constraint", "pool-by-canary"])
def test_a_disk_that_holds_an_allocation_back_is_named(server, disk, way):
    name, lines = f"{way}-{disk}".lower(), [getattr(write, disk)]
    if way == "datacenter":
        nodes = server.add_nodes(1, Datacenter=name)
        after = job(group(*lines), name=name, datacenter=name)
    else:
        require(server, "1.6.0")
        nodes = server.add_nodes(1, NodePool=name)
        more = {
            "pool-with-constraint": write.constraint("node.pool", name),
            "pool-by-canary": "update { canary = 1 }",
        }.get(way, "")
        after = job(f'node_pool = "{name}"', group(*lines, more), name=name)
    before = job(group(*lines), name=name)
    server.run(server.parse(before))
    [allocation] = server.run(server.parse(after))
    assert_named_if_seen(server, 26662, before, after, allocation["NodeID"] not in nodes)


def test_a_scaling_policy_in_the_wrong_namespace_is_named(server):
    text = job(group(write.SCALING), name="scaled")
    server.http("POST", "/v1/namespace/team", {"Name": "team"})
    server.http("POST", "/v1/jobs?namespace=team", {"Job": server.parse(text)})
    is_lost = not server.http("GET", "/v1/scaling/policies?namespace=team")
    assert_named_if_seen(server, 24065, None, text, is_lost, namespace="team")


def test_a_false_distinct_hosts_that_is_enforced_is_named(server):
    text = job(group("count = 3", write.NOT_DISTINCT), name="distinct")
    is_enforced = bool(server.register(server.parse(text)).get("FailedTGAllocs"))
    assert_named_if_seen(server, 16907, None, text, is_enforced)


def test_a_sticky_static_volume_that_fails_the_evaluation_is_named(server):
    require(server, "1.10.0")
    source = HOST_VOLUMES[0]
    volume = block('volume "v"', 'type = "host"', f'source = "{source}"', "sticky = true")
    text = job(group(volume), name="static")
    server.http("POST", "/v1/jobs", {"Job": server.parse(text)})
    fails = within(5, lambda: "missing primary index" in server.log.read_text())
    cluster = fit.cluster([fit.node(0, HostVolumes={source: {"ID": ""}})])
    reply = plan(None, text, version=server.version, cluster=cluster)
    assert (28097 in named_bugs(reply)) == fails
