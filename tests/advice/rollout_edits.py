"""The printed edits that concern a whole group and how it is rolled out."""

import re

from tests.advice.reader import NAME, RIDERS, assign, way

_SETTINGS = r"set (\w+ = \w+(?: and \w+ = \w+)*)"


@way(rf"; {_SETTINGS} in (its|the group's own|the job's own) update block", RIDERS)
@way(rf"; first {_SETTINGS} in (the group's own) update block", RIDERS)
@way(rf"{_SETTINGS} in (its|the group's own|the job's own) update block")
def set_in_update(desk, settings, whose):
    assign((desk.job if whose == "the job's own" else desk.group()).update, settings)


@way(r"; (?:first )?remove canary and auto_promote from the group's update block", RIDERS)
@way(r"remove canary and auto_promote")
def remove_canary(desk, name=None):
    update = desk.group(name).update
    assert update.HasField("canary"), "there is no canary to remove"
    update.ClearField("canary")
    update.ClearField("auto_promote")


@way(rf"; with an edit that replaces group {NAME}, also ([^;]+)", RIDERS)
def with_a_replacement(desk, name, edits):
    if edits.startswith("remove canary and auto_promote"):
        remove_canary(desk, name)
    assign(desk.group(name).update, edits)


@way(rf"(?:add or change a value in|add a new key to) the meta of group {NAME}")
def edit_meta(desk, name):
    desk.group(name).meta["rollout"] = "2"


@way(r"; keep count = (\d+) in this update", RIDERS)
@way(r"(?:set|keep) count = (\d+)")
def set_count(desk, count):
    desk.group().count = int(count)


@way(r"plan with --preserve-counts")
def preserve_counts(desk):
    desk.options["preserve_counts"] = True


@way(r"^set ((?:max_parallel|canary) = \d+)(?:;|$)")
def set_for_room(desk, settings):
    assign(desk.group().update, settings)


@way(r"lower the group's memory by (\d+) MB")
def lower_memory(desk, amount):
    desk.group().tasks[0].resources.memory -= int(amount)


@way(r"use a dynamic port in place of (\d+)")
def dynamic_port(desk, number):
    [port] = [one for one in desk.group().networks[0].ports if one.static == int(number)]
    port.ClearField("static")


@way(rf"add a constraint that {NAME} is_set")
def add_constraint(desk, attribute):
    desk.group().constraints.add(attribute=attribute, operator="is_set")


@way(r"; set (migrate = true) in its ephemeral_disk", RIDERS)
@way(r"^set (migrate = true) in its ephemeral_disk")
def migrate(desk, settings):
    assign(desk.group().ephemeral_disk, settings)


@way(r"keep it sticky")
def keep_sticky(desk):
    desk.group().ephemeral_disk.sticky = True


@way(r"keep the group's name")
def keep_group_name(desk):
    known = {one.name for one in desk.old.groups}
    [renamed] = [one for one in desk.job.groups if one.name not in known]
    renamed.name = desk.finding.group


@way(rf"keep the group,|add {NAME} first, and remove")
def keep_group(desk, _):
    desk.job.groups.append(desk.old_group)


@way(r"keep the task's name")
def keep_task_name(desk):
    desk.block("tasks").name = re.search(rf"task {NAME}", desk.finding.message)[1]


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


@way(rf"write (\d+) in place of (\d+) in env (\w+) of task {NAME}")
def new_port(desk, port, old, key, name):
    env = desk.task(name).env
    env[key] = env[key].replace(old, port)
