"""Reads a printed fix as its reader would, and makes the edits that it names.

It knows nothing of a finding's code or of the planner. It has only the finding's words and path,
and the old job, for a fix that says to keep something as it was.
"""

import json
import re

from tests.advice.desk import Desk

# Each is a way to follow a fix. A rider goes with whichever way of its sentence is taken.
_WAYS, _RIDERS = [], []
_NAME = r'"([^"]+)"'
_SETTINGS = r"set (\w+ = \w+(?: and \w+ = \w+)*)"


def way(pattern, table=_WAYS):
    return lambda edit: table.append((re.compile(pattern), edit)) or edit


def followed(scene, finding):
    """For each way to follow the fix that is understood: its words, and the desk afterwards."""
    for sentence in finding.fix.split("; or "):
        riders = [(edit, hit) for pattern, edit in _RIDERS for hit in pattern.finditer(sentence)]
        rest = sentence
        for _, hit in riders:
            rest = rest.replace(hit[0], "")
        for pattern, edit in _WAYS:
            for hit in pattern.finditer(rest):
                desk = Desk(scene, finding)
                for step, words in ((edit, hit), *riders):
                    step(desk, *words.groups())
                yield hit[0], desk


def _assign(block, settings):
    for name, value in re.findall(r"(\w+) = (\w+)", settings):
        setattr(block, name, json.loads(value))


@way(rf"; {_SETTINGS} in (its|the group's own|the job's own) update block", _RIDERS)
@way(rf"; first {_SETTINGS} in (the group's own) update block", _RIDERS)
@way(rf"{_SETTINGS} in (its|the group's own|the job's own) update block")
def set_in_update(desk, settings, whose):
    _assign((desk.job if whose == "the job's own" else desk.group()).update, settings)


@way(r"; (?:first )?remove canary and auto_promote from the group's update block", _RIDERS)
@way(r"remove canary and auto_promote")
def remove_canary(desk, name=None):
    update = desk.group(name).update
    assert update.HasField("canary"), "there is no canary to remove"
    update.ClearField("canary")
    update.ClearField("auto_promote")


@way(rf"; with an edit that replaces group {_NAME}, also ([^;]+)", _RIDERS)
def with_a_replacement(desk, name, edits):
    if edits.startswith("remove canary and auto_promote"):
        remove_canary(desk, name)
    _assign(desk.group(name).update, edits)


@way(rf"(?:add or change a value in|add a new key to) the meta of group {_NAME}")
def edit_meta(desk, name):
    desk.group(name).meta["rollout"] = "2"


@way(r"; keep count = (\d+) in this update", _RIDERS)
@way(r"(?:set|keep) count = (\d+)")
def set_count(desk, count):
    desk.group().count = int(count)


@way(r"plan with --preserve-counts")
def preserve_counts(desk):
    desk.options["preserve_counts"] = True


@way(r"^set ((?:max_parallel|canary) = \d+)(?:;|$)")
def set_for_room(desk, settings):
    _assign(desk.group().update, settings)


@way(r"lower the group's memory by (\d+) MB")
def lower_memory(desk, amount):
    desk.group().tasks[0].resources.memory -= int(amount)


@way(r"use a dynamic port in place of (\d+)")
def dynamic_port(desk, number):
    [port] = [one for one in desk.group().networks[0].ports if one.static == int(number)]
    port.ClearField("static")


@way(rf"add a constraint that {_NAME} is_set")
def add_constraint(desk, attribute):
    desk.group().constraints.add(attribute=attribute, operator="is_set")


@way(r"; set (migrate = true) in its ephemeral_disk", _RIDERS)
@way(r"^set (migrate = true) in its ephemeral_disk")
def migrate(desk, settings):
    _assign(desk.group().ephemeral_disk, settings)


@way(r"keep it sticky")
def keep_sticky(desk):
    desk.group().ephemeral_disk.sticky = True


@way(r"keep the group's name")
def keep_group_name(desk):
    known = {one.name for one in desk.old.groups}
    [renamed] = [one for one in desk.job.groups if one.name not in known]
    renamed.name = desk.finding.group


@way(rf"keep the group,|add {_NAME} first, and remove")
def keep_group(desk, _):
    desk.job.groups.append(desk.old_group)


@way(r"keep the task's name")
def keep_task_name(desk):
    desk.block("tasks").name = re.search(rf"task {_NAME}", desk.finding.message)[1]


@way(r"give each group a volume of its own")
def own_volume(desk):
    desk.block("volumes").source += "-own"


@way(r"constrain the group to one node")
def one_node(desk):
    desk.group().constraints.add(attribute="${node.unique.name}", operator="=", value="n1")


@way(r"put the ports back in their old order")
def old_ports(desk):
    desk.group().networks[0].CopyFrom(desk.old_group.networks[0])


@way(r"move the comment out of the template|save the file with the line endings that it had")
def old_template(desk):
    desk.write(desk.block("templates", desk.old).data)


@way(r"put the expose block back")
def old_expose(desk):
    was = desk.block("services", desk.old).connect.sidecar_service.proxy.expose
    desk.block("services").connect.sidecar_service.proxy.expose.CopyFrom(was)


@way(rf"write (\d+) in place of (\d+) in env (\w+) of task {_NAME}")
def new_port(desk, port, old, key, name):
    [env] = [task.env for task in desk.group().tasks if task.name == name]
    env[key] = env[key].replace(old, port)


@way(rf"^did you mean {_NAME}\?|^write {_NAME}(?:$|;|, or | or | if meant)")
def meant(desk, *names):
    name, message = names[0] or names[1], desk.finding.message
    if wrong := re.search(rf" reads {_NAME}", message):
        desk.respell(wrong[1], name)
    elif desk.finding.path.segments[-1].field == "config":
        config, key = desk.block("tasks").config, desk.finding.path.segments[-1].key
        config[name].CopyFrom(config[key])
        del config[key]
    elif isinstance(block := desk.value(), str):
        desk.write(name)
    elif re.search(rf" calls {_NAME}", message):
        block.destination_name = name
    else:
        setattr(block, "protocol" if "protocol" in message else "destination_type", name)


@way(r"^write \$\{(\w+)\}, which Nomad fills in")
def braces(desk, name):
    desk.respell(f"${name}", f"${{{name}}}")


@way(r"write the name alone between \$\{ and \}")
def name_alone(desk):
    desk.write(re.sub(r'env\["([^"]+)"\]', r"\1", desk.value()))


@way(r'^write "([$%])\1\1\{" for a')
def escape(desk, sign):
    # The job here has been read once, which takes one of the three signs away.
    desk.respell(f"{sign}{{", f"{sign}{sign}{{")


@way(rf"^write (\{{\{{ env {_NAME} \}}\}})")
def template_variable(desk, action, name):
    desk.respell(f"${{{name}}}", action)


@way(r"set left_delimiter and right_delimiter to marks that the text does not use")
def delimiters(desk):
    template = desk.block("templates")
    template.left_delimiter, template.right_delimiter = "<%", "%>"


@way(r'start a comment with "#"')
def comment(desk):
    desk.write("".join(f"#{line}" for line in desk.value().splitlines(keepends=True)))


@way(r"^add the name of a file to the destination")
def file_name(desk):
    desk.write(desk.value() + "file")


@way(r"^write under \"local/\"|^give one of the two another path")
def other_path(desk):
    desk.write("local/other")


@way(r"^add a vault block to the task")
def add_vault(desk):
    desk.block("tasks").vault.role = "web"


@way(r"^add an empty consul block to the task")
def add_consul(desk):
    desk.block("tasks").consul.SetInParent()


@way(r"^remove allow_token_expiration from the vault block")
def renew_token(desk):
    desk.block("tasks").vault.ClearField("allow_token_expiration")


@way(r'^set splay = "(\d+)s"')
def splay(desk, seconds):
    desk.block("templates").splay.seconds = int(seconds)


@way(r'change_mode = "signal" (?:and|with) a change_signal')
def signal(desk):
    for template in (one for g in desk.job.groups for task in g.tasks for one in task.templates):
        template.change_mode, template.change_signal = "signal", "SIGHUP"


@way(r'^set min_healthy_time = "(\d+)m0s" instead')
def min_healthy_time(desk, minutes):
    desk.remove()
    desk.group().update.min_healthy_time.seconds = 60 * int(minutes)


@way(r"make the first field 0")
def first_second(desk):
    desk.write("0 " + desk.value().partition(" ")[2])


@way(r"^write disabled = true")
def disable_logs(desk):
    desk.remove()
    desk.block("tasks").logs.disabled = True


@way(r"^remove it\b|^remove one(?:,| of the two)|remove its count")
def remove_it(desk):
    desk.remove()


@way(r'(?:^|or )remove (?:the service\'s )?"(\w+)"(?!, and name)')
def remove_named(desk, name):
    desk.remove(name)


@way(r"or remove the reference")
def remove_reference(desk):
    name = re.search(rf" reads {_NAME}", desk.finding.message)[1]
    desk.write(re.sub(rf'\$\{{{name}\}}|\{{\{{ *env "{name}" *\}}\}}', "a", desk.value()))


@way(r"^set it in the task's env")
def set_variable(desk):
    desk.block("tasks").env[re.search(rf" reads {_NAME}", desk.finding.message)[1]] = "a"


@way(r"name them apart|^give it a name of its own")
def name_the_check(desk):
    desk.block("checks").name = "other"


@way(r'^set (port|address_mode|expose) = ("\w+"|true) on the check(, and remove its "port")?')
def set_on_check(desk, name, value, without_port):
    setattr(desk.block("checks"), name, json.loads(value))
    if without_port:
        desk.block("checks").ClearField("port")


@way(r"^set (local_service_port = \d+) in the sidecar's proxy block")
def set_on_proxy(desk, settings):
    _assign(desk.block("services").connect.sidecar_service.proxy, settings)


@way(rf"^add (?:port {_NAME}|a port with (\w+ = \d+)) to the group's network")
def add_port(desk, label, settings):
    networks = desk.group().networks
    port = (networks[0] if networks else networks.add()).ports.add(label=label or "added")
    _assign(port, settings or "")


@way(r'set mode = "bridge" in the group\'s network')
def bridge(desk):
    networks = desk.group().networks
    (networks[0] if networks else networks.add()).mode = "bridge"
