"""Small jobs that work, and the same with a few random changes."""

from random import Random

from tests.starts import config, docker, services, templates, variables
from tests.starts.draft import Draft
from tests.starts.tree import Body, spell

MUTATIONS = config.MUTATIONS | variables.MUTATIONS | templates.MUTATIONS | services.MUTATIONS
_LABELS = ("http", "http", "admin-ui", "Metrics", "grpc_tls", "db2")
_FIRST_STATIC_PORT = 10000  # below the dynamic ones


def generate(seed, number, mutated=True, for_real_docker=False):
    """The same seed and number give the same job."""
    rng, name = Random(f"{seed}/{number}"), f"job-{number}"
    draft, applied = _working_job(rng, number, for_real_docker), []
    mutations = MUTATIONS | docker.MUTATIONS if for_real_docker else MUTATIONS
    wanted = draft.pick(1, 1, 1, 1, 2, 2, 3) if mutated else 0
    while len(applied) < wanted:
        [mutation] = rng.choices(list(mutations), list(mutations.values()))
        if mutation(draft) is not False:  # False: it found nothing to change
            applied.append(mutation.__name__)
    for body in _configs(draft):
        if for_real_docker:
            docker.pull_nothing(body)
        elif draft.is_bridged:
            for setting, _ in config.OWN_NETWORK:
                body.drop(setting)
    file = Body()
    file.add("job", draft.job, name).is_block = True
    return {"id": f"{seed}/{number}", "mutations": applied, "job": spell(file)}


def _configs(draft):
    tasks = draft.group.bodies("task")
    tasks += [task for connect in draft.connects for task in connect.bodies("sidecar_task")]
    return [body for task in tasks for body in task.bodies("config")]


def _working_job(rng, number, for_real_docker):
    job = Body()
    group = job.add("group", {}, "web").value
    draft = Draft(rng, job, group, Body(), for_real_docker)
    if draft.chance(0.85):
        _add_network(draft, number)
    task = {"driver": "docker" if draft.chance(0.88) or for_real_docker else "raw_exec"}
    draft.task = group.add("task", task, draft.pick("app", "app", "web-server")).value
    _add_variables(draft)
    if draft.is_bridged and draft.chance(0.55):
        services.add_connect_service(draft)
    if draft.chance(0.35):
        services.add_service(draft)
    if draft.chance(0.15):
        templates.add_template(draft)
    _add_config(draft)
    if draft.chance(0.08):
        helper = {"driver": "docker", "config": {"image": config.image(draft)}}
        helper["lifecycle"] = {"hook": "prestart", "sidecar": draft.chance(0.5)}
        if for_real_docker and not helper["lifecycle"]["sidecar"]:
            helper["config"]["command"] = "true"
        group.add("task", helper | {"env": {"MODE": "setup"}}, "helper")
    return draft


def _add_network(draft, number):
    network = draft.group.block("network")
    if draft.chance(0.25):
        network.add("mode", "bridge")
    for at, label in enumerate(dict.fromkeys(draft.rng.sample(_LABELS, draft.pick(1, 1, 2)))):
        port = network.add("port", {}, label).value
        if draft.chance(0.15):  # jobs that run at the same time must not share one
            port.add("static", _FIRST_STATIC_PORT + number % 4000 * 2 + at)
        if draft.chance(0.5):
            port.add("to", 8080 + at)
        if draft.chance(0.05):
            port.add("host_network", "private")


def _add_variables(draft):
    for level in (draft.job, draft.group, draft.task):
        if draft.chance(0.25):
            level.add("meta", {draft.pick(*variables.META_KEYS): draft.pick("blue", "1.2", 3)})
    if draft.chance(0.5):
        keys = draft.rng.sample(variables.ENV_KEYS, draft.pick(1, 2))
        values = ("live", 8080, True, f"${{{variables.right_name(draft)}}}")
        draft.task.add("env", {key: draft.pick(*values) for key in keys})
    if draft.chance(0.08):
        draft.task.add("identity", {"env": True, "file": draft.chance(0.5)})


def _add_config(draft):
    body = draft.task.block("config")
    if draft.is_docker:
        body.add("image", config.image(draft))
        if draft.labels and draft.chance(0.7):
            body.add("ports", draft.labels)
        if draft.chance(0.5):
            body.add("args", ["serve", f"--at=${{{variables.right_name(draft)}}}"])
    else:
        body.add("command", config.COMMAND)
        body.add("args", ["600"])
    # Some of these settings work only on other nodes than the lab's.
    for _ in range(0 if draft.for_real_docker else draft.pick(0, 0, 1, 2)):
        config.add_setting(draft, body)
