"""The printed edits that mend one field of a task, a service or a network."""

import re

from tests.advice.reader import NAME, assign, way


@way(rf"^did you mean {NAME}\?|^write {NAME}(?:$|;|, or | or | if meant)")
def meant(desk, *names):
    name, message = names[0] or names[1], desk.finding.message
    if wrong := re.search(rf" reads {NAME}", message):
        desk.respell(wrong[1], name)
    elif desk.finding.path.segments[-1].field == "config":
        config, key = desk.block("tasks").config, desk.finding.path.segments[-1].key
        config[name].CopyFrom(config[key])
        del config[key]
    elif isinstance(block := desk.value(), str):
        desk.write(name)
    elif re.search(rf" calls {NAME}", message):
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


@way(rf"^write (\{{\{{ env {NAME} \}}\}})")
def template_variable(desk, action, name):
    desk.respell(f"${{{name}}}", action)


@way(r"set left_delimiter and right_delimiter to marks that the text does not use")
def delimiters(desk):
    template = desk.block("templates")
    template.left_delimiter, template.right_delimiter = "<%", "%>"


@way(r'start a comment with "#"')
def comment(desk):
    desk.write("".join(f"#{line}" for line in desk.value().splitlines(keepends=True)))


@way(rf"^mount {NAME} instead")
def other_source(desk, source):
    desk.respell(re.search(rf"it mounts {NAME}", desk.finding.message)[1], source)


@way(rf"^set perms = {NAME} in its template")
def executable(desk, mode):
    desk.block("tasks").templates[0].perms = mode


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


@way(r"or remove the reference|^write the value out$")
def remove_reference(desk):
    name = re.search(rf" reads {NAME}", desk.finding.message)[1]
    desk.write(re.sub(rf'\$\{{{name}\}}|\{{\{{ *env "{name}" *\}}\}}', "a", desk.value()))


@way(r"^set it in the task's env")
def set_variable(desk):
    desk.block("tasks").env[re.search(rf" reads {NAME}", desk.finding.message)[1]] = "a"


@way(r"^move it to the task's env")
def move_to_env(desk):
    desk.block("tasks").env["MOVED"] = desk.value()
    desk.remove()


@way(r"^give it a NAME in the env block, and read that with (.+)")
def read_through_env(desk, action):
    name = re.search(rf" reads {NAME}", desk.finding.message)[1]
    desk.block("tasks").env["NAME"] = f"${{{name}}}"
    desk.write(re.sub(rf'\$\{{{name}\}}|\{{\{{ env "{name}" \}}\}}', action, desk.value()))


@way(r"rule the old nodes out by constraining (\$\{node\.pool\})(, and set migrate)?")
def leave_the_pool(desk, attribute, migrates):
    desk.group().constraints.add(attribute=attribute, operator="=", value=desk.job.node_pool)
    desk.group().ephemeral_disk.migrate |= bool(migrates)


@way(r"set sticky = true too")
def sticky_too(desk):
    desk.group().ephemeral_disk.sticky = True


@way(r"name them apart|^give it a name of its own")
def name_the_check(desk):
    desk.block("checks").name = "other"


@way(r'^set (\w+ = \S+(?: and \w+ = \S+)*) on the (check|service)(, and remove its "port")?')
def set_on_block(desk, settings, kind, without_port):
    assign(desk.block(f"{kind}s"), settings)
    if without_port:
        desk.block("checks").ClearField("port")


@way(r'^change (?:the (service|check)\'s )?"\w+" to "?(\w+)')
def change_port(desk, kind, port):
    if kind:
        desk.block(f"{kind}s").port = port
    else:
        desk.write(int(port))


@way(rf'^add {NAME} to "ports" in the config of task {NAME}')
def publish(desk, label, task):
    desk.task(task).config["ports"].list_value.values.add(string_value=label)


@way(rf'^take "(\w+)" out of the config of task {NAME}')
def remove_from_config(desk, key, task):
    del desk.task(task).config[key]


@way(rf'^give port {NAME} (\w+) = "?(\d+)')
def set_on_port(desk, label, name, number):
    [port] = [one for one in desk.group().networks[0].ports if one.label == label]
    setattr(port, name, int(number))


@way(rf"^keep to = (\d+) on port {NAME}")
def keep_to(desk, number, label):
    set_on_port(desk, label, "to", number)


@way(rf'^take "to" off port {NAME}')
def unmap(desk, label):
    set_on_port(desk, label, "to", 0)


@way(rf"^set (\w+) = {NAME} in the env of task {NAME}")
def set_in_env(desk, name, value, task):
    desk.task(task).env[name] = value


@way(r"^set (local_service_port = \d+) in the sidecar's proxy block")
def set_on_proxy(desk, settings):
    assign(desk.block("services").connect.sidecar_service.proxy, settings)


@way(rf"^add (?:port {NAME}|a port with (\w+ = \d+)) to the group's network")
def add_port(desk, label, settings):
    networks = desk.group().networks
    port = (networks[0] if networks else networks.add()).ports.add(label=label or "added")
    assign(port, settings or "")


@way(r'set mode = "bridge" in the group\'s network')
def bridge(desk):
    networks = desk.group().networks
    (networks[0] if networks else networks.add()).mode = "bridge"


@way(r"^run the task as another user")
def another_user(desk):
    desk.block("tasks").user = "4321"


@way(r"^take that user out of exclude_uids")
def no_excluded_user(desk):
    desk.remove("exclude_uids")


@way(r"^set the same number in transparent_proxy.uid and sidecar_task.user")
def one_user_for_envoy(desk):
    connect = desk.block("services").connect
    connect.sidecar_service.proxy.transparent_proxy.uid = connect.sidecar_task.user = "4321"


@way(rf"^give the listener the protocol {NAME}")
def listener_protocol(desk, protocol):
    desk.block("listeners").protocol = protocol
